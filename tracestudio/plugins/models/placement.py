"""The second half of the timing model: blocks take turns on the SMs, and slow each other down.

A block follows its profile at a pace that depends on what all resident blocks ask for. Two clocks run. In the common
one, each block is slowed only by the load on its own SM; the real one stretches that by the load on L2 and DRAM. So an
event on one SM changes nothing on the others.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled
from tracestudio.plugins.models import profile as column
from tracestudio.plugins.models.profile import BUSY_SMS, COLUMNS, STALLS
from tracestudio.plugins.models.solo import FINISHED
from tracestudio.trace.launch import Launch

MOST_BLOCK_ROWS, MOST_WARP_ROWS = 1 << 20, 1 << 23
BINS = 1024
WARP_END_SCALE = 65535
_FIRST_BIN_CYCLES = 8.0
_STAGGER = 0.15  # how much longer the last block of an SM's first wave takes than the first
_SENIORITY = 0.8  # schedulers prefer older warps: how much more the youngest block is slowed, and the oldest less
# A load of L slows work by (1 + L^n)^(1/n): the lower n, the sooner queues form short of the limit.
_SM_SHARPNESS, _MEMORY_SHARPNESS = 3, 2.5
_BLOCK = np.dtype(
    [(name, "i8") for name in ("number", "shift", "end", "segment", "segments")]
    + [(name, "f8") for name in ("left", "pace", "scale")]  # solo cycles left of its segment, and their rate
)
_SM = np.dtype([("updated", "f8"), ("next_slot", "i8")])
_STATE = np.dtype(
    [(name, "f8") for name in ("common_time", "time", "bin_cycles", "stagger")]
    + [(name, "i8") for name in ("placed", "resident", "schedulers", "stride")]
)


@compiled
def _set_paces(state: Any, sm: int, blocks: Any, rates: NDArray[np.float64], loads: NDArray[np.float64]) -> None:
    """Slow an SM's blocks down for its busiest resource, each in proportion to its own mean use of that."""
    warps = max(loads[sm, column.WARP_CYCLES], 1.0)
    on_fullest = math.ceil(warps / state.schedulers - 0.25) if warps > state.schedulers else 1
    load, competing, busiest = 0.0, 0.0, 0
    for each in range(column.SM_RESOURCES):
        used, users = loads[sm, each], warps
        if each < column.SCHEDULER_RESOURCES:
            used, users = used * max(on_fullest * state.schedulers / warps, 1.0), on_fullest
        competing = max(competing, used - used / users)  # a warp does not queue behind itself
        if used > load:
            load, busiest = used, each
    slowdown = max(load, (1 + competing**_SM_SHARPNESS) ** (1 / _SM_SHARPNESS))
    uses = squares = served = 1e-100
    oldest, youngest = 1 << 62, 0
    for slot in range(blocks.shape[1]):
        if blocks[sm, slot].segments:
            oldest, youngest = min(oldest, blocks[sm, slot].number), max(youngest, blocks[sm, slot].number)
            use = rates[sm, slot, blocks[sm, slot].segment, busiest]
            uses, squares = uses + use, squares + use * rates[sm, slot, -1, busiest]
    for slot in range(blocks.shape[1]):
        if blocks[sm, slot].segments:
            use = rates[sm, slot, blocks[sm, slot].segment, busiest]
            youth = (2 * blocks[sm, slot].number - oldest - youngest) / max(youngest - oldest, 1)
            share = (1 + _SENIORITY * youth) * rates[sm, slot, -1, busiest] * uses / squares
            blocks[sm, slot].pace = 1 / (1 + (slowdown - 1) * share)
            served += use * blocks[sm, slot].pace
    if served * load > uses:
        for slot in range(blocks.shape[1]):
            blocks[sm, slot].pace *= uses / (served * load)


