"""How one warp issues one run, in order, and what that asks of the GPU. `sums` is a segment of its block's profile.

Each register holds the cycle at which it is ready and, in its low bits, the instruction that made it, so that one `max`
finds both how long a warp waits and what for.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import inlined, int64, uint64
from tracestudio.plugins.models import profile as column
from tracestudio.plugins.models.profile import STALLS
from tracestudio.plugins.models.program import COPIES, COPY_GROUPS
from tracestudio.trace.columns import AccessKind, RunFlag, Space
from tracestudio.trace.launch import Launch

_CAUSE_BITS = 22
_CAUSE = (1 << _CAUSE_BITS) - 1
_SPLIT = int(RunFlag.SPLIT)
_SHARED, _CONST, _LOAD, _STORE = int(Space.SHARED), int(Space.CONST), int(AccessKind.LOAD), int(AccessKind.STORE)

# Cycles that an H100 takes beyond those in `Device`, for each further wavefront, warp of a block, or DRAM access.
_CYCLES_PER_WAVEFRONT, _BARRIER_CYCLES_PER_WARP, _START_CYCLES_PER_WARP = 2, 2, 7
_SPLIT_SLOTS = 4  # issue slots for splitting a warp and joining it again
_SLOWEST_OF_SEVERAL = 0.07  # of the DRAM latency, for each doubling of the lines that a warp waits for
_WRITE_REQUESTS, _ATOMIC_REQUESTS = 2.0, 1.5  # what a store and an atomic take of L2, against a load

# An instruction's issue, for looking at one block closely.
ISSUE = np.dtype([("cycle", "i8"), ("stall", "i8"), ("reason", "i8")])


class Constants(NamedTuple):
    warps_per_block: int
    start_cycles: int
    barrier_cycles: int
    divergence_cycles: int
    shared_latency: int
    l1_latency: int
    l2_latency: int
    dram_latency: int
    # Cycles of a resource for one of each.
    issue: float
    wavefront: float
    port_byte: float
    l2_byte: float
    l2_request: float
    dram_byte: float
    dram_burst: float
    atomic: float
    dispatch: float


def constants_of(launch: Launch) -> Constants:
    device, warps = launch.device, launch.warps_per_block
    return Constants(
        warps,
        device.block_latency + _START_CYCLES_PER_WARP * warps,
        max(device.barrier_latency + _BARRIER_CYCLES_PER_WARP * (warps - 1), 0),
        device.divergence_latency,
        device.shared_latency,
        device.l1_latency,
        device.l2_latency,
        device.dram_latency,
        1 / device.schedulers_per_sm,
        1 / device.l1_wavefronts,
        1 / device.sm_bytes_per_cycle,
        1 / device.l2_bytes_per_cycle,
        1 / device.l2_requests_per_cycle,
        1 / (device.dram_bytes_per_cycle * device.dram_efficiency),
        1 / device.dram_bursts_per_cycle,
        1 / device.atomics_per_cycle,
        1 / device.blocks_per_cycle,
    )


@inlined
def book_access(
    access: Any, outcome: Any, step: Any, is_further: bool, warp: Any, constants: Constants, sums: Any
) -> None:
    """Book an access's demands, and give its instruction the latency of the slowest that it makes this time."""
    on_chip = access.space == _SHARED or access.space == _CONST
    latency = constants.shared_latency if on_chip else constants.l1_latency
    sums.of[column.L1] += outcome.wavefronts * constants.wavefront
    sums.of[column.L1_BYTES] += 32 * outcome.sectors
    if outcome.l2_requests:
        moved, dram = 32.0 * outcome.l2_sectors, outcome.dram_read_bytes + outcome.dram_write_bytes
        weight = _WRITE_REQUESTS if access.kind == _STORE else 1.0 if access.kind == _LOAD else _ATOMIC_REQUESTS
        latency = constants.l2_latency
        if outcome.l2_hits < outcome.l2_sectors:
            warp.misses = outcome.l2_requests + (warp.misses if warp.time == warp.missed_at else 0)
            warp.missed_at = warp.time
            latency = int(constants.dram_latency * (1 + _SLOWEST_OF_SEVERAL * np.log2(warp.misses)))
        sums.of[column.PORT] += max(moved * constants.port_byte, outcome.l2_requests) * weight
        sums.of[column.L2] += max(moved * constants.l2_byte, outcome.l2_requests * constants.l2_request) * weight
        sums.of[column.DRAM] += max(dram * constants.dram_byte, outcome.dram_bursts * constants.dram_burst)
        sums.of[column.ATOMIC] += outcome.serial_atomics * constants.atomic
        sums.of[column.L2_BYTES] += moved
        sums.of[column.DRAM_BYTES] += dram
    if not (on_chip and step.write == COPIES):  # a copy takes the time of its global side
        step.latency = max(latency + _CYCLES_PER_WAVEFRONT * (outcome.wavefronts - 1), step.latency * is_further)
        step.reason = column.ON_SHARED if on_chip else column.ON_GLOBAL
        step.busy = outcome.wavefronts + step.busy * is_further


