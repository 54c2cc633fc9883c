"""Walk through a chunk in order, keep the clocks and the shadow memory, and note what is wrong."""

from enum import IntEnum
from typing import Any

import numpy as np

from tracestudio.jit import compiled, inlined, int64
from tracestudio.plugins.checking.notes import Problem, note, scatter
from tracestudio.plugins.checking.ordering import (
    acquire,
    arrive,
    fence,
    meet,
    open_barriers,
    ordered_by_fences,
    release,
    stamp_parts,
)
from tracestudio.plugins.checking.roles import Role
from tracestudio.plugins.checking.shadow import PAGE_CELLS, PAGE_SHIFT, PLANES, find_page, touch_cells
from tracestudio.plugins.checking.state import FREE, State, place_in_cluster, shared_base, slot_of
from tracestudio.trace.chunk import active_addresses, count_bits
from tracestudio.trace.columns import LANES, AccessKind, RunFlag, Space

# Numba takes no flag enumerations.
_ATOMIC, _ACQUIRES, _RELEASES = int(Role.ATOMIC), int(Role.ACQUIRES), int(Role.RELEASES)
_FENCE, _BLOCK_SCOPE, _SIGNALS, _WAITS = int(Role.FENCE), int(Role.BLOCK_SCOPE), int(Role.SIGNALS), int(Role.WAITS)
_WARP_SYNC, _WARP_MEETING, _WHOLE_WARP = int(Role.WARP_SYNC), int(Role.WARP_MEETING), int(Role.WHOLE_WARP)
_ALIGNED, _BULK, _STRAY = int(Role.ALIGNED), int(Role.BULK), int(RunFlag.STRAY_LANES)
_ARRIVED, _OPENED, _ENDED = int(RunFlag.WARP_ARRIVED), int(RunFlag.BARRIER_OPENED), int(RunFlag.WARP_ENDED)
_READ_ONLY = int(Role.READ_ONLY)
CELLS_A_STEP = 2 * LANES * PLANES * PAGE_CELLS  # the most that one access can take from the pool


class Need(IntEnum):
    """Why the walk returns. After all but NOTHING it goes on where it was."""

    NOTHING = 0
    SLOTS = 1
    POOL = 2
    PAGES = 3


@inlined
def _thread(run: Any, lanes: int) -> int:
    """The first of a run's `lanes`."""
    lane = 0
    while lane < LANES - 1 and not lanes >> lane & 1:
        lane += 1
    return int64(run.warp) * LANES + lane


@inlined
def _check_local(written: Any, notes: Any, run: Any, access: Any, addresses: Any) -> None:
    """A load is at fault if its thread has written none of its bytes."""
    rank = 0
    for lane in range(LANES):
        if access.mask >> lane & 1:
            address, seen, rank = addresses[rank], 0, rank + 1
            if 0 <= address <= len(written) - access.size:
                for byte in range(address, address + access.size):
                    seen |= written[byte]
                    written[byte] |= (access.kind != AccessKind.LOAD) << lane
                if access.kind == AccessKind.LOAD and not seen >> lane & 1:
                    case = int64(access.instruction), _thread(run, 1 << lane), -1, 0, address
                    note(notes, Problem.UNINITIALIZED.value, Space.LOCAL.value, case)


@compiled
def _synchronise(
    launch: Any, block: Any, warp: Any, run: Any, instruction: int, role: int, published: Any, left: Any
) -> None:
    is_last = instruction == run.first + run.length - 1
    lanes = int64(run.taken if is_last else run.mask)
    if role & (_WARP_SYNC | _WARP_MEETING) and lanes:
        meet(launch, block, warp, lanes | run.detail * is_last, role & _WARP_SYNC != 0)
    if role & _FENCE and lanes:
        fence(launch, block, warp, lanes, role & _BLOCK_SCOPE != 0)
    for lane in range(LANES if launch.publishes and role & (_SIGNALS | _WAITS) else 0):
        if lanes >> lane & 1 and role & _SIGNALS:
            first = published[block.number * launch.warps_per_block]
            left[0] = max(left[0], release(block, warp, lane, published[run.warp], first))
        elif lanes >> lane & 1:
            acquire(block, warp, lane, left[0])


@compiled
def _exchange(
    launch: Any, block: Any, warp: Any, run: Any, mask: int, role: int, addresses: Any, published: Any, left: Any
) -> None:
    """The lanes of an atomic or volatile access learn, or leave, the time at their addresses."""
    rank, first = 0, published[block.number * launch.warps_per_block]
    for lane in range(LANES):
        if mask >> lane & 1:
            row, rank = scatter(addresses[rank] >> 2, len(left)), rank + 1
            if role & _ACQUIRES:
                acquire(block, warp, lane, left[row])
            if role & _RELEASES:
                left[row] = max(left[row], release(block, warp, lane, published[run.warp], first))


