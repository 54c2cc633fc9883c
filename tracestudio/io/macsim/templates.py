"""What is the same each time that an instruction runs, as ready records."""

import math
import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.io.macsim.formats import ADDRESS_BIAS, PTX, Flow, Format
from tracestudio.io.macsim.opcodes import is_floating, opcode_name
from tracestudio.trace.code import Code, StaticInstruction
from tracestudio.trace.columns import AccessKind, Space

_REGISTERS = 1551  # special registers come after them
_SPECIALS = "tid ntid laneid warpid nwarpid warpsize ctaid nctaid smid nsmid gridid clock clock64"
_LANE_MASKS = "lanemask_eq lanemask_le lanemask_lt lanemask_ge lanemask_gt"
_SPECIAL_NUMBERS = {name: _REGISTERS + place for place, name in enumerate(f"{_SPECIALS} {_LANE_MASKS}".split())}
_ACCESSING = {"ld", "ldu", "st", "atom", "red", "tex", "tld4", "suld", "sust", "sured", "ldmatrix", "stmatrix"}
_STORING = {"st", "sust", "stmatrix"}
_WAITING = {"bar", "barrier", "membar", "fence", "nanosleep", "prefetch", "prefetchu"}
_CACHE_OPERATORS = {"ca": 1, "cv": 2, "cg": 3, "cs": 4, "wb": 5, "wt": 6}
_LAST_NVBIT_FLOATING = 25


class Role(IntEnum):
    PLAIN = 0
    ACCESS = 1  # left out where its guard holds for no lane
    PARAMETER = 2  # a load of a kernel parameter, which the trace does not list among its accesses
    BARRIER = 3
    TILE = 4  # a wmma load or store, whose many accesses become one


class Templates(NamedTuple):
    records: NDArray[np.void]  # one for each instruction, then a barrier and an exit for padding
    roles: NDArray[np.uint8]
    kinds: NDArray[np.uint8]  # the `AccessKind` that each instruction is named for
    memory: NDArray[np.uint8]  # opcodes by space, kind and whether the access has 64 bits
    spaces: NDArray[np.uint8]


def is_block_barrier(instruction: StaticInstruction) -> bool:
    return instruction.opcode in ("bar", "barrier") and not {"warp", "cluster"} & set(instruction.modifiers)


def _parameter_addresses(code: Code) -> dict[str, int]:
    """Only the banks that parameters fall in matter, so each gets a place of its own."""
    header = re.search(rf"\.entry\s+{re.escape(code.kernel)}\s*\(([^)]*)\)", code.ptx)
    names = re.findall(r"([\w$%]+)\s*(?:\[\s*\w*\s*\])?\s*(?:,|$)", header[1].strip()) if header else []
    return {name: ADDRESS_BIAS + 8 * place for place, name in enumerate(names)}


def _parameter_address(instruction: StaticInstruction, code: Code, parameters: dict[str, int]) -> int | None:
    spaces = [each.partition("::")[0] for each in instruction.modifiers]
    place = re.search(r"\[([^]+]+)(\+\d+)?", instruction.text)
    if instruction.opcode != "ld" or "param" not in spaces or instruction.function != code.kernel or not place:
        return None
    if place[1] not in parameters and len(instruction.reads) == (instruction.guard >= 0):
        return None  # a call's result
    return parameters.get(place[1], ADDRESS_BIAS) + int(place[2] or 0)


def _spread(registers: Sequence[int], room: int) -> list[int]:
    """Of too many registers, keep some of each operand."""
    distinct = list(dict.fromkeys(registers))
    return distinct[:: max(1, math.ceil(len(distinct) / room))]


