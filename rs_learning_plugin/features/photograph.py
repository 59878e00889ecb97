"""Extractors made for photographs, fed with a raster's own values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .dense import DenseFeatures, alignment


@dataclass(frozen=True)
class Stretch:
    """From one or three bands to planes from 0 to 1."""

    low: np.ndarray  # (bands,)
    high: np.ndarray
    gamma: np.ndarray  # ()

    def apply(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        low, high = self.low[:, None, None], self.high[:, None, None]
        shown = np.clip((values - low) / (high - low), 0, 1)
        return (shown if self.gamma == 1 else shown**self.gamma) * valid

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], bands: int) -> Stretch:
        low, high, gamma = (arrays[name].astype(np.float32) for name in ("low", "high", "gamma"))
        shapes = low.shape, high.shape, gamma.shape
        if bands not in (1, 3) or shapes != ((bands,), (bands,), ()):
            raise ValueError("its stretch does not fit its bands")
        if not ((low < high).all() and 0 < gamma <= 10):
            raise ValueError("its stretch is out of range")
        return cls(low, high, gamma)


@dataclass(frozen=True)
class Photograph:
    """`dense.DenseFeatures` that stretches its input for another."""

    stretch: Stretch
    inner: DenseFeatures

    @property
    def size(self) -> int:
        return self.inner.size

    @property
    def stride(self) -> int:
        return self.inner.stride

    @property
    def halo(self) -> int:
        return self.inner.halo

    @property
    def tile(self) -> int:
        return alignment(self.inner)

    def compute(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        return self.inner.compute(self.stretch.apply(values, valid), valid)
