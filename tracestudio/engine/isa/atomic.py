"""Atomics and fences."""

from collections.abc import Callable
from functools import partial

from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value, constant, maximum, minimum, select
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa import half
from tracestudio.engine.isa.bits import LOGIC
from tracestudio.engine.isa.groups import HALVES, SCOPES, SHARED, check_length
from tracestudio.engine.isa.movement import PRIORITIES, check_cache_hint, in_window
from tracestudio.engine.isa.rounding import SMALLEST_NORMAL, magnitude, raw, zero_where
from tracestudio.ptx.types import F32, Type
from tracestudio.trace.columns import SHARED_WINDOW, Space

_UPDATES: dict[str, Callable[[Value, Value], Value]] = {
    **LOGIC,
    "add": lambda old, b: old + b,
    "min": minimum,
    "max": maximum,
    "exch": lambda old, b: b,
    "inc": lambda old, b: select(old >= b, 0, old + 1),
    "dec": lambda old, b: select((old == 0) | (old > b), b, old - 1),
}
_TYPES = {
    **dict.fromkeys(LOGIC, ("b32", "b64")),
    **dict.fromkeys(("min", "max"), ("u32", "s32", "u64", "s64", *HALVES)),
    **dict.fromkeys(("inc", "dec"), ("u32",)),
    "add": ("u32", "s32", "u64", "f32", "f64", *HALVES),
    "exch": ("b32", "b64", "b128"),
}
REDUCTIONS = ("and", "or", "xor", "add", "min", "max", "inc", "dec")
REDUCED_TYPES = ("b32", "b64", "u32", "u64", "s32", "s64", "f32", "f64", *HALVES)
_PLACES = {"scope": SCOPES, "space": ("global", *SHARED), **PRIORITIES}
_ORDERS = ("relaxed", "release", "acquire", "acq_rel")
_FORM = "{.order}{.scope}{.space}.{operation}{.noftz}{.l1}{.l2}{.L2::cache_hint}{.vector}.{type}"
_BEYOND_SUBNORMALS = 2.0**-96  # no subnormal operand changes a sum this large
_VECTORS = ("v2", "v4", "v8")


def _add_single(warp: Warp, old: Value, b: Value, smallest: Value) -> Value:
    def flush(a: Value) -> Value:
        return zero_where(magnitude(a) < smallest, a)

    total = warp.variable(raw(old + b), varying=False)
    with warp.when(~(magnitude(total.get()) > _BEYOND_SUBNORMALS), likely=False):
        total.set(flush(flush(old) + flush(b)))
    return total.get()


def update(memory: Memory, a: Address, b: list[Value], operation: str) -> list[Value]:
    """Apply an operation to adjacent elements of memory, and return the old ones."""
    type, count, extra = b[0].type, len(b), []
    require(type.name in _TYPES[operation], f".{operation} does not go with .{type}")
    apply: Callable[..., Value] = _UPDATES[operation]
    if type.kind == "x":
        apply = partial(half.arithmetic if operation == "add" else half.extreme, operation=operation)
    elif type is F32 and a.space != Space.SHARED:  # subnormals are flushed in global memory alone
        apply, smallest = partial(_add_single, memory.warp), constant(F32, SMALLEST_NORMAL[F32])
        extra = [smallest if a.space == Space.GLOBAL else select(in_window(a.value, SHARED_WINDOW), 0, smallest)]

    def each(*values: Value) -> list[Value]:
        return [apply(values[index], values[count + index], *values[2 * count :]) for index in range(count)]

    return memory.atomic(a, type, each, *b, *extra, count=count)


@instruction(
    f"atom{_FORM} *d, [a], *b, policy:b64?",
    order=_ORDERS,
    operation=(*REDUCTIONS, "exch"),
    vector=_VECTORS,
    type=(*REDUCED_TYPES, "b128"),
    **_PLACES,
)
@instruction(
    f"red{_FORM} [a], *b, policy:b64?",
    order=_ORDERS[:2],
    operation=REDUCTIONS,
    vector=_VECTORS,
    type=REDUCED_TYPES,
    **_PLACES,
)
def atom(
    memory: Memory,
    a: Address,
    b: list[Value],
    policy: Value | None,
    operation: str,
    type: Type,
    vector: str | None,
    space: str | None,
    noftz: bool,
    L2_cache_hint: bool,
) -> list[Value]:
    check_cache_hint(L2_cache_hint, policy, space)
    check_length(b, vector)
    require(noftz == (type.kind == "x"), ".noftz goes with the half-precision types, and they need it")
    if vector:
        require(type is F32 or noftz, f"there are no vector atomics on .{type}")
        require(
            space in (None, "global") and type.bytes * len(b) <= 16, "a vector is at most 16 bytes of global memory"
        )
    else:
        require(operation == "add" or not noftz, f".{operation}.{type} needs a vector")
    return update(memory, a, b, operation)


@instruction(
    "atom{.order}{.scope}{.space}.cas.{type} d, [a], b, c", order=_ORDERS, type=("b16", "b32", "b64", "b128"), **_PLACES
)
def compare_and_swap(memory: Memory, a: Address, b: Value, c: Value) -> list[Value]:
    return memory.atomic(a, b.type, lambda old, expected, new: select(old == expected, new, old), b, c)


_PROXIES = ("alias", "async")


@instruction("membar.{level}", level=("cta", "gl", "sys"))
@instruction("membar.proxy.{kind}", kind=_PROXIES)
@instruction("fence{.order}.{scope}", order=("sc", "acq_rel", "acquire", "release"), scope=SCOPES)
@instruction("fence.acquire.sync_restrict::shared::cluster.cluster")
@instruction("fence.release.sync_restrict::shared::cta.cluster")
@instruction("fence.mbarrier_init.release.cluster")
@instruction("fence.proxy.{kind}", kind=_PROXIES)
@instruction("fence.proxy.async.{space}", space=("global", "shared::cta", "shared::cluster"))
@instruction("fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster")
@instruction("fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster")
def fence() -> None:
    """Every access is complete before the next begins."""
