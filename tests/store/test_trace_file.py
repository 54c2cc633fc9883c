import dataclasses
import random
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import traces
from cases import cases

import tracestudio
from tracestudio.api.launching import Record
from tracestudio.io.trace_writer import TraceWriter
from tracestudio.trace import store
from tracestudio.trace.launch import Copy, Printed
from tracestudio.trace.store import ChunkStore, TraceFull

ENDLESS = "again: st.global.u32 [%rd1], %r1; add.u32 %r1, %r1, 1; bra again;"


def cancel_after(calls):
    left = iter(range(calls))

    def progress(activity, fraction):
        if fraction is not None and next(left, None) is None:
            raise tracestudio.Cancelled

    return progress


@pytest.mark.parametrize("case", cases("kernels/recursion", "kernels/printf_formats", "kernels/spin_lock"), ids=str)
def test_a_saved_run_reads_like_the_run(case, tmp_path):
    run = case.run(generators=["memory"])[-1]
    run.printed.append(Printed("", 0, 1, 0, 5, "tag", "x", "unsigned long", 2**64 - 1))
    run.save(tmp_path / "ü k.tstrace")
    (opened,) = tracestudio.open(tmp_path / "ü k.tstrace").launches
    assert traces.events(opened) == traces.events(run)
    for name in ("metrics", "printed", "findings", "device", "regions", "parameters", "grid", "block", "complete"):
        assert getattr(opened, name) == getattr(run, name)
    assert dataclasses.astuple(opened.code) == dataclasses.astuple(run.code)
    assert opened.results["memory"].options == run.results["memory"].options


def test_the_file_of_version_1_opens_whole():
    trace = tracestudio.open(Path(__file__).parent / "data" / "version1.tstrace")
    first, second = trace.launches
    assert trace.complete and trace.copies == [Copy("host to device", 4096, 0, 256, 0)]
    assert first.stdout.count("\n") == 4 and first.metrics["global_store_requests"] == 2
    assert second.findings[0].kind == "race" and "__global__" in next(iter(second.code.sources.values()))
    for launch in trace.launches:
        assert sum(int(chunk.runs["length"].sum()) for chunk in launch.chunks) == launch.warp_instructions


def test_a_newer_version_is_refused_by_name(tmp_path):
    traces.launch("").save(path := tmp_path / "k.tstrace")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, 8, 7)
    path.write_bytes(data)
    with pytest.raises(tracestudio.Error, match="format version 7"):
        tracestudio.open(path)


def read_all(path):
    return [(traces.events(each), each.metrics, each.stdout) for each in tracestudio.open(path).launches]


def test_damage_gives_an_error_or_changes_nothing(tmp_path):
    traces.benchmark("reduce", 0.0003, generators=["memory"]).save(path := tmp_path / "k.tstrace")
    whole, expected, rng, refused = path.read_bytes(), read_all(path), random.Random(1), 0
    for _ in range(200):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.choice([b"", bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :]]))
        try:
            assert read_all(path) == expected
        except tracestudio.Error:
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    ("column", "field", "value"),
    [
        *[("runs", *each) for each in [("warp", 2), ("first", 1000), ("length", 0), ("mask", 0)]],
        *[("accesses", *each) for each in [("run", 99), ("instruction", 99), ("pattern", 1), ("pattern", -1)]],
        *[("accesses", *each) for each in [("space", 6), ("kind", 3), ("size", 0)]],
    ],
)
def test_indices_out_of_range_are_refused(column, field, value, tmp_path):
    run = traces.launch("st.global.u32 [%rd1], %r1;", block=32)
    rows = getattr(run.chunks[0], column).copy()
    rows[field][0] = value
    run.chunks = [dataclasses.replace(run.chunks[0], **{column: rows})]
    run.save(tmp_path / "k.tstrace")
    with pytest.raises(tracestudio.Error, match="damaged"):
        read_all(tmp_path / "k.tstrace")


def test_chunks_beyond_the_budget_spill_and_come_back(monkeypatch):
    expected = list(traces.benchmark("spmv", 0.25).chunks)
    monkeypatch.setattr(store, "MEMORY_BUDGET", 0)
    spilled = ChunkStore(expected)
    assert len(expected) > 2 and all(isinstance(entry, store.Shelved) for entry in spilled._entries)
    for got, want in [*zip(spilled, expected, strict=True), (spilled[-1], expected[-1]), (spilled[1], expected[1])]:
        assert got.start == want.start
        assert all(np.array_equal(getattr(got, n), getattr(want, n)) for n in ("runs", "accesses", "offsets"))
    assert spilled.find(expected[1].start - 1) == 0 and spilled.find(expected[1].start) == 1


