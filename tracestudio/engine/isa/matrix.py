"""Warp-level matrix products: mma, and wmma with its loads and stores."""

from typing import Any

from tracestudio.engine.codegen.lanes import per_lane
from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value, constant, pack, split
from tracestudio.engine.codegen.warp import Warp
from tracestudio.engine.definition import instruction, require
from tracestudio.engine.isa import fragments
from tracestudio.engine.isa.accumulation import Operand, Product, multiply
from tracestudio.engine.isa.fragments import Layout, dimensions, per_register, register_of, width_of
from tracestudio.engine.isa.groups import ROUNDINGS
from tracestudio.ptx.types import F16, F32, U32, Type

_BYTES, _NIBBLES, _EIGHT_BIT = ("u8", "s8"), ("u4", "s4"), ("e4m3", "e5m2")
_HALF_TILES = ("m16n16k16", "m32n8k16", "m8n32k16")
# The factors' types, the accumulator's types, and the shapes of mma, mma.sp and wmma.
_FAMILIES: tuple[tuple[tuple[str, ...], ...], ...] = (
    (("f16",), ("f16", "f32"), ("m8n8k4", "m16n8k8", "m16n8k16"), ("m16n8k16", "m16n8k32"), _HALF_TILES),
    (("bf16",), ("f32",), ("m16n8k8", "m16n8k16"), ("m16n8k16", "m16n8k32"), _HALF_TILES),
    (("tf32",), ("f32",), ("m16n8k4", "m16n8k8"), ("m16n8k8", "m16n8k16"), ("m16n16k8",)),
    (_EIGHT_BIT, ("f16", "f32"), ("m16n8k16", "m16n8k32"), ("m16n8k64",), ()),
    (("f64",), ("f64",), ("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"), (), ("m8n8k4",)),
    (_BYTES, ("s32",), ("m8n8k16", "m16n8k16", "m16n8k32"), ("m16n8k32", "m16n8k64"), _HALF_TILES),
    (_NIBBLES, ("s32",), ("m8n8k32", "m16n8k32", "m16n8k64"), ("m16n8k64", "m16n8k128"), ("m8n8k32",)),
    (("b1",), ("s32",), ("m8n8k128", "m16n8k128", "m16n8k256"), (), ("m8n8k128",)),
)
_DENSE, _SPARSE, _WMMA = range(2, 5)
_FACTORS = tuple(type for family in _FAMILIES for type in family[0])
_SUMS = ("f16", "f32", "f64", "s32")
_ORDERS = ("row", "col")
_SPACES = ("global", "shared", "shared::cta")
_CHOICES: dict[str, Any] = {
    "a_order": _ORDERS,
    "b_order": _ORDERS,
    "to": _SUMS,
    "left": _FACTORS,
    "right": _FACTORS,
    "addend": _SUMS,
    "logic": ("and", "xor"),
    "rounding": ROUNDINGS,
    "register": lambda to: register_of(to),
}
_MODES = "{.satfinite}{.logic}{.popc}{.rounding}"
_OPERANDS = "*d:register, *a:register, *b:register, *c:register"


def _shapes(kind: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys(shape for family in _FAMILIES for shape in family[kind]))


def _check(kind: int, shape: str, to: Type, left: Type | str, right: Type | str, addend: Type) -> None:
    family = next(family for family in _FAMILIES if str(left) in family[0])
    require(shape in family[kind], f".{shape} does not go with .{left}")
    require(str(right) in family[0] and {to.name, addend.name} <= {*family[1]}, "these types do not go together")


def _mode(left: Type | str, satfinite: bool, logic: str | None, popc: bool, rounding: str | None) -> str | None:
    require((left == "b1") == popc == bool(logic), ".b1 needs .and.popc or .xor.popc, and no other type takes them")
    require(not satfinite or str(left)[0] in "su", ".satfinite needs integers")
    require(not rounding or str(left) == "f64", f".{rounding} needs .f64")
    return "satfinite" if satfinite else logic or rounding


