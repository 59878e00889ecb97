"""Whole processes on large rasters, beside Orfeo ToolBox (Debian's otb-bin)."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from rs_learning_plugin.active.strategies import STRATEGIES
from rs_learning_plugin.classification.scorers import winners
from rs_learning_plugin.geodata.grid import Window
from rs_learning_plugin.geodata.labels import label_pixels
from rs_learning_plugin.geodata.raster import Raster
from rs_learning_plugin.geodata.strata import codes_at
from rs_learning_plugin.geodata.vectors import write_layer
from rs_learning_plugin.workflows.apply_classifier import quickened
from rs_learning_plugin.workflows.classify import classify, learn
from rs_learning_plugin.workflows.image_sample import ImageSample
from rs_learning_plugin.workflows.suggest_samples import next_batch
from scripts.headless import Headless

from .common import WORK, print_table
from .large_scene import SENTINEL_TILE, LargeScene, large_scene

SIDE = 4530  # 20.5 megapixels
POINTS = 1400
SOURCES = ("slovenia_07", "indian_pines")
FOLDER = WORK / "speed"
MAP, LABELS, MODEL = FOLDER / "map.tif", FOLDER / "labels.gpkg", FOLDER / "model.rslm"


def measure(command: list[object], environment: dict[str, str]) -> tuple[float, float]:
    """Seconds and peak memory in MB. GNU time counts the child alone, not this process too."""
    log = FOLDER / "time.txt"
    timed = ["/usr/bin/time", "-f", "%e %M", "-o", log, *command]
    subprocess.run(list(map(str, timed)), env=environment, check=True, capture_output=True)
    seconds, kilobytes = log.read_text().split()
    return float(seconds), int(kilobytes) / 1024


def ours(qgis: Headless, algorithm: str, **parameters: object) -> tuple[float, float]:
    return measure([*qgis.command(algorithm, **parameters)], qgis.environment)


def orfeo(scene: LargeScene, *classifier: str) -> tuple[float, float]:
    # Orfeo ToolBox must not find the conda environment's GDAL and PROJ data.
    clean = {"PATH": "/usr/bin:/bin", "HOME": os.environ["HOME"]}
    stats, model = FOLDER / "stats.xml", FOLDER / "otb.model"
    measure(["otbcli_ComputeImagesStatistics", "-il", scene.path, "-out.xml", stats], clean)
    training = ["-io.il", scene.path, "-io.vd", LABELS, "-io.imstat", stats, "-io.out", model]
    sampling = ["-sample.vfn", "class", "-sample.vtr", 0, "-sample.bm", 0, "-sample.mt", -1]
    measure(
        ["otbcli_TrainImagesClassifier", *training, *sampling, "-classifier", *classifier], clean
    )
    applying = ["-in", scene.path, "-imstat", stats, "-model", model, "-out", MAP]
    return measure(["otbcli_ImageClassifier", *applying], clean)


def map_accuracy(scene: LargeScene) -> float:
    rows, cols = scene.pixels(20_000, seed=1)
    return 100 * float(np.mean(codes_at(Raster(MAP), rows, cols) == scene.classes_at(rows, cols)))


def side_by_side(qgis: Headless) -> Iterator[list[object]]:
    for source in SOURCES:
        scene = large_scene(SIDE, source)
        write_layer(LABELS, scene.points(POINTS))
        peers = {"spectral": ("libsvm", "-classifier.libsvm.k", "rbf"), "spatial": ("rf",)}
        for features, peer in peers.items():
            classify(scene.path, LABELS, "class", model_file=MODEL, features=features)
            seconds, _ = ours(qgis, "applyclassifier", INPUT=scene.path, MODEL=MODEL, OUTPUT=MAP)
            accuracy = map_accuracy(scene)
            peer_seconds, _ = orfeo(scene, *peer)
            ratio = f"{peer_seconds / seconds:.1f}×"
            yield [
                source,
                features,
                seconds,
                accuracy,
                peer[0],
                peer_seconds,
                map_accuracy(scene),
                ratio,
            ]


def agreement() -> Iterator[list[object]]:
    """The fast path against scikit-learn's own prediction with the same SVM."""
    for source in SOURCES:
        scene = large_scene(SIDE, source)
        raster = Raster(scene.path)
        for features in ("spectral", "spatial"):
            learner = classify(
                raster, scene.points(POINTS), "class", features=features, method="svm"
            )
            training, exact = learner.training, learner.model().classifier
            fast = quickened(learner.model(), raster).classifier
            known = training.space.project(training.examples.pixels.features)
            reference = OneVsRestClassifier(SVC(C=training.estimator.C_, gamma=1))
            reference.fit(known, training.examples.classes)

            window = Window(1000, 2000, 400, 400)
            planes = exact.recipe.compute(*raster.read(window.padded(exact.recipe.halo)))
            points = training.space.project(planes.reshape(len(planes), -1).T)
            quick = winners((fast.shortcut or fast.scorer).scores(points.T.copy()))
            same = np.mean(quick == reference.predict(points))

            block = raster.read(window.padded(exact.halo))
            maps = [winners(each.block_scores(*block)) for each in (fast, exact)]
            truth = scene.classes_at(*np.mgrid[1000:1400, 2000:2400])
            ids = np.array([each.id for each in learner.legend.classes])
            right = [np.mean((ids[each] == truth)[truth > 0]) for each in maps]
            smoothed = np.mean(maps[0] == maps[1])
            yield [
                source,
                features,
                f"{same:.4%}",
                f"{smoothed:.3%}",
                f"{100 * (right[0] - right[1]):+.2f}",
            ]


