"""Start Qt and show the window."""

import gc
import importlib
import os
import signal
import sys
import traceback
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QMessageLogContext, Qt, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

import tracestudio
from tracestudio.gui import display, style
from tracestudio.gui.tasks import Task
from tracestudio.gui.window import MainWindow

# The window's thread asks for the interpreter's lock after many a Qt call, and waits this long each time.
# The wait starts afresh whenever a worker drops the lock for an instant, so it must be shorter than a tiny launch.
_SWITCH_SECONDS = 0.00003
_YOUNG_OBJECTS, _MANY_OBJECTS = 5000, 1_500_000


def _start_qt() -> QApplication:
    """Qt aborts the process if it finds no platform, so give advice and leave before it does."""
    complaints: list[str] = []

    def listen(kind: QtMsgType, context: QMessageLogContext, message: str) -> None:
        if kind == QtMsgType.QtFatalMsg:
            print(f"tracestudio: {display.diagnose((complaints or [message])[0])}", file=sys.stderr, flush=True)
            os._exit(1)
        complaints.append(message)

    earlier = qInstallMessageHandler(listen)
    application = QApplication(["tracestudio"])
    qInstallMessageHandler(earlier)
    return application


def _may_pause() -> bool:
    """A full collection takes a second with a million printed lines, so it then waits until nobody is looking."""
    is_watched = QApplication.applicationState() == Qt.ApplicationState.ApplicationActive
    return not (is_watched and _MANY_OBJECTS < sys.getallocatedblocks() < 16 * _MANY_OBJECTS)


def _collect_garbage() -> None:
    """The collector must not run by itself: on a worker's thread it would delete Qt objects, which crashes."""
    young, _, older = gc.get_count()
    if young > _YOUNG_OBJECTS:
        gc.collect(2 if older > 20 and not Task.running and _may_pause() else 1)


def _warm_up() -> None:
    """While the user chooses what to open, import what the first run would otherwise wait for."""
    task = Task(lambda progress: importlib.import_module("numba"))
    task.ended.connect(gc.freeze)  # which keeps later collections short
    task.start()


def create_application() -> QApplication:
    application = QApplication.instance() or _start_qt()
    assert isinstance(application, QApplication)
    if application.applicationName() != "TraceStudio":
        application.setApplicationName("TraceStudio")
        application.setApplicationVersion(tracestudio.__version__)
        application.setDesktopFileName("tracestudio")
        application.setStyle("Fusion")
        application.setWindowIcon(QIcon(str(style.ICONS / "tracestudio.svg")))
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()
        gc.disable()
        timer = QTimer(application, interval=100)
        timer.timeout.connect(_collect_garbage)
        timer.start()
    return application


def run_studio(path: Path | None) -> int:
    application = create_application()
    window = MainWindow()

    def show_exception(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
        if not isinstance(error, tracestudio.Error):
            traceback.print_exception(kind, error, stack)
        window.studio.error_raised.emit(error)

    sys.excepthook = show_exception
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: application.exit(128 + number))
    window.show_on_screen()
    QTimer.singleShot(1000, _warm_up)
    if path:
        QTimer.singleShot(0, lambda: window.open_path(path))
    status = application.exec()
    Task.cancel_all(wait_seconds=10)
    return status
