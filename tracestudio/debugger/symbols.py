"""What each instruction of a kernel is in the source: its line, its inlined calls and the variables in scope."""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tracestudio.cuda.demangle import short_name
from tracestudio.debugger import datatypes
from tracestudio.debugger.datatypes import CType
from tracestudio.debugger.declarations import Declarations, source_name
from tracestudio.debugger.dwarf import Piece, Scope, Variable, debug_info
from tracestudio.engine.kernel import Kernel, Plan
from tracestudio.engine.layout import Control
from tracestudio.engine.linking import Unit
from tracestudio.engine.listing import users_location
from tracestudio.ptx import model
from tracestudio.ptx.model import Location
from tracestudio.trace.device import Device
from tracestudio.trace.findings import Dim3


def _in_order(variable: Variable) -> tuple[bool, int]:
    return not variable.is_parameter, 0 if variable.is_parameter else variable.line


class Activation(NamedTuple):
    """A function, perhaps inlined, and the line that it stands at. Without a file, the line is the PTX's."""

    function: str
    file: str
    line: int
    scopes: tuple[Scope, ...] = ()  # the outermost first

    @property
    def variables(self) -> list[Variable]:
        """The innermost first, so that they hide the others."""
        return [each for scope in reversed(self.scopes) for each in sorted(scope.variables, key=_in_order)]


