"""What C expressions mean, written once for a stopped warp's arrays and for the native code of conditions."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from tracestudio.debugger import datatypes
from tracestudio.debugger.datatypes import BOOL, INT, LONG, WINDOWS, CType, DebugError, Member
from tracestudio.debugger.expressions import Node
from tracestudio.ptx.types import S64, U8, U64, Type

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_SIGNS: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "~": operator.invert, "+": lambda value: value}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift}


class Lanes(Protocol):
    """Values with one number for each lane. They have Python's operators, apart from division."""

    def constant(self, type: Type, number: int | float) -> Any: ...

    def convert(self, value: Any, type: Type) -> Any: ...

    def divide(self, a: Any, b: Any) -> Any: ...

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any], type: Type) -> Any:
        """Each side is evaluated only for the lanes that take it."""

    def load(self, address: Any, type: Type) -> Any:
        """From a generic address."""

    def register(self, index: int, type: Type, offset: int) -> Any: ...

    def special(self, name: str) -> Any: ...

    def frame_base(self) -> Any: ...


@dataclass(frozen=True)
class Item:
    """The result of an expression: a plain `value`, or an object in memory, in registers or in special registers."""

    type: CType
    value: Any = None
    address: Any = None
    space: str = "generic"
    registers: tuple[tuple[int, int, int], ...] = ()  # offset in the object, size, register
    special: str = ""
    bits: tuple[int, int] | None = None
    homes: frozenset[int] = frozenset()  # all the registers that hold this variable at some time
    passed: Item | None = None  # the parameter that it was copied from


class Names(Protocol):
    def variable(self, name: str) -> Item: ...

    def register(self, name: str) -> Item: ...

    def assign(self, target: Item, value: Any) -> None: ...

    def texels(self, handle: Any) -> Any:
        """The address of a texture's data."""


def _promoted(*types: CType) -> CType:
    """C's usual arithmetic conversions."""
    ranked = [each.machine if each.size >= INT.size else INT.machine for each in types]
    return datatypes.BY_SCALAR[max(ranked, key=lambda each: (each.is_float, each.bits, not each.is_signed))]


