"""Where QGIS will put an output, and writing features in the format there."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from osgeo import gdal
from qgis.core import (
    QgsDataSourceUri,
    QgsFeatureSink,
    QgsGeometry,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsVectorFileWriter,
)
from qgis.PyQt import sip

from ..rs_learning_plugin.bridge import qgis_layers
from ..rs_learning_plugin.errors import UserError
from ..rs_learning_plugin.geodata.outputs import check_room, staged
from ..rs_learning_plugin.geodata.vectors import Feature, Layer, check_format_keeps_crs

_TABLE_FORMATS = (".csv", ".xlsx", ".ods")


class Place(NamedTuple):
    """A file, or one table in it. The path is empty for memory layers and databases."""

    path: str = ""
    table: str = ""

    @classmethod
    def of_output(cls, text: str, default_extension: str) -> Place:
        if text.startswith("ogr:"):
            uri = QgsDataSourceUri(text[4:])
            return cls(uri.database(), uri.table()) if uri.database() else cls(text[4:])
        # A drive letter's colon comes second; any other belongs to a provider's name.
        if text in ("", "TEMPORARY_OUTPUT") or re.match(r"\w{2,}:", text):
            return cls()
        return cls(text if Path(text).suffix else f"{text}.{default_extension}")

    @classmethod
    def of_layer(cls, layer: QgsMapLayer) -> Place:
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        return cls(parts.get("path") or "", parts.get("layerName") or "")

    def may_replace(self, other: Place) -> bool:
        """Only another table of the same file is safe. A source may not say which it reads."""
        return not (self.table and other.table) or self.table.casefold() == other.table.casefold()


def fit_to_format(layer: Layer, path: str, crs: str) -> Layer:
    suffix = Path(path).suffix.lower()
    if suffix[1:] not in QgsVectorFileWriter.supportedFormatExtensions():
        raise UserError(f"QGIS cannot write the format of {path}. End its name in .gpkg.")
    check_format_keeps_crs(path, crs if layer.geometry != "none" else "")
    if suffix == ".csv":
        features = [
            replace(each, attributes={k: _no_formula(v) for k, v in each.attributes.items()})
            for each in layer.features
        ]
        layer = replace(layer, features=features)
    if suffix in _TABLE_FORMATS and layer.geometry != "none":
        # These formats drop geometries. QGIS reads them back from a column of this name.
        features = [Feature(None, {**f.attributes, "WKT": _wkt(f.wkb)}) for f in layer.features]
        layer = replace(layer, features=features, fields={**layer.fields, "WKT": str})
    return layer


def fill(sink: QgsFeatureSink, layer: Layer, name: str) -> None:
    features = list(qgis_layers.qgis_features(layer))
    if not (sink.addFeatures(features, QgsFeatureSink.Flag.FastInsert) and sink.flushBuffer()):
        raise UserError(f"Cannot write {name}: {sink.lastError()}")


def write_file(
    layer: Layer, path: str, schema: tuple[Any, ...], context: QgsProcessingContext
) -> None:
    """Write a whole file, or leave what was there. `schema` is fields, geometry type and CRS."""
    with staged(path) as draft:
        try:
            sink, _ = QgsProcessingUtils.createFeatureSink(str(draft), context, *schema)
            try:
                fill(sink, layer, path)
            finally:
                gdal.ErrorReset()
                sip.delete(sink)  # closes the file, and QGIS does not report a failure to
            if gdal.GetLastErrorType() >= gdal.CE_Failure:
                raise OSError(gdal.GetLastErrorMsg())
            if Path(path).exists():
                check_room(draft)
                # QGIS may have the file open, and lets go only when it replaces it itself.
                sip.delete(QgsProcessingUtils.createFeatureSink(path, context, *schema)[0])
        except QgsProcessingException as error:
            raise OSError(str(error)) from None


def _no_formula(value: Any) -> Any:
    """A spreadsheet would run a CSV cell such as =1+1; after an apostrophe it stays text."""
    risky = isinstance(value, str) and re.match(r"[=@\t\r]|[+-](?![\d.]*$)", value)
    return f"'{value}" if risky else value


def _wkt(wkb: bytes | None) -> str:
    geometry = QgsGeometry()
    geometry.fromWkb(wkb or b"")
    return geometry.asWkt()
