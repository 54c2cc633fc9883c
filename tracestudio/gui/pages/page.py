"""What the pages share: they are filled only while in sight, and are made of cards."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal, SignalInstance
from PySide6.QtGui import QKeyEvent, QMouseEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QLayout, QStackedWidget, QWidget

from tracestudio.gui.studio import Studio
from tracestudio.gui.widgets import EmptyState, Item, column, label, panel


class Page(QStackedWidget):
    """Shows `empty` or its content. It is filled again after `changes`, and for another trace, launch or theme."""

    def __init__(self, studio: Studio, *changes: SignalInstance, follows_trace: bool = True) -> None:
        super().__init__()
        self.studio, self.empty = studio, EmptyState()
        self._stale, self._launch = True, studio.selection.launch
        self.addWidget(self.empty)
        if follows_trace:
            changes += studio.trace_changed, studio.results_changed, studio.theme_changed
            studio.selection_changed.connect(self._follow_selection)
            studio.running_changed.connect(self._follow_run)
        for signal in changes:
            signal.connect(self.invalidate)

    def fill(self) -> None:
        raise NotImplementedError

    def launch_changed(self) -> None:
        self.invalidate()

    def invalidate(self) -> None:
        self._stale, self._launch = not self.isVisible(), self.studio.selection.launch
        if self.isVisible():
            self.fill()

    def say(self, title: str, advice: str, action: str = "", command: str = "") -> None:
        """Show the empty state. `command` is one of the window's, which the button `action` gives."""
        self.empty.say(title, advice, action, lambda: self.studio.command_requested.emit(command))
        self.setCurrentWidget(self.empty)

    def say_no_trace(self, what: str) -> None:
        if self.studio.is_running:
            self.say(
                "Running…", "The first run on a computer takes longer, since it compiles the engine.", "Stop", "stop"
            )
        elif self.studio.project.job:
            self.say("Nothing has run yet", f"Run the kernel to see {what}.", "Run", "run")
        else:
            self.say("Nothing is open", f"Open a kernel or a trace to see {what}.", "Open…", "open")

    def show_content(self, content: QWidget) -> None:
        """Whatever content was shown before is deleted."""
        if self.indexOf(content) < 0:
            if old := self.widget(1):
                self.removeWidget(old)
                old.setEnabled(False)
                old.deleteLater()
            self.addWidget(content)
        self.setCurrentWidget(content)

    def _follow_run(self) -> None:
        if not self.studio.trace and self.currentWidget() is self.empty:
            self.invalidate()

    def _follow_selection(self) -> None:
        if self._launch != self.studio.selection.launch:
            self._launch = self.studio.selection.launch
            self.launch_changed()

    def showEvent(self, event: QShowEvent) -> None:
        if self._stale:
            self.invalidate()


def card(title: str, *items: Item) -> QFrame:
    return panel(column(label(title, "strong", wrap=True), *items, margin=12), "card")


class Choice(QFrame):
    """A card that works as a button."""

    chosen = Signal()

    def __init__(self, layout: QLayout) -> None:
        super().__init__()
        self.setProperty("role", "choice")
        self.setLayout(layout)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.rect().contains(event.position().toPoint()):
            self.chosen.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.chosen.emit()
        else:
            super().keyPressEvent(event)


class Tiles(QWidget):
    """Widgets in as many equal columns as there is room for. `balanced` ones fill their rows evenly."""

    def __init__(self, tiles: Sequence[QWidget], least_width: int, balanced: bool = True, spacing: int = 10) -> None:
        super().__init__()
        self.tiles, self._least_width, self._columns = tiles, least_width, 0
        self._balanced = balanced
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setHorizontalSpacing(10)
        self._grid.setVerticalSpacing(spacing)
        self.setMinimumWidth(least_width)
        self._arrange(900)

    def _arrange(self, width: int) -> None:
        count = max(len(self.tiles), 1)
        most = max((width + 10) // (self._least_width + 10), 1)
        rows = -(-count // most)
        if (columns := -(-count // rows) if self._balanced else most) != self._columns:
            for index in range(max(columns, self._columns)):
                self._grid.setColumnStretch(index, int(index < columns))
            self._columns = columns
            for index, tile in enumerate(self.tiles):
                self._grid.removeWidget(tile)
                self._grid.addWidget(tile, *divmod(index, columns))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange(self.width())
