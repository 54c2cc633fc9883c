"""Block barriers, and the exits that can open them."""

from typing import Any

from tracestudio.engine.layout import BARRIERS, BarrierMode, PathState, Place
from tracestudio.engine.native.paths import drop_empty, merge_alike
from tracestudio.engine.native.pointers import (
    barrier_of,
    block_at,
    cluster_at,
    count_lanes,
    first_lane,
    inlined,
    native,
    operand_at,
    path_of,
    read32,
    step_at,
    write32,
)
from tracestudio.engine.native.state import lane_value, nth_warp, top_path
from tracestudio.trace.columns import LANES, RunFlag

_ARRIVED, _OPENED, _ENDED = int(RunFlag.WARP_ARRIVED), int(RunFlag.BARRIER_OPENED), int(RunFlag.WARP_ENDED)
_NUMBER, _THREADS, _VOTE, _RESULT = range(4)  # a barrier's operands


@native
def _write_reduction(machine: Any, warp: Any, path: Any, barrier: Any) -> None:
    step = step_at(machine.steps, path.pc - 1)
    at = warp.registers + operand_at(machine.operands, step.list_start + _RESULT).value
    if step.mode == BarrierMode.POPC:
        for lane in range(LANES):
            if path.mask >> lane & 1:
                write32(at + 4 * lane, barrier.votes)
    elif step.mode > BarrierMode.POPC:
        holds = barrier.votes == barrier.voters if step.mode == BarrierMode.AND else barrier.votes > 0
        write32(at, read32(at) & ~path.mask | (path.mask if holds else 0))


@inlined
def _release(machine: Any, warp: Any, barrier: Any) -> None:
    warp.waiting, warp.at_barrier = 0, 0
    if warp.path_count > 1:
        merge_alike(warp, PathState.AT_BARRIER.value)
    for index in range(warp.path_count):
        path = path_of(warp, index)
        if path.state == PathState.AT_BARRIER:
            path.state = PathState.READY.value
            if barrier.voters:
                _write_reduction(machine, warp, path, barrier)


@inlined
def _open_if_complete(machine: Any, block: Any, number: int) -> None:
    barrier = barrier_of(block, number)
    if barrier.waiting == block.live_warps or 0 < barrier.expected <= barrier.arrived * LANES:
        _open(machine, block, barrier, number)


@native
def _open(machine: Any, block: Any, barrier: Any, number: int) -> None:
    for index in range(machine.warps_per_block):
        warp = nth_warp(machine, block, index)
        if warp.waiting and warp.barrier == number:
            _release(machine, warp, barrier)
    block.waiting_warps -= barrier.waiting
    barrier.arrived, barrier.waiting, barrier.votes, barrier.voters = 0, 0, 0, 0
    machine.flags |= _OPENED


@inlined
def _count_warp_in(machine: Any, warp: Any, block: Any) -> None:
    barrier = barrier_of(block, warp.barrier)
    barrier.arrived += 1
    machine.flags |= _ARRIVED
    if warp.barrier_mode == BarrierMode.ARRIVE:
        _release(machine, warp, barrier)
    else:
        warp.waiting = 1
        barrier.waiting += 1
        block.waiting_warps += 1
    _open_if_complete(machine, block, warp.barrier)


@inlined
def arrive(machine: Any, warp: Any, step: Any) -> None:
    """The running path, whose pc is already past the instruction, reaches a barrier."""
    path, block = top_path(warp), block_at(warp.block, 0)
    lane = first_lane(path.mask)
    warp.barrier = lane_value(warp, operand_at(machine.operands, step.list_start + _NUMBER), lane) % BARRIERS
    barrier = barrier_of(block, warp.barrier)
    barrier.expected = lane_value(warp, operand_at(machine.operands, step.list_start + _THREADS), lane)
    machine.detail = warp.barrier | barrier.expected << 8
    if step.mode >= BarrierMode.POPC:
        vote = operand_at(machine.operands, step.list_start + _VOTE)
        votes = -vote.value if vote.place == Place.CONSTANT else read32(warp.registers + vote.value)
        barrier.votes += count_lanes((votes ^ vote.flip) & path.mask)
        barrier.voters += count_lanes(path.mask)
    path.state, warp.barrier_mode = PathState.AT_BARRIER.value, step.mode
    warp.at_barrier |= path.mask
    if warp.at_barrier == warp.alive:
        _count_warp_in(machine, warp, block)


@native
def exit_lanes(machine: Any, warp: Any, lanes: int) -> None:
    block = block_at(warp.block, 0)
    warp.alive &= ~lanes
    if warp.alive:
        for index in range(warp.path_count):
            path_of(warp, index).mask &= ~lanes
        drop_empty(warp)
        if warp.at_barrier == warp.alive:
            machine.detail = warp.barrier | barrier_of(block, warp.barrier).expected << 8
            _count_warp_in(machine, warp, block)
        return
    warp.path_count = 0
    machine.flags |= _ENDED
    block.live_warps -= 1
    cluster_at(block.cluster, 0).live_warps -= 1
    if block.waiting_warps:
        for number in range(BARRIERS):
            if barrier_of(block, number).waiting:
                _open_if_complete(machine, block, number)
