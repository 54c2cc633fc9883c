"""The launch form's sections for the source, a whole program, the device and the generators."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt

from tracestudio.api import devices
from tracestudio.api.programs import ProgramOptions
from tracestudio.errors import Error
from tracestudio.gui.dialogs.device import edit_device
from tracestudio.gui.forms.fields import Combo, Problem, Rows, Section, switch, tool
from tracestudio.gui.forms.options import GeneratorsForm, OptionsForm
from tracestudio.gui.project import Project
from tracestudio.gui.widgets import label, row
from tracestudio.io.launch_file import LaunchFile, Program
from tracestudio.io.launch_values import parse_path
from tracestudio.trace import wording


def _setter(project: Project, target: object, key: str, parse: Callable[[Any], Any] = bool) -> Callable[[Any], None]:
    def store(given: Any) -> None:
        setattr(target, key, parse(given))
        project.changed(500)

    return store


def _paths(text: str, folder: Path) -> list[Path]:
    paths = [parse_path(each, folder) for each in text.split(";") if each.strip()]
    if missing := [path for path in paths if not path.exists()]:
        raise Error(f"{missing[0]} does not exist")
    return paths


def _environment(text: str) -> dict[str, str]:
    if wrong := [word for word in shlex.split(text) if "=" not in word[1:]]:
        raise Error(f"write NAME=VALUE, not {wrong[0]}")
    return dict(word.split("=", 1) for word in shlex.split(text))


def compiler_section(project: Project, job: LaunchFile) -> Section:
    compiler, rows, folder = job.compiler, Rows(), job.source.parent
    store = _setter(project, compiler, "includes", lambda text: _paths(text, folder))
    rows.add_field("Includes", "; ".join(map(str, compiler.includes)), store, "folder; folder", browse="folders")
    for key, hint in (("defines", "TILE=16 NDEBUG"), ("options", "--use_fast_math")):
        rows.add_field(
            key.title(), shlex.join(getattr(compiler, key)), _setter(project, compiler, key, shlex.split), hint
        )
    help = "Compile with -G: no optimisation, and the debugger knows the source's variables"
    section = Section("Compiler", bool(compiler.flags))
    section.body.fill(rows, switch("Debug build", compiler.debug, _setter(project, compiler, "debug"), help))
    return section


def program_section(project: Project, program: Program, folder: Path) -> Section:
    rows = Rows()
    rows.add_field("Arguments", shlex.join(program.arguments), _setter(project, program, "arguments", shlex.split))
    store = _setter(project, program, "folder", lambda text: next(iter(_paths(text, folder)), None))
    rows.add_field("Folder", program.folder or "", store, "the current one", "Where the program runs", "folder")
    words = shlex.join(f"{name}={value}" for name, value in program.environment.items())
    rows.add_field("Environment", words, _setter(project, program, "environment", _environment), "NAME=VALUE")
    store = _setter(project, program, "sources", lambda text: _paths(text, folder))
    rows.add_field("More sources", "; ".join(map(str, program.sources)), store, "file; file", browse="files")
    recording = OptionsForm(ProgramOptions, program.options)
    recording.changed.connect(project.changed)
    section = Section("Program")
    section.body.fill(rows, label("What to record", "strong"), recording)
    return section


class DeviceSection(Section):
    def __init__(self, project: Project, job: LaunchFile) -> None:
        super().__init__("Device")
        self.project, self.job = project, job
        project.devices_changed.connect(self._build, Qt.ConnectionType.QueuedConnection)
        self._build()

    def _build(self) -> None:
        job, problem, about = self.job, Problem(), label(role="muted", wrap=True)
        try:
            device = devices.find_device(job.device, job.device_fields)
            about.setText(f"{device.product}, sm_{device.compute_major}{device.compute_minor}, {device.sm_count} SMs")
        except Error as error:
            problem.say(error)
        self.summary.setText(f"{wording.counted(len(job.device_fields), 'field')} changed" * bool(job.device_fields))
        names = Combo("Device", devices.device_names(), job.device, self._use)
        self.body.fill(
            row(names, tool("options", "Edit the device…", lambda: edit_device(self, self.project))), about, problem
        )

    def _use(self, name: str) -> None:
        self.job.device, self.job.device_fields = name, {}
        self._build()
        self.project.changed(0)


def generators_section(project: Project, job: LaunchFile) -> Section:
    section = Section("Generators", False)

    def summarise() -> None:
        section.summary.setText(f"{len(job.generators)} on")

    def build() -> None:
        if not section.body.content:
            section.body.fill(form := GeneratorsForm(job.generators))
            form.changed.connect(project.changed)
            form.changed.connect(summarise)

    section.header.toggled.connect(build)
    summarise()
    return section


def recording_section(project: Project, job: LaunchFile) -> Section:
    section = Section("Recording", not job.record or job.keep_going)
    section.body.fill(
        switch("Keep the trace", job.record, _setter(project, job, "record"), "The views and exports need it"),
        switch("Go on after a bad access", job.keep_going, _setter(project, job, "keep_going")),
    )
    return section
