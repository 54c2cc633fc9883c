"""Device memory: host arrays at virtual addresses that are the same in every run."""

import bisect
import ctypes
import functools
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from tracestudio.engine import layout
from tracestudio.errors import LaunchError
from tracestudio.trace.columns import CONST_WINDOW, WINDOW_BYTES
from tracestudio.trace.launch import Region

ALIGNMENT = 256
_FIRST_ADDRESS = {32: 0x1000_0000, 64: 0x10_0000_0000}
_LAST_ADDRESS = {32: 0xE000_0000, 64: 1 << 62}
_GAP = {32: 1 << 12, 64: 1 << 20}  # at least this much unmapped space follows an allocation, to catch overruns
_REMEMBERED_FREES = 1024


def align(number: int, alignment: int) -> int:
    return -(-number // alignment) * alignment


def host_address(array: NDArray[Any]) -> int:
    if array.size and array.flags.carray and array.dtype.kind in "uif":  # several times faster than the general way
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    return array.ctypes.data


@functools.lru_cache(maxsize=64)
def _name_of(dtype: np.dtype) -> str:
    return dtype.name


@dataclass(eq=False)
class Allocation:
    name: str
    address: int
    size: int
    host: int
    keeps: Any = None  # the array that owns the bytes, unless that is the user's
    dtype: str = "uint8"
    shape: tuple[int, ...] = ()
    hidden: bool = False  # the engine's own, such as a texture's descriptor

    @functools.cached_property
    def bytes(self) -> NDArray[np.uint8]:
        interface = {"data": (self.host, False), "shape": (self.size,), "typestr": "u1", "version": 3}
        return np.asarray(_HostBytes(interface, self.keeps))


@dataclass
class _HostBytes:
    __array_interface__: dict[str, Any]
    keeps: Any


class DeviceMemory:
    """Several modules can share one. `version` changes whenever an allocation comes, goes or grows."""

    def __init__(self, address_bits: int = 64) -> None:
        self.address_bits = address_bits
        self.allocations: list[Allocation] = []  # by address
        self.freed: deque[Region] = deque(maxlen=_REMEMBERED_FREES)
        self.version = 0
        self._next, self._next_constant = _FIRST_ADDRESS[address_bits], CONST_WINDOW
        self._views: dict[int, list[Allocation]] = {}  # by the id of the user's array that owns their bytes
        self._table: tuple[int, NDArray[np.int64]] = (-1, np.empty(0, np.int64))
        self._regions: tuple[int, tuple[Region, ...]] = (-1, ())

    def reserve(self, size: int) -> int:
        """Set addresses aside. They are used again only when a 32-bit module runs out."""
        gap = max(_GAP[self.address_bits], size if self.address_bits == 64 else 0)
        for start in (self._next, _FIRST_ADDRESS[self.address_bits]):
            for other in self.allocations if self.address_bits == 32 else ():
                if other.address < start + size + gap and start < other.address + other.size + gap:
                    start = align(other.address + other.size + gap, ALIGNMENT)
            if start + size <= _LAST_ADDRESS[self.address_bits]:
                self._next = align(start + size + gap, _GAP[self.address_bits])
                return start
        raise LaunchError(f"{size:,} more bytes do not fit in the address space of a {self.address_bits}-bit module")

    def add(self, allocation: Allocation) -> Allocation:
        bisect.insort(self.allocations, allocation, key=lambda each: each.address)
        self.version += 1
        return allocation

    def allocate(self, size: int, name: str, *, constant: bool = False, hidden: bool = False) -> Allocation:
        """New zeroed memory."""
        try:
            data = np.zeros(max(size, 1), np.uint8)
        except MemoryError, ValueError:
            raise LaunchError(f"this computer cannot allocate the {size:,} bytes of {name}") from None
        if constant:
            address, self._next_constant = self._next_constant, align(self._next_constant + size + 1, ALIGNMENT)
            if self._next_constant > CONST_WINDOW + WINDOW_BYTES:
                raise LaunchError(f"constant variables take more than {WINDOW_BYTES >> 20} MiB")
        else:
            address = self.reserve(size)
        return self.add(Allocation(name, address, size, host_address(data), data, hidden=hidden))

    def free(self, allocation: Allocation) -> None:
        self.allocations.remove(allocation)
        self.freed.append(Region(allocation.name, allocation.address, allocation.size))
        self.version += 1

    def find(self, address: int) -> Allocation | None:
        index = bisect.bisect_right(self.allocations, address, key=lambda each: each.address) - 1
        found = self.allocations[index] if index >= 0 else None
        return found if found and address < found.address + max(found.size, 1) else None

    def view(self, address: int, size: int | None = None) -> NDArray[np.uint8] | None:
        """The bytes at an address, up to their allocation's end by default; None unless one allocation holds them."""
        allocation = self.find(address)
        if allocation is None or address + (size or 0) > allocation.address + allocation.size:
            return None
        return allocation.bytes[address - allocation.address :][:size]

    def map(self, array: NDArray[Any], name: str) -> int:
        """The device address of a user's array, which holds for as long as the array's memory lives."""
        if not array.flags.c_contiguous or not array.flags.writeable or array.dtype.hasobject:
            flaw = "read-only" if array.flags.c_contiguous else "not contiguous"
            raise LaunchError(f"{name}: the array {'holds Python objects' if array.dtype.hasobject else f'is {flaw}'}")
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if id(owner) not in self._views:
            self._views[id(owner)] = []
            weakref.finalize(owner, _forget, weakref.ref(self), id(owner)).atexit = False
        start = host_address(array)
        end = start + array.nbytes
        views = self._views[id(owner)]
        overlapping = [
            each for each in views if each.host == start or (each.host < end and start < each.host + each.size)
        ]
        if not overlapping:
            # Room for the owner's whole memory lets the allocation grow when an overlapping view comes later.
            low, high = (start, end) if owner is array else byte_bounds(owner)
            address = self.reserve(high - low + ALIGNMENT) + align(start - low, ALIGNMENT)
            views.append(
                self.add(Allocation(name, address, array.nbytes, start, None, _name_of(array.dtype), array.shape))
            )
            return address
        shared = overlapping[0]
        low, high = min(start, shared.host), max(end, shared.host + shared.size)
        if high - low > shared.size:
            shared.address, shared.host, shared.size, shared.shape = (
                shared.address + low - shared.host,
                low,
                high - low,
                (),
            )
            vars(shared).pop("bytes", None)
            self.version += 1
        return shared.address + start - shared.host

    def table(self) -> NDArray[np.int64]:
        """Rows of `layout.ALLOCATION`."""
        if self._table[0] != self.version:
            rows = [(each.address, each.size, each.host) for each in self.allocations[:]]
            self._table = self.version, np.array(rows, np.int64).reshape(-1, layout.ALLOCATION.itemsize // 8)
        return self._table[1]

    def regions(self) -> tuple[Region, ...]:
        if self._regions[0] != self.version:
            shown = [each for each in self.allocations[:] if not each.hidden]
            self._regions = self.version, tuple(Region(a.name, a.address, a.size, a.dtype, a.shape) for a in shown)
        return self._regions[1]


def _forget(reference: weakref.ref[DeviceMemory], owner: int) -> None:
    if memory := reference():
        for allocation in memory._views.pop(owner):
            memory.free(allocation)
