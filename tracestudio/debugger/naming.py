"""What the names in an expression stand for at one instruction."""

import functools
import re
from dataclasses import replace
from typing import Any

from tracestudio.debugger import datatypes, expressions
from tracestudio.debugger.datatypes import BOOL, INT, UNSIGNED, CType, DebugError
from tracestudio.debugger.declarations import source_name
from tracestudio.debugger.dwarf import Variable
from tracestudio.debugger.evaluation import Evaluator, Item, Lanes
from tracestudio.debugger.symbols import Activation, Symbols, remembered
from tracestudio.ptx.model import Symbol
from tracestudio.ptx.types import U64
from tracestudio.trace.columns import LANES, PARAM_WINDOW

COORDINATES = {"threadIdx": "%tid", "blockIdx": "%ctaid", "blockDim": "%ntid", "gridDim": "%nctaid"}
_CONSTANTS = {"true": (BOOL, 1), "false": (BOOL, 0), "warpSize": (INT, LANES), "NULL": (INT, 0), "nullptr": (INT, 0)}
_SPACES = {"const": "constant", "param": "parameter"}


class UnknownName(DebugError):
    pass


def _find_type(symbols: Symbols, activation: Activation, name: str) -> CType | None:
    is_hidden = any(each.name == name for each in activation.variables)
    return None if is_hidden else symbols.info.named_type(name) or datatypes.NAMED.get(name)


@remembered
def parse_in(symbols: Symbols, activation: Activation, text: str) -> expressions.Node:
    return expressions.parse(text, functools.partial(_find_type, symbols, activation))


class Namespace:
    """`level` counts inlined calls outwards from the instruction at `pc`."""

    def __init__(self, symbols: Symbols, pc: int, lanes: Lanes, level: int = 0) -> None:
        self.symbols, self.pc, self.lanes = symbols, pc, lanes
        self.activation, self.unit = symbols.chains[pc][level], symbols.program.steps[pc].unit
        self.evaluator = Evaluator(lanes, self)
        self.history: dict[str, Item] = {}  # $1, $2, ...

    def parse(self, text: str) -> expressions.Node:
        return parse_in(self.symbols, self.activation, text)

    def evaluate(self, text: str) -> Item:
        return self.evaluator.evaluate(self.parse(text))

    def find_type(self, name: str) -> CType | None:
        return _find_type(self.symbols, self.activation, name)

    def _local(self, name: str) -> Variable | None:
        return next((each for each in self.activation.variables if each.name == name), None)

    def variable(self, name: str) -> Item:
        if variable := self._local(name):
            return self.locate(variable)
        this = self._local("this")
        if this and any(member.name == name for member in this.type.element.named_members):
            return self.evaluator.member(self.locate(this), name)
        if name in COORDINATES:
            return Item(datatypes.DIM3, special=COORDINATES[name])
        if variable := self.symbols.info.global_variable(name):
            return self.locate(variable)
        if name in _CONSTANTS:
            type, value = _CONSTANTS[name]
            return Item(type, self.lanes.constant(type.machine, value))
        return self._declared_in_ptx(name)

    def _declared_in_ptx(self, name: str) -> Item:
        for declared in (*self.unit.variables.values(), *self.symbols.module.variables.values()):
            if name in (declared.name, source_name(declared.name)):
                return self._at(declared.name, 0, self.symbols.declared_type(self.unit, declared))
        advice = "" if self.symbols.has_variables else " Source variables need a build with -G."
        raise UnknownName(f'No symbol "{name}" in current context.{advice}')

    def register(self, name: str) -> Item:
        if name in self.history:
            return self.history[name]
        if name in ("pc", "errorpc"):
            return Item(datatypes.CODE_ADDRESS, self.lanes.constant(U64, self.pc))
        if f"%{name}" in COORDINATES.values():
            return Item(datatypes.DIM3, special=f"%{name}")
        if name in ("laneid", "warpid"):
            return Item(UNSIGNED, special=f"%{name}")
        for spelling in (f"%{name}", name, f"%{name.lower()}"):
            if (index := self._register_index(spelling)) is not None:
                type = datatypes.register_type(self.symbols.program.links.registers.types[index])
                return Item(type, registers=((0, type.size, index),), homes=frozenset([index]))
        raise UnknownName(f"{self.activation.function} has no register %{name}; `info registers` lists them.")

    def _register_index(self, name: str) -> int | None:
        registers = self.unit.registers
        if name in registers:
            return registers[name]
        return next((index for each, index in registers.items() if re.fullmatch(rf"{re.escape(name)}#\d+", each)), None)

    def locate(self, variable: Variable) -> Item:
        """An item without a place is optimized out."""
        function = self.unit.function
        formals = [each for each in self.symbols.chains[self.pc][-1].variables if each.is_parameter]
        if variable not in formals or len(formals) != len(function.parameters):
            return self._locate(variable)
        passed = self._at(function.parameters[formals.index(variable)].name, 0, variable.type)
        if self.pc < self.symbols.body_starts[function.name]:  # it has not been copied to its own place yet
            return passed
        return replace(self._locate(variable), passed=passed)

    def _locate(self, variable: Variable) -> Item:
        type, pieces, lanes = variable.type, self.symbols.pieces(variable, self.pc), self.lanes
        named = {piece.register for *_, place in variable.places for piece in place}
        homes = frozenset(index for name, index in self.unit.registers.items() if name in named)
        if len(pieces) == 1 and not pieces[0].size:
            piece = pieces[0]
            if piece.symbol:
                return self._at(piece.symbol, piece.offset, type)
            if piece.constant is not None and type.scalar:
                return Item(type, lanes.constant(type.scalar, datatypes.from_bits(piece.constant, type.scalar)))
            if piece.indirect and piece.register in self.unit.registers:
                base = lanes.register(self.unit.registers[piece.register], U64, 0)
                return Item(type, address=base + lanes.constant(U64, piece.offset))
        registers, start = [], 0
        for piece in pieces:
            if piece.register in self.unit.registers:
                registers.append((start, piece.size or type.size, self.unit.registers[piece.register]))
            start += piece.size
        return Item(type, registers=tuple(registers), homes=homes)

    def _at(self, symbol: str, offset: int, type: CType) -> Item:
        try:
            leaf, declared = self.unit.symbol(Symbol(symbol, offset), U64)
        except KeyError, ValueError:  # nothing in this kernel uses it
            return Item(type)
        space = "local" if symbol in self.unit.frame else declared.space if declared else "global"
        address = self.lanes.constant(U64, leaf.number - PARAM_WINDOW * (space == "param"))
        if leaf.kind == "frame":
            address = address + self.lanes.frame_base()
        return Item(type, address=address, space=_SPACES.get(space, space))

    def assign(self, target: Item, value: Any) -> None:
        raise DebugError("This expression may not assign; to compare, write ==.")

    def texels(self, handle: Any) -> Any:
        raise DebugError("@texture can be printed, but not used in a condition.")
