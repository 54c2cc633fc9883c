"""Integers that differ between lanes by known constants: a scalar base plus a pattern of 32 offsets.

Addresses mostly have this shape, and keeping it turns their arithmetic and their bounds checks into scalar code.
"""

import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tracestudio.trace.columns import LANES

Pattern = tuple[int, ...]
FLAT: Pattern = (0,) * LANES
BITWISE: dict[str, Callable[[int, int], int]] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


class Shape(NamedTuple):
    """What is known of a value that is not simply varying."""

    pattern: Pattern = FLAT
    zeros: int = 0  # low bits of the base that are known to be 0
    constant: int | None = None  # the base, as a signed number


def wrap(number: int, bits: int) -> int:
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def pattern_of(offsets: Iterable[int], bits: int) -> Pattern:
    pattern = tuple([wrap(offset, bits) for offset in offsets])
    return pattern if any(pattern) else FLAT


def trailing_zeros(number: int, bits: int) -> int:
    return min(bits, (number & -number).bit_length() - 1) if number else bits


def carries_nothing(shape: Shape) -> bool:
    """Whether the pattern lies within the base's zero bits, so that adding it is the same as or-ing it."""
    return min(shape.pattern) >= 0 and max(shape.pattern) >> shape.zeros == 0


def combine(operation: str, a: Shape, b: Shape, bits: int) -> Shape | None:
    """The shape of `a operation b`, if applying the operation to the two bases gives its base."""
    if operation in ("mul", *BITWISE) and a.constant is not None and a.pattern is FLAT:
        a, b = b, a
    flat, factor = a.pattern is FLAT and b.pattern is FLAT, b.constant if b.pattern is FLAT else None
    if operation in ("add", "sub"):
        sign = 1 if operation == "add" else -1
        offsets = FLAT if flat else pattern_of((x + sign * y for x, y in zip(a.pattern, b.pattern, strict=True)), bits)
        return Shape(offsets, min(a.zeros, b.zeros))
    if operation == "shl" and factor is not None:
        return Shape(pattern_of((x << factor for x in a.pattern), bits), min(bits, a.zeros + factor))
    if operation == "mul" and (flat or factor is not None):
        return Shape(pattern_of((x * (factor or 0) for x in a.pattern), bits), min(bits, a.zeros + b.zeros))
    if operation in BITWISE:
        zeros = max(a.zeros, b.zeros) if operation == "and" else min(a.zeros, b.zeros)
        if flat:
            return Shape(FLAT, zeros)
        if factor is not None and carries_nothing(a):
            # The base takes the constant's low bits, so the pattern holds the lanes' differences from them.
            apply = BITWISE[operation]
            return Shape(pattern_of((apply(x, factor) - apply(0, factor) for x in a.pattern), bits), zeros)
    if operation in ("lshr", "ashr") and factor is not None and carries_nothing(a):
        return Shape(pattern_of((x >> factor for x in a.pattern), bits), max(0, a.zeros - factor))
    return Shape() if flat else None


def meet(a: Shape | None, b: Shape | None) -> Shape | None:
    """What holds of a value that has either shape."""
    if a is None or b is None or a.pattern != b.pattern:
        return None
    return Shape(a.pattern, min(a.zeros, b.zeros), a.constant if a.constant == b.constant else None)