@compiled
def _judge(state: State, block: Any, warp: Any, run: Any, access: Any, offsets: Any) -> None:
    launch, addresses = state.launch[0], np.zeros(LANES, np.int64)
    active_addresses(access, offsets, addresses)
    for suspect in state.suspects[: state.touch[0].suspects]:
        earlier, lane, other = suspect.earlier, stamp_parts(launch, suspect.stamp)[2], -1
        if earlier:
            other = state.site_instructions[(earlier & (1 << launch.lane_shift) - 1) >> 1]
            as_one = state.roles[other] & state.roles[access.instruction] & _WHOLE_WARP
            if as_one and not (earlier ^ suspect.stamp) & launch.warp_bits:
                continue
            if launch.publishes and ordered_by_fences(launch, block, warp, state.published, earlier, lane):
                continue
        case = int64(access.instruction), _thread(run, 1 << lane), other, earlier, addresses[suspect.rank]
        note(state.notes, suspect.problem, int64(access.space), case)


@inlined
def _check_collective(notes: Any, block: Any, run: Any, role: int) -> None:
    last = int64(run.first) + run.length - 1
    if run.flags & _STRAY:
        note(notes, Problem.STRAY_LANE.value, 0, (last, _thread(run, run.detail), -1, int64(run.detail), 0))
    if role & _ALIGNED and run.taken and run.detail >> 8 == 0:
        barrier = run.detail & 15
        if block.first_arrival[barrier, 0] == 0:
            block.first_arrival[barrier, 0], block.first_arrival[barrier, 1] = last + 1, _thread(run, run.taken)
        elif block.first_arrival[barrier, 0] != last + 1:
            case = (
                last,
                _thread(run, run.taken),
                block.first_arrival[barrier, 0] - 1,
                block.first_arrival[barrier, 1],
                0,
            )
            note(notes, Problem.DIVERGENT_BARRIER.value, 0, case)


@compiled
def _safe_from_stores(runs: Any, accesses: Any, per_block: int) -> Any:
    """For each access, whether its block reaches a full barrier before it next writes to shared memory."""
    safe, row, quiet, later_block = np.zeros(len(accesses), np.bool_), len(accesses) - 1, False, -1
    for index in range(len(runs) - 1, -1, -1):
        run = runs[index]
        if not 0 <= run.warp - later_block * per_block < per_block:
            quiet, later_block = False, run.warp // per_block
        quiet |= run.flags & _OPENED != 0 and run.flags & _ARRIVED != 0 and run.detail >> 8 == 0
        while row >= 0 and accesses[row].run >= index:
            quiet &= accesses[row].space != Space.SHARED or accesses[row].kind == AccessKind.LOAD
            safe[row], row = quiet, row - 1
    return safe


@inlined
def _reads_only_settled(
    launch: Any, block: Any, usage: Any, access: Any, addresses: Any, count: int, pool: Any, pages: Any, shift: int
) -> bool:
    """Whether a shared load finds all that it reads written before the block's last full barrier."""
    first, apart, unsettled = addresses[0] >> shift, 0, False
    writers = pages[find_page(pages, usage, first >> PAGE_SHIFT)].writers
    origin, settled = block.number << launch.block_shift, np.uint64(block.settled << launch.time_shift)
    for step in range(max(1, access.size >> shift)):
        for rank in range(np.uint64(count)):
            cell = (addresses[rank] >> shift) + step
            writer, apart = pool[np.uint64(writers + (cell & PAGE_CELLS - 1))], apart | cell ^ first
            unsettled |= (writer == 0) | (np.uint64(writer - origin) >= settled)
    return not unsettled and apart >> PAGE_SHIFT == 0


