"""Copy and fill boxes of bytes: rows of some width, in slices, on the host or on the device."""

import ctypes
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.cuda.runtime import clock
from tracestudio.cuda.runtime.dispatch import Extent
from tracestudio.cuda.runtime.process import Thread, Work
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.engine.memory import Allocation, host_address

HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, INFERRED = range(5)  # cudaMemcpyKind
_SEARCHED_BYTES = 1 << 20  # a copy up to this size may be a table of pointers to registered memory


class Box(NamedTuple):
    address: int
    pitch: int = 0  # from a row to the next
    slice_pitch: int = 0

    def span(self, extent: Extent) -> int:
        width, height, depth = extent
        return (depth - 1) * self.slice_pitch + (height - 1) * self.pitch + width


class _Side(NamedTuple):
    """One end of a transfer. Without an allocation it lies in the program's own memory."""

    box: Box
    allocation: Allocation | None
    on_device: bool

    @property
    def host(self) -> int:
        assert self.allocation
        return self.allocation.host + self.box.address - self.allocation.address

    def view(self, extent: Extent) -> NDArray[np.uint8]:
        assert self.allocation
        offset, strides = self.box.address - self.allocation.address, (self.box.slice_pitch, self.box.pitch, 1)
        return np.ndarray(extent[::-1], np.uint8, self.allocation.bytes, offset, strides)

    def rows(self, extent: Extent) -> list[tuple[int, int]]:
        (width, height, depth), (start, pitch, slice_pitch) = extent, self.box
        return [(start + z * slice_pitch + y * pitch, width) for z in range(depth) for y in range(height)]


def _locate(thread: Thread, box: Box, extent: Extent, must_be_known: bool) -> _Side:
    memory, size = thread.process.memory, box.span(extent)
    if memory.registrations and memory.registration_at(box.address):
        return _Side(box, None, False)
    if not (allocation := memory.find(box.address)):
        if must_be_known or memory.was_device(box.address):
            raise Failure(reason=f"{box.address:#x} is not in any allocation of device memory")
        require(box.address and box.address + size < 1 << 63)
        return _Side(box, None, False)
    if (excess := box.address + size - allocation.address - allocation.size) > 0:
        raise Failure(reason=f"it goes {excess:,} bytes past the end of {allocation.name} ({allocation.size:,} bytes)")
    return _Side(box, allocation, not memory.is_pinned(allocation))


def _move(thread: Thread, target: _Side, source: _Side, extent: Extent) -> None:
    width, height, depth = extent
    if height == depth == 1 and (target.allocation or source.allocation):
        if not source.allocation:
            thread.transfer(target.host, [(source.box.address, width)], write=False)
        elif not target.allocation:
            thread.transfer(source.host, [(target.box.address, width)], write=True)
        else:
            ctypes.memmove(target.host, source.host, width)
        return
    if source.allocation:
        data = source.view(extent)
    else:
        thread.gather([(source.box.address + source.box.span(extent) - 1, 1)])  # before a wild size is allocated
        data = np.empty(extent[::-1], np.uint8)
        thread.transfer(host_address(data), source.rows(extent), write=False)
    if target.allocation:
        target.view(extent)[...] = data
    else:
        data = np.ascontiguousarray(data)
        thread.transfer(host_address(data), target.rows(extent), write=True)


def _account(thread: Thread, kind: str, target: _Side, source: _Side | None, extent: Extent) -> None:
    process, size = thread.process, extent[0] * extent[1] * extent[2]
    process.seconds += clock.copy_seconds(process.device, size, on_device=kind in ("device to device", "fill"))
    if kind != "host to host":  # the program's own addresses mean nothing in a trace
        addresses = [side.box.address if side and side.allocation else 0 for side in (target, source)]
        process.session.copied(kind, addresses[0], addresses[1], size, process.current_stream)


def nothing(thread: Thread) -> None:
    pass


def copy(thread: Thread, to: Box, origin: Box, extent: Extent, kind: int) -> Work:
    require(0 <= kind <= INFERRED, Status.INVALID_MEMCPY_DIRECTION)
    if not all(extent):
        return nothing
    target = _locate(thread, to, extent, kind in (HOST_TO_DEVICE, DEVICE_TO_DEVICE))
    source = _locate(thread, origin, extent, kind in (DEVICE_TO_HOST, DEVICE_TO_DEVICE))
    direction = f"{'device' if source.on_device else 'host'} to {'device' if target.on_device else 'host'}"

    def work(thread: Thread) -> None:
        _move(thread, target, source, extent)
        if thread.process.memory.registrations and target.on_device and extent[0] <= _SEARCHED_BYTES:
            thread.process.memory.expose_pointed_to(target.view((extent[0], 1, 1)).ravel())
        _account(thread, direction, target, source, extent)

    return work


def fill(thread: Thread, box: Box, extent: Extent, pattern: bytes) -> Work:
    if not all(extent):
        return nothing
    target = _locate(thread, box, extent, True)

    def work(thread: Thread) -> None:
        data = target.view(extent) if target.allocation else np.empty(extent[::-1], np.uint8)
        for index, byte in enumerate(pattern):
            data[..., index :: len(pattern)] = byte
        if not target.allocation:
            thread.transfer(host_address(data), target.rows(extent), write=True)
        _account(thread, "fill", target, None, extent)

    return work
