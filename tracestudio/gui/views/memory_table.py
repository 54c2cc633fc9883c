"""A table of any number of accesses. It holds only the rows on the screen."""

from PySide6.QtCore import QEvent, QObject, QPoint, QSignalBlocker, Qt
from PySide6.QtGui import QColor, QKeyEvent
from PySide6.QtWidgets import QApplication, QMenu, QScrollBar, QTableWidget, QTableWidgetItem, QWidget

from tracestudio.gui import widgets
from tracestudio.gui.tasks import Latest, explain
from tracestudio.gui.views import wording
from tracestudio.gui.views.drawing.chart import count
from tracestudio.gui.views.subject import Subject
from tracestudio.progress import Progress
from tracestudio.trace.summary import requests
from tracestudio.trace.summary.explorer import Explorer
from tracestudio.trace.summary.listing import Filter, Listing, Row

# Headings and widths in characters.
_COLUMNS = {
    "Position": 11,
    "Block": 8,
    "Warp": 6,
    "Line": 6,
    "Lanes": 7,
    "Stride": 8,
    "Access": 16,
    "Cost": 16,
    "First address": 17,
    "Instruction": 12,
}
_NUMBERS, _COST = range(6), 7
_MOST_ROWS = 2**31 - 1  # of a scroll bar

Line = tuple[Row, list[str], bool]  # with its cells, and whether it is wasteful


