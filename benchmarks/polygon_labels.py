"""Scenes labelled with polygons, and pixels that test such labels honestly."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import ndimage

from rs_learning_plugin.geodata.labels import PixelLabels, label_pixels
from rs_learning_plugin.geodata.vectors import Feature, Layer, polygon_wkb, read_layer

from .scenes import FOLDER, Scene, read_all

_FILES = {
    "nc_landsat": ("nc_landsat/landsat96_polygons.shp", "id"),
    "dzetsaka": ("dzetsaka_sample/train.gpkg", "Class"),
    "rstoolbox": ("rstoolbox_landsat5/training.gpkg", "class"),
    "chiapas": ("chiapas_landsat7_2dates/training_data.shp", "id"),
    "slovenia": ("slovenia_s2/LULC.gpkg", "LULC_ID"),
}
_SQUARES = 3  # a class
_LARGEST_RADIUS = 7
_GAP = 3  # pixels between a label and any test pixel
_TEST_PIXELS = 4000

# Each case is a scene and what tests it.
CASES = [
    ("nc_landsat", "points"),
    ("nc_landsat", "1996 map"),
    *((name, "other polygons") for name in ("dzetsaka", "rstoolbox", "chiapas_1999")),
    *((name, "other polygons") for name in ("chiapas_2002", "slovenia_07", "slovenia_09")),
    *((name, "squares") for name in ("indian_pines", "salinas_a", "slovenia_08")),
    *((name, "squares") for name in ("dubai_1_1", "dubai_4_1", "dubai_2_5", "dubai_6_1")),
]


def draw_case(scene: Scene, test: str, seed: int) -> tuple[PixelLabels, np.ndarray, np.ndarray]:
    """Polygon labels, the flat numbers of test pixels, and their class ids."""
    grid, rng = scene.raster.grid, np.random.default_rng(seed)
    truth = scene.reference.copy()
    if test == "squares":
        layer, field = _squares(scene, rng), "class"
    else:
        path, field = next(each for key, each in _FILES.items() if scene.name.startswith(key))
        layer = read_layer(FOLDER / path)
        layer = replace(layer, features=[f for f in layer.features if f.attributes[field]])
    if test == "other polygons":
        truth = _burnt(label_pixels(layer, field, grid, as_sample=True), scene)
        values = np.array(layer.values(field))
        members = (np.flatnonzero(values == each) for each in np.unique(values))
        halves = [rng.permutation(m)[: (len(m) + 1) // 2] for m in members]
        layer = replace(layer, features=[layer.features[n] for n in np.concatenate(halves)])
    elif test == "points":
        points = read_layer(FOLDER / "nc_landsat" / "landsat96_points.shp")
        truth = _burnt(label_pixels(points, field, grid), scene)
    elif test == "1996 map":
        truth = read_all(FOLDER / "nc_landsat" / "landcover_1996.tif")[0].astype(int)
    labels = label_pixels(layer, field, grid, seed=seed)
    drawn = labels.shapes.burn(grid.window) >= 0
    truth *= scene.raster.read(grid.window).valid & ~ndimage.binary_dilation(drawn, iterations=_GAP)
    tested = np.flatnonzero(truth)
    tested = tested[:: 1 + len(tested) // _TEST_PIXELS]
    return labels, tested, truth.flat[tested]


def class_ids(labels: PixelLabels) -> np.ndarray:
    return np.array([each.id for each in labels.legend.classes])[labels.classes]


def _burnt(labels: PixelLabels, scene: Scene) -> np.ndarray:
    truth = np.zeros_like(scene.reference)
    truth[labels.rows, labels.cols] = class_ids(labels)
    return truth


def _squares(scene: Scene, rng: np.random.Generator) -> Layer:
    """As people draw them: well inside the larger patches of each class."""
    features = []
    for value in np.unique(scene.reference[scene.reference > 0]):
        depth = ndimage.distance_transform_cdt(np.pad(scene.reference == value, 1))[1:-1, 1:-1]
        depth = np.minimum(depth, 2 * _LARGEST_RADIUS)
        chance = np.square(depth.ravel(), dtype=float)
        for pixel in rng.choice(depth.size, _SQUARES, replace=False, p=chance / chance.sum()):
            (row, col), radius = divmod(pixel, depth.shape[1]), depth.flat[pixel] // 2
            rows, cols = [row - radius, row + radius + 1], [col - radius, col + radius + 1]
            corners = scene.raster.grid.to_map(np.repeat(rows, 2), [*cols, *cols[::-1]])
            features.append(Feature(polygon_wkb(*corners), {"class": int(value)}))
    return Layer(features, {"class": int}, scene.raster.grid.crs)
