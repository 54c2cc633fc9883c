"""Traps, sleeps and hints."""

from __future__ import annotations

from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction
from tracestudio.engine.layout import Fault


@instruction("trap")
def trap(warp: Warp) -> None:
    warp.fault(Fault.TRAP, warp.active)


@instruction("nanosleep.u32 _duration:u32")
def nanosleep() -> None:
    """The manual allows any duration from 0."""
