"""Integer arithmetic."""

from __future__ import annotations

from tracestudio.engine.codegen.value import Value, intrinsic, maximum, minimum, select
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.groups import INTEGERS, SIGNED
from tracestudio.ptx.types import Type

HALVES = ("lo", "hi", "wide")


def _product_type(type: Type, half: str) -> Type:
    return type.wide if half == "wide" else type


@instruction("add.{type} d, a, b", type=INTEGERS)
def add(a: Value, b: Value) -> Value:
    return a + b


@instruction("sub.{type} d, a, b", type=INTEGERS)
def sub(a: Value, b: Value) -> Value:
    return a - b


@instruction("mul.{half}.{type} d:product, a, b", half=HALVES, type=INTEGERS, product=_product_type)
def mul(a: Value, b: Value, half: str) -> Value:
    if half == "lo":
        return a * b
    product = a.to(a.type.wide) * b.to(a.type.wide)
    return product if half == "wide" else (product >> a.type.bits).to(a.type)


@instruction("mad.{half}.{type} d:product, a, b, c:product", half=HALVES, type=INTEGERS, product=_product_type)
def mad(a: Value, b: Value, c: Value, half: str) -> Value:
    return mul(a, b, half) + c


@instruction("sad.{type} d, a, b, c", type=INTEGERS)
def sad(a: Value, b: Value, c: Value) -> Value:
    return c + select(a < b, b - a, a - b)


@instruction("div.{type} d, a, b", type=INTEGERS)
def div(a: Value, b: Value) -> Value:
    return select(b == 0, -1, a // b)


@instruction("rem.{type} d, a, b", type=INTEGERS)
def rem(a: Value, b: Value) -> Value:
    return select(b == 0, -1, a % b)


@instruction("abs.{type} d, a", type=SIGNED)
def absolute(a: Value) -> Value:
    return intrinsic("abs", a, flag=False)


@instruction("neg.{type} d, a", type=SIGNED)
def neg(a: Value) -> Value:
    return -a


@instruction("{operation}.{type} d, a, b", operation=("min", "max"), type=INTEGERS)
def extreme(a: Value, b: Value, operation: str) -> Value:
    return minimum(a, b) if operation == "min" else maximum(a, b)
