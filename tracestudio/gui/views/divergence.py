"""The Divergence view: a heatmap of all warps, and under it the lanes of one."""

from functools import partial

from PySide6.QtCore import QEvent

from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Latest
from tracestudio.gui.views.chart_view import ChartView, choice, split
from tracestudio.gui.views.divergence_charts import GridChart, LanesChart, WarpChart
from tracestudio.gui.views.drawing.canvas import Canvas
from tracestudio.progress import Progress
from tracestudio.trace.columns import FULL_MASK
from tracestudio.trace.summary.explorer import Explorer

_LAYOUTS = {
    "Warps by time": "steps",
    "Warps by source line": "lines",
    "Warps by instruction": "instructions",
    "Grid of blocks": "",
}


class DivergenceView(ChartView):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio)
        self.arrangement = choice(list(_LAYOUTS), self.rebuild, "What the axes show")
        self.measure = choice(("Fewest lanes", "Average lanes"), self.rebuild, "What the colours show")
        self.worst = self.finder(
            Explorer.most_divergent, "Select the instruction with the fewest lanes in the most divergent block"
        )
        self.lanes, self._charting = Canvas(self.subject), Latest(self)
        self.arrange([self.arrangement, self.measure, self.worst], split(self.canvas, self.lanes, 200))
        self.subject.selected.connect(self._show_lanes)
        self.subject.changed.connect(self._show_lanes)

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self._show_lanes()

    def show_launch(self, explorer: Explorer) -> None:
        across, average = _LAYOUTS[self.arrangement.currentText()], self.measure.currentIndex() == 1
        chart = WarpChart(explorer, across, average) if across else GridChart(explorer, average)
        same_axes = self.canvas.chart is not None and self.canvas.chart.x_title == chart.x_title
        self.canvas.set_chart(chart, keep_window=same_axes)
        self._show_lanes()

    def _show_lanes(self) -> None:
        explorer, warp, shown = self.subject.explorer, self.subject.selection.warp, self.lanes.chart
        if not (isinstance(shown, LanesChart) and shown.explorer is explorer):
            shown = None
            self._charting.cancel()
            self.lanes.set_chart(None)
        if not explorer or not self.isVisible():
            return

        def chart(progress: Progress) -> LanesChart | None:
            if warp is not None:
                return LanesChart(explorer, warp, progress)
            event = explorer.most_divergent(progress)
            return event and LanesChart(
                explorer, event.warp, progress, " (a divergent one)" * (event.mask != FULL_MASK)
            )

        if not shown or warp not in (None, shown.warp):
            self._charting.request(chart, partial(self.lanes.set_chart, keep_window=True))
        else:
            self._charting.cancel()
