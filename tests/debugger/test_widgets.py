"""The transcripts' flows, through the studio's widgets."""

import pytest
from debugging import KERNELS, target
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from tracestudio.api.jobs import run_job
from tracestudio.gui.debugging.panel import DebuggerPanel
from tracestudio.gui.debugging.points import PointDialog
from tracestudio.gui.debugging.values import ValuesView
from tracestudio.gui.studio import Selection, Studio

TOUR = str(KERNELS / "tour.cu")
LEFT = Qt.MouseButton.LeftButton


class User:
    def __init__(self, qtbot, name):
        self.qtbot, self.studio = qtbot, Studio()
        self.studio.form_launch = lambda: target(name)
        self.panel = DebuggerPanel(self.studio)
        self.panel.resize(1300, 300)
        self.panel.show()

    def wait(self):
        self.qtbot.waitUntil(lambda: not self.panel.controller.busy, timeout=60_000)

    def run(self):
        with self.studio.around_run(self.studio.form_launch()) as job:
            self.studio.job = job
            self.studio.show_trace(run_job(job).trace)

    def debug(self, selection=None):
        self.panel.start(selection)
        self.wait()

    def press(self, *commands):
        for command in commands:
            self.qtbot.mouseClick(self.panel.toolbar.widgetForAction(self.panel.moves[command]), LEFT)
            self.wait()

    def type(self, entry, text):
        entry.selectAll()
        self.qtbot.keyClicks(entry, text)
        self.qtbot.keyClick(entry, Qt.Key.Key_Return)
        self.wait()

    def page(self, name):
        self.panel.tabs.setCurrentWidget(self.panel.pages[name])
        return self.panel.pages[name]

    def row(self, name):
        return self.page("Variables").findItems(name, Qt.MatchFlag.MatchExactly)[0]

    def choose(self, menu, title):
        next(action for action in menu.actions() if action.text().startswith(title)).trigger()
        self.wait()

    def edit_point(self, line, title, condition, logged=""):
        self.choose(self.panel.gutter_menu(TOUR, line), title)
        dialog = next(each for each in self.panel.findChildren(PointDialog) if each.isVisible())
        self.qtbot.keyClicks(dialog.logged, logged)
        self.type(dialog.condition, condition)
        return dialog

    @property
    def line(self):
        marks = self.studio.marks
        return marks.code.instructions[marks.instruction].line

    @property
    def log(self):
        return self.panel.console.log.toPlainText()


@pytest.fixture
def user(qtbot, request):
    made = User(qtbot, getattr(request, "param", "tour"))
    yield made
    made.panel.controller.stop()
    made.wait()
    made.panel.close()
    assert made.studio.marks.instruction is None


def test_break_step_and_go_back(user):
    user.studio.gutter_clicked.emit(TOUR, 30)
    assert user.studio.marks.breakpoints == {(TOUR, 30)}
    user.debug()
    assert (user.line, user.row("sum").text(1)) == (30, "12")
    user.qtbot.mouseClick(user.panel.lanes, LEFT, pos=user.panel.lanes.cell(5).center().toPoint())
    user.wait()
    user.press("next", "step", "next", "step")
    assert [user.panel.stack.item(row).text().split() for row in range(3)] == [
        ["gcd", "tour.cu:12"],
        ["gcd", "tour.cu:14"],
        ["tour", "tour.cu:31"],
    ]
    assert [user.panel.lanes.states[lane][0] for lane in range(4)] == [1, 0, 1, 0]
    assert user.row("a").text(1) == "18"
    user.panel.stack.setCurrentRow(1)
    user.wait()
    assert (user.line, user.row("a").text(1)) == (14, "60")
    user.press("reverse-step", "reverse-step", "reverse-step")
    assert (user.line, user.panel.stack.count()) == (31, 1)
    user.studio.gutter_clicked.emit(TOUR, 30)
    user.press("continue")
    assert user.log.endswith("out[70] = 12.75\n[Program exited normally]\n")


