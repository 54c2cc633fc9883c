"""The ruler, the row labels and the legend around a sketch. The screen and exported pictures share them."""

import functools
from collections.abc import Sequence

from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QLinearGradient, QPainter, QPen

from tracestudio.gui.theme import Palette, translucent
from tracestudio.gui.views.drawing.chart import Chart
from tracestudio.gui.views.drawing.sketch import Ramp, Sketch, Swatch, Viewport, small_font
from tracestudio.trace.summary.raster import Window

_Align = Qt.AlignmentFlag
_LEFT, _RIGHT = _Align.AlignLeft | _Align.AlignVCenter, _Align.AlignRight | _Align.AlignVCenter
_MARGIN, _RAMP_WIDTH, _SMALLEST_MARK = 8, 72, 7


class Frame:
    """A `compact` one has neither a ruler nor a legend."""

    def __init__(self, chart: Chart, size: QSizeF, compact: bool = False) -> None:
        self.chart, self.size, self.compact = chart, size, compact
        self.font = small_font()
        self.metrics = QFontMetricsF(self.font)
        self._width_of = functools.lru_cache(1024)(self.metrics.horizontalAdvance)
        self.line = line = round(self.metrics.height()) + 3
        self.track_height = min(max(round(size.height() / 17), 2 * line - 6), 3 * line)
        left, top = round(self._width_of("0" * 16)) + _MARGIN, 3 if compact else 2 * line + 2
        width, tracks = max(size.width() - left - _MARGIN, 1), len(chart.header_titles)
        self.header = QRectF(left, top, width, tracks * self.track_height)
        top += tracks * self.track_height + 4 * bool(tracks)
        self.plot = QRectF(left, top, width, max(size.height() - top - (3 if compact else line + 9), 1))

    def viewport(self, window: Window, palette: Palette) -> Viewport:
        return Viewport(window, self.plot.width(), self.plot.height(), palette)

    def _text(self, painter: QPainter, box: QRectF, text: str, align: Qt.AlignmentFlag = _LEFT) -> None:
        if self._width_of(text) > box.width():
            text = self.metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, box.width() + 1)
        painter.drawText(box, align, text)

    def paint(self, painter: QPainter, view: Viewport, sketch: Sketch | None, note: str = "") -> None:
        """All but the plot and the header."""
        colors, plot, line = view.palette, self.plot, self.line
        painter.setFont(self.font)
        painter.setPen(QColor(colors.muted))
        gutter, taken, top, height = plot.left() - _MARGIN - 2, set[int](), plot.top(), plot.height()
        for color, ticks in ((colors.text, self.chart.y_headings(view)), (colors.muted, self.chart.y_ticks(view))):
            painter.setPen(QColor(color))
            for y, text in ticks:
                if not -2 < (middle := view.down(y)) < height + 2:
                    continue
                middle = min(max(middle, line / 2 - 3), height - line / 2 + 3)
                if (row := round(middle)) not in taken:
                    taken.update(range(row - line + 6, row + line - 5))
                    self._text(painter, QRectF(4, top + middle - line / 2, gutter, line), text, _RIGHT)
        for track, labels in enumerate(zip(self.chart.header_titles, self.chart.header_scales, strict=True)):
            top = self.header.top() + (track + 0.5) * self.track_height - line + 3
            for row, (color, text) in enumerate(zip((colors.text, colors.muted), labels, strict=True)):
                painter.setPen(QColor(color))
                self._text(painter, QRectF(4, top + row * (line - 5), gutter, line), text, _RIGHT)
        painter.setPen(QColor(colors.muted))
        if not self.compact:
            self._paint_ruler(painter, view, note or (sketch.note if sketch else ""))
            self._paint_legend(painter, sketch.legend if sketch else (), colors)

    def _paint_ruler(self, painter: QPainter, view: Viewport, note: str) -> None:
        colors, plot, line, bottom = view.palette, self.plot, self.line, self.header.top() - 1
        free, marks = 0.0, [QLineF(plot.left(), bottom, plot.right(), bottom)]
        for x, text in self.chart.x_ticks(view):
            left = round(plot.left() + view.across(x))
            if plot.left() <= left <= plot.right():
                marks.append(QLineF(left, bottom - line + 4, left, bottom))
                if left >= free and (end := left + 6 + self._width_of(text)) <= self.size.width():
                    painter.drawText(QRectF(left + 4, bottom - line, end - left, line), _LEFT, text)
                    free = end
        title_width = min(self._width_of(self.chart.x_title) + 16, plot.width())
        self._text(painter, QRectF(plot.left() + title_width, 2, plot.width() - title_width, line), note, _RIGHT)
        painter.setPen(QColor(colors.text))
        self._text(painter, QRectF(plot.left(), 2, title_width, line), self.chart.x_title)
        if not self.chart.header_titles:
            self._text(painter, QRectF(4, bottom - line, plot.left() - _MARGIN - 2, line), self.chart.y_title, _RIGHT)
        painter.setPen(QColor(colors.border))
        painter.drawLines(marks)

    def _paint_legend(self, painter: QPainter, legend: Sequence[Swatch | Ramp], colors: Palette) -> None:
        top, line, measure = self.plot.bottom() + 6, self.line, self._width_of
        needed = sum(
            measure(each.label) + (26 if isinstance(each, Swatch) else measure(each.low + each.high) + _RAMP_WIDTH + 30)
            for each in legend
        )
        x = max(min(self.plot.left(), self.size.width() - needed), _MARGIN)

        def write(text: str, gap: float) -> float:
            painter.drawText(QRectF(x, top, measure(text) + 2, line), _LEFT, text)
            return x + measure(text) + gap

        painter.setPen(QColor(colors.muted))
        for each in legend:
            if isinstance(each, Swatch):
                painter.fillRect(QRectF(round(x), top + line // 2 - 5, 10, 10), QColor.fromRgba(each.color))
                x += 14
                x = write(each.label, 12)
                continue
            x = write(each.label, 8)
            x = write(each.low, 5)
            gradient = QLinearGradient(x, 0, x + _RAMP_WIDTH, 0)
            for stop in range(9):
                gradient.setColorAt(stop / 8, QColor.fromRgba(int(each.colors[stop * (len(each.colors) - 1) // 8])))
            painter.fillRect(QRectF(x, top + line // 2 - 5, _RAMP_WIDTH, 10), gradient)
            x += _RAMP_WIDTH + 5
            x = write(each.high, 12)

    def outline(self, painter: QPainter, view: Viewport, areas: Sequence[Window], color: str, width: int) -> None:
        """Mark areas, however small. The painter's origin is the plot's."""
        boxes = []
        for box in map(view.rectangle, areas):
            across, down = max(_SMALLEST_MARK - box.width(), 0) / 2, max(_SMALLEST_MARK - box.height(), 0) / 2
            boxes.append(box.adjusted(-across, -down, across, down).toRect())
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for ink, thickness in ((view.palette.base, width + 2), (color, width)) if boxes else ():
            painter.setPen(QPen(QColor(ink), thickness, j=Qt.PenJoinStyle.MiterJoin))
            painter.drawRects(boxes)

    def paint_range(self, painter: QPainter, view: Viewport, begin: float, end: float) -> None:
        """Shade a range of x over the header and the plot."""
        if end > view.window.left and begin < view.window.right:
            box = view.rectangle(Window(begin, end, view.window.top, view.window.bottom).within(view.window))
            box = QRectF(box.left() + self.plot.left(), self.header.top(), box.width(), 0)
            box.setBottom(self.plot.bottom())
            painter.fillRect(box, translucent(view.palette.accent, 0.16))
            painter.setPen(QColor(view.palette.accent))
            painter.drawLines([QLineF(box.topLeft(), box.bottomLeft()), QLineF(box.topRight(), box.bottomRight())])

    def paint_whereabouts(self, painter: QPainter, view: Viewport) -> None:
        """Thin bars beside the plot, which show where the window lies in the whole."""
        extent, shown, plot = self.chart.extent, view.window.within(self.chart.extent), self.plot
        color = translucent(view.palette.muted, 0.55)
        if shown.width < extent.width * 0.999:
            length = max(plot.width() * shown.width / extent.width, 12)
            start = (plot.width() - length) * (shown.left - extent.left) / (extent.width - shown.width)
            painter.fillRect(QRectF(plot.left() + start, plot.bottom() + 1, length, 3), color)
        if shown.height < extent.height * 0.999:
            length = max(plot.height() * shown.height / extent.height, 12)
            start = (plot.height() - length) * (shown.top - extent.top) / (extent.height - shown.height)
            painter.fillRect(QRectF(plot.right() + 2, plot.top() + start, 3, length), color)


def paint_tip(painter: QPainter, text: str, near: QPointF, room: QSizeF, colors: Palette) -> None:
    """A card beside a point. Its first line is the heading."""
    metrics = QFontMetricsF(small_font())
    lines = [metrics.elidedText(line, Qt.TextElideMode.ElideRight, room.width() * 0.7) for line in text.split("\n")]
    pitch = round(metrics.height()) + 1
    width, height = max(map(metrics.horizontalAdvance, lines)) + 18, pitch * len(lines) + 10
    left = near.x() + 16 if near.x() + 18 + width < room.width() else max(near.x() - 12 - width, 1)
    top = max(min(near.y() + 14, room.height() - height - 2), 1)
    box = QRectF(round(left) + 0.5, round(top) + 0.5, round(width), height)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QColor(colors.muted))
    painter.setBrush(QColor(colors.window))
    painter.drawRoundedRect(box, 4, 4)
    painter.setFont(small_font())
    for index, line in enumerate(lines):
        painter.setPen(QColor(colors.muted if index else colors.text))
        painter.drawText(QRectF(box.left() + 9, box.top() + 5 + index * pitch, width, pitch), _LEFT, line)
