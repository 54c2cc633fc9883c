"""Move 8 by 8 matrices of 16-bit elements between shared memory and a warp's registers."""

from tracestudio.engine.codegen.lanes import per_lane, permute, spill
from tracestudio.engine.codegen.memory import Address, Memory, interleave, read_interleaved
from tracestudio.engine.codegen.value import Value, constant
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.groups import check_length, elements
from tracestudio.engine.isa.subroutines import read_row
from tracestudio.ptx.types import U32
from tracestudio.trace.columns import FULL_MASK, LANES

_FORM = "sync.aligned.m8n8.{count}{.trans}{.space}.b16"
_CHOICES = {"count": ("x1", "x2", "x4"), "space": ("shared", "shared::cta")}
_ROW_WORDS = 4


def _transpose(a: Value) -> Value:
    """Lane 4r + c holds the elements 2c and 2c + 1 of row r."""
    low, high = (permute(a, lambda lane, row=row: (lane % 4 * 2 + row) * 4 + lane // 8) for row in (0, 1))  # type: ignore[misc]
    shift = per_lane(U32, lambda lane: lane // 4 % 2 * 16)
    return low >> shift & 0xFFFF | high >> shift << 16


@instruction("movmatrix.sync.aligned.m8n8.trans.b16 d:b32, a:b32")
def movmatrix(warp: Warp, a: Value) -> Value:
    return _transpose(warp.meet(FULL_MASK, a)[1][0])


@instruction(f"ldmatrix.{_FORM} *d:b32, [p]", **_CHOICES)
def ldmatrix(warp: Warp, memory: Memory, p: Address, count: str, trans: bool) -> list[Value]:
    """Each of the first 8, 16 or 32 lanes reads one row, and the rows' words are dealt out to the lanes in order."""
    warp.meet()
    rows = spill([constant(U32, 0)] * _ROW_WORDS)
    with warp.when(warp.lane < 8 * elements(count), likely=True):
        warp.ir.store(*interleave(warp, memory.load(p, U32, _ROW_WORDS)), rows)
    matrices = [read_row(rows, U32, LANES * index) for index in range(elements(count))]
    return list(map(_transpose, matrices)) if trans else matrices


@instruction(f"stmatrix.{_FORM} [p], *r:b32", **_CHOICES)
def stmatrix(warp: Warp, memory: Memory, p: Address, r: list[Value], count: str, trans: bool) -> None:
    check_length(r, count)
    warp.meet()
    rows = spill((list(map(_transpose, r)) if trans else r) * (_ROW_WORDS // len(r)))
    with warp.when(warp.lane < 8 * len(r), likely=True):
        memory.store(p, read_interleaved(warp, rows, U32, _ROW_WORDS))
