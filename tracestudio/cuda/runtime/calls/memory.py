"""Allocating, registering and asking about memory."""

from tracestudio.cuda.runtime.address_space import Kind, Registration
from tracestudio.cuda.runtime.dispatch import Extent, Int, call
from tracestudio.cuda.runtime.process import Stream, Thread
from tracestudio.cuda.runtime.properties import PITCH_ALIGNMENT
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.engine.memory import align

_UNREGISTERED, _HOST, _DEVICE, _MANAGED = range(4)  # cudaMemoryType
_MAPPED = 2  # the flag of cudaHostAlloc and of cudaHostRegister


@call("cudaMalloc")
def allocate(thread: Thread, out: int, size: int) -> None:
    thread.write(out, "Q", 0)
    if size:
        thread.write(out, "Q", thread.process.memory.allocate_device(size))


@call("cudaMallocPitch")
def allocate_pitched(thread: Thread, out: int, pitch_out: int, width: int, height: int) -> None:
    pitch = align(width, PITCH_ALIGNMENT) if height else 0
    require(pitch_out)
    allocate(thread, out, pitch * height)
    thread.write(pitch_out, "Q", pitch)


@call("cudaMalloc3D")
def allocate_3d(thread: Thread, out: int, extent: Extent) -> None:
    width, height, depth = extent
    allocate_pitched(thread, out, out + 8, width, height * depth)
    thread.write(out + 16, "QQ", width, height)


def _allocate_shared(thread: Thread, out: int, size: int, kind: Kind, flags: int) -> None:
    thread.write(out, "Q", 0)
    if size:
        thread.write(out, "Q", thread.process.memory.allocate_shared(thread, size, kind, flags))


@call("cudaMallocManaged")
def allocate_managed(thread: Thread, out: int, size: int, flags: Int) -> None:
    require(flags in (1, 2))
    _allocate_shared(thread, out, size, Kind.MANAGED, flags)


@call("cudaMallocHost")
def allocate_pinned(thread: Thread, out: int, size: int) -> None:
    _allocate_shared(thread, out, size, Kind.PINNED, 0)


@call("cudaHostAlloc")
def allocate_pinned_with_flags(thread: Thread, out: int, size: int, flags: Int) -> None:
    require(0 <= flags < 8)
    _allocate_shared(thread, out, size, Kind.PINNED, flags)


def release(thread: Thread, address: int, *kinds: Kind) -> None:
    block = thread.process.memory.blocks.get(address)
    if block and block.allocator and block.kind in kinds:
        require(block.is_allocated)
        block.is_allocated = False
    elif address:
        thread.process.memory.release(thread, address, *kinds)
    for pool in thread.process.pools:
        pool.used -= pool.sizes.pop(address, 0)


@call("cudaFree")
def free(thread: Thread, address: int) -> None:
    thread.synchronize()
    release(thread, address, Kind.DEVICE, Kind.MANAGED, Kind.GRAPH)


@call("cudaFreeHost")
def free_pinned(thread: Thread, address: int) -> None:
    thread.synchronize()
    release(thread, address, Kind.PINNED)


@call("cudaHostRegister")
def register(thread: Thread, address: int, size: int, flags: Int) -> None:
    memory = thread.process.memory
    require(not memory.registration_at(address, size), Status.HOST_MEMORY_ALREADY_REGISTERED)
    require(address and size and 0 <= flags < 16 and not memory.find(address))
    thread.gather([(address, 1), (address + size - 1, 1)])
    memory.registrations[address] = Registration(address, size, flags)


@call("cudaHostUnregister")
def unregister(thread: Thread, address: int) -> None:
    require(address in thread.process.memory.registrations, Status.HOST_MEMORY_NOT_REGISTERED)
    thread.process.memory.unregister(address)


def _memory_type(thread: Thread, address: int) -> int:
    memory = thread.process.memory
    if memory.registration_at(address):
        return _HOST
    if not (allocation := memory.find(address)):
        return _UNREGISTERED
    if memory.is_pinned(allocation):
        return _HOST
    return _MANAGED if memory.is_shared(address) else _DEVICE


@call("cudaHostGetDevicePointer")
def get_device_pointer(thread: Thread, out: int, address: int, flags: Int) -> None:
    require(_memory_type(thread, address) in (_HOST, _MANAGED) and not flags)
    if registration := thread.process.memory.registration_at(address):
        thread.process.memory.expose(registration)
    thread.write(out, "Q", address)


@call("cudaHostGetFlags")
def get_host_flags(thread: Thread, out: int, address: int) -> None:
    memory = thread.process.memory
    owner = memory.blocks.get(found.address) if (found := memory.find(address)) else None
    if not (described := memory.registration_at(address) or owner) or _memory_type(thread, address) != _HOST:
        raise Failure
    thread.write(out, "I", described.flags | _MAPPED)


@call("cudaPointerGetAttributes")
def get_pointer_attributes(thread: Thread, out: int, address: int) -> None:
    kind = _memory_type(thread, address)
    known = kind != _UNREGISTERED
    thread.write(out, "iiQQ", kind, 0 if known else -2, address * known, address * (kind != _DEVICE))


@call("cudaMemGetInfo")
def get_free_bytes(thread: Thread, free_out: int, total_out: int) -> None:
    memory = thread.process.memory
    for out, size in (free_out, memory.capacity - memory.used), (total_out, memory.capacity):
        if out:
            thread.write(out, "Q", size)


@call("cudaMemPrefetchAsync", "cudaMemPrefetchAsync_v2", "cudaMemAdvise", "cudaMemAdvise_v2")
def advise(thread: Thread, address: int, size: int) -> None:
    """Host and device share the very same pages, so there is nothing to move."""
    require(
        size and _memory_type(thread, address) == _MANAGED and thread.process.memory.view(address, size) is not None
    )


@call("cudaStreamAttachMemAsync")
def attach(thread: Thread, stream: int, address: int) -> None:
    thread.process.find(stream, Stream)
    require(_memory_type(thread, address) == _MANAGED)


@call("cudaGetSymbolAddress")
def get_symbol_address(thread: Thread, out: int, symbol: int) -> None:
    thread.write(out, "Q", thread.process.variable(thread, symbol).address)


@call("cudaGetSymbolSize")
def get_symbol_size(thread: Thread, out: int, symbol: int) -> None:
    thread.write(out, "Q", thread.process.variable(thread, symbol).size)
