"""A kernel, lowered: one list of steps for all its functions, in basic blocks."""

from dataclasses import dataclass, field

from tracestudio.engine.binding import Leaf, Operation
from tracestudio.engine.codegen.handlers import Handler
from tracestudio.engine.layout import NO_JOIN, BarrierMode, Control, Place
from tracestudio.engine.linking import Links, Unit
from tracestudio.ptx.model import Instruction

# An operand that the scheduler reads or writes itself: a leaf, or bytes of the frame as (offset, size).
ControlOperand = Leaf | tuple[Place, int, int]


@dataclass(slots=True)
class PollingLoop:
    length: int
    live: int  # the registers that carry its state
    is_waiting: bool  # it sleeps or tests an mbarrier, so going round at all means that it waits
    is_pure: bool  # going round changes nothing else


@dataclass(slots=True)
class Step:
    """Sets of registers are the bits of an integer."""

    instruction: Instruction
    unit: Unit
    guard: Leaf | None = None
    operation: Operation | None = None
    handler: Handler | None = None
    control: Control = Control.NONE
    targets: list[int] = field(default_factory=list)  # of a branch
    callee: int = -1  # an index of `Links.units`; -1 for a call through a pointer
    barrier_mode: BarrierMode = BarrierMode.SYNC
    operands: list[ControlOperand] = field(default_factory=list)  # a barrier's four; a call's or brx's pointer or index
    arguments: list[ControlOperand] = field(default_factory=list)
    results: list[ControlOperand] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    saved: int = 0  # the registers that a recursive call must keep
    loop: PollingLoop | None = None
    block: int = 0
    ends_run: bool = False
    run_first: int = 0

    @property
    def falls_through(self) -> bool:
        leaves = self.control in (Control.EXIT, Control.RETURN) or self.instruction.opcode == "trap"
        return self.guard is not None or not (leaves or self.targets)


@dataclass(slots=True)
class Block:
    start: int
    end: int
    successors: list[int] = field(default_factory=list)  # within the function
    join: int = NO_JOIN  # the pc at which lanes that split at its end meet again
    priority: int = 0  # its place in reverse postorder
    live_in: int = 0
    live_out: int = 0
    written: int = 0


@dataclass
class Program:
    links: Links
    steps: list[Step] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    entries: list[int] = field(default_factory=list)  # each unit's first pc

    @property
    def graph(self) -> list[list[int]]:
        return [block.successors for block in self.blocks]
