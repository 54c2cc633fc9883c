"""Read a texture's or a surface's descriptor, which `engine/textures.py` wrote."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tracestudio.engine.codegen.lanes import read_element, spill
from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value, constant, maximum, minimum, select
from tracestudio.engine.definition import require
from tracestudio.engine.layout import Fault
from tracestudio.engine.textures import FIELDS, LEVELS_OFFSET, Role
from tracestudio.ptx.types import S32, U32, U64, Type
from tracestudio.trace.columns import FULL_MASK, Space

EXTENTS = ("width", "height", "depth")


class Level(NamedTuple):
    address: Value
    pitch: Value
    extents: list[Value]

    def locate(self, x_bytes: Value, others: Sequence[Value], layer: Value | None) -> Address:
        y, z, *_ = *others, *[constant(S32, 0)] * 2
        row = (z if layer is None else layer).to(U64) * self.extents[1].to(U64) + y.to(U64)
        return Address.of(Space.TEXTURE, self.address + row * self.pitch + x_bytes.to(U64))


class Descriptor:
    """Its fields are the same for all active lanes."""

    def __init__(self, memory: Memory, handle: Value) -> None:
        warp = self.warp = memory.warp
        self.memory = memory
        warp.fault(Fault.BAD_OPERAND, handle == 0, handle)
        self.address = warp.first(self._load(handle)[0])
        warp.fault(Fault.BAD_OPERAND, self.address == 0, self.address)
        active, warp.mask = warp.mask, constant(U32, FULL_MASK)
        self._words = spill(self._load(self.address + warp.lane.to(U64) * 8))
        warp.mask = active

    def _load(self, address: Value, count: int = 1) -> list[Value]:
        return self.memory.load(Address.of(Space.GLOBAL, address, recorded=False), U64, count)

    def get(self, field: str, type: Type = S32) -> Value:
        return read_element(self._words, U64, constant(U32, FIELDS.index(field))).to(type)

    def has(self, field: str) -> Value:
        return self.get(field) != 0

    @property
    def texel_bytes(self) -> Value:
        return self.get("channels") * self.get("channel_bits") >> 3

    def level(self, number: Value | None = None) -> Level:
        extents = [maximum(self.get(name) >> (0 if number is None else number), 1) for name in EXTENTS]
        first = self.get("address", U64), self.get("pitch", U64)
        if number is None:
            return Level(*first, extents)
        address, pitch = (self.warp.variable(each, varying=not number.is_uniform) for each in first)
        with self.warp.when(number != 0):
            entry = self.address + LEVELS_OFFSET + minimum(number, self.get("levels") - 1).to(U64) * 16
            for variable, value in zip((address, pitch), self._load(entry, 2), strict=True):
                variable.set(
                    self.warp.first(value) if number.is_uniform else select(number != 0, value, variable.get())
                )
        return Level(address.get(), pitch.get(), extents)


def with_descriptor(
    memory: Memory,
    operand: list[list[Value]],
    role: Role | None,
    types: Sequence[Type],
    use: Callable[[Descriptor], Sequence[Value]],
) -> list[Value]:
    """Call `use` for each handle that the lanes name, with those lanes active, and merge its results."""
    require(len(operand[0]) == 1 and operand[0][0].type.bits >= 32, "a handle is one 64-bit register")
    warp = memory.warp
    handle = operand[0][0].view(operand[0][0].type.unsigned).to(U64)
    results, outer = [warp.variable(constant(type, 0)) for type in types], warp.mask
    with warp.loop(outer, lambda rest: rest != 0, lambda rest: rest & ~warp.mask) as rest:
        warp.mask = rest
        own = warp.first(handle)
        warp.mask = warp.where(handle == own)
        descriptor = Descriptor(memory, own)
        if role:
            warp.fault(Fault.BAD_OPERAND, descriptor.get("role") != role, own)
        for result, value in zip(results, use(descriptor), strict=True):
            result.set(select(warp.active, value.view(result.type), result.get()))
    warp.mask = outer
    return [result.get() for result in results]


def coordinates(operand: list[list[Value]], geometry: str, type: Type) -> tuple[Value | None, list[Value]]:
    """The layer, if any, and the place within it. Old PTX gives four coordinates whatever the geometry."""
    require(len(operand) != 3, "separate samplers are not supported")
    layered, count = geometry[0] == "a", 3 if "cube" in geometry else int(geometry[-2])
    given = operand[1] if len(operand) == 2 else []
    require(
        len(given) >= layered + count and all(each.type.bits == 32 for each in given),
        f".{geometry} needs {layered + count} coordinates of 32 bits",
    )
    return given[0].view(U32) if layered else None, [each.view(type) for each in given[layered:][:count]]
