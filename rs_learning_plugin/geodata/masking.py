"""Reading a stack's bands with every nodata rule, scale and offset applied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .band_stack import BandStack
from .collars import Collar
from .datasets import Band
from .grid import Window
from .nodata import BANDS_FOR_ZERO_FILL, NodataColour, has_values, mark_nodata


@dataclass(frozen=True)
class Masking:
    """The nodata rules that involve several bands, and so are not in any band's `masked`."""

    collars: Sequence[Collar]
    colours: Sequence[NodataColour]

    def read(
        self,
        stack: BandStack,
        window: Window,
        places: list[int],
        shape: tuple[int, int],
        resampling: str,
        by_band: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values, and where they are missing: in each band, or as one plane for any band."""
        wanted = set(places)
        collars = [each for each in self.collars if wanted.intersection(each.bands)]
        colours = [each for each in self.colours if wanted.intersection(each.bands)]
        others = set().union(*(each.bands for each in collars), *(each.bands for each in colours))
        needed = places + sorted(others - wanted)
        values = np.zeros((len(needed), *shape), np.float32)
        missing = np.zeros((len(places) if by_band else 1, *shape), bool)
        for planes, hidden in stack.read_into(values, window, needed, resampling):
            if collars:  # what is hidden connects no fill to the edge
                np.copyto(values[planes], np.nan, where=hidden)
            missing[planes if by_band else slice(planes.start < len(places))] |= hidden

        def planes_of(members: list[int]) -> list[np.ndarray]:
            return [values[needed.index(place)] for place in members]

        def hide(members: list[int], pixels: np.ndarray) -> None:
            if pixels.any():
                missing[np.isin(places, members) if by_band else 0] |= pixels

        for collar in collars:
            fill = planes_of(collar.bands)
            if shape == window.shape:
                hide(collar.bands, collar.under(window, fill, stack.grid.window, stack.read))
            else:  # a reduced view cannot show what is connected, and is only ever a sketch
                hide(collar.bands, has_values(fill, collar.values))
        for channels, value in colours:
            hide(channels, has_values(planes_of(channels), [value] * len(channels)))
        for members in ([place for place in stack.main if place in wanted], places):
            if sum(stack.bands[place].nodata is None for place in members) >= BANDS_FOR_ZERO_FILL:
                if not planes_of(members[:1])[0].all():
                    hide(members, has_values(planes_of(members), [0] * len(members)))
                break
        for index, place in enumerate(places):
            band, plane = stack.bands[place], values[index]
            shared = [(value, value) for channels, value in colours if place in channels]
            masked = [each for each in band.masked if each not in shared]
            mark_nodata(plane, masked, missing[index if by_band else 0])
            unpack(band, plane)
        return values[: len(places)], missing


def unpack(band: Band, plane: np.ndarray) -> None:
    """Apply a band's scale and offset, in place."""
    if (band.scale, band.offset) != (1, 0):
        with np.errstate(over="ignore"):  # only fill values overflow
            plane *= np.float32(band.scale)
            plane += np.float32(band.offset)
