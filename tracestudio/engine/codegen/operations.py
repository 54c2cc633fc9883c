"""Emit one operation: fetch its operands, apply its definition, write its results. Both tiers share this."""

from abc import abstractmethod
from typing import Any

from tracestudio.engine.binding import Bound, BoundAddress, Leaf, Operation
from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.isa.special_registers import SPECIAL_REGISTERS
from tracestudio.ptx.types import PRED, U32, Type


def storage(type: Type) -> Type:
    """The type in which a register of `type` is kept."""
    return type if type is PRED or type.is_float else type.unsigned


def refit(value: Value, type: Type) -> Value:
    """A register may be wider than an instruction's type: reading cuts it, and writing extends by the value's sign."""
    if value.type.bits == type.bits:
        return value.view(type)
    integer = value if value.type.is_signed else value.view(value.type.unsigned)
    return integer.to(type.unsigned).view(type)


class Emitter(Warp):
    memory: Memory

    @abstractmethod
    def number(self, leaf: Leaf) -> Value:
        """A constant or a frame offset, as an unsigned integer of the leaf's width."""

    @abstractmethod
    def read(self, leaf: Leaf) -> Value:
        """A register, in any type of its width."""

    def fetch(self, bound: Bound) -> Any:
        if isinstance(bound, Leaf):
            if bound.kind == "register":
                value = refit(self.read(bound), bound.type)
                value = value + bound.offset if bound.offset else value
            elif bound.kind == "special":
                value = refit(SPECIAL_REGISTERS[bound.name](self), bound.type)
            elif bound.kind == "frame":
                value = refit(self.get_lanes("frame", U32), bound.type) + self.number(bound)
            else:
                value = self.number(bound).view(bound.type)
            return ~value if bound.sign == "!" else value
        if isinstance(bound, BoundAddress):
            base, displacement = self.fetch(bound.base), self.fetch(bound.displacement)
            return Address(bound.space, base, displacement, bound.recorded, bound.kernel_parameter)
        return [self.fetch(item) for item in bound] if isinstance(bound, list) else bound

    def evaluate(self, operation: Operation) -> list[tuple[Leaf, Value]]:
        """Apply the definition, and return what each destination register is to hold."""
        wanted, operands = operation.definition.parameters, {**operation.sources, **operation.destinations}
        scalars = {name: leaf for name, leaf in operands.items() if isinstance(leaf, Leaf)}
        arguments = {
            **operation.modifiers,
            "warp": self,
            "memory": self.memory,
            "suffixes": {name: leaf.name for name, leaf in scalars.items() if leaf.kind == "register" and leaf.name},
            "negated": {name for name, leaf in scalars.items() if leaf.sign == "-"},
            "lengths": {name: len(bound) for name, bound in operands.items() if isinstance(bound, list)},
            **{name: self.fetch(bound) for name, bound in operation.sources.items() if name in wanted},
        }
        returned = operation.definition.meaning(**{name: arguments[name] for name in wanted & arguments.keys()})
        results = [] if returned is None else returned if isinstance(returned, tuple) else [returned]
        written = []
        for bound, result in zip(operation.destinations.values(), results, strict=False):
            leaves: list[Any] = bound if isinstance(bound, list) else [bound] if bound else []
            values = result if isinstance(result, list) else [result]
            if leaves and len(leaves) != len(values):
                raise ValueError(f"the destination has {len(leaves)} registers where {len(values)} are needed")
            for leaf, value in zip(leaves, values, strict=False):
                if leaf.kind == "register":
                    if value.type.bits > leaf.stored.bits:
                        raise ValueError(f"a .{leaf.stored} register cannot hold a .{value.type}")
                    same_width = value.type.bits == leaf.stored.bits
                    written.append((leaf, value if same_width else refit(value, storage(leaf.stored))))
        if len(results) < len(operation.destinations):
            raise TypeError(f"{operation.definition.syntax} returns too few values")
        return written
