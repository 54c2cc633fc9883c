"""The types of variables that no DWARF describes, read from their declarations in the source.

NVRTC leaves a function's __shared__ variables out of its DWARF, and optimised code has none at all.
"""

import math
import operator
import re
from collections.abc import Callable

from tracestudio.cuda.declarations import template_kernels, without_comments
from tracestudio.cuda.demangle import short_name
from tracestudio.debugger import datatypes, expressions
from tracestudio.debugger.datatypes import CType, DebugError
from tracestudio.io.launch_values import split_outside_brackets
from tracestudio.ptx.model import Variable

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "<<": operator.lshift}
_DECLARATION = re.compile(r"[^;{}#\n]*\b__(?:shared|device|constant|managed)__\b[^;{}=]*")
_NO_PART_OF_A_TYPE = re.compile(
    r"\b(?:__align__\s*\(\w+\)|alignas\s*\(\w+\)|__(?:shared|device|constant|managed)__|extern|static)"
)
_MOST_SUBSTITUTIONS = 16


def source_name(symbol: str) -> str:
    return short_name(symbol.partition("#")[0]).rpartition("::")[2]


class Declarations:
    """Those that one function can see. `line` is where it starts."""

    def __init__(self, source: str, function: str, line: int, find_type: Callable[[str], CType | None]) -> None:
        self.code, self.line, self.find_type = without_comments(source), line, find_type
        definitions = re.findall(r"#\s*define\s+(\w+)[ \t]+([^\n]+)", self.code)
        definitions += re.findall(r"\bconst(?:expr)?\s[\w\s]*?\b(\w+)\s*=([^;,]+)", self.code)
        definitions += [each[::-1] for each in re.findall(r"\btypedef\s+([\w\s]+?)\s+(\w+)\s*;", self.code)]
        # A name with several meanings is treated as unknown.
        self.meanings = {n: text for n, text in definitions if {t for m, t in definitions if m == n} == {text}}
        name, _, arguments = short_name(function).removesuffix(">").partition("<")
        parameters = split_outside_brackets(template_kernels(source).get(name.rpartition("::")[2], ""))
        for parameter, argument in zip(parameters, split_outside_brackets(arguments), strict=False):
            self.meanings["".join(parameter.partition("=")[0].split()[-1:])] = argument

    def type_of(self, variable: Variable) -> CType | None:
        """None unless a declaration is found that accounts for all the variable's bytes."""
        declarator = re.compile(rf"\b{re.escape(source_name(variable.name))}\s*((?:\[[^\]]*\]\s*)*)(?:,|$)")
        found = [(each, match) for each in _DECLARATION.finditer(self.code) if (match := declarator.search(each[0]))]
        later = [each for each in found if self.code.count("\n", 0, each[0].start()) + 1 >= self.line]
        if not found:
            return None
        statement, match = (later or found)[0]
        words = re.split(r"\w+\s*(?:[\[,]|$)", _NO_PART_OF_A_TYPE.sub("", statement[0]).strip())[0]
        try:
            type = expressions.parse_type(self._expanded(words, "{}"), self.find_type)
        except DebugError:
            return None
        counts = [self._count(text) for text in re.findall(r"\[([^\]]*)\]", match[1])]
        if type is None or not type.size:
            return None
        known = type.size * math.prod(filter(None, counts))
        if counts.count(0) > 1:
            counts, known = [0], type.size
        for count in reversed(counts):
            type = datatypes.array_of(type, count or variable.size // known)
        return type if type.size == variable.size else None

    def _expanded(self, text: str, form: str) -> str:
        for _ in range(_MOST_SUBSTITUTIONS):
            text = re.sub(
                r"\w+", lambda m: form.format(self.meanings[m[0]]) if m[0] in self.meanings else m[0], text[:999]
            )
        return text

    def _count(self, text: str) -> int:
        """0 if it is not known."""

        def fold(node: expressions.Node) -> int:
            return int(node.detail[1] if node.kind == "literal" else _OPERATORS[node.detail](*map(fold, node.operands)))

        try:
            return max(fold(expressions.parse(self._expanded(text, "({})"))), 0)
        except DebugError, LookupError, TypeError, ArithmeticError, ValueError:
            return 0