@compiled
def _publish(
    state: Any, sm: int, sms: Any, blocks: Any, rates: Any, shares: Any, total: Any, due: Any, first: Any
) -> None:
    """Renew an SM's part in the totals, and the time of its next event."""
    for each in range(COLUMNS + 1):
        total[each] -= shares[sm, each]
        shares[sm, each] = 0
    soonest, warps = np.inf, 0.0
    for slot in range(blocks.shape[1]):
        block = blocks[sm, slot]
        if block.segments:
            segment, pace = block.segment, block.pace
            for each in range(COLUMNS):
                shares[sm, each] += rates[sm, slot, segment, each] * pace
            warps += rates[sm, slot, segment, column.WARP_CYCLES]
            if block.left < soonest * pace:
                soonest, sms[sm].next_slot = block.left / pace, slot
    shares[sm, column.WARP_CYCLES], shares[sm, BUSY_SMS] = warps, soonest < np.inf
    for each in range(COLUMNS + 1):
        total[each] += shares[sm, each]
    due[sm] = state.common_time + max(soonest, 0.0)
    node = len(due) + sm >> 1  # `first` is a tournament among the SMs
    while node:
        left, right = first[2 * node], first[2 * node + 1]
        first[node] = left if due[left] <= due[right] else right
        node >>= 1


@compiled
def _pass_time(state: Any, until: float, total: NDArray[np.float64], counters: NDArray[np.float64]) -> None:
    memory = max(total[column.L2], total[column.DRAM], 0.0)  # running sums can round to below zero
    stretch = max(
        (1 + memory**_MEMORY_SHARPNESS) ** (1 / _MEMORY_SHARPNESS), total[column.ATOMIC], total[column.DISPATCH]
    )
    end = state.time + (until - state.common_time) * stretch
    state.common_time = until
    while end >= BINS * state.bin_cycles:
        state.bin_cycles *= 2
        for index in range(1, BINS):
            for each in range(COLUMNS + 1):
                counters[index >> 1, each] += counters[index, each]
                counters[index, each] = 0
    warps, accounted = total[column.WARP_CYCLES], 0.0
    for each in range(STALLS, COLUMNS):
        accounted += total[each]
    for index in range(int(state.time / state.bin_cycles), int(end / state.bin_cycles) + 1):
        real = min(end, (index + 1) * state.bin_cycles) - max(state.time, index * state.bin_cycles)
        common = real / stretch
        for each in range(COLUMNS + 1):
            counters[index, each] += total[each] * (real if each == column.WARP_CYCLES or each == BUSY_SMS else common)
        counters[index, STALLS + column.ON_UNIT] += max(warps - accounted, 0.0) * common
        reason = column.ON_START if stretch == total[column.DISPATCH] else column.ON_BANDWIDTH
        counters[index, STALLS + reason] += warps * (real - common)
    state.time = end


