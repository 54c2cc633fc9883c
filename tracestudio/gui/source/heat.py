"""Sum the generators' numbers for each instruction by line."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QColor

from tracestudio.gui import formatting, theme
from tracestudio.plugins.models.classes import classify
from tracestudio.trace import wording
from tracestudio.trace.code import Code
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import PerInstruction

USUAL_COLUMNS = ("executions", "lane_efficiency", "excess_sectors", "bank_conflicts")
COSTS = ("executions", "excess_sectors", "bank_conflicts")  # each takes an SM about one turn
_WASTE = ("efficiency", "excess", "conflict", "divergent", "stall", "per_request")
PTX = ""  # in place of a file's name


@dataclass
class HeatColumn:
    label: str
    unit: str
    values: dict[int, float]  # by line
    heat: dict[int, float]  # from 0 to 1
    total: float | None  # None for a ratio
    is_waste: bool  # more heat is worse, not just more work

    @property
    def has_waste(self) -> bool:
        return self.is_waste and any(self.heat.values())

    def fill(self, line: int, colors: theme.Palette) -> QColor | None:
        heat = self.heat.get(line, 0)
        return color(heat, self.is_waste, colors) if heat > 0.005 else None

    def text(self, line: int) -> str:
        return formatting.short(self.values[line]) + "%" * (self.unit == "%")

    def describe(self, line: int) -> str:
        value = wording.with_unit(wording.number(self.values[line]), self.unit)
        share = f" ({self.values[line] / self.total:.1%} of the launch's)" if self.total else ""
        return f"{formatting.heading(self.label)}: {value}{share}"


def work_color(heat: float, colors: theme.Palette) -> QColor:
    """A quiet blue, so that only waste looks alarming."""
    low, high, share = QColor(colors.alternate).getRgbF(), QColor(colors.category(0)).getRgbF(), 0.06 + 0.4 * heat
    return QColor.fromRgbF(*(a + (b - a) * share for a, b in zip(low, high, strict=True)))  # type: ignore[call-overload]


def color(heat: float, is_waste: bool, colors: theme.Palette) -> QColor:
    return theme.map_color("heat", 0.66 * heat, colors.dark) if is_waste else work_color(heat, colors)


def measures(launch: Launch) -> dict[str, PerInstruction]:
    """All that the generators measured for each instruction, the usual columns first."""
    found: dict[str, PerInstruction] = {}
    for generator, result in launch.results.items():
        for key, measure in result.per_instruction.items():
            if len(measure.values) == len(launch.code.instructions):
                found[f"{generator}.{key}" if key in found else key] = measure
    return {key: found[key] for key in (*USUAL_COLUMNS, *found) if key in found}


def most_telling(launch: Launch, instructions: list[int]) -> int:
    """The one that wastes most memory traffic; else an access; else the one with the most idle lanes."""
    found = measures(launch)

    def rank(index: int) -> tuple[float, ...]:
        executions, lanes, *waste = (found[key].values[index] if key in found else 0 for key in USUAL_COLUMNS)
        static = launch.code.instructions[index]
        is_access = classify(static).endswith("memory") and "param" not in static.modifiers
        return sum(waste), executions > 0, is_access, round(100 * executions - lanes), executions

    return max(instructions, key=rank)


@functools.lru_cache(8)
def lines_in(code: Code, file: str) -> NDArray[np.int64]:
    """Each instruction's line in a file, or 0 if it comes from another."""
    if file == PTX:
        return np.array([each.ptx_line for each in code.instructions], np.int64)
    return np.array([each.line if each.file == file else 0 for each in code.instructions], np.int64)


def by_line(key: str, measure: PerInstruction, lines: NDArray[Any]) -> HeatColumn:
    """Lines at zero are left out, and so is line 0."""
    distinct, groups = np.unique(lines, return_inverse=True)
    sums = np.bincount(groups, np.nan_to_num(measure.values), len(distinct))
    divisors = np.ones_like(sums) if measure.per is None else np.bincount(groups, measure.per, len(distinct))
    kept = (distinct > 0) & ((sums if measure.per is None else divisors) != 0)
    values = sums[kept] / divisors[kept]
    if "efficiency" in key:
        heat = 1 - values / (100 if measure.unit == "%" else 1)
    else:
        heat = values / (values.max(initial=0) or 1)
    shown = distinct[kept].tolist()
    return HeatColumn(
        measure.label,
        measure.unit,
        dict(zip(shown, values.tolist(), strict=True)),
        dict(zip(shown, heat.tolist(), strict=True)),
        float(sums.sum()) if measure.per is None else None,
        any(word in key for word in _WASTE),
    )
