"""How detection outputs look when QGIS loads them: outlines, so the imagery stays visible."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFillSymbol,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsSingleSymbolRenderer,
    QgsVectorLayer,
)

from .styles import style_ramp

_OUTCOMES = {"hit": "#00d0ff", "miss": "#ffd000", "false alarm": "#ff2060"}
_HEAT = ((0.0, "#00ffe000"), (0.3, "#a0ffc000"), (1.0, "#e0ff0030"))


def style_boxes(layer: QgsVectorLayer, colours: Mapping[Any, str], field: str = "class") -> None:
    categories = [
        QgsRendererCategory(value, _outline(colour), str(value))
        for value, colour in colours.items()
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))


def style_outcomes(layer: QgsVectorLayer) -> None:
    style_boxes(layer, _OUTCOMES, "outcome")


def style_regions(layer: QgsVectorLayer) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(_outline("#ff00c8")))


def style_heatmap(layer: QgsRasterLayer) -> None:
    style_ramp(layer, _HEAT)


def _outline(colour: str) -> QgsFillSymbol:
    return QgsFillSymbol.createSimple(
        {"style": "no", "outline_color": colour, "outline_width": "0.5"}
    )
