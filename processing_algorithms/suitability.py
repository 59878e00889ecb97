"""ALLOW_UNSUITABLE, which skips the check of whether an image suits a model."""

from __future__ import annotations

from qgis.core import QgsProcessingParameterBoolean

from .base import Algorithm, tr

ALLOW_UNSUITABLE = "ALLOW_UNSUITABLE"


def add_allow_unsuitable(algorithm: Algorithm) -> None:
    algorithm.add(
        QgsProcessingParameterBoolean(ALLOW_UNSUITABLE, tr("Allow an unsuitable image"), False),
        "Go on where the image would be refused as unlike the training image. The result is then "
        "likely to be wrong: assess it before you use it.",
        advanced=True,
    )
