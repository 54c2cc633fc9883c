"""Forms made from declared options, and the list of generators with theirs."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from tracestudio import options
from tracestudio.errors import Error
from tracestudio.gui import formatting
from tracestudio.gui.forms.fields import Combo, Field, Problem, Rows, Slot, switch, tool
from tracestudio.gui.widgets import column, label, row, tip
from tracestudio.plugins import registry
from tracestudio.plugins.base import Contribution


def title_of(kind: type[Contribution]) -> str:
    return kind.title or formatting.heading(kind.name)


def summary_of(kind: type[Contribution]) -> str:
    return " ".join(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].split())


class OptionsForm(QWidget):
    """`values` holds the options that were given or edited. With `group`, it shows only that group's."""

    changed = Signal()

    def __init__(self, declaration: type, values: dict[str, Any], group: str | None = None) -> None:
        super().__init__()
        self.values, self._rows = values, Rows()
        for option in options.describe(declaration):
            if group in (None, option.group):
                self._add(option)
        self.setLayout(column(self._rows, None))

    def _add(self, option: options.Option) -> None:
        key = next((key for key in self.values if key.lower().replace("-", "_") == option.name), option.name)
        value, problem = self.values.get(key, option.default), Problem()

        def store(given: Any) -> None:
            self.values[key] = dataclasses.replace(option, name=option.label).parse(given)
            self.changed.emit()

        try:
            value = option.parse(value)
        except Error as error:
            problem.say(error)
        if isinstance(option.default, bool):
            self._rows.addRow(switch(option.label, value is True, store, option.help))
        else:
            editor: QWidget = (
                Combo(option.label, option.choices, value, store)
                if option.choices
                else Field(option.label, value, store, problem, option.help)
            )
            editor.setToolTip(tip(option.help))
            unit = [label(option.unit, "muted")] if option.unit else []
            self._rows.add(
                option.label, editor, *unit, help=option.help, wrap=len(option.label) > 18 and not option.group
            )
        self._rows.addRow(problem)


class GeneratorsForm(QWidget):
    """Edits `chosen`, from generators' names to their options, in place. A `roomy` one says what each measures."""

    changed = Signal()

    def __init__(self, chosen: dict[str, dict[str, Any]], roomy: bool = False) -> None:
        super().__init__()
        self.chosen, self._settings, self._roomy = chosen, dict(chosen), roomy
        known = registry.generators()
        layout = column(spacing=1)
        for name in sorted({*known, *chosen}, key=lambda name: (name in known and not known[name].on_by_default, name)):
            layout.addLayout(self._entry(name, known))
        self.setLayout(layout)

    def _entry(self, name: str, known: Mapping[str, type[Contribution]]) -> Any:
        kind, slot = known.get(name), Slot()
        title, summary = (title_of(kind), summary_of(kind)) if kind else (f"{name} (not installed)", "")
        box = switch(title, name in self.chosen, functools.partial(self._turn, name), summary)
        box.setMinimumHeight(box.fontMetrics().height() + 13)
        slot.hide()
        slot.setContentsMargins(20, 0, 0, 6)

        def unfold() -> None:
            if kind and not slot.content:
                form = OptionsForm(kind.Options, self._settings.setdefault(name, {}))
                form.changed.connect(lambda: box.setChecked(True))
                form.changed.connect(self.changed)
                slot.fill(*[] if self._roomy else [label(summary, "muted", wrap=True)], form)
            slot.setVisible(slot.isHidden())

        extras = [tool("options", f"Options of {name}", unfold)] if kind and options.describe(kind.Options) else []
        about = [label(summary, "muted", wrap=True)] if self._roomy else []
        for text in about:
            text.setContentsMargins(20, 0, 24, 5)
        return column(row(box, None, *extras), *about, slot, spacing=0)

    def _turn(self, name: str, on: bool) -> None:
        if on:
            self.chosen[name] = self._settings.setdefault(name, {})
        else:
            del self.chosen[name]
        self.changed.emit()