def _flow(instruction: StaticInstruction, code: Code, format: Format) -> tuple[Flow, str]:
    opcode = instruction.opcode
    if opcode == "exit" or (opcode == "ret" and instruction.function == code.kernel):
        return Flow.SYSTEM if format is PTX else Flow.NONE, "EXIT"
    call = Flow.NONE if format is not PTX else Flow.CALL if instruction.targets else Flow.INDIRECT_CALL
    flows = {"bra": Flow.CONDITIONAL, "brx": Flow.INDIRECT, "ret": Flow.RETURN, "call": call}
    return flows.get(opcode, Flow.NONE), opcode_name(instruction, format)


def _fill(record: Any, instruction: StaticInstruction, code: Code, format: Format) -> None:
    record["flow"], name = _flow(instruction, code, format)
    record["opcode"] = opcode = format.opcodes.index(name)
    record["is_fp"] = is_floating(instruction) if format is PTX else opcode <= _LAST_NVBIT_FLOATING
    record["cache_operator"] = max((_CACHE_OPERATORS.get(each, 0) for each in instruction.modifiers), default=0)
    specials = (_SPECIAL_NUMBERS.get(name.lstrip("%").partition(".")[0], _REGISTERS) for name in instruction.specials)
    reads = [*(each % _REGISTERS for each in instruction.reads), *specials]
    if instruction.opcode in _WAITING and not instruction.writes:
        reads = []
    for field, registers in ("source", reads), ("destination", [each % _REGISTERS for each in instruction.writes]):
        kept = _spread(registers, len(record[f"{field}s"]))
        record[f"{field}_count"], record[f"{field}s"][: len(kept)] = len(kept), kept
    if instruction.targets:
        record["target"] = format.first_pc + format.pc_step * instruction.targets[0]
    if instruction.reconvergence >= 0 and format is PTX:
        record["address"] = format.first_pc + format.pc_step * instruction.reconvergence


def _kind(instruction: StaticInstruction) -> AccessKind:
    if instruction.opcode in _STORING or "store" in instruction.modifiers:
        return AccessKind.STORE
    return AccessKind.ATOMIC if instruction.opcode in ("atom", "red", "sured", "mbarrier") else AccessKind.LOAD


def _memory_opcodes(format: Format) -> NDArray[np.uint8]:
    table = np.zeros((len(format.memory), len(AccessKind), 2), np.uint8)
    for space in format.memory:
        for kind in AccessKind:
            name = format.memory_opcode(space, kind)
            table[space, kind] = [format.opcodes.index(each) for each in (name, name.replace("ATOM_", "ATOM64_"))]
    return table


def make_templates(code: Code, format: Format) -> Templates:
    count, parameters = len(code.instructions), _parameter_addresses(code)
    records, roles = np.zeros(count + 2, format.record), np.zeros(count, np.uint8)
    records["pc"] = format.first_pc + format.pc_step * np.arange(count + 2)
    records["size"] = format.instruction_bytes
    for index, instruction in enumerate(code.instructions):
        record, modifiers = records[index], instruction.modifiers
        _fill(record, instruction, code, format)
        if (address := _parameter_address(instruction, code, parameters)) is not None:
            bits = re.search(r"\d+", instruction.types[-1])
            roles[index], record["address"] = Role.PARAMETER, address
            record["access_size"] = int(bits[0]) // 8 * max(1, len(instruction.writes)) if bits else 4
        elif instruction.opcode == "wmma" and "mma" not in modifiers:
            roles[index] = Role.TILE
        elif instruction.opcode in _ACCESSING or (instruction.opcode == "cp" and "global" in modifiers):
            roles[index] = Role.ACCESS
        elif is_block_barrier(instruction) and "arrive" not in modifiers:
            roles[index] = Role.BARRIER
    records["opcode"][count:] = format.opcodes.index(format.barrier), format.opcodes.index("EXIT")
    records["flow"][-1] = Flow.SYSTEM if format is PTX else Flow.NONE
    kinds = np.array([_kind(each) for each in code.instructions], np.uint8)
    spaces = np.array([format.memory[Space(number)][0] for number in range(len(format.memory))], np.uint8)
    return Templates(records, roles, kinds, _memory_opcodes(format), spaces)
