"""Pack a launch's arguments into the kernel's parameter bytes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracestudio.api.buffers import convert
from tracestudio.api.signatures import KernelSignature, Parameter
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.textures import Surface
from tracestudio.errors import Error, LaunchError
from tracestudio.ptx.model import Variable


def pack_arguments(kernel: Kernel, arguments: Sequence[Any], signature: KernelSignature) -> bytes:
    links, memory = kernel.program.links, kernel.image.memory
    check_count(signature, len(arguments))
    packed = bytearray(links.parameter_bytes)
    for variable, parameter, value in zip(kernel.function.parameters, signature.parameters, arguments, strict=True):
        if isinstance(value, Surface):  # or a Texture
            value = np.uint64(value.handle(memory, parameter.name))
        if isinstance(value, np.ndarray):
            if parameter.size != links.address_type.bytes or _is_real(variable, parameter):
                raise LaunchError(f"{_named(parameter)} is not a pointer, but it was given an array")
            data = memory.map(value, parameter.name).to_bytes(parameter.size, "little")
        else:
            data = _by_value(value, variable, parameter)
            if len(data) != parameter.size:
                raise LaunchError(f"{_named(parameter)} has {parameter.size} bytes, but its argument has {len(data)}")
        start = links.parameters[variable.name]
        packed[start : start + len(data)] = data
    return bytes(packed)


def check_count(signature: KernelSignature, count: int) -> None:
    if count != (needed := len(signature.parameters)):
        listed = ", ".join(map(_named, signature.parameters))
        raise LaunchError(
            f"{signature.name} takes {needed} argument{'s' * (needed != 1)}, not {count}: {listed or 'none'}"
        )


def _named(parameter: Parameter) -> str:
    return f"{parameter.name} ({parameter.type})"


def _is_real(variable: Variable, parameter: Parameter) -> bool:
    return parameter.kind == "scalar" and "float" in parameter.element and variable.type.kind != "s"


def _by_value(value: Any, variable: Variable, parameter: Parameter) -> bytes:
    size, is_real = parameter.size, _is_real(variable, parameter)
    if isinstance(value, np.generic):
        is_whole = parameter.from_source and parameter.kind != "struct" and not is_real
        if (is_real and size > 2 and value.dtype.kind in "iu") or (is_whole and value.dtype.kind == "f"):
            raise LaunchError(f"{_named(parameter)} was given the {value.dtype} {value}")
        return value.tobytes()
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if value is None:
        return bytes(size)
    if not isinstance(value, int | float):
        raise LaunchError(
            f"{_named(parameter)} takes a NumPy array or scalar, a number or bytes, not a {type(value).__name__}"
        )
    if is_real or isinstance(value, float):
        is_untyped = not parameter.from_source and variable.type.kind == "b" and size in (2, 4, 8)
        if not (is_real or is_untyped):
            raise LaunchError(f"{_named(parameter)} was given the float {value}")
        try:
            return convert([value], parameter.element if is_real else f"float{8 * size}").tobytes()
        except Error as error:
            raise LaunchError(f"{_named(parameter)}: {error}") from None
    if not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        raise LaunchError(f"{_named(parameter)} has {size} bytes, too few for {value}")
    return value.to_bytes(size, "little", signed=value < 0)
