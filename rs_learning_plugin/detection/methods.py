"""The detection methods. Processing's choices and the shared tests derive from this table."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Callable, NamedTuple

if TYPE_CHECKING:
    from ..progress import Progress
    from .detector import Detector
    from .evidence import Evidence
    from .scene import Scene

    # From scenes, one class's evidence in cells, its length in cells and a seed.
    Learner = Callable[[Sequence[Scene], Evidence, float, int, Progress], Detector]


class Method(NamedTuple):
    summary: str
    module: str  # imported on first use, since QGIS reads this table at start-up

    @property
    def learn(self) -> Learner:
        return import_module(f".{self.module}", __package__).learn


METHODS = {
    "default": Method(
        "backbone features, self-training on any mix of labels, and a learned shape",
        "self_training",
    ),
}
