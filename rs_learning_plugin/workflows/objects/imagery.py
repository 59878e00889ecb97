"""Any raster as the natural-looking RGB pixels that the backbone expects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Callable

import numpy as np

from ...errors import UserError
from ...geodata.datasets import Band
from ...geodata.grid import Window
from ...geodata.ground import pixel_metres, pixel_steps
from ...geodata.raster import Raster

_COLOURS = ("red", "green", "blue")
_WORLDVIEW_BANDS = (4, 2, 1)
_STRETCH_SAMPLE = 128  # pixels a side of each of 8 x 8 windows


class Imagery:
    """A raster's colours and its pixels' size on the ground.

    `open_raster` is called for each read, so that a long list of images need not all stay open.
    `bands` are the band numbers, from 1, to show as red, green and blue, or one to show as grey.
    """

    def __init__(self, open_raster: Callable[[], Raster], bands: Sequence[int] = ()) -> None:
        self._open = open_raster
        raster = open_raster()
        self.name, self.grid, self.files = raster.name, raster.grid, raster.files
        self.band_count = len(raster.bands)
        self._indexes = _chosen_bands(raster, bands)
        self._bands = [raster.bands[index] for index in self._indexes]
        self._nodata = raster.nodata_ranges
        self.is_metric, self.pixel_size = _pixel_size(raster)
        self.pixel_side = math.sqrt(self.pixel_size.prod())

    @property
    def raster(self) -> Raster:
        return self._open()

    @property
    def band_numbers(self) -> list[int]:
        return [index + 1 for index in self._indexes]

    @cached_property
    def identity(self) -> str | None:
        """Changes whenever the pixels may have; None where that cannot be told."""
        # QGIS rewrites a raster's .aux.xml whenever it has computed statistics.
        paths = [Path(name).resolve() for name in self.files if not name.endswith(".aux.xml")]
        if not paths or not all(path.is_file() for path in paths):
            return None
        versions = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        return repr((self._open().path, versions, self._bands, self._nodata))

    def read(self, window: Window, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """(3, rows, cols) values from 0 to 1, a plain colour where there is no data; the mask."""
        values, valid = self._open().read(window, self._indexes, shape, "cubic")
        low, high, gamma = self.stretch
        values = np.clip((values - low) / (high - low), 0, 1)
        if gamma != 1:
            values **= gamma
        if valid.any() and not valid.all():
            np.copyto(values, values.mean(axis=(1, 2), where=valid, keepdims=True), where=~valid)
        return np.broadcast_to(values, (3, *shape)), valid

    def data_under(self, points: np.ndarray) -> np.ndarray:
        """Roughly, whether there is data under each of many (row, col) points on the raster."""
        first, last = np.floor(points.min(axis=0)), np.floor(points.max(axis=0)) + 1
        window = Window(*np.concatenate([first, last - first]).astype(int).tolist())
        shape = min(window.height, 48), min(window.width, 48)
        valid = self._open().read(window, self._indexes, shape).valid
        return valid[tuple(((points - first) / (last - first) * shape).astype(int).T)]

    def holds_data(self, row: float, col: float) -> bool:
        window = Window(math.floor(row), math.floor(col), 1, 1)
        return bool(self._open().read(window, self._indexes).valid[0, 0])

    @cached_property
    def stretch(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The values shown as black and as white, and the gamma between them."""
        if all(_is_display_ready(band) for band in self._bands):
            return np.zeros(1, np.float32), np.full(1, 255, np.float32), 1
        sample = self._sample()
        if sample.size == 0:
            raise UserError(f"{self.name} holds no data, or too little to find.")
        low, middle, high = np.percentile(sample, [0.1, 50, 99.9], axis=1).astype(np.float32)
        high = np.where(high > low, high, low + 1 + abs(low))
        # Sensor values are linear, and look far darker than photographs.
        level = float(np.clip(np.mean((middle - low) / (high - low)), 0.05, 0.4))
        return low[:, None, None], high[:, None, None], math.log(0.4) / math.log(level)

    def _sample(self) -> np.ndarray:
        height, width = self.grid.window.shape
        side = _STRETCH_SAMPLE
        blocks = [
            self._open().read(Window(int(row), int(col), side, side), self._indexes)
            for row in np.linspace(0, max(height - side, 0), min(8, math.ceil(height / side)))
            for col in np.linspace(0, max(width - side, 0), min(8, math.ceil(width / side)))
        ]
        if not any(block.valid.any() for block in blocks):  # a narrow strip of data
            shape = (min(height, 1024), min(width, 1024))
            blocks = [self._open().read(self.grid.window, self._indexes, shape)]
        return np.hstack([block.values[:, block.valid] for block in blocks])


def _is_display_ready(band: Band) -> bool:
    return band.data_type == "Byte" and (band.scale, band.offset) == (1, 0)


def _chosen_bands(raster: Raster, numbers: Sequence[int]) -> list[int]:
    count = len(raster.bands)
    if raster.bands[0].colour == "palette":
        raise UserError(
            f"{raster.name} has a colour table. Run Raster > Conversion > PCT to RGB on it first."
        )
    if numbers:
        if len(numbers) not in (1, 3) or not all(1 <= number <= count for number in numbers):
            raise UserError(
                f"Choose one band or three, from 1 to {count} for {raster.name}; "
                f"the choice was {list(numbers)}."
            )
        return [number - 1 for number in numbers]
    # Names come first, since writers tag the first three bands as RGB whatever they hold.
    for names in ([b.name.casefold() for b in raster.bands], [b.colour for b in raster.bands]):
        if all(colour in names for colour in _COLOURS):
            return [names.index(colour) for colour in _COLOURS]
    if count == 8:
        return list(_WORLDVIEW_BANDS)
    return [0, 1, 2] if count >= 3 else [0]


def _pixel_size(raster: Raster) -> tuple[bool, np.ndarray]:
    """Whether the ground is measured in metres, and a pixel's height and width on it."""
    grid = raster.grid
    _, a, b, _, d, e = grid.transform
    sides = np.array([math.hypot(b, e), math.hypot(a, d)])
    metres = pixel_metres(grid)
    steps = pixel_steps(grid, np.array([grid.height / 2]), np.array([grid.width / 2]))
    if metres is None or steps is None:
        return False, sides
    ground = np.linalg.norm(steps[:, 0], axis=1)
    if abs(ground[0] / ground[1] * sides[1] / sides[0] - 1) > 0.01:
        sides = ground
    return True, sides * metres / math.sqrt(sides.prod())
