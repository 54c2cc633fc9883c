"""The special function unit's approximations.

The unit itself flushes subnormals. ptxas scales around it where an instruction does not say .ftz.
"""

import math

from tracestudio.engine.codegen.lanes import look_up
from tracestudio.engine.codegen.value import Value, cast, constant, intrinsic, minimum, select
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa import floating
from tracestudio.engine.isa.formats import decode, elementwise, encode
from tracestudio.engine.isa.groups import BF16S, F16S, HALVES
from tracestudio.engine.isa.interpolation import cut_to_single, interpolate
from tracestudio.engine.isa.rounding import (
    SMALLEST_NORMAL,
    bits,
    choose,
    flush,
    fused,
    is_finite,
    is_nan,
    loose,
    magnitude,
)
from tracestudio.ptx.types import F16, F32, F64, S32, S64, U32, U64

_TINY = SMALLEST_NORMAL[F32]
_SIGN, _UNIT = 1 << 31, 1 << 23  # an f32's sign bit, and the lowest bit of its exponent
_FRACTION, _ONE, _INFINITY = _UNIT - 1, 127 * _UNIT, 255 * _UNIT
_SINGLE = ("f32",)
# From 2^-8 up to 8, each power of two has 2 to the power of so many rows in tanh's table.
_TANH_ROW_BITS = (0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 3)


def _with_sign(size: Value, sign: Value) -> Value:
    return loose((bits(size) | sign & _SIGN).view(F32))


def _significand(function: str, place: Value, dropped: int, x_bits: int = 17) -> Value:
    """An interpolated fraction with its leading one, so that adding it raises an exponent by one."""
    return (interpolate(function, place, x_bits) >> dropped).to(U32)


def _reciprocal(a: Value) -> Value:
    word = bits(a)
    result = (_significand("rcp", word & _FRACTION, 15, 16) + 252 * _UNIT - (word & _INFINITY)).view(F32)
    result = choose(magnitude(a) > 2.0**126, 0, choose(magnitude(a) < _TINY, math.inf, result))
    return choose(is_nan(a), a, _with_sign(result, word))


def _root(a: Value, inverse: bool) -> Value:
    """The tables cover the inputs from 1 to 4."""
    above_one = (bits(a) - _ONE).view(S32)
    place, half_exponent = above_one.view(U32) & 2 * _UNIT - 1, (above_one >> 24 << 23).view(U32)
    if inverse:
        word = select(place == 0, 2 * _UNIT, _significand("rsqrt", place, 16)) + 125 * _UNIT - half_exponent
    else:
        word = _significand("sqrt", place, 17) + 126 * _UNIT + half_exponent
    of_zero = (bits(a) & _SIGN | _INFINITY * inverse).view(F32)
    special = choose(magnitude(a) < _TINY, of_zero, choose(a > 0, a.like(0 if inverse else math.inf), math.nan))
    return choose((a >= _TINY) & (a < math.inf), word.view(F32), special)


def _power_of_two(a: Value) -> Value:
    """The argument is cut to 23 fraction bits. A negative one is inverted, not negated, unless it is whole."""
    size = cast("fptosi", select(magnitude(a) < 128, magnitude(a), 128) * float(_UNIT), S32)
    fixed = select(a < 0, select(size & _FRACTION == 0, -size, ~size), size).view(U32)
    result = (_significand("ex2", fixed & _FRACTION, 15) + 126 * _UNIT + (fixed & ~_FRACTION)).view(F32)
    return choose(is_nan(a), a, choose(a < -126, 0, result))


def _logarithm(a: Value) -> Value:
    word = bits(a)
    fixed = ((interpolate("lg2", word & _FRACTION) >> 2) + ((word >> 23).to(U64) - 127 << 36)).view(S64)
    result = _with_sign(cut_to_single((fixed ^ fixed >> 63).view(U64), 36), word - _ONE)
    result = choose(a < math.inf, choose(a < 0, math.nan, choose(a == 1, 0, result)), a)
    return choose(magnitude(a) < _TINY, -math.inf, result)


@instruction("ex2.approx{.ftz}.{type} d, a", type=_SINGLE)
def ex2(a: Value, ftz: bool) -> Value:
    if ftz:
        return _power_of_two(a)
    result = _power_of_two(choose(a < -126, a * 0.5, a))
    return choose(a < -126, result * result, result)


@instruction("lg2.approx{.ftz}.{type} d, a", type=_SINGLE)
def lg2(a: Value, ftz: bool) -> Value:
    if ftz:
        return _logarithm(a)
    tiny = magnitude(a) < _TINY
    result = _logarithm(choose(tiny, a * 2.0**24, a))
    return choose(tiny, result - 24, result)


@instruction("{operation}.approx{.ftz}.{type} d, a", operation=("sqrt", "rsqrt"), type=_SINGLE)
def root(a: Value, operation: str, ftz: bool) -> Value:
    inverse = operation == "rsqrt"
    if ftz:
        return _root(a, inverse)
    tiny = magnitude(a) < _TINY
    result = _root(choose(tiny, a * 2.0**24, a), inverse)
    return choose(tiny, result * 2.0 ** (12 if inverse else -12), result)


