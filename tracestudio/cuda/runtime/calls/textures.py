"""Texture and surface objects."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tracestudio.cuda.runtime.calls.arrays import CUBEMAP, KINDS, LAYERED, Array, Format, Mipmap
from tracestudio.cuda.runtime.dispatch import call
from tracestudio.cuda.runtime.process import Thread
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.errors import LaunchError

if TYPE_CHECKING:
    from tracestudio.engine.textures import Sampler, Texels

_ARRAY, _MIPMAP, _LINEAR, _PITCHED = range(4)  # cudaResourceType
_RESOURCE = struct.Struct("iQ5iQQQ")
_SAMPLER = struct.Struct("6i4fiIi3f")
_ADDRESS_MODES, _FILTERS = ("wrap", "clamp", "mirror", "border"), ("point", "linear")


@dataclass(eq=False)
class Descriptions:
    """What a texture or surface object was made from."""

    resource: bytes
    sampler: bytes = b""


def _texels(address: int, format: Format, *extent: int, **layout: int) -> Texels:
    from tracestudio.engine.textures import Texels

    return Texels(address, KINDS[format.kind], format.x, format.channels, *extent, **layout)  # type: ignore[arg-type]


def _levels(thread: Thread, resource: bytes) -> list[Texels]:
    kind, handle, *channels, width, height, pitch = _RESOURCE.unpack(resource)
    if kind in (_ARRAY, _MIPMAP):
        handles = [handle] if kind == _ARRAY else thread.process.find(handle, Mipmap).levels
        arrays = [thread.process.find(each, Array) for each in handles]
        layout = {"layered": bool(arrays[0].flags & LAYERED), "cubemap": bool(arrays[0].flags & CUBEMAP)}
        return [_texels(array.address, array.format, *array.extent, **layout) for array in arrays]
    require(kind in (_LINEAR, _PITCHED))
    format = Format(*channels).checked()
    if kind == _LINEAR:
        return [_texels(handle, format, width // format.bytes, linear=True)]
    return [_texels(handle, format, width, height, pitch=pitch)]


def _sampler(description: bytes, texels: Texels) -> Sampler:
    from tracestudio.engine.textures import Sampler

    fields = _SAMPLER.unpack(description)
    modes, (filter, reads_normalized, srgb), border = fields[:3], fields[3:6], fields[6:10]
    normalized, _anisotropy, mipmap_filter, bias, min_level, max_level = fields[10:]
    require(all(0 <= mode < 4 for mode in modes) and {filter, mipmap_filter} <= {0, 1})
    if texels.kind != "float":
        require(not reads_normalized or texels.channel_bits < 32, Status.INVALID_NORM_SETTING)
        require(not filter or reads_normalized or texels.linear, Status.INVALID_FILTER_SETTING)
    return Sampler(
        address=tuple(_ADDRESS_MODES[mode] for mode in modes),
        filter=_FILTERS[filter],
        normalized_coordinates=bool(normalized),
        normalized_read=bool(reads_normalized),
        srgb=bool(srgb),
        border=border,
        mipmap_filter=_FILTERS[mipmap_filter],
        level_bias=bias,
        min_level=min_level,
        max_level=max_level,
    )


def _create(thread: Thread, out: int, made: Descriptions) -> None:
    from tracestudio.engine import textures

    memory = thread.process.memory
    try:
        levels = _levels(thread, made.resource)
        if made.sampler:
            handle = textures.create_texture(memory, levels, _sampler(made.sampler, levels[0]))
        else:
            handle = textures.create_surface(memory, levels[0])
    except LaunchError as error:
        raise Failure(reason=str(error)) from None
    thread.process.objects[handle] = made
    thread.write(out, "Q", handle)


@call("cudaCreateTextureObject", "cudaCreateTextureObject_v2")
def create_texture(thread: Thread, out: int, resource: int, sampler: int, view: int) -> None:
    if view:
        raise Failure(Status.NOT_SUPPORTED, "a resource view")
    _create(
        thread,
        out,
        Descriptions(*thread.read(resource, f"{_RESOURCE.size}s"), *thread.read(sampler, f"{_SAMPLER.size}s")),
    )


@call("cudaCreateSurfaceObject")
def create_surface(thread: Thread, out: int, resource: int) -> None:
    require(thread.read(resource, "i")[0] == _ARRAY)
    _create(thread, out, Descriptions(*thread.read(resource, f"{_RESOURCE.size}s")))


@call("cudaDestroyTextureObject", "cudaDestroySurfaceObject")
def destroy(thread: Thread, handle: int) -> None:
    from tracestudio.engine import textures

    if handle:
        thread.process.remove(handle, Descriptions, Status.INVALID_VALUE)
        textures.destroy(thread.process.memory, handle)


@call("cudaGetTextureObjectResourceDesc", "cudaGetSurfaceObjectResourceDesc")
def get_resource(thread: Thread, out: int, handle: int) -> None:
    thread.write(out, f"{_RESOURCE.size}s", thread.process.find(handle, Descriptions, Status.INVALID_VALUE).resource)


@call("cudaGetTextureObjectTextureDesc", "cudaGetTextureObjectTextureDesc_v2")
def get_sampler(thread: Thread, out: int, handle: int) -> None:
    thread.write(out, f"{_SAMPLER.size}s", thread.process.find(handle, Descriptions, Status.INVALID_VALUE).sampler)
