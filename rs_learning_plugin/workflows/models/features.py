"""Learned features with the bands they were learnt on: as a file, or as part of another model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Union

import numpy as np

from ...features.dense import Stored, prefixed, under
from ...features.learned import LearnedFeatures
from ...geodata.outputs import PathLike
from ...geodata.raster import Raster
from ...progress import SILENT, Progress
from .file import read_model, write_model
from .image_checks import check_bands, check_values

_KIND = "features"


@dataclass(frozen=True)
class FeatureModel:
    features: LearnedFeatures  # takes `bands`, in the raster's own units
    band_names: list[str]  # of every band of the training imagery; a name may be empty
    bands: list[int]  # those in use, from 0
    levels: np.ndarray  # the root mean square of each of those
    pixel_metres: float | None

    @property
    def size(self) -> int:
        return self.features.size

    @classmethod
    def of(cls, source: FeatureSource) -> FeatureModel:
        return source if isinstance(source, FeatureModel) else cls.load(source)

    @staticmethod
    def file_of(source: FeatureSource | None) -> PathLike | None:
        return None if isinstance(source, FeatureModel) else source

    @classmethod
    def load(cls, path: PathLike) -> FeatureModel:
        return read_model(path, _KIND, cls.restore)

    def save(self, path: PathLike) -> None:
        write_model(path, _KIND, *self.stored())

    def check_image(self, raster: Raster, progress: Progress = SILENT) -> None:
        """Refuse other bands or units. Patterns of patches carry over to other pixel sizes."""
        check_bands(raster, self.band_names, "The feature model", progress)
        check_values(raster, self.bands, self.levels, progress)

    def stored(self) -> Stored:
        learned, arrays = self.features.stored()
        settings = {
            "learned": learned,
            "band_names": self.band_names,
            "bands": self.bands,
            "pixel_metres": self.pixel_metres,
        }
        return settings, {"levels": self.levels, **prefixed("learned", arrays)}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> FeatureModel:
        """Raises ValueError, KeyError or TypeError for anything that `stored` cannot give."""
        model = cls(
            LearnedFeatures.restore(settings["learned"], under("learned", arrays)),
            [str(name) for name in settings["band_names"]],
            [int(band) for band in settings["bands"]],
            arrays["levels"].astype(float),
            None if settings["pixel_metres"] is None else float(settings["pixel_metres"]),
        )
        if not (
            model.levels.shape == model.features.knees.shape == (len(model.bands),)
            and model.bands
            and all(0 <= band < len(model.band_names) for band in model.bands)
            and (model.levels > 0).all()
            and (model.pixel_metres is None or 0 < model.pixel_metres < np.inf)
        ):
            raise ValueError("its learned features do not fit its bands")
        return model


FeatureSource = Union[FeatureModel, PathLike]
