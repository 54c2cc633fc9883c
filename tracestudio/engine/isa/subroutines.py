"""Keep long definitions short in generated code: loops, and functions that all uses share."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.builder import Builder, current
from tracestudio.engine.codegen.lanes import spill
from tracestudio.engine.codegen.memory import Memory
from tracestudio.engine.codegen.value import Value, constant, scalar_type, vector_of
from tracestudio.engine.codegen.warp import Traits, Variable, Warp
from tracestudio.engine.layout import Status
from tracestudio.ptx.types import U32, U64, Type
from tracestudio.trace.columns import LANES

_SLOT_BYTES = 8 * LANES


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


class _Callee(Warp):
    def leave(self, status: Status) -> None:
        self.ir.do(f"ret i64 {status}")

    def exchange(self, members: Value, missing: Value, values: tuple[Value, ...]) -> tuple[Value, tuple[Value, ...]]:
        raise TypeError("lanes cannot meet inside a subroutine")


class _Subroutine(NamedTuple):
    name: str
    definitions: dict[str, str]  # for `Builder.globals`
    results: Any  # as the function nests them
    traits: Traits


_subroutines: dict[str, _Subroutine] = {}


def _replace_values(nested: Any, function: Callable[[Value], Any]) -> Any:
    if type(nested) in (list, tuple):
        return type(nested)(_replace_values(each, function) for each in nested)
    return function(nested) if isinstance(nested, Value) else nested


def _values(nested: Any) -> list[Value]:
    found: list[Value] = []
    _replace_values(nested, found.append)
    return found


def _put(nested: Any, pointer: str) -> None:
    for index, value in enumerate(_values(nested)):
        vector = value.settled().vector()
        current().store(vector.llvm_type, vector.ref, pointer, index * _SLOT_BYTES)


def _take(model: Any, pointer: str) -> Any:
    offsets = itertools.count(0, _SLOT_BYTES)
    return _replace_values(model, lambda value: read_row(current().at(pointer, next(offsets)), value.type, 0))


def subroutine[Meaning: Callable[..., Any]](function: Meaning) -> Meaning:
    """Emit a function's code once for all its uses with equal types and modifiers, which compiles far sooner.

    It takes `memory` and other keywords, and all its Values arrive as vectors.
    """

    @functools.wraps(function)
    def call(memory: Memory, **arguments: Any) -> Any:
        warp, ir, given = memory.warp, current(), sorted(arguments.items())
        key = repr((function.__qualname__, warp.address_bits, _replace_values(given, lambda value: value.type)))
        if key not in _subroutines:
            name = "sub" + hashlib.sha256(key.encode()).hexdigest()[:16]
            _subroutines[key] = _define(name, function, given, warp.address_bits)
        name, definitions, results, traits = _subroutines[key]
        ir.globals.update(definitions)
        data = ir.scratch(_SLOT_BYTES * max(len(_values(given)), len(_values(results))))
        _put(given, data)
        status = ir.value(f"call i64 @{name}(ptr %machine, ptr %warp, {warp.mask.to(U64)}, {warp.pc}, ptr {data})")
        for trait, value in vars(traits).items():
            setattr(
                warp.traits,
                trait,
                getattr(warp.traits, trait) + value if trait == "accesses" else getattr(warp.traits, trait) or value,
            )
        if traits.leaves_early:
            warp.leave_if(Value(U64, status, Shape()) != Status.OK, Status.FAULT)
        return _take(results, data)

    return cast(Meaning, call)


def _define(name: str, function: Callable[..., Any], given: list[tuple[str, Any]], address_bits: int) -> _Subroutine:
    with Builder().active() as ir:
        warp = _Callee(ir, address_bits)
        results = function(Memory(warp), **dict(_take(given, "%data")))
        _put(results, "%data")
        warp.leave(Status.OK)
    shared = {key: line for key, line in ir.globals.items() if line.startswith("declare")}
    parameters = "ptr %machine, ptr %warp, i64 %lanes, i64 %pc, ptr noalias %data"
    lines = [
        *(line for key, line in ir.globals.items() if key not in shared),
        f'define private i64 @{name}({parameters}) noinline nounwind "min-legal-vector-width"="512" {{',
        *ir.entry,
        "br label %start\nstart:",
        *ir.lines,
        "}",
    ]
    text = "\n".join(lines).replace("@table", f"@{name}.table")
    return _Subroutine(name, shared | {name: text}, results, warp.traits)