@inlined
def issue_run(
    head: Any,
    instructions: Any,
    order: NDArray[np.int32],
    lists: NDArray[np.int32],
    warp: Any,
    ready: NDArray[np.int64],
    place: int,
    sums: Any,
    stalls: NDArray[np.int64],
    issues: Any,
    issues_shift: int,
) -> None:
    """If there are `issues`, instruction `pc` fills in the row `pc + issues_shift`."""
    now, issuing, busy_unit = warp.time, 0, len(instructions)
    for position in range(head.order_start, head.order_start + head.order_length):
        pc = uint64(order[uint64(position)])
        step = instructions[pc]
        latest = max(max(ready[place, step.read0], ready[place, step.read1]), ready[place, step.read2])
        if step.unusual:
            for listed in range(step.list_start, step.list_start + step.listed_reads):
                latest = max(latest, ready[place, lists[listed]])
            for group in range(COPY_GROUPS * step.commits, 0, -1):
                ready[place, COPIES + group] = ready[place, COPIES + group - 1]
        wait = reason = 0
        if step.slots:  # else it is no machine instruction, and only passes its operands' times on
            latest = max(latest, ready[place, step.unit])
            wait = max((latest >> _CAUSE_BITS) - now, 0)
            if wait:
                cause = latest & _CAUSE
                reason = column.ON_UNIT if cause == busy_unit else instructions[cause].reason
                stalls[cause] += wait
                sums.of[STALLS + reason] += wait
                now += wait
            ready[place, step.unit] = now + step.busy << _CAUSE_BITS | busy_unit
            latest = now + step.latency << _CAUSE_BITS | int64(pc)
        ready[place, step.write] = latest
        if step.unusual:
            for listed in range(step.listed_writes):
                ready[place, lists[step.list_start + step.listed_reads + listed]] = latest
        if len(issues):
            issue = issues[int64(pc) + issues_shift]
            issue.cycle, issue.stall, warp.last_issue = now, now - warp.last_issue, now + step.slots
            issue.reason = warp.held_by if issue.stall > 2 * wait else reason
        now += step.slots
        issuing += step.slots
    warp.time = now
    sums.of[STALLS + column.ISSUING] += issuing


@inlined
def follow_branch(run: Any, branch: Any, warp: Any, guard: int, constants: Constants, sums: Any) -> int:
    """Hold a warp up after a branch, whose predicate's register holds `guard`. Return the cycles."""
    splits = run.flags & _SPLIT != 0
    wait = max((guard >> _CAUSE_BITS) + branch.guard_cycles - warp.time, 0) + constants.divergence_cycles * splits
    wait += branch.taken_cycles if run.taken else branch.taken_cycles // 2
    sums.of[column.ISSUE] += constants.issue * ((run.taken != 0) + _SPLIT_SLOTS * splits)
    sums.of[STALLS + column.ON_BRANCH] += wait
    warp.time += wait
    return wait
