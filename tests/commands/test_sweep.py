import csv
import sys
from pathlib import Path

import pytest

import tracestudio
from tracestudio.api.examples import find_example
from tracestudio.plugins import registry

SWEEP = "sweep vector_add -g none -o out --vary n=256..1024*2 --vary device=h100,v100"
WARPS = [(n, device, str(int(n) // 32)) for n in ("256", "512", "1024") for device in ("h100", "v100")]


def table(*columns):
    with Path("out/results.csv").open(newline="") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def test_local_processes(command):
    command(f"{SWEEP} -j 2")
    assert table("n", "device", "warps") == WARPS
    for n, device, trace in table("n", "device", "trace"):
        (launch,) = tracestudio.open(Path("out", trace)).launches
        assert (launch.grid[0], launch.device.name) == (int(n) // 256, device)


def test_a_dask_cluster(command):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1") as local:
        command(f"{SWEEP} --scheduler {local.scheduler_address}")
    assert table("n", "device", "warps") == WARPS


def test_it_resumes_but_never_with_stale_results(command):
    def interrupt(activity, fraction):
        if fraction and fraction >= 0.5:
            raise KeyboardInterrupt

    def sweep(**options):
        return tracestudio.sweep(copy, {"n": [1, 2], "activity.simd_width": [8, 16]}, "out", jobs=1, **options)

    copy = find_example("vector_add").copy_to(Path("mine"))
    with pytest.raises(KeyboardInterrupt):
        sweep(progress=interrupt)
    assert table("n", "activity.simd_width") == [("1", "8"), ("1", "16")]
    assert sweep().resumed == 2
    assert len(table("n")) == 4
    Path("out", table("trace")[0][0]).unlink()
    assert sweep().resumed == 3
    (source := copy.with_suffix(".cu")).write_text(source.read_text().replace("+ b[i]", "- b[i]"))
    assert sweep().resumed == 0


def test_a_failed_point_is_a_row_and_text_stays_text(command):
    printed = command(
        "sweep printf -g none --no-record -j 1 -o out --vary kernel=greet,=1+1 --vary block=2x2", status=1
    )
    assert "1 failed" in printed.err
    (_, first), (kernel, second) = table("kernel", "status")
    assert (first, kernel) == ("ok", "'=1+1") and "has no kernel" in second
    assert [path.read_text().count("\n") for path in Path("out").glob("*.txt")] == [8]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("m=1", "no parameter 'm'"),
        ("n=1..9*1", "never reaches"),
        ("n=1..99999999999", "100,000"),
        ("device=x", "no device"),
    ],
)
def test_mistakes_stop_it_before_it_starts(command, vary, message):
    assert message in command(f"sweep vector_add -o out --vary {vary}", status=1).err
    assert not Path("out").exists()


def test_someone_elses_table_is_kept(command):
    Path("results.csv").write_text("mine")
    command("sweep vector_add -o . --vary n=1", status=1)
    assert Path("results.csv").read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="whole programs need Linux")
def test_a_changed_input_or_plugin_runs_again_but_a_changed_output_does_not(command):
    def resumed():
        return command("sweep ./app -o out -j 1 -g mine --vary n=1,2 -- in.txt out.txt '${n}'").err

    Path("app").write_text('#!/bin/sh\ncat "$1" >> "$2"\n')
    Path("app").chmod(0o755)
    for name in ("in.txt", "out.txt"):
        Path(name).write_text("1")
    command("plugins new mine")
    command("plugins install -e mine/tracestudio_mine.py")
    try:
        assert "0 resumed" in resumed()
        assert "2 resumed" in resumed()
        Path("in.txt").write_text("22")
        assert "0 resumed" in resumed()
        with Path("mine/tracestudio_mine.py").open("a") as file:
            file.write("EDITED = True\n")
        registry.reload()
        assert "0 resumed" in resumed()
    finally:
        command("plugins remove tracestudio_mine")
