"""A paused warp as Python sees it: its records, its registers and the memory that its lanes can reach."""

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
        return self._stacks[lane, : self._stack_tops.item(lane)]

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

    def read_operand(self, operand: ControlOperand) -> list[int]:
        """Each lane's value of a call's argument, of up to 8 bytes."""
        if isinstance(operand, Leaf) and operand.kind != "register":
            return [operand.number] * LANES
        memory, place = self._operand_place(operand, np.arange(LANES))
        data = memory[place]
        return (data @ 256 ** np.arange(data.shape[1], dtype=np.uint64)).tolist()

    def write_operand(self, operand: ControlOperand, lanes: list[int], values: list[int]) -> None:
        """Set a call's result."""
        memory, place = self._operand_place(operand, np.array(lanes))
        data = np.array(values, np.int64).view(np.uint8).reshape(-1, 8)
        memory[place] = data[:, : place[1].shape[-1]]

    def _operand_place(self, operand: ControlOperand, lanes: NDArray[np.int64]) -> tuple[NDArray[np.uint8], Any]:
        """An array, and the index of the lanes' bytes in it."""
        if isinstance(operand, Leaf):
            register = self.register(operand.number)
            return register, (lanes[:, None] % len(register), np.arange(min(8, register.shape[1])))
        columns = self._frames[lanes, None] + operand[1] + np.arange(min(8, operand[2]))
        return self._stacks, (lanes[:, None], columns)


def resident_warps(execution: Execution) -> Iterator[WarpView]:
    """The warps of the blocks that have started and not ended."""
    machine = execution.machine
    for slot in execution.slot_addresses[: machine["resident"]]:
        first_block = execution.record_at(execution.record_at(slot, layout.CLUSTER)["first_block"], layout.BLOCK)
        for index in range(machine["cluster_blocks"] * machine["warps_per_block"]):
            yield WarpView(execution, first_block["first_warp"] + index * machine["warp_stride"])
