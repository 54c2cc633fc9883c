"""Passes over a program's control flow: basic blocks, runs, reconvergence points and live registers."""

from collections.abc import Iterable

from tracestudio.engine.layout import JOIN_AT_RETURN, NO_JOIN, Control
from tracestudio.engine.program import Block, Program, Step
from tracestudio.ptx import flow
from tracestudio.ptx.model import Address, Symbol
from tracestudio.trace.columns import MAX_RUN_LENGTH


def as_set(registers: Iterable[int]) -> int:
    bits = 0
    for register in registers:
        bits |= 1 << register
    return bits


def live_before(step: Step, live_after: int) -> int:
    return (live_after if step.guard else live_after & ~as_set(step.writes)) | as_set(step.reads)


def split(program: Program) -> None:
    steps, blocks = program.steps, program.blocks
    leaders = {*program.entries, *(target for step in steps for target in step.targets)}
    leaders.update(pc + 1 for pc, step in enumerate(steps) if step.control or not step.falls_through)
    for pc, step in enumerate(steps):
        starts_block = pc in leaders or pc - blocks[-1].start == MAX_RUN_LENGTH
        if starts_block:
            blocks.append(Block(pc, pc))
        blocks[-1].end, step.block = pc + 1, len(blocks) - 1
        traits = step.handler.traits if step.handler else None
        # The clock counts whole runs, so a run starts at each instruction that reads it.
        if pc and (starts_block or (traits and traits.reads_clock)):
            steps[pc - 1].ends_run = True
        step.run_first = steps[pc - 1].run_first if pc and not steps[pc - 1].ends_run else pc
        step.ends_run = bool(step.control or step.guard or (traits and traits.meets) or pc + 1 == len(steps))
    for block in blocks:
        last = steps[block.end - 1]
        onward = [*last.targets, *[block.end] * last.falls_through]
        block.successors = list(dict.fromkeys(steps[pc].block for pc in onward))


def mark_reconvergence(program: Program) -> None:
    """Lanes that trap, or exit at a guarded instruction or inside a call, are not waited for."""
    graph, end = program.graph, len(program.blocks)
    for index, block in enumerate(program.blocks):
        last = program.steps[block.end - 1]
        if last.control == Control.RETURN or (
            last.control == Control.EXIT and last.unit.function.is_kernel and not last.guard
        ):
            graph[index] = [*block.successors, end]
    dominators = flow.immediate_post_dominators([*graph, []], end)
    for index, block in enumerate(program.blocks):
        at_end = NO_JOIN if program.steps[block.start].unit.function.is_kernel else JOIN_AT_RETURN
        block.join = at_end if dominators.get(index, end) == end else program.blocks[dominators[index]].start
    graph = program.graph
    for entry in program.entries:
        for rank, index in enumerate(reversed(flow.postorder(graph, program.steps[entry].block) if entry >= 0 else [])):
            program.blocks[index].priority = entry + rank


def mark_liveness(program: Program) -> None:
    used, overwritten, links = [], [], program.links
    for block in program.blocks:
        live = killed = 0
        for step in reversed(program.steps[block.start : block.end]):
            live = live_before(step, live)
            block.written |= as_set(step.writes)
            killed |= 0 if step.guard else as_set(step.writes)
        used.append(live)
        overwritten.append(killed)
    live_in = flow.live_on_entry(program.graph, used, overwritten)
    for block, live in zip(program.blocks, live_in, strict=True):
        block.live_in = live
        for successor in block.successors:
            block.live_out |= live_in[successor]
        last = program.steps[block.end - 1]
        callees = [last.callee] if last.callee >= 0 else links.pointer_targets
        if last.control == Control.CALL and links.may_reenter(links.numbers[last.unit.function.name], callees):
            last.saved = block.live_out | (_arguments(program, last) if "debug" in links.image.module.targets else 0)


def _arguments(program: Program, call: Step) -> int:
    """The registers into which the caller loaded its own parameters. A debugger shows them in backtraces."""
    names = {parameter.name for parameter in call.unit.function.parameters}
    return as_set(
        register
        for step in program.steps
        if step.unit is call.unit
        for operand in step.instruction.operands
        if isinstance(operand, Address) and isinstance(operand.base, Symbol) and operand.base.name in names
        for register in step.writes
    )
