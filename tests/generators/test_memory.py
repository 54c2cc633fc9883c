"""The fast loops against plain versions, on random addresses."""

from collections import OrderedDict, defaultdict

import numpy as np
import pytest
from cases import cases
from hand_kernels import launch, line_of, module, scale, table, visit
from pytest import approx

import tracestudio


def random_order(rounds=400, words=6000, lanes=32):
    random = np.random.default_rng(1)
    spread = random.integers(0, random.choice([4, 100, 2000], (rounds, 1)), (rounds, lanes))
    return random.integers(0, words, (rounds, 1)) + spread


def test_sectors_by_allocation():
    run, requests = visit(["memory"], random_order())
    sectors = [len({address // 32 for address in request}) for request in requests]
    needed = [-(-len(set(request)) // 8) for request in requests]
    allocations = table(run, "memory", "Allocations")
    assert dict(zip(allocations["allocation"], allocations["sectors"], strict=True)) == {
        "order": sum(sectors[::2]),
        "data": sum(sectors[1::2]),
    }
    assert run.metrics["coalescing_efficiency_percent"] == approx(100 * sum(needed) / sum(sectors))
    assert run.results["memory"].per_instruction["excess_sectors"].values.sum() == sum(sectors) - sum(needed)
    assert run.metrics["memory_intensity_percent"] == approx(100 * 800 / (7 + 7 * 400))


def test_bank_conflicts_are_the_wavefronts_beyond_one():
    for case in cases("counters/bank_stride"):
        (run,), counted = case.run(generators=["memory"]), case.spec["counters"]
        assert run.metrics["bank_conflicts"] == sum(
            counted[f"shared_{kind}_wavefronts"] - counted[f"shared_{kind}_requests"] for kind in ("load", "store")
        )


class PlainCache:
    def __init__(self, size, ways, line_bytes):
        self.sets, self.ways, self.count = defaultdict(OrderedDict), ways, size // line_bytes // ways
        self.asked = self.hits = 0

    def missing(self, line, sectors):
        lines = self.sets[line % self.count]
        held = lines.setdefault(line, set())
        lines.move_to_end(line)
        if len(lines) > self.ways:
            lines.popitem(last=False)
        self.asked, self.hits = self.asked + len(sectors), self.hits + len(sectors & held)
        return sectors - held, held


@pytest.mark.parametrize(("ways", "line_bytes"), [(1, 64), (4, 128), (3, 256)])
def test_caches(ways, line_bytes):
    sizes = {"l1_bytes": 3072, "l1_ways": ways, "l2_bytes": 12288, "l2_ways": 4, "line_bytes": line_bytes}
    run, requests = visit({"cache": sizes | {"indexing": "modulo"}}, random_order(), grid=2)
    l1s, l2, fetched = [PlainCache(3072, ways, line_bytes) for _ in range(2)], PlainCache(12288, 4, line_bytes), 0
    for l1 in l1s:
        for request in requests:
            lines = defaultdict(set)
            for address in request:
                lines[address // line_bytes].add(address // 32)
            for line, sectors in lines.items():
                missing, held = l1.missing(line, sectors)
                held |= missing
                if missing:
                    missing, held = l2.missing(line, missing)
                    pairs = (missing | {sector ^ 1 for sector in missing}) - held
                    held |= pairs
                    fetched += 32 * len(pairs)
    asked, hits = sum(l1.asked for l1 in l1s), sum(l1.hits for l1 in l1s)
    assert (run.metrics["l1_sectors"], run.metrics["l2_sectors"]) == (asked, l2.asked)
    assert run.metrics["l1_hit_percent"] == approx(100 * hits / asked)
    assert run.metrics["l2_hit_percent"] == approx(100 * l2.hits / l2.asked)
    assert run.metrics["dram_read_bytes"] == fetched
    assert run.metrics["access_cycles"] == hits + 200 * (asked - hits)


def test_a_full_l2_writes_back_all_but_what_it_still_holds():
    run = scale({"cache": {"l2_bytes": 4096, "l2_ways": 32}}, grid=64)
    assert run.metrics["dram_write_bytes"] == 64 * 64 * 4 - 4096 // 2


def test_instruction_cache():
    run = launch("ragged", 1, 32, [], {"cache": {"instruction_memory": True}})
    assert run.metrics["l2_sectors"] == 4  # 7 instructions of 16 bytes


@pytest.mark.parametrize(("rounds", "lanes"), [(300, 32), (9000, 2)])
def test_reuse_distances(rounds, lanes):
    run, requests = visit(["locality"], random_order(rounds, lanes=lanes))
    stack, distances, uses = [], [], 0
    for request in requests:
        for line in dict.fromkeys(address // 128 for address in request):
            uses += 1
            if line in stack:
                distances.append(stack.index(line))
                stack.remove(line)
            stack.insert(0, line)
    assert run.metrics["working_set_bytes"] == 128 * len(stack)
    assert run.metrics["mean_reuse_distance"] == approx(np.mean(distances))
    assert run.metrics["reuse_percent"] == approx(100 * len(distances) / uses)
    curve = run.results["locality"].series[1]
    assert curve.y["Misses"] == approx([100 - 100 * sum(d < size // 128 for d in distances) / uses for size in curve.x])
    assert sum(table(run, "locality", "Working set by allocation")["bytes in touched lines"]) == 128 * len(stack)


def test_sharing():
    metrics = launch("exchange", 4, 64, [np.zeros(256, np.uint32)], ["sharing"]).metrics
    assert metrics["shared_from_other_thread_percent"] == approx(200 / 3)
    assert metrics["shared_computation_percent"] == approx(100 / 3)
    assert metrics["global_from_other_thread_percent"] == 25
    assert metrics["global_from_other_block_percent"] == 25 * 3 / 4
    assert metrics["lines_of_several_blocks_percent"] == 25


def test_watched_ranges():
    data = np.zeros(256, np.uint32)
    launch("exchange", 4, 64, [data], [])
    ranges = f" data[70] ;data[ 0 : 2 ],{module().address(data) + 1020:#X}+4,\nwords[256:], Shared:0-4, nothing,"
    run = launch("exchange", 4, 64, [data], {"watch": {"ranges": ranges, "most_rows": 3}})
    counts = table(run, "watch", "Watched ranges")
    assert (counts["loads"], counts["stores"]) == ([3, 14, 3, 256, 8], [1, 2, 1, 256, 4])
    listed = table(run, "watch", "First watched accesses")
    assert listed["thread"] == ["(0, 0, 0)", "(1, 0, 0)", "(0, 0, 0)"]
    assert listed["access"] == ["load", "load", "store"]
    assert "'nothing'" in run.findings[0].message


@pytest.mark.parametrize("text", ["data[", "8-4", "data[3:3]", "0x", "1.5"])
def test_a_bad_range_is_refused_before_the_launch(text):
    with pytest.raises(tracestudio.Error, match=r"watch: .*range"):
        scale({"watch": {"ranges": text}})


def test_advice_names_the_line_the_loss_and_its_cause():
    first, last = scale(["advice"], stride=1024).findings
    line = line_of("ld.global.f32")
    assert first.line == line
    assert first.message.startswith(
        f"line {line} reads 32 sectors a request where 4 would do: lanes are 4,096 bytes apart"
    )
    assert last.message == "the grid has work for only 2 of the 132 SMs"


def test_advice_on_divergence_and_on_block_size():
    first, second = (
        finding.message
        for finding in launch("ragged", 200, 32, [], ["advice"]).findings[:1]
        + scale(["advice"], grid=200, block=40).findings[-1:]
    )
    assert "in 600 of 800 executions: the code that depends on it runs with 20 of 32 lanes (an estimated 28%" in first
    assert second.startswith("blocks of 40 threads leave 38% of their warps' lanes empty")


def test_a_good_kernel_gets_no_advice():
    assert not scale(["advice"], grid=200, block=256).findings


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (np.r_[255, 0:31], "5 sectors a request where 4 would do: its rows are misaligned or have gaps"),
        (8 * np.arange(32) ** 2, "32 sectors a request where 4 would do: its lanes' addresses are scattered"),
    ],
)
def test_a_row_that_wraps_around_is_not_called_scattered(words, cause):
    run, _ = visit({"advice": {"least_percent": 0}}, np.tile(words, (20, 1)))
    assert cause in run.findings[0].message
