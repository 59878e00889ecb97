"""A trained land-cover classifier, and its model file."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ...classification.pixel_classifier import PixelClassifier
from ...classification.scorers import GaussianScorer, KernelScorer, Scorer
from ...features.dense import prefixed, under
from ...features.recipe import FEATURE_SETS, LINK_STEPS, Recipe
from ...geodata.legend import Legend
from ...geodata.outputs import PathLike
from ...geodata.raster import Raster
from ...progress import SILENT, Progress
from ..backbone_files import BackboneSource
from ..features.extractors import BackboneView, ready, tell_backbone_time
from ..land_cover.enrichment import EnrichedRaster, Enrichment
from .file import read_model, write_model
from .image_checks import check_bands, check_pixel_size, check_values

_KIND = "classifier"
_SCORERS: dict[str, type[Scorer]] = {"kernel": KernelScorer, "gaussian": GaussianScorer}
_RECIPE_ARRAYS = ("centre", "spread", "projection", "brightness", "edges")
_MAX_COMPONENTS = 64
_ENRICHED = "enriched"  # a feature set of its own, so that releases without it refuse the file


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

    def save(self, path: PathLike) -> None:
        classifier, scorer = self.classifier, self.classifier.scorer
        settings: dict[str, Any] = {
            "method": self.method,
            "classes": self.legend.to_json(),
            "band_names": self.band_names,
            "bands": self.bands,
            "pixel_metres": self.pixel_metres,
            "features": "spatial" if classifier.recipe.spatial else "spectral",
            "scorer": next(name for name, kind in _SCORERS.items() if isinstance(scorer, kind)),
            "smoothing": classifier.smoothing,
            "sharpness": classifier.sharpness,
        }
        arrays = {
            **{f"recipe/{name}": getattr(classifier.recipe, name) for name in _RECIPE_ARRAYS},
            "mixing": classifier.mixing,
            "shift": classifier.shift,
            **{f"scorer/{name}": array for name, array in vars(scorer).items()},
        }
        if self.enrichment:
            settings["features"] = _ENRICHED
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
        check_values(raster, self.bands, np.hypot(recipe.centre, recipe.spread), progress)


def _build(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> ClassifierModel:
    def single(name: str) -> np.ndarray:
        return arrays[name].astype(np.float32)

    if settings["features"] not in (*FEATURE_SETS, _ENRICHED):
        raise ValueError(f"its features, {settings['features']}, are unknown")
    parts: dict[str, Any] = {name: single(f"recipe/{name}") for name in _RECIPE_ARRAYS}
    recipe = Recipe(settings["features"] != "spectral", **parts)
    enrichment = None
    if settings["features"] == _ENRICHED:
        added = under("enrichment", arrays)
        enrichment = Enrichment.restore(settings["enrichment"], added, len(settings["band_names"]))
        recipe = replace(recipe, added=len(enrichment.projection))
    kind = _SCORERS[settings["scorer"]]
    stored: list[Any] = [arrays[f"scorer/{field.name}"] for field in fields(kind)]
    stored = [each.astype(np.promote_types(each.dtype, np.float32))[()] for each in stored]
    classifier = PixelClassifier(
        recipe,
        single("mixing"),
        single("shift"),
        kind(*stored),
        int(settings["smoothing"]),
        float(settings["sharpness"]),
    )
    model = ClassifierModel(
        classifier,
        Legend.from_json(settings["classes"]),
        [str(name) for name in settings["band_names"]],
        [int(band) for band in settings["bands"]],
        None if settings["pixel_metres"] is None else float(settings["pixel_metres"]),
        str(settings["method"]),
        enrichment,
    )
    if not _is_consistent(model):
        raise ValueError("its parts do not fit together")
    return model


def _is_consistent(model: ClassifierModel) -> bool:
    classifier, recipe = model.classifier, model.classifier.recipe
    bands, dimensions = len(model.bands), len(classifier.shift)
    return (
        bands > 0
        and all(0 <= band < len(model.band_names) for band in model.bands)
        and 0 < recipe.components <= _MAX_COMPONENTS
        and recipe.centre.shape == recipe.spread.shape == (bands,)
        and recipe.projection.shape == (recipe.components, bands)
        and recipe.brightness.shape == (2, recipe.components)
        and recipe.edges.shape == (len(LINK_STEPS),)
        and bool((recipe.edges > 0).all() and (recipe.spread > 0).all())
        and classifier.shift.ndim == 1
        and classifier.mixing.shape == (dimensions, recipe.size)
        and 0 <= classifier.smoothing <= len(LINK_STEPS) * recipe.spatial
        and 0 < classifier.sharpness < np.inf
        and len(model.legend) > 1
        and classifier.scorer.fits(dimensions, len(model.legend))
    )
