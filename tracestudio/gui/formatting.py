"""Numbers and names as the window writes them."""

from __future__ import annotations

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
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def short(value: float) -> str:
    """In about five characters."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995 and abs(value) >= 10_000:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def with_unit(text: str, unit: str) -> str:
    return f"{text}{unit}" if unit in ("%", "×", "") else f"{text} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('ch', 's')) else 's'}"


def shape(sizes: Sequence[int]) -> str:
    """Without the trailing ones."""
    last = max((index for index, size in enumerate(sizes) if size != 1), default=0)
    return " × ".join(map(str, sizes[: last + 1]))


def heading(name: str) -> str:
    return name[:1].upper() + name[1:]
