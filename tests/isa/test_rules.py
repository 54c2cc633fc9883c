"""What the recorded cases do not reach: time, refusals, the stack, and copies within a cluster."""

import re

import numpy as np
import pytest
import support_table
from snippets import run

import tracestudio

PAIR = {"blocks": 2, "tuning": ".reqnctapercluster 2"}
SHARED = ".shared .align 16 .b8 data[1024]; .shared .align 8 .b64 gate;"
SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"


def test_the_support_table_is_current():
    assert support_table.PAGE.read_text() == support_table.updated_page(), "run python tests/support_table.py"


def test_the_clock_counts_warp_instructions(tmp_path):
    body = f"""mov.u64 d0, %clock64; {"add.u32 r1, r1, 1;" * 9} mov.u64 d1, %clock64; sub.u64 d1, d1, d0;
        st.global.u64 [out], d1;"""
    assert set(run(tmp_path, body, blocks=600)[0]) == {10}


@pytest.mark.parametrize(
    ("timer", "type", "duration"), [("clock64", "u64", 10**10), ("clock", "u32", 2**31), ("globaltimer", "u64", 10**9)]
)
def test_timed_spins_end_quickly_and_not_early(timer, type, duration, tmp_path):
    body = f""".reg .{type} start, now; mov.{type} start, %{timer};
        again: mov.{type} now, %{timer}; sub.{type} now, now, start; setp.lt.{type} p, now, {duration}; @p bra again;
        st.global.{type} [out], now;"""
    results, finished = run(tmp_path, body, threads=64)
    assert ((results >= duration) & (results < duration * 1.02)).all()
    assert finished.warp_instructions < 10_000


def test_a_sleep_passes_its_time(tmp_path):
    body = """mov.u64 d0, %globaltimer; nanosleep.u32 5000; mov.u64 d1, %globaltimer; sub.u64 d1, d1, d0;
        st.global.u64 [out], d1;"""
    assert 5000 <= run(tmp_path, body)[0][0] < 5010


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("wgmma.fence.sync.aligned;", "(wgmma) are not supported"),
        ("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [d0, {r0}], [r1];", "tensor maps are not supported"),
        ("add.ftz.f64 d0, d1, d2;", "do not go together"),
        ("add.sat.u32 r0, r1, r2;", "do not go together"),
        ("cvt.f32.f64 f0, d1;", "needs .rn, .rz, .rm or .rp"),
        ("setp.lo.s32 p, r0, r1;", ".lo does not go with .s32"),
        ("atom.global.inc.u64 d0, [out], d1;", ".inc does not go with .u64"),
        ("atom.global.add.f16 h0, [out], h1;", ".noftz"),
        ("ld.acquire.global.u32 r0, [out];", "a scope goes with"),
        ("ld.shared.nc.u32 r0, [r1];", ".nc needs .global"),
        ("vote.sync.ballot.pred p, q, -1;", ".ballot does not go with .pred"),
        ("vadd.u32.u32.u32 r0, r1.b7, r2;", "no selector .b7"),
        ("cp.async.cg.shared.global [r0], [out], 8;", ".cg cannot copy 8 bytes"),
        (
            "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {f0, f1, f2, f3}, {r0}, {r2}, {f0, f1, f2, f3};",
            "a has 1 registers",
        ),
        ("mov.b64 d0, {r0, r1, r2};", "cannot be cut into 3 parts"),
        ("tex.2d.v4.f32.f32 {f0, f1, f2, f3}, [d0, {f0}];", "needs 2 coordinates"),
    ],
)
def test_refusals_name_their_reason(line, message, tmp_path):
    with pytest.raises(tracestudio.SourceError, match=re.escape(message)):
        run(tmp_path, line)


@pytest.mark.parametrize(
    "line", ["alloca.u64 d0, -8;", "stackrestore.u64 0;", "stacksave.u64 d0; add.u64 d0, d0, 8; stackrestore.u64 d0;"]
)
def test_the_stack_keeps_its_bounds(line, tmp_path):
    with pytest.raises(tracestudio.KernelError):
        run(tmp_path, f".local .b32 own; st.local.b32 [own], 1; {line}")


