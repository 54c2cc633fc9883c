"""Put values into words, as gdb does."""

import itertools
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from tracestudio.debugger.datatypes import CODE_ADDRESS, WINDOWS, CType, DebugError, Member, Unavailable
from tracestudio.debugger.evaluation import Item
from tracestudio.debugger.inspection import Inspector
from tracestudio.debugger.symbols import Activation
from tracestudio.trace.columns import CODE_WINDOW, FUNCTION_SPACING

MAX_ELEMENTS = 200
STYLES = "xduotfca"
_REPEATS = 10
_ESCAPES = {0: "\\000", 9: "\\t", 10: "\\n", 13: "\\r", 34: '\\"', 92: "\\\\"}


def coordinates(index: tuple[int, ...]) -> str:
    return f"({','.join(map(str, index))})"


def place_of(activation: Activation, ptx_name: str) -> str:
    return f"{PurePath(activation.file or ptx_name).name}:{activation.line}"


def _character(code: int) -> str:
    return _ESCAPES.get(code) or (chr(code) if 32 <= code < 127 else f"\\{code:03o}")


def number_text(value: Any, type: CType, style: str = "") -> str:
    """`value` is a NumPy scalar. A style other than f shows a float's bits, as a register has them."""
    bits, signed = (int(value.view(f"{kind}{value.itemsize}")) for kind in "ui")
    if style in ("x", "a") or (not style and type.kind == "pointer"):
        return hex(bits)
    if style in ("d", "u", "o", "t"):
        whole = f"{value:.0f}" if type.kind == "float" else str(signed)
        return {"d": whole, "u": str(bits), "o": f"0{bits:o}", "t": f"{bits:b}"}[style]
    if type.kind == "float":
        return str(value).removesuffix(".0")
    if style == "c" or type.kind == "char":
        return f"{value} '{_character(bits & 255)}'"
    if type.kind == "bool" and bits < 2:
        return "true" if bits else "false"
    return type.enumerators.get(int(value)) or str(value)


def string_at(inspector: Inspector, address: int, most: int = MAX_ELEMENTS) -> tuple[str, int]:
    """A quoted C string, and its bytes with the terminator."""
    inspector.read_bytes(address, 1)
    data, ended, _ = inspector.warp.generic(inspector.lane, address)[:most].tobytes().partition(b"\0")
    return f'"{"".join(map(_character, data))}"' + "..." * (not ended), len(data) + len(ended)


def children(inspector: Inspector, item: Item) -> Iterator[tuple[str, Item]]:
    """A struct's members or an array's first elements."""
    type, evaluator = item.type, inspector.evaluator
    for member in type.members:
        yield member.name or f"<{member.type}>", evaluator.part(item, member)
    for index in range(min(type.count, MAX_ELEMENTS)):
        yield f"[{index}]", evaluator.part(item, Member("", type.element, index * type.element.size))


class _Writer:
    def __init__(self, inspector: Inspector, style: str, elements: int) -> None:
        self.inspector, self.style, self.elements_left = inspector, style, elements

    def text(self, item: Item) -> str:
        try:
            item = self.inspector.evaluator.followed(item)
            if item.value is None and item.address is None and not item.registers and not item.special:
                raise Unavailable
            return getattr(self, item.type.kind, self.scalar)(item)
        except Unavailable:
            return "<optimized out>"

    def scalar(self, item: Item) -> str:
        self.elements_left -= 1
        return number_text(self.inspector.evaluator.read(item)[0], item.type, self.style)

    def void(self, item: Item) -> str:
        raise DebugError("Attempt to take contents of a void pointer; cast it first.")

    def pointer(self, item: Item) -> str:
        text, inspector = self.scalar(item), self.inspector
        address = int(inspector.evaluator.read(item)[0])
        if item.type.element is CODE_ADDRESS.element and not self.style:
            functions, number = list(inspector.symbols.module.functions), (address - CODE_WINDOW) // FUNCTION_SPACING
            if 0 <= number < len(functions):
                return f"{text} <{functions[number]}>"
            return f"{text} {inspector.symbols.label(address)}".rstrip()
        address |= WINDOWS[item.type.space]
        is_text = item.type.element.name.removeprefix("const ") == "char" and not self.style
        if is_text and inspector.warp.generic(inspector.lane, address).size:
            return f"{text} {string_at(inspector, address)[0]}"
        return text

    def struct(self, item: Item) -> str:
        parts, name = list(children(self.inspector, item)), item.type.name.removeprefix("const ").lstrip("_")
        if name in ("half", "nv_bfloat16") and len(parts) == 1 and not self.style:
            bits = self.inspector.evaluator.read(parts[0][1])
            return str((bits.view(np.float16) if name == "half" else (bits.astype("u4") << 16).view("f4"))[0])
        return "{" + ", ".join(f"{name} = {self.text(part)}" for name, part in parts) + "}"

    def array(self, item: Item) -> str:
        if not item.type.count:  # such as dynamic shared memory
            return self.text(self.inspector.evaluator.decayed(item))
        parts = itertools.takewhile(lambda _: self.elements_left > 0, children(self.inspector, item))
        texts, pieces = [self.text(part) for _, part in parts], []
        for text, alike in itertools.groupby(texts):
            count = len(list(alike))
            pieces += [f"{text} <repeats {count} times>"] if count >= _REPEATS else [text] * count
        return "{" + ", ".join(pieces) + "..." * (len(texts) < item.type.count) + "}"


def value_text(inspector: Inspector, item: Item, style: str = "", elements: int = MAX_ELEMENTS) -> str:
    return _Writer(inspector, style, elements).text(item)


def safe_text(inspector: Inspector, item: Item, elements: int = MAX_ELEMENTS) -> str:
    """For lists of values, where one that cannot be read should not hide the rest."""
    try:
        return value_text(inspector, item, elements=elements)
    except DebugError as problem:
        return f"<error: {problem}>"
