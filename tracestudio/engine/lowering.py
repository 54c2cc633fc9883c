"""From a kernel's syntax to a `Program`."""

from dataclasses import replace

from tracestudio.engine import blocks, contraction, control, folding, polling
from tracestudio.engine.binding import bind, bind_scalar, leaves
from tracestudio.engine.codegen.handlers import handler_for
from tracestudio.engine.definition import candidates
from tracestudio.engine.image import Image
from tracestudio.engine.layout import HOST_FUNCTION
from tracestudio.engine.linking import Links, Unit
from tracestudio.engine.program import Program, Step
from tracestudio.errors import SourceError
from tracestudio.ptx.model import Function, Instruction, Module, Register
from tracestudio.ptx.types import PRED

_FLUSHING_TARGETS = {"sm_10", "sm_11", "sm_12", "sm_13"}


def lower(image: Image, kernel: Function) -> Program:
    program = Program(Links(image, kernel))
    for unit in program.links.units:
        _lower_function(program, unit)
    blocks.split(program)
    blocks.mark_reconvergence(program)
    blocks.mark_liveness(program)
    constants = folding.Constants(program)
    for step in folding.fold(program, constants):
        _attach_handler(step)
    if fused := contraction.contract(program, constants):
        for step in fused:
            _attach_handler(step)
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
            step.operation = bind(_with_implied_ftz(instruction, module), unit)
            _attach_handler(step)
    except (ValueError, TypeError) as problem:  # a TypeError comes from operands of unequal widths
        raise SourceError(f"{instruction.mnemonic}: {problem}", module.name, instruction.line) from None
    return step


def _attach_handler(step: Step) -> None:
    """Compile a step's operation, and add its registers to those that the step already names."""
    assert step.operation
    step.handler = handler_for(step.operation, step.unit.links.image.module.address_bits)
    for bound, registers in ((step.operation.sources, step.reads), (step.operation.destinations, step.writes)):
        named = [leaf.number for leaf in leaves(list(bound.values())) if leaf.kind == "register"]
        registers += [register for register in named if register not in registers]


def _with_implied_ftz(instruction: Instruction, module: Module) -> Instruction:
    """Code for sm_1x flushes single-precision subnormals without saying so."""
    if "f32" not in instruction.modifiers or _FLUSHING_TARGETS.isdisjoint(module.targets):
        return instruction
    modifiers = ("ftz", *instruction.modifiers)
    return replace(instruction, modifiers=modifiers) if candidates(instruction.opcode, modifiers) else instruction
