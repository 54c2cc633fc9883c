"""The state that all the window's views share. A plugin's view gets this object too."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

if TYPE_CHECKING:
    from tracestudio.api.runs import Run, Trace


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


class Studio(QObject):
    trace_changed = Signal()
    results_changed = Signal()  # generators ran again on the same trace
    selection_changed = Signal()
    theme_changed = Signal()
    view_requested = Signal(str)  # by a view's name, such as "source"
    debug_requested = Signal(object)  # a Selection to debug from

    def __init__(self) -> None:
        super().__init__()
        self.trace: Trace | None = None
        self.selection = Selection()
        self.dark = False
        self._earlier: list[Selection] = []
        self._later: list[Selection] = []

    @property
    def launch(self) -> Run | None:
        return self.trace.launches[self.selection.launch] if self.trace and self.trace.launches else None

    def show_trace(self, trace: Trace | None) -> None:
        self.trace, self.selection, self._earlier, self._later = trace, Selection(), [], []
        self.trace_changed.emit()

    def select(self, **parts: Any) -> None:
        """Change some parts of the selection. Another launch clears the rest."""
        same_launch = parts.get("launch", self.selection.launch) == self.selection.launch
        chosen = replace(self.selection if same_launch else Selection(), **parts)
        if chosen != self.selection:
            self._later = [chosen]
            self.go_forward()

    def go_back(self) -> None:
        self._move(self._earlier, self._later)

    def go_forward(self) -> None:
        self._move(self._later, self._earlier)

    def _move(self, source: list[Selection], destination: list[Selection]) -> None:
        if source:
            destination.append(self.selection)
            self.selection = source.pop()
            self.selection_changed.emit()
