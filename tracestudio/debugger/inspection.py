"""Evaluate expressions on a stopped warp, with NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.debugger.datatypes import DebugError, Unavailable, dtype_of
from tracestudio.debugger.evaluation import Item
from tracestudio.debugger.expressions import Node
from tracestudio.debugger.frames import Frame
from tracestudio.debugger.naming import Namespace
from tracestudio.debugger.symbols import Symbols
from tracestudio.engine import textures
from tracestudio.engine.threads import WarpView
from tracestudio.errors import LaunchError
from tracestudio.ptx.types import PRED, U32, U64, Type
from tracestudio.trace.columns import CONST_WINDOW, LANES, LOCAL_WINDOW, PARAM_WINDOW
from tracestudio.trace.launch import unravel

# A change to a warp or to what it can reach. It is kept, and made again in each replay.
Edit = Callable[[WarpView], None]


def reach(warp: WarpView, lane: int, address: int, size: int) -> NDArray[np.uint8]:
    """The bytes at a generic address. Writes to them reach the kernel."""
    if PARAM_WINDOW <= address < CONST_WINDOW:
        data = warp.execution.parameters[address - PARAM_WINDOW : len(warp.execution.launch.parameters)]
    else:
        data = warp.generic(lane, address)
    if data.size < size:
        raise DebugError(f"Cannot access memory at address {address:#x}.")
    return data[:size]


class StoppedLanes:
    """See `evaluation.Lanes`. Without a frame, each lane is taken in its innermost."""

    def __init__(self, warp: WarpView, lanes: Sequence[int] | NDArray[Any], frame: Frame | None = None) -> None:
        self.warp, self.lanes, self.frame = warp, np.array(lanes), frame
        self.wanted = np.ones(len(lanes), bool)

    def constant(self, type: Type, number: int | float) -> NDArray[Any]:
        if type.is_float:
            return np.full(len(self.lanes), number, dtype_of(type))
        return np.full(len(self.lanes), int(number) % (1 << 64), np.uint64).astype(dtype_of(type))

    def convert(self, value: NDArray[Any], type: Type) -> NDArray[Any]:
        if value.dtype.kind == "f" and not type.is_float:
            value = np.nan_to_num(value.astype(float)).clip(*float_range(type))
        return value.astype(dtype_of(type))

    def divide(self, a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
        if (self.wanted & (b == 0)).any():
            raise DebugError("Division by zero.")
        return (a - np.fmod(a, b)) // b

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any], type: Type) -> Any:
        outer, result = self.wanted, self.constant(type, 0)
        try:
            for self.wanted, side in ((outer & condition, if_true), (outer & ~condition, if_false)):
                if self.wanted.any():
                    result = np.where(self.wanted, side(), result)
        finally:
            self.wanted = outer
        return result

    def load(self, address: NDArray[np.uint64], type: Type) -> NDArray[Any]:
        data = np.zeros((len(self.lanes), type.bytes), np.uint8)
        rows = np.flatnonzero(self.wanted)
        lowest = int(address[rows].min())
        offsets, span = address[rows] - lowest, self.warp.generic(self.lanes[0], lowest)
        if not LOCAL_WINDOW <= lowest < CONST_WINDOW and int(offsets.max()) + type.bytes <= span.size:
            data[rows] = span[offsets.astype(np.intp)[:, None] + np.arange(type.bytes)]
        else:
            for row in rows:
                data[row] = reach(self.warp, self.lanes[row], int(address[row]), type.bytes)
        return data.view(dtype_of(type))[:, 0]

    def register(self, index: int, type: Type, offset: int) -> NDArray[Any]:
        stored = self.warp.execution.kernel.program.links.registers.types[index]
        saved = self.frame.saved if self.frame else None
        if saved is not None:
            if index not in saved:
                raise Unavailable
            rows = self.warp.local(self.lanes[0])[None, saved[index] : saved[index] + (stored.bytes or 1)]
        elif stored is PRED:
            rows = np.unpackbits(self.warp.register(index), bitorder="little")[self.lanes, None]
        else:
            rows = self.warp.register(index)[self.lanes]
        data = np.zeros((len(self.lanes), type.bytes), np.uint8)
        rows = rows[:, offset : offset + type.bytes]
        data[:, : rows.shape[1]] = rows
        return data.view(dtype_of(type))[:, 0]

    def special(self, name: str) -> NDArray[Any]:
        launch, (stem, _, axis) = self.warp.execution.launch, name.partition(".")
        block, place = divmod(self.warp.number, launch.warps_per_block)
        threads: Any = place * LANES + self.lanes
        values: dict[str, Any] = {
            "%tid": unravel(threads, launch.block),
            "%ctaid": unravel(block, launch.grid),
            "%ntid": launch.block,
            "%nctaid": launch.grid,
            "%laneid": [self.lanes],
            "%warpid": [place],
        }
        return (self.constant(U32, 0) + values[stem]["xyz".index(axis)]).astype(np.uint32)

    def frame_base(self) -> NDArray[Any]:
        if self.frame:
            return self.constant(U64, self.frame.base)
        return self.warp.record["frame"][self.lanes].astype(np.uint64)


def float_range(type: Type) -> tuple[float, float]:
    """The doubles that an integer type holds; a GPU's conversions saturate there."""
    return float(type.minimum), float(type.maximum if type.bits < 64 else np.nextafter(float(type.maximum), 0))


