"""A stretch of a launch's trace, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import inlined, int64, uint64
from tracestudio.trace.columns import LANES, lane_flags


@dataclass
class Chunk:
    """Runs and accesses in the order in which they were executed. A chunk refers to no other chunk.

    Accesses with the same mask and shape share one stretch of `offsets`. Where an offset does not fit 32 bits,
    `pattern` is `~start` and each lane has two words, the low one first.
    """

    start: int  # warp instructions of the launch before this chunk
    runs: NDArray[np.void]  # columns.RUN
    accesses: NDArray[np.void]  # columns.ACCESS
    offsets: NDArray[np.int32]
    memory_values: NDArray[np.uint8] | None = None  # per access and active lane; an atomic's is the old value
    register_values: NDArray[np.void] | None = None  # columns.REGISTER_VALUE
    stored_values: NDArray[np.uint8] | None = None  # as `memory_values` and in place of it, for stores alone

    @property
    def nbytes(self) -> int:
        arrays = self.runs, self.accesses, self.offsets, self.memory_values, self.register_values
        return sum(array.nbytes for array in arrays if array is not None)

    @cached_property
    def value_starts(self) -> NDArray[np.int64]:
        """Where each access's bytes begin in `memory_values`."""
        sizes = np.bitwise_count(self.accesses["mask"]).astype(np.int64) * self.accesses["size"]
        return np.cumsum(sizes) - sizes

    def addresses(self, rows: Any = slice(None)) -> NDArray[np.int64]:
        """The 32 lane addresses of the chosen accesses. An inactive lane has -1."""
        accesses = np.atleast_1d(self.accesses[rows])
        active = lane_flags(accesses["mask"])
        rank: NDArray[np.int64] = np.cumsum(active, axis=1) - active
        pattern = accesses["pattern"].astype(np.int64)[:, None]
        offsets = self.offsets.take(pattern + rank, mode="clip").astype(np.int64)
        if (wide := pattern[:, 0] < 0).any():
            low = ~pattern[wide] + 2 * rank[wide]
            high = self.offsets.take(low + 1, mode="clip").astype(np.int64)
            offsets[wide] = high << 32 | self.offsets.take(low, mode="clip").view(np.uint32)
        return np.where(active, accesses["base"][:, None] + offsets, -1)


@inlined
def count_bits(mask: int) -> int:
    mask -= mask >> 1 & 0x55555555
    mask = (mask & 0x33333333) + (mask >> 2 & 0x33333333)
    return (mask + (mask >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@inlined
def next_lane(mask: int, lane: int) -> int:
    """The first active lane after `lane`. There must be one."""
    lane += 1
    while not mask >> lane & 1:
        lane += 1
    return lane


@inlined
def active_addresses(access: Any, offsets: NDArray[np.int32], out: NDArray[np.int64]) -> int:
    """For compiled loops: write one access's addresses to `out`, active lanes only, and return their number."""
    base, pattern, count = access.base, access.pattern, count_bits(int64(access.mask))
    if pattern < 0:
        for rank in range(count):
            low = ~pattern + 2 * rank
            out[rank] = base + (int64(offsets[low + 1]) << 32 | offsets[low] & 0xFFFFFFFF)
    elif count == LANES:  # a constant count makes a few vector instructions of it
        for rank in range(LANES):
            out[rank] = base + offsets[uint64(pattern) + uint64(rank)]
    else:
        for rank in range(count):
            out[uint64(rank)] = base + offsets[uint64(pattern + rank)]
    return count