class Symbols:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.program, self.code = kernel, kernel.program, kernel.code
        self.module = kernel.image.module
        self.info = debug_info(self.module)
        self.results: dict[Hashable, Any] = {}  # see `remembered`
        self._labels: dict[str, int] = {}  # a compiler that writes DWARF numbers its labels across the module
        self.functions: dict[str, Scope | None] = {}
        self.body_starts: dict[str, int] = {}  # past the code that stores the arguments
        steps = self.program.steps
        in_prologue = np.zeros(len(steps), bool)
        for unit, entry in zip(self.program.links.units, self.program.entries, strict=True):
            if entry >= 0:
                name, start = unit.function.name, entry
                self._labels |= {label.partition("#")[0]: entry + at for label, at in unit.function.body.labels.items()}
                self.functions[name] = self.info.function(name)
                while self.functions[name] and self._is_prologue(start, entry):
                    start += 1
                self.body_starts[name], in_prologue[entry:start] = start, True
                if scope := self.functions[name]:
                    scope.variables += self._undescribed(unit, scope)
        self.chains = [self._chain(pc) for pc in range(len(steps))]  # the innermost first
        numbers: dict[object, int] = {}
        self.line_keys = np.array([numbers.setdefault(tuple(a[:3] for a in c), len(numbers)) for c in self.chains])
        self.stoppable = np.array([self._is_users(pc) for pc in range(len(steps))]) & ~in_prologue
        self.after = {
            control: np.array([False] + [step.control == control for step in steps[:-1]])
            for control in (Control.CALL, Control.BARRIER)
        }

    @property
    def has_variables(self) -> bool:
        return any(self.functions.values())

    @property
    def home_file(self) -> str:
        return self.code.instructions[self._first_located].file

    def declared_type(self, unit: Unit, variable: model.Variable) -> CType:
        """As the source declares it, else as the PTX does."""
        first = self.code.instructions[self.program.entries[self.program.links.numbers[unit.function.name]]]
        declarations = Declarations(
            self.code.sources.get(first.file, ""),
            unit.function.name,
            first.line,
            lambda name: self.info.named_type(name) or datatypes.NAMED.get(name),
        )
        scalar = datatypes.UNSIGNED_CHAR if variable.type.bytes == 1 else datatypes.register_type(variable.type)
        plain = datatypes.array_of(scalar, variable.size // scalar.size) if variable.size != scalar.size else scalar
        return declarations.type_of(variable) or plain

    def _undescribed(self, unit: Unit, function: Scope) -> list[Variable]:
        def names(scope: Scope) -> set[str]:
            return {each.name for each in scope.variables}.union(*map(names, scope.children))

        shared = [each for each in unit.variables.values() if each.space == "shared"]
        return [
            Variable(source_name(each.name), self.declared_type(unit, each), [("", "", [Piece(symbol=each.name)])])
            for each in shared
            if source_name(each.name) not in names(function)
        ]

    def _is_prologue(self, pc: int, entry: int) -> bool:
        step = self.program.steps[pc]
        same_place = step.instruction.location == self.program.steps[entry].instruction.location
        return same_place and not step.control and pc + 1 < len(self.program.steps)

    def _is_users(self, pc: int) -> bool:
        """Stepping passes over the toolkit's headers, and over functions without lines among those with."""
        home, own = (self.program.steps[at].instruction.location for at in (self._first_located, pc))
        if home is None or own is None or not self.code.instructions[pc].file:
            return home is None
        if not self.has_variables or not own.line:
            return bool(own.line)
        return users_location(place := own._replace(inlined_at=home), self.module) == place

    @functools.cached_property
    def _first_located(self) -> int:
        kernel = self.program.links.units[0]
        return next((pc for pc, s in enumerate(self.program.steps) if s.unit is kernel and s.instruction.location), 0)

    def _holds(self, first: str, end: str, pc: int) -> bool:
        return not first or self._labels.get(first, 0) <= pc < self._labels.get(end, 0)

    def _nested(self, scope: Scope, pc: int) -> Iterator[Scope]:
        yield scope
        for child in scope.children:
            if not child.ranges or any(self._holds(*each, pc) for each in child.ranges):
                yield from self._nested(child, pc)
                if child.ranges:
                    break

    def _chain(self, pc: int) -> tuple[Activation, ...]:
        static, files = self.code.instructions[pc], self.module.files
        function, name = self.functions[static.function], short_name(static.function)
        if function is None:
            location = self.program.steps[pc].instruction.location
            place: Location | None = users_location(location, self.module) if location and location.line else None
            chain = []
            while place and place.inlined_at:
                inlined = short_name(self.info.sections.string(place.function_label))
                chain.append(Activation(inlined or "??", files.get(place.file, ""), place.line))
                place = place.inlined_at
            outermost = (files.get(place.file, ""), place.line) if chain and place else (static.file, static.line)
            return (*chain, Activation(name, *outermost))
        chain, scopes = [], list[Scope]()
        for scope in self._nested(function, pc):
            if scope.call:
                chain.append(Activation(name, files.get(scope.call[0], ""), scope.call[1], tuple(scopes)))
                name, scopes = scope.name, []
            scopes.append(scope)
        return (Activation(name, static.file, static.line, tuple(scopes)), *reversed(chain))

    def pieces(self, variable: Variable, pc: int) -> list[Piece]:
        return next((pieces for first, end, pieces in variable.places if self._holds(first, end, pc)), [])

    def inside(self, pc: int, outer_levels: int) -> np.ndarray:
        """The instructions of the activation that has `outer_levels` others around it at `pc`, with its callees."""

        def identity(chain: tuple[Activation, ...]) -> tuple[object, ...]:
            outermost_first = chain[::-1][: outer_levels + 1]
            return (*(each[:3] for each in outermost_first[:-1]), outermost_first[-1].function)

        wanted = identity(self.chains[pc])
        return np.array([identity(chain) == wanted for chain in self.chains])

    @functools.cached_property
    def depths(self) -> np.ndarray:
        """How many inlined calls each instruction lies in."""
        return np.array([len(chain) - 1 for chain in self.chains])

    def source_line(self, file: str, line: int) -> str | None:
        lines = self.source(file)
        return lines[line - 1] if 0 < line <= len(lines) else None

    def source(self, file: str) -> list[str]:
        return self.code.sources.get(file, "").splitlines() if file else self.module.lines

    def label(self, pc: int) -> str:
        """Such as <scale+12>."""
        if not 0 <= pc < len(self.chains):
            return ""
        function = self.code.instructions[pc].function
        offset = pc - self.program.entries[self.program.links.numbers[function]]
        return f"<{short_name(function)}{f'+{offset}' if offset else ''}>"


def remembered[Result](work: Callable[..., Result]) -> Callable[..., Result]:
    """Cache a function of a `Symbols` and more for as long as that lives; a plain cache would keep device memory."""

    @functools.wraps(work)
    def cached(symbols: Symbols, *more: Hashable) -> Result:
        if (work, more) not in symbols.results:
            symbols.results[work, more] = work(symbols, *more)
        return symbols.results[work, more]

    return cached


@remembered
def private_plan(symbols: Symbols, device: Device, block: Dim3, cluster: Dim3, shared_bytes: int) -> Plan:
    """One that may hold probes. Later launches of the same shape get its fused code."""
    return symbols.kernel.new_plan(device, block, cluster, shared_bytes)
