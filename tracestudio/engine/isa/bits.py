"""Logic, shifts and bit fields."""

import operator

from tracestudio.engine.codegen.value import Value, constant, intrinsic, minimum, pack, select
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.groups import BITS, INTEGERS
from tracestudio.ptx.types import S32, U8, U32, U64

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_MODES = ("clamp", "wrap")
_WIDE_INTEGERS = ("u32", "u64", "s32", "s64")


@instruction("{operation}.{type} d, a, b", operation=tuple(LOGIC), type=("pred", *BITS))
def logic(a: Value, b: Value, operation: str) -> Value:
    return LOGIC[operation](a, b)


@instruction("not.{type} d, a", type=("pred", *BITS))
def invert(a: Value) -> Value:
    return ~a


@instruction("shl.{type} d, a, b:u32", type=BITS)
def shl(a: Value, b: Value) -> Value:
    return a << b


@instruction("shr.{type} d, a, b:u32", type=(*BITS, *INTEGERS))
def shr(a: Value, b: Value) -> Value:
    return a >> b


@instruction("popc.{type} d:u32, a", type=("b32", "b64"))
def popc(a: Value) -> Value:
    return intrinsic("ctpop", a).to(U32)


@instruction("clz.{type} d:u32, a", type=("b32", "b64"))
def clz(a: Value) -> Value:
    return intrinsic("ctlz", a, flag=False).to(U32)


@instruction("brev.{type} d, a", type=("b32", "b64"))
def brev(a: Value) -> Value:
    return intrinsic("bitreverse", a)


@instruction("cnot.{type} d, a", type=BITS)
def cnot(a: Value) -> Value:
    return (a == 0).to(a.type)


@instruction("lop3.{type} d, a, b, c, #table", type=("b32",))
def lop3(a: Value, b: Value, c: Value, table: int) -> Value:
    def evaluate(inputs: list[Value], rows: int) -> Value:
        if not inputs:
            return a.like(-(rows & 1))
        clear, set = evaluate(inputs[1:], rows), evaluate(inputs[1:], rows >> (1 << len(inputs) - 1))
        return clear ^ inputs[0] & (clear ^ set)

    return evaluate([a, b, c], table)


@instruction("lop3.{join}.{type} d|p:pred, a, b, c, #table, q:pred", join=("and", "or"), type=("b32",))
def lop3_and_test(a: Value, b: Value, c: Value, table: int, q: Value, join: str) -> tuple[Value, Value]:
    d = lop3(a, b, c, table)
    return d, LOGIC[join](d != 0, q)


@instruction("shf.{direction}.{mode}.{type} d, a, b, c", direction=("l", "r"), mode=_MODES, type=("b32",))
def shf(a: Value, b: Value, c: Value, direction: str, mode: str) -> Value:
    wrapped = intrinsic(f"fsh{direction}", b, a, c)
    return select(c >= 32, a if direction == "l" else b, wrapped) if mode == "clamp" else wrapped


def _ones(like: Value, count: Value) -> Value:
    return ~(like.like(-1) << count)


def _position(a: Value, operand: Value) -> Value:
    """The manual keeps 8 bits of a field's position and length; the GPU does so only for 32-bit fields."""
    return operand & 0xFF if a.type.bits == 32 else operand


def _limited(count: Value, mode: str) -> Value:
    return count if mode == "clamp" else count & 31


@instruction("bfind{.shiftamt}.{type} d:u32, a", type=_WIDE_INTEGERS)
def bfind(a: Value, shiftamt: bool) -> Value:
    a = a ^ a >> a.type.bits - 1 if a.type.is_signed else a
    return select(a == 0, -1, clz(a) if shiftamt else a.type.bits - 1 - clz(a))


@instruction("bfe.{type} d, a, b:u32, c:u32", type=_WIDE_INTEGERS)
def bfe(a: Value, b: Value, c: Value) -> Value:
    return _extend(a >> _position(a, b), _position(a, c))


def _extend(a: Value, length: Value) -> Value:
    """Extend the lowest `length` bits by the type's sign."""
    if not a.type.is_signed:
        return a & _ones(a, length)
    unused = a.type.bits - minimum(length, a.type.bits)
    return a << unused >> unused


@instruction("bfi.{type} f, a, b, c:u32, d:u32", type=("b32", "b64"))
def bfi(a: Value, b: Value, c: Value, d: Value) -> Value:
    mask = _ones(a, _position(a, d)) << _position(a, c)
    return a << _position(a, c) & mask | b & ~mask


@instruction("szext.{mode}.{type} d, a, b:u32", mode=_MODES, type=("u32", "s32"))
def szext(a: Value, b: Value, mode: str) -> Value:
    return _extend(a, _limited(b, mode))


@instruction("bmsk.{mode}.{type} d, a, b", mode=_MODES, type=("b32",))
def bmsk(a: Value, b: Value, mode: str) -> Value:
    return _ones(a, _limited(b, mode)) << _limited(a, mode)


@instruction("fns.{type} d, mask, base, offset:s32", type=("b32",))
def fns(mask: Value, base: Value, offset: Value) -> Value:
    downwards = offset < 0
    ahead = select(downwards, brev(mask) >> 31 - base, mask >> base)
    ahead = select(offset == 0, ahead & 1, ahead)
    wanted = select(downwards, -offset, select(offset == 0, 1, offset)).view(U32)
    distance = constant(U32, 0)
    for step in (16, 8, 4, 2, 1):
        distance = select(popc(ahead & _ones(ahead, distance + step)) < wanted, distance + step, distance)
    return select(popc(ahead) < wanted, -1, select(downwards, base - distance, base + distance))


# The generic selector that each mode stands for, by the two lowest bits of `c`.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@instruction("prmt.{type}{.mode} d, a, b, c", type=("b32",), mode=tuple(_PERMUTATIONS))
def prmt(a: Value, b: Value, c: Value, mode: str | None) -> Value:
    if mode:
        selectors = sum(selector << 16 * index for index, selector in enumerate(_PERMUTATIONS[mode]))
        c = (constant(U64, selectors) >> (c & 3) * 16).to(U32)
    chosen = []
    for selector in (c >> shift for shift in (0, 4, 8, 12)):
        on_top = (select(selector & 4 != 0, b, a) << (~selector & 3) * 8).view(S32)
        chosen.append((on_top >> select(selector & 8 != 0, selector.like(31), 24)).to(U8))
    return pack(chosen, a.type)
