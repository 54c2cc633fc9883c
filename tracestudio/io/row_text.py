"""Turn columns of integers into lines of text, many times faster than Python formats them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, inlined, int64, uint64

_LITERAL, _DECIMAL, _HEXADECIMAL, _THOUSANDTHS, _LOOKUP = range(5)
_STYLES = {"": _DECIMAL, "x": _HEXADECIMAL, "m": _THOUSANDTHS}
_WIDEST_NUMBER = 24
_BUFFER_BYTES = 1 << 20


@inlined
def _write_digits(out: Any, at: int, value: int, base: int, least: int) -> int:
    digits, rest = 0, uint64(value)
    while rest or digits < least:
        digits, rest = digits + 1, rest // uint64(base)
    rest = uint64(value)
    for place in range(at + digits - 1, at - 1, -1):
        digit, rest = int64(rest % uint64(base)), rest // uint64(base)
        out[uint64(place)] = digit + (ord("0") if digit < 10 else ord("a") - 10)
    return at + digits


@inlined
def _write_number(out: Any, at: int, value: int, style: int) -> int:
    if style == _DECIMAL:
        return _write_digits(out, at, value, 10, 1)
    if style == _HEXADECIMAL:
        out[at], out[at + 1] = ord("0"), ord("x")
        return _write_digits(out, at + 2, value, 16, 1)
    at = _write_digits(out, at, value // 1000, 10, 1)
    out[at] = ord(".")
    return _write_digits(out, at + 1, value % 1000, 10, 3)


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
                    out[uint64(at)], at = texts[uint64(place)], at + 1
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
        table = np.broadcast_arrays(*(columns[name] for name in self._names))
        rows = max(1, _BUFFER_BYTES // self._widest)
        for start in range(0, len(table[0]), rows):
            piece = np.array([column[start : start + rows] for column in table], np.int64)
            out = np.empty(piece.shape[1] * self._widest, np.uint8)
            yield out[: _write_rows(out, piece, *self._tables)]
