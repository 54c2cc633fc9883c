"""Accesses lane by lane, and state for each address that a launch touches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled
from tracestudio.plugins.models.requests import ADDRESSES, gather, new_scratch
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import LANES, Space

_BATCH = 8192
_PAGE_SHIFT = 12
LANE = np.dtype([("address", "i8"), ("row", "i4"), ("lane", "i4")])  # `row` is that of the chunk's accesses


@compiled
def _expand(accesses: Any, rows: Any, offsets: Any, shift: int, scratch: NDArray[np.int64], out: Any) -> int:
    count = 0
    for row in rows:
        access, lane = accesses[row], -1
        for rank in range(gather(access, offsets, scratch)):
            lane += 1
            while not access.mask >> lane & 1:
                lane += 1
            address = scratch[ADDRESSES, rank]
            if not (shift and rank and address >> shift == scratch[ADDRESSES, rank - 1] >> shift):
                out[count].address, out[count].row, out[count].lane = address, row, lane
                count += 1
    return count


def lanes_of(chunk: Chunk, space: Space, unit_shift: int = 0) -> Iterator[NDArray[np.void]]:
    """Batches of `LANE` records. With `unit_shift`, a lane in the same unit as the lane before is left out."""
    rows, scratch = np.flatnonzero(chunk.accesses["space"] == space), new_scratch()
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        out = np.empty(len(batch) * LANES, LANE)
        yield out[: _expand(chunk.accesses, batch, chunk.offsets, unit_shift, scratch, out)]


class Footprint:
    """A record for each unit of `1 << unit_shift` bytes, in pages that are added as addresses reach them."""

    def __init__(self, unit_shift: int, dtype: Any) -> None:
        self.unit_shift, self._page_units = unit_shift, 1 << _PAGE_SHIFT - unit_shift
        self.records: NDArray[Any] = np.zeros(0, dtype)
        self._pages, self._places = np.zeros(0, np.int64), np.zeros(0, np.int64)  # in the order of addresses

    def find(self, addresses: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each address's index in `records`, which this may replace with a longer array."""
        pages = addresses >> _PAGE_SHIFT
        changes = np.flatnonzero(np.diff(pages, prepend=-1))
        visited, visits = np.unique(pages[changes], return_inverse=True)
        at = np.searchsorted(self._pages, visited)
        new = self._pages.take(at, mode="clip") != visited if len(self._pages) else np.ones(len(visited), bool)
        if new.any():
            self._places = np.insert(self._places, at[new], len(self._pages) + np.arange(new.sum()))
            self._pages = np.insert(self._pages, at[new], visited[new])
            if (needed := len(self._pages) * self._page_units) > len(self.records):
                longer = np.zeros(2 * needed, self.records.dtype)
                longer[: len(self.records)] = self.records
                self.records = longer
        starts = self._places[np.searchsorted(self._pages, visited)] * self._page_units
        within = addresses >> self.unit_shift & self._page_units - 1
        return np.repeat(starts[visits], np.diff(changes, append=len(pages))) + within

    def by_address(self) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """The addresses of all the pages' units in ascending order, and their records."""
        units = np.arange(self._page_units)
        addresses = (self._pages[:, None] << _PAGE_SHIFT) + (units << self.unit_shift)
        return addresses.ravel(), self.records[(self._places[:, None] * self._page_units + units).ravel()]
