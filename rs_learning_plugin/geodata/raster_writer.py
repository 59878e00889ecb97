"""Writing tiled, compressed GeoTIFFs block by block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike
from osgeo import gdal, gdal_array

from ..errors import UserError
from .gdal_errors import gdal_errors
from .grid import Grid, Window
from .outputs import PathLike, staged

_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "BIGTIFF=IF_SAFER"]
# Beyond a Sentinel-2 tile, empty tiles are left out of the file. Some programs other than GDAL
# cannot read that, but a mostly empty mosaic would otherwise cost by its extent.
_SPARSE_PIXELS = 125_000_000


class RasterWriter:
    """An open GeoTIFF. Write to it from one thread; windows aligned to 256 pixels pack best."""

    def __init__(self, dataset: gdal.Dataset, failure: str) -> None:
        self.dataset = dataset
        self._failure = failure
        self._last_row = 0

    def write(self, window: Window, values: np.ndarray) -> None:
        """Write (rows, cols) or (bands, rows, cols) values."""
        with gdal_errors(self._failure):
            if window.row != self._last_row:
                # Otherwise the whole output would wait in GDAL's cache.
                self.dataset.FlushCache()
                self._last_row = window.row
            self.dataset.WriteArray(values.reshape(-1, *window.shape), window.col, window.row)


def check_geotiff_name(path: PathLike | None) -> None:
    if path and Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise UserError(f"{path} will be a GeoTIFF, so its name must end in .tif.")


@contextmanager
def write_raster(
    path: PathLike,
    grid: Grid,
    dtype: DTypeLike,
    nodata: float | None,
    bands: int = 1,
    options: Sequence[str] = (),
) -> Iterator[RasterWriter]:
    """Create a GeoTIFF on `grid` that appears at `path` only if the block ends without error.

    Pixels that are never written are nodata. `options` overrule the usual creation options.
    """
    check_geotiff_name(path)
    failure = f"Cannot write {path}"
    if grid.window.size * bands > _SPARSE_PIXELS:
        options = [*options, "SPARSE_OK=TRUE"]
    with staged(path) as draft:
        with gdal_errors(failure):
            data_type = gdal_array.NumericTypeCodeToGDALTypeCode(np.dtype(dtype))
            dataset = gdal.GetDriverByName("GTiff").Create(
                str(draft), grid.width, grid.height, bands, data_type, [*options, *_OPTIONS]
            )
        try:
            with gdal_errors(failure):
                if grid.is_referenced:
                    dataset.SetGeoTransform(grid.transform)
                    dataset.SetProjection(grid.crs)
                for number in range(bands if nodata is not None else 0):
                    dataset.GetRasterBand(number + 1).SetNoDataValue(nodata)
            yield RasterWriter(dataset, failure)
        finally:
            with gdal_errors(failure):
                dataset.Close()
