"""A paused warp as Python sees it: its records, its registers and the memory that its lanes can reach."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine import layout
from tracestudio.engine.binding import Leaf
from tracestudio.engine.program import ControlOperand
from tracestudio.ptx.types import PRED
from tracestudio.trace.columns import CONST_WINDOW, LANES, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW

if TYPE_CHECKING:
    from tracestudio.engine.execution import Execution


class WarpView:
    """Writes through it reach the running kernel."""

    def __init__(self, execution: Execution, address: int) -> None:
        self.execution, self.address = execution, address
        self.record = execution.record_at(address, layout.WARP)
        self.number = int(self.record["number"])
        self._frames, self._stack_tops = self.record["frame"], self.record["stack_top"]

    @property
    def block(self) -> Any:
        return self.execution.record_at(self.record["block"], layout.BLOCK)

    @property
    def paths(self) -> NDArray[Any]:
        """The divergence stack; see `native/paths.py`."""
        return self.record["paths"][: self.record["path_count"]]

    def register(self, index: int) -> NDArray[np.uint8]:
        """A register's bytes, a row for each lane; a predicate's are one row, its mask."""
        registers = self.execution.kernel.program.links.registers
        type = registers.types[index]
        rows, size = (1, 4) if type is PRED else (LANES, type.bytes)
        return self.execution.bytes_at(self.record["registers"] + registers.offsets[index], rows * size).reshape(
            rows, size
        )

    def shared(self) -> NDArray[np.uint8]:
        return self.execution.bytes_at(self.block["shared"], self.execution.machine["shared_bytes"])

    def local(self, lane: int) -> NDArray[np.uint8]:
        """A thread's stack, up to its top."""
        return self._stacks[lane, : self._stack_tops[lane]]

    @cached_property
    def _stacks(self) -> NDArray[np.uint8]:
        size = self.execution.machine["local_bytes"]
        return self.execution.bytes_at(self.record["local"], LANES * size).reshape(LANES, size)

    def call_sites(self, lane: int) -> Iterator[int]:
        """The pcs of the calls that a lane is inside, the innermost first; see `native/calls.py`."""
        frame = self._frames.item(lane) if self._stacks.size else 0
        while frame:
            onward, outer = self._stacks[lane, frame : frame + 8].view(np.uint32).tolist()
            if outer >= frame or not 0 < onward <= len(self.execution.kernel.program.steps):
                return  # the kernel has overwritten its stack
            yield onward - 1
            frame = outer

    def generic(self, lane: int, address: int) -> NDArray[np.uint8]:
        """The bytes from a generic address to the end of what holds it; empty if nothing does."""
        if SHARED_WINDOW <= address < LOCAL_WINDOW:
            return self.shared()[address - SHARED_WINDOW :]
        if LOCAL_WINDOW <= address < PARAM_WINDOW:
            return self.local(lane)[address - LOCAL_WINDOW :]
        if PARAM_WINDOW <= address < CONST_WINDOW:
            return np.frombuffer(self.execution.launch.parameters, np.uint8)[address - PARAM_WINDOW :]
        found = self.execution.kernel.image.memory.view(address)
        return np.empty(0, np.uint8) if found is None else found

    def operand(self, lane: int, operand: ControlOperand) -> NDArray[np.uint8]:
        """The bytes of a call's argument or result."""
        if not isinstance(operand, Leaf):
            start = self._frames.item(lane) + operand[1]
            return self._stacks[lane, start : start + operand[2]]
        if operand.kind == "register":
            return self.register(operand.number)[0 if operand.stored is PRED else lane]
        return np.frombuffer(operand.number.to_bytes(16, "little"), np.uint8)[: operand.type.bytes]


def resident_warps(execution: Execution) -> Iterator[WarpView]:
    """The warps of the blocks that have started and not ended."""
    machine = execution.machine
    for slot in execution.slot_addresses[: machine["resident"]]:
        first_block = execution.record_at(execution.record_at(slot, layout.CLUSTER)["first_block"], layout.BLOCK)
        for index in range(machine["cluster_blocks"] * machine["warps_per_block"]):
            yield WarpView(execution, first_block["first_warp"] + index * machine["warp_stride"])
