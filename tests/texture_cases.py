"""Textures and surfaces, and the instruction forms to apply to each. Needs only NumPy, so that a GPU can run them."""

import itertools
import zlib
from dataclasses import dataclass, field

import numpy as np

_SHAPES = {
    "1d": (13,),
    "2d": (9, 13),
    "3d": (5, 9, 13),
    "a1d": (4, 13),
    "a2d": (4, 9, 13),
    "cube": (6, 8, 8),
    "acube": (12, 8, 8),
}
_ADDRESSING = ("wrap", "clamp", "mirror", "border")
_OUT = "{out32_0, out32_1, out32_2, out32_3}"
_BORDER = (0.25, -3.0, 0.7, 1.0)


@dataclass
class TextureCase:
    """`launches` lists the forms of each launch. `storage` is array, linear, pitched or surface."""

    geometry: str
    dtype: str
    channels: int
    launches: list
    sampler: dict = field(default_factory=dict)
    storage: str = "array"
    shape: tuple = ()
    level_count: int = 1
    content: str = "random"

    def __str__(self):
        settings = (f"{key}={value}" for key, value in self.sampler.items() if key != "border")
        shape = "x".join(map(str, self.shape))
        parts = self.storage, self.geometry, f"{self.dtype}x{self.channels}", shape, self.content, *settings
        return " ".join(filter(None, parts)) + f" {self.level_count} levels" * (self.level_count > 1)

    @property
    def layered(self):
        return self.geometry[0] == "a"

    @property
    def cubemap(self):
        return "cube" in self.geometry

    def levels(self):
        """Arrays whose last axis is the channel."""
        shape, fixed = self.shape or _SHAPES[self.geometry], self.layered or self.cubemap
        shapes = [
            [size if fixed and not axis else max(1, size >> level) for axis, size in enumerate(shape)]
            for level in range(self.level_count)
        ]
        return [self._content(level, (*shape, self.channels)) for level, shape in enumerate(shapes)]

    def _content(self, level, shape):
        random, dtype = np.random.RandomState(zlib.crc32(repr((level, shape)).encode())), np.dtype(self.dtype)
        *place, channel = np.indices(shape)
        if self.content == "weights":  # each channel shows the weight of one corner
            corner = sum(axis % 2 << bit for bit, axis in enumerate(reversed(place)))
            return (corner == channel).astype(dtype)
        if self.content == "levels":
            return (channel == level % 4).astype(dtype)
        if dtype.kind != "f":
            return np.frombuffer(random.bytes(channel.size * dtype.itemsize), dtype).reshape(shape).copy()
        values = random.uniform(-1, 1, shape) * 2.0 ** random.randint(-6, 7, shape)
        if self.content == "special":
            tiny = np.finfo(dtype).tiny
            special = random.choice([np.nan, np.inf, -np.inf, -0.0, 0.0, tiny / 4, -tiny, tiny * 3], shape)
            values = np.where(random.rand(*shape) < 0.4, special, values)
        return values.astype(dtype)


def _vector(items, filler):
    return "{" + ", ".join([*items, filler][: 4 if len(items) == 3 else len(items)]) + "}"


def _coordinates(geometry, pool):
    axes = (
        [f"direction_{axis}" for axis in range(3)]
        if "cube" in geometry
        else [f"{pool}_{axis}" for axis in range(int(geometry[-2]))]
    )
    return f"[table, {_vector(['layer_0'] * (geometry[0] == 'a') + axes, axes[0])}]"


def _tex(geometry, pool, type="f32", mode="", extra=""):
    coordinate = "s32" if pool == "index" else "f32"
    return f"tex{mode}.{geometry}.v4.{type}.{coordinate} {_OUT}, {_coordinates(geometry, pool)}{extra}"


def _sampling(geometry, normalized):
    pool, forms = "unit" if normalized else "place", []
    if "cube" not in geometry:
        forms.append(_tex(geometry, pool, extra=f", {_vector(['-3', '2', '1'][: int(geometry[-2])], '0')}"))
    if geometry in ("2d", "a2d", "cube", "acube"):
        forms += [f"tld4.{each}.{geometry}.v4.f32.f32 {_OUT}, {_coordinates(geometry, pool)}" for each in "rg"]
    return [[_tex(geometry, pool), *forms]]


