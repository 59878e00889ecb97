"""Map a raster with a trained classifier."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..classification.pixel_classifier import PixelClassifier
from ..classification.scorers import winners
from ..errors import UserError
from ..features.smoothing import crop
from ..geodata.blocks import run_blocks
from ..geodata.class_map import write_class_map
from ..geodata.grid import Window
from ..geodata.outputs import PathLike, check_outputs
from ..geodata.patches import Patch, sample_patches
from ..geodata.raster import Block, Raster, RasterSource
from ..geodata.raster_writer import check_geotiff_name, write_raster
from ..geodata.region import Region
from ..progress import SILENT, Progress
from ..threads import map_in_order, single_threaded_blas
from .backbone_files import BackboneSource
from .models.classifier import ClassifierModel

NO_CONFIDENCE = -1.0
_SHORTCUT_PIXELS = 2_000_000
_SAMPLE_PIXELS = 48_000
_MANY_BANDS = 100  # make each patch slow to read
_LARGE_BLOCK_BYTES = 130 * 2**20


class Prediction(NamedTuple):
    positions: np.ndarray  # in the legend; the position past the last is nodata
    confidence: np.ndarray | None  # 0 to 1, or NO_CONFIDENCE


def apply_classifier(
    image: RasterSource,
    model: ClassifierModel | PathLike,
    output: PathLike | None,
    confidence: PathLike | None = None,
    progress: Progress = SILENT,
    *,
    scheduler: str | None = None,
    backbone: BackboneSource | None = None,
) -> None:
    """Write the map, and the estimated chance that each pixel's class is right, as GeoTIFFs.

    `scheduler` is the address of a Dask scheduler whose workers are to compute the blocks.
    """
    raster = Raster.of(image)
    model_file = None if isinstance(model, ClassifierModel) else model
    check_map_outputs(output, confidence, None, [*raster.files, model_file])
    if not isinstance(model, ClassifierModel):
        model = ClassifierModel.load(model)
    model.check_image(raster.for_sweep(kept_bytes=0), progress)
    raster = raster.for_sweep()
    model = model.for_image(raster, backbone, progress.part(0, 0))
    grid = raster.grid
    if grid.window.size >= _SHORTCUT_PIXELS:
        model = quickened(model, raster, progress.part(0, 0))
    with ExitStack() as stack:
        if output:
            write_map = stack.enter_context(write_class_map(output, grid, model.legend))
        if confidence:
            writer = stack.enter_context(write_raster(confidence, grid, np.float32, NO_CONFIDENCE))
        any_data = False
        blocks = predict(raster, model, grid.window, bool(confidence), progress, None, scheduler)
        for window, result in stack.enter_context(closing(blocks)):
            any_data = any_data or bool(result.positions.min() < len(model.legend))
            if output:
                write_map(window, result.positions)
            if result.confidence is not None:
                writer.write(window, result.confidence)
        if not any_data:
            raise UserError(f"No pixel of {raster.name} has data in all of the model's bands.")


def check_map_outputs(
    output: PathLike | None,
    confidence: PathLike | None,
    model_file: PathLike | None,
    inputs: Iterable[PathLike | None],
) -> None:
    check_outputs([output, confidence, model_file], inputs)
    for path in (output, confidence):
        check_geotiff_name(path)


def quickened(
    model: ClassifierModel, raster: Raster, progress: Progress = SILENT
) -> ClassifierModel:
    """The model with a shortcut fitted to this raster. That takes about half a second."""
    recipe = model.classifier.recipe
    count = 12 if len(raster.bands) > _MANY_BANDS else 48
    patches = sample_patches(raster, Region(raster.grid), recipe.halo, 0, progress, count)

    def describe(patch: Patch) -> np.ndarray:
        block = patch.block(model.bands)
        if model.enriched:
            block = model.enriched.extend(block, patch.window.padded(recipe.halo))
        features = recipe.compute(*block).reshape(recipe.size, -1)
        pixels = np.flatnonzero(crop(block.valid, recipe.halo))
        return features[:, np.random.default_rng(0).permutation(pixels)[: _SAMPLE_PIXELS // count]]

    sample = np.hstack(list(map_in_order(describe, patches, progress)))
    order = np.random.default_rng(0).permutation(sample.shape[1])
    with single_threaded_blas():
        return replace(model, classifier=model.classifier.quickened(sample.take(order, axis=1)))


def predict(
    raster: Raster,
    model: ClassifierModel,
    window: Window,
    with_confidence: bool = False,
    progress: Progress = SILENT,
    block_size: int | None = None,
    scheduler: str | None = None,
) -> Generator[tuple[Window, Prediction], None, None]:
    """Classify a window of the raster, block by block."""
    classifier = model.classifier
    planes = 2 * len(model.bands) + classifier.recipe.size + 2 * len(model.legend) + 24
    planes += 3 * classifier.recipe.added

    def block_bytes(side: int) -> int:
        return 4 * planes * (side + 2 * classifier.halo) ** 2

    side = block_size or (512 if block_bytes(512) <= _LARGE_BLOCK_BYTES else 256)
    return run_blocks(
        model.for_image(raster).enriched or raster,
        partial(predict_block, classifier, with_confidence=with_confidence),
        window.split(side),
        halo=classifier.halo,
        bands=model.bands,
        block_bytes=block_bytes(side),
        progress=progress,
        scheduler=scheduler,
    )


def predict_block(classifier: PixelClassifier, block: Block, with_confidence: bool) -> Prediction:
    valid = crop(block.valid, classifier.halo)
    nodata = len(classifier.scorer.offsets)
    scores = classifier.block_scores(*block) if valid.any() else np.zeros((1, *valid.shape))
    positions = winners(scores)
    positions[~valid] = nodata
    if not with_confidence:
        return Prediction(positions, None)
    # Steps of 1/256 are finer than the estimate, and compress far better.
    chance = np.round(classifier.probabilities(scores).max(axis=0) * 256) / 256
    return Prediction(positions, np.where(valid, chance, NO_CONFIDENCE).astype(np.float32))
