"""A kernel's attributes and its occupancy."""

import math

from tracestudio.cuda.runtime.dispatch import Int, call
from tracestudio.cuda.runtime.modules import Function
from tracestudio.cuda.runtime.process import Thread
from tracestudio.cuda.runtime.status import require
from tracestudio.trace.device import Device

_DYNAMIC_SHARED, _CARVEOUT, _CLUSTER_WIDTH, _HINTS = 8, 9, 11, (14, 15)  # cudaFuncAttribute


def _registers(function: Function, device: Device) -> int:
    from tracestudio.plugins.models.registers import registers_per_thread

    return registers_per_thread(function.kernel.code, device, _declared_threads(function, device))[0]


def _declared_threads(function: Function, device: Device) -> int:
    directives = function.kernel.function.directives
    declared = directives.get("maxntid") or directives.get("reqntid") or (device.max_threads_per_block,)
    return min(math.prod(declared), device.max_threads_per_block)


def resident_blocks(function: Function, device: Device, threads: int, dynamic_bytes: int) -> int:
    """On one multiprocessor."""
    if threads > device.max_threads_per_block or dynamic_bytes > function.max_dynamic_shared_bytes:
        return 0
    shared_bytes = function.kernel.code.static_shared_bytes + dynamic_bytes
    return device.resident_blocks_per_sm(threads, shared_bytes, _registers(function, device))


@call("cudaFuncGetAttributes")
def get_attributes(thread: Thread, out: int, stub: int) -> None:
    function, device = thread.process.function(thread, stub), thread.process.device
    code, module = function.kernel.code, function.kernel.image.module
    sizes = range(_declared_threads(function, device), 0, -1)
    threads = next((size for size in sizes if resident_blocks(function, device, size, 0)), 0)
    constant_bytes = sum(each.size for each in module.variables.values() if each.space == "const")
    target = next((int(each[3:].rstrip("af")) for each in module.targets if each.startswith("sm_")), 0)
    values = [
        *(code.static_shared_bytes, constant_bytes, code.local_bytes, threads, _registers(function, device)),
        *(target, 10 * device.compute_major + device.compute_minor, 0),
        *(function.max_dynamic_shared_bytes, function.carveout),
    ]
    if thread.process.version >= 12:
        values += [
            "explicitcluster" in function.kernel.function.directives,
            *(function.required_cluster or (0, 0, 0)),
            0,
            0,
        ]
    thread.write(out, f"3Q{len(values) - 3}i", *values)


@call("cudaFuncSetAttribute")
def set_attribute(thread: Thread, stub: int, attribute: Int, value: Int) -> None:
    function = thread.process.function(thread, stub)
    function.checked.clear()
    if attribute == _DYNAMIC_SHARED:
        require(
            0 <= value <= thread.process.device.max_shared_bytes_per_block - function.kernel.code.static_shared_bytes
        )
        function.max_dynamic_shared_bytes = value
    elif attribute == _CARVEOUT:
        require(-1 <= value <= 100)
        function.carveout = value
    elif attribute not in _HINTS:
        require(0 <= attribute - _CLUSTER_WIDTH < 3 and value >= 0)
        function.cluster[attribute - _CLUSTER_WIDTH] = value


@call("cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig")
def set_preference(thread: Thread, stub: int) -> None:
    thread.process.function(thread, stub)


@call("cudaFuncGetName")
def get_name(thread: Thread, out: int, stub: int) -> None:
    name = thread.process.function(thread, stub).kernel.function.name
    thread.write(out, "Q", thread.process.libc.constant(thread, name))


@call("cudaFuncGetParamInfo")
def get_parameter(thread: Thread, stub: int, index: int, offset_out: int, size_out: int) -> None:
    layout = thread.process.function(thread, stub).parameters
    require(index < len(layout))
    thread.write(offset_out, "Q", layout[index][0])
    if size_out:
        thread.write(size_out, "Q", layout[index][1])


@call("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def occupancy(thread: Thread, out: int, stub: int, threads: Int, dynamic_bytes: int) -> None:
    require(threads > 0)
    function = thread.process.function(thread, stub)
    thread.write(out, "i", resident_blocks(function, thread.process.device, threads, dynamic_bytes))


@call("cudaOccupancyAvailableDynamicSMemPerBlock")
def available_shared_bytes(thread: Thread, out: int, stub: int, blocks: Int, threads: Int) -> None:
    function, device = thread.process.function(thread, stub), thread.process.device
    require(threads > 0 and 0 < blocks <= resident_blocks(function, device, threads, 0))
    share = device.shared_bytes_per_sm // blocks // 128 * 128  # the driver leaves the reserved bytes out here
    thread.write(out, "Q", min(share - function.kernel.code.static_shared_bytes, function.max_dynamic_shared_bytes))
