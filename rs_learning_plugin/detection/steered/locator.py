"""The trained steered heads, on a tile and in a model file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...features.dense import Stored
from ...networks.steering import Steered
from ..locator import CentreLocator, Tile, checked, within
from ..scene import Scene
from .harmonics import LONGEST, ORDERS
from .scene import HarmonicScene

_MOST_HEADS, _MOST_UNITS = 16, 256
_ARRAYS = ("weights", "biases", "outputs")


@dataclass(frozen=True)
class SteeredLocator(CentreLocator):
    heads: tuple[Steered, ...]  # for raw features
    length: float

    def tile(self, scene: Scene, row: int, col: int) -> Tile | None:
        features = HarmonicScene(scene, self.length).features(row, col)
        if features is None:
            return None
        values = features.values.astype(np.float32)
        return np.mean([head(values) for head in self.heads], axis=0), features.valid

    def stored(self) -> Stored:
        stacks = map(np.stack, zip(*(head.parameters for head in self.heads)))
        return {}, {f"steered_{name}": stack for name, stack in zip(_ARRAYS, stacks)}

    @classmethod
    def restore(
        cls, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray], width: int
    ) -> SteeredLocator:
        count, units = arrays["steered_biases"].shape
        within(count, 1, _MOST_HEADS)
        within(units, 1, _MOST_UNITS)
        shapes = (count, len(ORDERS), units), (count, units), (count, units + 1)
        stacks = (checked(arrays, f"steered_{name}", each) for name, each in zip(_ARRAYS, shapes))
        heads = (Steered(*own, orders=ORDERS) for own in zip(*stacks))
        return cls(tuple(heads), within(record["length"], 1, LONGEST))
