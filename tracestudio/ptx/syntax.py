"""Run the lark grammar, building model objects as it reduces. Names are not resolved yet."""

import contextlib
import functools
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import lark

from tracestudio.errors import SourceError
from tracestudio.paths import cache_folder
from tracestudio.ptx import expressions
from tracestudio.ptx.model import Address, Compound, Function, Instruction, Operand, Symbol, Variable
from tracestudio.ptx.types import TYPES, U64

Children = list[Any]
_SPACES = {"reg", "param", "global", "const", "shared", "local", "tex"}
_VECTORS = {"v2": 2, "v4": 4, "v8": 8}
_HANDLES = {"texref", "samplerref", "surfref"}
_ATTRIBUTES = {"extern", "visible", "weak", "common", "ptr", "managed", "unified"} | _HANDLES
_FRIENDLY_TOKENS = {"WORD": "a name", "NUMBER": "a number", "DIRECTIVE": "a directive", "CUTOUT": "'{'"}


class Statement(NamedTuple):
    """Anything but an instruction: `kind` is the name of its grammar rule."""

    kind: str
    content: Any


def _integer(token: str) -> int:
    return int(expressions.literal(token).value)


def _declare(qualifiers: Children, declarator: Children) -> Variable:
    name, count, dimensions, initializer = declarator
    words = [word for word in qualifiers if isinstance(word, str)]
    spaces = [word for word in words if word in _SPACES]
    types = [TYPES[word] for word in words if word in TYPES]
    if "tex" in spaces or _HANDLES.intersection(words):
        types = [U64]
    known = _SPACES | _ATTRIBUTES | _VECTORS.keys() | TYPES.keys()
    if unknown := [word for word in words if word not in known]:
        raise SourceError(f"unknown directive .{unknown[0]}", line=name.line)
    if not spaces or len(types) != 1:
        raise SourceError(f"the declaration of {name} needs a state space and one type", line=name.line)
    vector = max(_VECTORS.get(word, 1) for word in words)
    # An alignment after .ptr is that of the memory pointed to.
    own = qualifiers[: qualifiers.index("ptr")] if "ptr" in words else qualifiers
    alignment = max(1, types[0].bytes * vector, *(item for item in own if isinstance(item, int)))
    if alignment & alignment - 1 or any(size < 0 for size in dimensions):
        raise SourceError(f"{name} has an impossible size or alignment", line=name.line)
    attributes = frozenset(_ATTRIBUTES.intersection(words))
    if spaces[0] == "tex":
        spaces, attributes = ["global"], attributes | {"texref"}
    count = None if count is None else _integer(count)
    return Variable(
        str(name), spaces[0], types[0], name.line, vector, dimensions, alignment, attributes, count, initializer
    )


class _Builder(lark.Transformer[Any, Any]):
    def __default__(self, data: str, children: Children, meta: Any) -> Any:
        return lark.Tree(data, children) if data.startswith("_") else Statement(str(data), children)

    def symbol(self, children: Children) -> Operand:
        return Symbol(children[0].value)

    def number(self, children: Children) -> Operand:
        return expressions.literal(children[0].value)

    def unary(self, children: Children) -> Operand:
        return expressions.unary(children[0].value, children[1])

    def expression(self, children: Children) -> Operand:
        return expressions.evaluate(children)

    def conditional(self, children: Children) -> Operand:
        return children[-2] if expressions.constant(expressions.evaluate(children[:-2])).value else children[-1]

    def address(self, children: Children) -> Operand:
        return Address(children[0], rest=tuple(children[1:]))

    def vector(self, children: Children) -> Operand:
        return Compound("{", tuple(children))

    def group(self, children: Children) -> Operand:
        return Compound("(", tuple(children))

    def address_operator(self, children: Children) -> Operand:
        operator, inner = children
        if operator == "generic" and isinstance(inner, Symbol):
            return replace(inner, generic=True)
        mask = _integer(operator)
        if isinstance(inner, Symbol):
            return replace(inner, byte_mask=mask)
        return expressions.literal(str((int(expressions.constant(inner).value) & mask) // (mask & -mask or 1)))

    def instruction(self, children: Children) -> Instruction:
        first, mnemonic = 1, children[0].value
        while first < len(children) and isinstance(children[first], str):
            mnemonic += children[first]
            first += 1
        opcode, *modifiers = mnemonic.split(".")
        return Instruction(opcode, tuple(modifiers), tuple(children[first:]), children[0].line)

    def guarded(self, children: Children) -> Instruction:
        guard, instruction = children
        instruction.guard = Symbol(guard.lstrip("@! \t\n"), sign="!" * ("!" in guard))
        return instruction

    def alignment(self, children: Children) -> int:
        return _integer(children[0])

    def attribute(self, children: Children) -> str:
        return children[0]

    def qualifiers(self, children: Children) -> Children:
        return [child[1:] if isinstance(child, str) else child for child in children]

    def dimension(self, children: Children) -> int:
        return 0 if children[0] is None else int(expressions.constant(children[0]).value)

    def parameter(self, children: Children) -> Variable:
        return _declare(*children)

    def declaration(self, children: Children) -> Statement:
        return Statement("declaration", [_declare(children[0], declarator) for declarator in children[1:]])

    def tuning(self, children: Children) -> tuple[str, tuple[int, ...]]:
        return children[0][1:], tuple(map(_integer, children[1:]))

    def function(self, children: Children) -> Statement:
        qualifiers, kind, _, returns, name, parameters, tunings, body = children
        attributes = frozenset(qualifiers or ())
        header = Function(str(name), kind == ".entry", name.line, parameters or [], returns or [], attributes, tunings)
        return Statement("function", (header, None if body == ";" else body))

    def _as_list(self, children: Children) -> Children:
        return children

    module = body = parameters = declarator = _as_list

    def dimensions(self, children: Children) -> tuple[int, ...]:
        return tuple(children)

    def tunings(self, children: Children) -> dict[str, tuple[int, ...]]:
        return dict(children)


@functools.cache
def _parser() -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    with contextlib.suppress(OSError):  # lark builds its tables anew if it cannot read or write them
        cache_folder().mkdir(parents=True, exist_ok=True)
    tables = str(cache_folder() / "grammar")
    return lark.Lark(grammar, parser="lalr", start=["module", "body", "operand"], transformer=_Builder(), cache=tables)


def _expected(names: set[str]) -> str:
    if "SEMICOLON" in names:
        return "; is a ';' or ',' missing before it?"
    literals = {terminal.name: repr(terminal.pattern.value) for terminal in _parser().terminals}
    choices = sorted(_FRIENDLY_TOKENS.get(name) or literals.get(name, "the end") for name in names - {"_LOC_IGNORED"})
    return f"; expected {' or '.join(choices)}" if len(choices) <= 3 else ""


def parse(text: str, start: str, first_line: int = 1) -> Any:
    """Parse `text`, which begins on `first_line` of its file, as the grammar's rule `start`."""
    session: Any = _parser().parse_interactive(text, start)
    counter = session.lexer_thread.state.line_ctr
    counter.line = first_line
    try:
        return session.resume_parse()
    except lark.UnexpectedToken as error:
        token = re.sub(r"^\{\d+\}$", "{", error.token)[:40]
        found = "end of the text" if error.token.type == "$END" else repr(token)
        raise SourceError(f"unexpected {found}{_expected(set(error.expected))}", line=counter.line) from None
    except lark.UnexpectedCharacters as error:
        raise SourceError(f"unexpected character {error.char!r}", line=counter.line) from None
    except (ValueError, OverflowError) as error:
        raise SourceError(str(error), line=counter.line) from None
