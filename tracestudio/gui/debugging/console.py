"""The same commands as `tracestudio debug`, with history and completion."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QColor, QKeyEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from tracestudio.gui import theme
from tracestudio.gui.debugging.controller import Controller
from tracestudio.gui.widgets import column
from tracestudio.strings import alike_at_start

_MOST_LINES = 5000


class ConsoleView(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self.log = QPlainTextEdit(readOnly=True, maximumBlockCount=_MOST_LINES)
        self.entry = QLineEdit(placeholderText="A command, as in cuda-gdb; try help")
        self._history: list[str] = []
        self._recalled = 0
        for widget in (self.log, self.entry):
            widget.setFont(theme.code_font())
        self.log.setTabStopDistance(4 * self.log.fontMetrics().horizontalAdvance("0"))
        self.entry.returnPressed.connect(self._submit)
        self.entry.installEventFilter(self)
        controller.printed.connect(self.append)
        self.setLayout(column(self.log, self.entry, spacing=2))

    def append(self, text: str, is_error: bool = False) -> None:
        look, cursor = QTextCharFormat(), QTextCursor(self.log.document())
        if is_error:
            look.setForeground(QColor(self.controller.studio.palette.error))
        cursor.movePosition(QTextCursor.MoveOperation.End)
        cursor.insertText("".join(text.splitlines(keepends=True)[-_MOST_LINES:]), look)
        self.log.verticalScrollBar().setValue(self.log.verticalScrollBar().maximum())

    def _submit(self) -> None:
        if not self.controller.busy:
            line = self.entry.text()
            self._history += [line] * bool(line.strip())
            self._recalled = len(self._history)
            self.entry.clear()
            self.controller.execute(line)

    def _complete(self) -> None:
        console, line = self.controller.console, self.entry.text()
        if console and not self.controller.busy:
            partial, words = console.completions(line)
            if words:
                self.entry.setText(line.removesuffix(partial) + words[0][: alike_at_start(*words)])
            if len(words) > 1:
                self.append("  ".join(words) + "\n")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.KeyPress or not isinstance(event, QKeyEvent):
            return False
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self._recalled = max(
                0, min(self._recalled + (-1 if event.key() == Qt.Key.Key_Up else 1), len(self._history))
            )
            self.entry.setText([*self._history, ""][self._recalled])
            return True
        if completes := event.key() == Qt.Key.Key_Tab and bool(self.entry.text()):
            self._complete()
        return completes
