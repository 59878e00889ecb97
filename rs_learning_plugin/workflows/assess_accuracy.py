"""The accuracy of a map and the areas of its classes, from reference labels."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..assessment.stratified import Accuracy, estimate_accuracy
from ..errors import UserError
from ..geodata.class_map import stored_classes
from ..geodata.labels import label_pixels
from ..geodata.legend import Legend, MapClass
from ..geodata.outputs import PathLike, check_outputs
from ..geodata.raster import Raster, RasterSource
from ..geodata.strata import Strata, codes_at, read_strata
from ..geodata.vectors import Feature, Layer, LayerSource
from ..progress import SILENT, Progress
from .accuracy_report import write_accuracy_report
from .validation_sample import STRATUM, STRATUM_AREA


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
    if {"rank", "predicted"} <= set(layer.fields):
        raise UserError(
            "These are suggested samples. They were chosen for being hard and may have trained "
            "the map, so they say nothing of its accuracy. Label a validation sample instead."
        )
    labels = label_pixels(layer, class_field, raster.grid, progress=progress, evenly=True)
    strata = read_strata(raster, progress=progress)
    codes = codes_at(raster, labels.rows, labels.cols)
    kept = np.flatnonzero(~np.isnan(codes))
    warnings = [labels.describe_losses(np.arange(len(codes)), kept)]
    if len(kept) == 0:
        raise UserError(f"No reference label with a class lies on the map. {warnings[0]}")

    classes, positions = _match_classes(raster, strata, labels.legend, warnings)
    mapped = np.searchsorted(strata.ids, codes[kept])
    owners = labels.shapes.owners[labels.parts[kept]]
    areas, own_strata, names = _design(layer, owners, mapped, strata, classes, warnings)
    sizes = np.bincount(mapped if own_strata is None else own_strata, minlength=len(areas))
    independent = not labels.shapes.dimensions[labels.parts[kept]].any()
    warnings += _design_warnings(sizes, areas, names, independent)

    truth = positions[labels.classes[kept]]
    accuracy = estimate_accuracy(mapped, truth, len(classes), areas, own_strata, independent)
    mapped_areas = np.pad(strata.areas, (0, len(classes) - len(strata.areas)))
    result = Assessment(classes, mapped_areas, strata.unit, accuracy, list(filter(None, warnings)))
    for text in result.warnings:
        progress.warn(text)
    if report:
        write_accuracy_report(report, raster.name, result)
    return result


def _match_classes(
    raster: Raster, strata: Strata, reference: Legend, warnings: list[str]
) -> tuple[list[MapClass], np.ndarray]:
    """All classes, and the position among them of each class of the reference."""
    stored = stored_classes(raster)
    ids = strata.ids.tolist()
    classes = [stored.get(value, MapClass(value, str(value), "", value)) for value in ids]
    unmapped = [each for value, each in stored.items() if value not in ids]
    known = Legend(tuple(classes + unmapped))
    positions = known.positions(each.label for each in reference.classes)
    if (positions < 0).all():
        theirs, ours = (", ".join(c.name for c in each.classes[:8]) for each in (reference, known))
        raise UserError(f"No reference class ({theirs}) is a class of the map ({ours}).")
    for index in np.flatnonzero((positions < 0) | (positions >= len(ids))).tolist():
        each = reference[index] if positions[index] < 0 else known[positions[index]]
        if each not in classes:
            classes.append(each)
            warnings.append(f"The reference class '{each.name}' does not occur in the map.")
        positions[index] = classes.index(each)
    return classes, positions


def _design(
    layer: Layer,
    owners: np.ndarray,
    mapped: np.ndarray,
    strata: Strata,
    classes: list[MapClass],
    warnings: list[str],
) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
    """The strata's areas, each sample's stratum unless that is its map class, and their names."""
    by_class = strata.areas, None, [each.name for each in classes]
    if not {STRATUM, STRATUM_AREA} <= set(layer.fields):
        return by_class
    try:
        ids, areas = (np.array(layer.values(name), float) for name in (STRATUM, STRATUM_AREA))
    except ValueError as error:
        raise UserError(f"The fields {STRATUM} and {STRATUM_AREA} must hold numbers.") from error
    described = ~np.isnan(ids) & (areas > 0)
    if not described[owners].all():
        raise UserError(
            f"{np.sum(~described[owners])} labelled points have no {STRATUM} or {STRATUM_AREA}. "
            "Points added by hand are no part of the random sample; remove them."
        )
    known, first = np.unique(ids[described], return_index=True)
    areas = areas[described][first]
    own = dict(zip(strata.ids.tolist(), strata.areas))
    same_areas = np.allclose(areas, [own.get(value, 0) for value in known], rtol=1e-4)
    if same_areas and (ids[owners] == strata.ids[mapped]).all():
        return by_class
    if not np.isclose(areas.sum(), strata.areas.sum(), rtol=0.01):
        warnings.append(
            f"The sample's strata cover {areas.sum():,.0f} {strata.unit} and the map "
            f"{strata.areas.sum():,.0f}. The estimates hold for the area of the strata."
        )
    return areas, np.searchsorted(known, ids[owners]), [f"stratum {value:g}" for value in known]


def _design_warnings(
    sizes: np.ndarray, areas: np.ndarray, names: list[str], independent: bool
) -> list[str]:
    warnings = []
    for size, amount in ((0, "no sample"), (1, "only one sample")):
        if (sizes == size).any():
            listed = ", ".join(f"'{names[each]}'" for each in np.flatnonzero(sizes == size))
            share = areas[sizes == size].sum() / areas.sum()
            effect = "The estimates leave it out, and intervals" if size == 0 else "Intervals"
            warnings.append(
                f"There is {amount} in {listed} ({share:.1%} of the area). "
                f"{effect} that depend on it are not given."
            )
    if not independent:
        warnings.append(
            "The reference holds polygons or lines. Their pixels are no random sample, so the "
            "figures are likely too good and no intervals are given."
        )
    return warnings
