"""The detection methods. Processing's choices and the shared tests derive from this table.

A method is proposals × features × learner. A learner is a module or a class that offers
`learn(scenes, evidence, length, seed, progress, **options) -> Detector`, with the evidence and the
length in cells, and `restore(record, arrays, width) -> Locator` for `width` features a cell.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import UserError

if TYPE_CHECKING:
    from .evidence import Evidence

AUTO = "auto"
BACKBONE, HOG, SIFT, LEARNED, PIXELS = "backbone", "hog", "sift", "learned", "pixels"
FEATURE_CHOICES = (AUTO, BACKBONE, HOG, SIFT)  # learned features are chosen by their model

POINTS = "points on objects"
PRESENT = "regions or images that hold objects"
ABSENT = "regions or images that hold none"
COUNTS = "regions or images with counts above zero"
_BAGS = (PRESENT, ABSENT)


class Method(NamedTuple):
    summary: str
    path: str  # "module" or "module:Class"; imported on first use, as QGIS reads this at start-up
    needs: tuple[str, ...] = ()  # the kinds of label that it cannot do without
    features: tuple[str, ...] = (BACKBONE, HOG, SIFT, LEARNED)  # the first is its default
    proposals: str | None = None  # its default generator; None if it scores every place
    options: Mapping[str, Any] = {}

    @property
    def learner(self) -> Any:
        module, _, name = self.path.partition(":")
        found = import_module(f".{module}", __package__)
        return getattr(found, name) if name else found

    def lacks(self, evidence: Evidence) -> list[str]:
        """The kinds of label that it needs and that are not in `evidence`."""
        given = {
            POINTS: len(evidence.points),
            PRESENT: len(evidence.positive_bags),
            ABSENT: any(bag.count == 0 for bag in evidence.bags),
            COUNTS: any(bag.count for bag in evidence.bags),
        }
        return [kind for kind in self.needs if not given[kind]]


METHODS = {
    "default": Method("self-training on any mix of labels", "self_training"),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise UserError(f"There is no method '{name}'. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
