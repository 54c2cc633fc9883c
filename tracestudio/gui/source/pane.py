"""A code editor with a margin for breakpoints, line numbers and heat columns."""

import functools
import heapq
from collections.abc import Iterator, Sequence

from PySide6.QtCore import QEvent, QPoint, QPointF, QRect, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QFont,
    QFontMetrics,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextBlock,
    QTextCursor,
    QTextFormat,
)
from PySide6.QtWidgets import QMenu, QPlainTextEdit, QScrollBar, QTextEdit, QToolTip, QWidget

from tracestudio.gui import formatting, theme
from tracestudio.gui.source import heat, syntax
from tracestudio.gui.source.heat import HeatColumn
from tracestudio.gui.tasks import Latest
from tracestudio.gui.widgets import tip

_MARK_WIDTH, _MOST_MARKS = 16, 200
_Align = Qt.AlignmentFlag


class CodePane(QPlainTextEdit):
    """It speaks of a file's lines throughout. They differ from its rows where it shows only part of the file."""

    line_chosen = Signal(int)
    margin_clicked = Signal(int)
    margin_menu_requested = Signal(int, QPoint)
    menu_opening = Signal(QMenu)
    edited = Signal()

    def __init__(self, heat_share: float) -> None:
        """`heat_share` is the most of the pane's width that its heat columns may take."""
        super().__init__()
        self.colors, self.file = theme.LIGHT, ""
        self.columns: list[HeatColumn] = []
        self.breakpoints: set[int] = set()
        self.tracepoints: set[int] = set()
        self.remarks: dict[int, tuple[str, str]] = {}  # a line's severity and message
        self.chosen: list[int] = []
        self.exact: int | None = None  # the one of `chosen` that is selected
        self.executing: int | None = None
        self._heat_share, self._quiet = heat_share, False
        self._lines: Sequence[int] | None = None
        self._rows: dict[int, int] = {}
        self.margin = _Margin(self)
        self._highlighter, self._lexing = syntax.Highlighter(self.document()), Latest(self)
        self._lex_soon = QTimer(self, singleShot=True, interval=120)
        self._lex_soon.timeout.connect(self._lex)
        self.setFont(theme.code_font())
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setTabStopDistance(self.fontMetrics().horizontalAdvance("    "))
        self.setAcceptDrops(False)
        self.setVerticalScrollBar(_HeatBar(self))
        self.updateRequest.connect(self._follow_text)
        self.textChanged.connect(self._note_edit)
        self.cursorPositionChanged.connect(self._note_move)

    def show_text(self, text: str, file: str, editable: bool = False, lines: Sequence[int] | None = None) -> None:
        self._lines, self._rows = lines, {line: row for row, line in enumerate(lines or ())}
        self.setReadOnly(not editable)
        self.setTextInteractionFlags(self.textInteractionFlags() | Qt.TextInteractionFlag.TextSelectableByKeyboard)
        if (text, file) != (self.text, self.file):
            self.file, self._quiet = file, True
            self._highlighter.coloured, self._highlighter.lexed = set(), []
            self._highlighter.is_ptx = file.lower().endswith(".ptx")
            self.setPlainText(text)
            self._quiet = False
            self._lex()
        self.refresh()

    @property
    def text(self) -> str:
        """`toPlainText` would turn no-break spaces into ordinary ones."""
        return self.document().toRawText().replace("\u2029", "\n")

    @property
    def is_listing(self) -> bool:
        return self._lines is not None

    @property
    def cursor_line(self) -> int:
        return self.line_of(self.textCursor().block())

    def line_of(self, block: QTextBlock) -> int:
        row = block.blockNumber()
        return self._lines[row] if self._lines and row < len(self._lines) else row + 1

    def block_of(self, line: int) -> QTextBlock:
        return self.document().findBlockByNumber(self.row_of(line))

    def row_of(self, line: int) -> int:
        return self._rows.get(line, -1) if self._lines else line - 1

    def reveal(self, line: int, at_top: bool = False) -> None:
        """Put the cursor on a line, in sight, without choosing it."""
        if (block := self.block_of(line)).isValid() and line != self.cursor_line:
            in_sight = line in [self.line_of(each) for each, _ in self.rows_in_sight()][:-1]
            self._quiet = True
            self.setTextCursor(QTextCursor(block))
            self._quiet = False
            if at_top:
                self.verticalScrollBar().setValue(block.blockNumber() - 3)
            elif not in_sight:
                self.centerCursor()

    def rows_in_sight(self) -> Iterator[tuple[QTextBlock, QRectF]]:
        block = self.firstVisibleBlock()
        place = self.blockBoundingGeometry(block).translated(self.contentOffset())
        while block.isValid() and place.top() < self.viewport().height():
            yield block, place
            block = block.next()
            place = self.blockBoundingRect(block).translated(0, place.bottom())

    def set_colors(self, colors: theme.Palette) -> None:
        self.colors, self._highlighter.dark, self._highlighter.coloured = colors, colors.dark, set()
        self.refresh()

    def refresh(self) -> None:
        """Show changes to the columns and marks."""
        tints = [
            (line, theme.translucent(self.colors.severity(kind), 0.13))
            for line, (kind, _) in self.remarks.items()
            if kind != "note"
        ]
        tints += [(line, QColor(self.colors.selection)) for line in self.chosen[:500]]
        tints += [(self.exact, theme.translucent(self.colors.accent, 0.3))] if self.exact else []
        tints += [(self.executing, theme.translucent(self.colors.category(1), 0.35))] if self.executing else []
        selections = []
        for line, color in tints:
            if (block := self.block_of(line)).isValid():
                selection = QTextEdit.ExtraSelection()
                selection.cursor = QTextCursor(block)
                selection.format.setBackground(color)
                selection.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
                selections.append(selection)
        self.setExtraSelections(selections)
        self._arrange()
        self._follow_text()
        self.verticalScrollBar().update()

    def _arrange(self) -> None:
        last = max(self._lines) if self._lines else self.blockCount()
        width, header = self.margin.arrange(len(str(last)), int(self.width() * self._heat_share))
        self.setViewportMargins(width, header, 0, 0)
        self.margin.setGeometry(0, 0, self.width(), self.viewport().height() + header)
        self.margin.lower()

    def _lex(self) -> None:
        if not self._highlighter.is_ptx:
            self._lexing.request(functools.partial(syntax.lex, self.text, self.file), self._recolour)

    def _recolour(self, lexed: syntax.Lexed) -> None:
        self._highlighter.lexed, self._highlighter.coloured = lexed, set()
        self._follow_text()

    def _follow_text(self) -> None:
        if not self._quiet:
            self._quiet = True
            for block in [block for block, _ in self.rows_in_sight()]:
                self._highlighter.colour(block)
            self._quiet = False
        self.margin.update()

    def _note_edit(self) -> None:
        if not self._quiet and not self.isReadOnly():
            self._lex_soon.start()
            self.edited.emit()

    def _note_move(self) -> None:
        if not self._quiet:
            self.line_chosen.emit(self.cursor_line)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange()

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().viewportEvent(event)
        _, remark = self.remarks.get(self.line_of(self.cursorForPosition(event.pos()).block()), ("", ""))
        QToolTip.showText(event.globalPos(), tip(remark), self)
        return True

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not self.textCursor().hasSelection() and event.reason() == QContextMenuEvent.Reason.Mouse:
            self.setTextCursor(self.cursorForPosition(event.pos()))
        self._note_move()
        menu = self.createStandardContextMenu()
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.menu_opening.emit(menu)
        menu.popup(event.globalPos())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        self._note_move()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.isReadOnly() or event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab):
            super().keyPressEvent(event)
        elif event.key() == Qt.Key.Key_Tab:
            self.insertPlainText("    ")
        else:
            before = self.textCursor().block().text()[: self.textCursor().positionInBlock()]
            self.insertPlainText("\n" + before[: len(before) - len(before.lstrip())])
            self.ensureCursorVisible()


