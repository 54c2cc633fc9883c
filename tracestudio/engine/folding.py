"""What ptxas works out while it compiles. It does so exactly, where the GPU would approximate."""

import functools
from collections import Counter
from dataclasses import replace
from typing import Any

from tracestudio.engine.binding import BoundAddress, Leaf
from tracestudio.engine.codegen.value import Value, intrinsic
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import Definition
from tracestudio.engine.isa import approximate
from tracestudio.engine.isa.rounding import flush, loose
from tracestudio.engine.program import Program, Step
from tracestudio.ptx.types import F32, F64
from tracestudio.trace.columns import Space

_FUNCTIONS = {"ex2": "exp2", "lg2": "log2", "sin": "sin", "cos": "cos", "sqrt": "sqrt", "rsqrt": "sqrt", "rcp": ""}
_FOLDED = (approximate.ex2, approximate.lg2, approximate.sine, approximate.root, approximate.rcp)


class Constants:
    """Tells with `in` whether an operand is constant. A register is if its only write computes it from constants."""

    def __init__(self, program: Program) -> None:
        self.write_counts = Counter(register for step in program.steps for register in step.writes)
        self._computed: set[int] = set()
        self._banked: set[int] = set()
        for step in program.steps:
            if (
                not (step.operation and step.handler)
                or step.guard
                or any(self.write_counts[r] > 1 for r in step.writes)
            ):
                continue
            sources = step.operation.sources
            if step.instruction.opcode in ("mov", "neg", "abs", "ld") and self.is_in_bank(sources["a"]):
                self._banked.update(step.writes)
            if self._computed.issuperset(step.reads) and _only_computes(step):
                self._computed.update(step.writes)

    def __contains__(self, bound: object) -> bool:
        return isinstance(bound, Leaf) and (
            bound.kind == "constant" or (bound.kind == "register" and bound.number in self._computed)
        )

    def is_in_bank(self, bound: object) -> bool:
        """Kernel parameters and constant memory at a fixed address count too."""
        if isinstance(bound, BoundAddress):
            return bound.space in (Space.PARAM, Space.CONST) and bound.base in self
        return bound in self or (isinstance(bound, Leaf) and bound.kind == "register" and bound.number in self._banked)


def _only_computes(step: Step) -> bool:
    assert step.operation
    plain = all(leaf.kind in ("constant", "register") for leaf in step.operation.leaves())
    return plain and not step.operation.definition.parameters & {"warp", "memory"}


def _exactly(warp: Warp, a: Value, opcode: str, ftz: bool) -> Value:
    ftz |= opcode == "sin"
    result = flush(warp.first(a), ftz).to(F64)
    result = intrinsic(_FUNCTIONS[opcode], result) if _FUNCTIONS[opcode] else result
    return flush(loose((1 / result if opcode in ("rsqrt", "rcp") else result).to(F32)), ftz)


@functools.cache
def _exact_form(definition: Definition, opcode: str, ftz: bool) -> tuple[Definition, dict[str, Any]]:
    """Handlers are shared by the identity of these."""
    parameters = frozenset(("warp", "a", "opcode", "ftz"))
    return replace(definition, meaning=_exactly, parameters=parameters), {"opcode": opcode, "ftz": ftz}


@functools.cache
def _folded(*modifiers: tuple[str, Any]) -> dict[str, Any]:
    return dict(modifiers, folded=True)


def fold(program: Program, constants: Constants) -> list[Step]:
    """Rewrite the approximations of constants and the approximate divisions by them, and return their steps."""
    changed = []
    for step in program.steps:
        if not (operation := step.operation):
            continue
        if operation.definition.meaning is approximate.div and operation.sources["b"] in constants:
            step.operation = replace(operation, modifiers=_folded(*operation.modifiers.items()))
            changed.append(step)
        elif operation.definition.meaning in _FOLDED and operation.sources["a"] in constants:
            definition, modifiers = _exact_form(
                operation.definition, step.instruction.opcode, operation.modifiers["ftz"]
            )
            step.operation = replace(operation, definition=definition, modifiers=modifiers)
            changed.append(step)
    return changed
