"""All that the compiled walk keeps between chunks, and the slots of the blocks that are under way."""

from typing import Any, NamedTuple

import numpy as np

from tracestudio.jit import compiled, inlined
from tracestudio.plugins.checking.ordering import start_block, start_warp
from tracestudio.plugins.checking.shadow import forget
from tracestudio.trace.columns import FULL_MASK, RANK_SHIFT, Space

FREE = -1  # the block number of a slot without a block
_SHARED_BASE, _SLOT_SHIFT = 1 << 60, 26  # where each slot's shared memory lies in the shadow memory
CURSOR = np.dtype([(name, "i8") for name in ("run", "instruction", "access", "value", "slot")])


class State(NamedTuple):
    launch: Any  # each of these four has one record
    cursor: Any
    usage: Any
    touch: Any
    roles: Any
    next_event: Any
    sites: Any
    site_instructions: Any
    cell_shifts: Any
    cluster_blocks: Any  # the block numbers of a cluster's ranks, less that of its first
    shape: Any  # the grid, then the cluster
    blocks: Any  # by slot
    warps: Any  # by slot and place
    written: Any  # by slot, place and byte of local memory: the lanes that have written it
    published: Any  # by warp
    left: Any  # the times that releases have left, by a hash of their address
    pool: Any
    pages: Any
    suspects: Any
    notes: Any


@inlined
def shared_base(slot: int) -> int:
    return _SHARED_BASE + (slot << _SLOT_SHIFT)


@inlined
def slot_of(state: State, number: int) -> int:
    """A block's slot, which it gets now if it is new; -1 if none is free."""
    launch, slot = state.launch[0], -1
    for each in range(len(state.blocks) - 1, -1, -1):
        if state.blocks[each].number == number:
            return each
        slot = each if state.blocks[each].number == FREE else slot
    if slot >= 0:
        start_block(launch, state.blocks[slot], number)
        first, end, shift = (
            slot * launch.warps_per_block,
            (slot + 1) * launch.warps_per_block,
            state.cell_shifts[Space.SHARED.value],
        )
        for warp in range(first, end):
            start_warp(state.warps[warp], launch.last_lanes if warp == end - 1 else FULL_MASK)
        state.written[first:end] = 0
        forget(state.pool, state.pages, state.usage[0], shared_base(slot) >> shift, launch.shared_bytes >> shift)
    return slot


@compiled
def place_in_cluster(state: State, own_slot: int, addresses: Any, count: int) -> bool:
    """Move shared addresses to the slots of the blocks that they lie in. False if those need more slots."""
    number, shape = state.blocks[own_slot].number, state.shape
    x, y, z = number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])
    first = number - (x % shape[3] + shape[0] * (y % shape[4] + shape[1] * (z % shape[5])))
    for index in range(count):
        rank, slot = (addresses[index] >> RANK_SHIFT) - 1, own_slot
        if 0 <= rank < len(state.cluster_blocks):
            slot = slot_of(state, first + state.cluster_blocks[rank])
        if slot < 0:
            return False
        addresses[index] = shared_base(slot) + (addresses[index] & (1 << RANK_SHIFT) - 1)
    return True
