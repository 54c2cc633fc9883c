"""Faults, warnings and advice of all the launches. A click shows a finding's line."""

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

Found = list[tuple[int | None, Finding]]  # with the first launch of each
_FIRST_LAUNCHES = 200
_HEADINGS = ("kind", "line", "message", "block", "thread", "launch")


def _collect(trace: Trace, count: int, progress: Progress) -> tuple[Found, dict[str, Sequence[str]]]:
    """Of the first `count` launches, with the table's columns. A finding that several launches share takes one row."""
    launches: dict[Finding, list[int | None]] = {
        finding: [None] for result in trace.results.values() for finding in result.findings
    }
    for index, launch in zip(range(count), trace.launches, strict=False):
        progress("Reading findings", None)
        for finding in launch.findings:
            launches.setdefault(finding, []).append(index)
    found, rows = [], []
    for each in sorted(launches, key=lambda each: {"error": 0, "warning": 1}.get(each.severity, 2)):
        first, *others = launches[each]
        where = "all" if first is None else f"{first}" + f" and {len(others):,} more" * bool(others)
        who = str(each.block or ""), str(each.thread or "")
        found.append((first, each))
        rows.append((formatting.heading(each.kind), place_text(each.file, each.line), each.message, *who, where))
    return found, {name: [row[place] for row in rows] for place, name in enumerate(_HEADINGS)}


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
            self._read(trace, _FIRST_LAUNCHES)
        else:
            self._reading.cancel()
            self.say("No findings", "Faults, races and advice appear here after a run.")

    def _read(self, trace: Trace, count: int) -> None:
        """A file's launches are slow to read, so the first ones are shown while more follow."""

        def show(collected: tuple[Found, dict[str, Sequence[str]]]) -> None:
            if collected[0] or count >= len(trace.launches):
                self._show(collected)
            if count < len(trace.launches):
                self._read(trace, 8 * count)

        self._reading.request(lambda progress: _collect(trace, count, progress), show)

    def _show(self, collected: tuple[Found, dict[str, Sequence[str]]]) -> None:
        self.table.show_columns({})
        self.found, columns = collected
        if self.found:
            self.table.show_columns(columns, stretch=2)
            self.show_content(self.table)
        else:
            self.say("No findings", "To look for races and uninitialised reads, turn on the checks generator.")
