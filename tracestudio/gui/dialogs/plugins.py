"""Install, switch and remove plugins, and see why one does not load."""

import functools

from PySide6.QtWidgets import QFrame, QWidget

from tracestudio.gui.dialogs.dialog import Dialog, ask
from tracestudio.gui.forms.fields import Field, Slot, switch
from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Work, explain
from tracestudio.gui.widgets import EmptyState, Item, button, column, label, panel, row, scrolled
from tracestudio.plugins import manager
from tracestudio.plugins.registry import Plugin


class PluginManager(Dialog):
    def __init__(self, parent: QWidget, studio: Studio) -> None:
        super().__init__(parent, "Plugins", "Close")
        self.studio, self._list, self._status = studio, Slot(), label(role="muted")
        hint = "package name, git URL, folder, wheel or .py file"
        self.source = Field("Plugin to install", "", lambda text: None, self.problem, hint)
        self.install = button("Install", self._install)
        self.main_button.setDefault(False)
        self.source.returnPressed.connect(self.install.click)
        self._controls = panel(column(row(self.source, self.source.browser(), self.install), scrolled(self._list)))
        warning = label("A plugin is a program that runs with your rights. Install only what you trust.", "muted", True)
        reload = button("Reload", lambda: self._change("Reloading plugins", lambda progress: manager.reload()))
        self.arrange(warning, self._controls, extras=(reload, self._status), cancel=False)
        self.resize(620, 460)
        self._show_plugins()

    def _show_plugins(self) -> None:
        self._controls.setEnabled(True)
        self._status.clear()
        if cards := [self._card(plugin) for plugin in manager.list_plugins()]:
            self._list.fill(*cards, None)
        else:
            advice = "They add generators, exporters, devices and views."
            self._list.fill(EmptyState("No plugins are installed", advice))

    def _card(self, plugin: Plugin) -> QFrame:
        def enable(on: bool) -> None:
            self._change(f"Switching {plugin.name}", lambda progress: manager.set_enabled(plugin.name, on))

        head: list[Item] = [switch(plugin.name, plugin.enabled, enable), label(plugin.version, "muted"), None]
        if plugin.removable:
            head.append(button("Remove", functools.partial(self._remove, plugin.name), "link"))
        lines = (plugin.summary, ""), (", ".join(plugin.contributes), "muted"), (plugin.error, "error")
        return panel(column(row(*head), *(label(*line, wrap=True) for line in lines if line[0]), margin=10), "card")

    def _install(self) -> None:
        if source := self.source.text().strip():
            self._change(f"Installing {source}", lambda progress: manager.install(source, progress=progress))

    def _remove(self, name: str) -> None:
        if ask(self, f"Remove {name}?", "Its installed files are deleted.", "Remove"):
            self._change(f"Removing {name}", lambda progress: manager.remove(name))

    def _change(self, title: str, work: Work) -> None:
        self.problem.say("")
        self._controls.setEnabled(False)
        self._status.setText(f"{title}…")
        task = self.studio.start(title, work, failed=self._fail)
        task.ended.connect(self.studio.plugins_changed)
        task.ended.connect(self._show_plugins)

    def _fail(self, error: Exception) -> None:
        self.problem.say(explain(error))
