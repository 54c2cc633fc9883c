"""Choose a MacSim opcode for a PTX instruction that makes no memory access.

MacSim times all arithmetic alike, so the choice shows only in its statistics by opcode.
"""

from tracestudio.io.macsim.formats import PTX, Format
from tracestudio.trace.code import StaticInstruction


def _by_opcode(table: dict[str, str]) -> dict[str, str]:
    return {opcode: name for name, opcodes in table.items() for opcode in opcodes.split()}


_PTX_SUBSTITUTES = _by_opcode(
    {
        "SHFL": "redux movmatrix",
        "VOTE": "match activemask elect",
        "XOR": "lop3",
        "SHL": "shf",
        "BFE": "bmsk szext fns",
        "MAD": "dp2a dp4a mma wmma wgmma",
        "EX2": "tanh",
        "BRA": "brx",
    }
)
# MacSim refuses these, or would expect addresses after them.
_PTX_UNUSABLE = {"LD", "LDU", "ST", "TEX", "TLD4", "SULD", "SUST", "SURED", "PREFETCH", "PREFETCHU"}
_NVBIT_INTEGER = _by_opcode(
    {
        "IADD3": "add addc sub subc neg sad cvta",
        "IMAD": "mad mul madc mul24 mad24 div rem",
        "IABS": "abs",
        "IMNMX": "min max",
        "ISETP": "setp set isspacep",
        "LOP3": "and or xor not cnot lop3",
        "SHF": "shl shr shf bfe bfi",
        "SEL": "selp slct",
        "FLO": "clz bfind fns",
        "SGXT": "szext",
        "IDP": "dp2a dp4a",
        "IMMA": "mma wmma wgmma",
        "I2I": "cvt",
        "SHFL": "redux movmatrix",
        "VOTE": "activemask elect",
        "BRX": "brx",
        "BPT": "trap brkpt",
        "MEMBAR": "fence",
        "WARPSYNC": "bar barrier",
        "DEPBAR": "cp",
    }
)
_NVBIT_ALIKE = {"MOV", "POPC", "BREV", "BMSK", "PRMT", "SHFL", "VOTE", "MATCH", "BRA", "CALL", "RET", "EXIT", "MEMBAR"}
_NVBIT_REAL_GROUPS = {  # for single, double and half precision
    "FADD DADD HADD2": "add sub neg abs",
    "FMUL DMUL HMUL2": "mul",
    "FFMA DFMA HFMA2": "fma mad",
    "FMNMX DSETP HSET2": "min max",
    "FSETP DSETP HSETP2": "setp set testp",
    "MUFU MUFU MUFU": "rcp div sqrt rsqrt sin cos ex2 lg2 tanh",
    "HMMA HMMA HMMA": "mma wmma wgmma",
}
_NVBIT_REAL = _by_opcode(_NVBIT_REAL_GROUPS)
_MOVES = {"mov", "ld", "ldu", "st", "selp", "slct"}


def _is_real(type: str) -> bool:
    return type.startswith(("f", "bf", "tf", "e"))


def is_floating(instruction: StaticInstruction) -> bool:
    return instruction.opcode not in _MOVES and any(map(_is_real, instruction.types))


def _ptx_name(instruction: StaticInstruction) -> str:
    name = _PTX_SUBSTITUTES.get(instruction.opcode, instruction.opcode.upper())
    if name == "MAD" and is_floating(instruction):
        name = "FMA"
    if name not in PTX.opcodes or name in _PTX_UNUSABLE:
        name = name[:-1] if name[:-1] in PTX.opcodes and name[0] == "V" else "MOV"  # vadd2 is a VADD
    wide = any(type.endswith("64") for type in instruction.types)
    return f"{name}64" if wide and f"{name}64" in PTX.opcodes else name


def _nvbit_name(instruction: StaticInstruction) -> str:
    opcode, types = instruction.opcode, instruction.types
    if is_floating(instruction) and opcode == "cvt":
        return "2".join("F" if _is_real(type) else "I" for type in (types[-1], types[0]))
    if is_floating(instruction) and opcode in _NVBIT_REAL:
        return _NVBIT_REAL[opcode].split()[1 if "f64" in types else 0 if "f32" in types else 2]
    if instruction.specials:
        return "S2R"
    if opcode.upper() in _NVBIT_ALIKE:
        return opcode.upper()
    return _NVBIT_INTEGER.get(opcode, "MOV" if instruction.writes or opcode in _MOVES else "NOP")


def opcode_name(instruction: StaticInstruction, format: Format) -> str:
    return _ptx_name(instruction) if format is PTX else _nvbit_name(instruction)


def ptx_opcode(name: str, floating: bool, format: Format) -> tuple[str, tuple[str, ...]]:
    """The other way round: the nearest PTX opcode to one of MacSim's, and its type."""
    if name.startswith("BAR"):
        return "bar", ()
    if format is PTX:
        return name.removesuffix("64").lower(), (("f" if floating else "b") + ("64" if "64" in name else "32"),)
    for names, opcodes in _NVBIT_REAL_GROUPS.items():
        if name in names.split():
            return opcodes.split()[0], (("f32", "f64", "f16")[names.split().index(name)],)
    opcode = next((opcode for opcode, known in _NVBIT_INTEGER.items() if known == name), name.lower())
    return "nop" if opcode in ("bar", "cp") else opcode, ("b32",)
