"""The host's side of textures and surfaces.

A handle is the address of a descriptor in hidden device memory. A descriptor starts with its own address, so a texture
reference, which is a variable that holds a handle, can be read in just the same way.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine.memory import DeviceMemory
from tracestudio.errors import LaunchError
from tracestudio.trace.columns import LANES

# The 64-bit words of a descriptor. Each level's address and pitch follow at LEVELS_OFFSET.
FIELDS = (
    *("handle", "role", "kind", "channel_bits", "channels", "width", "height", "depth", "layers", "levels"),
    *("address", "pitch", "addressing0", "addressing1", "addressing2", "filters", "normalized_coordinates"),
    *(
        "normalized_read",
        "srgb",
        "filters_levels",
        "level_bias",
        "min_level",
        "max_level",
        "border0",
        "border1",
        "linear",
    ),
    *("stated_height", "stated_depth"),  # as txq gives them: layers count as the next axis
)
LEVELS_OFFSET = 8 * LANES
FRACTION_BITS = 8  # of a filter's weights, and of a level of detail
MAX_EXTENT = 1 << 28
_FILTERS = ("point", "linear")
_KINDS = {"i": "signed", "u": "unsigned", "f": "float"}


class Role(IntEnum):
    """Numbers that other memory is unlikely to hold."""

    TEXTURE = 0x7E87_0001
    SURFACE = 0x7E87_0002


Kind = IntEnum("Kind", ("signed", "unsigned", "float"), start=0)
Addressing = IntEnum("Addressing", ("wrap", "clamp", "mirror", "border"), start=0)


@dataclass(frozen=True)
class Texels:
    """An image in device memory. As in CUDA, an extent of 0 means no such axis, and `depth` counts layers or faces."""

    address: int
    kind: str
    channel_bits: int
    channels: int
    width: int
    height: int = 0
    depth: int = 0
    pitch: int = 0  # bytes from row to row; 0 if they are adjacent
    layered: bool = False
    cubemap: bool = False
    linear: bool = False  # a plain buffer, outside which all is 0

    @property
    def texel_bytes(self) -> int:
        return self.channels * self.channel_bits // 8

    @property
    def row_pitch(self) -> int:
        return self.pitch or self.width * self.texel_bytes


@dataclass(frozen=True)
class Sampler:
    """The settings of cudaTextureDesc. `address` is one mode, or one for each axis."""

    address: str | Sequence[str] = "clamp"
    filter: str = "point"
    normalized_coordinates: bool = False
    normalized_read: bool = False
    srgb: bool = False
    border: Sequence[float] = (0, 0, 0, 0)
    mipmap_filter: str = "point"
    level_bias: float = 0
    min_level: float = 0
    max_level: float = 0


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise LaunchError(problem)


def _choice(name: str, given: str, choices: Sequence[str]) -> int:
    _require(given in choices, f"a texture's {name} is {', '.join(choices[:-1])} or {choices[-1]}, not {given!r}")
    return choices.index(given)


def _check(memory: DeviceMemory, levels: Sequence[Texels]) -> None:
    _require(levels, "a texture needs at least one level")
    first = levels[0]
    _require(
        first.channel_bits in ((16, 32) if first.kind == "float" else (8, 16, 32)) and first.channels in (1, 2, 4),
        "a texel has 1, 2 or 4 channels, which are integers of 8, 16 or 32 bits or floats of 16 or 32",
    )
    extents = first.width, first.height, first.depth
    _require(first.width and all(0 <= each <= MAX_EXTENT for each in extents), f"a texture cannot measure {extents}")
    is_cube = first.width == first.height and first.depth and first.depth % 6 == 0
    _require(is_cube or not first.cubemap, "a cubemap has square faces, in sets of six")
    for index, level in enumerate(levels):
        width, height, depth = (max(1, each >> index) for each in extents)
        depth = max(1, first.depth) if first.layered or first.cubemap else depth
        found = level.width, max(1, level.height), max(1, level.depth), level.texel_bytes
        _require(
            found == (width, height, depth, first.texel_bytes), f"level {index} must be half as large as the one before"
        )
        row = width * level.texel_bytes
        _require(level.row_pitch >= row, f"a pitch of {level.pitch} bytes is too short for rows of {row}")
        size = level.row_pitch * (height * depth - 1) + row
        # A buffer may be declared larger than it is; each read is checked all the same.
        _require(
            memory.view(level.address, 1 if level.linear else size) is not None, "the texels lie outside device memory"
        )


def _border(texels: Texels, sampler: Sampler) -> list[int]:
    """The border's colour as the two words of a texel."""
    _require(len(sampler.border) == 4, "a border colour has four channels")
    colour, dtype = (
        np.array(sampler.border, np.float32),
        np.dtype(f"{texels.kind[0].replace('s', 'i')}{texels.channel_bits // 8}"),
    )
    if texels.kind == "float":
        with np.errstate(over="ignore"):
            texel = colour.astype(dtype)
        texel = np.where(abs(texel) > abs(colour), np.nextafter(texel, dtype.type(0)), texel)
    elif sampler.normalized_read:
        lowest = -1 if texels.kind == "signed" else 0
        texel = np.rint(np.nan_to_num(colour).clip(lowest, 1).astype(float) * np.iinfo(dtype).max).astype(dtype)
    else:
        texel = colour.view(np.uint32).astype(dtype)
    return np.frombuffer(texel[: texels.channels].tobytes().ljust(16, b"\0"), np.int64).tolist()


