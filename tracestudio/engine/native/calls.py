"""Calls and returns.

Each function has registers of its own; a call that can recurse saves the caller's live ones on the thread's stack.
A frame starts with the return pc, the caller's frame and the caller's stack top.
"""

from __future__ import annotations

from typing import Any

from tracestudio.engine.layout import HOST_FUNCTION, MACHINE, OPERAND, Control, Fault, Place, Status
from tracestudio.engine.native.paths import open_join, push
from tracestudio.engine.native.pointers import (
    below,
    call_at,
    copy,
    first_lane,
    function_at,
    inlined,
    native,
    operand_at,
    read32,
    read64,
    step_at,
    word,
    write32,
)
from tracestudio.engine.native.state import lane_value, report, top_path
from tracestudio.trace.columns import CODE_WINDOW, FUNCTION_SPACING

_STAGING: int = MACHINE.fields["call_staging"][1]  # type: ignore[index]
_VALUE: int = OPERAND.fields["value"][1]  # type: ignore[index]


@inlined
def _stack(machine: Any, warp: Any, lane: int) -> int:
    return warp.local + lane * machine.local_bytes


@native
def _move(machine: Any, warp: Any, lane: int, start: int, count: int, buffer: int, outwards: bool) -> None:
    """Copy one lane's operands to a packed buffer, or back."""
    for index in range(start, start + count):
        operand = operand_at(machine.operands, index)
        if operand.size == 0:
            at = warp.registers + operand.value
            if outwards:
                write32(buffer, lane_value(warp, operand, lane))
            else:
                write32(at, read32(at) & ~(1 << lane) | (read32(buffer) & 1) << lane)
            buffer += 4
            continue
        if operand.place == Place.FRAME:
            at = _stack(machine, warp, lane) + warp.frame[lane] + operand.value
        elif operand.place == Place.REGISTER:
            at = warp.registers + operand.value + lane * operand.size
        else:
            at = word(operand) + _VALUE
        if outwards:
            copy(buffer, at, operand.size)
        else:
            copy(at, buffer, operand.size)
        buffer += operand.size


@native
def _packed_bytes(machine: Any, start: int, count: int) -> int:
    total = word(0)
    for index in range(start, start + count):
        total += operand_at(machine.operands, index).size or 4
    return total