def _addressing_cases():
    for geometry, filter, normalized, mode in itertools.product(
        _SHAPES, ("point", "linear"), (False, True), _ADDRESSING
    ):
        if geometry in ("1d", "2d", "3d") or (mode in ("wrap", "clamp") and normalized):
            sampler = {"address": mode, "filter": filter, "normalized_coordinates": normalized, "border": _BORDER}
            launches = _sampling(geometry, normalized)
            if geometry == "1d" and mode == "border":  # the GPU gives the hidden y axis an offset of its own
                del launches[0][1]
            launches[0] += [_tex(geometry, "index")] * ("cube" not in geometry)
            yield TextureCase(geometry, "float32", 2, launches, sampler)
    for shape, mode, filter in itertools.product(
        ((3001,), (16,), (8, 16), (4, 4, 4), (30, 1001)), _ADDRESSING, ("linear",)
    ):
        geometry, sampler = f"{len(shape)}d", {"address": mode, "filter": filter, "normalized_coordinates": True}
        yield TextureCase(geometry, "float32", 4, [[_tex(geometry, "unit")]], sampler, shape=shape, content="weights")
    for geometry in ("1d", "2d", "3d"):
        shape = (16,) * int(geometry[0])
        yield TextureCase(
            geometry, "float32", 4, [[_tex(geometry, "place")]], {"filter": "linear"}, shape=shape, content="weights"
        )


def _format_cases():
    for dtype, channels in itertools.product(
        ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32"), (1, 2, 4)
    ):
        type = {"u": "u32", "i": "s32", "f": "f32"}[dtype[0]]
        queries = [f"txq.{each}.b32 out32_0, [table]" for each in ("width", "height", "depth")]
        border = {"address": "border", "border": _BORDER}
        yield TextureCase("2d", dtype, channels, [[_tex("2d", "place", type), *queries]], border)
        yield TextureCase(
            "1d", dtype, channels, [[_tex("1d", "index", type), _tex("1d", "place", type)]], storage="linear"
        )
        if dtype[0] == "f" or dtype[-2:] != "32":
            for geometry, filter in (("2d", "point"), (f"{min(channels, 3)}d", "linear")):
                sampler = {"filter": filter, "normalized_read": dtype[0] != "f", **(border if channels == 4 else {})}
                yield TextureCase(geometry, dtype, channels, _sampling(geometry, False), sampler)
    for dtype, filter in itertools.product(("float16", "float32"), ("point", "linear")):
        halves = f"tex.2d.v2.f16x2.f32 {{out32_0, out32_1}}, {_coordinates('2d', 'place')}"
        yield TextureCase("2d", dtype, 4, [[_tex("2d", "place"), halves]], {"filter": filter}, content="special")
        yield TextureCase("2d", dtype, 1, [[_tex("2d", "place")]], {"filter": filter}, storage="pitched")
    for filter in ("point", "linear"):
        yield TextureCase(
            "2d",
            "uint8",
            4,
            [[_tex("2d", "place")]],
            {"filter": filter, "normalized_read": True, "srgb": True},
            shape=(16, 16),
        )


def _query_cases():
    for geometry in _SHAPES:
        forms = [f"txq.{each}.b32 out32_0, [table]" for each in ("width", "height", "depth")]
        yield TextureCase(geometry, "float32", 1, [forms], content="extents")


