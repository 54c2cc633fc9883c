"""Conversions between types."""

from tracestudio.engine.codegen.value import Value, cast, intrinsic, maximum, minimum, pack, select
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa import formats
from tracestudio.engine.isa.formats import FORMATS, decode, element_of, encode, unpack
from tracestudio.engine.isa.groups import FLOATS, INTEGERS, ROUNDINGS
from tracestudio.engine.isa.rounding import bits, flush, from_integer, is_nan, loose, narrow, raw, saturate
from tracestudio.ptx.types import BF16, F16, F32, F64, S32, U32, Type

_INTEGERS = ("u8", "s8", *INTEGERS)
_REALS = ("f16", "bf16", *FLOATS)
_EIGHT_BIT = ("e4m3x2", "e5m2x2")
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def clamp(a: Value, low: int, high: int) -> Value:
    """Of an integer. A bound that its type cannot pass costs nothing."""
    a = maximum(a, low) if low > a.type.minimum else a
    return minimum(a, high) if high < a.type.maximum else a


def truncate(a: Value, to: Type) -> Value:
    """A float's whole part, saturated; NaN gives 0."""
    above, below = a >= float(to.maximum + 1), a < float(to.minimum)
    wide = to if to.bits >= 32 else S32
    whole = cast("fptosi" if wide.is_signed else "fptoui", select(above | below | is_nan(a), 0, raw(a)), wide)
    return select(above, to.maximum, select(below, to.minimum, whole)).to(to)


def _check(to: Type, type: Type, ftz: bool, sat: bool) -> None:
    require(not ftz or F32 in (to, type), ".ftz needs an .f32 source or destination")
    require(not sat or BF16 not in (to, type), ".sat does not go with .bf16")
    require(BF16 not in (to, type) or 8 not in (to.bits, type.bits), ".bf16 does not go with 8-bit integers")


def _shorten_nan(nan: Value, to: Type) -> Value:
    """An f64 NaN keeps its sign and the top of its payload."""
    format, word = FORMATS[to.name], bits(nan)
    quiet = format.largest + 1 | 1 << format.fraction_bits - 1
    return (word >> 48 & format.sign | word >> 52 - format.fraction_bits & format.nan | quiet).to(to)


@instruction("cvt{.sat}.{to}.{type} d:to, a", to=_INTEGERS, type=_INTEGERS)
def between_integers(a: Value, to: Type, sat: bool) -> Value:
    require(not sat or to.minimum > a.type.minimum or to.maximum < a.type.maximum, f"no .{a.type} needs .sat to fit")
    return (clamp(a, to.minimum, to.maximum) if sat else a).to(to)


@instruction("cvt.{rounding}{.ftz}{.sat}.{to}.{type} d:to, a", rounding=tuple(_TO_WHOLE), to=_INTEGERS, type=_REALS)
def to_integer(a: Value, to: Type, rounding: str, ftz: bool, sat: bool) -> Value:
    _check(to, a.type, ftz, sat)
    number = flush(decode(a), ftz and rounding in ("rmi", "rpi"))
    whole = truncate(number if rounding == "rzi" else intrinsic(_TO_WHOLE[rounding], number), to)
    return select(is_nan(number), 1 << to.bits - 1, whole) if 64 in (to.bits, a.type.bits) else whole


@instruction("cvt.{rounding}{.ftz}{.sat}.{to}.{type} d:to, a", rounding=ROUNDINGS, to=_REALS, type=_INTEGERS)
def from_whole(a: Value, to: Type, rounding: str, ftz: bool, sat: bool) -> Value:
    _check(to, a.type, ftz, sat)
    if to.is_float:
        return saturate(from_integer(a, to, rounding), sat)
    return encode(saturate(from_integer(a, F32 if a.type.bits <= 16 else F64, "odd"), sat), to, rounding)


