"""What a PTX module holds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tracestudio.ptx.types import Type


@dataclass(slots=True)
class Register:
    """A use of a register. One declared in an inner scope has `#` and the scope's number after its name."""

    name: str
    type: Type
    selector: str = ""  # the b0 of a video instruction's r1.b0
    sign: str = ""  # "!" or "-"
    offset: int = 0  # the 1 of r1+1


@dataclass(slots=True)
class Symbol:
    """A variable, function, label or special register, or the sink `_`."""

    name: str
    offset: int = 0
    sign: str = ""
    generic: bool = False  # in an initialiser: generic(name)
    byte_mask: int = 0  # in an initialiser: 0xFF00(name)


@dataclass(slots=True)
class Immediate:
    value: int | float
    single_bits: int | None = None  # a 0f literal's exact bits, which a Python float loses for NaN
    unsigned: bool = False


@dataclass(slots=True)
class Address:
    """`[base+offset]`. A texture or surface operand has its sampler and coordinates in `rest`."""

    base: Operand
    offset: int = 0
    rest: tuple[Operand, ...] = ()


@dataclass(slots=True)
class Compound:
    """Operands in braces (a vector), in parentheses (a call's list) or joined by a bar."""

    bracket: str  # "{", "(" or "|"
    items: tuple[Operand, ...]


Operand = Register | Symbol | Immediate | Address | Compound


class Location(NamedTuple):
    """A place in a source file. `file` is a key of `Module.files`."""

    file: int
    line: int
    column: int
    function_label: str = ""  # in inlined code: the label of the function's name in .debug_str
    inlined_at: Location | None = None


@dataclass(slots=True)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    line: int
    guard: Operand | None = None
    location: Location | None = None

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


@dataclass(slots=True)
class Variable:
    """A declaration in any state space, parameters and registers included."""

    name: str
    space: str
    type: Type
    line: int
    vector: int = 1
    dimensions: tuple[int, ...] = ()  # 0 where the size is left open
    alignment: int = 1
    attributes: frozenset[str] = frozenset()  # extern, visible, managed, ptr, texref, ...
    count: int | None = None  # the N of %r<N>
    initializer: Operand | None = None

    @property
    def size(self) -> int:
        return self.type.bytes * self.vector * math.prod(self.dimensions)


@dataclass
class Body:
    """A function's code with its names resolved. Labels map to indices of `instructions`."""

    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    target_lists: dict[str, list[str]] = field(default_factory=dict)  # .branchtargets, .calltargets, .callprototype


@dataclass
class Function:
    """A kernel or device function. Its body is parsed on first use, which keeps large modules quick to load."""

    name: str
    is_kernel: bool
    line: int
    parameters: list[Variable]
    returns: list[Variable]
    attributes: frozenset[str]
    directives: dict[str, tuple[int, ...]]  # maxntid, reqntid, reqnctapercluster, ...
    parse_body: Callable[[Function], Body] | None = None  # None for a declaration

    @cached_property
    def body(self) -> Body:
        return self.parse_body(self) if self.parse_body else Body()


@dataclass
class Module:
    name: str
    text: str
    version: tuple[int, int] = (0, 0)
    targets: tuple[str, ...] = ()
    address_bits: int = 32  # the manual's default
    files: dict[int, str] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    sections: dict[str, str] = field(default_factory=dict)  # the text of each debug section

    @cached_property
    def kernels(self) -> dict[str, Function]:
        return {name: each for name, each in self.functions.items() if each.is_kernel and each.parse_body}

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")
