from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingOutputNumber, QgsProcessingParameterRasterLayer

from .base import ACCURACY, TABLE, tr
from .land_cover import LandCoverAlgorithm

if TYPE_CHECKING:
    from .call import Call


class AssessAccuracy(LandCoverAlgorithm):
    NAME = "assessaccuracy"
    TITLE = "Assess map accuracy"
    GROUP = ACCURACY
    HELP = """Compares a map with reference labels. The report has the confusion matrix, overall,
        user's and producer's accuracy, and the area of each class, with 95% intervals.

        The reference must be a random sample that did not train the map: use "Draw a validation
        sample". Its classes may be the map's values or its class names."""

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Map")))
        self.add_labels("REFERENCE", "Reference labels", "A labelled validation sample.")
        self.add_class_field("REFERENCE", "'class'")
        self.add_report_output()
        self.add_sink("OUTPUT_TABLE", "Figures per class", TABLE, optional=True)
        for name, title in (
            ("OVERALL_ACCURACY", "Overall accuracy, 0 to 1"),
            ("OVERALL_ACCURACY_CI", "Half its 95% interval"),
            ("SAMPLE_COUNT", "Reference pixels used"),
        ):
            self.addOutput(QgsProcessingOutputNumber(name, tr(title)))

    def execute(self, call: Call) -> dict[str, Any]:
        from ..rs_learning_plugin.workflows.assess_accuracy import assess_accuracy

        report = call.output_file("OUTPUT")
        result = assess_accuracy(
            call.raster("INPUT"),
            call.layer("REFERENCE"),
            call.text("CLASS_FIELD") or "class",
            report,
            call.progress,
        )
        overall = result.accuracy.overall
        return {
            "OUTPUT": report,
            "OUTPUT_TABLE": call.write_layer("OUTPUT_TABLE", result.table()),
            "OVERALL_ACCURACY": overall.value,
            "OVERALL_ACCURACY_CI": None if math.isnan(overall.margin) else overall.margin,
            "SAMPLE_COUNT": int(result.accuracy.counts.sum()),
        }
