"""What the walk finds: the first case of each problem between two instructions, and how many there are."""

from enum import IntEnum
from typing import Any

import numpy as np

from tracestudio.jit import compiled, inlined


class Problem(IntEnum):
    READ_AFTER_WRITE = 1
    WRITE_AFTER_READ = 2
    WRITE_AFTER_WRITE = 3
    SAME_VALUE = 4
    UNINITIALIZED = 5
    DIVERGENT_BARRIER = 6
    STRAY_LANE = 7


# A thread is its warp * 32 + its lane. `other` is a race's earlier stamp, a barrier's other thread, or the stray lanes.
_CASE = "instruction", "thread", "other_instruction", "other", "address"
NOTE = np.dtype([(name, "i8") for name in ("key", "problem", "space", "count", *_CASE)])
_SPREAD = 0x9E3779B97F4A7C15 - (1 << 64)
_MOST_PROBES = 64


@inlined
def scatter(key: int, size: int) -> int:
    """A place in a hash table whose size is a power of two."""
    return key * _SPREAD >> 32 & size - 1


@compiled
def note(notes: Any, problem: int, space: int, case: tuple[int, int, int, int, int]) -> None:
    """A full table takes no new kinds of case; it then holds more than anyone reads."""
    key = ((case[0] << 26 | case[2] + 1) << 3 | space) << 3 | problem
    for probe in range(_MOST_PROBES):
        row = notes[scatter(key, len(notes)) + probe & len(notes) - 1]
        if row.key == 0:
            row.key, row.problem, row.space = key, problem, space
            row.instruction, row.thread, row.other_instruction, row.other, row.address = case
        if row.key == key:
            row.count += 1
            return
