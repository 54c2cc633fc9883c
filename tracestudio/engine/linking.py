"""Gather the functions that a kernel can reach, and give their variables and registers their places."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tracestudio.engine.binding import Leaf, constant_leaf
from tracestudio.engine.image import Image
from tracestudio.engine.isa.special_registers import RESERVED_SHARED_BYTES, SPECIAL_REGISTERS
from tracestudio.engine.layout import FRAME_HEADER_BYTES
from tracestudio.engine.memory import align
from tracestudio.ptx import flow
from tracestudio.ptx.model import Address, Compound, Function, Instruction, Operand, Register, Symbol, Variable
from tracestudio.ptx.types import PRED, U32, U64, Type
from tracestudio.trace.columns import LANES, PARAM_WINDOW


@dataclass
class RegisterFile:
    """One warp's registers, for all the functions of a kernel."""

    names: list[str] = field(default_factory=list)
    types: list[Type] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    size: int = 0

    def add(self, name: str, type: Type) -> int:
        size = 4 if type is PRED else type.bytes * LANES
        self.names.append(name)
        self.types.append(type)
        self.offsets.append(align(self.size, min(size, 64)))
        self.size = self.offsets[-1] + size
        return len(self.names) - 1


def lay_out(variables: Iterable[Variable], start: int = 0) -> tuple[dict[str, int], int]:
    """Each variable's offset, and the end of the last."""
    offsets = {}
    for variable in variables:
        offsets[variable.name] = align(start, variable.alignment)
        start = offsets[variable.name] + variable.size
    return offsets, start


def _symbols(operands: Iterable[Operand]) -> Iterator[str]:
    for operand in operands:
        if isinstance(operand, Symbol):
            yield operand.name
        elif isinstance(operand, Address):
            yield from _symbols((operand.base, *operand.rest))
        elif isinstance(operand, Compound):
            yield from _symbols(operand.items)


def call_target(instruction: Instruction) -> Operand | None:
    return next((operand for operand in instruction.operands if not isinstance(operand, Compound)), None)


class Unit:
    """One function within one kernel's program. It resolves names for `binding.bind`."""

    def __init__(self, links: Links, function: Function) -> None:
        self.links, self.function, self.address_type = links, function, links.address_type
        self.registers: dict[str, int] = {}
        signature = [each for each in (*function.parameters, *function.returns) if each.space == "param"]
        self.variables = {**{each.name: each for each in signature}, **function.body.variables}
        # Local variables come last, so that reading past them leaves the frame.
        framed = [] if function.is_kernel else signature
        for space in ("param", "local"):
            framed += [each for each in function.body.variables.values() if each.space == space]
        self.frame, self.frame_bytes = lay_out(framed, 0 if function.is_kernel else FRAME_HEADER_BYTES)
        self.frame_alignment = max([16, *(each.alignment for each in framed)])
        self.shared: dict[str, int] = {}
        self.used: set[str] = set()  # names other than those of direct calls
        self.callees: set[str] = set()
        self.calls_indirectly = False
        for instruction in function.body.instructions:
            target = call_target(instruction) if instruction.opcode == "call" else None
            if isinstance(target, Symbol):
                self.callees.add(target.name)
            else:
                self.calls_indirectly |= target is not None
                self.used.update(_symbols(instruction.operands))

    def register(self, register: Register) -> int:
        if register.name not in self.registers:
            self.registers[register.name] = self.links.registers.add(register.name, register.type)
        return self.registers[register.name]

    def kernel_parameter_offset(self, name: str) -> int | None:
        return self.links.parameters.get(name) if self.function.is_kernel else None

    def symbol(self, symbol: Symbol, type: Type) -> tuple[Leaf, Variable | None]:
        name, image = symbol.name, self.links.image
        variable = self.variables.get(name) or image.module.variables.get(name)
        if name in SPECIAL_REGISTERS and not symbol.offset:
            return Leaf("special", type, type, name=name, sign=symbol.sign), None
        if type is PRED or type.is_float or symbol.sign:
            raise ValueError(f"{name} is not a declared register")
        if name in self.frame and not self.function.is_kernel:
            return Leaf("frame", type, type, self.frame[name] + symbol.offset), variable
        own = f"{self.function.name}::{name}"
        if name in self.frame:
            address = self.frame[name]
        elif (offset := self.kernel_parameter_offset(name)) is not None:
            address = PARAM_WINDOW + offset
        elif variable and variable.space == "local":
            address = self.links.local[name]
        elif variable and variable.space == "shared":
            address = self.shared[name] if name in self.shared else self.links.shared[name]
        elif own in image.variables or name in image.variables:
            address = (image.variables.get(own) or image.variables[name]).address
        elif name in image.function_numbers:
            address = image.function_address(name)
        else:
            raise ValueError(f"{name} is {'declared but not defined' if variable else 'not declared'}")
        return constant_leaf(address + symbol.offset, type), variable


