"""Read kernels' declarations from CUDA source, for the parameter names that PTX leaves out."""

import re
from typing import NamedTuple

from tracestudio.io.launch_values import split_outside_brackets

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_PARENTHESES = r"\(((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+)\)"
_QUALIFIERS = re.compile(r"\b(?:__restrict__|__restrict|restrict|__grid_constant__|register)\b|\[\[.*?\]\]")
_TYPE_WORDS = {"const", "volatile", "char", "short", "int", "long", "unsigned", "signed", "float", "double", "bool"}
_TEMPLATE_KERNEL = re.compile(
    rf"\btemplate\s*<([^;{{}}]+?)>[\w\s]*?\b__global__(?:\s|\b(?:void|static|inline)\b|__\w+__\s*{_PARENTHESES})*+"
    r"(?P<name>\w+)\s*\("
)


class Declared(NamedTuple):
    name: str  # empty for an unnamed parameter
    type: str


def without_comments(source: str) -> str:
    """Strings go too, and every line keeps its number."""
    return _COMMENT_OR_STRING.sub(lambda match: " " + "\n" * match[0].count("\n"), source)


def declared_parameters(source: str, kernel: str, count: int, near_line: int) -> list[Declared] | None:
    """The parameters of the definition of `kernel` that has `count` of them and lies nearest a line."""
    code, name = without_comments(source), kernel.partition("<")[0].rpartition("::")[2]
    definitions = [
        (abs(code.count("\n", 0, match.start()) + 1 - near_line), parts)
        for match in re.finditer(rf"\b{re.escape(name)}\s*(?:<[^;(){{}}]*>\s*)?{_PARENTHESES}\s*\{{", code)
        if len(parts := split_outside_brackets(match[1])) == count
    ]
    return [_declared(part) for part in min(definitions)[1]] if definitions else None


def triton_parameters(source: str, kernel: str, count: int) -> list[Declared] | None:
    """Triton leaves out compile-time constants and adds two pointers. If it left out more, the names are unknown."""
    found = re.search(rf"triton\.jit\b[^\n]*\s*def {re.escape(kernel)}{_PARENTHESES}", re.sub("#.*", "", source))
    parts = [part for part in split_outside_brackets(found[1]) if part and "constexpr" not in part] if found else []
    names = [*(re.split(r"\W", part)[0] for part in parts), "global_scratch", "profile_scratch"]
    return [Declared(name, "") for name in names] if found and len(names) == count else None


def declared_variable(source: str, variable: str) -> str:
    """The type of a __device__ or __constant__ variable, or of its elements; empty if it is not found."""
    name = re.escape(variable.rpartition("::")[2])
    match = re.search(rf"\b__(?:device|constant|managed)__([\w\s:]+?)\b{name}\s*[\[=;,]", without_comments(source))
    return re.sub(r"\b(?:__device__|__constant__|__managed__|static)\b", "", match[1]).strip() if match else ""


def declared_fields(source: str, struct: str) -> list[str]:
    """The types of a struct's fields, if all are plain declarations; a pointer's ends in *, and an array's in []."""
    name, code = re.escape(struct.rpartition("::")[2]), without_comments(source)
    bodies = re.findall(rf"\bstruct\s+{name}\s*\{{([^{{}}]*)\}}|\bstruct\s*\{{([^{{}}]*)\}}\s*{name}\s*;", code)
    types = []
    for statement in "".join(bodies[0]).split(";")[:-1] if len(bodies) == 1 else ():
        first, *others = statement.split(",")
        if re.search(r"[^\w\s*,[\]]|\b(?:static|typedef)\b", statement) or not (field := _declared(first)).name:
            return []
        base = field.type.partition("*")[0]
        types += [base + ("[]" if "[" in each else "*" * ("*" in each)) for each in (first, *others)]
    return types


def plain_constants(source: str) -> set[str]:
    """The names that are defined as const or constexpr, and nowhere in a __device__ or __constant__ declaration."""
    code = without_comments(source)
    constants = " ".join(re.findall(r"\bconst(?:expr)?\b[^;{}]*", code))
    on_device = "\n".join(re.findall(r"\b__(?:device|constant|managed)__\b[^;{]*", code))
    return set(re.findall(r"(\w+)\s*=(?!=)", constants)) - set(re.findall(r"(\w+)\s*(?:[=,\[]|$)", on_device, re.M))


def template_kernels(source: str) -> dict[str, str]:
    """The names of the kernel templates, each with its template parameters."""
    return {match["name"]: " ".join(match[1].split()) for match in _TEMPLATE_KERNEL.finditer(without_comments(source))}


def _declared(parameter: str) -> Declared:
    text = " ".join(_QUALIFIERS.sub(" ", parameter.partition("=")[0]).split())
    if pointer := re.search(r"\(\s*\*\s*(\w+)\s*\)", text):
        return Declared(pointer[1], text.replace(pointer[0], "(*)"))
    named = re.fullmatch(r"(.*[\s*&>])(\w+)\s*(\[.*\])?", text)
    if not named or named[2] in _TYPE_WORDS or named[1].strip() == "const":
        return Declared("", text)
    return Declared(named[2], named[1].strip().replace(" *", "*") + "*" * bool(named[3]))
