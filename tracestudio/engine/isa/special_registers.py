"""Special registers: the thread's place in the launch, and the time."""

from collections.abc import Callable
from functools import partial

from tracestudio.engine.codegen.lanes import per_lane
from tracestudio.engine.codegen.value import Value, constant
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.isa import clock
from tracestudio.ptx.types import U32, U64

# Cooperative groups keep their scratch space in shared memory that the system reserves before a kernel's own.
RESERVED_SHARED_BYTES = 1024
_RESERVED = {"begin": 0, "end": 288, "cap": RESERVED_SHARED_BYTES, "0": 0, "1": 0}
# Where they find the counter of a cooperative launch's grid-wide barrier.
GRID_WORKSPACE = 0xF_FFFF_0000


def _block_index(warp: Warp, axis: int) -> Value:
    return warp.get("block", "xyz"[axis]).to(U32)


def _grid_size(warp: Warp, axis: int) -> Value:
    return warp.get("machine", "grid", axis).to(U32)


def _cluster_size(warp: Warp, axis: int) -> Value:
    return warp.get("machine", "cluster", axis).to(U32)


_BY_AXIS: dict[str, Callable[[Warp, int], Value]] = {
    "%tid": lambda warp, axis: warp.thread_index(axis),
    "%ntid": lambda warp, axis: warp.block_size(axis),
    "%ctaid": _block_index,
    "%nctaid": _grid_size,
    "%clusterid": lambda warp, axis: _block_index(warp, axis) // _cluster_size(warp, axis),
    "%nclusterid": lambda warp, axis: _grid_size(warp, axis) // _cluster_size(warp, axis),
    "%cluster_ctaid": lambda warp, axis: _block_index(warp, axis) % _cluster_size(warp, axis),
    "%cluster_nctaid": _cluster_size,
}
VECTOR_REGISTERS = frozenset(_BY_AXIS)


def _fixed(number: int) -> Callable[[Warp], Value]:
    return lambda warp: constant(U64, number)


def _along(read: Callable[[Warp, int], Value], axis: int, warp: Warp) -> Value:
    return read(warp, axis)


def _lanes_below(warp: Warp) -> Value:
    return per_lane(U32, lambda lane: (1 << lane) - 1)


SPECIAL_REGISTERS: dict[str, Callable[[Warp], Value]] = {
    **{f"{name}.{axis}": partial(_along, read, i) for name, read in _BY_AXIS.items() for i, axis in enumerate("xyz")},
    **{f"{name}.w": _fixed(0) for name in _BY_AXIS},
    "%laneid": lambda warp: warp.lane,
    "%warpid": lambda warp: warp.get("warp", "place").to(U32),
    "%nwarpid": _fixed(64),
    "%smid": lambda warp: (warp.get("block", "index") % warp.get("machine", "sm_count")).to(U32),
    "%nsmid": lambda warp: warp.get("machine", "sm_count").to(U32),
    "%gridid": lambda warp: warp.get("machine", "launch_number"),
    "%lanemask_eq": lambda warp: _lanes_below(warp) + 1,
    "%lanemask_lt": _lanes_below,
    "%lanemask_le": lambda warp: _lanes_below(warp) * 2 + 1,
    "%lanemask_ge": lambda warp: ~_lanes_below(warp),
    "%lanemask_gt": lambda warp: ~(_lanes_below(warp) * 2 + 1),
    "%dynamic_smem_size": lambda warp: warp.get("machine", "dynamic_shared_bytes").to(U32),
    "%total_smem_size": lambda warp: warp.get("machine", "shared_bytes").to(U32) + 127 & -128,
    "%aggr_smem_size": lambda warp: SPECIAL_REGISTERS["%total_smem_size"](warp) + RESERVED_SHARED_BYTES,
    **{f"%reserved_smem_offset_{name}": _fixed(offset) for name, offset in _RESERVED.items()},
    "%cluster_ctarank": lambda warp: warp.get("block", "rank").to(U32),
    "%cluster_nctarank": lambda warp: warp.get("machine", "cluster_blocks").to(U32),
    "%is_explicit_cluster": lambda warp: warp.get("machine", "cluster_blocks") > 1,
    "%clock": lambda warp: clock.cycles(warp).to(U32),
    "%clock_hi": lambda warp: (clock.cycles(warp) >> 32).to(U32),
    "%clock64": clock.cycles,
    "%globaltimer": clock.nanoseconds,
    "%globaltimer_lo": lambda warp: clock.nanoseconds(warp).to(U32),
    "%globaltimer_hi": lambda warp: (clock.nanoseconds(warp) >> 32).to(U32),
    "%current_graph_exec": _fixed(0),
    **{f"%envreg{index}": _fixed(0) for index in range(32)},
    "%envreg1": _fixed(GRID_WORKSPACE >> 32),
    "%envreg2": _fixed(GRID_WORKSPACE & U32.maximum),
    **{f"%pm{index}{width}": _fixed(0) for index in range(8) for width in ("", "_64")},
}
