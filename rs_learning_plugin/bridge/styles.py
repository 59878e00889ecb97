"""How land-cover outputs look when QGIS loads them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsFillSymbol,
    QgsMarkerSymbol,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsSingleBandPseudoColorRenderer,
    QgsSingleSymbolRenderer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

if TYPE_CHECKING:
    from ..geodata.legend import Legend

_CONFIDENCE = ((0.0, "#440154"), (0.5, "#3b528b"), (0.75, "#21918c"), (1.0, "#fde725"))


def style_confidence(layer: QgsRasterLayer) -> None:
    style_ramp(layer, _CONFIDENCE)


def style_ramp(layer: QgsRasterLayer, stops: Sequence[tuple[float, str]]) -> None:
    """Colour a first band that runs from 0 to 1, through (value, colour) stops."""
    ramp = QgsColorRampShader(0, 1)
    ramp.setColorRampItemList(
        [QgsColorRampShader.ColorRampItem(v, QColor(c), f"{v:g}") for v, c in stops]
    )
    shader = QgsRasterShader(0, 1)
    shader.setRasterShaderFunction(ramp)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
    renderer.setClassificationMin(0)
    renderer.setClassificationMax(1)
    layer.setRenderer(renderer)


def style_scenes(layer: QgsVectorLayer, legend: Legend) -> None:
    """The classes' colours, clear enough to show the imagery beneath."""
    categories = [
        QgsRendererCategory(
            each.label,
            QgsFillSymbol.createSimple({"color": each.colour, "outline_style": "no"}),
            each.name,
        )
        for each in legend.classes
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    layer.setOpacity(0.55)


def style_samples(layer: QgsVectorLayer) -> None:
    """Open rings, so that the pixel to be judged stays visible."""
    ring = {"color": "0,0,0,0", "outline_color": "#ff00c8", "outline_width": "0.6", "size": "4"}
    layer.setRenderer(QgsSingleSymbolRenderer(QgsMarkerSymbol.createSimple(ring)))
