"""Thread block clusters: addresses in other blocks' shared memory, and the cluster's barrier."""

from tracestudio.engine import layout
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.lanes import lowest_lane
from tracestudio.engine.codegen.value import Value, constant, minimum, pack, select, split
from tracestudio.engine.codegen.warp import Warp, offset_of
from tracestudio.engine.definition import instruction
from tracestudio.ptx.types import PRED, U32, U64
from tracestudio.trace.columns import RANK_SHIFT, WINDOW_BYTES

_RANK_BITS = WINDOW_BYTES - (1 << RANK_SHIFT)
_CHOICES = {"space": ("shared::cluster",), "type": ("u32", "u64")}


def in_block(warp: Warp, address: Value, rank: Value) -> Value:
    """A shared or generic address, moved to the block of that rank."""
    own = rank == warp.get("block", "rank").to(U32)
    return address & ~_RANK_BITS | select(own, 0, rank + 1 << RANK_SHIFT).to(address.type)


@instruction("mapa{.space}.{type} d, a, rank:u32", **_CHOICES)
def mapa(warp: Warp, a: Value, rank: Value) -> Value:
    """A rank past the cluster gives an address that faults when it is used."""
    return in_block(warp, a, minimum(rank, (_RANK_BITS >> RANK_SHIFT) - 1))


@instruction("getctarank{.space}.{type} d:u32, a", **_CHOICES)
def getctarank(warp: Warp, a: Value) -> Value:
    tag = (a.to(U32) & _RANK_BITS) >> RANK_SHIFT
    return select(tag == 0, warp.get("block", "rank").to(U32), tag - 1)


# A warp's `phase` counts each lane's arrivals modulo 4, as a mask of low bits and a mask of high bits.
def _lanes_at(phase: Value, count: Value) -> Value:
    low, high = split(phase, U32)
    return (low ^ (count & 1) - 1) & (high ^ (count >> 1 & 1) - 1)


@instruction("barrier.cluster.arrive{.order}{.aligned}", order=("release", "relaxed"))
def arrive(warp: Warp) -> None:
    low, high = split(warp.get("warp", "phase"), U32)
    warp.set("warp", "phase", pack([low ^ warp.mask, high ^ low & warp.mask], U64))


@instruction("barrier.cluster.wait{.acquire}{.aligned}")
def wait(warp: Warp) -> None:
    """Wait until no living thread of the cluster is an arrival behind. `generation` remembers that none is."""
    ir, lane = warp.ir, lowest_lane(warp.mask)
    low, high = split(warp.get("warp", "phase"), U32)
    count = low >> lane & 1 | (high >> lane & 1) << 1
    behind = warp.variable(constant(PRED, 0), varying=False)
    with warp.when(warp.get("cluster", "generation").to(U32) != count):
        first_block = ir.load("ptr", warp.pointer("cluster", "first_block"))
        first_warp = ir.load("ptr", first_block, offset_of(layout.BLOCK, "first_warp"))
        warps = warp.get("machine", "cluster_blocks") * warp.get("machine", "warps_per_block")
        with warp.loop(warps, lambda rest: (rest != 0) & ~behind.get(), lambda rest: rest - 1) as rest:
            other = ir.at(first_warp, ((rest - 1) * warp.get("machine", "warp_stride")).ref)
            phase, alive = (
                Value(U64, ir.load("i64", other, offset_of(layout.WARP, name)), Shape()) for name in ("phase", "alive")
            )
            behind.set(_lanes_at(phase, count - 1) & alive.to(U32) != 0)
    warp.retry(behind.get())
    warp.set("cluster", "generation", count)