def test_streamed_launches_share_their_code(tmp_path):
    module, data = traces.kernel("st.global.u32 [%rd1], %r1;" * 100), np.zeros(1, np.uint32)
    with TraceWriter(tmp_path / "k.tstrace") as writer:
        for index in range(50):
            writer.add_copy(Copy("fill", 0, 0, 4, index))
            module.launch("k", index % 3 + 1, 32, [data], record=Record(into=writer, chunks=index != 7))
    trace = tracestudio.open(writer.path)
    assert trace.complete and len(trace.copies) == 50
    assert [each.grid[0] for each in trace.launches] == [index % 3 + 1 for index in range(50)]
    assert trace.launches[0].code is trace.launches[-1].code
    assert not trace.launches[7].chunks and trace.launches[7].warp_instructions == 2 * 104


def test_a_block_sample_holds_exactly_those_blocks(tmp_path):
    body = """mad.lo.u32 %r3, %r1, %r2, 1; mad.wide.u32 %rd2, %r3, 4, %rd1; setp.gt.u32 %p1, %r1, %r2;
        @%p1 ld.global.u32 %r4, [%rd2]; st.global.u32 [%rd1], %r3;"""
    whole, sample = (traces.launch(body, 40, 128, record=Record(block_step=step)) for step in (1, 3))
    sample.save(tmp_path / "k.tstrace")
    expected = tuple([row for row in rows if row[0] // 4 % 3 == 0] for rows in traces.events(whole))
    assert traces.events(tracestudio.open(tmp_path / "k.tstrace").launches[0]) == expected
    assert sample.metrics == whole.metrics


def test_an_endless_kernel_stops_at_the_limit():
    with pytest.raises(TraceFull, match="TRACESTUDIO_TRACE_LIMIT_GB") as stopped:
        traces.launch(ENDLESS, record=Record(limit_gb=0.01))
    assert not stopped.value.run.complete and 1e7 < stopped.value.run.chunks.nbytes < 3e7


def test_cancelling_spares_the_earlier_file(tmp_path):
    traces.launch("").save(path := tmp_path / "k.tstrace")
    earlier = path.read_bytes()
    with pytest.raises(tracestudio.Cancelled):
        traces.benchmark("reduce", 0.2).save(path, cancel_after(2))
    assert [each.name for each in tmp_path.iterdir()] == ["k.tstrace"]
    with pytest.raises(tracestudio.Cancelled), TraceWriter(path) as writer:
        traces.launch(ENDLESS, record=Record(into=writer), progress=cancel_after(2))
    assert path.read_bytes() == earlier and writer.path.name == "k.incomplete.tstrace"
    trace = tracestudio.open(writer.path)
    assert not trace.complete and trace.launches[0].recorded_instructions == trace.launches[0].warp_instructions > 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT", "full disk"])
def test_a_recording_that_is_cut_off_opens_as_incomplete(ending, tmp_path):
    script = f"""if True:
        import resource, signal, traces
        from tracestudio.api.launching import Record
        from tracestudio.io.trace_writer import TraceWriter
        traces.launch({ENDLESS!r}.replace("bra again", "bra next; next: ret"))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if {ending == "full disk"}:
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with TraceWriter({str(path := tmp_path / "k.tstrace")!r}) as writer:
            traces.launch({ENDLESS!r}, record=Record(into=writer))"""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=Path(traces.__file__).parent, stderr=subprocess.PIPE
    ) as child:
        while child.poll() is None and ending != "full disk" and not (path.exists() and path.stat().st_size > 20_000):
            time.sleep(0.02)
        if ending != "full disk":
            child.send_signal(getattr(signal, ending))
        errors = child.communicate()[1].decode()
    assert ending != "full disk" or "recording stopped" in errors.splitlines()[-1]
    (launch,) = (trace := tracestudio.open(path)).launches
    assert not trace.complete and not launch.complete and list(tmp_path.iterdir()) == [path]
    assert sum(int(chunk.runs["length"].sum()) for chunk in launch.chunks) == launch.recorded_instructions > 0
    assert launch.thread_instructions == 32 * launch.warp_instructions
