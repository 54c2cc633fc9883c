"""A table whose cost follows the rows in sight, however many it has."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QHeaderView, QTableView

from tracestudio.gui import formatting, theme
from tracestudio.gui.widgets import tip
from tracestudio.trace import wording

Index = QModelIndex | QPersistentModelIndex
Cell = Callable[[int, int], Any]
# Qt asks for seven roles of every cell, and looking its names up each time would take most of the painting.
_TEXT, _ALIGNMENT = int(Qt.ItemDataRole.DisplayRole), int(Qt.ItemDataRole.TextAlignmentRole)
_TIP, _ICON = int(Qt.ItemDataRole.ToolTipRole), int(Qt.ItemDataRole.DecorationRole)
_LEFT, _RIGHT = (
    Qt.AlignmentFlag.AlignVCenter | side for side in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
)
_FILL, _INK = int(Qt.ItemDataRole.BackgroundRole), int(Qt.ItemDataRole.ForegroundRole)
_ROOT = QModelIndex()
_MAX_ROWS = 50_000_000  # Qt's scroll range is 32 bits of pixels
_MAX_COPIED_CELLS = 1_000_000


def _alignment(value: Any) -> Qt.AlignmentFlag:
    return _RIGHT if isinstance(value, int | float | np.number) else _LEFT


class _Rows(QAbstractTableModel):
    def __init__(self, table: DataTable) -> None:
        super().__init__(table)
        self.table, self.count = table, 0
        self.headings: Sequence[str] = ()
        self.cell: Cell = lambda row, column: None

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else self.count

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.headings)

    def data(self, index: Index, role: int = _TEXT) -> Any:
        if role == _TEXT:
            return self.table.text(index.row(), index.column())[:2000]
        if role == _ALIGNMENT:
            return _alignment(self.cell(self.table.source_row(index.row()), index.column()))
        if role == _TIP and len(text := self.table.text(index.row(), index.column())) > 20:
            return tip(text[:2000])
        if role == _ICON and self.table.row_icon and index.column() == 0:
            return self.table.row_icon(self.table.source_row(index.row()))
        if role in (_FILL, _INK) and self.table.cell_fill:
            fill = self.table.cell_fill(self.table.source_row(index.row()), index.column())
            return theme.text_on(fill) if fill and role == _INK else fill
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _TEXT) -> Any:
        across = orientation == Qt.Orientation.Horizontal
        if role == _TEXT:
            return self.headings[section] if across else self.table.row_name(section)
        if role == _ALIGNMENT:
            return _alignment(self.cell(0, section) if across and self.count else 0)
        return None


class DataTable(QTableView):
    """Rows are numbered as they were given, whatever the order in which they are shown."""

    row_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.rows = _Rows(self)
        self.spell: Callable[[Any], str] = wording.number
        self.row_name: Callable[[int], str] = str
        self.row_icon: Callable[[int], QIcon] | None = None
        self.cell_fill: Callable[[int, int], QColor | None] | None = None
        self._order: Any = None
        self._columns: list[Any] = []
        self.setModel(self.rows)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setAlternatingRowColors(True)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.horizontalHeader().sortIndicatorChanged.connect(self._sort)
        for signal in (self.clicked, self.activated):
            signal.connect(lambda index: self.row_chosen.emit(self.source_row(index.row())))

    def show_cells(self, headings: Sequence[str], count: int, cell: Cell, stretch: int | None = None) -> None:
        """`stretch` is the column that takes the spare width."""
        self.rows.beginResetModel()
        self.rows.headings, self.rows.count, self.rows.cell = headings, min(count, _MAX_ROWS), cell
        self._order, self._columns = None, []
        self.rows.endResetModel()
        header, metrics = self.horizontalHeader(), self.fontMetrics()
        samples = {*range(min(count, 20)), *range(max(self.rows.count - 3, 0), self.rows.count)}
        for column, title in enumerate(headings[:40]):
            widest = max(metrics.horizontalAdvance(text) for text in [title, *(self.text(r, column) for r in samples)])
            header.resizeSection(column, min(widest + 22 + 22 * bool(self.row_icon and not column), 420))
        if stretch is not None:
            header.setSectionResizeMode(stretch, QHeaderView.ResizeMode.Stretch)

    def show_columns(self, columns: dict[str, Any], stretch: int | None = None) -> None:
        """A click on a heading sorts by it."""
        values = list(columns.values())
        count = min(map(len, values), default=0)
        self.show_cells([*map(formatting.heading, columns)], count, lambda row, column: values[column][row], stretch)
        self._columns = values
        if (header := self.horizontalHeader()).isSortIndicatorShown():
            self._sort(header.sortIndicatorSection(), header.sortIndicatorOrder())

    def fit_height(self, most_rows: int) -> None:
        rows = min(self.rows.count, most_rows) * self.verticalHeader().defaultSectionSize()
        bar = 12 if self.horizontalHeader().length() > 700 and not self.horizontalHeader().stretchSectionCount() else 0
        self.setFixedHeight(rows + self.horizontalHeader().sizeHint().height() + bar)

    def source_row(self, row: int) -> int:
        return row if self._order is None else int(self._order[row])

    def mark_row(self, row: int) -> None:
        self.selectRow(row if self._order is None else int(np.flatnonzero(self._order == row)[0]))

    def text(self, row: int, column: int) -> str:
        return self.spell(self.rows.cell(self.source_row(row), column))

    def _sort(self, column: int, order: Qt.SortOrder) -> None:
        if 0 <= column < len(self._columns):
            values = np.asarray(self._columns[column][: self.rows.count])
            ranks = np.argsort(values.astype(str) if values.dtype == object else values, kind="stable")
            self.rows.beginResetModel()
            self._order = ranks if order == Qt.SortOrder.AscendingOrder else ranks[::-1]
            self.rows.endResetModel()
            self.horizontalHeader().setSortIndicatorShown(True)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not event.matches(QKeySequence.StandardKey.Copy):
            super().keyPressEvent(event)
            return
        selection, lines = self.selectionModel().selection(), []
        for part in (selection.at(index) for index in range(selection.count())):
            columns = range(part.left(), part.right() + 1)
            rows = range(part.top(), part.bottom() + 1)[: _MAX_COPIED_CELLS // len(columns)]
            lines += ["\t".join(self.text(row, column) for column in columns) for row in rows]
        QApplication.clipboard().setText("\n".join(lines))
