"""The main window: its commands, and how they connect its parts."""

import functools
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEvent, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QSizePolicy, QSpinBox, QWidget

import tracestudio
from tracestudio.errors import Error
from tracestudio.gui import menus, settings, style
from tracestudio.gui.dialogs.dialog import Dialog, ask
from tracestudio.gui.files import Files
from tracestudio.gui.notices import Banner, StatusBar
from tracestudio.gui.panels import PANELS
from tracestudio.gui.preloading import complete_qt, preload
from tracestudio.gui.running import Runner
from tracestudio.gui.studio import Selection, Studio
from tracestudio.gui.tasks import Latest
from tracestudio.gui.widgets import caption, column, label, panel, row
from tracestudio.gui.workspace import Workspace


class MainWindow(Workspace):
    def __init__(self) -> None:
        complete_qt()
        super().__init__(studio := Studio())
        self.runner, self.banner, self.status = Runner(studio), Banner(studio), StatusBar(studio)
        self.files = Files(self, studio, self.runner)
        self.commands: dict[str, QAction] = {}
        self.menus: dict[str, QMenu] = {}
        self._plugin_tabs: list[str] = []
        self._loading, self._debugger_loaded = Latest(self), False
        self._build_menus()
        self._build_toolbar()
        layout = column(self.banner, spacing=0)
        layout.addWidget(self.tabs, 1)
        self.setCentralWidget(panel(layout))
        self.setStatusBar(self.status)
        for each in PANELS:
            if each.place == "bottom":
                self.status.add_switch(self.docks[each.name])
        self.setAcceptDrops(True)
        system_is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.set_dark(bool(settings.store().value("dark", system_is_dark, bool)))
        self.restore_layout()
        self._connect()
        self._update()
        QTimer.singleShot(0, self, self._load_plugins)

    def _connect(self) -> None:
        studio, project = self.studio, self.studio.project
        for signal in (studio.trace_changed, studio.selection_changed, project.edited, studio.running_changed):
            signal.connect(self._update)
        for failure in (project.failed, self._loading.failed):
            failure.connect(studio.report)
        project.opened.connect(self.banner.hide)
        studio.notice_posted.connect(self.banner.say)
        self.files.replacing.connect(self._put_away)
        studio.command_requested.connect(self.give)
        studio.open_requested.connect(self.open_path)
        studio.debug_requested.connect(self.debug)
        studio.plugins_changed.connect(self._load_plugins)
        studio.plugins_changed.connect(project.opened)
        studio.selection_changed.connect(self._offer_inspector)
        self.runner.finished.connect(self._present_run)

    def _present_run(self) -> None:
        from tracestudio.gui.views.subject import Subject

        if self.current_tab == "start":
            self.view("overview")
        Subject.of(self.studio).open()  # so that the views are ready by the time the user has read the advice

    def _build_menus(self) -> None:
        for title, entries in menus.MENUS.items():
            self.menus[title] = menu = self.menuBar().addMenu(title)
            for entry in entries:
                if entry is None:
                    menu.addSeparator()
                elif isinstance(entry, str):
                    self.menus[entry] = menu.addMenu(entry)
                else:
                    self.commands[entry.name] = action = menu.addAction(entry.text)
                    action.setShortcut(QKeySequence(entry.shortcut))
                    action.setToolTip(f"{action.toolTip()}  ({entry.shortcut})")
                    action.setIconVisibleInMenu(False)
                    action.triggered.connect(functools.partial(self.give, entry.name))
        self.menus["Open &recent"].aboutToShow.connect(self._list_recent_files)
        self.menus["&Debug"].aboutToShow.connect(self.load_debugger)
        self.menus["&Docks"].addActions([dock.toggleViewAction() for dock in self.docks.values()])
        for number, each in enumerate((each for each in PANELS if each.place == "tab"), 1):
            show = functools.partial(self.view, each.name)
            self.menus["&Tabs"].addAction(each.title, QKeySequence(f"Ctrl+{number % 10}"), show)

    def _build_toolbar(self) -> None:
        bar = self.addToolBar("Toolbar")
        bar.setObjectName("toolbar")
        bar.setMovable(False)
        bar.setIconSize(QSize(16, 16))
        bar.toggleViewAction().setVisible(False)
        for name in menus.TOOLBAR:
            if name is None:
                bar.addSeparator()
                continue
            bar.addAction(self.commands[name])
            if name in menus.LABELLED_IN_TOOLBAR:
                bar.widgetForAction(self.commands[name]).setProperty(
                    "toolButtonStyle", Qt.ToolButtonStyle.ToolButtonTextBesideIcon
                )
        self.launch_number = QSpinBox(prefix="Launch ")
        self.launch_number.setKeyboardTracking(False)
        self.launch_number.valueChanged.connect(lambda number: self.studio.select(launch=number))
        self._kernel_name = label(role="strong")
        self._kernel_name.setMinimumWidth(1)
        chooser = panel(row(self.launch_number, self._kernel_name, None, spacing=8))
        chooser.setContentsMargins(10, 0, 0, 0)
        chooser.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        bar.addWidget(chooser)
        bar.addAction(self.commands["switch_theme"])

    def _update(self) -> None:
        studio, project, running = self.studio, self.studio.project, bool(self.runner.task)
        state = {"": True, "job": bool(project.job), "trace": bool(studio.trace), "run": running}
        for command in menus.COMMANDS:
            self.commands[command.name].setEnabled(state[command.needs])
        self.commands["run"].setEnabled(state["job"] and not running)
        self.commands["stop"].setEnabled(running or (self._debugger_loaded and self._debugger.controller.running))
        self.commands["go_back"].setEnabled(studio.can_go_back)
        self.commands["go_forward"].setEnabled(studio.can_go_forward)
        count = len(studio.trace.launches) if studio.trace else 0
        self.launch_number.blockSignals(True)
        self.launch_number.setMaximum(max(count - 1, 0))
        self.launch_number.setToolTip(f"The trace has {count:,} launches, counted from 0")
        self.launch_number.setValue(studio.selection.launch)
        self.launch_number.blockSignals(False)
        self.launch_number.setVisible(count > 1)
        self._kernel_name.clear()
        if studio.launch:
            from tracestudio.cuda.demangle import short_name

            self._kernel_name.setText(short_name(studio.launch.kernel)[:120])
        name = f"{self.files.path.name.replace('[*]', '[*][*]')}[*] – " if self.files.path else "[*]"
        self.setWindowTitle(f"{name}TraceStudio")
        self.setWindowModified(project.source_modified or project.forms_modified)

    def _list_recent_files(self) -> None:
        menu = self.menus["Open &recent"]
        menu.clear()
        for path in settings.recent_files():
            menu.addAction(caption(str(path)), functools.partial(self.open_path, path))
        if menu.isEmpty():
            menu.addAction("None yet").setEnabled(False)

    def _load_plugins(self) -> None:
        self._loading.request(preload, self._show_plugin_views)

    def _show_plugin_views(self, views: dict[str, Any]) -> None:
        while self._plugin_tabs:
            self.remove_tab(self._plugin_tabs.pop())
        for name, kind in views.items():
            self._plugin_tabs.append(f"plugin {name}")
            create = functools.partial(lambda kind: kind(kind.Options()).create(self.studio), kind)
            self.add_tab(self._plugin_tabs[-1], kind.title or name, create)

    def _put_away(self) -> None:
        """End what belongs to the file that is being closed."""
        self.docks["output"].hide()
        if self._debugger_loaded:
            self._debugger.controller.stop()
            self._debugger.controller.forget_points()

    @property
    def _debugger(self) -> Any:
        return self.hosts["debugger"].widget

    def _offer_inspector(self) -> None:
        """It comes to the front for a selection that only it can explain, unless the user has closed it."""
        selection = self.studio.selection
        if not self.docks["inspector"].isHidden() and (selection.warp, selection.position) != (None, None):
            self.docks["inspector"].raise_()

    def give(self, command: str, *_: object) -> None:
        try:
            getattr(self, command)()
        except (Error, OSError) as error:
            self.studio.report(error)

    def set_dark(self, dark: bool) -> None:
        self.studio.dark, application = dark, QApplication.instance()
        assert isinstance(application, QApplication)
        colors = self.studio.palette
        style.apply(application, colors)
        for command in menus.COMMANDS:
            if command.icon:
                color = {"run": colors.good, "stop": colors.error}.get(command.name, colors.text)
                self.commands[command.name].setIcon(style.icon(command.icon, color))
        self.studio.theme_changed.emit()

    def open_path(self, path: Path | str) -> None:
        self.files.open(Path(path))

    def open(self) -> None:
        self.files.open()

    def import_macsim(self) -> None:
        self.files.open(kinds="MacSim traces (kernel_config.txt *.txt)")

    def import_ocelot(self) -> None:
        from tracestudio.io.ocelot_config import read_ocelot_config

        project = self.studio.project
        if project.job and (path := self.files.choose("Import configure.ocelot", "Ocelot (*.ocelot);;All files (*)")):
            config = read_ocelot_config(path)
            config.apply(project.job)
            project.opened.emit()
            project.changed(0)
            self.studio.message_posted.emit(f"Imported {path.name}: {', '.join(config.generators) or 'no generators'}")
            if notes := config.notes + ["For its MacSim trace, run and then choose Export."] * config.macsim:
                self.banner.say("\n".join(notes))

    def save(self) -> None:
        self.files.save()

    def save_as(self) -> None:
        self.files.save(ask_where=True)

    def save_trace(self) -> None:
        self.files.save_trace()

    def open_baseline(self) -> None:
        self.files.open_baseline()

    def export(self) -> None:
        from tracestudio.gui.dialogs.export import ExportDialog

        if self.studio.trace:
            ExportDialog(self, self.studio, self.studio.trace, self.files.stem, self.view(self.current_tab)).open()

    def analyse(self) -> None:
        from tracestudio.gui.dialogs.analyse import AnalyseDialog

        if self.studio.trace:
            AnalyseDialog(self, self.studio, self.studio.trace).open()

    def edit_devices(self) -> None:
        from tracestudio.gui.dialogs.device import edit_device

        edit_device(self, self.studio.project)

    def manage_plugins(self) -> None:
        from tracestudio.gui.dialogs.plugins import PluginManager

        PluginManager(self, self.studio).open()

    def run(self) -> None:
        project = self.studio.project
        if self.runner.task:
            return
        if project.job and project.job.program and project.source_modified:
            question = f"Save {project.job.source.name}?", "A whole program is built from its files.", "Save and run"
            if not (ask(self, *question) and self.files.save_source()):
                return
        self.banner.hide()
        project.follow_disk()
        project.when_checked(functools.partial(self.give, "run_checked"))

    def run_checked(self) -> None:
        if not self.runner.task:
            self.runner.run(self.studio.form_launch())

    def stop(self) -> None:
        if self.runner.task:
            self.runner.stop()
        elif self._debugger_loaded:
            self._debugger.controller.stop()

    def keep_baseline(self) -> None:
        self.studio.set_baseline(self.studio.trace)
        self.studio.message_posted.emit("This run is the baseline. Change something, run again and open Compare.")

    def load_debugger(self) -> None:
        if not self._debugger_loaded:
            self._debugger_loaded = True
            self.menus["&Debug"].addActions(self._debugger.actions())
            self._debugger.controller.changed.connect(self._update)

    def debug(self, selection: Selection | None = None) -> None:
        self.load_debugger()
        self.banner.hide()
        self.view("source")
        debugger: Any = self.view("debugger")
        self.studio.project.when_checked(functools.partial(debugger.start, selection))

    def toggle_breakpoint(self) -> None:
        source: Any = self.view("source")
        source.toggle_breakpoint()

    def go_back(self) -> None:
        self.studio.go_back()

    def go_forward(self) -> None:
        self.studio.go_forward()

    def switch_theme(self) -> None:
        self.set_dark(not self.studio.dark)
        settings.store().setValue("dark", self.studio.dark)

    def show_keys(self) -> None:
        from tracestudio.gui.tables import DataTable
        from tracestudio.gui.views.drawing.canvas import HELP

        keys = {each.shortcut: self.commands[each.name].iconText() for each in menus.COMMANDS if each.shortcut}
        keys |= {each.shortcut().toString(): each.iconText() for each in self._debugger.actions() if each.shortcut()}
        keys |= {"Ctrl+1 … Ctrl+0": "Go to a tab", "Ctrl+F": "Find in the source"}
        table = DataTable()
        table.show_columns({"key": list(keys), "what it does": list(keys.values())}, stretch=1)
        table.setMinimumSize(520, 360)
        self._inform("Keys and mouse", table, label("Timeline, Divergence and Memory", "strong"), label(HELP))

    def about(self) -> None:
        self._inform(
            "About", label(f"TraceStudio {tracestudio.__version__}", "title"), label(tracestudio.__doc__ or "")
        )

    def _inform(self, title: str, *content: QWidget) -> None:
        dialog = Dialog(self, title, "Close")
        dialog.arrange(*content, cancel=False)
        dialog.open()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        path = next(url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        QTimer.singleShot(0, self, lambda: self.open_path(path))  # a question must not hold the drag up

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.studio.project.follow_disk()
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        busy = self.status.tasks
        if (
            busy and not ask(self, "Quit now?", "Work is still in progress.", "Stop it and quit")
        ) or not self.files.may_discard():
            event.ignore()
            return
        self.runner.abandon()
        self._loading.cancel()
        self.save_layout()
