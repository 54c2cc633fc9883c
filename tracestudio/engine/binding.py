"""Match an instruction to its definition, and its operands to registers, constants and addresses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tracestudio.engine.definition import Definition, OperandSlot, candidates, definitions
from tracestudio.engine.isa.special_registers import VECTOR_REGISTERS
from tracestudio.ptx import model
from tracestudio.ptx.model import Compound, Immediate, Instruction, Operand, Register, Symbol
from tracestudio.ptx.types import F32, PRED, TYPES, U32, U64, Type
from tracestudio.trace.columns import Space

SPACES = {space.name.lower(): space for space in Space}
UNSUPPORTED = {  # by opcode or modifier
    "wgmma": "warpgroup matrix products (wgmma) are",
    **dict.fromkeys(("tensor", "tensormap", "tensormap::generic"), "tensor maps are"),
    "multimem": "multimem instructions, which need several GPUs, are",
    **dict.fromkeys(("2dms", "a2dms"), "multi-sample textures are"),
    **dict.fromkeys(("tcgen05", "clusterlaunchcontrol", "block_scale"), "the instructions of sm_100 and later are"),
}


class Leaf(NamedTuple):
    """One scalar operand. A handler is compiled for everything here but `number`, which it reads from a table."""

    kind: str  # register, constant, frame (an offset in the thread's stack frame), special or sink
    type: Type  # as the instruction uses it
    stored: Type  # as the register holds it
    number: int = 0  # a register's index, a constant's bits or a frame offset
    name: str = ""  # of a special register, or a selector
    sign: str = ""
    offset: int = 0  # to add to a register's value


class BoundAddress(NamedTuple):
    space: Space
    base: Leaf
    displacement: Leaf
    recorded: bool = True
    kernel_parameter: bool = False


Bound = Leaf | BoundAddress | list[Any] | int | None


@dataclass(slots=True)
class Operation:
    definition: Definition
    modifiers: dict[str, Any]
    sources: dict[str, Bound]
    destinations: dict[str, Bound]

    def leaves(self) -> Iterator[Leaf]:
        yield from leaves(list(self.sources.values()))
        yield from leaves(list(self.destinations.values()))


class Names(Protocol):
    address_type: Type
    frame_bytes: int

    def register(self, register: Register) -> int: ...

    def symbol(self, symbol: Symbol, type: Type) -> tuple[Leaf, model.Variable | None]:
        """The symbol's value, and the variable that it names, if any."""

    def kernel_parameter_offset(self, name: str) -> int | None: ...


def leaves(bound: Bound) -> Iterator[Leaf]:
    if isinstance(bound, Leaf):
        yield bound
    elif isinstance(bound, BoundAddress):
        yield bound.base
        yield bound.displacement
    elif isinstance(bound, list):
        for item in bound:
            yield from leaves(item)


def bits_of(immediate: Immediate, type: Type) -> int:
    """A literal's bits as `type`."""
    value = immediate.value
    if type is PRED:
        return int(bool(value))
    if not type.is_float and isinstance(value, int):
        return value % (1 << type.bits)
    if type.bits == 32 and immediate.single_bits is not None:
        return immediate.single_bits
    if type.kind in "su" or (type.bits not in (32, 64) and type.name != "f16"):
        raise ValueError(f"a floating-point literal cannot be a .{type}")
    with np.errstate(over="ignore"):
        return int(np.array(value, f"f{type.bytes}").view(f"u{type.bytes}"))


def constant_leaf(bits: int, type: Type) -> Leaf:
    return Leaf("constant", type, type, bits % (1 << type.bits))


def bind_scalar(operand: Operand, type: Type | None, names: Names) -> Leaf:
    """`type` None keeps a register's own."""
    if isinstance(operand, Register):
        type = type or operand.type
        if operand.type.bits < type.bits or (operand.type is PRED) != (type is PRED):
            raise ValueError(f"{operand.name.partition('#')[0]} is a .{operand.type} register where .{type} is needed")
        if operand.sign == "!" and type is not PRED:
            raise ValueError("only a predicate can be negated with '!'")
        if operand.offset and type.kind not in "bsu":
            raise ValueError("a constant can be added only to an integer register")
        number = names.register(operand)
        return Leaf("register", type, operand.type, number, operand.selector, operand.sign, operand.offset)
    if isinstance(operand, Immediate):
        type = type or (F32 if isinstance(operand.value, float) else U32)
        return constant_leaf(bits_of(operand, type), type)
    if isinstance(operand, Symbol):
        if operand.name == "_":
            return Leaf("sink", type or U32, type or U32)
        return names.symbol(operand, type or names.address_type)[0]
    if isinstance(operand, Compound) and operand.bracket != "|" and len(operand.items) == 1:
        return bind_scalar(operand.items[0], type, names)
    raise ValueError("expected a register or a constant")


def _items(operand: Operand) -> tuple[Operand, ...]:
    if isinstance(operand, Symbol) and operand.name in VECTOR_REGISTERS:
        return tuple(Symbol(f"{operand.name}.{axis}") for axis in "xyzw")
    return operand.items if isinstance(operand, Compound) and operand.bracket == "{" else (operand,)


