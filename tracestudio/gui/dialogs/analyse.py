"""Run generators on the trace that is open."""

import functools
from typing import Any

from PySide6.QtWidgets import QWidget

from tracestudio.api.runs import Trace
from tracestudio.api.settings import default_generators
from tracestudio.errors import Error
from tracestudio.gui.dialogs.dialog import Dialog
from tracestudio.gui.forms.options import GeneratorsForm
from tracestudio.gui.studio import Studio
from tracestudio.gui.widgets import column, label, panel, scrolled


class AnalyseDialog(Dialog):
    def __init__(self, parent: QWidget, studio: Studio, trace: Trace) -> None:
        super().__init__(parent, "Analyse the trace", "Analyse")
        self.studio, self.trace = studio, trace
        done = studio.launch.results if studio.launch else {}
        self.chosen: dict[str, dict[str, Any]] = {name: {} for name in default_generators() if name not in done}
        about = label("These generators read the recorded trace. The kernel does not run again.", "muted", wrap=True)
        self.arrange(about, scrolled(panel(column(GeneratorsForm(self.chosen, roomy=True), None))))
        self.resize(640, 600)

    def apply(self) -> None:
        if not self.chosen:
            raise Error("choose at least one generator")
        studio = self.studio
        task = studio.start("Analysing", functools.partial(self.trace.analyse, self.chosen))
        task.ended.connect(studio.results_changed)
