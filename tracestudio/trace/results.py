"""What a generator returns: plain data, which the window, the terminal and JSON all render."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.errors import Error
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
    x: NDArray[Any]  # numbers, or a bar chart's labels
    y: dict[str, NDArray[Any]]  # a curve's name to its values; NaN leaves a gap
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


def check_result(result: Any, instructions: int | None) -> None:
    """Refuse what could not be stored or shown, and turn lists and NumPy scalars into the declared types."""
    if not isinstance(result, Result):
        raise Error(f"it must return a Result, not {type(result).__name__}")
    for key, metric in result.metrics.items():
        if not isinstance(metric, Metric) or not isinstance(metric.value, int | float | np.integer | np.floating):
            raise Error(f"the metric {key!r} must be a Metric that holds a number")
        if isinstance(metric.value, np.generic):
            metric.value = metric.value.item()
    for table in result.tables:
        if len({len(_plain(column, table.title)) for column in table.columns.values()}) > 1:
            raise Error(f"the columns of the table {table.title!r} differ in length")
    for series in result.series:
        series.x = _plain(series.x, series.title)
        series.y = {name: _plain(curve, series.title) for name, curve in series.y.items()}
        if any(curve.shape != series.x.shape for curve in series.y.values()):
            raise Error(f"each curve of the series {series.title!r} must be as long as its x")
    for heatmap in result.heatmaps:
        heatmap.values = _plain(heatmap.values, heatmap.title)
        if heatmap.values.ndim != 2:
            raise Error(f"the heatmap {heatmap.title!r} must have two dimensions")
    for key, column in result.per_instruction.items():
        column.values, column.per = _plain(column.values, key), None if column.per is None else _plain(column.per, key)
        if instructions is not None and any(
            each is not None and each.shape != (instructions,) for each in (column.values, column.per)
        ):
            raise Error(f"{key!r} must hold one value for each of the {instructions} instructions")
    if not all(isinstance(finding, Finding) for finding in result.findings):
        raise Error("each of its findings must be a Finding")
    result.arrays = {key: _plain(array, key) for key, array in result.arrays.items()}


def _plain(values: Any, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.hasobject:
        raise Error(f"{name!r} must hold only numbers or text")
    return array
