"""The whole loop through qgis_process on Indian Pines: suggest, answer, classify, assess.

The scene is by NASA JPL, with labels by Baumgardner, Biehl and Landgrebe, Purdue University
(doi:10.4231/R7RX991C, CC BY 3.0). `make demo` takes it from the tensorly package.
"""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np
from qgis.core import (
    QgsApplication,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
    QgsVectorLayer,
)

from rs_learning_plugin.geodata.grid import Grid
from rs_learning_plugin.geodata.raster_writer import write_raster
from rs_learning_plugin.geodata.shapes import Shapes
from rs_learning_plugin.geodata.vectors import pixel_layer, read_layer, write_layer

from .headless import Headless
from .package import ROOT

DATA = ROOT / "build" / "demo" / "tensorly" / "datasets" / "data"
OUTPUT = ROOT / "demo_output"
GRID = Grid(145, 145, (0, 20, 0, 0, 0, -20))  # 20 m pixels; the scene comes without a CRS
ROUNDS, BATCH = 6, 25
TRUE_COLOUR = (29, 20, 11)
CLASSES = [
    "Alfalfa",
    "Corn-notill",
    "Corn-mintill",
    "Corn",
    "Grass-pasture",
    "Grass-trees",
    "Grass-pasture-mowed",
    "Hay-windrowed",
    "Oats",
    "Soybean-notill",
    "Soybean-mintill",
    "Soybean-clean",
    "Wheat",
    "Woods",
    "Buildings-Grass-Trees-Drives",
    "Stone-Steel-Towers",
]


def save_raster(name: str, values: np.ndarray) -> Path:
    with write_raster(
        OUTPUT / name, GRID, values.dtype, None, values.size // GRID.window.size
    ) as out:
        out.write(GRID.window, values)
    return OUTPUT / name


def answer(questions: Path, answers: Path, reference: np.ndarray) -> np.ndarray:
    """Play the analyst: give each point its reference class. Returns the points' pixels."""
    layer = read_layer(questions)
    rows, cols = Shapes(layer, GRID).inner_pixels(np.arange(len(layer.features)))
    records = [
        {**feature.attributes, "class": CLASSES[value - 1] if value else None}
        for feature, value in zip(layer.features, reference[rows, cols])
    ]
    write_layer(answers, pixel_layer(GRID, rows, cols, records, layer.fields))
    return np.array([rows, cols])


def save_project(path: Path) -> None:
    project = QgsProject()
    image = QgsRasterLayer(str(OUTPUT / "image.tif"), "Indian Pines")
    renderer = image.renderer()
    renderer.setRedBand(TRUE_COLOUR[0])
    renderer.setGreenBand(TRUE_COLOUR[1])
    renderer.setBlueBand(TRUE_COLOUR[2])
    image.setDefaultContrastEnhancement()
    labels = QgsVectorLayer(str(OUTPUT / "labels.gpkg"), "Labels")
    for layer in (labels, QgsRasterLayer(str(OUTPUT / "map.tif"), "Map"), image):
        project.layerTreeRoot().addLayer(project.addMapLayer(layer, False))
    project.viewSettings().setDefaultViewExtent(QgsReferencedRectangle(image.extent(), image.crs()))
    if not project.write(str(path)):
        raise SystemExit(project.error())
    project.clear()


def main() -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    work = ROOT / "build" / "demo_work"
    shutil.rmtree(work, ignore_errors=True)
    qgis = Headless(work)
    reference = np.load(DATA / "Indian_pines_gt.npy")
    image = save_raster(
        "image.tif", np.load(DATA / "Indian_pines_corrected.npy").transpose(2, 0, 1)
    )
    # The reference covers half the scene, and only there can questions be answered.
    known = save_raster("reference.tif", reference.astype(np.uint8))
    labels, given = OUTPUT / "labels.gpkg", {}

    for number in range(1, ROUNDS + 1):
        samples = work / f"samples_{number}.gpkg"
        qgis.run("suggestsamples", INPUT=image, MASK=known, COUNT=BATCH, OUTPUT=samples, **given)
        labelled = answer(samples, labels, reference)
        given = {"LABELS": labels, "KEEP_LABELS": True}
        print(f"Round {number}: {labelled.shape[1]} labels")

    class_map, model = OUTPUT / "map.tif", OUTPUT / "model.rslm"
    qgis.run(
        "classify",
        INPUT=image,
        LABELS=labels,
        CLASS_FIELD="class",
        OUTPUT=class_map,
        OUTPUT_MODEL=model,
    )
    qgis.run("validationsample", INPUT=class_map, COUNT=1200, OUTPUT=work / "validation.gpkg")
    unseen = reference.copy()
    unseen[tuple(labelled)] = 0
    answer(work / "validation.gpkg", OUTPUT / "validation.gpkg", unseen)
    result = qgis.run(
        "assessaccuracy",
        INPUT=class_map,
        REFERENCE=OUTPUT / "validation.gpkg",
        OUTPUT=OUTPUT / "report.html",
    )
    application = QgsApplication([], False, str(work / "profiles" / "default"))
    application.initQgis()
    save_project(OUTPUT / "demo.qgz")
    application.exitQgis()
    print(
        f"Overall accuracy {result['OVERALL_ACCURACY']:.1%}, on the {result['SAMPLE_COUNT']} "
        "validation points that have a reference class."
    )
    print(f"Open {OUTPUT / 'demo.qgz'} in QGIS, and {OUTPUT / 'report.html'} in a browser.")


if __name__ == "__main__":
    main()
