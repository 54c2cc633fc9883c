"""Single and double precision arithmetic."""

import math
from collections.abc import Callable
from functools import reduce

from tracestudio.engine.codegen.value import Value, intrinsic, select
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa.groups import FLOATS, ROUNDINGS
from tracestudio.engine.isa.rounding import (
    SMALLEST_NORMAL,
    bits,
    choose,
    divide,
    flush,
    is_finite,
    is_nan,
    magnitude,
    multiply_add,
    negate,
    saturate,
    square_root,
    zero_where,
)
from tracestudio.ptx.types import F64

_SINGLE = {"rounding": ROUNDINGS, "type": ("f32",)}
_DOUBLE = {"rounding": ROUNDINGS, "type": ("f64",)}


def _flushed(compute: Callable[[float], Value], ftz: bool) -> Value:
    """`compute(scale)` gives the result times `scale`.

    A result is flushed if it is subnormal when rounded to full precision, which twice the result shows.
    """
    result = compute(1)
    return zero_where(magnitude(compute(2)) < 2 * SMALLEST_NORMAL[result.type], result) if ftz else result


def _times(a: Value, scale: float) -> Value:
    return a if scale == 1 else a * scale


@instruction("{operation}{.rounding}{.ftz}{.sat}.{type} d, a, b", operation=("add", "sub"), **_SINGLE)
@instruction("{operation}{.rounding}.{type} d, a, b", operation=("add", "sub"), **_DOUBLE)
def add(a: Value, b: Value, operation: str, rounding: str | None, ftz: bool = False, sat: bool = False) -> Value:
    a, b = flush(a, ftz), flush(b, ftz)
    if operation == "sub" and rounding in (None, "rn"):
        return saturate(flush(a - b, ftz), sat)
    return saturate(flush(multiply_add(a, None, b if operation == "add" else negate(b), rounding), ftz), sat)


@instruction("mul{.rounding}{.ftz}{.sat}.{type} d, a, b", **_SINGLE)
@instruction("mul{.rounding}.{type} d, a, b", **_DOUBLE)
def mul(a: Value, b: Value, rounding: str | None, ftz: bool = False, sat: bool = False) -> Value:
    a, b = flush(a, ftz), flush(b, ftz)
    return saturate(_flushed(lambda scale: multiply_add(_times(a, scale), b, None, rounding), ftz), sat)


@instruction("fma.{rounding}{.ftz}{.sat}.{type} d, a, b, c", **_SINGLE)
@instruction("fma.{rounding}.{type} d, a, b, c", **_DOUBLE)
@instruction("mad{.rounding}{.ftz}{.sat}.{type} d, a, b, c", **_SINGLE)
@instruction("mad{.rounding}.{type} d, a, b, c", **_DOUBLE)
def fma(a: Value, b: Value, c: Value, rounding: str | None, ftz: bool = False, sat: bool = False) -> Value:
    a, b, c = flush(a, ftz), flush(b, ftz), flush(c, ftz)
    return saturate(_flushed(lambda scale: multiply_add(_times(a, scale), b, _times(c, scale), rounding), ftz), sat)


@instruction("div.{rounding}{.ftz}.{type} d, a, b", **_SINGLE)
@instruction("div.{rounding}.{type} d, a, b", **_DOUBLE)
def div(a: Value, b: Value, rounding: str, ftz: bool = False) -> Value:
    a, b = flush(a, ftz), flush(b, ftz)
    return _flushed(lambda scale: divide(_times(a, scale), b, rounding), ftz)


@instruction("rcp.{rounding}{.ftz}.{type} d, a", rounding=ROUNDINGS, type=FLOATS)
def rcp(a: Value, rounding: str, ftz: bool = False) -> Value:
    return div(a.like(1), a, rounding, ftz)


@instruction("sqrt.{rounding}{.ftz}.{type} d, a", **_SINGLE)
@instruction("sqrt.{rounding}.{type} d, a", **_DOUBLE)
def sqrt(a: Value, rounding: str, ftz: bool = False) -> Value:
    return square_root(flush(a, ftz), rounding)


@instruction("{operation}{.ftz}.{type} d, a", operation=("neg", "abs"), type=("f32",))
@instruction("{operation}.{type} d, a", operation=("neg", "abs"), type=("f64",))
def sign(a: Value, operation: str, ftz: bool = False) -> Value:
    result = -flush(a, ftz) if operation == "neg" else magnitude(flush(a, ftz))
    return select(is_nan(a), quiet(a), result) if a.type is F64 else result


def quiet(nan: Value) -> Value:
    return (bits(nan) | 1 << 51).view(F64)


@instruction("copysign.{type} d, a, b", type=FLOATS)
def copysign(a: Value, b: Value) -> Value:
    sign = a.type.signed.minimum
    return (a.view(a.type.unsigned) & sign | b.view(a.type.unsigned) & ~sign).view(a.type)


def extreme(a: Value, b: Value, operation: str, keeps_nan: bool = False, xorsign: bool = False) -> Value:
    """-0 is below +0, and a number wins over NaN unless `keeps_nan`."""
    x, y = (magnitude(a), magnitude(b)) if xorsign else (a, b)
    wins, tie = (x < y, bits(x) | bits(y)) if operation == "min" else (x > y, bits(x) & bits(y))
    result = choose(x == y, tie.view(a.type), choose(wins | is_nan(x if keeps_nan else y), x, y))
    return intrinsic("copysign", result, (bits(a) ^ bits(b)).view(a.type)) if xorsign else result


@instruction("{operation}{.ftz}{.NaN}{.xorsign}{.abs}.{type} d, a, b, c?", operation=("min", "max"), type=("f32",))
def extreme_single(
    a: Value, b: Value, c: Value | None, operation: str, ftz: bool, NaN: bool, xorsign: bool, abs: bool
) -> Value:
    if c is None:
        require(xorsign == abs, ".xorsign and .abs go together")
        return extreme(flush(a, ftz), flush(b, ftz), operation, NaN, xorsign)
    require(not xorsign, ".xorsign takes two operands")
    operands = (flush(magnitude(each) if abs else each, ftz) for each in (a, b, c))
    return reduce(lambda x, y: extreme(x, y, operation, NaN), operands)


@instruction("{operation}.{type} d, a, b", operation=("min", "max"), type=("f64",))
def extreme_double(a: Value, b: Value, operation: str) -> Value:
    return select(is_nan(a) & is_nan(b), quiet(b), extreme(a, b, operation))


def _is_subnormal(a: Value) -> Value:
    return (magnitude(a) < SMALLEST_NORMAL[a.type]) & (a != 0)


_CLASSES: dict[str, Callable[[Value], Value]] = {
    "finite": is_finite,
    "infinite": lambda a: magnitude(a) == math.inf,
    "number": lambda a: ~is_nan(a),
    "notanumber": is_nan,
    "normal": lambda a: is_finite(a) & ~_is_subnormal(a),
    "subnormal": _is_subnormal,
}


@instruction("testp.{kind}.{type} p:pred, a", kind=tuple(_CLASSES), type=FLOATS)
def testp(a: Value, kind: str) -> Value:
    return _CLASSES[kind](a)
