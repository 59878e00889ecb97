"""Vector features in memory: the form in which labels come in and samples and boxes go out."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike
from osgeo import gdal, ogr

from ..errors import UserError
from .gdal_errors import gdal_errors
from .geopackage import check_table, holds_data, must_write_in_place, replace_table, transaction
from .grid import Grid
from .ground import spatial_reference
from .legend import check_decoded
from .outputs import PathLike, Place, check_outputs, staged

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile", ".fgb": "FlatGeobuf"}
# Formats that hold several tables, of which only GeoPackage can have one replaced safely.
_WORKBOOKS = (".sqlite", ".xlsx", ".ods")
_FIELD_TYPES = {int: ogr.OFTInteger64, float: ogr.OFTReal, str: ogr.OFTString}
_GEOMETRY_TYPES = {
    "point": ogr.wkbPoint,
    "polygon": ogr.wkbPolygon,
    "multipolygon": ogr.wkbMultiPolygon,
    "unknown": ogr.wkbUnknown,
    "none": ogr.wkbNone,
}


@dataclass(frozen=True)
class Feature:
    wkb: bytes | None
    attributes: dict[str, Any] = field(default_factory=dict)
    id: int | None = None  # as the source numbers it, for messages


@dataclass(frozen=True)
class Layer:
    """Features, the type (int, float or str) of each field, and their CRS.

    An empty `crs` means the coordinates of the raster they are used with.
    """

    features: list[Feature]
    fields: dict[str, type] = field(default_factory=dict)
    crs: str = ""
    geometry: str = "unknown"  # or "point", "polygon", "multipolygon", or "none" for a table
    path: str | None = None  # the file they came from
    table: str = ""  # and its layer
    inputs: tuple[Place, ...] = ()  # of a result: what `write_layer` must not replace with it

    @classmethod
    def of(cls, source: LayerSource) -> Layer:
        if isinstance(source, Layer):
            return source
        return read_layer(source)

    def made_from(self, *sources: LayerSource | None) -> Layer:
        """This layer as a workflow's result, which is never written over any of `sources`."""
        places = [
            Place(each.path or "", each.table) if isinstance(each, Layer) else Place.of(each)
            for each in sources
            if each is not None
        ]
        inputs = [Place(str(Path(path).absolute()), table) for path, table in places if path]
        return replace(self, inputs=(*self.inputs, *inputs))

    def has_field(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self.fields)

    def field_named(self, name: str) -> str:
        """The field's own spelling. Like QGIS, this ignores case."""
        matches = [key for key in (name, *self.fields) if key in self.fields]
        # A Shapefile cuts names to ten characters.
        spellings = name.casefold(), name.casefold()[:10]
        matches = [key for wanted in spellings for key in matches if key.casefold() == wanted]
        if not matches:
            known = ", ".join(self.fields) or "none"
            raise UserError(f"The layer has no field '{name}'. Its fields are: {known}.")
        return matches[0]

    def values(self, name: str) -> list[Any]:
        """One field of every feature."""
        key = self.field_named(name) if self.features else name
        values = [feature.attributes.get(key) for feature in self.features]
        check_decoded(values)
        return values


LayerSource = Union[Layer, str, "os.PathLike[str]"]


def point_wkb(x: float, y: float) -> bytes:
    return struct.pack("<BIdd", 1, ogr.wkbPoint, x, y)


def polygon_wkb(xs: Sequence[float], ys: Sequence[float]) -> bytes:
    """A polygon from its corners; the ring is closed here."""
    ring = [*zip(xs, ys), (xs[0], ys[0])]
    header = struct.pack("<BIII", 1, ogr.wkbPolygon, 1, len(ring))
    return header + b"".join(struct.pack("<dd", *corner) for corner in ring)


def pixel_layer(
    grid: Grid,
    rows: ArrayLike,
    cols: ArrayLike,
    records: Iterable[dict[str, Any]],
    fields: dict[str, type],
) -> Layer:
    """Points at the centres of pixels, each with its record of attributes."""
    xs, ys = grid.to_map(np.add(rows, 0.5), np.add(cols, 0.5))
    features = [Feature(point_wkb(x, y), record) for x, y, record in zip(xs, ys, records)]
    return Layer(features, fields, grid.crs, "point")


