"""Operations across the lanes of a warp."""

from collections.abc import Callable, Iterable, Sequence

from tracestudio.engine.codegen import affine
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.builder import current
from tracestudio.engine.codegen.value import Value, constant, intrinsic, scalar_type, select, vector_of
from tracestudio.ptx.types import PRED, U32, U64, Type
from tracestudio.trace.columns import FULL_MASK, LANES


def per_lane(type: Type, number: Callable[[int], int]) -> Value:
    """An integer that is a known function of the lane."""
    return Value(type, "0", Shape(affine.pattern_of(map(number, range(LANES)), type.bits), type.bits))


def ballot(predicate: Value) -> Value:
    """A predicate as a mask. Inactive lanes have arbitrary bits."""
    if predicate.is_uniform:
        return select(predicate, constant(U32, FULL_MASK), 0)
    return Value(U32, current().value(f"bitcast {predicate} to i32"), Shape())


def lanes_of(mask: Value) -> Value:
    """A uniform mask as a predicate."""
    return Value(PRED, current().value(f"bitcast i32 {mask.ref} to {vector_of('i1')}"))


def lowest_lane(mask: Value) -> Value:
    """32 for an empty mask."""
    return intrinsic("cttz", mask, flag=False)


def indices(numbers: Iterable[int | None]) -> str:
    """A shufflevector mask."""
    items = [f"i32 {'poison' if number is None else number}" for number in numbers]
    return f"<{len(items)} x i32> <{', '.join(items)}>"


def permute(value: Value, source: Callable[[int], int]) -> Value:
    """Give each lane the value of the lane `source(lane)`."""
    if value.is_uniform:
        return value
    value = value.vector()
    ref = current().value(f"shufflevector {value}, {value.llvm_type} poison, {indices(map(source, range(LANES)))}")
    return Value(value.type, ref, None, value.loose_nan)


def spill(values: Sequence[Value]) -> str:
    """Write values of one type to stack space, 32 lanes of each after another, and return its address."""
    ir, size = current(), values[0].type.bytes * LANES
    pointer = ir.scratch(size * len(values))
    for index, value in enumerate(values):
        vector = value.settled().vector()
        ir.store(vector.llvm_type, vector.ref, pointer, index * size)
    return pointer


def read_element(pointer: str, type: Type, index: Value) -> Value:
    """Read element `index` of an array, which the caller has kept within it for every lane."""
    ir, scalar, index = current(), scalar_type(type), index.plain()
    if index.is_uniform:
        return Value(type, ir.load(scalar, pointer, (index.to(U64) * type.bytes).ref), Shape())
    pointers, vector = (
        ir.value(f"getelementptr {scalar}, ptr {pointer}, {index.view(index.type.signed)}"),
        vector_of(scalar),
    )
    name = f"llvm.masked.gather.v{LANES}{'f' if type.is_float else 'i'}{type.bits}.v{LANES}p0"
    arguments = (vector_of("ptr"), pointers), ("i32", "1"), (vector_of("i1"), "splat (i1 true)"), (vector, "poison")
    return Value(type, ir.call(name, vector, *arguments))


def shuffle(value: Value, source: Value) -> Value:
    """Give each lane the value of the lane `source`, modulo 32."""
    return value if value.is_uniform else read_element(spill([value]), value.type, source.to(U32) & LANES - 1)


def look_up(type: Type, table: Sequence[int], index: Value) -> Value:
    """Read a table of integer constants. An index past its end reads the last entry."""
    index = index.to(U32)
    pointer = current().table(scalar_type(type), tuple(affine.wrap(item, type.bits) for item in table))
    return read_element(pointer, type, select(index < len(table), index, len(table) - 1))


def reduce(operation: str, value: Value) -> Value:
    """Fold an integer's 32 lanes with add, and, or, xor, smin, smax, umin or umax."""
    value, scalar = value.vector(), scalar_type(value.type)
    name = f"llvm.vector.reduce.{operation}.v{LANES}{scalar}"
    return Value(value.type, current().call(name, scalar, (value.llvm_type, value.ref)), Shape())
