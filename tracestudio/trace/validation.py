"""Check a trace that comes from a file. Compiled loops trust its indices, so each is checked here once.

Every function raises ValueError with the cause.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, inlined, int64
from tracestudio.trace.chunk import Chunk, count_bits
from tracestudio.trace.code import Code
from tracestudio.trace.columns import LANES, AccessKind, Extra, RunFlag, Space
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import Result

_MAX_THREADS_PER_BLOCK = 2048
_MAX_MEMORY_PER_BLOCK = 1 << 25
_MAX_ACCESS_BYTES = 256
_BARRIERS = 16
_ARRIVED = int(RunFlag.WARP_ARRIVED)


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


_LIMITS = np.dtype([(name, "i8") for name in ("warps", "warps_per_block", "last_lanes", "instructions", "offsets")])
_RUN_FAULTS = (
    "a run is empty",
    "a run names a warp that does not exist",
    "a run names an instruction that does not exist",
    "a run's guard holds for lanes that did not reach it",
    "a run names a barrier that does not exist",
    "a run names a thread that does not exist",
)
_ACCESS_FAULTS = (
    "an access names the wrong run",
    "an access names no instruction",
    "an access has an impossible size",
    "an access has an unknown space or kind",
    "an access's offsets lie outside its chunk",
    "an access names a thread that does not exist",
)
_SPACES, _KINDS = int(Space.GENERIC), len(AccessKind)


@inlined
def _lacks_threads(limits: Any, warp: int, mask: int) -> bool:
    """Only a block's last warp can lack some."""
    return mask > limits.last_lanes and warp % limits.warps_per_block == limits.warps_per_block - 1


@compiled
def _check_rows(runs: Any, accesses: Any, all_limits: Any, totals: Any) -> None:
    """Give `totals` a bit for each fault, in the order of `_RUN_FAULTS` and `_ACCESS_FAULTS`."""
    limits, length, value_bytes, previous, of_runs, of_accesses = all_limits[0], 0, 0, 0, 0, 0
    for row in range(len(runs)):
        run = runs[row]
        of_runs |= (run.length == 0) | (run.mask == 0)
        of_runs |= (run.warp >= limits.warps) << 1
        of_runs |= (int64(run.first) + run.length > limits.instructions) << 2
        of_runs |= (run.taken & ~run.mask != 0) << 3
        of_runs |= ((run.flags & _ARRIVED != 0) & (run.detail & 0xFF >= _BARRIERS)) << 4
        of_runs |= _lacks_threads(limits, int64(run.warp), int64(run.mask)) << 5
        length += run.length
    for row in range(len(accesses)):
        access = accesses[row]
        lanes, pattern, own_run = count_bits(int64(access.mask)), int64(access.pattern), int64(access.run)
        if not previous <= own_run < len(runs):
            of_accesses |= 1
            break
        of_accesses |= (access.instruction >= limits.instructions) << 1
        of_accesses |= ((lanes == 0) | (access.size == 0) | (access.size > _MAX_ACCESS_BYTES)) << 2
        of_accesses |= ((access.space >= _SPACES) | (access.kind >= _KINDS)) << 3
        of_accesses |= ((~pattern + 2 * lanes if pattern < 0 else pattern + lanes) > limits.offsets) << 4
        of_accesses |= _lacks_threads(limits, int64(runs[own_run].warp), int64(access.mask)) << 5
        previous, value_bytes = own_run, value_bytes + lanes * access.size
    totals[0], totals[1], totals[2], totals[3] = of_runs, of_accesses, length, value_bytes


def check_chunk(chunk: Chunk, launch: Launch, length: int) -> None:
    """`length` is the number of warp instructions that it should hold."""
    from tracestudio import standalone  # which imports LLVM

    runs, dumps, totals = chunk.runs, chunk.register_values, np.zeros(4, np.int64)
    last_lanes = (1 << (math.prod(launch.block) - 1) % LANES + 1) - 1
    counts = min(launch.warps, 1 << 32), launch.warps_per_block, last_lanes, len(launch.code.instructions)
    standalone.call(_check_rows, runs, chunk.accesses, np.array([(*counts, len(chunk.offsets))], _LIMITS), totals)
    of_runs, of_accesses, found_length, value_bytes = totals.tolist()
    for faults, causes in (of_runs, _RUN_FAULTS), (of_accesses, _ACCESS_FAULTS):
        require(not faults, causes[(faults & -faults).bit_length() - 1])
    require(len(runs) and found_length == length, "a chunk's length differs from the index")
    if chunk.memory_values is not None:
        require(len(chunk.memory_values) == value_bytes, "a chunk's values do not match its accesses")
    for extra, column in (Extra.MEMORY_VALUES, chunk.memory_values), (Extra.REGISTER_VALUES, dumps):
        require(extra not in launch.extras or column is not None, "a chunk lacks the values that its launch has")
    if dumps is not None:
        code = launch.code
        limits = {"run": len(runs), "instruction": len(code.instructions), "register": len(code.registers)}
        require(all(_below(dumps[name], limit) for name, limit in limits.items()), "a register value has no place")
