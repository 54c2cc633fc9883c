"""The list of breakpoints, and the dialog for one's condition and logged expressions."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

from tracestudio.debugger import expressions
from tracestudio.debugger.breakpoints import Breakpoint, Point
from tracestudio.debugger.commands.breaking import describe, split_expressions
from tracestudio.debugger.datatypes import DebugError
from tracestudio.gui.debugging.controller import Controller
from tracestudio.gui.widgets import label


class PointDialog(QDialog):
    """A point that is not in the controller's list is added on OK."""

    def __init__(self, controller: Controller, point: Point, parent: QWidget, logging: bool = False) -> None:
        super().__init__(parent)
        self.controller, self.point = controller, point
        self.setWindowTitle(f"{'Tracepoint' if logging else point.title}: {describe(point)}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(460)
        self.condition = QLineEdit(point.condition, placeholderText="threadIdx.x == 5 && sum > 1")
        self.logged = QLineEdit(", ".join(getattr(point, "logged", ())), placeholderText="i, sum")
        self.problem = label(role="error", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout(self)
        form.addRow("Only if", self.condition)
        if isinstance(point, Breakpoint):
            form.addRow("Log, and do not stop", self.logged)
            form.addRow(label("Logged values appear in the Values view after the next Run.", "muted"))
        form.addRow(self.problem)
        form.addRow(buttons)
        (self.logged if logging else self.condition).setFocus()

    def accept(self) -> None:
        condition, logged = self.condition.text().strip(), split_expressions(self.logged.text())
        try:
            for text in filter(None, (condition, *logged)):
                expressions.check_syntax(text)
        except DebugError as problem:
            self.problem.setText(str(problem))
            return
        self.point.condition = condition
        if isinstance(self.point, Breakpoint):
            self.point.logged = logged
        if self.point not in self.controller.points:
            self.controller.points.add(self.point)
        self.controller.publish()
        super().accept()


class PointList(QTreeWidget):
    """Double-click edits a point, and Delete removes it."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller, self._shown = controller, list[Point]()
        self.setHeaderLabels(["Number", "What", "Only if", "Hits"])
        self.setRootIsDecorated(False)
        self.setColumnWidth(1, 170)
        self.itemChanged.connect(self._switch, Qt.ConnectionType.QueuedConnection)
        self.itemActivated.connect(lambda row: PointDialog(controller, self._point(row), self).open())
        self.addAction("Remove", "Del", self._remove).setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

    def refresh(self) -> None:
        self.clear()
        self._shown = self.controller.points[:]
        for point in self._shown:
            row = QTreeWidgetItem([str(point.number), describe(point), point.condition, str(point.hits)])
            row.setCheckState(0, Qt.CheckState.Checked if point.enabled else Qt.CheckState.Unchecked)
            self.addTopLevelItem(row)

    def _point(self, row: QTreeWidgetItem) -> Point:
        return self._shown[self.indexOfTopLevelItem(row)]

    def _switch(self) -> None:
        for index, point in enumerate(self._shown):
            point.enabled = (
                self.model().index(index, 0).data(Qt.ItemDataRole.CheckStateRole) == Qt.CheckState.Checked.value
            )
        self.controller.publish()

    def _remove(self) -> None:
        if (row := self.currentItem()) and self._point(row) in self.controller.points:
            self.controller.points.remove(self._point(row))
            self.controller.publish()
