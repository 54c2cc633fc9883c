"""The main window."""

from __future__ import annotations

from pathlib import Path

from PySide6.QtWidgets import QApplication

import tracestudio
from tracestudio.gui import style
from tracestudio.gui.studio import Studio
from tracestudio.gui.workspace import Workspace


class MainWindow(Workspace):
    def __init__(self) -> None:
        super().__init__(Studio())
        self.setCentralWidget(self.tabs)
        self.set_dark(False)
        self.restore_layout()

    def set_dark(self, dark: bool) -> None:
        self.studio.dark = dark
        style.apply(QApplication.instance(), self.studio.palette)
        self.studio.theme_changed.emit()

    def open_path(self, path: Path) -> None:
        self.studio.start("Opening", lambda progress: tracestudio.open(path), self.studio.show_trace)
