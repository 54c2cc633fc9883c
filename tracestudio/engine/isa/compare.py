"""Comparison and selection."""

from __future__ import annotations

import operator

from tracestudio.engine.codegen.value import Value, select
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.bits import LOGIC
from tracestudio.engine.isa.groups import BITS, FLOATS, INTEGERS, WORDS

_ORDERED = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_OPPOSITE = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "nan": "num"}
INTEGER_RELATIONS = (*_ORDERED, *_UNSIGNED)
FLOAT_RELATIONS = (*_ORDERED, *_OPPOSITE, "num")


def compare(a: Value, b: Value, relation: str) -> Value:
    if relation in _OPPOSITE:
        return ~compare(a, b, _OPPOSITE[relation])
    if relation in _UNSIGNED:
        return compare(a.view(a.type.unsigned), b.view(a.type.unsigned), _UNSIGNED[relation])
    if a.type.is_float and relation in ("num", "ne"):
        return (a < b) | (a >= b if relation == "num" else a > b)
    return _ORDERED[relation](a, b)


_SETP = "setp.{relation}{.join}.{type} p:pred|q:pred, a, b, c:pred?"


@instruction(_SETP, relation=INTEGER_RELATIONS, join=tuple(LOGIC), type=(*BITS, *INTEGERS))
@instruction(_SETP, relation=FLOAT_RELATIONS, join=tuple(LOGIC), type=FLOATS)
def setp(a: Value, b: Value, c: Value | None, relation: str, join: str | None) -> tuple[Value, Value]:
    if (c is None) != (join is None):
        raise ValueError("a third operand goes with .and, .or or .xor")
    holds = compare(a, b, relation)
    return (LOGIC[join](holds, c), LOGIC[join](~holds, c)) if join else (holds, ~holds)


@instruction("selp.{type} d, a, b, c:pred", type=WORDS)
def selp(a: Value, b: Value, c: Value) -> Value:
    return select(c, a, b)
