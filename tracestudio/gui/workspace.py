"""The arrangement of the window's tabs and docks, which is remembered."""

import functools
from collections.abc import Callable

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

from tracestudio.gui import settings
from tracestudio.gui.panels import PANELS, Host
from tracestudio.gui.studio import Studio
from tracestudio.gui.widgets import caption

_LAYOUT_VERSION = 1
_WIDE_WINDOW = 1560  # narrower than this, the inspector shares the left side with the forms
_FIRST_SIZE, _FRAME_ROOM = QSize(1680, 1000), 48
_Area = Qt.DockWidgetArea


class Workspace(QMainWindow):
    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.studio = studio
        self.hosts: dict[str, Host] = {}
        self.docks: dict[str, QDockWidget] = {}
        self.tabs = QTabWidget()
        self.tabs.setDocumentMode(True)
        self.setTabPosition(_Area.AllDockWidgetAreas, QTabWidget.TabPosition.South)
        self.setCorner(Qt.Corner.BottomLeftCorner, _Area.LeftDockWidgetArea)
        self.setCorner(Qt.Corner.BottomRightCorner, _Area.RightDockWidgetArea)
        for panel in PANELS:
            create = functools.partial(panel.create, studio)
            if panel.place == "tab":
                self.add_tab(panel.name, panel.title, create)
            else:
                self.hosts[panel.name] = Host(panel.title, create, in_dock=True)
                self.docks[panel.name] = dock = QDockWidget(panel.title, self)
                dock.setObjectName(panel.name)
                dock.setWidget(self.hosts[panel.name])
                dock.visibilityChanged.connect(self.hosts[panel.name].build)
        studio.view_requested.connect(self.view)

    def add_tab(self, name: str, title: str, create: Callable[[], QWidget]) -> None:
        self.hosts[name] = Host(title, create)
        self.tabs.addTab(self.hosts[name], caption(title))

    def remove_tab(self, name: str) -> None:
        self.tabs.removeTab(self.tabs.indexOf(self.hosts[name]))
        self.hosts.pop(name).deleteLater()

    def view(self, name: str) -> QWidget:
        """Bring a tab or a dock to the front, and return its widget."""
        widget = self.hosts[name].widget
        if name in self.docks:
            self.docks[name].show()
            self.docks[name].raise_()
        else:
            self.tabs.setCurrentWidget(self.hosts[name])
        return widget

    @property
    def current_tab(self) -> str:
        return next(name for name, host in self.hosts.items() if host is self.tabs.currentWidget())

    def reset_layout(self) -> None:
        areas = {"left": _Area.LeftDockWidgetArea, "bottom": _Area.BottomDockWidgetArea}
        areas["right"] = _Area.RightDockWidgetArea if self.width() >= _WIDE_WINDOW else areas["left"]
        first: dict[Qt.DockWidgetArea, QDockWidget] = {}
        for panel in PANELS:
            if dock := self.docks.get(panel.name):
                dock.setFloating(False)
                self.addDockWidget(areas[panel.place], dock)
                if first.setdefault(areas[panel.place], dock) is not dock:
                    self.tabifyDockWidget(first[areas[panel.place]], dock)
                # The bottom docks open when they have something to say.
                dock.setVisible(panel.place != "bottom")
        self.docks["launch"].raise_()
        self.resizeDocks([self.docks["inspector"], self.docks["launch"]], [300, 330], Qt.Orientation.Horizontal)
        self.resizeDocks([self.docks["output"]], [170], Qt.Orientation.Vertical)

    def restore_layout(self) -> None:
        geometry, state = (settings.store().value(key) for key in ("geometry", "docks"))
        if not (isinstance(geometry, QByteArray) and self.restoreGeometry(geometry)):
            room = self.screen().availableGeometry()
            self.resize(_FIRST_SIZE.boundedTo(room.size()))
        self.reset_layout()
        if isinstance(state, QByteArray):
            self.restoreState(state, _LAYOUT_VERSION)

    def show_on_screen(self) -> None:
        """Maximised if its frame, whose size is unknown as yet, could push the status bar off the screen."""
        if self.height() + _FRAME_ROOM > self.screen().availableGeometry().height():
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self.show()

    def save_layout(self) -> None:
        store = settings.store()
        store.setValue("geometry", self.saveGeometry())
        store.setValue("docks", self.saveState(_LAYOUT_VERSION))
