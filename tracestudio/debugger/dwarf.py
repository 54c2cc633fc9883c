"""Read the DWARF that `nvcc -G` writes into PTX as data directives."""

import inspect
import io
import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tracestudio.cuda.demangle import short_name
from tracestudio.debugger import datatypes
from tracestudio.debugger.datatypes import CType, DebugError, Member
from tracestudio.ptx.model import Module
from tracestudio.ptx.types import TYPES

_DIRECTIVE = re.compile(r"\.b(8|16|32|64)\s+([^\n]+)|([\w$.]+):")
_ENCODINGS = {2: "bool u", 4: "float f", 5: "integer s", 6: "char s", 8: "char u"}  # DW_ATE_*; others are unsigned
_POINTER_SPACES = {4: "constant", 5: "global", 6: "local", 7: "parameter", 8: "shared"}  # CUDA's address classes
_MODULES_KEPT = 8
_AGGREGATES = ("structure_type", "class_type", "union_type")


class Piece(NamedTuple):
    """Where a variable, or `size` bytes of it, lives: in a register, at a symbol, or nowhere but as a constant."""

    register: str = ""
    symbol: str = ""
    offset: int = 0
    constant: int | None = None
    indirect: bool = False  # the register holds the variable's address
    size: int = 0


@dataclass(eq=False)
class Variable:
    name: str
    type: CType
    places: list[tuple[str, str, list[Piece]]]  # from a label to a label; empty labels mean everywhere
    is_parameter: bool = False
    line: int = 0


@dataclass(eq=False)
class Scope:
    """A function, an inlined call or a block. Only blocks have no name."""

    name: str
    ranges: list[tuple[str, str]]
    call: tuple[int, int] | None = None  # an inlined call's file and line
    returns: CType = datatypes.VOID
    variables: list[Variable] = field(default_factory=list)
    children: list[Scope] = field(default_factory=list)


class Sections:
    """The debug sections as bytes. A label or variable that they name stands as its place in `symbols`."""

    def __init__(self, module: Module) -> None:
        self.symbols, self.offsets = [""], dict[str, int]()
        self.data: dict[str, bytearray] = {}
        references = []
        for name, text in module.sections.items():
            data = self.data[name.lstrip(".")] = bytearray()
            self.offsets[name] = 0
            for bits, items, label in _DIRECTIVE.findall(text):
                if label:
                    self.offsets[label] = len(data)
                    continue
                size = int(bits) // 8
                for item in map(str.strip, items.split(",")):
                    if item[:1].isdigit() or item[:1] == "-":
                        data += (int(item, 0) % (1 << 8 * size)).to_bytes(size, "little")
                    elif item:
                        references.append((data, len(data), size, item))
                        data += bytes(size)
        for data, at, size, item in references:
            value = self._offset(item) if self._is_data(item) else len(self.symbols)
            self.symbols.append(item)
            data[at : at + size] = (value % (1 << 8 * size)).to_bytes(size, "little")

    def _is_data(self, reference: str) -> bool:
        return reference.startswith(".debug") or reference.partition("+")[0].strip() in self.offsets

    def _offset(self, reference: str) -> int:
        name, _, more = reference.partition("+")
        return self.offsets.get(name.strip(), 0) + int(more or "0", 0)

    def string(self, reference: str) -> str:
        data = self.data.get("debug_str", b"")[self._offset(reference) :]
        return data.partition(b"\0")[0].decode(errors="replace")


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def _holder(entry: Any, attribute: str) -> Any:
    """The entry that has an attribute: this one, or the one that it is an instance of."""
    if f"DW_AT_{attribute}" in entry.attributes:
        return entry
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in entry.attributes:
            return _holder(entry.get_DIE_from_attribute(link), attribute)
    return None


def _get(entry: Any, attribute: str, default: Any = None) -> Any:
    holder = _holder(entry, attribute)
    value = holder.attributes[f"DW_AT_{attribute}"].value if holder else default
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _symbol(entry: Any) -> str:
    return _get(entry, "MIPS_linkage_name") or _get(entry, "linkage_name") or _get(entry, "name", "")


