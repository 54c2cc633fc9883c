"""The special function unit's quadratic interpolation.

Each row of `interpolation.json` covers a stretch of inputs, and holds the integers c0, c1 and c2 of
`c0 + c1 * x + c2 * square(x)`. They were fitted by least squares to a Hopper GPU's result for every input of the
stretch. envytools' model of the Tesla GPUs gave the formula and the squarer's truncation.
"""

import functools
import json
import math
from pathlib import Path
from typing import NamedTuple

from tracestudio.engine.codegen.lanes import look_up
from tracestudio.engine.codegen.value import Value, select
from tracestudio.ptx.types import F32, F64, U16, U64

X_BITS = 17
_LOW_BITS = 9
_TO_DOUBLE = 0x433 << 52  # 2^52, whose low bits count ones


class _Field(NamedTuple):
    """A coefficient is `offset + step * field`."""

    start: int
    width: int
    step: int
    offset: int

    def of(self, rows: Value) -> Value:
        return rows >> self.start & (1 << self.width) - 1


@functools.cache
def _table(function: str) -> tuple[list[int], list[_Field]]:
    """Each row packed into 64 bits, so that a lane needs one look-up."""
    rows = json.loads(Path(__file__).with_suffix(".json").read_text())[function]
    words, fields, start = [0] * len(rows), [], 0
    for power, column in enumerate(zip(*rows, strict=True)):
        offset = 0 if power else min(column)
        step = math.gcd(*(each - offset for each in column)) * (-1 if min(column) < 0 else 1)
        counts = [(each - offset) // step for each in column]
        words = [word | count << start for word, count in zip(words, counts, strict=True)]
        fields.append(_Field(start, max(counts).bit_length(), step, offset))
        start += fields[-1].width
    return words, fields


def _square(x: Value) -> Value:
    """About x * x / 2^19. The partial products below 2^18 are never formed."""
    high, low = (x >> _LOW_BITS).to(U16), x.to(U16) & (1 << _LOW_BITS) - 1
    total = high * high >> 1
    for bit in range(1, X_BITS - _LOW_BITS):
        total += select(high & 1 << bit != 0, low >> _LOW_BITS - bit, 0)
    return total


def interpolate(function: str, place: Value, x_bits: int = X_BITS) -> Value:
    """`place` holds the row's number above x. The result has 64 bits, and is in the table's own unit."""
    words, (c0, c1, c2) = _table(function)
    rows, x = look_up(U64, words, place >> x_bits), place & (1 << x_bits) - 1
    square = _square(x << X_BITS - x_bits)
    return (
        c0.of(rows) * c0.step + c0.offset + c1.of(rows) * x.to(U64) * c1.step + c2.of(rows) * square.to(U64) * c2.step
    )


def cut_to_single(number: Value, fraction_bits: int) -> Value:
    """A fixed-point number of up to 52 bits, rounded towards zero."""
    exact = (number | _TO_DOUBLE).view(F64) - 2.0**52
    return (exact.view(U64) & -1 << 29).view(F64).to(F32) * 2.0**-fraction_bits
