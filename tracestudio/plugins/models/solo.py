"""The first half of the timing model: how each block would run if its warps waited only for their own results.

A warp issues in order. Each register holds the cycle at which it is ready and, in its low bits, the instruction that
made it, so that one `max` finds both how long a warp waits and what for.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled
from tracestudio.plugins.models import profile as column
from tracestudio.plugins.models.profile import COLUMNS, STALLS
from tracestudio.plugins.models.program import COPIES, COPY_GROUPS, Program
from tracestudio.plugins.models.requests import count_bits
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import AccessKind, RunFlag, Space
from tracestudio.trace.launch import Launch

_CAUSE_BITS = 22
_CAUSE = (1 << _CAUSE_BITS) - 1
_SHORTEST_SEGMENT_SHIFT = 10
_FINISHED_SEGMENTS = 4096
_BARRIERS = 16
_DONE, _NEEDS_ORDER, _NEEDS_SLOT, _IS_FULL = range(4)
_ARRIVED, _OPENED = int(RunFlag.WARP_ARRIVED), int(RunFlag.BARRIER_OPENED)
_ENDED, _SPLIT = int(RunFlag.WARP_ENDED), int(RunFlag.SPLIT)
_SHARED, _CONST, _LOAD, _STORE = int(Space.SHARED), int(Space.CONST), int(AccessKind.LOAD), int(AccessKind.STORE)

# Cycles that an H100 takes beyond those in `Device`, for each further wavefront, warp of a block, or DRAM access.
_CYCLES_PER_WAVEFRONT, _BARRIER_CYCLES_PER_WARP, _START_CYCLES_PER_WARP = 2, 2, 7
_SPLIT_SLOTS = 4  # issue slots for splitting a warp and joining it again
_SLOWEST_OF_SEVERAL = 0.07  # of the DRAM latency, for each doubling of the lines that a warp waits for
_WRITE_REQUESTS, _ATOMIC_REQUESTS = 2.0, 1.5  # what a store and an atomic take of L2, against a load

BLOCK = np.dtype([(name, "i8") for name in ("number", "live_warps", "shift", "end")] + [("arrivals", "i8", _BARRIERS)])
WARP = np.dtype(
    [
        (name, "i8")
        for name in (
            "time",
            "started",
            "barrier",
            "barrier_instruction",
            "misses",
            "misses_end",
            "last_issue",
            "held_by",
        )
    ]
)
# A block that has ended. Its segments are `1 << shift` cycles long, but for the last.
FINISHED = np.dtype([(name, "i8") for name in ("number", "shift", "end", "first_segment", "segments")])
# An instruction's issue, for looking at one block closely.
ISSUE = np.dtype([("cycle", "i8"), ("stall", "i8"), ("reason", "i8")])


class Constants(NamedTuple):
    warps_per_block: int
    start_cycles: int
    barrier_cycles: int
    divergence_cycles: int
    shared_latency: int
    l1_latency: int
    l2_latency: int
    dram_latency: int
    # Cycles of a resource for one of each.
    issue: float
    wavefront: float
    port_byte: float
    l2_byte: float
    l2_request: float
    dram_byte: float
    dram_burst: float
    atomic: float
    dispatch: float


@compiled
def _segment(block: Any, segments: NDArray[np.float64], slot: int, time: int) -> int:
    """The block's segment that holds `time`. Segments merge in pairs when it lies beyond the last."""
    count = segments.shape[1]
    while time >> block.shift >= count:
        block.shift += 1
        for index in range(1, count):
            for each in range(COLUMNS):
                segments[slot, index >> 1, each] += segments[slot, index, each]
                segments[slot, index, each] = 0
    return time >> block.shift


@compiled
def _spread(block: Any, segments: NDArray[np.float64], slot: int, target: int, start: int, end: int) -> None:
    for index in range(start >> block.shift, _segment(block, segments, slot, end) + 1):
        segments[slot, index, target] += max(min(end, index + 1 << block.shift) - max(start, index << block.shift), 0)


