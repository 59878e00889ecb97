from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
)

from ..rs_learning_plugin.features.learners import (
    COUNTS,
    DEFAULT_COUNT,
    LEARNERS,
    MAX_LAYERS,
    PATCH_SIZES,
)
from .base import Algorithm, tr
from .features import FEATURES_AND_SCENES, add_filter_picture
from .land_cover import describe_rows

if TYPE_CHECKING:
    from .call import Call


class LearnFeatures(Algorithm):
    NAME = "learnfeatures"
    TITLE = "Learn features without labels"
    GROUP = FEATURES_AND_SCENES
    HELP = """Learns the small patterns of colour and texture that recur in your imagery. It needs
        no labels and no internet, and takes any bands: radar and hyperspectral too.

        Give the feature model to the algorithms that classify land cover or scenes, train a
        detector or extract features. Only a sample is read, so large images take no longer."""

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        self.add_image()
        rasters = QgsProcessing.SourceType.TypeRaster
        self.add(
            QgsProcessingParameterMultipleLayers(
                "MORE_IMAGES", tr("More images"), rasters, optional=True
            ),
            "Other places or dates to learn from, with the same bands in the same units.",
        )
        self.add_choice("METHOD", "Method", LEARNERS, describe_rows(LEARNERS))
        help = "Each further layer learns from the one below, and sees ground twice as wide."
        self.add_integer("LAYERS", "Layers", 1, (1, MAX_LAYERS), help)
        help = "More are slower, and seldom much better."
        self.add_integer("COUNT", "Features in each layer", DEFAULT_COUNT, COUNTS, help, True)
        whole = QgsProcessingParameterNumber.Type.Integer
        self.add(
            QgsProcessingParameterNumber(
                "PATCH_SIZE", tr("Patch size in pixels"), whole, None, True, *PATCH_SIZES
            ),
            "By default 6, or 3 for more than four bands. Even sizes are four times as fast.",
            advanced=True,
        )
        self.add_seed()
        self.add_model_output()
        add_filter_picture(self)

    def execute(self, call: Call) -> dict[str, Any]:
        from ..rs_learning_plugin.workflows.learn_features import learn_features

        paths = {name: call.output_file(name) for name in ("OUTPUT_MODEL", "OUTPUT_FILTERS")}
        learn_features(
            [call.image(), *call.rasters("MORE_IMAGES")],
            *paths.values(),
            method=call.choice("METHOD"),
            layers=call.integer("LAYERS"),
            count=call.integer("COUNT"),
            patch_size=call.integer("PATCH_SIZE") if call.given("PATCH_SIZE") else None,
            seed=call.integer("SEED"),
            progress=call.progress,
        )
        return paths
