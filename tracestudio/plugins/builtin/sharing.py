"""Which loads read what another thread or another block stored."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, int64, uint64
from tracestudio.plugins import AccessKind, Chunk, Generator, Metric, PerInstruction, Result, Space, hookimpl
from tracestudio.plugins.models.lanes import Footprint, lanes_of
from tracestudio.plugins.models.tables import instruction_table, percent
from tracestudio.trace.chunk import active_addresses, next_lane
from tracestudio.trace.code import Code
from tracestudio.trace.columns import LANES, RANK_SHIFT

_LOAD, _STORE, _SHARED = int(AccessKind.LOAD), int(AccessKind.STORE), int(Space.SHARED)
# Columns of the counts for each instruction. Loads are counted by lane, and an atomic is a load and a store.
_SHARED_LOADS, _FROM_THREAD, _COMPUTED, _GLOBAL_LOADS, _FROM_OWN_BLOCK, _FROM_OTHER_BLOCK = range(6)
_COPY = 1 << 15  # in a shared byte's writer: it only copied the value from global memory
_FOUR_TIMES = 0x0001_0001_0001_0001  # the four bytes of a word mostly have one writer
_LINE_SHIFT, _SEVERAL = 7, -1


@compiled
def _follow_shared(accesses: Any, runs: Any, offsets: Any, size: int, copies: Any, writers: Any, counts: Any) -> None:
    addresses, words = np.empty(LANES, np.int64), writers.view(np.int64)
    for row in range(len(accesses)):
        access = accesses[row]
        if access.space != _SHARED:
            continue
        warp, width, stores = int64(runs[access.run].warp), int64(access.size), access.kind != _LOAD
        slot, first_thread = uint64(warp // size % len(writers)), warp % size * LANES + 1
        lanes, copied = active_addresses(access, offsets, addresses), _COPY * copies[access.instruction]
        lane, from_others, from_work = -1, 0, 0
        for rank in range(lanes):
            address, lane = addresses[rank], next_lane(access.mask, lane)
            thread, end = first_thread + lane, min(address + width, writers.shape[1])
            foreign = computed = address >> RANK_SHIFT != 0  # in another block of the cluster
            byte = max(address, 0)
            while byte < end:
                writer = int64(writers[slot, uint64(byte)])
                other = (writer != 0) & (writer & ~_COPY != thread)
                foreign, computed = foreign | other, computed | other & (writer & _COPY == 0)
                whole = (byte & 3 == 0) & (byte + 4 <= end) and words[slot, uint64(byte >> 2)] == writer * _FOUR_TIMES
                if stores and whole:
                    words[slot, uint64(byte >> 2)] = (thread | copied) * _FOUR_TIMES
                elif stores:
                    writers[slot, uint64(byte)] = thread | copied
                byte += 4 if whole else 1
            from_others, from_work = from_others + foreign, from_work + computed
        if access.kind != _STORE:
            counts[access.instruction, _SHARED_LOADS] += lanes
            counts[access.instruction, _FROM_THREAD] += from_others
            counts[access.instruction, _COMPUTED] += from_work


@compiled
def _follow_global(
    lanes: Any, accesses: Any, runs: Any, size: int, words: Any, writers: Any, lines: Any, users: Any, counts: Any
) -> None:
    index = 0
    while index < len(lanes):
        row = lanes[index].row
        access = accesses[row]
        warp, count, first = int64(runs[access.run].warp), (access.size + 3) // 4, index
        block, stores, from_own, from_other = warp // size, access.kind != _LOAD, 0, 0
        while index < len(lanes) and lanes[index].row == row:
            thread, line = warp * LANES + lanes[index].lane + 1, uint64(lines[index])
            if users[line] != block + 1:
                users[line] = _SEVERAL if users[line] else block + 1
            near = far = False
            for word in range(words[index], min(words[index] + count, len(writers))):
                writer = writers[uint64(word)]
                if writer != 0 and writer != thread:
                    within = 0 < writer - block * size * LANES <= size * LANES
                    near, far = near | within, far | (not within)
                if stores:
                    writers[uint64(word)] = thread
            index, from_own, from_other = index + 1, from_own + (near & (not far)), from_other + far
        if access.kind != _STORE:
            counts[access.instruction, _GLOBAL_LOADS] += index - first
            counts[access.instruction, _FROM_OWN_BLOCK] += from_own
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
        self.shared_writers = np.zeros((min(resident, math.prod(launch.grid)), shared + -shared % 4), np.uint16)
        self.writers, self.users = Footprint(2, np.int64), Footprint(_LINE_SHIFT, np.int64)
        self.copies, self.counts = _copies(launch.code), np.zeros((len(launch.code.instructions), 6), np.int64)

    def consume(self, chunk: Chunk) -> None:
        trace, size = (chunk.accesses, chunk.runs), self.launch.warps_per_block
        _follow_shared(*trace, chunk.offsets, size, self.copies, self.shared_writers, self.counts)
        for lanes in lanes_of(chunk, Space.GLOBAL):
            words, lines = self.writers.find(lanes), self.users.find(lanes)
            _follow_global(lanes, *trace, size, words, self.writers.records, lines, self.users.records, self.counts)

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
