"""Which loads read what another thread or another block stored."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, int64
from tracestudio.plugins import AccessKind, Chunk, Generator, Metric, PerInstruction, Result, Space, hookimpl
from tracestudio.plugins.models.lanes import Footprint, lanes_of
from tracestudio.plugins.models.tables import instruction_table, percent
from tracestudio.trace.code import Code
from tracestudio.trace.columns import LANES, RANK_SHIFT

_LOAD, _STORE = int(AccessKind.LOAD), int(AccessKind.STORE)
# Columns of the counts for each instruction. Loads are counted by lane, and an atomic is a load and a store.
_SHARED_LOADS, _FROM_THREAD, _COMPUTED, _GLOBAL_LOADS, _FROM_OWN_BLOCK, _FROM_OTHER_BLOCK = range(6)
_COPY = 1 << 15  # in a shared byte's writer: it only copied the value from global memory
_LINE_SHIFT, _SEVERAL = 7, -1


@compiled
def _follow_shared(lanes: Any, accesses: Any, runs: Any, size: int, copies: Any, writers: Any, counts: Any) -> None:
    for each in lanes:
        access = accesses[each.row]
        warp = int64(runs[access.run].warp)
        slot, thread = warp // size % len(writers), warp % size * LANES + each.lane + 1
        remote = each.address >> RANK_SHIFT != 0  # in another block of the cluster
        foreign = computed = remote
        for byte in range(max(each.address, 0), min(each.address + access.size, writers.shape[1])):
            writer = writers[slot, byte]
            other = writer != 0 and writer & ~_COPY != thread
            foreign, computed = foreign or other, computed or (other and not writer & _COPY)
            if access.kind != _LOAD:
                writers[slot, byte] = thread | _COPY * copies[access.instruction]
        if access.kind != _STORE:
            counts[access.instruction, _SHARED_LOADS] += 1
            counts[access.instruction, _FROM_THREAD] += foreign
            counts[access.instruction, _COMPUTED] += computed


@compiled
def _follow_global(
    lanes: Any, accesses: Any, runs: Any, size: int, words: Any, writers: Any, lines: Any, users: Any, counts: Any
) -> None:
    for index in range(len(lanes)):
        access = accesses[lanes[index].row]
        warp = int64(runs[access.run].warp)
        block, thread = warp // size, warp * LANES + lanes[index].lane + 1
        users[lines[index]] = block + 1 if users[lines[index]] in (0, block + 1) else _SEVERAL
        from_own = from_other = False
        for word in range(words[index], min(words[index] + (access.size + 3) // 4, len(writers))):
            if writers[word] != 0 and writers[word] != thread:
                near = 0 < writers[word] - block * size * LANES <= size * LANES
                from_own, from_other = from_own or near, from_other or not near
            if access.kind != _LOAD:
                writers[word] = thread
        if access.kind != _STORE:
            counts[access.instruction, _GLOBAL_LOADS] += 1
            counts[access.instruction, _FROM_OWN_BLOCK] += from_own and not from_other
            counts[access.instruction, _FROM_OTHER_BLOCK] += from_other


def _copies(code: Code) -> NDArray[np.bool_]:
    """Which instructions store a value that came straight from global memory."""
    loaded: set[int] = set()
    found = []
    for each in code.instructions:
        found.append(each.opcode == "cp" or (each.opcode == "st" and not loaded.isdisjoint(each.reads)))
        (loaded.update if each.opcode == "ld" and "global" in each.modifiers else loaded.difference_update)(each.writes)
    return np.array(found, bool)


class Sharing(Generator):
    """Data that passes between threads through shared memory, and between threads and blocks through global memory."""

    name = "sharing"
    title = "Sharing"

    def begin_launch(self) -> None:
        launch = self.launch
        shared = launch.code.static_shared_bytes + launch.shared_bytes
        resident = launch.device.sm_count * max(
            launch.device.resident_blocks_per_sm(math.prod(launch.block), shared), 1
        )
        self.shared_writers = np.zeros((min(resident, math.prod(launch.grid)), shared), np.uint16)
        self.writers, self.users = Footprint(2, np.int64), Footprint(_LINE_SHIFT, np.int64)
        self.copies, self.counts = _copies(launch.code), np.zeros((len(launch.code.instructions), 6), np.int64)

    def consume(self, chunk: Chunk) -> None:
        trace = chunk.accesses, chunk.runs, self.launch.warps_per_block
        for lanes in lanes_of(chunk, Space.SHARED):
            _follow_shared(lanes, *trace, self.copies, self.shared_writers, self.counts)
        for lanes in lanes_of(chunk, Space.GLOBAL):
            words, lines = self.writers.find(lanes["address"]), self.users.find(lanes["address"])
            _follow_global(lanes, *trace, words, self.writers.records, lines, self.users.records, self.counts)

    def end_launch(self) -> Result:
        counts, total, users = self.counts.T, self.counts.sum(axis=0), self.users.records
        loads = counts[_SHARED_LOADS] + counts[_GLOBAL_LOADS]
        passed = counts[_FROM_THREAD] + counts[_FROM_OWN_BLOCK] + counts[_FROM_OTHER_BLOCK]
        shares = {
            "shared_from_other_thread": (_FROM_THREAD, _SHARED_LOADS, "Shared loads of what another thread stored"),
            "shared_computation": (_COMPUTED, _SHARED_LOADS, "Shared loads of what another thread computed"),
            "global_from_other_thread": (
                _FROM_OWN_BLOCK,
                _GLOBAL_LOADS,
                "Global loads from a thread of the same block",
            ),
            "global_from_other_block": (_FROM_OTHER_BLOCK, _GLOBAL_LOADS, "Global loads of what another block stored"),
        }
        columns = {
            "lanes that load": loads,
            "from another thread %": percent(passed, loads),
            "from another block %": percent(counts[_FROM_OTHER_BLOCK], loads),
        }
        several = percent(int((users == _SEVERAL).sum()), int(np.count_nonzero(users)))
        return Result(
            metrics={
                f"{key}_percent": Metric(percent(total[part], total[whole]), label, "%")
                for key, (part, whole, label) in shares.items()
            }
            | {"lines_of_several_blocks_percent": Metric(several, "128-byte lines that several blocks use", "%")},
            tables=[instruction_table("Loads", self.launch.code, np.flatnonzero(loads), columns)],
            per_instruction={"from_other_thread": PerInstruction("From others", 100 * passed, loads, "%")},
        )


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Sharing]
