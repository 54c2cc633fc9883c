"""The Values view: what threads traced and printed, as a table and a plot."""

import html
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QSplitter, QStackedLayout, QTableView, QWidget

from tracestudio.debugger.values import COLUMNS, Rows, Values
from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Latest
from tracestudio.gui.widgets import EmptyState, column, label, panel, row

_MOST_POINTS, _MOST_CURVES = 4000, 8
_WIDTHS = (80, 90, 90, 56, 100, 190, 120, 110)
_ADVICE = (
    "Right-click the margin of a source line and choose Tracepoint, call printf, or include gpu_trace.h, define "
    "__ENABLE_TRACE__ and call __trace_exp. Then run."
)


class _Table(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.values: Values | None = None
        self.rows: Rows = np.empty(0, np.int64)

    def show(self, values: Values | None, rows: Rows) -> None:
        self.beginResetModel()
        self.values, self.rows = values, rows
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return (
            COLUMNS[section]
            if (role, orientation) == (Qt.ItemDataRole.DisplayRole, Qt.Orientation.Horizontal)
            else None
        )

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.DisplayRole and self.values:
            return self.values.cell(self.rows[index.row()], COLUMNS[index.column()])
        return None


class ValuesView(QWidget):
    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.studio, self.model, self.work = studio, _Table(), Latest(self)
        self.values: Values | None = None
        self.filter = QLineEdit(
            placeholderText="Filter: words, >0.5, thread<32, block=1, =nan", clearButtonEnabled=True
        )
        self.series, self.axis, self.count = QComboBox(), QComboBox(), label(role="muted")
        self.series.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.series.setMinimumContentsLength(16)
        self.axis.addItems(["Across threads", "Over time"])
        self.table, self.plot, self.empty = self._make_table(), pg.PlotWidget(), EmptyState("No values", _ADVICE)
        self.legend = self.plot.plotItem.legend = pg.LegendItem(colCount=4)
        self.plot.plotItem.layout.addItem(self.legend, 4, 1, Qt.AlignmentFlag.AlignLeft)
        self.plot.setMenuEnabled(False)
        splitter = QSplitter(Qt.Orientation.Vertical)
        splitter.addWidget(self.plot)
        splitter.addWidget(self.table)
        splitter.setSizes([250, 230])
        body = column(row(self.filter, self.series, self.axis, self.count), splitter, margin=6)
        body.setStretch(1, 1)
        self.pages = QStackedLayout(self)
        self.pages.addWidget(self.empty)
        self.pages.addWidget(panel(body))
        for signal in (self.filter.textChanged, self.series.activated, self.axis.activated, studio.theme_changed):
            signal.connect(self._update)
        self.table.horizontalHeader().sortIndicatorChanged.connect(self._update)
        self.work.failed.connect(studio.report)
        studio.trace_changed.connect(self._follow_launch)
        studio.selection_changed.connect(self._follow_launch)

    def _make_table(self) -> QTableView:
        table = QTableView()
        table.setModel(self.model)
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        table.setWordWrap(False)
        table.setShowGrid(False)
        table.setAlternatingRowColors(True)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        header = table.horizontalHeader()
        header.setSectionResizeMode(COLUMNS.index("Message"), header.ResizeMode.Stretch)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setSortIndicatorShown(True)
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        for index, width in enumerate(_WIDTHS):
            table.setColumnWidth(index, width)
        table.selectionModel().currentRowChanged.connect(self._select)
        table.activated.connect(lambda: self.studio.view_requested.emit("timeline"))
        return table

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_launch()

    def _follow_launch(self) -> None:
        launch = self.studio.launch
        if self.isVisible() and not (self.values and self.values.launch is launch):
            self.values = None
            self.work.cancel()
            self.pages.setCurrentIndex(0)
            self.empty.say(*("Reading the values…",) if launch else ("No values", _ADVICE))
            if launch:
                self.work.request(lambda _: Values(launch), self._take)

    def _take(self, values: Values) -> None:
        self.values = values
        self.empty.say("No values", _ADVICE)
        self.series.clear()
        self.series.addItems(["All values", *values.series_names[:1000]])
        self.pages.setCurrentIndex(bool(values.rows))
        self._update()

    def _update(self) -> None:
        if (values := self.values) is None:
            return
        header, query, series = self.table.horizontalHeader(), self.filter.text(), self.series.currentIndex() - 1
        key, descending = (
            COLUMNS[header.sortIndicatorSection()],
            header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder,
        )
        across = values.numbers["event"] if self.axis.currentIndex() else values.grid_threads

        def choose(_progress: object) -> tuple[Rows, dict[int, Rows]]:
            rows = values.sorted(values.matching(query, series), key, descending)
            present = np.unique(values.series[rows])[:_MOST_CURVES].tolist()
            most = _MOST_POINTS // max(len(present), 1)
            return rows, {each: values.to_plot(rows[values.series[rows] == each], across, most) for each in present}

        self.work.request(choose, lambda chosen: self._show(values, across, *chosen))

    def _show(self, values: Values, across: Rows, rows: Rows, curves: dict[int, Rows]) -> None:
        palette = self.studio.palette
        self.model.show(values, rows)
        self.count.setText(f"{len(rows):,} of {len(values.rows):,}")
        self.plot.clear()
        self.plot.setBackground(palette.base)
        self.legend.setLabelTextColor(palette.text)
        for side in ("left", "bottom"):
            self.plot.getAxis(side).setPen(palette.border)
            self.plot.getAxis(side).setTextPen(palette.muted)
            self.plot.getAxis(side).enableAutoSIPrefix(False)
        self.plot.setLabel("bottom", "Warp instructions" if self.axis.currentIndex() else "Thread of the grid")
        for series, shown in curves.items():
            if len(shown):
                name, brush = html.escape(values.series_names[series][:40]), pg.mkBrush(palette.category(series))
                points = pg.ScatterPlotItem(
                    across[shown], values.numbers["value"][shown], data=shown, name=name, size=6, pen=None, brush=brush
                )
                points.sigClicked.connect(self._pick)
                self.plot.addItem(points)
        self.plot.enableAutoRange()

    def _pick(self, _curve: object, points: Any) -> None:
        self.table.selectRow(int(np.flatnonzero(self.model.rows == points[0].data())[0]))

    def _select(self, index: QModelIndex) -> None:
        if index.isValid() and (values := self.model.values):
            self.studio.select_printed(self.studio.selection.launch, values.rows[self.model.rows[index.row()]])
