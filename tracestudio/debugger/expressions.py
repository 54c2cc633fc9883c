"""Parse C expressions. A cast can be told from a product only by knowing the types, hence no grammar file."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tracestudio.debugger import datatypes
from tracestudio.debugger.datatypes import CType, DebugError

_TOKEN = re.compile(
    rf"""\s*(
    0[xX][0-9a-fA-F]+[uUlL]* | 0[bB][01]+[uUlL]* | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?[uUlLfF]*
    | '(?:\\.|[^'\\])' | \$[\w$]* | @(?:{"|".join(datatypes.WINDOWS)})\b | [A-Za-z_]\w*(?:::\w+)*
    | -> | \+\+ | -- | <<=? | >>=? | && | \|\| | [-+*/%&|^<>=!]=? | [~?:.,()\[\]@]
    )""",
    re.VERBOSE,
)
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "@", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_ASSIGNMENTS = {"=", *(f"{operator}=" for operator in ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"))}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_IGNORED_WORDS = {"const", "volatile", "struct", "class", "union", "enum"}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0"}
_MAX_TOKENS = 400


class Node(NamedTuple):
    """`kind` is literal, name, register, member, index, call, cast, sizeof, unary, binary, choice or assign."""

    kind: str
    detail: Any
    operands: tuple[Node, ...] = ()


def _literal(text: str) -> Node:
    if text[0] == "'":
        character = _ESCAPES.get(text[2], text[2]) if text[1] == "\\" else text[1]
        return Node("literal", (datatypes.CHAR, ord(character) % 128))
    text = text.lower()
    if not text.startswith("0x") and re.search(r"[.ef]", text):
        return Node("literal", (datatypes.FLOAT if text[-1] == "f" else datatypes.DOUBLE, float(text.rstrip("flu"))))
    digits = text.rstrip("ul")
    try:
        value = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
    except ValueError:
        raise DebugError(f'Invalid number "{text}".') from None
    for type in (datatypes.INT, datatypes.UNSIGNED, datatypes.LONG, datatypes.UNSIGNED_LONG):
        signed = type.machine.is_signed
        allowed = "u" not in text if signed else "u" in text or digits[0] == "0" or type.size == 8
        if allowed and value <= type.machine.maximum and (type.size == 8 or "l" not in text):
            return Node("literal", (type, value))
    raise DebugError("Numeric constant too large.")


class _Parser:
    def __init__(self, text: str, find_type: Callable[[str], CType | None]) -> None:
        self.tokens: list[str] = []
        self.find_type, self.at = find_type, 0
        text, end = text.strip().rstrip(";"), 0
        while end < len(text):
            if not (match := _TOKEN.match(text, end)):
                raise DebugError(f"Invalid character {text[end:].strip()[:1]!r} in expression.")
            self.tokens.append(match[1])
            end = match.end()
        if len(self.tokens) > _MAX_TOKENS:
            raise DebugError(f"An expression can have at most {_MAX_TOKENS} parts.")

    @property
    def next(self) -> str:
        return self.tokens[self.at] if self.at < len(self.tokens) else ""

    def take(self) -> str:
        token = self.next
        self.at += 1
        return token

    def accept(self, token: str) -> bool:
        return self.next == token and bool(self.take())

    def error(self) -> DebugError:
        return DebugError(f"A syntax error in expression, near `{' '.join(self.tokens[self.at :])}'.")

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error()

    def word(self) -> str:
        if not self.next.isidentifier():
            raise self.error()
        return self.take()

    def expression(self) -> Node:
        left = self.binary(0)
        if self.accept("?"):
            chosen = self.expression()
            self.expect(":")
            return Node("choice", None, (left, chosen, self.expression()))
        if self.next in _ASSIGNMENTS:
            operator, right = self.take()[:-1], self.expression()
            return Node("assign", None, (left, Node("binary", operator, (left, right)) if operator else right))
        return left

    def binary(self, lowest: int) -> Node:
        left = self.unary()
        while (level := _PRECEDENCE.get(self.next, -1)) >= lowest:
            left = Node("binary", self.take(), (left, self.binary(level + 1)))
        return left

    def unary(self) -> Node:
        if self.next in ("-", "+", "!", "~", "*", "&"):
            return Node("unary", self.take(), (self.unary(),))
        if self.accept("sizeof"):
            type = self.type_in_parentheses()
            return Node("sizeof", type, () if type else (self.unary(),))
        if type := self.type_in_parentheses():
            return Node("cast", type, (self.unary(),))
        node = self.primary()
        while self.next in ("[", ".", "->"):
            if self.accept("["):
                node = Node("index", None, (node, self.expression()))
                self.expect("]")
            else:
                self.take()
                node = Node("member", self.word(), (node,))
        return node

    def primary(self) -> Node:
        token = self.next
        if self.accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if self.accept("%"):
            return Node("register", self.word())
        if token[:1] == "$":
            return Node("register", self.take()[1:])
        if token[:1] == "'" or token.lstrip(".")[:1].isdigit():
            return _literal(self.take())
        if not token.replace("::", "_").isidentifier():
            raise self.error()
        self.take()
        if not self.accept("("):
            return Node("name", token)
        arguments = [] if self.next == ")" else [self.expression()]
        while self.accept(","):
            arguments.append(self.expression())
        self.expect(")")
        return Node("call", token, tuple(arguments))

    def type_in_parentheses(self) -> CType | None:
        start = self.at
        if self.accept("(") and (type := self.type()) and self.accept(")"):
            return type
        self.at = start
        return None

    def type(self) -> CType | None:
        space, words, type = "generic", [], None
        while True:
            if self.next[:1] == "@" and self.next[1:]:
                space = self.take()[1:]
            elif self.next in _INTEGER_WORDS:
                words.append(self.take())
            elif self.next in _IGNORED_WORDS or (
                not type and not words and self.next and (type := self.find_type(self.next))
            ):
                self.take()
            else:
                break
        if words:
            width = next((word for word in ("char", "short", "long") if word in words), "int")
            type = datatypes.NAMED["unsigned " * ("unsigned" in words) + width]
        while type and self.accept("*"):
            type, space = datatypes.pointer_to(type, space), "generic"
            while self.next in _IGNORED_WORDS or (self.next[:1] == "@" and self.next[1:]):
                if (word := self.take())[0] == "@":  # as in `int * const @shared *`
                    space = word[1:]
        return type


def parse(text: str, find_type: Callable[[str], CType | None] = datatypes.NAMED.get) -> Node:
    parser = _Parser(text, find_type)
    try:
        node = parser.expression()
    except RecursionError:
        raise DebugError("The expression is nested too deeply.") from None
    if parser.next:
        raise parser.error()
    return node


def parse_type(text: str, find_type: Callable[[str], CType | None]) -> CType | None:
    parser = _Parser(text, find_type)
    type = parser.type()
    return None if parser.next else type


def check_syntax(text: str) -> None:
    """Without a kernel, a name in parentheses may be a variable or a type."""
    try:
        parse(text)
    except DebugError:
        parse(
            text,
            lambda name: (
                datatypes.INT if re.search(rf"[(\s]{re.escape(name)}\s*\*+\s*\)", text) else datatypes.NAMED.get(name)
            ),
        )
