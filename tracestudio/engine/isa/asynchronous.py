"""Asynchronous copies. Each is complete as soon as it is issued, which is one of the timings that the manual allows."""

from collections.abc import Callable
from dataclasses import replace

from tracestudio.engine.codegen.lanes import shuffle
from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value, constant, minimum, select
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa import atomic, mbarrier
from tracestudio.engine.isa.cluster import in_block
from tracestudio.engine.isa.groups import HALVES, SHARED, check_length
from tracestudio.engine.isa.movement import PREFETCH_SIZES, check_cache_hint
from tracestudio.engine.layout import Fault
from tracestudio.ptx.types import PRED, U8, U32, Type
from tracestudio.trace.columns import LANES

_BULK_UNIT = 16
_COMPLETION = "mbarrier::complete_tx::bytes"


@instruction(
    "cp.async.{cache}.{space}.global{.L2::cache_hint}{.prefetch} [to], [source]:global, #size, limit:any?, policy:b64?",
    cache=("ca", "cg"),
    space=SHARED[:2],
    prefetch=PREFETCH_SIZES,
)
def copy(
    warp: Warp, memory: Memory, to: Address, source: Address, size: int, limit: Value | None, cache: str,
    L2_cache_hint: bool, policy: Value | None,
) -> None:  # fmt: skip
    """`limit` is the number of bytes to read, or a predicate for none. Zeros stand for the rest."""
    require(size in ((16,) if cache == "cg" else (4, 8, 16)), f".{cache} cannot copy {size} bytes")
    if limit is None or (L2_cache_hint and policy is None):
        memory.store(to, memory.load(source, U32, size // 4))
        return
    length = select(limit, 0, constant(U32, size)) if limit.type is PRED else limit.to(U32)
    warp.fault(Fault.BAD_OPERAND, length > size, length)
    words = [warp.variable(constant(U32, 0)) for _ in range(size // 4)]
    with warp.when(length == size, likely=True):
        for word, value in zip(words, memory.load(source, U32, size // 4), strict=True):
            word.set(select(warp.active, value, 0))
    with (
        warp.loop(constant(U32, 0), lambda index: (index < length) & (length < size), lambda index: index + 1) as index,
        warp.when((index < length) & (length < size)),
    ):
        byte = select(warp.active, memory.load(source + index, U8)[0].to(U32), 0)
        for place, word in enumerate(words):
            word.set(word.get() | byte << (index - 4 * place) * 8)
    memory.store(to, [word.get() for word in words])


@instruction("cp.async.commit_group")
@instruction("cp.async.wait_group #_pending")
@instruction("cp.async.wait_all")
@instruction("cp.async.bulk.commit_group")
@instruction("cp.async.bulk.wait_group{.read} #_pending")
@instruction("cp.async.bulk.prefetch.L2.global{.L2::cache_hint} [_a]:global, _size:u32, _policy:b64?")
def nothing_pending() -> None:
    pass


@instruction("cp.async.mbarrier.arrive{.noinc}{.space}.b64 [a]", space=SHARED[:2])
def arrive_after_copies(memory: Memory, a: Address, noinc: bool) -> None:
    """Without .noinc the arrival only makes up for the count that it adds."""
    mbarrier.signal(memory, a, int(noinc))


def _in_bulk(warp: Warp, to: Address, source: Address, size: Value, move: Callable[[Address, Address], object]) -> None:
    """Each active lane's copy, dealt out to all 32 lanes in pieces of 16 bytes."""
    warp.fault(Fault.BAD_OPERAND, size % _BULK_UNIT != 0, size)
    with warp.each_lane() as lane:
        target, origin = (replace(each, base=shuffle(each.base, lane)) for each in (to, source))
        total, issuer = shuffle(size, lane), warp.mask
        with warp.loop(total, lambda rest: rest != 0, lambda rest: rest - minimum(rest, LANES * _BULK_UNIT)) as rest:
            warp.mask = ~(constant(U32, -1) << rest // _BULK_UNIT)
            offset = total - rest + warp.lane * _BULK_UNIT
            move(target + offset, origin + offset)
            warp.mask = issuer


_TO_SHARED = "[to]:shared, [source]:origin, size:u32, [barrier]:shared"
_TO_GLOBAL = "[to]:global, [source]:shared, size:u32"


@instruction(
    f"cp.async.bulk.{{target}}.{{origin}}.{_COMPLETION}{{.L2::cache_hint}} {_TO_SHARED}, policy:b64?",
    target=SHARED[1:],
    origin=("global",),
)
@instruction(f"cp.async.bulk.shared::cluster.{{origin}}.{_COMPLETION} {_TO_SHARED}", origin=("shared::cta",))
@instruction(f"cp.async.bulk.global.shared::cta.bulk_group{{.L2::cache_hint}} {_TO_GLOBAL}, policy:b64?")
def bulk_copy(
    warp: Warp, memory: Memory, to: Address, source: Address, size: Value,
    barrier: Address | None = None, policy: Value | None = None, L2_cache_hint: bool = False,
) -> None:  # fmt: skip
    check_cache_hint(L2_cache_hint, policy, None)
    _in_bulk(warp, to, source, size, lambda to, source: memory.store(to, memory.load(source, U32, _BULK_UNIT // 4)))
    if barrier:
        mbarrier.signal(memory, barrier, more_bytes=-size)


@instruction(
    f"cp.async.bulk.shared::cluster.{{origin}}.{_COMPLETION}.multicast::cluster{{.L2::cache_hint}} "
    f"{_TO_SHARED}, blocks:b16, _policy:b64?",
    origin=("global",),
)
def multicast(
    warp: Warp, memory: Memory, to: Address, source: Address, size: Value, barrier: Address, blocks: Value
) -> None:
    count = warp.get("machine", "cluster_blocks").to(U32)
    with (
        warp.loop(constant(U32, 0), lambda rank: rank < count, lambda rank: rank + 1) as rank,
        warp.when(blocks >> rank & 1 != 0),
    ):
        there, its_barrier = (Address.of(each.space, in_block(warp, each.value, rank)) for each in (to, barrier))
        bulk_copy(warp, memory, there, source, size, its_barrier)


_REDUCED = {"operation": atomic.REDUCTIONS, "type": ("s32", "u32", "s64", "u64", "b32", "b64")}


@instruction(
    f"cp.reduce.async.bulk.shared::cluster.{{origin}}.{_COMPLETION}.{{operation}}.{{type}} {_TO_SHARED}",
    origin=("shared::cta",),
    **_REDUCED,
)
@instruction(
    f"cp.reduce.async.bulk.global.shared::cta.bulk_group{{.L2::cache_hint}}.{{operation}}{{.noftz}}.{{type}} "
    f"{_TO_GLOBAL}, _policy:b64?",
    operation=atomic.REDUCTIONS,
    type=tuple(type for type in atomic.REDUCED_TYPES if type not in HALVES[1::2]),
)
def bulk_reduce(
    warp: Warp,
    memory: Memory,
    to: Address,
    source: Address,
    size: Value,
    operation: str,
    type: Type,
    barrier: Address | None = None,
) -> None:
    def move(to: Address, source: Address) -> None:
        atomic.update(memory, to, memory.load(source, type, _BULK_UNIT // type.bytes), operation)

    _in_bulk(warp, to, source, size, move)
    if barrier:
        mbarrier.signal(memory, barrier, more_bytes=-size)


@instruction(
    f"st.async{{.weak}}{{.space}}.{_COMPLETION}{{.vector}}.{{type}} [a], *b, [barrier]",
    space=("shared::cluster",),
    vector=("v2", "v4"),
    type=(*_REDUCED["type"], "f32", "f64"),
)
def store(memory: Memory, a: Address, b: list[Value], barrier: Address, type: Type, vector: str | None) -> None:
    check_length(b, vector)
    memory.store(a, b)
    mbarrier.signal(memory, barrier, more_bytes=-type.bytes * len(b))


@instruction(
    f"red.async.relaxed.cluster{{.space}}.{_COMPLETION}.{{operation}}.{{type}} [a], b, [barrier]",
    space=("shared::cluster",),
    **_REDUCED,
)
def reduce(memory: Memory, a: Address, b: Value, barrier: Address, operation: str) -> None:
    atomic.update(memory, a, [b], operation)
    mbarrier.signal(memory, barrier, more_bytes=-b.type.bytes)