def _describe(memory: DeviceMemory, role: Role, levels: Sequence[Texels], sampler: Sampler) -> int:
    _check(memory, levels)
    first = levels[0]
    kind, stacked = _choice("kind", first.kind, list(Kind.__members__)), first.layered or first.cubemap
    normalizes = sampler.normalized_read and kind != Kind.float
    _require(
        not normalizes or first.channel_bits < 32, "only integers of 8 or 16 bits can be read as normalized floats"
    )
    filters = _choice("filter", sampler.filter, _FILTERS) and not first.linear
    _require(
        not filters or normalizes or kind == Kind.float,
        "linear filtering needs floats, or integers read as normalized floats",
    )
    named = [sampler.address] * 3 if isinstance(sampler.address, str) else [*sampler.address, *["clamp"] * 3]
    modes = [_choice("address mode", mode, list(Addressing.__members__)) for mode in named[:3]]
    if not (sampler.normalized_coordinates or first.cubemap):
        modes = [mode if mode == Addressing.border else Addressing.clamp for mode in modes]
    details = np.array([sampler.level_bias, sampler.min_level, sampler.max_level], float)
    bias, lowest, highest = (np.nan_to_num(details).clip(-64, 64) * (1 << FRACTION_BITS)).astype(int).tolist()
    descriptor = memory.allocate(LEVELS_OFFSET + 16 * len(levels), role.name.lower(), hidden=True)
    fields = {
        "handle": descriptor.address,
        "role": role,
        "kind": kind,
        **{name: getattr(first, name) for name in ("channel_bits", "channels", "width", "height", "address")},
        "depth": 0 if stacked else first.depth,
        "layers": max(1, first.depth * stacked),
        "stated_height": first.height or first.depth,
        "stated_depth": first.depth // 6 * first.layered if first.cubemap else first.depth * bool(first.height),
        "levels": len(levels),
        "linear": first.linear,
        "pitch": first.row_pitch,
        **{f"addressing{axis}": mode for axis, mode in enumerate(modes)},
        "filters": filters,
        "normalized_coordinates": first.cubemap or (sampler.normalized_coordinates and not first.linear),
        "normalized_read": normalizes,
        "srgb": sampler.srgb and normalizes and (kind, first.channel_bits) == (Kind.unsigned, 8),
        "filters_levels": _choice("mipmap filter", sampler.mipmap_filter, _FILTERS)
        and len(levels) > 1
        and (normalizes or kind == Kind.float),
        "level_bias": bias,
        "min_level": lowest,
        "max_level": highest,
        **dict(zip(("border0", "border1"), _border(first, sampler), strict=True)),
    }
    words = descriptor.bytes.view(np.int64)
    words[: len(FIELDS)] = [fields[name] for name in FIELDS]
    words[LANES:] = [word for level in levels for word in (level.address, level.row_pitch)]
    return descriptor.address


def create_texture(memory: DeviceMemory, levels: Sequence[Texels], sampler: Sampler) -> int:
    return _describe(memory, Role.TEXTURE, levels, sampler)


