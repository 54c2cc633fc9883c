"""D = A * B + C, with the arithmetic of the H100's tensor cores."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tracestudio.engine.codegen.lanes import per_lane, permute, read_element
from tracestudio.engine.codegen.memory import Memory
from tracestudio.engine.codegen.value import Value, cast, constant, intrinsic, maximum, pack, select, split
from tracestudio.engine.isa import half
from tracestudio.engine.isa.bits import LOGIC
from tracestudio.engine.isa.formats import FORMATS, decode, encode
from tracestudio.engine.isa.fragments import Layout, per_register, width_of
from tracestudio.engine.isa.rounding import bits, fused, is_finite, loose, magnitude, multiply_add, narrow, raw
from tracestudio.engine.isa.subroutines import fold, read_row, scatter, subroutine
from tracestudio.ptx.types import F16, F32, F64, S32, S64, TYPES, U32, Type
from tracestudio.trace.columns import LANES

_KEPT_BITS = 25  # below the point of the largest term
_LOWEST_EXPONENT = -133
_NO_EXPONENT = -1000  # of zero
Factors = Callable[[Value], tuple[list[Value], list[Value]]]  # the parts of A's and B's elements, for one k


class Operand(NamedTuple):
    type: str
    layout: Layout

    @property
    def registers(self) -> int:
        return len(self.layout) // (1 if self.type == "b1" else per_register(self.type))

    @property
    def extent(self) -> tuple[int, int]:
        rows, columns = zip(*(place for element in self.layout for place in element), strict=True)
        return max(rows) + 1, max(columns) + 1


class Product(NamedTuple):
    """32 single bits count as one element. A sparse A is laid out as the dense matrix of its stored elements."""

    a: Operand
    b: Operand
    c: Operand
    d: Operand
    mode: str | None = None  # satfinite, and, xor, or an f64 rounding
    block: int = 16  # floating-point products that are added at once; 1 where FMAs stand in for the tensor cores
    selector: int | None = None  # of a sparse product


def _elements(operand: Operand, registers: list[Value]) -> list[Value]:
    width = width_of(operand.type)
    if operand.type == "b1":
        return registers
    if operand.type[0] in "su":
        words = [each.view(S32 if operand.type[0] == "s" else U32) for each in registers]
        return [(each << shift >> 32 - width).view(S32) for each in words for shift in range(32 - width, -1, -width)]
    type = TYPES[operand.type]
    return [part for each in registers for part in (split(each, type) if width < 32 else [each.view(type)])]


def _unnormalised(a: Value, format: str) -> list[Value]:
    """An f32 as a fraction below 2 and an exponent, which for subnormals is the format's lowest."""
    stored = (bits(a) >> 23 & 0xFF).view(S32)
    exponent = maximum(stored - 127, 1 - FORMATS[format].bias)
    fraction = select(is_finite(a), raw(a * _power(-(exponent >> 1)) * _power((exponent >> 1) - exponent)), raw(a))
    return [fraction, select(a == 0, _NO_EXPONENT, exponent)]


def _power(exponent: Value) -> Value:
    return (maximum(exponent + 127, 0) << 23).view(F32)


def _add_block(steps: range, factors: Factors, c: Value, to: Type) -> Value:
    """Align exact products and `c` to the largest exponent, cut off their low bits, add them, and round once."""

    def survey(k: Value, top: Value, special: Value) -> tuple[Value, Value]:
        (a, a_exponent), (b, b_exponent) = factors(k)
        return maximum(top, a_exponent + b_exponent), raw(special + a * b)

    def aligned(fraction: Value, exponent: Value) -> Value:
        return cast("fptosi", fraction * _power(exponent + shift), S32)

    def add(k: Value, total: Value) -> list[Value]:
        (a, a_exponent), (b, b_exponent) = factors(k)
        return [total + aligned(a * b, a_exponent + b_exponent)]

    fraction, exponent = _unnormalised(decode(c), c.type.name)
    top, special = fold(steps, survey, maximum(exponent, _LOWEST_EXPONENT), fraction)
    shift = _KEPT_BITS - top
    (total,) = fold(steps, add, constant(S32, 0))
    exact = (total.to(F64) + aligned(fraction, exponent).to(F64)) * (1023 - shift.to(S64) << 52).view(F64)
    exact = select(is_finite(special), exact, special.to(F64))  # which also drops all that infinities spoiled
    if to is F16:
        rounded = encode(exact, F16)
        return select(rounded == 0x8000, 0, rounded)
    return loose(select(magnitude(exact) < 2.0**128, raw(narrow(exact, "rz")), (exact * math.inf).to(F32)))


def _chain(depth: int, factors: Factors, start: Value, add_product: Callable[[Value, Value, Value], Value]) -> Value:
    def step(k: Value, total: Value) -> list[Value]:
        (a,), (b,) = factors(k)
        return [add_product(a, b, total)]

    return fold(range(depth), step, start)[0]


def _byte_pairs(factors: Factors, first: int) -> Factors:
    return lambda k: factors((k & ~1) * 2 + first + (k & 1))


