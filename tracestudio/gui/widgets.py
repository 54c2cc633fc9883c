"""Small widgets and helpers that keep the window's parts alike, and users' text plain."""

import html
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

Item = QWidget | QLayout | None


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """A label that never reads its text as markup. `role` is "title", "heading", "muted", "warning" or "error"."""
    made = QLabel()
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setText(text)
    made.setProperty("role", role)
    made.setWordWrap(wrap)
    return made


def tip(text: str) -> str:
    """Text for a tooltip, which Qt would otherwise read as markup."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>' if text else ""


def caption(text: str) -> str:
    """Text for a button, tab or menu, in which Qt would read & as the mark of a shortcut."""
    return text.replace("&", "&&")


def set_role(widget: QWidget, role: str) -> None:
    """Change the role by which the style sheet picks a widget's look."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)
        widget.update()


def button(text: str, pressed: Callable[[], object], role: str = "") -> QPushButton:
    """`role` is "primary" or "link"."""
    made = QPushButton(caption(text))
    made.setProperty("role", role)
    made.setAutoDefault(False)
    made.clicked.connect(lambda: pressed())
    return made


def toggle(text: str, is_down: bool = False) -> QToolButton:
    made = QToolButton()
    made.setText(caption(text))
    made.setCheckable(True)
    made.setChecked(is_down)
    return made


def line_edit(name: str, hint: str = "") -> QLineEdit:
    made = QLineEdit(placeholderText=hint)
    made.setAccessibleName(name)
    return made


def _filled[Box: QBoxLayout](box: Box, items: tuple[Item, ...], margin: int, spacing: int) -> Box:
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(spacing)
    for item in items:
        if item is None:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item)
        else:
            box.addWidget(item)
    return box


def row(*items: Item, margin: int = 0, spacing: int = 6) -> QHBoxLayout:
    """None stands for a stretch."""
    return _filled(QHBoxLayout(), items, margin, spacing)


def column(*items: Item, margin: int = 0, spacing: int = 6) -> QVBoxLayout:
    return _filled(QVBoxLayout(), items, margin, spacing)


def panel(layout: QLayout, role: str = "") -> QFrame:
    """A widget around a layout. `role` is "card" or "bar"."""
    made = QFrame()
    made.setProperty("role", role)
    made.setLayout(layout)
    return made


def scrolled(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setWidget(content)
    return area


class EmptyState(QWidget):
    """Stands in for a view that has nothing to show, and says what to do about it."""

    def __init__(
        self, title: str = "", advice: str = "", action: str = "", pressed: Callable[[], object] | None = None
    ) -> None:
        super().__init__()
        self.title, self.advice = label(role="heading", wrap=True), label(role="muted", wrap=True)
        self.button = button("", lambda: self._pressed and self._pressed(), "primary")
        for text in (self.title, self.advice):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(column(None, self.title, self.advice, row(None, self.button, None), None, margin=12))
        self.say(title, advice, action, pressed)

    def say(self, title: str, advice: str = "", action: str = "", pressed: Callable[[], object] | None = None) -> None:
        self._pressed = pressed
        self.title.setText(title)
        self.advice.setText(advice)
        self.button.setText(caption(action))
        self.button.setVisible(bool(action))
