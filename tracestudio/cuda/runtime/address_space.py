"""A program's device memory, and the memory that its host code and its kernels share."""

import contextlib
import mmap
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from tracestudio.cuda.runtime.remote import CLibrary, RemoteThread, memory_file
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.engine.isa.special_registers import GRID_WORKSPACE
from tracestudio.engine.memory import Allocation, DeviceMemory, align, host_address

# A module's variables keep the addresses that they have outside a program, so allocations have ranges of their own.
DEVICE_ADDRESSES = range(0x100_0000_0000, 0x2000_0000_0000)
_FIRST_SHARED_ADDRESS = DEVICE_ADDRESSES.stop
_DEVICE_GAP = 1 << 20
_SHARED_ALIGNMENT = 512
_SLAB_BYTES = 64 << 20
_MAP_FIXED_NOREPLACE = 0x100000


class Kind(Enum):
    DEVICE = "device memory"
    GRAPH = "graph memory"
    ARRAY = "array"
    MANAGED = "managed memory"
    PINNED = "pinned memory"


@dataclass(eq=False)
class _Slab:
    """A file in memory that both processes map. Small allocations share one, as a process has few mappings."""

    address: int
    mapping: mmap.mmap
    data: NDArray[np.uint8]
    used: int = 0
    live: int = 0


@dataclass(eq=False)
class Block:
    """What one call allocated."""

    kind: Kind
    allocation: Allocation
    flags: int = 0
    slab: _Slab | None = None
    allocator: Callable[[], object] | None = None  # a weak reference to the work of a graph's node
    is_allocated: bool = True  # a graph's memory is not, before that work and after it is freed


@dataclass(eq=False)
class Mirror:
    """The copy of registered memory that kernels use."""

    allocation: Allocation
    before: NDArray[np.uint8]

    def fetch(self, thread: RemoteThread) -> None:
        thread.transfer(self.allocation.host, [(self.allocation.address, self.allocation.size)], write=False)
        self.before[:] = self.allocation.bytes

    def write_back(self, thread: RemoteThread) -> None:
        """Only what a kernel changed, since the program's other threads may have changed the rest."""
        changed = self.allocation.bytes != self.before
        if changed.any():
            start, end = int(changed.argmax()), changed.size - int(changed[::-1].argmax())
            merged, piece = host_address(self.before) + start, [(self.allocation.address + start, end - start)]
            thread.transfer(merged, piece, write=False)
            np.copyto(self.before, self.allocation.bytes, where=changed)
            thread.transfer(merged, piece, write=True)


@dataclass(eq=False)
class Registration:
    """A range of the program's own memory. It gets a mirror once the device can know its address."""

    address: int
    size: int
    flags: int
    mirror: Mirror | None = None