@compiled
def _walk(
    runs: Any,
    accesses: Any,
    outcomes: Any,
    constants: Constants,
    instructions: Any,
    order: NDArray[np.int32],
    lists: NDArray[np.int32],
    demands_before: NDArray[np.float64],
    blocks: Any,
    warps: Any,
    ready: NDArray[np.int64],
    segments: NDArray[np.float64],
    finished: Any,
    finished_segments: NDArray[np.float64],
    finished_warps: NDArray[np.int64],
    stalls: NDArray[np.int64],
    issues: Any,
    cursor: NDArray[np.int64],
) -> int:
    """Go on from `cursor`: the next run, access and issue, and the blocks and segments that have finished."""
    index, row, issued, done, done_segments = cursor[0], cursor[1], cursor[2], cursor[3], cursor[4]
    size, status, slot, first_warp = constants.warps_per_block, _DONE, 0, -(1 << 40)
    waits, busy_unit, detailed = np.zeros(16, np.int64), len(instructions), len(issues) > 0
    while index < len(runs):
        run = runs[index]
        first, length = np.int64(run.first), np.int64(run.length)
        head, tail = instructions[first], instructions[first + length - 1]
        if head.order_length != length:
            status = _NEEDS_ORDER
            break
        if done_segments + segments.shape[1] > len(finished_segments):
            status = _IS_FULL
            break
        if not 0 <= run.warp - first_warp < size:
            number, slot = run.warp // size, -1
            for other in range(len(blocks)):
                if blocks[other].live_warps and blocks[other].number == number:
                    slot = other
                    break
                slot = other if slot < 0 and not blocks[other].live_warps else slot
            if slot < 0:
                status = _NEEDS_SLOT
                break
            first_warp, block = number * size, blocks[slot]
            if not block.live_warps:
                block.number, block.live_warps, block.shift, block.end = number, size, _SHORTEST_SEGMENT_SHIFT, 0
                segments[slot] = 0
                segments[slot, 0, column.DISPATCH] = constants.dispatch
                segments[slot, 0, STALLS + column.ON_START] = constants.start_cycles * size
                for barrier in range(_BARRIERS):
                    block.arrivals[barrier] = 0
                for other in range(slot * size, slot * size + size):
                    warps[other].time, warps[other].started, warps[other].barrier = constants.start_cycles, 0, -1
        place = np.uint64(slot * size + run.warp - first_warp)
        block, warp = blocks[slot], warps[place]
        if not warp.started:
            warp.started, warp.misses_end, warp.last_issue, warp.held_by = 1, 0, 0, column.ON_START
            for register in range(ready.shape[1]):
                ready[place, register] = 0
        now = warp.time
        at = now >> block.shift
        if at >= segments.shape[1]:
            at = _segment(block, segments, slot, now)

        if tail.is_memory and not run.taken:
            tail.latency, tail.busy = 0, 0
        while row < len(accesses) and accesses[row].run == index:
            access, outcome = accesses[row], outcomes[row]
            row += 1
            step, on_chip = instructions[access.instruction], access.space == _SHARED or access.space == _CONST
            segments[slot, at, column.L1] += outcome.wavefronts * constants.wavefront
            latency = constants.shared_latency if on_chip else constants.l1_latency
            segments[slot, at, column.L1_BYTES] += 32 * outcome.sectors
            if outcome.l2_requests:
                moved, dram = 32.0 * outcome.l2_sectors, outcome.dram_read_bytes + outcome.dram_write_bytes
                weight = _WRITE_REQUESTS if access.kind == _STORE else 1.0 if access.kind == _LOAD else _ATOMIC_REQUESTS
                latency = constants.l2_latency
                if outcome.l2_hits < outcome.l2_sectors:
                    warp.misses = outcome.l2_requests + (warp.misses if now == warp.misses_end else 0)
                    warp.misses_end = now
                    latency = int(constants.dram_latency * (1 + _SLOWEST_OF_SEVERAL * np.log2(warp.misses)))
                segments[slot, at, column.PORT] += max(moved * constants.port_byte, outcome.l2_requests) * weight
                segments[slot, at, column.L2] += max(
                    moved * constants.l2_byte, outcome.l2_requests * constants.l2_request * weight
                )
                segments[slot, at, column.DRAM] += max(
                    dram * constants.dram_byte, outcome.dram_bursts * constants.dram_burst
                )
                segments[slot, at, column.ATOMIC] += outcome.serial_atomics * constants.atomic
                segments[slot, at, column.L2_BYTES] += moved
                segments[slot, at, column.DRAM_BYTES] += dram
            if not (on_chip and step.write == COPIES):  # a copy takes the time of its global side
                step.latency = latency + _CYCLES_PER_WAVEFRONT * (outcome.wavefronts - 1)
                step.reason = column.ON_SHARED if on_chip else column.ON_GLOBAL
                step.busy = outcome.wavefronts

        began, issuing = now, 0
        for position in range(head.order_start, head.order_start + length):
            pc = np.uint64(order[np.uint64(position)])
            step = instructions[pc]
            latest = max(
                ready[place, np.uint32(step.read0)],
                ready[place, np.uint32(step.read1)],
                ready[place, np.uint32(step.read2)],
            )
            if step.unusual:
                for listed in range(step.list_start, step.list_start + step.listed_reads):
                    latest = max(latest, ready[place, lists[listed]])
                for group in range(COPY_GROUPS * step.commits, 0, -1):
                    ready[place, COPIES + group] = ready[place, COPIES + group - 1]
            wait = reason = 0
            if step.slots:  # else it is no machine instruction, and only passes its operands' times on
                latest = max(latest, ready[place, np.uint32(step.unit)])
                wait = (latest >> _CAUSE_BITS) - now
                if wait > 0:
                    cause = latest & _CAUSE
                    reason = column.ON_UNIT if cause == busy_unit else instructions[cause].reason
                    stalls[cause] += wait
                    waits[reason] += wait
                    now += wait
                ready[place, np.uint32(step.unit)] = now + step.busy << _CAUSE_BITS | busy_unit
                latest = now + step.latency << _CAUSE_BITS | np.int64(pc)
            ready[place, np.uint32(step.write)] = latest
            if step.unusual:
                for listed in range(step.listed_writes):
                    ready[place, lists[step.list_start + step.listed_reads + listed]] = latest
            if detailed:
                issue = issues[issued + np.int64(pc) - first]
                held = now - warp.last_issue - max(wait, 0)  # by a branch, a barrier or the block's start
                issue.cycle, issue.stall, issue.reason = (
                    now,
                    now - warp.last_issue,
                    warp.held_by if held > max(wait, 0) else reason,
                )
                warp.last_issue = now + step.slots
            now += step.slots
            issuing += step.slots
        issued += length
        if tail.taken_cycles and not run.flags & _ENDED:
            wait = max((ready[place, tail.guard] >> _CAUSE_BITS) + tail.guard_cycles - now, 0) if tail.guard else 0
            wait += tail.taken_cycles if run.taken else tail.taken_cycles // 2
            wait += constants.divergence_cycles if run.flags & _SPLIT else 0
            segments[slot, at, column.ISSUE] += constants.issue * (
                (run.taken != 0) + _SPLIT_SLOTS * (run.flags & _SPLIT != 0)
            )
            stalls[first + length - 1] += wait
            waits[column.ON_BRANCH] += wait
            now += wait
        warp.time, warp.held_by = now, column.ON_BARRIER if tail.waits_at_barrier else column.ON_BRANCH

        for each in range(column.L1 + 1):
            segments[slot, at, each] += demands_before[first + length, each] - demands_before[first, each]
        segments[slot, at, column.INSTRUCTIONS] += length
        segments[slot, at, column.LANE_COUNT] += length * count_bits(np.int64(run.mask))
        segments[slot, at, STALLS + column.ISSUING] += issuing
        if now - began > issuing:
            for each in range(1, column.ON_UNIT + 1):
                segments[slot, at, STALLS + each] += waits[each]
                waits[each] = 0
        index += 1
        if not run.flags & (_ARRIVED | _OPENED | _ENDED):
            continue

        barrier = run.detail & _BARRIERS - 1
        if run.flags & _ARRIVED:
            block.arrivals[barrier] = max(block.arrivals[barrier], now)
            if tail.waits_at_barrier:
                warp.barrier, warp.barrier_instruction = barrier, first + length - 1
        if run.flags & _OPENED:
            opening = max(block.arrivals[barrier], now) + constants.barrier_cycles
            for other in range(slot * size, slot * size + size):
                waiter = warps[other]
                if waiter.barrier == barrier or (waiter.barrier >= 0 and run.flags & _ENDED):
                    end = max(opening, waiter.time)
                    if waiter.time >> block.shift == end >> block.shift < segments.shape[1]:
                        segments[slot, end >> block.shift, STALLS + column.ON_BARRIER] += end - waiter.time
                    else:
                        _segment(block, segments, slot, end)
                        _spread(block, segments, slot, STALLS + column.ON_BARRIER, waiter.time, end)
                    stalls[waiter.barrier_instruction] += end - waiter.time
                    waiter.time, waiter.barrier = end, -1
        if run.flags & _ENDED:
            block.live_warps -= 1
            if not block.live_warps:
                done_segments = _finish(
                    slot, blocks, warps, segments, finished, finished_segments, finished_warps, done, done_segments
                )
                done, first_warp = done + 1, -(1 << 40)
    cursor[0], cursor[1], cursor[2], cursor[3], cursor[4] = index, row, issued, done, done_segments
    return status


