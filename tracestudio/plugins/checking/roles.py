"""What each instruction of a kernel means for the order of memory accesses."""

import functools
import re
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from tracestudio.trace.code import Code, StaticInstruction
from tracestudio.trace.columns import Space

_WIDEST_CELL = 8
_ACCESSING = {"ld", "ldu", "st", "atom", "red", "cp", "mbarrier", "ldmatrix", "stmatrix", "wmma"}
_STRONG_MODIFIERS = {"relaxed", "acquire", "release", "acq_rel", "mmio"}
_MATRIX = {"ldmatrix", "stmatrix", "wmma"}


class Role(IntFlag):
    ATOMIC = 1  # does not race with another of its kind
    ACQUIRES = 2  # learns what was published at its address
    RELEASES = 4  # publishes at its address what its thread has fenced
    FENCE = 8
    BLOCK_SCOPE = 16  # the fence reaches only its own block
    WARP_SYNC = 32  # orders the accesses of its lanes
    WARP_MEETING = 64  # a shuffle, say: the lanes' earlier loads are over
    BARRIER = 128
    ARRIVES_ONLY = 256
    ALIGNED = 512  # all threads must reach this very barrier
    SIGNALS = 1024  # releases, and WAITS acquires, without an address
    WAITS = 2048
    WHOLE_WARP = 4096  # which lane moves which element is not defined
    BULK = 8192  # the trace deals one lane's copy out to all lanes
    READ_ONLY = 16384  # nothing in this launch writes to the global memory that it loads


_BEFORE = Role.FENCE | Role.WARP_SYNC | Role.WARP_MEETING | Role.SIGNALS | Role.WAITS


@dataclass(frozen=True)
class Roles:
    flags: NDArray[np.int64]
    next_event: NDArray[np.int64]  # the first instruction from each on that orders accesses
    sites: NDArray[np.int64]  # an accessing instruction's rank among them
    site_instructions: NDArray[np.int64]
    cell_shifts: NDArray[np.int64]  # by space: log2 of the narrowest store, or -1 if nothing is stored there
    global_loads: list[int]  # plain ones
    global_stores: list[int]  # all instructions that may write to global memory
    publishes: bool
    has_calls: bool


def _memory_role(each: StaticInstruction, modifiers: set[str]) -> Role:
    strong = each.opcode in ("atom", "red", "mbarrier") or modifiers & _STRONG_MODIFIERS
    role = Role.ATOMIC if strong or (each.opcode == "ld" and "volatile" in modifiers) else Role(0)
    if role and each.opcode in ("ld", "atom"):
        role |= Role.ACQUIRES
    if each.opcode in ("st", "atom", "red") and (strong or "volatile" in modifiers):
        role |= Role.RELEASES
    if modifiers & {"release", "acq_rel"}:
        role |= Role.FENCE | Role.BLOCK_SCOPE * ("cta" in modifiers)
    role |= Role.BULK * ("bulk" in modifiers)
    if each.opcode == "mbarrier" and modifiers & {"test_wait", "try_wait"}:
        return role | Role.WAITS
    asynchronous = "async" in modifiers and "mbarrier" in modifiers
    if asynchronous or (each.opcode == "mbarrier" and modifiers & {"arrive", "arrive_drop", "complete_tx"}):
        return role & ~Role.BLOCK_SCOPE | Role.ATOMIC | Role.FENCE | Role.SIGNALS
    return role | Role.ATOMIC * ("reduce" in modifiers)


def _role(each: StaticInstruction) -> Role:
    opcode, modifiers = each.opcode, {modifier.partition("::")[0] for modifier in each.modifiers}
    if opcode in ("bar", "barrier"):
        if "warp" in modifiers:
            return Role.WARP_SYNC
        if "cluster" in modifiers:
            return Role.FENCE | Role.SIGNALS if "arrive" in modifiers else Role.WAITS
        aligned = opcode == "bar" or "aligned" in modifiers
        return Role.BARRIER | (Role.ARRIVES_ONLY if "arrive" in modifiers else Role.ALIGNED * aligned)
    if opcode in ("membar", "fence"):
        return Role(0) if modifiers & {"proxy", "acquire"} else Role.FENCE | Role.BLOCK_SCOPE * ("cta" in modifiers)
    if opcode in _MATRIX and "mma" not in modifiers:
        return Role.WARP_MEETING | Role.WHOLE_WARP
    if "sync" in modifiers or opcode in ("shfl", "vote"):
        return Role.WARP_MEETING
    return _memory_role(each, modifiers) if opcode in _ACCESSING else Role(0)


