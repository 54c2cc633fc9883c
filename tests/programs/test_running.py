"""How a program's run ends, and what its trace holds."""

import gc
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tracestudio
from tracestudio.api.jobs import run_job
from tracestudio.api.programs import Program, ProgramOptions, run_program
from tracestudio.errors import Cancelled, Error, KernelError
from tracestudio.io.launch_file import read_launch_file


def command(*words, **settings):
    return subprocess.run([sys.executable, "-m", "tracestudio", *words], capture_output=True, text=True, **settings)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except FileNotFoundError, ProcessLookupError:
        return False


def have_ended(pids):
    deadline = time.monotonic() + 10
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not any(map(is_alive, pids))


def test_a_fault_stops_the_program_and_keeps_the_trace(scenes, run):
    outcome, printed = run(scenes, arguments=["overrun"])
    assert printed == "started\n"
    assert outcome.status == 1 and isinstance(outcome.error, KernelError) and "--keep-going" in str(outcome.error)
    assert (outcome.error.finding.kind, outcome.error.finding.block) == ("out-of-bounds", (4, 0, 0))
    assert [launch.complete for launch in outcome.trace.launches] == [True, False]
    assert not outcome.trace.complete


def test_keep_going_reports_the_fault_even_in_a_launch_that_is_filtered_out(scenes, run):
    outcome, printed = run(scenes, arguments=["overrun"], keep_going=True, options={"launches": "0"})
    assert (outcome.status, printed) == (0, "started\nfirst 2\n")
    assert outcome.trace.launches[1].findings[0].kind == "out-of-bounds"


def test_a_failed_assert_fails_the_run_unless_the_program_looks_it_up(scenes, run):
    outcome, printed = run(scenes, arguments=["assert"])
    assert (outcome.status, printed) == (0, "started\ncudaErrorAssert\n")
    assert "value == 1" in outcome.notes[0]
    outcome, printed = run(scenes, arguments=["ignored-assert"])
    assert (outcome.status, outcome.error.finding.kind, printed) == (1, "assert", "started\nfirst -1\n")


def test_a_missing_call_is_named_and_fails(scenes, run):
    outcome, printed = run(scenes, arguments=["missing"])
    assert "cudaErrorNotSupported" in printed
    assert outcome.status == 1 and "cudaIpcGetMemHandle is not supported" in str(outcome.error)


def test_a_crash_loses_no_kernel_output(scenes, run):
    outcome, printed = run(scenes, arguments=["crash"])
    assert (outcome.status, printed) == (139, "started\nfrom the kernel\n")
    assert "Segmentation fault" in str(outcome.error)


def test_a_cancel_leaves_no_process_or_descriptor(scenes):
    printed = []

    def cancel_once_it_has_forked(activity, fraction):
        if "".join(printed).count("\n") == 2:
            raise Cancelled

    before = set(os.listdir("/proc/self/fd"))  # noqa: PTH208
    outcome = run_program(Program([scenes], ["endless"]), output=printed.append, progress=cancel_once_it_has_forked)
    assert outcome.cancelled and outcome.status == 130 and len(outcome.trace.launches) == 1
    pids = "".join(printed).split()[1:]
    assert len(pids) == 2 and have_ended(pids)
    del outcome
    gc.collect()
    assert set(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_the_programs_processes_end_when_the_server_is_killed(scenes):
    script = "import sys, pathlib, tracestudio.api.programs as p; p.run_program(p.Program([pathlib.Path(sys.argv[1])], "
    script += "['endless']), output=lambda text: print(text, end='', flush=True))"
    with subprocess.Popen([sys.executable, "-c", script, scenes], stdout=subprocess.PIPE, text=True) as server:
        server.stdout.readline()
        pids = server.stdout.readline().split()
        server.kill()
    assert len(pids) == 2 and have_ended(pids)


def test_leaks_are_findings_of_checks(scenes, run):
    def leaks(scene):
        results = run(scenes, arguments=[scene], generators=["checks"])[0].trace.results
        return [each.message for result in results.values() for each in result.findings if each.kind == "leak"]

    assert ["512 bytes" in message for message in leaks("leak")] == [True]
    assert leaks("tidy") == []


@pytest.mark.parametrize("scene", ["graph-frees", "host-frees", "none-frees", "graph-nodes"])
def test_a_graph_allocates_anew_in_each_launch(scene, scenes, run):
    outcome, printed = run(scenes, arguments=[scene], generators=["checks"])
    assert printed.splitlines()[1:] == ["cudaSuccess", "first 4"]
    found = [each.kind for result in outcome.trace.results.values() for each in result.findings]
    assert found == ["leak"] * (scene == "none-frees")


def test_arguments_folder_and_environment_reach_the_program(scenes, run, tmp_path):
    _, printed = run(scenes, arguments=["surroundings", "a $b"], folder=tmp_path, environment={"SHADE": "blue"})
    assert printed.splitlines()[1] == f"a $b blue {tmp_path.resolve()}"


def test_a_wrapper_script_runs_without_a_compiler(scenes, run, tmp_path, monkeypatch):
    script = tmp_path / "twice"
    script.write_text(f"#!/bin/sh\nexport LD_LIBRARY_PATH=/nowhere\n'{scenes}' tidy && exec '{scenes}' status\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome, printed = run(script)
    assert (outcome.status, outcome.launch_count, printed) == (42, 2, "started\nfirst 1\nstarted\n")


def test_a_program_that_launches_nothing_is_reported(sources, run):
    assert run(sources.parents[1] / "corpus/programs/device_properties.cu")[0].notes == [
        "the program launched no kernel"
    ]


def test_copies_lie_between_the_launches(scenes, run):
    trace = run(scenes, arguments=["tidy"])[0].trace
    assert [(copy.kind, copy.size, copy.before_launch) for copy in trace.copies] == [
        ("fill", 512, 0),
        ("device to host", 4, 1),
    ]
    assert (
        trace.copies[0].destination == trace.copies[1].source == int.from_bytes(trace.launches[0].parameters, "little")
    )


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, "itititi"),
        ({"kernels": "total"}, "ttt"),
        ({"kernels": "lists::total<100>, none"}, "ttt"),
        ({"kernels": "incr*", "launches": "1-2"}, "ii"),
        ({"launches": "0, 5 -"}, "iti"),
        ({"kernels": "none"}, ""),
    ],
)
def test_filters_change_the_trace_and_not_the_result(options, kept, scenes, run):
    outcome, printed = run(scenes, arguments=["several"], options=options)
    assert printed == f"started\nfirst {100 + (1 + 2 + 3) * 3 * 2 + 1}\n"
    assert "".join("t" if "total" in launch.kernel else "i" for launch in outcome.trace.launches) == kept
    assert any("passed the filters" in note for note in outcome.notes) == (not kept)


