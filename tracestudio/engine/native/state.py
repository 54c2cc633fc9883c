"""Small accessors that the native routines share."""

from typing import Any

from tracestudio.engine.layout import MAX_FAULTS, Place
from tracestudio.engine.native.pointers import fault_of, inlined, native, path_of, read32, read64, warp_at


@inlined
def top_path(warp: Any) -> Any:
    return path_of(warp, warp.path_count - 1)


@inlined
def nth_warp(machine: Any, block: Any, index: int) -> Any:
    return warp_at(block.first_warp + index * machine.warp_stride, 0)


@inlined
def lane_value(warp: Any, operand: Any, lane: int) -> int:
    """One lane's integer operand. A constant predicate is a whole mask."""
    if operand.place == Place.CONSTANT:
        return operand.value
    if operand.size == 0:
        return read32(warp.registers + operand.value) >> lane & 1
    value = read64(warp.registers + operand.value + lane * operand.size)
    return value if operand.size >= 8 else value & (1 << 8 * operand.size) - 1


@native
def report(machine: Any, warp: Any, kind: int, instruction: int, lane: int, address: int, request: int) -> None:
    fault = fault_of(machine, min(machine.fault_count, MAX_FAULTS - 1))
    machine.fault_count = min(machine.fault_count + 1, MAX_FAULTS)
    fault.kind, fault.instruction, fault.warp, fault.lane = kind, instruction, warp.number, lane
    fault.address, fault.size = address, request & 0xFFFF
    fault.space, fault.access = request >> 16 & 0xFF, request >> 24 & 0xFF
