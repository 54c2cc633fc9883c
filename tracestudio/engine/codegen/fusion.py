"""Join fused blocks into functions, which can be entered at any of them."""

from collections import Counter
from collections.abc import Collection, Iterator

from tracestudio.engine.codegen.builder import Builder
from tracestudio.engine.codegen.fused import ALL_REGISTERS, FusedEmitter, Geometry
from tracestudio.engine.codegen.shapes import Facts
from tracestudio.engine.codegen.value import Value, constant
from tracestudio.engine.codegen.warp import PARAMETERS
from tracestudio.engine.layout import CHUNK_INSTRUCTIONS, Control, Status
from tracestudio.engine.program import Block, Program
from tracestudio.ptx.types import S64, U32

_LARGEST_PART = 8000  # lines of IR. LLVM takes more than linear time, and cannot be interrupted


def parts(program: Program, facts: Facts, chosen: Collection[int]) -> Iterator[frozenset[int]]:
    """Divide blocks among functions. Going from one to another costs time, so they end in as few loops as can be."""
    loops = Counter(
        inside for index in chosen for head in program.blocks[index].successors for inside in range(head + 1, index + 1)
    )
    part: list[int] = []
    size = 0
    for index in sorted(chosen):
        part.append(index)
        size += facts.sizes[index]
        if size > _LARGEST_PART and len(part) > 1:
            cut = min(reversed(range(len(part) // 2, len(part))), key=lambda place: loops[part[place]])
            yield frozenset(part[:cut])
            del part[:cut]
            size = sum(facts.sizes[each] for each in part)
    if part:
        yield frozenset(part)


def _emit_branch(emitter: FusedEmitter, block: Block, guard: Value | None) -> None:
    """Follow a branch that all lanes take or none does. Anything else is the scheduler's."""
    ir, pc = emitter.ir, block.end - 1
    step = emitter.program.steps[pc]

    def go(target: int, taken: Value) -> None:
        emitter.end_run(pc, taken)
        ir.do(f"br label %arrive{target}")

    if not step.control:
        ir.do(f"br label %arrive{block.end}" if step.falls_through else "unreachable")
        return
    outcomes = [(step.targets[0], emitter.mask)] if step.control == Control.BRANCH else []
    if guard is None and outcomes:
        go(*outcomes[0])
        return
    if guard is not None:
        for target, taken in [*outcomes, (block.end, constant(U32, 0))]:
            chosen, other = ir.name("edge"), ir.name("other")
            is_taken = taken is emitter.mask
            holds = (guard if is_taken else ~guard) if guard.is_uniform else emitter.where(guard) == taken
            ir.branch(holds.ref, chosen, other)
            ir.start(chosen)
            go(target, taken)
            ir.start(other)
    emitter.return_to_scheduler(Status.PART_WAY, pc)


def fused_function(
    program: Program,
    geometry: Geometry,
    facts: Facts,
    chosen: Collection[int],
    probed: Collection[int],
    recording: bool,
    exact: bool,
) -> str:
    """The IR of `fused`, for the `chosen` blocks. Its last argument is the pc of the running path's join."""
    blocks = [(index, program.blocks[index]) for index in sorted(chosen)]
    joins = {block.join for block in program.blocks if len(block.successors) > 1}
    joins |= {block.end for block in program.blocks if program.steps[block.end - 1].control >= Control.BARRIER}
    joins |= {
        block.end
        for block in program.blocks
        if program.steps[block.end - 1].guard and not program.steps[block.end - 1].targets
    }
    with Builder().active() as ir:
        emitter = FusedEmitter(ir, program, geometry, recording, exact)
        emitter.probed = probed
        cases = " ".join(f"i64 {block.start}, label %block{block.start}" for _, block in blocks)
        ir.do(f"switch i64 %pc, label %nowhere [{cases}]\nnowhere:\nunreachable")
        for index, block in blocks:
            ir.start(f"block{block.start}")
            protected = ALL_REGISTERS if exact else facts.protected[index]
            _emit_branch(emitter, block, emitter.emit_block(block, facts.shapes[index], protected))
        for index in sorted({successor for _, block in blocks for successor in block.successors}):
            start = program.blocks[index].start
            ir.start(f"arrive{start}")
            if index in chosen:
                goes_on = emitter.get("machine", "clock").view(S64) < emitter.get("machine", "limit").view(S64)
                if recording:
                    goes_on &= emitter.get("machine", "access_count") < CHUNK_INSTRUCTIONS
                if start in joins:
                    goes_on &= emitter.join != start
                ir.branch(goes_on.ref, f"block{start}", f"pause{start}", likely=True)
                ir.start(f"pause{start}")
            emitter.return_to_scheduler(Status.OK, start)
    return ir.function("fused", PARAMETERS)
