"""The collar of a scene: the fill around its data, where the file does not declare it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Callable

import numpy as np

from .datasets import Band
from .grid import Window
from .nodata import LARGEST, has_values

# The stored values (bands, rows, cols) of some bands in a window; NaN where they are hidden.
Read = Callable[[Window, Sequence[int]], np.ndarray]

_EDGE_RUN = 48  # pixels; shorter runs would find smaller collars, and more white roofs
_SPAN = 256  # fill this long is a hole in a mosaic, even away from the edge
_MARGINS = (0, 16, _SPAN)
_CERTAIN_SPAN = 900  # no saturated roof is this long
# Contrast with the fill 2 pixels away, as a share of that 8 pixels away. On the detection scenes
# it was 0.88 or more for collars, and at most 0.74 for saturated roofs and black shadows.
_ABRUPT = 0.8
_RINGING = 10  # grey levels that JPEG adds to the fill ...
_RINGING_REACH = 12  # ... up to this many pixels from the data
_BYTE_FILLS = (0, 1, 254, 255)
_LEAST_LARGE_FILL = 9999
_SEVERAL = 3


@dataclass(frozen=True)
class Collar:
    """Pixels with `values` in `bands`, in an area that touches the edge or is very large.

    Ground that is as black or as white stays data.
    """

    bands: list[int]
    values: list[float]
    is_lossy: bool = False

    def under(
        self, window: Window, planes: Sequence[np.ndarray], whole: Window, read: Read
    ) -> np.ndarray:
        """The collar in a window, given its `planes` of `bands`. All windows agree."""
        if not self.is_lossy:
            return self._connected(window, has_values(planes, self.values), whole, read)
        near = has_values(planes, self.values, _RINGING)
        if not near.any():
            return near
        from scipy import ndimage

        wider = window.padded(_RINGING_REACH)
        fill = self._connected(wider, has_values(read(wider, self.bands), self.values), whole, read)
        return near & ndimage.maximum_filter(fill, 2 * _RINGING_REACH + 1)[window.within(wider)]

    def _connected(self, window: Window, fill: np.ndarray, whole: Window, read: Read) -> np.ndarray:
        if min(self.values) < 0 or not fill.any():
            return fill
        for margin in _MARGINS:
            wider = window.padded(margin)
            if margin:
                fill = has_values(read(wider, self.bands), self.values)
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
    # Decoding every band of a JPEG 2000 product would take seconds, so one of each type goes first.
    telling = sorted({band.data_type: n for n, band in reversed(list(enumerate(bands)))}.values())
    for run in _edge_runs(whole):
        if np.isnan(_flat_values(read(run, telling))).all():
            continue
        flat = _flat_values(read(run, range(len(bands))))
        for members in _fill_bands(bands, first_file, flat):
            is_byte = bands[members[0]].data_type == "Byte"
            collar = Collar(members, flat[members].tolist(), is_lossy and is_byte)
            if collar not in collars and not (is_byte and _is_saturation(collar, run, whole, read)):
                collars.append(collar)
    return collars


def _edge_runs(whole: Window) -> list[Window]:
    height, width = whole.shape
    down, across = (min(_EDGE_RUN, max(side // 3, 8), side) for side in whole.shape)
    rows = [0, (height - down) // 2, height - down]
    cols = [0, (width - across) // 2, width - across]
    runs = [Window(row, col, 1, across) for row in (0, height - 1) for col in cols]
    return sorted(runs + [Window(row, col, down, 1) for row in rows for col in (0, width - 1)])


def _flat_values(values: np.ndarray) -> np.ndarray:
    """Each band's value, or NaN if it varies."""
    return np.where((values == values[:, :1, :1]).all(axis=(1, 2)), values[:, 0, 0], np.nan)


def _fill_bands(bands: Sequence[Band], first_file: int, flat: np.ndarray) -> Iterator[list[int]]:
    """The sets of bands whose `flat` values look like a fill that is not nodata already."""

    def is_undeclared(index: int) -> bool:
        # The declared value is data where the layer's nodata box is unticked.
        band, value = bands[index], flat[index]
        return value != band.nodata and not any(low <= value <= high for low, high in band.masked)

    image = list(range(first_file))
    is_colour = first_file == _SEVERAL and bands[0].data_type == "Byte"
    if is_colour and np.isin(flat[image], _BYTE_FILLS).all() and any(map(is_undeclared, image)):
        yield image  # also a pure colour, such as blue
        return
    for value in np.unique(flat[~np.isnan(flat)]).tolist():
        members = list(filter(is_undeclared, np.flatnonzero(flat == value).tolist()))
        if members and _is_fill(bands, first_file, members, value):
            yield members


def _is_fill(bands: Sequence[Band], first_file: int, members: list[int], value: float) -> bool:
    kind = bands[members[0]].data_type
    if kind != "Byte" and (value == LARGEST.get(kind) or value in (-999, -10000)):
        return True  # no measurement, even in one band
    is_image = members[:first_file] == list(range(first_file)) and (
        first_file >= _SEVERAL or all(each.data_type != kind for each in bands[len(members) :])
    )
    # In a few bands among many it is a dead band, a cloud gap, or the sea in a terrain model.
    if len(members) >= _SEVERAL and (is_image or 2 * len(members) > len(bands)):
        is_extreme = kind != "Byte" and not 1 < value < _LEAST_LARGE_FILL
        return is_extreme or value in _BYTE_FILLS
    # Heights are signed or decimal, and are zero on real ground.
    is_imagery = len(members) > 1 or kind.startswith(("Byte", "UInt"))
    return is_image and is_imagery and bands[0].nodata is None and value in (0, LARGEST.get(kind))


def _is_saturation(collar: Collar, run: Window, whole: Window, read: Read) -> bool:
    """A collar ends abruptly, while white roofs and black shadows fade into the ground."""
    from scipy import ndimage

    window = run.padded(_CERTAIN_SPAN).intersection(whole)
    values = read(window, collar.bands)
    contrast = np.abs(values - np.reshape(collar.values, (-1, 1, 1)).astype(np.float32)).max(axis=0)
    labels, _ = ndimage.label(contrast <= _RINGING * collar.is_lossy)
    area = labels == labels[run.within(window)][0, 0]
    spans = [area.any(axis=axis).sum() for axis in (1, 0)]
    if any(span >= min(_CERTAIN_SPAN, side) for span, side in zip(spans, whole.shape)):
        return False
    distance = ndimage.distance_transform_cdt(~area, "taxicab")
    near, far = (contrast[(distance == each) & (contrast > 0)] for each in (2, 8))
    return bool(len(near) and len(far) and np.median(near) < _ABRUPT * np.median(far))
