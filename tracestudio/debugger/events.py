"""Find a thread's instructions, and the writes to a place, in recorded chunks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.evaluation import Item
from tracestudio.debugger.inspection import Inspector
from tracestudio.engine.program import Step
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import CONST_WINDOW, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, AccessKind, Space

WRITES, READS = (AccessKind.STORE, AccessKind.ATOMIC), (AccessKind.LOAD, AccessKind.ATOMIC)


class Event(NamedTuple):
    position: int
    warp: int
    pc: int
    lane: int


class Executed(NamedTuple):
    """One thread's instructions, in order."""

    positions: NDArray[np.int64]
    pcs: NDArray[np.int64]
    calls: NDArray[np.int64]
    effective: NDArray[np.bool_]  # False where a guard switched it off


def _run_starts(chunk: Chunk) -> NDArray[np.int64]:
    lengths = chunk.runs["length"].astype(np.int64)
    return chunk.start + np.cumsum(lengths) - lengths


def executed(chunk: Chunk, warp: int, lane: int) -> Executed:
    rows = np.flatnonzero((chunk.runs["warp"] == warp) & (chunk.runs["mask"] >> lane & 1 != 0))
    runs: Any = chunk.runs[rows]
    lengths = runs["length"].astype(np.int64)
    owner = np.repeat(np.arange(len(rows)), lengths)
    within = np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]
    effective = (runs["taken"] >> lane & 1 != 0)[owner] | (within + 1 < lengths[owner])
    positions = _run_starts(chunk)[rows][owner] + within if len(rows) else within
    return Executed(positions, runs["first"][owner] + within, runs["calls"][owner].astype(np.int64), effective)


@dataclass(frozen=True)
class MemoryPlace:
    address: int  # generic
    size: int
    warps: range | None  # those that share it; None for all
    lane: int | None

    def events(self, chunk: Chunk, kinds: tuple[AccessKind, ...] = WRITES) -> list[Event]:
        space, start = Space.CONST if CONST_WINDOW <= self.address < 1 << 32 else Space.GLOBAL, self.address
        if self.warps is not None:
            space, window = (Space.SHARED, SHARED_WINDOW) if self.lane is None else (Space.LOCAL, LOCAL_WINDOW)
            start -= window
        accesses: Any = chunk.accesses
        chosen = (accesses["space"] == space) & np.isin(accesses["kind"], kinds)
        if len(chunk.offsets) and accesses["pattern"].min(initial=0) >= 0:  # spares expanding most accesses
            chosen &= accesses["base"] + int(chunk.offsets.min()) < start + self.size
            chosen &= accesses["base"] + accesses["size"] + int(chunk.offsets.max()) > start
        warps = chunk.runs["warp"][accesses["run"]]
        if self.warps is not None:
            chosen &= (warps >= self.warps.start) & (warps < self.warps.stop)
        rows = np.flatnonzero(chosen)
        if not len(rows):
            return []
        addresses = chunk.addresses(rows)
        hits = (addresses >= 0) & (addresses < start + self.size) & (addresses + accesses["size"][rows, None] > start)
        if self.lane is not None:
            hits &= np.arange(hits.shape[1]) == self.lane
        rows, hits = rows[hits.any(axis=1)], hits[hits.any(axis=1)]
        runs, pcs = accesses["run"][rows], accesses["instruction"][rows].astype(np.int64)
        positions = _run_starts(chunk)[runs] + pcs - chunk.runs["first"][runs]
        last_lanes = (
            hits.shape[1] - 1 - hits[:, ::-1].argmax(axis=1)
        )  # of lanes that collide, the last one's value stays
        columns = (positions, warps[rows], pcs, last_lanes)
        return [Event(*row) for row in dict.fromkeys(zip(*(each.tolist() for each in columns), strict=True))]


@dataclass(frozen=True, eq=False)
class RegisterPlace:
    """The registers that hold a variable in one call of one thread."""

    warp: int
    lane: int
    calls: int
    written: NDArray[np.int64]  # by instruction: which of the registers it writes, or -1

    def events(self, chunk: Chunk, kinds: tuple[AccessKind, ...] = WRITES) -> list[Event]:
        own = executed(chunk, self.warp, self.lane)
        rows = np.flatnonzero((self.written[own.pcs] >= 0) & own.effective & (own.calls == min(self.calls, 255)))
        return [Event(int(own.positions[row]), self.warp, int(own.pcs[row]), self.lane) for row in rows]


Place = MemoryPlace | RegisterPlace


def place_of(inspector: Inspector, item: Item) -> Place:
    warp, frame = inspector.warp.number, inspector.lanes.frame
    if item.address is not None:
        address, per_block = (
            int(inspector.evaluator.generic_address(item)[0]),
            inspector.warp.execution.launch.warps_per_block,
        )
        inspector.read_bytes(address, max(item.type.size, 1))
        if SHARED_WINDOW <= address < LOCAL_WINDOW:
            first = warp - warp % per_block
            return MemoryPlace(address, item.type.size, range(first, first + per_block), None)
        if LOCAL_WINDOW <= address < PARAM_WINDOW:
            return MemoryPlace(address, item.type.size, range(warp, warp + 1), inspector.lane)
        return MemoryPlace(address, item.type.size, None, None)
    homes = item.homes or {register for *_, register in item.registers}
    if not homes:
        raise DebugError(
            "That is neither in memory nor in a register. Name one place, such as out[3] or *(int *) 0x10."
        )

    def target(step: Step) -> int:
        only_moves_house = step.instruction.opcode == "mov" and step.reads and homes >= set(step.reads)
        return -1 if only_moves_house else next((each for each in step.writes if each in homes), -1)

    written = list(map(target, inspector.symbols.program.steps))
    return RegisterPlace(warp, inspector.lane, frame.calls if frame else 0, np.array(written))


def first_position(chunks: Iterable[Chunk], warp: int | None, lane: int | None, pc: int | None) -> int:
    """Of the first event that fits what is given."""
    for chunk in chunks:
        runs: Any = chunk.runs
        fits = np.ones(len(runs), bool) if warp is None else runs["warp"] == warp
        if lane is not None:
            fits &= runs["mask"] >> lane & 1 != 0
        if pc is not None:
            fits &= (runs["first"] <= pc) & (pc < runs["first"] + runs["length"])
        if fits.any():
            row = fits.argmax()
            return int(_run_starts(chunk)[row]) + (0 if pc is None else pc - int(runs["first"][row]))
    raise DebugError("The trace has no such event to debug from.")
