"""One launch's past and present. Runs are deterministic, so a checkpoint and the user's acts since give any moment."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.debugger import checkpoints
from tracestudio.debugger.checkpoints import Pages
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.inspection import Edit
from tracestudio.debugger.probes import ALWAYS
from tracestudio.debugger.symbols import Symbols, private_plan
from tracestudio.engine import layout
from tracestudio.engine.execution import NEVER, Execution
from tracestudio.engine.layout import Status
from tracestudio.engine.memory import host_address
from tracestudio.engine.recorder import Recorder
from tracestudio.engine.threads import WarpView, resident_warps
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import Extra
from tracestudio.trace.launch import Launch

ANY, BLOCKED = -1, -2  # in place of a moment's warp
GOING_ON = (Status.CHUNK_FULL, Status.NEED_SLOT, Status.HOST_CALL)
_CHECKPOINT_SECONDS = 0.015  # of running, which bounds the replay that a step backwards needs
_MOST_CHECKPOINTS, _MOST_BYTES = 400, 1 << 30
_FIRST_WINDOW, _LARGEST_WINDOW = 1 << 15, 1 << 21
_SCHEDULER_FIELDS = ("current", "turn", "in_turn", "focus")
Table = NDArray[Any]  # of `layout.STEP`


class Moment(NamedTuple):
    """Warps that wait execute nothing, so several can be about to run at one position; `warp` and `pc` say which."""

    position: int
    acts: int
    warp: int = ANY
    pc: int = -1


class Interrupted(Exception):
    """The user asked to stop."""


class _Untiered:
    """Stands in for the plan's tiering while a copy of its steps runs, which it could not keep up to date."""

    def review(self, execution: Execution) -> None:
        pass


class _Execution(Execution):
    def go(self, table: Table | None, stop_at: int, chunks: list[Chunk] | None) -> Status:
        """`advance` on a copy of the plan's steps, or on those themselves, recording into `chunks` if there are any."""
        plan, machine, tiering = self.plan, self.machine, self.plan.tiering
        machine["steps"], machine["stop_at"] = host_address(plan.tables.steps if table is None else table), stop_at
        if chunks is not None:
            self.recorder, self.deliver = Recorder.borrow(Extra.NONE), chunks.append
            self.sites["last_mask"], self.sites["known_mask"] = 0, -1
            for name, value in self.recorder.fields.items():
                machine[name] = value
        self._open_chunk()
        plan.tiering = tiering if table is None else _Untiered()  # type: ignore[assignment]
        try:
            return self.advance()
        finally:
            plan.tiering = tiering
            if self.recorder:
                self._close_chunk()
                self.recorder.give_back()
                self.recorder, machine["recording"] = None, 0


