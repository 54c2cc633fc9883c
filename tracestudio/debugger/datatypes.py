"""C's types, as far as a debugger needs them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tracestudio.errors import Error
from tracestudio.ptx.types import F32, F64, PRED, S8, S16, S32, S64, U8, U16, U32, U64, Type
from tracestudio.trace.columns import LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW

# What to OR into an address of each space to make it generic.
WINDOWS = {
    "generic": 0,
    "global": 0,
    "constant": 0,
    "texture": 0,
    "shared": SHARED_WINDOW,
    "local": LOCAL_WINDOW,
    "parameter": PARAM_WINDOW,
}


class DebugError(Error):
    """A command that cannot be carried out."""


class Unavailable(DebugError):
    """The compiler kept no copy of a value at this place."""

    def __init__(self) -> None:
        super().__init__("The value has been optimized out.")


class Member(NamedTuple):
    name: str  # empty for a base class or an anonymous union
    type: CType
    offset: int
    bits: tuple[int, int] | None = None  # a bit field's shift and width


@dataclass(eq=False)
class CType:
    """`kind` is integer, char, bool, enum, float, pointer, reference, array, struct or void."""

    kind: str
    name: str = ""
    size: int = 0
    scalar: Type | None = None  # how one value is held; None for arrays, structs and void
    target: CType | None = None  # what is pointed to, or an array's element
    count: int = 0
    space: str = "generic"  # that a pointer points into
    members: list[Member] = field(default_factory=list)
    enumerators: dict[int, str] = field(default_factory=dict)

    @property
    def element(self) -> CType:
        if self.target is None:
            raise DebugError(f"A value of type {self} is neither a pointer nor an array.")
        return self.target

    @property
    def machine(self) -> Type:
        if self.scalar is None:
            raise DebugError(f"A value of type {self} is not a number.")
        return self.scalar

    @property
    def named_members(self) -> list[Member]:
        """With those of base classes and anonymous unions in their places."""
        found = []
        for outer in self.members:
            inner = [each._replace(offset=outer.offset + each.offset) for each in outer.type.named_members]
            found += [outer] if outer.name else inner
        return found

    def declare(self, inner: str = "") -> str:
        """A declaration of `inner`, in C's inside-out notation."""
        if self.name or self.target is None:
            return f"{self.name or '{...}'} {inner}".rstrip()
        if self.kind == "array":
            return self.target.declare(f"{inner}[{self.count or ''}]")
        inner = ("*" if self.kind == "pointer" else "&") + inner
        text = self.target.declare(f"({inner})" if self.target.kind == "array" else inner)
        return text if self.space == "generic" else f"@{self.space} {text}"

    __str__ = declare


def number(name: str, scalar: Type, kind: str = "") -> CType:
    return CType(kind or ("float" if scalar.is_float else "integer"), name, scalar.bytes, scalar)


def pointer_to(target: CType, space: str = "generic", scalar: Type = U64) -> CType:
    return CType("pointer", "", scalar.bytes, scalar, target, space=space)


def array_of(element: CType, count: int) -> CType:
    return CType("array", "", element.size * count, None, element, count)


def vector(name: str, element: CType, count: int) -> CType:
    members = [Member(axis, element, index * element.size) for index, axis in enumerate("xyzw"[:count])]
    return CType("struct", name, element.size * count, members=members)


VOID, BOOL, CHAR = CType("void", "void", 1), number("bool", U8, "bool"), number("char", S8, "char")
INT, UNSIGNED, LONG = number("int", S32), number("unsigned int", U32), number("long", S64)
UNSIGNED_LONG, FLOAT, DOUBLE = number("unsigned long", U64), number("float", F32), number("double", F64)
SHORT, UNSIGNED_SHORT = number("short", S16), number("unsigned short", U16)
UNSIGNED_CHAR, DIM3 = number("unsigned char", U8, "char"), vector("uint3", UNSIGNED, 3)
CODE_ADDRESS = pointer_to(CType("void", "code", 1))
BY_SCALAR = {
    each.machine: each
    for each in (CHAR, UNSIGNED_CHAR, SHORT, UNSIGNED_SHORT, INT, UNSIGNED, LONG, UNSIGNED_LONG, FLOAT, DOUBLE)
}
NAMED = {
    **{each.name: each for each in (VOID, BOOL, *BY_SCALAR.values())},
    **{f"{'u' * (s.kind == 'u')}int{s.bits}_t": each for s, each in BY_SCALAR.items() if not s.is_float},
    **{
        f"{name}{count}": vector(f"{name}{count}", element, count)
        for name, element in (("int", INT), ("uint", UNSIGNED), ("float", FLOAT), ("double", DOUBLE))
        for count in (2, 3, 4)
    },
    **{name: CType("struct", name, 2, members=[Member("__x", UNSIGNED_SHORT, 0)]) for name in ("half", "__half")},
    "size_t": UNSIGNED_LONG,
}


def from_bits(bits: int, scalar: Type) -> int | float:
    data = (bits % (1 << scalar.bits)).to_bytes(scalar.bytes, "little")
    return np.frombuffer(data, dtype_of(scalar))[0].item()


def dtype_of(scalar: Type) -> np.dtype:
    return np.dtype(f"{'f' if scalar.is_float else 'i' if scalar.is_signed else 'u'}{scalar.bytes}")


def register_type(type: Type) -> CType:
    """PTX keeps C's signed integers in untyped registers, and addresses in those of 64 bits."""
    if type is PRED:
        return BOOL
    if type.bits > 64:
        return array_of(UNSIGNED_LONG, 2)
    return BY_SCALAR.get(type) or BY_SCALAR[type.signed if type.kind == "b" else type.unsigned]
