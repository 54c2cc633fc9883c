"""Breakpoints, tracepoints and watchpoints as the user states them, and the instructions that they mean."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from tracestudio.cuda.demangle import comparable, short_name
from tracestudio.debugger.datatypes import CType, DebugError
from tracestudio.debugger.events import Place
from tracestudio.debugger.symbols import Symbols, remembered
from tracestudio.ptx.model import Module
from tracestudio.trace.columns import AccessKind
from tracestudio.trace.names import demangle

_FIRST_THREAD = "(blockIdx.x | blockIdx.y | blockIdx.z | threadIdx.x | threadIdx.y | threadIdx.z) == 0"
_LINE_USES = re.compile(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)")


@dataclass(frozen=True)
class Spot:
    """A function, a line or an instruction. The file "" is the PTX, and None is each kernel's own file."""

    function: str = ""
    file: str | None = None
    line: int = 0
    pc: int | None = None
    kernel: str = ""  # whose instructions `pc` counts; empty for every kernel

    def __str__(self) -> str:
        if self.pc is not None:
            return f"*{self.pc:#x}"
        return self.function or (f"{PurePath(self.file).name}:{self.line}" if self.file else f"line {self.line}")


@dataclass(eq=False)
class Point:
    number: int = 0
    condition: str = ""
    enabled: bool = True
    temporary: bool = False
    hits: int = 0
    ignored: int = 0  # further hits to pass over

    @property
    def title(self) -> str:
        raise NotImplementedError


@dataclass(eq=False)
class Breakpoint(Point):
    spot: Spot = Spot()
    logged: tuple[str, ...] = ()  # a tracepoint's expressions; it does not stop

    def test(self, symbols: Symbols) -> str:
        """The condition. A kernel's name without one stops once a launch, as on a GPU, where warps start together."""
        if self.condition or self.logged or not self.spot.function:
            return self.condition
        return _FIRST_THREAD if names_function(self.spot.function, symbols.code.kernel) else ""

    @property
    def title(self) -> str:
        return "Tracepoint" if self.logged else "Temporary breakpoint" if self.temporary else "Breakpoint"


@dataclass(eq=False)
class Watchpoint(Point):
    text: str = ""
    kinds: tuple[AccessKind, ...] = ()
    place: Place | None = None  # None until a kernel runs in which `text` has a meaning
    type: CType | None = None
    last_value: str = ""  # of a variable in registers

    @property
    def title(self) -> str:
        if AccessKind.LOAD not in self.kinds:
            return "Watchpoint"
        return "Access (read/write) watchpoint" if AccessKind.STORE in self.kinds else "Read watchpoint"


class Points(list[Point]):
    """A number is never given twice."""

    _last_number = 0

    def add(self, point: Point) -> None:
        point.number = self._last_number = self._last_number + 1
        self.append(point)


def parse_spot(text: str) -> Spot:
    text = text.strip()
    if match := re.fullmatch(r"""(?:["']?(.+?)["']?\s*:\s*)?(\d{1,9})""", text):
        return Spot(file=match[1], line=int(match[2]))
    name = re.sub(r"^[^:<(]+\.\w+:(?!:)", "", text).strip("'\"")  # file.cu:function
    if not re.match(r"[\w$:]", name):
        raise DebugError(f'"{text}" is not a function, a line, file:line or *pc.')
    return Spot(function=name)


def names_function(wanted: str, symbol: str) -> bool:
    """By its symbol, its declaration, or its name with or without scopes and template arguments."""
    wanted, short = comparable(wanted), short_name(symbol)
    whole = comparable(demangle(symbol))
    names = (comparable(short), comparable(re.sub(r"<.*>$", "", short)), comparable(re.sub(r"<[^:]*>", "", short)))
    by_name = any(name == wanted or name.endswith(f"::{wanted}") for name in names)
    return wanted == symbol or by_name or ("(" in wanted and whole.endswith(wanted))


def names_file(wanted: str, path: str) -> bool:
    parts = PurePath(wanted).parts
    return PurePath(path).parts[-len(parts) :] == parts


@functools.lru_cache(maxsize=8)
def _lines_with_code(text: str) -> set[tuple[int, int]]:
    return {(int(file), int(line)) for file, line in set(_LINE_USES.findall(text))}


def line_with_code(module: Module, file: str, line: int) -> tuple[str, int] | None:
    """The module's name for a file, and the first line from `line` on that has code. The PTX has the name ""."""
    if not file or (names_file(file, module.name) and module.name.endswith(".ptx")):
        return ("", line) if line <= len(module.lines) else None
    numbers = {number for number, path in module.files.items() if names_file(file, path)}
    later = [(at, number) for number, at in _lines_with_code(module.text) if number in numbers and at >= max(line, 1)]
    return (module.files[min(later)[1]], min(later)[0]) if later else None


@remembered
def instructions_at(symbols: Symbols, spot: Spot) -> list[int]:
    if spot.pc is not None:
        return [spot.pc] if spot.kernel in ("", symbols.code.kernel) and spot.pc < len(symbols.chains) else []
    if spot.function:
        starts = [start for name, start in symbols.body_starts.items() if names_function(spot.function, name)]
        inlined = {each.function for chain in symbols.chains for each in chain[:-1]}
        wanted = {name for name in inlined if names_function(spot.function, name)}
        calls = (
            (tuple(each[:3] for each in chain[level + 1 :]), pc)
            for pc, chain in enumerate(symbols.chains)
            for level in range(len(chain) - 1)
            if chain[level].function in wanted
        )
        return starts + _firsts(calls)
    found = line_with_code(symbols.module, symbols.home_file if spot.file is None else spot.file, spot.line)
    if found is None:
        return []
    return _at_source_line(found, symbols) if found[0] else _at_ptx_line(found[1], symbols)


def _firsts(keyed: Iterable[tuple[object, int]]) -> list[int]:
    firsts: dict[object, int] = {}
    for key, pc in keyed:
        firsts.setdefault(key, pc)
    return sorted(set(firsts.values()))


def _at_ptx_line(line: int, symbols: Symbols) -> list[int]:
    functions = [each for each in symbols.module.functions.values() if each.parse_body and each.line <= line]
    owner = max(functions, key=lambda each: each.line).name if functions else ""
    instructions = enumerate(symbols.code.instructions)
    return [pc for pc, each in instructions if each.function == owner and each.ptx_line >= line][:1]


def _at_source_line(place: tuple[str, int], symbols: Symbols) -> list[int]:
    """One stop each time the line runs: in each scope that it has code in, or, optimised, in each basic block."""
    keyed: list[tuple[object, int]] = []
    for pc, (chain, static) in enumerate(zip(symbols.chains, symbols.code.instructions, strict=True)):
        if chain[0].scopes and chain[0][1:3] == place:
            start = symbols.body_starts[static.function]
            keyed.append((chain[0].scopes[-1] if pc >= start else static.function, max(pc, start)))
        elif not chain[0].scopes and any(each[1:3] == place for each in chain):
            keyed.append((static.block, pc))
    return _firsts(keyed)
