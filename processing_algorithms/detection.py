"""The parameters that the detection algorithms share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsProcessingParameterExtent,
)

from .base import DETECTION, Algorithm, tr
from .features import add_colour_bands, colour_bands
from .region import add_region, region_options

if TYPE_CHECKING:
    from .call import Call


class DetectionAlgorithm(Algorithm):
    GROUP = DETECTION

    def add_search_area(self) -> None:
        """EXTENT, AREA and MASK; `search_area` reads them."""
        self.add(QgsProcessingParameterExtent("EXTENT", tr("Only in this extent"), optional=True))
        add_region(self, "Search")

    def search_area(self, call: Call) -> dict[str, Any]:
        return {"extent": call.extent("EXTENT"), **region_options(call)}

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
