"""What a definition can ask of the warp that executes it. Both tiers provide it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tracestudio.engine import layout
from tracestudio.engine.codegen import lanes
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.builder import Builder
from tracestudio.engine.codegen.value import Operand, Value, constant, scalar_type, select, vector_of
from tracestudio.engine.layout import Fault, Status
from tracestudio.ptx.types import PRED, U32, U64, Type
from tracestudio.trace.columns import FULL_MASK, LANES, RunFlag

PARAMETERS = "ptr %machine, ptr %warp, ptr noalias %registers, i64 %lanes, i64 %pc, i64 %extra"
_RECORDS = {"machine": layout.MACHINE, "warp": layout.WARP, "block": layout.BLOCK, "cluster": layout.CLUSTER}


def offset_of(record: np.dtype, field: str) -> int:
    return record.fields[field][1]  # type: ignore[index]


@dataclass
class Traits:
    """What emitting a definition revealed about it."""

    accesses: int = 0
    stores: bool = False
    atomic: bool = False
    meets: bool = False
    changes_state: bool = False  # it cannot be repeated without effect
    reads_clock: bool = False
    waits: bool = False  # for other warps
    leaves_early: bool = False  # it can fault or wait

    @property
    def is_pure(self) -> bool:
        return not (self.accesses or self.meets or self.changes_state or self.leaves_early)


class Variable:
    """A value that `Warp.when` and the loops may change."""

    def __init__(self, ir: Builder, initial: Value, varying: bool) -> None:
        self.ir, self.type, self.shape = ir, initial.type, None if varying else Shape()
        self.pointer = ir.scratch(max(1, initial.type.bytes) * (LANES if varying else 1))
        self.set(initial)

    def get(self) -> Value:
        value = Value(self.type, "", self.shape)
        value.ref = self.ir.load(value.llvm_type, self.pointer)
        return value

    def set(self, value: Value) -> None:
        value = value.settled() if self.shape else value.settled().vector()
        if self.shape and not value.is_uniform:
            raise TypeError("a uniform variable is given a varying value")
        self.ir.store(value.llvm_type, value.ref, self.pointer)

    def set_lane(self, lane: Value, value: Value) -> None:
        self.ir.store(value.llvm_type, value.settled().ref, self.pointer, (lane.to(U64) * self.type.bytes).ref)


class Warp(ABC):
    """At least one lane is active. `Memory` in memory.py has the loads, stores and atomics."""

    def __init__(self, ir: Builder, address_bits: int) -> None:
        self.ir, self.address_bits = ir, address_bits
        with ir.in_entry():
            self.mask = Value(U32, ir.value("trunc i64 %lanes to i32"), Shape())
        self.pc = Value(U64, "%pc", Shape())
        self.traits = Traits()
        self.loops = 0  # that enclose the code being emitted

    @abstractmethod
    def leave(self, status: Status) -> None:
        """End the current LLVM block by handing the instruction back to the scheduler."""

    @property
    def active(self) -> Value:
        return lanes.lanes_of(self.mask)

    @property
    def lane(self) -> Value:
        return lanes.per_lane(U32, lambda lane: lane)

    @property
    def alive(self) -> Value:
        """The mask of lanes that have not exited."""
        return self.get("warp", "alive").to(U32)

    def pointer(self, record: str, field: str = "") -> str:
        """The address of a record of layout.py (machine, warp, block or cluster), or of one of its fields."""
        owner = {"block": "warp", "cluster": "block"}.get(record)
        base = self.ir.load("ptr", self.pointer(owner, record)) if owner else f"%{record}"
        return self.ir.at(base, offset_of(_RECORDS[record], field)) if field else base

    def get(self, record: str, field: str, index: int = 0) -> Value:
        return Value(U64, self.ir.load("i64", self.pointer(record, field), 8 * index), Shape())

    def set(self, record: str, field: str, value: Value) -> None:
        """`value` must be uniform."""
        self.traits.changes_state = True
        self.ir.store("i64", value.to(U64).ref, self.pointer(record, field))

    def get_lanes(self, field: str, type: Type, index: int = 0) -> Value:
        """One of the warp's per-lane arrays."""
        return Value(type, self.ir.load(vector_of(scalar_type(type)), self.pointer("warp", field), index * LANES * 8))

    def set_lanes(self, field: str, value: Value, index: int = 0) -> None:
        self.traits.changes_state = True
        merged = select(self.active, value.settled(), self.get_lanes(field, value.type, index))
        self.ir.store(merged.llvm_type, merged.ref, self.pointer("warp", field), index * LANES * 8)

    def thread_index(self, axis: int) -> Value:
        table = self.ir.load("ptr", self.pointer("warp", "tid"))
        return Value(U32, self.ir.load(vector_of("i32"), table, axis * LANES * 4))

    def block_size(self, axis: int) -> Value:
        return self.get("machine", "block", axis).to(U32)

    def clock(self) -> Value:
        """The warp instructions that the launch has executed before this one."""
        self.traits.reads_clock = True
        return self.get("machine", "clock")

    def where(self, condition: Value) -> Value:
        """The mask of the active lanes for which `condition` holds."""
        return lanes.ballot(condition) & self.mask

    def any(self, condition: Value) -> Value:
        return condition if condition.is_uniform else self.where(condition) != 0

    def first(self, value: Value) -> Value:
        """The lowest active lane's value."""
        return lanes.shuffle(value, lanes.lowest_lane(self.mask))

    def variable(self, initial: Value, varying: bool = True) -> Variable:
        return Variable(self.ir, initial, varying)

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        """Emit code that runs only if `condition` holds for an active lane, and then for those lanes alone."""
        inside, after, outer = self.ir.name("then"), self.ir.name("after"), self.mask
        self.ir.branch(self.any(condition).ref, inside, after, likely)
        self.ir.start(inside)
        self.mask = outer if condition.is_uniform else self.where(condition)
        yield
        self.mask = outer
        self.ir.do(f"br label %{after}")
        self.ir.start(after)

    @contextmanager
    def loop(self, start: Value, goes_on: Callable[[Value], Value], step: Callable[[Value], Value]) -> Iterator[Value]:
        """A loop over a uniform counter."""
        test, body, after = (self.ir.name(stem) for stem in ("test", "body", "after"))
        counter = self.variable(start, varying=False)
        self.ir.do(f"br label %{test}")
        self.ir.start(test)
        value = counter.get()
        self.ir.branch(self.any(goes_on(value)).ref, body, after)
        self.ir.start(body)
        self.loops += 1
        yield value
        self.loops -= 1
        counter.set(step(value))
        self.ir.do(f"br label %{test}")
        self.ir.start(after)

    @contextmanager
    def each_lane(self) -> Iterator[Value]:
        """Loop over the active lanes in order. Inside, that lane alone is active."""
        outer = self.mask
        with self.loop(outer, lambda rest: rest != 0, lambda rest: rest & rest - 1) as rest:
            self.mask = rest & -rest
            yield lanes.lowest_lane(rest)
            self.mask = outer

    def leave_if(self, condition: Value, status: Status, prepare: Callable[[], None] = lambda: None) -> None:
        self.traits.leaves_early = True
        leaving, staying = self.ir.name("leave"), self.ir.name("stay")
        self.ir.branch(condition.ref, leaving, staying, likely=False)
        self.ir.start(leaving)
        prepare()
        self.leave(status)
        self.ir.start(staying)

    def fault(self, kind: Fault, condition: Value, detail: Operand = 0) -> None:
        """Stop the kernel at the lowest active lane for which `condition` holds."""

        def describe() -> None:
            lane = lanes.lowest_lane(self.where(condition))
            shown = lanes.shuffle(detail, lane) if isinstance(detail, Value) else constant(U64, detail)
            raised = self.pointer("machine", "raised")
            fields = {"kind": constant(U64, kind), "instruction": self.pc, "warp": self.get("warp", "number")}
            for field, value in {**fields, "lane": lane, "address": shown, "size": constant(U64, 1)}.items():
                self.ir.store("i64", value.to(U64).ref, raised, offset_of(layout.FAULT, field))

        self.leave_if(self.any(condition), Status.FAULT, describe)

    def retry(self, condition: Value) -> None:
        """If `condition` holds for an active lane, let others run, then start the instruction afresh."""
        self.traits.waits = True
        self.leave_if(self.any(condition), Status.RETRY)

    def meet(self, members: Operand = FULL_MASK, *values: Value) -> tuple[Value, list[Value]]:
        """Wait for the living lanes of `members`, which may come by another branch. Call it before any effect.

        Return each lane's mask of partners, and `values` as every lane gave them; absent lanes give 0.
        """
        self.traits.meets = True
        members = members.view(U32) if isinstance(members, Value) else constant(U32, members)
        partners = members & self.alive
        missing = self.any((partners & ~self.mask) != 0)
        present, values = self.exchange(members, missing, values)
        stray = self.mask & ~members if members.is_uniform else self.where((members >> self.lane & 1) == 0)
        self.note(
            select(stray != 0, stray, self.first(members)), select(stray != 0, constant(U32, RunFlag.STRAY_LANES), 0)
        )
        everyone = lanes.lanes_of(present)
        return partners, [select(everyone, value.settled(), 0) for value in values]

    @abstractmethod
    def exchange(self, members: Value, missing: Value, values: tuple[Value, ...]) -> tuple[Value, tuple[Value, ...]]:
        """Return the mask of lanes whose values are there, and those values."""

    def note(self, detail: Value, flags: Value) -> None:
        """Set the `detail` and `flags` of the run that this instruction ends."""
        self.ir.store("i64", detail.to(U64).ref, self.pointer("machine", "detail"))
        self.ir.store("i64", flags.to(U64).ref, self.pointer("machine", "flags"))

    def read_register(self, type: Type, offset: int | str) -> Value:
        """A predicate register is a mask; any other holds its 32 lanes in a row."""
        if type is PRED:
            return lanes.lanes_of(Value(U32, self.ir.load("i32", "%registers", offset), Shape()))
        return Value(type, self.ir.load(vector_of(scalar_type(type)), "%registers", offset))

    def write_register(self, value: Value, offset: int | str, masked: bool = True) -> None:
        if value.type is PRED:
            bits = lanes.ballot(value)
            if masked:
                bits = bits & self.mask | Value(U32, self.ir.load("i32", "%registers", offset), Shape()) & ~self.mask
            self.ir.store("i32", bits.ref, "%registers", offset)
            return
        value = value.settled().vector()
        if masked:
            value = select(self.active, value, Value(value.type, self.ir.reload(value.llvm_type, "%registers", offset)))
        self.ir.store(value.llvm_type, value.ref, "%registers", offset)
