import dataclasses

import numpy as np
import pytest
from cases import cases
from hand_kernels import launch, scale
from pytest import approx

from tracestudio.plugins import registry
from tracestudio.plugins.models import placement, registers
from tracestudio.plugins.models.replay import STALL_REASONS, block_schedule

H100 = registry.devices()["h100"]
# One quick case for each thing that can limit a kernel. benchmarks/timing_error.py runs all the recordings.
QUICK = (
    *("dependent_loads_l1", "dependent_loads_dram", "scattered_loads", "stream_add", "special_functions", "matmul"),
    *("f64_latency", "f64_throughput", "shared_chase_one_warp", "barriers_one_block", "divergent_loop_one_warp"),
    *("nothing_32", "global_atomics_one", "gather_words_dram", "strided_sum_32", "transpose_plain"),
)


@pytest.mark.parametrize("case", [case for case in cases("timing/*") if case.spec["name"] in QUICK], ids=str)
def test_against_an_h100(case):
    (run,), observed = case.run(generators=["timing"], record=False), case.spec["observed"]
    assert run.metrics["cycles"] == approx(observed["elapsed_cycles"], rel=0.25)
    assert run.metrics["theoretical_occupancy_percent"] == observed["theoretical_occupancy_percent"]
    assert run.metrics["l1_hit_percent"] == approx(observed["l1_hit_percent"], abs=15)


def recorded(name):
    (case,) = (case for case in cases("timing/*") if case.spec["name"] == name)
    return case


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("edit_distance", id="Hopper merges a sum with a minimum"),
        pytest.param("attention_row", id="loads move up past shuffles"),
        pytest.param("plain_matmul", id="older blocks go first"),
        pytest.param("grid_deposit", id="neighbouring blocks update the same rows"),
    ],
)
def test_against_hopper_where(name):
    case = recorded(name)
    (run,) = case.run(generators=["timing"], record=False)
    assert run.metrics["cycles"] == approx(case.spec["observed"]["elapsed_cycles"], rel=0.25)


def test_a_load_of_several_requests_waits_for_the_slowest():
    """Each of 8 rounds reads new lines with its first requests, and the same lines with its last."""
    slow = dataclasses.replace(H100, dram_latency=100_000)
    (run,) = recorded("tensor_tiles").run(generators=["timing"], record=False, device=slow)
    assert run.metrics["cycles"] > 8 * 100_000


@pytest.mark.parametrize(
    ("device", "block", "count", "shared", "occupancy", "limiter"),
    [
        ("h100", 32, 32, 0, 50, "blocks"),
        ("h100", 768, 16, 0, 75, "threads"),
        ("h100", 256, 64, 0, 50, "registers"),
        ("h100", 96, 33, 0, 75, "registers"),  # 40 registers: 12 warps for each of 4 schedulers
        ("h100", 256, 32, 100_000, 25, "shared memory"),
        ("rtx4090", 1024, 32, 0, 200 / 3, "threads"),
        ("gtx580", 128, 16, 0, 200 / 3, "blocks"),
    ],
)
def test_occupancy_and_its_limiter(device, block, count, shared, occupancy, limiter):
    run = scale({"occupancy": {"registers": count}}, block=block, shared_bytes=shared, device=device)
    metric = run.results["occupancy"].metrics["theoretical_occupancy_percent"]
    assert (metric.value, metric.label, metric.estimate) == (
        approx(occupancy),
        f"Occupancy, limited by {limiter}",
        False,
    )


def test_registers_come_from_ptxas_or_are_labelled_as_estimated(monkeypatch):
    (case,) = cases("timing/fma_chains")[1:]
    case.spec["launches"][0]["args"][1]["value"] = 1
    if registers.find_ptxas():
        metric = case.run(generators=["occupancy"])[0].results["occupancy"].metrics["registers_per_thread"]
        assert (metric.value, metric.estimate) == (approx(24, abs=4), False)
    monkeypatch.setattr(registers, "find_ptxas", lambda: None)
    metric = case.run(generators=["occupancy"])[0].results["occupancy"].metrics["registers_per_thread"]
    assert (metric.value, metric.estimate) == (approx(24, abs=8), True)


def chain(grid, block, rounds, **changes):
    return launch("chain", grid, block, [np.int32(rounds)], ["timing"], device=dataclasses.replace(H100, **changes))


def test_one_warp_is_bound_by_latency():
    run = chain(1, 32, 1000, alu_latency=100, launch_latency=0)
    assert run.metrics["cycles"] == approx(8 * 100 * 1000, rel=0.03)
    assert run.metrics["duration_us"] == approx(run.metrics["cycles"] / 1980)
    assert run.metrics["sm_busy_percent"] == approx(100 / 132, rel=0.001)


def test_many_warps_are_bound_by_throughput():
    run = chain(64, 256, 100, sm_count=2, fp32_lanes=16.0, launch_latency=0)
    assert run.metrics["cycles"] == approx(64 * 256 * 800 / (2 * 16), rel=0.1)
    assert run.results["timing"].metrics["busiest_resource_percent"].label.endswith("Single precision")
    assert run.metrics["achieved_occupancy_percent"] == approx(100, rel=0.1)


def test_tracks_add_up_and_blocks_never_share_a_slot():
    run = scale(["timing"], grid=3000, block=256)
    result = run.results["timing"]
    arrays, (utilisation, traffic, stalls) = result.arrays, result.series
    widths = np.diff(traffic.x, append=arrays["block_end"].max())
    assert traffic.y["DRAM"] @ widths == approx(3000 * 256 * 4, rel=1e-4)
    assert run.metrics["dram_gb_per_second"] == approx(3000 * 256 * 4 / run.metrics["duration_us"] / 1000)
    assert sum(stalls.y.values()) == approx(utilisation.y["Occupancy"] / 100 * 132 * 64, rel=0.1)
    assert utilisation.y["Lanes"] == approx(100)
    order = np.lexsort((arrays["block_start"], arrays["block_slot"], arrays["block_sm"]))
    same_slot = (np.diff(arrays["block_sm"][order]) == 0) & (np.diff(arrays["block_slot"][order]) == 0)
    assert same_slot.sum() == 3000 - 132 * 8
    assert (arrays["block_start"][order][1:] >= arrays["block_end"][order][:-1])[same_slot].all()
    assert (arrays["warp_end"].max(axis=1) == 65535).all()


def test_rows_stay_bounded(monkeypatch):
    whole = launch("stairs", 50, 32, [], ["timing"]).results["timing"].arrays
    monkeypatch.setattr(placement, "MOST_BLOCK_ROWS", 10)
    sampled = launch("stairs", 50, 32, [], ["timing"]).results["timing"].arrays
    assert sampled["block_end"].tolist() == whole["block_end"][::5].tolist()


def test_one_blocks_schedule():
    run = launch("exchange", 3, 64, [np.zeros(192, np.uint32)], ["timing"])
    schedule, arrays = block_schedule(run, 1), run.results["timing"].arrays
    assert schedule["position"].tolist() == list(range(44, 88))
    assert arrays["block_start"][1] <= schedule["cycle"].min() < schedule["cycle"].max() <= arrays["block_end"][1]
    longest = schedule[schedule["stall"].argmax()]
    assert (longest["instruction"], STALL_REASONS[longest["reason"]]) == (8, "Global memory")
    assert (
        schedule["cycle"][schedule["instruction"] > 11].min() > schedule["cycle"][schedule["instruction"] == 11].max()
    )
    assert run.results["timing"].per_instruction["stall_cycles"].values.argmax() == 5
    assert len(block_schedule(run, 1, limit=7)) == 7
