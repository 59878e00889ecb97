"""A raster of classes that carries their names and colours."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Callable

import numpy as np
from osgeo import gdal

from ..errors import UserError
from .class_names import foreign_styles
from .gdal_errors import gdal_errors
from .grid import Grid, Window
from .legend import ClassStyle, Legend, MapClass, class_key
from .outputs import PathLike
from .raster import Raster
from .raster_writer import write_raster
from .training_pixels import TrainingPixels

# Inside the TIFF, so it survives a copy that leaves the .aux.xml behind.
_LEGEND_KEY = "RS_LEARNING_CLASSES"
_TRAINING_KEY = "RS_LEARNING_TRAINING_PIXELS"


def storage(legend: Legend) -> tuple[np.dtype, int]:
    """The smallest data type that holds every class, and a nodata value that is none of them."""
    ids = {each.id for each in legend.classes}
    for dtype in (np.uint8, np.uint16, np.int16, np.int32):
        limits = np.iinfo(dtype)
        free = [value for value in (limits.min, limits.max) if value not in ids]
        if free and limits.min <= min(ids) and max(ids) <= limits.max:
            return np.dtype(dtype), int(free[0])
    raise AssertionError("a legend's ids fit 32 bits")


@contextmanager
def write_class_map(
    path: PathLike, grid: Grid, legend: Legend, trained_on: TrainingPixels | None = None
) -> Iterator[Callable[[Window, np.ndarray], None]]:
    """Yield a function that writes legend positions; the position past the last is nodata."""
    dtype, nodata = storage(legend)
    values = np.array([*(each.id for each in legend.classes), nodata], dtype)
    with write_raster(path, grid, dtype, nodata) as writer:
        with gdal_errors(f"Cannot write {path}"):
            _attach(writer.dataset, legend, dtype)
            if trained_on and trained_on.images:
                writer.dataset.SetMetadataItem(_TRAINING_KEY, trained_on.to_text())
        yield lambda window, positions: writer.write(window, values.take(positions))


def _rgb(each: MapClass) -> tuple[int, ...]:
    return tuple(bytes.fromhex(each.colour[1:]))


def _attach(dataset: gdal.Dataset, legend: Legend, dtype: np.dtype) -> None:
    dataset.SetMetadataItem(_LEGEND_KEY, json.dumps(legend.to_json()))
    band = dataset.GetRasterBand(1)
    band.SetDescription("class")
    if dtype.kind == "u":
        colours = gdal.ColorTable()
        names = [""] * (legend[-1].id + 1)
        for each in legend.classes:
            colours.SetColorEntry(each.id, (*_rgb(each), 255))
            names[each.id] = each.name
        band.SetColorTable(colours)
        band.SetCategoryNames(names)
    # QGIS builds its legend from this table, for any data type and without unused entries.
    table = gdal.RasterAttributeTable()
    table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
    table.CreateColumn("Class", gdal.GFT_String, gdal.GFU_Name)
    for name, usage in (("R", gdal.GFU_Red), ("G", gdal.GFU_Green), ("B", gdal.GFU_Blue)):
        table.CreateColumn(name, gdal.GFT_Integer, usage)
    for row, each in enumerate(legend.classes):
        table.SetValueAsInt(row, 0, each.id)
        table.SetValueAsString(row, 1, each.name)
        for column, channel in enumerate(_rgb(each), 2):
            table.SetValueAsInt(row, column, channel)
    band.SetDefaultRAT(table)


def stored_classes(
    raster: Raster, styles: Mapping[Any, ClassStyle] | None = None
) -> dict[int, MapClass]:
    """What is known of a map's classes, by id. Each takes the first name that it is given: by us,
    by the `styles` of its layer, or by another program."""
    classes = own_legend(raster)
    for source in (styles or {}, *foreign_styles(raster)):
        for value, style in source.items():
            known = classes.get(value, MapClass(value, str(value), "", value))
            if known.name == str(value) and isinstance(class_key(style.name), str):
                classes[value] = replace(
                    known, name=style.name, colour=known.colour or style.colour
                )
    return classes


def own_legend(raster: Raster) -> dict[int, MapClass]:
    """The classes that a map was trained with, by id; none for another program's map."""
    with gdal_errors(f"Cannot read {raster.path}"):
        text = raster.dataset.GetMetadataItem(_LEGEND_KEY)
    if not text:
        return {}
    try:
        return {each.id: each for each in Legend.from_json(json.loads(text)).classes}
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"The class names stored in {raster.path} are damaged.") from error


def stored_training_pixels(raster: Raster) -> TrainingPixels:
    with gdal_errors(f"Cannot read {raster.path}"):
        text = raster.dataset.GetMetadataItem(_TRAINING_KEY)
    try:
        return TrainingPixels.from_text(text)
    except (ValueError, TypeError) as error:
        raise UserError(f"The training pixels stored in {raster.path} are damaged.") from error
