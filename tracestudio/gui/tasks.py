"""Run slow work on another thread, with progress and cancel."""

import contextvars
import logging
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, ClassVar

from PySide6.QtCore import QObject, Qt, Signal

from tracestudio.errors import Cancelled, Error
from tracestudio.progress import Progress

Work = Callable[[Progress], Any]
_REPORT_SECONDS = 0.05


def explain(error: BaseException) -> str:
    """An exception as a message for the user."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


class _Threads:
    """Idle threads are used again, since starting one holds the caller up until the system has scheduled it.

    An executor's threads would keep the process alive after its window has closed.
    """

    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, work: Callable[[], None]) -> None:
        self._waiting.put(work)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            contextvars.Context().run(self._waiting.get())
            self._idle.release()


_threads = _Threads()


class Task(QObject):
    """Calls `work(progress)` on another thread. All the signals arrive on the window's thread.

    After `cancel`, the next call of `progress` raises `Cancelled`, which `failed` delivers like any exception.
    """

    progressed = Signal(str, object)  # the activity, and the fraction done or None
    succeeded = Signal(object)
    failed = Signal(object)
    ended = Signal()  # after either
    _returned = Signal(object, object)

    running: ClassVar[set[Task]] = set()

    def __init__(self, work: Work, title: str = "") -> None:
        super().__init__()
        self.title, self.cancelled = title, False
        self._work: Work | None = work
        self._reported = ("", 0.0)
        self._over = threading.Event()
        self._returned.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def start(self) -> Task:
        Task.running.add(self)
        _threads.run(self._run)
        return self

    def cancel(self) -> None:
        self.cancelled = True

    @classmethod
    def cancel_all(cls, wait_seconds: float) -> None:
        """Give all work the chance to remove its temporary files and end its child processes."""
        tasks, deadline = list(cls.running), time.monotonic() + wait_seconds
        for task in tasks:
            task.cancel()
        for task in tasks:
            task._over.wait(max(deadline - time.monotonic(), 0))

    def _progress(self, activity: str, fraction: float | None) -> None:
        if self.cancelled:
            raise Cancelled
        now = time.monotonic()
        if activity != self._reported[0] or now - self._reported[1] > _REPORT_SECONDS:
            self._reported = activity, now
            self.progressed.emit(activity, fraction)

    def _run(self) -> None:
        work, self._work = self._work, None
        assert work
        try:
            # Wrapped, because Qt would convert a bare dict or tuple on its way through the queue.
            self._returned.emit(_Parcel(work(self._progress)), None)
        except Exception as error:
            if not isinstance(error, Error | OSError | MemoryError):
                logging.getLogger(__name__).exception("%s failed", self.title or "background work")
            self._returned.emit(None, error)
        finally:
            self._over.set()

    def _deliver(self, parcel: _Parcel | None, error: Exception | None) -> None:
        Task.running.discard(self)
        if parcel:
            self.succeeded.emit(parcel.content)
        else:
            self.failed.emit(error)
        self.ended.emit()


class _Parcel:
    def __init__(self, content: Any) -> None:
        self.content = content


class Latest(QObject):
    """Runs one piece of work at a time. A new request cancels the running one and replaces any that waits."""

    failed = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._task: Task | None = None
        self._waiting: tuple[Work, Callable[[Any], None]] | None = None
        self._done: Callable[[Any], None] | None = None

    @property
    def busy(self) -> bool:
        return self._task is not None

    def request(self, work: Work, done: Callable[[Any], None]) -> None:
        """`done` gets the result on the window's thread, unless a later request or `cancel` came first."""
        self.cancel()
        self._waiting = work, done
        if not self._task:
            self._start_next()

    def cancel(self) -> None:
        self._waiting = self._done = None
        if self._task:
            self._task.cancel()

    def _start_next(self) -> None:
        self._task = None
        if self._waiting:
            (work, self._done), self._waiting = self._waiting, None
            self._task = Task(work)
            self._task.succeeded.connect(self._succeed)
            self._task.failed.connect(self._fail)
            self._task.ended.connect(self._start_next)
            self._task.start()

    def _succeed(self, result: Any) -> None:
        if self._done:
            self._done(result)

    def _fail(self, error: Exception) -> None:
        if self._done:
            self.failed.emit(error)