def _mipmap_cases():
    settings = itertools.product(("1d", "2d", "3d", "a2d", "cube"), ("point", "linear"), ("levels", "random"))
    for geometry, filter, content in settings:
        count = 3 if geometry == "cube" else int(geometry[-2])
        slopes = "".join(
            f", {_vector([f'slope_{first + axis}' for axis in range(count)], 'slope_0')}" for first in (0, 3)
        )
        forms = [_tex(geometry, "unit"), _tex(geometry, "unit", mode=".level", extra=", level_0")]
        forms += [_tex(geometry, "unit", mode=".grad", extra=slopes)] * (geometry != "cube")
        forms += ["txq.level.width.b32 out32_0, [table], layer_0"]
        sampler = {"filter": filter, "mipmap_filter": filter, "normalized_coordinates": True, "max_level": 3.0}
        if geometry == "a2d":
            sampler |= {"level_bias": 0.5, "min_level": 0.75, "max_level": 2.25}
        yield TextureCase(geometry, "float32", 4, [forms], sampler, level_count=4, content=content)
    for geometry, shape in (("1d", (64,)), ("2d", (32, 32)), ("3d", (16, 16, 16))):
        count = len(shape)
        zero = _vector(["0f00000000"] * count, "0f00000000")
        slopes = _vector([f"slope_{axis}" for axis in range(count)], "slope_0")
        forms = [
            _tex(geometry, "unit", mode=".grad", extra=f", {first}, {second}")
            for first, second in ((slopes, zero), (zero, slopes), (slopes, slopes))
        ]
        sampler = {"mipmap_filter": "linear", "normalized_coordinates": True, "max_level": 3.0}
        yield TextureCase(geometry, "float32", 4, [forms], sampler, shape=shape, level_count=4, content="levels")


def _surface_cases():
    accesses = (
        ("uint8", 1, "b8"),
        ("uint16", 1, "b16"),
        ("uint8", 4, "v4.b8"),
        ("uint32", 1, "b32"),
        ("uint32", 4, "v4.b32"),
        ("uint32", 2, "b64"),
        ("uint32", 1, "b8"),
    )
    for geometry, (dtype, channels, type) in itertools.product(("1d", "2d", "3d", "a1d", "a2d"), accesses):
        count, width = 4 if type[0] == "v" else 1, int(type.rpartition("b")[2])
        held, size = max(16, width), count * width // 8
        loaded = "{" + ", ".join(f"out{held}_{i}" for i in range(count)) + "}"
        scale = f".reg .b32 x; mul.lo.s32 x, index_0, {size}; "
        place = _coordinates(geometry, "index").replace("index_0", "x")
        loads = [f"{scale}suld.b.{geometry}.{type}.{mode} {loaded}, {place}" for mode in ("zero", "clamp")]
        # What is stored depends on the place alone, so that the order of threads does not matter.
        value = "{" + ", ".join(["v"] * count) + "}"
        store = f"{scale}.reg .b{held} v; cvt.u{held}.u32 v, x; sust.b.{geometry}.{type}.zero {place}, {value}"
        queries = [f"suq.{each}.b32 out32_0, [table]" for each in ("width", "height", "depth")]
        yield TextureCase(
            geometry, dtype, channels, [loads + queries, [store], loads[:1]], storage="surface", content=type
        )
    place, scale = "[table, {x, index_1}]", ".reg .b32 x; mul.lo.s32 x, index_0, 4; "
    load = f"{scale}suld.b.2d.b32.zero {{out32_0}}, {place}"
    for operation, type, mode in (
        ("add", "u32", "zero"),
        ("min", "s32", "clamp"),
        ("max", "u32", "zero"),
        ("and", "b32", "zero"),
        ("or", "b32", "clamp"),
    ):
        forms = [f"{scale}sured.b.{operation}.2d.{type}.{mode} {place}, u32_0"]
        yield TextureCase("2d", "uint32", 1, [forms, [load]], storage="surface", content=operation)
    for dtype in ("uint32", "int32"):
        forms = ["sured.p.min.2d.b32.zero [table, {index_0, index_1}], u32_0"]
        yield TextureCase("2d", dtype, 1, [forms, [load]], storage="surface", content="by sample")
    for dtype, channels, pool in (
        ("uint8", 4, "u32"),
        ("int16", 2, "u32"),
        ("float16", 2, "f32"),
        ("float32", 1, "f32"),
    ):
        scale = ".reg .b32 x; mov.u32 x, %tid.x; "
        values = ", ".join(f"{pool}_{i}" for i in range(4))
        forms = (
            [f"{scale}sust.p.1d.v4.b32.trap [table, {{x}}], {{{values}}}"],
            [f"{scale}shl.b32 x, x, 2; suld.b.1d.b32.trap {{out32_0}}, [table, {{x}}]"],
        )
        yield TextureCase("1d", dtype, channels, list(forms), storage="surface", shape=(512,), content="formatted")


def texture_cases():
    return [*_addressing_cases(), *_format_cases(), *_query_cases(), *_mipmap_cases(), *_surface_cases()]
