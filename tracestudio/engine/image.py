"""A module as it stands in device memory: its variables, its functions' addresses and its lowered kernels."""

import math

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine.binding import bits_of
from tracestudio.engine.memory import Allocation, DeviceMemory
from tracestudio.errors import SourceError
from tracestudio.ptx import expressions
from tracestudio.ptx.model import Compound, Immediate, Module, Operand, Symbol, Variable
from tracestudio.trace.columns import CODE_WINDOW, FUNCTION_SPACING


class Image:
    def __init__(self, module: Module, memory: DeviceMemory | None = None) -> None:
        self.module = module
        self.memory = memory or DeviceMemory(module.address_bits)
        self.function_numbers = {name: number for number, name in enumerate(module.functions)}
        self.functions_in_data: set[str] = set()  # such as the entries of virtual tables
        self.variables: dict[str, Allocation] = {}
        self.heap: dict[int, Allocation] = {}  # of device malloc
        self.heap_bytes = 0
        self.launch_count = 0
        self.elapsed = 0  # clock ticks of the launches so far, so that time never falls
        stored = [each for each in module.variables.values() if each.space in ("global", "const")]
        self.place({each.name: each for each in stored if "extern" not in each.attributes or each.size})

    def place(self, variables: dict[str, Variable]) -> None:
        """Allocate and initialise variables, under the given keys."""
        for key, variable in variables.items():
            self.variables[key] = self.memory.allocate(variable.size, variable.name, constant=variable.space == "const")
        for key, variable in variables.items():
            if variable.initializer is not None:
                try:
                    shape = (*variable.dimensions, *[variable.vector] * (variable.vector > 1))
                    self._fill(self.variables[key].bytes, variable.initializer, variable, shape)
                except (ValueError, OverflowError) as problem:
                    raise SourceError(
                        f"the initialiser of {variable.name}: {problem}", self.module.name, variable.line
                    ) from None

    def function_address(self, name: str) -> int:
        return CODE_WINDOW + FUNCTION_SPACING * self.function_numbers[name]

    def _fill(self, data: NDArray[np.uint8], given: Operand, variable: Variable, shape: tuple[int, ...]) -> None:
        items = given.items if isinstance(given, Compound) and given.bracket == "{" else (given,)
        nested = len(shape) > 1 and any(isinstance(item, Compound) for item in items)
        stride = variable.type.bytes * (math.prod(shape[1:]) if nested else 1)
        if len(items) * stride > data.size:
            raise ValueError("it has too many values")
        if nested:
            for index, item in enumerate(items):
                self._fill(data[index * stride : (index + 1) * stride], item, variable, shape[1:])
        else:
            packed = b"".join([self._bits(item, variable).to_bytes(stride, "little") for item in items])
            data[: len(packed)] = np.frombuffer(packed, np.uint8)

    def _bits(self, item: Operand, variable: Variable) -> int:
        if not isinstance(item, Symbol):
            return bits_of(item if isinstance(item, Immediate) else expressions.constant(item), variable.type)
        if item.name in self.function_numbers:
            self.functions_in_data.add(item.name)
            address = self.function_address(item.name)
        elif item.name in self.variables:
            address = self.variables[item.name].address + item.offset
        else:
            raise ValueError(f"{item.name} is neither a function nor a .global or .const variable")
        return (address & item.byte_mask) // (item.byte_mask & -item.byte_mask) if item.byte_mask else address
