"""Admit blocks and give their warps turns.

One cluster (a block, for most kernels) runs to its end before the next begins. Others are admitted only while all its
warps spin, which is how blocks that wait for each other make progress.
"""

from typing import Any

from tracestudio.engine.layout import BARRIER, BARRIERS, BLOCK, CLUSTER, WARP, Status
from tracestudio.engine.native.paths import push
from tracestudio.engine.native.pointers import (
    barrier_of,
    block_at,
    cluster_at,
    fill,
    inlined,
    machine_at,
    native,
    operand_at,
    read64,
    warp_at,
    word,
    write64,
)
from tracestudio.engine.native.state import nth_warp
from tracestudio.engine.native.warps import run_warp
from tracestudio.trace.columns import FULL_MASK, LANES

_BARRIER_BYTES = BARRIERS * BARRIER.itemsize
_CLUSTER_BYTES, _BLOCK_BYTES, _WARP_BYTES = (-(-each.itemsize // 64) * 64 for each in (CLUSTER, BLOCK, WARP))
_BUSY_ROUNDS = 256  # rounds with some spinning after which a cluster gives way, even if it also works
_IDLE_TURNS_PER_WARP = 16


@inlined
def _start_warp(machine: Any, block: Any, place: int) -> None:
    warp = nth_warp(machine, block, place)
    warp.machine, warp.block, warp.place = word(machine), word(block), place
    warp.registers, warp.number = word(warp) + _WARP_BYTES, block.index * machine.warps_per_block + place
    warp.local = word(warp) + machine.warp_stride - LANES * machine.local_bytes
    warp.tid = machine.tids + place * 3 * LANES * 4
    warp.alive = machine.last_warp_mask if place == machine.warps_per_block - 1 else FULL_MASK
    warp.path_count, warp.waiting, warp.at_barrier, warp.carry, warp.phase = 0, 0, 0, 0, 0
    warp.irregular, warp.polls = machine.irregular, 0
    push(warp, word(0), warp.alive, word(0))
    for index in range(machine.cleared, machine.cleared + machine.cleared_count):
        register = operand_at(machine.operands, index)
        fill(warp.registers + register.value, 0, LANES * register.size or 4)
    if machine.local_bytes:
        for lane in range(LANES):
            warp.frame[lane], warp.stack_top[lane] = 0, machine.frame_bytes
            fill(warp.local + lane * machine.local_bytes, 0, machine.frame_bytes)


@native
def _start_cluster(machine: Any, cluster: Any) -> None:
    cluster.index, cluster.first_block = machine.next_cluster, word(cluster) + _CLUSTER_BYTES
    cluster.live_warps = machine.cluster_blocks * machine.warps_per_block
    cluster.stalls, cluster.arrived, cluster.generation = 0, 0, 0
    machine.next_cluster += 1
    size, grid = machine.cluster, machine.grid
    across, down = grid[0] // size[0], grid[1] // size[1]
    first_warp = cluster.first_block + machine.cluster_blocks * machine.block_stride
    for rank in range(machine.cluster_blocks):
        block = block_at(cluster.first_block + rank * machine.block_stride, 0)
        block.x = cluster.index % across * size[0] + rank % size[0]
        block.y = cluster.index // across % down * size[1] + rank // size[0] % size[1]
        block.z = cluster.index // (across * down) * size[2] + rank // (size[0] * size[1])
        block.index = block.x + grid[0] * (block.y + grid[1] * block.z)
        block.rank, block.cluster, block.shared = rank, word(cluster), word(block) + _BLOCK_BYTES
        block.first_warp = first_warp + rank * machine.warps_per_block * machine.warp_stride
        block.live_warps, block.waiting_warps = machine.warps_per_block, 0
        if machine.uses_barriers:
            fill(barrier_of(block, 0), 0, _BARRIER_BYTES)
        fill(block.shared, 0, machine.shared_bytes)
        for place in range(machine.warps_per_block):
            _start_warp(machine, block, place)


@inlined
def _play_round(machine: Any, cluster: Any) -> int:
    """Give each warp of the cluster a turn, going on where Python interrupted the round."""
    first_block = block_at(cluster.first_block, 0)
    while machine.turn < machine.cluster_blocks * machine.warps_per_block:
        warp = nth_warp(machine, first_block, machine.turn)
        if warp.alive and not warp.waiting:
            if not machine.in_turn:
                machine.in_turn, machine.turn_start, machine.spin_length, machine.spin_changes = 1, machine.clock, 0, 0
            status = run_warp(machine, warp)
            if status != Status.OK and status != Status.YIELD:
                return status
            executed = machine.clock - machine.turn_start
            only_spun = status == Status.YIELD and executed <= machine.spin_length
            machine.spun |= status == Status.YIELD
            machine.moved |= executed > 0 and not only_spun
            if executed > 0 or only_spun:
                machine.idle_turns = machine.idle_turns + 1 if only_spun and not machine.spin_changes else 0
        machine.turn += 1
        machine.in_turn = 0
    return Status.OK.value


@native
def advance(address: int) -> int:
    """Run until the launch is done or Python is needed."""
    machine = machine_at(address, 0)
    if machine.focus:
        return run_warp(machine, warp_at(machine.focus, 0))
    while True:
        more = machine.next_cluster < machine.cluster_count and machine.resident < machine.max_resident
        if more and (machine.admit or machine.resident == 0):
            if machine.resident == machine.slot_count:
                return Status.NEED_SLOT.value
            machine.current, machine.admit, machine.idle_turns = machine.resident, 0, 0
            machine.resident += 1
            _start_cluster(machine, cluster_at(read64(machine.slots + 8 * machine.current), 0))
        if machine.resident == 0:
            return Status.DONE.value
        cluster = cluster_at(read64(machine.slots + 8 * machine.current), 0)
        status = _play_round(machine, cluster)
        if status != Status.OK:
            return status
        moved, spun = machine.moved, machine.spun
        machine.turn, machine.moved, machine.spun, machine.admit = 0, 0, 0, 0
        cluster.stalls += spun
        if cluster.live_warps == 0:
            machine.resident -= 1
            for slot in range(machine.current, machine.resident):
                write64(machine.slots + 8 * slot, read64(machine.slots + 8 * slot + 8))
            write64(machine.slots + 8 * machine.resident, cluster)
            machine.current, machine.idle_turns = 0, 0
        elif not moved or cluster.stalls > _BUSY_ROUNDS:
            warps = machine.resident * machine.cluster_blocks * machine.warps_per_block
            if not spun or (machine.idle_turns > _IDLE_TURNS_PER_WARP * warps and not more):
                return Status.DEADLOCK.value
            cluster.stalls, machine.admit = 0, 1
            machine.current = (machine.current + 1) % machine.resident
