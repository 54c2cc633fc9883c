"""Both tiers give the right results and the same trace. `TRACESTUDIO_SEEDS=500` tries more kernels."""

import dataclasses
import os

import numpy as np
import pytest
import snippets
from cases import cases
from random_kernels import TABLE, RandomKernel

import tracestudio
from tracestudio.engine import tiering
from tracestudio.engine.codegen import fusion
from tracestudio.engine.execution import Execution

BLOCKS = [(64, 1), (16, 4), (8, 5), (40, 1), (17, 3), (1, 32)]


def trace_bytes(runs):
    return [(c.start, c.runs.tobytes(), c.accesses.tobytes(), c.offsets.tobytes()) for run in runs for c in run.chunks]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRACESTUDIO_SEEDS", 24))))
def test_random_kernels_agree_with_python(seed, tmp_path, monkeypatch):
    kernel, block = RandomKernel(seed), BLOCKS[seed % len(BLOCKS)]
    (tmp_path / "k.ptx").write_text(kernel.ptx)
    table = np.random.default_rng(seed).integers(0, 1 << 32, TABLE, np.uint32)
    device = tracestudio.Device(reconvergence=["ipdom", "ipdom", "frontier", "ipdom", "barrier"][seed % 5])
    expected, traces = kernel.expected(3, block, seed, table.tolist()), []
    if seed % 4 == 3:
        monkeypatch.setattr(fusion, "_LARGEST_PART", 200)
    for tier in ("handlers", "fused"):
        monkeypatch.setenv("TRACESTUDIO_TIER", tier)
        out = np.zeros_like(expected, np.uint32)
        run = tracestudio.load(tmp_path / "k.ptx").launch("k", 3, block, [table, out, seed], device=device)
        np.testing.assert_array_equal(out, np.array(expected, np.uint32), tier)
        traces.append((trace_bytes([run]), run.metrics))
    assert traces[0] == traces[1]
    out = np.zeros_like(out)
    tracestudio.load(tmp_path / "k.ptx").launch("k", 3, block, [table, out, seed], device=device, record=False)
    np.testing.assert_array_equal(out, np.array(expected, np.uint32), "without recording")


@pytest.mark.parametrize("case", cases("kernels/*", "compilers/*", "counters/t*", "isa/call", "isa/control"), ids=str)
def test_fused_code_equals_the_h100_and_the_handlers(case, monkeypatch):
    traces = []
    for tier in ("handlers", "fused"):
        monkeypatch.setenv("TRACESTUDIO_TIER", tier)
        traces.append(trace_bytes(dataclasses.replace(case, fresh=True).run()))
    assert traces[0] == traces[1]


def test_a_large_kernel_goes_on_between_the_compilations_of_its_parts(tmp_path, monkeypatch):
    monkeypatch.delenv("TRACESTUDIO_TIER", raising=False)
    monkeypatch.setattr(fusion, "_LARGEST_PART", 10)
    events, advance = [], Execution.advance
    monkeypatch.setattr(Execution, "advance", lambda self: events.append("run") or advance(self))
    monkeypatch.setattr(
        tiering, "fused_function", lambda *given: events.append("fuse") or fusion.fused_function(*given)
    )
    stages = "".join(f"@p bra over{i}; add.u32 r1, r1, thread; over{i}: add.u32 r2, r2, 1; " for i in range(8))
    body = f"mov.u32 r1, 0; mov.u32 r2, 0; again: setp.ge.u32 p, r2, 8000; {stages} setp.lt.u32 q, r2, 2000000;"
    results, _ = snippets.run(tmp_path, f"{body} @q bra again; st.global.u32 [out], r1;")
    np.testing.assert_array_equal(results, 8000 * np.arange(32))
    assert events.count("fuse") > 3
    assert "fuse fuse fuse" not in " ".join(events)
