"""Kernels and variables as their source declares them: names, parameters and types."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from tracestudio.api.buffers import storage_type
from tracestudio.cuda.declarations import (
    Declared,
    declared_fields,
    declared_parameters,
    declared_variable,
    triton_parameters,
)
from tracestudio.cuda.demangle import comparable, signature
from tracestudio.engine.validation import as_dim3
from tracestudio.io.launch_values import C_TYPES, TYPES
from tracestudio.ptx.model import Function, Variable
from tracestudio.trace.findings import Dim3

_PTX_KINDS = {"f": "float", "s": "int", "u": "int", "b": "int"}  # compilers write .u32 for int too
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double|__half)[1-4]")


@dataclass(frozen=True)
class Parameter:
    name: str  # the source's where known
    type: str  # the source's where known, such as `float const*`; else the PTX's, such as `.u64`
    size: int
    alignment: int
    kind: str  # "pointer", "scalar" or "struct"
    element: str  # the launch-file type of the scalar, or of what the pointer points at; empty if unknown
    from_source: bool  # if not, `kind` and `element` are guesses: PTX tells no pointer from a 64-bit number
    fields: tuple[str, ...] = ()  # a struct's, where the source tells: the launch-file type of each number, else empty


@dataclass(frozen=True)
class KernelSignature:
    name: str  # as in the source, such as `scale<float, 4>`; an overload's has its parameter types
    symbol: str  # as in the PTX
    parameters: tuple[Parameter, ...]
    required_block: Dim3 | None  # .reqntid
    max_block: Dim3 | None  # .maxntid, whose product is the limit


def source_names(symbols: Collection[str]) -> dict[str, str]:
    """From source names to symbols. Overloads get their parameter types, and what still clashes keeps its symbol."""
    uses = Counter(signature(symbol).name for symbol in symbols)
    names: dict[str, str] = {}
    for symbol in symbols:
        name = signature(symbol).name if uses[signature(symbol).name] == 1 else _with_types(symbol)
        names[symbol if name in names else name] = symbol
    return names


def matching(name: str, symbols: Iterable[str]) -> list[str]:
    """The symbols that a typed name can mean. Namespaces, and then template arguments, may be left out."""
    wanted = comparable(name)
    names = {symbol: comparable(_with_types(symbol) if "(" in wanted else signature(symbol).name) for symbol in symbols}
    bare = {symbol: each.partition("<")[0] for symbol, each in names.items()}
    for spelled in (names, bare):
        exact = [symbol for symbol, each in spelled.items() if each == wanted]
        if found := exact or [symbol for symbol, each in spelled.items() if each.endswith(f"::{wanted}")]:
            return found
    return []


def describe_kernel(
    function: Function, name: str, address_bytes: int, sources: Mapping[str, str], line: int
) -> KernelSignature:
    """`sources` may hold the kernel's definition, which is near `line`."""
    count, (short, types) = len(function.parameters), signature(function.name)
    found = (
        declared_parameters(text, short, count, line) or triton_parameters(text, short, count)
        for text in sources.values()
    )
    declared = next(filter(None, found), [Declared("", "")] * count)
    if types is not None and len(types) == count:  # these have typedefs and template parameters resolved
        declared = [Declared(each.name, type) for each, type in zip(declared, types, strict=True)]
    shapes = [function.directives.get(directive) for directive in ("reqntid", "maxntid")]
    required, largest = (as_dim3(shape, "block of the kernel's directives") if shape else None for shape in shapes)
    parameters = [
        _parameter(variable, each.name or _ptx_name(variable, function) or f"argument {number}", each, address_bytes)
        for number, (variable, each) in enumerate(zip(function.parameters, declared, strict=True), 1)
    ]
    parameters = [
        replace(each, fields=_fields(each.type, sources)) if each.kind == "struct" else each for each in parameters
    ]
    return KernelSignature(name, function.name, tuple(parameters), required, largest)


def describe_variable(variable: Variable, sources: Mapping[str, str]) -> str:
    """The launch-file type of its elements, or empty."""
    declared = (declared_variable(text, signature(variable.name).name) for text in sources.values())
    is_opaque = variable.type.kind == "b" or variable.dimensions[:1] == (0,)
    return _element(next(filter(None, declared), "")) or ("" if is_opaque else _ptx_element(variable))


def _fields(struct: str, sources: Mapping[str, str]) -> tuple[str, ...]:
    if _VECTOR.fullmatch(struct) or struct == "dim3":
        return (_element(struct) or "uint32",) * int(struct[-1])
    types = next(filter(None, (declared_fields(text, struct) for text in sources.values())), [])
    return tuple("" if _VECTOR.search(type) else _element(type) for type in types)


def _ptx_element(variable: Variable) -> str:
    guess = f"{_PTX_KINDS.get(variable.type.kind, 'float')}{variable.type.bits}"
    return guess if guess in TYPES else ""


def _with_types(symbol: str) -> str:
    name, types = signature(symbol)
    return name if types is None else f"{name}({', '.join(types)})"


def _ptx_name(variable: Variable, function: Function) -> str:
    """Hand-written PTX and old compilers name their parameters."""
    return "" if re.search(r"_param_\d+$", variable.name) else variable.name.rpartition(f"{function.name}_")[2]


def _element(type: str) -> str:
    plain = " ".join(re.sub(r"\b(?:const|volatile|std::)\b|\(\*\).*", " ", type).split())
    if vector := _VECTOR.fullmatch(plain):
        plain = "unsigned " * bool(vector[1]) + vector[2].replace("longlong", "long long")
    return plain[:-2] if plain.endswith("_t") and plain[:-2] in TYPES else C_TYPES.get(plain, "")


def _parameter(variable: Variable, name: str, declared: Declared, address_bytes: int) -> Parameter:
    type, size = declared.type, variable.size

    def described(kind: str, element: str, from_source: bool) -> Parameter:
        shown = type or f".{variable.type}" + "".join(f"[{each}]" for each in variable.dimensions)
        return Parameter(name, shown, size, variable.alignment, kind, element, from_source)

    could_point = size == address_bytes and not variable.dimensions and not variable.type.is_float
    if could_point and "*" in type and not type.endswith(">"):
        pointee = type if "(*)" in type else type.rpartition("*")[0]
        return described("pointer", _element(pointee), True)
    if (element := _element(type)) and not _VECTOR.search(type):
        if "long" in type:  # which has 4 bytes on Windows
            element = element.replace("64", str(8 * size))
        # A source that lies beside the PTX may have been edited since.
        if (
            element in TYPES
            and storage_type(element).itemsize == size
            and ("float" in element or not variable.type.is_float)
        ):
            return described("scalar", element, True)
        type = ""
    if variable.dimensions:
        return described("struct", "", bool(type))
    if could_point and (size == 8 or "ptr" in variable.attributes):
        return described("pointer", "", False)
    return described("scalar", _ptx_element(variable), False)
