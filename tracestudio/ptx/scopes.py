"""Resolve a body's names: flatten its nested scopes, tell registers from symbols, attach source locations."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from tracestudio.errors import SourceError
from tracestudio.ptx.model import (
    Address,
    Body,
    Compound,
    Function,
    Immediate,
    Instruction,
    Location,
    Operand,
    Register,
    Symbol,
    Variable,
)
from tracestudio.ptx.syntax import Statement

_ELEMENTS = {**{name: i for i, name in enumerate("xyzw")}, **{name: i for i, name in enumerate("rgba")}}
_LOC = re.compile(
    r"\.loc\s+(\d+)\s+(\d+)\s*(\d*)\s*(?:,\s*function_name\s*(.+?),\s*inlined_at\s+(\d+)\s+(\d+)\s*(\d*))?"
)


@dataclass
class _Scope:
    suffix: str
    names: dict[str, Variable | None] = field(default_factory=dict)  # None for a label
    ranges: dict[str, Variable] = field(default_factory=dict)

    def declare(self, variable: Variable) -> None:
        (self.names if variable.count is None else self.ranges)[variable.name] = variable

    def in_range(self, name: str) -> Variable | None:
        for length in range(len(name.rstrip("0123456789")), len(name)):
            variable = self.ranges.get(name[:length])
            if variable and int(name[length:]) < (variable.count or 0):
                return variable
        return None


class _Resolver:
    def __init__(self) -> None:
        self.body = Body()
        self.scopes: list[_Scope] = []
        self.scope_count = 0
        self.location: Location | None = None
        self.latest_at: dict[tuple[int, ...], Location] = {}

    def scope(self, statements: list[Any], declared: list[Variable]) -> None:
        scope = _Scope(f"#{self.scope_count}" if self.scope_count else "")
        self.scope_count += 1
        self.scopes.append(scope)
        for variable in declared:
            scope.declare(variable)
        for statement in statements:
            if isinstance(statement, Statement) and statement.kind in ("label", "targets", "prototype"):
                name = statement.content[0]
                if name in scope.names:
                    raise SourceError(f"the label {name} is defined twice", line=name.line)
                scope.names[str(name)] = None
        for statement in statements:
            self.statement(statement, scope)
        self.scopes.pop()

    def statement(self, statement: Any, scope: _Scope) -> None:
        if isinstance(statement, Instruction):
            statement.operands = tuple([self.operand(operand) for operand in statement.operands])
            statement.guard = statement.guard and self.operand(statement.guard)
            statement.location = self.location
            self.body.instructions.append(statement)
        elif isinstance(statement, str):
            self.locate(statement)
        elif statement.kind == "scope":
            self.scope(statement.content, [])
        elif statement.kind == "label":
            self.body.labels[statement.content[0] + scope.suffix] = len(self.body.instructions)
        elif statement.kind == "declaration":
            for variable in statement.content:
                scope.declare(variable)
                if variable.space != "reg":
                    name = variable.name + scope.suffix
                    self.body.variables[name] = replace(variable, name=name)
        elif statement.kind in ("targets", "prototype"):
            names = statement.content[1:] if statement.kind == "targets" else []
            self.body.target_lists[statement.content[0] + scope.suffix] = [self.find(str(name))[0] for name in names]

    def locate(self, directive: str) -> None:
        if match := _LOC.match(directive):
            place, caller = (tuple(int(number or 0) for number in match.group(*at)) for at in ((1, 2, 3), (5, 6, 7)))
            # inlined_at names only the caller's place; its own callers come from the last .loc of that place.
            outer = self.latest_at.get(caller, Location(caller[0], caller[1], caller[2])) if match[4] else None
            self.location = self.latest_at[place] = Location(place[0], place[1], place[2], match[4] or "", outer)

    def find(self, name: str) -> tuple[str, Variable | None]:
        for scope in reversed(self.scopes):
            if name in scope.names:
                return name + scope.suffix, scope.names[name]
            if variable := scope.in_range(name):
                return name + scope.suffix, variable
        return name, None

    def operand(self, operand: Operand) -> Operand:
        if isinstance(operand, Symbol):
            return self.symbol(operand)
        if isinstance(operand, Compound):
            return Compound(operand.bracket, tuple(map(self.operand, operand.items)))
        if isinstance(operand, Address):
            base, offset = operand.base, 0
            if isinstance(base, Symbol):
                offset, base = base.offset, self.symbol(Symbol(base.name))
            return Address(base, offset, tuple(map(self.operand, operand.rest)))
        return operand

    def symbol(self, symbol: Symbol) -> Operand:
        if symbol.name == "WARP_SZ":
            return Immediate(32 + symbol.offset)
        stem, _, selector = symbol.name.partition(".")
        name, variable = self.find(stem)
        if variable is None or variable.space != "reg" or (symbol.offset and variable.vector > 1):
            return symbol if selector or name == stem else replace(symbol, name=name)
        if variable.vector == 1:
            return Register(name, variable.type, selector, symbol.sign, symbol.offset)
        elements = tuple(Register(f"{name}.{index}", variable.type) for index in range(variable.vector))
        if not selector:
            return Compound("{", elements)
        return elements[_ELEMENTS[selector]] if _ELEMENTS.get(selector, variable.vector) < variable.vector else symbol


def resolve(function: Function, statements: list[Any]) -> Body:
    resolver = _Resolver()
    resolver.scope(statements, [*function.parameters, *function.returns])
    return resolver.body
