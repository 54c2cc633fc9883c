"""Instructions that the lanes of a warp execute together."""

from typing import Any

from tracestudio.engine.codegen.lanes import (
    ballot,
    lanes_of,
    lowest_lane,
    permute,
    read_element,
    reduce,
    shuffle,
    spill,
)
from tracestudio.engine.codegen.value import Value, constant, select
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction, require
from tracestudio.ptx.types import PRED, S32, U32, Type
from tracestudio.trace.columns import LANES

_SHUFFLES = ("up", "down", "bfly", "idx")


def _source(mode: str, lane: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """The lane that a shuffle reads, and whether it is in range. For Values and for ints."""
    step, segment = b & 31, c >> 8 & 31
    first = lane & segment
    bound = first | c & 31 & ~segment
    source = {"up": lane - step, "down": lane + step, "bfly": lane ^ step, "idx": first | step & ~segment}[mode]
    return source, source >= bound if mode == "up" else source <= bound


@instruction("shfl.sync.{mode}.{type} d|p:pred, a, b, c, members", mode=_SHUFFLES, type=("b32",))
@instruction("shfl.{mode}.{type} d|p:pred, a, b, c", mode=_SHUFFLES, type=("b32",))
def shfl(warp: Warp, a: Value, b: Value, c: Value, mode: str, members: Value | None = None) -> tuple[Value, Value]:
    _, (a,) = warp.meet(warp.mask if members is None else members, a)
    source, valid = _source(mode, warp.lane.view(S32), b.view(S32), c.view(S32))
    if b.known is None or c.known is None:
        return shuffle(a, select(valid, source, warp.lane)), valid
    sources = [_source(mode, lane, b.known, c.known) for lane in range(LANES)]
    return permute(a, lambda lane: sources[lane][0] if sources[lane][1] else lane), valid


@instruction(
    "vote.sync.{mode}.{type} d, a:pred, members:b32", mode=("all", "any", "uni", "ballot"), type=("pred", "b32")
)
@instruction("vote.{mode}.{type} d, a:pred", mode=("all", "any", "uni", "ballot"), type=("pred", "b32"))
def vote(warp: Warp, a: Value, mode: str, type: Type, members: Value | None = None) -> Value:
    require((mode == "ballot") != (type is PRED), f".{mode} does not go with .{type}")
    voters, (votes,) = warp.meet(warp.mask if members is None else members, a.to(U32))
    ayes = ballot(votes != 0) & voters
    return {"ballot": ayes, "all": ayes == voters, "any": ayes != 0, "uni": (ayes == voters) | (ayes == 0)}[mode]


@instruction("bar.warp.sync members:b32")
def warp_barrier(warp: Warp, members: Value) -> None:
    warp.meet(members)


@instruction("activemask.b32 d:b32")
def activemask(warp: Warp) -> Value:
    return warp.mask


@instruction("match.{mode}.sync.{type} d:b32, a, members:b32", mode=("any",), type=("b32", "b64"))
@instruction("match.{mode}.sync.{type} d:b32|p:pred, a, members:b32", mode=("all",), type=("b32", "b64"))
def match(warp: Warp, a: Value, members: Value, mode: str) -> Value | tuple[Value, Value]:
    partners, (a,) = warp.meet(members, a)
    values, alike = spill([a]), warp.variable(constant(U32, 0))
    with warp.each_lane() as lane:
        alike.set_lane(lane, ballot(a == read_element(values, a.type, lane)))
    same = alike.get() & partners
    return same if mode == "any" else (select(same == partners, partners, 0), same == partners)


@instruction("redux.sync.{operation}.{type} d, a, members:b32", operation=("add", "min", "max"), type=("u32", "s32"))
@instruction("redux.sync.{operation}.{type} d, a, members:b32", operation=("and", "or", "xor"), type=("b32",))
def redux(warp: Warp, a: Value, members: Value, operation: str) -> Value:
    partners, (a,) = warp.meet(members, a)
    neutral = {"min": a.type.maximum, "max": a.type.minimum, "and": -1}.get(operation, 0)
    name = a.type.kind + operation if operation in ("min", "max") else operation
    if partners.is_uniform:
        return reduce(name, select(lanes_of(partners), a, neutral))
    result = warp.variable(a)
    with warp.each_lane() as lane:
        result.set_lane(lane, reduce(name, select(lanes_of(shuffle(partners, lane)), a, neutral)))
    return result.get()


@instruction("elect.sync d:b32|p:pred, members:b32")
def elect(warp: Warp, members: Value) -> tuple[Value, Value]:
    leader = lowest_lane(warp.meet(members)[0])
    return leader, leader == warp.lane
