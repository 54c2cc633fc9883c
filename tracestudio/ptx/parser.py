"""PTX text to a `Module`."""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tracestudio.errors import SourceError
from tracestudio.ptx import scopes, syntax
from tracestudio.ptx.model import Body, Compound, Function, Immediate, Module, Operand, Variable
from tracestudio.ptx.outline import Cutout, outline

_DECIMAL_LIST = re.compile(r"(?:\s*+(?:0|-?[1-9]\d{0,19})\s*+(?:,|\Z))++")
_ESCAPE = re.compile(rb'\\(?:([\\"])|([23][0-7]{2}))')  # any other backslash is a Windows path's own


def file_name(literal: str) -> str:
    """The path in a .file directive. Compilers write its bytes beyond ASCII in octal."""
    name = _ESCAPE.sub(lambda match: match[1] or bytes([int(match[2], 8)]), literal[1:-1].encode(errors="replace"))
    return name.decode(errors="surrogateescape")


@contextmanager
def errors_in(file: str) -> Iterator[None]:
    """Add the file's name to errors that know only their line."""
    try:
        yield
    except SourceError as error:
        raise SourceError(error.cause, error.file or file, error.line) from None
    except RecursionError:
        raise SourceError("an expression is nested too deeply", file) from None


def parse_module(text: str, name: str) -> Module:
    module = Module(name, text)
    with errors_in(name):
        skeleton, cutouts = outline(text)
        if not skeleton.lstrip().startswith(".version"):
            raise SourceError("this is not PTX: it does not begin with a .version directive", line=1)
        for statement in syntax.parse(skeleton, "module"):
            _add(module, statement.kind, statement.content, cutouts)
    return module


def _add(module: Module, kind: str, content: Any, cutouts: list[Cutout]) -> None:
    def cutout(token: str) -> Cutout:
        return cutouts[int(token[1:-1])]

    if kind == "version":
        if not (match := re.fullmatch(r"(\d+)\.(\d+)", content[0])):
            raise SourceError("a version has the form 9.0", line=content[0].line)
        module.version = int(match[1]), int(match[2])
    elif kind == "target":
        module.targets += tuple(map(str, content))
    elif kind == "address_size":
        if content[0] not in ("32", "64"):
            raise SourceError("the address size must be 32 or 64", line=content[0].line)
        module.address_bits = int(content[0])
    elif kind == "file" and content[0].isdigit():
        module.files[int(content[0])] = file_name(content[1])
    elif kind == "section":
        module.sections[str(content[0])] = module.sections.get(content[0], "") + cutout(content[1]).text
    elif kind == "declaration":
        for variable in content:
            if isinstance(variable.initializer, str):
                _initialize(variable, cutout(variable.initializer))
            if "extern" not in variable.attributes or variable.name not in module.variables:
                module.variables[variable.name] = variable
    elif kind == "function":
        function, body = content
        known = module.functions.get(function.name)
        if body:
            if known and known.parse_body:
                raise SourceError(f"{function.name} is defined twice", line=function.line)
            function.parse_body = functools.partial(_parse_body, module.name, cutout(body))
        if body or not known:
            module.functions[function.name] = function
    elif kind == "alias":
        alias, original = content
        if original not in module.functions:
            raise SourceError(f"there is no function {original}", line=original.line)
        module.functions[str(alias)] = replace(module.functions[original], name=str(alias))


def _initialize(variable: Variable, cutout: Cutout) -> None:
    items: tuple[Operand, ...]
    if variable.attributes & {"texref", "samplerref", "surfref"}:
        raise SourceError("initialised texture and sampler references are not supported", line=variable.line)
    if _DECIMAL_LIST.fullmatch(cutout.text):  # tables of a megabyte are common, and need no grammar
        items = tuple([Immediate(int(number)) for number in cutout.text.replace(",", " ").split()])
    else:
        items = syntax.parse(f"{{{cutout.text}}}", "operand", cutout.line).items if cutout.text.strip() else ()
    variable.initializer = Compound("{", items)
    if variable.dimensions[:1] == (0,):
        variable.dimensions = (len(items), *variable.dimensions[1:])


def _parse_body(file: str, cutout: Cutout, function: Function) -> Body:
    with errors_in(file):
        return scopes.resolve(function, syntax.parse(cutout.text, "body", cutout.line))
