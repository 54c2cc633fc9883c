"""CUDA arrays, which here are dense rows in device memory, and the copies that name them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tracestudio.cuda.runtime import transfers
from tracestudio.cuda.runtime.address_space import Kind
from tracestudio.cuda.runtime.dispatch import Extent, Int, call, queued
from tracestudio.cuda.runtime.process import Thread, Work
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.cuda.runtime.transfers import Box

LAYERED, SURFACE, CUBEMAP, GATHER = 1, 2, 4, 8
KINDS = ("signed", "unsigned", "float")  # cudaChannelFormatKind
_NO_KIND = 3


class Format(NamedTuple):
    """A cudaChannelFormatDesc."""

    x: int
    y: int
    z: int
    w: int
    kind: int

    @property
    def channels(self) -> int:
        return sum(map(bool, self[:4]))

    @property
    def bytes(self) -> int:
        return sum(self[:4]) // 8

    def checked(self) -> Format:
        if self.kind > _NO_KIND:
            raise Failure(Status.NOT_SUPPORTED, "a block-compressed, planar or packed channel format")
        is_regular = self.channels in (1, 2, 4) and set(self[: self.channels]) == {self.x}
        fits_kind = 0 <= self.kind < _NO_KIND and self.x in ((16, 32) if KINDS[self.kind] == "float" else (8, 16, 32))
        require(is_regular and fits_kind, Status.INVALID_CHANNEL_DESCRIPTOR)
        return self


@dataclass(eq=False)
class Array:
    address: int
    format: Format
    extent: Extent  # in elements, with 0 for an axis that it lacks
    flags: int

    @property
    def pitch(self) -> int:
        return self.extent[0] * self.format.bytes

    def box(self, corner: Sequence[int], extent: Extent) -> Box:
        """`corner` and `extent` are in bytes across."""
        limits = self.pitch, max(self.extent[1], 1), max(self.extent[2], 1)
        require(all(start + size <= limit for start, size, limit in zip(corner, extent, limits, strict=True)))
        slice_pitch = self.pitch * limits[1]
        return Box(self.address + corner[0] + corner[1] * self.pitch + corner[2] * slice_pitch, self.pitch, slice_pitch)


@dataclass(eq=False)
class Mipmap:
    levels: list[int]  # handles of arrays


@call("cudaCreateChannelDesc", always=True)
def describe_channels(thread: Thread, result: int, x: Int, y: Int, z: Int, w: Int, kind: Int) -> int:
    thread.write(result, "5i", x, y, z, w, kind)
    return result


def _create(thread: Thread, description: int, extent: Extent, flags: int) -> int:
    format, (width, height, depth) = Format(*thread.read(description, "5i")).checked(), extent
    if flags & ~(LAYERED | SURFACE | CUBEMAP | GATHER):
        raise Failure(Status.NOT_SUPPORTED, "a sparse or deferred array")
    require(width and (depth if flags & LAYERED else height or not depth))
    require(not flags & CUBEMAP or (width == height and (depth % 6 == 0 if flags & LAYERED else depth == 6)))
    address = thread.process.memory.allocate_device(format.bytes * width * max(height, 1) * max(depth, 1), Kind.ARRAY)
    return thread.process.add(Array(address, format, extent, flags))


@call("cudaMallocArray")
def allocate(thread: Thread, out: int, description: int, width: int, height: int, flags: Int) -> None:
    allocate_3d(thread, out, description, (width, height, 0), flags)


@call("cudaMalloc3DArray")
def allocate_3d(thread: Thread, out: int, description: int, extent: Extent, flags: Int) -> None:
    require(out)
    thread.write(out, "Q", _create(thread, description, extent, flags))


@call("cudaMallocMipmappedArray")
def allocate_mipmap(thread: Thread, out: int, description: int, extent: Extent, count: Int, flags: Int) -> None:
    shrinking = 2 if flags & (LAYERED | CUBEMAP) else 3
    levels = []
    for level in range(max(1, min(count, max(extent[:shrinking]).bit_length()))):
        width, height, depth = *(size and max(size >> level, 1) for size in extent[:shrinking]), *extent[shrinking:]
        levels.append(_create(thread, description, (width, height, depth), flags))
    thread.write(out, "Q", thread.process.add(Mipmap(levels)))


@call("cudaGetMipmappedArrayLevel")
def get_level(thread: Thread, out: int, handle: int, level: Int) -> None:
    levels = thread.process.find(handle, Mipmap).levels
    require(0 <= level < len(levels))
    thread.write(out, "Q", levels[level])


@call("cudaFreeArray")
def free(thread: Thread, handle: int) -> None:
    if handle:
        thread.process.memory.release(thread, thread.process.remove(handle, Array).address, Kind.ARRAY)


@call("cudaFreeMipmappedArray")
def free_mipmap(thread: Thread, handle: int) -> None:
    for level in thread.process.remove(handle, Mipmap).levels if handle else ():
        free(thread, level)


@call("cudaGetChannelDesc")
def get_format(thread: Thread, out: int, handle: int) -> None:
    thread.write(out, "5i", *thread.process.find(handle, Array).format)


@call("cudaArrayGetInfo")
def get_info(thread: Thread, format_out: int, extent_out: int, flags_out: int, handle: int) -> None:
    array = thread.process.find(handle, Array)
    for out, layout, values in (
        (format_out, "5i", array.format),
        (extent_out, "3Q", array.extent),
        (flags_out, "I", [array.flags]),
    ):
        if out:
            thread.write(out, layout, *values)


def _rectangle(thread: Thread, handle: int, x: int, y: int, width: int, height: int) -> Box:
    return thread.process.find(handle, Array).box((x, y, 0), (width, height, 1))


def _stretch(thread: Thread, handle: int, x: int, y: int) -> Box:
    """It runs on over the ends of rows."""
    return Box(_rectangle(thread, handle, x, y, 0, 0).address)


@queued("cudaMemcpyToArray")
def copy_to(thread: Thread, array: int, x: int, y: int, source: int, size: int, kind: Int) -> Work:
    return transfers.copy(thread, _stretch(thread, array, x, y), Box(source), (size, 1, 1), kind)


@queued("cudaMemcpyFromArray")
def copy_from(thread: Thread, target: int, array: int, x: int, y: int, size: int, kind: Int) -> Work:
    return transfers.copy(thread, Box(target), _stretch(thread, array, x, y), (size, 1, 1), kind)


@queued("cudaMemcpyArrayToArray")
def copy_between(
    thread: Thread, target: int, x: int, y: int, source: int, from_x: int, from_y: int, size: int, kind: Int
) -> Work:
    boxes = _stretch(thread, target, x, y), _stretch(thread, source, from_x, from_y)
    return transfers.copy(thread, *boxes, (size, 1, 1), kind)


@queued("cudaMemcpy2DToArray")
def copy_2d_to(
    thread: Thread, array: int, x: int, y: int, source: int, pitch: int, width: int, height: int, kind: Int
) -> Work:
    require(width <= pitch or height <= 1, Status.INVALID_PITCH_VALUE)
    target = _rectangle(thread, array, x, y, width, height)
    return transfers.copy(thread, target, Box(source, pitch), (width, height, 1), kind)


@queued("cudaMemcpy2DFromArray")
def copy_2d_from(
    thread: Thread, target: int, pitch: int, array: int, x: int, y: int, width: int, height: int, kind: Int
) -> Work:
    require(width <= pitch or height <= 1, Status.INVALID_PITCH_VALUE)
    source = _rectangle(thread, array, x, y, width, height)
    return transfers.copy(thread, Box(target, pitch), source, (width, height, 1), kind)


@queued("cudaMemcpy2DArrayToArray")
def copy_2d_between(
    thread: Thread,
    target: int,
    x: int,
    y: int,
    source: int,
    from_x: int,
    from_y: int,
    width: int,
    height: int,
    kind: Int,
) -> Work:
    boxes = _rectangle(thread, target, x, y, width, height), _rectangle(thread, source, from_x, from_y, width, height)
    return transfers.copy(thread, *boxes, (width, height, 1), kind)


def _end_of_3d_copy(thread: Thread, fields: Sequence[int], extent: Extent, element_bytes: int) -> Box:
    handle, x, y, z, address, pitch, _, height = fields
    x *= element_bytes
    require(bool(handle) != bool(address))
    if handle:
        return thread.process.find(handle, Array).box((x, y, z), extent)
    require(x + extent[0] <= pitch or extent[1] * extent[2] <= 1)
    require(y + extent[1] <= height or extent[2] <= 1)
    return Box(address + x + (y + z * height) * pitch, pitch, pitch * height)


@queued("cudaMemcpy3D")
def copy_3d(thread: Thread, parameters: int) -> Work:
    *ends, width, height, depth, kind = thread.read(parameters, "19Qi")
    source, target = ends[:8], ends[8:]
    # With an array at either end, the width and both ends' x count its elements.
    element_bytes = thread.process.find(array, Array).format.bytes if (array := source[0] or target[0]) else 1
    extent = width * element_bytes, height, depth
    to, origin = (_end_of_3d_copy(thread, end, extent, element_bytes) for end in (target, source))
    return transfers.copy(thread, to, origin, extent, kind)
