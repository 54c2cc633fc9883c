"""The first half of the timing model: how each block would run if its warps waited only for their own results."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, inlined, int64, uint64
from tracestudio.plugins.models import profile as column
from tracestudio.plugins.models.issuing import ISSUE, Constants, book_access, constants_of, follow_branch, issue_run
from tracestudio.plugins.models.profile import COLUMNS, STALLS
from tracestudio.plugins.models.program import Program
from tracestudio.trace.chunk import Chunk, count_bits
from tracestudio.trace.columns import RunFlag
from tracestudio.trace.launch import Launch

_SHORTEST_SEGMENT_SHIFT = 10
_FINISHED_SEGMENTS = 4096
_BARRIERS = 16
_DONE, _NEEDS_ORDER, _NEEDS_SLOT, _IS_FULL = range(4)
_ARRIVED, _OPENED = int(RunFlag.WARP_ARRIVED), int(RunFlag.BARRIER_OPENED)
_ENDED = int(RunFlag.WARP_ENDED)

_SEGMENT = np.dtype([("of", "f8", COLUMNS)])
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
            "missed_at",
            "last_issue",
            "held_by",
        )
    ]
)
# A block that has ended. Its segments are `1 << shift` cycles long, but for the last.
FINISHED = np.dtype([(name, "i8") for name in ("number", "shift", "end", "first_segment", "segments")])


@inlined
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


@inlined
def _spread(block: Any, segments: NDArray[np.float64], slot: int, target: int, start: int, end: int) -> None:
    last = _segment(block, segments, slot, end)
    for index in range(start >> block.shift, last + 1):
        segments[slot, index, target] += max(min(end, index + 1 << block.shift) - max(start, index << block.shift), 0)


@inlined
def _find_block(number: int, blocks: Any, warps: Any, segments: NDArray[np.float64], constants: Constants) -> int:
    """A block's slot among the open ones, which it gets now if it has none. -1 if all are taken."""
    slot, size = -1, constants.warps_per_block
    for other in range(len(blocks)):
        if not blocks[other].live_warps:
            slot = other
        elif blocks[other].number == number:
            return other
    if slot >= 0:
        block = blocks[slot]
        block.number, block.live_warps, block.shift, block.end = number, size, _SHORTEST_SEGMENT_SHIFT, 0
        segments[slot] = 0
        segments[slot, 0, column.DISPATCH] = constants.dispatch
        segments[slot, 0, STALLS + column.ON_START] = constants.start_cycles * size
        for barrier in range(_BARRIERS):
            block.arrivals[barrier] = 0
        for other in range(slot * size, slot * size + size):
            warps[other].time, warps[other].started, warps[other].barrier = constants.start_cycles, 0, -1
    return slot


@inlined
def _open_barrier(
    run: Any, now: int, slot: int, block: Any, warps: Any, segments: Any, constants: Constants, stalls: Any
) -> None:
    """The last arrival opens its barrier. A warp's exit opens whichever the others wait at."""
    barrier, size = run.detail & _BARRIERS - 1, constants.warps_per_block
    opening = max(block.arrivals[barrier], now) + constants.barrier_cycles
    for other in range(slot * size, slot * size + size):
        waiter = warps[other]
        if waiter.barrier == barrier or (waiter.barrier >= 0 and run.flags & _ENDED):
            end = max(opening, waiter.time)
            if waiter.time >> block.shift == end >> block.shift < segments.shape[1]:
                segments[slot, end >> block.shift, STALLS + column.ON_BARRIER] += end - waiter.time
            else:
                _spread(block, segments, slot, int64(STALLS + column.ON_BARRIER), waiter.time, end)
            stalls[waiter.barrier_instruction] += end - waiter.time
            waiter.time, waiter.barrier = end, -1


