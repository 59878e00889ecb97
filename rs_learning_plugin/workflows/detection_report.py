"""The HTML report of a detection assessment."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..assessment.detection import DetectionAccuracy
from ..geodata.legend import default_colour
from ..geodata.outputs import PathLike
from .report import Html, table, tag, warning, write_report

_HEADER = (
    "Class",
    "Reference",
    "Detections",
    "Hits",
    "Misses",
    "False alarms",
    "Precision",
    "Recall",
    "Count error",
    "Average precision",
)
_PLOT, _MARGIN = 320, 50


def write_detection_report(
    path: PathLike,
    by_class: Mapping[str, DetectionAccuracy],
    overall: DetectionAccuracy,
    min_iou: float | None,
) -> None:
    """`min_iou` is None for a reference of points."""
    rule = "holds a reference point"
    if min_iou is not None:
        rule = f"overlaps a reference box with an intersection over union of at least {min_iou:g}"
    rows = [_row(name, each, each.average_precision) for name, each in by_class.items()]
    if len(rows) > 1:
        known = [ap for each in by_class.values() if (ap := each.average_precision) is not None]
        rows.append(_row("All classes", overall, float(np.mean(known))))
    body = [
        tag(
            "p",
            f"A hit is a detection that {rule}; each reference object is hit at most once. "
            f"Counts, precision and recall are for scores from {overall.min_score:g} up. Average "
            "precision uses every detection, with all-point interpolation.",
        ),
        table(_HEADER, rows),
    ]
    if len(overall.scores) and overall.scores.min() >= 0.25:
        body.append(
            warning(
                f"The lowest score is {overall.scores.min():.2f}, so the curve stops early and "
                "average precision may be understated. Detect with a least score of 0.01 for the "
                "whole curve."
            )
        )
    body += [tag("h2", "Precision against recall"), _plot(by_class)]
    body += [
        tag("p", tag("span", class_="swatch", style=f"background:{default_colour(n)}"), name)
        for n, name in enumerate(by_class)
    ]
    body.append(tag("p", f"The dots mark the score {overall.min_score:g}."))
    write_report(path, "Detection accuracy", body)


def _row(name: str, each: DetectionAccuracy, average_precision: float | None) -> list[object]:
    def percent(value: float | None, sign: str = "") -> str:
        return "–" if value is None else f"{value:{sign}.1%}"

    counts = [each.references, each.detections, each.hits]
    errors = [each.references - each.hits, each.detections - each.hits]
    shares = [percent(each.precision), percent(each.recall), percent(each.count_error, "+")]
    return [name, *counts, *errors, *shares, percent(average_precision)]


def _plot(by_class: Mapping[str, DetectionAccuracy]) -> Html:
    def x(recall: float) -> float:
        return round(_MARGIN + recall * _PLOT, 1)

    def y(precision: float) -> float:
        return round(10 + (1 - precision) * _PLOT, 1)

    marks = []
    for tick in np.linspace(0, 1, 6):
        marks += [
            tag("path", d=f"M{x(tick)} {y(0)}V{y(1)}M{x(0)} {y(tick)}H{x(1)}", stroke="#ddd"),
            tag("text", f"{tick:.1f}", x=x(tick), y=y(0) + 18, text_anchor="middle"),
            tag("text", f"{tick:.1f}", x=x(0) - 6, y=y(tick) + 4, text_anchor="end"),
        ]
    marks += [
        tag("text", "Recall", x=x(0.5), y=y(0) + 36, text_anchor="middle"),
        tag(
            "text",
            "Precision",
            transform=f"translate(14 {y(0.5)}) rotate(-90)",
            text_anchor="middle",
        ),
    ]
    for number, each in enumerate(by_class.values()):
        colour = default_colour(number)
        points = " ".join(dict.fromkeys(f"{x(r)},{y(p)}" for r, p in zip(*each.curve)))
        marks.append(tag("polyline", points=points, fill="none", stroke=colour, stroke_width=2))
        if each.recall is not None and each.precision is not None:
            marks.append(tag("circle", cx=x(each.recall), cy=y(each.precision), r=4, fill=colour))
    return tag("svg", *marks, width=_PLOT + _MARGIN + 20, height=_PLOT + _MARGIN, font_size=12)
