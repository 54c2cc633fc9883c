"""What the views show, read from their pixels and reached with the mouse and the keys."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QImage, QWheelEvent
from PySide6.QtWidgets import QApplication, QMenu
from traces import launch

from tracestudio.api.runs import Trace
from tracestudio.errors import Error
from tracestudio.gui.studio import Studio
from tracestudio.gui.tasks import Task
from tracestudio.gui.views import colors, memory
from tracestudio.gui.views.comparison import ComparisonView
from tracestudio.gui.views.divergence import DivergenceView
from tracestudio.gui.views.inspector import Inspector
from tracestudio.gui.views.memory import MemoryView
from tracestudio.gui.views.pictures import VIEWS, export_view
from tracestudio.gui.views.time_axis import TimeAxis
from tracestudio.gui.views.timeline import TimelineView
from tracestudio.trace.launch import Copy

LEFT = Qt.MouseButton.LeftButton
# In block 5,000, lane 0 of warp 3 skips one instruction.
ONE_DIVERGENT = """
    mad.lo.u32 %r3, %r2, 256, %r1; setp.eq.u32 %p1, %r3, 1280096;
    @%p1 bra done;
    add.u32 %r4, %r3, 1;
    done:"""
HALVES = """
    setp.lt.u32 %p1, %r1, 10;
    @%p1 bra done;
    add.u32 %r4, %r1, 1;
    done: bar.sync 0;"""
# Lanes lie 8 words apart in shared memory, and 128 bytes apart in global memory.
STRIDED = """
    mov.u32 %r3, tile; mad.lo.u32 %r3, %r1, 32, %r3;
    st.shared.u32 [%r3], %r1;
    mad.wide.u32 %rd2, %r1, 128, %rd1;
    ld.global.u32 %r4, [%rd2];"""


@pytest.fixture
def studio(qapp):
    return Studio()


@pytest.fixture
def settle(qtbot):
    def wait():
        for _ in range(2):
            qtbot.waitUntil(lambda: not Task.running, timeout=120_000)
            qtbot.wait(1)

    yield wait
    wait()


@pytest.fixture
def show(qtbot, studio, settle):
    def build(kind, run=None):
        if run:
            studio.show_trace(run if isinstance(run, Trace) else run.trace)
        qtbot.addWidget(view := kind(studio))
        view.resize(900, 620)
        view.show()
        settle()
        return view

    return build


@pytest.fixture
def click(qtbot, settle):
    def press(canvas, x, y):
        qtbot.mouseClick(canvas, LEFT, pos=canvas.pixel_of(x, y).toPoint())
        settle()

    return press


@pytest.fixture(scope="module")
def crowd():
    return launch(ONE_DIVERGENT, grid=8192, block=256)


def pixels(image):
    image = image.convertToFormat(QImage.Format.Format_RGB32)
    return np.frombuffer(image.constBits(), np.uint32).reshape(image.height(), -1).copy()


def color_at(canvas, x, y):
    return canvas.grab().toImage().pixel(canvas.pixel_of(x, y).toPoint())


def selected_text(studio):
    return " ".join(studio.launch.code.instructions[studio.selection.instruction].text.split()).rstrip(";")


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize(
    ("kind", "arrangement", "measure"),
    [(TimelineView, None, 0), *((DivergenceView, each, each % 2) for each in range(4))],
)
def test_one_divergent_warp_among_65536_is_visible_and_a_click_finds_it(
    qtbot, studio, show, settle, crowd, kind, arrangement, measure, dark
):
    studio.dark = dark
    view = show(kind, crowd)
    view.measure.setCurrentIndex(measure)
    if arrangement:
        view.arrangement.setCurrentIndex(arrangement)
    settle()
    plot = view.canvas.frame.plot.toRect()
    rows, columns = np.nonzero(
        np.isin(pixels(view.canvas.grab(plot).toImage()), colors.lane_colors(studio.palette)[2:])
    )
    if kind is TimelineView and not len(rows):  # every other block of a track is shaded
        shaded = view.canvas.chart._shade_colors(view.canvas.view)[4:]
        rows, columns = np.nonzero(np.isin(pixels(view.canvas.grab(plot).toImage()), shaded))
    assert 4 <= len(rows) < plot.width() * plot.height() / 200
    qtbot.mouseClick(view.canvas, LEFT, pos=plot.topLeft() + QPoint(int(columns.mean()), int(rows.mean() + 0.5)))
    settle()
    assert (studio.selection.warp, selected_text(studio)) == (5000 * 8 + 3, "add.u32 %r4, %r3, 1")


def test_a_warps_lanes_show_its_split_and_reconvergence(studio, show, click):
    view = show(DivergenceView, launch(HALVES))
    lanes, palette = view.lanes, studio.palette
    active = [color_at(lanes, 5.5, lane + 0.6) == colors.rgb(palette.category(0)) for lane in (1, 9, 11, 30)]
    assert active == [False, False, True, True]
    marks = pixels(lanes.grab().toImage())[round(lanes.pixel_of(0, -7).y())]
    for step, category in ((5, 5), (6, 2)):
        assert (
            np.abs(np.flatnonzero(marks == colors.rgb(palette.category(category))) - lanes.pixel_of(step, 0).x()).max()
            < 6
        )
    click(lanes, 5.5, 20.5)
    assert (studio.selection.lane, selected_text(studio)) == (20, "add.u32 %r4, %r1, 1")
    facts = show(Inspector).facts()
    assert (facts["Instruction"]["Lanes"], facts["Warp"]["Thread"]) == ("22 of 32 active", "20, lane 20")


def test_the_timeline_zooms_from_sms_to_instructions(qtbot, studio, show, settle, click, crowd):
    canvas = show(TimelineView, crowd).canvas
    assert canvas.chart.x_title.startswith("Instruction order")
    area, notes = canvas.chart.area_of(5000), []
    for _ in range(24):
        notes.append(canvas.sketch.note)
        at, none = canvas.pixel_of(area.left + 6.5, area.top + 4.5), Qt.KeyboardModifier.NoModifier
        wheel = QWheelEvent(at, at, QPoint(), QPoint(0, 120), Qt.MouseButton.NoButton, none, Qt.ScrollPhase(0), False)
        QApplication.sendEvent(canvas, wheel)
        settle()
    assert list(dict.fromkeys(notes)) == ["Zoom in for blocks", "Zoom in for warps", ""]
    tip = canvas.hit_at(canvas.pixel_of(area.left + 6.5, area.top + 4.5)).text
    assert "Block 5,000, warp 3" in tip
    assert "31 of 32 lanes" in tip
    click(canvas, area.left + 6.5, area.top + 4.5)
    assert selected_text(studio) == "add.u32 %r4, %r3, 1"
    left = canvas.shown.left
    qtbot.keyClick(canvas, Qt.Key.Key_D)
    assert canvas.shown.left > left
    qtbot.keyClick(canvas, Qt.Key.Key_Home)
    assert canvas.shown == canvas.chart.extent


def test_a_range_on_the_ruler_has_statistics(qtbot, studio, show, settle):
    canvas, inspector = show(TimelineView, launch(HALVES, grid=3, block=64)).canvas, show(Inspector)
    start, end = (QPoint(round(canvas.pixel_of(x, 0).x()), 24) for x in (1.2, 3.8))
    qtbot.mousePress(canvas, LEFT, pos=start)
    qtbot.mouseMove(canvas, end)
    qtbot.mouseRelease(canvas, LEFT, pos=end)
    settle()
    assert studio.selection.time_range == (1, 4)
    facts = inspector.facts()["Time range"]
    assert (facts["Blocks"], facts["Issued"]) == ("3 on 3 SMs", "18 warp instructions")


def test_the_timing_model_gives_an_axis_in_cycles_with_stalls(qtbot, studio, show, settle, click):
    view = show(TimelineView, launch(STRIDED + "st.global.u32 [%rd1], %r4;"))
    qtbot.mouseClick(view.estimate, LEFT)
    settle()
    canvas = view.canvas
    assert canvas.chart.x_title.startswith("Estimated cycles")
    assert canvas.chart.header_titles == ("Utilisation", "Active lanes", "Memory rate", "Stalls")
    area = canvas.chart.area_of(0)
    hits = [canvas.hit_at(canvas.pixel_of(x, 1.5)) for x in np.linspace(area.left, area.right, 40)[1:-1]]
    stall = next(hit for hit in hits if "global memory) before" in hit.text.lower())
    click(canvas, (stall.area.left + stall.area.right) / 2, 1.5)
    assert selected_text(studio) == "st.global.u32 [%rd1], %r4"


def test_a_click_on_the_strip_selects_a_launch(studio, show, click):
    trace = Trace([launch(""), launch(HALVES, grid=2)], [Copy("host to device", 0, 0, 4096, 1)])
    view = show(TimelineView, trace)
    edges = view.launches.chart.edges
    assert view.launches.hit_at(view.launches.pixel_of(edges[1:3].mean(), 0.5)).text == "Host to device\n4,096 bytes"
    click(view.launches, edges[2:].mean(), 0.5)
    assert (studio.selection.launch, view.canvas.chart.explorer.blocks) == (1, 2)


def test_a_known_conflict_lights_the_known_banks(studio, show, click):
    view = show(MemoryView, launch(STRIDED))
    click(view.canvas, 5.5, 1.002)
    assert selected_text(studio) == "st.shared.u32 [%r3], %r1"
    image, banks = view.diagram.grab().toImage(), view.diagram.targets()
    corners = [image.pixel(bank.box.topLeft().toPoint()) for bank in banks]
    assert [bank for bank in range(32) if corners[bank] == colors.rgb(studio.palette.error)] == [0, 8, 16, 24]
    assert (banks[8].caption, banks[8].lanes) == ("×8", list(range(1, 32, 4)))


def test_the_worst_access_is_shown_in_its_sectors(qtbot, show, settle):
    view, inspector = show(MemoryView, launch(STRIDED)), show(Inspector)
    qtbot.mouseClick(view.worst, LEFT)
    settle()
    assert [target.fill for target in view.diagram.targets()] == [4 / 32, 0, 0, 0] * 32
    assert inspector.facts()["Memory"]["Cost"] == "32 sectors where 4 would do: lanes are 128 bytes apart"


def test_a_buffer_in_two_dimensions_leads_to_the_lane_that_touched_an_element(studio, show, settle, click):
    view = show(MemoryView, launch(STRIDED))
    view.arrangement.setCurrentIndex(memory.BUFFER)
    view.row_width.setValue(64)
    settle()
    assert view.canvas.hit_at(view.canvas.pixel_of(31.5, 3.5)).text.endswith("Untouched")
    click(view.canvas, 32.5, 3.5)
    assert studio.selection.lane == 7


def test_the_table_filters_and_selects(qtbot, studio, show, settle):
    view = show(MemoryView, launch(STRIDED, grid=500))
    view.arrangement.setCurrentIndex(memory.TABLE)
    settle()
    assert len(view.table.listing) == 1000
    view.kinds[0].setChecked(False)
    settle()
    qtbot.keyClick(view.table.table, Qt.Key.Key_End)
    settle()
    assert (len(view.table.listing), studio.selection.warp) == (500, 499)
    assert view.table.lines[-1][1][6:8] == ["shared store 4 B", "8 wavefronts (1)"]
    view.scope.setCurrentText("Selected warp")
    settle()
    assert len(view.table.listing) == 1


def test_debug_from_here_asks_for_the_event_under_the_pointer(qtbot, studio, show):
    canvas = show(DivergenceView, launch(HALVES, block=64)).canvas
    at = canvas.pixel_of(4.5, 1.5).toPoint()
    QApplication.sendEvent(canvas, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, at, canvas.mapToGlobal(at)))
    menu = canvas.findChild(QMenu)
    with qtbot.waitSignal(studio.debug_requested) as asked:
        next(action for action in menu.actions() if action.text() == "Debug from here").trigger()
    menu.close()
    assert (asked.args[0].warp, asked.args[0].instruction) == (1, 4)


def test_a_selection_from_another_view_is_brought_into_sight(studio, show, settle, crowd):
    canvas = show(DivergenceView, crowd).canvas
    canvas.zoom(1, 1000, QPointF(300, 100))
    studio.select(warp=60_000)
    settle()
    assert canvas.shown.top < 60_000 < canvas.shown.bottom


def test_empty_states_say_what_is_missing(studio, show, settle):
    view = show(MemoryView)
    titles = [view.empty.title.text()]
    for trace in (launch("", record=False).trace, Trace([launch("")], lacks=("source lines",))):
        studio.show_trace(trace)
        settle()
        titles.append(view.empty.title.text())
    assert titles == ["No trace yet", "This launch has no recorded events", "This launch made no memory accesses"]
    assert view.lacks.text() == "This trace lacks source lines."


def test_the_comparison_leads_to_the_first_difference(qtbot, studio, show, settle):
    view = show(ComparisonView, launch(HALVES.replace("10", "12")))
    assert view.empty.title.text() == "No baseline yet"
    studio.set_baseline(launch(HALVES).trace)
    settle()
    assert [view.metrics.text(0, column) for column in range(3)] == ["Thread instructions", "246", "244"]
    qtbot.mouseClick(view.go, LEFT)
    assert selected_text(studio) == "setp.lt.u32 %p1, %r1, 12"


@pytest.mark.parametrize("view", VIEWS)
def test_pictures(qapp, tmp_path, view):
    trace = launch(HALVES + STRIDED, grid=2).trace
    export_view(trace, view, tmp_path / "v.png", "png", size=(800, 400), dark=True)
    image = pixels(QImage(str(tmp_path / "v.png")))
    assert image.shape == (400, 800)
    assert len(np.unique(image[100:350, 200:])) > 2
    export_view(trace, view, tmp_path / "v.svg", "svg")
    texts = [each.text for each in ElementTree.parse(tmp_path / "v.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert any(text.startswith("Instruction order") for text in texts)
    with pytest.raises(Error, match="no launch 3"):
        export_view(trace, view, tmp_path / "v.png", "png", launch=3)


def test_the_command_line_draws_without_a_display(tmp_path):
    launch(HALVES).save(tmp_path / "k.tstrace")
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and not name.startswith("QT_")}
    words = ["export", "k.tstrace", "--to", "png", "--view", "divergence", "-o", "k.png"]
    subprocess.run([sys.executable, "-m", "tracestudio", *words], cwd=tmp_path, env=bare, check=True)
    assert QImage(str(tmp_path / "k.png")).size().toTuple() == (1600, 900)


def test_the_warps_of_a_long_block_are_drawn_from_the_summary(studio, show, settle, monkeypatch):
    monkeypatch.setattr(TimeAxis, "most_instructions", 1)
    canvas = show(TimelineView, launch(HALVES, grid=2, block=64)).canvas
    calm, heat = colors.lane_colors(studio.palette)[[1, colors.level_of(10)]]
    assert [color_at(canvas, 5.5, row + 0.5) for row in (1, 2, 4, 5)] == [heat, calm, heat, calm]
