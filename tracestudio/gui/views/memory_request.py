"""One request, lane by lane: into sectors and cache lines, or into the banks of shared memory."""

from typing import NamedTuple

from PySide6.QtCore import QEvent, QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QWidget

from tracestudio.gui.theme import text_on, translucent
from tracestudio.gui.views import wording
from tracestudio.gui.views.drawing.chart import count
from tracestudio.gui.views.drawing.frame import paint_tip
from tracestudio.gui.views.drawing.sketch import small_font
from tracestudio.gui.views.subject import Subject, parts_of
from tracestudio.trace.columns import LANES, Space
from tracestudio.trace.summary import requests
from tracestudio.trace.summary.explorer import Event, Request

_Align = Qt.AlignmentFlag
_SECTORS_A_LINE = requests.LINE_BYTES // requests.SECTOR_BYTES


class Target(NamedTuple):
    """A bank or a sector."""

    box: QRectF
    label: str
    lanes: list[int]
    fill: float  # the share of it that is used
    wasteful: bool
    tip: str
    caption: str = ""


class RequestDiagram(QWidget):
    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject, self.studio = subject, subject.studio
        self.example: Event | None = None  # shown until something is selected
        self._pointer: QPointF | None = None
        self.setMouseTracking(True)
        self.setMinimumHeight(7 * self._line)
        subject.selected.connect(self.update)
        self.studio.theme_changed.connect(self.update)

    @property
    def _line(self) -> int:
        return round(QFontMetricsF(small_font()).height()) + 3

    @property
    def shown(self) -> Event | None:
        return self.subject.picked or (self.example if self.studio.selection.instruction is None else None)

    def offer(self, example: Event | None) -> None:
        self.example = example
        self.update()

    @property
    def request(self) -> Request | None:
        found = self.shown.requests if self.shown else ()
        return next((each for each in found if each.space == self.studio.selection.space), found[0] if found else None)

    def _cell(self, place: float, places: float, top: float, widest: float = 1e9) -> QRectF:
        left = 4 * self._line
        room = self.width() - left - 10
        pitch = min(room / places, widest)
        left += round((room - pitch * places) / 2)
        start, end = round(left + place * pitch), round(left + (place + 1) * pitch)
        return QRectF(start, top, max(end - start - 1, 1), self._line + 2)

    def lane_box(self, lane: int) -> QRectF:
        return self._cell(lane, LANES, 2 * self._line + 10)

    def targets(self) -> list[Target]:
        if not (request := self.request):
            return []
        top = self.height() - 2 * self._line - 6
        return self._banks(request, top) if request.space == Space.SHARED else self._sectors(request, top)

    def _banks(self, request: Request, top: float) -> list[Target]:
        banks, targets = requests.banks(request), []
        for bank, ways in enumerate(banks.ways.max(axis=0).tolist()):
            lanes = [lane for lane, own in banks.of_lane.items() if bank in own]
            tip = f"Bank {bank}\n{count(len(lanes), 'lane')}" + (f", a {ways}-way conflict" if ways > 1 else "")
            box = self._cell(bank, requests.BANKS, top)
            targets.append(Target(box, str(bank), lanes, min(ways, 1), ways > 1, tip, f"×{ways}" if ways > 1 else ""))
        return targets

    def _sectors(self, request: Request, top: float) -> list[Target]:
        sectors, targets, explorer = requests.sectors(request), [], self.subject.explorer
        lines, wasted = sectors.lines, len(sectors.used) > sectors.needed
        for number, line in enumerate(lines):
            for part in range(_SECTORS_A_LINE):
                sector = line * _SECTORS_A_LINE + part
                used, lanes = (
                    sectors.used.get(sector, 0),
                    [lane for lane, own in sectors.of_lane.items() if sector in own],
                )
                box = self._cell(
                    number * (_SECTORS_A_LINE + 0.5) + part, len(lines) * (_SECTORS_A_LINE + 0.5) - 0.5, top, 170
                )
                address = sector * requests.SECTOR_BYTES
                where = wording.address_name(explorer.addresses, request.space, address) if explorer and used else ""
                tip = f"Sector at {address:#x}  {where}\n" + (
                    f"{used} of its 32 bytes are used" if used else "Not fetched"
                )
                share, caption = used / requests.SECTOR_BYTES, "" if part else f"line {address:#x}"
                targets.append(
                    Target(box, f"{used} of 32 B" if used else "", lanes, share, wasted and 0 < share < 1, tip, caption)
                )
        return targets

    def _lane_at(self, point: QPointF | None) -> int | None:
        return next((lane for lane in range(LANES) if point is not None and self.lane_box(lane).contains(point)), None)

    def paintEvent(self, event: QEvent) -> None:
        palette, request = self.studio.palette, self.request
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(palette.base))
            painter.setPen(QColor(palette.muted))
            if request:
                self._paint(painter, request)
            else:
                advice = "Click an access to see its lanes in sectors and cache lines, or in banks."
                advice = f"The selected instruction made no access. {advice}" if self.shown else advice
                painter.drawText(self.rect(), _Align.AlignCenter | Qt.TextFlag.TextWordWrap, advice)

    def _paint(self, painter: QPainter, request: Request) -> None:
        palette, targets, line = self.studio.palette, self.targets(), self._line
        self._paint_heading(painter, request)
        hovered = next((each for each in targets if self._pointer and each.box.contains(self._pointer)), None)
        pointed = self._lane_at(self._pointer)
        lit = set(hovered.lanes) if hovered else {self.studio.selection.lane if pointed is None else pointed}
        plain, shared = palette.access(request.kind), request.space == Space.SHARED
        for title, top in (("Lanes", self.lane_box(0).top()), ("Banks" if shared else "Sectors", targets[0].box.top())):
            painter.drawText(QRectF(0, top, 4 * line - 8, line + 2), _Align.AlignRight | _Align.AlignVCenter, title)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for target in targets:
            for lane in target.lanes:
                box, color = self.lane_box(lane), palette.error if target.wasteful else plain
                painter.setPen(QPen(QColor(palette.text), 1.6) if lane in lit else QPen(translucent(color, 0.6), 1))
                painter.drawLine(QLineF(box.center().x(), box.bottom(), target.box.center().x(), target.box.top()))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        for lane in range(LANES):
            active = request.addresses[lane] != -1
            self._paint_box(
                painter, self.lane_box(lane), palette.text if lane in lit else plain if active else "", str(lane)
            )
        for target in targets:
            color = palette.error if target.wasteful else plain
            self._paint_box(painter, target.box, color if target.fill else "", target.label)
            painter.setPen(QColor(palette.error if shared else palette.muted))
            room = target.box.adjusted(-8, 0, 8, 0) if shared else target.box.adjusted(0, 0, 3 * target.box.width(), 0)
            if painter.fontMetrics().horizontalAdvance(target.caption) <= room.width():
                painter.drawText(
                    room.translated(0, line + 2), _Align.AlignHCenter if shared else _Align.AlignLeft, target.caption
                )
        if self._pointer is not None and (tip := hovered.tip if hovered else self._lane_tip(request, pointed)):
            paint_tip(painter, tip, self._pointer, QSizeF(self.size()), palette)

    def _paint_heading(self, painter: QPainter, request: Request) -> None:
        palette, event, launch, line = self.studio.palette, self.shown, self.subject.launch, self._line
        assert event and launch
        cost, needed, unit = requests.cost(request)
        verdict = f"{wording.request_name(request)}: {wording.request_verdict(request)}"
        if unit == "sector":
            verdict += f" ({count(len(requests.sectors(request).lines), 'cache line')})"
        if not self.subject.picked:
            verdict = f"{'The most wasteful access' if cost > needed else 'For example'}. {verdict}"
        static = wording.instruction_lines(launch, event.instruction).replace("\n", "   ")
        painter.setFont(small_font())
        for top, color, text in (
            (4, palette.error if cost > needed else palette.text, verdict),
            (4 + line, palette.muted, f"{wording.warp_name(launch, event.warp)}   {static}"),
        ):
            painter.setPen(QColor(color))
            text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, self.width() - 20)
            painter.drawText(QRectF(10, top, self.width() - 12, line), _Align.AlignVCenter, text)

    def _paint_box(self, painter: QPainter, box: QRectF, color: str, label: str) -> None:
        palette = self.studio.palette
        painter.fillRect(box, QColor(color or palette.grid))
        if painter.fontMetrics().horizontalAdvance(label) <= box.width():
            painter.setPen(text_on(QColor(color)) if color else QColor(palette.muted))
            painter.drawText(box, _Align.AlignCenter, label)

    def _lane_tip(self, request: Request, lane: int | None) -> str:
        if lane is None or not self.subject.explorer:
            return ""
        if (address := int(request.addresses[lane])) == -1:
            return f"Lane {lane}\nInactive"
        name = wording.address_name(self.subject.explorer.addresses, request.space, address)
        return f"Lane {lane}\n{name}\n{address:#x}"

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        self.update()

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = None
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.request and (lane := self._lane_at(event.position())) is not None:
            self.subject.select(parts_of(self.shown, lane))