def test_conditions_values_and_memory(user):
    dialog = user.edit_point(36, "Condition", "i == ")
    assert "syntax error" in dialog.problem.text()
    user.type(dialog.condition, "i == 37")
    user.debug()
    assert (user.panel.block.text(), user.panel.thread_index.text()) == ("0, 0, 0", "37, 0, 0")
    user.row("p").setExpanded(True)
    user.row("p").child(1).setExpanded(True)
    cell = user.row("p").child(1).child(2)
    assert cell.text(1) == "39"
    user.page("Variables").itemActivated.emit(cell, 1)
    user.type(user.page("Variables").findChild(QLineEdit), "n + 1")
    user.qtbot.waitUntil(lambda: not user.panel.controller.busy and user.row("p").child(1).child(2).text(1) == "101")
    watch = user.page("Watch")
    user.type(watch.entry, "tile[0][3] / 2")
    assert watch.tree.topLevelItem(0).text(1) == "17"
    user.choose(watch.tree.menu_for(watch.tree.topLevelItem(0)), "Show for all lanes")
    user.choose(user.page("Variables").menu_for(user.row("sum")), "Who last wrote")
    assert "last written by block (0,0,0), thread (37,0,0) at tour.cu:31" in user.log
    memory = user.page("Memory")
    user.type(memory.entry, "tile")
    assert [memory.cells.index(0, column).data() for column in range(4)] == ["9", "22", "9", "34"]
    user.type(user.panel.block, "1")
    assert user.row("i").text(1) == "101"
    assert user.page("Registers").topLevelItemCount() > 50
    user.page("Breakpoints").topLevelItem(0).setCheckState(0, Qt.CheckState.Unchecked)
    user.qtbot.waitUntil(lambda: not user.studio.marks.breakpoints)


@pytest.mark.parametrize("user", ["smooth"], indirect=True)
def test_a_fault_from_the_console(user):
    entry = user.panel.console.entry
    user.type(entry, "run")
    assert (user.line, user.row("i").text(1)) == (12, "199")
    assert user.panel.status.text().startswith("out-of-bounds")
    user.qtbot.keyClicks(entry, "print cou\t")
    assert entry.text() == "print count"
    user.qtbot.keyClick(entry, Qt.Key.Key_Up)
    assert entry.text() == "run"


def test_debug_from_an_event_and_the_shared_selection(user):
    user.run()
    printed = user.studio.launch.printed[0]
    user.debug(Selection(warp=printed.warp, lane=printed.lane, position=printed.position - 1))
    assert (user.line, user.panel.block.text(), user.panel.thread_index.text()) == (40, "1, 0, 0", "6, 0, 0")
    assert user.studio.selection == Selection(0, 2, 6, printed.instruction, printed.position - 1)
    user.studio.select(warp=2, lane=9)
    assert user.panel.thread_index.text() == "9, 0, 0"
    user.debug(Selection(warp=3, instruction=0))
    assert (user.panel.thread_index.text(), user.studio.marks.instruction) == ("32, 0, 0", 0)


def test_a_tracepoint_fills_the_values_view(user, qtbot):
    user.edit_point(34, "Tracepoint", "i < 100", "sum, i * 0.1f")
    user.run()
    view = ValuesView(user.studio)
    qtbot.addWidget(view)
    view.show()

    def shown(count, column):
        qtbot.waitUntil(lambda: view.model.rowCount() == count and not view.work.busy)
        return [view.model.index(row, column).data() for row in range(count)]

    assert shown(201, 5).count("out[70] = 12.75") == 1
    assert sum(len(curve.data) for curve in view.plot.listDataItems()) == 201
    qtbot.keyClicks(view.filter, "SUM block=1 >20")
    expected = [i for i in range(64, 100) if i % 2 and 12 * i % 18 == 0]
    assert shown(len(expected), 2) == [f"({i - 64},0,0)" for i in expected]
    view.table.horizontalHeader().setSortIndicator(2, Qt.SortOrder.DescendingOrder)
    assert shown(len(expected), 2)[0] == "(35,0,0)"
    qtbot.mouseClick(view.table.viewport(), LEFT, pos=view.table.visualRect(view.model.index(0, 0)).center())
    assert (user.studio.selection.warp, user.studio.selection.lane) == (3, 3)
    view.filter.setText("=0.3")
    assert shown(1, 2) == ["(3,0,0)"]