def read_layer(path: PathLike, name: str | None = None) -> Layer:
    """Read a vector file. `name`, or |layername=NAME, picks the layer where it holds several."""
    path, table = Place.of(path)
    with gdal_errors(f"Cannot read the vector file {path}"):
        dataset = _open(path)
        layers = _choose_layers(dataset, path, name or table)
        return replace(joined([_read(each) for each in layers]), path=path)


def _read(layer: ogr.Layer) -> Layer:
    kinds = {ogr.OFTInteger: int, ogr.OFTInteger64: int, ogr.OFTReal: float}
    fields = {each.GetName(): kinds.get(each.GetType(), str) for each in layer.schema}
    features = []
    for feature in layer:
        geometry = feature.GetGeometryRef()
        wkb = None if geometry is None else bytes(geometry.ExportToIsoWkb())
        features.append(Feature(wkb, feature.items(), feature.GetFID()))
    reference = layer.GetSpatialRef()
    # A GeoPackage spells "no CRS" as a CRS with such a name.
    known = reference is not None and not reference.GetName().startswith("Undefined")
    return Layer(features, fields, reference.ExportToWkt() if known else "", table=layer.GetName())


def joined(layers: Sequence[Layer]) -> Layer:
    """The features of layers in one CRS. A field whose type differs among them becomes text."""
    fields: dict[str, type] = {}
    for name, kind in (item for layer in layers for item in layer.fields.items()):
        fields[name] = kind if fields.get(name, kind) is kind else str
    features = [feature for layer in layers for feature in layer.features]
    return replace(layers[0], features=features, fields=fields)


def layers_meant_by(path: str) -> list[str]:
    """The layers that a path alone stands for. Refuses a file where that is not clear."""
    with gdal_errors(f"Cannot read the vector file {path}"):
        dataset = _open(path)
        return [layer.GetName() for layer in _choose_layers(dataset, path, "")]


def no_geometry(name: str) -> UserError:
    return UserError(
        f"{name} is a table with no geometry. If it has columns of coordinates, run 'Create points "
        "layer from table' on it in QGIS, with their CRS, and give the result instead. The table's "
        "first line must name the columns."
    )


def _open(path: str) -> gdal.Dataset:
    flags = gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR
    dataset = gdal.OpenEx(path, flags)
    if dataset.GetDriver().ShortName == "ESRI Shapefile" and dataset.GetLayerCount() == 1:
        # QGIS turns GDAL's decoding off for the whole process, so ask for what the file states.
        stated = dataset.GetLayer(0).GetMetadata("SHAPEFILE")
        if encoding := stated.get("ENCODING_FROM_CPG") or stated.get("ENCODING_FROM_LDID"):
            return gdal.OpenEx(path, flags, open_options=[f"ENCODING={encoding}"])
    return dataset


def _choose_layers(dataset: gdal.Dataset, path: str, name: str) -> list[ogr.Layer]:
    layers = [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]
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


def check_format_keeps_crs(path: PathLike, crs: str) -> None:
    """GeoJSON names a CRS by its code; without one, its coordinates are read back as degrees."""
    if crs and Path(path).suffix.lower() in (".geojson", ".json"):
        with gdal_errors("Cannot read the CRS"):
            code = spatial_reference(crs).GetAuthorityCode(None)
        if not code:
            raise UserError(f"GeoJSON cannot hold this image's CRS. Save {path} as .gpkg instead.")


def check_written_units(draft: Path, crs: str) -> None:
    """Given a UTM zone in feet by QGIS, GDAL may store the zone's code, which means metres."""
    with gdal_errors(f"Cannot write {draft.name}"):
        wanted = spatial_reference(crs) if crs else None
        if wanted is None or not wanted.IsProjected() or wanted.GetLinearUnits() == 1:
            return
        with gdal.OpenEx(str(draft), gdal.OF_VECTOR) as dataset:
            stored = dataset.GetLayer(0).GetSpatialRef()
            if stored is not None and stored.IsProjected() and stored.GetLinearUnits() == 1:
                raise UserError(
                    f"{draft.name} would say metres, but its coordinates are in "
                    f"{wanted.GetLinearUnitsName()}. Save it as .gpkg or .shp instead."
                )


