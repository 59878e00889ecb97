"""Rasters as analysts have them give the clean result, or a message that names the cause."""

from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal
from rs_learning.rs_learning_plugin.errors import UserError
from rs_learning.rs_learning_plugin.geodata.grid import Grid
from rs_learning.rs_learning_plugin.geodata.raster import Raster
from rs_learning.rs_learning_plugin.workflows.apply_classifier import apply_classifier
from rs_learning.rs_learning_plugin.workflows.classify import classify
from rs_learning.rs_learning_plugin.workflows.suggest_samples import suggest_samples
from synthetic import UTM, draw, points, read, save

HOLE = np.zeros((70, 90), bool)
HOLE[20:40, 30:55] = True
NO_EPSG = "+proj=laea +lat_0=47 +lon_0=11 +ellps=GRS80"


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        ((10, 1e-4, 0, 50, 0, -1e-4), "EPSG:4326"),
        ((5e5, 8, 6, 5e6, 6, -8), "EPSG:32633"),
        ((5e5, 10, 0, 5e6, 0, 10), "EPSG:32633"),
        (UTM, NO_EPSG),
        (UTM, ""),
        (None, ""),
    ],
    ids=["degrees", "rotated", "south-up", "no-epsg", "no-crs", "unreferenced"],
)
def test_any_georeferencing(scene, tmp_path, mapped, transform, crs):
    image = save(tmp_path / "carte d'été.tif", scene.values, transform, crs)
    assert (mapped(image, points(image, scene.rows, scene.cols, scene.answers)) == scene.map).all()
    assert Raster(tmp_path / "map.tif").grid == Raster(image).grid


def test_unreferenced_labels_with_rows_counted_upwards(scene, tmp_path, mapped):
    image = save(tmp_path / "plain.tif", scene.values, None)
    labels = points(Grid(70, 90, (0, 1, 0, 0, 0, 1)), scene.rows, scene.cols, scene.answers)
    assert (mapped(image, labels) == scene.map).all()


def holed(values, form):
    def mask(dataset):
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(255 * ~HOLE)

    def alpha(dataset):
        dataset.GetRasterBand(5).SetColorInterpretation(gdal.GCI_AlphaBand)

    if form == "mask":
        return np.where(HOLE, 31_000, values), {"edit": mask}
    if form == "alpha":
        return np.array([*values, 255 * ~HOLE], np.uint16), {"edit": alpha}
    if form == "one band":
        return np.where(HOLE & (np.arange(4) == 2)[:, None, None], 7, values), {"nodata": 7}
    fill, declared = form
    return np.where(HOLE, np.float32(fill), values), {"nodata": fill if declared else None}


FILLS = [(fill, declared) for fill in (np.nan, -9999, -9.2e18, 0) for declared in (True, False)]


@pytest.mark.parametrize("form", [*FILLS, "mask", "alpha", "one band"], ids=str)
def test_every_form_of_nodata(scene, tmp_path, mapped, form):
    rows, cols = draw(scene.classes * ~HOLE)
    labels = points(scene.grid, rows, cols, scene.classes[rows, cols])
    expected = mapped(save(tmp_path / "nan.tif", np.where(HOLE, np.nan, scene.values)), labels)
    values, options = holed(scene.values, form)
    image = save(tmp_path / "holed.tif", values, **options)
    result = mapped(image, labels)
    assert (result == expected).all() and ((result == 0) == HOLE).all()
    assert np.mean(result[~HOLE] == scene.classes[~HOLE]) > 0.97
    xs, ys = np.array(
        [np.frombuffer(f.wkb[5:]) for f in suggest_samples(image, count=60).features]
    ).T
    assert not HOLE[tuple(np.array(scene.grid.to_pixel(xs, ys), int))].any()


def test_dead_bands_are_dropped_and_named(scene, tmp_path, mapped, log):
    dead = np.full((2, 70, 90), [[[-1]], [[5]]], np.float32)
    image = save(tmp_path / "dead.tif", np.concatenate([dead, scene.values]), nodata=-1)
    assert (mapped(image, scene.labels) == scene.map).all()
    assert "constant or mostly nodata: 1, 2." in " ".join(log.infos)


def test_infrared_tagged_as_alpha_is_data(data):
    raster = Raster(data / "detection/naip_georef/images/bishop_2020_2.tif")
    assert len(raster.bands) == 4 and raster.read(raster.grid.window).valid.all()


