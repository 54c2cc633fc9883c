"""Accesses lane by lane, and state for each address that a launch touches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, uint64
from tracestudio.trace.chunk import Chunk, active_addresses, next_lane
from tracestudio.trace.columns import LANES, Space

_BATCH = 2048
_PAGE_SHIFT = 12
LANE = np.dtype([("address", "i8"), ("row", "i4"), ("lane", "i4")])  # `row` is that of the chunk's accesses


@compiled
def _expand(accesses: Any, rows: Any, offsets: Any, shift: int, out: Any) -> int:
    count, addresses = 0, np.empty(LANES, np.int64)
    for row in rows:
        access, lane, previous = accesses[row], -1, -1
        for rank in range(active_addresses(access, offsets, addresses)):
            lane = next_lane(access.mask, lane)
            address = addresses[rank]
            if not shift or address >> shift != previous:
                each = out[uint64(count)]
                each.address, each.row, each.lane, count = address, row, lane, count + 1
            previous = address >> shift
    return count


@compiled
def _locate(lanes: Any, pages: Any, places: Any, unit_shift: int, found: NDArray[np.int64]) -> int:
    """Return 0 if all pages are there. Else `found` begins with that many numbers of missing ones."""
    page, start, missing = -1 << 62, 0, 0
    for index in range(len(lanes)):
        address = lanes[index].address
        if address >> _PAGE_SHIFT != page:
            page, low, high = address >> _PAGE_SHIFT, 0, len(pages)
            while low < high:
                middle = low + high >> 1
                low, high = (middle + 1, high) if pages[middle] < page else (low, middle)
            if low < len(pages) and pages[low] == page:
                start = places[low] << _PAGE_SHIFT
            else:
                found[missing], missing = page, missing + 1
        if not missing:
            found[index] = start + (address & (1 << _PAGE_SHIFT) - 1) >> unit_shift
    return missing


def lanes_of(chunk: Chunk, space: Space, unit_shift: int = 0) -> Iterator[NDArray[np.void]]:
    """Batches of `LANE` records. With `unit_shift`, a lane in the same unit as the lane before is left out."""
    rows = np.flatnonzero(chunk.accesses["space"] == space)
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        out = np.empty(len(batch) * LANES, LANE)
        yield out[: _expand(chunk.accesses, batch, chunk.offsets, unit_shift, out)]


class Footprint:
    """A record for each unit of `1 << unit_shift` bytes, in pages that are added as addresses reach them."""

    def __init__(self, unit_shift: int, dtype: Any) -> None:
        self.unit_shift, self._page_units = unit_shift, 1 << _PAGE_SHIFT - unit_shift
        self.records: NDArray[Any] = np.zeros(0, dtype)
        self._pages, self._places = np.zeros(0, np.int64), np.zeros(0, np.int64)  # in the order of addresses

    def find(self, lanes: NDArray[np.void]) -> NDArray[np.int64]:
        """The index of each `LANE`'s address in `records`, which this may replace with a longer array."""
        found = np.empty(len(lanes), np.int64)
        while missing := _locate(lanes, self._pages, self._places, self.unit_shift, found):
            new = np.unique(found[:missing])
            at = np.searchsorted(self._pages, new)
            self._places = np.insert(self._places, at, len(self._pages) + np.arange(len(new)))
            self._pages = np.insert(self._pages, at, new)
        if (needed := len(self._pages) * self._page_units) > len(self.records):
            longer = np.zeros(2 * needed, self.records.dtype)
            longer[: len(self.records)] = self.records
            self.records = longer
        return found

    def by_address(self) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """The addresses of all the pages' units in ascending order, and their records."""
        units = np.arange(self._page_units)
        addresses = (self._pages[:, None] << _PAGE_SHIFT) + (units << self.unit_shift)
        return addresses.ravel(), self.records[(self._places[:, None] * self._page_units + units).ravel()]
