"""A stratified random sample of a map, to label for an accuracy assessment."""

from __future__ import annotations

import numpy as np

from ..assessment.stratified import allocate
from ..errors import UserError
from ..geodata.class_map import stored_classes
from ..geodata.raster import Raster, RasterSource
from ..geodata.strata import read_strata
from ..geodata.vectors import Layer, pixel_layer
from ..limits import check_seed, check_whole
from ..progress import SILENT, Progress

MAX_SAMPLES = 100_000
# The sample carries its design, so that it can also assess a later version of the map.
STRATUM = "stratum"
STRATUM_AREA = "strat_area"


def validation_sample(
    class_map: RasterSource,
    count: int = 300,
    min_per_class: int = 30,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Layer:
    """Points with an empty `class` field, in random order, so that any first part is a sample."""
    check_whole("The number of samples", count, 1, MAX_SAMPLES)
    check_seed(seed)
    raster = Raster.of(class_map)
    strata = read_strata(raster, count, seed, progress)
    if count < 2 * len(strata.ids):
        raise UserError(
            f"The map has {len(strata.ids)} classes, and an interval needs two samples in each. "
            f"Ask for at least {2 * len(strata.ids)} samples."
        )
    counts = allocate(strata.areas, strata.pixels, count, max(min_per_class, 2))
    pixels = np.concatenate([drawn[:size] for drawn, size in zip(strata.draws, counts)])
    order = np.random.default_rng(seed).permutation(len(pixels))
    records = [
        {"class": None, STRATUM: int(strata.ids[each]), STRATUM_AREA: float(strata.areas[each])}
        for each in np.repeat(np.arange(len(counts)), counts)[order]
    ]
    named = any(each.name != str(each.id) for each in stored_classes(raster).values())
    fields: dict[str, type] = {"class": str if named else int, STRATUM: int, STRATUM_AREA: float}
    rows, cols = np.divmod(pixels[order], raster.grid.width)
    return pixel_layer(raster.grid, rows, cols, records, fields)