class Timeline:
    """Going forwards from a past moment forgets what had come after it."""

    def __init__(
        self, symbols: Symbols, launch: Launch, keep_going: bool, pages: Pages, poll: Callable[[], None]
    ) -> None:
        """`poll` is called between chunks, and may raise `Interrupted`."""
        plan = private_plan(symbols, launch.device, launch.block, launch.cluster, launch.shared_bytes)
        self.execution = _Execution(symbols.kernel, launch, None, keep_going, plan)
        self.machine, self.steps, self.poll = self.execution.machine, plan.tables.steps, poll
        self.machine["debugging"] = 1
        self.status, self.probes = Status.OK, np.zeros(len(self.steps), np.int64)
        self._acts: list[tuple[Moment, Callable[[], None]]] = []
        self._acts_done = 0
        self._checkpoints: list[checkpoints.Checkpoint] = []
        self._pages, self._seconds_run, self._seconds_due = pages, 0.0, _CHECKPOINT_SECONDS
        while self._go(self.stepping_table(0), 0) in GOING_ON:
            pass
        self._checkpoint()

    @property
    def position(self) -> int:
        return self.execution.position

    @property
    def is_undisturbed(self) -> bool:
        """Whether positions are those of a plain run."""
        return not self._acts_done

    @property
    def pages(self) -> Pages:
        return self._pages

    @property
    def running_warp(self) -> WarpView:
        return WarpView(self.execution, self.machine["warp"])

    @property
    def now(self) -> Moment:
        if self.status != Status.STOPPED:
            return Moment(self.position, self._acts_done, BLOCKED if self.status in (Status.OK, Status.YIELD) else ANY)
        warp = self.running_warp
        return Moment(self.position, self._acts_done, warp.number, int(warp.paths[-1]["pc"]))

    def before(self, position: int, warp: int = ANY, pc: int = -1) -> Moment:
        """The moment before a past event."""
        return Moment(position, sum(moment.position <= position for moment, _ in self._acts), warp, pc)

    def warp(self, number: int) -> WarpView | None:
        """A warp of a block that has started and not been retired."""
        execution, machine = self.execution, self.machine
        if machine["cluster_blocks"] > 1:
            return next((each for each in resident_warps(execution) if each.number == number), None)
        block, place = divmod(number, int(machine["warps_per_block"]))
        for slot in execution.slot_addresses[: machine["resident"]]:
            first = execution.record_at(execution.record_at(slot, layout.CLUSTER)["first_block"], layout.BLOCK)
            if first["index"] == block:
                return WarpView(execution, first["first_warp"] + place * machine["warp_stride"])
        return None

    def resident(self, number: int) -> WarpView:
        if (warp := self.warp(number)) is None:
            raise DebugError("The thread's block is not running.")
        return warp

    def set_probes(self, probes: dict[int, int]) -> None:
        """They reach the plan only when it next runs, so that going back never waits for code to be fused anew."""
        self.probes[:] = 0
        self.probes[list(probes)] = list(probes.values())

    def stepping_table(self, probes: Any, words: tuple[int, ...] = ()) -> Table:
        """The steps with other probes and no fused code, and after them `words` for the probes to read."""
        table = np.zeros(len(self.steps) + 1, layout.STEP)
        raw = table.view(np.int64)
        raw[: self.steps.nbytes // 8] = self.steps.view(np.int64)
        raw[self.steps.nbytes // 8 :][: len(words)] = words
        table["fused"][:-1], table["probe"][:-1] = 0, probes
        return table

    def run(
        self, table: Table | None = None, skip: bool = False, stop_at: int = NEVER, chunks: list[Chunk] | None = None
    ) -> Status:
        """Go forwards for about a chunk. `skip` passes the probe of the instruction that is about to run."""
        self._forget_future()
        self.machine["resuming"] |= skip
        if table is None and (self.probes != self.steps["probe"]).any():
            self.steps["probe"] = self.probes
            self.execution.plan.tiering.probes_changed()
        return self._go(table, stop_at, chunks)

    def settle(self) -> Status:
        """Go on, executing nothing, until some warp is about to."""
        table = self.stepping_table(0)
        while self.run(table, stop_at=self.position) in GOING_ON:
            pass
        return self.status

    def act(self, change: Callable[[], None]) -> None:
        """Do something that the kernel would not have done, now and in every replay."""
        self._forget_future()
        self._acts.append((self.now, change))
        self._acts_done += 1
        change()

    def edit(self, number: int, edit: Edit) -> None:
        def change() -> None:
            warp = self.resident(number)
            warp.record["irregular"] = 1  # fused code may no longer assume how its lanes' registers relate
            edit(warp)

        self.act(change)

    def run_only(self, number: int | None) -> None:
        """From now on run one warp alone, or with None all in their turns."""

        def change() -> None:
            self.machine["focus"] = 0 if number is None else self.resident(number).address
            self.machine["moved"], self.machine["idle_turns"] = 1, 0  # else this round might look like a deadlock
            self.status = Status.CHUNK_FULL

        if (
            self.machine["focus"] != (0 if number is None else self.resident(number).address)
            or self.now.warp == BLOCKED
        ):
            self.act(change)

    def admit(self, clusters: int) -> None:
        """Start blocks before their turn. They execute nothing until it comes."""

        def change() -> None:
            machine, table = self.machine, self.stepping_table(0)
            kept, wanted = {name: machine[name] for name in _SCHEDULER_FIELDS}, machine["next_cluster"] + clusters
            while machine["next_cluster"] < wanted:
                machine["admit"], machine["turn"], machine["focus"] = 1, 0, 0
                self.execution.go(table, self.position, None)
            for name, value in kept.items():
                machine[name] = value
            self.status = Status.CHUNK_FULL

        self.act(change)

    def seek(self, moment: Moment, chunks: list[Chunk] | None = None) -> None:
        """Go to a moment that has been. With `chunks`, it must lie ahead, and the way there is recorded."""

        def precedes(position: int, acts: int) -> bool:
            return acts <= moment.acts and (position < moment.position or (position, ANY) == moment[::2])

        start = next((c for c in reversed(self._checkpoints) if precedes(c.position, c.acts)), self._checkpoints[0])
        usable = self.status in (Status.STOPPED, Status.OK, Status.YIELD, *GOING_ON)
        if chunks is None and not (usable and start.position <= self.position and precedes(*self.now[:2])):
            checkpoints.restore(self.execution, start)
            self._acts_done, self._pages, self._seconds_run = start.acts, start.pages, 0.0
            self.status = Status.STOPPED if start is self._checkpoints[0] else Status.CHUNK_FULL
        self.replay(moment, chunks=chunks)

    def replay(
        self, moment: Moment, chunks: list[Chunk] | None = None, stopped: Callable[[], None] | None = None
    ) -> None:
        """Go on to a moment that has been. `stopped` is called at each probe on the way."""
        fast = chunks is None and stopped is None and moment.position - self.position > 2 * _FIRST_WINDOW
        table = self.stepping_table(self.probes if stopped else 0)
        if fast:
            self.execution.plan.tiering.review(self.execution)
            table["fused"][:-1], table["pattern_checks"][:-1] = self.steps["fused"], self.steps["pattern_checks"]
        while self._acts_done < moment.acts:
            when, change = self._acts[self._acts_done]
            self._reach(when, table, chunks, stopped)
            self._acts_done += 1
            change()
        self._reach(moment, table, chunks, stopped)

    def windows(self, end: Moment) -> Iterator[Moment]:
        """Go to the start of ever earlier and longer stretches of the past, and yield each one's end."""
        length = _FIRST_WINDOW
        while end.position:
            self.poll()
            start = self.before((end.position - 1) // length * length)
            self.seek(start)
            if length == _FIRST_WINDOW:  # the next step backwards will want it too
                self._checkpoint()
            start = self.now
            yield end
            if start.position >= end.position:  # nothing can stop inside a collective that is under way
                start = self.before(start.position - 2)
            end, length = start, min(8 * length, _LARGEST_WINDOW)

    def history(self, end: Moment) -> Iterator[Chunk]:
        """The trace before a moment, the latest chunk first. The caller seeks afterwards."""
        for window_end in self.windows(end):
            chunks: list[Chunk] = []
            self.replay(window_end, chunks)
            yield from reversed(chunks)

    def _reach(
        self, moment: Moment, table: Table, chunks: list[Chunk] | None, stopped: Callable[[], None] | None
    ) -> None:
        if self.now[::2] == moment[::2] and self.now.pc == moment.pc and moment.warp != ANY:
            return
        stop_at = NEVER if moment.warp == BLOCKED else moment.position
        while (status := self._go(table, stop_at, chunks)) in GOING_ON or (
            status == Status.STOPPED and self.position < stop_at
        ):
            if status == Status.STOPPED and stopped:
                stopped()
                self.machine["resuming"] = 1
        while moment.warp >= 0 and status == Status.STOPPED and self.position == stop_at and self.now[2:] != moment[2:]:
            self.machine["resuming"], everywhere = 1, self.stepping_table(ALWAYS)
            while (status := self._go(everywhere, NEVER, chunks)) in GOING_ON:
                pass

    def _go(self, table: Table | None, stop_at: int, chunks: list[Chunk] | None = None) -> Status:
        began = time.perf_counter()
        self.status = self.execution.go(table, stop_at, chunks)
        self._seconds_run += time.perf_counter() - began
        if self.status not in GOING_ON:
            self.machine["resuming"] = 0
        elif self._seconds_run > self._seconds_due and self.status == Status.CHUNK_FULL:
            self._checkpoint()
        return self.status

    def _checkpoint(self) -> None:
        key, began = (self.position, self._acts_done), time.perf_counter()
        if not any((each.position, each.acts) == key for each in self._checkpoints):
            self._checkpoints.append(checkpoints.capture(self.execution, self._acts_done, self._pages))
            self._pages = self._checkpoints[-1].pages
            self._checkpoints.sort(key=lambda each: (each.position, each.acts))
            self._seconds_due = max(_CHECKPOINT_SECONDS, 1.5 * (time.perf_counter() - began))
            self._thin_out()
        self._seconds_run = 0.0

    def _thin_out(self) -> None:
        """Drop every other one of the older checkpoints."""
        kept = self._checkpoints
        while len(kept) > 3 and (len(kept) > _MOST_CHECKPOINTS or checkpoints.held_bytes(kept[1:]) > _MOST_BYTES):
            del kept[1 : len(kept) * 3 // 4 : 2]

    def _forget_future(self) -> None:
        del self._acts[self._acts_done :]
        while self._checkpoints[-1].position > self.position or self._checkpoints[-1].acts > self._acts_done:
            self._checkpoints.pop()
