"""Parse configure.ocelot: JSON with bare words, `#` comments, `True` and `False`, and trailing commas."""

import functools
import json
from pathlib import Path
from typing import Any

import lark

from tracestudio.errors import SourceError
from tracestudio.io.text import read_text

_MAX_BYTES = 1 << 20
_WORDS = {"true": True, "false": False, "null": None}
_GRAMMAR = r"""
    ?value: object | array | STRING -> string | NUMBER -> number | WORD -> word
    object: "{" (pair ("," pair)* ","?)? "}"
    array: "[" (value ("," value)* ","?)? "]"
    pair: (STRING | WORD) ":" value
    WORD: /[A-Za-z_][\w-]*/
    STRING: /"(\\.|[^"\\\n])*"/
    NUMBER: /[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d+)?/
    %ignore /\s+/
    %ignore /#[^\n]*/
"""


def _unquoted(token: lark.Token) -> str:
    try:
        return json.loads(token, strict=False) if token.type == "STRING" else str(token)
    except ValueError:  # backslashes that are no escapes, as in a Windows path
        return token[1:-1]


class _Values(lark.Transformer):
    array = list

    def string(self, tokens: list[lark.Token]) -> str:
        return _unquoted(tokens[0])

    def number(self, tokens: list[lark.Token]) -> int | float:
        return int(tokens[0]) if tokens[0].lstrip("+-").isdecimal() else float(tokens[0])

    def word(self, tokens: list[lark.Token]) -> Any:
        return _WORDS.get(tokens[0].lower(), str(tokens[0]))

    def pair(self, parts: list[Any]) -> list[Any]:
        return parts

    def object(self, pairs: list[list[Any]]) -> dict[str, Any]:
        content, seen = {}, set()
        for token, value in pairs:
            if (key := _unquoted(token)).lower() in seen:
                raise SourceError(f"the key {key} is given twice", line=token.line)
            seen.add(key.lower())
            content[key] = value
        return content


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="value", parser="lalr", transformer=_Values())


def read_ocelot_file(path: Path) -> dict[str, Any]:
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise SourceError(f"it has more than {_MAX_BYTES:,} bytes, too many for a configure.ocelot", str(path))
    text = read_text(path)
    try:
        content: Any = _parser().parse(text)
    except SourceError as error:
        raise SourceError(error.cause, str(path), error.line) from None
    except lark.UnexpectedInput as error:
        unexpected = getattr(error, "token", None) or getattr(error, "char", "")
        found = repr(str(unexpected)) if unexpected else "end of the file"
        raise SourceError(
            f"unexpected {found}; is a comma, a quote or a brace missing?", str(path), error.line or 0
        ) from None
    if not isinstance(content, dict):
        raise SourceError("it must hold one object in braces", str(path))
    return content
