"""The static side of a launch: its instructions, their registers and their source lines."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class StaticInstruction:
    text: str
    opcode: str
    modifiers: tuple[str, ...]  # without dots, types included
    types: tuple[str, ...]
    function: str
    block: int  # its basic block
    ptx_line: int
    file: str  # the user's source, past inlined headers; empty without line information
    line: int  # in `file`, else the PTX line
    reads: tuple[int, ...] = ()  # indices of `Code.registers`, the guard among them
    writes: tuple[int, ...] = ()
    specials: tuple[str, ...] = ()  # special registers that it reads, such as %tid.x
    guard: int = -1
    targets: tuple[int, ...] = ()  # where a branch or a direct call leads
    reconvergence: int = -1  # a branch's immediate post-dominator; -1 for the function's end
    successors: tuple[int, ...] = ()  # of a basic block's last instruction, within its function


@dataclass(eq=False)
class Code:
    """A kernel and the functions that it can call. The trace's instruction numbers index `instructions`."""

    kernel: str
    module: str  # the PTX's name
    ptx: str
    instructions: list[StaticInstruction]
    registers: list[tuple[str, str]]  # name and type
    sources: dict[str, str] = field(default_factory=dict)  # the text of the source files that were found
    shared_variables: list[tuple[str, int, int]] = field(default_factory=list)  # name, offset, bytes
    static_shared_bytes: int = 0
    local_bytes: int = 0  # a thread's local variables in the kernel's own frame
    parameters: dict[str, tuple[int, int]] = field(default_factory=dict)  # offset and bytes in `Launch.parameters`

    @cached_property
    def lines(self) -> NDArray[np.int32]:
        return np.array([instruction.line for instruction in self.instructions], np.int32)

    @cached_property
    def blocks(self) -> NDArray[np.int32]:
        return np.array([instruction.block for instruction in self.instructions], np.int32)
