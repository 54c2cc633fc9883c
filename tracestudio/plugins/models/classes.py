"""What kind of work a static instruction is."""

import functools
import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.trace.code import Code, StaticInstruction
from tracestudio.trace.columns import LANES


def _table(groups: dict[str, str]) -> dict[str, str]:
    return {opcode: name for name, opcodes in groups.items() for opcode in opcodes.split()}


_ARITHMETIC = "add addc sub subc mul mul24 mad madc mad24 fma div rem abs neg min max sad dp2a dp4a copysign"
_CLASSES = _table(
    {
        "Integer arithmetic": _ARITHMETIC,
        "Integer comparison": "set setp slct testp",
        "Logic": "and or xor not cnot lop3 shl shr shf popc clz bfind brev bfe bfi bmsk szext fns prmt",
        "Special function": "sin cos ex2 lg2 sqrt rsqrt rcp tanh",
        "Matrix": "mma wmma wgmma movmatrix",
        "Move and conversion": "mov cvt cvta selp",
        "Off-chip memory": "ld ldu st atom red cp tex tld4 suld sust sured prefetch prefetchu",
        "On-chip memory": "ldmatrix stmatrix",
        "Control": "bra brx call ret exit trap",
        "Synchronisation": "bar barrier membar fence mbarrier vote shfl match redux activemask elect",
    }
)
_PRECISIONS = {"f64": "Double precision", "f32": "Single precision", "f32x2": "Single precision"}
_FLOPS = {"fma": 2, "mad": 2} | dict.fromkeys(("add", "sub", "mul", "div"), 1)


def is_float(instruction: StaticInstruction) -> bool:
    return any(name.startswith(("f", "bf", "tf")) for name in instruction.types)


def is_block_barrier(instruction: StaticInstruction) -> bool:
    return instruction.opcode in ("bar", "barrier") and "warp" not in instruction.modifiers


def classify(instruction: StaticInstruction) -> str:
    name = _CLASSES.get(instruction.opcode, "Other")
    spaces = {modifier.partition("::")[0] for modifier in instruction.modifiers}
    if name == "Off-chip memory" and "global" not in spaces and spaces & {"shared", "const", "param"}:
        return "On-chip memory"
    if name == "Matrix" and spaces & {"load", "store"}:
        return "On-chip memory" if "shared" in spaces else "Off-chip memory"
    if name == "Integer arithmetic" and is_float(instruction):
        return _PRECISIONS.get(instruction.types[0], "Half precision")
    if name == "Integer comparison" and instruction.types and instruction.types[-1].startswith(("f", "bf")):
        return "Float comparison"
    return name


def matrix_operations(instruction: StaticInstruction) -> int:
    """The multiplications and additions of one warp's matrix instruction."""
    if classify(instruction) == "Matrix":
        for modifier in instruction.modifiers:
            if shape := re.fullmatch(r"m(\d+)n(\d+)k(\d+)", modifier):
                operations = 2 * math.prod(map(int, shape.groups()))
                if instruction.opcode == "wgmma":  # four warps share one product
                    return operations // 4
                return 4 * operations if modifier == "m8n8k4" and "f16" in instruction.types else operations
    return 0


def flops_per_lane(instruction: StaticInstruction) -> float:
    """Additions, multiplications, divisions and special functions count 1, and fused multiply-adds 2."""
    name = classify(instruction)
    if name == "Matrix":
        return matrix_operations(instruction) / LANES if is_float(instruction) else 0
    if name == "Special function" or name.endswith("precision"):
        count = 1 if name == "Special function" else _FLOPS.get(instruction.opcode, 0)
        return count * (2 if instruction.types[0].endswith("x2") else 1)
    return 0


class Kinds(NamedTuple):
    """A value for each of a kernel's instructions."""

    classes: NDArray[np.str_]
    opcodes: NDArray[np.str_]  # with their types
    flops_per_lane: NDArray[np.float64]
    is_double: NDArray[np.bool_]
    is_branch: NDArray[np.bool_]
    is_block_barrier: NDArray[np.bool_]


@functools.lru_cache(maxsize=64)
def kinds(code: Code) -> Kinds:
    rows = [
        (
            classify(each),
            ".".join((each.opcode, *each.types)),
            flops_per_lane(each),
            each.types[:1] == ("f64",),
            each.opcode in ("bra", "brx"),
            is_block_barrier(each),
        )
        for each in code.instructions
    ]
    return Kinds._make(np.array(column) for column in zip(*rows, strict=True))
