"""The launch file that the forms and the editor work on, and whether it is saved."""

import copy
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from tracestudio.errors import Error
from tracestudio.gui.tasks import Latest
from tracestudio.paths import RESOURCES
from tracestudio.progress import Progress

if TYPE_CHECKING:
    from tracestudio.api.signatures import KernelSignature
    from tracestudio.gui.survey import Survey
    from tracestudio.io.launch_file import LaunchFile

_TEXT_SUFFIXES = (".cu", ".cuh", ".ptx", ".cpp", ".cc", ".c")
_MAX_EDITED_BYTES = 1 << 20


class Project(QObject):
    """Editors change `job` in place and then call `changed`."""

    opened = Signal()  # another job, or the same one changed from outside the forms
    edited = Signal()
    lines_moved = Signal(str, str)  # the source before and after an edit that added or removed lines
    surveyed = Signal()
    devices_changed = Signal()
    failed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.job: LaunchFile | None = None
        self.path: Path | None = None  # of the launch file
        self.can_run_whole = False  # the source is a program
        self.launch = 0  # which of the job's launches the forms show
        self.survey: Survey | None = None
        self.disk_text: str | None = None  # the source as saved; None if it is no text to edit
        self._saved: LaunchFile | None = None
        self._signatures: dict[int, KernelSignature | None] = {}  # by the id of the launch whose arguments fit each
        self._compiled_from: object = None
        self._surveying = Latest(self)
        self._surveying.failed.connect(self.failed)
        self._soon = QTimer(self, singleShot=True)
        self._soon.timeout.connect(self._survey)
        self._when_checked: Callable[[], object] | None = None
        for signal in (self.surveyed, self.failed):
            signal.connect(self._go_on, Qt.ConnectionType.QueuedConnection)

    @property
    def is_example(self) -> bool:
        return bool(self.job and self.job.source.is_relative_to(RESOURCES))

    @property
    def source_modified(self) -> bool:
        return bool(self.job and self.job.source_text is not None)

    @property
    def forms_modified(self) -> bool:
        return bool(self.job and dataclasses.replace(self.job, source_text=None) != self._saved)

    @property
    def source_text(self) -> str | None:
        return self.job.source_text if self.job and self.source_modified else self.disk_text

    @property
    def busy(self) -> bool:
        """Whether the forms are still to be checked."""
        return self._soon.isActive() or self._surveying.busy

    def open(self, job: LaunchFile | None, path: Path | None = None) -> None:
        """Without a `path`, the job is new, and its launch is fitted to the source's first kernel."""
        self.job, self.path, self.launch, self.survey, self._compiled_from = job, path, 0, None, None
        self._signatures = {id(each): None for each in job.launches} if job and not path else {}
        self.can_run_whole, self._when_checked = bool(job and job.program), None
        self._saved, self.disk_text = copy.deepcopy(job), self.read_source()
        self._surveying.cancel()
        self.opened.emit()
        self.changed(0)

    def read_source(self) -> str | None:
        source = self.job.source if self.job else Path()
        if source.suffix.lower() in _TEXT_SUFFIXES and source.is_file() and source.stat().st_size < _MAX_EDITED_BYTES:
            return source.read_text(encoding="utf-8-sig", errors="replace")
        return None

    def follow_disk(self) -> None:
        """Take over what another editor has saved, unless there are edits here."""
        if self.job and not self.source_modified and (text := self.read_source()) != self.disk_text:
            self.disk_text = text
            self.changed(0)

    def edit_source(self, text: str) -> None:
        if self.job and text != (old := self.source_text or ""):
            self.job.source_text = None if text == self.disk_text else text
            self.changed(700)
            if old.count("\n") != text.count("\n"):
                self.lines_moved.emit(old, text)

    def changed(self, milliseconds: int = 150) -> None:
        """The job is checked again once it has rested this long."""
        self._surveying.cancel()
        self._soon.start(milliseconds)
        self.edited.emit()

    def when_checked(self, act: Callable[[], object]) -> None:
        """Act now, or as soon as the arguments have followed the latest edit."""
        self._when_checked = act
        if self._soon.isActive():
            self._soon.start(0)
        self._go_on()

    def _go_on(self) -> None:
        if (act := self._when_checked) and not self.busy:
            self._when_checked = None
            act()

    def refit(self) -> None:
        """Fit the present launch to its kernel, even if a file said otherwise."""
        if self.job:
            self._signatures[id(self.job.launches[self.launch])] = None
            self.changed(0)

    def mark_saved(self, path: Path | None) -> None:
        self.path, self._saved = path, self.job and dataclasses.replace(copy.deepcopy(self.job), source_text=None)
        self.edited.emit()

    def snapshot(self) -> LaunchFile:
        if not self.job:
            raise Error("open a kernel, a program or an example first")
        return copy.deepcopy(self.job)

    def _survey(self) -> None:
        if not self.job:
            return
        job, index = self.snapshot(), self.launch
        inputs = job.source, self.source_text, job.compiler, job.device, job.device_fields
        earlier = self.survey if inputs == self._compiled_from else None

        def work(progress: Progress) -> Survey:
            from tracestudio.gui.survey import survey

            return survey(job, index, earlier, progress)

        self._surveying.request(work, lambda found: self._accept(found, inputs))

    def _accept(self, found: Survey, inputs: object) -> None:
        if self.survey and not found.module:  # the PTX stays in sight while an edit is half typed
            found.code = self.survey.code
        self.survey, self._compiled_from = found, inputs
        untouched = not self.path and not self.forms_modified
        if self._fit(found):
            if untouched:
                self.mark_saved(None)
            self.changed(0)
        else:
            self.surveyed.emit()

    def _fit(self, found: Survey) -> bool:
        """Follow the kernel when it is chosen or its parameters change. Return whether the launch changed."""
        from tracestudio.gui.survey import fit_launch

        if not self.job or not found.module:
            return False
        launch, before = self.job.launches[found.launch], copy.deepcopy(self.job.launches[found.launch])
        if not launch.kernel and id(launch) in self._signatures:
            launch.kernel = found.kernels[0] if found.module.kernels else ""
        if found.signature:
            if (earlier := self._signatures.get(id(launch), found.signature)) != found.signature:
                fit_launch(launch, found.signature, earlier, found.types)
            self._signatures[id(launch)] = found.signature
        return launch != before
