"""The backbone or learned features together with the bands they read, as models store them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Union

import numpy as np

from ..features.backbone_map import SIZE, BackboneMap
from ..features.dense import Stored
from ..features.photograph import Photograph, Stretch
from ..geodata.raster import Raster
from ..progress import Progress
from .backbone_files import BackboneSource
from .detection_imagery import Imagery
from .feature_model import FeatureModel

# The name of the backbone's features in model files. Change it if their values change.
BACKBONE = "dinov2-small/4+8"
_MAX_SHRINK = 8


def colours_of(raster: Raster, band_numbers: Sequence[int] = ()) -> tuple[list[int], Stretch]:
    """The bands, from 0, that make a photograph of a raster, and their stretch."""
    imagery = Imagery(lambda: raster, band_numbers)
    bands = [number - 1 for number in imagery.band_numbers]
    low, high, gamma = imagery.stretch
    low, high = (np.resize(each, len(bands)).astype(np.float32) for each in (low, high))
    return bands, Stretch(low, high, np.asarray(gamma, np.float32))


@dataclass(frozen=True)
class BackboneView:
    """How the backbone sees a raster. A model names the weights and does not hold them."""

    bands: list[int]
    stretch: Stretch
    shrink: int = 1
    weights_file: Path | None = None  # until `ready`

    @property
    def size(self) -> int:
        return SIZE

    @property
    def features(self) -> Photograph:
        return self.in_tiles()

    def in_tiles(self, **tiling: int) -> Photograph:
        weights = self.weights_file or BackboneSource().weights_file()
        return Photograph(self.stretch, BackboneMap(weights, self.shrink, **tiling))

    def stored(self) -> Stored:
        settings = {"backbone": BACKBONE, "bands": self.bands, "shrink": self.shrink}
        return settings, dict(vars(self.stretch))


Extractor = Union[BackboneView, FeatureModel]


def ready(extractor: Extractor, backbone: BackboneSource | None, progress: Progress) -> Extractor:
    """With the backbone's weights found or fetched, if it needs them."""
    if isinstance(extractor, FeatureModel) or extractor.weights_file:
        return extractor
    weights = (backbone or BackboneSource()).weights_file(progress)
    return replace(extractor, weights_file=weights.absolute())


def restore_extractor(
    settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray], band_count: int
) -> Extractor:
    """The reverse of `stored`, inside a model for images with `band_count` bands."""
    extractor: Extractor
    if "backbone" not in settings:
        extractor = FeatureModel.restore(settings, arrays)
    elif settings["backbone"] == BACKBONE and 1 <= int(settings["shrink"]) <= _MAX_SHRINK:
        bands = [int(band) for band in settings["bands"]]
        extractor = BackboneView(
            bands, Stretch.restore(arrays, len(bands)), int(settings["shrink"])
        )
    else:
        raise ValueError("its backbone is unknown")
    if not all(0 <= band < band_count for band in extractor.bands):
        raise ValueError("its features read bands that it does not have")
    return extractor
