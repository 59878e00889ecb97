from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ..rs_learning_plugin.assessment.designs import DESIGNS
from ..rs_learning_plugin.errors import UserError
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

        Intervals need random points that did not train the map: use "Draw a validation sample",
        or say how your own points were drawn. A reference raster is compared pixel by pixel. The
        reference's classes may be the map's values or its class names."""

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Map")))
        help = "A labelled validation sample."
        self.add_labels("REFERENCE", "Reference labels", help, optional=True)
        self.add_class_field("REFERENCE", "'class'")
        self.add(
            QgsProcessingParameterRasterLayer(
                "REFERENCE_RASTER", tr("Reference raster"), optional=True
            ),
            "A map of the true classes, on any grid, in place of the labels.",
        )
        help = " ".join(f"{name}: {meaning}." for name, meaning in DESIGNS.items())
        self.add_choice("DESIGN", "How the points were drawn", DESIGNS, help, advanced=False)
        self.add(
            QgsProcessingParameterRasterLayer("STRATA", tr("Strata"), optional=True),
            "If the points were drawn at random within the classes of another map: that map.",
            advanced=True,
        )
        self.add(
            QgsProcessingParameterBoolean(
                "SKIPPED_AT_RANDOM", tr("Points were skipped at random"), False
            ),
            "Only if the points without a class were not skipped for being hard, or for what or "
            "where they are. Otherwise the intervals allow for their being of any class.",
            advanced=True,
        )
        self.add(
            QgsProcessingParameterString("CLASS_PAIRS", tr("Class pairs"), optional=True),
            "Which class of the map each reference class is, where they differ: 1=2; 2=1; "
            "conifer=forest. With nothing after the sign, as in 0=, it means not labelled.",
            advanced=True,
        )
        self.add_report_output()
        self.add_sink("OUTPUT_TABLE", "Figures per class", TABLE, optional=True)
        for name, title in (
            ("OVERALL_ACCURACY", "Overall accuracy, 0 to 1"),
            ("OVERALL_ACCURACY_CI", "The longer side of its 95% interval"),
            ("OVERALL_ACCURACY_LOW", "The interval's lower limit"),
            ("OVERALL_ACCURACY_HIGH", "The interval's upper limit"),
            ("SAMPLE_COUNT", "Reference pixels used"),
        ):
            self.addOutput(QgsProcessingOutputNumber(name, tr(title)))
        title = tr("What the figures rest on: sample, census, overlap or unknown")
        self.addOutput(QgsProcessingOutputString("BASIS", title))

    def execute(self, call: Call) -> dict[str, Any]:
        from ..rs_learning_plugin.workflows.assess_accuracy import assess_accuracy

        by_raster, field = call.given("REFERENCE_RASTER"), call.text("CLASS_FIELD") or "class"
        if by_raster == call.given("REFERENCE"):
            raise UserError("Give either reference labels or a reference raster.")
        report = call.output_file("OUTPUT")
        result = assess_accuracy(
            call.raster("INPUT"),
            call.raster("REFERENCE_RASTER") if by_raster else call.layer("REFERENCE"),
            field,
            report,
            call.progress,
            design=call.choice("DESIGN"),
            strata=call.raster("STRATA") if call.given("STRATA") else None,
            skipped_at_random=call.flag("SKIPPED_AT_RANDOM"),
            class_pairs=call.text("CLASS_PAIRS"),
            map_styles=call.raster_styles("INPUT"),
            reference_styles=(
                call.raster_styles("REFERENCE_RASTER")
                if by_raster
                else call.class_styles("REFERENCE", field)
            ),
        )
        overall = result.accuracy.overall
        interval = {"CI": overall.margin, "LOW": overall.low, "HIGH": overall.high}
        return {
            "OUTPUT": report,
            "OUTPUT_TABLE": call.write_layer("OUTPUT_TABLE", result.table()),
            "OVERALL_ACCURACY": overall.value,
            **{f"OVERALL_ACCURACY_{k}": None if math.isnan(x) else x for k, x in interval.items()},
            "SAMPLE_COUNT": int(result.accuracy.counts.sum()),
            "BASIS": result.basis,
        }
