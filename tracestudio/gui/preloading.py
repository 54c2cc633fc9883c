"""Import in the background what would otherwise hold the window up later."""

import contextlib
import importlib
from typing import Any

from PySide6 import QtCore, QtGui, QtSvg, QtWidgets

from tracestudio.gui.panels import PANELS
from tracestudio.progress import Progress


def complete_qt() -> None:
    """PySide builds a class when it is first named, and crashes if another thread names it meanwhile."""
    for module in (QtCore, QtGui, QtWidgets, QtSvg):
        for name in dir(module):
            getattr(module, name)


def preload(progress: Progress) -> Any:
    """Return the plugins' views. `complete_qt` must have run."""
    for module in ("tracestudio.gui.opening", "tracestudio.gui.forms.kernel", "tracestudio.gui.forms.sections"):
        importlib.import_module(module)
    for each in PANELS:
        progress("Loading", None)
        with contextlib.suppress(Exception):  # its tab says what is wrong
            importlib.import_module(each.module)
    return importlib.import_module("tracestudio.plugins.registry").views()
