"""What is learnt from an image before any label, and the features of any pixel in it."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..classification.examples import RADIUS, Examples, Pixels
from ..classification.feature_space import FeatureSpace, fit_space
from ..classification.tuning import MAX_LABELS
from ..errors import UserError
from ..features.recipe import FEATURE_SETS, SPATIAL_HALO
from ..features.reduction import fit_recipe
from ..features.smoothing import crop, roughness
from ..geodata.grid import Window, group_pixels
from ..geodata.labels import PixelLabels
from ..geodata.legend import Legend
from ..geodata.patches import sample_patches, usable_bands
from ..geodata.raster import Block, Raster, RasterSource
from ..geodata.region import Region
from ..geodata.vectors import Layer, LayerSource
from ..progress import SILENT, Progress
from ..thinning import thin
from ..threads import map_in_order, single_threaded_blas

MAX_TRAINING_PIXELS = 3000
POOL_PIXELS = 24_000
_GROUP_SIDE = 96
_NODATA_RETRIES = 4
_CACHE_BYTES = 200 * 2**20


class Square(NamedTuple):
    """A pixel with its surroundings."""

    features: np.ndarray  # (features, side, side)
    valid: np.ndarray
    spectrum: np.ndarray  # of the centre pixel

    @property
    def radius(self) -> int:
        return len(self.valid) // 2

    def cut(self, radius: int) -> Square:
        margin = self.radius - radius
        return Square(crop(self.features, margin), crop(self.valid, margin), self.spectrum)


class ImageSample:
    """A feature recipe fitted to an image, and a pool of its pixels in random order.

    The pool lies inside `area` and where `mask` is not zero. Keep one sample to train or suggest
    repeatedly: it remembers the features of labelled pixels. Use it from one thread at a time.
    """

    def __init__(
        self,
        image: RasterSource,
        features: str = "spatial",
        area: LayerSource | None = None,
        mask: RasterSource | None = None,
        seed: int = 0,
        progress: Progress = SILENT,
    ) -> None:
        if features not in FEATURE_SETS:
            raise UserError(f"There are no features '{features}'. Choose from {FEATURE_SETS}.")
        self.raster = Raster.of(image)
        self.seed = seed
        self._described: dict[tuple[int, int], Square] = {}
        region = Region(
            self.raster.grid,
            None if area is None else Layer.of(area),
            None if mask is None else Raster.of(mask),
        )
        halo = SPATIAL_HALO if features == "spatial" else 0
        patches = sample_patches(self.raster, region, halo, seed, progress.part(0, 0.7))
        self.bands = usable_bands(self.raster, patches, progress)
        places = [(patch.window, patch.allowed) for patch in patches]
        # Popped one at a time, so that they are never all held twice.
        blocks = [patches.pop(0).block(self.bands) for _ in places]
        if not any(crop(valid, halo).any() for _, valid in blocks):
            raise UserError(f"No sampled pixel of {self.raster.name} has data in all its bands.")
        with single_threaded_blas():
            self.recipe, self.groups = fit_recipe(blocks, features == "spatial")
        self.pool, self.roughness = self._draw_pool(places, blocks, progress.part(0.7, 1))

    @cached_property
    def plain_space(self) -> FeatureSpace:
        """The features at their prior weights: what is alike here is alike whatever the labels."""
        return fit_space(self.groups, self.pool.features, None)

    def _draw_pool(
        self,
        places: list[tuple[Window, np.ndarray]],
        blocks: list[Block],
        progress: Progress,
    ) -> tuple[Pixels, np.ndarray]:
        halo = self.recipe.halo
        usable = np.array([a & crop(valid, halo) for (_, a), (_, valid) in zip(places, blocks)])
        drawn = np.random.default_rng(self.seed).permutation(np.flatnonzero(usable))[:POOL_PIXELS]
        patch, rows, cols = np.unravel_index(drawn, usable.shape)
        features = np.empty((len(drawn), self.recipe.size), np.float32)
        spectra = np.empty((len(drawn), len(self.bands)), np.float32)
        rough = np.empty(len(drawn), np.float32)

        def describe(number: int) -> None:
            here = np.flatnonzero(patch == number)
            planes = self.recipe.compute(*blocks[number])
            features[here] = planes[:, rows[here], cols[here]].T
            spectra[here] = crop(blocks[number][0], halo)[:, rows[here], cols[here]].T
            edges = roughness(self.recipe.guide(planes, 1), crop(blocks[number][1], halo))
            rough[here] = edges[rows[here], cols[here]]

        list(map_in_order(describe, range(len(blocks)), progress))
        corners = np.array([window[:2] for window, _ in places])[patch].reshape(-1, 2)
        return Pixels(corners[:, 0] + rows, corners[:, 1] + cols, features, spectra), rough

    def describe(
        self, rows: np.ndarray, cols: np.ndarray, radii: np.ndarray, progress: Progress = SILENT
    ) -> list[Square]:
        """The square with the given radius around each pixel."""
        if sum(square.features.nbytes for square in self._described.values()) > _CACHE_BYTES:
            self._described.clear()
        keys = list(zip(rows.tolist(), cols.tolist()))
        known = [self._described[key].radius if key in self._described else -1 for key in keys]
        new = np.flatnonzero(known < radii)

        def read(group: tuple[Window, np.ndarray]) -> None:
            members = new[group[1]]
            window = group[0].padded(int(radii[members].max()))
            block = self.raster.read(window.padded(self.recipe.halo), self.bands)
            features, valid = self.recipe.compute(*block), crop(block.valid, self.recipe.halo)
            for member in members:
                square = Window(*keys[member], 1, 1).padded(int(radii[member])).within(window)
                row, col = rows[member] - window.row, cols[member] - window.col
                self._described[keys[member]] = Square(
                    features[(slice(None), *square)].copy(),
                    valid[square].copy(),
                    crop(block.values, self.recipe.halo)[:, row, col].copy(),
                )

        list(map_in_order(read, group_pixels(rows[new], cols[new], _GROUP_SIDE), progress))
        return [self._described[key].cut(radius) for key, radius in zip(keys, radii)]

    def examples(
        self, labels: PixelLabels, progress: Progress = SILENT
    ) -> tuple[Examples, Legend, str]:
        """The labels that lie on data, the classes they cover, and a message on those lost."""
        radius = RADIUS if self.recipe.spatial else 0
        folds = labels.folds
        usable = np.ones(len(folds), bool)

        def choose(among: np.ndarray, limit: int) -> np.ndarray:
            return among[thin(labels.classes[among], folds[among], limit, self.seed)]

        for _ in range(_NODATA_RETRIES):
            kept = choose(np.flatnonzero(usable), MAX_TRAINING_PIXELS)
            tuned = np.isin(kept, choose(kept, MAX_LABELS))
            found = self.describe(labels.rows[kept], labels.cols[kept], radius * tuned, progress)
            usable[kept] = [square.cut(0).valid.item() for square in found]
            if usable[kept].all():
                break
        found = [each for each, good in zip(found, usable[kept]) if good]
        kept, tuning = kept[usable[kept]], np.flatnonzero(tuned[usable[kept]])

        side, size = 2 * radius + 1, self.recipe.size
        centres = np.array([square.cut(0).features for square in found], np.float32)
        spectra = np.array([square.spectrum for square in found]).reshape(-1, len(self.bands))
        around = np.array([found[each].features for each in tuning], np.float32)
        present, classes = np.unique(labels.classes[kept], return_inverse=True)
        examples = Examples(
            Pixels(labels.rows[kept], labels.cols[kept], centres.reshape(-1, size), spectra),
            classes,
            folds[kept],
            tuning,
            around.reshape(-1, size, side, side).swapaxes(0, 1),
            np.array([found[each].valid for each in tuning], bool).reshape(-1, side, side),
        )
        losses = labels.describe_losses(np.flatnonzero(~usable), kept)
        return examples, labels.legend.subset(present), losses
