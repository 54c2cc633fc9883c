"""An example plugin with a generator, an exporter and a view. Try: tracestudio plugins install examples/strides"""

import csv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracestudio import Error
from tracestudio.plugins import (
    Chunk,
    Exporter,
    Generator,
    Launch,
    Metric,
    Recording,
    Result,
    Series,
    Space,
    View,
    hookimpl,
    option,
)
from tracestudio.progress import Progress

TRACESTUDIO_API = 1


class Strides(Generator):
    """How far apart neighbouring lanes' addresses lie."""

    name = "strides"
    title = "Lane strides"

    @dataclass(frozen=True)
    class Options:
        space: str = option("global", "Memory space", choices=("global", "shared"))
        shown: int = option(12, "Strides shown", minimum=1)

    def begin_launch(self) -> None:
        self.pairs: Counter[int] = Counter()

    def consume(self, chunk: Chunk) -> None:
        addresses = chunk.addresses(chunk.accesses["space"] == Space[self.options.space.upper()])
        both_active = (addresses[:, 1:] >= 0) & (addresses[:, :-1] >= 0)
        strides, counts = np.unique(np.diff(addresses)[both_active], return_counts=True)
        self.pairs.update(dict(zip(strides.tolist(), counts.tolist(), strict=True)))

    def end_launch(self) -> Result:
        strides, counts = np.array(sorted(self.pairs.most_common(self.options.shown)), np.int64).reshape(-1, 2).T
        return Result(
            metrics={"widest_stride": Metric(max(map(abs, self.pairs), default=0), "Widest stride", "bytes")},
            series=[Series("Strides", strides.astype(str), {"pairs of lanes": counts}, x_label="bytes", style="bar")],
        )


def stride_counts(launch: Launch | None) -> list[tuple[int, int]]:
    result = launch.results.get("strides") if launch else None
    if not result or result.error:
        return []
    series = result.series[0]
    return [(int(stride), int(count)) for stride, count in zip(series.x, series.y["pairs of lanes"], strict=True)]


class StrideTable(Exporter):
    """Each launch's strides, as CSV."""

    name = "strides"
    suffix = ".csv"

    def export(self, recording: Recording, path: Path, progress: Progress) -> str:
        rows = [(number, *row) for number, launch in enumerate(recording.launches) for row in stride_counts(launch)]
        if not rows:
            raise Error("this trace has no strides; run it with the strides generator")
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("launch", "stride", "pairs"), *rows])
        return f"{len(rows)} strides in {path}"


class StrideView(View):
    """The selected launch's strides."""

    name = "strides"
    title = "Strides"

    def create(self, studio):
        from PySide6.QtWidgets import QListWidget

        widget = QListWidget()

        def show() -> None:
            widget.clear()
            lines = [f"{stride:,} bytes: {count:,} pairs of lanes" for stride, count in stride_counts(studio.launch)]
            widget.addItems(lines or ["Run a kernel with the strides generator."])

        for signal in (studio.trace_changed, studio.results_changed, studio.selection_changed):
            signal.connect(show)
        show()
        return widget


@hookimpl
def tracestudio_generators():
    return [Strides]


@hookimpl
def tracestudio_exporters():
    return [StrideTable]


@hookimpl
def tracestudio_views():
    return [StrideView]
