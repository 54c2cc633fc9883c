"""Loads, stores and atomics for definitions. Every access is checked, by the native routines or inline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tracestudio.engine import layout
from tracestudio.engine.codegen import lanes
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.value import Operand, Value, constant, scalar_type, vector_of
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.layout import Status
from tracestudio.ptx.types import U64, Type
from tracestudio.trace.columns import LANES, AccessKind, Space


@dataclass(frozen=True)
class Address:
    """`base + displacement` in a state space. `base` has 32 or 64 bits; `displacement` is uniform and has 64."""

    space: Space
    base: Value
    displacement: Value
    recorded: bool = True
    kernel_parameter: bool = False  # `displacement` is a checked offset into the kernel's parameters

    @classmethod
    def of(cls, space: Space, base: Value, recorded: bool = True) -> Address:
        return cls(space, base, constant(U64, 0), recorded)

    @property
    def value(self) -> Value:
        return self.base + self.displacement.to(self.base.type)

    def __add__(self, offset: Operand) -> Address:
        if isinstance(offset, Value):
            return replace(self, base=self.base + offset.to(self.base.type))
        return replace(self, displacement=self.displacement + offset)


def interleave(warp: Warp, values: Sequence[Value]) -> tuple[str, str]:
    """The type and value of one vector that holds each lane's elements side by side, as memory does."""
    scalar, refs, length = scalar_type(values[0].type), [value.settled().vector().ref for value in values], LANES
    while len(refs) > 1:
        type, order = vector_of(scalar, length), lanes.indices(range(2 * length))
        pairs = zip(refs[::2], refs[1::2], strict=True)
        refs, length = [warp.ir.value(f"shufflevector {type} {a}, {type} {b}, {order}") for a, b in pairs], 2 * length
    type = vector_of(scalar, length)
    if len(values) == 1:
        return type, refs[0]
    order = lanes.indices(element * LANES + lane for lane in range(LANES) for element in range(len(values)))
    return type, warp.ir.value(f"shufflevector {type} {refs[0]}, {type} poison, {order}")


def read_interleaved(warp: Warp, pointer: str, type: Type, count: int) -> list[Value]:
    whole = vector_of(scalar_type(type), LANES * count)
    ref = warp.ir.load(whole, pointer)
    if count == 1:
        return [Value(type, ref)]
    orders = (lanes.indices(range(element, LANES * count, count)) for element in range(count))
    return [Value(type, warp.ir.value(f"shufflevector {whole} {ref}, {whole} poison, {order}")) for order in orders]


class Memory:
    """An access moves `count` elements a lane: a power of two of at most 32 bytes, which it must be aligned to."""

    def __init__(self, warp: Warp) -> None:
        self.warp = warp

    def load(self, address: Address, type: Type, count: int = 1) -> list[Value]:
        if address.kernel_parameter:
            ir = self.warp.ir
            start = ir.at(ir.load("ptr", self.warp.pointer("machine", "parameters")), address.displacement.ref)
            return [Value(type, ir.load(scalar_type(type), start, i * type.bytes), Shape()) for i in range(count)]
        return read_interleaved(self.warp, self.call("load", address, type.bytes * count, AccessKind.LOAD), type, count)

    def store(self, address: Address, values: Sequence[Value]) -> None:
        self.warp.ir.store(*interleave(self.warp, values), self.warp.pointer("machine", "staging"))
        self.call("store", address, values[0].type.bytes * len(values), AccessKind.STORE)

    def atomic(
        self, address: Address, type: Type, update: Callable[..., Value | list[Value]], *operands: Value, count: int = 1
    ) -> list[Value]:
        """Lane after lane, replace the `count` old elements by `update(*old, *operands)`. Return the old ones."""
        warp, ir, scalar = self.warp, self.warp.ir, scalar_type(type)
        warp.traits.atomic = True
        self.call("locate", address, type.bytes * count, AccessKind.ATOMIC)
        spilled = [None if operand.is_uniform else lanes.spill([operand]) for operand in operands]
        results = [warp.variable(constant(type, 0)) for _ in range(count)]
        with warp.each_lane() as lane:
            host = ir.load("ptr", warp.pointer("machine", "hosts"), (lane.to(U64) * 8).ref)
            old = [Value(type, ir.load(scalar, host, index * type.bytes), Shape()) for index in range(count)]
            own = [
                lanes.read_element(at, each.type, lane) if at else each
                for at, each in zip(spilled, operands, strict=True)
            ]
            new = update(*old, *own)
            for index, value in enumerate(new if isinstance(new, list) else [new]):
                if not value.is_uniform:
                    raise TypeError("an atomic's update may use only its own arguments")
                ir.store(scalar, value.settled().view(type).ref, host, index * type.bytes)
                results[index].set_lane(lane, old[index])
        return [result.get() for result in results]

    def site(self, kind: AccessKind) -> str:
        number = self.warp.pc * layout.SITES_PER_INSTRUCTION + int(kind != AccessKind.LOAD)
        sites = self.warp.ir.load("ptr", self.warp.pointer("machine", "sites"))
        return self.warp.ir.at(sites, (number * layout.SITE.itemsize).ref)

    def lane_offsets(self, address: Address) -> tuple[Value, str, int]:
        """The native routines' `base` and `offsets`, and flags for their `request`."""
        return address.displacement, lanes.spill([address.base.vector().to(U64)]), 0

    def call(self, routine: str, address: Address, size: int, kind: AccessKind) -> str:
        warp, ir = self.warp, self.warp.ir
        if size > layout.MAX_ACCESS_BYTES or size & size - 1:
            raise ValueError(f"an access of {size} bytes is not possible")
        warp.traits.accesses += 1 + warp.loops
        warp.traits.stores |= kind == AccessKind.STORE
        warp.traits.changes_state |= kind != AccessKind.LOAD or warp.traits.accesses > 1
        base, offsets, request = self.lane_offsets(address)
        request |= size | address.space << 16 | kind << 24 | (0 if address.recorded else layout.UNRECORDED)
        request |= layout.NARROW_ADDRESS if address.base.type.bits == 32 else 0
        made_for = routine, address.space, size
        number = layout.ACCESS_ROUTINES.index(made_for if made_for in layout.ACCESS_ROUTINES else (routine, None, 0))
        function = ir.load("ptr", warp.pointer("machine", "routines"), 8 * number)
        site, mask = self.site(kind), warp.mask.to(U64)
        data = ir.value(f"call ptr {function}(ptr %warp, ptr {site}, {mask}, {base}, ptr {offsets}, i64 {request})")
        warp.leave_if(Value(U64, ir.value(f"ptrtoint ptr {data} to i64"), Shape()) == 0, Status.FAULT)
        return data
