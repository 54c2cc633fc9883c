"""Run one warp until it ends, blocks or spins."""

from typing import Any

from tracestudio.engine.layout import (
    CHUNK_INSTRUCTIONS,
    JOIN_AT_RETURN,
    NO_JOIN,
    STATUS_SHIFT,
    WARP,
    Control,
    Fault,
    PathState,
    Status,
)
from tracestudio.engine.native.barriers import arrive, exit_lanes
from tracestudio.engine.native.calls import enter, leave, return_pc
from tracestudio.engine.native.paths import choose_path, join_pc, open_join, push
from tracestudio.engine.native.pointers import (
    below,
    call,
    count_lanes,
    dump_at,
    first_lane,
    inlined,
    native,
    operand_at,
    path_of,
    read32,
    read64,
    run_at,
    step_at,
    word,
)
from tracestudio.engine.native.state import lane_value, report, top_path
from tracestudio.trace.columns import LANES, RunFlag

_SPLIT = int(RunFlag.SPLIT)
_PATIENCE = 256  # rounds of a polling loop that changes state, after which it counts as spinning all the same
_MEMBERS: int = WARP.fields["members"][1]  # type: ignore[index]


@inlined
def _end_run(machine: Any, warp: Any, first: int, end: int, mask: int, taken: int, paths: int, calls: int) -> None:
    machine.clock += end - first
    if machine.recording:
        run = run_at(machine.runs, machine.run_count)
        machine.run_count += 1
        run.warp, run.first, run.mask, run.taken, run.detail = warp.number, first, mask, taken, machine.detail
        run.length, run.flags, run.paths, run.calls = end - first, machine.flags, paths, min(calls, 255)
    machine.detail, machine.flags = 0, 0


@native
def _dump_registers(machine: Any, warp: Any, step: Any, pc: int, mask: int) -> None:
    for index in range(step.written_start, step.written_start + step.written_count):
        operand, dump = operand_at(machine.operands, index), dump_at(machine.dumps, machine.dump_count)
        machine.dump_count += 1
        dump.run, dump.instruction, dump.register, dump.mask = machine.run_count, pc, operand.register, mask
        for lane in range(LANES):
            dump.lanes[lane] = lane_value(warp, operand, lane) if mask >> lane & 1 else 0


@native
def _keeps_patterns(warp: Any, checks: int, mask: int) -> bool:
    """`checks` holds rows of a register's offset, its size and 32 lane offsets, and ends with -1."""
    while read64(checks) >= 0:
        register, size, lead = warp.registers + read64(checks), read64(checks + 8), first_lane(mask)
        base = read64(register + lead * size) - read64(checks + 16 + 8 * lead)
        for lane in range(LANES):
            if (
                mask >> lane & 1
                and read64(register + lane * size) - read64(checks + 16 + 8 * lane) - base << 64 - 8 * size
            ):
                return False
        checks += 8 * (2 + LANES)
    return True


@inlined
def _split(machine: Any, warp: Any, step: Any) -> tuple[int, int]:
    """Open the join of a divergent instruction. Return its pc and call depth."""
    path = top_path(warp)
    join, calls = step.join, path.calls
    if join == JOIN_AT_RETURN:
        join, calls = return_pc(machine, warp, first_lane(path.mask)), calls - 1
    open_join(warp, join, calls)
    machine.flags |= _SPLIT
    return join, calls


@native
def _branch_apart(machine: Any, warp: Any, step: Any, onward: int, target: int, taken: int, target_calls: int) -> None:
    staying, calls = top_path(warp).mask & ~taken, top_path(warp).calls
    count = warp.path_count
    join, join_calls = _split(machine, warp, step)
    waits = warp.path_count == count  # else a path at the join's pc finds its join for itself
    if not (waits and target == join and target_calls == join_calls):
        push(warp, target, taken, target_calls)
    if not (waits and onward == join and calls == join_calls):
        push(warp, onward, staying, calls)


