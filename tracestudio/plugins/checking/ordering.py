"""Which accesses happen before which, by barriers, warp syncs, and fences with atomics.

Each block has a clock that ticks at these events, and an access is stamped with the block's time. Within a block the
order is exact: vector clocks among its warps, and among a warp's lanes. Between blocks it is a Lamport clock: a fence
takes a time later than all earlier fences, an atomic leaves that time at its address, and whoever reads it there knows
all that was published until then. This can miss a race, but it never invents one.
"""

from typing import Any

import numpy as np

from tracestudio.jit import compiled, inlined
from tracestudio.plugins.checking.roles import Role
from tracestudio.trace.columns import LANES

MAX_WARPS = 64
BARRIERS = 16
LANE_BITS = 5
_ARRIVES_ONLY = int(Role.ARRIVES_ONLY)
_IN_BLOCK, _ANYWHERE = range(2)  # a fence's scopes
_OWN, _WARPS, _BLOCKS = range(3)  # whose accesses a thread's fence covers

# A stamp is the bits: block, time, the warp's place, lane, site, and whether the access is atomic.
LAUNCH = np.dtype(
    [
        (name, "i8")
        for name in (
            *("warps_per_block", "lane_shift", "place_shift", "time_shift", "block_shift", "last_time"),
            *("thread_bits", "warp_bits", "last_lanes", "shared_bytes", "local_bytes", "pages_a_step"),
            *("fence_clock", "publishes", "out_of_time"),
        )
    ]
)
BLOCK = np.dtype(
    [
        *[(name, "i8") for name in ("number", "live_warps", "ended", "clock", "settled", "acquired")],
        ("fenced", "i8", 2),  # by scope: the latest fence of any thread
        ("gathered", "i8", 2),  # the same, as of the last barrier
        ("learnt", "i8"),  # the most that any thread has acquired
        ("named", "i8"),  # a mask of the barriers that count threads, whose `arrivals` are in use
        ("waiting", "i8", BARRIERS),  # masks of warps
        ("first_arrival", "i8", (BARRIERS, 2)),  # its instruction + 1, and its thread
        ("arrivals", "i4", (BARRIERS, MAX_WARPS)),
    ]
)
WARP = np.dtype(
    [
        *[(name, "i8") for name in ("alive", "met", "synced", "used")],  # `used`: the arrays below are not all zero
        ("known", "i4", MAX_WARPS),  # accesses of each warp before this time are ordered before this warp's
        ("lanes", "i4", (LANES, LANES)),  # the same between lanes
        ("acquired", "i4", LANES),
        ("fenced", "i4", (LANES, 2, 3)),
    ]
)
# By scope, the time before which accesses are published: those of `lanes`, of the whole warp, and of the whole block.
PUBLISHED = np.dtype([("until", "i4", (2, 3)), ("lanes", "u4")])


@inlined
def tick(launch: Any, block: Any) -> int:
    launch.out_of_time |= block.clock >= launch.last_time
    block.clock = min(block.clock + 1, launch.last_time)
    return block.clock


@inlined
def start_block(launch: Any, block: Any, number: int) -> None:
    block.number, block.live_warps, block.ended, block.clock = number, launch.warps_per_block, 0, launch.fence_clock
    block.settled, block.acquired, block.learnt = 0, 0, 0
    for scope in range(2):
        block.fenced[scope], block.gathered[scope] = 0, 0
    for barrier in range(BARRIERS):
        block.waiting[barrier], block.first_arrival[barrier, 0] = 0, 0
    if block.named:
        block.arrivals[:], block.named = 0, 0


@inlined
def start_warp(warp: Any, alive: int) -> None:
    warp.alive, warp.met, warp.synced = alive, 0, 0
    if warp.used:
        warp.known[:], warp.lanes[:], warp.acquired[:], warp.fenced[:], warp.used = 0, 0, 0, 0, 0


@compiled
def meet(launch: Any, block: Any, warp: Any, members: int, orders_memory: bool) -> None:
    """The lanes of `members` wait for each other."""
    now, members = tick(launch, block), members & warp.alive
    warp.met = now
    if launch.publishes and warp.used:
        most = 0
        for lane in range(LANES):
            most = max(most, warp.acquired[lane] * (members >> lane & 1))
        for lane in range(LANES):
            warp.acquired[lane] = max(warp.acquired[lane], most * (members >> lane & 1))
    if orders_memory and members == warp.alive:
        warp.synced = now
    elif orders_memory:
        warp.used = 1
        for other in range(LANES):
            most = now if members >> other & 1 else 0
            for lane in range(LANES):
                most = max(most, warp.lanes[other, lane] * (members >> lane & 1))
            for lane in range(LANES):
                warp.lanes[other, lane] = max(warp.lanes[other, lane], most * (members >> lane & 1))


@compiled
def fence(launch: Any, block: Any, warp: Any, lanes: int, block_scope: bool) -> None:
    block.clock = max(block.clock, launch.fence_clock)
    launch.fence_clock = now = tick(launch, block)
    warp.used, in_block = 1, block.settled
    for place in range(launch.warps_per_block):
        in_block = max(in_block, warp.known[place])
    for scope in range(1 if block_scope else 2):
        block.fenced[scope] = now
        for lane in range(LANES):
            if lanes >> lane & 1:
                in_warp = warp.synced
                for other in range(LANES if warp.lanes[lane, lane] else 0):
                    in_warp = max(in_warp, warp.lanes[other, lane])
                fenced = warp.fenced[lane, scope]
                fenced[_OWN], fenced[_WARPS], fenced[_BLOCKS] = now, in_warp, in_block


