"""What a PTX instruction costs once ptxas has turned it into machine instructions."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracestudio.plugins.models.classes import classify, is_block_barrier, is_float, matrix_operations
from tracestudio.plugins.models.profile import BARRIER, FP32, FP64, INTEGER, L1, SPECIAL, TENSOR
from tracestudio.trace.code import Code, StaticInstruction
from tracestudio.trace.columns import LANES
from tracestudio.trace.device import Device


class Cost(NamedTuple):
    slots: int  # machine instructions
    latency: int
    work: dict[int, float]  # a unit, and the machine instructions that go to it
    blocking: bool = False  # it has a branch to a slow path inside, so nothing of the same warp overlaps it


FREE = Cost(0, 0, {})
# Sequences that ptxas inlines, on an H100. Their latencies scale with the device's.
_SEQUENCES = {
    ("div", "f32"): Cost(9, 56, {SPECIAL: 2, FP32: 5}, True),
    ("rcp", "f32"): Cost(9, 56, {SPECIAL: 1, FP32: 3, INTEGER: 2}, True),
    ("sqrt", "f32"): Cost(11, 56, {SPECIAL: 1, FP32: 4, INTEGER: 2}, True),
    ("div", "f64"): Cost(23, 120, {SPECIAL: 1, FP64: 8, FP32: 3, INTEGER: 2}, True),
    ("rcp", "f64"): Cost(14, 90, {SPECIAL: 1, FP64: 5, INTEGER: 2}, True),
    ("sqrt", "f64"): Cost(25, 92, {SPECIAL: 1, FP64: 8, FP32: 3, INTEGER: 3}, True),
    ("rsqrt", "f64"): Cost(14, 80, {SPECIAL: 1, FP64: 5, INTEGER: 2}, True),
    ("div", "32"): Cost(23, 150, {SPECIAL: 3, FP32: 18, INTEGER: 15}),
    ("div", "64"): Cost(76, 400, {SPECIAL: 3, FP32: 98, INTEGER: 35}, True),
}
# A 32-bit division, without what depends only on its divisor.
_BY_KNOWN_RECIPROCAL = Cost(9, 44, {FP32: 10, INTEGER: 4})
_SEQUENCE_ALU_LATENCY = 4
_DECIMAL = re.compile(r", (-?[0-9][0-9.]*(?:e[-+][0-9]+)?)(?=,|$)")
_SLOW_BITS = ("popc", "clz", "bfind", "brev")
_EITHER_UNIT = ("add", "sub", "shl", "neg", "addc", "subc")  # ptxas spreads them over the integer and FMA units
_LOGIC = ("and", "or", "xor", "not")
_CONSTANT_SPECIALS = ("%ntid", "%nctaid")
_COMPUTING = ("arithmetic", "precision", "comparison", "conversion", "Logic")  # how such classes' names end
_BARRIER_CYCLES = 2  # for each warp that arrives
_LONGEST_PREDICATED = 7  # instructions that ptxas guards rather than branches over
# Operations of a matrix unit, in those of half precision.
_MATRIX_COST = {
    "tf32": 2,
    "f64": 16,
    "s8": 0.5,
    "u8": 0.5,
    "e4m3": 0.5,
    "e5m2": 0.5,
    "s4": 0.25,
    "u4": 0.25,
    "b1": 1 / 16,
}


def _conversion(each: StaticInstruction, device: Device) -> Cost:
    to, source = each.types[0], each.types[-1]
    if not is_float(each):
        return FREE if to[0] == source[0] == "u" or int(to[1:]) <= int(source[1:]) else _plain(device, INTEGER)
    if to == source and not any(modifier.endswith("i") for modifier in each.modifiers):
        return _plain(device, FP32)
    if "f64" not in each.types and (to[0] in "su" or to == source or source.endswith("64")):
        return Cost(1, device.special_latency, {SPECIAL: 1})
    return Cost(1, device.special_latency, {SPECIAL: 1}) if "f64" in each.types else _plain(device, INTEGER)


def _plain(device: Device, unit: int, count: int = 1) -> Cost:
    return Cost(count, device.alu_latency * min(count, 2), {unit: count})


def _scaled(sequence: Cost, device: Device) -> Cost:
    return sequence._replace(latency=sequence.latency * device.alu_latency // _SEQUENCE_ALU_LATENCY)


def _division_or_function(each: StaticInstruction, device: Device) -> Cost:
    kind, opcode = each.types[0], "div" if each.opcode == "rem" else each.opcode
    if not is_float(each):
        if len(each.reads) - (each.guard >= 0) < 2 and each.text[-1].isdigit() and "%" not in each.text.split(",")[-1]:
            return Cost(4, 4 * device.alu_latency, {FP32: 4, INTEGER: 2})  # by a constant
        kind = "64" if kind.endswith("64") else "32"
    quick = {"approx", "full"}.intersection(each.modifiers) and (kind != "f64" or "ftz" in each.modifiers)
    if not quick and (sequence := _SEQUENCES.get((opcode, kind))):
        return _scaled(sequence, device)
    # Without .ftz, subnormal arguments are scaled before and after.
    others = (opcode in ("sin", "cos", "div")) + 3 * (
        "ftz" not in each.modifiers and opcode not in ("sin", "cos", "tanh")
    )
    return Cost(1 + others, device.special_latency + others * device.alu_latency, {SPECIAL: 1, FP32: others})


def _alone(each: StaticInstruction, device: Device) -> Cost:
    name, opcode = classify(each), each.opcode
    wide = bool(each.types) and each.types[-1].endswith("64")
    if name.endswith("memory"):
        constant = "param" in each.modifiers or ("const" in each.modifiers and not each.reads)
        return FREE if constant else Cost(1, device.alu_latency, {})  # the rest depends on the access
    if opcode in ("mov", "cvta"):
        varying = any(not special.startswith(_CONSTANT_SPECIALS) for special in each.specials)
        return Cost(1, device.shared_latency, {}) if varying else FREE
    if opcode == "cvt":
        return _conversion(each, device)
    if name == "Special function" or opcode in ("div", "rem"):
        return _division_or_function(each, device)
    if name == "Matrix":
        weight = next((_MATRIX_COST[kind] for kind in each.modifiers if kind in _MATRIX_COST), 1)
        return Cost(1, device.tensor_latency, {TENSOR: matrix_operations(each) * weight})
    if is_block_barrier(each):
        return Cost(1, 0, {BARRIER: _BARRIER_CYCLES})
    if opcode in ("shfl", "match", "redux"):
        return Cost(1, device.shared_latency, {L1: 1})
    if opcode in ("membar", "fence"):
        return Cost(1, device.l1_latency if "cta" in each.modifiers else 2 * device.l2_latency, {}, True)
    if name in ("Control", "Synchronisation"):
        return Cost(1, device.alu_latency, {})
    if is_float(each) and opcode in ("abs", "neg"):
        return FREE
    if wide and name in ("Double precision", "Float comparison"):
        return Cost(2, device.fp64_latency, {FP64: 1})  # its operands take two issue slots to read
    if name.endswith("precision") and opcode not in ("min", "max"):
        return _plain(device, FP32)
    if opcode in _SLOW_BITS:
        return Cost(1 + wide, device.special_latency, {SPECIAL: 1 + wide})
    if opcode.startswith(("mul", "mad", "dp")):
        count, passes = (3, 4) if wide else (1, 2 if {"wide", "hi"}.intersection(each.modifiers) else 1)
        return Cost(count, device.alu_latency * (1 + wide), {FP32: passes * device.fp32_lanes / device.integer_lanes})
    cost = _plain(device, INTEGER, 1 + wide)
    either = opcode in _EITHER_UNIT or (opcode == "selp" and ", 1, 0, " in each.text)  # which ends as a guarded move
    return cost._replace(work={INTEGER: cost.slots / 2, FP32: cost.slots / 2}) if either else cost


def _fuses(first: StaticInstruction, second: StaticInstruction, device: Device) -> bool:
    """Whether one machine instruction does both, if the second reads the first's result."""
    if is_float(first) and first.opcode == "mul":
        return second.opcode in ("add", "sub") and "rn" not in first.modifiers + second.modifiers
    if first.opcode in _LOGIC or first.opcode == "setp":
        return second.opcode in _LOGIC or (first.opcode == "and" and second.opcode == "setp")
    if is_float(first) or is_float(second):
        return False
    if first.opcode == "shl" and second.opcode == "or":  # nvcc writes a sum without carries so
        return second.text[-1].isdigit() and len(second.reads) == 1
    if first.opcode == "add" and second.opcode in ("min", "max"):
        return device.compute_major >= 9 and second.types[-1].endswith("32")
    return first.opcode in ("mul", "shl", "shr", "add", "sub", "neg") and second.opcode in ("add", "sub")


