"""What a canvas needs to know of the thing it shows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

from PySide6.QtCore import QSizeF

from tracestudio.gui.studio import Selection
from tracestudio.gui.views.drawing.sketch import Sketch, Viewport
from tracestudio.progress import Progress
from tracestudio.trace.summary.explorer import Event
from tracestudio.trace.summary.periods import Period
from tracestudio.trace.summary.raster import Size, Window
from tracestudio.trace.wording import counted

Ticks = list[tuple[float, str]]


def round_steps(low: float, high: float, most: float, binary: bool = False) -> range:
    """At most about `most` round whole numbers from `low` to `high`."""
    least = max((high - low) / max(most, 1), 1)
    if binary:
        step = 1 << math.ceil(math.log2(least))
    else:
        power = 10 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return range(math.ceil(low / step) * step, math.ceil(high), step)


def short_number(value: float) -> str:
    """Such as 950, 12.5 k or 3.1 M."""
    for limit, suffix in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if abs(value) >= limit * 0.9995:
            return f"{value / limit:.3g}{suffix}"
    return f"{value:.3g}"


def count(number: float, noun: str) -> str:
    return counted(round(float(number)), noun)


class Chart(ABC):
    """Only `sketches` and a `Hit`'s `choose` may take long; they run on worker threads."""

    extent: Window
    x_title = ""
    y_title = ""
    closest: Size = (160, 22)  # the most pixels a unit
    square = False  # both axes have one scale
    zooms_down = True
    selects_time = False
    header_titles: tuple[str, ...] = ()  # one for each track of a sketch's header
    header_scales: tuple[str, ...] = ()

    @abstractmethod
    def sketches(self, view: Viewport, progress: Progress) -> Iterator[Sketch]:
        """Perhaps a rough one, and then the final one."""

    def opening(self, size: QSizeF) -> Window:
        """What is shown first."""
        return self.extent

    def header(self, view: Viewport, height: float) -> Sketch | None:
        """Tracks above the plot. Track `i` lies from y = i to i + 1."""
        return None

    def shade(self, period: Period) -> tuple[float, float] | None:
        """Where a range of the timeline lies on this chart's x axis."""
        return (period.begin, period.end) if self.selects_time else None

    def x_ticks(self, view: Viewport) -> Ticks:
        shown = view.window.within(self.extent)
        steps = round_steps(
            shown.left, shown.right, shown.width * view.scale[0] / (50 + 7 * len(f"{shown.right:,.0f}"))
        )
        brief = steps.step >= 1000 and shown.right < 200 * steps.step
        return [(x, short_number(x) if brief else f"{x:,}") for x in steps]

    def y_ticks(self, view: Viewport) -> Ticks:
        """Labels are centred on their places."""
        shown = view.window.within(self.extent)
        rows = round_steps(math.floor(shown.top), shown.bottom, shown.height * view.scale[1] / 18, binary=True)
        return [(row + 0.5, f"{row:,}") for row in rows]

    def y_headings(self, view: Viewport) -> Ticks:
        """Stronger labels, which displace ticks."""
        return []

    def highlights(self, selection: Selection, event: Event | None) -> list[Window]:
        """Where the selection lies, the most exact place last."""
        return []

    def clamped(self, window: Window, size: QSizeF) -> Window:
        """The nearest window that is neither too close nor too far, nor off the chart."""
        extent, pixels = self.extent, (max(size.width(), 1), max(size.height(), 1))
        width = min(max(window.width, pixels[0] / self.closest[0]), extent.width)
        height = max(min(window.height if self.zooms_down else math.inf, extent.height), pixels[1] / self.closest[1])
        if self.square:
            unit = max(width / pixels[0], height / pixels[1])
            width, height = unit * pixels[0], unit * pixels[1]
        left = max(min(window.left + (window.width - width) / 2, extent.right - width), extent.left)
        top = max(min(window.top + (window.height - height) / 2, extent.bottom - height), extent.top)
        return Window(left, left + width, top, top + height)
