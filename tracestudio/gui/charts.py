"""Draw a `Series` or a `Heatmap`."""

import dataclasses
import html
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPixmap, QWheelEvent
from PySide6.QtWidgets import QToolTip, QWidget

from tracestudio.gui import formatting, theme
from tracestudio.gui.pages.page import Tiles
from tracestudio.gui.widgets import column, label, panel, row, tip
from tracestudio.trace import wording
from tracestudio.trace.results import Heatmap, Series

_MOST_BARS = 2000


class _Axis(pg.AxisItem):
    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if self.logMode:
            marked = (1,) if abs(self.range[1] - self.range[0]) > 2 else (1, 2, 5)
            return [formatting.short(10**each) * (round(10 ** (each % 1 + 1e-9), 3) in marked) for each in values]
        texts = [formatting.short(value if abs(value) > spacing * 1e-6 else 0) for value in values]
        return texts if len(set(texts)) == len(texts) else [f"{value:,.12g}" for value in values]


class Plot(pg.PlotWidget):
    """One that is not `zoomable` leaves the wheel to the page that it lies on."""

    def __init__(self, colors: theme.Palette, x_label: str, y_label: str, zoomable: bool) -> None:
        super().__init__(background=colors.base, enableMenu=False, axisItems={s: _Axis(s) for s in ("left", "bottom")})
        self.zoomable = zoomable
        self.setMouseEnabled(zoomable, zoomable)
        self.setMinimumSize(200, 140)
        self.getPlotItem().layout.setContentsMargins(2, 8, 10, 2)
        for side, text in (("bottom", x_label), ("left", y_label)):
            axis = self.getAxis(side)
            axis.setPen(colors.border)
            axis.setTextPen(colors.muted)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTickLevel=1, maxTextLevel=1, tickLength=3)
            if text:
                axis.setLabel(html.escape(text), color=colors.muted)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.zoomable:
            super().wheelEvent(event)
        else:
            event.ignore()

    def explain_points(self, explain: Any) -> None:
        """Show `explain(x, y)` as a tip where the mouse is."""

        def show(place: QPointF) -> None:
            point = self.getViewBox().mapSceneToView(place)
            inside = self.getViewBox().sceneBoundingRect().contains(place)
            text = explain(point.x(), point.y()) if inside else ""
            QToolTip.showText(self.mapToGlobal(self.mapFromScene(place)), tip(text), self)

        self.scene().sigMouseMoved.connect(show)


def _finite(values: Any) -> NDArray[np.float64]:
    values = np.asarray(values, np.float64)
    return np.where(np.isfinite(values), values, np.nan)


def _named_bars(series: Series, colors: theme.Palette) -> Plot:
    """They lie on their side, where long names have room."""
    plot = Plot(colors, series.y_label, "", zoomable=False)
    places, thickness = np.arange(len(series.x)), 0.72 / len(series.y)
    for index, values in enumerate(series.y.values()):
        tops, lengths = places - 0.36 + index * thickness, np.nan_to_num(_finite(values))
        plot.addItem(
            pg.BarGraphItem(x0=0, y0=tops, height=thickness, width=lengths, brush=colors.category(index), pen=None)
        )
    plot.getAxis("left").setTicks([[(place, str(name)[:32]) for place, name in enumerate(series.x)]])
    plot.getAxis("left").setStyle(tickLength=0, hideOverlappingLabels=False)
    plot.invertY()
    plot.explain_points(lambda x, y: _describe(series, round(y)) if 0 <= round(y) < len(places) else "")
    return plot


def _describe(series: Series, index: int) -> str:
    values = {series.x_label or "At": series.x[index]} | {name: each[index] for name, each in series.y.items()}
    return "\n".join(f"{name}: {wording.number(value)}" for name, value in values.items() if value == value)


