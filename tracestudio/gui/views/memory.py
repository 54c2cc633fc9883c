"""The Memory view: accesses over time, on a buffer or in a table, and under them the selected one lane by lane."""

from functools import partial

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QComboBox, QSpinBox, QStackedWidget

from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Latest
from tracestudio.gui.views import wording
from tracestudio.gui.views.chart_view import ChartView, choice, split
from tracestudio.gui.views.memory_charts import KIND_TITLES, AddressChart, BufferChart, natural_width
from tracestudio.gui.views.memory_request import RequestDiagram
from tracestudio.gui.views.memory_table import AccessTable
from tracestudio.trace.summary.explorer import Explorer
from tracestudio.trace.summary.listing import Filter
from tracestudio.trace.summary.requests import most_wasteful

OVER_TIME, BUFFER, TABLE = range(3)
_SCOPES = "Whole launch", "Selected block", "Selected warp", "Selected line", "Selected instruction"


class MemoryView(ChartView):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio)
        self.arrangement = choice(("Address by time", "Buffer in 2D", "Table"), self.rebuild, "How accesses are shown")
        self.allocation = choice((), self._change_allocation, "Which memory is shown")
        self.allocation.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.allocation.setMinimumContentsLength(13)
        self.scope = choice(_SCOPES, self.rebuild, "Whose accesses are listed")
        self.row_width = QSpinBox(minimum=1, maximum=1 << 30, suffix=" a row")
        self.row_width.setKeyboardTracking(False)
        self.row_width.setToolTip("Elements in a row of the buffer")
        self.row_width.setFixedWidth(self.fontMetrics().horizontalAdvance("000000 a row") + 30)
        self.row_width.valueChanged.connect(self.rebuild)
        self.kinds = [QCheckBox(title) for title in KIND_TITLES]
        for box in self.kinds:
            box.setChecked(True)
            box.toggled.connect(self.rebuild)
        self.table, self.diagram, self._shown = (
            AccessTable(self.subject),
            RequestDiagram(self.subject),
            QStackedWidget(),
        )
        self._shown.addWidget(self.canvas)
        self._shown.addWidget(self.table)
        self._listed: Explorer | None = None
        self.worst = self.finder(most_wasteful, "Select an access that wastes sectors or wavefronts, from a sample")
        controls = [self.arrangement, self.allocation, self.row_width, self.scope, *self.kinds, self.worst]
        self.arrange(controls, split(self._shown, self.diagram, 140))
        self.row_width.hide()
        self.scope.hide()
        self._sampling = Latest(self)
        self.subject.selected.connect(self._follow_scope)

    def obstacle(self, explorer: Explorer) -> tuple[str, str] | None:
        if explorer.addresses.bands:
            return None
        return "This launch made no memory accesses", "Reads of kernel parameters are not recorded."

    def _change_allocation(self) -> None:
        if self._listed and (number := self.allocation.currentIndex()) > 0:
            with QSignalBlocker(self.row_width):
                self.row_width.setValue(min(natural_width(self._listed.addresses.bands[number - 1]), 1 << 30))
        self.rebuild()

    def _follow_scope(self) -> None:
        if self.isVisible() and self.arrangement.currentIndex() == TABLE and self.scope.currentIndex():
            self.rebuild()

    def _list_allocations(self, explorer: Explorer) -> None:
        bands, self._listed = explorer.addresses.bands, explorer
        self.diagram.offer(None)
        self._sampling.request(partial(most_wasteful, explorer), self.diagram.offer)
        with QSignalBlocker(self.allocation):
            self.allocation.clear()
            self.allocation.addItems(["All memory", *map(wording.band_title, bands)])
        self.allocation.view().setMinimumWidth(self.allocation.view().sizeHintForColumn(0) + 24)
        for kind, box in enumerate(self.kinds):
            box.setVisible(any(band.requests[kind] for band in bands))

    def show_launch(self, explorer: Explorer) -> None:
        if explorer is not self._listed:
            self._list_allocations(explorer)
        arrangement, number = self.arrangement.currentIndex(), self.allocation.currentIndex() - 1
        if arrangement == BUFFER and number < 0:
            self.allocation.setCurrentIndex(1)
            return
        kinds = [kind for kind, box in enumerate(self.kinds) if box.isChecked() and not box.isHidden()]
        band = explorer.addresses.bands[number] if number >= 0 else None
        self.row_width.setVisible(arrangement == BUFFER)
        self.worst.setVisible(arrangement == OVER_TIME)
        self.scope.setVisible(arrangement == TABLE)
        self._shown.setCurrentIndex(int(arrangement == TABLE))
        if arrangement == TABLE:
            self.canvas.set_chart(None)
            self.table.show_accesses(explorer, Filter(kinds, band, *self._scope(explorer)))
        elif band and arrangement == BUFFER:
            self.canvas.set_chart(BufferChart(explorer, band, self.row_width.value(), kinds), keep_window=True)
        else:
            self.canvas.set_chart(AddressChart(explorer, kinds, number if band else None), keep_window=True)

    def _scope(self, explorer: Explorer) -> tuple[range | None, list[int] | None]:
        """The warps and the instructions to list."""
        scope, warp, instruction = (
            self.scope.currentText(),
            self.subject.selection.warp,
            self.studio.selection.instruction,
        )
        if scope.endswith(("block", "warp")) and warp is not None:
            size = explorer.block_warps if scope.endswith("block") else 1
            return range(warp - warp % size, warp - warp % size + size), None
        if scope.endswith("line") and instruction is not None:
            return None, np.flatnonzero(explorer.line_places == explorer.line_places[instruction]).tolist()
        if scope.endswith("instruction") and instruction is not None:
            return None, [instruction]
        return (range(0), None) if self.scope.currentIndex() else (None, None)
