"""Summaries and zoom queries against plain counts of the chunks."""

import collections

import numpy as np
import pytest
from cases import cases
from traces import benchmark, launch

import tracestudio
from tracestudio.plugins.models import requests as model
from tracestudio.progress import silent
from tracestudio.trace.columns import AccessKind, Space
from tracestudio.trace.summary import requests, summarise
from tracestudio.trace.summary.explorer import explore, forget, read_requests
from tracestudio.trace.summary.lanes import COUNT, MOST_IDLE, THREADS
from tracestudio.trace.summary.listing import Filter, Listing
from tracestudio.trace.summary.periods import measure
from tracestudio.trace.summary.raster import Window

# Warp w loops w + 1 times before a barrier: 3 + 2 + 3 (w + 1) + 1 steps, and then one to return.
UNEVEN = """
    shr.u32 %r3, %r1, 5; mov.u32 %r4, 0;
    again: add.u32 %r4, %r4, 1; setp.le.u32 %p1, %r4, %r3; @%p1 bra again;
    bar.sync 0;"""


@pytest.fixture(scope="module")
def sorting():
    """One block, which meets at barriers across several chunks."""
    run = benchmark("bitonic", 0.15)
    assert len(run.chunks) > 2
    return run


def finest(plane, window):
    *_, raster = plane.view(window, (window.width, window.height), silent)
    assert raster.cell == (1, 1)
    return raster


@pytest.mark.parametrize("name", ["reduce", "spmv", "mandelbrot"])
def test_every_plane_accounts_for_every_instruction_and_lane(name):
    run = benchmark(name, 0.02)
    explorer = explore(run)
    for plane in ("steps", "lines", "instructions"):
        values = explorer.planes[plane].whole.values
        assert values[COUNT].sum(dtype=float) == run.warp_instructions
        assert values[THREADS].sum(dtype=float) == run.thread_instructions
    accesses = np.concatenate([chunk.accesses for chunk in run.chunks])
    lanes = np.bincount(accesses["kind"], np.bitwise_count(accesses["mask"]), 3)
    assert explorer.planes["addresses"].whole.values.sum(axis=(1, 2), dtype=float).tolist() == pytest.approx(
        lanes, abs=0.01
    )
    whole = measure(explorer, explorer.schedule, 0, explorer.schedule.extent.right)
    moved = np.bitwise_count(accesses["mask"]).astype(int) * accesses["size"] @ (accesses["space"] == Space.GLOBAL)
    assert (whole.warp_instructions, whole.global_bytes) == pytest.approx((run.warp_instructions, moved))


def test_warps_run_side_by_side_and_wait_at_a_barrier():
    explorer = explore(launch(UNEVEN, block=128))
    busy = explorer.planes["steps"].whole.values[COUNT]
    for warp in range(4):
        arrival = 6 + 3 * (warp + 1)
        assert busy[warp].tolist() == [1] * arrival + [0] * (18 - arrival) + [1]


def test_blocks_fill_the_sms_in_waves():
    run = launch("", grid=132 * 2 + 5, block=1024)  # an H100 has 132 SMs, each with room for 2,048 threads
    schedule = explore(run).schedule
    assert schedule.starts.tolist() == [0] * 264 + [4] * 5
    assert schedule.sms.tolist() == [*range(132), *range(132), *range(5)]
    assert sorted(schedule.blocks_in(Window(5, 6, 0, 264))) == [264, 265, 266, 267, 268]


def test_a_window_in_the_middle_of_a_long_block_equals_a_replay_from_its_start(sorting):
    clocks, waiting, lanes = collections.Counter(), set(), {}
    for warp, _, mask, _, _, length, flags, _, _ in np.concatenate([each.runs for each in sorting.chunks]).tolist():
        lanes.update({(warp, clocks[warp] + step): mask.bit_count() for step in range(length)})
        clocks[warp] += length
        waiting |= {warp} if flags & 1 else set()
        if flags & 2:
            clocks, waiting = collections.Counter(dict.fromkeys(waiting, max(clocks.values()))), set()
    start = max(clocks.values()) * 2 // 3
    raster = finest(explore(sorting).planes["steps"], Window(start, start + 400, 0, 8))
    expected = [[lanes.get((warp, step), 0) for step in range(start, start + 400)] for warp in range(8)]
    assert raster.values[THREADS].tolist() == expected


