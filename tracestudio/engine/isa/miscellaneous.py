"""Traps, sleeps, and instructions that only steer the hardware."""

from tracestudio.engine.codegen.value import Value
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa import clock
from tracestudio.engine.layout import Fault


@instruction("trap")
@instruction("brkpt")
def trap(warp: Warp) -> None:
    """Without a debugger of its own, a GPU ends the kernel at brkpt too."""
    warp.fault(Fault.TRAP, warp.active)


@instruction("nanosleep.u32 duration:u32")
def nanosleep(warp: Warp, duration: Value) -> None:
    clock.sleep(warp, duration)


@instruction("pmevent{.mask} #_event")
@instruction("setmaxnreg.{action}.sync.aligned.u32 #_count", action=("inc", "dec"))
@instruction("griddepcontrol.{action}", action=("launch_dependents", "wait"))
def no_effect() -> None:
    """There are no hardware counters and no register limits, and launches never overlap."""
