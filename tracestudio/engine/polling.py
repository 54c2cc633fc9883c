"""Find the loops that may be waiting for another thread. Only their back edges pay for spin detection."""

from collections.abc import Callable

from tracestudio.engine.blocks import as_set
from tracestudio.engine.layout import Control
from tracestudio.engine.program import PollingLoop, Program, Step
from tracestudio.ptx import flow

_FRESH_LOADS = {"volatile", "relaxed", "acquire", "mmio", "cv", "cg"}
_FENCES = {"membar", "fence", "nanosleep"}
_WAITS = {"test_wait", "try_wait"}


def _polls(step: Step) -> bool:
    opcode, modifiers = step.instruction.opcode, step.instruction.modifiers
    fresh = _FRESH_LOADS if opcode == "ld" else _WAITS if opcode == "mbarrier" else set()
    return opcode == "atom" or not fresh.isdisjoint(modifiers)


def _changes_more_than_registers(step: Step) -> bool:
    if step.handler is None:
        return step.control in (Control.CALL, Control.BARRIER)
    traits = step.handler.traits
    repeatable = not {"cas", "exch", "or", "and", *_WAITS}.isdisjoint(step.instruction.modifiers)
    return traits.stores or traits.reads_clock or (traits.atomic and not repeatable)


def _steered_by_polls(loop: list[Step], exits: list[Step], polling_calls: set[int]) -> bool:
    """Whether a polled value can reach a branch that leaves the loop, through registers or on-chip memory."""
    fenced = any(step.instruction.opcode in _FENCES for step in loop)
    tainted, in_memory = 0, any(step.control == Control.CALL and step.callee in polling_calls for step in loop)
    while True:
        before = tainted, in_memory
        for step in loop:
            modifiers = step.instruction.modifiers
            loads, on_chip = step.instruction.opcode == "ld" or step.control == Control.CALL, "global" not in modifiers
            if _polls(step) or as_set(step.reads) & tainted or (loads and (fenced or (in_memory and on_chip))):
                tainted |= as_set(step.writes)
                in_memory |= step.instruction.opcode == "st" and on_chip
        if any(as_set(step.reads) & tainted for step in exits):
            return True
        if any(step.targets and as_set(step.reads) & tainted for step in loop):  # a flag may be set by control flow
            return (
                any(_polls(step) and step.instruction.opcode != "atom" for step in loop)
                or any(not {"cas", "exch"}.isdisjoint(step.instruction.modifiers) for step in loop)
                or in_memory
            )
        if before == (tainted, in_memory):
            return False


def _polls_or_fences(step: Step) -> bool:
    return _polls(step) or step.instruction.opcode in _FENCES


def _waits(step: Step) -> bool:
    return step.instruction.opcode == "nanosleep" or not _WAITS.isdisjoint(step.instruction.modifiers)


def _functions_that(do: Callable[[Step], bool], program: Program) -> set[int]:
    """The callees that do so themselves or through their own calls; -1 stands for calls through pointers."""
    links = program.links
    direct = {links.numbers[step.unit.function.name] for step in program.steps if do(step)}
    found = flow.reachable(flow.reverse(links.call_graph), direct)
    return found | {-1} if found.intersection(links.pointer_targets) else found


def mark_loops(program: Program) -> None:
    steps = program.steps
    if not any(map(_polls_or_fences, steps)):
        return
    polling_calls, waiting_calls = _functions_that(_polls_or_fences, program), _functions_that(_waits, program)
    graph = program.graph
    backwards = flow.reverse(graph)
    for pc, step in enumerate(steps):
        if step.control != Control.BRANCH or step.targets[0] > pc:
            continue
        header = steps[step.targets[0]].block
        inside = (flow.reachable(backwards, [step.block], stop=header) | {header}) & flow.reachable(graph, [header])
        blocks = [program.blocks[index] for index in sorted(inside)]
        loop = [each for block in blocks for each in steps[block.start : block.end]]
        lasts = [(block, steps[block.end - 1]) for block in blocks]
        exits = [
            last
            for block, last in lasts
            if not inside.issuperset(block.successors) or last.control in (Control.EXIT, Control.RETURN)
        ]
        if step.block in inside and _steered_by_polls(loop, exits, polling_calls):
            carried = program.blocks[header].live_in & as_set(register for each in loop for register in each.writes)
            step.control = Control.POLLING_BRANCH
            waits = any(
                _waits(each) or (each.control == Control.CALL and each.callee in waiting_calls) for each in loop
            )
            step.loop = PollingLoop(len(loop), carried, waits, not any(map(_changes_more_than_registers, loop)))
