"""Small helpers for turning counts into results."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.trace.code import Code
from tracestudio.trace.results import Table


def ratio(part: Any, whole: Any, scale: float = 1.0) -> Any:
    """`scale * part / whole` for numbers or arrays, and 0 where `whole` is 0."""
    if np.ndim(whole) == 0:
        return scale * part / whole if whole else 0.0 * part
    return scale * part / np.where(whole == 0, np.inf, whole)


def percent(part: Any, whole: Any) -> Any:
    return ratio(part, whole, 100.0)


def totals(keys: NDArray[Any], weights: NDArray[Any] | None, size: int) -> NDArray[np.int64]:
    """The sum of `weights`, or else the count, for each key below `size`."""
    return np.bincount(keys, weights, size).astype(np.int64)


def instruction_table(title: str, code: Code, rows: NDArray[np.intp], columns: dict[str, NDArray[Any]]) -> Table:
    """The chosen rows of columns that have a value for each static instruction."""
    named = {"line": code.lines[rows], "instruction": rows, "PTX": [code.instructions[row].text for row in rows]}
    return Table(title, named | {heading: column[rows] for heading, column in columns.items()})


def block_starts(code: Code) -> NDArray[np.intp]:
    """The first instruction of each basic block."""
    return np.flatnonzero(np.diff(code.blocks, prepend=-1))
