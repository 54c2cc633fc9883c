"""What a chart draws for one window: pictures, boxes and labels, in pixels."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QImage, QPainter, QPen

from tracestudio.gui.theme import Palette, text_on, translucent
from tracestudio.trace.summary.raster import Size, Window

Colors = NDArray[np.uint32]  # 0xAARRGGBB
SMALLEST_CELL = 2  # pixels, so that a single cell can be seen
_SEPARATED_FROM = 7
_PADDING = _REACH = 4
_MOST_RINGS, _EASILY_SEEN = 24, 160  # cells; square pixels


def small_font() -> QFont:
    font = QFont()
    font.setPointSizeF(font.pointSizeF() * 0.88)
    return font


def rgb(color: str) -> int:
    return QColor(color).rgba()


@dataclass(frozen=True)
class Viewport:
    """A window of a chart on so many pixels."""

    window: Window
    width: float
    height: float
    palette: Palette

    @cached_property
    def scale(self) -> Size:
        """Pixels a unit."""
        return self.width / self.window.width, self.height / self.window.height

    @property
    def cells(self) -> Size:
        return max(self.width / SMALLEST_CELL, 1), max(self.height / SMALLEST_CELL, 1)

    def reach(self, cell: Size) -> Size:
        """How far the pointer may miss a cell that is too small to aim at."""
        across, down = (
            _REACH / scale if side * scale < _REACH else 0 for side, scale in zip(cell, self.scale, strict=True)
        )
        return max(across, 1e-9), max(down, 1e-9)

    def across(self, x: Any) -> Any:
        return (x - self.window.left) * self.scale[0]

    def down(self, y: Any) -> Any:
        return (y - self.window.top) * self.scale[1]

    def point(self, pixel: QPointF) -> Size:
        return self.window.left + pixel.x() / self.scale[0], self.window.top + pixel.y() / self.scale[1]

    def rectangle(self, window: Window) -> QRectF:
        """Cut off well outside the viewport, since Qt draws huge shapes slowly and wrongly."""
        left, right, top, bottom = window.within(self.window.grown(1))
        return QRectF(QPointF(self.across(left), self.down(top)), QPointF(self.across(right), self.down(bottom)))

    def with_rows(self, top: float, bottom: float, height: float) -> Viewport:
        return replace(self, window=self.window._replace(top=top, bottom=bottom), height=height)


class Swatch(NamedTuple):
    label: str
    color: int


class Ramp(NamedTuple):
    label: str
    colors: Colors
    low: str
    high: str


class Hit(NamedTuple):
    """What lies under a point."""

    area: Window
    text: str
    choose: Callable[[Any], dict[str, Any]] | None = None  # given a `Progress`, the parts of the selection


@dataclass(eq=False)
class Sketch:
    view: Viewport
    legend: Sequence[Swatch | Ramp] = ()
    note: str = ""
    rough: bool = False  # a finer one follows
    header: Sketch | None = None  # above the plot, on the same x axis
    hit: Callable[[float, float], Hit | None] = lambda x, y: None
    image: QImage | None = None  # of everything, after `flatten`
    _steps: list[Callable[[QPainter], None]] = field(default_factory=list)

    def picture(self, colors: Colors, window: Window) -> None:
        """Stretch rows of cells over a part of the chart. Cells stay sharp, and none that has a pixel is lost."""
        view, (rows, columns) = self.view, colors.shape
        if not colors.size:
            return

        def cells(begin: float, end: float, count: int, limit: float) -> tuple[int, NDArray[np.intp]]:
            pixels = np.arange(max(round(begin), 0), min(max(round(end), round(begin) + 1), math.ceil(limit)))
            places = ((pixels + 0.5 - begin) * (count / (end - begin))).astype(np.intp).clip(0, count - 1)
            return int(pixels[0]) if len(pixels) else 0, places

        left, across = cells(view.across(window.left), view.across(window.right), columns, view.width)
        top, down = cells(view.down(window.top), view.down(window.bottom), rows, view.height)
        if len(across) and len(down):
            pixels = colors.take(across, axis=1).take(down, axis=0)

            def draw(painter: QPainter) -> None:
                painter.drawImage(left, top, QImage(pixels.data, len(across), len(down), QImage.Format.Format_RGB32))

            self._steps.append(draw)

    def separate(self, window: Window, cell: Size) -> None:
        """Leave a gap between cells that are large enough."""
        inside, base = window.within(self.view.window), rgb(self.view.palette.base)
        if cell[0] * self.view.scale[0] >= _SEPARATED_FROM:
            xs = np.arange(math.ceil(inside.left / cell[0]), inside.right / cell[0]) * cell[0]
            self.boxes(xs, xs, inside.top, inside.bottom, base)
        if cell[1] * self.view.scale[1] >= _SEPARATED_FROM:
            ys = np.arange(math.ceil(inside.top / cell[1]), inside.bottom / cell[1]) * cell[1]
            self.boxes(inside.left, inside.right, ys, ys, base)

    def boxes(self, lefts: Any, rights: Any, tops: Any, bottoms: Any, colors: Any, gap: int = 0) -> None:
        """Numbers or arrays. A box is at least a pixel wide and high, and gives up `gap` pixels if it has them."""
        view = self.view
        xs = [np.round(view.across(np.asarray(x, float))).clip(-2, view.width + 2) for x in (lefts, rights)]
        ys = [np.round(view.down(np.asarray(y, float))).clip(-2, view.height + 2) for y in (tops, bottoms)]
        *sides, colors = np.broadcast_arrays(
            xs[0], ys[0], np.maximum(xs[1] - xs[0] - gap, 1), np.maximum(ys[1] - ys[0] - gap, 1), np.atleast_1d(colors)
        )
        listed = list(zip(np.column_stack(sides).astype(int).tolist(), colors.tolist(), strict=True))

        def draw(painter: QPainter) -> None:
            inks = {color: QColor.fromRgba(color) for color in {color for _, color in listed}}
            for box, color in listed:
                painter.fillRect(box[0], box[1], box[2], box[3], inks[color])

        self._steps.append(draw)

    def ring_if_rare(self, marked: NDArray[np.bool_], window: Window) -> None:
        """Circle the marked cells of a picture if they are so few and small that the eye would miss them."""
        if not 0 < np.count_nonzero(marked) <= _MOST_RINGS:
            return
        view, (rows, columns) = self.view, np.nonzero(marked)
        across, down = window.width / marked.shape[1], window.height / marked.shape[0]
        if across * view.scale[0] * down * view.scale[1] * len(rows) > _EASILY_SEEN:
            return
        xs, ys = view.across(window.left + (columns + 0.5) * across), view.down(window.top + (rows + 0.5) * down)
        spots = {(x // 16, y // 16): QPointF(x, y) for x, y in zip(xs.tolist(), ys.tolist(), strict=True)}
        self.note = "Circled: the only divergence in sight"

        def draw(painter: QPainter) -> None:
            painter.save()
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(view.palette.error), 1.5))
            for spot in spots.values():
                painter.drawEllipse(spot, 9, 9)
            painter.restore()

        self._steps.append(draw)

    def labels(self, labels: Iterable[tuple[Window, Sequence[str], int]]) -> None:
        """For each area: texts, of which the first that fits is written, and the colour behind it."""
        metrics, screen = QFontMetricsF(small_font()), QRectF(0, 0, self.view.width, self.view.height)
        widths: dict[str, float] = {}
        placed: list[tuple[QPointF, str, int]] = []
        rise = metrics.capHeight() / 2
        for area, texts, color in labels:
            box = self.view.rectangle(area)
            shown = box.intersected(screen)
            for text in texts if box.height() >= metrics.capHeight() + 3 else ():
                if text not in widths:
                    widths[text] = metrics.horizontalAdvance(text)
                if widths[text] <= shown.width() - 1.5 * _PADDING:
                    placed.append((QPointF(shown.left() + _PADDING, round(box.center().y() + rise)), text, color))
                    break

        def draw(painter: QPainter) -> None:
            painter.setFont(small_font())
            inks = {color: text_on(QColor.fromRgba(color)) for color in {color for *_, color in placed}}
            for point, text, color in placed:
                painter.setPen(inks[color])
                painter.drawText(point, text)

        self._steps.append(draw)

    def key(self, y: float, words: Sequence[tuple[str, int]]) -> None:
        """Write the names of curves in their colours at the right, just under `y`."""
        metrics, palette = QFontMetricsF(small_font()), self.view.palette
        width = sum(metrics.horizontalAdvance(word) + 2 * _PADDING for word, _ in words)
        box = QRectF(round(self.view.width - width), round(self.view.down(y)) + 5, width, metrics.ascent() + 2)

        def draw(painter: QPainter) -> None:
            painter.setFont(small_font())
            painter.fillRect(box, translucent(palette.base, 0.8))
            x = box.left() + _PADDING
            for word, color in words:
                painter.setPen(QColor.fromRgba(color))
                painter.drawText(QPointF(x, box.bottom() - 3), word)
                x += metrics.horizontalAdvance(word) + 2 * _PADDING

        self._steps.append(draw)

    def paint(self, painter: QPainter) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        for step in self._steps:
            step(painter)

    def flatten(self, pixel_ratio: float) -> None:
        """Paint once, so that each frame only copies an image."""
        size = (max(math.ceil(side * pixel_ratio), 1) for side in (self.view.width, self.view.height))
        image = QImage(*size, QImage.Format.Format_RGB32)  # type: ignore[call-overload]
        image.setDevicePixelRatio(pixel_ratio)
        image.fill(QColor(self.view.palette.base))
        with QPainter(image) as painter:
            self.paint(painter)
        self.image, self._steps = image, []
        if self.header:
            self.header.flatten(pixel_ratio)
