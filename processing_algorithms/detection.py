"""The parameters that the detection algorithms share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsProcessingParameterExtent,
)

from .base import DETECTION, POLYGONS, Algorithm, tr
from .features import add_colour_bands, colour_bands

if TYPE_CHECKING:
    from .call import Call


class DetectionAlgorithm(Algorithm):
    GROUP = DETECTION

    def add_search_area(self) -> None:
        """EXTENT and AREA; `search_area` reads them."""
        self.add(QgsProcessingParameterExtent("EXTENT", tr("Only in this extent"), optional=True))
        self.add_source("AREA", "Only in these polygons", POLYGONS, "")

    def search_area(self, call: Call) -> dict[str, Any]:
        return {"extent": call.extent("EXTENT"), "area": call.optional_layer("AREA")}

    def add_backbone_options(self) -> None:
        """BANDS and BACKBONE; `backbone_options` reads them, with OBJECT_SIZE."""
        add_colour_bands(self)
        self.add_backbone_folder()

    def backbone_options(self, call: Call) -> dict[str, Any]:
        return {
            "object_size": call.number("OBJECT_SIZE"),
            "bands": colour_bands(call),
            "backbone": call.backbone(),
            "progress": call.progress,
        }
