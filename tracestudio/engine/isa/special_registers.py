"""Special registers: the thread's place in the launch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tracestudio.engine.codegen.lanes import per_lane
from tracestudio.engine.codegen.value import Value, constant
from tracestudio.engine.codegen.warp import Warp
from tracestudio.ptx.types import U32

_BY_AXIS: dict[str, Callable[[Warp, int], Value]] = {
    "%tid": lambda warp, axis: warp.thread_index(axis),
    "%ntid": lambda warp, axis: warp.block_size(axis),
    "%ctaid": lambda warp, axis: warp.get("block", "xyz"[axis]).to(U32),
    "%nctaid": lambda warp, axis: warp.get("machine", "grid", axis).to(U32),
}


def _along(read: Callable[[Warp, int], Value], axis: int, warp: Warp) -> Value:
    return read(warp, axis)


def _lanes_below(warp: Warp) -> Value:
    return per_lane(U32, lambda lane: (1 << lane) - 1)


SPECIAL_REGISTERS: dict[str, Callable[[Warp], Value]] = {
    **{f"{name}.{axis}": partial(_along, read, i) for name, read in _BY_AXIS.items() for i, axis in enumerate("xyz")},
    "%laneid": lambda warp: warp.lane,
    "%warpid": lambda warp: warp.get("warp", "place").to(U32),
    "%nwarpid": lambda warp: constant(U32, 64),
    "%smid": lambda warp: (warp.get("block", "index") % warp.get("machine", "sm_count")).to(U32),
    "%nsmid": lambda warp: warp.get("machine", "sm_count").to(U32),
    "%gridid": lambda warp: warp.get("machine", "launch_number"),
    "%lanemask_eq": lambda warp: _lanes_below(warp) + 1,
    "%lanemask_lt": _lanes_below,
    "%lanemask_le": lambda warp: _lanes_below(warp) * 2 + 1,
    "%lanemask_ge": lambda warp: ~_lanes_below(warp),
    "%lanemask_gt": lambda warp: ~(_lanes_below(warp) * 2 + 1),
    "%dynamic_smem_size": lambda warp: warp.get("machine", "dynamic_shared_bytes").to(U32),
    "%total_smem_size": lambda warp: warp.get("machine", "shared_bytes").to(U32),
}
