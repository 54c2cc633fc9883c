"""The state that all the window's views share. A plugin's view gets this object too."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, QPoint, QTimer, Signal

from tracestudio.errors import Cancelled
from tracestudio.gui import theme
from tracestudio.gui.project import Project
from tracestudio.gui.tasks import Task, Work
from tracestudio.progress import Progress

if TYPE_CHECKING:
    from tracestudio.api.jobs import Outcome
    from tracestudio.api.runs import Run, Trace
    from tracestudio.trace.code import Code
    from tracestudio.trace.findings import Finding
    from tracestudio.trace.launch import Printed

Place = tuple[str, int]  # a source file as the PTX names it, or "" for the PTX itself, and a line
_FREED_AT_ONCE = 1000  # launches
_POINT = dict.fromkeys(("warp", "lane", "instruction", "position", "space", "address"))


@dataclass(frozen=True)
class Selection:
    """None means that nothing of that kind is selected."""

    launch: int = 0
    warp: int | None = None  # as in the trace's columns; it implies the block
    lane: int | None = None
    instruction: int | None = None  # an index of the launch's `code.instructions`
    position: int | None = None  # one event: the warp instructions that the launch executed before it
    space: int | None = None
    address: int | None = None
    time_range: tuple[float, float] | None = None  # on the timeline's axis


@dataclass(frozen=True)
class Marks:
    """What the debugger shows in the Source view."""

    breakpoints: frozenset[Place] = frozenset()
    tracepoints: frozenset[Place] = frozenset()  # those of `breakpoints` that log and do not stop
    code: Code | None = None  # of the kernel being debugged; it is shown in place of the trace's
    instruction: int | None = None  # of `code`: where execution stands


def _flat(point: tuple[int, int, int], shape: tuple[int, int, int]) -> int:
    return point[0] + shape[0] * (point[1] + shape[1] * point[2])


def _free(launches: list[Run], progress: Progress) -> None:
    """One at a time, since the window stands still while Python frees many objects in one go."""
    while launches:
        launches.pop()


class Studio(QObject):
    trace_changed = Signal()
    results_changed = Signal()  # generators ran again on the same trace
    baseline_changed = Signal()
    selection_changed = Signal()
    theme_changed = Signal()
    view_requested = Signal(str)  # by a view's name, such as "source"
    debug_requested = Signal(object)  # a Selection to debug from
    command_requested = Signal(str)  # one of the window's commands, such as "run"
    open_requested = Signal(object)  # a Path
    line_requested = Signal(object, int)  # a Place to show; with None for its file, the kernel's own source
    running_changed = Signal()
    output_changed = Signal()
    plugins_changed = Signal()
    marks_changed = Signal()
    gutter_clicked = Signal(str, int)  # a Place in the Source view's margin
    gutter_menu_requested = Signal(str, int, QPoint)  # a Place, and where on the screen
    task_started = Signal(object)  # a Task for the status bar
    message_posted = Signal(str)  # a line for the status bar
    notice_posted = Signal(str)  # text for the banner
    error_raised = Signal(object)  # an exception to show to the user

    def __init__(self) -> None:
        super().__init__()
        self.trace: Trace | None = None
        self.baseline: Trace | None = None  # what the comparison view measures `trace` against
        self.selection = Selection()
        self.dark = False
        self.marks = Marks()
        self.project = Project()
        self.is_running = False
        self.form_launch: Callable[[], Any] = self.project.snapshot  # the forms as a launch file; may raise Error
        self.outcome: Outcome | None = None  # of the run that made `trace`
        self.console: list[str] | None = None  # what a running or finished program printed, in pieces
        self.job: Any = None  # the launch file that made `trace`; None for an opened trace
        self.around_run: Callable[[Any], AbstractContextManager[Any]] = nullcontext  # entered on the run's thread
        self._earlier: list[Selection] = []
        self._later: list[Selection] = []

    @property
    def launch(self) -> Run | None:
        return self.trace.launches[self.selection.launch] if self.trace and self.trace.launches else None

    @property
    def palette(self) -> theme.Palette:
        return theme.palette(self.dark)

    @property
    def can_go_back(self) -> bool:
        return bool(self._earlier)

    @property
    def can_go_forward(self) -> bool:
        return bool(self._later)

    def start(
        self,
        title: str,
        work: Work,
        done: Callable[[Any], None] | None = None,
        failed: Callable[[Exception], None] | None = None,
    ) -> Task:
        """Run `work(progress)` in the background, with a progress bar and Cancel in the status bar."""
        task = Task(work, title)
        if done:
            task.succeeded.connect(done)
        task.failed.connect(failed or self.report)
        self.task_started.emit(task)
        return task.start()

    def report(self, error: Exception) -> None:
        if isinstance(error, Cancelled):
            self.message_posted.emit("Cancelled")
        else:
            self.error_raised.emit(error)

    def set_baseline(self, trace: Trace | None) -> None:
        self.baseline = trace
        self.baseline_changed.emit()

    def set_marks(self, **parts: Any) -> None:
        self.marks = replace(self.marks, **parts)
        self.marks_changed.emit()

    def show_trace(self, trace: Trace | None, launch: int = 0) -> None:
        if self.trace and isinstance(old := self.trace.launches, list) and len(old) > _FREED_AT_ONCE:
            task = Task(functools.partial(_free, list(old)))
            QTimer.singleShot(0, self, lambda: task.start())
        self.trace, self.selection, self._earlier, self._later = trace, Selection(launch), [], []
        self.trace_changed.emit()

    def select(self, **parts: Any) -> None:
        """Change some parts of the selection. Another launch clears the rest."""
        same_launch = parts.get("launch", self.selection.launch) == self.selection.launch
        chosen = replace(self.selection if same_launch else Selection(), **parts)
        if chosen != self.selection:
            self._later = [chosen]
            self.go_forward()

    def select_point(self, **parts: Any) -> None:
        """Replace the warp, lane, instruction, event and address. The time range stays unless it is named."""
        self.select(**(_POINT | parts))

    def select_printed(self, launch: int, printed: Printed) -> None:
        """Select the event that printed a line or traced a value."""
        is_whole = self.trace and self.trace.launches[launch].block_step == 1
        position = printed.position - 1 if is_whole else None
        self.select_point(
            launch=launch, warp=printed.warp, lane=printed.lane, instruction=printed.instruction, position=position
        )

    def show_line(self, file: str | None, line: int) -> None:
        self.view_requested.emit("source")
        self.line_requested.emit(file, line)

    def show_instruction(self, instruction: int, **parts: Any) -> None:
        self.select_point(instruction=instruction if instruction >= 0 else None, **parts)
        self.view_requested.emit("source")

    def show_finding(self, finding: Finding, launch: int | None = None) -> None:
        """Select its instruction and its thread, and show its line."""
        index = self.selection.launch if launch is None else launch
        parts: dict[str, Any] = {"launch": index}
        if self.trace and finding.block and finding.thread:
            run = self.trace.launches[index]
            place, parts["lane"] = divmod(_flat(finding.thread, run.block), 32)
            parts["warp"] = _flat(finding.block, run.grid) * run.warps_per_block + place
        self.show_instruction(finding.instruction, **parts)
        if finding.line:
            self.line_requested.emit(finding.file, finding.line)

    def go_back(self) -> None:
        self._move(self._earlier, self._later)

    def go_forward(self) -> None:
        self._move(self._later, self._earlier)

    def _move(self, source: list[Selection], destination: list[Selection]) -> None:
        if source:
            destination.append(self.selection)
            self.selection = source.pop()
            self.selection_changed.emit()
