"""The one device: its properties, limits and preferences."""

import dataclasses

from tracestudio.cuda.runtime.dispatch import Int, call
from tracestudio.cuda.runtime.process import Thread
from tracestudio.cuda.runtime.properties import attributes, properties
from tracestudio.cuda.runtime.status import Failure, Status, require

_RUNTIME_VERSIONS = {11: 11080, 12: 12090, 13: 13000}
_STACK, _HEAP = 0, 2
_DEFAULT_LIMITS = {_STACK: 1024, 1: 8650752, 3: 2, 4: 2048, 5: 64, 6: 0}  # by cudaLimit
_MAX_STACK_BYTES = 512 << 10
_MAP_HOST, _ALL_FLAGS = 8, 0xFF
_BUS_ID = b"0000:01:00.0"


def require_device(device: int) -> None:
    require(device == 0, Status.INVALID_DEVICE)


@call("cudaGetDeviceCount", always=True)
def count(thread: Thread, out: int) -> None:
    thread.write(out, "i", 1)


@call("cudaGetDevice", "cudaChooseDevice", always=True)
def current(thread: Thread, out: int) -> None:
    thread.write(out, "i", 0)


@call("cudaSetDevice", "cudaInitDevice")
def choose(thread: Thread, device: Int) -> None:
    require_device(device)


@call("cudaSetValidDevices")
def set_valid(thread: Thread, devices: int, length: Int) -> None:
    require(length >= 0)
    for device in thread.read(devices, f"{length}i") if length else ():
        require_device(device)


@call("cudaGetDeviceProperties", "cudaGetDeviceProperties_v2", always=True)
def get_properties(thread: Thread, out: int, device: Int) -> None:
    require_device(device)
    packed = properties(thread.process.session.device, thread.process.version)
    thread.write(out, f"{len(packed)}s", packed)


@call("cudaDeviceGetAttribute", always=True)
def get_attribute(thread: Thread, out: int, attribute: Int, device: Int) -> None:
    require_device(device)
    known = attributes(thread.process.session.device)
    require(attribute in known)
    thread.write(out, "i", known[attribute])


@call("cudaDeviceGetPCIBusId")
def get_bus_id(thread: Thread, out: int, length: Int, device: Int) -> None:
    require_device(device)
    require(length > len(_BUS_ID))
    thread.write(out, f"{len(_BUS_ID) + 1}s", _BUS_ID)


@call("cudaDeviceGetByPCIBusId")
def find_by_bus_id(thread: Thread, out: int, bus_id: int) -> None:
    require(thread.string(bus_id).encode() in _BUS_ID, Status.INVALID_DEVICE)
    thread.write(out, "i", 0)


@call("cudaDeviceCanAccessPeer")
def can_access_peer(thread: Thread, out: int, device: Int, peer: Int) -> None:
    require_device(device | peer)
    thread.write(out, "i", 0)


@call("cudaDeviceEnablePeerAccess", "cudaDeviceDisablePeerAccess", "cudaDeviceGetP2PAttribute")
def use_peer(thread: Thread) -> None:
    raise Failure(Status.INVALID_DEVICE)


@call("cudaRuntimeGetVersion", "cudaDriverGetVersion", always=True)
def get_version(thread: Thread, out: int) -> None:
    thread.write(out, "i", _RUNTIME_VERSIONS[thread.process.version])


@call("cudaDeviceSynchronize", "cudaThreadSynchronize")
def synchronize(thread: Thread) -> None:
    thread.synchronize()


@call("cudaDeviceReset", "cudaThreadExit", always=True)
def reset(thread: Thread) -> None:
    thread.flush()
    thread.process.reset(thread)


@call("cudaDeviceSetLimit", "cudaThreadSetLimit")
def set_limit(thread: Thread, limit: Int, value: int) -> None:
    process = thread.process
    require(limit == _HEAP or limit in _DEFAULT_LIMITS)
    if limit == _HEAP:
        require(value <= process.device.memory_bytes, Status.MEMORY_ALLOCATION)
        process.device = dataclasses.replace(process.device, heap_bytes=value)
    elif limit == _STACK:
        require(value <= _MAX_STACK_BYTES)
        # Frames here hold all of a function's live PTX registers, so they are larger than a GPU's.
        stack_bytes = min(
            process.session.device.stack_bytes * max(1, -(-value // _DEFAULT_LIMITS[_STACK])), _MAX_STACK_BYTES
        )
        process.device = dataclasses.replace(process.device, stack_bytes=stack_bytes)
    process.settings[limit] = value


@call("cudaDeviceGetLimit", "cudaThreadGetLimit")
def get_limit(thread: Thread, out: int, limit: Int) -> None:
    defaults = {**_DEFAULT_LIMITS, _HEAP: thread.process.device.heap_bytes}
    require(limit in defaults)
    thread.write(out, "Q", thread.process.settings.get(limit, defaults[limit]))


@call("cudaSetDeviceFlags")
def set_flags(thread: Thread, flags: Int) -> None:
    require(0 <= flags <= _ALL_FLAGS)
    thread.process.settings["flags"] = flags


@call("cudaGetDeviceFlags")
def get_flags(thread: Thread, out: int) -> None:
    thread.write(out, "I", thread.process.settings.get("flags", 0) | _MAP_HOST)


@call("cudaDeviceSetCacheConfig", "cudaThreadSetCacheConfig")
def set_cache_preference(thread: Thread, preference: Int) -> None:
    require(0 <= preference <= 3)
    thread.process.settings["cache"] = preference


@call("cudaDeviceGetCacheConfig", "cudaThreadGetCacheConfig")
def get_cache_preference(thread: Thread, out: int) -> None:
    thread.write(out, "i", thread.process.settings.get("cache", 0))


@call("cudaDeviceGetSharedMemConfig")
def get_bank_size(thread: Thread, out: int) -> None:
    thread.write(out, "i", 1)  # cudaSharedMemBankSizeFourByte


@call("cudaDeviceSetSharedMemConfig", "cudaCtxResetPersistingL2Cache", "cudaProfilerStart", "cudaProfilerStop")
def take_hint(thread: Thread) -> None:
    """These change no result on a GPU either."""