@compiled
def walk(state: State, runs: Any, accesses: Any, offsets: Any, values: Any, values_of: int) -> int:
    """`values` are those of the accesses whose kinds are in the mask `values_of`. Return a `Need`."""
    launch, cursor, usage, touch = state.launch[0], state.cursor[0], state.usage[0], state.touch[0]
    roles, next_event, sites, cell_shifts = state.roles, state.next_event, state.sites, state.cell_shifts
    blocks, warps, pool, pages, suspects = state.blocks, state.warps, state.pool, state.pages, state.suspects
    published, left, notes, in_clusters = state.published, state.left, state.notes, len(state.cluster_blocks) > 1
    addresses, per_block = np.zeros(LANES + 1, np.int64), launch.warps_per_block
    safe = _safe_from_stores(runs, accesses, per_block)
    while cursor.run < len(runs):
        if 2 * (usage.pages + launch.pages_a_step) > len(pages):
            return Need.PAGES.value
        run = runs[cursor.run]
        place = int64(run.warp) - blocks[cursor.slot].number * per_block
        if not 0 <= place < per_block:
            place, slot = run.warp % per_block, slot_of(state, run.warp // per_block)
            if slot < 0:
                return Need.SLOTS.value
            cursor.slot = slot
        block, warp, end = blocks[cursor.slot], warps[cursor.slot * per_block + place], int64(run.first) + run.length
        event = next_event[max(cursor.instruction, run.first)]

        while cursor.access < len(accesses) and accesses[cursor.access].run == cursor.run:
            access = accesses[cursor.access]
            role, space, kind, site = roles[access.instruction], access.space, access.kind, sites[access.instruction]
            # A fence comes before its instruction's access, but a copy that signals its end does so after it.
            while event < min(end, access.instruction + (role & _SIGNALS == 0)):
                _synchronise(launch, block, warp, run, event, roles[event], published, left)
                cursor.instruction, event = event + 1, next_event[event + 1]
            if role & _READ_ONLY and space == Space.GLOBAL:
                cursor.access += 1
                cursor.value += count_bits(int64(access.mask)) * access.size * (values_of >> kind & 1)
                continue
            if usage.cells + CELLS_A_STEP > len(pool):
                return Need.POOL.value
            if 2 * (usage.pages + launch.pages_a_step) > len(pages):
                return Need.PAGES.value
            count = active_addresses(access, offsets, addresses)
            if space == Space.SHARED and in_clusters:
                if not place_in_cluster(state, cursor.slot, addresses, count):
                    return Need.SLOTS.value
            elif space == Space.SHARED:
                base = shared_base(cursor.slot)
                for rank in range(LANES):
                    addresses[rank] += base
            elif space == Space.LOCAL and launch.local_bytes:
                _check_local(state.written[cursor.slot * per_block + place], notes, run, access, addresses)
            has_values = values_of >> kind & 1
            touch.values = cursor.value if has_values and kind == AccessKind.STORE else -1
            cursor.access, cursor.value = cursor.access + 1, cursor.value + count * access.size * has_values
            if launch.publishes and role & (_ACQUIRES | _RELEASES):
                _exchange(launch, block, warp, run, int64(access.mask), role, addresses, published, left)
            # A load that no store can follow needs no place in the shadow memory.
            harmless = space == Space.SHARED and safe[cursor.access - 1] and not in_clusters and addresses[0] >= 0
            if harmless and _reads_only_settled(
                launch, block, usage, access, addresses, count, pool, pages, cell_shifts[space]
            ):
                continue
            if space <= Space.SHARED and cell_shifts[space] >= 0 and site >= 0:
                when = block.number << launch.block_shift | block.clock << launch.time_shift
                touch.stamp = when | place << launch.place_shift | site << 1 | role & _ATOMIC
                touch.mask, touch.count, touch.size, touch.shift = access.mask, count, access.size, cell_shifts[space]
                touch.lane_step = 0 if role & _BULK else 1 << launch.lane_shift
                if role & _BULK:
                    touch.stamp |= _thread(run, run.taken) % LANES << launch.lane_shift
                touch.is_load = kind == AccessKind.LOAD
                touch.must_be_set = space == Space.SHARED and kind != AccessKind.STORE
                touch_cells(launch, block, warp, usage, touch, addresses, pool, pages, values, suspects)
                if touch.suspects:
                    _judge(state, block, warp, run, access, offsets)

        while event < end:
            _synchronise(launch, block, warp, run, event, roles[event], published, left)
            event = next_event[event + 1]
        cursor.run, cursor.instruction = cursor.run + 1, 0
        if run.flags & _STRAY or roles[end - 1] & _ALIGNED:
            _check_collective(notes, block, run, roles[end - 1])
        if run.flags & _ARRIVED:
            arrive(launch, block, warp, place, run.detail & 15, run.detail >> 8 != 0, roles[end - 1])
        if run.flags & _ENDED:
            block.ended, block.live_warps = block.ended | 1 << place, block.live_warps - 1
        if run.flags & _OPENED:
            open_barriers(
                launch, block, warps, cursor.slot * per_block, run.detail & 15 if run.flags & _ARRIVED else -1
            )
        if block.live_warps == 0:
            block.number = FREE
    return Need.NOTHING.value
