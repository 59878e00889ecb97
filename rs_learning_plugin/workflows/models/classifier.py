"""A trained land-cover classifier, and its model file."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...classification.pixel_classifier import PixelClassifier
from ...classification.storage import is_enriched, restore_classifier, store_classifier
from ...features.dense import prefixed, under
from ...geodata.legend import Legend
from ...geodata.outputs import PathLike
from ...geodata.raster import Raster
from ...geodata.training_pixels import TrainingPixels
from ...progress import SILENT, Progress
from ..backbone_files import BackboneSource
from ..features.extractors import BackboneView, ready, tell_backbone_time
from ..land_cover.enrichment import EnrichedRaster, Enrichment
from .file import read_model, write_model
from .image_checks import check_bands, check_pixel_size, check_values

_KIND = "classifier"


@dataclass(frozen=True)
class ClassifierModel:
    classifier: PixelClassifier
    legend: Legend
    band_names: list[str]  # of every band of the training image; a name may be empty
    bands: list[int]  # those in use, from 0
    pixel_metres: float | None
    method: str
    enrichment: Enrichment | None = None  # gives the recipe's added planes
    enriched: EnrichedRaster | None = None  # remembers those of one image, and is never stored
    trained_on: TrainingPixels | None = None

    def save(self, path: PathLike) -> None:
        own, arrays = store_classifier(self.classifier)
        settings: dict[str, Any] = {
            "method": self.method,
            "classes": self.legend.to_json(),
            "band_names": self.band_names,
            "bands": self.bands,
            "pixel_metres": self.pixel_metres,
            **own,
        }
        if self.trained_on:
            settings["training_pixels"] = self.trained_on.to_text()
        if self.enrichment:
            settings["enrichment"], added = self.enrichment.stored()
            arrays.update(prefixed("enrichment", added))
        write_model(path, _KIND, settings, arrays)

    @classmethod
    def load(cls, path: PathLike) -> ClassifierModel:
        return read_model(path, _KIND, _build)

    def for_image(
        self, raster: Raster, backbone: BackboneSource | None = None, progress: Progress = SILENT
    ) -> ClassifierModel:
        """This model with `enriched` set for a raster, if it has added features."""
        if self.enrichment is None or (self.enriched and self.enriched.is_of(raster)):
            return self
        extractor = ready(self.enrichment.extractor, backbone, progress)
        if isinstance(extractor, BackboneView):
            tell_backbone_time(raster.grid.window.size / extractor.network.stride**2, progress)
        enrichment = replace(self.enrichment, extractor=extractor)
        return replace(self, enrichment=enrichment, enriched=EnrichedRaster(raster, enrichment))

    def check_image(self, raster: Raster, progress: Progress = SILENT) -> None:
        """Refuse an image on which this model would give a wrong map."""
        check_bands(raster, self.band_names, "The model", progress)
        if self.classifier.recipe.spatial:
            check_pixel_size(raster, self.pixel_metres, "The model")
        recipe = self.classifier.recipe
        if recipe.knees is None:  # otherwise these are not in the image's units
            check_values(raster, self.bands, np.hypot(recipe.centre, recipe.spread), progress)


def _build(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> ClassifierModel:
    enriched = is_enriched(settings)
    legend = Legend.from_json(settings["classes"])
    band_names = [str(name) for name in settings["band_names"]]
    bands = [int(band) for band in settings["bands"]]
    if not all(0 <= band < len(band_names) for band in bands):
        raise ValueError("its parts do not fit together")
    enrichment = None
    if enriched:
        stored = under("enrichment", arrays)
        enrichment = Enrichment.restore(settings["enrichment"], stored, len(band_names))
    added = len(enrichment.projection) if enrichment else 0
    return ClassifierModel(
        restore_classifier(settings, arrays, len(bands), len(legend), added),
        legend,
        band_names,
        bands,
        None if settings["pixel_metres"] is None else float(settings["pixel_metres"]),
        str(settings["method"]),
        enrichment,
        trained_on=TrainingPixels.from_text(settings.get("training_pixels", "")),
    )
