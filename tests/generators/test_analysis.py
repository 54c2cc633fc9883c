import dataclasses
import threading
from collections import Counter

import numpy as np
import pytest
from cases import cases
from hand_kernels import launch, module, scale

import tracestudio
from tracestudio.cli.main import main
from tracestudio.plugins import EventGenerator, Extra, Generator, Metric, PerInstruction, Result, Table, registry

REPEATABLE = [
    "advice",
    "mix",
    "roofline",
    "flow",
    "balance",
    "locality",
    "sharing",
    "watch",
    "cache",
    "timing",
    "occupancy",
]


@pytest.fixture
def install(monkeypatch):
    def add(*kinds):
        known = registry.generators() | {kind.name: kind for kind in kinds}
        monkeypatch.setattr(registry, "generators", lambda: known)

    return add


def plain(value):
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    return [plain(each) for each in value] if isinstance(value, list | tuple) else repr(value)


@pytest.mark.parametrize("case", cases("kernels/histogram", "kernels/spin_lock", "kernels/local_arrays")[:4], ids=str)
def test_live_later_and_stored_results_agree(case, tmp_path):
    live = case.run(generators=REPEATABLE)[-1]
    assert not [result.error for result in live.results.values() if result.error]
    live.save(tmp_path / "live.tstrace")
    trace = tracestudio.open(tmp_path / "live.tstrace")
    assert plain(dict(trace.launches[0].results)) == plain(live.results)
    trace.launches[0].results.clear()
    trace.analyse(REPEATABLE)
    assert plain(dict(trace.launches[0].results)) == plain(live.results)


def test_a_fault_leaves_results_for_what_ran():
    with pytest.raises(tracestudio.KernelError) as caught:
        module().launch("exchange", 4, 64, [np.zeros(160, np.uint32)], generators=REPEATABLE)
    run = caught.value.run
    assert not [result.error for result in run.results.values() if result.error]
    assert (run.results["timing"].arrays["block_sm"] >= 0).tolist() == [True, True, True, False]


class Threads(Generator):
    name = "threads"

    def begin_launch(self):
        self.seen = []

    def consume(self, chunk):
        self.seen.append((chunk.start, threading.current_thread() is threading.main_thread()))

    def end_launch(self):
        return Result(arrays={"seen": self.seen})


def test_long_launches_are_consumed_in_order_on_a_worker_that_ends(install):
    install(Threads)
    run = launch("stairs", 800, 64, [], ["threads"])
    starts, on_main = run.results["threads"].arrays["seen"].T.tolist()
    assert starts == [chunk.start for chunk in run.chunks]
    assert on_main[0] and len(on_main) > 5 and not any(on_main[1:])
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("generators")]


@pytest.mark.parametrize("method", ["__init__", "begin_trace", "begin_launch", "consume", "end_launch"])
def test_a_generator_that_raises_is_named_and_the_rest_survives(install, method):
    def fail(self, *arguments):
        if method != "consume" or arguments[0].start:
            raise ValueError("on purpose")

    install(
        type("Broken", (Threads,), {"name": "broken", method: fail}),
        type("User", (Threads,), {"name": "user", "uses": ("broken",)}),
    )
    run = module().launch("stairs", 500, 64, generators=["user", "activity"])
    assert run.results["broken"].error.startswith(
        "the generator broken failed: ValueError: on purpose (test_analysis.py:"
    )
    assert "needs broken" in run.results["user"].error
    assert run.complete and run.chunks and run.metrics["branches"] == 500 * 501


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        (None, "must return a Result"),
        (Result(metrics={"count": 3}), "'count' must be a Metric"),
        (Result(tables=[Table("Uneven", {"a": [1], "b": []})]), "differ in length"),
        (Result(per_instruction={"short": PerInstruction("Short", [1])}), "each of the 5 instructions"),
        (Result(arrays={"things": [object()]}), "only numbers or text"),
    ],
)
def test_a_malformed_result_is_an_error_of_its_generator(install, result, complaint):
    install(type("Odd", (Threads,), {"name": "odd", "end_launch": lambda self: result}))
    assert complaint in module().launch("stairs", generators=["odd"]).results["odd"].error


def test_generators_that_use_each_other_are_refused(install):
    install(type("Loop", (Threads,), {"name": "loop", "uses": ("loop",)}))
    with pytest.raises(tracestudio.Error, match="circle"):
        scale(["loop"])


