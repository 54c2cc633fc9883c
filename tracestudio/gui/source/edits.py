"""Follow a source's lines through the edits that were made since it was compiled."""

import difflib
import functools

import numpy as np
from numpy.typing import NDArray

from tracestudio.strings import alike_at_start


@functools.lru_cache(4)
def moved_lines(old: str, new: str) -> NDArray[np.int64]:
    """For each line of `old`, its number in `new`, or 0 if it is gone. Index 0 stands for no line."""
    before, after = ([line.strip() for line in text.split("\n")] for text in (old, new))
    # Matching is slow, and most of a file is not edited.
    head = alike_at_start(before, after)
    tail = alike_at_start(before[head:][::-1], after[head:][::-1])
    moved = np.arange(len(before) + 1)
    moved[head + 1 :] = 0
    moved[len(moved) - tail :] = np.arange(len(after) - tail, len(after)) + 1
    matcher = difflib.SequenceMatcher(None, before[head : len(before) - tail], after[head : len(after) - tail])
    for _, start, stop, new_start, new_stop in matcher.get_opcodes():
        kept = min(stop - start, new_stop - new_start)
        moved[head + 1 + start :][:kept] = np.arange(kept) + head + 1 + new_start
    return moved
