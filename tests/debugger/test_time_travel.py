"""Whatever the user does on the way, a launch still gives the H100's results, and the past is as it was."""

import random

import pytest
from cases import cases

from tracestudio.api.launching import execution_type
from tracestudio.debugger import formatting, stepping, timeline
from tracestudio.debugger.driver import Driver, Thread
from tracestudio.debugger.symbols import Symbols
from tracestudio.engine.layout import Status
from tracestudio.engine.threads import resident_warps
from tracestudio.errors import KernelError
from tracestudio.ptx import flow

NAMES = "*_debug recursion struct_params spin_lock lookback_scan device_malloc warp_* tiled_matmul virtual_calls"
MORE = "nested_divergence noinline_calls local_arrays irreducible switch_machine cooperative_groups"
CASES = {str(case): case for case in cases(*(f"kernels/{name}" for name in f"{NAMES} {MORE}".split()))}


def visible_state(driver):
    """What a user can see: memory, and each living thread's place and variables."""
    execution = driver.timeline.execution
    warps = [warp for warp in resident_warps(execution) if warp.record["alive"]]
    threads = [Thread(warp.number, flow.members(int(warp.record["alive"]))[0]) for warp in warps[:2]]
    inspectors = [driver.inspector(thread) for thread in threads]
    return (
        [each.bytes.tobytes() for each in execution.kernel.image.memory.allocations],
        [(warp.number, warp.shared().tobytes(), warp.paths[["pc", "mask"]].tolist()) for warp in warps],
        [formatting.safe_text(each, each.locate(v), 8) for each in inspectors for v in each.activation.variables],
        len(execution.launch.printed),
    )


class Wanderer:
    """Stands in for an execution, and steps to and fro before it lets the launch end."""

    def __init__(self, kernel, launch, deliver, keep_going):
        symbols = Symbols(kernel)
        self.driver = Driver(timeline.Timeline(symbols, launch, keep_going, {}, lambda: None), symbols, [])
        self.random, self.seen = random.Random(kernel.function.name), []

    def move(self):
        driver, pick = self.driver, self.random.choice
        warp = pick([each for each in resident_warps(driver.timeline.execution) if each.record["alive"]])
        thread, over = Thread(warp.number, pick(flow.members(int(warp.record["alive"])))), pick([False, True])
        choice, before = self.random.randrange(6), driver.timeline.position
        if choice == 0:
            if stepping.step_back(driver, thread, pick(["line", "instruction"]), over).reason == "step":
                assert driver.timeline.position < before
                self.seen = [each for each in self.seen if each[0][:2] < driver.timeline.now[:2]]
                self.seen = [each for each in self.seen if each[0].acts <= driver.timeline.now.acts]
            return
        if choice > 1:
            (stepping.step_line if choice > 2 else stepping.step_instruction)(driver, thread, over)
        if choice == 1 or driver.timeline.status != Status.STOPPED:
            driver.timeline.run_only(None)
            while driver.timeline.run(stop_at=driver.timeline.position + pick([0, 7, 300])) in timeline.GOING_ON:
                pass

    def advance(self):
        line = self.driver.timeline
        for _ in range(25):
            self.move()
            if line.status == Status.DONE:
                break
            self.seen.append((line.now, visible_state(self.driver)))
        for moment, state in self.random.sample(self.seen, min(6, len(self.seen))):
            line.seek(moment)
            assert (line.now, visible_state(self.driver)) == (moment, state)
        assert line.status == Status.DONE or self.driver.resume().reason == "done"
        return Status.DONE

    def close(self):
        self.driver.timeline.execution.close()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_wandering_changes_no_result(case, monkeypatch):
    monkeypatch.setattr(timeline, "_FIRST_WINDOW", 64)
    token = execution_type.set(Wanderer)
    try:
        case.run(record=False)
    finally:
        execution_type.reset(token)


FAULTS = "*_past_end global_read_before_start misaligned_global null_pointer deep_recursion failed_assert trap_reached"


@pytest.mark.parametrize("case", cases(*(f"faults/{name}" for name in FAULTS.split())), ids=str)
def test_a_fault_stops_before_its_instruction_in_its_thread(case):
    with pytest.raises(KernelError) as plain:
        case.run(record=False)

    class Stopper(Wanderer):
        def advance(self):
            driver, stop = self.driver, self.driver.resume()
            assert stop.finding.kind == plain.value.finding.kind
            assert driver.launch.locate(*stop.thread) == (plain.value.finding.block, plain.value.finding.thread)
            assert driver.backtrace(stop.thread)[0].pc == driver.timeline.now.pc
            assert driver.timeline.position == plain.value.run.warp_instructions - 1
            raise KernelError(stop.finding, driver.launch)

    token = execution_type.set(Stopper)
    try:
        with pytest.raises(KernelError):
            case.run(record=False)
    finally:
        execution_type.reset(token)
