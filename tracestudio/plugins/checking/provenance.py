"""Find the loads from buffers that a launch never writes to. They cannot race, so they need no shadow memory.

An address is traced back through 64-bit registers to the parameters and variables that it comes from. One that comes
from anywhere else, such as memory or a call, may lead to any buffer.
"""

import bisect
import functools
import re
from collections import defaultdict

from tracestudio.trace.code import Code, StaticInstruction
from tracestudio.trace.launch import Launch

Origins = frozenset[str]  # names of parameters and variables
_UNKNOWN = frozenset({""})
_POINTER_BYTES = 8
_ARITHMETIC = {"mov", "cvta", "cvt", "add", "sub", "mad", "mul", "shl", "shr", "and", "or", "selp", "min", "max", "neg"}
_NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*")


def _symbols(text: str, each: StaticInstruction, code: Code) -> Origins:
    registers = {code.registers[index][0] for index in each.reads + each.writes}
    return frozenset(_NAME.findall(text)) - registers - {name.partition(".")[0] for name in each.specials}


def _own_origins(each: StaticInstruction, code: Code) -> Origins:
    """What an instruction's result comes from, besides the registers that it reads."""
    operands = each.text.partition(",")[2]
    symbols = _symbols(operands, each, code)
    if each.opcode == "ld" and each.function == code.kernel and symbols and symbols <= code.parameters.keys():
        return symbols
    return symbols if each.opcode in _ARITHMETIC and "{" not in operands else _UNKNOWN


@functools.lru_cache(maxsize=64)
def _address_origins(code: Code, instructions: tuple[int, ...]) -> list[Origins]:
    wide = [type.endswith("64") for _, type in code.registers]
    origins: defaultdict[int, Origins] = defaultdict(frozenset)
    derived: defaultdict[int, set[int]] = defaultdict(set)
    for each in code.instructions:
        for written in (index for index in each.writes if wide[index]):
            origins[written] |= _own_origins(each, code)
            for read in each.reads:
                derived[read].add(written)
    unwritten = [index for index in derived if wide[index] and index not in origins]  # a function's register arguments
    origins.update(dict.fromkeys(unwritten, _UNKNOWN))
    changed = [*reversed(origins)]
    while changed:
        source = changed.pop()
        for target in derived[source]:
            if not origins[source] <= origins[target]:
                origins[target] |= origins[source]
                changed.append(target)
    found = []
    for each in (code.instructions[index] for index in instructions):
        addresses = " ".join(re.findall(r"\[(.*?)]", each.text))
        named = [index for index in each.reads if code.registers[index][0] in _NAME.findall(addresses)]
        found.append(_symbols(addresses, each, code).union(*(origins.get(index, _UNKNOWN) for index in named)))
    return found


def _buffers_by_origin(launch: Launch) -> dict[str, set[int]]:
    """The addresses of the regions that each parameter points into, and that each variable is."""
    regions = sorted((region.address, region.size) for region in launch.regions)
    buffers: dict[str, set[int]] = {name: set() for name, _, _ in launch.code.shared_variables}
    for region in launch.regions:
        buffers.setdefault(region.name, set()).add(region.address)
    for name, (offset, size) in launch.code.parameters.items():
        buffers[name] = set()
        for start in range(offset, offset + size - _POINTER_BYTES + 1, _POINTER_BYTES):
            pointer = int.from_bytes(launch.parameters[start : start + _POINTER_BYTES], "little")
            below = bisect.bisect_right(regions, (pointer, 1 << 64)) - 1
            if below >= 0 and pointer <= sum(regions[below]):
                buffers[name].add(regions[below][0])
    return buffers


def read_only_loads(launch: Launch, loads: list[int], stores: list[int]) -> list[int]:
    """Those of the instructions `loads` that reach no buffer which one of `stores` can reach."""
    buffers = _buffers_by_origin(launch)

    def reach(origins: Origins) -> set[int]:
        """Empty if it is not known."""
        return set().union(*(buffers[name] for name in origins)) if origins <= buffers.keys() else set()

    reached = [reach(origins) for origins in _address_origins(launch.code, (*loads, *stores))]
    if not all(reached[len(loads) :]):
        return []
    written = set().union(*reached[len(loads) :])
    return [load for load, read in zip(loads, reached, strict=False) if read and read.isdisjoint(written)]
