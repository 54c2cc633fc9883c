import numpy as np
import pytest
from cases import cases
from small_kernels import FIRST_BODY_LINE, module

import tracestudio
from tracestudio.trace.columns import AccessKind, Space

FATAL = {"out-of-bounds", "misaligned", "assert", "trap", "stack-overflow"}
STORE_INDEX = "st.global.u32 [%own], %i;"


@pytest.fixture(params=["handlers", "fused"], autouse=True)
def tier(request, monkeypatch):
    monkeypatch.setenv("TRACESTUDIO_TIER", request.param)


@pytest.mark.parametrize("case", [each for each in cases("faults/*") if each.spec["fault"]["kind"] in FATAL], ids=str)
def test_planted_faults_stop_the_kernel_at_their_thread_and_line(case):
    case.fresh, planted = True, case.spec["fault"]
    with pytest.raises(tracestudio.KernelError) as caught:
        case.run()
    found = caught.value.finding
    assert (found.kind, found.space, list(found.thread)) == (planted["kind"], planted["space"], planted["thread"])
    assert found.line in np.atleast_1d(planted["line"])


@pytest.mark.parametrize("bits", [32, 64])
def test_an_overrun_names_the_allocation_and_spares_the_hosts_memory(bits):
    whole = np.zeros(200, np.uint32)
    with pytest.raises(tracestudio.KernelError, match=r"0 bytes past the end of \w+.* \(400 bytes") as caught:
        module(STORE_INDEX, bits=bits).launch("k", 2, 64, [whole[:100], None])
    found = caught.value.finding
    assert (found.thread, found.block, found.line) == ((36, 0, 0), (1, 0, 0), FIRST_BODY_LINE)
    assert not whole[100:].any()


def test_keep_going_reports_a_site_once_and_finishes():
    out = np.zeros(100, np.uint32)
    run = module(f"ld.global.u32 %r3, [%own+4];\n{STORE_INDEX}").launch("k", 4, 64, [out, None], keep_going=True)
    assert [finding.line for finding in run.findings] == [FIRST_BODY_LINE, FIRST_BODY_LINE + 1]
    assert out.tolist() == list(range(100))


def test_constant_memory_cannot_be_written():
    kernel = module("cvta.const.u64 %a0, table; ld.u32 %r3, [%a0]; st.u32 [%a0], %i;", ".const .u32 table[4] = {7};")
    with pytest.raises(tracestudio.KernelError, match="read-only"):
        kernel.launch("k", 1, 32, [None, None])
    assert kernel.globals["table"][0] == 7


def test_a_smashed_return_address_is_a_fault():
    smash = ".func f() { .local .u32 x[4]; .reg .b64 %a; mov.u64 %a, x; st.local.u32 [%a+-16], 99999; ret; }"
    with pytest.raises(tracestudio.KernelError, match="return address"):
        module("call f;", smash).launch("k", 1, 32, [None, None])


def test_addresses_are_stable_aligned_and_shared_by_overlapping_views():
    first, second, array = module(""), module(""), np.zeros(100, np.uint32)
    middle = first.address(array[40:60])
    assert middle == second.address(array[40:60]) and middle % 256 == 0
    assert first.address(array) == middle - 160
    assert first.address(array[40:60]) == middle


@pytest.mark.parametrize(
    ("array", "flaw"), [(np.zeros(8)[::2], "not contiguous"), (np.frombuffer(b"12345678"), "read-only")]
)
def test_unsuitable_arrays_are_refused(array, flaw):
    with pytest.raises(tracestudio.LaunchError, match=flaw):
        module("").launch("k", 1, 1, [array, None])


