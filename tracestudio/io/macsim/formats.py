"""The records and opcodes of the two formats, as MacSim's readers define them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tracestudio.trace.columns import AccessKind, Space

VERSION = "14"
CONFIG = "kernel_config.txt"
BLOCK_SHIFT = 16  # a warp's id is its block << 16 | its place, in 32 bits
ADDRESS_BIAS = 0x40000  # MacSim takes low addresses for "no access"
ADDRESS_RECORDS = 4  # PTX: the records of lane addresses that follow a memory instruction
LINE_BYTES = 128


class Flow(IntEnum):
    NONE = 0
    JUMP = 1
    CONDITIONAL = 2
    CALL = 3
    INDIRECT = 4
    INDIRECT_CALL = 5
    RETURN = 7
    SYSTEM = 8


def _record(sources: int) -> np.dtype:
    octets = [(name, "u1") for name in ("opcode", "is_fp", "is_load", "flow", "source_count", "destination_count")]
    return np.dtype(
        [
            *octets,
            ("sources", "<u2", sources),
            ("destinations", "<u2", 4),
            ("size", "u1"),
            ("active", "<u4"),
            ("taken", "<u4"),
            ("pc", "<i8"),
            ("target", "<i8"),
            ("address", "<i8"),  # of a branch: where its lanes meet again
            ("access_size", "u1"),  # of a barrier: its number
            ("barrier_threads", "<u2"),
            ("space", "u1"),
            ("cache_level", "u1"),
            ("cache_operator", "u1"),
        ],
        align=True,
    )


_PTX_OPCODES = """
    INVALID ABS ABS64 ADD ADD64 ADDC AND AND64 ATOM_GM ATOM_SM ATOM64_GM ATOM64_SM BAR_ARRIVE BAR_SYNC BAR_RED BFE
    BFE64 BFI BFI64 BFIND BFIND64 BRA BREV BREV64 BRKPT CALL CLZ CLZ64 CNOT CNOT64 COPYSIGN COPYSIGN64 COS CVT CVT64
    CVTA CVTA64 DIV DIV64 EX2 EXIT FMA FMA64 ISSPACEP LD LD64 LDU LDU64 LG2 MAD24 MAD MAD64 MADC MADC64 MAX MAX64
    MEMBAR_CTA MEMBAR_GL MEMBAR_SYS MIN MIN64 MOV MOV64 MUL24 MUL MUL64 NEG NEG64 NOT NOT64 OR OR64 PMEVENT POPC
    POPC64 PREFETCH PREFETCHU PRMT RCP RCP64 RED_GM RED_SM RED64_GM RED64_SM REM REM64 RET RSQRT RSQRT64 SAD SAD64
    SELP SELP64 SET SET64 SETP SETP64 SHFL SHFL64 SHL SHL64 SHR SHR64 SIN SLCT SLCT64 SQRT SQRT64 ST ST64 SUB SUB64
    SUBC SULD SULD64 SURED SURED64 SUST SUST64 SUQ TESTP TESTP64 TEX TLD4 TXQ TRAP VABSDIFF VADD VMAD VMAX VMIN VSET
    VSHL VSHR VSUB VOTE XOR XOR64 RECONVERGE PHI MEM_LD_GM MEM_LD_LM MEM_LD_SM MEM_LD_CM MEM_LD_TM MEM_LD_PM
    MEM_LDU_GM MEM_ST_GM MEM_ST_LM MEM_ST_SM DATA_XFER_GM DATA_XFER_LM DATA_XFER_SM
