"""C's format strings, as device printf reads them."""

import functools
import math
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d+)?(?:\.(\*|\d*))?(hh|h|ll|l|L|z|j|t)?([diouxXcspfFeEgGaA%])")
_MAX_WIDTH = 1 << 16


class _Conversion(NamedTuple):
    flags: str
    width: str | None
    precision: str | None
    length: str | None
    kind: str


@functools.lru_cache(maxsize=1024)
def _parse(template: str) -> list[str | _Conversion]:
    parts: list[str | _Conversion] = []
    end = 0
    for match in _CONVERSION.finditer(template):
        parts += [template[end : match.start()], "%" if match[5] == "%" else _Conversion(*match.groups())]
        end = match.end()
    return [*parts, template[end:]]


def _size(part: _Conversion, pointer_bytes: int) -> int:
    """Of an integer's argument."""
    return {None: 4, "h": 4, "hh": 4, "ll": 8, "j": 8, "L": 8}.get(part.length, pointer_bytes)


@functools.lru_cache(maxsize=1024)
def _for_python(template: str, pointer_bytes: int) -> tuple[str, struct.Struct] | None:
    """The template and its arguments' layout, if Python's much faster % gives C's text for all but NaN."""
    text, layout = "", "<"
    for part in _parse(template):
        if isinstance(part, str):
            text += part.replace("%", "%%")
            continue
        width, precision = part.width or "", "" if part.precision is None else f".{part.precision}"
        if "*" in width + precision or len(width) > 3 or len(precision) > 3 or "#" in part.flags:
            return None
        if part.kind in "feEgG" and "0" not in part.flags:
            code = "d"
        elif part.kind in "diuxX" and not precision and part.length not in ("h", "hh"):
            signed = part.kind in "di"
            if not signed and part.flags.strip("-0"):
                return None
            code = ("iq" if signed else "IQ")[_size(part, pointer_bytes) == 8]
        else:
            return None
        layout += "x" * (-struct.calcsize(layout) % struct.calcsize(code)) + code
        text += f"%{part.flags}{width}{precision}{part.kind}"
    return text, struct.Struct(layout)


def _hexadecimal_float(magnitude: float, precision: int | None, keep_point: bool) -> str:
    digits, _, exponent = magnitude.hex()[2:].partition("p")
    lead, _, fraction = digits.partition(".")
    if precision is None:
        fraction = fraction.rstrip("0")
    else:
        fraction = fraction.ljust(precision, "0")
        unit = 16 ** (len(fraction) - precision)
        kept, rest = divmod(int(lead + fraction, 16), unit)
        kept += 2 * rest > unit or (2 * rest == unit and kept % 2)
        lead, fraction = f"{kept >> 4 * precision:x}", f"{kept:0{precision + 1}x}"[1:]
    return f"{lead}{'.' if fraction or keep_point else ''}{fraction}p{exponent}"


def _integer(number: int, kind: str, flags: str, precision: int | None) -> tuple[str, str]:
    digits = format(abs(number), kind if kind in "oxX" else "d") if number or precision != 0 else ""
    digits = digits.zfill(precision or 0)
    if "#" in flags and kind == "o" and not digits.startswith("0"):
        digits = "0" + digits
    return ("0" + kind if "#" in flags and kind in "xX" and number else ""), digits


def _real(number: float, kind: str, flags: str, precision: int | None) -> tuple[str, str]:
    if kind in "aA" and math.isfinite(number):
        digits = _hexadecimal_float(abs(number), precision, "#" in flags)
        return ("0x", digits) if kind == "a" else ("0X", digits.upper())
    kind = {"a": "f", "A": "F"}.get(kind, kind)
    return "", format(abs(number), f"{'#' * ('#' in flags)}.{6 if precision is None else precision}{kind}")


def format_text(
    template: str, arguments: bytes, read_string: Callable[[int], str], pointer_bytes: int
) -> tuple[str, int]:
    """The text and the number of arguments used. Each argument is aligned to its size; missing ones read as 0."""
    if (quick := _for_python(template, pointer_bytes)) and len(arguments) >= quick[1].size:
        values = quick[1].unpack_from(arguments)
        if not math.isnan(sum(values)):
            return quick[0] % values, len(values)
    pieces, position, count = [], 0, 0

    def take(size: int) -> bytes:
        nonlocal position, count
        position, count = -(-position // size) * size + size, count + 1
        return arguments[position - size : position].ljust(size, b"\0")

    def amount(text: str) -> int:
        return min(_MAX_WIDTH, max(-_MAX_WIDTH, struct.unpack("<i", take(4))[0] if text == "*" else int(text[:9] or 0)))

    for part in _parse(template):
        if isinstance(part, str):
            pieces.append(part)
            continue
        flags, kind = part.flags, part.kind
        width = amount(part.width or "")
        precision = None if part.precision is None else amount(part.precision)
        precision = None if precision is not None and precision < 0 else precision
        plus = "+" if "+" in flags else " " * (" " in flags)
        sign, prefix, zero_pads = "", "", False
        if kind == "c":
            body = chr(take(4)[0])
        elif kind in "sp":
            pointer = int.from_bytes(take(pointer_bytes), "little")
            body = (
                (hex(pointer) if pointer else "(nil)")
                if kind == "p"
                else (read_string(pointer) if pointer else "(null)")[:precision]
            )
        elif kind in "diouxX":
            size = _size(part, pointer_bytes)
            number = int.from_bytes(
                take(size)[: {"h": 2, "hh": 1}.get(part.length or "", size)], "little", signed=kind in "di"
            )
            sign, zero_pads = "-" if number < 0 else plus * (kind in "di"), precision is None
            prefix, body = _integer(number, kind, flags, precision)
        else:
            (real,) = struct.unpack("<d", take(8))
            sign, zero_pads = "-" if math.copysign(1, real) < 0 else plus, math.isfinite(real)
            prefix, body = _real(real, kind, flags, precision)
        if "-" in flags or width < 0:
            pieces.append((sign + prefix + body).ljust(abs(width)))
        else:
            padded = body.rjust(width - len(sign + prefix), "0") if zero_pads and "0" in flags else body
            pieces.append((sign + prefix + padded).rjust(width))
    return "".join(pieces), count
