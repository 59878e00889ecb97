"""Reading windows of a raster as values and a mask of the pixels that hold data."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Union

import numpy as np
from osgeo import gdal

from ..errors import UserError
from ..limits import MAX_BANDS
from .datasets import (
    Band,
    describe_band,
    files_of,
    grid_of,
    has_random_access,
    is_true_alpha,
    open_dataset,
    stack_bands,
)
from .gdal_errors import gdal_errors
from .grid import Window
from .resampling import RESAMPLING, clip, resampled
from .sweep import Sweep

# Fill values that files often hold without declaring them.
_USUAL_FILLS = (-9999.0, -32768.0, -99999.0)
_LARGEST_MEASUREMENT = 1e15
# Three zeros can be a black roof. Zero in this many bands is the collar of a scene.
_BANDS_FOR_ZERO_FILL = 4
_CACHE_BYTES = 256 * 2**20
_SWEEP_BYTES = 64 * 2**20


class Block(NamedTuple):
    """Pixels as float32 (bands, rows, cols), zero wherever `valid` (rows, cols) is false."""

    values: np.ndarray
    valid: np.ndarray


class Raster:
    """An open raster. Any thread may read from it.

    `bands` holds the data bands; a true alpha band is a mask and is left out. `more_bands` are
    further files to stack after the first, on its grid. `crs` replaces the file's own, and
    `nodata` adds ranges of stored values to mask, as a QGIS layer's properties can.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        more_bands: Sequence[str | os.PathLike[str]] = (),
        crs: str = "",
        nodata: Sequence[tuple[float, float]] = (),
    ) -> None:
        self.path = os.fspath(path)
        self.name = Path(self.path).name
        self.nodata_ranges = tuple(nodata)
        paths = [os.fspath(each) for each in (path, *more_bands)]
        self._paths = [str(Path(p).absolute()) if _stamp(p) else p for p in paths]
        self._stamp = _stamp(self._paths[0])
        # One handle for all threads, so that a strip or tile is decoded once.
        self._lock = threading.Lock()
        self._last_row = -1
        self._sweep: Sweep | None = None
        with gdal_errors(f"Cannot open the raster {self.path}"):
            sources = [open_dataset(each) for each in paths]
            if (count := sum(source.RasterCount for source in sources)) > MAX_BANDS:
                raise UserError(f"{self.name} has {count:,} bands, and the limit is {MAX_BANDS:,}.")
            self.files = [name for source in sources for name in files_of(source)]
            self.grid = grid_of(sources[0], crs)
            self.dataset = stack_bands(sources) if more_bands else sources[0]
            bands = [self.dataset.GetRasterBand(n + 1) for n in range(self.dataset.RasterCount)]
            alphas = [band for band in bands[1:] if is_true_alpha(band)]
            masked = [band for band in bands if band.GetMaskFlags() in (0, gdal.GMF_PER_DATASET)]
            if masked and masked[0].GetMaskFlags() == gdal.GMF_PER_DATASET:
                masked = masked[:1]
            self._masks = [band.GetMaskBand() for band in masked]
            # By number: comparing GDAL's bands compares their pixels.
            self._alphas = [band.GetBand() for band in alphas]
            self.bands = [
                describe_band(band) for band in bands if band.GetBand() not in self._alphas
            ]
            self.tile_shape = tuple(bands[0].GetBlockSize()[::-1])
            self.pixel_bytes = sum(gdal.GetDataTypeSize(band.DataType) // 8 for band in bands)

    @classmethod
    def of(cls, source: RasterSource) -> Raster:
        return source if isinstance(source, Raster) else cls(source)

    def for_sweep(self, kept_bytes: int = 340 * 2**20) -> Raster:
        """This raster, for threads that read many windows of it row by row. Drop it afterwards."""
        path, size = self._paths[0], self.grid.window.size * self.pixel_bytes
        # A sweep opens the file again, and must not find that another has taken its place.
        if (
            size <= _SWEEP_BYTES
            or not has_random_access(self.dataset)
            or _stamp(path) != self._stamp
        ):
            return self
        sweep = Sweep(path, self.grid.window, self.tile_shape, self.pixel_bytes, kept_bytes)
        other = object.__new__(Raster)
        vars(other).update(vars(self), _sweep=sweep if sweep.is_possible else None)
        return other

    def __reduce__(self) -> tuple[object, ...]:
        """Another machine opens the same files."""
        return _reopen, (self._paths, self.grid.crs, self.nodata_ranges, self._fingerprint())

    def _fingerprint(self) -> tuple[object, ...]:
        """Not the files' times, which a copy does not keep."""
        centre = Window(self.grid.height // 2, self.grid.width // 2, 1, 1).padded(8)
        sizes = [_stamp(each)[:1] for each in self._paths]
        return self.grid, sizes, len(self.bands), self.read(centre).values.tobytes()

    def read(
        self,
        window: Window,
        bands: Sequence[int] | None = None,
        shape: tuple[int, int] | None = None,
        resampling: str = "nearest",
    ) -> Block:
        """Read a window, optionally some `bands` (from 0) only, resampled to `shape`.

        A pixel is valid if it lies on the raster and every band read holds data there.
        """
        values, missing = self._read(window, bands, shape, resampling, by_band=False)
        if shape and resampling != "nearest" and self._may_blend_fills(values, missing):
            whole = self.read(window, bands)
            if not whole.valid[window.intersection(self.grid.window).within(window)].all():
                values = resampled(*whole, shape, resampling)
                missing = np.isnan(values[:1])
        if missing.any():
            np.copyto(values, 0, where=missing)
        return Block(values, ~missing[0])

    def read_bands(self, window: Window) -> np.ndarray:
        """Every band of a window, with NaN where that band has no data."""
        values, missing = self._read(window, None, None, "nearest", by_band=True)
        np.copyto(values, np.nan, where=missing)
        return values

    def read_codes(self, window: Window) -> Block:
        """The first band as (rows, cols), in a type that keeps 32-bit integers exact."""
        exact = np.float64 if "Int32" in self.bands[0].data_type else np.float32
        values, missing = self._read(window, [0], None, "nearest", False, exact)
        return Block(values[0], ~missing[0])

    def _read(
        self,
        window: Window,
        indexes: Sequence[int] | None,
        shape: tuple[int, int] | None,
        resampling: str,
        by_band: bool,
        dtype: type = np.float32,
    ) -> tuple[np.ndarray, np.ndarray]:
        bands = self.bands if indexes is None else [self.bands[index] for index in indexes]
        shape = shape or window.shape
        source, target = clip(window, shape, self.grid.window)
        values: np.ndarray = np.zeros((len(bands), *shape), dtype)
        missing = np.ones((len(bands) if by_band else 1, *shape), bool)
        if target.size == 0:
            return values, missing
        inside = (slice(None), *target.within(Window(0, 0, *shape)))
        part, gaps = values[inside], missing[inside]
        request = {
            "buf_ysize": target.height,
            "buf_xsize": target.width,
            "resample_alg": RESAMPLING[resampling],
        }

        def fill(numbers: list[int], out: np.ndarray) -> np.ndarray:
            if self._sweep and shape == window.shape:
                self._sweep.read(window.intersection(self.grid.window), numbers, out)
            else:
                with self._lock:
                    self._trim_cache(window.row)
                    self.dataset.ReadAsArray(*source, buf_obj=out, band_list=numbers, **request)
            return out

        with gdal_errors(f"Cannot read {self.path}"):
            fill([band.number for band in bands], part)
            masks = [fill([each], np.empty_like(part[:1])).squeeze(0) for each in self._alphas]
            with self._lock:
                masks += [mask.ReadAsArray(*source, **request) for mask in self._masks]

        undeclared = sum(band.nodata is None for band in bands)
        gaps[:] = undeclared >= _BANDS_FOR_ZERO_FILL and not part[0].all() and ~part.any(axis=0)
        for mask in masks:
            gaps |= mask == 0
        for index, (band, plane) in enumerate(zip(bands, part)):
            self._mark_nodata(band, plane, gaps[index if by_band else 0])
            if (band.scale, band.offset) != (1, 0):
                with np.errstate(over="ignore"):  # only fill values overflow
                    plane *= np.float32(band.scale)
                    plane += np.float32(band.offset)
        return values, missing

    def _may_blend_fills(self, values: np.ndarray, missing: np.ndarray) -> bool:
        """GDAL keeps only the nodata that the file declares out of its neighbours."""
        undeclared = [band for band in self.bands if band.nodata is None]
        is_signed = any(not band.data_type.startswith(("Byte", "UInt")) for band in undeclared)
        return bool(self.nodata_ranges or (is_signed and (missing.any() or values.min() < 0)))

    def _mark_nodata(self, band: Band, plane: np.ndarray, missing: np.ndarray) -> None:
        low, high = float(plane.min()), float(plane.max())
        if not -_LARGEST_MEASUREMENT < low <= high < _LARGEST_MEASUREMENT:
            missing |= ~(np.abs(plane) < _LARGEST_MEASUREMENT)
            low, high = -_LARGEST_MEASUREMENT, _LARGEST_MEASUREMENT
        fills = _USUAL_FILLS if band.nodata is None else (band.nodata,)
        with np.errstate(over="ignore"):
            ranges = np.array([*zip(fills, fills), *self.nodata_ranges], plane.dtype)
        for start, end in ranges:
            if start <= high and end >= low:
                missing |= (plane >= start) & (plane <= end)

    def _trim_cache(self, row: int) -> None:
        # GDAL's cache limit belongs to all of QGIS, so drop this raster's share instead. Doing
        # it between rows of blocks keeps the strips that the blocks of one row have in common.
        if row != self._last_row and gdal.GetCacheUsed() > _CACHE_BYTES:
            self.dataset.FlushCache()
        self._last_row = row


RasterSource = Union[Raster, str, "os.PathLike[str]"]


def _stamp(path: str) -> tuple[int, ...]:
    """A file's size and time; empty for what is no file on this computer."""
    try:
        status = Path(path).stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns


def _reopen(
    paths: list[str], crs: str, nodata: Sequence[tuple[float, float]], fingerprint: object
) -> Raster:
    raster = Raster(paths[0], more_bands=paths[1:], crs=crs, nodata=nodata)
    if raster._fingerprint() != fingerprint:
        raise UserError(
            f"{paths[0]} is another raster here than on the computer that sent the job."
        )
    return raster
