"""Both tiers give the right results and the same trace. `TRACESTUDIO_SEEDS=500` tries more kernels."""

import dataclasses
import os

import numpy as np
import pytest
from cases import cases
from random_kernels import TABLE, RandomKernel

import tracestudio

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
