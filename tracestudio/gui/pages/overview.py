"""A launch at a glance: its headline metrics, what to fix first, and the trace's other launches."""

import functools
from typing import Any

import numpy as np
from PySide6.QtWidgets import QWidget

from tracestudio.api.runs import Trace
from tracestudio.cuda.demangle import short_name
from tracestudio.gui import formatting
from tracestudio.gui.forms.fields import Slot
from tracestudio.gui.pages import rendering
from tracestudio.gui.pages.page import Choice, Page, Tiles, card
from tracestudio.gui.source import heat
from tracestudio.gui.studio import Studio
from tracestudio.gui.tables import DataTable
from tracestudio.gui.tasks import Latest
from tracestudio.gui.widgets import Item, button, column, label, panel, row, scrolled, tip
from tracestudio.progress import Progress
from tracestudio.trace import wording
from tracestudio.trace.launch import Launch
from tracestudio.trace.names import demangle
from tracestudio.trace.results import Metric

# Each with the view that explains it.
_HEADLINES = {
    "warp_instructions": "source",
    "simd_efficiency_percent": "divergence",
    "coalescing_efficiency_percent": "memory",
    "bank_conflicts": "memory",
    "theoretical_occupancy_percent": "results",
    "cycles": "timeline",
}
_CHARTS = ("mix", "roofline", "occupancy")
_POOR_PERCENT = 75
_LAUNCH_HEADINGS = ("Launch", "Kernel", "Grid", "Block", "Warp instructions", "Share (%)")


def _headlines(launch: Launch) -> dict[str, Metric]:
    known = {key: metric for result in launch.results.values() for key, metric in result.metrics.items()}
    known["warp_instructions"] = Metric(launch.warp_instructions, "Warp instructions")
    return {key: known[key] for key in _HEADLINES if key in known}


def _tile(key: str, metric: Metric, baseline: Metric | None, studio: Studio) -> QWidget:
    if metric.unit == "%":
        text = f"{metric.value:.{4 if metric.value > 99 else 3}g}%"
    else:
        text = formatting.short(metric.value) if metric.value >= 1e7 else wording.number(metric.value)
    is_poor = metric.value < _POOR_PERCENT if "efficiency" in key else key == "bank_conflicts" and metric.value > 0
    lines = [label("≈" * metric.estimate + text, "poor title" if is_poor else "title")]
    lines.append(label(rendering.metric_label(metric), "muted", True))
    if baseline and baseline.value != metric.value:
        is_better = (metric.value > baseline.value) == (metric.unit == "%")
        was = wording.with_unit(wording.number(baseline.value), "%" * (metric.unit == "%"))
        lines.append(
            label(f"{'▲' if metric.value > baseline.value else '▼'} from {was}", "good" if is_better else "error")
        )
        lines[-1].setMinimumWidth(1)
    tile = Choice(column(*lines, None, margin=10, spacing=0))
    tile.setAccessibleName(metric.label)
    tile.setToolTip(tip(f"{rendering.metric_text(metric)}. Click for {_HEADLINES[key].title()}."))
    tile.chosen.connect(lambda: studio.view_requested.emit(_HEADLINES[key]))
    return tile


def _launch_row(index: int, launch: Launch) -> tuple[Any, ...]:
    shapes = wording.shape(launch.grid), wording.shape(launch.block)
    return index, short_name(launch.kernel), *shapes, launch.warp_instructions


def _launch_columns(trace: Trace, progress: Progress) -> dict[str, Any]:
    rows = []
    for index, launch in enumerate(trace.launches):
        progress("Reading the launches", None)
        rows.append(_launch_row(index, launch))
    *columns, sizes = zip(*rows, strict=True)
    shares = (100 * np.array(sizes) / max(sum(sizes), 1)).round(2)
    return dict(zip(_LAUNCH_HEADINGS, (*columns, sizes, shares), strict=True))


def _notes(trace: Trace, launch: Launch) -> list[str]:
    notes = [f"{name} failed: {result.error}" for name, result in launch.results.items() if result.error]
    if not launch.complete:
        notes.append("This launch stopped early. The figures cover what ran.")
    elif not trace.complete:
        notes.append("This trace is incomplete: its run stopped early.")
    return notes + [f"This trace lacks {'; '.join(trace.lacks)}."] * bool(trace.lacks)


