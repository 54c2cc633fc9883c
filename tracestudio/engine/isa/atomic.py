"""Atomics and fences."""

from __future__ import annotations

from collections.abc import Callable

from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value, maximum, minimum, select
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.bits import LOGIC
from tracestudio.engine.isa.groups import SCOPES, SHARED

UPDATES: dict[str, Callable[[Value, Value], Value]] = {
    **LOGIC,
    "add": lambda old, b: old + b,
    "min": minimum,
    "max": maximum,
    "exch": lambda old, b: b,
    "inc": lambda old, b: select(old >= b, 0, old + 1),
    "dec": lambda old, b: select((old == 0) | (old > b), b, old - 1),
}
_CHOICES = {
    "order": ("relaxed", "acquire", "release", "acq_rel"),
    "scope": SCOPES,
    "space": ("global", *SHARED),
    "operation": tuple(UPDATES),
    "type": ("b32", "b64", "u32", "u64", "s32", "s64", "f32", "f64"),
}


@instruction("atom{.order}{.scope}{.space}.{operation}.{type} d, [a], b", **_CHOICES)
@instruction("red{.order}{.scope}{.space}.{operation}.{type} [a], b", **_CHOICES)
def atom(memory: Memory, a: Address, b: Value, operation: str) -> list[Value]:
    return memory.atomic(a, b.type, UPDATES[operation], b)


@instruction(
    "atom{.order}{.scope}{.space}.cas.{type} d, [a], b, c", **_CHOICES | {"type": ("b16", "b32", "b64", "b128")}
)
def compare_and_swap(memory: Memory, a: Address, b: Value, c: Value) -> list[Value]:
    return memory.atomic(a, b.type, lambda old, expected, new: select(old == expected, new, old), b, c)


@instruction("membar.{level}", level=("cta", "gl", "sys"))
@instruction("fence{.order}.{scope}", order=("sc", "acq_rel", "acquire", "release"), scope=SCOPES)
def fence() -> None:
    """Every access is complete before the next begins."""