@compiled
def _finish(
    slot: int,
    blocks: Any,
    warps: Any,
    segments: NDArray[np.float64],
    finished: Any,
    finished_segments: NDArray[np.float64],
    finished_warps: NDArray[np.int64],
    done: int,
    done_segments: int,
) -> int:
    """Make a block the next finished one, and return the new number of finished segments."""
    block, size, record = blocks[slot], finished_warps.shape[1], finished[done]
    for place in range(size):
        finished_warps[done, place] = time = warps[slot * size + place].time
        block.end = max(block.end, time + 1)
        _spread(block, segments, slot, np.int64(column.WARP_CYCLES), time - time, time)
    block.live_warps, count = 0, _segment(block, segments, slot, block.end - 1) + 1
    record.number, record.shift, record.end = block.number, block.shift, block.end
    record.first_segment, record.segments = done_segments, count
    for index in range(count):
        for each in range(COLUMNS):
            finished_segments[done_segments + index, each] = segments[slot, index, each]
    return done_segments + count


def _constants(launch: Launch) -> Constants:
    device, warps = launch.device, launch.warps_per_block
    return Constants(
        warps,
        device.block_latency + _START_CYCLES_PER_WARP * warps,
        max(device.barrier_latency + _BARRIER_CYCLES_PER_WARP * (warps - 1), 0),
        device.divergence_latency,
        device.shared_latency,
        device.l1_latency,
        device.l2_latency,
        device.dram_latency,
        1 / device.schedulers_per_sm,
        1 / device.l1_wavefronts,
        1 / device.sm_bytes_per_cycle,
        1 / device.l2_bytes_per_cycle,
        1 / device.l2_requests_per_cycle,
        1 / (device.dram_bytes_per_cycle * device.dram_efficiency),
        1 / device.dram_bursts_per_cycle,
        1 / device.atomics_per_cycle,
        1 / device.blocks_per_cycle,
    )


