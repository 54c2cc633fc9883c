"""Find the approximate divisions by a constant, whose reciprocal ptxas works out exactly while it compiles."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import replace
from typing import Any

from tracestudio.engine.binding import Leaf
from tracestudio.engine.isa import approximate
from tracestudio.engine.program import Program, Step


@functools.cache
def _folded(*modifiers: tuple[str, Any]) -> dict[str, Any]:
    """Handlers are shared by the identity of their modifiers."""
    return dict(modifiers, folded=True)


def fold_divisors(program: Program) -> list[Step]:
    """Rewrite operations, and return their steps. A register is constant if its only write moves a constant."""
    writes = Counter(register for step in program.steps for register in step.writes)
    constants: set[int] = set()

    def is_constant(bound: object) -> bool:

        return isinstance(bound, Leaf) and (
            bound.kind == "constant" or (bound.kind == "register" and bound.number in constants)
        )

    changed = []
    for step in program.steps:
        if not (operation := step.operation):
            continue
        if step.instruction.opcode == "mov" and not step.guard and is_constant(operation.sources["a"]):
            constants.update(register for register in step.writes if writes[register] == 1)
        elif operation.definition.meaning is approximate.div and is_constant(operation.sources["b"]):
            step.operation = replace(operation, modifiers=_folded(*operation.modifiers.items()))
            changed.append(step)
    return changed