def create_surface(memory: DeviceMemory, texels: Texels) -> int:
    return _describe(memory, Role.SURFACE, [texels], Sampler())


def data_address(memory: DeviceMemory, handle: int) -> int:
    """Where the first texel lies. The address of a texture reference does as well as a handle."""
    cell = memory.view(handle, 8)
    descriptor = None if cell is None else memory.view(int(cell.view(np.uint64)[0]), LEVELS_OFFSET)
    if descriptor is None or descriptor.view(np.int64)[FIELDS.index("role")] not in list(Role):
        raise LaunchError(f"{handle:#x} is no texture or surface")
    return int(descriptor.view(np.int64)[FIELDS.index("address")])


def destroy(memory: DeviceMemory, handle: int) -> None:
    descriptor = memory.find(handle)
    if descriptor is None or not descriptor.hidden or descriptor.address != handle:
        raise LaunchError(f"{handle:#x} is no texture or surface")
    memory.free(descriptor)


class Surface:
    """An array as a kernel's cudaSurfaceObject_t. Its axes are ([depth,] [height,] width[, channels]).

    The kernel works on the array itself, not on a copy. Layers, or a cubemap's faces, take the first axis.
    """

    def __init__(self, array: NDArray[Any], *, channels: int = 1, layered: bool = False, cubemap: bool = False) -> None:
        self.levels, self.channels, self.layered, self.cubemap = [array], channels, layered, cubemap
        self._handles: weakref.WeakKeyDictionary[DeviceMemory, int] = weakref.WeakKeyDictionary()
        weakref.finalize(self, _release, self._handles).atexit = False

    def handle(self, memory: DeviceMemory, name: str) -> int:
        if memory not in self._handles:
            try:
                self._handles[memory] = self._create(memory, [self._texels(memory, each, name) for each in self.levels])
            except LaunchError as error:
                raise LaunchError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
        return self._handles[memory]

    def _create(self, memory: DeviceMemory, levels: list[Texels]) -> int:
        return create_surface(memory, levels[0])

    def _texels(self, memory: DeviceMemory, array: NDArray[Any], name: str) -> Texels:
        _require(
            isinstance(array, np.ndarray) and array.dtype.kind in _KINDS, "texels come as a NumPy array of numbers"
        )
        _require(array.dtype.isnative, "texels need this computer's byte order")
        _require(
            self.channels == 1 or array.shape[-1:] == (self.channels,),
            f"the last axis must hold the {self.channels} channels",
        )
        extents = list(array.shape[::-1][self.channels > 1 :])
        _require(
            1 + self.layered <= len(extents) <= 3 and all(extents), f"an array of shape {array.shape} is no texture"
        )
        if self.layered and len(extents) == 2:
            extents.insert(1, 0)
        width, height, depth, *_ = *extents, 0, 0
        format = _KINDS[array.dtype.kind], 8 * array.itemsize, self.channels
        return Texels(memory.map(array, name), *format, width, height, depth, 0, self.layered, self.cubemap)


class Texture(Surface):
    """An array, or a list of mipmap levels, as a kernel's cudaTextureObject_t. Other keywords are `Sampler`'s.

    `linear` makes it a plain buffer, for tex1Dfetch.
    """

    def __init__(
        self,
        texels: NDArray[Any] | Sequence[NDArray[Any]],
        *,
        channels: int = 1,
        layered: bool = False,
        cubemap: bool = False,
        linear: bool = False,
        **sampler: Any,
    ) -> None:
        levels = [texels] if isinstance(texels, np.ndarray) else list(texels)
        _require(levels, "a texture needs at least one level")
        super().__init__(levels[0], channels=channels, layered=layered, cubemap=cubemap)
        self.levels, self.linear = levels, linear
        self.sampler = Sampler(**{"max_level": len(levels) - 1, **sampler})

    def _create(self, memory: DeviceMemory, levels: list[Texels]) -> int:
        if self.linear:
            first = levels[0]
            count = first.width * max(1, first.height) * max(1, first.depth)
            levels = [replace(first, width=count, height=0, depth=0, linear=True)]
        return create_texture(memory, levels, self.sampler)


def _release(handles: weakref.WeakKeyDictionary[DeviceMemory, int]) -> None:
    for memory, handle in list(handles.items()):
        destroy(memory, handle)
