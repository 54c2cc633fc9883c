"""Pack a launch's arguments into the kernel's parameter bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracestudio.engine.kernel import Kernel
from tracestudio.errors import LaunchError
from tracestudio.ptx.model import Variable


def _by_value(value: Any, parameter: Variable, name: str) -> bytes:
    size, is_real = parameter.size, parameter.type.is_float and not parameter.dimensions
    if isinstance(value, np.generic):
        if is_real and value.dtype.kind in "iu":
            raise LaunchError(f"{name} is a .{parameter.type}, but it was given the {value.dtype} {value}")
        return value.tobytes()
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if value is None:
        return bytes(size)
    if not isinstance(value, int | float):
        raise LaunchError(f"{name} must be a NumPy array or scalar, a number or bytes, not a {type(value).__name__}")
    if is_real or isinstance(value, float):
        if size not in (2, 4, 8) or parameter.type.kind in "su":
            raise LaunchError(f"{name} is a .{parameter.type} of {size} bytes, but it was given the float {value}")
        return np.array(value, f"f{size}").tobytes()
    if not -(1 << 8 * size - 1) <= value < 1 << 8 * size:
        raise LaunchError(f"{name} has {size} bytes, too few for {value}")
    return value.to_bytes(size, "little", signed=value < 0)


def pack_arguments(kernel: Kernel, arguments: Sequence[Any], names: Sequence[str]) -> bytes:
    """`names` are the parameters' names for messages and allocations."""
    parameters, links, memory = kernel.function.parameters, kernel.program.links, kernel.image.memory
    if len(arguments) != len(parameters):
        listed = ", ".join(f"{name} ({each.size} bytes)" for name, each in zip(names, parameters, strict=True))
        raise LaunchError(f"the kernel takes {len(parameters)} arguments, not {len(arguments)}: {listed or 'none'}")
    packed = bytearray(links.parameter_bytes)
    for parameter, value, name in zip(parameters, arguments, names, strict=True):
        if isinstance(value, np.ndarray):
            if parameter.size != links.address_type.bytes or parameter.type.is_float:
                raise LaunchError(
                    f"{name} is a .{parameter.type} of {parameter.size} bytes, not a pointer, but it was given an array"
                )
            data = memory.map(value, name).to_bytes(parameter.size, "little")
        else:
            data = _by_value(value, parameter, name)
            if len(data) != parameter.size:
                raise LaunchError(f"{name} has {parameter.size} bytes, but its argument has {len(data)}")
        start = links.parameters[parameter.name]
        packed[start : start + len(data)] = data
    return bytes(packed)
