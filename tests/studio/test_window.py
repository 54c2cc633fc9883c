import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog, QLabel
from windows import click, click_row, named, open_file, pick, settle, texts, type_into

from tracestudio.cuda.toolkit import find_nvcc
from tracestudio.gui import display, settings
from tracestudio.gui.pages.rendering import result_page
from tracestudio.gui.panels import PANELS
from tracestudio.gui.tables import DataTable
from tracestudio.gui.widgets import EmptyState
from tracestudio.gui.window import MainWindow
from tracestudio.plugins import Finding, Heatmap, Metric, Result, Series, Table

PLUGIN = """
from tracestudio.plugins import View, hookimpl

class Hello(View):
    name, title = "hello", "Hello"

    def create(self, studio):
        from PySide6.QtWidgets import QLabel
        return QLabel(f"dark: {studio.dark}")

@hookimpl
def tracestudio_views():
    return [Hello]
"""


def dialog_of(window):
    (dialog,) = (each for each in window.findChildren(QDialog) if each.isVisible())
    return dialog


def test_a_click_on_an_example_ends_with_advice_that_leads_to_the_slow_line(window):
    QTest.mouseClick(window.view("start").examples["transpose"], Qt.MouseButton.LeftButton)
    settle(window)
    assert window.current_tab == "overview"
    # Loads use all of their 4 sectors, stores an eighth of their 32.
    assert f"{100 * 8 / 36:.3g}%" in texts(window.view("overview"))
    source = window.studio.project.source_text.split("\n")
    line = next(number for number, text in enumerate(source, 1) if "out[x * n + y]" in text)
    click(window.view("overview"), f"transpose.cu:{line}")
    assert (window.current_tab, window.view("source").source.chosen) == ("source", [line])


def test_every_panel_starts_and_fits_a_small_screen(window):
    open_file(window, "reduce_interleaved")
    for panel in PANELS:
        assert not isinstance(window.view(panel.name), EmptyState), panel.name
        settle(window)
    assert (window.width(), window.height()) == (1366, 768)
    assert not window.banner.isVisible()
    window.reset_layout()


def test_output_knows_the_thread_of_each_line(window):
    open_file(window, "printf")
    page = window.view("output")
    assert page.lines == window.studio.launch.stdout.splitlines()
    row = page.lines.index("Hello from even thread 2 of block 1")
    page.table.scrollTo(page.table.model().index(row, 0))
    click_row(page.table, row)
    assert (window.studio.selection.warp, window.studio.selection.lane) == (1, 2)


def test_a_race_is_listed_among_the_problems(window):
    open_file(window, "race")
    assert "Problems" in texts(window.view("overview"))


def test_a_finding_jumps_to_its_line(window):
    open_file(window, "out_of_bounds")
    window.studio.select(instruction=0)
    window.view("overview")
    page = window.view("findings")
    settle(window)
    click_row(page.table, 0)
    assert (window.current_tab, window.view("source").source.chosen) == ("source", [5])


def test_buffers_as_table_plot_and_image(window):
    open_file(window, "transpose")
    page = window.view("buffers")
    assert [page.table.text(2, column) for column in range(3)] == ["2.0", "258.0", "514.0"]
    for form in ("Plot", "Image", "Table"):
        pick(page, "Show as", form)
        settle(window)
        assert page.table.isVisible() == (form == "Table")
    assert "max 65,535" in page.statistics.text()


def test_an_endless_kernel_is_stopped_and_its_trace_shown(window, tmp_path, qtbot):
    path = tmp_path / "spin.cu"
    path.write_text("__global__ void spin(unsigned* x) { for (;;) atomicAdd(x, 1); }")
    open_file(window, path)
    window.commands["run"].trigger()
    qtbot.waitUntil(lambda: "%" in window.status.activity.text(), timeout=120_000)
    assert not window.commands["run"].isEnabled()
    window.commands["stop"].trigger()
    settle(window)
    assert "stopped early" in texts(window.view("overview"))


def test_a_trace_is_saved_dropped_analysed_and_exported(window, user, tmp_path):
    open_file(window, "vector_add")
    metrics, user.path = window.studio.launch.metrics, tmp_path / "saved.tstrace"
    window.commands["save_trace"].trigger()
    settle(window)
    dropped = QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(user.path)])
    keys = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, dropped, *keys))
    settle(window)
    assert window.studio.project.job is None
    assert window.studio.launch.metrics == metrics
    assert settings.recent_files()[0] == user.path

    window.commands["analyse"].trigger()
    click(dialog_of(window), "Control flow")
    click(dialog_of(window), "Analyse")
    settle(window)
    assert "flow" in window.studio.launch.results

    for questions in (0, 1):
        user.answer = "Replace"
        window.commands["export"].trigger()
        settle(window)
        assert "About" in dialog_of(window).estimate.text()
        type_into(dialog_of(window), "Save to", str(tmp_path / "out"))
        click(dialog_of(window), "Export")
        settle(window)
        assert (tmp_path / "out" / "kernel_config.txt").exists()
        assert len(user.questions) == questions


def test_unsaved_work_is_not_lost_without_a_question(window, source, user):
    open_file(window, source)
    type_into(window.view("launch"), "Grid", "3")
    user.answer = "Cancel"
    assert not window.close()
    open_file(window, "printf")
    assert window.studio.project.job.source == source
    user.answer = "Discard"
    open_file(window, "printf")
    assert window.studio.project.job.source.name == "printf.cu"
    assert len(user.questions) == 3


