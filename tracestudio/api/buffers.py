"""Make the arrays that a launch file describes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.errors import Error
from tracestudio.io.launch_values import Buffer, Number

_NUMPYS_DEFAULTS_IN_PLACE_OF = {
    *(("float64", type) for type in ("float32", "float16", "bfloat16", "int32")),
    *(("int64", type) for type in ("int32", "uint32", "float32", "float64")),
}
_PIECE = 1 << 20  # elements made at a time, so that a large buffer needs no larger temporary


def storage_type(type: str) -> np.dtype:
    """NumPy has no bfloat16, so its bits are held as uint16."""
    return np.dtype("uint16" if type == "bfloat16" else type)


def convert(numbers: Sequence[Number] | NDArray[Any], type: str) -> NDArray[Any]:
    """Floats are rounded, and a number that the type cannot hold is an error."""
    if "float" in type:
        return _to_floats(numbers, type)
    low, high = (0, 1) if type == "bool" else (np.iinfo(type).min, np.iinfo(type).max)
    checked = (numbers.min().item(), numbers.max().item()) if isinstance(numbers, np.ndarray) else numbers
    for number in checked:
        if not low <= number <= high or number != int(number):
            raise Error(f"{type} holds whole numbers from {low} to {high}, not {number}")
    return np.array(numbers, type)


def _to_floats(numbers: Sequence[Number] | NDArray[Any], type: str) -> NDArray[Any]:
    try:
        with np.errstate(over="raise"):
            rounded = np.array(numbers, np.float64).astype("float32" if type == "bfloat16" else type)
    except FloatingPointError, OverflowError:
        raise Error(f"{max(numbers, key=abs)} is too large for {type}") from None
    if type != "bfloat16":
        return rounded
    bits = rounded.view(np.uint32)
    return np.where(np.isnan(rounded), 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def make_array(buffer: Buffer, default_type: str, max_bytes: int) -> NDArray[Any]:
    """`default_type` is what the kernel's source says, if anything."""
    type = buffer.type or default_type
    if buffer.contents == "file" and buffer.path:
        array = _read(buffer.path, buffer, type or "uint8", max_bytes)
        if not buffer.type and (array.dtype.name, type) in _NUMPYS_DEFAULTS_IN_PLACE_OF:
            raise Error(
                f"{buffer.path} holds {array.dtype}, and the kernel takes {type}; "
                f"{type}[]={buffer.path.name} converts it, and {array.dtype}[]={buffer.path.name} passes its bytes"
            )
        return array
    if not type:
        raise Error("the buffer needs a type, such as float32 or int32")
    shape = buffer.shape or (len(buffer.values),)
    array = _zeros(shape, storage_type(type), max_bytes)
    flat = array.reshape(-1)
    if buffer.contents == "constant":
        flat[:] = convert([buffer.value], type)
    elif buffer.contents == "values":
        if len(buffer.values) > flat.size:
            raise Error(f"{len(buffer.values):,} values do not fit in a length of {flat.size:,}")
        flat[: len(buffer.values)] = convert(buffer.values, type)
    elif buffer.contents == "range":
        _fill_range(flat, buffer, type)
    elif buffer.contents == "random":
        _fill_random(flat, buffer, type)
    return array


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Error(f"it takes {size:,} bytes, and the device has {max_bytes:,} left")


def _zeros(shape: tuple[int, ...], dtype: np.dtype, max_bytes: int) -> NDArray[Any]:
    _check_size(size := math.prod(shape) * dtype.itemsize, max_bytes)
    try:
        return np.zeros(shape, dtype)
    except MemoryError, ValueError:
        raise Error(f"this computer cannot allocate {size:,} bytes in the shape {shape}") from None


def _fill_range(flat: NDArray[Any], buffer: Buffer, type: str) -> None:
    start, step = buffer.start, buffer.step
    if not math.isfinite(start + step):
        raise Error(f"a range needs a finite start and step, not {start} and {step}")
    convert([start, start + step * min(flat.size - 1, 1), start + step * (flat.size - 1)][: flat.size], type)
    for first in range(0, flat.size, _PIECE):
        piece = flat[first : first + _PIECE]
        indices = np.arange(first, first + piece.size, dtype=np.uint64)
        if "float" in type:
            piece[:] = convert(indices * float(step) + start, type)
        else:  # modulo 2^64, which is exact since both ends fit
            piece[:] = indices * np.uint64(int(step) % (1 << 64)) + np.uint64(int(start) % (1 << 64))


def _fill_random(flat: NDArray[Any], buffer: Buffer, type: str) -> None:
    is_real = "float" in type
    low, high = buffer.low, buffer.high if buffer.high is not None else 1 if is_real else 2 if type == "bool" else 100
    if not (low < high and math.isfinite(high - low)):
        raise Error(f"random numbers need a finite low below their high, not {low} and {high}")
    convert([low, high - (not is_real)], type)
    generator = np.random.default_rng(buffer.seed)
    for first in range(0, flat.size, _PIECE):
        piece = flat[first : first + _PIECE]
        if is_real:
            piece[:] = convert(generator.uniform(low, high, piece.size), type)
            if type != "bfloat16" and (top := piece.dtype.type(high)) > low:  # rounding may have reached it
                np.minimum(piece, np.nextafter(top, piece.dtype.type(low)), out=piece)
        else:
            piece[:] = generator.integers(int(low), int(high), piece.size, piece.dtype)


def _read(path: Path, buffer: Buffer, type: str, max_bytes: int) -> NDArray[Any]:
    try:
        if not path.is_file():
            raise Error(f"there is no file {path}")
        _check_size(size := path.stat().st_size, max_bytes)
        array = _read_npy(path, buffer.type) if path.suffix.lower() == ".npy" else _read_raw(path, size, type)
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}") from None
    if buffer.shape and math.prod(buffer.shape) != array.size:
        raise Error(f"{path} holds {array.size:,} elements of {array.dtype}, not {math.prod(buffer.shape):,}")
    return array.reshape(buffer.shape or array.shape)


def _read_raw(path: Path, size: int, type: str) -> NDArray[Any]:
    if path.suffix.lower() in (".csv", ".tsv", ".txt") and type not in ("int8", "uint8"):
        raise Error(f"{path} is text, and would be read as raw bytes; save its numbers as a .npy file")
    if size % storage_type(type).itemsize:
        raise Error(f"the {size:,} bytes of {path} are no whole number of {type} elements")
    return np.fromfile(path, storage_type(type))


def _read_npy(path: Path, type: str) -> NDArray[Any]:
    try:
        stored = np.lib.format.open_memmap(path, "r")  # which believes no header that promises more than the file holds
    except Exception as problem:  # NumPy's header parser raises errors of many kinds
        raise Error(f"{path} is not a .npy file of numbers: {problem}") from None
    array = np.array(stored, stored.dtype.newbyteorder("<"), order="C", ndmin=1)
    if not type or array.dtype == storage_type(type):
        return array
    if array.dtype.kind not in "biuf" or ("float" not in type and array.dtype.kind == "f" and (array % 1).any()):
        raise Error(f"{path} holds {array.dtype}, which does not convert to {type}")
    return convert(array, type) if array.size else array.astype(storage_type(type))