class ValuesByChunk(Generator):
    """A value profiler: how often each value was loaded, stored, or left in a register by an fma."""

    name = "by_chunk"
    needs = Extra.MEMORY_VALUES | Extra.REGISTER_VALUES

    def begin_launch(self):
        self.counts = {name: Counter() for name in ("load", "store", "fma")}

    def consume(self, chunk):
        kinds = np.repeat(chunk.accesses["kind"], np.bitwise_count(chunk.accesses["mask"]))
        for kind, name in enumerate(("load", "store")):
            self.counts[name].update(chunk.memory_values.view(np.float32)[kinds == kind].tolist())
        is_fma = np.array([each.opcode == "fma" for each in self.launch.code.instructions])
        for dump in chunk.register_values[is_fma[chunk.register_values["instruction"]]]:
            bits = [value for lane, value in enumerate(dump["lanes"]) if dump["mask"] >> lane & 1]
            self.counts["fma"].update(np.array(bits, np.uint32).view(np.float32).tolist())

    def end_launch(self):
        return Result(arrays={name: sorted(counts.elements()) for name, counts in self.counts.items()})


class ValuesByEvent(EventGenerator):
    name = "by_event"
    needs, begin_launch, end_launch = ValuesByChunk.needs, ValuesByChunk.begin_launch, ValuesByChunk.end_launch

    def event(self, event):
        for access in event.accesses:
            self.counts[access.kind.name.lower()].update(access.values(np.float32).ravel().tolist())
        if event.instruction.opcode == "fma":
            self.counts["fma"].update(event.registers["%f1"].astype(np.uint32).view(np.float32).tolist())


@pytest.mark.parametrize("kind", [ValuesByChunk, ValuesByEvent])
def test_a_value_profiler(install, kind):
    install(kind)
    arrays, loaded = scale([kind.name], stride=3, block=40).results[kind.name].arrays, 3.0 * np.arange(80)
    assert arrays["load"].tolist() == loaded.tolist()
    assert arrays["store"].tolist() == arrays["fma"].tolist() == (2 * loaded + 1).tolist()


class Branches(EventGenerator):
    name = "branches"
    opcodes = ("bra",)

    def begin_trace(self):
        self.rows = []

    def event(self, event):
        self.rows.append((event.position, event.block[0], event.mask.bit_count(), len(event.lanes), event.stack_depth))

    def end_launch(self):
        return Result(arrays={"rows": self.rows})

    def end_trace(self):
        return Result({"events": Metric(len(self.rows), "Events")})


def test_events_and_a_result_for_the_whole_trace(install):
    install(Branches)
    trace = launch("ragged", 2, 32, [], []).trace
    trace.analyse(["branches", "timer"])
    assert trace.launches[0].results["branches"].arrays["rows"].tolist()[3:5] == [[14, 0, 8, 0, 2], [21, 1, 32, 24, 1]]
    assert trace.results["branches"].metrics["events"].value == 8
    assert trace.results["timer"].tables[0].columns["warp instructions"] == [32]


def test_only_a_launch_with_the_same_events_reuses_results(tmp_path):
    (source := tmp_path / "k.cu").write_text(
        "__global__ void k(int *p, int step, int x) { p[threadIdx.x * step] = x; }"
    )
    launches = [
        f'[[launches]]\nblock = 32\narguments = ["@p", {step}, {x}]\n' for x, step in enumerate((1, 8, 1, 2, 8))
    ]
    head = f'source = "{source.name}"\ngenerators = ["roofline", "timer"]\nbuffers.p = "int32[256]"\n'
    (tmp_path / "k.toml").write_text(head + "".join(launches))
    assert main(["run", str(tmp_path / "k.toml"), "-o", str(tmp_path / "k.tstrace")]) == 0
    stored = tracestudio.open(tmp_path / "k.tstrace").launches
    assert [each.metrics["global_store_sectors"] for each in stored] == [4, 32, 4, 8, 32]
    assert main(["run", str(tmp_path / "k.toml"), "-g", "none", "-g", "memory", "-o", str(tmp_path / "k.tstrace")]) == 0
    stored = tracestudio.open(tmp_path / "k.tstrace").launches
    assert [each.metrics["global_store_sectors"] for each in stored] == [4, 32, 4, 8, 32]
    assert stored[0].results["memory"] is stored[2].results["memory"]