def is_predicated(code: Code, index: int) -> bool:
    """Whether a branch skips so little straight code that ptxas guards that code instead."""
    each = code.instructions[index]
    if each.opcode != "bra" or not 0 < each.targets[0] - index <= _LONGEST_PREDICATED + 1:
        return False
    return not any(
        classify(skipped) in ("Control", "Synchronisation")
        for skipped in code.instructions[index + 1 : each.targets[0]]
    )


def _long_constants(each: StaticInstruction) -> set[str]:
    """A machine instruction holds only the upper half of a double. Other constants take two moves."""
    numbers = _DECIMAL.findall(each.text) if each.types[-1:] == ("f64",) else ()
    return {number for number in numbers if any(struct.pack("<d", float(number))[:4])}


def _loops_of_one_block(code: Code) -> set[int]:
    branches = (each for each in code.instructions if each.opcode == "bra")
    return {each.block for each in branches if code.blocks[each.targets[0]] == each.block}


def _known_divisors(code: Code, writers: dict[int, list[int]], loops: set[int]) -> Iterator[int]:
    """The 32-bit divisions whose divisor's reciprocal ptxas has from before their loop, or from an earlier division."""
    seen = set[tuple[int, int]]()
    for index, each in enumerate(code.instructions):
        if (
            each.opcode in ("div", "rem")
            and each.types[0] in ("s32", "u32")
            and len(each.reads) == 2
            and each.guard < 0
        ):
            divisor = each.reads[-1]
            is_invariant = all(code.blocks[writer] != each.block for writer in writers[divisor])
            if (each.block in loops and is_invariant) or (len(writers[divisor]) == 1 and (each.block, divisor) in seen):
                yield index
            seen.add((each.block, divisor))


