"""The special function unit's approximations.

Range reduction and special values follow the GPU. Its interpolation tables are not published, so polynomials stand in
for them; they are closer to the true function than the manual's bounds ask.
"""

from __future__ import annotations

import math
from functools import reduce

from tracestudio.engine.codegen.value import Value, intrinsic, select
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa import floating
from tracestudio.engine.isa.formats import decode, elementwise, encode
from tracestudio.engine.isa.groups import BF16S, F16S, HALVES
from tracestudio.engine.isa.rounding import SMALLEST_NORMAL, bits, choose, flush, fused, is_nan, magnitude, square_root
from tracestudio.ptx.types import F16, F32, F64, S32

# Least-squares fits at Chebyshev nodes, from the constant term up.
_EXP2 = (1, 0.6931472, 0.2402265, 0.05550357, 0.009618057, 0.0013390867, 0.00015461448)  # 2^x, |x| <= 1/2
_LOG2 = (  # log2(1 + x) / x, 1 + x between the roots of 1/2 and 2
    *(1.442695, -0.72134733, 0.4809106, -0.36070484, 0.28791833),
    *(-0.23892035, 0.21566986, -0.20742103, 0.12614846),
)
_SINE = (6.2831855, -41.341682, 81.60248, -76.58128, 39.760723)  # sin(2 pi x) / x in x^2, |x| <= 1/4
_TANH = (1, -1 / 3, 2 / 15, -17 / 315)  # Taylor's series of tanh(x) / x in x^2
_TO_INTEGER = 1.5 * 2**23  # adding it leaves a small number's nearest integer in the low bits
_TINY = SMALLEST_NORMAL[F32]
_SINGLE = ("f32",)


def _polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    return reduce(lambda total, each: fused(total, x, each), coefficients[-2::-1], x.like(coefficients[-1]))


@instruction("ex2.approx{.ftz}.{type} d, a", type=_SINGLE)
def ex2(a: Value, ftz: bool) -> Value:
    x = choose(a < -160, -160, a)
    x = choose(x > 129, 129, x)
    shifted = x + _TO_INTEGER
    whole, power = bits(shifted).view(S32) << 16 >> 16, _polynomial(x - (shifted - _TO_INTEGER), _EXP2)
    if ftz:
        power = choose(a < -126, 0, power)
    return power * ((whole >> 1) + 127 << 23).view(F32) * (whole - (whole >> 1) + 127 << 23).view(F32)


@instruction("lg2.approx{.ftz}.{type} d, a", type=_SINGLE)
def lg2(a: Value, ftz: bool) -> Value:
    tiny = magnitude(a) < _TINY
    word = bits(a if ftz else choose(tiny, a * 2.0**24, a)).view(S32)
    exponent = word - 0x3F3504F3 >> 23
    x = (word - (exponent << 23)).view(F32) - 1
    result = fused(x, _polynomial(x, _LOG2), (exponent if ftz else select(tiny, exponent - 24, exponent)).to(F32))
    result = choose(a < math.inf, choose(a < 0, math.nan, result), a)
    return choose(tiny if ftz else a == 0, -math.inf, result)


@instruction("{operation}.approx{.ftz}.{type} d, a", operation=("sin", "cos"), type=_SINGLE)
def sine(a: Value, operation: str) -> Value:
    """The GPU turns the angle into revolutions with a product that it rounds towards zero."""
    size, per_radian = magnitude(flush(a) if operation == "sin" else a), 0.5 / math.pi
    turns = size * per_radian
    turns = (bits(turns) - (fused(size, per_radian, -turns) < 0).to(F32.unsigned)).view(F32)
    x = turns - intrinsic("rint", turns)
    if operation == "cos":
        x = 0.25 - magnitude(x)
    else:
        x = (bits(choose(magnitude(x) > 0.25, intrinsic("copysign", x.like(0.5), x) - x, x)) ^ bits(a) & 1 << 31).view(
            F32
        )
    return x * _polynomial(x * x, _SINE)


@instruction("tanh.approx.{type} d, a", type=_SINGLE)
def tanh(a: Value) -> Value:
    large = intrinsic("copysign", 1 - 2 / (ex2(magnitude(a) * (2 / math.log(2)), True) + 1), a)
    return choose(magnitude(a) < 0.25, a * _polynomial(a * a, _TANH), large)


@instruction("{operation}.approx.{type} d, a", operation=("tanh",), type=HALVES)
@instruction("{operation}.approx.{type} d, a", operation=("ex2",), type=F16S)
@instruction("{operation}.approx.ftz.{type} d, a", operation=("ex2",), type=BF16S)
def of_halves(a: Value, operation: str, ftz: bool = False) -> Value:
    """Results are cut off, but one that is too large is infinite."""

    def one(a: Value) -> Value:
        result = tanh(decode(a)) if operation == "tanh" else ex2(decode(a), ftz)
        return encode(choose(result >= 2.0**16, math.inf, result) if a.type is F16 else result, a.type, "rz")

    return elementwise(one, a)


@instruction("rcp.approx{.ftz}.{type} d, a", type=_SINGLE)
def rcp(a: Value, ftz: bool) -> Value:
    return flush(1 / flush(a, ftz), ftz)


@instruction("sqrt.approx{.ftz}.{type} d, a", type=_SINGLE)
def sqrt(a: Value, ftz: bool) -> Value:
    return square_root(flush(a, ftz), "rn")


@instruction("rsqrt.approx{.ftz}.{type} d, a", type=_SINGLE)
@instruction("rsqrt.approx.{type} d, a", type=("f64",))
def rsqrt(a: Value, ftz: bool = False) -> Value:
    return 1 / intrinsic("sqrt", flush(a, ftz))


@instruction("{operation}.approx.ftz.{type} d, a", operation=("rcp", "rsqrt"), type=("f64",))
def of_upper_word(a: Value, operation: str) -> Value:
    """Only the upper 32 bits of the operand count, and only those of the result are set."""
    upper = flush((bits(a) >> 32 << 32).view(F64))
    result = flush(1 / upper) if operation == "rcp" else rsqrt(upper)
    return (select(is_nan(result), 0x7FFFFFFF, bits(result) >> 32) << 32).view(F64)


@instruction("div.{mode}{.ftz}.{type} d, a, b", mode=("approx", "full"), type=_SINGLE)
def div(a: Value, b: Value, mode: str, ftz: bool) -> Value:
    """The product with a reciprocal. Only .full scales a divisor so large that its reciprocal is flushed."""
    a, b = flush(a, ftz), flush(b, ftz)
    if mode == "full" or not ftz:
        scale = select(magnitude(b) < _TINY, b.like(2.0**24), 1)
        scale = select(magnitude(b) > 2.0**126, 0.25, scale) if mode == "full" else scale
        a, b = flush(a * scale, ftz and mode == "full"), b * scale
    return floating.mul(a, flush(1 / b), "rn", ftz)
