"""Logic, shifts and bit fields."""

from __future__ import annotations

import operator

from tracestudio.engine.codegen.value import Value, intrinsic
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.groups import BITS, INTEGERS
from tracestudio.ptx.types import U32

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


@instruction("{operation}.{type} d, a, b", operation=tuple(LOGIC), type=("pred", *BITS))
def logic(a: Value, b: Value, operation: str) -> Value:
    return LOGIC[operation](a, b)


@instruction("not.{type} d, a", type=("pred", *BITS))
def invert(a: Value) -> Value:
    return ~a


@instruction("shl.{type} d, a, b:u32", type=BITS)
def shl(a: Value, b: Value) -> Value:
    return a << b


@instruction("shr.{type} d, a, b:u32", type=(*BITS, *INTEGERS))
def shr(a: Value, b: Value) -> Value:
    return a >> b


@instruction("popc.{type} d:u32, a", type=("b32", "b64"))
def popc(a: Value) -> Value:
    return intrinsic("ctpop", a).to(U32)


@instruction("clz.{type} d:u32, a", type=("b32", "b64"))
def clz(a: Value) -> Value:
    return intrinsic("ctlz", a, flag=False).to(U32)


@instruction("brev.{type} d, a", type=("b32", "b64"))
def brev(a: Value) -> Value:
    return intrinsic("bitreverse", a)
