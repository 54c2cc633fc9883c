import gzip
import os
import random
import re
import shutil
import struct
import subprocess

import pytest
import traces
from cases import cases

import tracestudio
from tracestudio.api.launching import Record

FORMATS = "macsim", "macsim-nvbit"
MACSIM = os.environ.get("MACSIM") or shutil.which("macsim")
PTX_RECORD = struct.Struct("<6B5H4HB3xII4xQQQBxHBBBx")
BAR_SYNC, EXIT, LOAD_GLOBAL, LOAD_PARAMETER = 13, 40, 140, 145


def strided(stride):
    loads = "ld.global.u32 %r3, [%rd2]; cvt.u64.u32 %rd3, %r3; add.u64 %rd2, %rd2, %rd3;" * 5
    return traces.launch(f"mad.wide.u32 %rd2, %r1, {stride}, %rd1; {loads}", block=256)


def ptx_records(path):
    """Opcode, active mask, pc and lane addresses, read by the layout of MacSim's own struct."""
    data, at = gzip.decompress(path.read_bytes()), 0
    while at < len(data):
        fields = PTX_RECORD.unpack_from(data, at)
        memory = fields[2] or fields[0] in (147, 148, 149)
        yield (
            fields[0],
            fields[16],
            fields[18],
            (fields[20], *struct.unpack_from("<31Q", data, at + 72)) if memory else (),
        )
        at += 360 if memory else 72


def test_records_of_a_known_warp(tmp_path):
    body = """mad.wide.u32 %rd2, %r1, 8, %rd1; setp.lt.u32 %p1, %r1, 3; setp.gt.u32 %p2, %r1, 99;
        @%p1 ld.global.u32 %r3, [%rd2]; @%p2 st.global.u32 [%rd2], %r3;"""
    run = traces.launch(body)
    assert "1 kernel, 1 warp, 8 instructions" in run.export("macsim", tmp_path)
    records, base = list(ptx_records(tmp_path / "k_0/Trace_0.raw")), run.regions[0].address + 0x40000
    assert records[0][0] == LOAD_PARAMETER
    assert (records[6][:2], records[6][3]) == ((LOAD_GLOBAL, 7), (base, base + 8, base + 16, *[0] * 29))
    assert [record[:2] for record in records[7:]] == [(EXIT, 0xFFFFFFFF), (EXIT, 0)]
    assert (tmp_path / "k_0/Trace_info.txt").read_text().split() == ["0", str(2 * 32 + 7)]


def test_warps_that_exit_early_are_padded_with_barriers(tmp_path):
    traces.launch("setp.ge.u32 %p1, %r1, 40; @%p1 ret; bar.sync 0; bar.sync 0;", 2, 96).export("macsim", tmp_path)
    masks = [
        [r[1] for r in ptx_records(tmp_path / f"k_0/Trace_{65536 + warp}.raw") if r[0] == BAR_SYNC] for warp in range(3)
    ]
    assert masks == [[0xFFFFFFFF] * 2, [0xFF] * 2, [0, 0]]


def test_a_grid_of_many_blocks_becomes_several_kernels(tmp_path):
    traces.launch("", 70_000, record=Record(block_step=23_000)).export("macsim", tmp_path)
    listed = [(tmp_path / f"k_{index}/Trace.txt").read_text().split()[4::2] for index in range(2)]
    assert listed == [[str(block << 16) for block in blocks] for blocks in ((0, 23_000, 46_000), (69_000 - 65_536,))]


@pytest.mark.parametrize("name", ["spmv", "reduce", "bitonic"])
def test_an_export_imports_with_the_same_counts_and_counters(name, tmp_path):
    run = traces.benchmark(name, 0.1 if name == "bitonic" else 0.002, generators=["memory"])
    for format in FORMATS:
        run.export(format, tmp_path / "a b", overwrite=True)
        trace = tracestudio.open(tmp_path / "a b/kernel_config.txt")
        trace.analyse(["memory"])
        keys = [key for key in run.metrics if format == "macsim" or key.endswith(("requests", "instructions"))]
        assert {key: trace.launches[0].metrics[key] for key in keys} == {key: run.metrics[key] for key in keys}
        assert trace.launches[0].kernel == name and trace.lacks


def test_nothing_is_replaced_unasked_or_by_half_an_export(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    traces.launch("", 3).export("macsim", tmp_path)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def cancel(activity, fraction):
        if any(tmp_path.glob("unfinished*/*/*.raw")):
            raise tracestudio.Cancelled

    before = contents()
    with pytest.raises(tracestudio.Error, match="already holds"):
        traces.launch("").export("macsim", tmp_path)
    with pytest.raises(tracestudio.Cancelled):
        traces.launch("").export("macsim", tmp_path, cancel, overwrite=True)
    assert contents() == before
    traces.launch("").export("macsim", tmp_path, overwrite=True)
    assert len(list(tmp_path.glob("k_0/*.raw"))) == 1 and (tmp_path / "notes.txt").read_text() == "mine"


def test_a_full_disk_is_noticed_first(tmp_path, monkeypatch):
    run = traces.launch("", 100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=1000))
    with pytest.raises(tracestudio.Error, match="needs about"):
        run.export("macsim", tmp_path / "out")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("format", FORMATS)
def test_damaged_folders_give_an_error_or_a_valid_trace(format, tmp_path):
    traces.benchmark("reduce", 0.0001).export(format, tmp_path / "out")
    rng, files, refused = random.Random(2), sorted((tmp_path / "out").rglob("[Ttk]*.[rt][ax]?")), 0
    for _ in range(80):
        whole = (file := rng.choice(files)).read_bytes()
        data = bytearray(gzip.decompress(whole) if file.suffix == ".raw" and rng.random() < 0.8 else whole)
        for _ in range(1 + len(data) // 50):
            data[rng.randrange(len(data))] = rng.randrange(256)
        file.write_bytes(data[: rng.choice([len(data), len(data), rng.randrange(len(data))])])
        try:
            tracestudio.open(tmp_path / "out").save(tmp_path / "k.tstrace")
        except tracestudio.Error:
            refused += 1
        else:
            assert list(tracestudio.open(tmp_path / "k.tstrace").launches[0].chunks)
        file.write_bytes(whole)
    assert 10 < refused < 80


def simulate(run, format, folder):
    """Return the cycles, by the export's own params.in."""
    written = int(re.search(r"([\d,]+) instructions", run.export(format, folder))[1].replace(",", ""))
    subprocess.run([MACSIM], cwd=folder, check=True, capture_output=True, timeout=60)
    statistics = dict(re.findall(r"^(\w+) +(\d+)", (folder / "general.stat.out").read_text(), re.MULTILINE))
    assert written <= int(statistics["INST_COUNT_TOT"]) <= written * 1.2  # padding counts too
    return int(statistics["CYC_COUNT_TOT"])


@pytest.mark.skipif(not MACSIM, reason="needs MacSim; set MACSIM to its binary")
@pytest.mark.parametrize("format", FORMATS)
def test_macsim_simulates_to_the_end(format, tmp_path):
    simulate(cases("kernels/early_return")[0].run()[-1], format, tmp_path / "early exits")
    assert simulate(strided(128), format, tmp_path / "strided") > 1.5 * simulate(
        strided(4), format, tmp_path / "coalesced"
    )
