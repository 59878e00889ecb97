"""The accuracy of a map and the areas of its classes, from reference labels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..assessment.stratified import Accuracy, estimate_accuracy
from ..errors import UserError
from ..geodata.labels import label_pixels
from ..geodata.legend import MapClass
from ..geodata.outputs import PathLike, check_outputs
from ..geodata.raster import Raster, RasterSource
from ..geodata.strata import codes_at, read_strata
from ..geodata.vectors import Feature, Layer, LayerSource
from ..progress import SILENT, Progress
from .assessment.accuracy_report import write_accuracy_report
from .assessment.class_matching import match_classes
from .assessment.sample_design import read_design


@dataclass(frozen=True)
class Assessment:
    classes: list[MapClass]  # the map's, then those that only the reference has
    mapped_areas: np.ndarray
    unit: str
    accuracy: Accuracy
    warnings: list[str]

    def table(self) -> Layer:
        """One row per class. Accuracies run from 0 to 1; `_ci` is half a 95% interval."""
        accuracy = self.accuracy
        names = ["map_area", "area", "area_ci", "users", "users_ci", "producers", "prod_ci"]
        features = []
        for position, each in enumerate(self.classes):
            estimates = (e[position] for e in (accuracy.areas, accuracy.users, accuracy.producers))
            numbers = [self.mapped_areas[position], *(x for pair in estimates for x in pair)]
            row = {name: None if math.isnan(x) else float(x) for name, x in zip(names, numbers)}
            samples = int(accuracy.counts[position].sum())
            features.append(Feature(None, {"class": each.name, "samples": samples, **row}))
        fields = {"class": str, "samples": int, **dict.fromkeys(names, float)}
        return Layer(features, fields, geometry="none")


def assess_accuracy(
    class_map: RasterSource,
    reference: LayerSource,
    class_field: str = "class",
    report: PathLike | None = None,
    progress: Progress = SILENT,
) -> Assessment:
    """The reference is taken as a random sample within each class of the map, or within the
    strata that its fields `stratum` and `strat_area` describe."""
    raster, layer = Raster.of(class_map), Layer.of(reference)
    check_outputs([report], [*raster.files, layer.path])
    if layer.has_field("rank") and layer.has_field("predicted"):
        raise UserError(
            "These are suggested samples. They were chosen for being hard and may have trained "
            "the map, so they say nothing of its accuracy. Label a validation sample instead."
        )
    labels = label_pixels(layer, class_field, raster.grid, progress=progress, as_sample=True)
    strata = read_strata(raster, progress=progress)
    codes = codes_at(raster, labels.rows, labels.cols)
    kept = np.flatnonzero(~np.isnan(codes))
    warnings = [labels.describe_losses(np.arange(len(codes)), kept)]
    if len(kept) == 0:
        raise UserError(f"No reference label with a class lies on the map. {warnings[0]}")

    mapped, given = np.searchsorted(strata.ids, codes[kept]), labels.classes[kept]
    ids, parts = strata.ids.tolist(), labels.parts[kept]
    classes, positions = match_classes(raster, ids, labels.legend, (mapped, given), warnings)
    names, owners = [each.name for each in classes], labels.shapes.owners[parts]
    design = read_design(layer, class_field, owners, mapped, strata, names, warnings)
    warnings += design.warnings(mapped)
    independent = not labels.shapes.dimensions[parts].any()
    if not independent:
        warnings.append(
            "The reference holds polygons or lines. Their pixels are no random sample, so the "
            "figures are likely too good and no intervals are given."
        )

    truth = positions[given]
    accuracy = estimate_accuracy(
        mapped, truth, len(classes), design.areas, design.strata, design.missed, independent
    )
    mapped_areas = np.pad(strata.areas, (0, len(classes) - len(strata.areas)))
    result = Assessment(classes, mapped_areas, strata.unit, accuracy, list(filter(None, warnings)))
    for text in result.warnings:
        progress.warn(text)
    if report:
        write_accuracy_report(report, raster.name, result)
    return result
