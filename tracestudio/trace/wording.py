"""Numbers, counts and sizes as people read them, in the window and in the terminal."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def number(value: Any) -> str:
    """In full, with thousands separators. Anything but a number is left as it is."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 1000 <= math.fabs(value) < 1e15 else f"{value:.4g}"


def with_unit(text: str, unit: str) -> str:
    return f"{text}{unit}" if unit in ("%", "×", "") else f"{text} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('ch', 's')) else 's'}"


def shape(sizes: Sequence[int]) -> str:
    """Without the trailing ones."""
    last = max((index for index, size in enumerate(sizes) if size != 1), default=0)
    return " × ".join(map(str, sizes[: last + 1]))


def size_text(size: float) -> str:
    if size < 1000:
        return counted(round(size), "byte")
    unit = next(((name, scale) for name, scale in (("kB", 1e3), ("MB", 1e6)) if size < 999.95 * scale), ("GB", 1e9))
    return f"{size / unit[1]:,.1f} {unit[0]}"
