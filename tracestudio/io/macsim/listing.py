"""Rebuild a kernel's static code from one record of each pc."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.io.macsim.formats import Flow, Format
from tracestudio.io.macsim.opcodes import ptx_opcode
from tracestudio.io.macsim.reading import store_opcodes
from tracestudio.trace.code import Code, StaticInstruction
from tracestudio.trace.columns import AccessKind, Space

_SPACE_ENDINGS = {
    Space.SHARED: ("_SM", "LDS", "STS", "LDSM", "ATOMS"),
    Space.LOCAL: ("_LM", "LDL", "STL"),
    Space.CONST: ("_CM", "LDC"),
    Space.PARAM: ("_PM",),
    Space.TEXTURE: ("_TM", "TEX", "TLD", "TLD4", "SULD"),
}
_OPCODE_OF_KIND = "ld", "st", "atom"


class Listing(NamedTuple):
    code: Code
    pcs: NDArray[np.int64]  # ascending, as the instructions are
    spaces: NDArray[np.int64]  # -1 for an instruction without a recorded access
    kinds: NDArray[np.int64]
    branches: NDArray[np.bool_]
    barriers: NDArray[np.bool_]


def _access(name: str, record: Any, stores: NDArray[np.bool_]) -> tuple[int, int]:
    if not (record["is_load"] or stores[record["opcode"]]):
        return -1, 0
    space = next((space for space, endings in _SPACE_ENDINGS.items() if name.endswith(endings)), Space.GLOBAL)
    atomic = name.startswith(("ATOM", "RED"))
    return space, AccessKind.ATOMIC if atomic else AccessKind.LOAD if record["is_load"] else AccessKind.STORE


def _registers(record: Any, field: str) -> tuple[int, ...]:
    count = record[f"{field}_count"]
    return tuple(record[f"{field}s"][: count * (count != 255)].tolist())


def make_listing(kernel: str, module: str, records: NDArray[np.void], format: Format) -> Listing:
    """`records` has one for each pc, in ascending order."""
    pcs, stores, count, file = records["pc"].copy(), store_opcodes(format), len(records), f"{kernel}.macsim"
    names = [format.opcodes[each] if each < len(format.opcodes) else "UNKNOWN" for each in records["opcode"].tolist()]
    accesses = [_access(name, record, stores) for name, record in zip(names, records, strict=True)]
    branches = np.isin(records["flow"], (Flow.JUMP, Flow.CONDITIONAL, Flow.INDIRECT))
    targets = np.searchsorted(pcs, records["target"]).clip(0, count - 1).tolist()
    ends = branches | np.isin(names, ("EXIT", "RET"))
    starts = np.isin(np.arange(count), np.array(targets)[branches]) | np.append(False, ends[:-1])
    blocks = (np.cumsum(starts) - starts[0]).tolist()
    used = [(_registers(record, "source"), _registers(record, "destination")) for record in records]
    numbers = {number: index for index, number in enumerate(sorted({*itertools.chain(*itertools.chain(*used))}))}
    instructions = []
    for index, (name, (space, kind), (reads, writes)) in enumerate(zip(names, accesses, used, strict=True)):
        opcode, types = ptx_opcode(name, bool(records[index]["is_fp"]), format)
        leads = (targets[index],) * bool(branches[index])
        onward = (index + 1,) * (index + 1 < count and bool(branches[index] or not ends[index]))
        operands = [f"r{each}" for each in (*writes, *reads)] + [f"{pcs[each]:#x}" for each in leads]
        instructions.append(
            StaticInstruction(
                text=f"{name} {', '.join(operands)}".rstrip(),
                opcode=opcode if space < 0 else _OPCODE_OF_KIND[kind],
                modifiers=types if space < 0 else (Space(space).name.lower(), *types),
                types=types,
                function=kernel,
                block=blocks[index],
                ptx_line=index + 1,
                file=file,
                line=index + 1,
                reads=tuple(numbers[each] for each in reads),
                writes=tuple(numbers[each] for each in writes),
                targets=leads,
                successors=leads + onward if index + 1 == count or starts[index + 1] else (),
            )
        )
    source = "".join(f"{pc:#08x}  {each.text}\n" for pc, each in zip(pcs.tolist(), instructions, strict=True))
    code = Code(kernel, module, "", instructions, [(f"r{number}", "b32") for number in numbers], {file: source})
    spaces, kinds = np.array(accesses).T
    barriers = np.array([name in ("BAR_SYNC", "BAR_RED", "BAR") for name in names])
    return Listing(code, pcs, np.where(spaces == Space.PARAM, -1, spaces), kinds, branches, barriers)
