"""Which registers are uniform or patterned where each block starts, and which ones a write must not clobber.

The shapes come from running the definitions themselves, with the IR thrown away, until nothing changes. They hold
among the lanes of one path, as long as paths split and meet only as the post-dominators say.
"""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field

from tracestudio.engine.codegen import affine
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.builder import Builder
from tracestudio.engine.codegen.fused import ALL_REGISTERS, FusedEmitter, Geometry
from tracestudio.engine.layout import Control
from tracestudio.engine.program import Program
from tracestudio.ptx import flow


@dataclass
class Facts:
    """By block."""

    shapes: dict[int, dict[int, Shape]]  # of the reachable blocks; a register that is left out varies
    protected: list[int]
    sizes: dict[int, int] = field(default_factory=dict)  # in lines of IR
    speculated: dict[int, dict[int, Shape]] = field(default_factory=dict)  # by pc; see `FusedEmitter`


class _Analysis:
    def __init__(self, program: Program, geometry: Geometry, regular: bool, editable: bool) -> None:
        self.editable = editable
        self.program, self.geometry, self.regular, self.graph = program, geometry, regular, program.graph
        # Another path may be in the middle of its own call of a device function.
        own = [regular and program.steps[block.start].unit.function.is_kernel for block in program.blocks]
        self.facts = Facts({}, [0 if alone else ALL_REGISTERS for alone in own])
        self.varying = [0] * len(program.blocks)  # on entry, because lanes that ran different code meet there
        self.divergent: set[int] = set()
        self.pending: list[tuple[int, int]] = []

    def run(self) -> Facts:
        for pc in self.program.entries:
            if pc >= 0:
                self.flow_into(self.program.steps[pc].block, {})
        while self.pending:
            self.visit(heapq.heappop(self.pending)[1])
        return self.facts

    def flow_into(self, index: int, shapes: dict[int, Shape]) -> None:
        block, known = self.program.blocks[index], self.facts.shapes.get(index)
        wanted = block.live_in & ~self.varying[index]
        met = {
            r: shape if known is None else affine.meet(shape, known.get(r))
            for r, shape in shapes.items()
            if wanted >> r & 1
        }
        kept = {register: shape for register, shape in met.items() if shape}
        if kept != known:
            self.facts.shapes[index] = kept
            if (block.priority, index) not in self.pending:
                heapq.heappush(self.pending, (block.priority, index))

    def visit(self, index: int) -> None:
        block, shapes = self.program.blocks[index], self.facts.shapes[index]
        last = self.program.steps[block.end - 1]
        with Builder().active() as ir:
            emitter = FusedEmitter(ir, self.program, self.geometry, recording=False)
            guard = emitter.emit_block(block, shapes, 0)
        self.facts.sizes[index] = len(ir.lines)
        for pc in range(block.start, block.end):
            self.facts.speculated.pop(pc, None)
        after = {**shapes, **{register: value.shape for register, value in emitter.values.items()}}
        after.update(dict.fromkeys(last.writes if last.control else ()))
        if self.regular:
            self.facts.speculated.update(emitter.speculated)
            splits = last.control == Control.INDEXED_BRANCH or (guard is not None and not guard.is_uniform)
            if splits and (last.targets or last.control == Control.RETURN) and index not in self.divergent:
                self.mark_divergent(index)
        trusted = after if self.regular else self.invariant(index, emitter)
        kept = {register: shape for register in trusted if (shape := after[register])}
        for successor in block.successors:
            self.flow_into(successor, kept)

    def invariant(self, index: int, emitter: FusedEmitter) -> Iterable[int]:
        """Without regular joins, only what the kernel's first block sets once and for all keeps its shape."""
        if index:
            return self.facts.shapes[index]
        rewritten = 0
        for block in self.program.blocks[1:]:
            rewritten |= block.written
        repeats = any(0 in targets for targets in self.graph)
        return (
            ()
            if repeats or self.editable or emitter.speculated
            else {r for r in emitter.values if not rewritten >> r & 1}
        )

    def mark_divergent(self, index: int) -> None:
        self.divergent.add(index)
        blocks, block = self.program.blocks, self.program.blocks[index]
        join = self.program.steps[block.join].block if block.join >= 0 else -1
        sides = [flow.reachable(self.graph, [successor], stop=join) for successor in block.successors]
        for side in sides:
            needed, written = blocks[join].live_in if join >= 0 else 0, 0
            for other in set[int]().union(*(each for each in sides if each is not side)):
                needed |= blocks[other].live_in | blocks[other].written
            for member in side:
                self.facts.protected[member] |= needed
                written |= blocks[member].written
            if join >= 0:
                self.varying[join] |= written
        if join in self.facts.shapes:
            self.flow_into(join, self.facts.shapes[join])


def analyse(program: Program, geometry: Geometry, regular: bool, editable: bool) -> Facts:
    """`editable` says that a debugger may change registers, and mark their warp as irregular."""
    return _Analysis(program, geometry, regular, editable).run()