def check_other_tables_survive(output: Place) -> None:
    if not holds_data(output.path):
        return
    if output.is_geopackage:
        check_table(_with_table(output))
    elif not output.table and Path(output.path).suffix.lower() in _WORKBOOKS:
        failure = f"Cannot replace {output}; choose another file name"
        with gdal_errors(failure), gdal.OpenEx(output.path, gdal.OF_VECTOR) as dataset:
            names = [dataset.GetLayer(n).GetName() for n in range(dataset.GetLayerCount())]
        if len(names) > 1:
            raise UserError(
                f"Writing {output} would erase its tables {', '.join(names)}. "
                "Choose another file name."
            )


def _with_table(place: Place) -> Place:
    return place._replace(table=place.table or Path(place.path).stem)


def write_layer(path: PathLike | Place, layer: Layer) -> None:
    """Write a GeoPackage, GeoJSON, Shapefile or FlatGeobuf, by the ending of `path`.

    In a GeoPackage, one table is added or replaced: that of `path|layername=NAME`, or else the one
    named as the file is. A workflow's result is never written over its inputs.
    """
    place = Place.of(path)
    driver = _DRIVERS.get(Path(place.path).suffix.lower())
    if driver is None:
        raise UserError(f"The name {place.path} must end in one of {', '.join(_DRIVERS)}.")
    if place.table and not place.is_geopackage:
        raise UserError(f"Only a GeoPackage takes |layername=. Leave it out of {place}.")
    check_format_keeps_crs(place.path, layer.crs)
    check_outputs([place], layer.inputs)
    check_other_tables_survive(place)
    place = _with_table(place)
    if place.is_geopackage and must_write_in_place(place):
        replace_table(place, partial(_create_table, layer))
        return
    with staged(place.path) as draft, gdal_errors(f"Cannot write {path}"):
        with gdal.GetDriverByName(driver).Create(str(draft), 0, 0, 0, gdal.GDT_Unknown) as dataset:
            _create_table(layer, dataset, place.table)
        check_written_units(draft, layer.crs)


def _create_table(layer: Layer, dataset: gdal.Dataset, name: str) -> None:
    driver = dataset.GetDriver().ShortName
    # A Shapefile is in Latin-1 otherwise, with question marks for all other letters.
    options = ["ENCODING=UTF-8"] if driver == "ESRI Shapefile" else []
    if driver == "GPKG" and layer.has_field("fid") and not _is_key(layer, "fid"):
        options.append("FID=feature_id")
    reference = spatial_reference(layer.crs) if layer.crs else None
    with transaction(dataset) if driver == "GPKG" else nullcontext():
        table = dataset.CreateLayer(name, reference, _GEOMETRY_TYPES[layer.geometry], options)
        for field_name, kind in layer.fields.items():
            table.CreateField(ogr.FieldDefn(field_name, _FIELD_TYPES[kind]))
        for feature in layer.features:
            record = ogr.Feature(table.GetLayerDefn())
            for index, (field_name, kind) in enumerate(layer.fields.items()):
                if (value := feature.attributes.get(field_name)) is not None:
                    record.SetField(index, _encodable(kind(value)))
            if feature.wkb is not None:
                geometry = ogr.CreateGeometryFromWkb(feature.wkb)
                if layer.geometry == "multipolygon":
                    geometry = ogr.ForceTo(geometry, ogr.wkbMultiPolygon)
                record.SetGeometry(geometry)
            table.CreateFeature(record)


def _is_key(layer: Layer, name: str) -> bool:
    """A fid that was copied from merged layers, or through a Shapefile, is none."""
    is_whole = layer.fields[layer.field_named(name)] is int
    return is_whole and len(set(layer.values(name))) == len(layer.features)


def _encodable(value: Any) -> Any:
    """A copied note may hold bytes that could not be decoded, which GDAL will not take back."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
