"""The window's tabs and docks. Each is imported and built when it is first shown, so the window starts quickly."""

import logging
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import explain
from tracestudio.gui.widgets import EmptyState, column


@dataclass(frozen=True)
class Panel:
    name: str
    title: str
    place: str  # "tab", "left", "right" or "bottom"
    widget: str  # module:Class within this package; it is built as Class(studio)

    @property
    def module(self) -> str:
        return f"{__package__}.{self.widget.partition(':')[0]}"

    def create(self, studio: Studio) -> QWidget:
        return pkgutil.resolve_name(f"{__package__}.{self.widget}")(studio)


PANELS = (
    Panel("start", "Start", "tab", "pages.start:StartPage"),
    Panel("overview", "Overview", "tab", "pages.overview:Overview"),
    Panel("source", "Source", "tab", "source.view:SourceView"),
    Panel("timeline", "Timeline", "tab", "views.timeline:TimelineView"),
    Panel("divergence", "Divergence", "tab", "views.divergence:DivergenceView"),
    Panel("memory", "Memory", "tab", "views.memory:MemoryView"),
    Panel("values", "Values", "tab", "debugging.values:ValuesView"),
    Panel("results", "Results", "tab", "pages.results:ResultsPage"),
    Panel("buffers", "Buffers", "tab", "pages.buffers:BuffersPage"),
    Panel("compare", "Compare", "tab", "views.comparison:ComparisonView"),
    Panel("launch", "Launch", "left", "forms.launch:LaunchForm"),
    Panel("inspector", "Inspector", "right", "views.inspector:Inspector"),
    Panel("output", "Output", "bottom", "pages.output:OutputPage"),
    Panel("findings", "Findings", "bottom", "pages.findings:FindingsPage"),
    Panel("debugger", "Debugger", "bottom", "debugging.panel:DebuggerPanel"),
)


class Host(QWidget):
    """Holds a panel's place. A panel that fails to build, such as a plugin's, shows why and harms nothing else."""

    def __init__(self, title: str, create: Callable[[], QWidget], in_dock: bool = False) -> None:
        super().__init__()
        self.title, self._create, self._in_dock = title, create, in_dock
        self.built: QWidget | None = None
        self._layout = column()
        self.setLayout(self._layout)

    @property
    def widget(self) -> QWidget:
        if self.built is None:
            try:
                self.built = self._create()
                self._layout.addWidget(self.built)
            except Exception as error:
                logging.getLogger(__name__).exception("%s failed to start", self.title)
                self.built = EmptyState(f"{self.title} failed to start", explain(error))
                self._layout.addWidget(self.built)
            self.setFocusProxy(self.built)
            self.built.show()
        return self.built

    def build(self, is_needed: bool) -> None:
        if is_needed:
            self.widget.show()

    def showEvent(self, event: QShowEvent) -> None:
        self.build(not self._in_dock)  # a dock counts as shown even behind another
