"""Save one launch of a program as a launch file, with its PTX and the device's memory as they stand before it."""

import itertools
import re
from pathlib import Path
from typing import cast

import numpy as np

from tracestudio.api.devices import changed_fields, presets
from tracestudio.cuda.demangle import short_name
from tracestudio.cuda.runtime.address_space import AddressSpace
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.memory import Allocation
from tracestudio.errors import Error
from tracestudio.io.launch_file import DEFAULT_DEVICE, KernelLaunch, LaunchFile, write_launch_file
from tracestudio.io.launch_values import Buffer, Bytes, Pointer, Scalar, Value
from tracestudio.io.replacing import replacing
from tracestudio.ptx.model import Variable
from tracestudio.trace.launch import Launch


def _folder_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}.memory")


def check_destination(given: str) -> Path:
    path = Path(given if given.endswith(".toml") else f"{given}.toml")
    for taken in (path, _folder_of(path)):
        if taken.exists():
            raise Error(f"{taken} exists, and a capture replaces nothing; remove it or choose another name")
    return path


def _free_name(kernel: str) -> Path:
    stem = re.sub(r"\W+", "_", kernel).strip("_")[:80]
    paths = (Path(f"{stem}{f'-{number}' * (number > 1)}.toml") for number in itertools.count(1))
    return next(path for path in paths if not path.exists() and not _folder_of(path).exists())


def _argument(data: bytes, parameter: Variable, kernel: Kernel, names: dict[Allocation, str]) -> Value:
    """As a number or a pointer where that keeps its bits, so that it can be read and edited."""
    if parameter.dimensions or len(data) > 8:
        return Bytes(data)
    if parameter.type.is_float:
        real = np.frombuffer(data, f"f{len(data)}")[0]
        return Scalar(float(real), real.dtype.name) if np.isfinite(real) else Bytes(data)
    number = int.from_bytes(data, "little", signed=True)
    if len(data) == 8 and (target := kernel.image.memory.find(number)) in names:
        return Pointer(names[target], number - target.address)
    return Scalar(number, f"int{8 * len(data)}")


def capture(kernel: Kernel, launch: Launch, destination: str) -> Path:
    """Allocations keep their addresses, since any of them may hold pointers."""
    image, name = kernel.image, short_name(launch.kernel)
    path = check_destination(destination) if destination else _free_name(name)
    folder, memory = _folder_of(path), cast(AddressSpace, image.memory)

    def save(allocation: Allocation, file_name: str, address: int | None = None) -> Buffer:
        with replacing(folder / f"{file_name}.npy") as file:
            np.save(file, allocation.bytes)
        return Buffer("uint8", contents="file", path=folder / f"{file_name}.npy", address=address)

    others = [each for each in memory.allocations if each.size and not memory.is_variable(each)]
    names = {
        each: f"{re.sub(r'[^A-Za-z]+', '_', each.name).strip('_')}_{index}" for index, each in enumerate(others, 1)
    }
    offsets = kernel.program.links.parameters
    arguments = [
        _argument(launch.parameters[offsets[each.name] :][: each.size], each, kernel, names)
        for each in kernel.function.parameters
    ]
    variables = [
        key for key, each in image.variables.items() if key in image.module.variables and key[0] != "$" and each.size
    ]
    with replacing(folder / "module.ptx") as file:
        file.write(image.module.text.encode())
    preset = launch.device.name if launch.device.name in presets() else DEFAULT_DEVICE
    cluster = None if launch.cluster == (1, 1, 1) else launch.cluster
    launch_file = LaunchFile(
        folder / "module.ptx",
        [KernelLaunch(launch.kernel, launch.grid, launch.block, launch.shared_bytes, arguments, cluster)],
        buffers={label: save(each, label, each.address) for each, label in names.items()},
        variables={key: save(image.variables[key], f"variable_{index}") for index, key in enumerate(variables, 1)},
        device=preset,
        device_fields=changed_fields(launch.device, presets()[preset]),
        title=f"{name}, captured from a program",
    )
    write_launch_file(launch_file, path)
    return path
