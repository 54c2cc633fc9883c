"""Trees of values: the frame's variables, its registers and the user's watched expressions."""

import re
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QLineEdit, QMenu, QTreeWidget, QTreeWidgetItem, QWidget

from tracestudio.debugger import formatting
from tracestudio.debugger.commands.data import register_names
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.inspection import Inspector
from tracestudio.debugger.naming import COORDINATES
from tracestudio.gui import theme
from tracestudio.gui.debugging.controller import Controller
from tracestudio.gui.widgets import caption, column, tip

_EXPRESSION = Qt.ItemDataRole.UserRole
_NAME, _VALUE, _TYPE = range(3)
_ELEMENTS_IN_A_ROW = 16
_COMMANDS = {
    "Show for all lanes": "lanes",
    "Who last wrote this?": "who-wrote",
    "Go back to the last write": "reverse-to-write",
    "Stop when it changes": "watch",
}


def variable_names(inspector: Inspector) -> list[str]:
    own = dict.fromkeys(each.name for each in inspector.activation.variables)
    return [*own, *list(COORDINATES)[:2]]


def registers(inspector: Inspector) -> list[str]:
    return [f"${name}" for name in register_names(inspector)]


class ValueTree(QTreeWidget):
    """Each row is an expression. Rows stay open from stop to stop, and values that changed stand out."""

    def __init__(self, controller: Controller, expressions: Callable[[Inspector], list[str]]) -> None:
        super().__init__()
        self.controller, self.expressions = controller, expressions
        self._open: set[str] = set()
        self._values: dict[str, str] = {}
        self._earlier: dict[str, str] = {}
        self._stop: object = None
        self.setColumnCount(3)
        self.setHeaderHidden(True)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(_VALUE, self.header().ResizeMode.Stretch)
        self.setUniformRowHeights(True)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setColumnWidth(_NAME, 110)
        self.setColumnWidth(_TYPE, 90)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._show_menu)
        self.itemExpanded.connect(self._expand)
        self.itemCollapsed.connect(lambda row: self._open.discard(row.data(_NAME, _EXPRESSION)))
        self.itemActivated.connect(lambda row: self.editItem(row, _VALUE))
        self.itemChanged.connect(self._assign)

    def refresh(self) -> None:
        session, scrolled = self.controller.stopped, self.verticalScrollBar().value()
        self.clear()
        if session:
            stop = session.stopped.timeline.now, session.focus
            if stop != self._stop:
                self._stop, self._earlier, self._values = stop, self._values, {}
            inspector = session.inspector()
            self._add(self.invisibleRootItem(), [(text, text) for text in self.expressions(inspector)], inspector)
            self.verticalScrollBar().setValue(scrolled)

    def _add(self, parent: QTreeWidgetItem, rows: list[tuple[str, str]], inspector: Inspector) -> None:
        inspector.edit, palette = None, self.controller.studio.palette
        for name, expression in rows:
            row = QTreeWidgetItem([name])
            try:
                item = inspector.evaluate(expression)
                text = formatting.safe_text(inspector, item, _ELEMENTS_IN_A_ROW)
                row.setText(_TYPE, str(item.type))
                if item.type.members or item.type.target:
                    row.setChildIndicatorPolicy(row.ChildIndicatorPolicy.ShowIndicator)
                if item.type.scalar and (item.address is not None or item.registers):
                    row.setFlags(row.flags() | Qt.ItemFlag.ItemIsEditable)
            except DebugError as problem:
                text = f"<{problem}>"
            row.setData(_NAME, _EXPRESSION, expression)
            row.setText(_VALUE, text)
            row.setFont(_VALUE, theme.code_font())
            row.setToolTip(_VALUE, tip(text))
            row.setForeground(_TYPE, QColor(palette.muted))
            if text[0] == "<" or self._earlier.get(expression, text) != text:
                row.setForeground(_VALUE, QColor(palette.muted if text[0] == "<" else palette.error))
            self._values[expression] = text
            parent.addChild(row)
            row.setExpanded(expression in self._open)

    def _expand(self, row: QTreeWidgetItem) -> None:
        expression, session = row.data(_NAME, _EXPRESSION), self.controller.stopped
        self._open.add(expression)
        if not session or row.childCount():
            return
        inspector = session.inspector()
        inspector.edit = None
        try:
            type = inspector.evaluate(expression).type
        except DebugError:
            return
        owner = expression if re.fullmatch(r"[\w$.\[\]]+", expression) else f"({expression})"
        members = (type.element if type.kind == "pointer" else type).named_members
        count = 0 if members or not type.target else min(type.count or _ELEMENTS_IN_A_ROW, formatting.MAX_ELEMENTS)
        rows = [(each.name, f"{owner}.{each.name}") for each in members]
        self._add(row, rows + [(f"[{index}]", f"{owner}[{index}]") for index in range(count)], inspector)

    def _assign(self, row: QTreeWidgetItem, column: int) -> None:
        expression = row.data(_NAME, _EXPRESSION)
        if column == _VALUE and row.text(_VALUE) != self._values.get(expression):
            self.controller.execute(f"set var {expression} = {row.text(_VALUE)}")

    def menu_for(self, row: QTreeWidgetItem) -> QMenu:
        menu, expression = QMenu(self), row.data(_NAME, _EXPRESSION)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for title, verb in _COMMANDS.items():
            menu.addAction(caption(title), partial(self.controller.execute, f"{verb} {expression}"))
        return menu

    def _show_menu(self, point: QPoint) -> None:
        if row := self.itemAt(point):
            self.menu_for(row).popup(self.viewport().mapToGlobal(point))


class Watch(QWidget):
    """Delete removes the selected expression."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.watched: list[str] = []
        self.tree = ValueTree(controller, lambda _: self.watched)
        self.entry = QLineEdit(placeholderText="Add an expression, such as out[i] or *out@8")
        self.entry.returnPressed.connect(self._add)
        remove = self.tree.addAction("Remove", "Del", self._remove)
        remove.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.setLayout(column(self.tree, self.entry, spacing=2))

    def refresh(self) -> None:
        self.tree.refresh()
        if not self.tree.controller.stopped:
            self.tree.addTopLevelItems([QTreeWidgetItem([text]) for text in self.watched])

    def _add(self) -> None:
        if (text := self.entry.text().strip()) and text not in self.watched:
            self.watched.append(text)
        self.entry.clear()
        self.refresh()

    def _remove(self) -> None:
        if (row := self.tree.currentItem()) and (index := self.tree.indexOfTopLevelItem(row)) >= 0:
            del self.watched[index]
            self.refresh()
