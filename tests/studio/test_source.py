import shutil

import numpy as np
import pytest
from cases import CORPUS
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent, QTextCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from windows import click, open_file, pick, settle, texts

from tracestudio.gui.source.edits import moved_lines
from tracestudio.gui.source.layout import edge_counts, lay_out


def line_with(pane, text):
    return next(number for number, line in enumerate(pane.text.split("\n"), 1) if text in line)


def row_middle(pane, line):
    pane.reveal(line)
    return next(int(place.center().y()) for block, place in pane.rows_in_sight() if pane.line_of(block) == line)


def click_line(pane, line):
    QTest.mouseClick(pane.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(60, row_middle(pane, line)))


def retype(pane, old, new):
    pane.setTextCursor(pane.document().find(old))
    QTest.keyClicks(pane, new)


def test_the_conflicts_stand_on_the_line_that_reads_a_column(window):
    open_file(window, "transpose_tiled")
    view = window.view("source")
    (conflicts,) = (each for each in view.source.columns if each.label == "Bank conflicts")
    # 256 x 256 elements are 2,048 requests, each of 32 wavefronts where one would do.
    assert conflicts.values == {line_with(view.source, "tile[lane][row]"): 2048 * 31}


def test_a_click_links_source_ptx_and_selection_and_back_undoes_it(window):
    open_file(window, "transpose_tiled")
    view, studio = window.view("source"), window.studio
    barrier = line_with(view.source, "__syncthreads")
    click_line(view.source, barrier)
    (ptx_line,) = view.ptx.chosen
    assert "bar.sync" in view.ptx.block_of(ptx_line).text()
    store = next(each for each in studio.launch.code.instructions if each.text.startswith("st.shared"))
    click_line(view.ptx, store.ptx_line)
    assert view.source.chosen == [line_with(view.source, "tile[row][lane] =")]
    window.commands["go_back"].trigger()
    assert view.source.chosen == [barrier]


def test_a_line_leads_to_its_wasteful_access_in_the_other_views(window):
    open_file(window, "transpose_tiled")
    pane = window.view("source").source
    place = QPoint(60, row_middle(pane, line_with(pane, "tile[lane][row]")))
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, place, pane.mapToGlobal(place))
    QApplication.sendEvent(pane.viewport(), event)
    menu = QApplication.activePopupWidget()
    next(each for each in menu.actions() if each.text() == "Show in Memory").trigger()
    menu.close()
    settle(window)
    assert window.current_tab == "memory"
    assert [each.caption for each in window.view("memory").diagram.targets() if each.wasteful] == ["×32"]
    assert window.view("inspector").facts()["Instruction"]["PTX"].startswith("ld.shared")


def test_heat_selection_and_breakpoints_stay_with_their_lines_through_edits(window):
    open_file(window, "transpose")
    view, studio = window.view("source"), window.studio
    pane, line = view.source, line_with(view.source, "out[x * n + y]")
    pane.reveal(line)
    view.toggle_breakpoint()
    pane.moveCursor(QTextCursor.MoveOperation.Start)
    pane.insertPlainText("// one\n// two\n")
    window.view("overview")
    studio.show_finding(studio.launch.results["advice"].findings[0])
    settle(window)
    (excess,) = (each for each in pane.columns if each.label == "Excess sectors")
    assert list(excess.values) == pane.chosen == list(pane.breakpoints) == [line + 2]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("a b c", [1, 2, 3]),
        ("x a b c", [2, 3, 4]),
        ("a c", [1, 0, 2]),
        ("a B x c", [1, 2, 4]),
        ("x b y z c", [1, 2, 5]),
    ],
)
def test_lines_move_with_edits(new, expected):
    assert moved_lines("a\nb\nc", new.replace(" ", "\n")).tolist() == [0, *expected]


def test_a_debug_build_never_lights_a_line_by_the_other_build_s_numbers(window):
    open_file(window, "reduce_interleaved")
    view, studio = window.view("source"), window.studio
    barrier = line_with(view.source, "__syncthreads")
    click_line(view.source, barrier)
    window.commands["debug"].trigger()
    settle(window)
    assert view.code.ptx != studio.launch.code.ptx
    assert view.source.chosen == []
    studio.show_instruction(next(n for n, each in enumerate(studio.launch.code.instructions) if each.line == barrier))
    assert view.source.chosen == [barrier]
    window.commands["stop"].trigger()
    settle(window)
    assert view.code is studio.launch.code
    assert view.source.chosen == [barrier]