@instruction("{operation}.approx{.ftz}.{type} d, a", operation=("sin", "cos"), type=_SINGLE)
def sine(a: Value, operation: str) -> Value:
    """The angle becomes revolutions by a product that is rounded towards zero. The table covers a quarter of one."""
    size, per_radian = magnitude(a), 0.5 / math.pi
    turns = size * per_radian
    turns = (bits(turns) - ((turns > _TINY) & (fused(size, per_radian, -turns) < 0)).to(U32)).view(F32)
    part = select(is_finite(a), turns - intrinsic("floor", turns), 0)
    fixed = cast("fptosi", part * 2.0**25, S32).view(U32) + _UNIT * (operation == "cos")
    result = cut_to_single(interpolate("sin", select(fixed & _UNIT != 0, ~fixed, fixed) & _FRACTION), 37)
    sign = fixed << 7 if operation == "cos" else fixed << 7 ^ bits(a)
    return choose(is_finite(a), _with_sign(result, sign), math.nan)


@instruction("tanh.approx.{type} d, a", type=_SINGLE)
def tanh(a: Value) -> Value:
    size = bits(magnitude(a))
    binade = minimum((size >> 23) - 119, len(_TANH_ROW_BITS) - 1)
    rows_before = [sum(1 << each for each in _TANH_ROW_BITS[:index]) for index in range(len(_TANH_ROW_BITS))]
    first_and_bits = look_up(
        U32, [row << 17 | count for row, count in zip(rows_before, _TANH_ROW_BITS, strict=True)], binade
    )
    place = (first_and_bits & ~7) + ((size & _FRACTION) >> 6 - (first_and_bits & 7))
    result = choose(magnitude(a) < 8, cut_to_single(interpolate("tanh", place), 40), 1)
    return choose(magnitude(a) >= 2.0**-8, _with_sign(result, bits(a)), a)


@instruction("{operation}.approx.{type} d, a", operation=("tanh",), type=HALVES)
@instruction("{operation}.approx.{type} d, a", operation=("ex2",), type=F16S)
@instruction("{operation}.approx.ftz.{type} d, a", operation=("ex2",), type=BF16S)
def of_halves(a: Value, operation: str, ftz: bool = False) -> Value:
    """Results are cut off, but one that is too large is infinite."""

    def one(a: Value) -> Value:
        result = tanh(decode(a)) if operation == "tanh" else _power_of_two(decode(a))
        return encode(choose(result >= 2.0**16, math.inf, result) if a.type is F16 else result, a.type, "rz")

    return elementwise(one, a)


def factors(a: Value, b: Value, mode: str, ftz: bool, folded: bool = False) -> tuple[Value, Value]:
    """`a / b` as a product. Only .full scales a divisor so large that its reciprocal is flushed.

    ptxas works out the reciprocal of a constant itself, which is `folded`.
    """
    a, b = flush(a, ftz), flush(b, ftz)
    if mode == "full" or not ftz:
        scale = select(magnitude(b) < _TINY, b.like(2.0**24), 1)
        scale = select(magnitude(b) > 2.0**126, 0.25, scale) if mode == "full" else scale
        a, b = flush(a * scale, ftz), b * scale
    return a, flush(1 / b) if folded else _reciprocal(b)


@instruction("div.{mode}{.ftz}.{type} d, a, b", mode=("approx", "full"), type=_SINGLE)
def div(a: Value, b: Value, mode: str, ftz: bool, folded: bool = False) -> Value:
    return floating.mul(*factors(a, b, mode, ftz, folded), "rn", ftz)


@instruction("rcp.approx{.ftz}.{type} d, a", type=_SINGLE)
def rcp(a: Value, ftz: bool) -> Value:
    return _reciprocal(a) if ftz else div(a.like(1), a, "full", False)


@instruction("{operation}.approx.ftz.{type} d, a", operation=("rcp", "rsqrt"), type=("f64",))
def of_upper_word(a: Value, operation: str) -> Value:
    """Only the upper 32 bits of the operand count, and only those of the result are set."""
    upper = flush((bits(a) >> 32 << 32).view(F64))
    word = (bits(upper) >> 32).to(U32)
    above_one = (word - (1023 << 20)).view(S32)
    if operation == "rcp":
        scaled, exponent = _reciprocal(((word << 3 & _FRACTION) + _ONE).view(F32)), above_one >> 20
    else:
        scaled, exponent = _root(((above_one << 3 & 2 * _UNIT - 1) + _ONE).view(F32), True), above_one >> 21
    result = (bits(scaled) >> 3) + (1023 - 127 << 20) - (exponent << 20).view(U32)
    exact = flush(1 / (upper if operation == "rcp" else intrinsic("sqrt", upper)))
    result = select(is_finite(exact) & (exact != 0), result, (bits(exact) >> 32).to(U32))
    return (select(is_nan(exact), 0x7FFFFFFF, result).to(U64) << 32).view(F64)


@instruction("rsqrt.approx.{type} d, a", type=("f64",))
def rsqrt_double(a: Value) -> Value:
    """One step of third order from the upper word's root."""
    tiny = a < SMALLEST_NORMAL[F64]
    x = select(tiny, a * 2.0**54, a)
    guess = of_upper_word(x, "rsqrt")
    error = fused(x, -(guess * guess), 1)
    result = fused(fused(error, 0.375, 0.5), guess * error, guess)
    special = select(is_nan(a), floating.quiet(a), select(a < 0, constant(U64, 0xFFF8 << 48).view(F64), guess))
    return select((a > 0) & (a < math.inf), select(tiny, result * 2.0**27, result), special)