class Links:
    def __init__(self, image: Image, kernel: Function) -> None:
        self.image, self.registers = image, RegisterFile()
        self.address_type = U64 if image.module.address_bits == 64 else U32
        self.parameters, self.parameter_bytes = lay_out(kernel.parameters)
        self.units = self._reach(kernel)
        self.numbers = {unit.function.name: number for number, unit in enumerate(self.units)}
        self.pointer_targets = [self.numbers[name] for name in self._pointed_to(self.units) if name in self.numbers]
        self.call_graph = [
            [self.numbers[name] for name in unit.callees if name in self.numbers]
            + self.pointer_targets * unit.calls_indirectly
            for unit in self.units
        ]
        used = set[str]().union(*(unit.used for unit in self.units))
        self._place_shared_variables(used)
        # Old PTX declares local variables outside functions. They go in the kernel's frame, which starts at 0.
        local = (each for each in image.module.variables.values() if each.space == "local" and each.name in used)
        self.local, self.units[0].frame_bytes = lay_out(local, self.units[0].frame_bytes)
        for unit in self.units:
            own = {f"{unit.function.name}::{name}": each for name, each in unit.function.body.variables.items()}
            image.place(
                {
                    key: each
                    for key, each in own.items()
                    if each.space in ("global", "const") and key not in image.variables
                }
            )

    def _pointed_to(self, units: list[Unit]) -> list[str]:
        functions = self.image.module.functions
        named = self.image.functions_in_data.union(*(unit.used & functions.keys() for unit in units))
        return sorted(name for name in named if functions[name].parse_body and not functions[name].is_kernel)

    def _reach(self, kernel: Function) -> list[Unit]:
        functions, units, seen = self.image.module.functions, [Unit(self, kernel)], {kernel.name}
        for unit in units:
            wanted = sorted(unit.callees & functions.keys())
            if unit is units[-1] and any(each.calls_indirectly for each in units):
                wanted += self._pointed_to(units)
            for name in wanted:
                if name not in seen and not functions[name].is_kernel:
                    seen.add(name)
                    units.append(Unit(self, functions[name]))
        return units

    def _place_shared_variables(self, used: set[str]) -> None:
        shared = [each for each in self.image.module.variables.values() if each.space == "shared" and each.name in used]
        # Cooperative groups keep their scratch space in the part of shared memory that a GPU reserves.
        reserved = RESERVED_SHARED_BYTES * any(name.startswith("%reserved_smem") for name in used)
        self.shared, end = lay_out((each for each in shared if each.size), reserved)
        self.shared_variables = [(each.name, self.shared[each.name], each.size) for each in shared if each.size]
        for unit in self.units:
            own = [each for each in unit.variables.values() if each.space == "shared" and each.name in unit.used]
            shared += own
            unit.shared, end = lay_out((each for each in own if each.size), end)
            self.shared_variables += [(each.name, unit.shared[each.name], each.size) for each in own if each.size]
        self.static_shared_bytes = end
        self.dynamic_shared_start = align(end, max([16, *(each.alignment for each in shared if not each.size)]))
        self.shared.update((each.name, self.dynamic_shared_start) for each in shared if not each.size)

    def may_reenter(self, caller: int, callees: Iterable[int]) -> bool:
        return caller in flow.reachable(self.call_graph, callees)

    def stack_bytes(self) -> tuple[int, bool]:
        """A stack size that holds every chain of calls that repeats no function, and whether one can repeat."""
        need: dict[int, int] = {}
        recursive = False
        for number in flow.postorder(self.call_graph, 0):
            unit, callees = self.units[number], self.call_graph[number]
            recursive |= any(callee not in need for callee in callees)
            deepest = max((need.get(callee, 0) + self.units[callee].frame_alignment for callee in callees), default=0)
            need[number] = unit.frame_bytes + deepest
        return need[0], recursive
