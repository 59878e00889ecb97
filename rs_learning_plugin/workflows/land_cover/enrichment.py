"""Backbone or learned features as a few more bands of a raster, for the land-cover classifier."""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...features.dense import DenseFeatures, Stored, alignment, cell_means, prefixed, under
from ...features.smoothing import crop
from ...geodata.grid import Window
from ...geodata.raster import Block, Raster
from ...progress import Progress
from ...threads import map_in_order, single_threaded_blas
from ..features.extractors import Extractor, restore_extractor
from ..models.features import FeatureModel

COMPONENTS = 48
_MAX_COMPONENTS = 128
_WHITENING = 0.25
_FITTED_TILES = 24
_FITTED_CELLS = 8000
_TILE_CELLS = 32
_CACHE_BYTES = 256 * 2**20
_LOCKS = 61

Tile = tuple[int, int]  # its row and column


@dataclass(frozen=True)
class Enrichment:
    """An extractor, and the projection of its many features to a few components."""

    extractor: Extractor
    centre: np.ndarray  # (features,)
    projection: np.ndarray  # (components, features)

    def stored(self) -> Stored:
        settings, arrays = self.extractor.stored()
        own = {"centre": self.centre, "projection": self.projection}
        return settings, {**own, **prefixed("extractor", arrays)}

    @classmethod
    def restore(
        cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray], band_count: int
    ) -> Enrichment:
        extractor = restore_extractor(settings, under("extractor", arrays), band_count)
        centre, projection = (arrays[name].astype(np.float32) for name in ("centre", "projection"))
        if not (
            centre.shape == projection.shape[1:] == (extractor.size,)
            and 0 < len(projection) <= _MAX_COMPONENTS
        ):
            raise ValueError("its added features do not fit together")
        return cls(extractor, centre, projection)


