"""Turn a launch file's values into arrays, variables and arguments of one module."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.api.arguments import check_count
from tracestudio.api.buffers import convert, make_array
from tracestudio.api.module import Module
from tracestudio.api.signatures import KernelSignature, Parameter
from tracestudio.engine.memory import Allocation, align, host_address
from tracestudio.errors import Error
from tracestudio.io.launch_file import within
from tracestudio.io.launch_values import Buffer, Bytes, Null, Pointer, Scalar, Struct, Value


def _with_field_types(value: Value, parameter: Parameter) -> Value:
    if not isinstance(value, Struct) or len(value.fields) != len(parameter.fields):
        return value
    return Struct(
        tuple(
            Scalar(field.value, field.type or type) if isinstance(field, Scalar) else field
            for field, type in zip(value.fields, parameter.fields, strict=True)
        )
    )


class JobMemory:
    def __init__(self, module: Module, device_bytes: int) -> None:
        self.module, self._free_bytes = module, device_bytes
        self.buffers: dict[str, NDArray[Any]] = {}
        self._addresses: dict[str, int] = {}
        self._pointer_bytes = module.ptx.address_bits // 8

    def add_buffer(self, name: str, buffer: Buffer, default_type: str = "") -> str:
        """Return the name that it goes by, which is a new one if `name` is taken."""
        array = make_array(buffer, default_type, self._free_bytes)
        self._free_bytes -= array.nbytes
        numbered = (f"{name} ({number})" for number in range(2, len(self.buffers) + 3))
        name = next(each for each in numbered if each not in self.buffers) if name in self.buffers else name
        self.buffers[name] = array
        if buffer.address is None:
            self._addresses[name] = self.module.address(array, name)
        else:
            self._addresses[name] = self._place(array, name, buffer.address)
        return name

    def set_variable(self, name: str, value: Value) -> None:
        """As cudaMemcpyToSymbol does, a shorter value leaves the rest as it is."""
        variable = self.module.globals[name]
        if isinstance(value, Buffer):
            value = dataclasses.replace(value, inline=True)
        if isinstance(value, Scalar | Buffer) and not value.type:
            value = dataclasses.replace(value, type=self._variable_type(name, value))
        data = bytes(variable.size) if isinstance(value, Null) else self._encode(value, name)[0]
        if len(data) > variable.size:
            raise Error(f"it has {variable.size:,} bytes, and its value has {len(data):,}")
        variable[: len(data)] = np.frombuffer(data, np.uint8)

    def arguments(self, signature: KernelSignature, values: Sequence[Value]) -> list[Any]:
        check_count(signature, len(values))
        arguments: list[Any] = []
        for parameter, value in zip(signature.parameters, values, strict=True):
            with within(parameter.name):
                is_pointer = isinstance(value, Pointer) or (isinstance(value, Buffer) and not value.inline)
                # A texture's handle or a uintptr_t may point into a shared buffer.
                is_handle = isinstance(value, Pointer) and parameter.size == self._pointer_bytes
                is_number = (parameter.from_source and not is_handle) or "float" in parameter.element
                if is_pointer and parameter.kind == "scalar" and is_number:
                    raise Error(f"this {parameter.type} takes a number, not a buffer")
                if isinstance(value, Scalar) and parameter.kind == "pointer" and parameter.from_source and value.value:
                    raise Error(f"this {parameter.type} takes a buffer or null, not the number {value.value}")
                if isinstance(value, Null):
                    arguments.append(None)
                elif isinstance(value, Scalar) and not value.type:
                    is_typed = parameter.kind == "scalar" and parameter.from_source and parameter.element != "int8"
                    arguments.append(convert([value.value], parameter.element).tobytes() if is_typed else value.value)
                elif isinstance(value, Scalar):
                    arguments.append(convert([value.value], value.type)[0])
                else:
                    data, _ = self._encode(_with_field_types(value, parameter), parameter.name, parameter.element)
                    if isinstance(value, Struct) and parameter.size - len(data) < parameter.alignment:
                        data = data.ljust(parameter.size, b"\0")  # __align__ adds padding that the fields do not show
                    arguments.append(data)
        return arguments

    def _variable_type(self, name: str, value: Scalar | Buffer) -> str:
        type = self.module.variable_type(name)
        if not type and not (isinstance(value, Buffer) and value.contents == "file"):
            raise Error("its value needs a type, such as float32 or int32")
        return type

    def _encode(self, value: Value, name: str, element: str = "") -> tuple[bytes, int]:
        """A value's bytes, and the alignment that C gives it."""
        match value:
            case Scalar(number, type):
                if not type and isinstance(number, int) and number:
                    raise Error(f"its type is not known; write it as int32:{number}, float32:{number} or the like")
                scalar = convert([number], type or "float32")
                return scalar.tobytes(), scalar.itemsize
            case Bytes(data):
                return data, 1
            case Buffer(inline=True):
                array = make_array(value, element, self._free_bytes)
                return array.tobytes(), array.itemsize
            case Struct(fields):
                packed, alignment = b"", 1
                for number, field in enumerate(fields, 1):
                    with within(f"field {number}"):
                        data, needs = self._encode(field, f"{name}.{number}")
                    packed, alignment = packed.ljust(align(len(packed), needs), b"\0") + data, max(alignment, needs)
                return packed.ljust(align(len(packed), alignment), b"\0"), alignment
        pointer = Pointer(self.add_buffer(name, value, element)) if isinstance(value, Buffer) else value
        address = self._resolve(pointer) if isinstance(pointer, Pointer) else 0
        return address.to_bytes(self._pointer_bytes, "little"), self._pointer_bytes

    def _resolve(self, pointer: Pointer) -> int:
        if pointer.buffer not in self.buffers:
            raise Error(f"there is no buffer {pointer.buffer!r}; the buffers are {', '.join(self.buffers) or 'none'}")
        if pointer.offset > (size := self.buffers[pointer.buffer].nbytes):
            raise Error(f"the offset {pointer.offset:,} lies past the {size:,} bytes of {pointer.buffer}")
        return self._addresses[pointer.buffer] + pointer.offset

    def _place(self, array: NDArray[Any], name: str, address: int) -> int:
        memory, end = self.module.image.memory, address + array.nbytes
        if not 0 < address <= end < 1 << min(memory.address_bits, 62):
            raise Error(f"{address:#x} is no device address")
        for other in memory.allocations:
            if other.address < end and address < other.address + other.size:
                raise Error(f"at {address:#x} it would overlap {other.name}")
        memory.add(Allocation(name, address, array.nbytes, host_address(array), array, array.dtype.name, array.shape))
        if memory.address_bits == 64:  # later allocations lie beyond it
            memory.reserve(max(0, end - memory.reserve(0)))
        return address
