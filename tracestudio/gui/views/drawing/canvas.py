"""The widget that shows a chart. A frame only moves the latest sketch; a worker thread makes the next."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, QSizeF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QKeyEvent, QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from tracestudio.gui.studio import Selection
from tracestudio.gui.tasks import Latest, explain
from tracestudio.gui.views.drawing.chart import Chart
from tracestudio.gui.views.drawing.frame import Frame, paint_tip
from tracestudio.gui.views.drawing.sketch import Hit, Sketch, Viewport
from tracestudio.gui.views.subject import Subject
from tracestudio.progress import Progress
from tracestudio.trace.summary.raster import Window

_Key, _Modifier = Qt.Key, Qt.KeyboardModifier
# What a held key does each frame: zoom, move across, move down.
_MOTIONS = {
    **dict.fromkeys((_Key.Key_W, _Key.Key_Plus, _Key.Key_Equal), (1, 0, 0)),
    **dict.fromkeys((_Key.Key_S, _Key.Key_Minus), (-1, 0, 0)),
    **dict.fromkeys((_Key.Key_A, _Key.Key_Left), (0, -1, 0)),
    **dict.fromkeys((_Key.Key_D, _Key.Key_Right), (0, 1, 0)),
    _Key.Key_Up: (0, 0, -1),
    _Key.Key_Down: (0, 0, 1),
}
_KEY_ZOOM, _KEY_PIXELS, _WHEEL_ZOOM, _DRAG_FROM = 1.07, 16, 1.35, 4
_CHOOSING = Selection(launch=-1)
HELP = """Wheel, W, S: zoom (Ctrl+wheel: only across; Shift+wheel: only down)
Drag, A, D, arrows: move
Click: select. Double-click: zoom in there
Shift+drag, or drag on the ruler: select a time range, or zoom to a range
F: zoom to the selection. Home: show all. Esc: clear the selection"""


class _Relay(QObject):
    """Carries sketches from the worker, which may outlive the canvas."""

    sketched = Signal(object, object)


class Canvas(QWidget):
    def __init__(self, subject: Subject, compact: bool = False) -> None:
        super().__init__()
        self.subject, self.studio, self.compact = subject, subject.studio, compact
        self.chart: Chart | None = None
        self._frame: Frame | None = None
        self.shown = Window(0, 1, 0, 1)
        self.sketch: Sketch | None = None
        self._overview: Sketch | None = None  # fills in where `sketch` does not reach
        self._fitted, self._untouched, self._failure = True, True, ""
        self._pointer: QPointF | None = None
        self._press: tuple[QPointF, Window, bool] | None = None  # where, the window then, and whether it marks a range
        self._dragged = False
        self._clicked: Selection | None = None
        self._revealed: list[Window] = []
        self._held: set[int] = set()
        self._sketching, self._choosing, self._relay = Latest(self), Latest(self), _Relay()
        self._relay.sketched.connect(self._receive, Qt.ConnectionType.QueuedConnection)
        self._sketching.failed.connect(self._fail)
        self._choosing.failed.connect(self._fail)
        self._ticker = QTimer(self, interval=16)
        self._ticker.timeout.connect(self._move_by_keys)
        subject.selected.connect(self._reveal)
        self.studio.theme_changed.connect(self.redraw)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumHeight(20 if compact else 110)

    @property
    def frame(self) -> Frame:
        assert self.chart
        if not self._frame or (self._frame.chart, self._frame.size) != (self.chart, QSizeF(self.size())):
            self._frame = Frame(self.chart, QSizeF(self.size()), self.compact)
        return self._frame

    @property
    def view(self) -> Viewport:
        return self.frame.viewport(self.shown, self.studio.palette)

    @property
    def settled(self) -> bool:
        """Whether the picture is the final one for the present window."""
        sketch, busy = self.sketch, self._sketching.busy or self._choosing.busy
        return bool(sketch and not busy and not sketch.rough and sketch.view == self.view)

    def pixel_of(self, x: float, y: float) -> QPointF:
        return self.frame.plot.topLeft() + QPointF(self.view.across(x), self.view.down(y))

    def set_chart(self, chart: Chart | None, keep_window: bool = False) -> None:
        self._sketching.cancel()
        self._choosing.cancel()
        if not (keep_window and self.chart and chart and chart.extent == self.chart.extent):
            self.sketch, self._fitted, self._untouched = None, True, True
        self.chart, self._frame, self._overview, self._failure = chart, None, None, ""
        self.redraw()

    def show_window(self, window: Window) -> None:
        if self.chart:
            size = self.frame.plot.size()
            window = self.chart.clamped(window, size)
            self._fitted, self._untouched = window.grown(1e-9).holds(self.chart.extent), False
            if window != self.shown:
                self.shown = window
                self.redraw()

    def fit(self) -> None:
        self._fitted, self._untouched = True, False
        self.redraw()

    def zoom(self, across: float, down: float, pixel: QPointF | None = None) -> None:
        """Magnify about a pixel, or else the middle."""
        assert self.chart
        plot, shown = self.frame.plot, self.shown
        x, y = self.view.point((plot.center() if pixel is None else pixel) - plot.topLeft())
        if self.chart.square:
            across = down = across if across != 1 else down
        allowed = self.chart.clamped(Window(0, shown.width / across, 0, shown.height / down), plot.size())
        left = x - (x - shown.left) * allowed.width / shown.width
        top = y - (y - shown.top) * allowed.height / shown.height
        self.show_window(Window(left, left + allowed.width, top, top + allowed.height))

    def pan(self, across: float, down: float, start: Window | None = None) -> None:
        """By pixels."""
        (left, right, top, bottom), scale = start or self.shown, self.view.scale
        x, y = across / scale[0], down / scale[1]
        self.show_window(Window(left + x, right + x, top + y, bottom + y))

    def zoom_to_selection(self) -> None:
        assert self.chart
        selection = self.subject.selection
        if self.chart.selects_time and selection.time_range:
            self.show_window(Window(*selection.time_range, *self.shown[2:]))
        elif areas := self.chart.highlights(selection, self.subject.picked):
            self._zoom_to(areas[-1])
        else:
            self.fit()

    def _reveal(self) -> None:
        """Move to a new selection that lies out of sight, unless a click here made it."""
        self.update()
        if not self.chart or not self.isVisible():
            return
        earlier, self._revealed = self._revealed, self.chart.highlights(self.subject.selection, self.subject.picked)
        if self._revealed and self._revealed != earlier and self._clicked not in (self.studio.selection, _CHOOSING):
            (left, right, top, bottom), shown, scale = self._revealed[-1], self.shown, self.view.scale
            across = (left + right - shown.left - shown.right) / 2 if right <= shown.left or left >= shown.right else 0
            down = (top + bottom - shown.top - shown.bottom) / 2 if bottom <= shown.top or top >= shown.bottom else 0
            if across or down:
                self.pan(across * scale[0], down * scale[1])

    def _zoom_to(self, area: Window) -> None:
        assert self.chart
        left, right, top, bottom = area.grown(0.1)
        more = max(self.frame.plot.width() / self.chart.closest[0] * 2 - (right - left), 0) / 2
        self.show_window(Window(left - more, right + more, top, bottom))

    def redraw(self) -> None:
        self.update()
        if not (chart := self.chart) or not self.isVisible():
            return
        size = self.frame.plot.size()
        wanted = chart.opening(size) if self._untouched else chart.extent if self._fitted else self.shown
        self.shown = chart.clamped(wanted, size)
        view, relay, ratio = self.view, self._relay, self.devicePixelRatioF()
        header_height = self.frame.header.height()

        def work(progress: Progress) -> None:
            for sketch in chart.sketches(view, progress):
                sketch.header = chart.header(view, header_height)
                sketch.flatten(ratio)
                relay.sketched.emit(chart, sketch)
                progress("", None)

        self._sketching.request(work, lambda _: None)

    def _receive(self, chart: Chart, sketch: Sketch) -> None:
        if chart is not self.chart:
            return
        if sketch.view.window.grown(1e-9).holds(chart.extent):
            self._overview = sketch
        # While the user pans, a fine sketch that still covers most of the window looks better than a rough one.
        if (
            sketch.rough
            and (earlier := self.sketch)
            and not earlier.rough
            and earlier.view.palette == self.view.palette
        ):
            old, new = earlier.view.window, sketch.view.window
            common = old.within(new)
            if common.width * common.height > 0.6 * max(new.width * new.height, old.width * old.height / 4):
                return
        self.sketch, self._failure = sketch, ""
        self.update()

    def _fail(self, error: Exception) -> None:
        self._failure = explain(error)
        self.update()

    def hit_at(self, pixel: QPointF | None) -> Hit | None:
        if pixel is None or not self.chart or not self.sketch:
            return None
        frame = self.frame
        x, y = self.view.point(pixel - frame.plot.topLeft())
        if self.sketch.header and frame.header.contains(pixel):
            found = self.sketch.header.hit(x, (pixel.y() - frame.header.top()) / frame.track_height)
            return found and found._replace(area=found.area._replace(top=self.shown.top, bottom=self.shown.bottom))
        return self.sketch.hit(x, y) if frame.plot.contains(pixel) else None

    def _choose(self, pixel: QPointF, then: Callable[[], object] | None = None) -> None:
        def select(parts: dict[str, Any]) -> None:
            self._clicked = _CHOOSING
            self.subject.select(parts)
            self._clicked = self.studio.selection
            if then:
                then()

        if (hit := self.hit_at(pixel)) and hit.choose:
            self._choosing.request(hit.choose, select)

    def paintEvent(self, event: QEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(self.studio.palette.base))
            if self.chart:
                self._paint(painter, self.chart, self.frame, self.view)

    def _paint(self, painter: QPainter, chart: Chart, frame: Frame, view: Viewport) -> None:
        sketch, selection = self.sketch, self.subject.selection
        frame.paint(
            painter, view, sketch, self._failure or ("" if sketch and not sketch.rough else "Reading the trace…")
        )
        frame.paint_whereabouts(painter, view)
        covered = sketch and sketch.view.window.holds(view.window)
        for each in (None if covered else self._overview, sketch):
            if each:
                _copy(painter, each, view, frame.plot)
            if each and each.header:
                rows = each.header.view.window
                _copy(painter, each.header, view.with_rows(rows.top, rows.bottom, frame.header.height()), frame.header)
        if marked := self._marked_range() or (self.subject.period and chart.shade(self.subject.period)):
            frame.paint_range(painter, view, *marked)
        hit = None if self._dragged or self._held else self.hit_at(self._pointer)
        painter.save()
        painter.setClipRect(frame.plot)
        painter.translate(frame.plot.topLeft())
        areas = chart.highlights(selection, self.subject.picked)
        frame.outline(painter, view, areas[:-1], view.palette.accent, 1)
        frame.outline(painter, view, areas[-1:], view.palette.accent, 2)
        frame.outline(painter, view, [hit.area] if hit else [], view.palette.text, 1)
        painter.restore()
        if hit and self._pointer is not None:
            text = hit.text.replace("\n", " · ") if self.compact else hit.text
            paint_tip(painter, text, self._pointer, frame.size, view.palette)

    def _marked_range(self) -> tuple[float, float] | None:
        if not (self._press and self._press[2] and self._dragged and self._pointer is not None and self.chart):
            return None
        view, corner, extent = self.view, self.frame.plot.topLeft(), self.chart.extent
        begin, end = sorted(view.point(pixel - corner)[0] for pixel in (self._press[0], self._pointer))
        begin, end = max(math.floor(begin), extent.left), min(math.ceil(end), extent.right)
        return (begin, end) if begin < end else None

    def resizeEvent(self, event: QEvent) -> None:
        self.redraw()

    def showEvent(self, event: QEvent) -> None:
        self.redraw()
        self._reveal()

    def enterEvent(self, event: QEvent) -> None:
        """The keys follow the pointer, unless the user is typing."""
        focused = QApplication.focusWidget()
        if not focused or not focused.testAttribute(Qt.WidgetAttribute.WA_InputMethodEnabled):
            self.setFocus()

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = None
        self.update()

    def focusOutEvent(self, event: QEvent) -> None:
        self._held.clear()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not self.chart:
            return
        turn, keys = event.angleDelta(), event.modifiers()
        if abs(turn.x()) > abs(turn.y()) and not keys:
            self.pan(-turn.x() / 2, 0)
            return
        factor = _WHEEL_ZOOM ** ((turn.y() or turn.x()) / 120)
        only_across, only_down = keys & _Modifier.ControlModifier, keys & _Modifier.ShiftModifier
        self.zoom(1 if only_down else factor, 1 if only_across else factor, event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.chart and event.button() in (Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton):
            marks = event.modifiers() & _Modifier.ShiftModifier or event.position().y() < self.frame.header.bottom()
            self._press, self._dragged = (event.position(), self.shown, bool(marks)), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        if self._press:
            start, window, marks = self._press
            moved = start - event.position()
            self._dragged |= moved.manhattanLength() >= _DRAG_FROM
            if self._dragged and not marks:
                self.setCursor(Qt.CursorShape.ClosedHandCursor)
                self.pan(moved.x(), moved.y(), window)
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        if (marked := self._marked_range()) and self.chart:
            if self.chart.selects_time:
                self.studio.select(time_range=marked)
            else:
                self.show_window(Window(*marked, *self.shown[2:]))
        elif self._press and not self._dragged:
            self._choose(event.position())
        self._press, self._dragged = None, False
        self.unsetCursor()
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if hit := self.hit_at(event.position()):
            self._zoom_to(hit.area)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if not self.chart or event.modifiers() & (_Modifier.ControlModifier | _Modifier.AltModifier):
            event.ignore()
        elif key in _MOTIONS:
            if key not in self._held:
                self._held.add(key)
                self._move_by_keys()
                self._ticker.start()
        elif key == _Key.Key_F:
            self.zoom_to_selection()
        elif key in (_Key.Key_Home, _Key.Key_0):
            self.fit()
        elif key == _Key.Key_Escape:
            self.subject.select({"time_range": None})
        else:
            event.ignore()

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        if not event.isAutoRepeat():
            self._held.discard(event.key())

    def _move_by_keys(self) -> None:
        if not self._held or not self.chart:
            self._ticker.stop()
            self.update()
            return
        closer, across, down = map(sum, zip(*(_MOTIONS[_Key(key)] for key in self._held), strict=True))
        if closer:
            self.zoom(_KEY_ZOOM**closer, _KEY_ZOOM**closer, self._pointer)
        self.pan(across * _KEY_PIXELS, down * _KEY_PIXELS)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not self.chart:
            return
        pixel, studio = QPointF(event.pos()), self.studio
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if (hit := self.hit_at(pixel)) and hit.choose and not self.compact:
            for title, act in self.subject.actions(self):
                menu.addAction(title, partial(self._choose, pixel, act))
            menu.addSeparator()
        if studio.selection != Selection(studio.selection.launch):
            menu.addAction("Zoom to the selection\tF", self.zoom_to_selection)
        menu.addAction("Show all\tHome", self.fit)
        menu.popup(event.globalPos())


def _copy(painter: QPainter, sketch: Sketch, view: Viewport, place: QRectF) -> None:
    """Draw the part of a sketch that the viewport shows."""
    common = sketch.view.window.within(view.window)
    if sketch.image and common.width and common.height and sketch.view.palette == view.palette:
        source, ratio = sketch.view.rectangle(common), sketch.image.devicePixelRatio()
        source = QRectF(source.topLeft() * ratio, source.size() * ratio)
        if min(source.width(), source.height()) >= 1:
            painter.drawImage(view.rectangle(common).translated(place.topLeft()), sketch.image, source)
