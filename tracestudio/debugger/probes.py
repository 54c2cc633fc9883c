"""Native code that decides at an instruction whether to stop, so that only real stops reach Python.

A probe may stop too often but never too seldom: Python asks the same question again.
"""

import functools
from collections.abc import Callable
from typing import Any

from tracestudio import loader
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.inspection import float_range
from tracestudio.debugger.naming import Namespace
from tracestudio.debugger.symbols import Symbols, remembered
from tracestudio.engine import layout
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.builder import Builder
from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.operations import storage
from tracestudio.engine.codegen.value import Value, cast, constant, select
from tracestudio.engine.codegen.warp import PARAMETERS, Warp
from tracestudio.engine.isa.special_registers import SPECIAL_REGISTERS
from tracestudio.engine.layout import Status
from tracestudio.engine.linking import RegisterFile
from tracestudio.ptx.types import F64, PRED, S64, U32, U64, Type
from tracestudio.trace.columns import AccessKind, Space

ALWAYS = 1


class _UnseenMemory(Memory):
    """Its loads leave the instruction's own cache of allocations alone."""

    def site(self, kind: AccessKind) -> str:
        ir = self.warp.ir
        site = ir.scratch(layout.SITE.itemsize)
        ir.store(f"[{layout.SITE.itemsize} x i8]", "zeroinitializer", site)
        return site


class _Probe(Warp):
    """See `evaluation.Lanes`. Whatever goes wrong is a stop, at which Python meets the same error and reports it."""

    def __init__(self, ir: Builder, registers: RegisterFile | None = None) -> None:
        super().__init__(ir, 64)
        self.registers = registers or RegisterFile()
        self.faults = self.get("machine", "fault_count")

    def leave(self, status: Status) -> None:
        self.set("machine", "fault_count", self.faults)
        self.ir.do("ret i64 1")

    def exchange(self, members: Value, missing: Value, values: tuple[Value, ...]) -> tuple[Value, tuple[Value, ...]]:
        raise TypeError("a probe runs no warp collectives")

    def stop_if(self, condition: Value) -> None:
        self.leave_if(self.any(condition), Status.STOPPED)

    def finish(self) -> int:
        self.ir.do("ret i64 0")
        return loader.load_ir(self.ir.function("probe", PARAMETERS), "probe")

    def constant(self, type: Type, number: int | float) -> Value:
        return constant(type, number)

    def convert(self, value: Value, type: Type) -> Value:
        if value.type is PRED:
            return select(value, constant(type, 1), 0)
        if not value.type.is_float or type.is_float:
            return value.to(type)
        value, (low, high) = value.to(F64), float_range(type)
        clamped = select(value != value, 0, select(value < low, low, select(value > high, high, value)))
        return cast("fptosi" if type.is_signed else "fptoui", clamped, type)

    def divide(self, a: Value, b: Value) -> Value:
        self.stop_if(b == 0)
        return a // b

    def choose(self, condition: Value, if_true: Callable[[], Any], if_false: Callable[[], Any], type: Type) -> Value:
        sides = []
        for taken, side in ((condition, if_true), (~condition, if_false)):
            sides.append(self.variable(constant(type, 0)))
            with self.when(taken):
                sides[-1].set(side())
        return select(condition, sides[0].get(), sides[1].get())

    def load(self, address: Value, type: Type) -> Value:
        return _UnseenMemory(self).load(Address.of(Space.GENERIC, address, recorded=False), type)[0]

    def register(self, index: int, type: Type, offset: int) -> Value:
        stored = self.registers.types[index]
        value = self.read_register(storage(stored), self.registers.offsets[index])
        if stored is PRED:
            return self.convert(value, type)
        return (value.view(stored.unsigned) >> 8 * offset).to(type.unsigned).view(type)

    def special(self, name: str) -> Value:
        return SPECIAL_REGISTERS[name](self)

    def frame_base(self) -> Value:
        return self.get_lanes("frame", U32).to(U64)


@remembered
def condition_probe(symbols: Symbols, pc: int, conditions: tuple[str, ...]) -> int:
    """Stop if one of the conditions holds for an active lane."""
    if not all(conditions):
        return ALWAYS
    with Builder().active() as ir:
        probe = _Probe(ir, symbols.program.links.registers)
        names = Namespace(symbols, pc, probe)
        try:
            for condition in conditions:
                probe.stop_if(names.evaluator.holds(names.parse(condition)))
        except DebugError:
            return ALWAYS
    return probe.finish()


@functools.cache
def thread_probe() -> int:
    """Stop where one thread runs, with its frame no higher than a limit.

    The words after the table's last step hold the warp's number, the lane and the limit.
    """
    with Builder().active() as ir:
        probe = _Probe(ir)
        steps = ir.load("ptr", probe.pointer("machine", "steps"))
        words = ir.at(steps, (probe.get("machine", "step_count") * layout.STEP.itemsize).ref)
        warp, lane, limit = (Value(U64, ir.load("i64", words, 8 * index), Shape()) for index in range(3))
        is_thread = (probe.get("warp", "number") == warp) & (probe.lane == lane.to(U32))
        probe.stop_if(is_thread & (probe.frame_base().view(S64) <= limit.view(S64)))
    return probe.finish()


def check_expression(symbols: Symbols, pc: int, text: str) -> None:
    """Raise `DebugError` if an expression has no meaning at an instruction. Nothing runs."""
    with Builder().active() as ir:
        Namespace(symbols, pc, _Probe(ir, symbols.program.links.registers)).evaluate(text)