@native
def _branch_by_index(machine: Any, warp: Any, step: Any, pc: int, taken: int) -> int:
    mask, calls, index = top_path(warp).mask, top_path(warp).calls, operand_at(machine.operands, step.target)
    for lane in range(LANES):
        machine.hosts[lane] = pc + 1
        if taken >> lane & 1:
            choice = lane_value(warp, index, lane)
            if not below(choice, step.list_count):
                report(machine, warp, Fault.BAD_BRANCH.value, pc, lane, choice, word(0))
                return Status.FAULT.value
            machine.hosts[lane] = read64(machine.lists + 8 * (step.list_start + choice))
    rest = mask
    while rest:
        target, alike = machine.hosts[first_lane(rest)], word(0)
        for lane in range(LANES):
            alike |= word(machine.hosts[lane] == target) << lane & rest
        if alike == mask:
            top_path(warp).pc = target
            break
        if rest == mask:
            _split(machine, warp, step)
        push(warp, target, alike, calls)
        rest &= ~alike
    return Status.OK.value


@native
def _notice_spinning(machine: Any, warp: Any, step: Any, pc: int) -> None:
    """The whole running path takes a polling loop's back edge. It spins if its live registers have not changed."""
    path = top_path(warp)
    fingerprint = word(0)
    for index in range(step.list_start, step.list_start + step.list_count):
        for lane in range(LANES):
            if path.mask >> lane & 1:
                fingerprint = (
                    fingerprint ^ lane_value(warp, operand_at(machine.operands, index), lane)
                ) * 0x100000001B3 + 1
    again = path.repeats > 0 and path.members == pc << 32 | path.mask
    unchanged = again and fingerprint == path.fingerprint
    path.members, path.fingerprint = pc << 32 | path.mask, fingerprint
    path.repeats = path.repeats + 1 if again else 1
    warp.polls += 1  # catches loops whose inner branches keep making new paths
    if unchanged or step.is_waiting or path.repeats > _PATIENCE or warp.polls > 4 * _PATIENCE:
        path.state, warp.polls = PathState.SPINNING.value, 0
        machine.spin_length += step.loop_length
        machine.spin_changes |= not (unchanged and step.mode)


@native
def _wait_for_partners(warp: Any, pc: int, lanes: int) -> None:
    """Park `lanes` at a warp collective, as one path for each member mask."""
    path = top_path(warp)
    calls, rest = path.calls, path.mask & ~lanes
    open_join(warp, pc + 1 if rest else NO_JOIN, calls)
    while lanes:
        members, alike = read32(word(warp) + _MEMBERS + 4 * first_lane(lanes)), word(0)
        for lane in range(LANES):
            alike |= word(warp.members[lane] == members) << lane & lanes
        warp.irregular |= alike != lanes
        waiting = push(warp, pc, alike, calls)
        waiting.state, waiting.members = PathState.AT_MEET.value, members
        lanes &= ~alike
    if rest:
        push(warp, pc + 1, rest, calls)


@native
def _steer(machine: Any, warp: Any, step: Any, pc: int, taken: int) -> int:
    """The rarer control instructions. The running path's pc is already past the instruction."""
    path = top_path(warp)
    if step.control == Control.CALL:
        return enter(machine, warp, pc, taken)
    if step.control == Control.INDEXED_BRANCH:
        return _branch_by_index(machine, warp, step, pc, taken)
    if step.control == Control.POLLING_BRANCH:
        path.pc = step.target
        _notice_spinning(machine, warp, step, pc)
        return Status.OK.value
    if taken != path.mask:  # a guarded return or barrier: the other lanes wait after it, or go on
        calls, staying = path.calls, path.mask & ~taken
        if step.control == Control.BARRIER:
            open_join(warp, pc + 1, calls)
        else:
            _split(machine, warp, step)
        push(warp, pc + 1, staying, calls)
        path = push(warp, pc + 1, taken, calls)
    if step.control == Control.BARRIER:
        arrive(machine, warp, step)
        return Status.OK.value
    onward = leave(machine, warp, pc, taken)
    if onward < 0:
        return Status.FAULT.value
    path.pc, path.calls = onward, path.calls - 1
    return Status.OK.value


