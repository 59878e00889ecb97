"""Reading windows of a raster as values and a mask of the pixels that hold data."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Callable, NamedTuple, TypeVar, Union

import numpy as np

from ..errors import UserError
from ..limits import MAX_BANDS
from .collars import Collar, find_collars
from .datasets import Band, Range, RasterFile, files_of, open_datasets
from .file_reader import FileReader
from .footprint import Footprint, find_footprint, mosaic_cells
from .gdal_errors import gdal_errors
from .grid import Grid, Window
from .nodata import has_values, mark_nodata, nodata_colours
from .resampling import resampled
from .warping import WarpedReader

# Three zeros can be a black roof. Zero in this many bands is fill, wherever it lies.
_BANDS_FOR_ZERO_FILL = 4
_SWEEP_BYTES = 64 * 2**20
_COVER_PROBES = 17  # a side

FileSource = Union[RasterFile, str, "os.PathLike[str]"]
Found = TypeVar("Found")


class Block(NamedTuple):
    """Pixels as float32 (bands, rows, cols), zero wherever `valid` (rows, cols) is false."""

    values: np.ndarray
    valid: np.ndarray


class Raster:
    """An open raster. Any thread may read from it.

    `bands` holds the data bands; a true alpha band is a mask and is left out. `more_bands` are
    further files to stack after the first, on its grid. `nodata` adds ranges of stored values to
    mask in every band. `as_stored` leaves out colour tables and the offsets of sensor products.
    """

    def __init__(
        self,
        path: FileSource,
        *,
        more_bands: Sequence[FileSource] = (),
        nodata: Sequence[Range] = (),
        as_stored: bool = False,
    ) -> None:
        sources = [RasterFile.of(each) for each in (path, *more_bands)]
        self.path = sources[0].location
        self.name = Path(self.path).name
        self.nodata_ranges = tuple(nodata)
        self._sources = [each.absolute() for each in sources]
        self._as_stored = as_stored
        self._files: list[FileReader] = []
        self.files: list[str] = []
        for source in sources:
            with gdal_errors(f"Cannot open the raster {source.location}"):
                opened = open_datasets(source)
                self._check_band_count(sum(dataset.RasterCount for _, dataset in opened))
                self.files += [name for _, dataset in opened for name in files_of(dataset)]
                self._files += [FileReader(*each, as_stored) for each in opened]
        first = self._files[0]
        self.grid, self.dataset, self.tile_shape = first.grid, first.dataset, first.tile_shape
        self.pixel_bytes = sum(each.pixel_bytes for each in self._files)
        self._readers = [_on_grid(each, self.grid) for each in self._files]
        # Bands are known inside by their place in the stack, which `_order` may permute.
        self._places = [
            (n, k) for n, each in enumerate(self._files) for k in range(len(each.bands))
        ]
        self._stack = self._stacked_bands(is_stack=bool(more_bands))
        self._order = list(range(len(self._stack)))
        self.bands = list(self._stack)
        self._colours = nodata_colours(self._stack)
        self._found: dict[str, Any] = {}  # shared with copies
        self._finding = threading.RLock()
        self._check_cover()

    def _check_band_count(self, added: int) -> None:
        if (count := added + sum(len(each.bands) for each in self._files)) > MAX_BANDS:
            raise UserError(f"{self.name} has {count:,} bands, and the limit is {MAX_BANDS:,}.")

    def _stacked_bands(self, is_stack: bool) -> list[Band]:
        bands, before = [], 0
        for reader in self._files:
            file = Path(reader.file.location).name if is_stack else ""
            for band in reader.bands:
                masked = band.masked + self.nodata_ranges
                bands.append(replace(band, number=before + band.number, masked=masked, file=file))
            before += max(reader.dataset.RasterCount, len(reader.bands))
        return bands

    def _check_cover(self) -> None:
        """A file that misses part of the image is more likely the wrong file than meant."""
        axes = (
            np.linspace(0, side - 1, _COVER_PROBES, dtype=int) for side in self.grid.window.shape
        )
        rows, cols = np.reshape(np.meshgrid(*axes), (2, -1))
        for file, reader in zip(self._files, self._readers):
            if isinstance(reader, WarpedReader):
                outside = ~reader.covers(rows, cols)
                for row, col in zip(rows[outside].tolist(), cols[outside].tolist()):
                    if self._holds_data(0, Window(row, col, 1, 1)):
                        raise UserError(
                            f"{file.file.location} does not cover all of {self.name}. Give a "
                            "file that does, or clip the image to it."
                        )

    @classmethod
    def of(cls, source: RasterSource) -> Raster:
        return source if isinstance(source, Raster) else cls(source)

    def as_stored(self) -> Raster:
        """This raster with a colour table's codes and not its colours, and no product offsets."""
        return self if self._as_stored else _open(self._sources, self.nodata_ranges, True)

    def reordered(self, indexes: Sequence[int]) -> Raster:
        """This raster with the given bands, from 0, in that order."""
        other = copy(self)
        other._order = [self._order[index] for index in indexes]
        other.bands = [self._stack[place] for place in other._order]
        return other

    def on_grid(self, grid: Grid) -> Raster:
        """This raster's nearest pixel for each pixel of another grid, for `read_codes`."""
        other = copy(self)
        other.grid, other._found = grid, {}
        other._readers = [_on_grid(each, grid) for each in self._files]
        return other

    def for_sweep(self, kept_bytes: int = 340 * 2**20) -> Raster:
        """This raster, for threads that read many windows of it row by row. Drop it afterwards."""
        total = sum(each.stored_bytes for each in self._files)
        if total <= _SWEEP_BYTES:
            return self
        other = copy(self)
        other._readers = [
            reader.for_sweep(kept_bytes * file.stored_bytes // total)
            for file, reader in zip(self._files, self._readers)
        ]
        return other

    def __copy__(self) -> Raster:
        other = object.__new__(Raster)
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> tuple[object, ...]:
        """Another machine opens the same files."""
        settings = self._sources, self.nodata_ranges, self._as_stored
        return _reopen, (settings, self._order, self._fingerprint())

    def _fingerprint(self) -> tuple[object, ...]:
        """Not the files' times, which a copy does not keep."""
        centre = Window(self.grid.height // 2, self.grid.width // 2, 1, 1).padded(8)
        sizes = [each.stamp[:1] for each in self._sources]
        return self.grid, sizes, len(self._stack), self.read(centre).values.tobytes()

    @property
    def footprint(self) -> Footprint:
        """Found on first use, which for a mostly empty, uncompressed file reads all of it."""

        def find() -> Footprint:
            for number, file in enumerate(self._files):
                if file is self._readers[number] or file.grid == self.grid:
                    found = find_footprint(file, partial(self._holds_data, number))
                    if found.cells.any():  # otherwise its bands are dead, and will be left out
                        break
            return found

        return self._once("footprint", find)

    @property
    def collars(self) -> list[Collar]:
        def find() -> list[Collar]:
            first = self._files[0]
            with first.lock:
                packing = first.dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") or ""
            settings = len(first.bands), self.grid.window, self._stored, "JPEG" in packing.split()
            collars = find_collars(self._stack, *settings)
            # Between the files of a mosaic.
            gaps = Collar(list(range(len(first.bands))), [0] * len(first.bands))
            if first.bands[0].nodata is None and gaps not in collars:
                collars += [] if mosaic_cells(first).all() else [gaps]
            return collars

        return self._once("collars", find)

    def _once(self, name: str, find: Callable[[], Found]) -> Found:
        if name not in self._found:
            with self._finding:
                if name not in self._found:
                    self._found[name] = find()
        return self._found[name]

    def _holds_data(self, file: int, window: Window) -> bool:
        places = [place for place, (number, _) in enumerate(self._places) if number == file]
        if self._as_stored and len(self._stack) == 1:
            return bool(self.read_codes(window).valid.any())
        return not self._read(window, places, window.shape, "nearest", by_band=True)[1].all()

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
        places = self._order if bands is None else [self._order[index] for index in bands]
        shape = shape or window.shape
        is_blended = shape != window.shape and resampling != "nearest"
        whole = None
        if is_blended and (self._colours or not all(r.resamples_in_gdal for r in self._readers)):
            whole = self.read(window, bands)
        else:
            values, missing = self._read(window, places, shape, resampling, by_band=False)
            if is_blended and self._may_blend_fills(values, missing):
                whole = self.read(window, bands)
                if whole.valid[window.intersection(self.grid.window).within(window)].all():
                    whole = None
        if whole is not None:
            values = resampled(*whole, shape, resampling)
            missing = np.isnan(values[:1])
        if missing.any():
            np.copyto(values, 0, where=missing)
        return Block(values, ~missing[0])

    def read_bands(self, window: Window) -> np.ndarray:
        """Every band of a window, with NaN where that band has no data."""
        values, missing = self._read(window, self._order, window.shape, "nearest", by_band=True)
        np.copyto(values, np.nan, where=missing)
        return values

    def read_codes(self, window: Window) -> Block:
        """The first band of a class map or a mask as (rows, cols), with 32-bit integers exact.

        Any code may be a class, so no collar is looked for. Open a file that may have a colour
        table `as_stored`.
        """
        band = self.bands[0]
        exact = np.float64 if "Int32" in band.data_type else np.float32
        values: np.ndarray = np.zeros((1, *window.shape), exact)
        ((_, missing),) = self._fill(window, self._order[:1], values)
        mark_nodata(values[0], band.masked, missing)
        _unpack(band, values[0])
        return Block(values[0], ~missing)

    def _stored(self, window: Window, places: Sequence[int]) -> np.ndarray:
        """The stored values of some bands; NaN where a band's file hides them."""
        values = np.zeros((len(places), *window.shape), np.float32)
        for planes, hidden in self._fill(window, places, values):
            np.copyto(values[planes], np.nan, where=hidden)
        return values

    def _fill(
        self, window: Window, places: Sequence[int], out: np.ndarray, resampling: str = "nearest"
    ) -> list[tuple[slice, np.ndarray]]:
        """Read into `out`; for each file, return its planes and the pixels that it hides."""
        hidden, start = [], 0
        for file, members in groupby((self._places[each] for each in places), lambda pair: pair[0]):
            indexes = [index for _, index in members]
            planes, start = slice(start, start + len(indexes)), start + len(indexes)
            reader = self._readers[file]
            hidden.append((planes, reader.read(window, indexes, out[planes], resampling)))
        return hidden

    def _read(
        self,
        window: Window,
        places: list[int],
        shape: tuple[int, int],
        resampling: str,
        by_band: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        rules = [*(each.bands for each in self.collars), *(each for each, _ in self._colours)]
        needed = places + sorted({place for rule in rules for place in rule} - set(places))
        values = np.zeros((len(needed), *shape), np.float32)
        missing = np.zeros((len(places) if by_band else 1, *shape), bool)
        for planes, hidden in self._fill(window, needed, values, resampling):
            if self.collars:  # what is hidden connects no fill to the edge
                np.copyto(values[planes], np.nan, where=hidden)
            missing[planes if by_band else slice(planes.start < len(places))] |= hidden

        def planes_of(rule: list[int]) -> list[np.ndarray]:
            return [values[needed.index(place)] for place in rule]

        for collar in self.collars:
            if shape == window.shape:
                missing |= collar.under(
                    window, planes_of(collar.bands), self.grid.window, self._stored
                )
            else:  # a reduced view cannot show what is connected, and is only ever a sketch
                missing |= has_values(planes_of(collar.bands), collar.values)
        for channels, value in self._colours:
            missing |= has_values(planes_of(channels), [value] * len(channels))
        bands = [self._stack[place] for place in places]
        own = values[: len(places)]
        if sum(band.nodata is None for band in bands) >= _BANDS_FOR_ZERO_FILL and not own[0].all():
            missing |= ~own.any(axis=0)
        for index, (place, band, plane) in enumerate(zip(places, bands, own)):
            shared = [(value, value) for channels, value in self._colours if place in channels]
            masked = [each for each in band.masked if each not in shared]
            mark_nodata(plane, masked, missing[index if by_band else 0])
            _unpack(band, plane)
        return own, missing

    def _may_blend_fills(self, values: np.ndarray, missing: np.ndarray) -> bool:
        """GDAL keeps only the nodata that the file declares out of its neighbours."""
        is_added = self.nodata_ranges or any(each.nodata for each in self._sources)
        is_signed = any(band.nodata is None and band.masked for band in self.bands)
        return bool(is_added or self.collars or (is_signed and (missing.any() or values.min() < 0)))


RasterSource = Union[Raster, str, "os.PathLike[str]"]


def _on_grid(reader: FileReader, grid: Grid) -> FileReader | WarpedReader:
    return reader if reader.grid == grid else WarpedReader(reader, grid)


def _unpack(band: Band, plane: np.ndarray) -> None:
    if (band.scale, band.offset) != (1, 0):
        with np.errstate(over="ignore"):  # only fill values overflow
            plane *= np.float32(band.scale)
            plane += np.float32(band.offset)


def _open(sources: list[RasterFile], nodata: Sequence[Range], as_stored: bool) -> Raster:
    return Raster(sources[0], more_bands=sources[1:], nodata=nodata, as_stored=as_stored)


def _reopen(settings: tuple[Any, ...], order: list[int], fingerprint: object) -> Raster:
    raster = _open(*settings)
    if max(order) >= len(raster.bands) or raster.reordered(order)._fingerprint() != fingerprint:
        raise UserError(
            f"{raster.path} is another raster here than on the computer that sent the job."
        )
    return raster.reordered(order)
