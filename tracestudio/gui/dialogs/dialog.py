"""What the dialogs share."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QMessageBox, QWidget

from tracestudio.errors import Error
from tracestudio.gui.forms.fields import Problem, require_valid
from tracestudio.gui.tasks import explain
from tracestudio.gui.widgets import Item, button, column, row


class Dialog(QDialog):
    """Its main button calls `apply`, which closes it unless it raises an error, which then shows."""

    def __init__(self, parent: QWidget, title: str, action: str) -> None:
        super().__init__(parent.window())
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.problem, self.main_button = Problem(), button(action, self.accept, "primary")
        self.main_button.setDefault(True)

    def arrange(self, *items: Item, extras: tuple[Item, ...] = (), cancel: bool = True) -> None:
        buttons = row(*extras, None, *([button("Cancel", self.reject)] if cancel else []), self.main_button)
        self.setLayout(column(*items, self.problem, buttons, margin=14, spacing=10))

    def apply(self) -> None:
        """Do what the dialog is for."""

    def accept(self) -> None:
        try:
            require_valid(self)
            self.apply()
        except (Error, OSError) as error:
            self.problem.say(explain(error))
        else:
            super().accept()


def ask(parent: QWidget, question: str, detail: str, *answers: str) -> str:
    """Return the answer that was chosen, or nothing for Cancel. The first is the default."""
    box = QMessageBox(QMessageBox.Icon.NoIcon, "TraceStudio", "", QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{question}\n\n{detail}")
    roles = QMessageBox.ButtonRole.AcceptRole, QMessageBox.ButtonRole.DestructiveRole
    buttons = [box.addButton(answer, role) for answer, role in zip(answers, roles, strict=False)]
    box.setDefaultButton(buttons[0])
    box.exec()
    box.deleteLater()
    return next((answer for answer, each in zip(answers, buttons, strict=True) if each is box.clickedButton()), "")
