"""Writes one LLVM function as text, which is several times faster than building llvmlite objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[Builder] = ContextVar("builder")
current = _current.get


class Builder:
    def __init__(self) -> None:
        self.entry: list[str] = []  # runs first: stack space, and values that hold throughout the function
        self.lines: list[str] = []
        self.globals: dict[str, str] = {}
        self.block = "start"
        self._count = 0

    @contextmanager
    def active(self) -> Iterator[Builder]:
        """Make this the builder that `Value` operations write to."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def name(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def value(self, text: str) -> str:
        name = "%" + self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def do(self, text: str) -> None:
        self.lines.append(text)

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def branch(self, condition: str, if_true: str, if_false: str, likely: bool | None = None) -> None:
        weights = {None: "", True: ", !prof !0", False: ", !prof !1"}[likely]
        self.do(f"br i1 {condition}, label %{if_true}, label %{if_false}{weights}")

    def call(self, name: str, returns: str, *arguments: tuple[str, str]) -> str:
        """Call an intrinsic with (type, value) pairs."""
        self.globals.setdefault(name, f"declare {returns} @{name}({', '.join(type for type, _ in arguments)})")
        return self.value(f"call {returns} @{name}({', '.join(f'{type} {value}' for type, value in arguments)})")

    def scratch(self, size: int) -> str:
        """A pointer to stack space."""
        name = "%" + self.name()
        self.entry.append(f"{name} = alloca [{size} x i8], align 64")
        return name

    def table(self, type: str, items: tuple[int, ...]) -> str:
        """A pointer to an array of constants."""
        content = f"[{len(items)} x {type}] [{', '.join(f'{type} {item}' for item in items)}]"
        line = self.globals.setdefault(content, f"@table{len(self.globals)} = private constant {content}, align 64")
        return line.partition(" ")[0]

    def at(self, pointer: str, offset: int | str) -> str:
        return self.value(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def load(self, type: str, pointer: str, offset: int | str = 0) -> str:
        return self.value(f"load {type}, ptr {self.at(pointer, offset)}, align 1")

    def reload(self, type: str, pointer: str, offset: int | str = 0) -> str:
        """Load what a store is about to replace in part. Else LLVM makes a masked store, which is slow on AMD."""
        return self.value(f"load volatile {type}, ptr {self.at(pointer, offset)}, align 1")

    def store(self, type: str, value: str, pointer: str, offset: int | str = 0) -> None:
        self.do(f"store {type} {value}, ptr {self.at(pointer, offset)}, align 1")

    @contextmanager
    def in_entry(self) -> Iterator[None]:
        lines, self.lines = self.lines, self.entry
        try:
            yield
        finally:
            self.lines = lines

    def function(self, name: str, parameters: str) -> str:
        return "\n".join(
            (
                *self.globals.values(),
                f'define i64 @{name}({parameters}) nounwind "min-legal-vector-width"="512" {{',
                *self.entry,
                "br label %start\nstart:",
                *self.lines,
                "}",
                '!0 = !{!"branch_weights", i32 2000, i32 1}',
                '!1 = !{!"branch_weights", i32 1, i32 2000}',
            )
        )
