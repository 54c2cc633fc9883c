"""What a generator returns: plain data, which the window, the terminal and JSON all render."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from tracestudio.trace.findings import Finding


@dataclass
class Metric:
    value: int | float
    label: str
    unit: str = ""
    estimate: bool = False


@dataclass
class Table:
    title: str
    columns: dict[str, Any]  # a heading to a list or an array; a column called "line" links to the source


@dataclass
class Series:
    title: str
    x: NDArray[Any]
    y: dict[str, NDArray[Any]]  # a curve's name to its values
    x_label: str = ""
    y_label: str = ""
    style: str = "line"  # or "bar", "step" or "scatter"
    log_x: bool = False
    log_y: bool = False


@dataclass
class Heatmap:
    title: str
    values: NDArray[Any]  # rows by columns
    x_label: str = ""
    y_label: str = ""
    unit: str = ""


@dataclass
class PerInstruction:
    """One number per static instruction. It is summed by source line; with `per`, shown as the ratio of two sums."""

    label: str
    values: NDArray[Any]
    per: NDArray[Any] | None = None
    unit: str = ""


@dataclass
class Result:
    metrics: dict[str, Metric] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    heatmaps: list[Heatmap] = field(default_factory=list)
    per_instruction: dict[str, PerInstruction] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)  # data for a particular view; stored, not rendered
    options: dict[str, Any] = field(default_factory=dict)  # filled in by the host
    error: str = ""  # why the generator failed, in which case all else is empty
