"""Link one x86-64 object file into an ELF shared library, so that running a program needs no linker."""

import io
import struct
from collections.abc import Mapping, Sequence

from tracestudio.engine.memory import align

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_PAGE, _DATA_BYTES, _BUCKETS = 0x1000, 128, 2053
_READ, _RUN, _WRITE = 4, 5, 6
_GLOBAL_FUNCTION, _GLOB_DAT = 0x12, 6
_DIRECT, _THROUGH_TABLE = (2, 4), (9, 41, 42)  # PC32 and PLT32; GOTPCREL and its relaxable kinds
_DYNAMIC_TAGS = {
    "needed": 1,
    "hash": 4,
    "strtab": 5,
    "symtab": 6,
    "rela": 7,
    "relasz": 8,
    "relaent": 9,
    "strsz": 10,
    "syment": 11,
    "init": 12,
    "soname": 14,
    "versym": 0x6FFFFFF0,
    "verdef": 0x6FFFFFFC,
    "verdefnum": 0x6FFFFFFD,
}
# Each section's type, flags, linked section, info and entry size. Linkers read these; the loader does not.
_SECTIONS = {
    ".text": (1, 6, "", 0, 0),
    ".dynsym": (11, 2, ".dynstr", 1, _SYMBOL.size),
    ".dynstr": (3, 2, "", 0, 0),
    ".hash": (5, 2, ".dynsym", 0, 4),
    ".gnu.version": (0x6FFFFFFF, 2, ".dynsym", 0, 2),
    ".gnu.version_d": (0x6FFFFFFD, 2, ".dynstr", 2, 0),
    ".rela.dyn": (4, 2, ".dynsym", 0, 24),
    ".dynamic": (6, 3, ".dynstr", 0, 16),
}
_DATA, _TEXT = _PAGE, 2 * _PAGE  # the writable page holds the data, the table of imports and the dynamic section
_TABLE, _DYNAMIC = _DATA + _DATA_BYTES, _DATA + _PAGE // 2


def _hash(name: str) -> int:
    """The System V ABI's symbol hash."""
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def _hash_table(names: Sequence[str]) -> bytes:
    buckets, chains = [0] * _BUCKETS, [0]
    for index, name in enumerate(names, 1):
        bucket = _hash(name) % _BUCKETS
        chains.append(buckets[bucket])
        buckets[bucket] = index
    return struct.pack(f"<{2 + _BUCKETS + len(chains)}I", _BUCKETS, len(chains), *buckets, *chains)


def _relocate(object_code: bytes) -> tuple[bytearray, dict[str, int], list[str]]:
    """The code as it lies at `_TEXT`, its functions' addresses, and the names that it imports."""
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(io.BytesIO(object_code))
    text, starts = bytearray(), {}
    for index, section in enumerate(elf.iter_sections()):
        if section.name.startswith((".text", ".rodata")):
            starts[index] = _TEXT + len(text)
            text += section.data()
    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())  # type: ignore[union-attr]
    imports: list[str] = []
    for relocation in elf.get_section_by_name(".rela.text").iter_relocations():  # type: ignore[union-attr]
        symbol, kind, place = symbols[relocation["r_info_sym"]], relocation["r_info_type"], relocation["r_offset"]
        if kind in _THROUGH_TABLE:
            imports += [symbol.name] * (symbol.name not in imports)
            target = _TABLE + 8 * imports.index(symbol.name)
        else:
            assert kind in _DIRECT and (symbol["st_shndx"] != "SHN_UNDEF" or symbol.name == "data"), symbol.name
            target = _DATA if symbol.name == "data" else starts[symbol["st_shndx"]] + symbol["st_value"]
        struct.pack_into("<i", text, place, target + relocation["r_addend"] - (_TEXT + place))
    return text, {symbol.name: _TEXT + symbol["st_value"] for symbol in symbols}, imports