def _floating(product: Product, depth: int, factors: Factors, c: Value) -> Value:
    to = TYPES[product.d.type]
    if product.block == 1:
        total = _chain(depth, factors, constant(F32, -0.0), fused) + decode(c)
    elif width_of(product.a.type) == 8:
        # Two f16 products, each of two bytes out of every four, to which C is added last.
        total = constant(to, 0)
        for first in (0, 2):
            total = _add_block(range(depth // 2), _byte_pairs(factors, first), total, to)
        return half.arithmetic(total, c, "add") if to is F16 else total + decode(c)
    else:
        total = c if to is F16 else decode(c)
        for start in range(0, depth, product.block):
            total = _add_block(range(start, min(depth, start + product.block)), factors, total, total.type)
    return encode(total, F16) if to is F16 and total.type is F32 else total


def _dot(product: Product, depth: int, factors: Factors, c: Value) -> Value:
    def add_integer(a: Value, b: Value, total: Value) -> Value:
        return total + (intrinsic("ctpop", LOGIC[product.mode](a, b)) if product.mode in LOGIC else a * b)

    if c.type is F64:
        return _chain(depth, factors, c, lambda a, b, total: multiply_add(a, b, total, product.mode))
    if c.type is not S32:
        return _floating(product, depth, factors, c)
    total = _chain(depth, factors, constant(S32, 0), add_integer)
    return intrinsic("sadd.sat", total, c) if product.mode == "satfinite" else total + c


def _sparse_columns(product: Product, metadata: Value) -> list[Value]:
    """For each stored element of A, its column in the full matrix."""
    width, stored = width_of(product.a.type), product.a.extent[1]
    unit = 2 if width == 4 else 1  # elements that one index places
    index_bits = 4 if width == 32 else 2
    lanes = stored // unit * index_bits // 16  # how many of a group's four hold metadata
    if not 0 <= (selector := product.selector or 0) < 4 // lanes:
        raise ValueError(f"the sparsity selector must be below {4 // lanes}")

    def source(row: int, column: int) -> tuple[int, int]:
        """The lane and the bit at which an element's index stands."""
        bit, first = column // unit * index_bits, row % 8 * 4 + selector * lanes
        if width >= 16:
            return first + bit // 16, row // 8 * 16 + bit % 16
        return first + bit // 32 * 2 + row // 8, bit % 32

    def column_of(places: tuple[tuple[int, int], ...]) -> Value:
        word = permute(metadata, lambda lane: source(*places[lane])[0])
        index = word >> per_lane(U32, lambda lane: source(*places[lane])[1]) & 3
        if width == 32:
            return (index >> 1) + per_lane(U32, lambda lane: places[lane][1] * 2)
        return index * unit + per_lane(
            U32, lambda lane: places[lane][1] // (2 * unit) * 4 * unit + places[lane][1] % unit
        )

    return [column_of(places) for places in product.a.layout]


class _Planes:
    """A matrix in stack space, column after column; one array for each part of its elements."""

    def __init__(self, operand: Operand, elements: list[list[Value]]) -> None:
        self.rows = operand.extent[0]
        places = [column * self.rows + row for element in operand.layout for row, column in element]
        self.arrays = [(scatter(part, places), part[0].type) for part in zip(*elements, strict=True)]

    def column(self, k: Value, rows: list[int]) -> list[Value]:
        if not k.is_uniform:
            return self.gather(k * self.rows + per_lane(U32, rows.__getitem__))
        return [permute(read_row(pointer, type, k * self.rows), rows.__getitem__) for pointer, type in self.arrays]

    def gather(self, index: Value) -> list[Value]:
        return [read_element(pointer, type, index) for pointer, type in self.arrays]


@subroutine
def multiply(memory: Memory, product: Product, registers: list[Value]) -> list[Value]:
    """D's registers from those of A, B and C, and a sparse product's metadata."""
    rest = iter(registers)
    a, b, c = (_elements(each, [next(rest) for _ in range(each.registers)]) for each in product[:3])

    def parts(element: Value) -> list[Value]:
        if element.type.kind != "x":
            return [element]
        format = "f16" if element.type.bits == 8 else element.type.name
        return [decode(element)] if product.block == 1 else _unnormalised(decode(element), format)

    left, right = (_Planes(operand, list(map(parts, each))) for operand, each in ((product.a, a), (product.b, b)))
    sparse = None
    if product.selector is not None:
        sparse = _Planes(product.a, [[column] for column in _sparse_columns(product, next(rest))])
    if product.c.layout != product.d.layout:
        wanted = [place for element in product.d.layout for place in element]
        moved = scatter(c, [wanted.index(place) for element in product.c.layout for place in element])
        c = [read_row(moved, c[0].type, LANES * index) for index in range(len(c))]

    def element(places: tuple[tuple[int, int], ...], addend: Value) -> Value:
        rows, columns = map(list, zip(*places, strict=True))

        def factors(k: Value) -> tuple[list[Value], list[Value]]:
            return left.column(k, rows), right.column(sparse.column(k, rows)[0] if sparse else k, columns)

        return _dot(product, product.a.extent[1], factors, addend)

    d = [element(places, addend) for places, addend in zip(product.d.layout, c, strict=True)]
    return [pack(d[index : index + 2], U32) for index in range(0, len(d), 2)] if product.d.type == "f16" else d
