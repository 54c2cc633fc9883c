"""What ptxas knows while it compiles: which registers hold constants, and so which reciprocals it works out exactly."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import replace
from typing import Any

from tracestudio.engine.binding import BoundAddress, Leaf
from tracestudio.engine.isa import approximate
from tracestudio.engine.program import Program, Step
from tracestudio.trace.columns import Space


class Constants:
    """Tells with `in` whether an operand is constant. A register is if its only write copies a constant.

    With `banks`, kernel parameters and constant memory at a fixed address count too.
    """

    def __init__(self, program: Program, banks: bool = False) -> None:
        self.write_counts = Counter(register for step in program.steps for register in step.writes)
        self._registers: set[int] = set()
        copying = ("mov", "neg", "abs", "ld") if banks else ("mov",)
        for step in program.steps:
            copies = step.instruction.opcode in copying and not step.guard
            if copies and step.operation and step.operation.sources["a"] in self:
                self._registers.update(register for register in step.writes if self.write_counts[register] == 1)

    def __contains__(self, bound: object) -> bool:
        if isinstance(bound, BoundAddress):
            return bound.space in (Space.PARAM, Space.CONST) and bound.base in self
        return isinstance(bound, Leaf) and (
            bound.kind == "constant" or (bound.kind == "register" and bound.number in self._registers)
        )


@functools.cache
def _folded(*modifiers: tuple[str, Any]) -> dict[str, Any]:
    """Handlers are shared by the identity of their modifiers."""
    return dict(modifiers, folded=True)


def fold_divisors(program: Program) -> list[Step]:
    """Rewrite the approximate divisions by a constant, and return their steps."""
    constants, changed = Constants(program), []
    for step in program.steps:
        operation = step.operation
        if operation and operation.definition.meaning is approximate.div and operation.sources["b"] in constants:
            step.operation = replace(operation, modifiers=_folded(*operation.modifiers.items()))
            changed.append(step)
    return changed