"""
_NVBIT_OPCODES = """
    FADD FADD32I FCHK FFMA32I FFMA FMNMX FMUL FMUL32I FSEL FSET FSETP FSWZADD MUFU HADD2 HADD2_32I HFMA2 HFMA2_32I
    HMMA HMUL2 HMUL2_32I HSET2 HSETP2 DADD DFMA DMUL DSETP BMMA BMSK BREV FLO IABS IADD IADD3 IADD32I IDP IDP4A IMAD
    IMMA IMNMX IMUL IMUL32I ISCADD ISCADD32I ISETP LEA LOP LOP3 LOP32I POPC SHF SHL SHR VABSDIFF VABSDIFF4 F2F F2I
    I2F I2I I2IP FRND MOV MOV32I MOVM PRMT SEL SGXT SHFL PLOP3 PSETP P2R R2P LD LDC LDG LDL LDS LDSM ST STG STL STS
    MATCH QSPC ATOM ATOMS ATOMG RED CCTL CCTLL ERRBAR MEMBAR CCTLT R2UR S2UR UBMSK UBREV UCLEA UFLO UIADD3 UIADD3_64
    UIMAD UISETP ULDC ULEA ULOP ULOP3 ULOP32I UMOV UP2UR UPLOP3 UPOPC UPRMT UPSETP UR2UP USEL USGXT USHF USHL USHR
    VOTEU TEX TLD TLD4 TMML TXD TXQ SUATOM SULD SURED SUST BMOV BPT BRA BREAK BRX BRXU BSSY BSYNC CALL EXIT JMP JMX
    JMXU KILL NANOSLEEP RET RPCMOV RTT WARPSYNC YIELD B2R BAR CS2R DEPBAR GETLMEMBASE LEPC NOP PMTRIG R2B S2R
    SETCTAID SETLMEMBASE VOTE HMNMX2 DMMA VHMNMX VIADD VIADDMNMX VIMNMX VIMNMX3 I2FP F2IP FENCE LDGDEPBAR LDGMC
    LDGSTS STSM SYNCS REDAS REDG REDUX UCGABAR_ARV UCGABAR_WAIT UF2FP ULEPC USETMAXREG BGMMA HGMMA IGMMA QGMMA
    WARPGROUP WARPGROUPSET UBLKCP UBLKPF UBLKRED UTMACCTL UTMACMDFLUSH UTMALDG UTMAPF UTMAREDG UTMASTG ACQBULK
    CGAERRBAR ELECT ENDCOLLECTIVE PREEXIT
"""


@dataclass(frozen=True, eq=False)
class Format:
    word: str  # the first word of its text files
    core_type: str
    file_name: str
    record: np.dtype
    opcodes: tuple[str, ...]
    first_pc: int
    pc_step: int
    instruction_bytes: int
    barrier: str
    no_operation: str
    memory: dict[Space, tuple[int, str, str, str]]  # a space's number, and its opcodes by `AccessKind`

    @property
    def keeps_lanes(self) -> bool:
        """Whether it holds each lane's address, or only the lines that a warp touches."""
        return self.core_type == "ptx"

    def memory_opcode(self, space: Space, kind: AccessKind) -> str:
        return self.memory[space][1:][kind]


PTX = Format(
    word="newptx",
    core_type="ptx",
    file_name="Trace",
    record=_record(5),
    opcodes=tuple(_PTX_OPCODES.split()),
    first_pc=8000,
    pc_step=8,
    instruction_bytes=4,
    barrier="BAR_SYNC",
    no_operation="MOV",
    memory={
        Space.GLOBAL: (2, "MEM_LD_GM", "MEM_ST_GM", "ATOM_GM"),
        Space.SHARED: (5, "MEM_LD_SM", "MEM_ST_SM", "ATOM_SM"),
        Space.LOCAL: (3, "MEM_LD_LM", "MEM_ST_LM", "ATOM_GM"),
        Space.CONST: (1, "MEM_LD_CM", "MEM_ST_GM", "ATOM_GM"),
        Space.PARAM: (4, "MEM_LD_PM", "MEM_ST_GM", "ATOM_GM"),
        Space.TEXTURE: (6, "MEM_LD_TM", "MEM_ST_GM", "ATOM_GM"),
    },
)
NVBIT = Format(
    word="nvbit",
    core_type="nvbit",
    file_name="trace",
    record=_record(4),
    opcodes=tuple(_NVBIT_OPCODES.split()),
    first_pc=0x10000,
    pc_step=16,
    instruction_bytes=16,
    barrier="BAR",
    no_operation="NOP",
    memory={
        Space.GLOBAL: (3, "LDG", "STG", "ATOMG"),
        Space.SHARED: (4, "LDS", "STS", "LDS"),  # MacSim would send ATOMS to the data caches
        Space.LOCAL: (1, "LDL", "STL", "ATOM"),
        Space.CONST: (5, "LDC", "STG", "ATOMG"),
        Space.PARAM: (5, "LDC", "STG", "ATOMG"),
        Space.TEXTURE: (8, "TEX", "STG", "ATOMG"),
    },
)
