"""The second tier: basic blocks fused into one function, from the same definitions as the handlers.

The lanes of one call never change. Within a block, registers are SSA values; those that live on are written back at
its end. Whatever is rare goes back to the scheduler: a divergent branch from the branch itself, and a failed
assumption from the last checkpoint, since which nothing has had an effect.
"""

import functools
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tracestudio.engine import layout
from tracestudio.engine.binding import Leaf
from tracestudio.engine.blocks import live_before
from tracestudio.engine.codegen import affine, lanes
from tracestudio.engine.codegen.affine import Pattern, Shape
from tracestudio.engine.codegen.builder import Builder
from tracestudio.engine.codegen.operations import Emitter, storage
from tracestudio.engine.codegen.patterned import PatternedMemory
from tracestudio.engine.codegen.value import Value, cast, constant, no_wrap_guard, scalar_type, select
from tracestudio.engine.codegen.warp import Traits, offset_of
from tracestudio.engine.layout import STATUS_SHIFT, Control, Status
from tracestudio.engine.program import Block, Program, Step
from tracestudio.ptx.types import PRED, U32, U64, Type
from tracestudio.trace.columns import LANES, RUN
from tracestudio.trace.findings import Dim3

ALL_REGISTERS = -1
_COUNTERS = ("clock", "run_count", "access_count")


@dataclass(frozen=True)
class Geometry:
    """The block shape that fused code is made for."""

    block: Dim3
    thread_shapes: tuple[Shape | None, ...]  # of %tid, by axis


@dataclass
class _Checkpoint:
    pc: int
    counters: list[Value]
    label: str = ""  # of the code that returns to it, once something needs that


