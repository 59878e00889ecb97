"""Opening a vector file, and which of its layers a path stands for."""

from __future__ import annotations

from contextlib import suppress

from osgeo import gdal, ogr

from ..errors import UserError
from .gdal_errors import gdal_errors


def layers_meant_by(path: str) -> list[str]:
    """The layers that a path alone stands for. Refuses a file where that is not clear."""
    with gdal_errors(f"Cannot read the vector file {path}"):
        dataset = open_vector_file(path)
        return [layer.GetName() for layer in choose_layers(dataset, path, "")]


def no_geometry(name: str) -> UserError:
    return UserError(
        f"{name} is a table with no geometry. If it has columns of coordinates, run 'Create points "
        "layer from table' on it in QGIS, with their CRS, and give the result instead. The table's "
        "first line must name the columns. A column named WKT is read only from a CSV file."
    )


def open_vector_file(path: str) -> gdal.Dataset:
    flags = gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR
    dataset = gdal.OpenEx(path, flags)
    if dataset.GetDriver().ShortName == "ESRI Shapefile" and dataset.GetLayerCount() == 1:
        # QGIS turns GDAL's decoding off for the whole process, so ask for what the file states.
        stated = dataset.GetLayer(0).GetMetadata("SHAPEFILE")
        if encoding := stated.get("ENCODING_FROM_CPG") or stated.get("ENCODING_FROM_LDID"):
            return gdal.OpenEx(path, flags, open_options=[f"ENCODING={encoding}"])
    return dataset


def choose_layers(dataset: gdal.Dataset, path: str, name: str) -> list[ogr.Layer]:
    layers = [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]
    for layer in (each for each in layers if not each.GetName().isascii()):
        # Where SQLite has ICU, GDAL "cannot find" such a table's constraints, once, and reads on.
        with suppress(RuntimeError):
            layer.GetLayerDefn()
    layers = [layer for layer in layers if layer.GetGeomType() != ogr.wkbNone]
    if not layers:
        raise no_geometry(path)
    names = [layer.GetName() for layer in layers]
    if name in names:
        return [layers[names.index(name)]]
    if name:
        raise UserError(f"{path} has no layer '{name}' with geometry. It has: {', '.join(names)}.")
    if dataset.GetDriver().ShortName in ("KML", "LIBKML"):
        return layers  # folders of one document
    # A GPX file has five layers, whatever it holds.
    if any(layer.GetFeatureCount() for layer in layers[1:]):
        raise UserError(
            f"{path} holds several layers: {', '.join(names)}. Add |layername=NAME to "
            "the path to use one. To use all, join them with 'Merge vector layers' in QGIS."
        )
    return layers[:1]
