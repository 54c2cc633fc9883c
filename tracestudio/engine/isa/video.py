"""Video instructions: integer arithmetic on selected bytes and half-words.

The H100 builds the scalar ones from other instructions, and departs from the manual's pseudocode. These follow the GPU.
"""

import re
from collections.abc import Callable

from tracestudio.engine.codegen.value import Value, intrinsic, maximum, minimum, pack, split
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa.compare import ORDERED
from tracestudio.engine.isa.convert import clamp
from tracestudio.ptx.types import S32, S64, U32, U64, Type

_WORDS = ("u32", "s32")
_TYPES = {"to": _WORDS, "left": _WORDS, "right": _WORDS}
_OPERATIONS: dict[str, Callable[[Value, Value], Value]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "absdiff": lambda a, b: intrinsic("abs", a - b, flag=False),
    "min": minimum,
    "max": maximum,
    "avrg": lambda a, b: a + b + (a + b >= 0).to(a.type) >> 1,
}
_SECONDARY = ("add", "min", "max")
_WIDTHS = {"b": 8, "h": 16}
_OPERANDS = "d:b32, a:left, b:right, c:b32"


def _field(selector: str | None) -> tuple[int, int]:
    """The first bit and the width of a scalar instruction's .b0 to .h1."""
    require(selector in (None, "b0", "b1", "b2", "b3", "h0", "h1"), f"there is no selector .{selector}")
    return (int(selector[1]) * _WIDTHS[selector[0]], _WIDTHS[selector[0]]) if selector else (0, 32)


def _selected(a: Value, selector: str | None) -> Value:
    start, width = _field(selector)
    return (a << 32 - start - width >> 32 - width).to(S64)


def _finish(result: Value, c: Value | None, to: Type, secondary: str | None, merge: str | None) -> Value:
    require(not (secondary and merge), "a secondary operation does not go with a merge")
    require((c is not None) == bool(secondary or merge), "a fourth operand goes with a secondary operation or a merge")
    if c is None:
        return result.to(U32)
    if secondary:
        return _OPERATIONS[secondary](result.view(to.wide), c.view(to).to(to.wide)).to(U32)
    start, width = _field(merge)
    mask = (1 << width) - 1 << start
    return result.to(U32) << (0 if merge == "h1" else start) & mask | c & ~mask  # .h1 takes the result's upper half


@instruction(
    f"{{operation}}.{{to}}.{{left}}.{{right}}{{.sat}}{{.secondary}} {_OPERANDS}?",
    operation=("vadd", "vsub", "vabsdiff", "vmin", "vmax"),
    secondary=_SECONDARY,
    **_TYPES,
)
def scalar(
    a: Value,
    b: Value,
    c: Value | None,
    operation: str,
    to: Type,
    sat: bool,
    secondary: str | None,
    suffixes: dict[str, str],
) -> Value:
    result = _OPERATIONS[operation[1:]](_selected(a, suffixes.get("a")), _selected(b, suffixes.get("b")))
    if sat and "d" in suffixes:  # a negative result gives the largest number too
        result = minimum(result.view(U64), to.resized(_field(suffixes["d"])[1]).maximum)
    elif sat:
        result = clamp(result, to.minimum, to.maximum) if to.is_signed else maximum(result, 0)
    if operation in ("vadd", "vsub"):
        result = result.to(S32).to(S64)
    return _finish(result, c, to, secondary, suffixes.get("d"))


@instruction(
    f"{{operation}}.{{to}}.{{left}}.{{right}}{{.sat}}.{{mode}}{{.secondary}} {_OPERANDS}?",
    operation=("vshl", "vshr"),
    mode=("clamp", "wrap"),
    secondary=_SECONDARY,
    **_TYPES | {"right": ("u32",)},
)
def shift(
    a: Value,
    b: Value,
    c: Value | None,
    operation: str,
    to: Type,
    sat: bool,
    mode: str,
    secondary: str | None,
    suffixes: dict[str, str],
) -> Value:
    a, count = _selected(a, suffixes.get("a")), _selected(b, suffixes.get("b"))
    count = minimum(count, 32) if mode == "clamp" else count & 31
    result = a << count if operation == "vshl" else a >> count
    if sat:  # of a 34-bit result, to a whole word even before a merge
        result = clamp(result << 30 >> 30, to.minimum, to.maximum).to(S32).to(S64)
    return _finish(result, c, to, secondary, suffixes.get("d"))


