"""Drive the studio's window as a user does."""

import time

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QWidget

from tracestudio.gui.tasks import Task


def settle(window, seconds=180):
    """Wait until no work is left. The first run on a computer compiles the engine."""
    deadline, calm = time.monotonic() + seconds, 0
    while calm < 3:
        assert time.monotonic() < deadline, "the window stays busy"
        QTest.qWait(1)
        time.sleep(0.004)  # qWait keeps the interpreter's lock
        calm = 0 if Task.running or window.studio.project.busy else calm + 1


def open_file(window, path):
    window.open_path(path)
    settle(window)


def named(parent, name):
    """The one visible widget with this accessible name, or button with this text."""
    (found,) = (
        each
        for each in parent.findChildren(QWidget)
        if each.isVisible() and name in (each.accessibleName(), isinstance(each, QAbstractButton) and each.text())
    )
    return found


def click(parent, name):
    named(parent, name).click()
    QApplication.processEvents()


def type_into(parent, name, text):
    field = named(parent, name)
    field.selectAll()
    QTest.keyClick(field, Qt.Key.Key_Delete)
    QTest.keyClicks(field, text)


def pick(parent, name, text):
    combo = named(parent, name)
    index = combo.findText(text, Qt.MatchFlag.MatchStartsWith)
    assert index >= 0, f"{name} offers no {text}"
    combo.setCurrentIndex(index)
    combo.activated.emit(index)
    QApplication.processEvents()


def texts(parent):
    return "\n".join(each.text() for each in parent.findChildren(QLabel) if each.isVisible())


def click_row(table, row):
    place = table.visualRect(table.model().index(row, 0)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=place)
