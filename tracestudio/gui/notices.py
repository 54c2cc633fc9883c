"""How the window speaks: the banner for errors, and the status bar with the work in progress."""

import os
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget, QFrame, QProgressBar, QStatusBar

from tracestudio.errors import KernelError, SourceError
from tracestudio.gui import formatting
from tracestudio.gui.forms.fields import tool
from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Task, explain
from tracestudio.gui.widgets import button, label, row, set_role, tip, toggle

_BANNER_LINES = 6


class Banner(QFrame):
    """Shows the latest error above the tabs, until it is closed or the next run starts."""

    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.studio, self.text = studio, label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.text.setMinimumWidth(1)
        self._jump: Callable[[], None] = lambda: None
        self.link = button("Show the line", lambda: self._jump(), "link")
        layout = row(self.link, tool("close", "Dismiss", self.hide), margin=7, spacing=10)
        self.text.setIndent(6)
        layout.insertWidget(0, self.text, 1)
        self.setLayout(layout)
        self.hide()
        studio.error_raised.connect(self.show_error)

    def show_error(self, error: BaseException) -> None:
        job = self.studio.project.job
        self.say(
            explain(error).replace(f"{job.source.parent}{os.sep}", "")
            if job and job.source.parent.name
            else explain(error),
            "error",
        )
        if isinstance(error, KernelError) and self.studio.trace:
            launch = len(self.studio.trace.launches) - 1
            self._jump = lambda: self.studio.show_finding(error.finding, launch)
            self.link.show()
        elif isinstance(error, SourceError) and error.line and self.studio.project.job and error.file[-5:] != ".toml":
            self._jump = lambda: self.studio.show_line(error.file, error.line)
            self.link.show()

    def say(self, message: str, role: str = "notice") -> None:
        set_role(self, f"{role} banner")
        lines = message.splitlines()
        self.text.setText("\n".join(lines[:_BANNER_LINES] + ["…"] * (len(lines) > _BANNER_LINES))[:1500])
        self.text.setToolTip(tip(message[:6000]) * (len(lines) > _BANNER_LINES))
        self.link.hide()
        self.show()


class StatusBar(QStatusBar):
    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.tasks: list[Task] = []
        self.activity, self.bar = label(role="muted"), QProgressBar(textVisible=False)
        self.cancel = button("Cancel", lambda: self.tasks[-1].cancel(), "link")
        self.bar.setFixedWidth(160)
        self.setSizeGripEnabled(False)
        self.setContentsMargins(4, 0, 8, 0)
        for widget in (self.activity, self.bar, self.cancel):
            self.addPermanentWidget(widget)
        self._show_latest()
        studio.task_started.connect(self._watch)
        studio.message_posted.connect(lambda text: self.showMessage(formatting.heading(text)))

    def add_switch(self, dock: QDockWidget) -> None:
        """A button that brings a dock to the front, or closes it if it is there."""

        def turn(on: bool) -> None:
            dock.setVisible(on)
            dock.raise_()

        switch = toggle(dock.windowTitle())
        switch.clicked.connect(turn)
        dock.visibilityChanged.connect(switch.setChecked)
        self.addPermanentWidget(switch)

    def _watch(self, task: Task) -> None:
        self.tasks.append(task)
        task.progressed.connect(self._show_progress)
        task.ended.connect(self._forget)
        self.clearMessage()
        self._show_latest()

    def _forget(self) -> None:
        self.tasks = [task for task in self.tasks if task in Task.running]
        self._show_latest()

    def _show_latest(self) -> None:
        for widget in (self.activity, self.bar, self.cancel):
            widget.setVisible(bool(self.tasks))
        self._show_progress(self.tasks[-1].title if self.tasks else "", None)

    def _show_progress(self, activity: str, fraction: float | None) -> None:
        self.activity.setText(activity[:80] + ("…" if fraction is None else f"  {fraction:.0%}"))
        self.bar.setRange(0, 0 if fraction is None else 1000)
        self.bar.setValue(int(1000 * (fraction or 0)))