def _line(explorer: Explorer, row: Row) -> Line:
    launch, request = explorer.launch, row.request
    (cost, needed, unit), stride = requests.cost(request), requests.stride(request)
    active = request.addresses[request.addresses != -1]
    cells = [
        f"{row.position:,}",
        wording.block_name(launch, row.warp // explorer.block_warps),
        str(row.warp % explorer.block_warps),
        str(launch.code.instructions[row.instruction].line),
        str(len(active)),
        "" if stride is None else f"{stride:,}",
        f"{request.space.name.lower()} {request.kind.name.lower()} {request.size} B",
        count(cost, unit) + (f" ({needed})" if cost > needed else ""),
        wording.address_name(explorer.addresses, request.space, int(active[0])) if len(active) else "",
        wording.instruction_text(launch, row.instruction),
    ]
    return row, cells, cost > needed


class AccessTable(QWidget):
    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject = subject
        self.listing: Listing | None = None
        self.lines: list[Line] = []
        self.table, self.bar = QTableWidget(0, len(_COLUMNS)), QScrollBar(Qt.Orientation.Vertical)
        self.status = widgets.label(role="muted")
        self._filtering, self._paging = Latest(self), Latest(self)
        self._then_select: int | None = None
        table = self.table
        table.setHorizontalHeaderLabels(list(_COLUMNS))
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        table.setAlternatingRowColors(True)
        table.setShowGrid(False)
        table.setWordWrap(False)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        table.horizontalHeader().setStretchLastSection(True)
        for column, characters in enumerate(_COLUMNS.values()):
            side = Qt.AlignmentFlag.AlignRight if column in _NUMBERS else Qt.AlignmentFlag.AlignLeft
            if heading := table.horizontalHeaderItem(column):
                heading.setTextAlignment(side)
            table.setColumnWidth(column, self.fontMetrics().horizontalAdvance("0" * characters))
        table.installEventFilter(self)
        table.viewport().installEventFilter(self)
        table.itemSelectionChanged.connect(self._select)
        table.customContextMenuRequested.connect(self._offer_menu)
        self.bar.valueChanged.connect(self._turn_page)
        for work in (self._filtering, self._paging):
            work.failed.connect(self._fail)
        subject.selected.connect(self._mark_selected)
        subject.studio.theme_changed.connect(self._turn_page)
        self.status.setMargin(3)
        self.setLayout(widgets.column(widgets.row(table, self.bar, spacing=0), self.status, spacing=0))

    @property
    def busy(self) -> bool:
        return self._filtering.busy or self._paging.busy

    @property
    def _page_rows(self) -> int:
        return max(self.table.viewport().height() // self.table.verticalHeader().defaultSectionSize(), 1)

    def show_accesses(self, explorer: Explorer, chosen: Filter) -> None:
        if self.listing and self.listing.explorer is explorer and self.listing.filter == chosen:
            self._filtering.cancel()
            self._turn_page()
            return
        position = self.subject.selection.position

        def work(progress: Progress) -> tuple[Listing, int]:
            listing = Listing(explorer, chosen, progress)
            return listing, 0 if position is None else listing.row_at(position)

        self.listing = None
        self._paging.cancel()
        self._fill([])
        self.status.setText("Filtering…")
        self._filtering.request(work, self._adopt)

    def _fail(self, error: Exception) -> None:
        self.status.setText(explain(error))

    def _adopt(self, found: tuple[Listing, int]) -> None:
        self.listing, row = found
        self.status.setText(
            count(len(self.listing), "request") + ". In brackets: the cost that would do."
            if len(self.listing)
            else "No access matches the filters"
        )
        self._turn_page()
        self.bar.setValue(min(row - self._page_rows // 2, _MOST_ROWS))

    def _turn_page(self) -> None:
        if (listing := self.listing) is None:
            return
        size = self._page_rows
        with QSignalBlocker(self.bar):
            self.bar.setRange(0, min(max(len(listing) - size, 0), _MOST_ROWS))
            self.bar.setPageStep(size)
        first = self.bar.value()
        self._paging.request(lambda _: [_line(listing.explorer, row) for row in listing.page(first, size)], self._fill)

    def _fill(self, lines: list[Line]) -> None:
        self.lines, palette = lines, self.subject.studio.palette
        with QSignalBlocker(self.table):
            self.table.setRowCount(len(lines))
            for number, (_, cells, wasteful) in enumerate(lines):
                for column, text in enumerate(cells):
                    if not (item := self.table.item(number, column)):
                        self.table.setItem(number, column, item := QTableWidgetItem())
                        if column in _NUMBERS:
                            item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                    item.setText(text)
                    if column == _COST:
                        item.setForeground(QColor(palette.error if wasteful else palette.text))
        self._mark_selected()
        if self._then_select is not None and lines:
            self.table.selectRow(self._then_select % len(lines))
        self._then_select = None

    def _mark_selected(self) -> None:
        selection = self.subject.selection
        with QSignalBlocker(self.table):
            self.table.clearSelection()
            for number, (row, _, _) in enumerate(self.lines):
                if row.position == selection.position and selection.space in (None, row.request.space):
                    self.table.selectRow(number)

    def _select(self) -> None:
        if chosen := self.table.selectionModel().selectedRows():
            row = self.lines[chosen[0].row()][0]
            address = next((each for each in row.request.addresses.tolist() if each != -1), None)
            parts = {"position": row.position, "warp": row.warp, "instruction": row.instruction, "address": address}
            self.subject.select(parts | {"space": int(row.request.space)})

    def _offer_menu(self, point: QPoint) -> None:
        if self.table.selectionModel().hasSelection():
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            for title, act in self.subject.actions(self):
                menu.addAction(title, act)
            menu.popup(self.table.viewport().mapToGlobal(point))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._turn_page()
        elif event.type() == QEvent.Type.Wheel and event.angleDelta().y():  # type: ignore[attr-defined]
            return QApplication.sendEvent(self.bar, event)
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            row, last, size, far = self.table.currentRow(), len(self.lines) - 1, self._page_rows, self.bar.maximum()
            moves = {
                Qt.Key.Key_Up: (-1 if row == 0 else 0, 0),
                Qt.Key.Key_Down: (1 if row == last else 0, -1),
                Qt.Key.Key_PageUp: (-size, 0),
                Qt.Key.Key_PageDown: (size, -1),
                Qt.Key.Key_Home: (-far, 0),
                Qt.Key.Key_End: (far, -1),
            }
            step, self._then_select = moves.get(Qt.Key(event.key()), (0, None))
            if step:
                self.bar.setValue(min(max(self.bar.value() + step, 0), far))
                self._turn_page()
                return True
            self._then_select = None
        return False
