"""Floating-point formats shorter than f32. They are held as their bits, and computed with as f32 or f64."""

from collections.abc import Callable
from typing import NamedTuple

from tracestudio import loader
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.builder import current
from tracestudio.engine.codegen.value import Value, constant, maximum, minimum, pack, select, split, vector_of
from tracestudio.engine.isa.rounding import bits, is_nan, magnitude, raw, zero_where
from tracestudio.ptx.types import F16, F32, F64, S32, TYPES, U32, Type


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.fraction_bits

    @property
    def nan(self) -> int:
        return self.sign - 1

    @property
    def largest(self) -> int:
        """The bits of the largest finite number."""
        return self.nan - (1 << self.fraction_bits if self.has_infinity else 1)

    @property
    def one(self) -> int:
        return self.bias << self.fraction_bits


FORMATS = {
    "f64": Format(11, 52),
    "f32": Format(8, 23),
    "tf32": Format(8, 10),
    "bf16": Format(8, 7),
    "f16": Format(5, 10),
    "e5m2": Format(5, 2),
    "e4m3": Format(4, 3, has_infinity=False),
}


def element_of(type: Type) -> Type:
    """f16 for f16x2, and so on."""
    return TYPES[type.name.removesuffix("x2")]


def unpack(a: Value) -> list[Value]:
    return [a] if element_of(a.type) is a.type else split(a, element_of(a.type))


def elementwise(function: Callable[..., Value], *operands: Value) -> Value:
    """Apply a function to scalars, or to both halves of packed values."""
    results = [function(*elements) for elements in zip(*map(unpack, operands), strict=True)]
    return results[0] if len(results) == 1 else pack(results, operands[0].type)


def _converts_halves() -> bool:
    """On other CPUs LLVM would call a library."""
    return "+f16c" in loader.cpu()[1].split(",")


def _convert(operation: str, a: Value, to: Type) -> Value:
    """Between f32 and the bits of an f16, with the CPU's own instruction."""
    ir, a = current(), a.plain()
    half, result = "half" if a.shape else vector_of("half"), Value(to, "", a.shape and Shape())
    first, second = ("bitcast", operation) if to is F32 else (operation, "bitcast")
    result.ref = ir.value(f"{second} {half} {ir.value(f'{first} {a} to {half}')} to {result.llvm_type}")
    return result


def decode(a: Value, ftz: bool = False) -> Value:
    """A narrow number as an f32, which holds it exactly. f32 and f64 pass through."""
    if a.type.is_float:
        return a
    format, word = FORMATS[a.type.name], a.view(a.type.unsigned).to(U32)
    if a.type is F16 and _converts_halves():
        number = _convert("fpext", a, F32)
        return zero_where(magnitude(number) < 2.0**-14, number) if ftz else number
    if a.type.name == "tf32":
        return (word & ~0x1FFF).view(F32)
    size = (word & format.nan).view(S32)
    tiny, wide = size < 1 << format.fraction_bits, size << 23 - format.fraction_bits
    if format.exponent_bits < 8:
        scaled = size.to(F32) * 2.0 ** (1 - format.bias - format.fraction_bits)
        wide = select(size > format.largest, wide | 0x7F800000, wide + (127 - format.bias << 23))
        wide = select(tiny, bits(scaled).view(S32), wide)
    elif not ftz:
        return (word << 16).view(F32)
    return ((word & format.sign) << 32 - a.type.bits | (select(tiny, 0, wide) if ftz else wide)).view(F32)


def encode(a: Value, type: Type, rounding: str | None = "rn", satfinite: bool = False) -> Value:
    """Round an f32 or f64 to a narrow format. NaN becomes all ones but the sign."""
    if (a.type, type, rounding, satfinite) == (F32, F16, "rn", False) and _converts_halves():
        return select(is_nan(a), FORMATS["f16"].nan, _convert("fptrunc", a, F16))
    source, format, word = FORMATS[a.type.name], FORMATS[type.name], bits(a).view(a.type.signed)
    size, negative, one = word & source.nan, word < 0, constant(word.type, 1)
    dropped = word.like(source.fraction_bits - format.fraction_bits)
    kept = size
    if format.exponent_bits < source.exponent_bits:
        lowest = source.bias - format.bias + 1
        exponent = minimum(maximum(size >> source.fraction_bits, 1), lowest)
        kept = size - (exponent - 1 << source.fraction_bits)
        dropped = minimum(dropped + lowest - exponent, source.fraction_bits + 2)
    finite_limit = word.like(format.largest)
    limit = finite_limit if satfinite else finite_limit + 1
    if rounding in ("rz", "rm", "rp"):
        outwards = negative if rounding == "rm" else ~negative if rounding == "rp" else negative & 0
        kept += select(outwards, (one << dropped) - 1, 0)
        limit = select(outwards | (size > source.largest), limit, finite_limit)
    else:
        kept += (one << dropped - 1) - (0 if rounding == "rna" else ~kept >> dropped & 1)
    rounded = minimum((kept.view(word.type.unsigned) >> dropped).view(word.type), limit)
    rounded = select(is_nan(a), format.nan, select(negative, rounded | format.sign, rounded))
    return (rounded << 13 if type.name == "tf32" else rounded).to(type.unsigned).view(type)


def relu(a: Value, wanted: bool = True) -> Value:
    """Negative numbers and -0 give +0; NaN stays."""
    return select(a <= 0, 0, raw(a)) if wanted else a


def flush_result(a: Value, type: Type) -> Value:
    """Zero an exact f32 or f64 that is below `type`'s normal numbers even after rounding to its precision."""
    format = FORMATS[type.name]
    threshold = 2.0 ** (1 - format.bias) * (1 - 2.0 ** -(format.fraction_bits + 2))
    return select(magnitude(a) < threshold, bits(a) & a.type.signed.minimum, bits(a)).view(a.type)


def computing_type(type: Type) -> Type:
    """The shortest host type that holds every product of two numbers of `type`."""
    return F32 if FORMATS[type.name].exponent_bits < 8 else F64
