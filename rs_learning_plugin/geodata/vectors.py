"""Vector features in memory: the form in which labels come in and samples and boxes go out."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike
from osgeo import gdal, ogr

from ..errors import UserError
from .gdal_errors import gdal_errors
from .grid import Grid
from .ground import spatial_reference
from .outputs import PathLike, staged

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile", ".fgb": "FlatGeobuf"}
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

    @classmethod
    def of(cls, source: LayerSource) -> Layer:
        if isinstance(source, Layer):
            return source
        path, _, name = os.fspath(source).partition("|layername=")
        return read_layer(path, name or None)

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
        return [feature.attributes.get(key) for feature in self.features]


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
    """Read a vector file. `name` picks the layer where it holds several."""
    with gdal_errors(f"Cannot read the vector file {path}"):
        dataset = gdal.OpenEx(os.fspath(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        layers = [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]
        layers = [layer for layer in layers if layer.GetGeomType() != ogr.wkbNone]
        matches = [layer for layer in layers if name in (None, layer.GetName())]
        if len(matches) != 1:
            names = ", ".join(layer.GetName() for layer in layers) or "none"
            raise UserError(f"Add |layername=NAME to {path}. Its layers with geometry: {names}.")
        (layer,) = matches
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
        return Layer(features, fields, reference.ExportToWkt() if known else "", path=str(path))


def check_format_keeps_crs(path: PathLike, crs: str) -> None:
    """GeoJSON names a CRS by its code; without one, its coordinates are read back as degrees."""
    if crs and Path(path).suffix.lower() in (".geojson", ".json"):
        with gdal_errors("Cannot read the CRS"):
            code = spatial_reference(crs).GetAuthorityCode(None)
        if not code:
            raise UserError(f"GeoJSON cannot hold this image's CRS. Save {path} as .gpkg instead.")


def write_layer(path: PathLike, layer: Layer) -> None:
    """Write a GeoPackage, GeoJSON, Shapefile or FlatGeobuf, by the ending of `path`."""
    driver = _DRIVERS.get(Path(path).suffix.lower())
    if driver is None:
        raise UserError(f"The name {path} must end in one of {', '.join(_DRIVERS)}.")
    check_format_keeps_crs(path, layer.crs)
    with staged(path) as draft, gdal_errors(f"Cannot write {path}"):  # noqa: SIM117
        with gdal.GetDriverByName(driver).Create(str(draft), 0, 0, 0, gdal.GDT_Unknown) as dataset:
            reference = spatial_reference(layer.crs) if layer.crs else None
            target = dataset.CreateLayer(draft.stem, reference, _GEOMETRY_TYPES[layer.geometry])
            for name, kind in layer.fields.items():
                target.CreateField(ogr.FieldDefn(name, _FIELD_TYPES[kind]))
            target.StartTransaction()
            for feature in layer.features:
                record = ogr.Feature(target.GetLayerDefn())
                for index, (name, kind) in enumerate(layer.fields.items()):
                    if feature.attributes.get(name) is not None:
                        record.SetField(index, kind(feature.attributes[name]))
                if feature.wkb is not None:
                    record.SetGeometry(ogr.CreateGeometryFromWkb(feature.wkb))
                target.CreateFeature(record)
            target.CommitTransaction()
