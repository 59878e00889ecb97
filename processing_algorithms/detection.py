"""The parameters that the detection algorithms share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBand,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
)

from .base import DETECTION, Algorithm, tr

if TYPE_CHECKING:
    from .call import Call

POLYGONS = QgsProcessing.SourceType.TypeVectorPolygon
ANY_GEOMETRY = QgsProcessing.SourceType.TypeVectorAnyGeometry


class DetectionAlgorithm(Algorithm):
    GROUP = DETECTION

    def add_features(
        self,
        name: str,
        title: str,
        kind: QgsProcessing.SourceType,
        help: str,
        optional: bool = True,
        advanced: bool = False,
    ) -> None:
        source = QgsProcessingParameterFeatureSource(name, tr(title), [kind], optional=optional)
        self.add(source, help, advanced)

    def add_field(self, name: str, title: str, parent: str, help: str) -> None:
        self.add(QgsProcessingParameterField(name, tr(title), None, parent, optional=True), help)

    def add_decimal(
        self,
        name: str,
        title: str,
        help: str,
        default: float | None = None,
        most: float = 1e9,
        advanced: bool = False,
    ) -> None:
        kind = QgsProcessingParameterNumber.Type.Double
        number = QgsProcessingParameterNumber(
            name, tr(title), kind, default, default is None, 0, most
        )
        self.add(number, help, advanced)

    def add_polygon_output(self, name: str, title: str, optional: bool = False) -> None:
        self.add(
            QgsProcessingParameterFeatureSink(
                name, tr(title), POLYGONS, None, optional, not optional
            )
        )

    def add_search_area(self) -> None:
        """EXTENT and AREA; `search_area` reads them."""
        self.add(QgsProcessingParameterExtent("EXTENT", tr("Only in this extent"), optional=True))
        self.add_features("AREA", "Only in these polygons", POLYGONS, "")

    def search_area(self, call: Call) -> dict[str, Any]:
        extent = None
        if call.given("EXTENT"):
            crs = call.raster_layer().crs()
            box = self.parameterAsExtent(call.parameters, "EXTENT", call.context, crs)
            extent = (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())
        return {"extent": extent, "area": call.optional_layer("AREA")}

    def add_backbone_options(self) -> None:
        """BANDS and BACKBONE; `backbone_options` reads them, with OBJECT_SIZE."""
        self.add(
            QgsProcessingParameterBand(
                "BANDS", tr("Red, green and blue bands"), None, "INPUT", True, allowMultiple=True
            ),
            "Three bands in this order, or one for grey. By default the bands named or tagged "
            "red, green and blue; failing that 5, 3, 2 of eight bands, or the first three.",
            advanced=True,
        )
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add(
            QgsProcessingParameterFile("BACKBONE", tr("Backbone folder"), folder, optional=True),
            "For computers without internet: a folder that holds model.safetensors of "
            "facebook/dinov2-small. By default it is downloaded once (88 MB).",
            advanced=True,
        )

    def backbone_options(self, call: Call) -> dict[str, Any]:
        from ..rs_learning_plugin.backbone_download import download_with_qgis
        from ..rs_learning_plugin.workflows.backbone_files import BackboneSource

        bands = self.parameterAsInts(call.parameters, "BANDS", call.context)
        return {
            "object_size": call.number("OBJECT_SIZE"),
            "bands": bands if call.given("BANDS") else (),
            "backbone": BackboneSource(call.file("BACKBONE") or None, download_with_qgis),
            "progress": call.progress,
        }
