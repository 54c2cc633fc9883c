"""Memory from an address on, as the thread in focus sees it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtWidgets import QComboBox, QHeaderView, QLineEdit, QTableView, QWidget

from tracestudio.debugger import datatypes, formatting
from tracestudio.debugger.commands.data import address_of
from tracestudio.debugger.datatypes import NAMED, CType, DebugError
from tracestudio.gui import theme
from tracestudio.gui.debugging.controller import Controller
from tracestudio.gui.widgets import column, label, row

_ACROSS, _MOST_BYTES = 4, 1 << 20
_TYPES = ("as declared", "float", "double", "int", "unsigned int", "long", "short", "unsigned char", "hexadecimal")
_Role = Qt.ItemDataRole


class _Cells(QAbstractTableModel):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller, self.address, self.type, self.style = controller, 0, datatypes.INT, ""
        self.values: NDArray[Any] = np.empty(0)

    def show(self, address: int, data: NDArray[np.uint8], type: CType, style: str) -> None:
        self.beginResetModel()
        self.address, self.type, self.style = address, type, style
        self.values = (
            data[: min(data.size, _MOST_BYTES) // type.size * type.size].copy().view(datatypes.dtype_of(type.machine))
        )
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return -(-len(self.values) // _ACROSS)

    def columnCount(self, parent: Any = None) -> int:
        return _ACROSS

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if role != _Role.DisplayRole:
            return None
        if orientation == Qt.Orientation.Horizontal:
            return f"+{section}"
        return f"{self.address + section * _ACROSS * self.type.size:#x}  [{section * _ACROSS}]"

    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        at = index.row() * _ACROSS + index.column()
        if role in (_Role.DisplayRole, _Role.EditRole) and at < len(self.values):
            return formatting.number_text(self.values[at], self.type, self.style)
        return None

    def flags(self, index: Any) -> Qt.ItemFlag:
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable

    def setData(self, index: Any, value: Any, role: int = _Role.EditRole) -> bool:
        address = self.address + (index.row() * _ACROSS + index.column()) * self.type.size
        if value != self.data(index):
            self.controller.execute(f"set var *({datatypes.BY_SCALAR[self.type.machine]} *) {address:#x} = {value}")
        return False


class Memory(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller, self.cells = controller, _Cells(controller)
        self.entry = QLineEdit(placeholderText="A pointer or an array: out, &tile[1], (@shared int *) 0")
        self.kind, self.table, self.problem = QComboBox(), QTableView(), label(role="error", wrap=True)
        self.kind.addItems(_TYPES)
        self.table.setModel(self.cells)
        self.table.setFont(theme.code_font())
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 4)
        self.entry.returnPressed.connect(self.refresh)
        self.kind.currentIndexChanged.connect(self.refresh)
        self.setLayout(column(row(self.entry, self.kind), self.problem, self.table, spacing=2))

    def refresh(self) -> None:
        session, text, chosen = self.controller.stopped, self.entry.text().strip(), self.kind.currentText()
        address, data, type, problem = 0, np.empty(0, np.uint8), datatypes.UNSIGNED, ""
        try:
            if session and text:
                inspector = session.inspector()
                inspector.edit = None
                item = inspector.evaluate(text)
                address, declared = address_of(inspector, item), item.type.target
                while declared and declared.kind == "array":
                    declared = declared.target
                type = NAMED.get(chosen) or (declared if chosen == _TYPES[0] and declared and declared.scalar else type)
                inspector.read_bytes(address, 1)
                data = inspector.warp.generic(inspector.lane, address)
        except DebugError as error:
            problem = str(error)
        scrolled = self.table.verticalScrollBar().value() * (address == self.cells.address)
        self.cells.show(address, data, type, "x" if type is datatypes.UNSIGNED and chosen not in NAMED else "")
        self.table.verticalScrollBar().setValue(scrolled)
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