def test_bands_in_separate_files_and_a_vrt(scene, tmp_path, mapped):
    files = [str(save(tmp_path / f"b{n}.tif", band)) for n, band in enumerate(scene.values)]
    assert (mapped(Raster(files[0], more_bands=files[1:]), scene.labels) == scene.map).all()
    with gdal.ExceptionMgr():
        gdal.BuildVRT(str(tmp_path / "stack.vrt"), files, separate=True).Close()
    assert (mapped(tmp_path / "stack.vrt", scene.labels) == scene.map).all()


def test_scale_and_offset(scene, tmp_path):
    def describe(dataset):
        for band in range(1, 5):
            dataset.GetRasterBand(band).SetScale(0.5)
            dataset.GetRasterBand(band).SetOffset(-100)

    image = save(tmp_path / "packed.tif", (2 * scene.values + 200).astype(np.uint16), edit=describe)
    apply_classifier(image, scene.model, tmp_path / "map.tif")
    assert (read(tmp_path / "map.tif") == scene.map).all()


@pytest.mark.parametrize(
    ("change", "transform", "message"),
    [
        (lambda values: values[:3], UTM, "has 4 bands, and other.tif has 3"),
        (lambda values: values, (5e5, 30, 0, 5e6, 0, -30), "10 m pixels, and other.tif has 30 m"),
        (lambda values: values / 10_000, UTM, "same units"),
        (lambda values: values * np.nan, UTM, "holds no data"),
    ],
)
def test_a_model_refuses_another_kind_of_image(scene, tmp_path, change, transform, message):
    image = save(tmp_path / "other.tif", change(scene.values), transform)
    with pytest.raises(UserError, match=message):
        apply_classifier(image, scene.model, tmp_path / "map.tif")
    assert list(tmp_path.iterdir()) == [image]


def test_a_truncated_raster_is_named(scene, tmp_path, mapped):
    (tmp_path / "cut.tif").write_bytes(scene.image.read_bytes()[:40_000])
    with pytest.raises(UserError, match=r"cut\.tif"):
        mapped(tmp_path / "cut.tif", scene.labels)


def test_a_sliver_of_data_in_a_large_raster_is_found(scene, tmp_path):
    values = np.zeros((4, 2000, 2000), np.uint16)
    values[:, 1500:1570, 1800:1890] = scene.values
    image = save(tmp_path / "sliver.tif", values, nodata=0, options=["TILED=YES"])
    assert len(suggest_samples(image).features) == 10


def test_a_mask_on_another_grid(scene, tmp_path):
    coarse = np.zeros((7, 9), np.uint8)
    coarse[2, 3] = 1
    mask = save(tmp_path / "mask.tif", coarse, (UTM[0], 100, 0, UTM[3], 0, -100))
    samples = suggest_samples(scene.image, replace(scene.labels, features=[]), count=200, mask=mask)
    xs, ys = np.array([np.frombuffer(each.wkb[5:]) for each in samples.features]).T
    rows, cols = scene.grid.to_pixel(xs, ys)
    assert len(rows) == 100 and (rows // 10 == 2).all() and (cols // 10 == 3).all()


def test_a_band_file_that_covers_half_the_image_is_refused(scene, tmp_path):
    half = save(tmp_path / "half.tif", scene.values[0, :35])
    with pytest.raises(UserError, match=r"half\.tif does not cover"):
        Raster(scene.image, more_bands=[half])


def test_zeros_are_data_where_another_nodata_is_declared(scene, tmp_path):
    raster = Raster(save(tmp_path / "zeros.tif", scene.values * ~HOLE, nodata=-9999))
    assert raster.read(raster.grid.window).valid.all()


def test_a_model_refuses_named_bands_in_other_places(scene, tmp_path):
    def named(*names):
        def describe(dataset):
            for number, name in enumerate(names, 1):
                dataset.GetRasterBand(number).SetDescription(name)

        return save(tmp_path / f"{names[0]}.tif", scene.values, edit=describe)

    model = classify(named("B2", "B3", "B4", "B8"), scene.labels, "class").model()
    with pytest.raises(UserError, match="has other bands"):
        apply_classifier(named("B8A", "B11", "B12", "B2"), model, tmp_path / "map.tif")


def test_the_source_of_a_vrt_of_vrts_is_never_overwritten(scene, tmp_path):
    source = image = save(tmp_path / "image.tif", scene.values)
    for level in range(3):
        with gdal.ExceptionMgr():
            gdal.BuildVRT(str(tmp_path / f"{level}.vrt"), [str(source)]).Close()
        source = tmp_path / f"{level}.vrt"
    with pytest.raises(UserError, match="also an input"):
        apply_classifier(source, scene.model, image)
