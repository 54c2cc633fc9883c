"""C++ symbols as their authors wrote them."""

import functools
import re
from typing import NamedTuple

from tracestudio.io.launch_values import split_outside_brackets
from tracestudio.trace.names import demangle

_FILE_SCOPE = re.compile(r"\(anonymous namespace\)::|\b_INTERNAL\w*::")
_LITERAL_DECORATION = re.compile(r"(?<=\d)[uUlL]+\b|\((?:unsigned |signed )?(?:int|short|char|long|long long)\)")


class Signature(NamedTuple):
    name: str  # with its namespaces and template arguments, such as `ns::scale<float, 4>`
    parameter_types: tuple[str, ...] | None  # None where the symbol does not tell, as for extern "C"


@functools.lru_cache(maxsize=4096)
def signature(symbol: str) -> Signature:
    text = demangle(symbol)
    if text == symbol:
        return Signature(symbol, None)
    text = _FILE_SCOPE.sub("", text).removesuffix(" const")
    if not text.endswith(")"):
        return Signature(text, None)
    opening = _last_outside_brackets(text, "(")
    name = text[:opening]
    if name.endswith(">") and "operator" not in name:  # only a template's symbol has the return type
        name = name[_last_outside_brackets(name, " ") + 1 :]
    return Signature(name, tuple(split_outside_brackets(text[opening + 1 : -1])))


def short_name(symbol: str) -> str:
    """The name of a function or variable without its types."""
    return signature(symbol).name


def comparable(name: str) -> str:
    """The same text for all the ways to type one name."""
    return "".join(_LITERAL_DECORATION.sub("", name).replace("unsigned int", "unsigned").split()).lstrip("&:")


def _last_outside_brackets(text: str, wanted: str) -> int:
    depth = 0
    for index in reversed(range(len(text))):
        depth += (text[index] in ")>]") - (text[index] in "(<[")
        if depth == 0 and text[index] == wanted:
            return index
    return -1
