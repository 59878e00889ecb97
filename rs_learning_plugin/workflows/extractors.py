"""The backbone or learned features together with the bands they read, as models store them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Union

import numpy as np

from ..features.backbone import DEPTH, Backbone
from ..features.backbone_map import BackboneMap
from ..features.dense import Stored
from ..features.photograph import Photograph, Stretch
from ..geodata.patches import sample_patches, usable_bands
from ..geodata.raster import Raster
from ..geodata.region import Region
from ..progress import Progress
from .backbone_files import BackboneSource
from .detection_imagery import Imagery
from .feature_model import FeatureModel, FeatureSource

BACKBONE = "dinov2-small"
_MAX_SHRINK = 4
_MULTISPECTRAL_BANDS = 16


def colours_of(raster: Raster, band_numbers: Sequence[int] = ()) -> tuple[list[int], Stretch]:
    """The bands, from 0, that make a photograph of a raster, and their stretch."""
    imagery = Imagery(lambda: raster, band_numbers)
    is_named = raster.bands[imagery.band_numbers[0] - 1].name.casefold() == "red"
    if len(raster.bands) > _MULTISPECTRAL_BANDS and not (band_numbers or is_named):
        # The first three of a hyperspectral image are nearly one colour, or noise, or empty.
        patches = sample_patches(raster, Region(raster.grid), 0, 0, limit=24)
        usable = usable_bands(raster, patches)
        spread = [usable[int(share * len(usable))] + 1 for share in (0.6, 0.25, 0.08)]
        imagery = Imagery(lambda: raster, spread)
    bands = [number - 1 for number in imagery.band_numbers]
    low, high, gamma = imagery.stretch
    low, high = (np.resize(each, len(bands)).astype(np.float32) for each in (low, high))
    return bands, Stretch(low, high, np.asarray(gamma, np.float32))


@dataclass(frozen=True)
class BackboneView:
    """How the backbone sees a raster. A model names the weights and does not hold them."""

    bands: list[int]
    stretch: Stretch
    network: BackboneMap = field(default_factory=BackboneMap)

    @property
    def features(self) -> Photograph:
        return Photograph(self.stretch, self.network)

    @property
    def size(self) -> int:
        return self.network.size

    def stored(self) -> Stored:
        view = {"layers": list(self.network.layers), "shrink": self.network.shrink}
        return {"backbone": BACKBONE, "bands": self.bands, **view}, dict(vars(self.stretch))

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> BackboneView:
        bands, layers = ([int(each) for each in settings[key]] for key in ("bands", "layers"))
        shrink = int(settings["shrink"])
        if not (
            settings["backbone"] == BACKBONE
            and layers == sorted(set(layers))
            and 1 <= layers[0] <= layers[-1] <= DEPTH
            and 1 <= shrink <= _MAX_SHRINK
        ):
            raise ValueError("its backbone is unknown")
        return cls(bands, Stretch.restore(arrays, len(bands)), BackboneMap(tuple(layers), shrink))


Extractor = Union[BackboneView, FeatureModel]


def ready(extractor: Extractor, backbone: BackboneSource | None, progress: Progress) -> Extractor:
    """With the backbone's weights found or fetched, if it needs them."""
    if isinstance(extractor, FeatureModel) or extractor.network.load:
        return extractor
    weights = (backbone or BackboneSource()).weights_file(progress)
    network = replace(extractor.network, load=partial(_load_backbone, weights.absolute()))
    return replace(extractor, network=network)


@lru_cache(maxsize=1)
def _load_backbone(weights_file: Path, depth: int) -> Backbone:
    # A cluster's worker may not have the folders of the computer that sent it the job.
    found = weights_file if weights_file.is_file() else BackboneSource().weights_file()
    return Backbone(found, depth)


def learned_for(
    raster: Raster, source: FeatureSource | None, seed: int, progress: Progress, layers: int = 1
) -> FeatureModel:
    """The given feature model if it fits the raster; without one, features learnt from it."""
    if source is None:
        # Here, because applying a model has no need of scikit-learn.
        from .learn_features import learn_features

        return learn_features(raster, layers=layers, seed=seed, progress=progress)
    model = FeatureModel.of(source)
    model.check_image(raster, progress)
    return model


def restore_extractor(
    settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray], band_count: int
) -> Extractor:
    """The reverse of `stored`, inside a model for images with `band_count` bands."""
    extractor = (BackboneView if "backbone" in settings else FeatureModel).restore(settings, arrays)
    if not all(0 <= band < band_count for band in extractor.bands):
        raise ValueError("its features read bands that it does not have")
    return extractor
