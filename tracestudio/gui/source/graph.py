"""The control-flow graph of one function, with its basic blocks coloured by how often they ran."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPainterPath, QPen, QPolygonF, QWheelEvent
from PySide6.QtWidgets import QGraphicsPathItem, QGraphicsScene, QGraphicsView

from tracestudio.gui import theme
from tracestudio.gui.source.heat import work_color
from tracestudio.gui.source.layout import edge_counts, lay_out
from tracestudio.gui.widgets import tip
from tracestudio.trace import wording
from tracestudio.trace.code import Code
from tracestudio.trace.results import PerInstruction

MAX_BLOCKS = 400
_LAYER_GAP = 30


class FlowGraph(QGraphicsView):
    instruction_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setScene(QGraphicsScene(self))
        self.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        self.setTransformationAnchor(QGraphicsView.ViewportAnchor.AnchorUnderMouse)
        self.boxes: dict[int, QGraphicsPathItem] = {}  # by basic block
        self._members: dict[int, list[int]] = {}
        self._colors = theme.LIGHT
        self._size = self.fontMetrics().horizontalAdvance("n" * 25), 3 * self.fontMetrics().height() + 12

    def show_function(
        self, code: Code, function: str, measures: dict[str, PerInstruction], colors: theme.Palette
    ) -> None:
        self.boxes, self._members, self._colors = {}, {}, colors
        self.scene().clear()
        for index, instruction in enumerate(code.instructions):
            if instruction.function == function:
                self._members.setdefault(instruction.block, []).append(index)
        if len(self._members) > MAX_BLOCKS:
            note = f"This function has {len(self._members):,} basic blocks.\nThe graph shows up to {MAX_BLOCKS}."
            self.scene().addSimpleText(note).setBrush(QColor(colors.muted))
        elif self._members:
            self._draw(code, measures)
        self.setSceneRect(self.scene().itemsBoundingRect().adjusted(-12, -12, 12, 12))
        self.verticalScrollBar().setValue(self.verticalScrollBar().minimum())

    def mark(self, blocks: set[int]) -> None:
        for block, box in self.boxes.items():
            chosen = block in blocks
            box.setPen(QPen(QColor(self._colors.accent if chosen else self._colors.muted), 3 if chosen else 0.6))
        if shown := blocks & self.boxes.keys():
            self.ensureVisible(self.boxes[min(shown)], 20, 40)

    def _box(self, x: float, layer: int) -> QRectF:
        width, height = self._size
        return QRectF(x - width / 2, layer * (height + _LAYER_GAP), width, height)

    def _draw(self, code: Code, measures: dict[str, PerInstruction]) -> None:
        successors = {
            block: [int(code.blocks[each]) for each in code.instructions[members[-1]].successors]
            for block, members in self._members.items()
        }
        layout = lay_out(successors, next(iter(self._members)), self._size[0])
        boxes = {block: self._box(*place) for block, place in layout.places.items()}
        executions, lanes = (measures.get(key) for key in ("executions", "lane_efficiency"))
        counts = {block: int(executions.values[self._members[block][0]]) if executions else 1 for block in boxes}
        flows, most = edge_counts(counts, successors), max(*counts.values(), 1)
        for (source, target), route in layout.routes.items():
            share = flows[source, target] / most if executions else 0.1
            self._draw_edge(boxes[source], [self._box(*place) for place in route], boxes[target], share)
        for block, box in boxes.items():
            members = self._members[block]
            files = {code.instructions[each].file for each in members}
            lines = [code.instructions[each].line for each in members]
            span = f"Line {lines[0]}" if min(lines) == max(lines) else f"Lines {min(lines)}–{max(lines)}"
            words = [
                span if len(files) == 1 else f"From line {lines[0]}",
                wording.counted(len(members), "instruction"),
            ]
            fill = QColor(self._colors.alternate)
            if executions:
                count = counts[block]
                if lanes and count and (percent := lanes.values[members[0]] / count) < 100:
                    words[1] = f"{words[1]}, {min(percent, 99):.0f}% lanes"
                words.append(wording.counted(count, "execution") if count else "never ran")
                fill = work_color(count / most, self._colors) if count else fill
            self._draw_block(block, box, words, fill)
            self.boxes[block].setToolTip(tip("\n".join(code.instructions[each].text for each in members[:30])))

    def _draw_block(self, block: int, box: QRectF, words: list[str], fill: QColor) -> None:
        outline = QPainterPath()
        outline.addRoundedRect(box, 6, 6)
        self.boxes[block] = self.scene().addPath(outline, QPen(), fill)
        height = self.fontMetrics().height()
        for index, text in enumerate(words):
            item = self.scene().addSimpleText(text, self.font())
            item.setBrush(theme.text_on(fill))
            item.setPos(box.center() + QPointF(-item.boundingRect().width() / 2, (index - len(words) / 2) * height))

    def _draw_edge(self, source: QRectF, crossed: list[QRectF], target: QRectF, share: float) -> None:
        """`share` is its traffic, against the busiest block's."""
        forward = target.top() > source.top()
        color = QColor(self._colors.muted if forward else self._colors.category(0))
        ends = [QPointF(box.center().x(), y) for box in crossed for y in (box.top(), box.bottom())]
        if forward:
            start, end = QPointF(source.center().x(), source.bottom()), QPointF(target.center().x(), target.top())
            heading = QPointF(0, 1)
        else:
            ends = [QPointF(ends[-1].x(), source.center().y() + 10), *ends[-2:0:-1]]
            ends.append(QPointF(crossed[0].center().x(), target.center().y() - 10))
            start = QPointF(source.right() if ends[0].x() > source.x() else source.left(), ends[0].y())
            heading = QPointF(-1 if ends[-1].x() > target.x() else 1, 0)
            end = QPointF(target.right() if heading.x() < 0 else target.left(), ends[-1].y())
        path = QPainterPath(start)
        for point in [*ends, end - heading * 6]:
            here = path.currentPosition()
            middle = (here.y() + point.y()) / 2
            path.cubicTo(QPointF(here.x(), middle), QPointF(point.x(), middle), point)
        self.scene().addPath(
            path, QPen(color, 1 + 2.5 * share**0.5, Qt.PenStyle.SolidLine if share else Qt.PenStyle.DotLine)
        )
        across = QPointF(heading.y(), heading.x()) * 4
        head = QPolygonF([end, end - heading * 7 + across, end - heading * 7 - across])
        self.scene().addPolygon(head, QPen(Qt.PenStyle.NoPen), color)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = self.mapToScene(event.position().toPoint())
        block = next((block for block, box in self.boxes.items() if box.contains(point)), None)
        if block is None:
            super().mousePressEvent(event)
        else:
            self.instruction_chosen.emit(self._members[block][0])

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            super().wheelEvent(event)
        elif 0.1 < self.transform().m11() * (factor := 1.0015 ** event.angleDelta().y()) < 3:
            self.scale(factor, factor)