@inlined
def _run_path(machine: Any, warp: Any) -> int:
    """Run the top path until the stack changes or Python is needed."""
    path = top_path(warp)
    pc, mask, paths, calls = path.pc, path.mask, warp.path_count, path.calls
    join, first, registers = join_pc(warp), pc, warp.registers
    met, stepwise = path.state == PathState.MET, machine.frontier != 0 and paths > 1
    warp.released, path.state = word(met), PathState.READY.value
    if pc == join and not met:
        warp.path_count -= 1
        return Status.OK.value
    while True:
        step = step_at(machine.steps, pc)
        if step.starts_block and not met:
            path.pc = pc
            if pc == join:
                warp.path_count -= 1
                return Status.OK.value
            if machine.clock >= machine.chunk_end or machine.access_count >= CHUNK_INSTRUCTIONS:
                return Status.CHUNK_FULL.value
            fused = step.fused[warp.irregular]
            if fused and machine.clock < machine.limit and not stepwise and not machine.resuming:
                result = call(fused, machine, warp, registers, mask, pc, join)
                status, pc = result >> STATUS_SHIFT, result & (1 << STATUS_SHIFT) - 1
                step = step_at(machine.steps, pc)
                first = step.run_first
                if status == Status.OK:
                    continue
                if status == Status.FAULT:
                    path.pc = pc
                    _end_run(machine, warp, first, pc + 1, mask, mask, paths, calls)
                    return status
            else:
                step.executions[warp.irregular] += 1
                machine.unfused += step.block_length

        status, taken = word(Status.OK.value), mask
        if step.guard >= 0:
            taken &= read32(registers + step.guard) ^ step.guard_flip
        if machine.debugging and not met:
            resuming, machine.resuming = machine.resuming, 0
            if machine.clock + pc - first >= machine.stop_at or (
                step.probe
                and not resuming
                and (step.probe == 1 or call(step.probe, machine, warp, registers, mask, pc, 0))
            ):
                status = Status.STOPPED.value
        if step.handler and taken and status == Status.OK:
            status = call(step.handler, machine, warp, registers, taken, pc, step.operands)
            if step.pattern_checks and not _keeps_patterns(warp, step.pattern_checks, mask):
                warp.irregular = 1
            if machine.register_values and status == Status.OK:
                _dump_registers(machine, warp, step, pc, taken)
        if status != Status.OK:
            path.pc = pc
            end = pc + (status == Status.FAULT)
            if end > first:
                _end_run(machine, warp, first, end, mask, taken if end > pc else mask, paths, calls)
            if status == Status.MEET:
                _wait_for_partners(warp, pc, taken)
            elif status == Status.RETRY:
                path.state = PathState.SPINNING.value
            else:
                return status
            return Status.OK.value
        if not step.ends_run:
            pc += 1
            continue

        onward, control, stack_changed = pc + 1, step.control, True
        path.pc = onward
        if control == Control.NONE or not taken:
            stack_changed = met
        elif control == Control.BRANCH and taken == mask:
            onward, stack_changed = step.target, False
        elif control == Control.BARRIER and taken == mask:
            arrive(machine, warp, step)
        elif control == Control.EXIT:
            exit_lanes(machine, warp, taken)
        elif taken != mask and (control == Control.BRANCH or control == Control.POLLING_BRANCH):
            _branch_apart(machine, warp, step, onward, step.target, taken, calls)
        else:
            status = _steer(machine, warp, step, pc, taken)
            if status == Status.FAULT:
                path.pc = pc
        _end_run(machine, warp, first, pc + 1, mask, taken, paths, calls)
        if stack_changed:
            return status
        pc = first = onward
        if stepwise or pc == join:
            path.pc = pc
            return Status.OK.value


@inlined
def _needs_choice(machine: Any, warp: Any) -> bool:
    if warp.path_count == 1:
        return top_path(warp).state != PathState.READY
    for index in range(warp.path_count):
        if path_of(warp, index).state != PathState.READY:
            return True
    return machine.frontier != 0


@native
def run_warp(machine: Any, warp: Any) -> int:
    """Return OK if the warp has ended or is blocked, YIELD if it spins, else what Python must attend to."""
    machine.warp = word(warp)
    while warp.alive and not warp.waiting:
        if _needs_choice(machine, warp):
            status = choose_path(machine, warp)
            if status != Status.OK:
                return status if status == Status.YIELD else Status.OK.value
        before, lanes = machine.clock, count_lanes(top_path(warp).mask)
        status = _run_path(machine, warp)
        machine.thread_instructions += (machine.clock - before) * lanes
        if status != Status.OK:
            return status
    return Status.OK.value