@native
def _callee(machine: Any, warp: Any, call: Any, lane: int) -> int:
    """The function that a lane calls, or -1 if its pointer leads to none that fits the call."""
    if call.callee >= 0:
        return call.callee
    offset = lane_value(warp, operand_at(machine.operands, call.pointer), lane) - CODE_WINDOW
    if offset % FUNCTION_SPACING or not below(offset, machine.function_count * FUNCTION_SPACING):
        return -1
    number = read64(machine.function_numbers + offset // FUNCTION_SPACING * 8)
    if number >= 0:
        function = function_at(machine.functions, number)
        passed = _packed_bytes(machine, call.arguments, call.argument_count)
        if passed != _packed_bytes(machine, function.parameters, function.parameter_count):
            return -1
    return number


@inlined
def _new_frame(machine: Any, warp: Any, call: Any, function: Any, lane: int) -> int:
    return (
        warp.stack_top[lane] + _packed_bytes(machine, call.saved, call.saved_count) + function.alignment - 1
        & -function.alignment
    )


@native
def enter(machine: Any, warp: Any, pc: int, lanes: int) -> int:
    """`lanes` of the running path, whose pc is already past the call at `pc`, call their functions."""
    call = call_at(machine.calls, step_at(machine.steps, pc).target)
    if call.callee >= 0 and function_at(machine.functions, call.callee).entry == HOST_FUNCTION:
        machine.host_call, machine.host_mask = pc, lanes
        return Status.HOST_CALL.value
    rest = lanes
    while rest:
        lane = first_lane(rest)
        rest &= rest - 1
        number = machine.hosts[lane] = _callee(machine, warp, call, lane)
        if number < 0:
            pointer = lane_value(warp, operand_at(machine.operands, call.pointer), lane)
            report(machine, warp, Fault.BAD_CALL.value, pc, lane, pointer, word(0))
            return Status.FAULT.value
        function = function_at(machine.functions, number)
        if _new_frame(machine, warp, call, function, lane) + function.frame_bytes > machine.local_bytes:
            report(machine, warp, Fault.STACK_OVERFLOW.value, pc, lane, word(0), word(0))
            return Status.FAULT.value
    path = top_path(warp)
    calls, direct = path.calls, lanes == path.mask and warp.path_count == 1 and call.callee >= 0
    # A split warp marks each call with a join, which keeps paths of different invocations apart.
    open_join(warp, -1 if direct else pc + 1, calls)
    while lanes:
        number, alike, rest = machine.hosts[first_lane(lanes)], word(0), lanes
        function = function_at(machine.functions, number)
        while rest:
            lane = first_lane(rest)
            rest &= rest - 1
            if machine.hosts[lane] == number:
                alike |= 1 << lane
                _push_frame(machine, warp, call, function, lane, pc + 1)
        push(warp, function.entry, alike, calls + 1)
        lanes &= ~alike
    return Status.OK.value


@native
def _push_frame(machine: Any, warp: Any, call: Any, function: Any, lane: int, return_pc: int) -> None:
    stack, staging = _stack(machine, warp, lane), word(machine) + _STAGING
    frame = _new_frame(machine, warp, call, function, lane)
    _move(machine, warp, lane, call.arguments, call.argument_count, staging, True)
    _move(machine, warp, lane, call.saved, call.saved_count, stack + warp.stack_top[lane], True)
    write32(stack + frame, return_pc)
    write32(stack + frame + 4, warp.frame[lane])
    write32(stack + frame + 8, warp.stack_top[lane])
    warp.frame[lane], warp.stack_top[lane] = frame, frame + function.frame_bytes
    _move(machine, warp, lane, function.parameters, function.parameter_count, staging, False)


@native
def return_pc(machine: Any, warp: Any, lane: int) -> int:
    """Where a lane's function returns to, or -1 if the kernel has overwritten its frame's header."""
    header = _stack(machine, warp, lane) + warp.frame[lane]
    pc, frame, top = read32(header), read32(header + 4), read32(header + 8)
    if not below(pc - 1, machine.step_count - 1) or step_at(machine.steps, pc - 1).control != Control.CALL:
        return -1
    call = call_at(machine.calls, step_at(machine.steps, pc - 1).target)
    fits = (
        frame + call.frame_bytes <= top
        and top + _packed_bytes(machine, call.saved, call.saved_count) <= warp.frame[lane]
    )
    return pc if fits else -1


@native
def leave(machine: Any, warp: Any, pc: int, lanes: int) -> int:
    """Pop the frames of `lanes`, which return at `pc`. Return where they go on, or -1 after a fault."""
    function = function_at(machine.functions, step_at(machine.steps, pc).target)
    staging, onward = word(machine) + _STAGING, word(-1)
    while lanes:
        lane = first_lane(lanes)
        lanes &= lanes - 1
        others, onward = onward, return_pc(machine, warp, lane)
        if onward < 0 or (others >= 0 and onward != others):
            report(machine, warp, Fault.BROKEN_FRAME.value, pc, lane, word(0), word(0))
            return -1
        call, stack = call_at(machine.calls, step_at(machine.steps, onward - 1).target), _stack(machine, warp, lane)
        _move(machine, warp, lane, function.returns, function.return_count, staging, True)
        header = stack + warp.frame[lane]
        warp.frame[lane], warp.stack_top[lane] = read32(header + 4), read32(header + 8)
        _move(machine, warp, lane, call.saved, call.saved_count, stack + warp.stack_top[lane], False)
        _move(machine, warp, lane, call.results, call.result_count, staging, False)
    return onward