def link(object_code: bytes, soname: str, exports: Mapping[str, tuple[str, int]], needed: Sequence[str]) -> bytes:
    """Each export loads its number into r10 and jumps to its function, and has `soname` as its version.

    The object keeps its variables in the external symbol `data`. `init` runs on loading.
    """
    text, functions, imports = _relocate(object_code)
    names = [*imports, *exports]
    strings, at = bytearray(1), {}
    for name in (*names, soname, *needed, *_SECTIONS):
        at[name] = len(strings)
        strings += name.encode() + b"\0"
    symbols = [bytes(_SYMBOL.size), *(_SYMBOL.pack(at[name], _GLOBAL_FUNCTION, 0, 0, 0, 0) for name in imports)]
    for name, (function, number) in exports.items():
        symbols.append(_SYMBOL.pack(at[name], _GLOBAL_FUNCTION, 0, 1, _TEXT + len(text), 11))
        text += struct.pack("<2sIci", b"\x41\xba", number, b"\xe9", functions[function] - (_TEXT + len(text) + 11))
    versions = [
        struct.pack("<4H5I", 1, is_base, index, 1, _hash(soname), 20, following, at[soname], 0)
        for is_base, index, following in ((1, 1, 28), (0, 2, 0))
    ]
    contents = {
        ".text": bytes(text),
        ".dynsym": b"".join(symbols),
        ".dynstr": bytes(strings),
        ".hash": _hash_table(names),
        ".gnu.version": struct.pack(f"<{len(symbols)}H", 0, *[1] * len(imports), *[2] * len(exports)),
        ".gnu.version_d": b"".join(versions),
        ".rela.dyn": b"".join(struct.pack("<QIIq", _TABLE + 8 * i, _GLOB_DAT, i + 1, 0) for i in range(len(imports))),
    }
    image, places = bytearray(_TEXT), {".dynamic": _DYNAMIC}
    for name, content in contents.items():
        places[name] = len(image)
        image += content.ljust(align(len(content), 8), b"\0")
    dynamic = [
        *(("needed", at[name]) for name in needed),
        *(("soname", at[soname]), ("init", functions["init"]), ("hash", places[".hash"])),
        *(("strtab", places[".dynstr"]), ("strsz", len(strings))),
        *(("symtab", places[".dynsym"]), ("syment", _SYMBOL.size)),
        *(("rela", places[".rela.dyn"]), ("relasz", len(contents[".rela.dyn"])), ("relaent", 24)),
        *(("versym", places[".gnu.version"]), ("verdef", places[".gnu.version_d"]), ("verdefnum", 2)),
    ]
    contents[".dynamic"] = b"".join(struct.pack("<QQ", _DYNAMIC_TAGS[tag], value) for tag, value in dynamic) + bytes(16)
    image[_DYNAMIC : _DYNAMIC + len(contents[".dynamic"])] = contents[".dynamic"]
    return _with_headers(image, {name: (at[name], places[name], len(contents[name])) for name in _SECTIONS})


def _with_headers(image: bytearray, sections: Mapping[str, tuple[int, int, int]]) -> bytes:
    """`sections` gives each one's name in the strings, its place and its size."""
    order = ["", *_SECTIONS]
    table = [bytes(_SECTION.size)]
    for name, (kind, flags, linked, info, entry_size) in _SECTIONS.items():
        label, place, size = sections[name]
        table.append(_SECTION.pack(label, kind, flags, place, place, size, order.index(linked), info, 8, entry_size))
    load, dynamic, stack = 1, 2, 0x6474E551
    segments = [
        _SEGMENT.pack(kind, access, start, start, start, size, size, _PAGE if kind == load else 8)
        for kind, access, start, size in (
            (load, _READ, 0, _PAGE),
            (load, _WRITE, _DATA, _PAGE),
            (load, _RUN, _TEXT, len(image) - _TEXT),
            (dynamic, _WRITE, _DYNAMIC, sections[".dynamic"][2]),
            (stack, _WRITE, 0, 0),
        )
    ]
    identity = b"\x7fELF\2\1\1", 3, 62, 1  # 64 bits, little-endian, a shared object, for x86-64
    sizes = _HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, len(table), order.index(".dynstr")
    head = _HEADER.pack(*identity, 0, _HEADER.size, len(image), 0, *sizes) + b"".join(segments)
    return head + image[len(head) :] + b"".join(table)
