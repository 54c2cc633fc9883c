"""Lay strings out and compare them, for the terminal, the debugger and the window alike."""

import itertools
from collections.abc import Sequence


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def alike_at_start(*sequences: Sequence[str]) -> int:
    """How many letters, or lines, all begin with."""
    agreeing = (len(set(items)) == 1 for items in zip(*sequences, strict=False))
    return sum(itertools.takewhile(bool, agreeing))
