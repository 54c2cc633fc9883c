import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import CORPUS

import tracestudio
from tracestudio.api.examples import FOLDER, NAMES
from tracestudio.cuda.toolkit import find_nvcc

ADD = f"run '{FOLDER / 'vector_add.cu'}'"


def test_standard_output_is_the_kernels_alone(command):
    printed = command("run printf")
    assert [line.split()[0] for line in printed.out.splitlines()].count("Odd") == 4
    assert len(printed.out.splitlines()) == 8
    assert "greet" in printed.err
    assert command("run printf -q") == (printed.out, "")


def test_a_kernel_from_options_and_then_from_its_launch_file(command):
    np.save("my b.npy", np.full(40, 0.5, np.float32))
    arguments = "--arg 'float[40]=range' --arg 'my b.npy' --arg '[40]' --arg 39"
    command(f"{ADD} --grid 2 --block 32,1 {arguments} -q --save-launch add.toml --save-buffers first")
    command("run add.toml -q --save-buffers second")
    for folder in ("first", "second"):
        assert np.load(f"{folder}/sum.npy").tolist() == [*np.arange(39) + 0.5, 0]


def test_generators_devices_and_parameters_reach_the_trace(command):
    command(
        "run transpose -p n=64 -g memory --set activity.simd_width=8 --device A100 --set device.sm_count=3 -o t.tstrace"
    )
    (launch,) = tracestudio.open("t.tstrace").launches
    assert (launch.grid, launch.device.name, launch.device.sm_count) == ((2, 2, 1), "a100", 3)
    assert set(launch.results) == {"memory", "activity"}
    assert launch.results["activity"].options["simd_width"] == 8


def test_macsim(command):
    command("run bfs -p n=64 --macsim out")
    assert Path("out/kernel_config.txt").exists()
    assert "--overwrite" in command("run printf --macsim out", status=1).err
    command("run out_of_bounds --macsim stopped", status=1)
    assert [path.name for path in Path("stopped").iterdir()] == ["stopped.tstrace"]


def test_ocelots_configuration(command):
    Path("configure.ocelot").write_text('{trace: {branch: True, x86Trace: true, TRACE_PATH: "traces"}, other: 1}')
    assert "no effect: other" in command("run printf --config configure.ocelot -o t.tstrace").err
    assert list(tracestudio.open("t.tstrace").launches[0].results) == ["activity"]
    assert Path("traces/kernel_config.txt").exists()


def test_a_fault_fails_and_keeps_the_trace(command):
    assert "out_of_bounds.cu:5" in command("run out_of_bounds -q -o t.tstrace", status=1).err
    assert not tracestudio.open("t.tstrace").complete
    assert "out_of_bounds.cu:5" in command("run out_of_bounds -q --keep-going").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run absent.cu", "there is no file or example absent.cu"),
        ("run transpose --kernel other", "it has transpose_naive, transpose_tiled<0>"),
        ("run transpose --block 2048", "2,048 threads"),
        ("run transpose --block 0", "at least 1"),
        ("run transpose -g absent", "no generator 'absent'"),
        ("run transpose --set activity.absent=1", "no option 'absent'"),
        ("run transpose --device absent", "no device 'absent'"),
        ("run transpose -p m=1", "no parameter 'm'"),
        ("run transpose --no-record --macsim out", "needs the events"),
        ("run transpose -- 1", "for whole programs"),
        ("run bfs --grid 2", "only where there is one launch"),
        (f"{ADD} --arg null", "takes 4 arguments, not 1"),
        (f"{ADD} --arg nul", "'nul' is not a value"),
        ("run printf --var absent=1", "no variable 'absent'"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(command, line, message):
    assert message in command(line.replace("run ", "run -o t.tstrace ", 1), status=1).err
    assert not list(Path().iterdir())


def test_another_kind_of_file_is_not_replaced(command):
    Path("app").write_text("mine")
    command("run printf -o app", status=1)
    assert Path("app").read_text() == "mine"


@pytest.mark.skipif(not (find_nvcc() and shutil.which("g++")), reason="needs nvcc and g++")
def test_a_whole_program(command):
    source = CORPUS / "programs" / "hello_sync.cu"
    assert command(f"run '{source}' -g none -o t.tstrace").out == source.with_suffix(".stdout").read_text()
    assert len(tracestudio.open("t.tstrace").launches) == 2


def test_examples_are_listed_and_copied(command):
    assert [line.split()[0] for line in command("examples").out.splitlines()] == list(NAMES)
    command("examples printf --copy mine")
    Path("mine/printf.cu").write_text(Path("mine/printf.cu").read_text().replace("Hello", "Howdy"))
    assert "exists already" in command("examples printf --copy mine", status=1).err
    assert "Howdy" in command("run mine/printf.toml -q").out


def test_devices_are_saved_printed_and_removed(command):
    command("devices v100 --set sm_count=2 --save Small")
    assert "small" in command("devices").out
    Path("mine.toml").write_text(command("devices small").out)
    Path("short.toml").write_text('preset = "v100"\nsm_count = 2')
    for device in ("small", "mine.toml", "short.toml"):
        command(f"run printf -g none --device {device} -o t.tstrace")
        found = tracestudio.open("t.tstrace").launches[0].device
        assert (found.sm_count, found.compute_major) == (2, 7)
    assert "is a preset" in command("devices v100 --save h100", status=1).err
    command("devices v100 --save ../outside", status=1)
    command("devices small --remove")
    assert "small" not in command("devices").out


@pytest.mark.skipif(sys.platform != "linux", reason="whole programs need Linux")
@pytest.mark.parametrize(("script", "status"), [("exit 3", 3), ("kill $PPID; sleep 60", 130)])
def test_a_program_that_fails_or_is_terminated_before_any_launch_leaves_the_earlier_trace(command, script, status):
    Path("app").write_text(f"#!/bin/sh\n{script}\n")
    Path("app").chmod(0o755)
    Path("app.tstrace").write_text("earlier")
    command("run ./app -o app.tstrace", status)
    assert [path.read_text() for path in Path().glob("*.tstrace")] == ["earlier"]


def test_nvccs_options_can_be_typed_as_they_are(command):
    Path("k.cu").write_text('__global__ void k() { printf("%d %d", __CUDA_ARCH__, (int)(__cplusplus / 100)); }')
    assert command("run -O3 k.cu -arch sm_80 -std=c++20 -lm -Xptxas -v -g memory").out == "800 2020"
    assert command("run k.cu --nvcc-options '-arch=sm_75' --std c++17").out == "750 2017"


def test_numpys_default_type_is_not_taken_for_floats(command):
    Path("k.cu").write_text('__global__ void k(const float *x) { printf("%g", x[1]); }')
    np.save("x.npy", np.array([1.0, 2.5]))
    assert "holds float64" in command("run k.cu --arg x.npy", status=1).err
    assert command("run k.cu --arg float32[]=x.npy").out == "2.5"
