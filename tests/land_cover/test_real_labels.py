"""Labels as analysts have them give the clean result, or a message that names the cause."""

from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal, ogr
from rs_learning.rs_learning_plugin.errors import UserError
from rs_learning.rs_learning_plugin.geodata.class_map import stored_classes
from rs_learning.rs_learning_plugin.geodata.labels import label_pixels
from rs_learning.rs_learning_plugin.geodata.raster import Raster
from rs_learning.rs_learning_plugin.geodata.vectors import Feature, Layer, polygon_wkb
from rs_learning.rs_learning_plugin.workflows.classify import classify
from synthetic import box, make_scene, points, save


def relabelled(scene, values, kind=str):
    return points(scene.grid, scene.rows, scene.cols, values, kind)


def painted(grid, *features):
    labels = label_pixels(Layer(list(features), {"class": int}), "class", grid)
    image = np.zeros((grid.height, grid.width), int)
    image[labels.rows, labels.cols] = [labels.legend[each].id for each in labels.classes]
    return image, labels


def test_labels_in_another_crs(scene, tmp_path, mapped):
    with gdal.ExceptionMgr():
        gdal.VectorTranslate(str(tmp_path / "wgs.shp"), str(scene.label_file), dstSRS="EPSG:4326")
    assert (mapped(scene.image, tmp_path / "wgs.shp") == scene.map).all()


def test_spellings_of_a_name_are_one_class(scene, tmp_path, mapped, log):
    spellings = {
        1: ["Forêt", "Forêt", " forêt ", "FORE\u0302T"],
        2: ["nu  sol", "nu sol"] * 2,
        3: ["水"] * 4,
    }
    names = [spellings[each][n % 4] for n, each in enumerate(scene.answers)]
    assert (mapped(scene.image, relabelled(scene, names)) == scene.map).all()
    stored = stored_classes(Raster(tmp_path / "map.tif"))
    assert [each.name for each in stored.values()] == ["Forêt", "nu sol", "水"]
    assert sum("taken as one class" in each for each in log.infos) == 2


def test_numbers_however_typed(scene, mapped):
    forms = [float, str, lambda n: f" {n}.0"]
    values = [forms[n % 3](each) for n, each in enumerate(scene.answers)]
    assert (mapped(scene.image, relabelled(scene, values)) == scene.map).all()


@pytest.mark.parametrize(
    "ids", [(0, 7, 200), (0, 1, 255), (-9999, 0, 3), (1, 300, 65535), (5, 70_000, 33_010_101)]
)
def test_ids_are_kept_and_never_nodata(scene, tmp_path, mapped, ids):
    lookup = np.array([0, *ids])
    result = mapped(scene.image, relabelled(scene, lookup[scene.answers], int))
    assert (result == lookup[scene.map]).all()
    codes = Raster(tmp_path / "map.tif").read_codes(scene.grid.window)
    assert codes.valid.all() and (codes.values == result).all()


def test_unusable_labels_are_counted_in_one_message(scene, tmp_path, mapped, log):
    values = scene.values.copy()
    values[:, :2, :2] = np.nan
    extras = [
        *points(scene.grid, [5, 6], [5, 6], [None, " "]).features,
        Feature(None, {"class": 1}),
        *points(scene.grid, [-50, 0], [5, 0], [1, 9]).features,
    ]
    labels = replace(scene.labels, features=scene.labels.features + extras)
    result = mapped(save(tmp_path / "corner.tif", values), labels)
    assert np.mean(result == scene.map) > 0.99
    assert log.warnings == [
        "Label features not used: 2 with no class, 1 with no usable geometry, 1 off the raster, "
        "1 on nodata. Classes left with no label: '9'."
    ]


def test_disagreeing_polygons_cancel_and_a_point_overrules(scene):
    grid = scene.grid
    point = points(grid, [1], [1], [3]).features
    image, labels = painted(grid, box(grid, 0, 0, 4, 4, 1), box(grid, 2, 2, 6, 6, 2), *point)
    assert np.bincount(image.ravel())[1:].tolist() == [11, 12, 1] and image[1, 1] == 3
    assert labels.disputed_pixels == 4


def test_odd_geometries(scene):
    grid = scene.grid
    several = ogr.Geometry(ogr.wkbGeometryCollection)
    for part in (box(grid, 10, 10, 12, 12, 0), *points(grid, [20], [20], [0]).features):
        several.AddGeometry(ogr.CreateGeometryFromWkb(part.wkb))
    (x0, x1), (y, _) = grid.to_map([30.5, 30.5], [0.5, 9.5])
    line = ogr.CreateGeometryFromWkt(f"LINESTRING Z ({x0} {y} 5, {x1} {y} 5)")
    bow_tie = polygon_wkb(*grid.to_map([40, 50, 40, 50], [0, 10, 10, 0]))
    image, labels = painted(
        grid,
        box(grid, 5.1, 7.1, 5.3, 7.3, 1),
        Feature(bytes(several.ExportToIsoWkb()), {"class": 2}),
        Feature(bytes(line.ExportToIsoWkb()), {"class": 3}),
        Feature(bow_tie, {"class": 4}),
    )
    counts = np.bincount(image.ravel())
    assert image[5, 7] == 1 and counts[1:4].tolist() == [1, 5, 10] and 40 <= counts[4] <= 60
    assert not labels.unused


def test_one_class_is_refused_and_one_label_a_class_works(scene, mapped):
    with pytest.raises(UserError, match="at least two classes, and found only the class 'corn'"):
        mapped(scene.image, relabelled(scene, ["corn"] * 24))
    first = replace(scene.labels, features=scene.labels.features[::8])
    assert np.mean(mapped(scene.image, first) == scene.classes) > 0.75


def test_a_wrong_class_field_is_refused(scene):
    with pytest.raises(UserError, match=r"no field 'cover'\. Its fields are: class"):
        classify(scene.image, scene.labels, "cover")
    identifiers = points(scene.grid, np.zeros(300), np.zeros(300), range(300))
    with pytest.raises(UserError, match="300 different values"):
        classify(scene.image, identifiers, "class")


def test_a_million_pixels_under_polygons_are_thinned(tmp_path):
    values, _ = make_scene(100, 100)
    values = np.tile(values, (1, 11, 11))
    values[:, :550] += 4000
    grid = Raster(save(tmp_path / "large.tif", values)).grid
    halves = [box(grid, 0, 0, 550, 1100, 1), box(grid, 550, 0, 1100, 1100, 2)]
    labels = Layer([*halves, *points(grid, [3], [3], [3]).features], {"class": int})
    examples = classify(tmp_path / "large.tif", labels, "class").training.examples
    assert np.bincount(examples.classes)[2] == 1 and len(examples.classes) == 3000


def test_north_carolina_names_the_class_lost_to_nodata(data, log):
    folder = data / "landcover" / "nc_landsat"
    labels = folder / "landsat96_polygons.shp"
    classify(folder / "image.tif", labels, "label", method="svm", progress=log.progress)
    assert "Classes left with no label: 'agriculture'." in log.warnings[0]
