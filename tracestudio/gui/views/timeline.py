"""The Timeline view: the trace's launches and copies, and under them the selected launch on the device's SMs."""

from collections.abc import Iterator

import numpy as np
from PySide6.QtCore import QEvent, QSignalBlocker
from PySide6.QtWidgets import QCheckBox

from tracestudio.api.runs import Trace
from tracestudio.cuda.demangle import short_name
from tracestudio.gui import widgets
from tracestudio.gui.studio import Selection, Studio
from tracestudio.gui.tasks import Latest
from tracestudio.gui.views import colors
from tracestudio.gui.views.chart_view import ChartView, choice
from tracestudio.gui.views.drawing.canvas import Canvas
from tracestudio.gui.views.drawing.chart import Chart, Ticks, count
from tracestudio.gui.views.drawing.sketch import Hit, Sketch, Viewport, rgb
from tracestudio.gui.views.time_axis import has_cycles
from tracestudio.gui.views.timeline_chart import TimelineChart
from tracestudio.progress import Progress
from tracestudio.trace.summary.explorer import Event, Explorer
from tracestudio.trace.summary.raster import Window

_AVERAGE_WIDTH = 100


class LaunchChart(Chart):
    """Launches as wide as their instructions are many, and copies by their bytes, in the program's order."""

    zooms_down = False
    closest = (8, 1000)

    def __init__(self, trace: Trace, progress: Progress) -> None:
        launches = []
        for launch in trace.launches:
            progress("Reading the launches", None)
            launches.append((short_name(launch.kernel), launch.warp_instructions))
        self.launches = len(launches)
        self.items = launches + [(copy.kind.capitalize(), copy.size) for copy in trace.copies]
        sizes = np.array([size for _, size in self.items], float)
        for part, share in ((sizes[: self.launches], 1), (sizes[self.launches :], 0.3)):
            part[:] = _AVERAGE_WIDTH * share * (0.15 + 0.85 * part * len(part) / max(part.sum(), 1))
        turns = [*range(self.launches), *(copy.before_launch - 0.5 for copy in trace.copies)]
        self.order = np.argsort(turns, kind="stable")
        self.edges = np.append(0, np.cumsum(sizes[self.order]))
        self.places = np.argsort(self.order)
        self.hues = np.unique([name for name, _ in self.items], return_inverse=True)[1]
        self.extent = Window(0, self.edges[-1], 0, 1)

    def _area(self, item: int) -> Window:
        return Window(self.edges[self.places[item]], self.edges[self.places[item] + 1], 0, 1)

    def sketches(self, view: Viewport, progress: Progress) -> Iterator[Sketch]:
        sketch, palette = Sketch(view, hit=self._hit), view.palette
        pixels = view.window.left + (np.arange(view.width) + 0.5) / view.scale[0]
        places = np.unique(np.searchsorted(self.edges, pixels, "right").clip(1, len(self.order)) - 1)
        items = self.order[places]
        hues = np.array([rgb(color) for color in palette.categorical[:-1]])
        hues = np.where(items < self.launches, hues[self.hues[items] % len(hues)], rgb(palette.muted))
        inks = colors.mixed(rgb(palette.base), hues, np.where(items < self.launches, 0.55, 0.25))
        sketch.boxes(self.edges[places], self.edges[places + 1], 0, 1, inks, gap=1)
        roomy = np.diff(self.edges)[places] * view.scale[0] > 30
        named = zip(items[roomy].tolist(), inks[roomy].tolist(), strict=True)
        sketch.labels(
            (self._area(item), (self.items[item][0], *["Copy"] * (item >= self.launches)), ink) for item, ink in named
        )
        yield sketch

    def _hit(self, x: float, y: float) -> Hit | None:
        item = int(self.order[min(max(int(np.searchsorted(self.edges, x, "right")), 1), len(self.order)) - 1])
        name, size = self.items[item]
        if item >= self.launches:
            return Hit(self._area(item), f"{name}\n{count(size, 'byte')}")
        text = f"Launch {item}: {name}\n{count(size, 'warp instruction')}"
        return Hit(self._area(item), text, lambda progress: {"launch": item})

    def y_ticks(self, view: Viewport) -> Ticks:
        return [(0.5, "Launches")]

    def highlights(self, selection: Selection, event: Event | None) -> list[Window]:
        return [self._area(selection.launch)] if selection.launch < self.launches else []


class TimelineView(ChartView):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio)
        self.axis = choice(("Estimated cycles", "Instruction order"), self._change_axis, "The time axis")
        self.estimate = widgets.button("Estimate cycles", self._estimate)
        self.estimate.setToolTip("Run the timing model on this trace, for an axis in cycles with stalls")
        self.measure = choice(("Average lanes", "Fewest lanes"), self.rebuild, "What the colours show")
        self.counters = QCheckBox("Counters")
        self.counters.setChecked(True)
        self.counters.toggled.connect(lambda _: self.rebuild())
        self.launches, self._listing, self._listed = Canvas(self.subject, compact=True), Latest(self), False
        self.launches.setFixedHeight(self.fontMetrics().height() + 14)
        self.arrange([self.axis, self.estimate, self.measure, self.counters], self.canvas, self.launches)
        self.axis.hide()
        studio.trace_changed.connect(self._forget_launches)

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self._list_launches()

    def _forget_launches(self) -> None:
        self._listing.cancel()
        self.launches.set_chart(None)
        self._listed = False
        self._list_launches()

    def _list_launches(self) -> None:
        trace = self.studio.trace
        several = trace is not None and len(trace.launches) + len(trace.copies) > 1
        self.launches.setVisible(several)
        if trace and several and self.isVisible() and not self._listed:
            self._listed = True
            self._listing.request(lambda progress: LaunchChart(trace, progress), self.launches.set_chart)

    def show_launch(self, explorer: Explorer) -> None:
        assert self.subject.axis
        timed = has_cycles(explorer.launch.results)
        self.axis.setVisible(timed)
        self.estimate.setVisible(not timed)
        with QSignalBlocker(self.axis):
            self.axis.setCurrentIndex(0 if self.subject.prefers_cycles else 1)
        chart = TimelineChart(self.subject.axis, self.measure.currentIndex() == 0, self.counters.isChecked())
        self.canvas.set_chart(chart, keep_window=True)

    def _change_axis(self) -> None:
        self.subject.use_cycles(self.axis.currentIndex() == 0)

    def _estimate(self) -> None:
        if trace := self.studio.trace:
            self.subject.prefers_cycles = True
            self.estimate.setEnabled(False)
            task = self.studio.start(
                "Estimating cycles",
                lambda progress: trace.analyse(["timing"], progress),
                lambda _: self.studio.results_changed.emit(),
            )
            task.ended.connect(lambda: self.estimate.setEnabled(True))
