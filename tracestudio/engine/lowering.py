"""From a kernel's syntax to a `Program`."""

from __future__ import annotations

from tracestudio.engine import blocks, control, polling
from tracestudio.engine.binding import bind, bind_scalar, leaves
from tracestudio.engine.codegen.handlers import handler_for
from tracestudio.engine.image import Image
from tracestudio.engine.layout import HOST_FUNCTION
from tracestudio.engine.linking import Links, Unit
from tracestudio.engine.program import Program, Step
from tracestudio.errors import SourceError
from tracestudio.ptx.model import Function, Instruction, Register
from tracestudio.ptx.types import PRED


def lower(image: Image, kernel: Function) -> Program:
    program = Program(Links(image, kernel))
    for unit in program.links.units:
        _lower_function(program, unit)
    blocks.split(program)
    blocks.mark_reconvergence(program)
    blocks.mark_liveness(program)
    polling.mark_loops(program)
    return program


def _lower_function(program: Program, unit: Unit) -> None:
    function, start = unit.function, len(program.steps)
    program.entries.append(start if function.parse_body else HOST_FUNCTION)
    if not function.parse_body:
        return
    instructions = function.body.instructions
    program.steps += [_lower_instruction(instruction, unit, start) for instruction in instructions]
    end = len(program.steps)
    if end == start or program.steps[-1].falls_through or any(end in step.targets for step in program.steps[start:]):
        last = instructions[-1] if instructions else Instruction("", (), (), function.line)
        program.steps.append(
            _lower_instruction(Instruction("ret", (), (), last.line, None, last.location), unit, start)
        )


def _lower_instruction(instruction: Instruction, unit: Unit, start: int) -> Step:
    step, module = Step(instruction, unit), unit.links.image.module
    try:
        if instruction.guard is not None:
            if not isinstance(instruction.guard, Register):
                raise ValueError("its guard is not a declared predicate")
            step.guard = bind_scalar(instruction.guard, PRED, unit)
            step.reads.append(step.guard.number)
        if not control.lower(step, start):
            step.operation = operation = bind(instruction, unit)
            step.handler = handler_for(operation, module.address_bits)
            for bound, registers in ((operation.sources, step.reads), (operation.destinations, step.writes)):
                registers += [leaf.number for leaf in leaves(list(bound.values())) if leaf.kind == "register"]
    except ValueError as problem:
        raise SourceError(f"{instruction.mnemonic}: {problem}", module.name, instruction.line) from None
    return step
