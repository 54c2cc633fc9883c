"""The launch form: all that a launch file says."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from tracestudio.errors import SourceError
from tracestudio.gui.forms.fields import Combo, Problem, require_valid
from tracestudio.gui.pages.page import Page
from tracestudio.gui.studio import Studio
from tracestudio.gui.widgets import Item, column, label, scrolled, tip

if TYPE_CHECKING:
    from tracestudio.io.launch_file import LaunchFile


class LaunchForm(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio, studio.project.opened, follows_trace=False)
        self.project, self._problem = studio.project, Problem()
        self.setMinimumWidth(290)
        self.project.surveyed.connect(self._follow_survey)
        studio.form_launch = self._launch_file
        self.project.opened.connect(self._retire)

    def _retire(self) -> None:
        """While hidden, it still holds the fields of the job before."""
        if not self.isVisible() and (old := self.widget(1)):
            old.setEnabled(False)

    def _launch_file(self) -> LaunchFile:
        job = self.project.snapshot()
        require_valid(self)
        return job

    def fill(self) -> None:
        if not (job := self.project.job):
            self.say("No kernel is open", "Open a .cu or .ptx file, a program or a launch file.", "Open…", "open")
            return
        from tracestudio.gui.forms import sections
        from tracestudio.gui.forms.kernel import KernelSections

        project, is_cuda = self.project, job.source.suffix.lower() in (".cu", ".cuh")
        name, self._problem = label(job.source.name, "heading"), Problem()
        name.setToolTip(tip(str(job.source)))
        name.setMinimumWidth(1)
        head: list[Item] = [name, self._problem]
        if job.program or project.can_run_whole:
            modes = {True: "Run the whole program", False: "Run chosen kernels"}
            head.append(Combo("What to run", modes, bool(job.program), self._choose_mode))
        top = column(*head)
        top.setContentsMargins(10, 2, 10, 8)
        parts: list[Item] = [
            sections.program_section(project, job.program, job.source.parent)
            if job.program
            else KernelSections(project, job),
            sections.DeviceSection(project, job),
            sections.generators_section(project, job),
            *([sections.compiler_section(project, job)] if is_cuda or job.program else []),
            sections.recording_section(project, job),
        ]
        content = QWidget()
        content.setLayout(column(top, *parts, None, spacing=0))
        self.show_content(scrolled(content))
        self._follow_survey()

    def _choose_mode(self, whole: bool) -> None:
        from tracestudio.gui.survey import first_launch
        from tracestudio.io.launch_file import Program

        if (job := self.project.job) and whole != bool(job.program):
            job.program, job.launches = Program() if whole else None, job.launches or [first_launch()]
            self.project.refit()
            self.project.opened.emit()

    def _follow_survey(self) -> None:
        error = self.project.survey.problems.get("source") if self.project.survey else None
        if isinstance(error, SourceError) and error.line:
            self._problem.say(f"Line {error.line}: {error.cause.splitlines()[0]}")
        else:
            self._problem.say(error)
