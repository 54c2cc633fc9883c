import json
import runpy

import numpy as np
import pytest
from cases import BENCHMARK_KERNELS
from small_kernels import module

import tracestudio


@pytest.fixture(params=["handlers", "fused"], autouse=True)
def tier(request, monkeypatch):
    monkeypatch.setenv("TRACESTUDIO_TIER", request.param)


@pytest.mark.parametrize("name", sorted(path.stem for path in BENCHMARK_KERNELS.glob("*.ptx")))
def test_counts_equal_ocelots(name):
    work = runpy.run_path(str(BENCHMARK_KERNELS / "workloads.py"))["WORKLOADS"][name](1)
    peer = json.loads((BENCHMARK_KERNELS / "peers.json").read_text())["kernels"][name]
    run = tracestudio.load(BENCHMARK_KERNELS / f"{name}.ptx").launch(name, work.grid, work.block, work.args)
    lengths = [(chunk.runs["length"].astype(int), np.bitwise_count(chunk.runs["mask"])) for chunk in run.chunks]
    assert run.warp_instructions == sum(length.sum() for length, _ in lengths) == peer["warp_instructions"]
    assert run.thread_instructions == sum(length @ lanes for length, lanes in lengths) == peer["thread_instructions"]


# Lanes 0-15 and 16-23 both reach `shared`, which is not the first branch's post-dominator.
SHORT_CIRCUIT = """setp.lt.u32 %p0, %i, 16; @%p0 bra shared;
    setp.ge.u32 %p1, %i, 24; @%p1 bra end;
    shared: activemask.b32 %r3; st.global.u32 [%own], %r3;
    end: activemask.b32 %r4; st.global.u32 [%own+128], %r4;
    bar.sync 0; activemask.b32 %r5; st.global.u32 [%own+256], %r5;"""


@pytest.mark.parametrize(
    ("policy", "at_shared", "at_end"),
    [("ipdom", 0xFFFF, 0xFFFFFFFF), ("frontier", 0xFFFFFF, 0xFFFFFFFF), ("barrier", 0xFFFF, 0xFFFF)],
)
def test_reconvergence_policies(policy, at_shared, at_end):
    out = np.zeros((3, 32), np.uint32)
    module(SHORT_CIRCUIT).launch("k", 1, 32, [out, None], device=tracestudio.Device(reconvergence=policy))
    assert out[:, 0].tolist() == [at_shared, at_end, 0xFFFFFFFF]


GRID_BARRIER = """atom.global.add.u32 %r3, [%other], 1; mov.u32 %r4, %nctaid.x; mul.lo.u32 %r4, %r4, %r1;
    wait: ld.volatile.global.u32 %r3, [%other]; {extra} setp.lt.u32 %p0, %r3, %r4; @%p0 bra wait;
    st.global.u32 [%own], %r3;"""


@pytest.mark.parametrize("extra", ["", "add.u32 %r5, %r5, 1; st.global.u32 [%own], %r5;", "bar.sync 0;"])
def test_blocks_that_wait_for_each_other_end(extra):
    out = np.zeros(20 * 64, np.uint32)
    module(GRID_BARRIER.format(extra=extra)).launch("k", 20, 64, [out, np.zeros(1, np.uint32)])
    assert (out == out.size).all()


def test_waiting_for_more_blocks_than_the_device_holds_is_a_deadlock():
    device = tracestudio.Device(sm_count=2, max_blocks_per_sm=2)
    with pytest.raises(tracestudio.KernelError, match=r"deadlock.* 256 from .*on line 9"):
        module(GRID_BARRIER.format(extra="")).launch(
            "k", 5, 64, [np.zeros(320, "u4"), np.zeros(1, "u4")], device=device
        )


def test_warps_at_different_barriers_deadlock():
    body = "setp.lt.u32 %p0, %i, 32; @%p0 bar.sync 0;\n@!%p0 bar.sync 1;"
    with pytest.raises(
        tracestudio.KernelError, match=r"barrier on line 8; 32 from thread \(32, 0, 0\).*barrier on line 9"
    ):
        module(body).launch("k", 1, 64, [None, None])


def test_a_lock_with_backoff_inside_a_warp():
    body = """mov.u32 %r5, 1;
        retry: atom.global.cas.b32 %r3, [%other], 0, 1; nanosleep.u32 %r5; add.u32 %r5, %r5, 1;
        setp.ne.u32 %p0, %r3, 0; @%p0 bra retry;
        ld.volatile.global.u32 %r4, [%other+4]; st.global.u32 [%own], %r4; add.u32 %r4, %r4, 1;
        st.volatile.global.u32 [%other+4], %r4; atom.global.exch.b32 %r3, [%other], 0;"""
    out = np.zeros(64, np.uint32)
    module(body).launch("k", 1, 64, [out, np.zeros(2, np.uint32)])
    assert sorted(out) == list(range(64))


def test_an_endless_kernel_can_be_cancelled():
    def progress(activity, fraction):
        if activity == "Running":
            raise tracestudio.Cancelled

    with pytest.raises(tracestudio.Cancelled) as caught:
        module("again: bra again;").launch("k", 1, 32, [None, None], progress=progress)
    assert not caught.value.run.complete
    assert (
        sum(chunk.runs["length"].sum() for chunk in caught.value.run.chunks) == caught.value.run.warp_instructions > 0
    )


WAITERS = {
    "lock": "while (atomicCAS(flag, 0, 1)) {} *(volatile int *)out += 1; __threadfence(); atomicExch(flag, 0);",
    "last block": "atomicAdd(flag, 1); while (atomicAdd(flag, 0) < 256) {} atomicAdd(out, 1);",
    "branches inside": """atomicAdd(flag, 1); volatile int *seen = flag;
        while (*seen < 256) { if (threadIdx.x & 1) out[1] = *seen; for (int i = 0; i < 2 && *seen < 256; i++) {} }
        atomicAdd(out, 1);""",
}


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("policy", ["ipdom", "frontier"])
@pytest.mark.parametrize("name", WAITERS)
def test_waiting_loops_let_others_run_in_any_build(tmp_path, name, policy, debug):
    (tmp_path / "k.cu").write_text(f"__global__ void k(int *out, int *flag) {{ {WAITERS[name]} }}")
    out, device = np.zeros(2, np.int32), tracestudio.Device(reconvergence=policy)
    tracestudio.load(tmp_path / "k.cu", debug=debug).launch("k", 4, 64, [out, np.zeros(1, np.int32)], device=device)
    assert out[0] == 256