def _first_guesses(code: Code) -> list[int]:
    """Loads whose value an atomicCAS on the same address then checks, as in a home-made atomicAdd."""
    swaps = [each for each in code.instructions if each.opcode == "atom" and "cas" in each.modifiers]
    moves = [each for each in code.instructions if each.opcode in ("mov", "cvt")] if swaps else []
    checked = {
        register for each in swaps for register in each.reads if not each.text.count(f"[{code.registers[register][0]}")
    }
    while more := {read for move in moves if checked.intersection(move.writes) for read in move.reads} - checked:
        checked |= more
    addresses = {(each.function, each.text.partition("[")[2].partition("]")[0]) for each in swaps}
    return [
        index
        for index, each in enumerate(code.instructions)
        if each.opcode == "ld"
        and checked.intersection(each.writes)
        and (each.function, each.text.partition("[")[2].partition("]")[0]) in addresses
    ]


def _store_bytes(each: StaticInstruction) -> int:
    """The least that a lane writes at once; 0 if it writes nothing."""
    if each.opcode in ("st", "atom", "red") or (each.opcode == "wmma" and "store" in each.modifiers):
        bits = re.fullmatch(r"[a-z]+(\d+)(?:x(\d))?", each.types[-1]) if each.types else None
        vector = next((int(name[1]) for name in each.modifiers if name in ("v2", "v4", "v8")), 1)
        return max(1, int(bits[1]) // 8) * int(bits[2] or 1) * vector if bits else 1
    return 4 if each.opcode in ("cp", "stmatrix", "mbarrier") else 0


def _spaces(each: StaticInstruction) -> list[Space]:
    names = {modifier.partition("::")[0].upper() for modifier in each.modifiers}
    return [space for space in Space if space.name in names] or [Space.GLOBAL, Space.SHARED]


def _cell_shifts(code: Code) -> NDArray[np.int64]:
    narrowest: dict[Space, int] = {}
    for each in code.instructions:
        if size := _store_bytes(each):
            for space in _spaces(each):
                narrowest[space] = min(size, narrowest.get(space, _WIDEST_CELL))
    narrowest.setdefault(Space.SHARED, 4)  # reading it is a fault all the more
    return np.array([narrowest.get(space, 0).bit_length() - 1 for space in (Space.GLOBAL, Space.SHARED)])


@functools.lru_cache(maxsize=64)
def roles_of(code: Code) -> Roles:
    flags, count = np.array([_role(each) for each in code.instructions], np.int64), len(code.instructions)
    flags[_first_guesses(code)] |= Role.ATOMIC
    events = np.append(np.flatnonzero(flags & _BEFORE), count)
    accessing = np.array([each.opcode in _ACCESSING for each in code.instructions], np.bool_)
    return Roles(
        flags,
        events[np.searchsorted(events, np.arange(count + 1))],
        np.where(accessing, np.cumsum(accessing) - 1, -1),
        np.flatnonzero(accessing),
        _cell_shifts(code),
        global_loads=[
            index
            for index, each in enumerate(code.instructions)
            if each.opcode in ("ld", "ldu") and Space.GLOBAL in _spaces(each) and not flags[index]
        ],
        global_stores=[
            index
            for index, each in enumerate(code.instructions)
            if _store_bytes(each) and Space.GLOBAL in _spaces(each)
        ],
        publishes=bool((flags & Role.FENCE).any()),
        has_calls=any(each.opcode == "call" and "vprintf" not in each.text for each in code.instructions),
    )
