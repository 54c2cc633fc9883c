"""Where each lane of a stopped warp stands, and the calls that brought it there."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tracestudio.debugger.symbols import Activation, Symbols
from tracestudio.engine.layout import Control, PathState
from tracestudio.engine.threads import WarpView
from tracestudio.ptx import flow

_WAITS = {PathState.AT_BARRIER: "at barrier", PathState.AT_MEET: "waiting"}


class Group(NamedTuple):
    """Lanes that stand together. `state` is active, divergent, at barrier or waiting (for other lanes)."""

    mask: int
    pc: int
    calls: int
    state: str


def groups(warp: WarpView) -> list[Group]:
    """The living lanes; those that run next come first."""
    found: list[Group] = []
    above = 0
    for pc, mask, calls, state in warp.paths[["pc", "mask", "calls", "state"]].tolist()[::-1]:
        if mask & ~above:
            name = _WAITS.get(state, "divergent" if found else "active")
            found.append(Group(mask & ~above, pc - (state == PathState.AT_BARRIER), calls, name))
        above |= mask
    return found


def group_of(warp: WarpView, lane: int) -> Group | None:
    return next((group for group in groups(warp) if group.mask >> lane & 1), None)


@dataclass(frozen=True)
class Frame:
    activation: Activation
    pc: int  # of an outer frame: its call
    level: int  # inlined calls outwards from `pc`
    calls: int  # real calls that lead here
    base: int  # its place on the thread's stack
    # Recursion reuses a function's registers. Then the frame has only these, at these places on the stack.
    saved: dict[int, int] | None = field(default=None, compare=False)


def backtrace(symbols: Symbols, warp: WarpView, lane: int) -> list[Frame]:
    """The innermost first; empty if the thread has exited. It ends early where a kernel has overwritten its stack."""
    group, steps = group_of(warp, lane), symbols.program.steps
    if group is None:
        return []
    frames: list[Frame] = []
    stack, types = warp.local(lane), symbols.program.links.registers.types
    pc, base, entered = group.pc, int(warp.record["frame"][lane]) if group.calls else 0, set()
    saved: dict[int, int] | None = None
    for calls in range(group.calls, -1, -1):
        frames += [Frame(each, pc, level, calls, base, saved) for level, each in enumerate(symbols.chains[pc])]
        if not calls or base + 12 > stack.size:
            break
        entered.add(steps[pc].unit)
        onward, base, top = stack[base : base + 12].view("<u4").tolist()
        if not 0 < onward < len(steps) or steps[onward - 1].control != Control.CALL:
            break
        pc, saved = onward - 1, {} if steps[onward - 1].unit in entered else None
        for register in flow.members(steps[pc].saved) if saved is not None else ():
            assert saved is not None
            saved[register], top = top, top + (types[register].bytes or 4)
    return frames
