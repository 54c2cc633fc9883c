"""Run what the forms say, in the background, and show what came of it."""

import time
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from tracestudio.errors import Cancelled, SourceError
from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Task
from tracestudio.progress import Progress
from tracestudio.trace import wording

if TYPE_CHECKING:
    from tracestudio.api.jobs import Outcome
    from tracestudio.api.runs import Trace
    from tracestudio.io.launch_file import LaunchFile


class Runner(QObject):
    finished = Signal()  # with a new trace

    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.studio = studio
        self.task: Task | None = None
        self.seconds = 0.0  # that the present trace took
        self._started, self._printed = 0.0, False
        self._job: LaunchFile | None = None
        self._console = QTimer(self, interval=100)
        self._console.timeout.connect(studio.output_changed)

    def run(self, job: LaunchFile) -> None:
        studio, around = self.studio, self.studio.around_run
        self._job, self._started, self._printed = job, time.monotonic(), False
        console: list[str] = []

        def output(text: str) -> None:
            self._printed = True
            if job.program:
                console.append(text)

        def work(progress: Progress) -> Outcome:
            from tracestudio.api.jobs import run_job

            with around(job) as prepared:
                return run_job(prepared, progress, output, lambda note: console.append(f"tracestudio: {note}\n"))

        studio.console = console if job.program else None
        if job.program:
            studio.view_requested.emit("output")
            self._console.start()
        self.task = studio.start("Starting", work, self._show, self._fail)
        self._announce()

    def stop(self) -> None:
        if self.task:
            self.task.cancel()

    def abandon(self) -> None:
        """Stop the run and ignore its outcome, because something else is being opened."""
        if self.task:
            self.task.cancel()
            self.task.succeeded.disconnect(self._show)
            self.task.failed.disconnect(self._fail)
            self._end()

    def _end(self) -> None:
        self.task = None
        self._console.stop()
        self._announce()

    def _announce(self) -> None:
        self.studio.is_running = bool(self.task)
        self.studio.running_changed.emit()

    def _fail(self, error: Exception) -> None:
        self._end()
        self.studio.output_changed.emit()
        self.studio.report(error)
        if isinstance(error, SourceError) and error.line:
            self.studio.show_line(error.file, error.line)

    def _launch_to_show(self, trace: Trace) -> int:
        """The one that the user was studying, if this run has it too."""
        from tracestudio.gui.opening import busiest_launch

        earlier, index = self.studio.launch, self.studio.selection.launch
        if earlier and index < len(trace.launches) and trace.launches[index].kernel == earlier.kernel:
            return index
        return busiest_launch(trace)

    def _show(self, outcome: Outcome) -> None:
        studio, self.seconds = self.studio, time.monotonic() - self._started
        self._end()
        studio.job, studio.outcome = self._job, outcome
        studio.show_trace(outcome.trace, self._launch_to_show(outcome.trace))
        if self._printed:
            studio.view_requested.emit("output")
        self.finished.emit()
        launches = wording.counted(len(outcome.trace.launches), "launch")
        status = f"; the program ended with status {outcome.status}" if studio.console is not None else ""
        studio.message_posted.emit(f"Ran {launches} in {self.seconds:.2f} s{status}")
        if outcome.notes and studio.console is None:
            studio.notice_posted.emit("\n".join(outcome.notes))
        if type(outcome.error) is Cancelled:
            studio.message_posted.emit("Cancelled; the trace holds what ran")
        elif outcome.error:
            studio.error_raised.emit(outcome.error)
            if outcome.fault and outcome.trace.launches:
                studio.show_finding(outcome.fault, len(outcome.trace.launches) - 1)
