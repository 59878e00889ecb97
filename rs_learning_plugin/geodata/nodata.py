"""Which stored values are nodata."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .datasets import Band, Range

LARGEST = {"Byte": 255, "UInt16": 65535, "Int16": 32767, "UInt32": 2**32 - 1}
# Fill values that files often hold without declaring them.
_USUAL_FILLS = (-9999.0, -32767.0, -32768.0, -99999.0)
_FLOAT_FILLS = (-10000.0,)  # among whole numbers it is an index of −1
_LARGEST_MEASUREMENT = 1e15
_COLOUR_COUNTS = (3, 4)


def masked_ranges(band: Band) -> tuple[Range, ...]:
    if band.nodata is not None:
        return ((band.nodata, band.nodata),)
    if band.data_type.startswith(("Byte", "UInt")):
        return ()
    fills = _USUAL_FILLS + (_FLOAT_FILLS if "Float" in band.data_type else ())
    return tuple(zip(fills, fills))


def mark_nodata(plane: np.ndarray, masked: Sequence[Range], missing: np.ndarray) -> None:
    """Add to `missing` the pixels of a band that are in a `masked` range or no measurement."""
    low, high = float(plane.min()), float(plane.max())
    if not -_LARGEST_MEASUREMENT < low <= high < _LARGEST_MEASUREMENT:
        missing |= ~(np.abs(plane) < _LARGEST_MEASUREMENT)
        low, high = -_LARGEST_MEASUREMENT, _LARGEST_MEASUREMENT
    with np.errstate(over="ignore"):
        ranges = np.array(masked, plane.dtype)
    for start, end in ranges:
        if start <= high and end >= low:
            missing |= (plane >= start) & (plane <= end)


def has_values(
    planes: Sequence[np.ndarray] | np.ndarray, values: Sequence[float], tolerance: float = 0
) -> np.ndarray:
    """The pixels at which every plane has its value."""
    found = np.ones(planes[0].shape, bool)
    for plane, value in zip(planes, values):
        found &= np.abs(plane - value) <= tolerance if tolerance else plane == value
        if not found.any():
            break
    return found


def nodata_colours(bands: Sequence[Band]) -> list[tuple[list[int], float]]:
    """Where nodata is black or white in a colour image: its bands, from 0, and the value.

    Bright ground saturates in one channel and shadow is black in one, so only a pixel with that
    value in every channel is nodata.
    """
    kind = bands[0].data_type
    channels = [index for index, band in enumerate(bands) if band.data_type == kind]
    if kind not in ("Byte", "UInt16") or len(channels) not in _COLOUR_COUNTS:
        return []
    # A 16-bit band never reaches zero, so there a zero in one band is a gap in that band.
    values = (0, 255) if kind == "Byte" else (LARGEST[kind],)
    return [
        (channels, value)
        for value in values
        if all((value, value) in bands[index].masked for index in channels)
    ]
