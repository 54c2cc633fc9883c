"""What the kernels or the program printed. A click on a kernel's line selects the thread that printed it."""

import functools
from pathlib import Path
from typing import Any

from PySide6.QtCore import QModelIndex, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFileDialog

from tracestudio.api.runs import Trace
from tracestudio.gui import theme
from tracestudio.gui.pages.page import Page
from tracestudio.gui.studio import Studio
from tracestudio.gui.tables import DataTable
from tracestudio.gui.tasks import Latest
from tracestudio.io.replacing import replacing
from tracestudio.progress import Progress
from tracestudio.trace.launch import Printed

Authors = list[tuple[int, Printed]]  # for each line, the launch and the call that began it


def _kernel_lines(trace: Trace, progress: Progress) -> tuple[list[str], Authors]:
    lines: list[str] = []
    authors: Authors = []
    is_open = False
    for index, launch in enumerate(trace.launches):
        for call in launch.printed:
            progress("Reading the output", None)
            pieces = call.text.removesuffix("\n").split("\n") if call.text else []
            if is_open and pieces:
                lines[-1] += pieces.pop(0)
            lines += pieces
            authors += [(index, call)] * len(pieces)
            is_open = not call.text.endswith("\n") if call.text else is_open
    return lines, authors


class OutputPage(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio, studio.output_changed)
        self.lines: list[str] = []
        self._authors: Authors = []
        self._console: list[str] | None = None
        self._pieces_read = 0
        self.table, self._reading = DataTable(), Latest(self)
        self.table.setFont(theme.code_font())
        self.table.setAlternatingRowColors(False)
        self.table.verticalHeader().setDefaultSectionSize(self.table.fontMetrics().height() + 2)
        self.table.row_chosen.connect(self._select_author)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        save = QAction("Save the output…", self)
        save.triggered.connect(self._save)
        self.table.addAction(save)
        self._reading.failed.connect(studio.report)

    def launch_changed(self) -> None:
        """It shows them all."""

    def fill(self) -> None:
        self._reading.cancel()
        if (console := self.studio.console) is not None:
            self._read_console(console)
            return
        self._console = None
        self._show(([], []))
        if self.studio.trace:
            self.say("Reading the output…", "")
            self._reading.request(functools.partial(_kernel_lines, self.studio.trace), self._show)

    def _read_console(self, console: list[str]) -> None:
        if console is not self._console:
            self._console, self._pieces_read = console, 0
            self._show(([""], []))
        pieces, bar = console[self._pieces_read :], self.table.verticalScrollBar()
        self._pieces_read += len(pieces)
        at_end = bar.value() == bar.maximum()
        self.lines[-1:] = "".join([self.lines[-1], *pieces]).split("\n")
        if len(self.lines) > self.table.rows.count:
            self.table.rows.beginInsertRows(QModelIndex(), self.table.rows.count, len(self.lines) - 1)
            self.table.rows.count = len(self.lines)
            self.table.rows.endInsertRows()
        self.table.viewport().update()
        if at_end:
            self.table.scrollToBottom()

    def _show(self, output: tuple[list[str], Authors]) -> None:
        self.lines, self._authors = output
        headings = ("Output", "Launch", "Block", "Thread") if self._authors else ("Output",)
        self.table.show_cells(headings, len(self.lines), self._cell, stretch=0)
        self.table.horizontalHeader().setVisible(bool(self._authors))
        if self.lines:
            self.show_content(self.table)
        else:
            self.say("No output", "What a kernel prints with printf appears here.")

    def _cell(self, row: int, place: int) -> Any:
        trace = self.studio.trace
        if not place:
            return self.lines[row].rstrip("\r").expandtabs()
        index, call = self._authors[row]
        return str((index, *trace.launches[index].locate(call.warp, call.lane))[place - 1]) if trace else ""

    def _select_author(self, row: int) -> None:
        if self._authors:
            self.studio.select_printed(*self._authors[row])

    def _save(self) -> None:
        def write(progress: Progress) -> str:
            with replacing(Path(chosen)) as file:
                file.write(("\n".join(lines).removesuffix("\n") + "\n").encode(errors="replace"))
            return f"Saved {chosen}"

        lines, (chosen, _) = list(self.lines), QFileDialog.getSaveFileName(self, "Save the output", "output.txt")
        if chosen:
            self.studio.start("Saving", write, self.studio.message_posted.emit)
