"""Texture fetches and queries."""

from collections.abc import Callable
from functools import partial, reduce

from tracestudio.engine.codegen.lanes import look_up
from tracestudio.engine.codegen.memory import Memory
from tracestudio.engine.codegen.value import Value, constant, maximum, minimum, pack, select
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa import approximate, sampling
from tracestudio.engine.isa.convert import clamp, truncate
from tracestudio.engine.isa.descriptors import EXTENTS, Descriptor, coordinates, with_descriptor
from tracestudio.engine.isa.floating import extreme
from tracestudio.engine.isa.formats import encode
from tracestudio.engine.isa.rounding import magnitude
from tracestudio.engine.isa.sampling import CHANNELS, WHOLE, Filter, Footprint
from tracestudio.engine.isa.subroutines import fold, subroutine
from tracestudio.engine.textures import FRACTION_BITS, Addressing, Kind, Role
from tracestudio.ptx.types import F16, F32, PRED, S32, U32, Type

_GEOMETRIES = ("1d", "2d", "3d", "a1d", "a2d", "cube", "acube")
_RESULT = [S32] * CHANNELS


class _Lookup:
    """The operands that tex and tld4 share."""

    def __init__(
        self, a: list[list[Value]], geometry: str, type: Type, offsets: list[Value] | None, depth: Value | None
    ) -> None:
        require(depth is None, "depth textures are not supported")
        self.layer, self.place = coordinates(a, geometry, type)
        self.face: sampling.CubeFace | None = None
        self.offsets = [each << 28 >> 28 for each in offsets or ()]
        if "cube" in geometry:
            require(type is F32 and not offsets, "a cubemap takes an .f32 direction and no offset")
            self.face = sampling.CubeFace(self.place)
            self.place = self.face.place
        self.axes, self.reads_buffer = len(self.place), geometry == "1d" and type is S32
        require(not offsets or len(offsets) >= self.axes, f".{geometry} needs {self.axes} offsets")
        if geometry == "1d" and type is F32:  # one row, sampled along its upper edge, where a border shows
            self.place.append(constant(F32, 0))
            self.offsets = self.offsets and [self.offsets[0], constant(S32, 0)]

    def footprint(self, texture: Descriptor, level: Value | None, filters: Value) -> Footprint:
        layer, layers = self.layer, texture.get("layers", U32)
        if layer is not None and self.place[0].type is F32:
            layer = minimum(layer & 0xFFFF, (layers if self.face is None else layers // 6) - 1)
        if self.face is not None:
            layer = self.face.number if layer is None else layer * 6 + self.face.number
        return Footprint(texture, texture.level(level), layer, self.place, self.offsets, filters)


def _length(vector: list[Value]) -> Value:
    """The texture unit's estimate, from the elements in order of size."""
    x, y, z, *_ = *map(magnitude, vector), *[constant(F32, 0)] * 2
    longest, shortest = extreme(extreme(x, y, "max"), z, "max"), extreme(extreme(x, y, "min"), z, "min")
    return longest + (x + y + z - longest - shortest) * (11 / 32) + shortest * (1 / 4)


def _detail_from_slopes(texture: Descriptor, count: int, *slopes: list[Value]) -> Value:
    """The logarithm of the longest step in texels: across, down or along a diagonal."""
    require(all(len(each) >= count for each in slopes), f"a gradient needs {count} elements")
    scales = [select(texture.has("normalized_coordinates"), texture.get(name), 1).to(F32) for name in EXTENTS[:count]]
    across, down = ([x * scale for x, scale in zip(each, scales, strict=False)] for each in slopes)
    diagonals = ([(x + y * sign) * (11 / 16) for x, y in zip(across, down, strict=True)] for sign in (1, -1))
    return approximate.lg2(reduce(partial(extreme, operation="max"), map(_length, (across, down, *diagonals))), True)


def _sample(texture: Descriptor, lookup: _Lookup, detail: Value) -> list[Value]:
    warp, filters = texture.warp, texture.has("filters")
    fixed = clamp(truncate(detail * WHOLE, S32), -1 << 20, 1 << 20) + texture.get("level_bias")
    fixed = maximum(minimum(fixed, texture.get("max_level")), texture.get("min_level"))
    fixed = maximum(minimum(fixed, texture.get("levels") - 1 << FRACTION_BITS), 0)
    fixed = select(texture.has("filters_levels"), fixed, fixed + WHOLE // 2 & -WHOLE)
    level, blend = fixed >> FRACTION_BITS, fixed & WHOLE - 1
    if not lookup.place[0].type.is_float:
        return sampling.nearest(lookup.footprint(texture, level, filters))
    results, mixes = [warp.variable(constant(S32, 0)) for _ in range(CHANNELS)], filters | texture.has("filters_levels")

    def keep(values: list[Value]) -> None:
        for result, value in zip(results, values, strict=True):
            result.set(value)

    with warp.when(~mixes):
        keep(sampling.nearest(lookup.footprint(texture, level, constant(PRED, 0))))
    with warp.when(mixes):
        filter, count = Filter(texture), warp.any(blend != 0).to(S32) + 1
        with warp.loop(constant(S32, 0), lambda step: step < count, lambda step: step + 1) as step:
            filter.add(lookup.footprint(texture, level + step, filters), select(step == 0, WHOLE - blend, blend))
        keep(filter.results())
    return [result.get() for result in results]


_TEX = "{geometry}.{vector}.{type}.{coordinate} *d|p:pred, [a,]"
_OPTIONS = "*e:s32?, f:f32?"
_CHOICES = {
    "geometry": _GEOMETRIES,
    "vector": ("v2", "v4"),
    "type": ("u32", "s32", "f32", "f16", "f16x2"),
    "coordinate": ("s32", "f32"),
}


@instruction(f"tex{{.base}}.{_TEX}, {_OPTIONS}", **_CHOICES)
@instruction(f"tex.level.{_TEX}, lod:coordinate, {_OPTIONS}", **_CHOICES)
@instruction(f"tex.grad.{_TEX}, *dx:f32, *dy:f32, {_OPTIONS}", **_CHOICES)
@subroutine
def tex(
    memory: Memory, a: list[list[Value]], e: list[Value] | None, f: Value | None,
    geometry: str, vector: str, type: Type, coordinate: Type,
    lod: Value | None = None, dx: list[Value] | None = None, dy: list[Value] | None = None,
) -> tuple[list[Value], Value]:  # fmt: skip
    require((vector == "v2") == (type.name == "f16x2"), ".v2 goes with .f16x2, and .v4 with the other types")
    lookup = _Lookup(a, geometry, coordinate, e, f)
    if dx and dy and lookup.face:
        require(min(len(dx), len(dy)) >= 3, "a gradient needs 3 elements")
        dx, dy = lookup.face.slope(dx), lookup.face.slope(dy)

    def sample(texture: Descriptor) -> list[Value]:
        detail = _detail_from_slopes(texture, lookup.axes, dx, dy) if dx and dy else constant(F32, 0)
        values = _sample(texture, lookup, detail if lod is None else lod.to(F32))
        return [select(texture.has("linear") == int(lookup.reads_buffer), each, 0) for each in values]

    d = with_descriptor(memory, a, Role.TEXTURE, _RESULT, sample)
    if type.kind == "x":
        d = [encode(each.view(F32), F16) for each in d]
    return [pack(d[:2], type), pack(d[2:], type)] if vector == "v2" else d, constant(PRED, 1)


@instruction(
    f"tld4.{{channel}}.{{geometry}}.v4.{{type}}.f32 *d|p:pred, [a,], {_OPTIONS}",
    channel=tuple("rgba"),
    geometry=("2d", "a2d", "cube", "acube"),
    type=("u32", "s32", "f32"),
)
@subroutine
def tld4(
    memory: Memory, a: list[list[Value]], e: list[Value] | None, f: Value | None, channel: str, geometry: str
) -> tuple[list[Value], Value]:
    lookup = _Lookup(a, geometry, F32, e, f)

    def gather(texture: Descriptor) -> list[Value]:
        footprint, wanted = lookup.footprint(texture, None, constant(PRED, 1)), constant(S32, "rgba".index(channel))

        def shift_in(tap: Value, *earlier: Value) -> list[Value]:
            return [*earlier[1:], sampling.gathered(texture, footprint.fetch(tap.view(S32)), wanted)]

        corners = fold(range(4), shift_in, *[constant(S32, 0)] * 4)
        return [corners[tap] for tap in (2, 3, 1, 0)]

    return with_descriptor(memory, a, Role.TEXTURE, _RESULT, gather), constant(PRED, 1)


def _channel_data_type(image: Descriptor) -> Value:
    """As OpenCL numbers them."""
    size, kind = image.get("channel_bits") >> 4, image.get("kind")
    integers = select(image.has("normalized_read"), 0x10D0 + kind * 2, 0x10D7 + kind * 3)
    return select(kind == Kind.float, 0x10DC, integers) + size


def _address_mode(axis: int) -> Callable[[Descriptor], Value]:
    """PTX has wrap, mirror, clamp_ogl, clamp_to_edge and clamp_to_border."""
    order = {Addressing.wrap: 0, Addressing.mirror: 1, Addressing.clamp: 3, Addressing.border: 4}
    return lambda image: look_up(S32, [order[mode] for mode in Addressing], image.get(f"addressing{axis}"))


IMAGE_QUERIES: dict[str, Callable[[Descriptor], Value]] = {
    "width": lambda image: image.get("width"),
    "height": lambda image: image.get("stated_height"),
    "depth": lambda image: image.get("stated_depth"),
    "array_size": lambda image: image.get("layers"),
    "channel_data_type": _channel_data_type,
    "channel_order": lambda image: select(image.get("channels") == 4, 0x10B5, 0x10AE + image.get("channels") * 2),
}
_QUERIES = {
    **IMAGE_QUERIES,
    "height": lambda image: maximum(image.get("stated_height"), 1),
    **{f"addr_mode_{axis}": _address_mode(axis) for axis in range(3)},
    "normalized_coords": lambda image: image.get("normalized_coordinates"),
    "force_unnormalized_coords": lambda image: constant(S32, 0),
    "filter_mode": lambda image: image.get("filters"),
    "num_mipmap_levels": lambda image: image.get("levels"),
    "num_samples": lambda image: constant(S32, 1),
}


@instruction("txq.{query}.b32 d:b32, [a,]", query=tuple(_QUERIES))
@instruction("txq.level.{query}.b32 d:b32, [a,], lod:u32", query=EXTENTS)
def txq(memory: Memory, a: list[list[Value]], query: str, lod: Value | None = None) -> list[Value]:
    def answer(texture: Descriptor) -> list[Value]:
        value = _QUERIES[query](texture)
        return [
            value
            if lod is None
            else select(lod < texture.get("levels", U32), maximum(value >> lod, minimum(value, 1)), 0)
        ]

    return with_descriptor(memory, a, Role.TEXTURE, [S32], answer)


@instruction("istypep.{kind} p:pred, a:u64", kind=("texref", "samplerref", "surfref"))
def istypep(memory: Memory, a: Value, kind: str) -> Value:
    role = {"texref": Role.TEXTURE, "surfref": Role.SURFACE}.get(kind, 0)
    return with_descriptor(memory, [[a]], None, [S32], lambda image: [image.get("role")])[0] == role