def test_edges_carry_no_more_warps_than_their_ends_allow():
    # A test that all 8 warps pass, and a loop of 10 turns.
    flows = edge_counts({0: 8, 1: 80, 2: 8, 3: 8}, {0: [1, 3], 1: [1, 2], 2: [3], 3: []})
    assert (flows[0, 1], flows[0, 3], flows[1, 2], flows[2, 3]) == (8, 0, 8, 8)


def test_edit_and_run_again_leaves_the_file_alone_until_it_is_saved(window, source):
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    before = source.read_bytes()
    open_file(window, source)
    retype(window.view("source").source, "+ offset", "+ 3")
    window.commands["run"].trigger()
    settle(window)
    buffers = window.studio.outcome.buffers
    assert np.array_equal(buffers["out"], buffers["in"] + 3)
    assert source.read_bytes() == before
    window.commands["save"].trigger()
    assert source.read_bytes() == before.replace(b"+ offset", b"+ 3")


def test_saving_asks_if_another_editor_has_changed_the_file(window, source, user):
    open_file(window, source)
    retype(window.view("source").source, "+ offset", "+ 3")
    source.write_text("// newer")
    user.answer = "Cancel"
    window.commands["save"].trigger()
    assert (source.read_text(), len(user.questions)) == ("// newer", 1)


def test_a_compiler_error_marks_its_line(window, source):
    open_file(window, source)
    view = window.view("source")
    retype(view.source, "+ offset", "+ missing")
    settle(window)
    assert list(view.source.remarks) == [7]
    assert '"missing" is undefined' in texts(window.view("launch"))


def test_a_fault_shows_its_line_and_selects_its_thread(window):
    open_file(window, "out_of_bounds")
    view, selection = window.view("source"), window.studio.selection
    assert view.source.chosen == [line_with(view.source, "in[i + 1]")]
    assert (selection.warp, selection.lane) == divmod(999, 32)
    assert "out-of-bounds" in window.banner.text.text()


def test_a_missing_source_can_be_located(window, user, tmp_path):
    open_file(window, shutil.copy(CORPUS / "compilers" / "triton_add.ptx", tmp_path))
    view = window.view("source")
    assert "was not found" in texts(view)
    user.path = CORPUS / "compilers" / "triton_add.py"
    click(view, "Locate source…")
    assert "triton.jit" in view.source.text


def test_the_margin_sets_a_breakpoint(window, source):
    open_file(window, source)
    pane = window.view("source").source
    for expected in ({7}, set()):
        place = QPoint(10, row_middle(pane, 7) + pane.margin.header)
        QTest.mouseClick(pane.margin, Qt.MouseButton.LeftButton, pos=place)
        settle(window)
        assert pane.breakpoints == expected


def test_the_graph_has_each_basic_block_and_a_click_selects_one(window):
    open_file(window, "reduce_interleaved")
    view, code = window.view("source"), window.studio.launch.code
    pick(view, "Beside the source", "With flow graph")
    assert set(view.graph.boxes) == set(code.blocks)
    place = view.graph.mapFromScene(view.graph.boxes[1].boundingRect().center())
    QTest.mouseClick(view.graph.viewport(), Qt.MouseButton.LeftButton, pos=place)
    assert code.blocks[window.studio.selection.instruction] == 1
    pick(view, "Beside the source", "With PTX")


def test_layout_keeps_nodes_and_edges_apart():
    # A loop around an if and else, a way out of its middle, and a block that loops on itself.
    layout = lay_out({0: [1], 1: [2, 3], 2: [4, 5], 3: [4], 4: [1, 5], 5: [5]}, 0, width=100)
    assert {node: layer for node, (_, layer) in layout.places.items()} == {0: 0, 1: 1, 2: 2, 3: 2, 4: 3, 5: 4}
    assert abs(layout.places[2][0] - layout.places[3][0]) >= 100
    for x, layer in (point for route in layout.routes.values() for point in route):
        assert all(abs(x - centre) > 50 for centre, own in layout.places.values() if own == layer)


def test_opening_another_file_ends_the_debugging(window, source):
    open_file(window, source)
    window.commands["debug"].trigger()
    settle(window)
    assert window.view("source").source.executing
    open_file(window, "printf")
    assert window.view("source").code is window.studio.launch.code
