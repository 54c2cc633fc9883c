"""Join the PTX of several source files into one module, as nvlink joins their machine code."""

import re
from collections.abc import Sequence

from tracestudio.ptx.model import Function, Module, Variable
from tracestudio.ptx.parser import parse_module

_HEADER = re.compile(r"^[ \t]*\.(?:version|target|address_size)\b.*$", re.MULTILINE)
_FILE_NUMBER = re.compile(r"((?:\.file|\.loc|inlined_at)\s+)(\d+)")
_STRING_OR_NAME = re.compile(r'"[^"\n]*"|(?<![\w$.%])[A-Za-z_$][\w$]*')
_DEBUG_LABEL = re.compile(r"\$L__(?:info_string|func_begin|func_end|tmp)\d+")
_SHARED_LINKAGE = {"visible", "weak", "common"}


def _definitions(module: Module) -> dict[str, Function | Variable]:
    variables = {name: each for name, each in module.variables.items() if "extern" not in each.attributes}
    return {**variables, **{name: each for name, each in module.functions.items() if each.parse_body}}


def _renamed(text: str, names: dict[str, str]) -> str:
    return _STRING_OR_NAME.sub(lambda match: names.get(match[0], match[0]), text) if names else text


def link(texts: Sequence[str]) -> str:
    """A name that several files define stays with its first public definition, and the others get a suffix."""
    if len(texts) == 1:
        return texts[0]
    modules = [parse_module(text, "embedded PTX") for text in texts]
    defined = [_definitions(module) for module in modules]
    owners: dict[str, int] = {}
    for wanted in ({"visible"}, _SHARED_LINKAGE, None):
        for index, definitions in enumerate(defined):
            for name, each in definitions.items():
                if wanted is None or each.attributes & wanted:
                    owners.setdefault(name, index)
    newest = max(modules, key=lambda module: (module.version, "debug" in module.targets, module.targets))
    parts, file_count = [match[0] for match in _HEADER.finditer(newest.text)], 0
    for index, (module, definitions) in enumerate(zip(modules, defined, strict=True)):
        text = _HEADER.sub("", module.text)
        clashes = {name: f"{name}${index}" for name in definitions if owners[name] != index}
        for name in [name for name in clashes if definitions[name].attributes & {"weak", "common"}]:
            # Only the repeated definition is renamed: its uses go to the one that all the files share.
            declaration = rf"(\.(?:weak|common)\b[^;{{=]*?)(?<![\w$]){re.escape(name)}(?![\w$])"
            text = re.sub(declaration, rf"\g<1>{clashes.pop(name)}", text)
        if index:
            clashes |= {label: f"{label}_{index}" for label in _DEBUG_LABEL.findall(text)}
        parts.append(_renumbered(_renamed(text, clashes), file_count))
        file_count += max(module.files, default=0)
    return "\n".join(parts)


def _renumbered(text: str, earlier_files: int) -> str:
    return _FILE_NUMBER.sub(lambda match: f"{match[1]}{int(match[2]) + earlier_files}", text)
