"""The selected launch and event, read in the background once for all views."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from tracestudio.gui.studio import Selection, Studio
from tracestudio.gui.tasks import Latest, Task, explain
from tracestudio.gui.views.time_axis import TimeAxis, time_axis
from tracestudio.progress import Progress
from tracestudio.trace.launch import Launch
from tracestudio.trace.summary.explorer import Event, Explorer, explore, forget
from tracestudio.trace.summary.periods import Period, measure
from tracestudio.trace.summary.requests import telling_execution


def parts_of(event: Event | None, lane: int | None = None) -> dict[str, Any]:
    """The selection that stands for an event."""
    if event is None:
        return {}
    parts: dict[str, Any] = {"warp": event.warp, "instruction": event.instruction, "position": event.position}
    for request in event.requests:
        addresses = [each for each in request.addresses[slice(None) if lane is None else [lane]].tolist() if each != -1]
        if addresses:
            return parts | {"lane": lane, "space": int(request.space), "address": addresses[0]}
    return parts | {"lane": lane}


class Subject(QObject):
    changed = Signal()  # the explorer, the axis or the status
    selected = Signal()  # the selection, its event or its period

    def __init__(self, studio: Studio) -> None:
        super().__init__(studio)
        self.studio = studio
        self.launch: Launch | None = studio.launch
        self.explorer: Explorer | None = None
        self.axis: TimeAxis | None = None
        self.picked: Event | None = None
        self._picked_for: tuple[int | None, ...] = ()
        self.period: Period | None = None
        self.prefers_cycles = True
        self.failure, self.fraction = "", 0.0
        self._opening: Task | None = None
        self._reading = Latest(self)
        studio.trace_changed.connect(self._start_over)
        studio.selection_changed.connect(self._follow)
        studio.results_changed.connect(self._reopen)

    @classmethod
    def of(cls, studio: Studio) -> Subject:
        return studio.findChild(cls) or cls(studio)

    @property
    def busy(self) -> bool:
        return self._reading.busy or bool(self._opening and not self.explorer and not self.failure)

    @property
    def selection(self) -> Selection:
        """The studio's. If that names an instruction but no event, one of its executions stands in."""
        chosen = self.studio.selection
        return replace(chosen, **parts_of(self.picked, chosen.lane)) if chosen.position is None else chosen

    def open(self) -> None:
        """Start to read the launch."""
        if self._opening or not (launch := self.launch) or not len(launch.chunks):
            return
        cycles = self.prefers_cycles

        def work(progress: Progress) -> TimeAxis:
            return time_axis(explore(launch, progress), cycles)

        self._opening = Task(work, "Summarising")
        self._opening.progressed.connect(self._advance)
        self._opening.succeeded.connect(self._opened)
        self._opening.failed.connect(self._fail)
        self._opening.start()

    def use_cycles(self, cycles: bool) -> None:
        self.prefers_cycles = cycles
        self._reopen()

    def select(self, parts: dict[str, Any]) -> None:
        self.studio.select_point(**parts)

    def actions(self, asker: QWidget) -> list[tuple[str, Callable[[], None]]]:
        """For the context menu of something that is selected first."""
        studio, views = self.studio, ["source", "timeline", "divergence", "memory"]
        views = [name for name in views if not ((own := asker.window().findChild(QWidget, name)) and own.isVisible())]
        shows = [(f"Show in {name.title()}", partial(studio.view_requested.emit, name)) for name in views]
        return [*shows, ("Debug from here", self.debug)]

    def debug(self) -> None:
        self.studio.debug_requested.emit(self.selection)

    def _start_over(self) -> None:
        forget()
        self.launch = None
        self._follow()
        if not self.launch:
            self._reopen()

    def _reopen(self) -> None:
        if self._opening:
            self._opening.cancel()
        self._opening, self.explorer, self.picked, self.period, self.failure, self.fraction = (
            None,
            None,
            None,
            None,
            "",
            0,
        )
        self.changed.emit()

    def _advance(self, activity: str, fraction: float | None) -> None:
        if self.sender() is self._opening and fraction is not None:
            self.fraction = fraction
            self.changed.emit()

    def _opened(self, axis: TimeAxis) -> None:
        if self.sender() is self._opening:
            other_unit = self.axis and self.axis.unit != axis.unit
            self.explorer, self.axis = axis.explorer, axis
            if other_unit:
                self.studio.select(time_range=None)
            self.changed.emit()
            self._follow()

    def _fail(self, error: Exception) -> None:
        if self.sender() is self._opening:
            self.failure = explain(error)
            self.changed.emit()

    def _follow(self) -> None:
        if (launch := self.studio.launch) is not self.launch:
            self.launch, self.axis = launch, None
            self._reopen()
        selection, explorer, axis = self.studio.selection, self.explorer, self.axis
        wanted = (
            (selection.position,)
            if selection.position is not None
            else (selection.instruction, selection.warp, selection.lane)
        )
        if wanted != self._picked_for and not (self.picked and wanted == (self.picked.position,)):
            self.picked = None
        self._picked_for = wanted
        if self.period and self.period[:2] != selection.time_range:
            self.period = None

        def work(progress: Progress) -> tuple[Event | None, Period | None]:
            assert explorer and axis
            event = None if selection.position is None else explorer.event(selection.position)
            if selection.position is None and selection.instruction is not None:
                event = telling_execution(explorer, selection.instruction, selection.warp, selection.lane, progress)
            if event:
                axis.locate(event)
            return event, selection.time_range and measure(explorer, axis.schedule, *selection.time_range)

        self._reading.cancel()
        if (selection.position, selection.instruction) != (None, None) or selection.time_range:
            if explorer:
                self._reading.request(work, self._read)
            else:
                self.open()
        self.selected.emit()

    def _read(self, found: tuple[Event | None, Period | None]) -> None:
        self.picked, self.period = found
        self.selected.emit()
