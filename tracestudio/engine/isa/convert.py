"""Conversions between types."""

from __future__ import annotations

from tracestudio.engine.codegen.value import Value
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.groups import FLOATS, INTEGERS
from tracestudio.ptx.types import Type

_INTEGERS = ("u8", "s8", *INTEGERS)


@instruction("cvt.{to}.{type} d:to, a", to=_INTEGERS, type=_INTEGERS)
@instruction("cvt.rn.{to}.{type} d:to, a", to=FLOATS, type=(*_INTEGERS, "f64"))
@instruction("cvt.{to}.{type} d:to, a", to=("f64",), type=("f32",))
def cvt(a: Value, to: Type) -> Value:
    return a.to(to)
