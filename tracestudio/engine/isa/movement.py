"""Moves, loads, stores, address conversions and the stack."""

from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value, constant, pack, split
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa.groups import BYTES, SCOPES, SHARED, WORDS, check_length, elements
from tracestudio.engine.layout import Fault
from tracestudio.ptx.types import U32, U64, Type
from tracestudio.trace.columns import CONST_WINDOW, LOCAL_WINDOW, PARAM_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOW_BYTES

_PACKED = ("b16", "b32", "b64", "b128")
_POINTERS = ("u32", "u64")
# Constant and parameter addresses are generic as they stand.
_OFFSET_WINDOWS = {"shared": SHARED_WINDOW, "local": LOCAL_WINDOW}
_WINDOWS = {**_OFFSET_WINDOWS, "const": CONST_WINDOW, "param": PARAM_WINDOW}
_GENERIC_SPACES = ("global", "local", "const", "param", "param::entry", *SHARED)
_EVICTION = ("evict_normal", "evict_first", "evict_last", "evict_unchanged", "no_allocate")
PREFETCH_SIZES = ("L2::64B", "L2::128B", "L2::256B")
# Threads run one at a time against one memory, so every ordering holds and no cache hint changes a result.
_QUALIFIERS = "{.order}{.mmio}{.scope}{.space}{.cache}{.l1}{.l2}{.L2::cache_hint}{.vector}.{type}"
_DATA = {"vector": ("v2", "v4", "v8"), "type": (*BYTES, *WORDS, "b128")}
PRIORITIES = {
    "l1": tuple(f"L1::{priority}" for priority in _EVICTION),
    "l2": tuple(f"L2::{priority}" for priority in _EVICTION[:3]),
}
_CHOICES = {"scope": SCOPES, **PRIORITIES, **_DATA}


@instruction("mov.{type} d, a", type=("pred", *WORDS, "b128"))
def mov(a: Value) -> Value:
    return a


@instruction("mov.{vector}.{type} *d, *a", vector=("v2", "v4"), type=WORDS)
def mov_vector(a: list[Value], vector: str) -> list[Value]:
    check_length(a, vector)
    return a


