"""Surface loads, stores, reductions and queries."""

from collections.abc import Callable, Sequence
from functools import reduce

from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value, constant, maximum, minimum, select
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa import atomic
from tracestudio.engine.isa.convert import clamp
from tracestudio.engine.isa.descriptors import Descriptor, coordinates, with_descriptor
from tracestudio.engine.isa.formats import encode
from tracestudio.engine.isa.groups import check_length, elements
from tracestudio.engine.isa.rounding import is_nan
from tracestudio.engine.isa.subroutines import subroutine
from tracestudio.engine.isa.texture import IMAGE_QUERIES
from tracestudio.engine.layout import Fault
from tracestudio.engine.textures import Kind, Role
from tracestudio.ptx.types import F16, F32, S32, U32, Type

_CHOICES = {
    "geometry": ("1d", "2d", "3d", "a1d", "a2d"),
    "vector": ("v2", "v4"),
    "type": ("b8", "b16", "b32", "b64"),
    "outside": ("trap", "clamp", "zero"),
}


def _access(
    memory: Memory,
    a: list[list[Value]],
    geometry: str,
    outside: str,
    size: int | None,
    act: Callable[[Descriptor, Address], Sequence[Value] | None],
    types: Sequence[Type] = (),
) -> list[Value]:
    """Call `act` for the lanes that reach the surface; the others get 0. Without a `size`, x counts texels."""
    warp, (layer, (x, *others)) = memory.warp, coordinates(a, geometry, S32)

    def use(surface: Descriptor) -> list[Value]:
        level, texel = surface.level(), surface.texel_bytes
        width, *extents = level.extents
        last_x = width - 1 if size is None else maximum(width * texel - size & -size, 0)
        bounds = [(x, last_x), *((index, extent - 1) for index, extent in zip(others, extents, strict=False))]
        bounds += [] if layer is None else [(layer.view(S32), surface.get("layers") - 1)]
        place = [maximum(minimum(index, last), 0) for index, last in bounds]
        strays = [index != clamped for (index, _), clamped in zip(bounds, place, strict=True)]
        if outside == "trap":
            for stray, (index, _) in zip(strays, bounds, strict=True):
                warp.fault(Fault.BAD_OPERAND, stray, index)
        address = level.locate(
            place[0] if size else place[0] * texel, place[1 : 1 + len(others)], None if layer is None else place[-1]
        )
        inside = ~reduce(Value.__or__, strays) if outside == "zero" else warp.active
        results = [warp.variable(constant(type, 0)) for type in types]
        with warp.when(inside, likely=True):
            for result, value in zip(results, act(surface, address) or (), strict=False):
                result.set(select(inside, value, 0))
        return [result.get() for result in results]

    return with_descriptor(memory, a, Role.SURFACE, types, use)


@instruction("suld.b.{geometry}{.cache}{.vector}.{type}.{outside} *d, [a,]", cache=("ca", "cg", "cs", "cv"), **_CHOICES)
@subroutine
def suld(
    memory: Memory, a: list[list[Value]], geometry: str, vector: str | None, type: Type, outside: str
) -> list[Value]:
    count = elements(vector)
    return _access(
        memory, a, geometry, outside, type.bytes * count, lambda _, at: memory.load(at, type, count), [type] * count
    )


@instruction("sust.b.{geometry}{.cache}{.vector}.{type}.{outside} [a,], *c", cache=("wb", "cg", "cs", "wt"), **_CHOICES)
@subroutine
def sust(
    memory: Memory, a: list[list[Value]], c: list[Value], geometry: str, vector: str | None, type: Type, outside: str
) -> None:
    check_length(c, vector)
    _access(memory, a, geometry, outside, type.bytes * len(c), lambda _, at: memory.store(at, c))


def _formatted(surface: Descriptor, value: Value, width: int) -> Value:
    """A 32-bit number as a narrower channel: integers saturate, and floats are cut off."""
    kind, signed, unsigned = surface.get("kind"), S32.resized(width), U32.resized(width)
    whole = select(
        kind == Kind.signed, clamp(value.view(S32), signed.minimum, signed.maximum), minimum(value, unsigned.maximum)
    )
    nan = value >> 16 & 0xFC00 | maximum(value >> 13 & 0x3FF, 1)  # it keeps its sign and the top of its payload
    half = select(is_nan(value.view(F32)), nan, encode(value.view(F32), F16, "rz").to(U32))
    return select(kind == Kind.float, half, whole).to(unsigned)


@instruction(
    "sust.p.{geometry}{.vector}.{type}.{outside} [a,], *c:b32", **_CHOICES | {"type": ("b32", "u32", "s32", "f32")}
)
@subroutine
def sust_formatted(
    memory: Memory, a: list[list[Value]], c: list[Value], geometry: str, vector: str | None, outside: str
) -> None:
    check_length(c, vector)

    def store(surface: Descriptor, address: Address) -> None:
        for width in (8, 16, 32):
            with memory.warp.when(surface.get("channel_bits") == width):
                channels = [
                    each if width == 32 else _formatted(surface, each, width) for each in (*c, *[c[0] & 0] * 3)[:4]
                ]
                for count in (1, 2, 4):
                    with memory.warp.when(surface.get("channels") == count):
                        memory.store(address, channels[:count])

    _access(memory, a, geometry, outside, None, store)


_SURED = "{operation}.{geometry}.{type}.{outside} [a,], c"
_OPERATIONS = ("add", "min", "max", "and", "or")


@instruction(f"sured.b.{_SURED}", operation=_OPERATIONS, **_CHOICES | {"type": ("u32", "s32", "b32", "u64", "s64")})
@subroutine
def sured(memory: Memory, a: list[list[Value]], c: Value, operation: str, geometry: str, outside: str) -> None:
    _access(memory, a, geometry, outside, c.type.bytes, lambda _, at: atomic.update(memory, at, [c], operation))


@instruction(f"sured.p.{_SURED}", operation=_OPERATIONS, **_CHOICES | {"type": ("b32", "b64")})
@subroutine
def sured_formatted(
    memory: Memory, a: list[list[Value]], c: Value, operation: str, geometry: str, outside: str
) -> None:
    def update(surface: Descriptor, address: Address) -> None:
        if operation not in ("min", "max"):
            atomic.update(memory, address, [c.view(c.type.unsigned) if operation == "add" else c], operation)
            return
        for type in (c.type.signed, c.type.unsigned):
            with memory.warp.when((surface.get("kind") == Kind.signed) == int(type.is_signed)):
                atomic.update(memory, address, [c.view(type)], operation)

    _access(memory, a, geometry, outside, None, update)


_QUERIES = {**IMAGE_QUERIES, "memory_layout": lambda surface: constant(S32, 1)}  # 1 is linear


@instruction("suq.{query}.b32 d:b32, [a,]", query=tuple(_QUERIES))
def suq(memory: Memory, a: list[list[Value]], query: str) -> list[Value]:
    return with_descriptor(memory, a, Role.SURFACE, [S32], lambda surface: [_QUERIES[query](surface)])
