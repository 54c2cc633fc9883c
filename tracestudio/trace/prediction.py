"""Rows as what a prediction gets wrong, and offsets in as few bytes as they need.

A row is predicted from the last one of the same instruction, and in regular code nearly always rightly. It leaves a
byte that says which of its 32-bit words were missed, and each miss as one word of the stream.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, inlined, int64, uint64
from tracestudio.trace.columns import ACCESS, RUN

Words = NDArray[np.uint32]
Octets = NDArray[np.uint8]


def _words(dtype: Any, *names: str) -> int:
    """A mask of the words that fields begin in."""
    return sum(1 << dtype.fields[name][1] // 4 for name in names)


# For each kind of row: its words; the one that names its instruction; those that keep their distance from the row
# before; and those that keep their stride. All others keep their value.
_RUN = RUN.itemsize // 4, _words(RUN, "first").bit_length() - 1, _words(RUN, "warp"), 0
_ACCESS = (
    ACCESS.itemsize // 4,
    _words(ACCESS, "instruction").bit_length() - 1,
    _words(ACCESS, "run", "mask"),
    _words(ACCESS, "base", "pattern"),
)
# An entry of the history is an instruction's last row and its last steps. In place of the step of the word that names
# the instruction stands the instruction that came next. The history's last entry holds the row before.
_STEPS, _ENTRY, _MOST_ENTRY_BITS = 8, 16, 12
_GROUP = 128  # offsets that share a least value, a shift and a number of bytes
SLACK = 8  # words that end a stream, so that one test a row keeps reading inside it
DAMAGED = -1


def new_history(rows: int) -> Words:
    return np.empty(((1 << min(rows.bit_length(), _MOST_ENTRY_BITS)) + 1) * _ENTRY, np.uint32)


def most_words(runs: int, accesses: int, offsets: int) -> int:
    return runs * _RUN[0] + accesses * _ACCESS[0] + offsets + 3 * (offsets // _GROUP + 1) + SLACK


@inlined
def _exchange(
    given: Any, at: int, predicted: int, word: int, missed: int, stream: Words, cursor: int, encoding: bool
) -> Any:
    """Take a word from `given` to the stream, or back. Return it, the row's misses so far and the new cursor."""
    if encoding:
        value = int64(given[uint64(at + word)])
        if (value - predicted) & 0xFFFFFFFF:
            stream[uint64(cursor)] = value - predicted
            missed, cursor = missed | 1 << word, cursor + 1
    else:
        value = int64(predicted)
        if missed >> word & 1:
            value, cursor = value + int64(stream[uint64(cursor)]), cursor + 1
        given[uint64(at + word)] = value
    return value, missed, cursor


@inlined
def _rows(rows: Words, kind: Any, history: Words, misses: Octets, stream: Words, cursor: int, encoding: bool) -> int:
    """One walk serves both directions, so that they cannot predict differently."""
    width, key, following, striding = kind
    for index in range(len(history)):
        history[index] = 0
    before, entry = len(history) - _ENTRY, 0
    for row in range(len(misses)):
        if not 0 <= cursor <= len(stream) - SLACK:
            return DAMAGED
        missed, next_one = 0 if encoding else int64(misses[row]), uint64(entry + _STEPS + key)
        value, missed, cursor = _exchange(rows, row * width, history[next_one], key, missed, stream, cursor, encoding)
        history[next_one], entry = value, value * _ENTRY & before - 1
        for word in range(width):
            if word != key:
                last = uint64((before if following >> word & 1 else entry) + word)
                step, moves = uint64(entry + _STEPS + word), (following | striding) >> word & 1
                reference = int64(history[last])
                predicted = reference + (int64(history[step]) if moves else 0)
                value, missed, cursor = _exchange(rows, row * width, predicted, word, missed, stream, cursor, encoding)
                history[last] = value
                if moves:
                    history[step] = value - reference
        if encoding:
            misses[row] = missed
    return cursor


@inlined
def _narrow(offsets: NDArray[np.int32], stream: Words, octets: Octets, cursor: int) -> int:
    for first in range(0, len(offsets), _GROUP):
        group = offsets[first : first + _GROUP]
        least, greatest, differing = group[0], group[0], np.int32(0)
        for index in range(len(group)):
            least, greatest = min(least, group[index]), max(greatest, group[index])
            differing = np.int32(differing | group[index] ^ group[0])
        shift = planes = 0
        while differing and not differing >> shift & 1:
            shift += 1
        while int64(greatest) - least >> shift + 8 * planes:
            planes += 1
        stream[cursor], stream[cursor + 1] = least, planes << 8 | shift
        for plane in range(planes):
            start, down = uint64(4 * cursor + 8 + plane * len(group)), np.uint32(shift + 8 * plane)
            for index in range(len(group)):
                octets[start + uint64(index)] = np.uint32(group[index] - least) >> down
        for spare in range(planes * len(group), planes * len(group) + 3 & -4):
            octets[4 * cursor + 8 + spare] = 0
        cursor += 2 + (planes * len(group) + 3 >> 2)
    return cursor


@inlined
def _widen(offsets: NDArray[np.int32], stream: Words, octets: Octets, cursor: int) -> int:
    for first in range(0, len(offsets), _GROUP):
        if not 0 <= cursor <= len(stream) - SLACK:
            return DAMAGED
        group, least = offsets[first : first + _GROUP], stream[cursor]
        planes, shift = int64(stream[cursor + 1]) >> 8, stream[cursor + 1] & 31
        if 4 * cursor + 8 + planes * len(group) > len(octets):
            return DAMAGED
        for index in range(len(group)):
            group[index] = least
        for plane in range(planes):
            start, up = uint64(4 * cursor + 8 + plane * len(group)), np.uint32(shift + 8 * plane & 31)
            for index in range(len(group)):
                group[index] += np.uint32(octets[start + uint64(index)]) << up
        cursor += 2 + (planes * len(group) + 3 >> 2)
    return cursor


@compiled
def encode(
    runs: Words, accesses: Words, offsets: Any, history: Words, misses: Octets, stream: Words, octets: Octets, end: Any
) -> None:
    """`octets` is `stream` as bytes. `end[0]` receives the words used, less the slack."""
    count = len(runs) // _RUN[0]
    cursor = _rows(runs, _RUN, history, misses[:count], stream, 0, True)
    cursor = _rows(accesses, _ACCESS, history, misses[count:], stream, cursor, True)
    end[0] = _narrow(offsets, stream, octets, cursor)


@compiled
def decode(
    runs: Words, accesses: Words, offsets: Any, history: Words, misses: Octets, stream: Words, octets: Octets, end: Any
) -> None:
    """The reverse of `encode`. `end[0]` is DAMAGED if the stream ends too soon."""
    count = len(runs) // _RUN[0]
    cursor = _rows(runs, _RUN, history, misses[:count], stream, 0, False)
    cursor = _rows(accesses, _ACCESS, history, misses[count:], stream, cursor, False)
    end[0] = _widen(offsets, stream, octets, cursor)