class EnrichedRaster:
    """Reads a raster's bands followed by an enrichment's components. Any thread may read.

    The features are computed in tiles on a grid of their own and remembered, so a pixel's values
    do not depend on the window that it is read in.
    """

    def __init__(self, raster: Raster, enrichment: Enrichment) -> None:
        self.raster = raster
        self.enrichment = enrichment
        self._features = enrichment.extractor.features
        self._tiles: dict[Tile, np.ndarray] = {}
        self._locks = [threading.Lock() for _ in range(_LOCKS)]
        self._trimming = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return EnrichedRaster, (self.raster, self.enrichment)

    @classmethod
    def fit(
        cls, raster: Raster, extractor: Extractor, windows: Sequence[Window], progress: Progress
    ) -> EnrichedRaster:
        """With the principal components of the features in some of `windows`, which hold data."""
        side = _tile_side(extractor.features)
        rng = np.random.default_rng(0)
        centres = [(w.row + w.height // 2, w.col + w.width // 2) for w in windows]
        tiles = sorted({(row // side, col // side) for row, col in centres})
        tiles = [tiles[each] for each in sorted(rng.permutation(len(tiles))[:_FITTED_TILES])]
        found = list(map_in_order(lambda tile: _describe(raster, extractor, tile), tiles, progress))
        sample = np.vstack([cells[known] for cells, known in found])
        sample = sample[rng.permutation(len(sample))[:_FITTED_CELLS]]
        centre = sample.sum(axis=0) / np.float32(max(len(sample), 1))
        sample -= centre
        with single_threaded_blas():
            variances, axes = np.linalg.eigh(sample.T @ sample / max(len(sample), 1))
            scales = (np.maximum(variances, 0) + 1e-4 * variances[-1] + 1e-12) ** -_WHITENING
            projection = np.array((axes * scales).T[::-1][:COMPONENTS], np.float32, order="C")
            enriched = cls(raster, Enrichment(extractor, centre, projection))
            enriched._tiles.update(zip(tiles, (enriched._reduced(*each) for each in found)))
        return enriched

    def is_of(self, raster: Raster) -> bool:
        return self.raster.dataset is raster.dataset  # also in a copy made for a sweep

    def read(self, window: Window, bands: Sequence[int] | None = None) -> Block:
        return self.extend(self.raster.read(window, bands), window)

    def extend(self, block: Block, window: Window) -> Block:
        """A block that was read from the raster, with the components added."""
        count = len(block.values)
        values = np.zeros((count + len(self.enrichment.projection), *window.shape), np.float32)
        values[:count] = block.values
        if block.valid.any():
            stride = self._features.stride
            first = [(start - stride // 2) // stride - 1 for start in window[:2]]
            cells = self._cells(Window(*first, *(side // stride + 4 for side in window.shape)))
            for axis in (1, 0):
                start = window[axis] - first[axis] * stride
                cells = _interpolated(cells, axis + 1, start, window.shape[axis], stride)
            # Dividing by the interpolated mask keeps cells without data out of their neighbours.
            np.multiply(cells[1:], block.valid / np.maximum(cells[0], 1e-6), out=values[count:])
        return Block(values, block.valid)

    def _cells(self, wanted: Window) -> np.ndarray:
        """(1 + components, rows, cols) of a window of cells; the first plane is their mask."""
        cells = np.zeros((1 + len(self.enrichment.projection), *wanted.shape), np.float32)
        stride = self._features.stride
        side = _tile_side(self._features) // stride
        whole = Window(0, 0, *(math.ceil(each / stride) for each in self.raster.grid.window.shape))
        inside = wanted.intersection(whole)
        for row in range(inside.row // side, math.ceil((inside.row + inside.height) / side)):
            for col in range(inside.col // side, math.ceil((inside.col + inside.width) / side)):
                tile = Window(row * side, col * side, side, side)
                common = tile.intersection(inside)
                part = self._tile((row, col))[(..., *common.within(tile))]
                cells[(..., *common.within(wanted))] = part
        return cells

    def _tile(self, tile: Tile) -> np.ndarray:
        # Under a lock, so that two threads never spend time on the same tile.
        with self._locks[hash(tile) % _LOCKS]:
            cells = self._tiles.get(tile)
            if cells is None:
                cells = self._reduced(*_describe(self.raster, self.enrichment.extractor, tile))
                with self._trimming:
                    self._tiles[tile] = cells
                    if len(self._tiles) * cells.nbytes > _CACHE_BYTES:
                        del self._tiles[next(iter(self._tiles))]
        return cells

    def _reduced(self, cells: np.ndarray, known: np.ndarray) -> np.ndarray:
        centred = (cells - self.enrichment.centre).reshape(known.size, -1)
        components = (self.enrichment.projection @ centred.T).reshape(-1, *known.shape)
        return np.concatenate([known[None], components * known], dtype=np.float32)


def _tile_side(features: DenseFeatures) -> int:
    whole = alignment(features)
    return whole if whole > features.stride else max(64, _TILE_CELLS * features.stride)


def _describe(raster: Raster, extractor: Extractor, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """One tile's features (rows, cols, features), and the cells that hold data."""
    features = extractor.features
    side = _tile_side(features)
    window = Window(tile[0] * side, tile[1] * side, side, side)
    block = raster.read(window.padded(features.halo), extractor.bands)
    cells = features.compute(*block).transpose(1, 2, 0)
    known = cell_means(crop(block.valid, features.halo), features.stride) > 0
    return np.sqrt(cells) if isinstance(extractor, FeatureModel) else cells, known


def _interpolated(cells: np.ndarray, axis: int, start: int, count: int, stride: int) -> np.ndarray:
    """Linearly along one axis, at `count` pixels from `start` pixels into the first cell."""
    before, offset = np.divmod(2 * np.arange(start, start + count) + 1 - stride, 2 * stride)
    shape = [count if each == axis else 1 for each in range(cells.ndim)]
    result = np.diff(cells, axis=axis).take(before, axis)
    result *= (offset / (2 * stride)).astype(np.float32).reshape(shape)
    result += cells.take(before, axis)
    return result