def _part(type: Type, count: int) -> Type:
    require(count in (1, 2, 4) and type.bits >= 8 * count, f"a .{type} cannot be cut into {count} parts")
    return type.resized(type.bits // count)


@instruction("mov.{type} d, *a:any", type=_PACKED)
def mov_pack(a: list[Value], type: Type) -> Value:
    return pack([each.view(each.type.unsigned).to(_part(type, len(a))) for each in a], type)


@instruction("mov.{type} *d:any, a", type=_PACKED)
def mov_unpack(a: Value, lengths: dict[str, int]) -> list[Value]:
    return split(a, _part(a.type, lengths["d"]))


def check_cache_hint(hint: bool, policy: Value | None, space: str | None) -> None:
    require(hint == (policy is not None), ".L2::cache_hint and a cache policy go together")
    require(not hint or space in (None, "global"), ".L2::cache_hint needs global memory")


def _check_qualifiers(
    space: str | None, order: str | None, scope: str | None, mmio: bool, cache: str | None, priority: str | None
) -> None:
    require(
        not priority or (space in (None, "global") and order != "volatile"),
        f".{priority} needs global memory that is not volatile",
    )
    require(not scope or space in (None, "global", *SHARED), f".{order} needs global or shared memory")
    require(
        (order in ("relaxed", "acquire", "release")) == bool(scope), "a scope goes with .relaxed, .acquire or .release"
    )
    require(not mmio or (order, scope) == ("relaxed", "sys"), ".mmio needs .relaxed.sys")
    require(
        not cache or (order in (None, "weak") and not priority), f".{cache} goes with no ordering or eviction priority"
    )


@instruction(
    f"ld{_QUALIFIERS}{{.nc}}{{.prefetch}} *d, [a], policy:b64?",
    order=("weak", "volatile", "relaxed", "acquire"),
    space=(*_GENERIC_SPACES, "param::func"),
    cache=("ca", "cg", "cs", "lu", "cv"),
    prefetch=PREFETCH_SIZES,
    **_CHOICES,
)
def ld(
    memory: Memory, a: Address, policy: Value | None, type: Type, vector: str | None, space: str | None,
    order: str | None, scope: str | None, mmio: bool, cache: str | None, l1: str | None, nc: bool, prefetch: str | None,
    L2_cache_hint: bool,
) -> list[Value]:  # fmt: skip
    _check_qualifiers(space, order, scope, mmio, cache, l1)
    check_cache_hint(L2_cache_hint, policy, space)
    require(not prefetch or space in (None, "global"), f".{prefetch} needs global memory")
    require(not nc or (space == "global" and not order), ".nc needs .global and no ordering")
    require(not nc or cache not in ("lu", "cv"), f".nc does not go with .{cache}")
    return memory.load(a, type, elements(vector))


@instruction("ldu{.space}{.vector}.{type} *d, [a]", space=("global",), **_DATA)
def ldu(memory: Memory, a: Address, type: Type, vector: str | None) -> list[Value]:
    return memory.load(a, type, elements(vector))


@instruction(
    f"st{_QUALIFIERS} [a], *b, policy:b64?",
    order=("weak", "volatile", "relaxed", "release"),
    space=("global", "local", "param", "param::func", *SHARED),
    cache=("wb", "cg", "cs", "wt"),
    **_CHOICES,
)
def st(
    memory: Memory, a: Address, b: list[Value], policy: Value | None, vector: str | None, space: str | None,
    order: str | None, scope: str | None, mmio: bool, cache: str | None, l1: str | None, L2_cache_hint: bool,
) -> None:  # fmt: skip
    _check_qualifiers(space, order, scope, mmio, cache, l1)
    check_cache_hint(L2_cache_hint, policy, space)
    check_length(b, vector)
    memory.store(a, b)


@instruction("cvta{.to}.{space}.{type} d, a", space=_GENERIC_SPACES, type=_POINTERS)
def cvta(a: Value, to: bool, space: str) -> Value:
    window = _OFFSET_WINDOWS.get(space.partition("::")[0], 0)
    return a - window if to else a + window


def in_window(address: Value, window: int) -> Value:
    return address - window < WINDOW_BYTES


@instruction("isspacep.{space} p:pred, a:any", space=_GENERIC_SPACES)
def isspacep(a: Value, space: str) -> Value:
    a = a.view(a.type.unsigned).to(U64)
    if space == "global":
        return ~(in_window(a, SHARED_WINDOW) | in_window(a, LOCAL_WINDOW) | in_window(a, CONST_WINDOW))
    if space in ("shared", "shared::cta"):
        return a - SHARED_WINDOW < 1 << RANK_SHIFT
    return in_window(a, _WINDOWS[space.partition("::")[0]])


@instruction("stacksave.{type} d", type=_POINTERS)
def stacksave(warp: Warp, type: Type) -> Value:
    return warp.get_lanes("stack_top", U32).to(type)


@instruction("stackrestore.{type} a", type=_POINTERS)
def stackrestore(warp: Warp, a: Value, frame_bytes: Value) -> None:
    floor = (warp.get_lanes("frame", U32) + frame_bytes).to(a.type)
    warp.fault(Fault.BAD_OPERAND, (a > stacksave(warp, a.type)) | (a < floor), a)
    warp.set_lanes("stack_top", a.to(U32))


@instruction("alloca{.local}.{type} d, size, #alignment?", type=_POINTERS)
def alloca(warp: Warp, size: Value, alignment: int | None) -> Value:
    alignment = max(alignment or 0, 8)
    require(alignment.bit_count() == 1 and alignment <= 1 << 23, "the alignment must be a power of two up to 2^23")
    start, room = stacksave(warp, U64) + (alignment - 1) & -alignment, warp.get("machine", "local_bytes")
    warp.fault(Fault.STACK_OVERFLOW, (size.to(U64) > room) | (start + size.to(U64) > room))
    warp.set_lanes("stack_top", (start + size.to(U64)).to(U32))
    return start.to(size.type)


_L2_PRIORITIES = tuple(f"L2::{priority}" for priority in _EVICTION[:4])
_POLICY = {"primary": _L2_PRIORITIES, "secondary": ("L2::evict_first", "L2::evict_unchanged")}


@instruction(
    "createpolicy.range{.space}.{primary}{.secondary}.b64 d:b64, [_a], _first:u32, _total:u32",
    space=("global",),
    **_POLICY,
)
@instruction("createpolicy{.fractional}.{primary}{.secondary}.b64 d:b64, _fraction:f32?", **_POLICY)
@instruction("createpolicy.cvt.L2.b64 d:b64, _property:b64")
def createpolicy() -> Value:
    """A policy is opaque, and changes no result."""
    return constant(U64, 0)


@instruction("prefetch{.space}.{level} [_a]", space=("global", "local"), level=("L1", "L2"))
@instruction("prefetch{.space}.{level} [_a]", space=("global",), level=("L2::evict_last", "L2::evict_normal"))
@instruction("prefetchu.L1 [_a]")
@instruction("applypriority{.space}.L2::evict_normal [_a], #_size", space=("global",))
@instruction("discard{.space}.L2 [_a], #_size", space=("global",))
def cache_hint() -> None:
    """No access is made, and discarded data may as well stay."""
