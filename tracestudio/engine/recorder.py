"""The buffers that native code records into, and the chunks that are cut from them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine import layout
from tracestudio.engine.slabs import Column
from tracestudio.errors import Error
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import ACCESS, LANES, MAX_RUN_LENGTH, REGISTER_VALUE, RUN, AccessKind, Extra

# A chunk ends only where a basic block starts, so each buffer has room for the blocks that are under way.
_RUNS = layout.CHUNK_INSTRUCTIONS + (1 << 19)
_REGISTER_CHUNK_INSTRUCTIONS = 1 << 13
_MOST_DESTINATIONS = 32
_COUNTERS = {"runs": "run_count", "accesses": "access_count", "offsets": "offset_count"}
_COUNTERS |= {"values": "value_bytes", "dumps": "dump_count"}
_spare: dict[Extra, Recorder] = {}


class Recorder:
    """The buffers are large, but only the pages that get written take memory."""

    def __init__(self, extras: Extra) -> None:
        self.extras, self.chunk_instructions = extras, layout.CHUNK_INSTRUCTIONS
        self._columns = {
            "runs": Column(RUN, _RUNS),
            "accesses": Column(ACCESS, layout.MAX_CHUNK_ACCESSES),
            "offsets": Column(np.dtype(np.int32), layout.MAX_CHUNK_OFFSETS + 2 * LANES),
        }
        stores = (Extra.STORED_VALUES in extras) << AccessKind.STORE
        self._kinds_with_values = (1 << len(AccessKind)) - 1 if Extra.MEMORY_VALUES in extras else stores
        if self._kinds_with_values:
            self._columns["values"] = Column(
                np.dtype(np.uint8), layout.MAX_CHUNK_VALUE_BYTES + LANES * layout.MAX_ACCESS_BYTES
            )
        if Extra.REGISTER_VALUES in extras:
            self.chunk_instructions = _REGISTER_CHUNK_INSTRUCTIONS
            self._columns["dumps"] = Column(
                REGISTER_VALUE, (self.chunk_instructions + 32 * MAX_RUN_LENGTH) * _MOST_DESTINATIONS
            )

    @property
    def fields(self) -> dict[str, int]:
        """What `layout.MACHINE` needs in order to record."""
        wanted = {
            "recording": 1,
            "memory_values": self._kinds_with_values,
            "register_values": "dumps" in self._columns,
        }
        return wanted | {name: column.address for name, column in self._columns.items()}

    @classmethod
    def borrow(cls, extras: Extra) -> Recorder:
        recorder = _spare.pop(extras, None) or cls(extras)
        for column in recorder._columns.values():
            column.rewind()
        return recorder

    def give_back(self) -> None:
        _spare[self.extras] = self

    def cut(self, machine: Any, start: int) -> Chunk:
        """Empty the buffers into a chunk that begins at the launch's instruction `start`."""
        if machine["overflow"]:
            raise Error("one basic block made more accesses than a chunk of the trace can hold")
        taken: dict[str, NDArray[Any]] = {}
        for name, column in self._columns.items():
            taken[name] = column.take(int(machine[_COUNTERS[name]]))
            machine[name], machine[_COUNTERS[name]] = column.address, 0
        chunk = Chunk(start, taken["runs"], taken["accesses"], taken["offsets"], register_values=taken.get("dumps"))
        if Extra.MEMORY_VALUES in self.extras:
            chunk.memory_values = taken["values"]
        else:
            chunk.stored_values = taken.get("values")
        return chunk
