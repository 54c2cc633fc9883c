"""Keep long definitions short in generated code: loops, and pure functions that all uses share."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.builder import Builder, current
from tracestudio.engine.codegen.lanes import spill
from tracestudio.engine.codegen.value import Value, constant, scalar_type, vector_of
from tracestudio.engine.codegen.warp import Variable
from tracestudio.ptx.types import U32, U64, Type
from tracestudio.trace.columns import LANES

_compiled: dict[Any, tuple[str, dict[str, str], list[Type]]] = {}


def fold(steps: range, step: Callable[..., Sequence[Value] | None], *initial: Value) -> list[Value]:
    """Replace the values by `step(index, *values)` for each index of a range that is not empty."""
    ir = current()
    counter = Variable(ir, constant(U32, steps.start), varying=False)
    variables = [Variable(ir, value, varying=True) for value in initial]
    body, after = ir.name("body"), ir.name("after")
    ir.do(f"br label %{body}")
    ir.start(body)
    index = counter.get()
    for variable, value in zip(variables, step(index, *(each.get() for each in variables)) or (), strict=True):
        variable.set(value)
    counter.set(index + steps.step)
    ir.branch((index + steps.step < steps.stop).ref, body, after)
    ir.start(after)
    return [variable.get() for variable in variables]


def read_row(pointer: str, type: Type, start: Value | int) -> Value:
    """32 elements of an array, one for each lane."""
    offset = (start.to(U64) * type.bytes).ref if isinstance(start, Value) else start * type.bytes
    return Value(type, current().load(vector_of(scalar_type(type)), pointer, offset))


def scatter(values: Sequence[Value], places: Sequence[int]) -> str:
    """An array that holds lane `l` of `values[i]` at `places[32 * i + l]`, with room to read a row from any place."""
    ir, type = current(), values[0].type
    source, table = spill(values), ir.table("i16", tuple(places))
    target = ir.scratch((max(places) + LANES) * type.bytes)

    def move(first: Value) -> None:
        for index in (first.to(U64) + offset for offset in range(4)):
            place = Value(U32.resized(16), ir.load("i16", table, (index * 2).ref), Shape()).to(U64)
            element = ir.load(scalar_type(type), source, (index * type.bytes).ref)
            ir.store(scalar_type(type), element, target, (place * type.bytes).ref)

    fold(range(0, len(places), 4), move)
    return target


def outlined(function: Callable[..., list[Value]], setting: Any, *arguments: Value) -> list[Value]:
    """`function(setting, *arguments)` as a call. Its `repr` must tell a setting from all others."""
    ir, types = current(), tuple(argument.type for argument in arguments)
    key = function, setting, types
    if key not in _compiled:
        _compiled[key] = _define(function, setting, types)
    name, definitions, results = _compiled[key]
    ir.globals.update(definitions)
    slot = 8 * LANES
    pointer = ir.scratch(slot * max(len(arguments), len(results)))
    for index, argument in enumerate(arguments):
        vector = argument.settled().vector()
        ir.store(vector.llvm_type, vector.ref, pointer, index * slot)
    ir.do(f"call void @{name}(ptr {pointer})")
    return [read_row(ir.at(pointer, index * slot), type, 0) for index, type in enumerate(results)]


def _define(
    function: Callable[..., list[Value]], setting: Any, types: tuple[Type, ...]
) -> tuple[str, dict[str, str], list[Type]]:
    name = "sub" + hashlib.sha256(repr((function.__qualname__, setting, types)).encode()).hexdigest()[:16]
    with Builder().active() as ir:
        results = function(setting, *(read_row(ir.at("%data", i * 8 * LANES), type, 0) for i, type in enumerate(types)))
        for index, result in enumerate(results):
            vector = result.settled().vector()
            ir.store(vector.llvm_type, vector.ref, "%data", index * 8 * LANES)
    shared = {key: line for key, line in ir.globals.items() if line.startswith("declare")}
    lines = [
        *(line for key, line in ir.globals.items() if key not in shared),
        f'define private void @{name}(ptr noalias %data) noinline nounwind "min-legal-vector-width"="512" {{',
        *ir.entry,
        "br label %start\nstart:",
        *ir.lines,
        "ret void\n}",
    ]
    return name, shared | {name: "\n".join(lines).replace("@table", f"@{name}.table")}, [each.type for each in results]
