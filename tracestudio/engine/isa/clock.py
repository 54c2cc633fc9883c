"""Emulated time: a cycle for each warp instruction of the launch, plus what sleeps and timed spins skip."""

from tracestudio.engine.codegen.lanes import reduce
from tracestudio.engine.codegen.value import Value, constant, minimum, pack, select, split
from tracestudio.engine.codegen.warp import Warp
from tracestudio.ptx.types import U16, U64

_EXACT_ROUNDS = 256
_ROUNDS_PER_DOUBLING = 4
_LONGEST_SKIP_BITS = 24  # far below the 32 bits of %clock, so that no spin misses its end
_LONGEST_SLEEP = 1_000_000  # nanoseconds, by the manual


def _skip(warp: Warp, cycles: Value) -> Value:
    skew = warp.get("machine", "time_skew") + cycles
    warp.set("machine", "time_skew", skew)
    return skew


def cycles(warp: Warp) -> Value:
    """A loop that keeps reading the clock is taken to wait for it, and time then leaps further at each round.

    `clock_reads` holds the last reader's pc and warp, and the rounds so far. Time never leaps between two reads of one
    round, and another warp that starts further up begins a new count.
    """
    now, state = warp.clock(), warp.get("machine", "clock_reads")
    last_pc, (last_warp, rounds) = state >> 32, split(state, U16)[:2]
    number = warp.get("warp", "number").to(U16)
    goes_round = warp.pc <= last_pc
    rounds = minimum(rounds + goes_round.to(U16), U16.maximum - 1)
    rounds = select((number != last_warp) & (warp.pc < last_pc), 0, rounds)
    warp.set("machine", "clock_reads", pack([number, rounds], U64) | warp.pc << 32)
    leap = constant(U64, 1) << minimum((rounds - _EXACT_ROUNDS) // _ROUNDS_PER_DOUBLING, _LONGEST_SKIP_BITS)
    return now + _skip(warp, select(goes_round & (rounds > _EXACT_ROUNDS), leap, 0))


def nanoseconds(warp: Warp) -> Value:
    now, rate = cycles(warp), warp.get("machine", "clock_mhz")
    return now // rate * 1000 + now % rate * 1000 // rate


def sleep(warp: Warp, duration: Value) -> None:
    longest = minimum(reduce("umax", select(warp.active, duration, 0)), _LONGEST_SLEEP).to(U64)
    _skip(warp, (longest * warp.get("machine", "clock_mhz") + 999) // 1000)
