"""The editor of one value: a kernel's argument, a struct's field, a variable or a named buffer."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QWidget

from tracestudio.debugger.datatypes import CType
from tracestudio.errors import Error
from tracestudio.gui import formatting
from tracestudio.gui.forms import members
from tracestudio.gui.forms.fields import Combo, Field, Problem, Slot, switch, tool
from tracestudio.gui.widgets import Item, button, column, label, row, tip
from tracestudio.io import launch_values as values
from tracestudio.io.launch_values import Buffer, Bytes, Null, Pointer, Scalar, Struct, Value

KINDS: dict[type, str] = {
    Scalar: "Number",
    Buffer: "Buffer",
    Pointer: "Named buffer",
    Struct: "Struct",
    Bytes: "Bytes",
    Null: "Null",
}
_CONTENTS = {name: formatting.heading(name) for name in values.CONTENTS} | {"values": "List"}
_TYPES = {"": "auto"} | {name: name for name in values.TYPES}
_PARSERS: dict[str, Callable[[str], Any]] = {
    "shape": lambda text: values.parse_shape(text, "a length") if text.strip() else (),
    "seed": lambda text: values.parse_count(text, "the seed"),
    "offset": lambda text: values.parse_count(text, "the offset"),
    "high": lambda text: values.parse_number(text) if text.strip() else None,
    "values": lambda text: tuple(map(values.parse_number, re.findall(r"[^\s,;{}\[\]]+", text))),
    "path": lambda text: values.parse_path(text, Path.cwd()),
    "data": bytes.fromhex,
}


def _spell(key: str, value: Any) -> str:
    if key == "shape":
        return " × ".join(map(str, value))
    if key == "values":
        return ", ".join(map(str, value))
    return "" if value is None else value.hex(" ") if key == "data" else str(value)


@dataclasses.dataclass
class Subject:
    """What is being given a value."""

    name: str
    declared: str = ""  # its type in the source
    element: str = ""  # the type that a new number or buffer gets
    kinds: Sequence[type] = tuple(KINDS)
    typed: bool = False  # a number needs no type of its own
    length: int = 1024  # of a new buffer
    is_field: bool = False
    type: CType | None = None  # as the compiler describes it

    def member(self, name: str, type: CType) -> Subject:
        is_pointer, is_number = type.kind in ("pointer", "reference"), members.is_number(type)
        kinds = (Buffer, Pointer, Null) if is_pointer else (members.first_value(type, 1, 1).__class__,)
        element = members.element_of(type.element if is_pointer else type)
        declared = str(type).replace(" *", "*")
        return Subject(f"{self.name}.{name}", declared, element, kinds, is_number, self.length, type=type)


class ValueEditor(QWidget):
    """`shared` lists the launch file's named buffers. With `remove`, it has a button for that."""

    def __init__(
        self,
        subject: Subject,
        value: Value,
        store: Callable[[Any], object],
        shared: Sequence[str] = (),
        remove: Callable[[], object] | None = None,
    ) -> None:
        super().__init__()
        self.subject, self.value, self._store, self._shared, self._remove = subject, value, store, shared, remove
        self.problem = Problem()  # for what only the kernel can tell
        self._typos, self._body = Problem(), Slot()
        self.setLayout(column(self._body, self._typos, self.problem, spacing=3))
        self._build()

    def _set(self, value: Value, rebuild: bool = False) -> None:
        self.value = value
        self._store(value)
        if rebuild:
            self._build()

    def _change(self, key: str, part: Any, rebuild: bool = False) -> None:
        self._set(dataclasses.replace(self.value, **{key: part}), rebuild)

    def _field(self, key: str, hint: str = "") -> Field:
        def store(text: str) -> None:
            part = _PARSERS.get(key, values.parse_number)(text)
            if key == "shape" and not part and getattr(self.value, "contents", "") not in ("file", "values"):
                raise Error("a buffer needs a length, such as 1024 or 64 × 64")
            self._change(key, part)

        name = f"{self.subject.name} {'length' if key == 'shape' else key}"
        return Field(name, _spell(key, getattr(self.value, key)), store, self._typos, hint)

    def _combo(self, key: str, choices: Any, store: Callable[[Any], object] | None = None) -> Combo:
        store = store or functools.partial(self._change, key)
        return Combo(f"{self.subject.name} {key}", choices, getattr(self.value, key), store)

    def _become(self, kind: type) -> None:
        subject = self.subject
        fresh: dict[type, Value] = {
            Scalar: Scalar(0, "" if subject.typed else subject.element or "int32"),
            Buffer: Buffer(subject.element or "float32", (subject.length,)),
            Pointer: Pointer(next(iter(self._shared), "")),
            Struct: Struct((Scalar(0, "int32"),)),
            Bytes: Bytes(b""),
            Null: Null(),
        }
        if subject.type and isinstance(first := members.first_value(subject.type, subject.length, 0), kind):
            fresh[kind] = first
        if not isinstance(self.value, kind):
            self._set(fresh[kind], rebuild=True)

    def _build(self) -> None:
        subject, value = self.subject, self.value
        self._typos.say("")
        name, declared = label(subject.name, "strong"), label(subject.declared, "muted")
        for text in (name, declared):
            text.setToolTip(tip(f"{subject.declared} {subject.name}".strip()))
            text.setMinimumWidth(min(text.sizeHint().width(), 70 if text is name else 1) or 1)
        head: list[Item] = [name, declared, None]
        kinds = {kind: KINDS[kind] for kind in (*subject.kinds, type(value)) if kind is not Pointer or self._shared}
        if len(kinds) > 1:
            head.append(
                Combo(f"{subject.name} kind", kinds | {type(value): KINDS[type(value)]}, type(value), self._become)
            )
        lines: list[Item] = []
        match value:
            case Scalar() if len(kinds) == 1 and value.type in ("", subject.element):
                head.append(field := self._field("value"))
                field.setFixedWidth(field.fontMetrics().horizontalAdvance("0" * 15))
            case Scalar():
                lines = [row(self._combo("type", _TYPES), self._field("value"), spacing=4)]
            case Pointer():
                parts = self._combo("buffer", self._shared), label("+", "muted"), self._field("offset")
                lines = [row(*parts, label("bytes", "muted"), spacing=4)]
            case Bytes():
                lines = [self._field("data", "hexadecimal, such as 00 ff 10")]
            case Buffer():
                lines = self._buffer_lines(value)
            case Struct():
                lines = [self._struct_fields(value)]
        if self._remove:
            head.append(tool("close", f"Remove {subject.name}", self._remove))
        self._body.fill(row(*head), *lines, spacing=3)

    def _buffer_lines(self, buffer: Buffer) -> list[Item]:
        sized = self._field("shape", "length")
        sized.setToolTip("Elements, or rows × columns")
        contents = self._combo("contents", _CONTENTS, self._choose_contents)
        lines: list[Item] = [row(self._combo("type", _TYPES), sized, contents, spacing=4)]
        details: list[Item] = []
        for key in values.CONTENTS[buffer.contents]:
            field = self._field(key, {"high": "auto", "path": ".npy or raw file", "values": "1, 2, 3"}.get(key, ""))
            details += [label(key, "muted"), field, *([field.browser()] if key == "path" else [])]
        if details:
            lines.append(row(*details, spacing=4))
        if (self.subject.is_field or buffer.inline) and not self.subject.type:
            lines.append(
                switch("An array in place, not a pointer", buffer.inline, functools.partial(self._change, "inline"))
            )
        return lines

    def _choose_contents(self, contents: str) -> None:
        old = self.value
        assert isinstance(old, Buffer)
        if contents == "file":  # which knows its own length
            self._set(Buffer(old.type, (), contents, path=old.path or Path(), inline=old.inline), rebuild=True)
        else:
            self._set(dataclasses.replace(old, contents=contents, shape=old.shape or (self.subject.length,)), True)

    def _struct_fields(self, struct: Struct) -> Item:
        def splice(start: int, stop: int, *new: Value) -> None:
            assert isinstance(self.value, Struct)
            fields = (*self.value.fields[:start], *new, *self.value.fields[stop:])
            self._set(Struct(fields), rebuild=len(fields) != len(self.value.fields))

        subject, count = self.subject, len(struct.fields)
        declared = members.fields_of(subject.type) if subject.type else []
        is_known = len(declared) == count > 0
        items: list[Item] = []
        for index, field in enumerate(struct.fields):
            replace = functools.partial(splice, index, index + 1)
            if not is_known:
                numbered = Subject(f"{subject.name}.{index + 1}", length=subject.length, is_field=True)
                items.append(ValueEditor(numbered, field, replace, self._shared, replace))
            elif declared[index].name != members.PADDING:
                items.append(ValueEditor(subject.member(*declared[index][:2]), field, replace, self._shared))
        if not is_known:
            items.append(row(button("Add a field", lambda: splice(count, count, Scalar(0, "int32")), "link"), None))
        layout = column(*items)
        layout.setContentsMargins(12, 0, 0, 0)
        return layout
