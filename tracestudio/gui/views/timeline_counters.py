"""The counter tracks above the timeline."""

import math

import numpy as np
from numpy.typing import NDArray

from tracestudio.gui.theme import Palette
from tracestudio.gui.views import colors
from tracestudio.gui.views.drawing.chart import short_number
from tracestudio.gui.views.drawing.sketch import Colors, Hit, Sketch, Swatch, Viewport, rgb
from tracestudio.gui.views.time_axis import Counter, TimeAxis
from tracestudio.gui.views.timeline_warps import reason_color
from tracestudio.trace.summary.raster import Window

_TRACK_CATEGORIES = ((0, 3), (2,), (1, 0, 3))


def _levels(counter: Counter, view: Viewport) -> NDArray[np.float64]:
    """For each curve and pixel, the mean of the bins under it."""
    edges = view.window.left + np.arange(math.ceil(view.width) + 1) / view.scale[0]
    curves = np.array(list(counter.curves.values()), float)
    sums = np.pad((curves * np.diff(counter.edges)).cumsum(axis=1), ((0, 0), (1, 0)))
    return np.array([np.diff(np.interp(edges, counter.edges, row)) / np.diff(edges) for row in sums])


def _paint(counter: Counter, view: Viewport, rows: int, inks: list[int], palette: Palette) -> Colors:
    levels = _levels(counter, view) * (rows - 4) / (counter.top or 1)
    heights = np.arange(rows - 1, -1, -1)[:, None] - 0.5
    image = np.full((rows, levels.shape[1]), rgb(palette.base), np.uint32)
    if counter.stacked:
        for level, ink in reversed(list(zip(levels.cumsum(axis=0), inks, strict=True))):
            image[heights < level] = ink
    else:
        for level, ink in zip(levels, inks, strict=True):
            image[heights < level] = colors.mixed(rgb(palette.base), ink, 0.28)
        for level, ink in zip(levels, inks, strict=True):
            before = np.append(level[0], level[:-1])
            low, high = np.minimum(level, before), np.maximum(level, before)
            image[(heights < high) & (heights >= low - 1) & (high > 1e-6)] = ink
    image[-1] = rgb(palette.border)
    return image


def _inks(axis: TimeAxis, counter: Counter, track: int, palette: Palette) -> list[int]:
    if counter.stacked:
        known = [name.lower() for name in axis.reasons]
        return [
            reason_color(palette, axis.reasons, known.index(name.lower()))
            if name.lower() in known
            else rgb(palette.muted)
            for name in counter.curves
        ]
    categories = _TRACK_CATEGORIES[track % len(_TRACK_CATEGORIES)]
    return [rgb(palette.category(categories[index % len(categories)])) for index in range(len(counter.curves))]


def stall_legend(axis: TimeAxis, palette: Palette) -> list[Swatch]:
    """The stacked track's three largest parts."""
    parts = [
        (float(curve @ np.diff(counter.edges)), Swatch(f"{counter.title}: {name.lower()}", ink))
        for counter in axis.counters
        if counter.stacked
        for (name, curve), ink in zip(counter.curves.items(), _inks(axis, counter, 0, palette), strict=True)
    ]
    return [swatch for area, swatch in sorted(parts, reverse=True)[:3] if area]


def sketch_counters(axis: TimeAxis, view: Viewport, height: float) -> Sketch:
    counters, palette, (left, right, _, _) = axis.counters, view.palette, view.window
    view = view.with_rows(0, len(counters), height)
    sketch = Sketch(view)
    for track, counter in enumerate(counters):
        inks = _inks(axis, counter, track, palette)
        sketch.picture(
            _paint(counter, view, round(view.scale[1]), inks, palette), Window(left, right, track, track + 1)
        )
        if len(inks) > 1 and not counter.stacked:
            sketch.key(track, list(zip(counter.curves, inks, strict=True)))

    def hit(x: float, y: float) -> Hit | None:
        counter = counters[min(int(y), len(counters) - 1)]
        place = int(np.searchsorted(counter.edges, x, "right")) - 1
        values = {name: curve[place] for name, curve in counter.curves.items() if 0 <= place < len(curve)}
        lines = [f"{name}: {short_number(value)} {counter.unit}" for name, value in values.items() if value]
        text = "\n".join([f"{counter.title} at {axis.unit} {x:,.0f}", *lines])
        return Hit(Window(counter.edges[place], counter.edges[place + 1], 0, 1), text) if values else None

    sketch.hit = hit
    return sketch