class AddressSpace(DeviceMemory):
    def __init__(self, capacity: int, libc: CLibrary) -> None:
        super().__init__()
        self.capacity, self.libc = capacity, libc
        self.blocks: dict[int, Block] = {}
        self.registrations: dict[int, Registration] = {}
        self.used = 0  # bytes of device memory and arrays
        self.placed: dict[str, Allocation] = {}  # the managed variables of the module that is being loaded
        self._variables: set[Allocation] = set()
        self._counts: Counter[str] = Counter()
        self._next_device, self._next_shared = DEVICE_ADDRESSES.start, _FIRST_SHARED_ADDRESS
        self._slab: _Slab | None = None

    def allocate(self, size: int, name: str, *, constant: bool = False, hidden: bool = False) -> Allocation:
        if hidden:
            data = np.zeros(size, np.uint8)
            return self.add(Allocation(name, self._device_address(size), size, host_address(data), data, hidden=True))
        allocation = self.placed.pop(name, None) or super().allocate(size, name, constant=constant)
        if name != "device malloc":
            self._variables.add(allocation)
        return allocation

    def is_variable(self, allocation: Allocation) -> bool:
        return allocation in self._variables

    def _device_address(self, size: int) -> int:
        address = self._next_device
        self._next_device = align(address + size + max(size, _DEVICE_GAP), _DEVICE_GAP)
        if self._next_device > DEVICE_ADDRESSES.stop:
            raise Failure(Status.MEMORY_ALLOCATION, "the program has used up all device addresses")
        return address

    def add_grid_workspace(self) -> None:
        """Where the blocks of a cooperative launch meet."""
        if not self.find(GRID_WORKSPACE):
            data = np.zeros(8, np.uint8)
            self.add(Allocation("grid workspace", GRID_WORKSPACE, data.size, host_address(data), data))

    def _add_block(self, block: Block) -> int:
        self._counts[block.allocation.name] += 1
        block.allocation.name += f" {self._counts[block.allocation.name]}"
        self.blocks[self.add(block.allocation).address] = block
        return block.allocation.address

    def allocate_device(self, size: int, kind: Kind = Kind.DEVICE) -> int:
        require(self.used + size <= self.capacity, Status.MEMORY_ALLOCATION)
        try:
            data = np.zeros(size, np.uint8)
        except MemoryError:
            raise Failure(Status.MEMORY_ALLOCATION, f"this computer cannot allocate {size:,} bytes") from None
        address = self._device_address(size)
        self.used += size
        return self._add_block(Block(kind, Allocation(kind.value, address, size, host_address(data), data)))

    def allocate_shared(self, thread: RemoteThread, size: int, kind: Kind, flags: int) -> int:
        allocation, slab = self.carve(thread, size, kind.value)
        return self._add_block(Block(kind, allocation, flags, slab))

    def carve(self, thread: RemoteThread, size: int, name: str) -> tuple[Allocation, _Slab]:
        """Memory at one address for the program and its kernels."""
        require(size <= self.capacity, Status.MEMORY_ALLOCATION)
        alignment = mmap.PAGESIZE if size >= mmap.PAGESIZE else _SHARED_ALIGNMENT
        room = size + alignment  # with a gap, to catch overruns
        if room > _SLAB_BYTES // 4:
            slab = self._map(thread, align(room, mmap.PAGESIZE))
        elif self._slab and align(self._slab.used, alignment) + room <= _SLAB_BYTES:
            slab = self._slab
        else:
            slab = self._slab = self._map(thread, _SLAB_BYTES)
        offset = align(slab.used, alignment)
        slab.used, slab.live = offset + room, slab.live + 1
        return Allocation(name, slab.address + offset, size, host_address(slab.data) + offset, slab.data), slab

    def _map(self, thread: RemoteThread, size: int) -> _Slab:
        address, self._next_shared = self._next_shared, align(self._next_shared + size + 1, _DEVICE_GAP)
        try:
            with memory_file() as file:
                file.truncate(size)
                mapping = mmap.mmap(file.fileno(), size)
                with self.libc.borrowed(thread, f"/proc/{os.getpid()}/fd/{file.fileno()}".encode()) as path:
                    theirs = self.libc.call(thread, "open", path, os.O_RDWR | os.O_CLOEXEC)
        except OSError as error:
            raise Failure(Status.MEMORY_ALLOCATION, f"{size:,} bytes cannot be mapped: {error.strerror}") from None
        access, sharing = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED_NOREPLACE
        mapped = self.libc.call(thread, "mmap", address, size, access, sharing, theirs, 0)
        self.libc.call(thread, "close", theirs)
        if mapped != address:
            raise Failure(Status.MEMORY_ALLOCATION, f"the program cannot map {size:,} bytes at {address:#x}")
        return _Slab(address, mapping, np.frombuffer(mapping, np.uint8))

    def release(self, thread: RemoteThread, address: int, *kinds: Kind) -> None:
        require(address in self.blocks and self.blocks[address].kind in kinds)
        block = self.blocks.pop(address)
        self.free(block.allocation)
        if not (slab := block.slab):
            self.used -= block.allocation.size
            return
        slab.live -= 1
        if not slab.live and slab is not self._slab:
            self.libc.call(thread, "munmap", slab.address, slab.data.size)
        elif pages := block.allocation.size // mmap.PAGESIZE:
            with contextlib.suppress(OSError):
                slab.mapping.madvise(mmap.MADV_REMOVE, address - slab.address, pages * mmap.PAGESIZE)

    def is_shared(self, address: int) -> bool:
        return _FIRST_SHARED_ADDRESS <= address < self._next_shared

    def is_pinned(self, allocation: Allocation) -> bool:
        return allocation.address in self.blocks and self.blocks[allocation.address].kind is Kind.PINNED

    def was_device(self, address: int) -> bool:
        """Whether an address lies among those that allocations have had."""
        return DEVICE_ADDRESSES.start <= address < self._next_device

    def registration_at(self, address: int, size: int = 1) -> Registration | None:
        found = (each for each in self.registrations.values() if -size < address - each.address < each.size)
        return next(found, None)

    def expose(self, registration: Registration) -> None:
        if not registration.mirror:
            data, before = np.zeros((2, registration.size), np.uint8)
            allocation = Allocation("registered memory", registration.address, data.size, host_address(data), data)
            registration.mirror = Mirror(self.add(allocation), before)

    def expose_pointed_to(self, data: bytes | NDArray[np.uint8]) -> None:
        """`data` goes to the device, which can then follow any pointer in it."""
        words = np.frombuffer(data, np.uint64, len(data) // 8)
        for each in self.registrations.values():
            if not each.mirror and (words - np.uint64(each.address) <= each.size).any():
                self.expose(each)

    def unregister(self, address: int) -> None:
        if mirror := self.registrations.pop(address).mirror:
            self.free(mirror.allocation)

    def mirrors(self, parameters: bytes) -> list[Mirror]:
        """Those that a kernel with these parameters can reach."""
        self.expose_pointed_to(parameters)
        return [each.mirror for each in self.registrations.values() if each.mirror]
