"""Parameters that the land-cover algorithms have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from ..rs_learning_plugin.active.strategies import STRATEGIES
from ..rs_learning_plugin.classification.methods import METHODS
from ..rs_learning_plugin.features.recipe import FEATURE_SETS
from ..rs_learning_plugin.styles import style_confidence
from .base import LAND_COVER, Algorithm, tr

if TYPE_CHECKING:
    from .call import Call


def describe_rows(table: dict[str, Any]) -> str:
    return " ".join(f"{name}: {row.summary}." for name, row in table.items())


class LandCoverAlgorithm(Algorithm):
    GROUP = LAND_COVER

    def add_labels(
        self, name: str = "LABELS", title: str = "Labels", help: str = "", optional: bool = False
    ) -> None:
        kinds = [QgsProcessing.SourceType.TypeVectorAnyGeometry]
        self.add(
            QgsProcessingParameterFeatureSource(name, tr(title), kinds, optional=optional),
            help or "Points, lines or polygons. A point overrules the polygon beneath it.",
        )

    def add_class_field(self, parent: str = "LABELS", optional: bool = False) -> None:
        self.add(
            QgsProcessingParameterField(
                "CLASS_FIELD", tr("Class field"), parentLayerParameterName=parent, optional=optional
            ),
            "Whole numbers, which the map keeps, or names."
            + (" If left out, the field named 'class'." if optional else ""),
        )

    def add_features(self) -> None:
        help = (
            "spatial: the bands, with their means and textures around each pixel, weighed by the "
            "labels. spectral: each pixel's own bands only; faster, and works at any pixel size."
        )
        self.add_choice("FEATURES", "Features", FEATURE_SETS, help)

    def add_method(self) -> None:
        self.add_choice("METHOD", "Method", METHODS, describe_rows(METHODS))

    def add_strategy(self) -> None:
        self.add_choice("STRATEGY", "Strategy", STRATEGIES, describe_rows(STRATEGIES))

    def add_batch_size(self) -> None:
        self.add_integer("COUNT", "Number of samples", 10, (1, 500), "Small batches learn faster.")

    def add_region(self) -> None:
        self.add(
            QgsProcessingParameterFeatureSource(
                "AREA", tr("Area"), [QgsProcessing.SourceType.TypeVectorPolygon], optional=True
            ),
            "Suggest only inside these polygons.",
        )
        self.add(
            QgsProcessingParameterRasterLayer("MASK", tr("Mask"), optional=True),
            "Suggest only where this raster is not zero.",
            advanced=True,
        )

    def add_point_output(self, name: str, title: str, help: str = "", wanted: bool = True) -> None:
        """An output that is not `wanted` is written only when the user names it."""
        self.add(
            QgsProcessingParameterFeatureSink(
                name,
                tr(title),
                QgsProcessing.SourceType.TypeVectorPoint,
                optional=not wanted,
                createByDefault=wanted,
            ),
            help,
        )

    def add_map_outputs(self, optional: bool) -> None:
        self.add(QgsProcessingParameterRasterDestination("OUTPUT", tr("Map"), optional=optional))
        self.add(
            QgsProcessingParameterRasterDestination(
                "OUTPUT_CONFIDENCE", tr("Confidence"), optional=True, createByDefault=False
            ),
            "How sure the model is of each pixel's class, from 0 to 1. It is no map accuracy.",
        )

    def map_outputs(self, call: Call) -> dict[str, Any]:
        """The paths of the map and its confidence. The map brings its own style."""
        paths = {name: call.output_raster(name) for name in ("OUTPUT", "OUTPUT_CONFIDENCE")}
        call.style(paths["OUTPUT_CONFIDENCE"], style_confidence)
        return paths