def _bind_address(operand: Operand, space: Space, names: Names) -> BoundAddress:
    if not isinstance(operand, model.Address) or operand.rest:
        raise ValueError("expected an address in brackets")
    displacement = constant_leaf(operand.offset, U64)
    if not isinstance(operand.base, Symbol):
        base = bind_scalar(operand.base, None if isinstance(operand.base, Register) else names.address_type, names)
        if base.type.bits not in (32, 64) or base.kind == "sink":
            raise ValueError("an address needs a 32-bit or 64-bit register")
        return BoundAddress(space, base._replace(type=base.type.unsigned), displacement)
    base, variable = names.symbol(operand.base, names.address_type)
    if variable is None or space not in (Space.GENERIC, SPACES[variable.space]):
        raise ValueError(f"{operand.base.name} is not a .{space.name.lower()} variable")
    if variable.space != "param":
        return BoundAddress(SPACES[variable.space], base, displacement)
    if not 0 <= operand.offset < variable.size:
        raise ValueError(f"offset {operand.offset} lies outside the {variable.size} bytes of {variable.name}")
    start = names.kernel_parameter_offset(variable.name)
    if start is None:
        return BoundAddress(Space.LOCAL, base, displacement, recorded=False)
    return BoundAddress(
        Space.PARAM,
        constant_leaf(base.number - start, base.type),
        constant_leaf(start + operand.offset, U64),
        False,
        True,
    )


def _bind(slot: OperandSlot, operand: Operand | None, modifiers: dict[str, Any], names: Names) -> Bound:
    if operand is None:
        return None
    if slot.form == "[":
        space = slot.type_name if slot.type_name in SPACES else modifiers.get(slot.type_name)
        return _bind_address(operand, SPACES[(space or "generic").partition("::")[0]], names)
    if slot.form == "[,":
        if not isinstance(operand, model.Address):
            raise ValueError("expected a texture or surface operand in brackets")
        return [[bind_scalar(item, None, names) for item in _items(part)] for part in (operand.base, *operand.rest)]
    if slot.form == "#":
        return (
            bind_scalar(operand, U64, names).number
            if not isinstance(operand, Register | Symbol)
            else _not_constant(slot)
        )
    type = None if slot.type_name == "any" else TYPES.get(slot.type_name) or modifiers[slot.type_name]
    if slot.form == "*":
        return [bind_scalar(item, type, names) for item in _items(operand)]
    return bind_scalar(operand, type, names)


def _not_constant(slot: OperandSlot) -> int:
    raise ValueError(f"the operand {slot.name} must be a constant")


def _pair_up(definition: Definition, operands: tuple[Operand, ...]) -> Iterator[tuple[OperandSlot, Operand | None]]:
    spare = len(operands) - sum(not slot.optional for slot in definition.operands)
    if spare < 0 or len(operands) > len(definition.operands):
        raise ValueError(f"wrong number of operands; the form is {definition.syntax}")
    remaining = iter(operands)
    for slot in definition.operands:
        spare -= slot.optional
        operand = None if slot.optional and spare < 0 else next(remaining)
        if slot.second is None:
            yield slot, operand
        elif isinstance(operand, Compound) and operand.bracket == "|":
            yield from zip((slot, slot.second), operand.items, strict=True)
        else:
            yield from ((slot, operand), (slot.second, None))


def _bind_all(instruction: Instruction, definition: Definition, modifiers: dict[str, Any], names: Names) -> Operation:
    operation = Operation(definition, modifiers, {}, {})
    for slot, operand in _pair_up(definition, instruction.operands):
        is_source = slot.name in definition.parameters or slot.name[0] == "_"
        bound = (operation.sources if is_source else operation.destinations)[slot.name] = _bind(
            slot, operand, modifiers, names
        )
        for leaf in leaves(bound):
            if leaf.kind == "sink" if is_source else leaf.kind not in ("register", "sink") or leaf.offset:
                raise ValueError("'_' cannot be read" if is_source else "a destination must be a register")
            if leaf.kind == "register" and leaf.name and "suffixes" not in definition.parameters:
                raise ValueError(f"a register here takes no .{leaf.name}")
            if leaf.sign == "-" and "negated" not in definition.parameters:
                raise ValueError("a register here cannot be negated")
    if "frame_bytes" in definition.parameters:
        operation.sources["frame_bytes"] = constant_leaf(names.frame_bytes, U32)
    return operation


def bind(instruction: Instruction, names: Names) -> Operation:
    """Raise ValueError with the reason if no definition fits."""
    problems = []
    for definition, modifiers in candidates(instruction.opcode, instruction.modifiers):
        try:
            return _bind_all(instruction, definition, modifiers, names)
        except ValueError as problem:
            problems.append(problem)
    if problems:
        raise min(problems, key=lambda problem: str(problem).startswith("wrong number"))
    for word in (instruction.opcode, *instruction.modifiers):
        if word in UNSUPPORTED:
            raise ValueError(f"{UNSUPPORTED[word]} not supported")
    known = definitions().get(instruction.opcode)
    if not known:
        raise ValueError("this instruction is not supported")
    accepted = {choice for definition in known for slot in definition.modifiers for choice in slot.choices}
    unknown = [modifier for modifier in instruction.modifiers if modifier not in accepted]
    raise ValueError(
        f"the modifier .{unknown[0]} is not supported" if unknown else "these modifiers do not go together"
    )