class Overview(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio, studio.project.opened, studio.baseline_changed)
        self.launches, self._details = DataTable(), Slot()
        self.launches.row_chosen.connect(lambda index: studio.select(launch=index))
        self._launches_card = card("Launches", self.launches)
        self._content = scrolled(panel(column(self._launches_card, self._details, None, margin=14, spacing=12)))
        self._listed: Trace | None = None
        self._listing = Latest(self)

    def fill(self) -> None:
        trace, launch = self.studio.trace, self.studio.launch
        if not (trace and launch):
            self._listed = None
            self._listing.cancel()
            self.launches.show_columns({})
            if trace:
                self.say("No kernel was launched", "The Output dock has what the program printed.")
            else:
                self.say_no_trace("its metrics, and advice on making it faster")
            return
        if trace is not self._listed:
            self._list_launches(trace)
        self.launches.mark_row(self.studio.selection.launch)
        self._details.fill(*self._header(trace, launch), *self._cards(launch), spacing=10)
        self.show_content(self._content)

    def _list_launches(self, trace: Trace) -> None:
        """Those in sight at once; the shares and sorting once all are read."""

        def cell(index: int, place: int) -> Any:
            return (*_launch_row(index, trace.launches[index]), "")[place]

        def show(columns: dict[str, Any]) -> None:
            self.launches.show_columns(columns, stretch=1)
            self.launches.mark_row(self.studio.selection.launch)

        self._listing.request(functools.partial(_launch_columns, trace), show)
        self._listed = trace
        self.launches.show_cells(_LAUNCH_HEADINGS, len(trace.launches), cell, stretch=1)
        self.launches.fit_height(5)
        self._launches_card.setVisible(len(trace.launches) > 1)

    def _baseline(self) -> dict[str, Metric]:
        studio = self.studio
        if not studio.baseline or not (launches := studio.baseline.launches):
            return {}
        return _headlines(launches[min(studio.selection.launch, len(launches) - 1)])

    def _header(self, trace: Trace, launch: Launch) -> list[Item]:
        name = label(short_name(launch.kernel), "title")
        name.setToolTip(tip(demangle(launch.kernel)))
        name.setMinimumWidth(1)
        facts = [f"Grid {wording.shape(launch.grid)}", f"Block {wording.shape(launch.block)}"]
        if shared := launch.code.static_shared_bytes + launch.shared_bytes:
            facts.append(f"{shared:,} bytes of shared memory")
        facts += [wording.counted(launch.warps, "warp"), launch.device.product]
        notes = [label(note, "warning", wrap=True) for note in _notes(trace, launch)]
        return [column(name, label("  ·  ".join(facts), "muted", wrap=True), *notes, spacing=2)]

    def _cards(self, launch: Launch) -> list[Item]:
        studio = self.studio
        baseline = self._baseline()
        tiles = [_tile(key, metric, baseline.get(key), studio) for key, metric in _headlines(launch).items()]
        cards: list[Item] = [Tiles(tiles, 135, balanced=len(tiles) > 3)]
        if problems := [each for each in launch.findings if each.severity != "note"]:
            cards.append(rendering.findings_card("Problems", problems, studio))
        if advice := [each for each in launch.findings if each.severity == "note"]:
            cards.append(rendering.findings_card("Advice", advice, studio))
        if measures := {key: each for key, each in heat.measures(launch).items() if key in heat.USUAL_COLUMNS}:
            cards.append(rendering.lines_card("Costliest lines", measures, launch, studio, 6))
        results = [launch.results[name] for name in _CHARTS if name in launch.results]
        if drawn := [rendering.chart_card(result.series[0], studio) for result in results if result.series]:
            cards.append(Tiles(drawn, 300))
        if not launch.results:
            analyse = button("Analyse…", lambda: studio.command_requested.emit("analyse"), "primary")
            advice_text = label(
                "Generators turn the trace into metrics, advice and the cost of each line.", "muted", True
            )
            cards.append(card("No generator has run", advice_text, row(analyse, None)))
        return cards
