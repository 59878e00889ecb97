"""What a mostly empty mosaic costs beside its data alone, in processor seconds."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Callable

import numpy as np
from osgeo import gdal

from rs_learning_plugin.geodata.grid import Grid
from rs_learning_plugin.geodata.raster import Raster
from rs_learning_plugin.geodata.raster_writer import write_raster
from rs_learning_plugin.geodata.vectors import Layer, pixel_layer
from rs_learning_plugin.workflows.apply_classifier import apply_classifier
from rs_learning_plugin.workflows.classify import classify
from rs_learning_plugin.workflows.detect_objects import detect_objects
from rs_learning_plugin.workflows.suggest_samples import suggest_samples
from rs_learning_plugin.workflows.train_detector import train_detector
from rs_learning_plugin.workflows.validation_sample import validation_sample

from .common import DATA, WORK, print_table
from .detection_sets import AIRBUS

FOLDER = WORK / "mosaics"
TILE = 800
AIRPORT = "1e7e0450-6eb3-479e-88c2-990abc8207fa.jpg"
APRON = (1200, 1400)
AIRPLANE_PIXELS = 65
TILED = ["TILED=YES", "BIGTIFF=YES", "ZLEVEL=1"]
# The side in pixels, and the GeoTIFF's creation options or None for a VRT.
FORMS = {
    "The data alone, VRT": (2 * TILE, None),
    "VRT": (200_000, None),
    "Sparse GeoTIFF": (50_000, [*TILED, "COMPRESS=DEFLATE", "SPARSE_OK=TRUE"]),
    "Tiled, compressed GeoTIFF": (50_000, [*TILED, "COMPRESS=DEFLATE"]),
    "Striped, compressed GeoTIFF": (20_000, ["COMPRESS=DEFLATE", "ZLEVEL=1"]),
    "Uncompressed GeoTIFF": (20_000, []),
}


def corners(side: int) -> np.ndarray:
    if side == 2 * TILE:
        return TILE * np.array(list(np.ndindex(2, 2)))
    return np.array([(0, 0), (side // 3, side // 4), (side // 2, 2 * side // 3), [side - TILE] * 2])


def mosaic(name: str, values: np.ndarray, side: int, options: list[str] | None) -> Path:
    """Four copies of a tile, far apart."""
    path = FOLDER / f"{name}.{'vrt' if options is None else 'tif'}"
    files = []
    for row, col in corners(side).tolist():
        files.append(str(FOLDER / f"{name} {row} {col}.tif"))
        grid = Grid(TILE, TILE, (5e5 + col, 1, 0, 5e6 - row, 0, -1))
        with write_raster(files[-1], grid, np.uint8, 0, 3) as writer:
            writer.write(grid.window, values)
    with gdal.ExceptionMgr():
        if options is None:
            gdal.BuildVRT(str(path), files).Close()
        elif not path.exists():
            driver = gdal.GetDriverByName("GTiff")
            with driver.Create(str(path), side, side, 3, options=options) as dataset:
                dataset.SetGeoTransform((5e5, 1, 0, 5e6, 0, -1))
                for number in (1, 2, 3):
                    dataset.GetRasterBand(number).SetNoDataValue(0)
                for row, col in corners(side).tolist():
                    dataset.WriteArray(values, col, row)
    return path


def tile_of(path: Path, row: int = 0, col: int = 0) -> np.ndarray:
    with gdal.ExceptionMgr():
        return gdal.Open(str(path)).ReadAsArray(col, row, TILE, TILE)


def seconds(job: Callable[[], object]) -> float:
    """The quicker of two runs, so that neither imports nor the disk count."""
    times = []
    for _ in range(2):
        shutil.rmtree(FOLDER / "cache", ignore_errors=True)
        started = time.process_time()
        job()
        times.append(time.process_time() - started)
    return min(times)


def spread(
    image: Path, side: int, rows: np.ndarray, cols: np.ndarray, classes: np.ndarray
) -> Layer:
    """Labels on a tile, dealt out among its copies."""
    rows, cols = np.array([rows, cols]) + corners(side)[np.arange(len(rows)) % 4].T
    records = [{"class": int(each)} for each in classes]
    return pixel_layer(Raster(image).grid, rows, cols, records, {"class": int})


def land_cover(name: str, side: int, options: list[str] | None) -> list[float]:
    values = tile_of(DATA / "landcover/dubai_aerial/images/scene4_part1.jpg").clip(1)
    truth = tile_of(DATA / "landcover/dubai_aerial/labels/scene4_part1.tif")
    image, random = mosaic(f"land {name}", values, side, options), np.random.default_rng(0)
    members = [np.flatnonzero(truth == each) for each in np.unique(truth[truth > 0])]
    pixels = np.hstack([random.choice(each, 20) for each in members])
    labels = spread(image, side, *np.divmod(pixels, TILE), truth.flat[pixels])
    model, result = FOLDER / "model.rslm", FOLDER / "map.tif"
    return [
        seconds(lambda: classify(image, labels, "class", model_file=model, features="spatial")),
        seconds(lambda: apply_classifier(image, model, result, FOLDER / "confidence.tif")),
        seconds(lambda: suggest_samples(image, labels, "class", 20)),
        seconds(lambda: validation_sample(result)),
    ]


def detection(name: str, side: int, options: list[str] | None) -> list[float]:
    values = tile_of(AIRBUS.path(AIRPORT), *APRON).clip(1)
    image, model = mosaic(f"airport {name}", values, side, options), FOLDER / "detector.rslm"
    boxes = AIRBUS.boxes[AIRPORT]
    centres = (boxes[:, [1, 0]] + boxes[:, [3, 2]]) // 2 - APRON
    centres = centres[((centres >= 0) & (centres < TILE)).all(axis=1)].repeat(4, axis=0)
    clicks = spread(image, side, *centres.T, np.ones(len(centres)))
    settings = {"points": clicks, "object_size": AIRPLANE_PIXELS, "method": "offline"}
    return [
        seconds(lambda: train_detector(image, model, **settings)),
        seconds(lambda: detect_objects(image, model)),
    ]


def table() -> Iterator[list[object]]:
    alone: list[float] = []
    for name, form in FORMS.items():
        found = land_cover(name, *form) + detection(name, *form)
        cells = [f"{each / base:.1f}×" for each, base in zip(found, alone)]
        yield [name, f"{form[0]:,}", *(cells or [f"{each:.2f} s" for each in found])]
        alone = alone or found


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    os.environ["RS_LEARNING_CACHE"] = str(FOLDER / "cache")
    jobs = ["Train", "Map", "Suggest", "Sample", "Train a detector", "Detect"]
    print_table("Four tiles of 800 pixels, far apart", ["Form", "Side", *jobs], table())
