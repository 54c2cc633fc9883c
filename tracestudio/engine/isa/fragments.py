"""Which lane holds which element of a matrix.

A layout lists, for each element of a lane's fragment, that element's (row, column) in each of the 32 lanes. B is held
transposed throughout, so that both factors have k as their column.
"""

import re
from collections.abc import Callable

from tracestudio.ptx.types import F64, TYPES, U32, Type
from tracestudio.trace.columns import LANES

Layout = tuple[tuple[tuple[int, int], ...], ...]


def dimensions(shape: str) -> tuple[int, int, int]:
    m, n, k = map(int, re.findall(r"\d+", shape))
    return m, n, k


def width_of(type: Type | str) -> int:
    """The bits of an element. s4, u4 and b1 exist only in matrices."""
    return TYPES[str(type)].bits if str(type) in TYPES else int(str(type)[1:])


def register_of(type: Type | str) -> Type:
    return F64 if type is F64 else U32


def per_register(type: Type | str) -> int:
    return max(1, 32 // width_of(type))


def _layout(count: int, place: Callable[[int, int], tuple[int, int]]) -> Layout:
    return tuple(tuple(place(lane, element) for lane in range(LANES)) for element in range(count))


def _tiled(run: int, corners: list[tuple[int, int]]) -> Layout:
    """Tiles of eight rows. Four lanes share a row, and each holds `run` adjacent elements."""
    return _layout(
        run * len(corners),
        lambda lane, i: (corners[i // run][0] + lane // 4, corners[i // run][1] + lane % 4 * run + i % run),
    )


def left_factor(rows: int, depth: int, run: int) -> Layout:
    """A: blocks of 16 rows; within one, down before across."""
    tops = range(0, rows, 16)
    return _tiled(
        run, [(top + row, k) for top in tops for k in range(0, depth, 4 * run) for row in (0, 8) if row < rows]
    )


def right_factor(columns: int, depth: int, run: int) -> Layout:
    return _tiled(run, [(column, k) for column in range(0, columns, 8) for k in range(0, depth, 4 * run)])


def accumulator(rows: int, columns: int) -> Layout:
    return _tiled(2, [(row, column) for column in range(0, columns, 8) for row in range(0, rows, 8)])


def transposed(layout: Layout) -> Layout:
    return tuple(tuple((column, row) for row, column in element) for element in layout)


def wmma(matrix: str, m: int, n: int, k: int, run: int) -> Layout:
    """The manual calls these opaque; they are the H100's. m8n32 is m32n8 with the factors' roles exchanged."""
    if matrix in "cd":
        return transposed(accumulator(n, m)) if n == 32 else accumulator(m, n)
    return (left_factor if (matrix == "a") != (n == 32) else right_factor)(m if matrix == "a" else n, k, run)


def _quad_pair(lane: int) -> int:
    """m8n8k4 on f16 makes four products. They are taken as the diagonal blocks of one, and this is a lane's corner."""
    return lane // 4 % 4 * 8


def quad_factor(along_k: bool) -> Layout:
    def place(lane: int, i: int) -> tuple[int, int]:
        outer, k = (lane % 4, i) if along_k else (i, lane % 4)
        return _quad_pair(lane) + lane // 16 * 4 + outer, k

    return _layout(4, place)


def quad_accumulator(type: Type) -> Layout:
    def place(lane: int, i: int) -> tuple[int, int]:
        row, column = (lane % 4, i) if type.bits == 16 else (lane & 1 | i & 2, i & 5 | lane & 2)
        return _quad_pair(lane) + lane // 16 * 4 + row, _quad_pair(lane) + column

    return _layout(8, place)
