"""The classes of a map: their areas, a random sample of each, and the class at given pixels."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from ..errors import UserError
from ..progress import SILENT, Progress
from ..threads import map_in_order
from .grid import Window, group_pixels
from .ground import PixelAreas
from .legend import MAX_CLASSES
from .raster import Raster

_BLOCK = 1024


@dataclass(frozen=True)
class Strata:
    ids: np.ndarray  # the map's values, sorted
    pixels: np.ndarray
    areas: np.ndarray  # hectares, or map units squared where the CRS does not tell
    unit: str
    draws: list[np.ndarray]  # per class, flat pixel numbers in random order


def read_strata(
    raster: Raster, draws: int = 0, seed: int = 0, progress: Progress = SILENT
) -> Strata:
    """One pass over a class map. A pixel's chance to be drawn is in proportion to its area."""
    if len(raster.bands) != 1:
        raise UserError(f"{raster.name} has {len(raster.bands)} bands. A map of classes has one.")
    sizes = PixelAreas(raster.grid)

    def scan(window: Window) -> dict[int, tuple[int, float, np.ndarray]]:
        values, valid = raster.read_codes(window)
        ids = np.unique(values[valid])
        _check_classes(raster, ids)
        areas, random = sizes.of(window), np.random.default_rng([seed, window.row, window.col])
        found = {}
        for value in ids:
            members = (values == value) & valid
            area = areas[members]
            best = np.zeros((0, 2))
            if draws:
                # The smallest of these keys are a weighted sample without replacement.
                keys = random.standard_exponential(len(area)) / area
                chosen = _smallest(keys, draws)
                rows, cols = np.divmod(np.flatnonzero(members)[chosen], window.width)
                number = (rows + window.row) * raster.grid.width + cols + window.col
                best = np.column_stack([keys[chosen], number])
            found[int(value)] = len(area), float(area.sum()), best
        return found

    pixels: Counter[int] = Counter()
    areas: dict[int, float] = defaultdict(float)
    drawn: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((0, 2)))
    for found in map_in_order(scan, raster.grid.window.split(_BLOCK), progress):
        for value, (count, area, best) in found.items():
            pixels[value] += count
            areas[value] += area
            both = np.vstack([drawn[value], best])
            drawn[value] = both[_smallest(both[:, 0], draws)]
        _check_classes(raster, np.array(list(pixels)))
    if not pixels:
        raise UserError(f"{raster.name} holds no data.")
    ids = sorted(pixels)
    plain_unit = "square map units" if raster.grid.is_referenced else "pixels"
    return Strata(
        np.array(ids),
        np.array([pixels[each] for each in ids]),
        np.array([areas[each] for each in ids]) / (1e4 if sizes.in_metres else 1),
        "ha" if sizes.in_metres else plain_unit,
        [drawn[each][:, 1].astype(int) for each in ids],
    )


def _smallest(keys: np.ndarray, count: int) -> np.ndarray:
    some = np.argpartition(keys, count)[:count] if count < len(keys) else np.arange(len(keys))
    return some[np.argsort(keys[some])]


def _check_classes(raster: Raster, ids: np.ndarray) -> None:
    if len(ids) > MAX_CLASSES or (ids % 1).any():
        raise UserError(
            f"{raster.name} is not a map of classes: its values must be whole numbers, and at "
            f"most {MAX_CLASSES} different ones."
        )


def codes_at(raster: Raster, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The first band at some pixels; NaN for nodata."""
    codes = np.full(len(rows), np.nan)
    for window, members in group_pixels(rows, cols, 256):
        values, valid = raster.read_codes(window)
        place = rows[members] - window.row, cols[members] - window.col
        codes[members] = np.where(valid[place], values[place], np.nan)
    return codes
