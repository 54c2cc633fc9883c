"""Check a launch's shape against its kernel and its device."""

import math
import operator
from collections.abc import Sequence

from tracestudio.engine.kernel import Kernel
from tracestudio.errors import LaunchError
from tracestudio.trace.findings import Dim3
from tracestudio.trace.launch import Launch

MAX_WARPS = 1 << 32
MAX_CLUSTER_BLOCKS = 16


def as_dim3(given: int | Sequence[int], what: str) -> Dim3:
    try:
        sizes = [operator.index(size) for size in (given if hasattr(given, "__len__") else [given])]  # type: ignore
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise LaunchError(f"the {what} must be one to three whole numbers of at least 1, not {given!r}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def check_shape(kernel: Kernel, launch: Launch) -> None:
    device, block, grid, directives = launch.device, launch.block, launch.grid, kernel.function.directives
    threads, shared = math.prod(block), kernel.code.static_shared_bytes + launch.shared_bytes
    if threads > device.max_threads_per_block:
        raise LaunchError(
            f"a block of {block} has {threads:,} threads; the {device.name} allows {device.max_threads_per_block:,}"
        )
    if block[2] > device.max_block_z:
        raise LaunchError(f"a block of {block} is too deep; the {device.name} allows {device.max_block_z} threads in z")
    if grid[0] > device.max_grid_x or max(grid[1:]) > device.max_grid_yz:
        raise LaunchError(
            f"a grid of {grid} is too large; the {device.name} allows {(device.max_grid_x, *[device.max_grid_yz] * 2)}"
        )
    if launch.warps > MAX_WARPS:
        raise LaunchError(f"the launch has {launch.warps:,} warps; TraceStudio runs up to {MAX_WARPS:,}")
    if launch.shared_bytes < 0 or shared > device.max_shared_bytes_per_block:
        raise LaunchError(
            f"a block needs {kernel.code.static_shared_bytes:,} static and {launch.shared_bytes:,} dynamic bytes of "
            f"shared memory; the {device.name} allows {device.max_shared_bytes_per_block:,}"
        )
    if "reqntid" in directives and block != (required := as_dim3(directives["reqntid"], ".reqntid")):
        raise LaunchError(f"the kernel requires a block of {required} (.reqntid), not {block}")
    if "maxntid" in directives and threads > math.prod(directives["maxntid"]):
        raise LaunchError(
            f"the kernel allows {math.prod(directives['maxntid']):,} threads a block (.maxntid), not {threads:,}"
        )
    cluster = launch.cluster
    if math.prod(cluster) > MAX_CLUSTER_BLOCKS or any(map(operator.mod, grid, cluster, strict=True)):
        raise LaunchError(f"a cluster of {cluster} must divide the grid {grid}, with up to {MAX_CLUSTER_BLOCKS} blocks")
