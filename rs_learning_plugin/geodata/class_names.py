"""The names and colours that other programs give the values of a map."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from osgeo import gdal

from .gdal_errors import gdal_errors
from .legend import ClassStyle, class_key
from .raster import Raster

_NAME_COLUMN = re.compile("class|name|label|cover|descr", re.IGNORECASE)
_COLOUR = re.compile("#[0-9a-fA-F]{6}")


def foreign_styles(raster: Raster) -> list[dict[int, ClassStyle]]:
    """By value, from a QGIS style beside the file, its attribute table and its categories."""
    with gdal_errors(f"Cannot read the class names of {raster.path}"):
        band = raster.dataset.GetRasterBand(1)
        palette = band.GetColorTable()
        named = _table_names(band.GetDefaultRAT()), dict(enumerate(band.GetCategoryNames() or []))
        own = [
            {value: ClassStyle(name, _hex(palette, value)) for value, name in each.items() if name}
            for each in named
        ]
    return [_style_file(raster), *own]


def _hex(palette: gdal.ColorTable | None, value: int) -> str:
    if palette is None or not 0 <= value < palette.GetCount():
        return ""
    return "#" + bytes(palette.GetColorEntry(value)[:3]).hex()


def _table_names(table: gdal.RasterAttributeTable | None) -> dict[int, str]:
    if table is None:
        return {}
    titles = [table.GetNameOfCol(each).casefold() for each in range(table.GetColumnCount())]
    texts = [each for each in range(len(titles)) if table.GetTypeOfCol(each) == gdal.GFT_String]
    if not texts:
        return {}

    def rank(column: int) -> tuple[bool, bool, int, int]:
        """ArcGIS and ERDAS mark no column as names. Of a legend's levels, the finest is meant."""
        cells = [table.GetValueAsString(row, column) for row in range(table.GetRowCount())]
        is_marked = table.GetUsageOfCol(column) == gdal.GFU_Name
        distinct = len(set(cells) - {""})
        repeats = sum(map(bool, cells)) - distinct
        return is_marked, bool(_NAME_COLUMN.search(titles[column])), distinct, repeats

    names = max(texts, key=rank)
    is_marked, is_titled, _, repeats = rank(names)
    if repeats and not (is_marked or is_titled):  # a group or a source, which would merge classes
        return {}
    marked = [table.GetColOfUsage(usage) for usage in (gdal.GFU_MinMax, gdal.GFU_Min)]
    columns = [each for each in marked if each >= 0]
    columns += [each for each, title in enumerate(titles) if title == "value"]
    binned, first, step = table.GetLinearBinning()
    found = {}
    for row in range(table.GetRowCount()):
        value = first + step * row if binned else row
        key = class_key(table.GetValueAsDouble(row, columns[0]) if columns else value)
        if isinstance(key, int):
            found[key] = table.GetValueAsString(row, names).strip()
    return found


def _style_file(raster: Raster) -> dict[int, ClassStyle]:
    path = Path(raster.files[0]).with_suffix(".qml") if raster.files else None
    if path is None or not path.is_file():
        return {}
    with gdal_errors(f"Cannot read the style {path}"):
        # The document type is what QGIS writes first, and holds nothing of the style.
        text = re.sub("<!DOCTYPE[^>]*>", "", path.read_text("utf-8-sig", "replace"))
        document = gdal.ParseXMLString(text)
    styles = {}
    for entry in _entries(document):
        value, colour = class_key(entry.get("value")), entry.get("color", "")
        if isinstance(value, int):
            styles[value] = ClassStyle(
                entry.get("label", ""), colour * bool(_COLOUR.fullmatch(colour))
            )
    return styles


def _entries(node: list[Any]) -> Iterator[dict[str, str]]:
    """The attributes of the entries of a paletted or pseudocolour style, from GDAL's XML tree."""
    _, name, *children = node
    if name in ("paletteEntry", "item"):
        yield {each[1]: each[2][1] for each in children if each[0] == gdal.CXT_Attribute}
    for child in children:
        if child[0] == gdal.CXT_Element:
            yield from _entries(child)
