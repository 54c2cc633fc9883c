"""The buffers and variables as a run left them: as a table, a plot or an image."""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtWidgets import QFileDialog, QSpinBox

from tracestudio.api.buffers import storage_type
from tracestudio.gui import charts
from tracestudio.gui.forms.fields import Combo, Slot
from tracestudio.gui.pages.page import Page
from tracestudio.gui.studio import Studio
from tracestudio.gui.tables import DataTable
from tracestudio.gui.tasks import Latest
from tracestudio.gui.widgets import button, column, label, panel, row
from tracestudio.io.launch_values import TYPES
from tracestudio.io.replacing import replacing
from tracestudio.progress import Progress
from tracestudio.trace import wording
from tracestudio.trace.results import Heatmap, Series

_MOST_POINTS = 200_000
_PIECE = 1 << 20


def _numbers(stored: NDArray[Any], type: str) -> NDArray[Any]:
    """A buffer's bytes as a row of real numbers. Complex numbers and records come apart."""
    if not type and stored.dtype.kind in "biuf":
        return stored.reshape(-1)
    dtype = storage_type(type) if type else stored.real.dtype if stored.dtype.kind == "c" else np.dtype("uint8")
    numbers = stored.reshape(-1).view(np.uint8)[: stored.nbytes // dtype.itemsize * dtype.itemsize].view(dtype)
    return (numbers.astype(np.uint32) << 16).view(np.float32) if type == "bfloat16" else numbers


def _statistics(numbers: NDArray[Any], progress: Progress) -> str:
    extremes, total, count = [], 0.0, 0
    for start in range(0, numbers.size, _PIECE):
        progress("Summing", None)
        piece = numbers[start : start + _PIECE]
        if (finite := piece[np.isfinite(piece)]).size:
            extremes += [finite.min(), finite.max()]
            total, count = total + float(finite.sum(dtype=np.float64)), count + finite.size
    parts = [f"{numbers.size:,} elements"]
    if count:
        figures = {"min": min(extremes), "max": max(extremes), "mean": total / count}
        parts += [f"{name} {wording.number(value)}" for name, value in figures.items()]
    return "  ·  ".join(parts + [f"{numbers.size - count:,} NaN or infinite"] * (count < numbers.size))


def _curve(name: str, numbers: NDArray[Any]) -> Series:
    """A long one keeps the lowest and the highest of each stretch."""
    if numbers.size <= _MOST_POINTS:
        return Series("", np.arange(numbers.size), {name: numbers}, "Index", name)
    starts = np.arange(0, numbers.size, -(-2 * numbers.size // _MOST_POINTS))
    extremes = np.stack([np.fmin.reduceat(numbers, starts), np.fmax.reduceat(numbers, starts)], axis=1)
    return Series("", starts.repeat(2), {name: extremes.reshape(-1)}, "Index", name)


class BuffersPage(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio, studio.project.opened)
        self._arrays: dict[str, NDArray[Any]] = {}
        self._choices = {"name": "", "type": "", "form": "Table"}
        self.names = Combo("Buffer", [], "", functools.partial(self._choose, "name"))
        self.names.setSizeAdjustPolicy(Combo.SizeAdjustPolicy.AdjustToContents)
        types = Combo(
            "Read as",
            {"": "As stored"} | {each: f"As {each}" for each in TYPES},
            "",
            functools.partial(self._choose, "type"),
        )
        self.forms = Combo("Show as", ["Table", "Plot", "Image"], "Table", functools.partial(self._choose, "form"))
        self.columns = QSpinBox(minimum=1, maximum=1 << 16, suffix=" columns")
        self.columns.setKeyboardTracking(False)
        self.columns.valueChanged.connect(self._show)
        self.statistics, self._body, self.table = label(role="muted"), Slot(), DataTable()
        self._summing, self._drawing = Latest(self), Latest(self)
        self.statistics.setMinimumWidth(1)
        self.statistics.setContentsMargins(8, 4, 8, 4)
        self.table.spell = str
        self.table.verticalHeader().show()
        self.table.setSelectionBehavior(DataTable.SelectionBehavior.SelectItems)
        bar = row(self.names, types, self.forms, self.columns, None, button("Save .npy…", self._save), margin=5)
        layout = column(panel(bar, "bar"), self.table, self._body, self.statistics, spacing=0)
        layout.setStretchFactor(self._body, 1)
        self._content = panel(layout)

    def launch_changed(self) -> None:
        """The buffers are those after the last launch."""

    def fill(self) -> None:
        outcome = self.studio.outcome
        self._arrays = outcome.variables | outcome.buffers if outcome else {}
        if not (outcome and self._arrays):
            self.table.show_columns({})
            if outcome and self.studio.console is None:
                self.say("No buffers", "This kernel takes none.")
            elif self.studio.trace:
                self.say("No buffers to show", "Buffers are kept for kernels that are run from the Launch form.")
            else:
                self.say_no_trace("its buffers")
            return
        names = {
            name: f"{name}   {array.dtype}[{' × '.join(map(str, array.shape))}]"
            for name, array in (outcome.buffers | self._arrays).items()
        }
        chosen = self._choices["name"] if self._choices["name"] in names else list(self._arrays)[-1]
        self.names.offer(names, chosen)
        self.show_content(self._content)
        self._choose("name", chosen)

    def _choose(self, what: str, choice: str) -> None:
        self._choices[what] = choice
        stored = self._arrays[self._choices["name"]]
        self._numbers = numbers = _numbers(stored, self._choices["type"])
        rows = math.prod(stored.shape[:-1]) or 1
        flat_width = 1 << numbers.size.bit_length() // 2 if self._choices["form"] == "Image" else min(numbers.size, 8)
        self.columns.blockSignals(True)
        self.columns.setValue(numbers.size // rows if rows > 1 else flat_width)
        self.columns.blockSignals(False)
        self._summing.request(functools.partial(_statistics, numbers), self.statistics.setText)
        self._show()

    def _show(self) -> None:
        numbers, width, colors = self._numbers, self.columns.value(), self.studio.palette
        name, form = self._choices["name"], self._choices["form"]
        self._drawing.cancel()
        self.columns.setVisible(form != "Plot")
        self.table.setVisible(form == "Table")
        self._body.setVisible(form != "Table")
        if form == "Table":
            self.table.horizontalHeader().setMinimumSectionSize(1)
            self.table.row_name = lambda row: str(row * width)
            self.table.show_cells(
                [f"+{index}" for index in range(width)],
                -(-numbers.size // width),
                lambda row, place: numbers[row * width + place] if row * width + place < numbers.size else "",
            )
            widest = max(map(self.table.columnWidth, range(min(width, 40)))) + 8
            self.table.horizontalHeader().setMinimumSectionSize(widest)
            self.table.horizontalHeader().setDefaultSectionSize(widest)
        elif form == "Plot":
            self._drawing.request(
                lambda progress: _curve(name, numbers),
                lambda curve: self._body.fill(charts.series_chart(curve, colors, zoomable=True)),
            )
        else:
            image = Heatmap("", numbers[: numbers.size // width * width].reshape(-1, width), "Column", "Row")
            self._body.fill(charts.heatmap_chart(image, colors, zoomable=True))

    def _save(self) -> None:
        def write(progress: Progress) -> str:
            with replacing(Path(chosen)) as file:
                np.save(file, array)
            return f"Saved {chosen}"

        array = self._arrays[self._choices["name"]]
        chosen, _ = QFileDialog.getSaveFileName(self, "Save the buffer", "buffer.npy", "NumPy arrays (*.npy)")
        if chosen:
            self.studio.start("Saving", write, self.studio.message_posted.emit)
