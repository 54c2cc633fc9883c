"""The debugger's dock: toolbar, focus, lanes, stack, values and console."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QApplication,
    QDockWidget,
    QLineEdit,
    QListWidget,
    QMainWindow,
    QMenu,
    QSizePolicy,
    QSplitter,
    QTabWidget,
    QToolBar,
    QWidget,
)

from tracestudio.debugger import formatting
from tracestudio.debugger.breakpoints import Breakpoint, Spot
from tracestudio.gui.debugging.console import ConsoleView
from tracestudio.gui.debugging.controller import Controller
from tracestudio.gui.debugging.lanes import Lanes
from tracestudio.gui.debugging.memory import Memory
from tracestudio.gui.debugging.points import PointDialog, PointList
from tracestudio.gui.debugging.variables import ValueTree, Watch, registers, variable_names
from tracestudio.gui.studio import Selection, Studio
from tracestudio.gui.widgets import column, label, row, set_role, tip

# The command, its name in the menu and on the toolbar, and its shortcut. None separates groups.
_MOVES = (
    ("continue", "Continue", "Continue", "F8"),
    None,
    ("next", "Step over", "Over", "F10"),
    ("step", "Step into", "Into", "F11"),
    ("finish", "Step out", "Out", "Shift+F11"),
    ("stepi", "Step one instruction", "Instruction", "Ctrl+F11"),
    None,
    ("reverse-continue", "Continue backwards", "◂ Continue", "Shift+F8"),
    ("reverse-next", "Step back over", "◂ Over", "Shift+F10"),
    ("reverse-step", "Step back into", "◂ Into", "Ctrl+Shift+F10"),
    ("reverse-stepi", "Step back one instruction", "◂ Instruction", "Ctrl+Shift+F11"),
    None,
)
_MOST_FRAMES, _HEIGHT = 200, 270


class DebuggerPanel(QWidget):
    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.studio = studio
        self.controller = controller = Controller(studio, self)
        self.toolbar, self.status = QToolBar(), label(role="muted")
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.moves: dict[str, QAction] = {}
        for move in _MOVES:
            if move:
                self.moves[move[0]] = self._action(*move[1:], partial(controller.execute, move[0]))
            else:
                self.toolbar.addSeparator()
        self.pause = self._action("Pause", "Pause", "Ctrl+F8", controller.interrupt)
        self.end = self._action("Stop debugging", "Stop", "Shift+F6", controller.stop)
        self.block, self.thread_index, self.lanes, self.stack = QLineEdit(), QLineEdit(), Lanes(studio), QListWidget()
        for name, entry in (("Block", self.block), ("Thread", self.thread_index)):
            entry.setAccessibleName(f"{name} in focus")
            entry.returnPressed.connect(self._switch_focus)
        self.lanes.chosen.connect(lambda lane: controller.execute(f"cuda lane {lane}"))
        self.stack.currentRowChanged.connect(self._select_frame)
        self.pages: dict[str, Any] = {
            "Variables": ValueTree(controller, variable_names),
            "Watch": Watch(controller),
            "Registers": ValueTree(controller, registers),
            "Memory": Memory(controller),
            "Breakpoints": PointList(controller),
        }
        self.tabs, self.console = QTabWidget(), ConsoleView(controller)
        for name, page in self.pages.items():
            self.tabs.addTab(page, name)
        self.tabs.currentChanged.connect(self._refresh)
        self._lay_out()
        controller.changed.connect(self._refresh)
        studio.theme_changed.connect(self._refresh)
        studio.gutter_menu_requested.connect(self._show_gutter_menu)
        if application := QApplication.instance():
            application.aboutToQuit.connect(self._leave)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(1000, _HEIGHT)

    def start(self, selection: Selection | None = None) -> None:
        window, dock = self.window(), self.parentWidget()
        while dock and not isinstance(dock, QDockWidget):
            dock = dock.parentWidget()
        if isinstance(dock, QDockWidget) and isinstance(window, QMainWindow) and dock.height() < _HEIGHT:
            window.resizeDocks([dock], [_HEIGHT], Qt.Orientation.Vertical)
        self.controller.start(selection)

    def gutter_menu(self, file: str, line: int) -> QMenu:
        controller, menu = self.controller, QMenu(self)
        existing = controller.point_at(file, line)
        point = existing or Breakpoint(spot=Spot(file=file, line=line))
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Remove" if existing else "Add breakpoint", lambda: controller.toggle_breakpoint(file, line))
        menu.addAction("Condition…", lambda: PointDialog(controller, point, self).open())
        menu.addAction("Tracepoint…", lambda: PointDialog(controller, point, self, logging=True).open())
        if (session := controller.stopped) is not None:
            place = f'"{file or session.stopped.symbols.module.name}":{line}'
            menu.addAction("Run this thread to here", lambda: controller.execute(f"until {place}"))
        return menu

    def _show_gutter_menu(self, file: str, line: int, where: QPoint) -> None:
        self.gutter_menu(file, line).popup(where)

    def _action(self, text: str, short: str, shortcut: str, triggered: Callable[[], None]) -> QAction:
        action = QAction(text, self, iconText=short, toolTip=f"{text} ({shortcut})")
        action.setShortcut(shortcut)
        action.triggered.connect(lambda: triggered())
        self.toolbar.addAction(action)
        self.addAction(action)
        return action

    def _lay_out(self) -> None:
        left, splitter = QWidget(), QSplitter()
        focus = row(label("Block"), self.block, label("Thread"), self.thread_index)
        left.setLayout(column(focus, self.lanes, self.stack, spacing=4))
        for index, (part, stretch) in enumerate(((left, 0), (self.tabs, 1), (self.console, 1))):
            splitter.addWidget(part)
            splitter.setStretchFactor(index, stretch)
        splitter.setSizes([280, 460, 300])
        splitter.setHandleWidth(6)
        self.toolbar.setFixedHeight(self.fontMetrics().height() + 18)
        self.toolbar.setContentsMargins(0, 0, 0, 0)
        bar, body = row(self.toolbar, self.status), column(splitter, margin=4, spacing=2)
        bar.setStretch(1, 1)
        body.insertLayout(0, bar)
        body.setStretch(1, 1)
        self.setLayout(body)

    def _switch_focus(self) -> None:
        self.controller.execute(f"cuda block {self.block.text()} thread {self.thread_index.text()}")

    def _select_frame(self, level: int) -> None:
        if (session := self.controller.stopped) and level >= 0 and level != session.level:
            self.controller.execute(f"frame {level}")

    def _leave(self) -> None:
        if self.controller.console and not self.controller.busy:
            self.controller.console.session.kill()
        self.controller.interrupt()

    def _refresh(self) -> None:
        controller, session = self.controller, self.controller.stopped
        for action in self.moves.values():
            action.setEnabled(session is not None)
        self.moves["continue"].setEnabled(controller.running and not controller.busy)
        self.pause.setEnabled(controller.busy)
        self.end.setEnabled(controller.running)
        self._show_status()
        if controller.busy:  # what is shown stays until the next stop, so that steps do not flicker
            return
        indices = session.stopped.launch.locate(*session.focus) if session else ((), ())
        for entry, index in zip((self.block, self.thread_index), indices, strict=True):
            entry.setText(", ".join(map(str, index)))
            entry.setEnabled(session is not None)
        self.lanes.refresh(session)
        self.stack.blockSignals(True)
        self.stack.clear()
        if session:
            calls, ptx = [each.activation for each in session.stack[:_MOST_FRAMES]], session.stopped.launch.code.module
            self.stack.addItems([f"{each.function}   {formatting.place_of(each, ptx)}" for each in calls])
        self.stack.setCurrentRow(session.level if session else -1)
        self.stack.blockSignals(False)
        self.pages[self.tabs.tabText(self.tabs.currentIndex())].refresh()

    def _show_status(self) -> None:
        controller, session = self.controller, self.controller.stopped
        stop = controller.console.last_stop if controller.console and session else None
        text = "Running…" if controller.running else "Click in the margin for a breakpoint, then Debug (F6)"
        if session and stop:
            text = f"{stop.finding.kind}: {stop.finding.message}" if stop.finding else "Stopped"
            text = f"{stop.point.title} {stop.point.number}" if stop.point else text
            if not stop.finding and not session.stopped.symbols.has_variables:
                text += ". This build has no variables' names (-G); see Registers"
        self.status.setText(text)
        self.status.setToolTip(tip(text))
        set_role(self.status, "error" if stop and stop.finding else "muted")
