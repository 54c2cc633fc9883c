"""What the compiler's debug information says of structs: their fields, and first values for them."""

import contextlib
import dataclasses

from tracestudio.api.buffers import storage_type
from tracestudio.api.jobs import load_source
from tracestudio.api.module import Module
from tracestudio.api.signatures import KernelSignature
from tracestudio.debugger.datatypes import UNSIGNED_CHAR, CType, Member, array_of, dtype_of
from tracestudio.debugger.dwarf import debug_info
from tracestudio.errors import Cancelled, Error
from tracestudio.io.launch_file import LaunchFile
from tracestudio.io.launch_values import Buffer, Bytes, Null, Scalar, Struct, Value
from tracestudio.progress import Progress

PADDING = "(padding)"
_MOST_FIELDS = 64
_HALVES = {"__half": "float16", "half": "float16", "__nv_bfloat16": "bfloat16", "nv_bfloat16": "bfloat16"}


def debug_build(job: LaunchFile, module: Module, progress: Progress) -> Module:
    """`module` itself if its source cannot be compiled with -G."""
    if job.source.suffix.lower() not in (".cu", ".cuh") or job.compiler.debug:
        return module
    try:
        return load_source(dataclasses.replace(job, compiler=dataclasses.replace(job.compiler, debug=True)), progress)
    except Cancelled:
        raise
    except Error:
        return module


def declared_types(build: Module, kernel: str, signature: KernelSignature) -> dict[str, CType]:
    """By place, such as "argument 0" or "variable x". Empty without debug information."""
    types = {}
    with contextlib.suppress(Error):
        found = build.kernel(kernel)
        info = debug_info(found.image.module)
        scope = info.function(found.function.name)
        declared = [each for each in scope.variables if each.is_parameter] if scope else []
        for number, parameter in enumerate(signature.parameters):
            is_complete = len(declared) == len(signature.parameters)
            own = declared[number] if is_complete else next((v for v in declared if v.name == parameter.name), None)
            if own and own.type.size == parameter.size:
                types[f"argument {number}"] = own.type
        for name in build.globals:
            if variable := info.global_variable(name):
                types[f"variable {name}"] = variable.type
    return types


def element_of(type: CType) -> str:
    """The one launch-file type that it is made of; empty if it has several."""
    if half := _HALVES.get(type.name.removeprefix("const ")):
        return half
    if type.scalar:
        return "bool" if type.kind == "bool" else dtype_of(type.scalar).name
    parts = {element_of(each) for each in ([type.target] if type.target else [m.type for m in type.members])}
    return parts.pop() if len(parts) == 1 else ""


def is_number(type: CType) -> bool:
    return (bool(type.scalar) and not type.target) or type.name.removeprefix("const ") in _HALVES


def _alignment(type: CType) -> int:
    """As a launch file would align its first value."""
    if type.scalar or is_number(type):
        return type.size
    if type.target:
        return _alignment(type.target) if element_of(type) else 1
    return max((_alignment(each.type) for each in fields_of(type)), default=1)


def fields_of(type: CType) -> list[Member]:
    """With padding where C's usual alignment gives too little. None for a union, or a struct with bit fields."""
    fields: list[Member] = []
    end, widest = 0, 1

    def pad_to(offset: int, alignment: int) -> None:
        if -(-end // alignment) * alignment != offset:
            fields.append(Member(PADDING, array_of(UNSIGNED_CHAR, offset - end), end))

    members = [] if is_number(type) else type.named_members
    if not 0 < len(members) <= _MOST_FIELDS:
        return []
    for member in members:
        if member.bits or member.offset < end or member.offset % (alignment := _alignment(member.type)):
            return []
        pad_to(member.offset, alignment)
        fields.append(member)
        end, widest = member.offset + member.type.size, max(widest, alignment)
    if type.size < end or type.size % widest:
        return []
    pad_to(type.size, widest)
    return fields


def _elements(type: CType, count: int) -> tuple[str, tuple[int]]:
    element = element_of(type) or "uint8"
    return element, (max(count * type.size // storage_type(element).itemsize, 1),)


def first_value(type: CType, length: int, count: int) -> Value:
    """Pointers get `length` of what they point at, and wide integers are `count`."""
    if is_number(type):
        return Scalar(
            count if type.kind == "integer" and type.size >= 4 else int(type.kind != "enum"), element_of(type)
        )
    if type.kind == "array":
        return Buffer(*_elements(type, 1), inline=True)
    if target := type.target:
        element, shape = _elements(target, length)
        is_input = target.name.startswith("const ") and bool(element_of(target)) and target.kind != "pointer"
        return Buffer(element, shape, "random" if is_input else "zeros") if target.name != "code" else Null()
    fields = fields_of(type)
    return (
        Struct(tuple(first_value(each.type, length, count) for each in fields)) if fields else Bytes(bytes(type.size))
    )
