"""Fuse mul and add into fma where ptxas does, so that kernels give the numbers that they give on a GPU.

Neither may name a rounding mode, and they must agree in type and .ftz. Every use of the product must be such an add or
sub, perhaps through mov and neg. The uses must lie in the same straight stretch of machine code, unless a factor is a
constant or a kernel parameter. Of two products, a sum takes in the one with fewer uses, or else the first.
An approximate division ends with such a product, which can be fused too.
Both instructions still execute and appear in the trace; the add computes its result from the product's factors.
"""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tracestudio.engine.binding import Leaf, Operation
from tracestudio.engine.codegen.operations import storage
from tracestudio.engine.codegen.value import Value
from tracestudio.engine.definition import Definition
from tracestudio.engine.folding import Constants
from tracestudio.engine.isa import approximate, floating, half
from tracestudio.engine.isa.formats import elementwise
from tracestudio.engine.isa.groups import BF16S
from tracestudio.engine.isa.rounding import negate
from tracestudio.engine.layout import Control
from tracestudio.engine.program import Block, Program, Step

_ARITHMETIC = (floating.add, floating.mul, half.arithmetic)


@dataclass(eq=False)
class _Product:
    pc: int
    operation: Operation
    stretch: int | None  # None if it can be fused anywhere
    fusable: bool = True
    uses: int = 0
    kept: dict[str, Leaf] = field(default_factory=dict)  # copies of the factors, if a use comes after their overwriting


class _Term(NamedTuple):
    product: _Product
    negated: bool


class _Use(NamedTuple):
    operand: str
    term: _Term
    needs_copies: bool  # of the factors


def _contracted(
    a: Value, b: Value, c: Value, minus_product: bool, minus_c: bool, ftz: bool = False, sat: bool = False
) -> Value:
    minus = negate if a.type.is_float else functools.partial(elementwise, lambda each: each ^ 0x8000)
    a, c = minus(a) if minus_product else a, minus(c) if minus_c else c
    return floating.fma(a, b, c, "rn", ftz, sat) if a.type.is_float else half.fma(a, b, c, ftz=ftz, sat=sat)


@functools.cache
def _sum_form(definition: Definition, *modifiers: tuple[str, Any]) -> tuple[Definition, dict[str, Any]]:
    """Handlers are shared by the identity of these."""
    parameters = frozenset(("a", "b", "c", "minus_product", "minus_c", "ftz", "sat"))
    return replace(definition, meaning=_contracted, parameters=parameters), dict(modifiers)


@functools.cache
def _keeping_form(definition: Definition, *modifiers: tuple[str, Any]) -> tuple[Definition, dict[str, Any]]:
    def product(a: Value, b: Value, **others: Any) -> tuple[Value, ...]:
        return definition.meaning(a, b, **others), a, b

    def quotient(a: Value, ftz: bool, b: Value | None = None, **others: Any) -> tuple[Value, ...]:
        a, b = (
            approximate.factors(a.like(1), a, "full", ftz)
            if b is None
            else approximate.factors(a, b, ftz=ftz, **others)
        )
        return floating.mul(a, b, "rn", ftz), a, b

    return replace(definition, meaning=product if definition.meaning in _ARITHMETIC else quotient), dict(modifiers)


def _contractible(step: Step, *opcodes: str) -> bool:
    operation = step.operation
    return (
        step.instruction.opcode in opcodes
        and operation is not None
        and operation.definition.meaning in _ARITHMETIC
        and not (operation.modifiers.get("rounding") or operation.modifiers.get("rn"))
    )


def _is_quotient(operation: Operation) -> bool:
    meaning = operation.definition.meaning
    return meaning is approximate.div or (meaning is approximate.rcp and not operation.modifiers["ftz"])


def _ends_stretch(step: Step) -> bool:
    """Whether ptxas makes a branch or a call of it, at least for a while."""
    opcode, modifiers = step.instruction.opcode, step.instruction.modifiers
    if step.guard and not (step.handler and step.handler.traits.is_pure):
        return True
    if opcode in ("div", "rem", "rcp", "sqrt", "rsqrt"):
        return {"approx", "full", "u32"}.isdisjoint(modifiers) or ("f64" in modifiers and "ftz" not in modifiers)
    return opcode in ("membar", "fence")


def _kind(operation: Operation) -> tuple[Any, bool]:
    return operation.modifiers["type"], operation.modifiers.get("ftz", False)


