"""Exact f32 and f64 arithmetic in every rounding mode, on a host that only rounds to nearest.

A directed result is the nearest one, moved by one step if the exact result lies on the wrong side of it.
"""

import math

from tracestudio.engine.codegen.value import Operand, Value, constant, intrinsic, maximum, minimum, select
from tracestudio.ptx.types import F32, F64, S64, U32, U64, Type

SMALLEST_NORMAL = {F32: 2.0**-126, F64: 2.0**-1022}


def raw(a: Value) -> Value:
    """`a` with whichever NaN the host made, for code whose result does not depend on that."""
    return Value(a.type, a.ref, a.shape)


def loose(a: Value, is_loose: bool = True) -> Value:
    """`a` as the result of arithmetic, whose f32 NaN is 0x7fffffff."""
    return Value(a.type, a.ref, a.shape, is_loose and a.type is F32)


def bits(a: Value) -> Value:
    return raw(a).view(a.type.unsigned)


def choose(condition: Value, a: Operand, b: Operand) -> Value:
    """`select` among results of arithmetic."""
    a, b = (raw(each) if isinstance(each, Value) else each for each in (a, b))
    return loose(select(condition, a, b))


def magnitude(a: Value) -> Value:
    return intrinsic("fabs", a)


def fused(a: Value, b: Operand, c: Operand) -> Value:
    return intrinsic("fma", a, a.like(b), a.like(c))


def is_nan(a: Value) -> Value:
    return a != a


def is_finite(a: Value) -> Value:
    return magnitude(a) < math.inf


def zero_where(condition: Value, a: Value) -> Value:
    """Keep only the sign."""
    return loose(select(condition, bits(a) & a.type.signed.minimum, bits(a)).view(a.type), a.loose_nan)


def flush(a: Value, ftz: bool = True) -> Value:
    return zero_where(magnitude(a) < SMALLEST_NORMAL[a.type], a) if ftz else a


def saturate(a: Value, sat: bool = True) -> Value:
    """Clamp to [+0, 1]; NaN gives +0."""
    if not sat:
        return a
    positive = select(a > 0, raw(a), 0)
    return select(positive < 1, positive, 1)


def widen(a: Value) -> Value:
    return raw(a).to(F64)


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The nearest sum, and exactly what it lacks."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def to_odd(nearest: Value, error: Value) -> Value:
    """Mark an inexact result in its last bit, so that it can be rounded again to a shorter format."""
    inexact = magnitude(error) > 0
    too_large = (error < 0) ^ (nearest < 0)
    return select(inexact, bits(nearest) - too_large.to(nearest.type.unsigned) | 1, bits(nearest)).view(nearest.type)


def direct(nearest: Value, error: Value, rounding: str | None) -> Value:
    """Round in any mode. `error` has the sign of the exact result minus `nearest`; NaN stands for none."""
    if rounding in (None, "rn"):
        return nearest
    word = bits(nearest)
    negative = word.view(word.type.signed) < 0
    if rounding == "rz":
        moved = word - select(negative, error > 0, error < 0).to(word.type)
    else:
        wrong_side, outwards = (error < 0, negative) if rounding == "rm" else (error > 0, ~negative)
        moved = select(wrong_side, select(outwards, word + 1, word - 1), word)
    return loose(moved.view(nearest.type), nearest.loose_nan)


def narrow(a: Value, rounding: str | None) -> Value:
    """From f64 to f32."""
    nearest = a.to(F32)
    return direct(nearest, a - nearest.to(F64), rounding)


def _power_of_two(exponent: Value) -> Value:
    return (exponent + 1023 << 52).view(F64)


def _normalise(a: Value) -> tuple[Value, Value]:
    """An f64 as a fraction in [1, 2), or zero or infinity, and an exponent."""
    tiny = magnitude(a) < SMALLEST_NORMAL[F64]
    word = bits(select(tiny, a * 2.0**64, a))
    exponent = (word >> 52 & 0x7FF).view(S64) - select(tiny, constant(S64, 1023 + 64), 1023)
    fraction = (word & ~(0x7FF << 52) | 1023 << 52).view(F64)
    return select((a != 0) & is_finite(a), fraction, a), exponent


def residual(a: Value, b: Value, c: Value, result: Value) -> Value:
    """A number with the sign of `a * b + c - result`, where `result` is close to the sum. All are f64.

    The terms are scaled so that nothing underflows; the rest is Boldo and Muller's exact error of an fma.
    """
    (a, a_exponent), (b, b_exponent) = _normalise(a), _normalise(b)
    c, result = (
        fraction * _power_of_two(maximum(minimum(exponent - a_exponent - b_exponent, 300), -300))
        for fraction, exponent in (_normalise(c), _normalise(result))
    )
    nearest, product = fused(a, b, c), a * b
    small, smallest = two_sum(c, fused(a, b, -product))
    large, rest = two_sum(product, small)
    return select(nearest == result, ((large - nearest) + rest) + smallest, nearest - result)


def multiply_add(a: Value, b: Value | None, c: Value | None, rounding: str | None) -> Value:
    """`a * b + c`, rounded once. Without `b` it is a sum, and without `c` a product."""
    if rounding == "rm" and c is not None:  # this also makes an exact zero negative
        return negate(multiply_add(negate(a), b, negate(c), "rp"))
    nearest = a * b if c is None and b is not None else a + a.like(c) if b is None else fused(a, b, c)  # type: ignore[arg-type]
    if rounding in (None, "rn"):
        return nearest
    if a.type is F64:
        return direct(
            nearest, residual(a, a.like(1 if b is None else b), a.like(0 if c is None else c), nearest), rounding
        )
    product = widen(a) if b is None else widen(a) * widen(b)
    total, lost = (product, 0) if c is None else two_sum(product, widen(c))
    return direct(nearest, (total - widen(nearest)) + lost, rounding)


def negate(a: Value) -> Value:
    """An f64 NaN keeps its sign."""
    return -a if a.type is F32 else select(is_nan(a), a, -a)


def divide(a: Value, b: Value, rounding: str | None) -> Value:
    nearest = a / b
    if rounding in (None, "rn"):
        return nearest
    if a.type is F32:
        return direct(nearest, widen(a) / widen(b) - widen(nearest), rounding)
    excess = residual(nearest, b, a.like(0), a)
    return direct(nearest, select(b < 0, excess, -excess), rounding)


def square_root(a: Value, rounding: str | None) -> Value:
    nearest = intrinsic("sqrt", a)
    if a.type is F32:  # LLVM would take the later choice of a NaN for the root's own, and drop it
        nearest = loose((bits(nearest) | -(a < 0).to(U32)).view(F32))
    if rounding in (None, "rn"):
        return nearest
    if a.type is F32:
        return direct(nearest, widen(a) - widen(nearest) * widen(nearest), rounding)
    return direct(nearest, -residual(nearest, nearest, a.like(0), a), rounding)


def from_integer(a: Value, type: Type, rounding: str | None) -> Value:
    """`rounding` may also be "odd"."""
    if rounding == "rn" or a.type.bits <= type.bits // 2:
        return a.to(type)
    if a.type.bits == 32:
        return narrow(a.to(F64), rounding)
    nearest, error = two_sum((a >> 32).to(F64) * 2.0**32, (a.view(U64) & 0xFFFFFFFF).to(F64))
    if type is F32:
        return narrow(to_odd(nearest, error), rounding)
    return to_odd(nearest, error) if rounding == "odd" else direct(nearest, error, rounding)
