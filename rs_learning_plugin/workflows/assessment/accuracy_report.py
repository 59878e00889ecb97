"""The HTML report of a map's accuracy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Callable

import numpy as np

from ...assessment.stratified import Estimate
from ...geodata.outputs import PathLike
from .report import Html, table, tag, warning, with_swatch, write_report

if TYPE_CHECKING:
    from ..assess_accuracy import Assessment


def write_accuracy_report(path: PathLike, map_name: str, result: Assessment) -> None:
    accuracy, unit = result.accuracy, result.unit
    digits = int(np.clip(4 - math.log10(result.mapped_areas.sum()), 0, 8)) * (unit != "pixels")
    area = f"{{:,.{digits}f}}".format
    names = [with_swatch(each.name, each.colour) for each in result.classes]
    per_class = zip(
        names,
        accuracy.counts.sum(axis=1),
        (_interval(each, _percent) for each in accuracy.users),
        (_interval(each, _percent) for each in accuracy.producers),
        map(area, result.mapped_areas),
        (_interval(each, area) for each in accuracy.areas),
    )
    header = ["Class", "Samples", "User's accuracy (%)", "Producer's accuracy (%)"]
    body = [
        tag("h2", f"Overall accuracy: {_interval(accuracy.overall, _percent)} %"),
        tag("p", f"From {accuracy.counts.sum():,} reference pixels. ± gives the 95% interval."),
        *map(warning, result.warnings),
        tag("h2", "Classes"),
        table([*header, f"Mapped area ({unit})", f"Estimated area ({unit})"], per_class),
        tag(
            "p",
            "User's accuracy is the share of a class on the map that really is that class. "
            "Producer's accuracy is the share of the real class that the map found. The estimated "
            "area corrects the mapped area for both kinds of error; report that one. An interval "
            "of ± 0 only means that the sample met no error.",
        ),
        tag("h2", "Confusion matrix"),
        tag("p", "Rows are the map and columns the reference. Cells count samples."),
        _matrix(names, accuracy.counts, str),
        tag("p", "The same as estimated shares of the area, in per cent:"),
        _matrix(names, accuracy.shares, lambda share: f"{100 * share:.2f}"),
        tag("h2", "Method"),
        tag(
            "p",
            "Stratified estimators of Olofsson et al. (2014), or of Stehman (2014) where the "
            "sample was drawn from another map. They hold only if the reference is a random "
            "sample within each stratum and did not train the map.",
        ),
    ]
    write_report(path, f"Accuracy of {map_name}", body)


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _interval(estimate: Estimate, show: Callable[[float], str]) -> str:
    if math.isnan(estimate.value):
        return "–"
    margin = "" if math.isnan(estimate.margin) else f" ± {show(estimate.margin)}"
    return show(estimate.value) + margin


def _matrix(names: list[Html], cells: np.ndarray, show: Callable[[float], str]) -> Html:
    def cell(row: int, col: int) -> Html:
        text = show(cells[row, col]) if cells[row, col] else "·"
        return tag("b" if row == col else "span", text)

    rows = [
        [name, *(cell(row, col) for col in range(len(names))), show(cells[row].sum())]
        for row, name in enumerate(names)
    ]
    totals = ["Total", *map(show, cells.sum(axis=0)), show(cells.sum())]
    return table(["Map \\ reference", *names, "Total"], [*rows, totals])
