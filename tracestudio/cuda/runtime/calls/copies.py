"""cudaMemcpy and cudaMemset in their kinds."""

from tracestudio.cuda.runtime import transfers
from tracestudio.cuda.runtime.calls.devices import require_device
from tracestudio.cuda.runtime.dispatch import Extent, Int, Pitched, queued
from tracestudio.cuda.runtime.process import Thread, Work
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.cuda.runtime.transfers import DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE, INFERRED, Box


@queued("cudaMemcpy")
def copy(thread: Thread, target: int, source: int, size: int, kind: Int) -> Work:
    return transfers.copy(thread, Box(target), Box(source), (size, 1, 1), kind)


@queued("cudaMemcpyPeer")
def copy_between_devices(thread: Thread, target: int, device: Int, source: int, peer: Int, size: int) -> Work:
    require_device(device | peer)
    return copy(thread, target, source, size, DEVICE_TO_DEVICE)


@queued("cudaMemcpy2D")
def copy_2d(
    thread: Thread, target: int, target_pitch: int, source: int, source_pitch: int, width: int, height: int, kind: Int
) -> Work:
    require(width <= min(target_pitch, source_pitch) or height <= 1, Status.INVALID_PITCH_VALUE)
    return transfers.copy(thread, Box(target, target_pitch), Box(source, source_pitch), (width, height, 1), kind)


def _within_symbol(thread: Thread, symbol: int, size: int, offset: int) -> int:
    variable = thread.process.variable(thread, symbol)
    if offset + size > variable.size:
        raise Failure(
            reason=f"{size:,} bytes at offset {offset:,} do not fit in {variable.name} ({variable.size:,} bytes)"
        )
    return variable.address + offset


@queued("cudaMemcpyToSymbol")
def copy_to_symbol(thread: Thread, symbol: int, source: int, size: int, offset: int, kind: Int) -> Work:
    require(kind in (HOST_TO_DEVICE, DEVICE_TO_DEVICE, INFERRED), Status.INVALID_MEMCPY_DIRECTION)
    return copy(thread, _within_symbol(thread, symbol, size, offset), source, size, kind)


@queued("cudaMemcpyFromSymbol")
def copy_from_symbol(thread: Thread, target: int, symbol: int, size: int, offset: int, kind: Int) -> Work:
    require(kind in (DEVICE_TO_HOST, DEVICE_TO_DEVICE, INFERRED), Status.INVALID_MEMCPY_DIRECTION)
    return copy(thread, target, _within_symbol(thread, symbol, size, offset), size, kind)


@queued("cudaMemset", waits=False)
def fill(thread: Thread, target: int, value: Int, size: int) -> Work:
    return fill_2d(thread, target, size, value, size, 1)


@queued("cudaMemset2D", waits=False)
def fill_2d(thread: Thread, target: int, pitch: int, value: Int, width: int, height: int) -> Work:
    return fill_3d(thread, (target, pitch, width, height), value, (width, height, 1))


@queued("cudaMemset3D", waits=False)
def fill_3d(thread: Thread, target: Pitched, value: Int, extent: Extent) -> Work:
    address, pitch, _, height = target
    require(extent[0] <= pitch or extent[1] * extent[2] <= 1)
    return transfers.fill(thread, Box(address, pitch, pitch * height), extent, bytes([value & 0xFF]))
