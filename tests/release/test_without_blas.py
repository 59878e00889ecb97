"""Without BLAS in NumPy, results are the same and next to no work is left to its plain loops."""

from importlib import import_module

import no_blas
import numpy as np
import pytest
from rs_learning import rs_learning_plugin
from rs_learning.rs_learning_plugin.geodata.vectors import write_layer
from stored_models import CARS, FIXTURES
from synthetic import draw, make_scene, points, read, save

# A plain loop is about fifty times slower, and products are at most half of a job's time.
MOST_LEFT = 0.02


@pytest.fixture(scope="module")
def blasless():
    with no_blas.load() as package:
        yield package


@pytest.fixture(autouse=True)
def counted_afresh():
    no_blas.PLAIN.clear()
    no_blas.THROUGH_SCIPY.clear()


def workflow(package, name):
    return getattr(import_module(f"{package.__name__}.workflows.{name}"), name)


def check_counts():
    left = sum(no_blas.PLAIN.values())
    assert left < MOST_LEFT * sum(no_blas.THROUGH_SCIPY), no_blas.PLAIN.most_common(3)


@pytest.mark.parametrize("features", ["spatial", "backbone", "learned"])
def test_mapping(blasless, tmp_path, features):
    values, classes = make_scene(200, 260, noise=400)
    image, (rows, cols) = save(tmp_path / "image.tif", values), draw(classes, 30)
    write_layer(tmp_path / "labels.gpkg", points(image, rows, cols, classes[rows, cols]))
    given = image, tmp_path / "labels.gpkg", "class", tmp_path / "usual.tif"
    model = tmp_path / "model.rslm"
    workflow(rs_learning_plugin, "classify")(*given, model_file=model, features=features)
    workflow(blasless, "apply_classifier")(image, model, tmp_path / "map.tif")
    assert np.mean(read(tmp_path / "map.tif") == read(tmp_path / "usual.tif")) > 0.9999
    check_counts()


@pytest.mark.parametrize("name", ["format1_detector", "detector_offline", "detector_hdnn"])
def test_detection(blasless, name):
    found, usual = (
        workflow(package, "detect_objects")(CARS, FIXTURES / f"{name}.rslm").boxes.values("score")
        for package in (blasless, rs_learning_plugin)
    )
    assert len(usual) > 0 and found == pytest.approx(usual, abs=2e-3)
    check_counts()
