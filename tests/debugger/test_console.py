"""Each transcript is named after its target. Typing its commands must print the rest of it."""

import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from debugging import KERNELS, Prompt, portable, target

import tracestudio
from tracestudio.api.jobs import run_job
from tracestudio.cuda.toolkit import find_nvcc
from tracestudio.debugger import tracepoints
from tracestudio.debugger.breakpoints import Breakpoint, Spot
from tracestudio.io.launch_file import Compiler, KernelLaunch, LaunchFile, Program
from tracestudio.io.launch_values import parse_value

TRANSCRIPTS = sorted(Path(__file__).parent.glob("transcripts/*.txt"))
needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="needs nvcc")


def check_transcript(name, expected):
    prompt = Prompt(target(name))
    lines = [line.removeprefix("(tracestudio)").strip() for line in expected.splitlines() if line.startswith("(trace")]
    assert portable(prompt.transcript(lines)) == portable(expected)
    prompt.session.kill()


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_transcript(path):
    check_transcript(path.name.partition(".")[0], path.read_text())


def test_an_assignment_reaches_the_results_and_going_back_undoes_it():
    prompt = Prompt(target("reverse"))
    prompt("break 22 if t == 40", "run", "set var staged[23] = 777", "next")
    assert prompt.value("data[40]") == "777"
    prompt("reverse-next", "reverse-next")
    assert prompt.value("staged[23]") == "23"
    prompt("continue", "set var t = 41", "delete", "continue")
    assert prompt.session.outcome.buffers["data"][39:42].tolist() == [24, 40, 22]


def test_mending_a_variable_at_a_fault_lets_the_kernel_go_on():
    prompt = Prompt(target("smooth"))
    prompt("run", "reverse-next", "set var i = 198")
    assert prompt("continue") == "[Program exited normally]\n"


def test_looking_at_other_threads_changes_no_result():
    prompt = Prompt(target("tour"))
    prompt("break 30", "run", "cuda block 1 thread 40", "next", "next", "cuda block 0 thread 33", "delete", "continue")
    plain = run_job(target("tour"), output=lambda text: None)
    assert np.array_equal(prompt.session.outcome.buffers["out"], plain.buffers["out"])


def test_each_warp_stops_once_at_a_breakpoint():
    prompt, threads = Prompt(target("tour")), []
    prompt("break 30", "run")
    while prompt.session.is_running:
        threads.append(prompt.value("i"))
        prompt("continue")
    assert threads == ["0", "32", "64", "96"]


