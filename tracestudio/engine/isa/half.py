"""f16 and bf16 arithmetic, scalar and packed."""

import operator

from tracestudio.engine.codegen.value import Value, select
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa import floating, formats
from tracestudio.engine.isa.formats import computing_type, decode, elementwise, encode, flush_result
from tracestudio.engine.isa.groups import BF16S, F16S, ROUNDINGS
from tracestudio.engine.isa.rounding import magnitude, raw, saturate, to_odd, two_sum
from tracestudio.ptx.types import Type

_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_OUT_OF_BOUNDS_NAN = 0x7FF7  # what a tensor copy reads outside its tensor


def _round(exact: Value, type: Type, ftz: bool, sat: bool, rounding: str = "rn") -> Value:
    return encode(saturate(flush_result(exact, type) if ftz else exact, sat), type, rounding)


@instruction("{operation}{.rn}{.ftz}{.sat}.{type} d, a, b", operation=tuple(_ARITHMETIC), type=F16S)
@instruction("{operation}{.rn}.{type} d, a, b", operation=tuple(_ARITHMETIC), type=BF16S)
def arithmetic(a: Value, b: Value, operation: str, ftz: bool = False, sat: bool = False) -> Value:
    """f32 has more than twice the digits, so rounding to it first changes nothing."""
    return elementwise(
        lambda a, b: _round(_ARITHMETIC[operation](decode(a, ftz), decode(b, ftz)), a.type, ftz, sat), a, b
    )


@instruction("fma.rn{.ftz}{.sat}{.relu}{.oob}.{type} d, a, b, c", type=F16S)
@instruction("fma.{rounding}{.relu}{.oob}.{type} d, a, b, c", rounding=ROUNDINGS, type=BF16S)
def fma(
    a: Value,
    b: Value,
    c: Value,
    rounding: str = "rn",
    relu: bool = False,
    oob: bool = False,
    ftz: bool = False,
    sat: bool = False,
) -> Value:
    require(not (sat and relu), ".sat and .relu do not go together")
    require(not (oob and ftz), ".oob and .ftz do not go together")

    def one(a: Value, b: Value, c: Value) -> Value:
        x, y, z = (raw(decode(each, ftz)).to(computing_type(a.type)) for each in (a, b, c))
        exact = -to_odd(*two_sum(-x * y, -z)) if rounding == "rm" else to_odd(*two_sum(x * y, z))  # for zero's sign
        result = _round(formats.relu(exact, relu), a.type, ftz, sat, rounding)
        return (
            select((a & 0x7FFF == _OUT_OF_BOUNDS_NAN) | (b & 0x7FFF == _OUT_OF_BOUNDS_NAN), 0, result)
            if oob
            else result
        )

    return elementwise(one, a, b, c)


@instruction("{operation}{.ftz}.{type} d, a", operation=("neg", "abs"), type=F16S)
@instruction("{operation}.{type} d, a", operation=("neg", "abs"), type=BF16S)
def sign(a: Value, operation: str, ftz: bool = False) -> Value:
    return elementwise(lambda a: encode((operator.neg if operation == "neg" else magnitude)(decode(a, ftz)), a.type), a)


@instruction("{operation}{.ftz}{.NaN}{.xorsign}{.abs}.{type} d, a, b", operation=("min", "max"), type=F16S)
@instruction("{operation}{.NaN}{.xorsign}{.abs}.{type} d, a, b", operation=("min", "max"), type=BF16S)
def extreme(
    a: Value, b: Value, operation: str, NaN: bool = False, xorsign: bool = False, abs: bool = False, ftz: bool = False
) -> Value:
    require(xorsign == abs, ".xorsign and .abs go together")
    return elementwise(
        lambda a, b: encode(floating.extreme(decode(a, ftz), decode(b, ftz), operation, NaN, xorsign), a.type), a, b
    )
