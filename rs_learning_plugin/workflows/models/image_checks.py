"""Whether an image is like the one that a model was trained on."""

from __future__ import annotations

import numpy as np

from ...errors import UserError
from ...geodata.grid import Window
from ...geodata.ground import pixel_metres
from ...geodata.raster import Raster
from ...progress import Progress

_PIXEL_SIZE_TOLERANCE = 1.3
_SUSPECT_VALUE_RATIO = 4
_WRONG_VALUE_RATIO = 25
_USE_SPECTRAL = (
    "Spatial features do not carry over. Resample the image, or train with the spectral "
    "features, which work at any pixel size."
)


def check_bands(raster: Raster, wanted: list[str], owner: str, progress: Progress) -> None:
    names = [band.name for band in raster.bands]
    if len(names) != len(wanted):
        raise UserError(
            f"{owner} has {len(wanted)} bands, and {raster.name} has {len(names)}. "
            "Use an image with the same bands in the same order."
        )
    listed = f"{raster.name} has the bands {', '.join(names)}. {owner} has {', '.join(wanted)}."
    if any(name and name != expected and name in wanted for name, expected in zip(names, wanted)):
        raise UserError(f"The bands are in another order. {listed}")
    # Names often hold a date or a file name, so other names may still be the same bands.
    if all(names) and all(wanted) and names != wanted:
        progress.warn(f"Check that the bands are the same. {listed}")


def check_pixel_size(
    raster: Raster, wanted: float | None, owner: str, remedy: str = _USE_SPECTRAL
) -> None:
    size = pixel_metres(raster.grid)
    if size and wanted and max(size / wanted, wanted / size) > _PIXEL_SIZE_TOLERANCE:
        raise UserError(
            f"{owner} has {wanted:.3g} m pixels, and {raster.name} has {size:.3g} m pixels. "
            + remedy
        )


def check_values(
    raster: Raster,
    bands: list[int],
    levels: np.ndarray,
    progress: Progress,
    whose: str = "the model was trained on",
) -> None:
    """Catch a change of units, such as reflectance × 10,000 for reflectance.

    `levels` are the root mean squares of `bands` in the training image.
    """
    blocks = [
        raster.read(Window(int(row), int(col), 1, 1).padded(16), bands)
        for row in np.linspace(0, raster.grid.height, 7)[1::2]
        for col in np.linspace(0, raster.grid.width, 7)[1::2]
    ]
    sample = np.hstack([values[:, valid] for values, valid in blocks]).astype(float)
    if not sample.any():
        return
    sizes = np.sqrt(np.square(sample).mean(axis=1)) / levels
    ratio = max(float(np.median(sizes)), 1e-12)
    message = (
        f"The values of {raster.name} are about {ratio:.2g} times those {whose}. "
        "Rescale the image to the same units, or train on it."
    )
    # A dark tile, such as open sea, is a few times lower without any change of units.
    if not 1 / (4 * _WRONG_VALUE_RATIO) < ratio < _WRONG_VALUE_RATIO:
        raise UserError(message)
    if max(ratio, 1 / ratio) > _SUSPECT_VALUE_RATIO:
        progress.warn(message)
