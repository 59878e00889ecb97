from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingParameterRasterDestination

from ..rs_learning_plugin.errors import UserError
from ..rs_learning_plugin.features.choices import FOR_RASTERS
from .base import Algorithm, tr
from .features import (
    FEATURES_AND_SCENES,
    add_colour_bands,
    add_feature_model,
    add_filter_picture,
    colour_bands,
)
from .region import add_region, region_options
from .suitability import ALLOW_UNSUITABLE, add_allow_unsuitable

if TYPE_CHECKING:
    from .call import Call


class ExtractFeatures(Algorithm):
    NAME = "extractfeatures"
    TITLE = "Extract features"
    GROUP = FEATURES_AND_SCENES
    HELP = """Writes features as a raster with one band each, to look at or to use in other tools.
        The algorithms of RS Learning compute their own, and do not need this.

        The raster lines up with the image. Its pixels are those of the image for spatial and
        spectral features, and cells of several pixels for the others. The limit is 50 GB."""

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        self.add_image()
        help = (
            "auto: learned if a feature model or the picture is named, otherwise spatial. "
            "spatial: components of the bands, with their means and textures. spectral: the "
            "components alone. hog: histograms of gradients. sift: shares of visual words. "
            "backbone: a pretrained network; fetches 88 MB once. learned: the feature model, or "
            "features learnt from the image."
        )
        self.add_choice("FEATURES", "Features", FOR_RASTERS, help, advanced=False)
        add_feature_model(self, advanced=False)
        add_colour_bands(self)
        self.add_backbone_folder()
        self.add_scheduler()
        add_region(self, "Compute")
        add_allow_unsuitable(self)
        self.add_seed()
        self.add(QgsProcessingParameterRasterDestination("OUTPUT", tr("Features"), optional=True))
        add_filter_picture(self)

    def execute(self, call: Call) -> dict[str, Any]:
        from ..rs_learning_plugin.workflows.extract_features import extract_features

        if not (call.given("OUTPUT") or call.given("OUTPUT_FILTERS")):
            raise UserError("Name an output: the features, or the picture of the filters.")
        output, filters = call.output_raster("OUTPUT"), call.output_file("OUTPUT_FILTERS")
        extract_features(
            call.image(),
            output,
            filters,
            features=call.choice("FEATURES"),
            feature_model=call.file("FEATURE_MODEL") or None,
            bands=colour_bands(call),
            backbone=call.backbone(),
            **region_options(call),
            allow_unsuitable=call.flag(ALLOW_UNSUITABLE),
            seed=call.integer("SEED"),
            scheduler=call.scheduler(),
            progress=call.progress,
        )
        return {"OUTPUT": output, "OUTPUT_FILTERS": filters}
