"""Faults, warnings and advice of all the launches. A click shows a finding's line."""

from __future__ import annotations

from collections.abc import Sequence

from tracestudio.api.runs import Trace
from tracestudio.gui import formatting, style
from tracestudio.gui.pages.page import Page
from tracestudio.gui.pages.rendering import place_text
from tracestudio.gui.studio import Studio
from tracestudio.gui.tables import DataTable
from tracestudio.gui.tasks import Latest
from tracestudio.progress import Progress
from tracestudio.trace.findings import Finding

Found = list[tuple[int | None, Finding]]  # with the launch of each


def _collect(trace: Trace, progress: Progress) -> Found:
    found: Found = [(None, finding) for result in trace.results.values() for finding in result.findings]
    for index, launch in enumerate(trace.launches):
        progress("Reading findings", None)
        found += [(index, finding) for finding in launch.findings]
    return sorted(found, key=lambda each: {"error": 0, "warning": 1}.get(each[1].severity, 2))


class FindingsPage(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio)
        self.found: Found = []
        self.table, self._reading = DataTable(), Latest(self)
        self.table.row_icon = lambda row: style.severity_icon(self.found[row][1].severity, studio.palette)
        self.table.row_chosen.connect(lambda row: studio.show_finding(self.found[row][1], self.found[row][0]))
        self._reading.failed.connect(studio.report)

    def launch_changed(self) -> None:
        """It lists them all."""

    def fill(self) -> None:
        if trace := self.studio.trace:
            self.say("Reading findings…", "")
            self._reading.request(lambda progress: _collect(trace, progress), self._show)
        else:
            self._reading.cancel()
            self.say("No findings", "Faults, races and advice appear here after a run.")

    def _show(self, found: Found) -> None:
        self.table.show_columns({})
        self.found = found
        if not found:
            self.say("No findings", "To look for races and uninitialised reads, turn on the checks generator.")
            return
        findings = [finding for _, finding in found]
        columns: dict[str, Sequence[object]] = {
            "kind": [formatting.heading(each.kind) for each in findings],
            "line": [place_text(each.file, each.line) for each in findings],
            "message": [each.message for each in findings],
            "block": [each.block or "" for each in findings],
            "thread": [each.thread or "" for each in findings],
            "launch": ["all" if launch is None else launch for launch, _ in found],
        }
        self.table.show_columns({name: [*map(str, cells)] for name, cells in columns.items()}, stretch=2)
        self.show_content(self.table)