@compiled
def _place(
    finished: Any,
    finished_segments: NDArray[np.float64],
    drain: bool,
    states: Any,
    sms: Any,
    blocks: Any,
    rates: NDArray[np.float64],
    loads: NDArray[np.float64],
    shares: NDArray[np.float64],
    total: NDArray[np.float64],
    due: NDArray[np.float64],
    first: NDArray[np.int64],
    counters: NDArray[np.float64],
    block_sm: NDArray[np.int16],
    block_slot: NDArray[np.int16],
    block_times: NDArray[np.float64],
) -> None:
    """Start each of the `finished` blocks as soon as an SM has room. With `drain`, then run until all have ended."""
    state, index, capacity = states[0], 0, blocks.shape[0] * blocks.shape[1]
    while index < len(finished) or (drain and state.resident):
        if state.placed < capacity and index < len(finished):
            sm, slot = state.placed % len(sms), state.placed // len(sms)
        else:
            sm = first[1]
            slot = sms[sm].next_slot
            if due[sm] > state.common_time:
                _pass_time(state, due[sm], total, counters)
        record, block = sms[sm], blocks[sm, slot]
        for other in range(blocks.shape[1]):
            blocks[sm, other].left -= (state.common_time - record.updated) * blocks[sm, other].pace
        record.updated = state.common_time
        if block.segments:
            for each in range(COLUMNS):
                loads[sm, each] -= rates[sm, slot, block.segment, each]
            block.segment += 1
            if block.segment == block.segments:
                block.segments, state.resident = 0, state.resident - 1
                if block.number % state.stride == 0:
                    block_times[1, block.number // state.stride] = state.time
        if not block.segments and index < len(finished):
            new = finished[index]
            block.number, block.shift, block.end, block.segment, block.segments = (
                new.number,
                new.shift,
                new.end,
                0,
                new.segments,
            )
            # Older blocks have priority, so a first wave ends slot by slot, and the next one spreads over the SMs.
            block.scale = 1 + state.stagger * (slot - (blocks.shape[1] - 1) / 2) * (state.placed < capacity)
            index, state.placed, state.resident = index + 1, state.placed + 1, state.resident + 1
            for each in range(column.SM_RESOURCES):  # a last row holds the means
                rates[sm, slot, -1, each] = 0
            for segment in range(new.segments):
                source = finished_segments[new.first_segment + segment]
                per_cycle = 1 / min(new.end - (segment << new.shift), 1 << new.shift)
                pace = per_cycle / block.scale
                # A run's waits are booked where it starts, so they are scaled to the warps that are there.
                booked = 0.0
                for each in range(STALLS, COLUMNS):
                    booked += source[each]
                to_warps = source[column.WARP_CYCLES] / booked if booked else 0.0
                for each in range(COLUMNS):
                    rates[sm, slot, segment, each] = source[each] * (per_cycle * to_warps if each >= STALLS else pace)
                rates[sm, slot, segment, column.WARP_CYCLES] = source[column.WARP_CYCLES] * per_cycle
                for each in range(column.SM_RESOURCES):
                    rates[sm, slot, -1, each] += source[each] / new.end
                if not booked:
                    rates[sm, slot, segment, STALLS + column.ON_GLOBAL] = source[column.WARP_CYCLES] * per_cycle
            if new.number % state.stride == 0:
                row = new.number // state.stride
                block_sm[row], block_slot[row], block_times[0, row] = sm, slot, state.time
        if block.segments:
            for each in range(COLUMNS):
                loads[sm, each] += rates[sm, slot, block.segment, each]
            block.left = block.scale * min(block.end - (block.segment << block.shift), 1 << block.shift)
        _set_paces(state, sm, blocks, rates, loads)
        _publish(state, sm, sms, blocks, rates, shares, total, due, first)


class Placement:
    def __init__(self, launch: Launch, blocks_per_sm: int, segments: int) -> None:
        count, device = math.prod(launch.grid), launch.device
        sms = min(device.sm_count, count)
        slots, leaves = min(blocks_per_sm, -(-count // sms)), 1 << sms.bit_length()
        self.stride = -(-count // MOST_BLOCK_ROWS)
        rows = -(-count // self.stride)
        stagger = _STAGGER / slots * (count > sms * slots)
        self._state = np.array(
            [(0, 0, _FIRST_BIN_CYCLES, stagger, 0, 0, device.schedulers_per_sm, self.stride)], _STATE
        )
        loads, first = np.zeros((sms, COLUMNS + 1)), np.full(2 * leaves, leaves - 1)
        first[leaves:] = np.arange(leaves)
        self._counters = np.zeros((BINS, COLUMNS + 1))
        self.block_sm, self.block_slot = np.full(rows, -1, np.int16), np.zeros(rows, np.int16)
        self.block_times = np.zeros((2, rows))
        self.warp_end = np.zeros((rows * (launch.warps <= MOST_WARP_ROWS), launch.warps_per_block), np.uint16)
        self._arrays = (
            *(
                self._state,
                np.zeros(sms, _SM),
                np.zeros((sms, slots), _BLOCK),
                np.empty((sms, slots, segments + 1, COLUMNS)),
            ),
            *(loads, np.zeros_like(loads), np.zeros(COLUMNS + 1), np.full(leaves, np.inf), first, self._counters),
            *(self.block_sm, self.block_slot, self.block_times),
        )

    def add(self, finished: NDArray[np.void], segments: NDArray[np.float64], warp_ends: NDArray[np.int64]) -> None:
        _place(finished, segments, False, *self._arrays)
        if len(self.warp_end):
            kept = np.flatnonzero(finished["number"] % self.stride == 0)
            shares = warp_ends[kept] * WARP_END_SCALE // np.maximum(finished["end"][kept, None] - 1, 1)
            self.warp_end[finished["number"][kept] // self.stride] = shares

    def drain(self) -> float:
        """Return the cycle at which the last block ends."""
        _place(np.zeros(0, FINISHED), np.zeros((0, COLUMNS)), True, *self._arrays)
        return float(self._state["time"][0])

    def counters(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The edges of the bins of time, and the sums of the columns in each."""
        width, end = float(self._state["bin_cycles"][0]), float(self._state["time"][0])
        count = math.ceil(end / width)
        return np.minimum(np.arange(count + 1) * width, end), np.maximum(self._counters[:count], 0)