@instruction(
    f"vset.{{left}}.{{right}}.{{relation}}{{.secondary}} {_OPERANDS}?",
    relation=tuple(ORDERED),
    secondary=_SECONDARY,
    **_TYPES,
)
def vset(a: Value, b: Value, c: Value | None, relation: str, secondary: str | None, suffixes: dict[str, str]) -> Value:
    holds = ORDERED[relation](_selected(a, suffixes.get("a")), _selected(b, suffixes.get("b")))
    return _finish(holds.to(S64), c, a.type, secondary, suffixes.get("d"))


@instruction(f"vmad.{{to}}.{{left}}.{{right}}{{.po}}{{.sat}}{{.scale}} {_OPERANDS}", scale=("shr7", "shr15"), **_TYPES)
def vmad(
    a: Value, b: Value, c: Value, po: bool, sat: bool, scale: str | None, suffixes: dict[str, str], negated: set[str]
) -> Value:
    minus_product, minus_c = ("a" in negated) != ("b" in negated), "c" in negated
    require(not (po and negated) and not (minus_product and minus_c), "these operands cannot be negated together")
    require(suffixes.keys() <= {"a", "b"}, "only the factors take selectors")
    signed = a.type.is_signed or b.type.is_signed or minus_product or minus_c
    # Whole words count as signed, whatever their type.
    product = _selected(a, suffixes.get("a")).to(S32).to(S64) * _selected(b, suffixes.get("b")).to(S32).to(S64)
    addend = (~c if minus_c else c).view(S32).to(S64)
    total = (-product if minus_product else product) + addend + int(po or minus_c)
    if scale:
        total = total.view(S64 if signed else U64) >> int(scale[3:])
    limits = S32 if signed else U32
    return (clamp(total, limits.minimum, limits.maximum) if sat else total).to(U32)


def _places(selector: str | None, count: int, default: range, pattern: str) -> list[int]:
    """The digits of a SIMD instruction's selector or mask, from the lowest element up."""
    if selector is None:
        return list(default)
    require(re.fullmatch(("b" if count == 4 else "h") + pattern, selector), f"there is no selector .{selector}")
    return [int(digit) for digit in selector[:0:-1]]


def _simd(
    compute: Callable[[Value, Value], Value],
    a: Value,
    b: Value,
    c: Value,
    count: int,
    add: bool,
    suffixes: dict[str, str],
) -> Value:
    require("c" not in suffixes, "the last operand takes no selector")
    part = U32.resized(32 // count)
    parts, choice = [*split(a, part), *split(b, part)], f"[0-{2 * count - 1}]{{{count}}}"
    left, right = (
        [
            parts[place].view(type.resized(part.bits)).to(S32)
            for place in _places(suffixes.get(name), count, default, choice)
        ]
        for name, type, default in (("a", a.type, range(count)), ("b", b.type, range(count, 2 * count)))
    )
    written = _places(suffixes.get("d"), count, range(count), "(?=.)3?2?1?0?" if count == 4 else "(?=.)1?0?")
    results = {index: compute(left[index], right[index]) for index in written}
    if add:
        return sum(results.values(), c)
    return pack([results[index].to(part) if index in results else old for index, old in enumerate(split(c, part))], U32)


@instruction(
    f"{{operation}}.{{to}}.{{left}}.{{right}}{{.sat}}{{.add}} {_OPERANDS}",
    operation=tuple(f"v{name}{count}" for name in _OPERATIONS for count in (2, 4)),
    **_TYPES,
)
def simd(
    a: Value, b: Value, c: Value, operation: str, to: Type, sat: bool, add: bool, suffixes: dict[str, str]
) -> Value:
    require(not (sat and add), ".sat and .add do not go together")
    count = int(operation[-1])
    limits = to.resized(32 // count)

    def compute(x: Value, y: Value) -> Value:
        result = _OPERATIONS[operation[1:-1]](x, y)
        return clamp(result, limits.minimum, limits.maximum) if sat else result

    return _simd(compute, a, b, c, count, add, suffixes)


@instruction(
    f"{{operation}}.{{left}}.{{right}}.{{relation}}{{.add}} {_OPERANDS}",
    operation=("vset2", "vset4"),
    relation=tuple(ORDERED),
    **_TYPES,
)
def simd_set(a: Value, b: Value, c: Value, operation: str, relation: str, add: bool, suffixes: dict[str, str]) -> Value:
    return _simd(lambda x, y: ORDERED[relation](x, y).to(S32), a, b, c, int(operation[-1]), add, suffixes)
