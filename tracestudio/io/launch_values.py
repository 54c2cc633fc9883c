"""The values in a launch file: kernel arguments, buffers and variables, as TOML and as the short text of `--arg`."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracestudio.errors import Error

TYPES = (
    *("float32", "float64", "float16", "bfloat16"),
    *("int32", "uint32", "int64", "uint64", "int16", "uint16", "int8", "uint8", "bool"),
)
_C_NAMES = {
    "float32": ("float",),
    "float64": ("double",),
    "float16": ("half", "__half"),
    "bfloat16": ("__nv_bfloat16", "nv_bfloat16"),
    "int8": ("char", "signed char"),
    "uint8": ("unsigned char",),
    "int16": ("short",),
    "uint16": ("unsigned short",),
    "int32": ("int",),
    "uint32": ("unsigned", "unsigned int"),
    "int64": ("long", "long long"),
    "uint64": ("unsigned long", "unsigned long long", "size_t"),
    "bool": ("bool",),
}
C_TYPES = {name: type for type, names in _C_NAMES.items() for name in names}
_TYPE_SPELLINGS = {
    **C_TYPES,
    **{spelled: name for name in TYPES for spelled in (name, f"{name}_t")},
    **{re.sub(r"(bf|[fiu])\D+", r"\1", name): name for name in TYPES},  # f32, i32, u8
}
# The keys of a buffer that each kind of contents uses.
CONTENTS = {
    "zeros": (),
    "constant": ("value",),
    "range": ("start", "step"),
    "random": ("seed", "low", "high"),
    "values": ("values",),
    "file": ("path",),
}
MAX_NESTING = 32
Number = int | float


@dataclass(frozen=True)
class Scalar:
    value: Number
    type: str = ""  # empty: the parameter's own


@dataclass(frozen=True)
class Null:
    """A null pointer, or a parameter of all zero bytes."""


@dataclass(frozen=True)
class Buffer:
    """Device memory. A .npy file gives its own type and shape, and a raw file its length, where they are left empty."""

    type: str = ""
    shape: tuple[int, ...] = ()
    contents: str = "zeros"
    value: Number = 0
    start: Number = 0
    step: Number = 1
    seed: int = 0
    low: Number = 0
    high: Number | None = None  # excluded; None is 1 for floats and 100 for integers
    values: tuple[Number, ...] = ()
    path: Path | None = None
    inline: bool = False  # the elements themselves are the struct's field or the argument, not a pointer to them
    address: int | None = None  # where a captured buffer must lie, since others may point into it


@dataclass(frozen=True)
class Pointer:
    """Points into one of the launch file's named buffers."""

    buffer: str
    offset: int = 0  # bytes


@dataclass(frozen=True)
class Bytes:
    data: bytes


@dataclass(frozen=True)
class Struct:
    """Its fields are aligned as C aligns them."""

    fields: tuple[Value, ...]


Value = Scalar | Null | Buffer | Pointer | Bytes | Struct


def check_keys(table: Any, known: tuple[str, ...], what: str) -> dict[str, Any]:
    """The table with its keys in lower case."""
    if not isinstance(table, Mapping):
        raise Error(f"{what} must be a table, not {table!r}")
    spelled = {}
    for written, value in table.items():
        if (key := written.strip().lower().replace("-", "_")) in spelled:
            raise Error(f"{what} has {key} twice")
        spelled[key] = value
    if unknown := [key for key in spelled if key not in known]:
        raise Error(f"{what} has no key {unknown[0]!r}; its keys are {', '.join(known)}")
    return spelled


def parse_type(given: Any) -> str:
    name = _TYPE_SPELLINGS.get(" ".join(str(given).lower().split()))
    if name is None:
        raise Error(f"{given!r} is not a type; the types are {', '.join(TYPES)}")
    return name


