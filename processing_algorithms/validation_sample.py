from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingParameterNumber, QgsProcessingParameterRasterLayer

from ..rs_learning_plugin.bridge.styles import style_samples
from .base import ACCURACY, POINTS, tr
from .land_cover import LandCoverAlgorithm

if TYPE_CHECKING:
    from .call import Call


class ValidationSample(LandCoverAlgorithm):
    NAME = "validationsample"
    TITLE = "Draw a validation sample"
    GROUP = ACCURACY
    HELP = """Draws random points within each class of a map. Fill in their class field from the
        imagery, without looking at the map, and pass them to "Assess map accuracy".

        Label them in their order; you may stop early. Never train on them. Keep their other
        fields: with them, the same sample can assess a later version of the map."""

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Map")))
        help = "In all. 300 gives overall accuracy to within about 5 points."
        self.add_integer("COUNT", "Number of samples", 300, (1, 100_000), help)
        self.add(
            QgsProcessingParameterNumber(
                "MIN_PER_CLASS",
                tr("Minimum per class"),
                optional=True,
                minValue=0,
                maxValue=100_000,
            ),
            "Small classes get this many, as far as the total allows. The rest go by area. If left "
            "out, up to 30, as far as the large classes can spare them.",
            advanced=True,
        )
        self.add_seed()
        self.add_sink("OUTPUT", "Validation sample", POINTS)

    def execute(self, call: Call) -> dict[str, Any]:
        from ..rs_learning_plugin.workflows.validation_sample import validation_sample

        sample = validation_sample(
            call.raster("INPUT"),
            call.integer("COUNT"),
            call.integer("MIN_PER_CLASS") if call.given("MIN_PER_CLASS") else None,
            call.integer("SEED"),
            call.progress,
            map_styles=call.raster_styles("INPUT"),
        )
        output = call.write_layer("OUTPUT", sample)
        call.style(output, style_samples)
        return {"OUTPUT": output}
