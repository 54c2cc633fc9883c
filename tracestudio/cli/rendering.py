"""A trace's results as text for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from tracestudio.cli.terminal import printable
from tracestudio.cuda.demangle import short_name
from tracestudio.trace.code import Code
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Launch, Recording
from tracestudio.trace.results import Result
from tracestudio.trace.wording import counted, number, shape, size_text, with_unit

_LAUNCHES_IN_DETAIL = 3
_MOST_ROWS = 12
_MOST_FINDINGS = 20
_WIDEST_CELL = 60
_SEVERITIES = {"error": 0, "warning": 1}
_SHADES = " ▁▂▃▄▅▆▇█"
_CURVE_WIDTH = 48


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" if line else "" for line in lines)


def column_table(columns: dict[str, Any], most: int = _MOST_ROWS) -> Iterator[str]:
    shown = []
    for heading, values in columns.items():
        texts = [number(value) for value in values[:most]]
        cells = [heading, *(text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…" for text in texts)]
        justify = str.ljust if any(isinstance(value, str) for value in values[:most]) else str.rjust
        shown.append([justify(cell, max(map(len, cells))) for cell in cells])
    yield from ("  ".join(row).rstrip() for row in zip(*shown, strict=False))
    if (rest := max(map(len, columns.values()), default=0) - most) > 0:
        yield f"and {rest:,} more"


def _curve(values: Any) -> str:
    """The highest value of each stretch, as a bar."""
    values = np.nan_to_num(np.asarray(values, float), posinf=0, neginf=0)
    peaks = np.array([part.max() for part in np.array_split(values, min(len(values), _CURVE_WIDTH))])
    heights = np.ceil(8 * peaks.clip(0) / max(peaks.max(), 1e-300)).astype(int)
    return "".join(_SHADES[height] for height in heights) + f"  up to {number(peaks.max())}"


def _by_line(result: Result, code: Code) -> Iterator[str]:
    places = sorted({(each.file or code.module, each.line) for each in code.instructions})
    index = {place: row for row, place in enumerate(places)}
    rows = [index[each.file or code.module, each.line] for each in code.instructions]
    sums, weights = {}, []
    for column in result.per_instruction.values():
        weights.append(totals := np.bincount(rows, column.values, len(places)))
        with np.errstate(all="ignore"):
            label = f"{column.label} ({column.unit})" if column.unit else column.label
            sums[label] = totals if column.per is None else totals / np.bincount(rows, column.per, len(places))
    order = [row for row in np.argsort(-weights[0], kind="stable") if any(each[row] for each in weights)]
    names = [f"{PurePath(places[row][0]).name}:{places[row][1]}" for row in order]
    yield from column_table({"line": names} | {label: values[order] for label, values in sums.items()}) if order else ()


def _details(result: Result, code: Code | None) -> Iterator[str]:
    sections = [(table.title, list(column_table(table.columns))) for table in result.tables]
    for series in result.series:
        width = max(map(len, series.y), default=0)
        curves = [f"{name:{width}}  {_curve(y)}" for name, y in series.y.items() if len(y) and y.dtype.kind in "biuf"]
        labelled = series.x.dtype.kind == "U"
        columns: dict[str, Any] = {series.x_label: series.x, **series.y}
        sections.append((series.title, list(column_table(columns)) if labelled else curves))
    for heatmap in result.heatmaps:
        if heatmap.values.size and heatmap.values.dtype.kind in "biuf":
            sections.append((f"{heatmap.title}, highest of each column", [_curve(np.fmax.reduce(heatmap.values))]))
    if code and result.per_instruction:
        sections.append(("By source line", list(_by_line(result, code))))
    for title, lines in sections:
        yield from ("", title, *_indented(lines)) if lines else ()


def _results(results: dict[str, Result], code: Code | None, full: bool) -> Iterator[str]:
    for name, result in results.items():
        metrics = [each for each in result.metrics.values() if full or each.value] or [*result.metrics.values()]
        width = max((len(metric.label) for metric in metrics), default=0)
        lines = [result.error] * bool(result.error) + [
            f"{metric.label:{width}}  {with_unit(number(metric.value), metric.unit)}{' (estimate)' * metric.estimate}"
            for metric in metrics
        ]
        # A plugin that has only tables would otherwise show nothing.
        lines += _details(result, code) if full or not (result.metrics or result.findings) else ()
        yield from ("", name, *_indented(lines[not lines[0] :])) if lines else ()


def _findings(findings: Iterable[Finding], full: bool) -> Iterator[str]:
    """Launches that repeat a finding give it once."""
    first: dict[tuple[Any, ...], Finding] = {}
    for each in findings:
        first.setdefault((each.kind, each.file, each.line, each.space, each.severity, each.message[:24]), each)
    ranked = sorted(first.values(), key=lambda finding: _SEVERITIES.get(finding.severity, len(_SEVERITIES)))
    shown = ranked if full else ranked[:_MOST_FINDINGS]
    yield from ("", "findings") if ranked else ()
    for each in shown:
        line = f"{each.severity}: {each}"
        yield textwrap.fill(line, 118, initial_indent="  ", subsequent_indent="    ", break_long_words=False)
    if len(ranked) > len(shown):
        yield f"  and {len(ranked) - len(shown):,} more, which `tracestudio report` lists"


def _launch(launch: Launch, full: bool) -> Iterator[str]:
    size = f"grid {shape(launch.grid)}, block {shape(launch.block)}"
    yield f"{short_name(launch.kernel)}: {size}, on {launch.device.name}"
    counts = counted(launch.warps, "warp"), counted(launch.warp_instructions, "warp instruction")
    yield f"  {', '.join(counts)}, {counted(launch.thread_instructions, 'thread instruction')}"
    if not launch.complete:
        yield "  Incomplete: it was stopped before its end."
    if launch.block_step > 1:
        yield f"  The trace holds one block in {launch.block_step:,}."
    yield from _results(launch.results, launch.code, full)
    yield from _findings(launch.findings, full)


def _by_kernel(launches: Sequence[Launch], full: bool) -> Iterator[str]:
    kernels: dict[str, list[Launch]] = {}
    for launch in launches:
        kernels.setdefault(launch.kernel, []).append(launch)
    groups = sorted(kernels.values(), key=lambda group: -sum(launch.warp_instructions for launch in group))
    columns: dict[str, Sequence[Any]] = {
        "kernel": [short_name(group[0].kernel) for group in groups],
        "launches": [len(group) for group in groups],
        "warps": [sum(launch.warps for launch in group) for group in groups],
        "warp instructions": [sum(launch.warp_instructions for launch in group) for group in groups],
    }
    if all("timing" in launch.results and "cycles" in launch.metrics for launch in launches):
        columns["cycles (estimate)"] = [sum(launch.metrics["cycles"] for launch in group) for group in groups]
    yield counted(len(launches), "launch")
    yield from _indented(column_table(columns, len(groups) if full else _MOST_ROWS))
    yield from dict.fromkeys(each.error for launch in launches for each in launch.results.values() if each.error)
    yield from _findings((finding for launch in launches for finding in launch.findings), full)


def render_launch(launch: Launch, full: bool = False) -> str:
    """`full` adds the tables, curves and values by source line."""
    return printable("\n".join(_launch(launch, full)))


def render_trace(trace: Recording, full: bool = False) -> str:
    """A few launches are shown one by one, and many are summed by kernel."""
    if 0 < len(trace.launches) <= _LAUNCHES_IN_DETAIL:
        parts = ["\n".join(_launch(launch, full)) for launch in trace.launches]
    else:
        parts = ["\n".join(_by_kernel(trace.launches, full)) if trace.launches else "The trace holds no launch."]
    if trace.copies:
        parts.append(f"Copies and fills: {len(trace.copies):,}, {size_text(sum(each.size for each in trace.copies))}")
    findings = [finding for result in trace.results.values() for finding in result.findings]
    if overall := [*_results(trace.results, None, full), *_findings(findings, full)]:
        parts.append("\n".join(["Over all launches", *overall]))
    if trace.lacks:
        parts.append(f"This trace lacks {'; '.join(trace.lacks)}.")
    if not trace.complete:
        parts.append("This trace is incomplete.")
    return printable("\n\n".join(parts))
