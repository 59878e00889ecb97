"""Reading a window at another size."""

from __future__ import annotations

import numpy as np
from osgeo import gdal, gdal_array

from .gdal_errors import gdal_errors
from .grid import Window

_NODATA = np.float32(-(2**100))  # NaN would spread through a cubic kernel
RESAMPLING = {
    "nearest": gdal.GRIORA_NearestNeighbour,
    "average": gdal.GRIORA_Average,
    "bilinear": gdal.GRIORA_Bilinear,
    "cubic": gdal.GRIORA_Cubic,
}


def clip(
    window: Window, shape: tuple[int, int], bounds: Window
) -> tuple[tuple[float, ...], Window]:
    """GDAL's (x, y, width, height) of the part on the raster, and its place in the output."""
    inside = window.intersection(bounds)
    if shape == window.shape:
        target = Window(inside.row - window.row, inside.col - window.col, *inside.shape)
        return (inside.col, inside.row, inside.width, inside.height), target
    down, across = window.height / shape[0], window.width / shape[1]
    rows, cols = inside.within(window)
    top, bottom = round(rows.start / down), round(rows.stop / down)
    left, right = round(cols.start / across), round(cols.stop / across)
    y0, y1 = max(window.row + top * down, 0), min(window.row + bottom * down, bounds.height)
    x0, x1 = max(window.col + left * across, 0), min(window.col + right * across, bounds.width)
    # GDAL rounds offset and size apart, so two halves would reach a pixel past the edge.
    return (x0, y0, x1 - x0 - 1e-9, y1 - y0 - 1e-9), Window(top, left, bottom - top, right - left)


def resampled(
    values: np.ndarray, valid: np.ndarray, shape: tuple[int, int], resampling: str
) -> np.ndarray:
    """(bands, rows, cols) from the valid pixels alone; NaN where there are none."""
    with gdal_errors("Cannot resample"):
        dataset = gdal_array.OpenArray(np.where(valid, values, _NODATA))
        for number in range(len(values)):
            dataset.GetRasterBand(number + 1).SetNoDataValue(float(_NODATA))
        out = np.empty((len(values), *shape), np.float32)
        dataset.ReadAsArray(buf_obj=out, resample_alg=RESAMPLING[resampling])
    return np.where(out == _NODATA, np.float32("nan"), out)
