"""Compile and check a launch file without running it, so that the forms can say what is wrong as the user types."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tracestudio.api.arguments import check_count, pack_arguments
from tracestudio.api.devices import find_device
from tracestudio.api.job_memory import JobMemory
from tracestudio.api.jobs import load_source
from tracestudio.api.module import Module
from tracestudio.api.signatures import KernelSignature, Parameter
from tracestudio.cuda.declarations import without_comments
from tracestudio.debugger.datatypes import CType
from tracestudio.errors import Cancelled, Error
from tracestudio.gui.forms import members
from tracestudio.io.launch_file import KernelLaunch, LaunchFile
from tracestudio.io.launch_values import Buffer, Null, Pointer, Scalar, Struct, Value
from tracestudio.progress import Progress
from tracestudio.trace.code import Code

_FIRST_BLOCK, _FIRST_GRID = (256, 1, 1), (4, 1, 1)


@dataclass
class Survey:
    """`problems` are by place: "source", "device", "kernel", "shape", "arguments", "argument 0", "variable x", ..."""

    launch: int = 0  # which of the file's launches it is about
    module: Module | None = None
    debug_build: Module | None = None  # only if a struct or a vector calls for it
    types: dict[str, CType] = field(default_factory=dict)  # by place, from `debug_build`
    kernels: list[str] = field(default_factory=list)
    variables: dict[str, tuple[str, int]] = field(default_factory=dict)  # each one's element type and bytes
    signature: KernelSignature | None = None
    code: Code | None = None
    problems: dict[str, Error] = field(default_factory=dict)

    @contextlib.contextmanager
    def checking(self, place: str) -> Iterator[None]:
        try:
            yield
        except Cancelled:
            raise
        except Error as error:
            self.problems[place] = error


def survey(job: LaunchFile, index: int, earlier: Survey | None, progress: Progress) -> Survey:
    """`earlier` is a survey whose compiled source still holds."""
    found, module = Survey(index), earlier.module if earlier else None
    found.debug_build = earlier.debug_build if earlier else None
    with found.checking("device"):
        find_device(job.device, job.device_fields)
    if job.program or found.problems:
        return found
    with found.checking("source"):
        found.module = module = module or load_source(job, progress)
    if module:
        found.kernels = [*_in_source_order(module), *(f"{name}<{each}>" for name, each in module.templates.items())]
        found.variables = {name: (module.variable_type(name), data.size) for name, data in module.globals.items()}
        with found.checking("kernel"):
            found.signature = module.signature(job.launches[index].kernel)
            found.code = module.kernel(job.launches[index].kernel).code
        if found.signature and _has_structs(found.signature, found.variables):
            found.debug_build = found.debug_build or members.debug_build(job, module, progress)
            found.types = members.declared_types(found.debug_build, job.launches[index].kernel, found.signature)
        _check_values(found, job, module)
    return found


def _in_source_order(module: Module) -> list[str]:
    words = re.findall(r"(\w+)\s*\(", without_comments("\n".join(module.sources.values())))
    places = {word: place for place, word in reversed(list(enumerate(words)))}
    return sorted(module.kernels, key=lambda name: places.get(re.split("[<(]", name)[0].split("::")[-1], len(words)))


def _has_structs(signature: KernelSignature, variables: dict[str, tuple[str, int]]) -> bool:
    """Vectors count too."""
    return any(not element for element, _ in variables.values()) or any(
        each.kind == "struct" or not each.element or re.search(r"[a-z][2-4]\b", each.type)
        for each in signature.parameters
    )


def _check_values(found: Survey, job: LaunchFile, module: Module) -> None:
    device, launch, signature = find_device(job.device, job.device_fields), job.launches[found.launch], found.signature
    memory = JobMemory(module, device.memory_bytes)
    for name, buffer in job.buffers.items():
        with found.checking(f"buffer {name}"):
            small = _shrunk(buffer, job)
            assert isinstance(small, Buffer)
            memory.add_buffer(name, small, "float32")
    for name, value in job.variables.items():
        with found.checking(f"variable {name}"):
            is_array = isinstance(value, Buffer) and math.prod(value.shape) < 1 << 20
            memory.set_variable(name, value if is_array else _shrunk(value, job))
    if not (signature and found.code):
        return
    nothing = [None] * len(signature.parameters)
    with found.checking("shape"):
        module.prepare(launch.kernel, launch.grid, launch.block, nothing, launch.shared_bytes, device, launch.cluster)
    with found.checking("arguments"):
        check_count(signature, len(launch.arguments))
    for number, (parameter, value) in enumerate(zip(signature.parameters, launch.arguments, strict=False)):
        with found.checking(f"argument {number}"):
            alone = memory.arguments(dataclasses.replace(signature, parameters=(parameter,)), [_shrunk(value, job)])
            pack_arguments(module.kernel(launch.kernel), nothing[:number] + alone + nothing[number + 1 :], signature)


def _shrunk(value: Value, job: LaunchFile) -> Value:
    """The same value with its buffers too small to cost anything."""
    match value:
        case Struct(fields):
            return Struct(tuple(_shrunk(each, job) for each in fields))
        case Pointer(name) if name in job.buffers:
            return Buffer("uint8", (1,))
        case Buffer(inline=False, contents="file", path=path):
            is_large = path and path.is_file() and path.stat().st_size > 1 << 20
            return Buffer("uint8", (1,)) if is_large else dataclasses.replace(value, address=None)
        case Buffer(inline=False) if math.prod(value.shape) > max(len(value.values), 1 << 12):
            return dataclasses.replace(value, shape=(max(len(value.values), 1 << 12),), address=None)
        case Buffer(inline=False):
            return dataclasses.replace(value, address=None)
    return value


def first_launch() -> KernelLaunch:
    return KernelLaunch(grid=_FIRST_GRID, block=_FIRST_BLOCK)


def fit_launch(
    launch: KernelLaunch, signature: KernelSignature, earlier: KernelSignature | None, types: dict[str, CType]
) -> None:
    """Give a launch the block and the arguments that its kernel takes. Arguments keep their values by name."""
    if signature.required_block:
        launch.block = signature.required_block
    elif signature.max_block and math.prod(launch.block or ()) > math.prod(signature.max_block):
        launch.block = signature.max_block
    old = list(zip((earlier or signature).parameters, launch.arguments, strict=False))
    by_name = {(parameter.name, parameter.type, parameter.size): value for parameter, value in old}
    by_place = {(number, parameter.type, parameter.size): value for number, (parameter, value) in enumerate(old)}
    length = math.prod(launch.grid) * math.prod(launch.block or ())
    counts = sum(each.kind == "scalar" and "int" in each.element for each in signature.parameters)
    launch.arguments = [
        by_name.get((each.name, each.type, each.size))
        or by_place.get((number, each.type, each.size))
        or _first_value(each, types.get(f"argument {number}"), length, length if counts <= 1 else math.isqrt(length))
        for number, each in enumerate(signature.parameters)
    ]


def _first_value(parameter: Parameter, type: CType | None, length: int, count: int) -> Value:
    if type and parameter.kind != "scalar":
        return members.first_value(type, length, count)
    if parameter.kind == "pointer":
        return Buffer(parameter.element or "float32", (length,), "random" if "const" in parameter.type else "zeros")
    if parameter.kind == "scalar":
        return Scalar(count if "int" in parameter.element and parameter.size >= 4 else 1)
    return Null()
