"""What one warp's request costs: sectors in global memory, wavefronts in shared memory.

These loops are compiled at a user's very first run, so they keep to scalars and indexing, which Numba compiles fastest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, inlined, int64
from tracestudio.trace.chunk import active_addresses, count_bits
from tracestudio.trace.columns import LANES, AccessKind, Space

SECTOR_BYTES = 32
BANKS = 32
_GLOBAL, _SHARED, _LOCAL, _CONST = int(Space.GLOBAL), int(Space.SHARED), int(Space.LOCAL), int(Space.CONST)
_LOAD, _STORE, _ATOMIC = int(AccessKind.LOAD), int(AccessKind.STORE), int(AccessKind.ATOMIC)

# The sums for one instruction, space and kind. A transaction is a sector, a wavefront, or a constant's address.
# `lanes` to `ideal` describe its last request, which the next one usually repeats; `worst` is its most wasteful.
SITE = np.dtype(
    [(name, "i8") for name in ("requests", "bytes", "transactions", "needed", "worst_excess", "worst_stride")]
    + [(name, "i8") for name in ("key", "mask", "lanes", "cost", "ideal", "region")]
)
REGION = np.dtype([(name, "i8") for name in ("start", "end", "loads", "stores", "atomics", "sectors", "needed")])
IRREGULAR = np.iinfo(np.int64).min  # in place of a stride
_SET_SLOTS = 1024
# The rows of the scratch array.
ADDRESSES, _KEYS, _STAMPS, _BANK_LOADS, _BY_LANE = range(5)


def new_scratch() -> NDArray[np.int64]:
    return np.zeros((5, _SET_SLOTS + 1), np.int64)


@inlined
def gather(access: Any, offsets: NDArray[np.int32], scratch: NDArray[np.int64]) -> int:
    """Put the active lanes' addresses in the scratch array's row `ADDRESSES`, and return their number."""
    return active_addresses(access, offsets, scratch[ADDRESSES])


@inlined
def _distinct(scratch: NDArray[np.int64], first: int, end: int, shift: int, dedupe: bool) -> tuple[int, int]:
    """Among addresses `first` to `end`, the distinct units of `1 << shift` bytes, and the most of them in one bank."""
    stamp = scratch[_STAMPS, _SET_SLOTS] + 1  # older stamps mark the empty slots of a hash set
    scratch[_STAMPS, _SET_SLOTS] = stamp
    banks = BANKS >> shift - 2 if 2 < shift < 7 else BANKS
    for bank in range(BANKS):
        scratch[_BANK_LOADS, bank] = 0
    count = fullest = 0
    for rank in range(first, end):
        unit, new = scratch[ADDRESSES, rank] >> shift, 1
        if dedupe:
            slot = unit * 0x9E3779B97F4A7C1 >> 40 & _SET_SLOTS - 1
            while (scratch[_STAMPS, slot] == stamp) & (scratch[_KEYS, slot] != unit):
                slot = slot + 1 & _SET_SLOTS - 1
            new = int64(scratch[_STAMPS, slot] != stamp)
            scratch[_STAMPS, slot], scratch[_KEYS, slot] = stamp, unit
        count += new
        bank = unit & banks - 1 & BANKS - 1
        load = scratch[_BANK_LOADS, bank] + new
        scratch[_BANK_LOADS, bank] = load
        fullest = load if load > fullest else fullest
    return count, fullest


@inlined
def transactions(access: Any, lanes: int, scratch: NDArray[np.int64]) -> tuple[int, int]:
    """A gathered request's transactions, and how many would do if its data lay side by side."""
    size, mask, space = int64(access.size), int64(access.mask), access.space
    # Typed values, since Numba would compile `_distinct` again for each literal.
    start, shift, sector_shift, always = int64(0), int64(0), int64(5), lanes > 0
    while 1 << shift < size:
        shift += 1
    if space == _SHARED:
        group = LANES if size <= 4 else 128 // size if size < 128 else 1
        if size > 4 and access.kind == _LOAD:
            rank, pairs = 0, 3
            for lane in range(LANES):
                scratch[_BY_LANE, lane] = scratch[ADDRESSES, rank]
                rank += mask >> lane & 1
            for lane in range(LANES):
                for partner in range(1, 3):
                    other = lane ^ partner
                    if mask >> lane & mask >> other & 1 and scratch[_BY_LANE, lane] != scratch[_BY_LANE, other]:
                        pairs &= ~partner
            group *= 2 if pairs else 1
        cost = ideal = end = int64(0)
        while mask:
            first, end = end, end + count_bits(mask & (1 << group) - 1)
            cost += _distinct(scratch, first, end, shift if shift > 2 else 2, access.kind != _ATOMIC)[1]
            ideal, mask = ideal + (end > first), mask >> group
        return cost, ideal
    if space == _LOCAL:  # the lanes' words are interleaved, so that the same word of eight lanes fills a sector
        rank, words = 0, (size + 3) // 4
        for lane in range(LANES):
            if mask >> lane & 1:
                scratch[ADDRESSES, rank] = (scratch[ADDRESSES, rank] >> 2) * 128 + 4 * lane
                rank += 1
        return _distinct(scratch, start, lanes, sector_shift, always)[0] * words, (lanes + 7) // 8 * words
    elements, sectors, ascending = int64(1), int64(1), True
    for rank in range(1, lanes):
        address, previous = scratch[ADDRESSES, rank], scratch[ADDRESSES, rank - 1]
        ascending &= address >= previous
        elements += address != previous
        sectors += address >> 5 != previous >> 5
    if not ascending:
        elements = _distinct(scratch, start, lanes, shift, always)[0]
        sectors = _distinct(scratch, start, lanes, sector_shift, always)[0]
    if space == _CONST:
        return elements, 1
    ideal = (elements * size + SECTOR_BYTES - 1) // SECTOR_BYTES
    return ideal if size > SECTOR_BYTES else sectors, ideal


