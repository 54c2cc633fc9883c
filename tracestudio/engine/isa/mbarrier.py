"""Barriers that live in shared memory."""

from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Operand, Value, constant, select
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa.groups import SHARED
from tracestudio.engine.layout import Fault
from tracestudio.ptx.types import U32, U64

# The 64 bits, from the lowest: pending arrivals, expected arrivals, pending bytes (one bit more), and the phase.
_COUNT_BITS = 20
_COUNT = (1 << _COUNT_BITS) - 1
_BYTES = (1 << _COUNT_BITS + 1) - 1
_PHASE_SHIFT = 63
_OWN = {"space": SHARED[:2]}
_ANY = {"space": SHARED, "scope": ("cta", "cluster")}


def _advance(state: Value, arrivals: Value, dropped: Value, more_bytes: Value) -> Value:
    expected = (state >> _COUNT_BITS) - dropped & _COUNT
    pending, bytes_due = state - arrivals & _COUNT, (state >> 2 * _COUNT_BITS) + more_bytes & _BYTES
    completes = (pending | bytes_due) == 0
    phase = state >> _PHASE_SHIFT ^ completes.to(U64)
    return (
        select(completes, expected, pending)
        | expected << _COUNT_BITS
        | bytes_due << 2 * _COUNT_BITS
        | phase << _PHASE_SHIFT
    )


def signal(memory: Memory, a: Address, arrivals: Operand = 0, dropped: Operand = 0, more_bytes: Operand = 0) -> Value:
    """Change a barrier's counts, complete its phase if nothing is pending, and return its former state."""
    changes = (
        each.to(U64) if isinstance(each, Value) else constant(U64, each) for each in (arrivals, dropped, more_bytes)
    )
    return memory.atomic(a, U64, _advance, *changes)[0]


@instruction("mbarrier.init{.space}.b64 [a], count:u32", **_OWN)
def init(warp: Warp, memory: Memory, a: Address, count: Value) -> None:
    warp.fault(Fault.BAD_OPERAND, count - 1 >= _COUNT, count)
    memory.store(a, [count.to(U64) * (1 + (1 << _COUNT_BITS))])


@instruction("mbarrier.inval{.space}.b64 [a]", **_OWN)
def inval(memory: Memory, a: Address) -> None:
    memory.store(a, [constant(U64, 0)])


@instruction(
    "mbarrier.{action}{.relaxed}{.scope}{.space}.b64 [a], size:u32", action=("expect_tx", "complete_tx"), **_ANY
)
def transaction(memory: Memory, a: Address, size: Value, action: str) -> None:
    signal(memory, a, more_bytes=size if action == "expect_tx" else -size)


@instruction(
    "mbarrier.{action}{.variant}{.order}{.scope}{.space}.b64 state:b64, [a], count:u32?",
    action=("arrive", "arrive_drop"),
    variant=("expect_tx", "noComplete"),
    order=("release", "relaxed"),
    **_ANY,
)
def arrive(memory: Memory, a: Address, count: Value | None, action: str, variant: str | None) -> Value:
    require(count is not None or not variant, f".{variant} needs a count")
    arrivals, more_bytes = (1, 0) if count is None else (1, count) if variant == "expect_tx" else (count, 0)
    return signal(memory, a, arrivals, arrivals if action == "arrive_drop" else 0, more_bytes)


_WAIT = {"order": ("acquire", "relaxed"), "scope": _ANY["scope"], **_OWN}


@instruction("mbarrier.test_wait{.order}{.scope}{.space}.b64 p:pred, [a], state:b64", **_WAIT)
@instruction("mbarrier.try_wait{.order}{.scope}{.space}.b64 p:pred, [a], state:b64, _patience:u32?", **_WAIT)
@instruction("mbarrier.test_wait.parity{.order}{.scope}{.space}.b64 p:pred, [a], state:u32", **_WAIT)
@instruction("mbarrier.try_wait.parity{.order}{.scope}{.space}.b64 p:pred, [a], state:u32, _patience:u32?", **_WAIT)
def wait(memory: Memory, a: Address, state: Value, parity: bool = False) -> Value:
    phase = state.to(U64) & 1 if parity else state >> _PHASE_SHIFT
    return memory.load(a, U64)[0] >> _PHASE_SHIFT != phase


@instruction("mbarrier.pending_count.b64 count:u32, state:b64")
def pending_count(state: Value) -> Value:
    return (state & _COUNT).to(U32)