def _curves(series: Series, colors: theme.Palette, zoomable: bool) -> Plot:
    plot, x = Plot(colors, series.x_label, series.y_label, zoomable), _finite(series.x)
    plot.setLogMode(series.log_x, series.log_y)
    as_bars = series.style == "bar" and len(x) <= _MOST_BARS and not (series.log_x or series.log_y)
    for index, values in enumerate(series.y.values()):
        y, color = _finite(values), colors.category(index)
        known = ~np.isnan(x + y)
        if as_bars:
            room = 0.8 * (np.diff(np.unique(x)).min() if len(np.unique(x)) > 1 else 1)
            lefts = x[known] + room * (index / len(series.y) - 0.5)
            plot.addItem(pg.BarGraphItem(x0=lefts, width=room / len(series.y), height=y[known], brush=color, pen=None))
        elif series.style == "scatter" or known.sum() == 1:
            size = 11 if known.sum() == 1 else 5
            plot.plot(x[known], y[known], pen=None, symbol="o", symbolSize=size, symbolBrush=color, symbolPen=None)
        else:
            few, step = len(x) < 2000, "right" if series.style in ("step", "bar") else None
            curve = plot.plot(x[known], y[known], pen=pg.mkPen(color, width=1 + few), antialias=few, stepMode=step)
            curve.setDownsampling(auto=not few and not step, method="peak")
    if not series.log_y and not zoomable and all(np.nanmin(_finite(y), initial=0) >= 0 for y in series.y.values()):
        plot.setYRange(0, max(np.nanmax(_finite(y), initial=0) for y in series.y.values()) or 1)
    if len(x):
        plot.explain_points(
            lambda at, _: _describe(series, int(np.nanargmin(abs(x - (10**at if series.log_x else at)))))
        )
    return plot


def _legend(names: list[str], colors: theme.Palette) -> QWidget:
    entries = []
    for index, name in enumerate(names):
        mark, swatch = label(), QPixmap(9, 9)
        swatch.fill(QColor(colors.category(index)))
        mark.setPixmap(swatch)
        entries.append(panel(row(mark, label(name[:40], "muted"), None, spacing=4)))
    return Tiles(entries, max(each.sizeHint().width() for each in entries), balanced=False, spacing=2)


def series_chart(series: Series, colors: theme.Palette, zoomable: bool = False) -> QWidget:
    series = dataclasses.replace(series, y={name: y for name, y in series.y.items() if np.isfinite(_finite(y)).any()})
    if not series.y:
        return label("No data", "muted")
    named = np.asarray(series.x).dtype.kind in "OUS"
    plot = _named_bars(series, colors) if named else _curves(series, colors, zoomable)
    chart = QWidget()
    chart.setLayout(column(*[_legend(list(series.y), colors)] * (len(series.y) > 1), plot, spacing=0))
    return chart


def heatmap_chart(heatmap: Heatmap, colors: theme.Palette, zoomable: bool = False) -> QWidget:
    """A `zoomable` one has square cells, as an image has."""
    values = np.atleast_2d(heatmap.values)
    if not values.size:
        return label("No data", "muted")
    plot = Plot(colors, heatmap.x_label, heatmap.y_label, zoomable)
    steps = [-(-size // 2048) for size in values.shape]
    shown = _finite(values[:: steps[0], :: steps[1]])
    low, high = (0, 1) if np.isnan(shown).all() else (np.nanmin(shown), np.nanmax(shown))
    image = pg.ImageItem(shown, axisOrder="row-major")
    image.setRect(QRectF(0, 0, *values.shape[::-1]))
    plot.addItem(image)
    plot.invertY()
    plot.setAspectLocked(zoomable and max(values.shape) <= 16 * min(values.shape))
    color_map = pg.ColorMap(None, theme.color_map("viridis"))
    bar = pg.ColorBarItem(
        (low, max(high, low + abs(low) * 1e-6 + 1e-30)), 12, color_map, interactive=False, colorMapMenu=False
    )
    bar.setImageItem(image, insert_in=plot.getPlotItem())
    bar.axis.setTextPen(colors.muted)
    bar.axis.setWidth(None)
    bar.axis.enableAutoSIPrefix(False)
    bar.getAxis("left").setLabel(html.escape(heatmap.unit), color=colors.muted)

    def explain(x: float, y: float) -> str:
        if not (0 <= y < values.shape[0] and 0 <= x < values.shape[1]):
            return ""
        value = wording.with_unit(wording.number(values[int(y), int(x)]), heatmap.unit)
        return f"{heatmap.y_label or 'row'} {int(y)}, {heatmap.x_label or 'column'} {int(x)}: {value}"

    plot.explain_points(explain)
    return plot