def test_the_worst_event_of_a_cell_has_its_fewest_lanes():
    explorer = explore(benchmark("spmv", 0.02))
    for name in ("steps", "lines", "instructions"):
        raster = explorer.planes[name].whole.pooled((4, 16))
        for row, column in np.argwhere(raster.values[COUNT])[::7]:
            cell, values = raster.at(column * raster.cell[0], row * raster.cell[1])
            event = explorer.worst_event(name, cell)
            x = {"steps": event.step, "lines": explorer.line_places[event.instruction]}.get(name, event.instruction)
            assert 32 - event.mask.bit_count() == values[MOST_IDLE]
            assert cell.top <= event.warp < cell.bottom
            assert cell.left <= x < cell.right


def test_a_buffer_shows_the_elements_that_were_touched():
    explorer = explore(launch("mad.wide.u32 %rd2, %r1, 44, %rd1; st.global.u32 [%rd2], %r1;", grid=3))
    (band,) = explorer.addresses.bands
    stores = explorer.buffer_plane(band, 4, 10).complete(silent).values[AccessKind.STORE]
    assert np.flatnonzero(stores).tolist() == list(range(0, 32 * 11, 11))
    assert stores.max() == 3


def test_a_listing_pages_and_filters_across_chunks(sorting):
    explorer = explore(sorting)
    shared = next(band for band in explorer.addresses.bands if band.space == Space.SHARED)
    warps = np.concatenate([each.runs["warp"][each.accesses["run"]] for each in sorting.chunks])
    accesses = np.concatenate([each.accesses for each in sorting.chunks])
    stores = (accesses["space"] == Space.SHARED) & (accesses["kind"] == AccessKind.STORE)
    for chosen, kept in (
        (Filter(), np.ones(len(warps), bool)),
        (Filter([AccessKind.STORE], shared), stores),
        (Filter([AccessKind.STORE], shared, range(3, 4)), stores & (warps == 3)),
    ):
        listing = Listing(explorer, chosen)
        assert len(listing) == kept.sum()
        first = listing.row_at(int(explorer.positions[1])) - 5
        rows = listing.page(first, 10)
        assert [row.instruction for row in rows] == accesses["instruction"][kept][first : first + 10].tolist()
        assert rows[4].position < explorer.positions[1] <= rows[5].position


@pytest.mark.parametrize("case", cases("counters/bank_*", "counters/element_width", "counters/gather")[::5], ids=str)
def test_lanes_meet_in_as_many_banks_and_sectors_as_the_memory_generator_counts(case):
    chunk, scratch = case.run()[0].chunks[0], model.new_scratch()
    rows = np.unique(chunk.accesses["instruction"], return_index=True)[1]
    for access, request in zip(chunk.accesses[rows], read_requests(chunk, rows), strict=True):
        expected = model.transactions(access, model.gather(access, chunk.offsets, scratch), scratch)
        assert requests.cost(request)[:2] == expected


def test_a_summary_is_saved_and_a_damaged_one_is_rebuilt(tmp_path):
    run = benchmark("reduce", 0.01)
    summarise(run)
    run.save(tmp_path / "k.tstrace")
    stored = tracestudio.open(tmp_path / "k.tstrace").launches[0]
    assert all(np.array_equal(stored.summary[name], values) for name, values in run.summary.items())
    for damage in (
        {"steps": np.zeros((3, 1, 1))},
        {"block_spans": run.summary["block_spans"] + 2.0**50},
        {"touches": 5},
    ):
        forget()
        stored.summary = run.summary | damage
        assert np.array_equal(explore(stored).planes["steps"].whole.values, run.summary["steps"])
