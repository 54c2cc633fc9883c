"""Export the trace, with its size estimated first, or a view as a picture."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFileDialog, QWidget

from tracestudio.api.runs import Trace
from tracestudio.errors import Error
from tracestudio.gui.dialogs.dialog import Dialog, ask
from tracestudio.gui.forms.fields import Combo, Rows, Slot, tool
from tracestudio.gui.forms.options import OptionsForm, summary_of, title_of
from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Latest, explain
from tracestudio.gui.widgets import label, line_edit
from tracestudio.io.macsim.destination import Occupied
from tracestudio.plugins import registry

_PICTURES = {".png": "This view as PNG", ".svg": "This view as SVG"}


def _export(window: QWidget, studio: Studio, export: Callable[..., str]) -> None:
    def failed(error: Exception) -> None:
        if not isinstance(error, Occupied):
            studio.report(error)
        elif ask(window, "Replace the earlier export?", str(error).partition(";")[0], "Replace"):
            _export(window, studio, functools.partial(export, overwrite=True))

    studio.start("Exporting", export, studio.message_posted.emit, failed)


class ExportDialog(Dialog):
    """`stem` is the path to suggest, without a suffix. `view` is the one in sight."""

    def __init__(self, parent: QWidget, studio: Studio, trace: Trace, stem: Path, view: QWidget) -> None:
        super().__init__(parent, "Export", "Export")
        self.studio, self.trace, self._stem, self._view = studio, trace, stem, view
        self._exporters = {name: each for name, each in registry.exporters().items() if f".{name}" not in _PICTURES}
        formats = {name: title_of(kind) for name, kind in self._exporters.items()}
        formats |= _PICTURES if hasattr(view, "save_picture") else {}
        first = "macsim" if "macsim" in formats else next(iter(formats))
        self.formats, self.path = Combo("Format", formats, first, self._choose), line_edit("Save to")
        self.estimate, self._options, self._estimating = label(role="strong", wrap=True), Slot(), Latest(self)
        self._estimating.failed.connect(lambda error: self.estimate.setText(explain(error)))
        self.finished.connect(self._estimating.cancel)
        rows = Rows()
        rows.add("Format", self.formats)
        rows.add("Save to", self.path, tool("open", "Browse…", self._browse))
        self.arrange(rows, self._options, None, self.estimate)
        self.resize(560, 360)
        self._choose(first)

    def _choose(self, format: str) -> None:
        self._format, self._kind = format, self._exporters.get(format)
        self._settings: dict[str, Any] = {}
        self.problem.say("")
        if kind := self._kind:
            form = OptionsForm(kind.Options, self._settings)
            form.changed.connect(self._estimate)
            self._options.fill(label(summary_of(kind), "muted", wrap=True), form)
            self.path.setText(f"{self._stem}{f'-{format}' if kind.writes_folder else kind.suffix}")
        else:
            self._options.fill(label("The view as it is on the screen.", "muted"))
            self.path.setText(f"{self._stem}{format}")
        self._estimate()

    def _estimate(self) -> None:
        self._estimating.cancel()
        self.estimate.setText("Estimating the size…" if self._kind else "")
        if self._kind:
            estimate = functools.partial(self.trace.estimate, self._format, **self._settings)
            self._estimating.request(lambda progress: estimate(), self.estimate.setText)

    def _browse(self) -> None:
        if self._kind and self._kind.writes_folder:
            chosen = QFileDialog.getExistingDirectory(self, "Export to", str(Path(self.path.text()).parent))
        else:
            silently = QFileDialog.Option.DontConfirmOverwrite
            chosen, _ = QFileDialog.getSaveFileName(self, "Export to", self.path.text(), options=silently)
        self.path.setText(chosen or self.path.text())

    def apply(self) -> None:
        if not self.path.text().strip():
            raise Error("say where to save it")
        path = Path(self.path.text().strip()).expanduser()
        path = path if self._kind or path.suffix.lower() == self._format else path.with_name(path.name + self._format)
        if path.is_file() and not ask(self, f"Replace {path.name}?", "The file exists.", "Replace"):
            raise Error("choose another name")
        if self._kind:
            _export(self._view, self.studio, functools.partial(self.trace.export, self._format, path, **self._settings))
        else:
            self._view.save_picture(path)  # type: ignore[attr-defined]
