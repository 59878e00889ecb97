from types import SimpleNamespace

import pytest
from rs_learning.rs_learning_plugin.geodata.raster import Raster
from rs_learning.rs_learning_plugin.geodata.vectors import write_layer
from rs_learning.rs_learning_plugin.progress import Progress
from rs_learning.rs_learning_plugin.workflows.classify import classify
from synthetic import draw, make_scene, points, read, save


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """The clean form: an image, its labels, and the map and model they give."""
    folder = tmp_path_factory.mktemp("scene")
    values, classes = make_scene()
    image = save(folder / "image.tif", values)
    rows, cols = draw(classes)
    labels = points(image, rows, cols, classes[rows, cols])
    write_layer(folder / "labels.gpkg", labels)
    classify(image, labels, "class", folder / "map.tif", None, folder / "model.rslm")
    return SimpleNamespace(
        values=values,
        classes=classes,
        image=image,
        grid=Raster(image).grid,
        rows=rows,
        cols=cols,
        answers=classes[rows, cols],
        labels=labels,
        label_file=folder / "labels.gpkg",
        model=folder / "model.rslm",
        map_file=folder / "map.tif",
        map=read(folder / "map.tif"),
    )


@pytest.fixture
def log():
    """A Progress that keeps its messages."""
    infos, warnings = [], []
    progress = Progress(info=infos.append, warn=warnings.append)
    return SimpleNamespace(progress=progress, infos=infos, warnings=warnings)


@pytest.fixture
def mapped(tmp_path, log):
    """Classify, and return the map."""

    def mapped(image, labels, **options):
        classify(image, labels, "class", tmp_path / "map.tif", progress=log.progress, **options)
        return read(tmp_path / "map.tif")

    return mapped
