"""Which tiles or polygons the labels make examples of."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geodata.labels import PixelLabels
from ..geodata.scene_units import Units


@dataclass(frozen=True)
class SceneExamples:
    classes: dict[int, int]  # a unit's number to its position in the labels' legend
    pixel_units: np.ndarray  # for each labelled pixel, the unit it makes an example of, or -1
    outside: int  # label features in no unit
    disputed: int  # units

    def describe_losses(self, labels: PixelLabels, empty: list[int], present: np.ndarray) -> str:
        """One message on all that went unused, given the examples that turned out to hold no
        data and the classes that remain."""
        lost = np.isin(self.pixel_units, empty)
        kept = ~lost & np.isin(labels.classes, present)
        sentences = [labels.describe_losses(np.flatnonzero(lost), np.flatnonzero(kept))]
        if self.outside:
            sentences.append(f"Label features in none of the polygons: {self.outside}.")
        if self.disputed:
            sentences.append(f"Scenes left out where labels disagree: {self.disputed}.")
        return " ".join(sentences).strip()


def scene_examples(labels: PixelLabels, units: Units) -> SceneExamples:
    """A point marks the unit it lies in. A line or polygon marks the unit that holds most of it,
    and any that holds at least half as much.

    Points overrule the others. Where labels of equal rank disagree, the majority wins.
    """
    found = units.at(labels.rows, labels.cols)
    owners = labels.shapes.owners[labels.parts]
    pairs, first, inverse, sizes = np.unique(
        np.column_stack([labels.parts, found]), True, True, True, axis=0
    )
    parts, numbers = pairs.T
    sizes = sizes * (numbers >= 0)
    most = np.zeros(len(labels.shapes.parts), int)
    np.maximum.at(most, parts, sizes)
    marks = (sizes > 0) & (2 * sizes >= most[parts])

    marked, rows = np.unique(numbers[marks], return_inverse=True)
    votes = np.zeros((len(marked), len(labels.legend) + 1), int)
    weights = np.where(labels.shapes.dimensions[parts[marks]] == 0, len(parts), 1)
    np.add.at(votes, (rows, labels.classes[first[marks]]), weights)
    clear = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return SceneExamples(
        dict(zip(marked[clear].tolist(), votes.argmax(axis=1)[clear].tolist())),
        np.where(marks[inverse.ravel()], found, -1),
        len(np.setdiff1d(owners, owners[found >= 0])),
        int((~clear).sum()),
    )