def test_a_product_is_fused_even_if_its_factor_is_overwritten(tmp_path):
    body = """mov.f32 f0, 0f3F800001; mul.f32 f0, f0, f0; bar.sync 0; sub.f32 f1, f0, 0f3F800002;
        st.global.f32 [out], f1;"""
    assert run(tmp_path, body)[0].view("f4")[0] == 2.0**-46
    assert run(tmp_path, body.replace("bar.sync 0;", "setp.eq.u32 p, thread, 99; @p exit;"))[0][0] == 0


def test_fns_finds_the_nth_set_bit(tmp_path):
    body = "sub.s32 r1, thread, 16; fns.b32 r2, 0xAAAAAAAA, 13, r1; st.global.u32 [out], r2;"
    expected = [-1] * 9 + [1, 3, 5, 7, 9, 11, 13] + [13] + list(range(13, 32, 2)) + [-1] * 5
    assert run(tmp_path, body)[0].view("i4")[::2].tolist() == expected


def test_a_short_copy_reads_nothing_past_its_source(tmp_path):
    body = """cp.async.cg.shared.global [data], [argument], 16, 5; cp.async.wait_all; ld.shared.u64 d0, [data];
        st.global.u64 [out], d0;"""
    assert set(run(tmp_path, body, np.arange(1, 6, dtype="u1"), declarations=SHARED)[0]) == {0x0504030201}


def test_exited_threads_do_not_hold_up_a_cluster(tmp_path):
    body = f"""setp.ge.u32 p, thread, 40; @p exit; mov.u32 r1, data; xor.b32 r2, block, 1;
        mapa.shared::cluster.u32 r1, r1, r2;
        mov.u32 r3, 0; again: {SYNC} red.shared::cluster.add.u32 [r1], 1; add.u32 r3, r3, 1;
        setp.lt.u32 p, r3, 9; @p bra again;
        {SYNC} ld.shared.u32 r4, [data]; st.global.u32 [out], r4;"""
    results = run(tmp_path, body, threads=96, declarations=SHARED, **PAIR)[0].reshape(2, 96)
    assert (results[:, :40] == 360).all()


def _receive(size, send):
    return f"""setp.eq.u32 q, thread, 0; @q mbarrier.init.shared.b64 [gate], 1; {SYNC}
        @q mbarrier.arrive.expect_tx.shared.b64 _, [gate], {size}; {send}
        wait: mbarrier.try_wait.parity.shared.b64 p, [gate], 0; @!p bra wait;
        mov.u32 r1, data; mad.lo.u32 r1, thread, 8, r1; ld.shared.u64 d0, [r1]; st.global.u64 [out], d0; {SYNC}"""


def test_a_multicast_reaches_every_block(tmp_path):
    send = """setp.eq.and.u32 p, block, 1, q;
        @p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
        [data], [argument], 784, [gate], 3;"""
    results = run(tmp_path, _receive(784, send), np.arange(98, dtype="u8"), threads=100, declarations=SHARED, **PAIR)[0]
    assert results.tolist() == [*range(98), 0, 0] * 2


@pytest.mark.parametrize("form", ["st.async{}.u64", "red.async.relaxed.cluster{}.add.u64"])
def test_asynchronous_stores_complete_a_remote_barrier(form, tmp_path):
    send = f"""xor.b32 r2, block, 1; mov.u32 r3, data; mad.lo.u32 r3, thread, 8, r3; mov.u32 r4, gate;
        mapa.shared::cluster.u32 r3, r3, r2; mapa.shared::cluster.u32 r4, r4, r2; cvt.u64.u32 d1, r0;
        {form.format(".shared::cluster.mbarrier::complete_tx::bytes")} [r3], d1, [r4];"""
    assert run(tmp_path, _receive(256, send), declarations=SHARED, **PAIR)[0].tolist() == [*range(32, 64), *range(32)]


def test_vector_registers_pass_through_calls_and_operands_take_offsets(tmp_path):
    swap = ".func (.reg .v2 .u32 to) swap(.reg .v2 .u32 from) { mov.u32 to.x, from.y; mov.u32 to.y, from.x; ret; }"
    body = """.reg .v2 .u32 pair; mov.u32 pair.x, thread + 5; mov.u32 pair.y, 7;
        call (pair), swap, (pair); st.global.v2.u32 [out], pair;"""
    assert run(tmp_path, body, declarations=swap)[0].tolist() == [(thread + 5 << 32) + 7 for thread in range(32)]
