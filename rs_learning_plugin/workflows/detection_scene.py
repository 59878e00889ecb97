"""Imagery as the detectors see it: resampled to cells, with cached backbone features."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Callable

import numpy as np

from ..detection.evidence import Evidence
from ..detection.scene import TILE, TileFeatures
from ..detection.views import SOURCE_CELLS, VIEW_CELLS, view_of
from ..features.backbone import PATCH, WIDTH, Backbone, standardise
from ..geodata.grid import Window
from ..progress import Progress
from .backbone_files import BackboneSource
from .detection_imagery import Imagery
from .feature_cache import FeatureCache

# The name of these features in model files and cache keys. Change it if their values change.
FEATURES = "dinov2-small/2+8"
_EARLY, _LATE = 2, 8
_STEPS_PER_UNIT = 8
_NARROWEST_TILE = 8  # cells; a sliver at the raster's edge borrows context from its neighbour


@lru_cache(maxsize=1)
def load_backbone(weights_file: Path) -> Backbone:
    return Backbone(weights_file, depth=_LATE)


class RasterScene:
    """A `detection.scene.Scene` with cells of about `cell_size` on the ground."""

    def __init__(
        self, imagery: Imagery, cell_size: float, backbone: Backbone, cache: FeatureCache
    ) -> None:
        self.imagery = imagery
        self._backbone = backbone
        self._cache = cache
        self.tile_pixels = np.rint(TILE * cell_size / imagery.pixel_size).astype(int).clip(1)
        self.cell_pixels = self.tile_pixels / TILE
        self.shape = tuple(imagery.grid.window.shape / self.cell_pixels)

    def features(
        self, row: int, col: int, screen: Callable[[TileFeatures], bool] | None = None
    ) -> TileFeatures | None:
        key = f"tile {row} {col}"
        stored = self._get(key)
        if stored is None or (stored.shape[1] == 1 + WIDTH and _passes(stored, screen)):
            stored = self._extract(row, col, screen)
            self._put(key, stored)
        if stored.shape[1] == 1:
            return None
        return _unpacked(stored if _passes(stored, screen) else stored[:, : 1 + WIDTH])

    def crop(self, row: float, col: float, span: float, pixels: int) -> np.ndarray:
        size = np.maximum(np.rint(span * self.cell_pixels), 1)
        corner = np.rint(np.array([row, col]) * self.cell_pixels - size / 2)
        window = Window(*np.concatenate([corner, size]).astype(int).tolist())
        return self.imagery.read(window, (pixels, pixels))[0]

    def view_features(self, row: float, col: float, variant: int) -> np.ndarray:
        key = f"view2 {row:.2f} {col:.2f} {variant}"
        stored = self._get(key)
        if stored is None:
            source = self.crop(row, col, SOURCE_CELLS, SOURCE_CELLS * PATCH)
            tokens = self._backbone.embed(view_of(variant).render(source, VIEW_CELLS * PATCH))
            early = self._backbone.advance(tokens, 0, _EARLY)
            late = self._backbone.advance(early, _EARLY, _LATE)
            stored = np.hstack([_quantised(early), _quantised(late)])
            self._put(key, stored)
        return stored

    def _extract(
        self, row: int, col: int, screen: Callable[[TileFeatures], bool] | None
    ) -> np.ndarray:
        """By cell: whether it holds data, its early features and, if wanted, its late ones."""
        first = np.array([row, col]) * TILE
        inside = np.minimum(np.ceil(np.array(self.shape) - first - 1e-9), TILE).astype(int)
        borrowed = np.minimum(first, np.maximum(_NARROWEST_TILE - inside, 0))
        top, left = np.rint((first - borrowed) * self.cell_pixels).astype(int).tolist()
        window = Window(top, left, *self.tile_pixels.tolist())
        pixels, valid = self.imagery.read(window, (TILE * PATCH, TILE * PATCH))
        rows, cols = inside + borrowed

        def on_tile(values: np.ndarray) -> np.ndarray:
            own = values.reshape(rows, cols, -1)[borrowed[0] :, borrowed[1] :]
            padding = ((0, TILE - inside[0]), (0, TILE - inside[1]), (0, 0))
            return np.pad(own, padding).reshape(TILE * TILE, -1).astype(np.int8)

        covered = valid.reshape(TILE, PATCH, TILE, PATCH).mean(axis=(1, 3)) > 0.25
        stored = on_tile(covered[:rows, :cols])
        if not stored.any():
            return stored
        tokens = self._backbone.embed(pixels.transpose(1, 2, 0)[: rows * PATCH, : cols * PATCH])
        tokens = self._backbone.advance(tokens, 0, _EARLY)
        stored = np.hstack([stored, on_tile(_quantised(tokens))])
        if _passes(stored, screen):
            tokens = self._backbone.advance(tokens, _EARLY, _LATE)
            stored = np.hstack([stored, on_tile(_quantised(tokens))])
        return stored

    def _get(self, key: str) -> np.ndarray | None:
        return self._cache.get(self._full_key(key)) if self.imagery.identity else None

    def _put(self, key: str, values: np.ndarray) -> None:
        if self.imagery.identity:
            self._cache.put(self._full_key(key), values)

    def _full_key(self, key: str) -> str:
        return f"{FEATURES} {self.imagery.identity} {self.tile_pixels.tolist()} {key}"


class SceneSet:
    """Some images, to be seen at any cell size."""

    def __init__(
        self, images: Sequence[Imagery], backbone: BackboneSource | None, progress: Progress
    ) -> None:
        self.images = images
        self._backbone = load_backbone((backbone or BackboneSource()).weights_file(progress))
        self._cache = FeatureCache()

    def at(self, cell_size: float) -> list[RasterScene]:
        return [RasterScene(each, cell_size, self._backbone, self._cache) for each in self.images]

    def with_evidence(
        self, cell_size: float, evidence: Evidence
    ) -> tuple[list[RasterScene], Evidence]:
        """The scenes, and `evidence` taken from the images' pixels to their cells."""
        scenes = self.at(cell_size)
        return scenes, evidence.scaled(np.array([1 / scene.cell_pixels for scene in scenes]))


def _quantised(tokens: np.ndarray) -> np.ndarray:
    return np.rint(standardise(tokens[1:]) * _STEPS_PER_UNIT).clip(-127, 127).astype(np.int8)


def _unpacked(stored: np.ndarray) -> TileFeatures:
    return TileFeatures(stored[:, 1:], stored[:, 0] > 0, stored.shape[1] > 1 + WIDTH)


def _passes(stored: np.ndarray, screen: Callable[[TileFeatures], bool] | None) -> bool:
    return stored.shape[1] > 1 and (screen is None or screen(_unpacked(stored[:, : 1 + WIDTH])))