class DebugInfo:
    """Empty for a module without `-G`. A function's scopes are read when they are first asked for."""

    def __init__(self, module: Module) -> None:
        self._types: dict[int, CType] = {}
        self._functions: dict[str, Any] = {}
        self._named_types: dict[str, Any] = {}
        self._globals: dict[str, Any] = {}
        self._enumerators: dict[str, tuple[Any, int]] = {}
        self._address = TYPES[f"u{module.address_bits}"]
        try:
            self.sections = Sections(module)
            if self.sections.data.get("debug_info") and "debug" in module.targets:
                self._open()
        except Exception as problem:  # pyelftools raises many kinds
            raise DebugError(f"The debug information of {module.name} is damaged: {problem}") from problem

    def _open(self) -> None:
        from elftools.dwarf.dwarf_expr import DWARFExprParser
        from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

        arguments: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
        arguments["config"] = DwarfConfig(True, "x64", self._address.bytes)
        for name, data in self.sections.data.items():
            if f"{name}_sec" in arguments:
                arguments[f"{name}_sec"] = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
        self._dwarf: Any = DWARFInfo(**arguments)
        self._parser = DWARFExprParser(self._dwarf.structs)
        for unit in self._dwarf.iter_CUs():
            self._index(unit.get_top_DIE(), "")

    def _index(self, parent: Any, prefix: str) -> None:
        for entry in parent.iter_children():
            tag, name = _tag(entry), _get(entry, "name", "")
            if tag == "subprogram":
                if "DW_AT_low_pc" in entry.attributes:
                    self._functions[_symbol(entry)] = entry
            elif tag == "variable":
                self._globals |= dict.fromkeys((name, prefix + name, short_name(_symbol(entry))), entry)
            elif tag == "enumerator":
                self._enumerators |= dict.fromkeys((name, prefix + name), (parent, _get(entry, "const_value", 0)))
            elif tag == "namespace" or tag in (*_AGGREGATES, "enumeration_type", "typedef"):
                if tag != "namespace" and not _get(entry, "declaration"):
                    self._named_types |= {name: entry, prefix + name: entry}
                self._index(entry, f"{prefix}{name}::" if name and not name.startswith("_INTERNAL") else prefix)

    @property
    def global_names(self) -> list[str]:
        return list(self._globals)

    def global_variable(self, name: str) -> Variable | None:
        if name in self._enumerators:
            entry, value = self._enumerators[name]
            return Variable(name, self._type(entry), [("", "", [Piece(constant=value)])])
        return self._variable(self._globals[name]) if name in self._globals else None

    def named_type(self, name: str) -> CType | None:
        return self._type(self._named_types[name]) if name in self._named_types else None

    def function(self, name: str) -> Scope | None:
        return self._scope(self._functions[name]) if name in self._functions else None

    def _scope(self, entry: Any) -> Scope:
        symbols, own = self.sections.symbols, entry.attributes
        scope = Scope(_get(entry, "name", ""), [], returns=self._type_of(entry))
        if "DW_AT_low_pc" in own:
            scope.ranges = [(symbols[own["DW_AT_low_pc"].value], symbols[own["DW_AT_high_pc"].value])]
        elif "DW_AT_ranges" in own:
            spans = self._dwarf.range_lists().get_range_list_at_offset(own["DW_AT_ranges"].value)
            scope.ranges = [(symbols[each.begin_offset], symbols[each.end_offset]) for each in spans]
        if _tag(entry) == "inlined_subroutine":
            scope.call = _get(entry, "call_file", 0), _get(entry, "call_line", 0)
        for child in entry.iter_children():
            if _tag(child) in ("variable", "formal_parameter") and _get(child, "name"):
                scope.variables.append(self._variable(child))
            elif _tag(child) in ("lexical_block", "inlined_subroutine"):
                scope.children.append(self._scope(child))
        return scope

    def _variable(self, entry: Any) -> Variable:
        location, constant, symbols = _get(entry, "location"), _get(entry, "const_value"), self.sections.symbols
        if isinstance(location, int):
            spans = self._dwarf.location_lists().get_location_list_at_offset(location)
            places = [(symbols[s.begin_offset], symbols[s.end_offset], self._pieces(s.loc_expr)) for s in spans]
        elif constant is not None and not isinstance(constant, str):
            bits = constant if isinstance(constant, int) else int.from_bytes(constant, "little")
            places = [("", "", [Piece(constant=bits)])]
        else:
            places = [("", "", self._pieces(location))] if location else []
        is_parameter = _tag(entry) == "formal_parameter"
        return Variable(_get(entry, "name"), self._type_of(entry), places, is_parameter, _get(entry, "decl_line", 0))

    def _pieces(self, expression: list[int]) -> list[Piece]:
        """Empty for an expression that compilers are not known to write for PTX."""
        pieces, piece = [], Piece()
        for operation in self._parser.parse_expr(expression):
            name, arguments = operation.op_name.removeprefix("DW_OP_"), operation.args
            if name in ("regx", "bregx"):  # a register's number is its name, read as a big-endian integer
                register = arguments[0].to_bytes(16, "big").lstrip(b"\0").decode(errors="replace")
                piece = Piece(register, offset=sum(arguments[1:]), indirect=name == "bregx")
            elif name == "addr":
                piece = Piece(symbol=self.sections.symbols[arguments[0]])
            elif name == "plus_uconst":
                piece = piece._replace(offset=piece.offset + arguments[0])
            elif name == "deref" and piece.register and not piece.indirect:
                piece = piece._replace(indirect=True)
            elif name.startswith(("const", "lit")):
                piece = Piece(constant=arguments[0] if arguments else int(name.removeprefix("lit")))
            elif name == "piece":
                pieces.append(piece._replace(size=arguments[0]))
                piece = Piece()
            elif name != "stack_value":
                return []
        return pieces or [piece]

    def _type_of(self, entry: Any) -> CType:
        holder = _holder(entry, "type")
        return self._type(holder.get_DIE_from_attribute("DW_AT_type")) if holder else datatypes.VOID

    def _type(self, entry: Any) -> CType:
        if entry.offset not in self._types:
            self._types[entry.offset] = self._read_type(entry)
        return self._types[entry.offset]

    def _read_type(self, entry: Any) -> CType:
        tag, name, size = _tag(entry), _get(entry, "name", ""), _get(entry, "byte_size", 0)
        if tag == "base_type":
            kind, letter = _ENCODINGS.get(_get(entry, "encoding"), "integer u").split()
            scalar = TYPES.get(f"{letter}{8 * size}")
            if scalar in datatypes.BY_SCALAR:
                return CType(kind, name, size, scalar)
            return replace(datatypes.array_of(datatypes.UNSIGNED_CHAR, size), name=name)
        if tag == "enumeration_type":
            names = {_get(each, "const_value"): _get(each, "name") for each in entry.iter_children()}
            return CType("enum", name, size or 4, TYPES[f"s{8 * (size or 4)}"], enumerators=names)
        if tag in _AGGREGATES:
            name = short_name("_Z" + name[6:]) if name.startswith("__SO__") else name  # nvcc's copy of a base class
            struct = self._types[entry.offset] = CType("struct", name, size)  # its members may point to it
            parts = [each for each in entry.iter_children() if _tag(each) in ("member", "inheritance")]
            struct.members += [self._member(each) for each in parts if not _get(each, "declaration")]
            return struct
        inner = self._type_of(entry)
        if tag in ("pointer_type", "reference_type", "rvalue_reference_type"):
            pointer = datatypes.pointer_to(
                inner, _POINTER_SPACES.get(_get(entry, "address_class"), "generic"), self._address
            )
            return pointer if tag == "pointer_type" else replace(pointer, kind="reference")
        if tag == "array_type":
            for bounds in reversed(list(entry.iter_children())):
                inner = datatypes.array_of(inner, _get(bounds, "count", _get(bounds, "upper_bound", -1) + 1))
            return inner
        if tag == "subroutine_type":
            return datatypes.CODE_ADDRESS.element
        if tag == "const_type" and inner.name:
            return replace(inner, name=f"const {inner.name}")
        return replace(inner, name=name) if tag == "typedef" else inner

    def _member(self, entry: Any) -> Member:
        place, type, width = _get(entry, "data_member_location", 0), self._type_of(entry), _get(entry, "bit_size")
        offset = place if isinstance(place, int) else next(iter(self._pieces(place)), Piece()).offset
        # DWARF 2 counts a bit field's offset from the most significant end.
        bits = (
            (8 * _get(entry, "byte_size", type.size) - _get(entry, "bit_offset", 0) - width, width) if width else None
        )
        name = _get(entry, "name", "")
        is_base = name.startswith("__b_")  # as nvcc writes a base class
        return Member("" if is_base else name, type, offset, bits)


_read: dict[str, DebugInfo] = {}  # by the PTX's text


def debug_info(module: Module) -> DebugInfo:
    if module.text not in _read:
        if len(_read) >= _MODULES_KEPT:
            del _read[next(iter(_read))]
        _read[module.text] = DebugInfo(module)
    return _read[module.text]
