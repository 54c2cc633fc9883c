"""Instructions that the lanes of a warp execute together."""

from __future__ import annotations

from tracestudio.engine.codegen.lanes import ballot, shuffle
from tracestudio.engine.codegen.value import Value, select
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction
from tracestudio.ptx.types import S32, U32

_SHUFFLES = ("up", "down", "bfly", "idx")


@instruction("shfl.sync.{mode}.{type} d|p:pred, a, b, c, members", mode=_SHUFFLES, type=("b32",))
@instruction("shfl.{mode}.{type} d|p:pred, a, b, c", mode=_SHUFFLES, type=("b32",))
def shfl(warp: Warp, a: Value, b: Value, c: Value, mode: str, members: Value | None = None) -> tuple[Value, Value]:
    _, (a,) = warp.meet(warp.mask if members is None else members, a)
    lane, step, segment = warp.lane.view(S32), b.view(S32) & 31, c.view(S32) >> 8 & 31
    first = lane & segment
    bound = first | c.view(S32) & 31 & ~segment
    source = {"up": lane - step, "down": lane + step, "bfly": lane ^ step, "idx": first | step & ~segment}[mode]
    valid = source >= bound if mode == "up" else source <= bound
    return shuffle(a, select(valid, source, lane)), valid


@instruction(
    "vote.sync.{mode}.{type} d, a:pred, members:b32", mode=("all", "any", "uni", "ballot"), type=("pred", "b32")
)
@instruction("vote.{mode}.{type} d, a:pred", mode=("all", "any", "uni", "ballot"), type=("pred", "b32"))
def vote(warp: Warp, a: Value, mode: str, members: Value | None = None) -> Value:
    voters, (votes,) = warp.meet(warp.mask if members is None else members, a.to(U32))
    ayes = ballot(votes != 0) & voters
    return {"ballot": ayes, "all": ayes == voters, "any": ayes != 0, "uni": (ayes == voters) | (ayes == 0)}[mode]


@instruction("bar.warp.sync members:b32")
def warp_barrier(warp: Warp, members: Value) -> None:
    warp.meet(members)


@instruction("activemask.b32 d:b32")
def activemask(warp: Warp) -> Value:
    return warp.mask
