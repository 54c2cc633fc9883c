"""In `ragged`, a warp goes round its loop with 32, 24, 16 and 8 lanes."""

import numpy as np
import pytest
from cases import cases
from hand_kernels import launch, scale, table
from pytest import approx

import tracestudio


def expect(run, **wanted):
    assert {key: run.metrics[key] for key in wanted} == approx(wanted)


def test_activity_of_a_ragged_loop():
    run = launch("ragged", 1, 32, [], {"activity": {"simd_width": 2, "issue_count": 3}})
    lanes = 4 * 32 + 3 * (32 + 24 + 16 + 8)
    expect(
        run,
        simd_efficiency_percent=100 * lanes / (16 * 32),
        activity_factor_percent=100 * lanes / (16 * 32),
        full_warp_percent=100 * 7 / 16,
        branches=4,
        divergent_branches=3,
        divergent_branch_percent=75,
        max_stack_depth=2,
        mean_stack_depth=(7 + 2 * 9) / 16,
        simd_slices=4 * 16 + 3 * (16 + 16 + 8 + 8),
        simd_issue_cycles=70,
    )
    assert run.results["activity"].per_instruction["executions"].values.tolist() == [1, 1, 1, 4, 4, 4, 1]
    blocks = table(run, "activity", "Basic blocks")
    assert blocks["thread entries"] == [32, 80, 32]
    assert blocks["active lanes %"] == [100, 62.5, 100]
    assert table(run, "activity", "Branches")["lanes that took it %"] == [100 * 48 / 80]


def test_a_false_guard_lowers_only_the_activity_factor():
    expect(
        scale(["activity"], grid=1, block=32), simd_efficiency_percent=100, activity_factor_percent=100 * (1 - 24 / 512)
    )


def test_edges_and_hot_paths():
    run = launch("ragged", 2, 32, [], ["flow"])
    edges = table(run, "flow", "Edges")
    assert list(zip(edges["from"], edges["to"], edges["warps"], edges["threads"], strict=True)) == [
        (0, 1, 2, 64),
        (1, 1, 6, 96),
        (1, 2, 8, 64),
    ]
    paths = table(run, "flow", "Hot paths")
    assert (paths["basic blocks"][0], paths["warp instructions %"][0]) == ("1 → 2", 100 * 13 / 16)
    expect(run, basic_blocks=3, basic_blocks_reached=3)


@pytest.mark.parametrize("case", cases("kernels/switch_machine", "kernels/irreducible"), ids=str)
def test_every_thread_that_enters_a_basic_block_came_by_an_edge(case):
    (run,) = case.run(generators=["flow"])
    edges, entries = table(run, "flow", "Edges"), table(run, "activity", "Basic blocks")["thread entries"]
    came = np.bincount(edges["to"], edges["threads"], len(entries))
    assert came[came > 0].tolist() == np.array(entries)[came > 0].tolist()
    assert np.count_nonzero(came) > 5


def test_the_graph_exports_for_graphviz(tmp_path):
    run = launch("ragged", 2, 32, [], [])
    run.export("dot", tmp_path / "flow.dot", all_instructions=True)
    text = (tmp_path / "flow.dot").read_text()
    assert '1 -> 1 [label="6"' in text and "1 -> 2 [style=dotted" in text and "@%p bra again" in text
    assert not run.results
    with pytest.raises(tracestudio.Error, match="no launch 3"):
        run.export("dot", tmp_path / "flow.dot", launch=3)


def test_balance_over_threads():
    run = launch("ragged", 3, 40, [], ["balance"])
    spread = table(run, "balance", "Load balance")
    assert (spread["least"][0], spread["mean"][0], spread["most"][0]) == (7, 11.5, 16)
    assert spread["deviation"][0] == approx(np.std([7, 10, 13, 16]))
    expect(run, thread_imbalance=16 / 11.5, simd_parallelism=40 * 11.5 / 32, mimd_parallelism=3, block_imbalance=1)


def test_balance_over_blocks_that_span_chunks():
    run, work = launch("stairs", 500, 64, [], ["balance"]), 2 * (2 + 3 * np.arange(1, 501))
    assert len(run.chunks) > 1
    assert run.results["balance"].series[0].y["Warp instructions"].tolist() == work.tolist()
    expect(run, mimd_parallelism=work.sum() / work.max(), block_imbalance=work.max() / work.mean())


def test_balance_of_bytes():
    assert table(scale(["balance"]), "balance", "Load balance")["mean"][1::2] == [8, 64 * 8]


def test_instruction_mix():
    run = scale(["mix"])
    mix = table(run, "mix", "Instruction mix")
    assert dict(zip(mix["class"], mix["static"], strict=True)) == {
        "On-chip memory": 3,
        "Move and conversion": 3,
        "Integer arithmetic": 4,
        "Off-chip memory": 2,
        "Single precision": 1,
        "Double precision": 1,
        "Integer comparison": 1,
        "Control": 1,
    }
    assert mix["thread instructions"] == [128 * count for count in mix["static"]]
    expect(run, integer_arithmetic_instructions=16, off_chip_memory_instructions=8)


def test_roofline():
    flops, moved = 2 * 128 + 2 * 8, 128 * 8 + 128 * 4
    expect(
        scale(["roofline"], stride=2),
        flops=flops,
        flops_f64=16,
        requested_bytes=128 * 8,
        sector_bytes=moved,
        arithmetic_intensity=flops / moved,
        roofline_gflops=flops / moved * 2 * 2.619 * 5120 / 8,
    )
