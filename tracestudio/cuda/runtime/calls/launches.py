"""Kernel launches."""

import math
from functools import partial

from tracestudio.cuda.demangle import short_name
from tracestudio.cuda.runtime import clock
from tracestudio.cuda.runtime.calls.kernels import resident_blocks
from tracestudio.cuda.runtime.dispatch import call
from tracestudio.cuda.runtime.modules import Function
from tracestudio.cuda.runtime.process import Process, Request, Thread, Work
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.engine.validation import as_dim3, check_shape
from tracestudio.errors import KernelError, LaunchError
from tracestudio.trace.findings import Dim3
from tracestudio.trace.launch import Launch

_COOPERATIVE, _CLUSTER, _EVENTS = 2, 4, (7, 12)  # cudaLaunchAttributeID
_ATTRIBUTE_BYTES = 72
_STATUS_OF_FAULT = {
    "assert": Status.ASSERT,
    "out-of-bounds": Status.ILLEGAL_ADDRESS,
    "stack-overflow": Status.ILLEGAL_ADDRESS,
    "misaligned": Status.MISALIGNED_ADDRESS,
}


def _check(process: Process, function: Function, grid: Dim3, block: Dim3, shared_bytes: int, cluster: Dim3) -> None:
    kernel = function.kernel
    name = short_name(kernel.function.name)
    if shared_bytes > function.max_dynamic_shared_bytes:
        raise Failure(
            reason=f"{name} asks for {shared_bytes:,} bytes of dynamic shared memory, and without "
            f"cudaFuncAttributeMaxDynamicSharedMemorySize it gets {function.max_dynamic_shared_bytes:,}"
        )
    status = Status.INVALID_VALUE if process.version >= 13 else Status.INVALID_CONFIGURATION
    try:
        shape = as_dim3(grid, "grid"), as_dim3(block, "block"), shared_bytes
        check_shape(kernel, Launch(kernel.code, process.device, *shape))
        status = Status.INVALID_CLUSTER_SIZE
        check_shape(kernel, Launch(kernel.code, process.device, *shape, as_dim3(cluster, "cluster")))
    except LaunchError as error:
        raise Failure(status, f"{name}: {error}") from None


def _parameters(thread: Thread, function: Function, arguments: int) -> bytes:
    if not (layout := function.parameters):
        return b""
    addresses = thread.read(arguments, f"{len(layout)}Q")
    values = thread.gather([(address, size) for address, (_, size) in zip(addresses, layout, strict=True)])
    packed, taken = bytearray(function.kernel.program.links.parameter_bytes), 0
    for offset, size in layout:
        packed[offset : offset + size] = values[taken : taken + size]
        taken += size
    return bytes(packed)


def prepare(
    thread: Thread,
    stub: int,
    grid: Dim3,
    block: Dim3,
    arguments: int,
    shared_bytes: int,
    cluster: Dim3 | None = None,
    cooperative: bool = False,
) -> Work:
    process = thread.process
    function = process.function(thread, stub)
    cluster = function.required_cluster or cluster or (1, 1, 1)
    if (shape := (grid, block, shared_bytes, cluster)) not in function.checked:
        _check(process, function, *shape)
        function.checked.add(shape)
    if cooperative:
        room = process.device.sm_count * resident_blocks(function, process.device, math.prod(block), shared_bytes)
        require(math.prod(grid) <= room, Status.COOPERATIVE_LAUNCH_TOO_LARGE)
        process.memory.add_grid_workspace()
    return partial(_run, Request(function.kernel, process.device, *shape, _parameters(thread, function, arguments)))


def _run(request: Request, thread: Thread) -> None:
    process = thread.process
    mirrors = process.memory.mirrors(request.parameters) if process.memory.registrations else []
    for mirror in mirrors:
        mirror.fetch(thread)
    launch, fault = process.session.launch(request)
    process.seconds += clock.launch_seconds(launch)
    if launch.printed:
        process.unprinted.append(launch.stdout)
    for mirror in mirrors:
        mirror.write_back(thread)
    if isinstance(fault, KernelError) and (process.session.keep_going or fault.finding.kind == "assert"):
        process.fault = _STATUS_OF_FAULT.get(fault.finding.kind, Status.LAUNCH_FAILURE), fault
        process.session.failed(fault)
    elif fault:
        raise fault


@call("cudaLaunchKernel", "__cudaLaunchKernel")
def launch(thread: Thread, stub: int, grid: Dim3, block: Dim3, arguments: int, shared_bytes: int, stream: int) -> None:
    thread.submit(stream, prepare(thread, stub, grid, block, arguments, shared_bytes))


@call("cudaLaunchCooperativeKernel")
def launch_cooperative(
    thread: Thread, stub: int, grid: Dim3, block: Dim3, arguments: int, shared_bytes: int, stream: int
) -> None:
    thread.submit(stream, prepare(thread, stub, grid, block, arguments, shared_bytes, cooperative=True))


@call("cudaLaunchKernelExC")
def launch_with_attributes(thread: Thread, configuration: int, stub: int, arguments: int) -> None:
    *sizes, shared_bytes, stream, attributes, count = thread.read(configuration, "6IQQQI")
    cluster, cooperative = None, False
    for index in range(count):
        identity, x, y, z = thread.read(attributes + index * _ATTRIBUTE_BYTES, "i4x3I")
        if identity == _CLUSTER:
            cluster = x, y, z
        elif identity == _COOPERATIVE:
            cooperative = bool(x)
        elif identity in _EVENTS:
            raise Failure(Status.NOT_SUPPORTED, "an event as a launch attribute")
    grid, block = (sizes[0], sizes[1], sizes[2]), (sizes[3], sizes[4], sizes[5])
    thread.submit(stream, prepare(thread, stub, grid, block, arguments, shared_bytes, cluster, cooperative))
