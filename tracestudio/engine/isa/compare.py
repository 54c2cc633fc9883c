"""Comparison and selection."""

import operator

from tracestudio.engine.codegen.value import Value, constant, pack, select
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa.bits import LOGIC
from tracestudio.engine.isa.formats import FORMATS, decode, element_of, unpack
from tracestudio.engine.isa.groups import BITS, FLOATS, HALVES, INTEGERS, WORDS
from tracestudio.engine.isa.rounding import flush
from tracestudio.ptx.types import F32, Type

ORDERED = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_OPPOSITE = {"equ": "ne", "neu": "eq", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "nan": "num"}
_RELATIONS_BY_KIND = {"b": ("eq", "ne"), "s": tuple(ORDERED), "u": (*ORDERED, *_UNSIGNED)}
_FLOAT_RELATIONS = (*ORDERED, *_OPPOSITE, "num")
_CHOICES = {"relation": (*_FLOAT_RELATIONS, *_UNSIGNED), "join": tuple(LOGIC)}


def _holds(a: Value, b: Value, relation: str) -> Value:
    if relation in _OPPOSITE:
        return ~_holds(a, b, _OPPOSITE[relation])
    if a.type.is_float and relation in ("num", "ne"):
        return (a < b) | (a >= b if relation == "num" else a > b)
    return ORDERED[_UNSIGNED.get(relation, relation)](a, b)


def _compare(a: Value, b: Value, relation: str, ftz: bool) -> list[Value]:
    """One answer for each element."""
    type = element_of(a.type)
    require(relation in _RELATIONS_BY_KIND.get(type.kind, _FLOAT_RELATIONS), f".{relation} does not go with .{a.type}")
    require(not ftz or type.name in ("f32", "f16"), f".ftz does not go with .{a.type}")
    left, right = ([decode(e, ftz) if type.kind == "x" else flush(e, ftz) for e in unpack(each)] for each in (a, b))
    return [_holds(x, y, relation) for x, y in zip(left, right, strict=True)]


def _join(answers: list[Value], join: str | None, c: Value | None) -> list[Value]:
    require((c is None) == (join is None), "a third operand goes with .and, .or or .xor")
    return [LOGIC[join](answer, c) for answer in answers] if join else answers


@instruction("setp.{relation}{.join}{.ftz}.{type} p:pred|q:pred, a, b, c:pred?", type=(*WORDS, *HALVES), **_CHOICES)
def setp(a: Value, b: Value, c: Value | None, relation: str, join: str | None, ftz: bool) -> tuple[Value, ...]:
    answers = _compare(a, b, relation, ftz)
    return tuple(_join(answers if len(answers) == 2 else [answers[0], ~answers[0]], join, c))


_SET = "set.{relation}{.join}{.ftz}.{to}.{type} d:to, a, b, c:pred?"


@instruction(_SET, to=("u32", "s32", "f32"), type=WORDS, **_CHOICES)
@instruction(_SET, to=("f16", "bf16"), type=(*BITS, *INTEGERS, "f16", *FLOATS), **_CHOICES)
@instruction(_SET, to=("u16", "s16", "u32", "s32"), type=("f16", "bf16"), **_CHOICES)
@instruction(_SET, to=("bf16",), type=("bf16",), **_CHOICES)
@instruction(_SET, to=("f16x2", "u32", "s32"), type=("f16x2",), **_CHOICES)
@instruction(_SET, to=("bf16x2", "u32", "s32"), type=("bf16x2",), **_CHOICES)
def set_(a: Value, b: Value, c: Value | None, to: Type, relation: str, join: str | None, ftz: bool) -> Value:
    require(not (ftz and to.name == "bf16"), ".ftz does not go with .bf16")
    answers = _join(_compare(a, b, relation, ftz), join, c)
    true = FORMATS[element_of(to).name].one if to.kind in "fx" else -1
    part = to.unsigned.resized(to.bits // len(answers))
    return pack([select(answer, constant(part, true), 0) for answer in answers], to)


@instruction("selp.{type} d, a, b, c:pred", type=WORDS)
def selp(a: Value, b: Value, c: Value) -> Value:
    return select(c, a, b)


@instruction("slct{.ftz}.{type}.{tested} d, a, b, c:tested", type=WORDS, tested=("s32", "f32"))
def slct(a: Value, b: Value, c: Value, ftz: bool) -> Value:
    require(not ftz or c.type is F32, ".ftz does not go with .s32")
    return select(flush(c, ftz) >= 0, a, b)
