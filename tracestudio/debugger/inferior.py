"""The job being debugged. It runs on a thread of its own, and waits at each launch while the debugger drives that."""

import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any

from tracestudio.api.jobs import Outcome, run_job
from tracestudio.api.launching import execution_type
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.layout import Status
from tracestudio.errors import Cancelled, Error
from tracestudio.io.launch_file import LaunchFile
from tracestudio.trace.launch import Launch

_POLL_SECONDS = 0.05


class HandedLaunch:
    """To the job it looks like an execution that ends in one go."""

    fraction_done = 0.0

    def __init__(self, arrivals: queue.Queue[Any], kernel: Kernel, launch: Launch, keep_going: bool) -> None:
        self.kernel, self.launch, self.keep_going = kernel, launch, keep_going
        self._arrivals = arrivals
        self.ending: queue.Queue[Status | None] = queue.Queue()  # None cancels it

    def advance(self) -> Status:
        self._arrivals.put(self)
        if (status := self.ending.get()) is None:
            raise Cancelled
        return status

    def close(self) -> None:
        pass


class Inferior:
    def __init__(self, launch_file: LaunchFile, output: Callable[[str], None]) -> None:
        self._arrivals: queue.Queue[HandedLaunch | Outcome | Exception | str] = queue.Queue()
        self._output, self._killed, self._ended = output, False, False
        self._waiting: HandedLaunch | None = None
        self._thread = threading.Thread(target=self._work, args=[launch_file], name="debugged job", daemon=True)
        self._thread.start()

    def _work(self, launch_file: LaunchFile) -> None:
        def hand_over(kernel: Kernel, launch: Launch, _deliver: object, keep_going: bool) -> Any:
            return HandedLaunch(self._arrivals, kernel, launch, keep_going)

        def progress(activity: str, fraction: float | None) -> None:
            if self._killed:
                raise Cancelled

        execution_type.set(hand_over)
        output = self._arrivals.put if launch_file.program else None  # a bare kernel's lines are shown as they come
        try:
            self._arrivals.put(run_job(launch_file, progress, output, lambda note: self._arrivals.put(f"{note}\n")))
        except Exception as problem:  # it is raised again on the debugger's thread
            self._arrivals.put(problem)

    def next_launch(self, poll: Callable[[], None]) -> HandedLaunch | Outcome:
        """Let the job go on to its next launch or its end. `poll` may raise `Interrupted`; then ask again later."""
        while True:
            try:
                arrival = self._arrivals.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                arrival = ""
            if isinstance(arrival, str):
                self._output(arrival)
                poll()
                continue
            self._waiting = arrival if isinstance(arrival, HandedLaunch) else None
            self._ended = self._waiting is None
            if isinstance(arrival, Exception):
                raise arrival
            return arrival

    def show_output(self) -> None:
        """What a program printed before its launch can arrive after it."""
        while not self._arrivals.empty() and isinstance(self._arrivals.queue[0], str):
            self._output(str(self._arrivals.get()))

    def end_launch(self, status: Status | None) -> None:
        if self._waiting:
            self._waiting.ending.put(status)
            self._waiting = None

    def kill(self) -> None:
        self._killed = True
        while not self._ended:
            self.end_launch(None)
            with contextlib.suppress(Error):
                self.next_launch(lambda: None)
