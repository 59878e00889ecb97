"""Parameters that say which features to use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qgis.core import (
    QgsProcessingParameterBand,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
)

from .base import MODEL_FILTER, Algorithm, tr

if TYPE_CHECKING:
    from .call import Call

FEATURES_AND_SCENES = ("features", "Features and scenes")


def add_feature_model(algorithm: Algorithm, advanced: bool = True) -> None:
    algorithm.add(
        QgsProcessingParameterFile(
            "FEATURE_MODEL", tr("Feature model"), fileFilter=MODEL_FILTER, optional=True
        ),
        "From Learn features without labels, for the same bands. A model trained with it holds a "
        "copy, and needs no other file.",
        advanced,
    )


def add_filter_picture(algorithm: Algorithm) -> None:
    algorithm.add(
        QgsProcessingParameterFileDestination(
            "OUTPUT_FILTERS", tr("Picture of the filters"), "PNG files (*.png)", None, True, False
        ),
        "The pattern that each learned feature of the first layer responds to.",
    )


def add_colour_bands(algorithm: Algorithm) -> None:
    algorithm.add(
        QgsProcessingParameterBand(
            "BANDS", tr("Red, green and blue bands"), None, "INPUT", True, allowMultiple=True
        ),
        "For features made for photographs: three bands in this order, or one for grey. By "
        "default the bands named or tagged red, green and blue; failing that 5, 3, 2 of eight "
        "bands, or the first three.",
        advanced=True,
    )


def colour_bands(call: Call) -> list[int]:
    chosen = call.algorithm.parameterAsInts(call.parameters, "BANDS", call.context)
    return chosen if call.given("BANDS") else []
