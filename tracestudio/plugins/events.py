"""A base class for generators that want one call for each warp instruction."""

from abc import abstractmethod
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.errors import Error
from tracestudio.plugins.base import Generator
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import LANES, AccessKind, Space, lane_flags
from tracestudio.trace.findings import Dim3
from tracestudio.trace.launch import Launch


class Access:
    """One request to memory. `lanes`, `addresses` and `values()` have an entry for each lane that takes part."""

    def __init__(self, chunk: Chunk, row: int) -> None:
        self._chunk, self._row = chunk, row
        record = chunk.accesses[row]
        self.space, self.kind, self.size = Space(record["space"]), AccessKind(record["kind"]), int(record["size"])
        self.lanes: NDArray[np.intp] = np.flatnonzero(lane_flags(record["mask"]))

    @property
    def addresses(self) -> NDArray[np.int64]:
        return self._chunk.addresses(self._row)[0, self.lanes]

    def values(self, dtype: Any = np.uint8) -> NDArray[Any]:
        """What was loaded or stored, a row for each lane. An atomic gives the old value."""
        if self._chunk.memory_values is None:
            raise Error("to read loaded and stored values, declare needs = Extra.MEMORY_VALUES")
        start = self._chunk.value_starts[self._row]
        data = self._chunk.memory_values[start : start + self.lanes.size * self.size]
        return data.reshape(-1, self.size).view(dtype)


class Event:
    """One instruction that one warp executed. Masks have a bit for each lane."""

    __slots__ = ("_chunk", "_dumps", "_launch", "_rows", "active", "mask", "pc", "position", "stack_depth", "warp")
    position: int  # warp instructions of the launch before it
    pc: int  # an index of `launch.code.instructions`
    warp: int  # within the launch
    mask: int  # the lanes that reached it
    active: int  # those whose guard held; at a branch, those that took it
    stack_depth: int  # 1 when the warp is converged
    _launch: Launch
    _chunk: Chunk
    _rows: list[int]
    _dumps: list[int]

    @property
    def instruction(self) -> Any:
        return self._launch.code.instructions[self.pc]

    @property
    def block(self) -> Dim3:
        return self._launch.locate(self.warp, 0)[0]

    @property
    def lanes(self) -> list[int]:
        return [lane for lane in range(LANES) if self.active >> lane & 1]

    @property
    def accesses(self) -> list[Access]:
        """Usually one or none. A copy has two, as has a generic access that reaches two spaces."""
        return [Access(self._chunk, row) for row in self._rows]

    @property
    def registers(self) -> dict[str, NDArray[np.uint64]]:
        """The bits that it wrote to each register, for the active lanes."""
        if self._chunk.register_values is None:
            raise Error("to read register values, declare needs = Extra.REGISTER_VALUES")
        names, dumps = self._launch.code.registers, self._chunk.register_values[self._dumps]
        return {names[dump["register"]][0]: dump["lanes"][lane_flags(dump["mask"])[0]] for dump in dumps}


def _rows_by_event(records: NDArray[np.void] | None) -> dict[tuple[int, int], list[int]]:
    rows = defaultdict(list)
    if records is not None:
        for row, key in enumerate(zip(records["run"].tolist(), records["instruction"].tolist(), strict=True)):
            rows[key].append(row)
    return rows


class EventGenerator(Generator):
    """Simpler to write than `consume`, and far slower. `opcodes` limits the calls to those instructions."""

    opcodes: tuple[str, ...] = ()

    @abstractmethod
    def event(self, event: Event) -> None:
        """Called for each warp instruction, in order, after it has executed."""

    def consume(self, chunk: Chunk) -> None:
        wanted = [not self.opcodes or each.opcode in self.opcodes for each in self.launch.code.instructions]
        rows, dumps = _rows_by_event(chunk.accesses), _rows_by_event(chunk.register_values)
        position = chunk.start
        runs = chunk.runs[["warp", "first", "length", "mask", "taken", "paths"]].tolist()
        for run, (warp, first, length, mask, taken, paths) in enumerate(runs):
            for pc in range(first, first + length):
                if wanted[pc]:
                    event = Event()
                    event._launch, event._chunk = self.launch, chunk
                    event._rows, event._dumps = rows.get((run, pc), []), dumps.get((run, pc), [])
                    event.position, event.pc, event.warp = position + pc - first, pc, warp
                    event.mask, event.active = mask, taken if pc == first + length - 1 else mask
                    event.stack_depth = paths
                    self.event(event)
            position += length
