"""The Compare view: the selected launch against the baseline's."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QCheckBox, QSpinBox, QSplitter

from tracestudio.api.comparison import Comparison, LineChange, change_columns, compare
from tracestudio.cuda.demangle import short_name
from tracestudio.gui import widgets
from tracestudio.gui.pages.page import Page
from tracestudio.gui.studio import Studio
from tracestudio.gui.tables import DataTable
from tracestudio.gui.tasks import Latest, explain
from tracestudio.gui.views.chart_view import choice
from tracestudio.gui.views.subject import Subject, parts_of


class ComparisonView(Page):
    def __init__(self, studio: Studio) -> None:
        super().__init__(studio, studio.baseline_changed)
        self.comparison: Comparison | None = None
        self._rows: list[LineChange] = []
        self._comparing = Latest(self)
        self._comparing.failed.connect(self._fail)
        self.heading, self.verdict = widgets.label(role="strong"), widgets.label(wrap=True)
        self.heading.setMinimumWidth(40)
        self.against = QSpinBox(prefix="Baseline's launch ")
        self.against.setKeyboardTracking(False)
        self.against.valueChanged.connect(self._start)
        self.go = widgets.button("Go to it", self._go_to_difference)
        self.unchanged = QCheckBox("Unchanged too")
        self.unchanged.toggled.connect(self._show_metrics)
        self.measure = choice((), self._show_lines, "What is compared line by line")
        self.measure.setSizeAdjustPolicy(self.measure.SizeAdjustPolicy.AdjustToContents)
        self.metrics, self.lines = DataTable(), DataTable()
        self.lines.row_chosen.connect(self._select_line)
        self.lines.doubleClicked.connect(lambda _: studio.view_requested.emit("source"))
        buttons = (
            widgets.button(title, partial(studio.command_requested.emit, command))
            for title, command in (("Keep as baseline", "keep_baseline"), ("Open baseline…", "open_baseline"))
        )
        bar = widgets.panel(widgets.row(self.heading, self.against, None, *buttons, margin=4), "bar")
        verdict = widgets.row(self.verdict, self.go, margin=8)
        verdict.setStretch(0, 1)
        tables = QSplitter(Qt.Orientation.Vertical)
        for title, control, table in (("Metrics", self.unchanged, self.metrics), ("Lines", self.measure, self.lines)):
            head = widgets.row(widgets.label(title, "strong"), control, None, margin=6, spacing=12)
            tables.addWidget(widgets.panel(widgets.column(head, table, spacing=0)))
        layout = widgets.column(bar, verdict, spacing=0)
        layout.addWidget(tables, 1)
        self._content = widgets.panel(layout)

    def fill(self) -> None:
        studio, self.comparison = self.studio, None
        self._comparing.cancel()
        if not studio.launch:
            self.say_no_trace("how it differs from a baseline")
        elif not studio.baseline or not len(studio.baseline.launches):
            advice = "Keep this run, change the kernel and run it again. Run > Open a baseline takes a saved trace."
            self.say("No baseline yet", advice, "Keep this run as the baseline", "keep_baseline")
        else:
            count = len(studio.baseline.launches)
            with QSignalBlocker(self.against):
                self.against.setMaximum(count - 1)
                self.against.setValue(min(studio.selection.launch, count - 1))
            self.against.setVisible(count > 1)
            self._start()

    def _start(self) -> None:
        launch, baseline, index = self.studio.launch, self.studio.baseline, self.against.value()
        if launch and baseline:
            self.say("Comparing…", "")
            self._comparing.request(
                lambda progress: (baseline.launches[index].kernel, compare(baseline.launches[index], launch, progress)),
                self._show,
            )

    def _fail(self, error: Exception) -> None:
        self.say("These launches cannot be compared", explain(error))

    def _show(self, found: tuple[str, Comparison]) -> None:
        kernel, comparison = found
        self.comparison, launch = comparison, self.studio.launch
        assert launch
        other = "the baseline" if kernel == launch.kernel else short_name(kernel)
        self.heading.setText(f" {short_name(launch.kernel)} against {other}")
        self.verdict.setText(comparison.verdict)
        self.go.setVisible(bool(comparison.first and comparison.first.current))
        with QSignalBlocker(self.measure):
            earlier = self.measure.currentData()
            self.measure.clear()
            for name, rows in sorted(comparison.lines.items(), key=lambda item: not item[1]):
                self.measure.addItem(f"{name}: {len(rows) or 'none'} changed", name)
            self.measure.setCurrentIndex(self.measure.findData(earlier) if comparison.lines.get(earlier) else 0)
        self._show_metrics()
        self._show_lines()
        self.show_content(self._content)

    def _show_metrics(self) -> None:
        metrics = self.comparison.metrics.values() if self.comparison else ()
        shown = [each for each in metrics if each.differs or self.unchanged.isChecked()]
        self.metrics.show_columns({"metric": [each.title for each in shown]} | change_columns(shown), stretch=0)

    def _show_lines(self) -> None:
        self._rows = rows = self.comparison.lines.get(self.measure.currentData(), []) if self.comparison else []
        columns = {"line": [row.place for row in rows], "source": [row.text for row in rows]}
        self.lines.show_columns(columns | change_columns([row.change for row in rows]), stretch=1)

    def _select_line(self, row: int) -> None:
        if (instruction := self._rows[row].instruction) is not None:
            Subject.of(self.studio).select({"instruction": instruction})

    def _go_to_difference(self) -> None:
        if self.comparison and self.comparison.first:
            Subject.of(self.studio).select(parts_of(self.comparison.first.current))
            self.studio.view_requested.emit("source")
