"""A Numba type for 32 words, one a lane. LLVM's own vectoriser turns loops over raw addresses into slow gathers.

`+`, `-`, `*` and `&` take two vectors, or a vector and a word. Comparisons give a mask.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from tracestudio.trace.columns import LANES

_WORD, _NARROW = ir.IntType(64), ir.IntType(32)
_WORDS, _NARROWS, _FLAGS = (ir.VectorType(each, LANES) for each in (_WORD, _NARROW, ir.IntType(1)))


class _Vector(types.Type):
    pass


_VECTOR = _Vector("lanes")
register_model(_Vector)(lambda manager, type: models.PrimitiveModel(manager, type, _WORDS))


def _primitive(result: Any, parameters: list[Any], emit: Callable[..., Any]) -> Any:
    """A word that is given for a vector goes to all lanes."""

    def typer(*given: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = []
            for value, type, wanted in zip(arguments, signature.args, parameters, strict=True):
                if type != _VECTOR:
                    value = context.cast(builder, value, type, types.int64)
                    if wanted == _VECTOR:
                        first = builder.insert_element(ir.Constant(_WORDS, None), value, _WORD(0))
                        value = _shuffle(builder, first, lambda lane: 0)
                values.append(value)
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.void else value

        return result(*given), generate

    typers = {
        1: lambda context, a: typer(a),
        2: lambda context, a, b: typer(a, b),
        3: lambda context, a, b, c: typer(a, b, c),
    }
    return intrinsic(typers[len(parameters)])


def _shuffle(builder: Any, vector: Any, source: Callable[[int], int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_NARROWS, [source(lane) for lane in range(LANES)]))


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, _NARROW), _WORD)


def _load(builder: Any, address: Any, type: Any) -> Any:
    return builder.load(builder.inttoptr(address, type.as_pointer()), align=1)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def _gatherer(lanes: int, words: int) -> Any:
    """`gather(to, base, offsets)` loads `words` of 32 bits for every so many `lanes`.

    It joins them in registers, since a wide load that follows narrow stores has to wait for them.
    """

    def emit(builder: Any, to: Any, base: Any, offsets: Any) -> None:
        values = ir.Constant(_NARROWS, None)
        for first in range(0, LANES, lanes):
            # An atomic load is not merged with its neighbours into a vector that must be taken apart again.
            place = builder.inttoptr(builder.add(offsets, _WORD(8 * first)), _WORD.as_pointer())
            address = builder.add(base, builder.load_atomic(place, "monotonic", 8))
            piece = _shuffle(builder, _load(builder, address, ir.VectorType(_NARROW, words)), lambda lane: lane % words)
            order = [lane + LANES * (first <= lane < first + lanes) for lane in range(LANES)]
            values = builder.shuffle_vector(values, piece, ir.Constant(_NARROWS, order))
        _store(builder, to, values)

    return _primitive(types.void, [types.int64] * 3, emit)


def _define(operation: Any, name: str) -> None:
    primitive = _primitive(_VECTOR, [_VECTOR] * 2, lambda builder, a, b: getattr(builder, name)(a, b))
    overload(operation, inline="always")(lambda a, b: (lambda a, b: primitive(a, b)) if a == _VECTOR else None)


for _operation, _name in ((operator.add, "add"), (operator.sub, "sub"), (operator.mul, "mul"), (operator.and_, "and_")):
    _define(_operation, _name)

_I = types.int64
read_lanes = _primitive(_VECTOR, [_I], lambda b, at: _load(b, at, _WORDS))
read_narrow = _primitive(_VECTOR, [_I], lambda b, at: b.sext(_load(b, at, _NARROWS), _WORDS))
write_lanes = _primitive(types.void, [_I, _VECTOR], _store)
write_narrow = _primitive(types.void, [_I, _VECTOR], lambda b, at, vector: _store(b, at, b.trunc(vector, _NARROWS)))
lane_steps = _primitive(_VECTOR, [_VECTOR], lambda b, step: b.mul(ir.Constant(_WORDS, list(range(LANES))), step))
differing = _primitive(_I, [_VECTOR] * 2, lambda b, x, y: _mask(b, b.icmp_unsigned("!=", x, y)))
above = _primitive(_I, [_VECTOR] * 2, lambda b, x, y: _mask(b, b.icmp_unsigned(">", x, y)))
ROW = 8
row_starts = _primitive(_VECTOR, [_VECTOR], lambda b, x: _shuffle(b, x, lambda lane: lane - lane % ROW))
gather_lanes, gather_rows, gather_row_starts = _gatherer(1, 1), _gatherer(ROW, ROW), _gatherer(ROW, 1)
