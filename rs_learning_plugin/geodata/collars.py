"""The collar of a scene: the fill around its data, where the file does not declare it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable

import numpy as np

from .datasets import Band
from .grid import Window
from .nodata import LARGEST

# The stored values (bands, rows, cols) of some bands in a window, and the pixels that are hidden.
Read = Callable[[Window, Sequence[int]], tuple[np.ndarray, np.ndarray]]

# Longer than the saturated roofs and black shadows of the Dubai and NWPU scenes.
_EDGE_RUN = 48
_SPAN = 256
_MARGINS = (0, 16, _SPAN)
_LOSSY_TOLERANCE = 10  # JPEG's ringing beside the data; deep shadow is seldom this black
_BYTE_FILLS = (0, 1, 254, 255)
_LEAST_LARGE_FILL = 9999
_SEVERAL = 3


@dataclass(frozen=True)
class Collar:
    """Pixels with `value` in all of `bands`, in an area that touches the edge or is very large.

    Ground that is as black or as white stays data.
    """

    bands: list[int]
    value: float
    tolerance: float = 0

    def matches(self, values: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Of the values of `bands`."""
        found = self._is_fill(values[0])
        for plane in values[1:] if found.any() else []:
            found &= self._is_fill(plane)
        return found

    def _is_fill(self, plane: np.ndarray) -> np.ndarray:
        return abs(plane - self.value) <= self.tolerance if self.tolerance else plane == self.value

    def under(self, window: Window, fill: np.ndarray, whole: Window, read: Read) -> np.ndarray:
        """Which of a window's matching pixels, its `fill`, are collar. Any window agrees."""
        if self.value < 0 or not fill.any():
            return fill
        for margin in _MARGINS:
            wider = window.padded(margin)
            if margin:
                values, hidden = read(wider, self.bands)
                fill = self.matches(values) & ~hidden
            collar, undecided = (
                each[window.within(wider)] for each in _judge_areas(fill, wider, whole)
            )
            if not undecided.any():
                break
        return collar


def _judge_areas(fill: np.ndarray, window: Window, whole: Window) -> tuple[np.ndarray, np.ndarray]:
    """The connected areas that are collar, and those that may be so beyond the window."""
    from scipy import ndimage  # here, since few rasters need it and it is slow to import

    labels, count = ndimage.label(fill)
    verdicts = np.zeros((2, count + 1), bool)
    top, left = whole.row - window.row, whole.col - window.col
    for label, (rows, cols) in enumerate(ndimage.find_objects(labels), 1):
        is_collar = (
            max(rows.stop - rows.start, cols.stop - cols.start) >= _SPAN
            or rows.start <= top
            or cols.start <= left
            or rows.stop >= top + whole.height
            or cols.stop >= left + whole.width
        )
        is_cut = 0 in (rows.start, cols.start, window.height - rows.stop, window.width - cols.stop)
        verdicts[:, label] = is_collar, is_cut and not is_collar
    return verdicts[0].take(labels), verdicts[1].take(labels)


def find_collars(
    bands: Sequence[Band], first_file: int, whole: Window, read: Read, is_lossy: bool
) -> list[Collar]:
    """The fills that run along the raster's edge, at a corner or in the middle of a side.

    The first `first_file` of the bands are those of the image itself.
    """
    collars: list[Collar] = []
    # Decoding every band of a JPEG 2000 product would take seconds, so one of each kind goes first.
    telling = sorted({band.data_type: n for n, band in reversed(list(enumerate(bands)))}.values())
    for run in _edge_runs(whole):
        if not _flat_bands(*read(run, telling)).any():
            continue
        values, hidden = read(run, range(len(bands)))
        is_flat, values = _flat_bands(values, hidden), values.reshape(len(bands), -1)
        for value in np.unique(values[is_flat, 0]).tolist():
            members = [
                index
                for index in np.flatnonzero(is_flat & (values[:, 0] == value)).tolist()
                if not any(low <= value <= high for low, high in bands[index].masked)
            ]
            if members and _is_collar(bands, first_file, members, value):
                tolerance = _LOSSY_TOLERANCE * (is_lossy and value in _BYTE_FILLS)
                collar = Collar(members, value, tolerance)
                collars += [] if collar in collars else [collar]
    return collars


def _flat_bands(values: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    return (values == values[:, :1, :1]).all(axis=(1, 2)) & ~hidden.any()


def _edge_runs(whole: Window) -> list[Window]:
    height, width = whole.shape
    down, across = (min(_EDGE_RUN, max(side // 3, 8), side) for side in whole.shape)
    rows, cols = (
        [0, (height - down) // 2, height - down],
        [0, (width - across) // 2, width - across],
    )
    runs = [Window(row, col, 1, across) for row in (0, height - 1) for col in cols]
    return sorted(runs + [Window(row, col, down, 1) for row in rows for col in (0, width - 1)])


def _is_collar(bands: Sequence[Band], first_file: int, members: list[int], value: float) -> bool:
    kind = bands[members[0]].data_type
    if kind != "Byte" and (value == LARGEST.get(kind) or value in (-999, -10000)):
        return True  # no measurement, even in one band
    is_image = members[:first_file] == list(range(first_file)) and (
        first_file >= _SEVERAL or all(each.data_type != kind for each in bands[first_file:])
    )
    # In a few bands among many it is a dead band, a cloud gap, or the sea in a terrain model.
    if not is_image and 2 * len(members) <= len(bands):
        return False
    if len(members) >= _SEVERAL:
        is_extreme = kind != "Byte" and not 1 < value < _LEAST_LARGE_FILL
        return is_extreme or value in _BYTE_FILLS
    # Heights are signed or decimal, and are zero on real ground.
    is_imagery = len(members) > 1 or kind.startswith(("Byte", "UInt"))
    return is_imagery and value in (0, LARGEST.get(kind))
