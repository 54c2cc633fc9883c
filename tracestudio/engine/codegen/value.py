"""The value layer: typed 32-lane values whose operators write LLVM IR.

A value is held as one scalar while all lanes agree, or differ by known constants, and as a vector otherwise.
Definitions never see the difference. No operation yields poison, whatever inactive lanes hold.
"""

import struct
from collections.abc import Callable
from contextvars import ContextVar

from tracestudio.engine.codegen import affine
from tracestudio.engine.codegen.affine import FLAT, Shape
from tracestudio.engine.codegen.builder import current
from tracestudio.ptx.types import F32, PRED, U32, Type
from tracestudio.trace.columns import LANES

# Fused code sets this. It is given a value and its widened form, and leaves the fused tier if a lane wraps around.
no_wrap_guard: ContextVar[Callable[[Value, Type], Value] | None] = ContextVar("no_wrap_guard", default=None)
_FOLD = {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__, "shl": int.__lshift__, **affine.BITWISE}
_FLOAT_COMPARE = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}


def scalar_type(type: Type) -> str:
    return ("float" if type.bits == 32 else "double") if type.is_float else f"i{type.bits}"


def vector_of(scalar: str, count: int = LANES) -> str:
    return f"<{count} x {scalar}>"


class Value:
    """`shape` is None for a vector. Otherwise `ref` is a scalar, to which each lane adds its part of the pattern."""

    __slots__ = ("loose_nan", "ref", "shape", "type")

    def __init__(self, type: Type, ref: str, shape: Shape | None = None, loose_nan: bool = False) -> None:
        self.type, self.ref, self.shape = type, ref, shape
        # An f32 result's NaN is the host's until its bits are looked at; then it becomes the GPU's 0x7fffffff.
        self.loose_nan = loose_nan

    @property
    def is_uniform(self) -> bool:
        return self.shape is not None and self.shape.pattern is FLAT

    @property
    def known(self) -> int | None:
        """An integer's value, if all lanes have it and it is known while compiling."""
        if self.shape is None or self.shape.pattern is not FLAT or self.shape.constant is None:
            return None
        return self.shape.constant if self.type.is_signed else self.shape.constant % (1 << self.type.bits)

    @property
    def llvm_type(self) -> str:
        return scalar_type(self.type) if self.shape else vector_of(scalar_type(self.type))

    def __str__(self) -> str:
        return f"{self.llvm_type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known while compiling; use select() or warp.when()")

    def vector(self) -> Value:
        if self.shape is None:
            return self
        ir, scalar = current(), scalar_type(self.type)
        type, ref = vector_of(scalar), f"splat ({scalar} {self.ref})"
        if self.ref[0] == "%":
            ref = ir.value(f"insertelement {type} poison, {self}, i64 0")
            ref = ir.value(f"shufflevector {type} {ref}, {type} poison, <{LANES} x i32> zeroinitializer")
        if self.shape.pattern is not FLAT:
            ref = ir.value(f"add {type} {ref}, <{', '.join(f'{scalar} {offset}' for offset in self.shape.pattern)}>")
        return Value(self.type, ref, None, self.loose_nan)

    def plain(self) -> Value:
        """The same value as a uniform scalar or a vector, without a pattern."""
        return self if self.is_uniform else self.vector()

    def like(self, other: Operand) -> Value:
        if not isinstance(other, Value):
            return constant(self.type, other)
        if other.type.bits != self.type.bits or other.type.is_float != self.type.is_float:
            raise TypeError(f"operands of types {self.type} and {other.type}")
        return other

    def settled(self) -> Value:
        if not self.loose_nan:
            return self
        raw = Value(self.type, self.ref, self.shape)
        return select(raw != raw, 0x7FFFFFFF, raw.view(U32)).view(F32)

    def view(self, type: Type) -> Value:
        """The same bits as another type."""
        if type.bits != self.type.bits:
            raise TypeError(f"cannot view {self.type} as {type}")
        if type.is_float == self.type.is_float:
            return Value(type, self.ref, self.shape, self.loose_nan)
        return cast("bitcast", self.settled(), type)

    def to(self, type: Type) -> Value:
        """Convert by value: integers wrap or extend by their own sign, and floats round to nearest.

        A float goes to an integer only through `cast`, after it has been clamped.
        """
        source = self.type
        if source.is_float:
            if not type.is_float:
                raise TypeError("clamp a float, then use cast('fptosi', ...)")
            return (
                self
                if type is source
                else cast("fpext" if type.bits > source.bits else "fptrunc", self.settled(), type)
            )
        if type.is_float:
            return cast("sitofp" if source.is_signed else "uitofp", self, type)
        if type.bits == source.bits:
            return self.view(type)
        if self.known is not None:
            return constant(type, self.known)
        operation = "trunc" if type.bits < source.bits else "sext" if source.is_signed else "zext"
        shape = self.shape
        if shape is None or PRED in (source, type):
            return cast(operation, self, type)
        if operation != "trunc" and not (affine.carries_nothing(shape) and max(shape.pattern) <= source.maximum):
            guard = no_wrap_guard.get()
            return guard(self, type) if guard else cast(operation, self, type)
        ref = current().value(f"{operation} {self} to {scalar_type(type)}")
        return Value(type, ref, Shape(affine.pattern_of(shape.pattern, type.bits), min(shape.zeros, type.bits)))

    def _arithmetic(self, operation: str, other: Operand) -> Value:
        a, b, type = self, self.like(other), self.type
        if type.is_float:
            a, b = together(a, b)
            ref = current().value(f"f{operation} {a}, {b.ref}")
            return Value(type, ref, a.shape and Shape(), type is F32)
        if a.known is not None and b.known is not None and operation in _FOLD:
            return constant(type, _FOLD[operation](a.known, b.known))
        shape = a.shape and b.shape and affine.combine(operation, a.shape, b.shape, type.bits)
        if shape is None:
            a, b = a.vector(), b.vector()
        return Value(type, current().value(f"{operation} {a}, {b.ref}"), shape)

    def _shift(self, operation: str, count: Operand) -> Value:
        """Counts past the width shift every bit out, as PTX has it."""
        bits = self.type.bits
        count = count if isinstance(count, Value) else constant(U32, count)
        count = count.view(count.type.unsigned)
        if count.known is not None:
            if count.known >= bits and operation != "ashr":
                return constant(self.type, 0)
            return self._arithmetic(operation, min(count.known, bits - 1))
        within = count < bits
        if operation == "ashr":
            return self._arithmetic(operation, select(within, count, bits - 1).to(self.type))
        return select(within, self._arithmetic(operation, count.to(self.type)), 0)

    def _divide(self, operation: str, other: Operand) -> Value:
        """Division by 0 and the signed MIN / -1 would trap on the host, so they divide by 1."""
        divisor = self.like(other)
        if divisor.known in (None, 0, -1):
            traps = divisor == 0
            if self.type.is_signed:
                traps |= (self == self.type.minimum) & (divisor == -1)
            divisor = select(traps, 1, divisor)
        return self._arithmetic(("s" if self.type.is_signed else "u") + operation, divisor)

    def _compare(self, relation: str, other: Operand) -> Value:
        a, b = together(self, self.like(other))
        if self.type.is_float:
            test = f"fcmp {_FLOAT_COMPARE[relation]}"
        else:
            test = f"icmp {'' if relation in ('eq', 'ne') else 's' if self.type.is_signed else 'u'}{relation}"
        return Value(PRED, current().value(f"{test} {a}, {b.ref}"), a.shape and Shape())

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: Operand) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self._arithmetic("div", other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self.like(other) / self

    def __floordiv__(self, other: Operand) -> Value:
        """Integer division, which truncates as C's does."""
        return self._divide("div", other)

    def __mod__(self, other: Operand) -> Value:
        return self._divide("rem", other)

    def __and__(self, other: Operand) -> Value:
        return self._arithmetic("and", other)

    def __or__(self, other: Operand) -> Value:
        return self._arithmetic("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self._arithmetic("xor", other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __lshift__(self, count: Operand) -> Value:
        return self._shift("shl", count)

    def __rshift__(self, count: Operand) -> Value:
        return self._shift("ashr" if self.type.is_signed else "lshr", count)

    def __invert__(self) -> Value:
        return self ^ -1 if self.type is PRED else -1 - self

    def __neg__(self) -> Value:
        if self.type.is_float:
            return Value(self.type, current().value(f"fneg {self}"), self.shape and Shape(), self.type is F32)
        return 0 - self

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._compare("eq", other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        """True for NaN, as in C."""
        return self._compare("ne", other)

    def __lt__(self, other: Operand) -> Value:
        return self._compare("lt", other)

    def __le__(self, other: Operand) -> Value:
        return self._compare("le", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare("gt", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare("ge", other)


Operand = Value | int | float


def constant(type: Type, number: int | float) -> Value:
    if type.is_float:
        exact = struct.unpack("f", struct.pack("f", number))[0] if type is F32 else number
        return Value(type, f"0x{struct.pack('>d', exact).hex()}", Shape())
    signed = affine.wrap(int(number), type.bits)
    return Value(type, str(signed), Shape(FLAT, affine.trailing_zeros(signed, type.bits), signed))


def together(*values: Value) -> list[Value]:
    """The values as scalars if all are uniform, else as vectors."""
    return list(values) if all(value.is_uniform for value in values) else [value.vector() for value in values]


def cast(operation: str, value: Value, type: Type) -> Value:
    """One of LLVM's conversion instructions."""
    value = value.plain()
    result = Value(type, "", value.shape and Shape())
    result.ref = current().value(f"{operation} {value} to {result.llvm_type}")
    return result


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """A plain number takes the other side's type."""
    model = if_true if isinstance(if_true, Value) else if_false
    if not isinstance(model, Value):
        raise TypeError("one side of select() must be a Value")
    a, b = model.like(if_true), model.like(if_false)
    if a.loose_nan != b.loose_nan:
        a, b = a.settled(), b.settled()
    shape = affine.meet(a.shape, b.shape) if condition.is_uniform else None
    if shape is None:
        a, b = a.vector(), b.vector()
    return Value(model.type, current().value(f"select {condition}, {a}, {b}"), shape, a.loose_nan or b.loose_nan)


def intrinsic(name: str, *operands: Value, flag: bool | None = None) -> Value:
    """An LLVM intrinsic whose operands and result have one type. `flag` is the i1 that abs, ctlz and cttz end with."""
    operands = tuple(together(*operands))
    first = operands[0]
    suffix = ("" if first.shape else f"v{LANES}") + f"{'f' if first.type.is_float else 'i'}{first.type.bits}"
    arguments = [(operand.llvm_type, operand.ref) for operand in operands]
    arguments += [] if flag is None else [("i1", str(int(flag)))]
    ref = current().call(f"llvm.{name}.{suffix}", first.llvm_type, *arguments)
    return Value(first.type, ref, first.shape and Shape(), first.type is F32)


def minimum(a: Value, b: Operand) -> Value:
    """Of integers."""
    return intrinsic("smin" if a.type.is_signed else "umin", a, a.like(b))


def maximum(a: Value, b: Operand) -> Value:
    """Of integers."""
    return intrinsic("smax" if a.type.is_signed else "umax", a, a.like(b))


def split(value: Value, part: Type) -> list[Value]:
    """A value's parts, the lowest first."""
    whole = value.view(value.type.unsigned)
    return [(whole >> shift).to(part.unsigned).view(part) for shift in range(0, value.type.bits, part.bits)]


def pack(parts: list[Value], type: Type) -> Value:
    """The inverse of `split`."""
    whole = constant(type.unsigned, 0)
    for index, part in enumerate(parts):
        whole |= part.view(part.type.unsigned).to(type.unsigned) << index * part.type.bits
    return whole.view(type)
