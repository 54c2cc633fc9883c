"""Each generator's result in full."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QListWidget, QWidget

from tracestudio.gui import formatting
from tracestudio.gui.pages.page import Page
from tracestudio.gui.pages.rendering import result_page
from tracestudio.gui.studio import Studio
from tracestudio.gui.widgets import button, column, panel, row, scrolled
from tracestudio.plugins import registry
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import Result


def _title(generator: str) -> str:
    known = registry.generators().get(generator)
    return (known and known.title) or formatting.heading(generator)


class ResultsPage(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio, studio.project.opened)
        self._results: dict[str, tuple[Result, Launch | None]] = {}
        self._chosen = ""
        self.names, self.area = QListWidget(), scrolled(QWidget())
        self.names.setProperty("role", "sidebar")
        self.names.currentTextChanged.connect(self._show)
        analyse = button("Analyse…", lambda: studio.command_requested.emit("analyse"))
        side = panel(column(self.names, analyse, margin=8))
        side.setFixedWidth(self.fontMetrics().horizontalAdvance("n" * 24))
        self._content = panel(row(side, self.area, spacing=0))

    def fill(self) -> None:
        launch, trace = self.studio.launch, self.studio.trace
        if not (launch and trace):
            self.say_no_trace("what its generators measure")
            return
        self._results = {_title(name): (result, launch) for name, result in launch.results.items()}
        self._results |= {f"{_title(name)}, all launches": (result, None) for name, result in trace.results.items()}
        if not self._results:
            self.say(
                "No generator has run", "Generators turn the trace into metrics and charts.", "Analyse…", "analyse"
            )
            return
        titles = list(self._results)
        chosen = titles.index(self._chosen) if self._chosen in titles else 0
        self.names.clear()
        self.names.addItems(titles)
        for index in range(len(titles)):
            self.names.item(index).setSizeHint(QSize(1, 2 * self.fontMetrics().height()))
        self.show_content(self._content)
        self.names.setCurrentRow(chosen)

    def _show(self, title: str) -> None:
        if title in self._results:
            self._chosen = title
            self.area.setWidget(result_page(*self._results[title], self.studio))