class FusedEmitter(Emitter):
    def __init__(self, ir: Builder, program: Program, geometry: Geometry, recording: bool, exact: bool = False) -> None:
        """`exact` writes back dead registers too, for a debugger to show."""
        super().__init__(ir, program.links.image.module.address_bits)
        self.program, self.geometry, self.recording, self.exact = program, geometry, recording, exact
        self.memory, self.handler_traits = PatternedMemory(self), Traits()
        self.whole_mask, self.join = self.mask, Value(U64, "%extra", Shape())
        self.counters = _COUNTERS if recording else _COUNTERS[:1]
        self.speculated: dict[int, dict[int, Shape]] = {}  # by pc: results whose shape holds only if no lane wraps
        self.probed: Collection[int] = ()  # the pcs at which a debugger may want to stop
        self._depth = 0  # of `when`

    def emit_block(self, block: Block, shapes: Mapping[int, Shape], protected: int) -> Value | None:
        """Emit all but a closing control instruction, and return the last instruction's guard.

        `shapes` are the registers' on entry. `protected` are those that waiting lanes of the warp may still need.
        """
        self.shapes, self.protected = shapes, protected
        self.values: dict[int, Value] = {}
        self._dirty: set[int] = set()
        self._spills: dict[str, str] = {}
        steps = self.program.steps[block.start : block.end]
        live = [block.live_out]
        for step in reversed(steps):
            live.append(live_before(step, live[-1]))
        self._live, self.position = live.pop(), block.start
        self._checkpoint()
        token, guard = no_wrap_guard.set(self._widen), None
        try:
            for self.position, step in enumerate(steps, block.start):
                self.pc, self.traits = constant(U64, self.position), Traits()
                if self.position in self.probed:
                    self._call_probe()
                guard = self.fetch(step.guard)
                if step.control:
                    self._live |= block.live_out
                    break
                self._emit_step(step, guard)
                if step.ends_run:
                    self.end_run(self.position, self.mask if guard is None else self.where(guard))
                self._live = live.pop()
        finally:
            no_wrap_guard.reset(token)
        self._write_back()
        return guard

    def _call_probe(self) -> None:
        """If it fires, the scheduler asks it again and stops."""
        self._checkpoint()
        place = self.position * layout.STEP.itemsize + offset_of(layout.STEP, "probe")
        probe = Value(U64, self.ir.load("i64", self.ir.load("ptr", self.pointer("machine", "steps")), place), Shape())
        self.leave_if(probe == 1, Status.PART_WAY)
        with self.when(probe != 0):
            function = self.ir.value(f"inttoptr {probe} to ptr")
            arguments = f"ptr %machine, ptr %warp, ptr %registers, i64 %lanes, {self.pc}, i64 0"
            fired = Value(U64, self.ir.value(f"call i64 {function}({arguments})"), Shape())
            self.leave_if(fired != 0, Status.PART_WAY)

    def _emit_step(self, step: Step, guard: Value | None) -> None:
        assert step.operation and step.handler
        self.handler_traits, self._widened = step.handler.traits, False
        if self._had_effects and (self.handler_traits.meets or self.handler_traits.waits):
            self._checkpoint()
        if guard is None:
            written = [(leaf.number, value) for leaf, value in self.evaluate(step.operation)]
        elif self.handler_traits.is_pure:
            written = [
                (leaf.number, self._merge(guard, value, leaf.number)) for leaf, value in self.evaluate(step.operation)
            ]
        else:
            for register in step.reads:
                self._register(register)
            results = {register: self.variable(self._register(register)) for register in step.writes}
            with self.when(guard):
                for leaf, value in self.evaluate(step.operation):
                    results[leaf.number].set(self._merge(guard, value, leaf.number).view(results[leaf.number].type))
            written = [(register, result.get()) for register, result in results.items()]
        self.values.update(written)
        self._dirty.update(register for register, _ in written)
        self._had_effects |= self.traits.changes_state
        if self._widened:
            self.speculated[self.position] = {register: value.shape for register, value in written if value.shape}

    def _merge(self, guard: Value, value: Value, register: int) -> Value:
        return select(guard, value, self._register(register).view(value.type))

    def number(self, leaf: Leaf) -> Value:
        return constant(leaf.type if leaf.type is PRED else leaf.type.unsigned, leaf.number)

    def read(self, leaf: Leaf) -> Value:
        return self._register(leaf.number)

    def _register(self, register: int) -> Value:
        if register not in self.values:
            self.values[register] = self._load_register(register)
        return self.values[register]

    def _load_register(self, register: int) -> Value:
        registers, shape = self.program.links.registers, self.shapes.get(register)
        type, offset = registers.types[register], registers.offsets[register]
        if shape is None:
            value = self.read_register(storage(type), offset)
            if (
                type.bits == 64
                and not self.program.blocks[self.program.steps[self.position].block].written >> register & 1
            ):
                self._spills[value.ref] = self.ir.at("%registers", offset)
            return value
        type = type if type is PRED else type.unsigned
        if shape.constant is not None:
            return Value(type, str(shape.constant), shape)
        if type is PRED:
            return (Value(U32, self.ir.load("i32", "%registers", offset), Shape()) & self.whole_mask) != 0
        lead = Value(
            type, self.ir.load(scalar_type(type), "%registers", (self._first_lane * type.bytes + offset).ref), Shape()
        )
        return Value(type, (lead - self.at_first_lane(shape.pattern, type)).ref, shape)

    @functools.cached_property
    def _first_lane(self) -> Value:
        with self.ir.in_entry():
            return Value(U64, self.ir.call("llvm.cttz.i64", "i64", ("i64", "%lanes"), ("i1", "1")), Shape())

    @functools.cached_property
    def shared_memory(self) -> tuple[Value, Value]:
        """Its size and its host address."""
        with self.ir.in_entry():
            return self.get("machine", "shared_bytes"), self.get("block", "shared")

    def at_first_lane(self, pattern: Pattern, type: Type) -> Value:
        lane = self._first_lane if self.mask is self.whole_mask else lanes.lowest_lane(self.mask)
        if all(offset == pattern[0] + index * (pattern[1] - pattern[0]) for index, offset in enumerate(pattern)):
            return lane.to(type) * (pattern[1] - pattern[0]) + pattern[0]
        return lanes.read_element(self.ir.table(scalar_type(type), pattern), type, lane)

    def spilled(self, addresses: Value) -> str:
        """Several accesses often share one vector of addresses."""
        pointer = self._spills.get(addresses.ref) or lanes.spill([addresses.to(U64)])
        if not (self._depth or self.loops):
            self._spills[addresses.ref] = pointer
        return pointer

    def _write_back(self) -> None:
        for register in sorted(self._dirty):
            if self.exact or self._live >> register & 1:
                offset = self.program.links.registers.offsets[register]
                self.write_register(self.values[register], offset, masked=bool(self.protected >> register & 1))
                self._dirty.remove(register)

    def _checkpoint(self) -> None:
        self._write_back()
        self._last = _Checkpoint(self.position, [self.get("machine", name) for name in self.counters])
        self._had_effects = False

    def return_to_scheduler(self, status: Status, pc: int) -> None:
        self.ir.do(f"ret i64 {status << STATUS_SHIFT | pc}")

    def leave(self, status: Status) -> None:
        if status == Status.FAULT:
            self.return_to_scheduler(status, self.position)
        elif self._last.label:
            self.ir.do(f"br label %{self._last.label}")
        else:
            self._last.label = self.ir.name("checkpoint")
            self.ir.do(f"br label %{self._last.label}")
            self.ir.start(self._last.label)
            for name, value in zip(self.counters, self._last.counters, strict=True):
                self.ir.store("i64", value.ref, self.pointer("machine", name))
            self.return_to_scheduler(Status.PART_WAY, self._last.pc)

    def _widen(self, value: Value, type: Type) -> Value:
        """Keep a value's pattern in a wider type, on the assumption that no active lane has wrapped around."""
        shape, narrow = value.shape, value.type
        assert shape
        extend = "sext" if narrow.is_signed else "zext"
        low, high = min(shape.pattern), max(shape.pattern)
        if (
            self._depth
            or self.loops
            or self.traits.changes_state
            or self.traits.accesses
            or high - low > narrow.maximum >> 1
        ):
            return cast(extend, value, type)
        if self._had_effects:
            self._checkpoint()
        self._widened = True
        lowest = Value(narrow, value.ref, Shape()) + low
        base = self.variable(lowest.to(type) - low, varying=False)
        zeros = min(shape.zeros, narrow.bits)
        with self.when(lowest > narrow.maximum - (high - low), likely=False):  # perhaps only inactive lanes wrap
            lead = Value(narrow, value.ref, Shape()) + self.at_first_lane(shape.pattern, narrow)
            base.set(lead.to(type) - self.at_first_lane(shape.pattern, type))
            assumed = Value(type, base.get().ref, Shape(shape.pattern))
            self.leave_if(self.any(assumed != cast(extend, value, type)), Status.PART_WAY)
        return Value(type, base.get().ref, Shape(affine.pattern_of(shape.pattern, type.bits), zeros))

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        self._depth += 1
        with super().when(condition, likely):
            yield
        self._depth -= 1

    def exchange(self, members: Value, missing: Value, values: tuple[Value, ...]) -> tuple[Value, tuple[Value, ...]]:
        self.leave_if(missing, Status.PART_WAY)
        return self.mask, values

    def note(self, detail: Value, flags: Value) -> None:
        if self.recording:
            super().note(detail, flags)

    def thread_index(self, axis: int) -> Value:
        shape = self.geometry.thread_shapes[axis]
        if shape is None:
            return super().thread_index(axis)
        if shape.constant is not None:
            return Value(U32, str(shape.constant), shape)
        table = self.ir.load("ptr", self.pointer("warp", "tid"))
        return Value(U32, self.ir.load("i32", table, axis * LANES * 4), shape)

    def block_size(self, axis: int) -> Value:
        return constant(U32, self.geometry.block[axis])

    def append(self, buffer: str, counter: str, record: np.dtype, **fields: Value | int) -> None:
        """Add a row to one of the recorder's buffers, in as few stores as its fields pack into."""
        count = self.get("machine", counter)
        row = self.ir.at(self.ir.load("ptr", self.pointer("machine", buffer)), (count * record.itemsize).ref)
        words = [constant(U64, 0) for _ in range(0, record.itemsize, 8)]
        for name, given in fields.items():
            word, byte = divmod(offset_of(record, name), 8)
            words[word] |= (given.to(U64) if isinstance(given, Value) else constant(U64, given)) << 8 * byte
        for index, packed in enumerate(words):
            part = packed.to(U64.resized(8 * min(8, record.itemsize - 8 * index)))
            self.ir.store(part.llvm_type, part.ref, row, 8 * index)
        self.ir.store("i64", (count + 1).ref, self.pointer("machine", counter))

    @functools.cached_property
    def _run_context(self) -> dict[str, Value]:
        with self.ir.in_entry():
            paths = self.get("warp", "path_count")
            top = self.ir.at(self.pointer("warp", "paths"), ((paths - 1) * layout.PATH.itemsize).ref)
            calls = Value(U64, self.ir.load("i64", top, offset_of(layout.PATH, "calls")), Shape())
            return {"warp": self.get("warp", "number"), "paths": paths, "calls": select(calls < 255, calls, 255)}

    def end_run(self, last: int, taken: Value) -> None:
        step = self.program.steps[last]
        length = last + 1 - step.run_first
        self.ir.store("i64", (self.get("machine", "clock") + length).ref, self.pointer("machine", "clock"))
        if not self.recording:
            return
        noted = {}
        if step.control == Control.NONE and self.handler_traits.meets:
            noted = {name: self.get("machine", name) for name in ("detail", "flags")}
            self.note(constant(U32, 0), constant(U32, 0))
        fields: dict[str, Value | int] = {"first": step.run_first, "mask": self.mask, "taken": taken, "length": length}
        self.append("runs", "run_count", RUN, **self._run_context, **fields, **noted)