class Solo:
    """Hands the blocks that have ended to `deliver`: their `FINISHED` records, segments, and warps' end times."""

    def __init__(
        self, launch: Launch, program: Program, segments: int, deliver: Callable[[Any, Any, Any], None]
    ) -> None:
        self.program, self.deliver, self.constants = program, deliver, _constants(launch)
        self.instructions = program.instructions.copy()
        self.stalls = np.zeros(len(self.instructions) + 1, np.int64)
        self._most_open = launch.device.sm_count * launch.device.resident_blocks_per_sm(32 * launch.warps_per_block, 0)
        self._order, self._order_starts = np.zeros(0, np.int32), dict[tuple[int, int], int]()
        size = launch.warps_per_block
        self._open: list[NDArray[Any]] = [
            np.zeros(1, BLOCK),
            np.zeros(size, WARP),
            np.zeros((size, program.register_count), np.int64),
            np.zeros((1, segments, COLUMNS)),
        ]
        self._finished = (
            np.empty(_FINISHED_SEGMENTS, FINISHED),
            np.empty((_FINISHED_SEGMENTS, COLUMNS)),
            np.empty((_FINISHED_SEGMENTS, size), np.int64),
        )
        self._cursor = np.zeros(5, np.int64)

    def consume(self, chunk: Chunk, outcomes: NDArray[np.void], issues: NDArray[np.void] | None = None) -> None:
        """If given, `issues` receives an `ISSUE` for each of the chunk's instructions."""
        program, self._cursor[:3] = self.program, 0
        issues = np.zeros(0, ISSUE) if issues is None else issues
        while status := _walk(
            *(chunk.runs, chunk.accesses, outcomes, self.constants),
            *(self.instructions, self._order, program.lists, program.demands_before),
            *self._open,
            *self._finished,
            *(self.stalls, issues, self._cursor),
        ):
            if status == _NEEDS_ORDER:
                run = chunk.runs[self._cursor[0]]
                self._choose_order(int(run["first"]), int(run["length"]))
            elif status == _IS_FULL:
                self._hand_over()
            elif len(self._open[0]) < self._most_open:
                self._open = [np.concatenate([array, np.zeros_like(array)]) for array in self._open]
            else:  # a trace that does not mark where warps end
                self._end_open_blocks()

    def close(self) -> None:
        """A fault or a cancel leaves blocks that never ended."""
        self._end_open_blocks()
        self._hand_over()

    def _choose_order(self, first: int, length: int) -> None:
        if (first, length) not in self._order_starts:
            self._order_starts[first, length] = len(self._order)
            self._order = np.concatenate([self._order, np.array(self.program.order(first, length), np.int32)])
        head = self.instructions[first]
        head["order_start"], head["order_length"] = self._order_starts[first, length], length

    def _end_open_blocks(self) -> None:
        blocks, warps, _, segments = self._open
        for slot in np.flatnonzero(blocks["live_warps"]).tolist():
            self._hand_over()
            self._cursor[3:] = 1, _finish(slot, blocks, warps, segments, *self._finished, 0, 0)

    def _hand_over(self) -> None:
        records, segments, warps = self._finished
        self.deliver(records[: self._cursor[3]], segments, warps)
        self._cursor[3:] = 0
