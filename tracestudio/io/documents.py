"""Plain data as bytes: JSON, followed by the arrays that it holds. Reading runs no code and checks every type."""

import dataclasses
import enum
import functools
import json
import math
import struct
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

_LENGTH = struct.Struct("<Q")
_ARRAY, _BYTES = "$array", "$bytes"


@functools.cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def fields_of(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _field_names(type(value))}  # type: ignore[arg-type]


def encode(document: Any) -> bytes:
    """Dataclasses become objects. A value of any other class, which a plugin's table may hold, becomes its text."""
    arrays: list[bytes] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays.append(value.tobytes() + bytes(-value.nbytes % 8))
            return {_ARRAY: [dtype_to_descr(value.dtype), value.shape]}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, bytes):
            return {_BYTES: value.hex()}
        if dataclasses.is_dataclass(value):
            return fields_of(value)
        return list(value) if isinstance(value, Sequence | set) else str(value)

    text = json.dumps(document, default=plain, separators=(",", ":")).encode()
    return b"".join([_LENGTH.pack(len(text)), text, b" " * (-len(text) % 8), *arrays])


def decode(data: bytes) -> Any:
    """Raise ValueError if the data is damaged."""
    offset = 0

    def rich(value: dict[str, Any]) -> Any:
        nonlocal offset
        if _ARRAY not in value:
            return bytes.fromhex(value[_BYTES]) if _BYTES in value else value
        description, shape = value[_ARRAY]
        fields: Any = description if isinstance(description, str) else [tuple(each) for each in description]
        dtype = descr_to_dtype(fields)
        array = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape).copy()  # it refuses objects
        offset += array.nbytes + -array.nbytes % 8
        return array

    try:
        end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
        offset = end + -end % 8
        return json.loads(data[_LENGTH.size : end], object_hook=rich)
    except (struct.error, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None


def restore[Restored](kind: type[Restored], value: Any) -> Restored:
    """Turn decoded data into the annotated type `kind`. Raise ValueError if it does not have that shape."""
    try:
        return _restorer(kind)(value)  # type: ignore[arg-type]
    except (TypeError, AttributeError) as error:
        raise ValueError(str(error)) from None


def _instance_of(*kinds: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kinds):
            raise ValueError(f"a {type(value).__name__} stands in place of a {kinds[0].__name__}")
        return value

    return check


def _either(choices: Sequence[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    def choose(value: Any) -> Any:
        try:
            return choices[0](value)
        except ValueError, TypeError:
            return (_either(choices[1:]) if len(choices) > 2 else choices[1])(value)

    return choose


def _array(value: Any) -> Any:
    """Plugins also give lists where arrays are declared."""
    return np.asarray(_instance_of(np.ndarray, list)(value))


@functools.cache
def _restorer(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if kind is Any:
        return lambda value: value
    if origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
        return _array
    if kind in (int, float):
        return _instance_of(int) if kind is int else _instance_of(float, int)
    if dataclasses.is_dataclass(kind):
        named = {name: _restorer(hint) for name, hint in typing.get_type_hints(kind).items()}
        return lambda value: origin(**{name: named[name](each) for name, each in value.items() if name in named})
    if hasattr(kind, "_fields"):
        row = _restorer(tuple[tuple(typing.get_type_hints(kind).values())])  # type: ignore[misc]
        return lambda value: origin(*row(value))
    if isinstance(kind, enum.EnumType):
        return origin
    parts = [_restorer(each) for each in arguments if each is not Ellipsis]
    if origin in (types.UnionType, typing.Union):
        return _either(parts)
    if origin is dict:
        return lambda value: {key: parts[1](each) for key, each in value.items()}
    if origin is tuple and Ellipsis not in arguments:
        return lambda value: tuple(part(each) for part, each in zip(parts, value, strict=True))
    if origin in (list, tuple, Sequence):
        return lambda value: (list if origin is list else tuple)(map(parts[0], value))
    return _instance_of(origin)
