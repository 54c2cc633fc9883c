"""Texture and surface objects, and the references of CUDA 11."""

import struct
from dataclasses import dataclass

from tracestudio.cuda.runtime.calls.arrays import CUBEMAP, KINDS, LAYERED, Array, Format, Mipmap
from tracestudio.cuda.runtime.calls.registration import register_symbol
from tracestudio.cuda.runtime.dispatch import Int, call
from tracestudio.cuda.runtime.process import Thread
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.engine import textures
from tracestudio.engine.textures import Sampler, Texels
from tracestudio.errors import LaunchError

_ARRAY, _MIPMAP, _LINEAR, _PITCHED = range(4)  # cudaResourceType
_WHOLE_ALLOCATION = 0xFFFF_FFFF  # cudaBindTexture's default size
_RESOURCE = struct.Struct("iQ5iQQQ")
_SAMPLER = struct.Struct("6i4fiIi3f")
_ADDRESS_MODES, _FILTERS = ("wrap", "clamp", "mirror", "border"), ("point", "linear")


@dataclass(eq=False)
class Descriptions:
    """What a texture or surface object was made from."""

    resource: bytes
    sampler: bytes = b""


def _texels(address: int, format: Format, *extent: int, **layout: int) -> Texels:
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
        if width == _WHOLE_ALLOCATION and (rest := thread.process.memory.view(handle)) is not None:
            width = rest.size
        return [_texels(handle, format, width // format.bytes, linear=True)]
    return [_texels(handle, format, width, height, pitch=pitch)]


def _sampler(description: bytes, texels: Texels) -> Sampler:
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


def _create(thread: Thread, made: Descriptions) -> int:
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
    return handle


@call("cudaCreateTextureObject", "cudaCreateTextureObject_v2")
def create_texture(thread: Thread, out: int, resource: int, sampler: int, view: int) -> None:
    if view:
        raise Failure(Status.NOT_SUPPORTED, "a resource view")
    made = Descriptions(*thread.read(resource, f"{_RESOURCE.size}s"), *thread.read(sampler, f"{_SAMPLER.size}s"))
    thread.write(out, "Q", _create(thread, made))


@call("cudaCreateSurfaceObject")
def create_surface(thread: Thread, out: int, resource: int) -> None:
    require(thread.read(resource, "i")[0] == _ARRAY)
    thread.write(out, "Q", _create(thread, Descriptions(*thread.read(resource, f"{_RESOURCE.size}s"))))


@call("cudaDestroyTextureObject", "cudaDestroySurfaceObject")
def destroy(thread: Thread, handle: int) -> None:
    if handle:
        thread.process.remove(handle, Descriptions, Status.INVALID_VALUE)
        textures.destroy(thread.process.memory, handle)


@call("cudaGetTextureObjectResourceDesc", "cudaGetSurfaceObjectResourceDesc")
def get_resource(thread: Thread, out: int, handle: int) -> None:
    thread.write(out, f"{_RESOURCE.size}s", thread.process.find(handle, Descriptions, Status.INVALID_VALUE).resource)


@call("cudaGetTextureObjectTextureDesc", "cudaGetTextureObjectTextureDesc_v2")
def get_sampler(thread: Thread, out: int, handle: int) -> None:
    thread.write(out, f"{_SAMPLER.size}s", thread.process.find(handle, Descriptions, Status.INVALID_VALUE).sampler)


@call("__cudaRegisterTexture", always=True)
def register_texture(
    thread: Thread, handle: int, reference: int, address: int, name: int, _axes: Int, read_mode: Int
) -> None:
    register_symbol(thread, handle, reference, address, name)
    thread.process.binaries[handle].read_modes[reference] = read_mode


def _bind(thread: Thread, reference: int, *resource: int) -> None:
    """The engine keeps a reference as a variable that holds an object's handle."""
    unbind(thread, reference)
    made = Descriptions(_RESOURCE.pack(*resource, *[0] * (10 - len(resource))))
    if (read_mode := thread.process.symbols[reference].binary.read_modes.get(reference)) is not None:
        normalized, filter, *modes, srgb, anisotropy, mipmap_filter, bias, low, high = thread.read(
            reference, "5i20xiIi3f"
        )
        mipmapping = mipmap_filter, bias, low, high
        made.sampler = _SAMPLER.pack(*modes, filter, read_mode, srgb, 0, 0, 0, 0, normalized, anisotropy, *mipmapping)
    thread.process.variable(thread, reference).bytes.view("u8")[0] = _create(thread, made)


@call("cudaUnbindTexture")
def unbind(thread: Thread, reference: int) -> None:
    bound = thread.process.variable(thread, reference).bytes.view("u8")
    destroy(thread, int(bound[0]))
    bound[0] = 0


@call("cudaBindTexture")
def bind_linear(thread: Thread, offset_out: int, reference: int, address: int, format: int, size: int) -> None:
    _bind(thread, reference, _LINEAR, address, *thread.read(format, "5i"), size)
    if offset_out:
        thread.write(offset_out, "Q", 0)


@call("cudaBindTexture2D")
def bind_pitched(
    thread: Thread, offset_out: int, reference: int, address: int, format: int, width: int, height: int, pitch: int
) -> None:
    _bind(thread, reference, _PITCHED, address, *thread.read(format, "5i"), width, height, pitch)
    if offset_out:
        thread.write(offset_out, "Q", 0)


@call("cudaBindTextureToArray", "cudaBindSurfaceToArray")
def bind_array(thread: Thread, reference: int, array: int) -> None:
    _bind(thread, reference, _ARRAY, array)


@call("cudaBindTextureToMipmappedArray")
def bind_mipmap(thread: Thread, reference: int, mipmap: int) -> None:
    _bind(thread, reference, _MIPMAP, mipmap)