class Inspector(Namespace):
    """Some lanes of a warp, which stand at one instruction. With `edit`, expressions can assign to the first."""

    lanes: StoppedLanes

    def __init__(
        self,
        symbols: Symbols,
        warp: WarpView,
        lanes: Sequence[int],
        where: Frame | int,
        edit: Callable[[int, Edit], None] | None = None,
    ) -> None:
        frame, pc = (where, where.pc) if isinstance(where, Frame) else (None, where)
        super().__init__(symbols, pc, StoppedLanes(warp, lanes, frame), frame.level if frame else 0)
        self.warp, self.lane, self.edit = warp, int(lanes[0]), edit

    def evaluate(self, text: str) -> Item:
        with np.errstate(all="ignore"):
            return super().evaluate(text)

    def holds(self, condition: Node) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            return self.evaluator.holds(condition)

    def read_bytes(self, address: int, size: int) -> bytes:
        return reach(self.warp, self.lane, address, size).tobytes()

    def assign(self, target: Item, value: NDArray[Any]) -> None:
        if self.edit is None:
            return super().assign(target, value)
        if target.address is None and not target.registers:
            raise DebugError("Left operand of assignment is not an lvalue.")
        data, lane = value[:1], self.lane
        if target.bits:
            whole = self.evaluator.read(Item(target.type, None, target.address, target.space, target.registers))
            field = self.lanes.constant(target.type.machine, (1 << target.bits[1]) - 1 << target.bits[0])
            data = (whole & ~field | value << target.bits[0] & field)[:1]
        if target.address is None:
            start, register = self.evaluator.register_of(target)
            return self.edit(self.warp.number, self._register_edit(register, -start, data))
        address = int(self.evaluator.generic_address(target)[0])
        self.read_bytes(address, data.nbytes)
        return self.edit(
            self.warp.number, lambda warp: np.copyto(reach(warp, lane, address, data.nbytes), data.view("u1"))
        )

    def _register_edit(self, register: int, offset: int, data: NDArray[Any]) -> Edit:
        lane, stored = self.lane, self.symbols.program.links.registers.types[register]
        self.lanes.register(register, U32, 0)  # refuses one that recursion has reused
        saved = self.lanes.frame.saved if self.lanes.frame else None
        if not offset and data.itemsize < stored.bytes <= 8 and data.dtype.kind != "f":  # a char in a wider register
            data = data.astype(f"{data.dtype.kind}{stored.bytes}")

        def write(warp: WarpView) -> None:
            if saved is None and stored is PRED:
                mask = warp.register(register).view("<u4")
                mask[:] = int(mask[0, 0]) & ~(1 << lane) | bool(data[0]) << lane
                return
            row = warp.register(register)[lane] if saved is None else warp.local(lane)[saved[register] :]
            place = row[offset : stored.bytes or 1][: data.nbytes]
            place[:] = data.view(np.uint8)[: place.size]

        return write

    def texels(self, handle: NDArray[np.uint64]) -> NDArray[np.uint64]:
        try:
            return self.lanes.constant(U64, textures.data_address(self.symbols.kernel.image.memory, int(handle[0])))
        except LaunchError as problem:
            raise DebugError(f"{problem}.") from None