class _HeatBar(QScrollBar):
    """Shows where in the whole text the hot and the chosen lines lie."""

    def __init__(self, pane: CodePane) -> None:
        super().__init__(pane)
        self.pane = pane

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        pane, half = self.pane, self.width() // 2
        marks = [(line, QColor(pane.colors.accent), 0) for line in pane.chosen[:_MOST_MARKS]]
        for column in sorted(pane.columns, key=lambda each: each.is_waste):
            hottest = heapq.nlargest(_MOST_MARKS, column.heat, key=column.heat.__getitem__)
            marks += [
                (line, heat.color(share, column.is_waste, pane.colors), half)
                for line in reversed(hottest)
                if (share := column.heat[line]) > (0.1 if column.is_waste else 0.5)
            ]
        pitch = self.height() / pane.blockCount()
        with QPainter(self) as painter:
            for line, color, left in marks:
                painter.fillRect(QRectF(left, pane.row_of(line) * pitch, half, min(max(pitch, 2), 5)), color)


class _Margin(QWidget):
    """Lies behind the pane's text, and shows to its left and above it."""

    def __init__(self, pane: CodePane) -> None:
        super().__init__(pane)
        self.pane, self.header, self.numbers_end = pane, 0, 0
        self.cells: list[tuple[HeatColumn, int, int]] = []  # each column that has room, its left edge and its width
        self.small = QFont()
        self.small.setPointSizeF(self.small.pointSizeF() * 0.85)

    def arrange(self, digits: int, room: int) -> tuple[int, int]:
        metrics = QFontMetrics(self.small)
        self.numbers_end = left = _MARK_WIDTH + self.pane.fontMetrics().horizontalAdvance("0" * max(digits, 2)) + 8
        self.cells = []
        columns = self.pane.columns
        if self.pane.is_listing:  # which is short of room, so the worst waste comes first
            worst = {id(each): max(each.heat.values(), default=0) for each in columns if each.is_waste}
            columns = sorted(columns, key=lambda each: -worst.get(id(each), 0.1))
            columns = [each for each in columns if each.has_waste or not each.is_waste]
        for column in columns:
            width = 8 + max(metrics.horizontalAdvance(word) for word in ("99.9%", *column.label.split()))
            if left + width - self.numbers_end <= room:
                self.cells.append((column, left, width))
                left += width
        self.header = 2 * metrics.height() + 4 if self.pane.columns else 0
        return left + 2, self.header

    def line_at(self, y: float) -> int | None:
        rows = self.pane.rows_in_sight()
        return next((self.pane.line_of(row) for row, place in rows if 0 <= y - self.header < place.bottom()), None)

    def paintEvent(self, event: QPaintEvent) -> None:
        pane, colors, right = self.pane, self.pane.colors, self.pane.viewport().x()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colors.alternate))
            painter.setPen(QColor(colors.border))
            painter.drawLine(0, self.header - 1, self.width(), self.header - 1)
            painter.drawLine(right - 1, self.header, right - 1, self.height())
            painter.setPen(QColor(colors.muted))
            painter.setFont(self.small)
            flags = _Align.AlignRight | _Align.AlignBottom | Qt.TextFlag.TextWordWrap
            for column, left, width in self.cells:
                painter.drawText(QRect(left, 0, width - 4, self.header - 3), flags, formatting.heading(column.label))
            if self.cells and not pane.is_listing:
                self._paint_legend(painter, self._paint_legend(painter, right + 12, False), True)
            painter.setClipRect(0, self.header, right, self.height())
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for block, place in pane.rows_in_sight():
                self._paint_row(painter, pane.line_of(block), place.top() + self.header, place.height())

    def _paint_legend(self, painter: QPainter, left: int, is_waste: bool) -> int:
        """Return where the next may start."""
        bottom, words, text = self.header - 3, painter.fontMetrics(), "more waste" if is_waste else "more work"
        for step in range(10):
            painter.fillRect(
                left + 5 * step, bottom - words.ascent(), 5, 8, heat.color((step + 1) / 10, is_waste, self.pane.colors)
            )
        painter.drawText(left + 54, bottom - words.descent(), text)
        return left + 70 + words.horizontalAdvance(text)

    def _paint_row(self, painter: QPainter, line: int, top: float, height: float) -> None:
        pane, colors, middle = self.pane, self.pane.colors, top + height / 2
        painter.setPen(Qt.PenStyle.NoPen)
        if line in pane.remarks:
            painter.fillRect(QRectF(0, top, 3, height), QColor(colors.severity(pane.remarks[line][0])))
        if line in pane.tracepoints:
            painter.setBrush(QColor(colors.accent))
            painter.drawPolygon([QPointF(10 + x, middle + y) for x, y in ((-5, 0), (0, -5), (5, 0), (0, 5))])
        elif line in pane.breakpoints:
            painter.setBrush(QColor(colors.error))
            painter.drawEllipse(QPointF(10, middle), 4.5, 4.5)
        if line == pane.executing:
            painter.setBrush(QColor(colors.category(1)))
            painter.drawPolygon([QPointF(7, middle - 5), QPointF(16, middle), QPointF(7, middle + 5)])
        align = _Align.AlignRight | _Align.AlignVCenter
        painter.setFont(pane.font())
        painter.setPen(QColor(colors.text if line in pane.chosen else colors.muted))
        painter.drawText(QRectF(0, top, self.numbers_end - 6, height), align, str(line))
        painter.setFont(self.small)
        for column, left, width in self.cells:
            if line in column.values:
                painter.setPen(QColor(colors.muted))
                if fill := column.fill(line, colors):
                    painter.fillRect(QRect(left + 1, round(top), width - 1, round(height) - 1), fill)
                    painter.setPen(theme.text_on(fill))
                painter.drawText(QRectF(left, top, width - 4, height), align, column.text(line))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (line := self.line_at(event.position().y())):
            if event.position().x() < self.numbers_end:
                self.pane.margin_clicked.emit(line)
            else:
                self.pane.reveal(line)
                self.pane.line_chosen.emit(line)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if line := self.line_at(event.pos().y()):
            self.pane.margin_menu_requested.emit(line, event.globalPos())

    def event(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().event(event)
        notes = []
        if line := self.line_at(event.pos().y()):
            notes = [column.describe(line) for column in self.pane.columns if line in column.values]
            notes += self.pane.remarks.get(line, ())[1:]
            notes += ["Click to set or clear a breakpoint"] * (event.pos().x() < self.numbers_end)
        QToolTip.showText(event.globalPos(), tip("\n".join(notes)), self)
        return True
