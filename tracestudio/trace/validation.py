"""Check a trace that comes from a file. Compiled loops trust its indices, so each is checked here once.

Every function raises ValueError with the cause.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.trace.chunk import Chunk
from tracestudio.trace.code import Code
from tracestudio.trace.columns import LANES, AccessKind, Extra, RunFlag, Space
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import Result

_MAX_THREADS_PER_BLOCK = 2048
_MAX_MEMORY_PER_BLOCK = 1 << 25
_MAX_ACCESS_BYTES = 256
_BARRIERS = 16


def require(condition: Any, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


def _below(values: NDArray[Any], limit: int) -> bool:
    return not len(values) or int(values.max()) < limit


def check_code(code: Code) -> None:
    count, registers = len(code.instructions), len(code.registers)
    for each in code.instructions:
        require(
            all(0 <= index < registers for index in each.reads + each.writes) and -1 <= each.guard < registers,
            f"`{each.text}` names a register that does not exist",
        )
        require(
            all(0 <= index < count for index in (*each.targets, *each.successors, each.block))
            and -1 <= each.reconvergence < count,
            f"`{each.text}` leads to an instruction that does not exist",
        )
        require(0 <= each.line < 1 << 31 and 0 <= each.ptx_line < 1 << 31, f"`{each.text}` has an impossible line")
    sizes = [code.static_shared_bytes, code.local_bytes, *(n for _, *place in code.shared_variables for n in place)]
    require(all(0 <= size <= _MAX_MEMORY_PER_BLOCK for size in sizes), "a kernel has an impossible amount of memory")


def check_launch(launch: Launch) -> None:
    require(
        min(*launch.grid, *launch.block, *launch.cluster, launch.block_step) > 0
        and math.prod(launch.block) <= _MAX_THREADS_PER_BLOCK
        and max(*launch.grid, launch.block_step) < 1 << 31
        and not any(whole % part for whole, part in zip(launch.grid, launch.cluster, strict=True)),
        f"a launch has the impossible shape {launch.grid} by {launch.block}",
    )
    require(0 <= launch.shared_bytes <= _MAX_MEMORY_PER_BLOCK, "a launch has an impossible amount of shared memory")
    require(0 <= launch.warp_instructions < 1 << 62, "a launch has an impossible number of instructions")


def check_findings(findings: list[Finding], code: Code) -> None:
    require(
        all(-1 <= each.instruction < len(code.instructions) for each in findings),
        "a finding names an instruction that does not exist",
    )


def check_result(result: Result, code: Code) -> None:
    check_findings(result.findings, code)
    columns = [array for each in result.per_instruction.values() for array in (each.values, each.per)]
    require(
        all(array is None or array.shape == (len(code.instructions),) for array in columns),
        "a result does not have one value for each instruction",
    )


def _check_runs(runs: NDArray[np.void], launch: Launch, length: int) -> None:
    require(len(runs) and runs["length"].all() and runs["mask"].all(), "a chunk or a run is empty")
    require(runs["length"].sum(dtype=np.int64) == length, "a chunk's length differs from the index")
    require(_below(runs["warp"], launch.warps), "a run names a warp that does not exist")
    require(
        _below(runs["first"].astype(np.int64) + runs["length"], len(launch.code.instructions) + 1),
        "a run names an instruction that does not exist",
    )
    require(not (runs["taken"] & ~runs["mask"]).any(), "a run's guard holds for lanes that did not reach it")
    arrivals = runs["detail"][runs["flags"] & int(RunFlag.WARP_ARRIVED) != 0]
    require(_below(arrivals & 0xFF, _BARRIERS), "a run names a barrier that does not exist")


def _check_accesses(chunk: Chunk, launch: Launch) -> None:
    accesses = chunk.accesses
    rows, masks, patterns, sizes = (np.ascontiguousarray(accesses[name]) for name in ("run", "mask", "pattern", "size"))
    require(_below(rows, len(chunk.runs)) and (rows[1:] >= rows[:-1]).all(), "an access names the wrong run")
    require(_below(accesses["instruction"], len(launch.code.instructions)), "an access names no instruction")
    require(masks.all() and sizes.all() and _below(sizes, _MAX_ACCESS_BYTES + 1), "an access has an impossible size")
    require(_below(accesses["space"], Space.GENERIC) and _below(accesses["kind"], len(AccessKind)), "unknown access")
    lanes = np.bitwise_count(masks).astype(np.int64)
    ends = np.where(patterns < 0, ~patterns + 2 * lanes, patterns + lanes)
    require(_below(ends, len(chunk.offsets) + 1), "an access's offsets lie outside its chunk")
    if chunk.memory_values is not None:
        require(len(chunk.memory_values) == lanes @ sizes, "a chunk's values do not match its accesses")


def check_chunk(chunk: Chunk, launch: Launch, length: int) -> None:
    """`length` is the number of warp instructions that it should hold."""
    runs, dumps = chunk.runs, chunk.register_values
    _check_runs(runs, launch, length)
    _check_accesses(chunk, launch)
    if partial := math.prod(launch.block) % LANES:
        last = runs["warp"] % launch.warps_per_block == launch.warps_per_block - 1
        masks = np.append(runs["mask"][last], chunk.accesses["mask"][last[chunk.accesses["run"]]])
        require(_below(masks, 1 << partial), "a mask names a thread that does not exist")
    for extra, column in (Extra.MEMORY_VALUES, chunk.memory_values), (Extra.REGISTER_VALUES, dumps):
        require(extra not in launch.extras or column is not None, "a chunk lacks the values that its launch has")
    if dumps is not None:
        code = launch.code
        limits = {"run": len(runs), "instruction": len(code.instructions), "register": len(code.registers)}
        require(all(_below(dumps[name], limit) for name, limit in limits.items()), "a register value has no place")