def full_tile(qgis: Headless) -> Iterator[list[object]]:
    for tiled in (True, False):
        scene = large_scene(SENTINEL_TILE, tiled=tiled)
        write_layer(LABELS, scene.points(300))
        image, labels = {"INPUT": scene.path}, {"LABELS": LABELS, "CLASS_FIELD": "class"}
        points = FOLDER / "points.gpkg"
        runs = {
            "suggestsamples": {**image, **labels, "OUTPUT": points},
            "classify": {**image, **labels, "OUTPUT": MAP},
            "validationsample": {"INPUT": MAP, "OUTPUT": points},
            "assessaccuracy": {"INPUT": MAP, "REFERENCE": LABELS, "OUTPUT": FOLDER / "report.html"},
        }
        for algorithm, parameters in list(runs.items())[: 4 if tiled else 2]:
            seconds, memory = ours(qgis, algorithm, **parameters)
            yield [algorithm, "tiled" if tiled else "striped", seconds, round(memory)]


def batches() -> Iterator[list[object]]:
    scene = large_scene(SENTINEL_TILE)
    start = time.perf_counter()
    sample, labels = ImageSample(scene.path), label_pixels(scene.points(300), "class", scene.grid)
    learner = learn(sample, labels, "svm")
    shared = time.perf_counter() - start
    yield ["(reading and training)", shared]
    for strategy in STRATEGIES:
        start = time.perf_counter()
        next_batch(sample, learner, labels.shapes, 10, strategy)
        yield [strategy, shared + time.perf_counter() - start]


def main() -> None:
    if not (shutil.which("otbcli_ImageClassifier") and Path("/usr/bin/time").exists()):
        raise SystemExit("This benchmark needs the Debian packages otb-bin and time.")
    qgis = Headless(FOLDER)
    header = ["Source", "Features", "Seconds", "Accuracy", "Peer", "Seconds", "Accuracy", "Ratio"]
    print_table("applyclassifier, 20.5 megapixels × 10 bands", header, side_by_side(qgis))
    header = ["Source", "Features", "As scikit-learn", "After smoothing", "Accuracy change"]
    print_table("Labels of the fast path", header, agreement())
    header = ["Algorithm", "Layout", "Seconds", "Peak MB"]
    print_table("10,980² × 10 bands, 300 labels", header, full_tile(qgis))
    print_table("One batch on that raster", ["Strategy", "Seconds"], batches())


if __name__ == "__main__":
    main()
