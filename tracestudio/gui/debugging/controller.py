"""Joins a debugging session to the studio: commands run in the background, and stops move the shared selection."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, Signal

from tracestudio.debugger import tracepoints
from tracestudio.debugger.breakpoints import Breakpoint, Points, Spot, names_file
from tracestudio.debugger.console import Console
from tracestudio.debugger.driver import Thread
from tracestudio.debugger.events import first_position
from tracestudio.debugger.naming import COORDINATES
from tracestudio.debugger.session import Session
from tracestudio.errors import Error
from tracestudio.gui.source.edits import moved_lines
from tracestudio.gui.studio import Place, Selection, Studio
from tracestudio.gui.tasks import Task, explain
from tracestudio.io.launch_file import LaunchFile
from tracestudio.progress import Progress
from tracestudio.trace.launch import Launch


class Controller(QObject):
    """Widgets may read `session` only while `stopped` says so; at other times another thread may be moving it."""

    changed = Signal()
    printed = Signal(str, bool)  # the text, and whether it is an error

    def __init__(self, studio: Studio, parent: QObject) -> None:
        super().__init__(parent)
        self.studio, self.points = studio, Points()
        self.console: Console | None = None
        self.busy = False
        self._launch_file: LaunchFile | None = None
        self._selecting = self._stop_when_idle = False
        studio.around_run = self._with_tracepoints
        studio.gutter_clicked.connect(self.toggle_breakpoint)
        studio.project.lines_moved.connect(self._move_breakpoints)
        studio.selection_changed.connect(self._follow_selection)

    @property
    def running(self) -> bool:
        return self.busy or bool(self.console and self.console.session.is_running)

    @property
    def stopped(self) -> Session | None:
        """The session, while it stands in a kernel."""
        session = self.console.session if self.console and not self.busy else None
        return session if session and session.driver and session.stack else None

    def start(self, selection: Selection | None = None) -> None:
        """Run to the first breakpoint, or without any to the first line; with a selection, to that event."""
        if self.busy:
            return
        if selection is None:
            stops = any(each.enabled and not getattr(each, "logged", ()) for each in self.points)
            if self._open(None):
                self.execute("run" if stops else "start")
            return
        studio = self.studio
        if studio.job is None or studio.trace is None:
            studio.report(Error("A trace file holds no inputs to run again. Open its launch file and run that first."))
            return
        launch = studio.trace.launches[selection.launch]
        if launch.block_step > 1 or (
            studio.job.program and any(map(studio.job.program.options.get, ("kernels", "launches")))
        ):
            studio.report(
                Error("This trace is a sample. Record every launch and block to debug from one of its events.")
            )
            return
        thread = None if selection.warp is None else Thread(selection.warp, selection.lane or 0)

        def run_there(console: Console) -> None:
            position = selection.position
            if position is None:
                position = first_position(launch.chunks, selection.warp, selection.lane, selection.instruction)
            console.report(console.session.start((selection.launch, position), thread, launch.code.ptx))

        if self._open(studio.job):
            self._in_background(run_there)

    def execute(self, line: str) -> None:
        if not self.busy and (self.running or self._is_current() or self._open(None)):
            self.printed.emit(f"(tracestudio) {line}\n", False)
            self._in_background(lambda console: console.execute(line))

    def interrupt(self) -> None:
        if self.console:
            self.console.session.interrupt()

    def stop(self) -> None:
        if self.busy:
            self._stop_when_idle = True
            self.interrupt()
        elif self.running:
            self.execute("kill")

    def point_at(self, file: str, line: int) -> Breakpoint | None:
        def is_there(spot: Spot) -> bool:
            return spot.line == line and (spot.file == file or bool(spot.file and file and names_file(spot.file, file)))

        return next((each for each in self.points if isinstance(each, Breakpoint) and is_there(each.spot)), None)

    def toggle_breakpoint(self, file: str, line: int) -> None:
        if point := self.point_at(file, line):
            self.points.remove(point)
        else:
            self.points.add(Breakpoint(spot=Spot(file=file, line=line)))
        self.publish()

    def _move_breakpoints(self, old: str, new: str) -> None:
        """They stay with their lines as the source is edited, except while the old text is being debugged."""
        job = self.studio.project.job
        if not job or self.running:
            return
        ptx = job.source.name * (job.source.suffix.lower() == ".ptx")
        for point in (each for each in self.points if isinstance(each, Breakpoint) and each.spot.line):
            if names_file(point.spot.file or ptx, str(job.source)):
                line = moved_lines(old, new)[: point.spot.line + 1].max()  # of a deleted line, the one before
                point.spot = replace(point.spot, line=max(int(line), 1))
        self.publish()

    def forget_points(self) -> None:
        for point in self.points[:]:
            self.points.remove(point)
        self.publish()

    def publish(self) -> None:
        """Show the breakpoints and the current line in the Source view, and have the panel's widgets refresh."""
        session = self.stopped
        files = [*(session.stopped.launch.code.sources if session else ()), ""]

        def place(spot: Spot) -> Place:
            return next(
                (name for name in files if spot.file and names_file(spot.file, name)), spot.file or ""
            ), spot.line

        points = [each for each in self.points if isinstance(each, Breakpoint) and each.enabled and each.spot.line]
        marks: dict[str, Any] = {
            "breakpoints": frozenset(place(each.spot) for each in points),
            "tracepoints": frozenset(place(each.spot) for each in points if each.logged),
        }
        if session:
            pc = session.stack[session.level].pc
            self.studio.set_marks(**marks, code=session.stopped.launch.code, instruction=pc)
        else:
            self.studio.set_marks(**marks, **({} if self.busy else {"code": None, "instruction": None}))
        self.changed.emit()

    def _form(self) -> LaunchFile:
        if self.studio.form_launch is None:
            raise Error("There is nothing to debug; open a kernel or a program first.")
        return self.studio.form_launch()

    def _is_current(self) -> bool:
        with contextlib.suppress(Error):
            return self.console is not None and self._launch_file == self._form()
        return False

    def _open(self, traced: LaunchFile | None) -> bool:
        """A new session: on the forms with -G, or on the build that made the trace."""
        try:
            self._launch_file = None if traced else self._form()
            session = Session(traced or self._form(), lambda text: self.printed.emit(text, False), not traced)
        except Error as problem:
            self.studio.report(problem)
            return False
        session.points, old = self.points, self.console
        self.console = Console(session, session.output, lambda text: self.printed.emit(text, True))
        if old:
            old.session.kill()
            self.console.displays = old.displays
            session.break_on_launch, session.catch_up = old.session.break_on_launch, old.session.catch_up
        return True

    def _in_background(self, work: Callable[[Console], object]) -> None:
        console = self.console
        assert console

        def run(progress: Progress) -> None:
            work(console)

        task = Task(run, "Debugging")
        task.failed.connect(self._show_failure)
        task.ended.connect(self._finished)
        self.busy = True
        self.changed.emit()
        task.start()

    def _show_failure(self, error: Exception) -> None:
        self.printed.emit(f"{explain(error)}\n", True)

    def _finished(self) -> None:
        self.busy, stopping, self._stop_when_idle = False, self._stop_when_idle, False
        if session := self.stopped:
            self._select_focus(session)
            self.studio.view_requested.emit("source")
            if self.console and self.console.last_stop and self.console.last_stop.finding:
                self.studio.message_posted.emit(str(self.console.last_stop.finding))
        self.publish()
        if stopping:
            self.stop()

    def _traced_launch(self, session: Session) -> Launch | None:
        """The trace's counterpart of the launch that is being debugged."""
        launches, live = self.studio.trace.launches if self.studio.trace else (), session.stopped.launch
        traced = launches[session.launch_number] if session.launch_number < len(launches) else None
        return (
            traced
            if traced and (traced.kernel, traced.grid, traced.block) == (live.kernel, live.grid, live.block)
            else None
        )

    def _select_focus(self, session: Session) -> None:
        if (traced := self._traced_launch(session)) is None:
            return
        timeline, pc, code = session.stopped.timeline, session.stack[0].pc, session.stopped.launch.code
        same_build = traced.code.ptx == code.ptx
        instruction = pc if same_build else None
        is_event = same_build and timeline.is_undisturbed and timeline.now[2:] == (session.focus.warp, pc)
        self._selecting = True
        try:
            position = timeline.position if is_event else None
            self.studio.select_point(
                launch=session.launch_number, **session.focus._asdict(), instruction=instruction, position=position
            )
        finally:
            self._selecting = False

    def _follow_selection(self) -> None:
        """A click in a view moves the focus if that thread is running; it never moves the kernel."""
        session, selection = self.stopped, self.studio.selection
        if self._selecting or not session or selection.warp is None or selection.launch != session.launch_number:
            return
        thread = Thread(selection.warp, selection.lane or 0)
        if self._traced_launch(session) and thread != session.focus and session.stopped.backtrace(thread):
            session.focus, session.level = thread, 0
            self.publish()

    @contextlib.contextmanager
    def _with_tracepoints(self, job: LaunchFile) -> Iterator[LaunchFile]:
        """Entered on the thread of an ordinary run."""
        points = [each for each in self.points[:] if isinstance(each, Breakpoint) and each.logged and each.enabled]
        if not points:
            yield job
            return
        texts = " ".join(text for each in points for text in (each.condition, *each.logged))
        needs_names = bool(set(re.findall(r"(?<![\w.$%])[A-Za-z_]\w*", texts)) - COORDINATES.keys())
        if needs_names and not job.compiler.debug:
            self.studio.message_posted.emit("Compiled with -G, so that the tracepoints can read variables")
        with tracepoints.logging(points):
            yield replace(job, compiler=replace(job.compiler, debug=job.compiler.debug or needs_names))