def parse_number(given: Any) -> Number:
    if isinstance(given, int | float):
        return given + 0  # true is 1
    text = str(given).strip().lower()
    if text in ("true", "false"):
        return int(text == "true")
    try:
        if whole := re.fullmatch(r"([+-]?(?:0x[\da-f_]{1,40}|[\d_]{1,50}))u?l{0,2}", text):
            return int(whole[1], 16 if "x" in text else 10)
        return float(re.sub(r"(?<=[\d.])f$", "", text))
    except ValueError:
        raise Error(f"{given!r} is not a number") from None


def parse_count(given: Any, what: str, minimum: int = 0) -> int:
    try:
        number = parse_number(given)
    except Error:
        number = -1
    if not (minimum <= number < 1 << 64 and number == int(number)):
        raise Error(f"{what} must be a whole number of at least {minimum}, not {given!r}")
    return int(number)


def parse_shape(given: Any, what: str, minimum: int = 0) -> tuple[int, ...]:
    """From a number, a list, or text such as `16,16` or `16x16`."""
    if isinstance(given, str):
        given = re.split(r"\s*(?:[,×]|(?<!\b0)[xX])\s*|\s+", given.strip("()[] "))
    return tuple(parse_count(size, what, minimum) for size in (given if isinstance(given, list | tuple) else [given]))


def parse_path(given: Any, folder: Path) -> Path:
    if not isinstance(given, str) or "\0" in given:
        raise Error(f"{given!r} is not a path")
    return folder / os.path.expanduser(given.strip().replace("\\", "/"))  # noqa: PTH111 - Path's raises for ~name


def parse_value(given: Any, folder: Path = Path(), depth: int = 0) -> Value:
    """From a TOML value, or from short text such as `5`, `null`, `float32[64]=random`, `x.npy` or `{int32:1, 2.0}`."""
    if depth > MAX_NESTING:
        raise Error(f"structs are nested more than {MAX_NESTING} deep")
    if isinstance(given, str):
        given = _expand(given.strip())
    if given is None:
        return Null()
    if not isinstance(given, Mapping):
        return Scalar(parse_number(given))
    keys = {key.lower() for key in given}
    if "struct" in keys:
        fields = check_keys(given, ("struct",), "a struct")["struct"]
        if not isinstance(fields, list):
            raise Error(f"a struct must be a list of its fields, not {fields!r}")
        return Struct(tuple(parse_value(each, folder, depth + 1) for each in fields))
    if "buffer" in keys:
        table = check_keys(given, ("buffer", "offset"), "a pointer")
        return Pointer(str(table["buffer"]), parse_count(table.get("offset", 0), "offset"))
    if "bytes" in keys:
        try:
            return Bytes(bytes.fromhex(check_keys(given, ("bytes",), "a value in bytes")["bytes"]))
        except ValueError, TypeError:
            raise Error("bytes must be text with two hexadecimal digits for each byte") from None
    if "value" in keys and keys <= {"type", "value"}:
        table = check_keys(given, ("type", "value"), "a scalar")
        return Scalar(parse_number(table["value"]), parse_type(table["type"]) if "type" in table else "")
    return _parse_buffer(given, folder)


def _parse_buffer(given: Mapping[str, Any], folder: Path) -> Buffer:
    table = check_keys(given, ("length", *(field.name for field in dataclasses.fields(Buffer))), "a buffer")
    implied = [kind for kind, keys in CONTENTS.items() if table.keys() & keys]
    contents = str(table.pop("contents", implied[0] if implied else "zeros")).strip().lower()
    if contents not in CONTENTS:
        raise Error(f"a buffer's contents must be one of {', '.join(CONTENTS)}, not {contents!r}")
    if stray := [key for kind in implied if kind != contents for key in CONTENTS[kind] if key in table]:
        raise Error(f"{stray[0]} has no meaning for a buffer whose contents are {contents}")
    if "length" in table:
        if "shape" in table:
            raise Error("a buffer has a length or a shape, not both")
        table["shape"] = table.pop("length")
    if contents == "file" and "path" not in table:
        raise Error("a buffer from a file needs a path")
    if contents not in ("file", "values") and "shape" not in table:
        raise Error("a buffer needs a length")
    readers: dict[str, Callable[[Any], Any]] = {
        "type": parse_type,
        "shape": lambda shape: parse_shape(shape, "a buffer's length"),
        "seed": lambda seed: parse_count(seed, "seed"),
        "address": lambda address: parse_count(address, "address"),
        "values": lambda values: tuple(map(parse_number, values if isinstance(values, list) else [values])),
        "path": lambda path: parse_path(path, folder),
        "inline": lambda inline: bool(parse_number(inline)),
    }
    return Buffer(contents=contents, **{key: readers.get(key, parse_number)(value) for key, value in table.items()})


