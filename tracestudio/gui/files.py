"""Open and save, and ask before unsaved work is lost."""

import codecs
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from tracestudio.errors import Error
from tracestudio.gui import settings
from tracestudio.gui.dialogs.dialog import ask
from tracestudio.gui.running import Runner
from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Task
from tracestudio.io.replacing import replacing
from tracestudio.paths import RESOURCES
from tracestudio.progress import Progress

if TYPE_CHECKING:
    from tracestudio.api.runs import Trace

_OPENABLE = (
    "Kernels, launch files and traces (*.cu *.cuh *.ptx *.toml *.tstrace *.fatbin kernel_config.txt);;"
    "Programs and all other files (*)"
)
TRACES = "Traces (*.tstrace)"
_SECONDS_WORTH_SAVING = 10  # a quicker run is simply made again
_INSTRUCTIONS_WORTH_SAVING = 20_000_000


class Files(QObject):
    replacing = Signal()  # another file is about to take the open one's place

    def __init__(self, window: QWidget, studio: Studio, runner: Runner) -> None:
        super().__init__(window)
        self.window, self.studio, self.project, self.runner = window, studio, studio.project, runner
        self.trace_path: Path | None = None  # where the present trace is saved
        self._opening: Task | None = None
        runner.finished.connect(lambda: setattr(self, "trace_path", None))

    @property
    def path(self) -> Path | None:
        """Of what is open."""
        return self.project.path or self.project.job.source if self.project.job else self.trace_path

    @property
    def stem(self) -> Path:
        """A path to suggest for what is saved or exported, less its suffix."""
        path = self.path or Path.cwd() / "trace"
        return Path.cwd() / path.stem if path.is_relative_to(RESOURCES) else path.with_suffix("")

    def choose(self, title: str, kinds: str) -> Path | None:
        folder = next((each.parent for each in settings.recent_files()), Path.cwd())
        chosen, _ = QFileDialog.getOpenFileName(self.window, title, str(folder), kinds)
        return Path(chosen) if chosen else None

    def _choose_new(self, title: str, suggested: Path, kinds: str) -> Path | None:
        chosen, _ = QFileDialog.getSaveFileName(self.window, title, str(suggested), kinds)
        if not chosen or Path(chosen).suffix:
            return Path(chosen) if chosen else None
        path = Path(chosen).with_suffix(suggested.suffix)
        return path if not path.exists() or ask(self.window, f"Replace {path.name}?", "It exists.", "Replace") else None

    def open(self, path: Path | None = None, kinds: str = _OPENABLE) -> None:
        path = path or self.choose("Open", kinds)
        if not path or not self.may_discard():
            return

        def work(progress: Progress) -> tuple[Path, Any]:
            from tracestudio.gui import opening

            return (found := opening.resolve(path)), opening.read(found, progress)

        if self._opening:
            self._opening.cancel()
        self._opening = task = self.studio.start(f"Opening {path.name}", work)
        task.succeeded.connect(lambda opened: self._show(*opened) if task is self._opening else None)

    def _show(self, path: Path, opened: Any) -> None:
        studio, is_trace = self.studio, not hasattr(opened, "source")
        self.runner.abandon()
        self.replacing.emit()
        self.trace_path, self._opening = path if is_trace else None, None
        studio.job = studio.outcome = studio.console = None
        studio.show_trace(None)
        self.project.open(None if is_trace else opened, path if path.suffix.lower() == ".toml" else None)
        if is_trace:
            from tracestudio.gui.opening import busiest_launch

            studio.show_trace(opened, busiest_launch(opened))
        studio.view_requested.emit("inspector" if is_trace else "launch")
        is_example = path.is_relative_to(RESOURCES)
        studio.view_requested.emit("overview" if is_trace or is_example else "source")
        if is_example:
            self.runner.run(self.project.snapshot())
        else:
            settings.remember_file(path)

    def open_baseline(self) -> None:
        import tracestudio

        if path := self.choose("Open a baseline", TRACES):
            task = self.studio.start("Opening", lambda progress: tracestudio.open(path), self.studio.set_baseline)
            task.succeeded.connect(lambda trace: self.studio.view_requested.emit("compare"))

    def _trace_is_precious(self) -> bool:
        outcome = self.studio.outcome
        if not outcome or self.trace_path or self.runner.seconds < _SECONDS_WORTH_SAVING:
            return False
        # A small run is slow only the first time, while the engine is compiled.
        launches = outcome.trace.launches
        return len(launches) > 100 or sum(each.warp_instructions for each in launches) > _INSTRUCTIONS_WORTH_SAVING

    def may_discard(self) -> bool:
        project = self.project
        edited = ["the source"] * project.source_modified + ["the launch form"] * project.forms_modified
        if edited:
            answer = ask(
                self.window,
                f"Save your changes to {' and '.join(edited)}?",
                "They are lost otherwise.",
                "Save",
                "Discard",
            )
            if not answer or (answer == "Save" and not self.save()):
                return False
        if self._trace_is_precious():
            detail = f"The trace took {self.runner.seconds:.0f} s to make."
            answer = ask(self.window, "Save the trace first?", detail, "Save…", "Discard")
            if answer == "Save…":
                self.save_trace()
            return answer == "Discard"
        return True

    def save(self, ask_where: bool = False) -> bool:
        """Save the source and the launch file, as far as they have changed. Return whether all is saved."""
        try:
            if not self.project.job:
                self.save_trace()
            elif (
                ask_where or self.project.is_example or self.project.forms_modified or not self.project.source_modified
            ):
                return self._save_launch_file(ask_where)
            else:
                return self.save_source()
        except (Error, OSError) as error:
            self.studio.report(error)
        return False

    def _save_launch_file(self, ask_where: bool) -> bool:
        from tracestudio.io.launch_file import write_launch_file

        project, path = self.project, self.project.path
        self.studio.form_launch()
        if ask_where or project.is_example or not path:
            path = self._choose_new("Save the launch file", Path(f"{self.stem}.toml"), "Launch files (*.toml)")
        if not path or not project.job:
            return False
        if (project.is_example or project.source_modified) and not self.save_source(path.parent):
            return False
        write_launch_file(project.job, path)
        project.mark_saved(path)
        settings.remember_file(path)
        self.studio.message_posted.emit(f"Saved {path}")
        return True

    def save_source(self, folder_for_example: Path | None = None) -> bool:
        """The file keeps its line ends and its byte-order mark."""
        project, job, text = self.project, self.project.job, self.project.source_text
        assert job and text is not None
        path = folder_for_example / job.source.name if folder_for_example and project.is_example else job.source
        old = path.read_bytes() if path.exists() else b""
        old_text = old.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if old and old_text != text:
            if path != job.source or old_text != project.disk_text:
                danger = "It holds something else than what was opened here."
            else:
                danger = "It is not UTF-8, so the characters that show as \ufffd will be lost." * ("\ufffd" in text)
            if danger and not ask(self.window, f"Replace {path.name}?", danger, "Replace"):
                return False
        with replacing(path.resolve()) as file:
            file.write(codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8))
            file.write(text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode(errors="replace"))
        has_moved, job.source, job.source_text, project.disk_text = path != job.source, path, None, text
        project.changed(0)
        if has_moved:
            project.opened.emit()
        self.studio.message_posted.emit(f"Saved {path}")
        return True

    def save_trace(self) -> None:
        trace = self.studio.trace
        if trace and (path := self._choose_new("Save the trace", Path(f"{self.stem}.tstrace"), TRACES)):
            self.studio.start("Saving", functools.partial(trace.save, path), lambda _: self._note_saved(trace, path))

    def _note_saved(self, trace: Trace, path: Path) -> None:
        if trace is self.studio.trace:
            self.trace_path = path
        settings.remember_file(path)
        self.studio.message_posted.emit(f"Saved {path}")