class Evaluator:
    def __init__(self, lanes: Lanes, names: Names) -> None:
        self.lanes, self.names = lanes, names

    def evaluate(self, node: Node) -> Item:
        return self.followed(getattr(self, f"_{node.kind}")(node.detail, *node.operands))

    def followed(self, item: Item) -> Item:
        """What a reference refers to."""
        return self._pointed_to(item) if item.type.kind == "reference" else item

    def holds(self, node: Node) -> Any:
        item = self.decayed(self.evaluate(node))
        return self.read(item) != self.lanes.constant(item.type.machine, 0)

    def generic_address(self, item: Item) -> Any:
        return item.address | self.lanes.constant(U64, WINDOWS[item.space])

    def read(self, item: Item) -> Any:
        """A scalar's value."""
        type, lanes = item.type.machine, self.lanes
        if item.value is not None:
            return item.value
        if item.special:
            return lanes.convert(lanes.special(item.special), type)
        if item.address is not None:
            value = lanes.load(self.generic_address(item), type)
        else:
            start, register = self.register_of(item)
            value = lanes.register(register, type, -start)
        if item.bits:
            shift, width = item.bits
            value = value << lanes.constant(type, type.bits - shift - width) >> lanes.constant(type, type.bits - width)
        return value

    def register_of(self, item: Item) -> tuple[int, int]:
        for start, size, register in item.registers:
            if start <= 0 < start + size:
                return start, register
        raise datatypes.Unavailable

    def read_as(self, item: Item, type: CType) -> Any:
        item = self.decayed(item)
        value = self.read(item)
        if type.kind == "bool":
            value = value != self.lanes.constant(item.type.machine, 0)
        elif item.type.kind == type.kind == "pointer" and type.space == "generic":
            value = self.lanes.convert(value, U64) | self.lanes.constant(U64, WINDOWS[item.type.space])
        return self.lanes.convert(value, type.machine)

    def decayed(self, item: Item) -> Item:
        if item.type.kind != "array" or item.address is None:
            return item
        return Item(datatypes.pointer_to(item.type.element, item.space), item.address)

    def part(self, item: Item, member: Member) -> Item:
        """A struct's member, or an array's element at a known place."""
        if item.special:
            return Item(member.type, special=f"{item.special}.{member.name}")
        if item.address is not None:
            address = item.address + self.lanes.constant(U64, member.offset)
            return Item(member.type, address=address, space=item.space, bits=member.bits)
        registers = tuple((start - member.offset, size, register) for start, size, register in item.registers)
        return Item(member.type, registers=registers, bits=member.bits)

    def member(self, item: Item, name: str) -> Item:
        item = self._pointed_to(item) if item.type.kind == "pointer" else item
        for member in reversed(item.type.named_members):  # a class's own hide those of its bases
            if member.name == name:
                return self.part(item, member)
        raise DebugError(f"There is no member named {name} in {item.type}.")

    def _pointed_to(self, item: Item) -> Item:
        item = self.decayed(item)
        type = INT if item.type.kind == "integer" else item.type.element
        return Item(type, address=self.lanes.convert(self.read(item), U64), space=item.type.space)

    def _truth(self, condition: Any) -> Item:
        return Item(BOOL, self.lanes.convert(condition, U8))

    def _literal(self, literal: tuple[CType, int | float]) -> Item:
        return Item(literal[0], self.lanes.constant(literal[0].machine, literal[1]))

    def _name(self, name: str) -> Item:
        return self.names.variable(name)

    def _register(self, name: str) -> Item:
        return self.names.register(name)

    def _member(self, name: str, owner: Node) -> Item:
        return self.member(self.evaluate(owner), name)

    def _index(self, _: None, array: Node, index: Node) -> Item:
        item = self.evaluate(array)
        element = item.type.element
        if item.type.kind == "array" and item.address is None and index.kind == "literal":
            return self.part(item, Member("", element, index.detail[1] * element.size))
        return self._pointed_to(self._combine("+", item, self.evaluate(index)))

    def _cast(self, type: CType, operand: Node) -> Item:
        item = self.decayed(self.evaluate(operand))
        if type.space == "texture" != item.type.space:
            return Item(type, self.names.texels(self.read_as(item, datatypes.UNSIGNED_LONG)))
        if type.kind == item.type.kind == "pointer" and type.space == "generic":
            type = replace(type, space=item.type.space)
        return Item(type, self.read_as(item, type))

    def _sizeof(self, type: CType | None, *operands: Node) -> Item:
        return self._literal((datatypes.UNSIGNED_LONG, (type or self.evaluate(operands[0]).type).size))

    def _assign(self, _: None, target: Node, source: Node) -> Item:
        item = self.evaluate(target)
        self.names.assign(item, self.read_as(self.evaluate(source), item.type))
        return item

    def _choice(self, _: None, condition: Node, if_true: Node, if_false: Node) -> Item:
        types: list[CType] = []

        def type_of(node: Node) -> Any:
            types.append(self.decayed(self.evaluate(node)).type)
            return self.lanes.constant(U8, 0)

        holds = self.holds(condition)
        self.lanes.choose(holds, lambda: type_of(if_true), lambda: type_of(if_false), U8)
        type = next((each for each in types if each.kind == "pointer"), None) or _promoted(*types)
        a, b = (lambda node=node: self.read_as(self.evaluate(node), type) for node in (if_true, if_false))
        return Item(type, self.lanes.choose(holds, a, b, type.machine))

    def _call(self, name: str, *arguments: Node) -> Item:
        zero, infinity = Node("literal", (INT, 0)), Node("literal", (datatypes.DOUBLE, float("inf")))
        match name.removeprefix("f"), arguments:
            case "isnan", (a,):
                return self._binary("!=", a, a)
            case "isinf", (a,):
                return self._binary("==", Node("call", "abs", (a,)), infinity)
            case "abs" | "absf", (a,):
                return self._choice(None, Node("binary", "<", (a, zero)), Node("unary", "-", (a,)), a)
            case "min" | "max" | "minf" | "maxf" as which, (a, b):
                return self._choice(None, Node("binary", "<" if "min" in which else ">", (a, b)), a, b)
        raise DebugError(f"Cannot call {name}. An expression can use isnan(x), isinf(x), abs(x), min(a, b), max(a, b).")

    def _unary(self, sign: str, operand: Node) -> Item:
        if sign == "!":
            return self._truth(~self.holds(operand))
        item = self.evaluate(operand)
        if sign == "*":
            return self._pointed_to(item)
        if sign == "&":
            item = item.passed if item.passed and item.address is None else item
            if item.address is None:
                where = "lives in a register" if item.registers else "is not in memory"
                raise DebugError(f"Can't take the address of a value that {where}.")
            return Item(datatypes.pointer_to(item.type, item.space), item.address)
        type = _promoted(item.type)
        if sign == "~" and type.kind == "float":
            raise DebugError("The operator ~ needs an integer.")
        return Item(type, _SIGNS[sign](self.read_as(item, type)))

    def _binary(self, sign: str, left: Node, right: Node) -> Item:
        if sign in ("&&", "||"):
            sides = (lambda: self._truth(self.holds(right)).value, lambda: self.lanes.constant(U8, sign == "||"))
            return Item(BOOL, self.lanes.choose(self.holds(left), sides[sign == "||"], sides[sign == "&&"], U8))
        a, b = self.evaluate(left), self.evaluate(right)
        if sign != "@":
            return self._combine(sign, a, b)
        count = self.read_as(b, LONG)
        if a.address is None or not hasattr(count, "item") or count[0] <= 0:
            raise DebugError("Only values in memory can be extended with '@', by a positive count.")
        return replace(a, type=datatypes.array_of(a.type, int(count[0])))

    def _combine(self, sign: str, a: Item, b: Item) -> Item:
        a, b, lanes = self.decayed(a), self.decayed(b), self.lanes
        pointers = [each for each in (a, b) if each.type.kind == "pointer"]
        if pointers and sign in "+-":
            return self._pointer_sum(sign, *((b, a) if sign == "+" and a is not pointers[0] else (a, b)))
        type = _promoted(a.type) if sign in ("<<", ">>") else _promoted(a.type, b.type)
        type = datatypes.pointer_to(datatypes.VOID) if len(pointers) == 2 else type
        x, y = self.read_as(a, type), self.read_as(b, type)
        if sign in _COMPARISONS:
            return self._truth(_COMPARISONS[sign](x, y))
        if sign in _ARITHMETIC:
            return Item(type, _ARITHMETIC[sign](x, y))
        if sign == "/":
            return Item(type, x / y if type.kind == "float" else lanes.divide(x, y))
        if "float" in (a.type.kind, b.type.kind):
            raise DebugError(f"The operator {sign} needs integers.")
        return Item(type, x - lanes.divide(x, y) * y if sign == "%" else _BITWISE[sign](x, y))

    def _pointer_sum(self, sign: str, a: Item, b: Item) -> Item:
        lanes, size = self.lanes, max(1, a.type.element.size)
        if b.type.kind == "pointer" and sign == "-":
            generic = datatypes.pointer_to(datatypes.VOID)
            distance = lanes.convert(self.read_as(a, generic) - self.read_as(b, generic), S64)
            return Item(LONG, lanes.divide(distance, lanes.constant(S64, size)))
        if b.type.kind in ("float", "pointer"):
            raise DebugError("Only an integer can be added to a pointer.")
        step = lanes.convert(self.read_as(b, LONG) * lanes.constant(S64, size), a.type.machine)
        return Item(a.type, _ARITHMETIC[sign](self.read(a), step))