def _precomputed(code: Code, writers: dict[int, list[int]], loops: set[int]) -> set[int]:
    """Arithmetic that ptxas folds into constants, or lifts out of a loop of one block. Inline PTX leaves much of it."""
    instructions, found = code.instructions, set[int]()
    constants: set[int] = set()
    for index, each in enumerate(instructions):
        if each.specials or not classify(each).endswith(_COMPUTING) or any(len(writers[r]) > 1 for r in each.writes):
            continue
        sources = [writer for register in each.reads for writer in writers[register]]
        if constants.issuperset(sources):
            constants.add(index)
        elif each.block in loops and all(at in found or instructions[at].block != each.block for at in sources):
            found.add(index)
        found |= constants & {index}
    return found


def costs(code: Code, device: Device) -> list[Cost]:
    instructions = code.instructions
    found = [_alone(each, device) for each in instructions]
    readers, writers = defaultdict(list), defaultdict(list)
    for index, each in enumerate(instructions):
        for register in each.reads:
            readers[register].append(index)
        for register in each.writes:
            writers[register].append(index)
    loops = _loops_of_one_block(code)
    for index in _known_divisors(code, writers, loops):
        found[index] = _scaled(_BY_KNOWN_RECIPROCAL, device)
    for index in (precomputed := _precomputed(code, writers, loops)):
        found[index] = FREE
    absorbed: set[int] = set()
    for index, each in enumerate(instructions):
        if len(each.writes) != 1 or index in precomputed or len(writers[each.writes[0]]) > 1:
            continue
        users = readers[each.writes[0]]
        # A logic instruction of three inputs can still test its result.
        if index in absorbed and not (each.opcode == "and" and all(instructions[u].opcode == "setp" for u in users)):
            continue
        repeatable = len(users) == 1 or each.opcode in ("mul", "shl")
        if repeatable and all(
            instructions[user].block == each.block and user not in absorbed and _fuses(each, instructions[user], device)
            for user in users
        ):
            for user in users if each.opcode == "mul" else ():
                found[user] = found[index]
            found[index] = FREE
            absorbed.update(users)
    moved = defaultdict[int, set[str]](set)  # by block
    for index, each in enumerate(instructions):
        if new := _long_constants(each) - moved[each.block]:
            found[index] = found[index]._replace(slots=found[index].slots + 2 * len(new))
            moved[each.block] |= new
    return found


def cycles_per_instruction(device: Device) -> dict[int, float]:
    """For how many cycles one machine instruction, or one matrix operation, takes up a whole SM's unit."""
    return {
        FP32: LANES / device.fp32_lanes,
        INTEGER: LANES / device.integer_lanes,
        FP64: LANES / device.fp64_lanes,
        SPECIAL: LANES / device.special_lanes,
        TENSOR: 1 / device.tensor_flops,
        BARRIER: 1,
        L1: 1 / device.l1_wavefronts,
    }
