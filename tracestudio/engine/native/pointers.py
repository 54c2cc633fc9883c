"""Numba intrinsics for raw memory, bit counts and calls by address. All integers are signed and 64 bits wide."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tracestudio.engine import layout
from tracestudio.trace import columns

_WORD = ir.IntType(64)
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def native[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def _primitive(arity: int, emit: Callable[..., Any], result: Any = types.int64) -> Any:
    """An intrinsic of `arity` words. A record argument is passed as its address."""

    def typer(_context: Any, *given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            words = [
                builder.ptrtoint(value, _WORD)
                if isinstance(type, types.Record)
                else context.cast(builder, value, type, types.int64)
                for value, type in zip(arguments, signature.args, strict=True)
            ]
            value = emit(builder, *words)
            if isinstance(result, types.Record):
                return builder.inttoptr(value, context.get_value_type(result))
            return context.get_dummy_value() if result is types.void else value

        return result(*given), generate

    typers = {
        1: lambda context, a: typer(context, a),
        2: lambda context, a, b: typer(context, a, b),
        3: lambda context, a, b, c: typer(context, a, b, c),
        7: lambda context, a, b, c, d, e, f, g: typer(context, a, b, c, d, e, f, g),
    }
    return intrinsic(typers[arity])


def _table(dtype: np.dtype) -> Any:
    """`row(address, index)`: a record in an array at that address."""
    size = _WORD(dtype.itemsize)
    return _primitive(2, lambda b, address, index: b.add(address, b.mul(index, size)), numba.from_dtype(dtype))


def _reader(bits: int, signed: bool) -> Any:
    def emit(builder: Any, address: Any) -> Any:
        value = builder.load(builder.inttoptr(address, ir.IntType(bits).as_pointer()), align=1)
        return builder.sext(value, _WORD) if signed else builder.zext(value, _WORD)

    return _primitive(1, emit)


def _writer(bits: int) -> Any:
    def emit(builder: Any, address: Any, value: Any) -> None:
        type = ir.IntType(bits)
        builder.store(builder.trunc(value, type), builder.inttoptr(address, type.as_pointer()), align=1)

    return _primitive(2, emit, types.void)


def _bytes(name: str) -> Any:
    def emit(builder: Any, to: Any, source: Any, size: Any) -> None:
        byte = ir.IntType(8)
        to = builder.inttoptr(to, byte.as_pointer())
        source = builder.trunc(source, byte) if name == "memset" else builder.inttoptr(source, byte.as_pointer())
        overload = [to.type, _WORD] if name == "memset" else [to.type, source.type, _WORD]
        builder.call(builder.module.declare_intrinsic(f"llvm.{name}", overload), [to, source, size, ir.IntType(1)(0)])

    return _primitive(3, emit, types.void)


def _call(builder: Any, address: Any, *arguments: Any) -> Any:
    type = ir.FunctionType(_WORD, [_WORD] * len(arguments))
    return builder.call(builder.inttoptr(address, type.as_pointer()), arguments)


read64, read32, read_signed32 = _reader(64, False), _reader(32, False), _reader(32, True)
write64, write32 = _writer(64), _writer(32)
copy, fill = _bytes("memcpy"), _bytes("memset")
call = _primitive(7, _call)
word = _primitive(1, lambda b, value: value)
count_lanes = _primitive(1, lambda b, mask: b.ctpop(mask))
first_lane = _primitive(1, lambda b, mask: b.cttz(mask, ir.IntType(1)(1)))
below = _primitive(2, lambda b, value, limit: b.icmp_unsigned("<", value, limit), types.boolean)

machine_at, step_at, operand_at = _table(layout.MACHINE), _table(layout.STEP), _table(layout.OPERAND)
function_at, call_at, site_at = _table(layout.FUNCTION), _table(layout.CALL), _table(layout.SITE)
allocation_at, cluster_at, block_at = _table(layout.ALLOCATION), _table(layout.CLUSTER), _table(layout.BLOCK)
warp_at, run_at, access_at = _table(layout.WARP), _table(columns.RUN), _table(columns.ACCESS)
dump_at = _table(columns.REGISTER_VALUE)


def _member_table(owner: np.dtype, field: str) -> Any:
    """`row(record, index)`: a record in one of its array fields."""
    dtype, offset = owner[field].base, _WORD(owner.fields[field][1])  # type: ignore[index]
    size = _WORD(dtype.itemsize)
    return _primitive(
        2, lambda b, record, index: b.add(b.add(record, offset), b.mul(index, size)), numba.from_dtype(dtype)
    )


path_of, barrier_of = _member_table(layout.WARP, "paths"), _member_table(layout.BLOCK, "barriers")
fault_of = _member_table(layout.MACHINE, "faults")