class _Search:
    def __init__(self, program: Program, constants: Constants) -> None:
        self.program, self.constants, self.stretch = program, constants, 0
        self.held: dict[int, _Term] = {}  # by register
        self.fresh: set[int] = set()  # the registers that have got a product since the last branch or join
        self.seen: set[int] = set()  # those that have been read
        self.last_write: dict[int, int] = {}
        self.sums: list[tuple[Step, list[_Use]]] = []

    def spoil(self, registers: list[int]) -> None:
        for register in registers:
            if term := self.held.get(register):
                term.product.fusable = False

    def term(self, bound: object) -> _Term | None:
        return (
            self.held.get(bound.number)
            if isinstance(bound, Leaf) and bound.kind == "register" and not bound.offset
            else None
        )

    def visit(self, pc: int, step: Step) -> None:
        operation, opcode, result = step.operation, step.instruction.opcode, None
        if not self.held or self.held.keys().isdisjoint(step.reads):
            pass
        elif operation and _contractible(step, "add", "sub"):
            self.visit_sum(step, operation)
        elif (
            operation
            and opcode in ("mov", "neg")
            and (term := self.term(operation.sources["a"]))
            and self.passes_on(step, term)
        ):
            result = _Term(term.product, term.negated != (opcode == "neg"))
        else:
            self.spoil(step.reads)
        multiplies = operation and (_contractible(step, "mul") or _is_quotient(operation))
        if operation and multiplies and not step.guard and not operation.modifiers.get("sat"):
            stretch = None if self.has_constant(operation) else self.stretch
            result = _Term(_Product(pc, operation, stretch, operation.destinations["d"] not in self.constants), False)
        if step.guard:
            self.spoil(step.writes)
        self.stretch += _ends_stretch(step)
        self.seen.update(step.reads)
        for register in step.writes:
            self.last_write[register] = pc
            self.held.pop(register, None)
            if result:
                self.held[register] = result
                self.fresh.add(register)
                if self.constants.write_counts[register] == 1 and register in self.seen:  # by code that stands earlier
                    result.product.fusable = False

    def has_constant(self, operation: Operation) -> bool:
        if _is_quotient(operation):  # its dividend is scaled first, unless subnormals are flushed
            is_plain = operation.modifiers["ftz"] and operation.modifiers.get("mode") == "approx"
            return "folded" in operation.modifiers or (is_plain and self.constants.is_in_bank(operation.sources["a"]))
        return any(map(self.constants.is_in_bank, operation.sources.values()))

    def leave(self, block: Block) -> None:
        """A product goes on only in a register that nothing else writes."""
        for register in self.fresh & self.held.keys():
            if self.held[register].product.stretch is not None or self.constants.write_counts[register] > 1:
                product = self.held.pop(register).product
                product.fusable &= not block.live_out >> register & 1
        self.fresh.clear()
        self.stretch += 1

    def passes_on(self, step: Step, term: _Term) -> bool:
        assert step.operation
        type, product_type = step.operation.modifiers["type"], term.product.operation.modifiers["type"]
        copies = step.instruction.opcode == "mov" and type.bits == product_type.bits
        negates = type is product_type and type.name not in BF16S  # which the GPU negates with an fma of its own
        return not step.guard and isinstance(step.operation.destinations["d"], Leaf) and (copies or negates)

    def visit_sum(self, step: Step, operation: Operation) -> None:
        terms = {name: term for name in "ab" if (term := self.term(operation.sources[name]))}
        doubled = len(terms) == 2 and terms["a"].product is terms["b"].product
        uses = []
        for name, term in terms.items():
            product = term.product
            product.uses += 1
            product.fusable &= not doubled and _kind(product.operation) == _kind(operation)
            product.fusable &= product.stretch in (None, self.stretch)
            source = self.program.steps[product.pc]
            gone = source.block != step.block or any(self.last_write.get(r, -1) >= product.pc for r in source.reads)
            uses.append(_Use(name, term, gone or _is_quotient(product.operation)))
        self.sums.append((step, uses))

    def choose(self) -> list[tuple[Step, _Use]]:
        """Products with one use go first. One that a sum passes over must be computed, and is fused no further."""
        chosen: dict[int, tuple[Step, _Use]] = {}
        for most_uses in (1, len(self.sums)):
            for index, (step, uses) in enumerate(self.sums):
                fit = [use for use in uses if use.term.product.fusable and use.term.product.uses <= most_uses]
                if fit and index not in chosen:
                    best = min(fit, key=lambda use: use.term.product.uses)
                    chosen[index] = step, best
                    for use in uses:
                        use.term.product.fusable &= use is best
        return list(chosen.values())


def contract(program: Program, constants: Constants) -> list[Step]:
    """Rewrite operations, and return their steps. It needs live registers, and leaves them out of date."""
    search, steps = _Search(program, constants), program.steps
    joins = {*program.entries, *(target for step in steps for target in step.targets)}
    for block in program.blocks:
        for pc in range(block.start, block.end):
            search.visit(pc, steps[pc])
        if block.end in joins or steps[block.end - 1].control not in (Control.NONE, Control.BARRIER):
            search.leave(block)
    changed = []
    for step, (name, term, needs_copies) in search.choose():
        if needs_copies and not term.product.kept:
            changed.append(_keep_factors(program, term.product))
        changed.append(_fuse(step, name, term, term.product.kept if needs_copies else term.product.operation.sources))
    return changed


def _keep_factors(program: Program, product: _Product) -> Step:
    step, operation = program.steps[product.pc], product.operation
    type = operation.modifiers["type"]
    for name in "ab":
        register = program.links.registers.add(f"{name} of line {step.instruction.line}", storage(type))
        product.kept[name] = Leaf("register", type, storage(type), register)
    form = _keeping_form(operation.definition, *operation.modifiers.items())
    step.operation = Operation(
        *form,
        operation.sources,
        {**operation.destinations, **{f"kept_{name}": leaf for name, leaf in product.kept.items()}},
    )
    return step


def _fuse(step: Step, name: str, term: _Term, factors: dict[str, Any]) -> Step:
    assert step.operation
    operation, subtracts = step.operation, step.instruction.opcode == "sub"
    signs = {"minus_product": term.negated != (subtracts and name == "b"), "minus_c": subtracts and name == "a"}
    sources = {"a": factors["a"], "b": factors["b"], "c": operation.sources["b" if name == "a" else "a"]}
    form = _sum_form(operation.definition, *operation.modifiers.items(), *signs.items())
    step.operation = Operation(*form, sources, operation.destinations)
    return step