def test_a_generic_access_is_recorded_in_each_space_and_allocation_that_it_reaches():
    body = """.shared .u32 tile[8]; cvta.shared.u64 %a0, tile; setp.lt.u32 %p0, %i, 8; setp.ge.u32 %p1, %i, 24;
        selp.b64 %a1, %other, %own, %p1; selp.b64 %a1, %a0, %a1, %p0; ld.u32 %r3, [%a1+4];"""
    kernel, out, other = module(body), np.zeros(32, np.uint32), np.zeros(2, np.uint32)
    kernel.address(out), kernel.image.memory.reserve(1 << 33)  # too far apart for 32-bit offsets
    (chunk,) = kernel.launch("k", 1, 32, [out, other]).chunks
    assert chunk.accesses[["space", "kind", "size"]].tolist() == [
        (Space.GLOBAL, AccessKind.LOAD, 4),
        (Space.SHARED, AccessKind.LOAD, 4),
    ]
    near = [kernel.address(out) + 4 * lane + 4 for lane in range(8, 24)]
    assert chunk.addresses().tolist() == [[-1] * 8 + near + [kernel.address(other) + 4] * 8, [4] * 8 + [-1] * 24]


@pytest.mark.parametrize("statement", ["assert(!out);", "atomicAdd(out + 99, 1);"])
def test_a_fault_inside_a_debug_builds_library_call_is_shown_at_the_users_line(tmp_path, statement):
    (tmp_path / "k.cu").write_text(f"#include <assert.h>\n__global__ void k(int *out) {{\n{statement}\n}}\n")
    with pytest.raises(tracestudio.KernelError, match=r"k\.cu:3: "):
        tracestudio.load(tmp_path / "k.cu", debug=True).launch("k", 1, 32, [np.zeros(4, np.int32)])


NEIGHBOURS = """ld.global.u32 %r3, [%own]; cvt.u64.u32 %a0, %r3; add.u64 %a0, %a0, %other;
ld.global.u32 %r4, [%a0]; ld.global.u32 %r5, [%a0+-4];
ld.global.u32 %r6, [%a0+8]; {between} ld.global.u32 %r7, [%a0+4];
mad.lo.u32 %r4, %r5, 3, %r4; mad.lo.u32 %r4, %r6, 5, %r4; mad.lo.u32 %r4, %r7, 7, %r4; st.global.u32 [%own], %r4;"""


@pytest.mark.parametrize(
    ("between", "last"),
    [("", lambda at: at + 1), ("add.u64 %a0, %a0, 4;", lambda at: at + 2), ("st.u32 [%a0+4], 9;", lambda at: 9)],
)
def test_loads_beside_one_scattered_address(between, last):
    at = np.random.default_rng(0).permutation(80).astype(np.uint32) * 4 + 1
    out, table = 4 * at, np.arange(320, dtype=np.uint32)
    module(NEIGHBOURS.format(between=between)).launch("k", 2, 40, [out, table], record=False)
    np.testing.assert_array_equal(out, at + 3 * (at - 1) + 5 * (at + 2) + 7 * last(at))


@pytest.mark.parametrize(
    ("byte", "kind", "line"), [(0, "out-of-bounds", 1), (392, "out-of-bounds", 2), (42, "misaligned", 1)]
)
def test_each_load_beside_a_scattered_address_is_checked(byte, kind, line):
    out = np.full(64, 40, np.uint32)
    out[50] = byte
    with pytest.raises(tracestudio.KernelError) as caught:
        module(NEIGHBOURS.format(between="")).launch("k", 1, 64, [out, np.zeros(100, np.uint32)], record=False)
    found = caught.value.finding
    assert (found.kind, found.thread, found.line) == (kind, (50, 0, 0), FIRST_BODY_LINE + line)


def test_later_launches_leave_a_kept_trace_as_it_was():
    store, kept = module(STORE_INDEX), []
    for launch in range(6):
        out = np.zeros(32 * 4000, np.uint32)
        run = store.launch("k", 4000, 32, [out, None])
        if launch in (1, 3):
            kept.append((run, store.address(out)))
        del run
    for run, address in kept:
        np.testing.assert_array_equal(run.chunks[0].accesses["base"], address + 128 * np.arange(4000))
