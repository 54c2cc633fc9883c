"""Compare a launch with a baseline: its metrics, its source lines, and the first event that differs."""

import difflib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.api.first_difference import Difference, first_difference
from tracestudio.progress import Progress, silent
from tracestudio.trace.launch import Launch, unravel
from tracestudio.trace.results import Metric, PerInstruction
from tracestudio.trace.summary.lanes import active_lanes, source_lines
from tracestudio.trace.wording import counted

_EXACTLY_MATCHED_LINES = 3000


class Change(NamedTuple):
    """None stands for a value that one side does not have."""

    label: str
    baseline: float | None
    current: float | None
    unit: str = ""

    @property
    def differs(self) -> bool:
        return self.baseline != self.current and not math.isnan(self.difference)

    @property
    def difference(self) -> float:
        return (self.current or 0) - (self.baseline or 0)

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    @property
    def change_text(self) -> str:
        if not self.differs:
            return "same"
        if not self.baseline or self.current is None:
            return "gone" if self.current is None else "new"
        ratio = self.current / self.baseline
        return f"× {ratio:,.1f}" if ratio >= 2 else f"{100 * self.difference / abs(self.baseline):+.3g}%"


def change_columns(changes: list[Change]) -> dict[str, list[Any]]:
    """For a table."""
    return {
        "baseline": [each.baseline or 0 for each in changes],
        "now": [each.current or 0 for each in changes],
        "change": [each.change_text for each in changes],
    }


class LineChange(NamedTuple):
    file: str
    baseline_line: int | None
    line: int | None
    text: str
    instruction: int | None  # the line's first in the current launch
    change: Change

    @property
    def place(self) -> str:
        if self.line is None or self.baseline_line is None:
            return f"{self.file}:{self.line or self.baseline_line} ({'baseline' if self.line is None else 'new'})"
        return f"{self.file}:{self.line}" + (f" (was {self.baseline_line})" if self.line != self.baseline_line else "")


@dataclass
class Comparison:
    metrics: dict[str, Change]  # those that both launches have
    lines: dict[str, list[LineChange]]  # for each measure, the lines that differ, the largest change first
    first: Difference | None
    events_compared: bool  # False if a launch was not recorded
    verdict: str  # about the events, in words

    @property
    def differs(self) -> bool:
        return bool(self.first or any(self.lines.values()) or any(each.differs for each in self.metrics.values()))


def _metrics(launch: Launch) -> dict[str, Metric]:
    named = {key: metric for result in launch.results.values() for key, metric in result.metrics.items()}
    return {
        key: named.get(key) or Metric(value, key.replace("_", " ").capitalize())
        for key, value in launch.metrics.items()
    }


def _measures(launch: Launch, progress: Progress) -> dict[str, PerInstruction]:
    found = {key: each for result in launch.results.values() for key, each in result.per_instruction.items()}
    if "executions" in found or not len(launch.chunks) or launch.block_step > 1:
        return found
    size = len(launch.code.instructions) + 1
    steps = np.zeros((2, size))
    for index, chunk in enumerate(launch.chunks):
        progress("Counting instructions", index / len(launch.chunks))
        firsts = chunk.runs["first"]
        for row, weights in enumerate((None, active_lanes(chunk.runs))):
            steps[row] += np.bincount(firsts, weights, size) - np.bincount(firsts + chunk.runs["length"], weights, size)
    executions, lanes = steps.cumsum(axis=1)[:, :-1]
    return {
        "executions": PerInstruction("Executions", executions),
        "lane_efficiency": PerInstruction("Active lanes", lanes * (100 / 32), executions, "%"),
    } | found


class _Lines:
    def __init__(self, launch: Launch) -> None:
        code = launch.code
        lines, self.places = source_lines(code)
        texts = {
            file: (code.sources.get(file, "") if file else code.ptx).split("\n") for file in {file for file, _ in lines}
        }
        self.files = [PureWindowsPath(file or code.module).name for file, _ in lines]
        self.numbers = [line for _, line in lines]
        self.texts = [" ".join("".join(texts[file][max(line - 1, 0) : line]).split()) for file, line in lines]
        self.firsts = np.unique(self.places, return_index=True)[1].tolist()

    @property
    def keys(self) -> list[str]:
        return [text or str(number) for text, number in zip(self.texts, self.numbers, strict=True)]

    def values(self, measure: PerInstruction) -> list[float | None]:
        sums: NDArray[np.float64] = np.bincount(self.places, measure.values, len(self.numbers)).astype(float)
        if measure.per is not None:
            with np.errstate(all="ignore"):
                sums = sums / np.bincount(self.places, measure.per, len(self.numbers))
        return [round(value, 9) if math.isfinite(value) else None for value in sums.tolist()]


def _paired(old: list[str], new: list[str]) -> Iterator[tuple[int | None, int | None]]:
    """Lines pair up by their text, so that an edit above them does not count as a change."""
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=len(new) > _EXACTLY_MATCHED_LINES)
    for _, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if old_stop - old_start == new_stop - new_start:
            yield from zip(range(old_start, old_stop), range(new_start, new_stop), strict=True)
        else:
            yield from ((place, None) for place in range(old_start, old_stop))
            yield from ((None, place) for place in range(new_start, new_stop))


def _line_changes(baseline: Launch, current: Launch, progress: Progress) -> dict[str, list[LineChange]]:
    old, new, old_measures = _Lines(baseline), _Lines(current), _measures(baseline, progress)
    pairs, changes = list(_paired(old.keys, new.keys)), {}
    for key, measure in _measures(current, progress).items():
        if key not in old_measures:
            continue
        old_values, new_values, rows = old.values(old_measures[key]), new.values(measure), []
        for was, now in pairs:
            values = None if was is None else old_values[was], None if now is None else new_values[now]
            side, place = (new, now) if now is not None else (old, was or 0)
            if (change := Change(measure.label, *values, measure.unit)).difference:
                numbers = None if was is None else old.numbers[was], None if now is None else new.numbers[now]
                instruction = None if now is None else new.firsts[now]
                rows.append(LineChange(side.files[place], *numbers, side.texts[place], instruction, change))
        changes[measure.label] = sorted(rows, key=lambda row: -abs(row.change.difference))
    return changes


def _verdict(current: Launch, first: Difference | None, recorded: bool) -> str:
    if not first:
        return (
            "Every event is the same." if recorded else "The events were not recorded alike, so they are not compared."
        )
    where = ""
    if event := first.current:
        static, (block, warp) = (
            current.code.instructions[event.instruction],
            divmod(event.warp, current.warps_per_block),
        )
        file = PureWindowsPath(static.file or current.code.module).name
        where = f", at {file}:{static.line} in warp {warp} of block {unravel(block, current.grid)}"
    return (
        f"The first event that differs comes after {counted(first.position, 'warp instruction')}{where}: {first.cause}."
    )


def compare(baseline: Launch, current: Launch, progress: Progress = silent) -> Comparison:
    old = _metrics(baseline)
    metrics = {
        key: Change(metric.label + " (estimate)" * metric.estimate, old[key].value, metric.value, metric.unit)
        for key, metric in _metrics(current).items()
        if key in old
    }
    recorded = bool(len(baseline.chunks) and len(current.chunks)) and baseline.block_step == current.block_step
    first = first_difference(baseline, current, progress) if recorded else None
    return Comparison(
        metrics, _line_changes(baseline, current, progress), first, recorded, _verdict(current, first, recorded)
    )
