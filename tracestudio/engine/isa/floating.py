"""Single and double precision arithmetic."""

from __future__ import annotations

import operator

from tracestudio.engine.codegen.value import Value, intrinsic
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.groups import FLOATS

_BINARY = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}


@instruction("{operation}{.rn}.{type} d, a, b", operation=tuple(_BINARY), type=FLOATS)
def arithmetic(a: Value, b: Value, operation: str) -> Value:
    return _BINARY[operation](a, b)


@instruction("{operation}.rn.{type} d, a, b, c", operation=("fma", "mad"), type=FLOATS)
def fma(a: Value, b: Value, c: Value) -> Value:
    return intrinsic("fma", a, b, c)


@instruction("sqrt.rn.{type} d, a", type=FLOATS)
def sqrt(a: Value) -> Value:
    return intrinsic("sqrt", a)


@instruction("rcp.rn.{type} d, a", type=FLOATS)
def rcp(a: Value) -> Value:
    return 1 / a


@instruction("neg.f32 d:f32, a:f32")
def neg(a: Value) -> Value:
    return -a


@instruction("abs.f32 d:f32, a:f32")
def absolute(a: Value) -> Value:
    return intrinsic("fabs", a)