def test_a_block_sample_records_fewer_blocks(scenes, run):
    launch = run(scenes, arguments=["tidy"], options={"sample_blocks": 2})[0].trace.launches[0]
    assert {int(warp) for chunk in launch.chunks for warp in chunk.runs["warp"]} == {0, 2}


@pytest.mark.parametrize("text", ["x", "5-2", "1-2-3"])
def test_a_bad_range_is_refused(text):
    with pytest.raises(Error, match="rising ranges"):
        ProgramOptions(launches=text)


def test_a_captured_launch_runs_without_the_program(scenes, run, tmp_path):
    options = {"capture": "total:1", "capture_to": str(tmp_path / "second.toml")}
    assert run(scenes, arguments=["several"], options=options, record=False)[0].status == 0
    outcome = run_job(read_launch_file(tmp_path / "second.toml"))
    assert outcome.error is None
    assert outcome.buffers["device_memory_1"].view(np.int32)[0] == 100 + (1 + 2) * 2 * 2
    with pytest.raises(Error, match="replaces nothing"):
        run(scenes, arguments=["several"], options=options)


def test_a_captured_launch_keeps_its_texture(sources, run, tmp_path):
    options = {"capture": "1", "capture_to": str(tmp_path / "filtered.toml")}
    _, printed = run(sources.parents[1] / "corpus/programs/texture_object.cu", options=options)
    buffers = run_job(read_launch_file(tmp_path / "filtered.toml")).buffers
    (result,) = (each for name, each in buffers.items() if name.startswith("device_memory"))
    assert [f"{value:.2f}" for value in result.view(np.float32)] == printed.split()[18:36]


def test_capturing_a_launch_that_never_comes_fails(scenes, run):
    outcome, _ = run(scenes, arguments=["tidy"], options={"capture": "9"})
    assert outcome.status == 1 and "no launch 9" in str(outcome.error)


def test_the_command_passes_on_output_and_status_and_repeats_its_trace(scenes, tmp_path):
    for name in "ab":
        ended = command("run", scenes, "-o", tmp_path / f"{name}.tstrace", "--", "status")
        assert (ended.returncode, ended.stdout) == (42, "started\n")
    assert (tmp_path / "a.tstrace").read_bytes() == (tmp_path / "b.tstrace").read_bytes()
    trace = tracestudio.open(tmp_path / "a.tstrace")
    assert (len(trace.launches), len(trace.copies)) == (1, 1)


def test_a_program_without_kernels_runs(sources, run, tmp_path):
    (tmp_path / "query.cpp").write_text(
        "#include <cstdio>\n#include <cuda_runtime.h>\n"
        'int main() { int count = 0; cudaGetDeviceCount(&count); printf("%d", count); }'
    )
    outcome, printed = run(tmp_path / "query.cpp")
    assert (outcome.status, printed) == (0, "1")