@inlined
def _last_of_stretch(runs: Any, index: int, straight: int) -> int:
    """A guard or a shuffle ends a run, but ptxas moves code past it. So runs that fill straight code count as one."""
    start, last = runs[index], index
    length = int64(start.length)
    while length < straight and last + 1 < len(runs) and not runs[last].flags & (_ARRIVED | _OPENED | _ENDED):
        run = runs[last + 1]
        if run.warp != start.warp or run.mask != start.mask or run.first != start.first + length:
            break
        last, length = last + 1, length + run.length
    return last if length == straight else index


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
    as_records = segments.reshape(-1).view(_SEGMENT)  # unlike slices, records need no counting of references
    while index < len(runs):
        first = int64(runs[index].first)
        head = instructions[first]
        last = _last_of_stretch(runs, index, head.straight)
        run = runs[last]
        length = int64(run.first) + run.length - first
        tail = instructions[first + length - 1]
        if head.order_length != length:
            head.order_start, head.other_start = head.other_start, head.order_start
            head.order_length, head.other_length = head.other_length, head.order_length
        if head.order_length != length:
            status, head.order_length = _NEEDS_ORDER, length
            break
        if done_segments + segments.shape[1] > len(finished_segments):
            status = _IS_FULL
            break
        if not 0 <= run.warp - first_warp < size:
            slot = _find_block(run.warp // size, blocks, warps, segments, constants)
            if slot < 0:
                status = _NEEDS_SLOT
                break
            first_warp = blocks[slot].number * size
        place = uint64(slot * size + run.warp - first_warp)
        block, warp = blocks[slot], warps[place]
        if not warp.started:
            warp.started, warp.missed_at, warp.last_issue, warp.held_by = 1, -1, 0, column.ON_START
            for register in range(ready.shape[1]):
                ready[place, register] = 0
        at = warp.time >> block.shift
        if at >= segments.shape[1]:
            at = _segment(block, segments, slot, warp.time)
        sums = as_records[slot * segments.shape[1] + at]

        for part in range(index, last + 1):
            guarded = instructions[int64(runs[part].first) + runs[part].length - 1]
            if guarded.is_memory and not runs[part].taken:
                guarded.latency, guarded.busy = 0, 0
        previous = -1
        while row < len(accesses) and accesses[row].run <= last:
            pc = int64(accesses[row].instruction)
            book_access(accesses[row], outcomes[row], instructions[pc], pc == previous, warp, constants, sums)
            row, previous = row + 1, pc
        issue_run(head, instructions, order, lists, warp, ready, place, sums, stalls, issues, issued - first)
        if tail.taken_cycles and not run.flags & _ENDED:
            stalls[first + length - 1] += follow_branch(run, tail, warp, ready[place, tail.guard], constants, sums)
        warp.held_by = column.ON_BARRIER if tail.waits_at_barrier else column.ON_BRANCH
        for each in range(column.L1 + 1):
            sums.of[each] += demands_before[first + length, each] - demands_before[first, each]
        sums.of[column.INSTRUCTIONS] += length
        sums.of[column.LANE_COUNT] += length * count_bits(int64(run.mask))
        index, issued = last + 1, issued + length

        if run.flags & _ARRIVED:
            barrier = run.detail & _BARRIERS - 1
            block.arrivals[barrier] = max(block.arrivals[barrier], warp.time)
            if tail.waits_at_barrier:
                warp.barrier, warp.barrier_instruction = barrier, first + length - 1
        if run.flags & _OPENED:
            _open_barrier(run, warp.time, slot, block, warps, segments, constants, stalls)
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
        _spread(block, segments, slot, int64(column.WARP_CYCLES), int64(0), time)
    block.live_warps, count = 0, _segment(block, segments, slot, block.end - 1) + 1
    record.number, record.shift, record.end = block.number, block.shift, block.end
    record.first_segment, record.segments = done_segments, count
    for index in range(count):
        for each in range(COLUMNS):
            finished_segments[done_segments + index, each] = segments[slot, index, each]
    return done_segments + count


class Solo:
    """Hands the blocks that have ended to `deliver`: their `FINISHED` records, segments, and warps' end times."""

    def __init__(
        self, launch: Launch, program: Program, segments: int, deliver: Callable[[Any, Any, Any], None]
    ) -> None:
        self.program, self.deliver, self.constants = program, deliver, constants_of(launch)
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
        given = chunk.runs, chunk.accesses, outcomes, self.constants, self.instructions
        while True:
            state: Any = *self._open, *self._finished, self.stalls, issues, self._cursor
            status = _walk(*given, self._order, program.lists, program.demands_before, *state)
            if status == _DONE:
                return
            if status == _NEEDS_ORDER:
                self._choose_order(int(chunk.runs["first"][self._cursor[0]]))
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

    def _choose_order(self, first: int) -> None:
        head = self.instructions[first]
        length = int(head["order_length"])
        if (first, length) not in self._order_starts:
            self._order_starts[first, length] = len(self._order)
            self._order = np.concatenate([self._order, np.array(self.program.order(first, length), np.int32)])
        head["order_start"] = self._order_starts[first, length]

    def _end_open_blocks(self) -> None:
        blocks, warps, _, segments = self._open
        for slot in np.flatnonzero(blocks["live_warps"]).tolist():
            self._hand_over()
            self._cursor[3:] = 1, _finish(slot, blocks, warps, segments, *self._finished, 0, 0)

    def _hand_over(self) -> None:
        records, segments, warps = self._finished
        self.deliver(records[: self._cursor[3]], segments, warps)
        self._cursor[3:] = 0
