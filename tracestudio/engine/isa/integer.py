"""Integer arithmetic, and carry chains."""

from tracestudio.engine.codegen.lanes import lanes_of
from tracestudio.engine.codegen.value import Value, cast, constant, intrinsic, maximum, minimum, select, split
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.formats import elementwise
from tracestudio.engine.isa.groups import INTEGERS, SIGNED
from tracestudio.ptx.types import F32, F64, PRED, S32, U32

_WORDS = ("u32", "s32")
_CHAINED = (*_WORDS, "u64", "s64")
_NARROW = ("u16", "s16", *_WORDS)
_PAIRS = ("u16x2", "s16x2")


@instruction("add.{type} d, a, b", type=(*INTEGERS, *_PAIRS))
def add(a: Value, b: Value) -> Value:
    return elementwise(Value.__add__, a, b)


@instruction("sub.{type} d, a, b", type=INTEGERS)
def sub(a: Value, b: Value) -> Value:
    return a - b


@instruction("{operation}.sat.{type} d, a, b", operation=("add", "sub"), type=("s32",))
def saturating(a: Value, b: Value, operation: str) -> Value:
    return intrinsic(f"s{operation}.sat", a, b)


@instruction("mul.{half}.{type} d, a, b", half=("lo", "hi"), type=INTEGERS)
@instruction("mul.{half}.{type} d:wide, a, b", half=("wide",), type=_NARROW, wide=lambda type: type.wide)
def mul(a: Value, b: Value, half: str) -> Value:
    if half == "lo":
        return a * b
    product = a.to(a.type.wide) * b.to(a.type.wide)
    return product if half == "wide" else (product >> a.type.bits).to(a.type)


@instruction("mad.{half}.{type} d, a, b, c", half=("lo", "hi"), type=INTEGERS)
@instruction("mad.{half}.{type} d:wide, a, b, c:wide", half=("wide",), type=_NARROW, wide=lambda type: type.wide)
@instruction("mad.{half}.sat.{type} d, a, b, c", half=("hi",), type=("s32",))
def mad(a: Value, b: Value, c: Value, half: str, sat: bool = False) -> Value:
    return saturating(mul(a, b, half), c, "add") if sat else mul(a, b, half) + c


@instruction("mul24.{half}.{type} d, a, b", half=("lo", "hi"), type=_WORDS)
def mul24(a: Value, b: Value, half: str) -> Value:
    a, b = a << 8 >> 8, b << 8 >> 8
    return a * b if half == "lo" else (mul(a, b, "wide") >> 16).to(a.type)


@instruction("mad24.{half}.{type} d, a, b, c", half=("lo", "hi"), type=_WORDS)
@instruction("mad24.{half}.sat.{type} d, a, b, c", half=("hi",), type=("s32",))
def mad24(a: Value, b: Value, c: Value, half: str, sat: bool = False) -> Value:
    return saturating(mul24(a, b, half), c, "add") if sat else mul24(a, b, half) + c


@instruction("sad.{type} d, a, b, c", type=INTEGERS)
def sad(a: Value, b: Value, c: Value) -> Value:
    return c + select(a < b, b - a, a - b)


def _quotient(a: Value, b: Value) -> Value:
    """CPUs divide vectors only in floating point, which is exact for integers of half its width."""
    type = a.type
    if type.bits == 64 or b.known is not None or (a.is_uniform and b.is_uniform):
        return a // b
    real = F64 if type.bits == 32 else F32
    trivial = (b == 0) | (a == type.minimum) & (b == -1) if type.is_signed else b == 0
    return cast("fptosi" if type.is_signed else "fptoui", a.to(real) / select(trivial, 1, b).to(real), type)


@instruction("{operation}.{type} d, a, b", operation=("div", "rem"), type=INTEGERS)
def divide(a: Value, b: Value, operation: str) -> Value:
    result = _quotient(a, b) if operation == "div" else a - _quotient(a, b) * b
    return result if b.known else select(b == 0, -1, result)


@instruction("abs.{type} d, a", type=SIGNED)
def absolute(a: Value) -> Value:
    return intrinsic("abs", a, flag=False)


@instruction("neg.{type} d, a", type=SIGNED)
def neg(a: Value) -> Value:
    return -a


@instruction("{operation}.{type} d, a, b", operation=("min", "max"), type=(*INTEGERS, *_PAIRS))
@instruction("{operation}.relu.{type} d, a, b", operation=("min", "max"), type=("s32", "s16x2"))
def extreme(a: Value, b: Value, operation: str, relu: bool = False) -> Value:
    result = elementwise(minimum if operation == "min" else maximum, a, b)
    return elementwise(lambda each: maximum(each, 0), result) if relu else result


@instruction("dp4a.{left}.{right} d:b32, a:left, b:right, c:b32", left=_WORDS, right=_WORDS)
@instruction("dp2a.{half}.{left}.{right} d:b32, a:left, b:right, c:b32", half=("lo", "hi"), left=_WORDS, right=_WORDS)
def dot_product(a: Value, b: Value, c: Value, half: str | None = None) -> Value:
    left, right = split(a, a.type.resized(16 if half else 8)), split(b, b.type.resized(8))
    return sum((x.to(S32) * y.to(S32) for x, y in zip(left, right[2:] if half == "hi" else right, strict=False)), c)


def _chain(warp: Warp, a: Value, b: Value, reads: bool, writes: bool, first_carry: int = 0) -> Value:
    """Add with the carry flag. As on the GPU, a subtraction adds the complement, so the flag means "no borrow"."""
    type = a.type.unsigned
    flags = warp.get("warp", "carry").to(U32)
    partial = a.view(type) + b
    total = partial + (lanes_of(flags) if reads else constant(PRED, first_carry)).to(type)
    if writes:
        warp.set("warp", "carry", flags & ~warp.mask | warp.where((partial < b) | (total < partial)))
    return total


@instruction("{operation}.cc.{type} d, a, b", operation=("add", "sub"), type=_CHAINED)
@instruction("{operation}{.cc}.{type} d, a, b", operation=("addc", "subc"), type=_CHAINED)
def add_with_carry(warp: Warp, a: Value, b: Value, operation: str, cc: bool) -> Value:
    subtracts = operation.startswith("sub")
    return _chain(warp, a, ~b if subtracts else b, operation.endswith("c"), cc, subtracts)


@instruction("{operation}.{half}.cc.{type} d, a, b, c", operation=("mad",), half=("lo", "hi"), type=_CHAINED)
@instruction("{operation}.{half}{.cc}.{type} d, a, b, c", operation=("madc",), half=("lo", "hi"), type=_CHAINED)
def mad_with_carry(warp: Warp, a: Value, b: Value, c: Value, operation: str, half: str, cc: bool) -> Value:
    return _chain(warp, mul(a, b, half), c, operation == "madc", cc)
