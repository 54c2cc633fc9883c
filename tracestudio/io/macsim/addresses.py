"""Turn the addresses in MacSim's records into a chunk's accesses and offsets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.io.macsim.formats import ADDRESS_BIAS, LINE_BYTES
from tracestudio.jit import compiled, inlined, int64, uint64
from tracestudio.trace.chunk import count_bits
from tracestudio.trace.columns import LANES, RANK_SHIFT, Space

_SHARED, _LOCAL = int(Space.SHARED), int(Space.LOCAL)
_WIDEST_ACCESS = 32


@inlined
def _listed_lanes(records: Any, words: Any, row: int, mask: int, addresses: NDArray[np.int64]) -> int:
    """PTX: lane 0's address is in the record, and the others follow it. Return the lanes that have one."""
    first, count = (row + 1) * (records.itemsize // 8) - 1, 0
    for lane in range(LANES):
        address = words[uint64(first + lane)] if lane else records[row].address
        if mask >> lane & 1 and address:
            addresses[uint64(count)], count = address - ADDRESS_BIAS * (address >= ADDRESS_BIAS), count + 1
        else:
            mask &= ~(1 << lane)
    return mask


@inlined
def _spread_lanes(records: Any, row: int, children: int, lanes: int, size: int, addresses: NDArray[np.int64]) -> None:
    """NVBit: only lines are known, so the lanes are dealt out evenly over them."""
    skipped = int64(children > 0 and records[row + 1].address == records[row].address)  # some writers repeat the first
    lines, line, within = children + 1 - skipped, 0, 0
    for rank in range(lanes):
        while rank * lines >= (line + 1) * lanes:
            line, within = line + 1, 0
        addresses[rank] = (records[row + skipped + line].address & -LINE_BYTES) + (within & LINE_BYTES - 1)
        within += size


@compiled
def fill_accesses(
    accesses: Any, rows: Any, followers: Any, records: Any, words: Any, keeps_lanes: bool, offsets: NDArray[np.int32]
) -> int:
    """Complete accesses that have their space and their instruction's mask; one without addresses loses its mask.

    `words` is `records` as 64-bit integers. `offsets` has two words for each lane. Return how many are used.
    """
    addresses, used, last_patterns = np.zeros(LANES, np.int64), 0, np.zeros((256, 2), np.int64)
    for index in range(len(accesses)):
        access, row = accesses[index], rows[index]
        access.size = min(max(records[row if keeps_lanes else row + followers[index]].access_size, 1), _WIDEST_ACCESS)
        if keeps_lanes:
            access.mask = _listed_lanes(records, words, row, int64(access.mask), addresses)
        lanes = count_bits(int64(access.mask))
        if not keeps_lanes:
            _spread_lanes(records, row, followers[index], lanes, int64(access.size), addresses)
        kept = (1 << RANK_SHIFT) - 1 if access.space in (_SHARED, _LOCAL) else -1  # here they are offsets
        slot, base, spread = access.instruction & 255, addresses[0] & kept, 0
        last, differs = last_patterns[slot, 0], last_patterns[slot, 1] ^ access.mask
        for rank in range(lanes):
            addresses[rank] = offset = (addresses[rank] & kept) - base
            spread, differs = spread | offset + (1 << 31), differs | offset ^ offsets[uint64(last + rank)]
        access.base, access.pattern = base, last
        if spread >> 32:
            for rank in range(lanes):
                offsets[used + 2 * rank], offsets[used + 2 * rank + 1] = addresses[rank], addresses[rank] >> 32
            access.pattern, used = ~used, used + 2 * lanes
        elif differs:
            for rank in range(lanes):
                offsets[uint64(used + rank)] = addresses[rank]
            last_patterns[slot, 0], last_patterns[slot, 1] = used, access.mask
            access.pattern, used = used, used + lanes
    return used
