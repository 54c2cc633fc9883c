"""A launch at a glance: its headline metrics, what to fix first, and the trace's other launches."""

from __future__ import annotations

from typing import Any

from PySide6.QtWidgets import QWidget

from tracestudio.api.runs import Trace
from tracestudio.cuda.demangle import demangle, short_name
from tracestudio.gui import formatting
from tracestudio.gui.forms.fields import Slot
from tracestudio.gui.pages import rendering
from tracestudio.gui.pages.page import Page, Tiles, card
from tracestudio.gui.source import heat
from tracestudio.gui.studio import Studio
from tracestudio.gui.tables import DataTable
from tracestudio.gui.widgets import Item, button, column, label, panel, row, scrolled, tip
from tracestudio.trace import wording
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import Metric

_HEADLINES = (
    "simd_efficiency_percent",
    "coalescing_efficiency_percent",
    "bank_conflicts",
    "theoretical_occupancy_percent",
    "cycles",
)
_CHARTS = ("mix", "roofline", "occupancy")
_LAUNCH_HEADINGS = ("Launch", "Kernel", "Grid", "Block", "Warp instructions")


def _tile(metric: Metric) -> QWidget:
    if metric.unit == "%":
        text = f"{metric.value:.{4 if metric.value > 99 else 3}g}%"
    else:
        text = formatting.short(metric.value) if metric.value >= 1e7 else wording.number(metric.value)
    value = label("≈" * metric.estimate + text, "title")
    tile = panel(
        column(value, label(rendering.metric_label(metric), "muted", True), None, margin=10, spacing=0), "card"
    )
    tile.setToolTip(tip(rendering.metric_text(metric)))
    return tile


def _notes(trace: Trace, launch: Launch) -> list[str]:
    notes = [f"{name} failed: {result.error}" for name, result in launch.results.items() if result.error]
    if not launch.complete:
        notes.append("This launch stopped early. The figures cover what ran.")
    elif not trace.complete:
        notes.append("This trace is incomplete: its run stopped early.")
    return notes + [f"This trace lacks {', '.join(trace.lacks)}."] * bool(trace.lacks)


class Overview(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio, studio.project.opened)
        self.launches, self._details = DataTable(), Slot()
        self.launches.row_chosen.connect(lambda index: studio.select(launch=index))
        self._launches_card = card("Launches", self.launches)
        self._content = scrolled(panel(column(self._launches_card, self._details, None, margin=14, spacing=12)))
        self._listed: Trace | None = None

    def fill(self) -> None:
        trace, launch = self.studio.trace, self.studio.launch
        if not (trace and launch):
            self._listed = None
            self.launches.show_columns({})
            if trace:
                self.say("No kernel was launched", "The Output dock has what the program printed.")
            else:
                self.say_no_trace("its metrics, and advice on making it faster")
            return
        if trace is not self._listed:
            self._list_launches(trace)
        self.launches.selectRow(self.studio.selection.launch)
        self._details.fill(*self._header(trace, launch), *self._cards(launch), spacing=10)
        self.show_content(self._content)

    def _list_launches(self, trace: Trace) -> None:
        def cell(index: int, place: int) -> Any:
            each = trace.launches[index]
            shapes = wording.shape(each.grid), wording.shape(each.block)
            return (index, short_name(each.kernel), *shapes, each.warp_instructions)[place]

        self._listed = trace
        self.launches.show_cells(_LAUNCH_HEADINGS, len(trace.launches), cell, stretch=1)
        self.launches.fit_height(5)
        self._launches_card.setVisible(len(trace.launches) > 1)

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
        known = {key: metric for result in launch.results.values() for key, metric in result.metrics.items()}
        metrics = [Metric(launch.warp_instructions, "Warp instructions"), *(known[k] for k in _HEADLINES if k in known)]
        cards: list[Item] = [Tiles([_tile(metric) for metric in metrics], 135, balanced=len(metrics) > 3)]
        if problems := [each for each in launch.findings if each.severity != "note"]:
            cards.append(rendering.findings_card("Problems", problems, studio))
        if advice := [each for each in launch.findings if each.severity == "note"]:
            cards.append(rendering.findings_card("Advice", advice, studio))
        if measures := {key: each for key, each in heat.measures(launch).items() if key in heat.USUAL_COLUMNS}:
            cards.append(rendering.lines_card("Busiest lines", measures, launch, studio, 6))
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
