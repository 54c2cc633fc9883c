"""Input fields that check themselves as the user types, and say beside them what is wrong."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QFrame, QLineEdit, QToolButton, QWidget

from tracestudio.errors import Error
from tracestudio.gui import formatting, style
from tracestudio.gui.widgets import Item, caption, column, label, row, set_role, tip, toggle

Store = Callable[[Any], object]


class Problem(QWidget):
    """A line of red text, which takes no room while it is empty."""

    def __init__(self) -> None:
        super().__init__()
        self.text = label(role="error", wrap=True)
        self.text.setMinimumWidth(1)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setLayout(column(self.text))
        self.hide()

    def say(self, problem: object) -> None:
        text = str(problem or "")
        self.text.setText(text[:600])
        self.setVisible(bool(text))


class Field(QLineEdit):
    """Calls `store(text)` after each edit. An `Error` from it is the field's `problem`."""

    def __init__(self, name: str, text: object, store: Store, shown: Problem, hint: str = "") -> None:
        super().__init__()
        self.problem, self._store, self._shown = "", store, shown
        self.setAccessibleName(name)
        self.setMaxLength(1 << 30)
        self.setText(str(text))
        self.setCursorPosition(0)
        self.setPlaceholderText(hint)
        self.setMinimumWidth(44)
        self.textChanged.connect(self._check)

    def _check(self, text: str) -> None:
        try:
            self._store(text)
            self.problem = ""
        except (Error, ValueError) as error:
            self.problem = str(error)
        set_role(self, "error" if self.problem else "")
        siblings = [each for each in self.window().findChildren(Field) if each._shown is self._shown]
        self._shown.say(next((each.problem for each in (self, *siblings) if each.problem), ""))

    def browser(self, folder: bool = False, append: bool = False) -> QToolButton:
        """A button that fills the field from a file dialog. `append` adds to a list with semicolons."""

        def browse() -> None:
            start, title = str(Path(self.text().rpartition(";")[2].strip()).parent), self.accessibleName()
            if folder:
                chosen = QFileDialog.getExistingDirectory(self, title, start)
            else:
                chosen, _ = QFileDialog.getOpenFileName(self, title, start)
            if chosen:
                self.setText(f"{self.text()}; {chosen}" if append and self.text().strip() else chosen)

        return tool("open", "Browse…", browse)


def require_valid(form: QWidget) -> None:
    for field in form.findChildren(Field):
        if field.problem and field.isEnabled():
            field.setFocus()
            raise Error(f"{field.accessibleName()}: {field.problem}")


class Combo(QComboBox):
    """`choices` map values to their captions. The wheel scrolls the form, and leaves the choice alone."""

    def __init__(self, name: str, choices: Mapping[Any, str] | Iterable[Any], current: Any, store: Store) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMaxVisibleItems(20)
        self.values: list[Any] = []
        self.offer(choices, current)
        self.activated.connect(lambda index: store(self.values[index]))

    def offer(self, choices: Mapping[Any, str] | Iterable[Any], current: Any) -> None:
        named = dict(choices) if isinstance(choices, Mapping) else {each: str(each) for each in choices}
        named.setdefault(current, str(current))
        self.values = list(named)
        self.clear()
        self.addItems(list(named.values()))
        self.setCurrentIndex(self.values.index(current))

    def minimumSizeHint(self) -> QSize:
        return QSize(min(super().minimumSizeHint().width(), 84), super().minimumSizeHint().height())

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


def switch(text: str, on: bool, store: Store, help: str = "") -> QCheckBox:
    box = QCheckBox(caption(text))
    box.setChecked(on)
    box.setAccessibleName(text)
    box.setToolTip(tip(help))
    box.setMinimumWidth(60)
    box.toggled.connect(store)
    return box


def tool(icon: str, name: str, pressed: Callable[[], object]) -> QToolButton:
    made = QToolButton()
    made.setIcon(style.icon(icon, style.NEUTRAL))
    made.setToolTip(name)
    made.setAccessibleName(name)
    made.clicked.connect(lambda: pressed())
    return made


class Rows(QFormLayout):
    """Labels on the left, fields on the right."""

    def __init__(self) -> None:
        super().__init__()
        self.setContentsMargins(0, 0, 0, 0)
        self.setHorizontalSpacing(8)
        self.setVerticalSpacing(5)
        self.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(self, name: str, *items: Item, help: str = "", wrap: bool = False) -> None:
        title = label(formatting.heading(name), "muted", wrap)
        title.setToolTip(tip(help))
        self.addRow(title, row(*items, spacing=4))

    def add_field(
        self, name: str, text: object, store: Store, hint: str = "", help: str = "", browse: str = ""
    ) -> Field:
        """`browse` is "file" or "folder", or with an "s" a list of them."""
        problem = Problem()
        field = Field(name, text, store, problem, hint)
        field.setToolTip(tip(help))
        extras = [field.browser(browse.startswith("folder"), browse.endswith("s"))] if browse else []
        self.add(name, field, *extras, help=help)
        self.addRow(problem)
        return field


class Slot(QWidget):
    """Holds a part of a form that is built anew when its shape changes."""

    def __init__(self) -> None:
        super().__init__()
        self.content: QWidget | None = None
        self._layout = column()
        self.setLayout(self._layout)

    def fill(self, *items: Item, spacing: int = 6) -> None:
        if self.content:
            self.content.hide()
            self.content.setEnabled(False)
            self.content.deleteLater()
        self.content = QWidget()
        self.content.setLayout(column(*items, spacing=spacing))
        self._layout.addWidget(self.content)
        self.content.show()


class Section(QFrame):
    """A part of a form that folds away under its title, beside which `summary` stands."""

    def __init__(self, title: str, is_open: bool = True) -> None:
        super().__init__()
        self.setProperty("role", "section")
        self.body, self.summary = Slot(), label(role="muted")
        self.summary.setMinimumWidth(1)
        self.header = toggle(title, is_open)
        self.header.setProperty("role", "section")
        self.header.setIconSize(QSize(12, 12))
        self.header.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.header.toggled.connect(self._fold)
        layout = column(row(self.header, None, self.summary), self.body, spacing=4)
        layout.setContentsMargins(10, 5, 10, 7)
        self.setLayout(layout)
        self._fold(is_open)

    def _fold(self, is_open: bool) -> None:
        self.header.setIcon(style.icon("down" if is_open else "right", style.NEUTRAL))
        self.body.setVisible(is_open)
