"""The PTX inside fatbins, and inside the executables, libraries and object files that embed them."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tracestudio.errors import Error
from tracestudio.ptx.parser import file_name

CONTAINER = struct.Struct("<IHHQ")  # magic, version, header size, size of the entries
CONTAINER_MAGIC = 0xBA55ED50
ELF_MAGIC = b"\x7fELF"
MAX_PTX_BYTES = 1 << 30
REBUILD_WITH_PTX = "rebuild it with -arch=sm_90 or -gencode arch=compute_90,code=compute_90, which embed PTX"
_ENTRY = struct.Struct("<HHIQIIHHIIIQQQ")
_PTX_KIND, _LZ4, _ZSTD, _ARCHITECTURE_SPECIFIC = 1, 0x2000, 0x8000, 0x100000
_SOURCE_FILE = re.compile(r'^\s*\.file\s+\d+\s+("[^\n]+?\.cu")', re.MULTILINE)


class FatbinError(Error):
    """A fatbin is damaged, or cannot be used."""


class NoPtx(FatbinError):
    """There is only machine code."""


@dataclass(frozen=True)
class Entry:
    """One source file's PTX for one target. It is unpacked on first use."""

    owner: str  # the file that holds it, for messages
    source: str
    architecture: int  # 90 for sm_90
    flags: int
    payload: bytes = field(repr=False)
    size: int

    @cached_property
    def text(self) -> str:
        import lz4.block
        import zstandard

        try:
            if self.flags & _LZ4:
                return _decoded(lz4.block.decompress(self.payload, uncompressed_size=self.size))
            if self.flags & _ZSTD:
                return _decoded(zstandard.ZstdDecompressor().stream_reader(self.payload).read(self.size))
        except lz4.block.LZ4BlockError, zstandard.ZstdError:
            raise FatbinError(f"{self.owner} is damaged: its compressed PTX cannot be unpacked") from None
        return _decoded(self.payload)

    @property
    def name(self) -> str:
        """A name for the PTX, after its source file where that is known."""
        source = self.source or (file_name(match[1]) if (match := _SOURCE_FILE.search(self.text)) else self.owner)
        return f"{Path(source).stem}.ptx"


def _decoded(payload: bytes) -> str:
    return payload.rstrip(b"\0").decode(errors="replace")


def is_binary(path: Path) -> bool:
    """Whether a file is a fatbin or an ELF file."""
    with path.open("rb") as file:
        return file.read(4) in (ELF_MAGIC, CONTAINER_MAGIC.to_bytes(4, "little"))


def containers(data: bytes, owner: str) -> Iterator[list[Entry]]:
    """The PTX entries of each container in `data`. A container stands for one source file, and may have none."""
    start = 0
    while start < len(data):
        if data[start] == 0:  # padding between containers
            start += 1
            continue
        if start + CONTAINER.size > len(data):
            raise FatbinError(f"{owner} is cut short inside a fatbin header")
        magic, _version, header_size, size = CONTAINER.unpack_from(data, start)
        if magic != CONTAINER_MAGIC or header_size < CONTAINER.size:
            raise FatbinError(f"{owner} is damaged: there is no fatbin header at byte {start:,}")
        start += header_size + size
        if start > len(data):
            raise FatbinError(f"{owner} is cut short: a fatbin lacks its last {start - len(data):,} bytes")
        yield list(_entries(data, start - size, start, owner))


def _entries(data: bytes, start: int, end: int, owner: str) -> Iterator[Entry]:
    while start < end:
        if start + _ENTRY.size > end:
            raise FatbinError(f"{owner} is damaged: a fatbin entry's header is incomplete")
        kind, _, header_size, padded, packed, _, _, _, architecture, name_at, name_size, flags, _, size = (
            _ENTRY.unpack_from(data, start)
        )
        payload = start + header_size
        if header_size < _ENTRY.size or payload + padded > end or packed > padded:
            raise FatbinError(f"{owner} is damaged: a fatbin entry's sizes do not fit its container")
        if kind == _PTX_KIND:
            if size > MAX_PTX_BYTES:
                raise FatbinError(f"{owner} claims {size:,} bytes of PTX; the limit is {MAX_PTX_BYTES:,}")
            source = _decoded(data[start:payload][name_at : name_at + name_size])
            yield Entry(owner, source, architecture, flags, data[payload : payload + (packed or padded)], size)
        start = payload + padded


def choose(entries: Sequence[Entry], architecture: int = 90) -> Entry | None:
    """The newest PTX that a device of this architecture takes, else the oldest there is."""
    fitting = [each for each in entries if each.architecture <= architecture]
    if fitting:
        return max(fitting, key=lambda each: (each.architecture, each.flags & _ARCHITECTURE_SPECIFIC))
    return min(entries, key=lambda each: each.architecture, default=None)


def embedded(path: Path) -> list[bytes]:
    """The stretches of a file that hold containers."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        if file.read(4) != ELF_MAGIC:
            return [path.read_bytes()]
        try:
            elf = ELFFile(file)
            if elf["e_machine"] == "EM_CUDA":
                raise FatbinError(f"{path} is a cubin, which holds machine code and no PTX; build it with -ptx")
            sections = [elf.get_section_by_name(name) for name in (".nv_fatbin", "__nv_relfatbin")]
            return [section.data() for section in sections if section]
        except (ELFError, ValueError, OverflowError, MemoryError) as problem:
            raise FatbinError(f"{path} is not a whole ELF file: {problem}") from None


def extract(path: Path, architecture: int = 90) -> list[Entry]:
    """One entry for each source file with PTX in a fatbin, executable, shared library or object file."""
    found = [entries for data in embedded(path) for entries in containers(data, str(path))]
    if not found:
        raise FatbinError(f"{path} holds no CUDA code")
    chosen = [entry for entries in found if (entry := choose(entries, architecture))]
    if not chosen:
        raise NoPtx(f"{path} holds only machine code and no PTX; {REBUILD_WITH_PTX}")
    return chosen
