"""The first tier: one native handler for each instruction form, which reads its operands' places from a table."""

from collections.abc import Hashable
from typing import NamedTuple

from tracestudio import loader
from tracestudio.engine.binding import Bound, BoundAddress, Leaf, Operation
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.builder import Builder
from tracestudio.engine.codegen.memory import Memory
from tracestudio.engine.codegen.operations import Emitter, storage
from tracestudio.engine.codegen.value import Value, select
from tracestudio.engine.codegen.warp import PARAMETERS, Traits
from tracestudio.engine.layout import Status
from tracestudio.ptx.types import PRED, U64


class Handler(NamedTuple):
    address: int
    traits: Traits


class _HandlerEmitter(Emitter):
    def __init__(self, ir: Builder, operation: Operation, address_bits: int) -> None:
        super().__init__(ir, address_bits)
        self.memory = Memory(self)
        table = ir.value("inttoptr i64 %extra to ptr")
        self.numbers = {id(leaf): ir.load("i64", table, 8 * index) for index, leaf in enumerate(operation.leaves())}

    def leave(self, status: Status) -> None:
        self.ir.do(f"ret i64 {status}")

    def number(self, leaf: Leaf) -> Value:
        return Value(U64, self.numbers[id(leaf)], Shape()).to(leaf.type if leaf.type is PRED else leaf.type.unsigned)

    def read(self, leaf: Leaf) -> Value:
        return self.read_register(storage(leaf.stored), self.numbers[id(leaf)])

    def exchange(self, members: Value, missing: Value, values: tuple[Value, ...]) -> tuple[Value, tuple[Value, ...]]:
        for slot, value in enumerate(values):
            self.set_lanes("exchange", value, slot)
        waits = missing & (self.get("warp", "released") == 0)
        self.leave_if(waits, Status.MEET, lambda: self.set_lanes("members", members))
        present = select(missing, self.first(members) & self.alive | self.mask, self.mask)
        return present, tuple(self.get_lanes("exchange", value.type, slot) for slot, value in enumerate(values))


def _form(bound: Bound) -> Hashable:
    if isinstance(bound, Leaf):
        return bound.kind, bound.type, bound.stored, bound.name, bound.sign, bound.offset
    if isinstance(bound, BoundAddress):
        return bound.space, _form(bound.base), bound.recorded, bound.kernel_parameter
    return tuple(map(_form, bound)) if isinstance(bound, list) else bound


_handlers: dict[Hashable, Handler] = {}


def handler_for(operation: Operation, address_bits: int) -> Handler:
    operands = [*operation.sources.values(), *operation.destinations.values()]
    form = id(operation.modifiers), address_bits, _form(operands)  # `candidates` keeps one dict for each mnemonic
    if form not in _handlers:
        with Builder().active() as ir:
            emitter = _HandlerEmitter(ir, operation, address_bits)
            for leaf, value in emitter.evaluate(operation):
                emitter.write_register(value, emitter.numbers[id(leaf)])
            emitter.leave(Status.OK)
        _handlers[form] = Handler(loader.load_ir(ir.function("handler", PARAMETERS), "handler"), emitter.traits)
    return _handlers[form]
