"""The `@instruction` notation, and the table of definitions.

    @instruction("mad.{half}{.sat}.{type} d, a, b, c", half=("lo", "hi"), type=("s32", "u32"))
    def mad(a: Value, b: Value, c: Value, half: str, sat: bool) -> Value: ...

Modifiers match in any order, but types keep theirs; those that could fill several places fill them from the left.

    .sync       must be there                 .{type}     one of the choices given as `type=`
    {.ftz}      may be there: a bool          {.rounding} may be there: one of `rounding=`, else None

A choice that names a type arrives as a `Type`. A keyword that is a function derives a type from the modifiers.
Operands that the function takes by name are sources; it returns the others, in order.

    a           has the type `type`           a:u32, a:wide   has that type, or the type that this name stands for
    a:any       keeps its register's type     *a              a vector (or one scalar), as a list
    a?          may be left out: None         d|p             a destination with an optional second one
    #lut        a constant, as an int         [a]             an `Address` in the modifier `space`, else generic
    [a]:shared  an `Address` in that space    [a,]            a texture operand: the handle, then the rest, as lists
    _policy     a source that has no effect

The function may also take `warp` (a `Warp`), `memory` (a `Memory`), and `suffixes` or `negated`, which hold video
operands' selectors and minus signs by operand name, or `lengths`, the size of each vector operand, or `frame_bytes`,
the size of its function's stack frame. It raises ValueError for a combination that it refuses; `require` does so.
"""

import functools
import importlib
import inspect
import pkgutil
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tracestudio.engine import isa
from tracestudio.ptx.types import TYPES

_MODIFIER = re.compile(r"\.\{(\w+)\}|\{\.([\w:]+)\}|\.([\w:]+)")
_OPERAND = re.compile(r"([*#\[]?)(\w+)(,?)\]?(?::(\w+))?(\??)")


@dataclass(frozen=True)
class ModifierSlot:
    name: str
    choices: tuple[str, ...]
    required: bool
    is_flag: bool


@dataclass(frozen=True)
class OperandSlot:
    name: str
    form: str  # "", "*", "#", "[" or "[,"
    type_name: str
    optional: bool
    second: OperandSlot | None = None  # after a bar


@dataclass(frozen=True, eq=False)
class Definition:
    syntax: str
    opcode: str
    modifiers: tuple[ModifierSlot, ...]
    operands: tuple[OperandSlot, ...]
    derived: dict[str, Callable[..., Any]]
    meaning: Callable[..., Any]
    parameters: frozenset[str]

    def match(self, modifiers: Sequence[str]) -> dict[str, Any] | None:
        """Each slot's value, or None if the modifiers do not fit."""
        filled: dict[int, str] = {}
        last_type = -1
        for modifier in modifiers:
            fitting = (i for i, slot in enumerate(self.modifiers) if i not in filled and modifier in slot.choices)
            if (index := next(fitting, None)) is None or (modifier in TYPES and index < last_type):
                return None
            filled[index], last_type = modifier, index if modifier in TYPES else last_type
        values: dict[str, Any] = {}
        for index, slot in enumerate(self.modifiers):
            given = filled.get(index)
            if slot.required and given is None:
                return None
            values[slot.name] = given is not None if slot.is_flag else TYPES.get(given or "", given)
        for name, derive in self.derived.items():
            values[name] = derive(**{key: values[key] for key in _parameters(derive)})
        return values


_definitions: dict[str, list[Definition]] = defaultdict(list)


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    code = inspect.unwrap(function).__code__
    return code.co_varnames[: code.co_argcount]


def _operand_slot(text: str) -> OperandSlot:
    first, _, second = text.partition("|")
    match = _OPERAND.fullmatch(first)
    assert match, text
    form, name, rest, type_name, optional = match.groups()
    default_type = "space" if form == "[" else "type"
    return OperandSlot(
        name, form + rest, type_name or default_type, bool(optional), _operand_slot(second) if second else None
    )


def instruction[Meaning: Callable[..., Any]](
    syntax: str, **choices: Sequence[str] | Callable[..., Any]
) -> Callable[[Meaning], Meaning]:
    """Define a form. Decorators may be stacked, and the opcode may be a choice too: `{operation}.{type}`."""
    head, _, tail = syntax.partition(" ")
    opcode = re.split(r"(?<=.)[.{]", head, maxsplit=1)[0]
    listed = {name: tuple(value) for name, value in choices.items() if not callable(value)}
    modifiers = []
    for chosen, optional, fixed in _MODIFIER.findall(head[len(opcode) :]):
        name = chosen or optional or fixed
        is_flag = bool(fixed) or name not in listed
        modifiers.append(
            ModifierSlot(name.replace("::", "_"), (name,) if is_flag else listed[name], not optional, is_flag)
        )
    operands = tuple(_operand_slot(text) for text in tail.split(", ") if text)

    def register(meaning: Meaning) -> Meaning:
        parameters = frozenset(_parameters(meaning))
        for each in listed[opcode[1:-1]] if opcode[0] == "{" else (opcode,):
            derived = {name: value for name, value in choices.items() if callable(value)}
            if opcode[0] == "{":
                derived = {opcode[1:-1]: _always(each), **derived}
            shown = each + syntax[len(opcode) :]
            _definitions[each].append(Definition(shown, each, tuple(modifiers), operands, derived, meaning, parameters))
        return meaning

    return register


def require(condition: object, reason: str) -> None:
    """Refuse a combination of modifiers or operands."""
    if not condition:
        raise ValueError(reason)


def _always(value: str) -> Callable[[], str]:
    return lambda: value


@functools.cache
def definitions() -> dict[str, list[Definition]]:
    """All definitions, by opcode."""
    for family in pkgutil.iter_modules(isa.__path__):
        importlib.import_module(f"{isa.__name__}.{family.name}")
    return dict(_definitions)


@functools.cache
def candidates(opcode: str, modifiers: tuple[str, ...]) -> list[tuple[Definition, dict[str, Any]]]:
    matches = ((definition, definition.match(modifiers)) for definition in definitions().get(opcode, ()))
    return [(definition, values) for definition, values in matches if values is not None]
