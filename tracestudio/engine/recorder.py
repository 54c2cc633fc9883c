"""The buffers that native code records into, and the chunks that are cut from them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine import layout
from tracestudio.engine.memory import host_address
from tracestudio.errors import Error
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import ACCESS, LANES, MAX_RUN_LENGTH, REGISTER_VALUE, RUN, Extra

# A chunk ends only where a basic block starts, so each buffer has room for the blocks that are under way.
_RUNS = layout.CHUNK_INSTRUCTIONS + (1 << 19)
_ACCESSES = layout.CHUNK_INSTRUCTIONS + (1 << 19)
_REGISTER_CHUNK_INSTRUCTIONS = 1 << 14
_MOST_DESTINATIONS = 32
_spare: list[Recorder] = []


class Recorder:
    """The buffers are large, but only the pages that get written take memory."""

    def __init__(self, extras: Extra) -> None:
        self.extras = extras
        self.buffers: dict[str, NDArray[Any]] = {
            "runs": np.empty(_RUNS, RUN),
            "accesses": np.empty(_ACCESSES, ACCESS),
            "offsets": np.empty(_ACCESSES * 2 * LANES, np.int32),
        }
        self.chunk_instructions = layout.CHUNK_INSTRUCTIONS
        if Extra.MEMORY_VALUES in extras:
            self.buffers["values"] = np.empty(_ACCESSES * LANES * layout.MAX_ACCESS_BYTES, np.uint8)
        if Extra.REGISTER_VALUES in extras:
            self.chunk_instructions = _REGISTER_CHUNK_INSTRUCTIONS
            self.buffers["dumps"] = np.empty(
                (self.chunk_instructions + 64 * MAX_RUN_LENGTH) * _MOST_DESTINATIONS, REGISTER_VALUE
            )
        self.fields = {
            **{name: host_address(buffer) for name, buffer in self.buffers.items()},
            "recording": 1,
            "access_capacity": _ACCESSES,
            "memory_values": int("values" in self.buffers),
            "register_values": int("dumps" in self.buffers),
        }

    @classmethod
    def borrow(cls, extras: Extra) -> Recorder:
        try:
            return cls(extras) if extras else _spare.pop()
        except IndexError:
            return cls(extras)

    def give_back(self) -> None:
        if not self.extras and not _spare:
            _spare.append(self)

    def _take(self, machine: Any, name: str, counter: str) -> NDArray[Any]:
        buffer, count = self.buffers[name], machine[counter]
        machine[counter] = 0
        # Copying records as bytes is several times faster than copying them field by field.
        return buffer[:count].view(np.uint8).copy().view(buffer.dtype)

    def cut(self, machine: Any, start: int) -> Chunk:
        """Empty the buffers into a chunk that begins at the launch's instruction `start`."""
        if machine["overflow"]:
            raise Error(
                f"one basic block made more than {_ACCESSES - layout.CHUNK_INSTRUCTIONS:,} accesses, too many to record"
            )
        return Chunk(
            start,
            self._take(machine, "runs", "run_count"),
            self._take(machine, "accesses", "access_count"),
            self._take(machine, "offsets", "offset_count"),
            self._take(machine, "values", "value_bytes") if "values" in self.buffers else None,
            self._take(machine, "dumps", "dump_count") if "dumps" in self.buffers else None,
        )