def test_an_edited_example_is_saved_as_a_copy(window, user, tmp_path):
    open_file(window, "printf")
    example = window.studio.project.job.source
    before = example.read_text()
    QTest.keyClicks(window.view("source").source, " ")
    user.path = tmp_path / "mine.toml"
    window.commands["save"].trigger()
    assert example.read_text() == before
    assert len((tmp_path / "printf.cu").read_text()) == len(before) + 1
    assert 'source = "printf.cu"' in user.path.read_text()


@pytest.mark.parametrize(("name", "content"), [("a.toml", "grid = ["), ("a.tstrace", "text"), ("absent.cu", None)])
def test_a_bad_file_is_named_in_the_banner(window, tmp_path, name, content):
    if content:
        (tmp_path / name).write_text(content)
    open_file(window, tmp_path / name)
    assert name in window.banner.text.text()


@pytest.mark.skipif(not (find_nvcc() and shutil.which("g++")), reason="needs nvcc and g++")
def test_a_whole_program_runs_with_its_arguments(window, tmp_path):
    path = tmp_path / "main.cu"
    path.write_text(
        "#include <cstdio>\n__global__ void k() {}\nint main(int, char** words) { k<<<2, 32>>>(); puts(words[1]); }"
    )
    open_file(window, path)
    type_into(window.view("launch"), "Arguments", "'two words'")
    window.commands["run"].trigger()
    settle(window)
    assert "two words" in window.view("output").lines
    assert window.studio.launch.grid == (2, 1, 1)


def test_any_result_is_rendered_and_its_text_stays_text(window):
    bold, x = "<b>x</b>", np.arange(4)
    styles = [Series(bold, x, {bold: x * 1.5, "y": x * np.nan}, bold, style=each) for each in ("line", "bar", "step")]
    result = Result(
        {"m": Metric(1234, bold, estimate=True)},
        [Table(bold, {bold: [bold, "a"], "n": [2, 10]}), Table("empty", {})],
        [*styles, Series("", np.array([bold]), {"y": np.ones(1)}, style="bar"), Series("", x[:0], {"y": x[:0]})],
        [Heatmap(bold, np.eye(3)), Heatmap("", np.zeros((2, 2)))],
        findings=[Finding("note", bold)],
    )
    page = result_page(result, None, window.studio)
    page.show()
    page.grab()
    assert "≈ 1,234" in texts(page)
    assert {each.textFormat() for each in page.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
    table = page.findChild(DataTable)
    table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert [table.text(row, 0) for row in (0, 1)] == ["a", bold]
    page.close()


def test_a_plugin_is_installed_shown_and_removed(window, user, tmp_path):
    (tmp_path / "hello.py").write_text(PLUGIN)
    window.commands["manage_plugins"].trigger()
    manager = dialog_of(window)
    type_into(manager, "Plugin to install", str(tmp_path / "hello.py"))
    click(manager, "Install")
    settle(window)
    assert window.view("plugin hello").text() == "dark: False"
    for shown in (False, True):
        named(manager, "hello").click()
        settle(window)
        assert ("plugin hello" in window.hosts) == shown
    user.answer = "Remove"
    click(manager, "Remove")
    settle(window)
    assert "No plugins" in texts(manager)


def test_docks_and_theme_are_remembered(qtbot):
    first = MainWindow()
    first.show()
    first.docks["launch"].close()
    first.commands["switch_theme"].trigger()
    settle(first)
    first.close()
    second = MainWindow()
    second.show()
    settle(second)
    assert second.studio.dark
    assert second.docks["launch"].isHidden()
    second.hide()
    settings.store().clear()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_there_is_advice_and_no_abort():
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    ended = subprocess.run(
        [sys.executable, "-m", "tracestudio"], env=environment, capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 1
    assert "need no window" in ended.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the packages are Linux's")
def test_a_missing_library_names_its_package(monkeypatch):
    monkeypatch.setattr(display, "_loads", lambda library: "cursor" not in library)
    assert "apt install libxcb-cursor0\n" in display.diagnose("")


def test_the_overview_opens_on_the_busiest_launch_and_a_new_run_keeps_the_chosen_one(window):
    open_file(window, "bfs")
    studio = window.studio
    assert studio.launch.warp_instructions == max(each.warp_instructions for each in studio.trace.launches)
    table = window.view("overview").launches
    assert sum(float(table.text(row, 5)) for row in range(table.rows.count)) == pytest.approx(100, abs=0.05)
    studio.select(launch=2)
    window.commands["run"].trigger()
    settle(window)
    assert studio.selection.launch == 2


def test_headlines_tell_the_baseline_s_value_and_lead_to_their_views(window):
    open_file(window, "transpose_tiled")
    window.commands["keep_baseline"].trigger()
    open_file(window, "transpose_padded")
    tile = named(window.view("overview"), "Bank conflicts")
    assert texts(tile).splitlines() == ["0", "Bank conflicts", f"▼ from {2048 * 31:,}"]
    window.studio.set_baseline(None)
    QTest.mouseClick(named(window.view("overview"), "Bank conflicts"), Qt.MouseButton.LeftButton)
    assert window.current_tab == "memory"


def test_a_finding_of_several_launches_takes_one_row(window, source):
    open_file(window, source)
    window.studio.project.job.launches[0].repeat = 3
    window.commands["run"].trigger()
    findings = window.view("findings")
    settle(window)
    assert {findings.table.text(row, 5) for row in range(findings.table.rows.count)} == {"0 and 2 more"}


def test_two_threads_can_name_qts_classes_at_once():
    program = """
import sys, threading
from PySide6 import QtCore, QtGui, QtWidgets
from tracestudio.gui.application import MainWindow, create_application
application, window = create_application(), MainWindow()
sys.setswitchinterval(1e-5)
name_all = lambda: [dir(getattr(module, name)) for module in (QtCore, QtGui, QtWidgets) for name in dir(module)]
threading.Thread(target=name_all).start()
name_all()
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