@instruction(
    "cvt{.rounding}{.ftz}{.sat}.{to}.{type} d:to, a", rounding=(*ROUNDINGS, *_TO_WHOLE), to=_REALS, type=_REALS
)
def between_floats(a: Value, to: Type, rounding: str | None, ftz: bool, sat: bool) -> Value:
    type = a.type
    _check(to, type, ftz, sat)
    if to.bits < type.bits:
        require(rounding in ROUNDINGS, "a narrowing conversion needs .rn, .rz, .rm or .rp")
    elif to is type:
        require(rounding not in ROUNDINGS, f".{rounding} needs a narrowing conversion")
    else:
        require(rounding is None or (rounding in ROUNDINGS and BF16 in (to, type)), f".{rounding} has no place here")
    if to is type and to.is_float and not (rounding or ftz or sat):
        return a
    number = flush(decode(a), ftz and type in (F32, BF16) and to is not F16)
    if rounding in _TO_WHOLE:
        number = intrinsic(_TO_WHOLE[rounding], number)
    number = saturate(number, sat)
    if not to.is_float:
        rounded = encode(number, to, rounding if rounding in ROUNDINGS else "rn")
        return select(is_nan(number), _shorten_nan(number, to), rounded) if type is F64 else rounded
    if to is F64:
        return loose(number, ftz).to(F64)
    if type is F64:
        return flush(narrow(number, rounding), ftz)
    return loose(number, type is not BF16 or ftz)


_SHORTEN = "cvt.{rounding}{.relu}{.satfinite}.{to}.f32 d:to, a:f32"


@instruction(_SHORTEN, rounding=("rn", "rz"), to=("f16", "bf16", "tf32"))
@instruction("cvt.{rounding}{.satfinite}.{to}.f32 d:to, a:f32", rounding=("rna",), to=("tf32",))
def shorten(a: Value, to: Type, rounding: str, satfinite: bool, relu: bool = False) -> Value:
    if rounding == "rna":  # the GPU rounds the bits, whatever they stand for
        word = a.view(U32)
        size = word & 0x7FFFFFFF
        rounded = select(size < 0x7F800000, word + 0x1000, word) & ~0x1FFF
        overflows = (rounded & 0x7FFFFFFF) >= 0x7F800000
        return (select(overflows, rounded - 0x2000, rounded) if satfinite else rounded).view(to)
    return encode(formats.relu(a, relu), to, rounding, satfinite)


@instruction(f"{_SHORTEN}, b:f32", rounding=("rn", "rz"), to=("f16x2", "bf16x2"))
@instruction(f"{_SHORTEN}, b:f32", rounding=("rn",), to=_EIGHT_BIT)
def shorten_pair(a: Value, b: Value, to: Type, rounding: str, satfinite: bool, relu: bool) -> Value:
    require(satfinite or to.name not in _EIGHT_BIT, f".{to} needs .satfinite")
    return pack([shorten(each, element_of(to), rounding, satfinite, relu) for each in (b, a)], to)


@instruction("cvt.rn.satfinite{.relu}.{to}.{type} d:to, a", to=_EIGHT_BIT, type=("f16x2",))
@instruction("cvt.rn{.relu}.{to}.{type} d:to, a", to=("f16x2",), type=_EIGHT_BIT)
def between_pairs(a: Value, to: Type, relu: bool, satfinite: bool = False) -> Value:
    return pack([shorten(decode(each), element_of(to), "rn", satfinite, relu) for each in unpack(a)], to)


@instruction("cvt.pack.sat.{to}.s32 d:u32, a:s32, b:s32", to=("u16", "s16"))
@instruction("cvt.pack.sat.{to}.s32.b32 d:u32, a:s32, b:s32, c:b32", to=("u2", "s2", "u4", "s4", "u8", "s8"))
def cvt_pack(a: Value, b: Value, to: Type | str, c: Value | None = None) -> Value:
    width = int(str(to)[1:])
    low = -(1 << width - 1) if str(to)[0] == "s" else 0
    a, b = (clamp(each, low, low + (1 << width) - 1).view(U32) & (1 << width) - 1 for each in (a, b))
    return b | a << width | (0 if c is None else c << 2 * width)