@compiled
def release(block: Any, warp: Any, lane: int, own: Any, first: Any) -> int:
    """Publish what a lane has fenced, and return the time to leave. `own` is its warp's, `first` its block's record."""
    latest = max(block.acquired, warp.acquired[lane])
    for scope in range(2):
        fenced = warp.fenced[lane, scope]
        own.until[scope, _OWN] = max(own.until[scope, _OWN], fenced[_OWN])
        own.until[scope, _WARPS] = max(own.until[scope, _WARPS], fenced[_WARPS])
        own.lanes |= (fenced[_OWN] > 0) << lane
        first.until[scope, _BLOCKS] = max(first.until[scope, _BLOCKS], fenced[_BLOCKS], block.gathered[scope])
        latest = max(latest, fenced[_OWN], block.gathered[scope])
        for other in range(LANES if max(warp.synced, warp.lanes[lane, lane]) else 0):
            theirs = warp.fenced[other, scope, _OWN]
            if theirs < max(warp.synced, warp.lanes[other, lane]):  # that lane fenced, then synced with this one
                own.until[scope, _WARPS], latest = max(own.until[scope, _WARPS], theirs), max(latest, theirs)
    return latest


@compiled
def acquire(block: Any, warp: Any, lane: int, time: int) -> None:
    if time > warp.acquired[lane]:
        warp.acquired[lane], warp.used = time, 1
        block.learnt, block.clock = max(block.learnt, time), max(block.clock, time)


@inlined
def arrive(launch: Any, block: Any, warp: Any, place: int, barrier: int, counted: bool, role: int) -> None:
    """All of a warp's lanes have reached a block barrier. `counted`: the barrier is for a number of threads."""
    warp.synced = warp.met = now = tick(launch, block)
    if not role & _ARRIVES_ONLY:
        block.waiting[barrier] |= 1 << place
    if counted:
        block.named |= 1 << barrier
        for other in range(launch.warps_per_block):
            block.arrivals[barrier, other] = max(block.arrivals[barrier, other], warp.known[other])
        block.arrivals[barrier, place] = now


@inlined
def open_barriers(launch: Any, block: Any, warps: Any, first_warp: int, number: int) -> None:
    """Let the warps at a barrier go on. After an exit, `number` is -1, and the barrier is the one that all wait at."""
    everyone = -1 if launch.warps_per_block == MAX_WARPS else (1 << launch.warps_per_block) - 1
    for barrier in range(BARRIERS):
        waiting = block.waiting[barrier]
        if barrier != number and not (waiting and waiting | block.ended == everyone):
            continue
        complete = waiting == everyone or not block.named >> barrier & 1
        now = tick(launch, block)
        block.settled = now if complete else block.settled
        block.acquired = block.learnt
        block.gathered[0], block.gathered[1] = block.fenced[0], block.fenced[1]
        for place in range(0 if complete else launch.warps_per_block):
            if waiting >> place & 1:
                warp = warps[first_warp + place]
                warp.used = 1
                for other in range(launch.warps_per_block):
                    warp.known[other] = max(warp.known[other], block.arrivals[barrier, other])
        if block.named >> barrier & 1:
            block.arrivals[barrier], block.named = 0, block.named & ~(1 << barrier)
        block.waiting[barrier], block.first_arrival[barrier, 0] = 0, 0


@inlined
def stamp_parts(launch: Any, stamp: int) -> tuple[int, int, int, int]:
    """The block, the warp's place, the lane and the time."""
    time = stamp >> launch.time_shift & (1 << launch.block_shift - launch.time_shift) - 1
    place = stamp >> launch.place_shift & (1 << launch.time_shift - launch.place_shift) - 1
    return stamp >> launch.block_shift, place, stamp >> launch.lane_shift & LANES - 1, time


@inlined
def ordered_in_block(launch: Any, block: Any, warp: Any, earlier: int, stamp: int, was_load: bool) -> bool:
    their_block, their_place, their_lane, time = stamp_parts(launch, earlier)
    _, place, lane, _ = stamp_parts(launch, stamp)
    if their_block != block.number:
        return False
    if their_place != place:
        return time < max(block.settled, warp.known[their_place])
    return their_lane == lane or time < max(
        block.settled, warp.synced, warp.lanes[their_lane, lane], warp.met * was_load
    )


@compiled
def ordered_by_fences(launch: Any, block: Any, warp: Any, published: Any, earlier: int, lane: int) -> bool:
    their_block, their_place, their_lane, time = stamp_parts(launch, earlier)
    if time >= max(block.acquired, warp.acquired[lane]):
        return False
    first, scope = their_block * launch.warps_per_block, _IN_BLOCK if their_block == block.number else _ANYWHERE
    theirs = published[first + their_place]
    own = theirs.until[scope, _OWN] * (theirs.lanes >> their_lane & 1)
    return time < max(own, theirs.until[scope, _WARPS], published[first].until[scope, _BLOCKS])
