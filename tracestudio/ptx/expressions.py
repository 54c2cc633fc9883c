"""Literals and constant expressions, by the rules of the PTX manual's chapter on constants."""

import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tracestudio.ptx.model import Compound, Immediate, Operand, Symbol

_WORD = 1 << 64


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_BY_PRECEDENCE: list[dict[str, Callable[[Any, Any], Any]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a >> b % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: (a % _WORD) % (b % _WORD)},
]
_BINARY = {sign: (rank, apply) for rank, level in enumerate(_BY_PRECEDENCE) for sign, apply in level.items()}


def literal(text: str) -> Immediate:
    prefix = text[:2].lower()
    if prefix == "0f":
        return Immediate(struct.unpack(">f", bytes.fromhex(text[2:]))[0], single_bits=int(text[2:], 16))
    if prefix == "0d":
        return Immediate(struct.unpack(">d", bytes.fromhex(text[2:]))[0])
    digits = text.removesuffix("U")
    if prefix in ("0x", "0b"):
        value = int(digits, 0)
    elif digits.isdigit():
        value = int(digits, 8 if digits[0] == "0" else 10)
    else:
        return Immediate(float(digits))
    return _number(value, text[-1] == "U" or value >= _WORD // 2)


def _number(value: int | float, unsigned: bool) -> Immediate:
    if isinstance(value, float):
        return Immediate(value)
    return Immediate(value % _WORD if unsigned else (value + _WORD // 2) % _WORD - _WORD // 2, unsigned=unsigned)


def _without_parentheses(operand: Operand) -> Operand:
    while isinstance(operand, Compound) and operand.bracket == "(" and len(operand.items) == 1:
        operand = operand.items[0]
    return operand


def constant(operand: Operand) -> Immediate:
    operand = _without_parentheses(operand)
    if not isinstance(operand, Immediate):
        raise ValueError("expected a constant")
    return operand


def unary(sign: str, operand: Operand) -> Operand:
    if isinstance(operand, Symbol) and sign in ("!", "-"):
        return replace(operand, sign=sign)
    number = constant(operand)
    if sign == "+":
        return number
    if sign == "-":
        negated = _number(-number.value, number.unsigned)
        negated.single_bits = None if number.single_bits is None else number.single_bits ^ 1 << 31
        return negated
    if sign == "!":
        return Immediate(int(not number.value))
    return _number(~int(number.value), True) if sign == "~" else _number(int(number.value), "u64" in sign)


def _binary(left: Operand, sign: str, right: Operand) -> Operand:
    if sign == "|" and isinstance(right, Symbol):
        return Compound("|", (left, right))
    if isinstance(left, Symbol) and sign in ("+", "-"):
        return replace(left, offset=_BINARY[sign][1](left.offset, int(constant(right).value)))
    a, b = constant(left), constant(right)
    unsigned = a.unsigned if sign in ("<<", ">>") else a.unsigned or b.unsigned
    try:
        result = _BINARY[sign][1](_number(a.value, unsigned).value, _number(b.value, unsigned).value)
    except ZeroDivisionError, TypeError:
        raise ValueError(f"cannot compute {a.value} {sign} {b.value}") from None
    return Immediate(int(result)) if isinstance(result, bool) else _number(result, unsigned or sign in ("&", "|", "^"))


def evaluate(parts: Sequence[Any]) -> Operand:
    """Fold operands that alternate with binary operators."""
    values, pending = [parts[0]], list[str]()

    def reduce_down_to(rank: int) -> None:
        while pending and _BINARY[pending[-1]][0] >= rank:
            right = values.pop()
            values.append(_binary(values.pop(), pending.pop(), right))

    for sign, operand in zip(parts[1::2], parts[2::2], strict=True):
        reduce_down_to(_BINARY[sign][0])
        pending.append(str(sign))
        values.append(operand)
    reduce_down_to(0)
    return values[0]
