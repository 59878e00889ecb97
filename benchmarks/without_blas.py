"""Processor time with a NumPy that has no BLAS, beside the usual one.

The first run builds such a NumPy from its source, which needs a C++ compiler and ten minutes.
"""

from __future__ import annotations

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rs_learning_plugin.geodata.raster import Raster
from rs_learning_plugin.geodata.vectors import pixel_layer, write_layer
from rs_learning_plugin.workflows.backbone_files import BackboneSource

from .common import ROOT, WORK, print_table
from .detection_sets import AIRBUS
from .mosaics import AIRPLANE_PIXELS, AIRPORT
from .scenes import FOLDER as SCENES

FOLDER = WORK / "without_blas"
NUMPY = FOLDER / "numpy"
_BUILD = ["-Dblas=none", "-Dlapack=none", "-Dallow-noblas=true"]
DUBAI = SCENES / "dubai_aerial/images/scene4_part1.jpg"
PINES = SCENES / "indian_pines/image.tif"
TEST_AIRPORT = AIRBUS.path(AIRBUS.test[0])


def build_numpy() -> None:
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-binary", "numpy"]
    options = [f"-Csetup-args={each}" for each in _BUILD]
    subprocess.run([*command, "--target", NUMPY, f"numpy=={np.__version__}", *options], check=True)


def save_labels(
    name: str, image: Path, rows: np.ndarray, cols: np.ndarray, classes: np.ndarray
) -> str:
    records = [{"class": int(each)} for each in classes]
    write_layer(FOLDER / name, pixel_layer(Raster(image).grid, rows, cols, records, {"class": int}))
    return name


def drawn_labels(name: str, image: Path, reference: Path) -> str:
    raster = Raster(reference).as_stored()
    truth, random = raster.read_codes(raster.grid.window).values, np.random.default_rng(0)
    members = [np.flatnonzero(truth == each) for each in np.unique(truth[truth > 0])]
    pixels = np.hstack([random.choice(each, 10, False) for each in members])
    return save_labels(name, image, *np.divmod(pixels, truth.shape[1]), truth.flat[pixels])


def jobs() -> Iterator[tuple[str, str, str]]:
    """A title, a workflow and its arguments."""
    dubai = drawn_labels("dubai.gpkg", DUBAI, SCENES / "dubai_aerial/labels/scene4_part1.tif")
    pines = drawn_labels("pines.gpkg", PINES, SCENES / "indian_pines/labels.tif")
    for title, image, labels, features in (
        ("200 bands", PINES, pines, "spatial"),
        ("colour, `spatial`", DUBAI, dubai, "spatial"),
        ("colour, `backbone`", DUBAI, dubai, "backbone"),
    ):
        given = f"{str(image)!r}, {labels!r}, 'class', model_file='m.rslm', features={features!r}"
        yield f"Train, {title}", "classify", given
        yield f"Map, {title}", "apply_classifier", f"{str(image)!r}, 'm.rslm', 'map.tif'"
    boxes, airport = AIRBUS.boxes[AIRPORT], AIRBUS.path(AIRPORT)
    centres = (boxes[:, [1, 0]] + boxes[:, [3, 2]]).T // 2
    clicks = save_labels("clicks.gpkg", airport, *centres, np.ones(len(boxes)))
    for method in ("default", "offline"):
        options = f"points={clicks!r}, object_size={AIRPLANE_PIXELS}, method={method!r}"
        yield f"Train, `{method}`", "train_detector", f"{str(airport)!r}, 'd.rslm', {options}"
        yield f"Detect, `{method}`", "detect_objects", f"{str(TEST_AIRPORT)!r}, 'd.rslm'"


def seconds(workflow: str, arguments: str, first_on_path: Path) -> float:
    """Of a whole process, with an empty feature cache."""
    cache, weights = FOLDER / "cache", BackboneSource().weights_file()
    shutil.rmtree(cache, ignore_errors=True)
    shutil.copytree(weights.parent, cache / weights.parent.name)
    path = os.pathsep.join([str(first_on_path), str(ROOT)])
    environment = {**os.environ, "PYTHONPATH": path, "RS_LEARNING_CACHE": str(cache)}
    script = f"from rs_learning_plugin.workflows.{workflow} import *; {workflow}({arguments})"
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", script], cwd=FOLDER, env=environment, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def table() -> Iterator[list[object]]:
    for title, *job in jobs():
        usual, without = (seconds(*job, first) for first in (ROOT, NUMPY))
        yield [title, usual, without, f"{without / usual:.2f}×"]


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not NUMPY.exists():
        build_numpy()
    print_table("Processor seconds", ["Job", "With BLAS", "Without", "Ratio"], table())
