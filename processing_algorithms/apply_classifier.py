from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .land_cover import LandCoverAlgorithm
from .region import add_region, region_options
from .suitability import ALLOW_UNSUITABLE, add_allow_unsuitable

if TYPE_CHECKING:
    from .call import Call


class ApplyClassifier(LandCoverAlgorithm):
    NAME = "applyclassifier"
    TITLE = "Apply a land-cover model"
    HELP = """Maps an image of any size with a saved model.

        The image needs the bands that the model was trained on, in the same units, and in the
        same order unless their names tell it. A model with spatial features also needs about the
        same pixel size. An image so unlike the training image that the map would be wrong is
        refused, with the likely cause."""

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        self.add_image()
        self.add_model_input()
        add_region(self)
        add_allow_unsuitable(self)
        self.add_backbone_folder()
        self.add_scheduler()
        self.add_map_outputs(optional=False)

    def execute(self, call: Call) -> dict[str, Any]:
        from ..rs_learning_plugin.workflows.apply_classifier import apply_classifier

        paths = self.map_outputs(call)
        apply_classifier(
            call.image(),
            call.file("MODEL"),
            paths["OUTPUT"],
            paths["OUTPUT_CONFIDENCE"],
            call.progress,
            scheduler=call.scheduler(),
            backbone=call.backbone(),
            **region_options(call),
            allow_unsuitable=call.flag(ALLOW_UNSUITABLE),
        )
        return paths
