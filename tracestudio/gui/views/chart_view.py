"""What the Timeline, Divergence and Memory views share: a bar of controls, empty states and saving a picture."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtWidgets import QComboBox, QPushButton, QSplitter, QStackedWidget, QToolTip, QWidget

from tracestudio.gui import widgets
from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Latest
from tracestudio.gui.views import pictures
from tracestudio.gui.views.drawing.canvas import HELP, Canvas
from tracestudio.gui.views.subject import Subject, parts_of
from tracestudio.progress import Progress
from tracestudio.trace.summary.explorer import Event, Explorer


def choice(titles: Sequence[str], changed: Callable[[], object], purpose: str) -> QComboBox:
    box = QComboBox()
    box.addItems(list(titles))
    box.setToolTip(purpose)
    box.setAccessibleName(purpose)
    box.currentIndexChanged.connect(lambda _: changed())
    return box


def split(upper: QWidget, lower: QWidget, lower_height: int) -> QSplitter:
    splitter = QSplitter(Qt.Orientation.Vertical)
    splitter.addWidget(upper)
    splitter.addWidget(lower)
    splitter.setStretchFactor(0, 1)
    splitter.setCollapsible(0, False)
    splitter.setSizes([lower_height, lower_height])
    return splitter


class ChartView(QWidget):
    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.setObjectName(type(self).__name__.removesuffix("View").lower())
        self.studio, self.subject = studio, Subject.of(studio)
        self.canvas, self.empty = Canvas(self.subject), widgets.EmptyState()
        self._pages, self.lacks = QStackedWidget(), widgets.label(role="warning", wrap=True)
        self._explorer: Explorer | None = None
        self.subject.changed.connect(self._refresh)

    def arrange(self, controls: Sequence[QWidget], content: QWidget, above: QWidget | None = None) -> None:
        fit, keys = widgets.button("Fit", self.canvas.fit), widgets.button("Keys", lambda: show_help(), "link")
        fit.setToolTip("Show all (Home)")
        keys.setToolTip(HELP)

        def show_help() -> None:
            QToolTip.showText(keys.mapToGlobal(QPoint(0, keys.height())), HELP, keys)

        self._bar = widgets.panel(widgets.row(*controls, None, fit, keys, margin=4), "bar")
        self._bar.setMinimumWidth(200)
        self._pages.addWidget(self.empty)
        self._pages.addWidget(content)
        self.lacks.setMargin(4)
        layout = widgets.column(self._bar, self.lacks, *([above] if above else []), spacing=0)
        layout.addWidget(self._pages, 1)
        self.setLayout(layout)
        self.setFocusProxy(self.canvas)

    def finder(self, find: Callable[[Explorer, Progress], Event | None], purpose: str) -> QPushButton:
        finding = Latest(self)
        self.subject.changed.connect(finding.cancel)

        def start() -> None:
            if explorer := self._explorer:
                finding.request(partial(find, explorer), lambda event: self.subject.select(parts_of(event)))

        button = widgets.button("Find the worst", start)
        button.setToolTip(purpose)
        return button

    def show_launch(self, explorer: Explorer) -> None:
        """Build the charts."""
        raise NotImplementedError

    def obstacle(self, explorer: Explorer) -> tuple[str, str] | None:
        """Why there is nothing to draw, and what to do."""
        return None

    def rebuild(self) -> None:
        if self._explorer:
            self.show_launch(self._explorer)

    def showEvent(self, event: QEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        subject, trace = self.subject, self.studio.trace
        if subject.explorer is not self._explorer:
            self._explorer = None
            self.canvas.set_chart(None)
        if not self.isVisible():
            return
        subject.open()
        notes = [f"This trace lacks {'; '.join(trace.lacks)}."] if trace and trace.lacks else []
        if subject.launch and (step := subject.launch.block_step) > 1:
            notes.append(f"Only one block in {step:,} was recorded.")
        self.lacks.setText(" ".join(notes))
        self.lacks.setVisible(bool(notes))
        obstacle = self.obstacle(subject.explorer) if subject.explorer else self._status()
        if obstacle:
            self.empty.say(*obstacle)
        self._pages.setCurrentIndex(0 if obstacle else 1)
        self._bar.setEnabled(not obstacle)
        if not obstacle and not self._explorer:
            self._explorer = subject.explorer
            self.rebuild()

    def _status(self) -> tuple[str, str]:
        subject = self.subject
        if not subject.launch:
            return "No trace yet", "Run a kernel with F5, or open a trace."
        if not len(subject.launch.chunks):
            return "This launch has no recorded events", "Switch on recording and run it again."
        if subject.failure:
            return "This launch cannot be drawn", subject.failure
        return (
            "Summarising the launch…",
            f"{subject.fraction:.0%}" if subject.fraction else "The very first time takes longer.",
        )

    def save_picture(self, path: str | os.PathLike[str]) -> None:
        """Write what the main chart shows as PNG or SVG, by the file's suffix."""
        canvas, launch, target = self.canvas, self.subject.launch, Path(path)
        if not (chart := canvas.chart) or not launch:
            self.studio.message_posted.emit("This view has nothing to save")
            return
        page = pictures.Page(launch, chart, (canvas.width(), canvas.height()), self.studio.palette, canvas.shown)
        format = "svg" if target.suffix.lower() == ".svg" else "png"
        self.studio.start(
            "Saving the picture",
            lambda progress: page.save(target, format, progress, pixel_ratio=2),
            self.studio.message_posted.emit,
        )
