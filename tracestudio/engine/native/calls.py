"""Calls and returns.

Each function has registers of its own; a call that can recurse saves the caller's live ones on the thread's stack.
A frame starts with the return pc, the caller's frame and the caller's stack top.
"""

from typing import Any

from tracestudio.engine.layout import HOST_FUNCTION, OPERAND, Control, Fault, Place, Status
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
    write64,
)
from tracestudio.engine.native.state import lane_value, report, top_path
from tracestudio.trace.columns import CODE_WINDOW, FUNCTION_SPACING

_VALUE: int = OPERAND.fields["value"][1]  # type: ignore[index]
_TO_STAGING, _FROM_STAGING, _TO_STACK, _FROM_STACK = range(4)  # the even ones pack


@inlined
def _move_predicate(warp: Any, operand: Any, lane: int, packed: int, outwards: bool) -> None:
    if outwards:
        write32(packed, lane_value(warp, operand, lane))
    else:
        at = warp.registers + operand.value
        write32(at, read32(at) & ~(1 << lane) | (read32(packed) & 1) << lane)


@native
def _move(machine: Any, warp: Any, lanes: int, start: int, count: int, way: int) -> None:
    """Pack the lanes' operands into their staging rows or onto their stack tops, or unpack them from there."""
    outwards, on_stack = way % 2 == 0, word(way >= _TO_STACK)
    rows, row_bytes = (warp.local, machine.local_bytes) if on_stack else (machine.call_staging, machine.call_bytes)
    for index in range(start, start + count):
        operand, rest = operand_at(machine.operands, index), lanes
        size, in_frame = operand.size, word(operand.place == Place.FRAME)
        if in_frame:
            own, own_bytes = warp.local + operand.value, machine.local_bytes
        elif operand.place == Place.REGISTER:
            own, own_bytes = warp.registers + operand.value, size
        else:
            own, own_bytes = word(operand) + _VALUE, word(0)
        while rest:
            lane = first_lane(rest)
            rest &= rest - 1
            packed = rows + lane * row_bytes + on_stack * warp.stack_top[lane]
            at = own + lane * own_bytes + in_frame * warp.frame[lane]
            to, source = (packed, at) if outwards else (at, packed)
            if size == 4:
                write32(to, read32(source))
            elif size == 8:
                write64(to, read64(source))
            elif size:
                copy(to, source, size)
            else:
                _move_predicate(warp, operand, lane, packed, outwards)
        rows += size or 4


@inlined
def _callee(machine: Any, warp: Any, call: Any, lane: int) -> int:
    """The function that a lane calls, or -1 if its pointer leads to none that fits the call."""
    if call.callee >= 0:
        return call.callee
    offset = lane_value(warp, operand_at(machine.operands, call.pointer), lane) - CODE_WINDOW
    if offset % FUNCTION_SPACING or not below(offset, machine.function_count * FUNCTION_SPACING):
        return -1
    number = read64(machine.function_numbers + offset // FUNCTION_SPACING * 8)
    return (
        number if number >= 0 and function_at(machine.functions, number).parameter_bytes == call.argument_bytes else -1
    )


@inlined
def _new_frame(warp: Any, call: Any, function: Any, lane: int) -> int:
    return warp.stack_top[lane] + call.saved_bytes + function.alignment - 1 & -function.alignment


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
            report(machine, warp, word(Fault.BAD_CALL.value), pc, lane, pointer, word(0))
            return Status.FAULT.value
        function = function_at(machine.functions, number)
        if _new_frame(warp, call, function, lane) + function.frame_bytes > machine.local_bytes:
            report(machine, warp, word(Fault.STACK_OVERFLOW.value), pc, lane, word(0), word(0))
            return Status.FAULT.value
    _move(machine, warp, lanes, call.arguments, call.argument_count, word(_TO_STAGING))
    _move(machine, warp, lanes, call.saved, call.saved_count, word(_TO_STACK))
    path = top_path(warp)
    calls, direct = path.calls, lanes == path.mask and warp.path_count == 1 and call.callee >= 0
    if not direct:  # a split warp marks each call with a join, which keeps paths of different invocations apart
        open_join(warp, pc + 1, calls)
    while lanes:
        number, alike, rest = machine.hosts[first_lane(lanes)], word(0), lanes
        function = function_at(machine.functions, number)
        while rest:
            lane = first_lane(rest)
            rest &= rest - 1
            if machine.hosts[lane] == number:
                alike |= 1 << lane
                frame = _new_frame(warp, call, function, lane)
                header = warp.local + lane * machine.local_bytes + frame
                write32(header, pc + 1)
                write32(header + 4, warp.frame[lane])
                write32(header + 8, warp.stack_top[lane])
                warp.frame[lane], warp.stack_top[lane] = frame, frame + function.frame_bytes
        _move(machine, warp, alike, function.parameters, function.parameter_count, word(_FROM_STAGING))
        if direct:
            path.pc, path.calls = function.entry, calls + 1
        else:
            push(warp, function.entry, alike, calls + 1)
        lanes &= ~alike
    return Status.OK.value


@inlined
def return_pc(machine: Any, warp: Any, lane: int) -> int:
    """Where a lane's function returns to, or -1 if the kernel has overwritten its frame's header."""
    pc = read32(warp.local + lane * machine.local_bytes + warp.frame[lane])
    return (
        pc if below(pc - 1, machine.step_count - 1) and step_at(machine.steps, pc - 1).control == Control.CALL else -1
    )


@native
def leave(machine: Any, warp: Any, pc: int, lanes: int) -> int:
    """Pop the frames of `lanes`, which return at `pc`. Return where they go on, or -1 after a fault."""
    function = function_at(machine.functions, step_at(machine.steps, pc).target)
    onward, rest = return_pc(machine, warp, first_lane(lanes)), lanes
    call = call_at(machine.calls, step_at(machine.steps, onward - 1).target if onward >= 0 else 0)
    _move(machine, warp, lanes, function.returns, function.return_count, word(_TO_STAGING))
    while rest:
        lane = first_lane(rest)
        rest &= rest - 1
        header = warp.local + lane * machine.local_bytes + warp.frame[lane]
        frame, top = read32(header + 4), read32(header + 8)
        if read32(header) != onward or frame + call.frame_bytes > top or top + call.saved_bytes > warp.frame[lane]:
            report(machine, warp, word(Fault.BROKEN_FRAME.value), pc, lane, word(0), word(0))
            return -1
        warp.frame[lane], warp.stack_top[lane] = frame, top
    _move(machine, warp, lanes, call.saved, call.saved_count, word(_FROM_STACK))
    _move(machine, warp, lanes, call.results, call.result_count, word(_FROM_STAGING))
    return onward
