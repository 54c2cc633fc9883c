"""Turn any generator's `Result` into widgets."""

import functools
import time
from collections.abc import Sequence
from pathlib import PurePath
from typing import ClassVar

import numpy as np
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QColor, QPaintEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from tracestudio.gui import charts, formatting, style
from tracestudio.gui.pages.page import Tiles, card
from tracestudio.gui.source import heat
from tracestudio.gui.studio import Studio
from tracestudio.gui.tables import DataTable
from tracestudio.gui.theme import Palette
from tracestudio.gui.widgets import button, column, label, row
from tracestudio.trace import wording
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import Heatmap, Metric, PerInstruction, Result, Series, Table

_MOST_FINDINGS = 8


def metric_text(metric: Metric) -> str:
    return "≈ " * metric.estimate + wording.with_unit(wording.number(metric.value), metric.unit)


def metric_label(metric: Metric) -> str:
    return formatting.heading(metric.label) + " (estimate)" * (
        metric.estimate and "estimate" not in metric.label.lower()
    )


def place_text(file: str, line: int) -> str:
    return f"{PurePath(file).name}:{line}" if line else ""


def metrics_list(metrics: Sequence[Metric]) -> QWidget:
    halves = []
    for half in filter(None, (metrics[: (len(metrics) + 1) // 2], metrics[(len(metrics) + 1) // 2 :])):
        halves.append(QWidget())
        grid = QGridLayout(halves[-1])
        grid.setContentsMargins(0, 0, 14, 0)
        grid.setColumnStretch(0, 1)
        grid.setRowStretch(len(half), 1)
        for index, metric in enumerate(half):
            value = label(metric_text(metric))
            value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            grid.addWidget(label(metric_label(metric), "muted", wrap=True), index, 0)
            grid.addWidget(value, index, 1, Qt.AlignmentFlag.AlignRight)
    return Tiles(halves, 330)


def findings_card(title: str, findings: Sequence[Finding], studio: Studio) -> QWidget:
    grid = QGridLayout()
    grid.setColumnStretch(2, 1)
    grid.setSpacing(8)
    top = Qt.AlignmentFlag.AlignTop
    for index, finding in enumerate(findings[:_MOST_FINDINGS]):
        mark = label()
        mark.setPixmap(style.severity_icon(finding.severity, studio.palette).pixmap(16, 16))
        grid.addWidget(mark, index, 0, top)
        if finding.line:
            jump = button(
                place_text(finding.file, finding.line), functools.partial(studio.show_finding, finding), "link"
            )
            grid.addWidget(jump, index, 1, top)
        who = f"thread {finding.thread} of block {finding.block}: " if finding.thread else ""
        text = finding.message if finding.kind == "advice" else f"{finding.kind}: {who}{finding.message}"
        message = label(formatting.heading(text), wrap=True)
        grid.addWidget(message, index, *((2, 1, 1) if finding.line else (1, 1, 2)), top)
    if more := max(len(findings) - _MOST_FINDINGS, 0):
        link = button(f"{more:,} more in Findings", lambda: studio.view_requested.emit("findings"), "link")
        return card(title, grid, row(link, None))
    return card(title, grid)


def table_card(table: Table, studio: Studio, most_rows: int = 12) -> QWidget:
    """A click on a row that has an instruction or a line shows it in the source."""
    view, columns = DataTable(), dict(table.columns)
    instructions = columns.get("instruction")
    if instructions is not None and len(instructions) and isinstance(instructions[0], str):
        instructions = None
    if instructions is not None and (launch := studio.launch):
        static = launch.code.instructions
        columns["instruction"] = [static[each].text if 0 <= each < len(static) else "" for each in instructions]
        if "PTX" in columns:
            del columns["instruction"]
    view.show_columns(columns)
    view.fit_height(most_rows)
    if instructions is not None:
        view.row_chosen.connect(lambda index: studio.show_instruction(int(instructions[index])))
    elif "line" in columns:
        view.row_chosen.connect(lambda index: studio.show_line(None, int(columns["line"][index])))
    return card(table.title, view if view.rows.count else label("No rows", "muted"), None)


class _LateChart(QWidget):
    """Charts are slow to build, so each waits until it is in sight, and until the window has had a turn."""

    _next_turn: ClassVar[float] = 0

    def __init__(self, data: Series | Heatmap, colors: Palette) -> None:
        super().__init__()
        self._data, self._colors, self._is_due = data, colors, False
        height = 230
        if isinstance(data, Series):
            names = len(data.x) * (np.asarray(data.x).dtype.kind in "OUS")
            height = max(height, 50 + min(names, 50) * (self.fontMetrics().height() + 2)) + 8 * min(len(data.y) - 1, 12)
        self.setFixedHeight(height)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._is_due:
            self._is_due = True
            QTimer.singleShot(0, self, self._build)

    def _build(self) -> None:
        if time.monotonic() < _LateChart._next_turn:
            QTimer.singleShot(10, self, self._build)
            return
        data, colors = self._data, self._colors
        chart = charts.series_chart(data, colors) if isinstance(data, Series) else charts.heatmap_chart(data, colors)
        self.setLayout(column(chart))
        _LateChart._next_turn = time.monotonic() + 0.03


def chart_card(data: Series | Heatmap, studio: Studio) -> QWidget:
    return card(data.title, _LateChart(data, studio.palette), None)


def lines_card(title: str, measures: dict[str, PerInstruction], launch: Launch, studio: Studio, most: int) -> QWidget:
    """The source lines with their sums: the costliest first, or else in the order of the first measure."""
    code, lines = launch.code, []
    ranked = [index for index, key in enumerate(measures) if key in heat.COSTS] or [0]
    heats: dict[str, list[heat.HeatColumn]] = {}
    for file in dict.fromkeys(each.file for each in code.instructions):
        places = heat.lines_in(code, file) * [each.file == file for each in code.instructions]
        heats[file] = [heat.by_line(key, measure, places) for key, measure in measures.items()]
        sums = [each.values for each in heats[file]]
        text = (code.sources.get(file, "") if file else code.ptx).split("\n")
        for line in set().union(*sums):
            source = " ".join(text[line - 1].split()) if line <= len(text) else ""
            lines.append(([each.get(line, 0) for each in sums], file, line, source))
    lines.sort(key=lambda each: (-sum(each[0][index] for index in ranked), each[2]))
    columns: dict[str, list] = {"line": [place_text(file or code.module, line) for _, file, line, _ in lines]}
    columns["source"] = [source for *_, source in lines]
    for index, measure in enumerate(measures.values()):
        values = [each[0][index] for each in lines]
        heading = measure.label + " (%)" * (measure.unit == "%")
        columns[heading] = [int(value) if float(value).is_integer() else value for value in values]

    def fill(index: int, place: int) -> QColor | None:
        _, file, line, _ = lines[index]
        return heats[file][place - 2].fill(line, studio.palette) if place >= 2 else None

    view = DataTable()
    view.cell_fill = fill
    view.show_columns(columns, stretch=1)
    view.fit_height(most)
    view.row_chosen.connect(lambda index: studio.show_line(*lines[index][1:3]))
    return card(title, view if lines else label("No line has any", "muted"))


def result_page(result: Result, launch: Launch | None, studio: Studio) -> QWidget:
    """`launch` is None for a result over a whole trace."""
    parts: list[QWidget] = []
    if result.error:
        parts.append(card("This generator failed", label(result.error, "error", wrap=True)))
    if result.metrics:
        parts.append(card("Metrics", metrics_list(list(result.metrics.values()))))
    if result.findings:
        parts.append(findings_card("Findings", result.findings, studio))
    plotted: list[Series | Heatmap] = [*result.series, *result.heatmaps]
    if drawn := [chart_card(each, studio) for each in plotted]:
        parts.append(Tiles(drawn, 380))
    parts += [table_card(table, studio) for table in result.tables]
    if result.per_instruction and launch:
        parts.append(lines_card("By source line", result.per_instruction, launch, studio, 12))
    if not parts:
        parts.append(label("It has nothing to report about this launch.", "muted"))
    if result.options:
        settings = ", ".join(f"{name} = {value}" for name, value in result.options.items())
        parts.append(label(f"Options: {settings}", "muted", wrap=True))
    page = QWidget()
    page.setLayout(column(*parts, None, margin=14, spacing=10))
    return page