def _tile(shape: str, type: Type | str) -> tuple[int, int, int, int]:
    """m, n, k, and the elements in a register."""
    m, n, k = dimensions(shape)
    return (m, n, k // 32, 1) if type == "b1" else (m, n, k, per_register(type))


def _run(warp: Warp, product: Product, a: list[Value], b: list[Value], c: list[Value], *metadata: Value) -> list[Value]:
    for name, given, operand in zip("abc", (a, b, c), product[:3], strict=True):
        require(
            len(given) == operand.registers, f"{name} has {len(given)} registers where {operand.registers} are needed"
        )
    warp.meet()
    return multiply(Memory(warp), product=product, registers=[*a, *b, *c, *metadata])


_MMA = f"sync.aligned.{{shape}}.{{a_order}}.{{b_order}}{_MODES}.{{to}}.{{left}}.{{right}}.{{addend}} {_OPERANDS}"


@instruction(f"mma.{_MMA}", shape=_shapes(_DENSE), **_CHOICES)
@instruction(
    f"mma.{{sparse}}.{_MMA}, e:b32, #selector",
    sparse=("sp", "sp::ordered_metadata"),
    shape=_shapes(_SPARSE),
    **_CHOICES,
)
def mma(
    warp: Warp, a: list[Value], b: list[Value], c: list[Value], shape: str, a_order: str, b_order: str,
    to: Type, left: Type | str, right: Type | str, addend: Type,
    satfinite: bool, logic: str | None, popc: bool, rounding: str | None,
    e: Value | None = None, selector: int | None = None,
) -> list[Value]:  # fmt: skip
    _check(_DENSE if e is None else _SPARSE, shape, to, left, right, addend)
    mode, (m, n, k, run) = _mode(left, satfinite, logic, popc, rounding), _tile(shape, left)
    if left is F16 and shape == "m8n8k4":
        require((to, addend) != (F16, F32), "an .f32 addend needs an .f32 result")
        factors = fragments.quad_factor(a_order == "row"), fragments.quad_factor(b_order == "col")
        layouts, block = (*factors, fragments.quad_accumulator(addend), fragments.quad_accumulator(to)), 1
    else:
        require((a_order, b_order) == ("row", "col"), "this shape needs .row.col")
        require(to is addend, "the addend and the result need one type")
        factors = fragments.left_factor(m, k if e is None else k // 2, run), fragments.right_factor(n, k, run)
        layouts, block = (*factors, fragments.accumulator(m, n), fragments.accumulator(m, n)), 16
    operands = (Operand(str(type), layout) for type, layout in zip((left, right, addend, to), layouts, strict=True))
    return _run(warp, Product._make((*operands, mode, block, selector)), a, b, c, *([] if e is None else [e]))


def _fragment(matrix: str, shape: str, type: Type | str) -> Operand:
    m, n, k, run = _tile(shape, type)
    return Operand(str(type), fragments.wmma(matrix, m, n, k, run))


def _copies(matrix: str, operand: Operand) -> int:
    """f16 factors always take eight registers, and repeat their elements to fill them."""
    return 8 // operand.registers if matrix in "ab" and operand.type == "f16" else 1


_WMMA_HEAD = f"wmma.mma.sync{{.aligned}}.{{a_order}}.{{b_order}}.{{shape}}{_MODES}"


@instruction(f"{_WMMA_HEAD}.{{to}}.{{addend}} {_OPERANDS}", shape=_HALF_TILES, **_CHOICES)
@instruction(f"{_WMMA_HEAD}.{{to}}.{{left}}.{{right}}.{{addend}} {_OPERANDS}", shape=_shapes(_WMMA), **_CHOICES)
def wmma(
    warp: Warp, a: list[Value], b: list[Value], c: list[Value], shape: str, a_order: str, b_order: str,
    to: Type, addend: Type, satfinite: bool, logic: str | None, popc: bool, rounding: str | None,
    left: Type | str = F16, right: Type | str = F16,
) -> list[Value]:  # fmt: skip
    _check(_WMMA, shape, to, left, right, addend)
    require(left == right, "the factors need one type")
    require(width_of(left) >= 8 or (a_order, b_order) == ("row", "col"), f".{left} needs .row.col")
    operands = [_fragment(matrix, shape, type) for matrix, type in zip("abcd", (left, right, addend, to), strict=True)]
    mode, block = _mode(left, satfinite, logic, popc, rounding), 4 if str(left) == "tf32" else 16
    product = Product._make((*operands, mode, block, None))
    a, b = a[: len(a) // _copies("a", product.a)], b[: len(b) // _copies("b", product.b)]
    return _run(warp, product, a, b, c)


def _pieces(
    p: Address, stride: Value | None, matrix: str, order: str, shape: str, type: Type | str
) -> tuple[Operand, Type, list[Address]]:
    """A fragment, and the type and the addresses of the pieces in which it lies in memory."""
    types = (family[matrix in "cd"] for family in _FAMILIES if shape in family[_WMMA])
    require(any(str(type) in each for each in types), f"there is no matrix {matrix} of .{type} in .{shape}")
    operand, width = _fragment(matrix, shape, type), 32 if type == "b1" else width_of(type)
    along_rows = (order == "row") != (matrix == "b")
    require(along_rows or width_of(type) >= 8, f".{type} needs .row for a and .col for b")
    layout: Layout = operand.layout if along_rows else fragments.transposed(operand.layout)
    run = len(layout) // operand.registers
    if layout[run - 1][0] != (layout[0][0][0], layout[0][0][1] + run - 1):
        run = 1
    length = constant(U32, operand.extent[along_rows] * width) if stride is None else stride * width_of(type)
    pitch = length >> 3

    def address(places: tuple[tuple[int, int], ...]) -> Address:
        return p + (
            per_lane(U32, lambda lane: places[lane][0]) * pitch
            + per_lane(U32, lambda lane: places[lane][1] * width // 8)
        )

    return operand, U32.resized(run * width), [address(places) for places in layout[::run]]


_TRANSFER: dict[str, Any] = {
    "order": _ORDERS,
    "shape": _shapes(_WMMA),
    "space": _SPACES,
    "register": lambda type: register_of(type),
}
_PLACEMENT = "{matrix}.sync{.aligned}.{order}.{shape}{.space}.{type}"


@instruction(
    f"wmma.load.{_PLACEMENT} *d:register, [p], stride:u32?",
    matrix=("a", "b", "c"),
    type=(*_FACTORS, "f32", "s32"),
    **_TRANSFER,
)
def wmma_load(
    warp: Warp,
    memory: Memory,
    p: Address,
    stride: Value | None,
    matrix: str,
    order: str,
    shape: str,
    type: Type | str,
    register: Type,
) -> list[Value]:
    warp.meet()
    operand, piece, addresses = _pieces(p, stride, matrix, order, shape, type)
    pieces, count = [memory.load(address, piece)[0] for address in addresses], register.bits // piece.bits
    return [pack(pieces[index : index + count], register) for index in range(0, len(pieces), count)] * _copies(
        matrix, operand
    )


@instruction(f"wmma.store.{_PLACEMENT} [p], *r:register, stride:u32?", matrix=("d",), type=_SUMS, **_TRANSFER)
def wmma_store(
    warp: Warp, memory: Memory, p: Address, r: list[Value], stride: Value | None, order: str, shape: str, type: Type
) -> None:
    warp.meet()
    operand, piece, addresses = _pieces(p, stride, "d", order, shape, type)
    require(len(r) == operand.registers, f"it has {len(r)} registers where {operand.registers} are needed")
    for address, value in zip(addresses, (part for each in r for part in split(each, piece)), strict=True):
        memory.store(address, [value])
