"""Give each run a time within its block, as if the block's warps ran side by side and met at barriers.

An instruction takes one *step*. The engine runs one warp after another, so a trace's own order says nothing
about what overlaps.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.errors import Error
from tracestudio.jit import compiled
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import RunFlag
from tracestudio.trace.launch import Launch

MAX_BLOCKS = 1 << 24
_ARRIVED, _OPENED, _ENDED = int(RunFlag.WARP_ARRIVED), int(RunFlag.BARRIER_OPENED), int(RunFlag.WARP_ENDED)
# A warp's state. BARRIER is 0, or 1 + the barrier at which it waits; STOPPED is when its last run ended.
_CLOCK, _STOPPED, _BARRIER, _LIVE = range(4)
_NOBODY = np.zeros((0, 5))

Reals = NDArray[np.float64]


@dataclass
class Runs:
    """Runs with their times, which count from their block's start."""

    records: NDArray[np.void]  # columns.RUN
    blocks: NDArray[np.uint32]
    positions: NDArray[np.int64]
    begins: Reals
    ends: Reals
    waits: Reals  # at a barrier, just before the run

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: Any) -> Runs:
        return Runs(*(getattr(self, column.name).take(rows) for column in fields(self)))

    @staticmethod
    def joined(parts: list[Runs]) -> Runs:
        return Runs(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(Runs)))


@compiled
def _pace(runs: Any, blocking: Any, state: Reals, first_warp: int, block_warps: int) -> Reals:
    times = np.empty((3, len(runs)))
    for row in range(len(runs)):
        run = runs[row]
        warp, after = run.warp - first_warp, run.first + run.length
        begin = state[warp, _CLOCK]
        end = begin + run.length
        times[0, row], times[1, row], times[2, row] = begin, end, begin - state[warp, _STOPPED]
        state[warp, _CLOCK] = state[warp, _STOPPED] = end
        state[warp, _LIVE] = not run.flags & _ENDED
        barrier = 1 + (run.detail & 255)
        state[warp, _BARRIER] = barrier if run.flags & _ARRIVED and blocking[after - 1] else 0
        if run.flags & _OPENED:
            leader = warp - warp % block_warps
            for releasing in range(2):
                for other in range(leader, leader + block_warps):
                    if state[other, _BARRIER] == barrier or (state[other, _BARRIER] and run.flags & _ENDED):
                        end = max(end, state[other, _CLOCK])
                        if releasing:
                            state[other, _CLOCK], state[other, _BARRIER] = end, 0
    return times


@compiled
def _latest(ends: Reals, blocks: Any, spans: Reals) -> None:
    for row in range(len(blocks)):
        spans[blocks[row]] = max(spans[blocks[row]], ends[row])


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """With room for `length` entries on its last axis."""
    if array.shape[-1] >= length:
        return array
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, length)])


class Pacing:
    """Feed it a launch's chunks with `consume`, or `adopt` stored arrays; then `runs` times any chunk by itself."""

    def __init__(self, launch: Launch) -> None:
        instructions = launch.code.instructions
        self.block_warps = launch.warps_per_block
        self._blocking = np.array(["arrive" not in each.modifiers for each in instructions])
        self.spans = np.zeros(0)  # how long each block takes
        self.bounds = np.zeros((0, 4))  # of each chunk: its first and last block, its earliest and latest time
        self._blocks = 0
        self._bounds: list[tuple[float, ...]] = []
        self._carried = [_NOBODY]  # before each chunk: the unfinished warps, as a number and a state

    def _run(self, chunk: Chunk, carried: Reals) -> tuple[Runs, range, Reals]:
        records, size = chunk.runs, self.block_warps
        warps, lengths = records["warp"], records["length"].astype(np.int64)
        blocks = range(int(warps.min()) // size, int(warps.max()) // size + 1) if len(records) else range(0)
        if blocks.stop > MAX_BLOCKS:
            raise Error(f"the views draw launches of up to {MAX_BLOCKS:,} blocks")
        state, places = np.zeros((len(blocks) * size, 4)), carried[:, 0].astype(np.int64) - blocks.start * size
        present = (places >= 0) & (places < len(state))
        state[places[present]] = carried[present, 1:]
        times = _pace(records, self._blocking, state, blocks.start * size, size)
        live = np.flatnonzero(state[:, _LIVE])
        carried = np.vstack([carried[~present], np.column_stack([live + blocks.start * size, state[live]])])
        return Runs(records, warps // size, chunk.start + np.cumsum(lengths) - lengths, *times), blocks, carried

    def consume(self, chunk: Chunk) -> Runs:
        runs, blocks, carried = self._run(chunk, self._carried[-1])
        self._carried.append(carried)
        self._blocks = max(self._blocks, blocks.stop)
        self.spans = grown(self.spans, blocks.stop)
        _latest(runs.ends, runs.blocks, self.spans)
        earliest = (runs.begins - runs.waits).min(initial=np.inf)
        self._bounds.append((blocks.start, blocks.stop - 1, earliest, runs.ends.max(initial=0)))
        return runs

    def finish(self) -> dict[str, NDArray[Any]]:
        self.spans, self.bounds = self.spans[: self._blocks], np.array(self._bounds, float).reshape(-1, 4)
        return {
            "block_spans": self.spans,
            "chunk_bounds": self.bounds,
            "carried": np.vstack(self._carried),
            "carried_counts": np.array([len(each) for each in self._carried]),
        }

    def adopt(self, arrays: dict[str, NDArray[Any]]) -> None:
        self.spans, self.bounds = arrays["block_spans"], arrays["chunk_bounds"]
        self._carried = np.split(arrays["carried"], np.cumsum(arrays["carried_counts"])[:-1])

    def runs(self, chunk: Chunk, index: int) -> Runs:
        return self._run(chunk, self._carried[index])[0]

    def chunks_of(self, first_block: float, last_block: float, begin: float = 0, end: float = np.inf) -> list[int]:
        """The chunks that can hold runs of these blocks between two times."""
        lowest, highest, earliest, latest = self.bounds.T
        found = (lowest <= last_block) & (highest >= first_block) & (earliest <= end) & (latest >= begin)
        return np.flatnonzero(found).tolist()
