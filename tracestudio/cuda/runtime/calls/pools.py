"""Stream-ordered memory: pools, and what graphs allocate."""

import weakref
from dataclasses import dataclass, field

from tracestudio.cuda.runtime.address_space import Kind
from tracestudio.cuda.runtime.calls.devices import require_device
from tracestudio.cuda.runtime.calls.memory import allocate, release
from tracestudio.cuda.runtime.dispatch import Int, call
from tracestudio.cuda.runtime.process import Stream, Thread, Work
from tracestudio.cuda.runtime.status import Failure, Status, require

_DEFAULT_POOL, _GRAPH_POOL = 3, 4
_GRAPH_CURRENT, _GRAPH_HIGH = (0, 2), (1, 3)  # cudaGraphMemAttributeType
_POOL_FLAGS, _POOL_THRESHOLD, _POOL_CURRENT, _POOL_HIGH = (1, 2, 3), 4, (5, 7), (6, 8)  # cudaMemPoolAttr


@dataclass(eq=False)
class Pool:
    """It holds nothing back, so the memory that it reserves is the memory in use."""

    sizes: dict[int, int] = field(default_factory=dict)  # by address
    used: int = 0
    high: int = 0
    attributes: dict[int, int] = field(default_factory=lambda: dict.fromkeys(_POOL_FLAGS, 1) | {_POOL_THRESHOLD: 0})

    def add(self, address: int, size: int) -> None:
        self.used += size - self.sizes.get(address, 0)
        self.sizes[address], self.high = size, max(self.high, self.used)


def _pool(thread: Thread, handle: int) -> Pool:
    process = thread.process
    if handle in (_DEFAULT_POOL, _GRAPH_POOL) and handle not in process.objects:
        process.objects[handle] = Pool()
        process.pools.append(process.objects[handle])
    return process.find(handle, Pool, Status.INVALID_VALUE)


@call("cudaMallocFromPoolAsync")
def allocate_from_pool(thread: Thread, out: int, size: int, handle: int, stream: int) -> None:
    pool = _pool(thread, handle)
    if thread.process.find(stream, Stream).capture and size:
        address, work = allocation_in_graph(thread, size)
        thread.write(out, "Q", address)
        thread.submit(stream, work)
    else:
        allocate(thread, out, size)
        pool.add(thread.read(out, "Q")[0], size)


@call("cudaMallocAsync")
def allocate_in_stream(thread: Thread, out: int, size: int, stream: int) -> None:
    allocate_from_pool(thread, out, size, thread.process.settings.get("pool", _DEFAULT_POOL), stream)


@call("cudaFreeAsync")
def free_in_stream(thread: Thread, address: int, stream: int) -> None:
    if thread.process.find(stream, Stream).capture and address:
        thread.submit(stream, freeing_in_graph(thread, address))
    else:
        release(thread, address, Kind.DEVICE, Kind.GRAPH)


@call("cudaDeviceGetDefaultMemPool")
def get_default_pool(thread: Thread, out: int, device: Int) -> None:
    require_device(device)
    thread.write(out, "Q", _DEFAULT_POOL)


@call("cudaDeviceGetMemPool")
def get_pool(thread: Thread, out: int, device: Int) -> None:
    require_device(device)
    thread.write(out, "Q", thread.process.settings.get("pool", _DEFAULT_POOL))


@call("cudaDeviceSetMemPool")
def set_pool(thread: Thread, device: Int, handle: int) -> None:
    require_device(device)
    _pool(thread, handle)
    thread.process.settings["pool"] = handle


@call("cudaMemPoolCreate")
def create_pool(thread: Thread, out: int, properties: int) -> None:
    if thread.read(properties, "3i") != (1, 0, 1):  # pinned, not shareable, on a device
        raise Failure(Status.NOT_SUPPORTED, "a shareable, managed or host pool")
    thread.process.pools.append(Pool())
    thread.write(out, "Q", thread.process.add(thread.process.pools[-1]))


@call("cudaMemPoolDestroy")
def destroy_pool(thread: Thread, handle: int) -> None:
    require(handle != _DEFAULT_POOL)
    thread.process.pools.remove(thread.process.remove(handle, Pool, Status.INVALID_VALUE))
    if thread.process.settings.get("pool") == handle:
        del thread.process.settings["pool"]


@call("cudaMemPoolTrimTo", "cudaMemPoolSetAccess")
def leave_pool(thread: Thread, handle: int) -> None:
    _pool(thread, handle)


@call("cudaMemPoolSetAttribute")
def set_pool_attribute(thread: Thread, handle: int, attribute: Int, value: int) -> None:
    pool = _pool(thread, handle)
    if attribute in _POOL_HIGH:
        pool.high = pool.used
    else:
        require(attribute in pool.attributes)
        pool.attributes[attribute] = thread.read(value, "i" if attribute in _POOL_FLAGS else "Q")[0]


@call("cudaMemPoolGetAttribute")
def get_pool_attribute(thread: Thread, handle: int, attribute: Int, out: int) -> None:
    pool = _pool(thread, handle)
    known = pool.attributes | dict.fromkeys(_POOL_CURRENT, pool.used) | dict.fromkeys(_POOL_HIGH, pool.high)
    require(attribute in known)
    thread.write(out, "i" if attribute in _POOL_FLAGS else "Q", known[attribute])


def allocation_in_graph(thread: Thread, size: int) -> tuple[int, Work]:
    """The address is the same in every launch, so its memory stays for as long as a graph can allocate it again."""
    require(size)
    trim_graph_memory(thread, 0)
    address = thread.process.memory.allocate_device(size, Kind.GRAPH)
    block = thread.process.memory.blocks[address]

    def work(thread: Thread) -> None:
        block.is_allocated = True
        _pool(thread, _GRAPH_POOL).add(address, size)

    block.is_allocated, block.allocator = False, weakref.ref(work)
    return address, work


def freeing_in_graph(thread: Thread, address: int) -> Work:
    block = thread.process.memory.blocks.get(address)
    if not block or block.kind is not Kind.GRAPH:
        raise Failure(reason="a graph can free only what a graph allocates")
    return lambda thread: release(thread, address, Kind.GRAPH)


@call("cudaDeviceGraphMemTrim")
def trim_graph_memory(thread: Thread, device: Int) -> None:
    require_device(device)
    for address, block in list(thread.process.memory.blocks.items()):
        if block.allocator and not block.allocator() and not block.is_allocated:
            thread.process.memory.release(thread, address, Kind.GRAPH)


@call("cudaDeviceGetGraphMemAttribute")
def get_graph_memory_attribute(thread: Thread, device: Int, attribute: Int, out: int) -> None:
    require_device(device)
    require(attribute in _GRAPH_CURRENT + _GRAPH_HIGH)
    pool = _pool(thread, _GRAPH_POOL)
    thread.write(out, "Q", pool.high if attribute in _GRAPH_HIGH else pool.used)


@call("cudaDeviceSetGraphMemAttribute")
def reset_graph_memory_attribute(thread: Thread, device: Int, attribute: Int) -> None:
    require_device(device)
    require(attribute in _GRAPH_HIGH)
    pool = _pool(thread, _GRAPH_POOL)
    pool.high = pool.used
