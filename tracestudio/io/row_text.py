"""Turn columns of integers into lines of text, many times faster than Python formats them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled

_LITERAL, _DECIMAL, _HEXADECIMAL, _THOUSANDTHS, _LOOKUP = range(5)
_STYLES = {"": _DECIMAL, "x": _HEXADECIMAL, "m": _THOUSANDTHS}
_WIDEST_NUMBER = 24
_BUFFER_BYTES = 4 << 20


@compiled
def _write_number(out: Any, at: int, value: int, style: int) -> int:
    start, digits = at, 0
    while value or digits < (4 if style == _THOUSANDTHS else 1):
        if style == _THOUSANDTHS and digits == 3:
            out[at], at = ord("."), at + 1
        if style == _HEXADECIMAL:
            digit, value = value & 15, value >> 4
        else:
            digit, value = value % 10, value // 10
        out[at], at, digits = digit + (ord("0") if digit < 10 else ord("a") - 10), at + 1, digits + 1
    if style == _HEXADECIMAL:
        out[at], out[at + 1], at = ord("x"), ord("0"), at + 2
    for step in range((at - start) // 2):
        out[start + step], out[at - 1 - step] = out[at - 1 - step], out[start + step]
    return at


@compiled
def _write_rows(out: Any, columns: Any, steps: Any, texts: Any, bounds: Any) -> int:
    at = 0
    for row in range(columns.shape[1]):
        for step in range(len(steps)):
            style, column, first_text = steps[step, 0], steps[step, 1], steps[step, 2]
            value = 0 if style == _LITERAL else columns[column, row]
            if value < 0:
                continue
            if style == _LITERAL or style == _LOOKUP:  # noqa: SIM109
                for place in range(bounds[first_text + value], bounds[first_text + value + 1]):
                    out[at], at = texts[place], at + 1
            else:
                at = _write_number(out, at, value, style)
    return at


class RowText:
    """A template such as `<position>,<mask:x>,<name>`. `:x` is hexadecimal, and `:m` divides by 1000.

    A column that has a list in `texts` indexes that list. A negative value is left out.
    """

    def __init__(self, template: str, texts: Mapping[str, Sequence[str]]) -> None:
        self._names: list[str] = []
        steps, encoded, self._widest = [], list[bytes](), 0
        for name, style, literal in re.findall(r"<(\w+):?(\w?)>|([^<]+)", template):
            choices = [each.encode(errors="replace") for each in ([literal] if literal else texts.get(name, ()))]
            self._names += [name] * (bool(name) and name not in self._names)
            kind = _LITERAL if literal else _LOOKUP if name in texts else _STYLES[style]
            steps.append((kind, self._names.index(name) if name else 0, len(encoded)))
            encoded += choices
            self._widest += max(map(len, choices), default=_WIDEST_NUMBER)
        self._tables = np.array(steps), np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)])

    def lines(self, columns: Mapping[str, Any]) -> Iterator[NDArray[np.uint8]]:
        """The text in pieces. A column may be one number for all rows."""
        table = np.array(np.broadcast_arrays(*(columns[name] for name in self._names)), np.int64)
        rows = max(1, _BUFFER_BYTES // self._widest)
        for start in range(0, table.shape[1], rows):
            piece = np.ascontiguousarray(table[:, start : start + rows])
            out = np.empty(piece.shape[1] * self._widest, np.uint8)
            yield out[: _write_rows(out, piece, *self._tables)]