def test_interrupt_stops_an_endless_kernel(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(int *p) {\n  for (;;)\n    ++*p;\n}\n")
    prompt = Prompt(LaunchFile(tmp_path / "k.cu", [KernelLaunch(arguments=[parse_value("int32[1]")])]))
    prompt("start")

    def interrupt_once_it_runs(timeline=prompt.session.stopped.timeline):
        while timeline.position < 1000:
            time.sleep(0.01)
        prompt.session.interrupt()

    threading.Thread(target=interrupt_once_it_runs, daemon=True).start()
    assert "Interrupted." in prompt("continue")
    count = int(prompt("watch *p", "continue") and prompt.value("*p"))
    prompt("reverse-continue", "reverse-continue")
    assert int(prompt.value("*p")) == count - 2 > 0
    prompt("kill")


def test_an_optimized_build_has_lines_inlined_frames_and_shared_arrays():
    prompt = Prompt(target("tour"), debug_build=False)
    prompt("break gcd", "run")
    assert [line.split()[1][:4] for line in prompt("bt").splitlines()] == ["gcd", "tour"]
    assert "need a build with -G" in prompt("print i")
    prompt("delete", "break 38", "continue")
    assert prompt.value("tile[0][0]@4") == "{9, 22, 9, 34}"
    prompt("kill")


def test_completion():
    prompt = Prompt(target("tour"))
    complete = prompt.console.completions
    assert complete("reverse-c") == ("reverse-c", ["reverse-continue"])
    assert complete("info cuda th")[1] == ["threads"]
    assert complete("break tw")[1] == ["twice"]
    prompt("break 30", "run")
    assert complete("print 1 + ph")[1] == ["phase"]
    assert complete("print p.c")[1] == ["p.cell", "p.charge"]
    prompt("kill")


def test_tracepoints_log_into_an_ordinary_trace():
    job = target("tour")
    job.compiler.debug = True
    plain = run_job(job).trace.launches[0]
    with tracepoints.logging([Breakpoint(spot=Spot(line=30), condition="i % 50 == 1", logged=("sum + i", "out[i]"))]):
        run = run_job(job).trace.launches[0]
    logged = [(row.message, run.locate(row.warp, row.lane), row.value) for row in run.printed if row.type]
    assert [(place, value) for text, place, value in logged if text == "sum + i"] == [
        (((0, 0, 0), (1, 0, 0)), 13),
        (((0, 0, 0), (51, 0, 0)), 63),
        (((1, 0, 0), (37, 0, 0)), 113),
    ]
    assert "Cannot access memory" in logged[-1][2]
    assert (run.metrics, run.stdout) == (plain.metrics, plain.stdout)


def test_the_command_takes_its_input_from_a_pipe():
    words = [KERNELS / "bugs.cu", "--kernel", "reverse", "--block", "64", "--arg", "int32[64]=range", "--batch"]
    script = "\ufeffbreak 22 if t == 5\r\n\r\n# a comment\r\nrun\r\nprint staged[t] * 2\r\nnonsense\r\n"
    ended = subprocess.run(
        [sys.executable, "-m", "tracestudio", "debug", *words], input=script.encode(), capture_output=True
    )
    assert (ended.returncode, ended.stdout.splitlines()[-1]) == (1, b"$1 = 10")
    assert b"nonsense" in ended.stderr


@needs_nvcc
def test_a_whole_program():
    prompt = Prompt(LaunchFile(KERNELS / "program.cu", program=Program()))
    assert "pending" in prompt("break program.cu:7 if round == 1 && threadIdx.x == 2")
    assert "before" in prompt("run") and prompt.value("staged[2]") == "2"
    assert "kernel 1" in prompt("cuda kernel")
    assert "Old value = 2\nNew value = 4" in prompt("delete", "watch sums[2]", "continue")
    assert "kernel 2" in prompt("continue")
    assert prompt("set var sums[2] = 50", "delete", "continue").endswith("sum 50\n[Program exited with code 3]\n")
    assert "Launch of CUDA Kernel 0" in prompt("set cuda break_on_launch application", "run")
    assert prompt("kill") == "[Program killed]\n"


VALUES = [-6, 4_000_000_000, -5_000_000_000, 2**64 - 1, 0.0, 1e100, 4]


@needs_nvcc
def test_gpu_trace_prints_and_stores_values():
    printed, source = [], KERNELS / "traced_program.cu"
    job = LaunchFile(source, program=Program(), compiler=Compiler(defines=["__ENABLE_TRACE__"]))
    run = run_job(job, output=printed.append).trace.launches[0]
    assert "".join(printed).splitlines()[1:12] == [
        "GPU Trace: collected trace data:",
        "",
        "== Thread 0: 7 trace packets ================================",
        "    [test   ][int            ][int: -6]",
        "    [test   ][unsigned       ][unsigned int: 4000000000]",
        "    [test   ][long           ][long int: -5000000000]",
        "    [test   ][unsigned long  ][unsigned long int: 18446744073709551615]",
        "    [test   ][float          ][float: 0]",
        "    [test   ][double         ][double: 1e+100]",
        "    [sums   ][a + 2 * x      ][int: 4]",
        "",
    ]
    assert [row.value for row in run.printed if row.lane == 0] == VALUES
    assert [run.code.instructions[row.instruction].line for row in run.printed if row.lane == 2] == list(range(6, 13))


@pytest.mark.parametrize("enabled", [True, False])
def test_gpu_trace_in_a_bare_kernel_and_its_saved_trace(tmp_path, enabled):
    text = (KERNELS / "traced_program.cu").read_text().partition("int main")[0]
    (tmp_path / "k.cu").write_text(text)
    module = tracestudio.load(tmp_path / "k.cu", defines=["__ENABLE_TRACE__"] * enabled)
    module.launch("probe", 1, 3, [4]).save(tmp_path / "k.tstrace")
    run = tracestudio.open(tmp_path / "k.tstrace").launches[0]
    assert [row.value for row in run.printed if row.lane == 0] == VALUES * enabled
    assert run.stdout == ""


def test_the_manuals_sessions_are_real():
    manual = (Path(__file__).parents[2] / "docs" / "debugging.md").read_text()
    sessions = dict(re.findall(r"```console (\w+)\n(.*?)```", manual, re.DOTALL))
    assert list(sessions) == ["smooth", "reverse"]
    for name, expected in sessions.items():
        check_transcript(name, expected)


@needs_nvcc
def test_texels():
    prompt = Prompt(LaunchFile(KERNELS / "texture.cu", program=Program()))
    prompt("break fetch", "run")
    assert prompt.value("((@texture float *) table)[3]") == "3.5"
    assert "texture" in prompt("print *(@texture float *) 5")
    prompt("kill")


def test_ptx_without_line_information(tmp_path):
    (tmp_path / "k.ptx").write_text(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() {\n.reg .b32 %r<3>;\n.reg .pred %p;\n"
        "mov.u32 %r1, %tid.x;\nmul.lo.u32 %r2, %r1, 3;\nsetp.gt.u32 %p, %r2, 9;\nret;\n}\n"
    )
    prompt = Prompt(LaunchFile(tmp_path / "k.ptx", [KernelLaunch(block=(8, 1, 1))]))
    assert "at k.ptx:9" in prompt("break k.ptx:9 if $r2 == 15", "run")
    assert prompt("set var $r2 = 2", "next") == "10\tret;\n"
    assert [prompt.value("$p"), prompt("cuda lane 4") and prompt.value("%p")] == ["false", "true"]
    assert "thread (4,0,0) at k.ptx:8" in prompt("who-wrote $r2")
    prompt("kill")


@pytest.mark.parametrize("heavy_blocks", [0, 40])
@pytest.mark.parametrize(
    ("condition", "blocks"), [("blockIdx.x % 700 == 699", [699, 1399, 2099]), ("blockIdx.x == 45", [45])]
)
def test_no_far_block_is_missed_however_the_pace_changes(tmp_path, heavy_blocks, condition, blocks):
    (tmp_path / "k.cu").write_text(
        "__global__ void k(int *p, int heavy) {\n  for (int j = 0; j < (blockIdx.x < heavy ? 999 : 9); j++) ++*p;\n"
        "  p[1] = blockIdx.x;\n}\n"
    )
    arguments = [parse_value("int32[2]"), parse_value(str(heavy_blocks))]
    prompt, seen = Prompt(LaunchFile(tmp_path / "k.cu", [KernelLaunch("k", (2500, 1, 1), arguments=arguments)])), []
    prompt(f"break 3 if threadIdx.x == 0 && {condition}", "run")
    while prompt.session.is_running:
        seen.append((int(prompt.value("blockIdx.x")), int(prompt.value("*p"))))
        prompt("continue")
    assert seen == [(block, 9 * (block + 1) + 990 * heavy_blocks) for block in blocks]


def test_a_kernels_name_stops_once_a_launch_and_an_atomic_has_its_callers_line(tmp_path):
    (source := tmp_path / "k.cu").write_text("__global__ void k(int *p) {\n    atomicAdd(p, 1);\n}\n")
    launch = KernelLaunch("k", (2, 1, 1), (64, 1, 1), 0, [parse_value("int32[1]")], repeat=2)
    prompt = Prompt(LaunchFile(source, [launch]))
    prompt("break k", "run", "continue")
    assert prompt.value("**(@global int * const @parameter *) 0") == "128"
    assert "Written at k.cu:2" in prompt("watch *p", "continue")
    assert "at k.cu:2," in prompt("who-wrote *p")
