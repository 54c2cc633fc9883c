import numpy as np
import pytest
from cases import CORPUS
from PySide6.QtWidgets import QDialog
from windows import click, named, open_file, pick, settle, texts, type_into

import tracestudio
from tracestudio.api import devices
from tracestudio.api.jobs import run_job
from tracestudio.io.launch_file import read_launch_file


@pytest.fixture
def form(window, source):
    open_file(window, source)
    return window.view("launch")


def run(window):
    settle(window)
    window.commands["run"].trigger()
    settle(window)
    assert not window.banner.isVisible(), window.banner.text.text()
    return window.studio.outcome.buffers


def test_a_new_source_gets_a_row_for_each_parameter_and_runs_as_it_is(window, form):
    assert {"in", "float const*", "out", "factor", "n"} <= set(texts(form).splitlines())
    assert not window.isWindowModified()
    buffers = run(window)
    assert buffers["in"].any()
    assert np.array_equal(buffers["out"], buffers["in"])


def test_the_fields_reach_the_kernel_and_the_saved_file(window, form, user, tmp_path):
    type_into(form, "Grid", "2")
    type_into(form, "Block", "32")
    pick(form, "in contents", "Range")
    type_into(form, "in step", "2")
    type_into(form, "factor value", "0.25")
    type_into(form, "n value", "50")
    click(form, "Variables")
    click(form, "Set…")
    type_into(form, "offset value", "10")
    expected = np.where(np.arange(1024) < 50, np.arange(1024) / 2 + 10, 0)
    assert np.array_equal(run(window)["out"], expected)

    assert window.isWindowModified()
    user.path = tmp_path / "saved"
    window.commands["save"].trigger()
    assert not window.isWindowModified()
    assert np.array_equal(run_job(read_launch_file(tmp_path / "saved.toml")).buffers["out"], expected)
    open_file(window, tmp_path / "saved.toml")
    assert named(form, "factor value").text() == "0.25"


@pytest.mark.parametrize(
    ("field", "text", "complaint"),
    [
        ("Grid", "4, zero", "whole number"),
        ("Block", "64 x 64", "allows 1,024"),
        ("n value", "1.5", "whole numbers"),
        ("out length", "", "needs a length"),
        ("in seed", "-1", "at least 0"),
    ],
)
def test_a_wrong_field_says_so_and_nothing_runs(window, form, field, text, complaint):
    type_into(form, field, text)
    settle(window)
    assert complaint in texts(form)
    window.commands["run"].trigger()
    settle(window)
    assert complaint in window.banner.text.text()
    assert window.studio.trace is None


def test_a_struct_and_a_bound_on_the_block(window, form):
    pick(form, "Kernel name", "width")
    settle(window)
    assert named(form, "Block").text() == "64"
    type_into(form, "range.low value", "5")
    type_into(form, "range.high value", "12")
    assert run(window)["out"][0] == 7


NESTED = """
#include <cuda_fp16.h>
struct Base { char flag; };
struct Settings : Base { float4 colour; const float* weights; double bias[2]; __half gain; struct { short a; } in; };
union Either { int whole; float real; };
__constant__ Settings preset;
__global__ void read(Settings s, Either either, float4* out) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = make_float4(s.colour.z + s.flag, s.weights[3] + s.bias[1],
    __half2float(s.gain) * s.in.a, preset.colour.y + either.whole);
}
"""


def test_the_compiler_names_and_places_the_fields_of_structs(window, tmp_path):
    (tmp_path / "nested.cu").write_text(NESTED)
    open_file(window, tmp_path / "nested.cu")
    form = window.view("launch")
    pick(form, "s.weights contents", "Range")
    pick(form, "s.bias contents", "Constant")
    click(form, "Variables")
    click(form, "Set…")
    fields = {"s.flag": 2, "s.colour.z": 40, "s.bias": 0.5, "s.gain": 1.5, "s.in.a": 6, "preset.colour.y": 100}
    for name, value in fields.items():
        type_into(form, f"{name} value", str(value))
    type_into(form, "either data", "07 00 00 00")
    assert run(window)["out"][-4:].tolist() == [42, 3.5, 9, 107]


def test_a_struct_without_a_source_is_built_field_by_field(window, source, tmp_path):
    (tmp_path / "bare.ptx").write_text(tracestudio.load(source).ptx.text.replace(str(source), "gone.cu"))
    open_file(window, tmp_path / "bare.ptx")
    form = window.view("launch")
    pick(form, "Kernel name", "width")
    settle(window)
    pick(form, "argument 2 kind", "Struct")
    settle(window)
    assert "8 bytes" in texts(form)
    click(form, "Add a field")
    type_into(form, "argument 2.1 value", "5")
    type_into(form, "argument 2.2 value", "12")
    assert run(window)["argument 1"][0] == 7


def test_run_waits_for_the_arguments_of_a_kernel_that_was_just_chosen(window, form):
    pick(form, "Kernel name", "width")
    window.commands["run"].trigger()
    settle(window)
    assert "width" in window.studio.launch.kernel


def test_a_template_is_instantiated_by_typing_its_name(window, form):
    named(form, "Kernel name").setEditText("fill<short, 9>")
    out = run(window)["out"]
    assert (out.dtype, out[0]) == (np.int16, 9)


def test_reqntid_fills_in_the_block(window):
    open_file(window, CORPUS / "compilers" / "triton_add.ptx")
    assert named(window.view("launch"), "Block").text() == "128"


def test_generators_and_their_options(window, form):
    click(form, "Generators")
    click(form, "Instruction mix")
    click(form, "Options of activity")
    run(window)
    assert "mix" not in window.studio.launch.results
    pick(form, "SIMD width", "8")
    run(window)
    assert window.studio.launch.results["activity"].options["simd_width"] == 8


def test_an_edited_device_is_used_and_can_be_saved(window, form):
    click(form, "Edit the device…")
    editor = window.findChild(QDialog)
    type_into(editor, "Compute capability, major", "0")
    assert "at least 1" in texts(editor)
    click(editor, "Use this device")
    assert editor.isVisible()
    type_into(editor, "Compute capability, major", "8")
    type_into(editor, "Preset name", "mine")
    click(editor, "Save as preset")
    type_into(editor, "Product", "Edited")
    click(editor, "Use this device")
    run(window)
    device = window.studio.launch.device
    assert (device.name, device.compute_major, device.product) == ("mine", 8, "Edited")
    assert devices.find_device("mine").product != "Edited"
    devices.remove_device("mine")


def test_each_launch_of_a_file_has_its_own_fields(window):
    open_file(window, "bfs")
    form = window.view("launch")
    pick(form, "Launch", "3:")
    settle(window)
    assert named(form, "level value").text() == "2"
    click(form, "Remove this launch")
    run(window)
    assert len(window.studio.trace.launches) == 7


def test_an_ocelot_configuration_turns_generators_on(window, form, user, tmp_path):
    user.path = tmp_path / "configure.ocelot"
    user.path.write_text("{ trace: { cacheSimulator: { enabled: true } } }")
    window.commands["import_ocelot"].trigger()
    assert "cache" in window.studio.project.job.generators