@compiled
def count_requests(
    accesses: Any, offsets: NDArray[np.int32], sites: Any, regions: Any, scratch: NDArray[np.int64]
) -> None:
    """Add a chunk's accesses to `sites` and `regions`. The last region stands for all other addresses."""
    scratch[_KEYS, _SET_SLOTS] += 1 << 32  # counts chunks, since a pattern's number means nothing in another one
    for row in range(len(accesses)):
        access, lanes_key = accesses[row], scratch[_KEYS, _SET_SLOTS] | accesses[row].mask
        site = sites[access.instruction, access.space, access.kind]
        base = access.base
        key = int64(access.pattern) << 5 | base & (3 if access.space == _SHARED else SECTOR_BYTES - 1)
        if key != site.key or lanes_key != site.mask:
            site.key, site.mask, site.lanes = key, lanes_key, gather(access, offsets, scratch)
            stride = scratch[ADDRESSES, 1] - scratch[ADDRESSES, 0]
            regular = site.lanes > 1 and (site.lanes == 2 or scratch[ADDRESSES, 2] - scratch[ADDRESSES, 1] == stride)
            site.cost, site.ideal = transactions(access, site.lanes, scratch)
            if site.cost - site.ideal > site.worst_excess:
                site.worst_excess, site.worst_stride = site.cost - site.ideal, stride if regular else IRREGULAR
        site.requests += 1
        site.bytes += site.lanes * access.size
        site.transactions += site.cost
        site.needed += site.ideal
        if access.space == _GLOBAL:
            region = regions[site.region]
            if not region.start <= base < region.end:
                low, high = 0, len(regions) - 1
                while low < high:
                    middle = low + high >> 1
                    low, high = (middle + 1, high) if regions[middle].end <= base else (low, middle)
                site.region = low if regions[low].start <= base else len(regions) - 1
                region = regions[site.region]
            region.loads += access.kind == _LOAD
            region.stores += access.kind == _STORE
            region.atomics += access.kind == _ATOMIC
            region.sectors += site.cost
            region.needed += site.ideal
