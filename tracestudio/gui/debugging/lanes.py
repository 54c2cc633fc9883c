"""The 32 lanes of the warp in focus, coloured by where they stand."""

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QToolTip, QWidget

from tracestudio.debugger import formatting, frames
from tracestudio.debugger.session import Session
from tracestudio.gui import theme
from tracestudio.gui.studio import Studio
from tracestudio.gui.widgets import tip
from tracestudio.ptx import flow
from tracestudio.trace.columns import LANES

_ACROSS, _CELL_HEIGHT = 16, 20
_ARROWS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1, Qt.Key.Key_Up: -_ACROSS, Qt.Key.Key_Down: _ACROSS}


class Lanes(QWidget):
    chosen = Signal(int)

    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.studio, self.focus = studio, -1
        self.states: dict[int, tuple[int, str]] = {}  # each living lane's group, and words about it
        self.setFixedHeight(LANES // _ACROSS * _CELL_HEIGHT)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Lanes of the warp in focus")
        studio.theme_changed.connect(self.update)

    def minimumSizeHint(self) -> QSize:
        return QSize(_ACROSS * 17, self.height())

    def refresh(self, session: Session | None) -> None:
        self.states, self.focus = {}, session.focus.lane if session else -1
        if session:
            symbols, launch = session.stopped.symbols, session.stopped.launch
            for number, group in enumerate(frames.groups(session.inspector().warp)):
                place = formatting.place_of(symbols.chains[group.pc][0], symbols.module.name)
                for lane in flow.members(group.mask):
                    thread = formatting.coordinates(launch.locate(session.focus.warp, lane)[1])
                    self.states[lane] = number, f"Lane {lane}, thread {thread}: {group.state}, at {place}"
        self.update()

    def cell(self, lane: int) -> QRectF:
        width = self.width() / _ACROSS
        return QRectF(lane % _ACROSS * width, lane // _ACROSS * _CELL_HEIGHT, width, _CELL_HEIGHT)

    def _lane_at(self, point: QPointF) -> int:
        return next((lane for lane in range(LANES) if self.cell(lane).contains(point)), -1)

    def paintEvent(self, event: QPaintEvent) -> None:
        palette, font = self.studio.palette, self.font()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            font.setPixelSize(10)
            painter.setFont(font)
            for lane in range(LANES):
                group = self.states[lane][0] if lane in self.states else None
                fill = palette.alternate if group is None else palette.category(group) if group else palette.accent
                painter.setBrush(QColor(fill))
                painter.setPen(QPen(QColor(palette.text), 2) if lane == self.focus else QPen(Qt.PenStyle.NoPen))
                painter.drawRoundedRect(self.cell(lane).adjusted(1, 1, -1, -1), 3, 3)
                painter.setPen(QColor(palette.muted if group is None else theme.text_on(QColor(fill))))
                painter.drawText(self.cell(lane), Qt.AlignmentFlag.AlignCenter, str(lane))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (lane := self._lane_at(event.position())) in self.states:
            self.chosen.emit(lane)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = next((each for key, each in _ARROWS.items() if key == event.key()), 0)
        living = [
            lane for lane in range(self.focus + step, LANES if step > 0 else -1, step or 1) if lane in self.states
        ]
        if step and living:
            self.chosen.emit(living[0])
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            words = self.states.get(self._lane_at(QPointF(event.pos())), (0, "No living thread"))[1]
            QToolTip.showText(event.globalPos(), tip(words), self)
            return True
        return super().event(event)