def split_outside_brackets(text: str) -> list[str]:
    """Split at the commas that no bracket encloses."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[][(){}<>,]", text):
        depth += (mark[0] in "[({<") - (mark[0] in "])}>")
        if mark[0] == "," and depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def _expand(text: str) -> Any:
    """Short text as the TOML value that it stands for."""
    if text.lower() in ("null", "nullptr"):
        return None
    if text.startswith("{") and text.endswith("}"):
        return {"struct": split_outside_brackets(text[1:-1])}
    if pointer := re.fullmatch(r"@([\w.]+)\s*(?:\+(.+))?", text):
        return {"buffer": pointer[1], "offset": pointer[2] or 0}
    if buffer := re.fullmatch(r"([\w ]*)\[([^]]*)\]\s*(?:[=:]\s*(.+))?", text):
        sized = {key: value for key, value in (("type", buffer[1]), ("shape", buffer[2])) if value.strip()}
        return sized | _expand_contents(buffer[3] or "zeros")
    if text.lower().endswith(".npy"):
        return {"path": text}
    if scalar := re.fullmatch(r"([\w ]+)(?:[:=](.+)|\((.+)\))", text):
        return {"type": scalar[1], "value": scalar[2] or scalar[3]}
    try:
        return parse_number(text)
    except Error:
        raise Error(
            f"{text!r} is not a value; write one such as 5, 0.5, null, int32[32], float32[64]=random or x.npy"
        ) from None


def _expand_contents(text: str) -> dict[str, Any]:
    if made := re.fullmatch(r"(zeros|range|random)\s*(?:\((.*)\))?", text, re.IGNORECASE):
        keys, numbers = CONTENTS[made[1].lower()], split_outside_brackets(made[2] or "")
        if len(numbers) > len(keys):
            raise Error(f"{text!r} has too many numbers; the form is {made[1]}({', '.join(keys)})")
        return {"contents": made[1], **dict(zip(keys, numbers, strict=False))}
    try:
        numbers = [parse_number(part) for part in text.strip("{}[]").split(",")]  # type: ignore[misc]
    except Error:
        return {"path": text}
    return {"values": numbers} if len(numbers) > 1 else {"contents": "constant", "value": numbers[0]}


def value_as_toml(value: Value, spell_path: Callable[[Path], str] = str) -> Any:
    """What `parse_value` reads back as `value`."""
    match value:
        case Null():
            return "null"
        case Scalar(number, type):
            return {"type": type, "value": _number_as_toml(number)} if type else _number_as_toml(number)
        case Pointer(buffer, offset):
            return {"buffer": buffer, **({"offset": offset} if offset else {})}
        case Bytes(data):
            return {"bytes": data.hex()}
        case Struct(fields):
            return {"struct": [value_as_toml(each, spell_path) for each in fields]}
    table: dict[str, Any] = {"type": value.type} if value.type else {}
    if value.shape:
        table |= {"length": value.shape[0]} if len(value.shape) == 1 else {"shape": list(value.shape)}
    table["contents"] = value.contents
    for key in (*CONTENTS[value.contents], "inline", "address"):
        field = getattr(value, key)
        if field != getattr(Buffer, key):
            table[key] = spell_path(field) if key == "path" else _number_as_toml(field)
    return table


def _number_as_toml(number: Any) -> Any:
    if isinstance(number, tuple):
        return [_number_as_toml(each) for each in number]
    return hex(number) if isinstance(number, int) and number >= 1 << 63 else number  # TOML's integers are signed
