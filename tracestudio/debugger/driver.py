"""Move one launch forwards: to breakpoints and watchpoints, or one thread to a set of instructions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tracestudio.debugger import formatting, frames, tracepoints
from tracestudio.debugger.breakpoints import Breakpoint, Point, Watchpoint
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.evaluation import Item
from tracestudio.debugger.events import Event, RegisterPlace
from tracestudio.debugger.inspection import Inspector
from tracestudio.debugger.probes import ALWAYS, thread_probe
from tracestudio.debugger.symbols import Activation, Symbols
from tracestudio.debugger.timeline import GOING_ON, Table, Timeline
from tracestudio.engine.layout import Control, Status
from tracestudio.engine.threads import WarpView, resident_warps
from tracestudio.ptx import flow
from tracestudio.ptx.types import U64
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import LANES, AccessKind
from tracestudio.trace.findings import Finding

ANY_FRAME = 1 << 40


class Thread(NamedTuple):
    warp: int
    lane: int


@dataclass
class Stop:
    """`reason` is breakpoint, watchpoint, step, launch, interrupt, fault, start (of history), exit (of the thread),
    done (the launch is) or end (of the job).
    """

    reason: str
    thread: Thread | None = None
    point: Point | None = None
    details: list[str] = field(default_factory=list)
    finding: Finding | None = None


class Driver:
    def __init__(self, timeline: Timeline, symbols: Symbols, points: list[Point]) -> None:
        self.timeline, self.symbols, self.points = timeline, symbols, points
        self.launch = timeline.execution.launch
        self.at: dict[int, list[Breakpoint]] = {}
        self.shown: dict[int, int] = {}  # warps that the user has seen at a pc, where they should not stop again

    @property
    def watchpoints(self) -> list[Watchpoint]:
        return [each for each in self.points if isinstance(each, Watchpoint) and each.enabled and each.place]

    def arm(self) -> None:
        self.at = tracepoints.by_instruction([p for p in self.points if isinstance(p, Breakpoint)], self.symbols)
        self.timeline.set_probes(tracepoints.probes_for(self.at, self.symbols))

    def first_thread(self) -> Thread:
        """Of the warp that runs next."""
        warp = self.timeline.running_warp
        return Thread(warp.number, flow.members(int(warp.paths[-1]["mask"]))[0])

    def only(self, pc: int) -> Any:
        return np.arange(len(self.timeline.steps)) == pc

    def lanes_for(self, point: Breakpoint, warp: WarpView) -> tuple[list[int], list[str]]:
        """The lanes that a breakpoint stops, and an error in its condition, which stops all."""
        try:
            return tracepoints.matching_lanes(self.symbols, warp, point.test(self.symbols)), []
        except DebugError as problem:
            lanes = tracepoints.matching_lanes(self.symbols, warp, "")
            return lanes, [f"Error in testing condition for breakpoint {point.number}:", str(problem)]

    def resume(self) -> Stop:
        """Run all warps until something stops them."""
        timeline = self.timeline
        timeline.run_only(None)
        passing = {}
        for number, pc in self.shown.items():
            warp = timeline.warp(number)
            there = warp and warp.record["alive"] and warp.paths[-1]["pc"] == pc
            if warp and there and any(self.lanes_for(point, warp)[0] for point in self.at.get(pc, ())):
                passing[number] = pc
        self.shown, skip = passing, False
        while not isinstance(status := self._go(None, skip), Stop):
            now, skip = timeline.now, True
            if self.shown.get(now.warp) == now.pc:
                del self.shown[now.warp]
            elif stop := self._breakpoint():
                return stop
        return status

    def run_thread(self, thread: Thread, wanted: Any, limit: int = ANY_FRAME, moving: bool = True) -> Stop:
        """Run a thread's warp until the thread is at a `wanted` instruction with its frame within `limit`.

        With `moving`, it first executes the one that it stands at. Other warps run only when it waits for them.
        """
        timeline = self.timeline
        wanted = np.broadcast_to(wanted, len(timeline.steps))
        breakpoints = timeline.probes * moving
        probes = np.where(wanted, np.where(breakpoints, ALWAYS, thread_probe()), breakpoints)
        table, skip = timeline.stepping_table(probes, (*thread, limit)), moving
        timeline.run_only(thread.warp)
        self.shown.pop(thread.warp, None)
        while not isinstance(status := self._go(table, skip), Stop):
            warp, skip = timeline.warp(thread.warp), status == Status.STOPPED
            if warp is None or not warp.record["alive"] >> thread.lane & 1:
                return Stop("exit")
            if not skip:
                if stop := self._unblock(warp):
                    return stop
            elif timeline.now.warp == thread.warp and warp.paths[-1]["mask"] >> thread.lane & 1:
                if moving and (stop := self._breakpoint(thread.lane)):
                    return stop
                if wanted[timeline.now.pc] and warp.record["frame"][thread.lane] <= limit:
                    return Stop("step", thread)
        return status

    def _unblock(self, waiting: WarpView) -> Stop | None:
        """Move the block's other warps up to the barrier; if that is not enough, let the scheduler take over."""
        timeline = self.timeline
        table = timeline.stepping_table(self.symbols.after[Control.BARRIER] * ALWAYS)
        others = [
            each for each in resident_warps(timeline.execution) if each.record["block"] == waiting.record["block"]
        ]
        was_waiting = waiting.record["waiting"]
        for other in others:
            if waiting.record["waiting"] and other.record["alive"] and not other.record["waiting"]:
                timeline.run_only(other.number)
                self.shown.pop(other.number, None)
                status = self._go(table, False)
                while status == Status.STOPPED and waiting.record["waiting"]:
                    status = self._go(table, True)
                if isinstance(status, Stop):
                    return status
        timeline.run_only(waiting.number if was_waiting and not waiting.record["waiting"] else None)
        return None

    def _go(self, table: Table | None, skip: bool) -> Status | Stop:
        """Run to a probe, or until a warp that runs alone cannot go on."""
        timeline, status = self.timeline, Status.CHUNK_FULL
        while status in GOING_ON:
            timeline.poll()
            chunks: list[Chunk] | None = [] if self.watchpoints else None
            status, skip = timeline.run(table, skip, chunks=chunks), False
            if chunks and (events := self.watched_events(chunks)):
                end = timeline.now
                for event, point in events:
                    if stop := self.watch_stop(event, point):
                        return stop
                timeline.seek(end if status in (Status.OK, Status.YIELD, Status.STOPPED) else timeline.now)
                status = status if status in (Status.OK, Status.YIELD, Status.STOPPED) else Status.CHUNK_FULL
        return self.ending() if status in (Status.DONE, Status.FAULT) else status

    def ending(self) -> Stop:
        """The launch is done or has faulted. After a fault, go back to just before it."""
        if self.timeline.status == Status.DONE:
            return Stop("done")
        finding, launch, timeline = self.launch.faults[-1], self.launch, self.timeline
        assert finding.block and finding.thread
        thread = thread_at(launch.grid, launch.block, finding.block, finding.thread)
        if finding.kind != "deadlock":
            timeline.seek(timeline.before(timeline.position - 1, thread.warp, finding.instruction))
        return Stop("fault", thread, finding=finding)

    def _breakpoint(self, only_lane: int | None = None) -> Stop | None:
        timeline, stop = self.timeline, None
        warp = timeline.running_warp
        for point in self.at.get(timeline.now.pc, ()):
            lanes, errors = self.lanes_for(point, warp)
            if point.logged and not errors:
                point.hits += bool(lanes)
                rows = tracepoints.log(point, self.symbols, warp, lanes)
                timeline.act(lambda rows=rows: self.launch.printed.extend(rows))  # type: ignore[misc]
            elif (lanes := [each for each in lanes if only_lane in (None, each)]) and _counts(point):
                stop = stop or Stop("breakpoint", Thread(warp.number, lanes[0]), point, errors)
        return stop

    def watched_events(self, chunks: list[Chunk]) -> list[tuple[Event, Watchpoint]]:
        found = [
            (e, p) for p in self.watchpoints for chunk in chunks if p.place for e in p.place.events(chunk, p.kinds)
        ]
        return sorted(found, key=lambda each: each[0])

    def watch_stop(self, event: Event, point: Watchpoint) -> Stop | None:
        """Go to just after an event, and say whether the watchpoint stops for it."""
        timeline = self.timeline
        timeline.seek(timeline.before(event.position, event.warp, event.pc))
        old = point.last_value if isinstance(point.place, RegisterPlace) else self.watched_value(event, point)
        data = self._watched_bytes(event, point)
        place = formatting.place_of(self.users_activation(event), self.symbols.module.name)
        timeline.seek(timeline.before(event.position + 1)._replace(acts=timeline.now.acts))
        new = point.last_value = self.watched_value(event, point)
        changed = old != new or data != self._watched_bytes(event, point)
        if not (changed or AccessKind.LOAD in point.kinds):
            return None
        details = [f"Old value = {old}", f"New value = {new}"] if changed else [f"Value = {new}"]
        try:
            inspector = self.inspector(Thread(event.warp, event.lane))
            if point.condition and not inspector.holds(inspector.parse(point.condition))[0]:
                return None
        except DebugError as problem:
            details += [f"Error in testing condition for watchpoint {point.number}:", str(problem)]
        details.append(
            f"{'Written' if changed else 'Accessed'} at {place}: {self.launch.code.instructions[event.pc].text}"
        )
        return Stop("watchpoint", Thread(event.warp, event.lane), point, details) if _counts(point) else None

    def users_activation(self, event: Event) -> Activation:
        """Where an event is in the user's source. Under -G, atomicAdd and its like are calls of their own."""
        own, origin = self.symbols.chains[event.pc][0], self.timeline.now
        if self.symbols.stoppable[event.pc] or not self.symbols.stoppable.any():
            return own
        self.timeline.seek(self.timeline.before(event.position, event.warp, event.pc))
        stack = self.backtrace(Thread(event.warp, event.lane))
        self.timeline.seek(origin)
        return next((frame.activation for frame in stack if self.symbols.stoppable[frame.pc]), own)

    def _watched_bytes(self, event: Event, point: Watchpoint) -> bytes:
        if point.place is None or isinstance(point.place, RegisterPlace):
            return b""
        return self.timeline.resident(event.warp).generic(event.lane, point.place.address)[: point.place.size].tobytes()

    def watched_value(self, event: Event, point: Watchpoint) -> str:
        assert point.place and point.type
        inspector = Inspector(self.symbols, self.timeline.resident(event.warp), [event.lane], event.pc)
        if isinstance(point.place, RegisterPlace):
            item = Item(point.type, registers=((0, point.type.size, int(point.place.written[event.pc])),))
        else:
            item = Item(point.type, address=inspector.lanes.constant(U64, point.place.address))
        return formatting.safe_text(inspector, item)

    def backtrace(self, thread: Thread) -> list[frames.Frame]:
        warp = self.timeline.warp(thread.warp)
        return frames.backtrace(self.symbols, warp, thread.lane) if warp else []

    def inspector(self, thread: Thread, level: int = 0, edit: Callable[..., None] | None = None) -> Inspector:
        stack = self.backtrace(thread)
        if not stack:
            raise DebugError("The thread has exited.")
        return Inspector(self.symbols, self.timeline.resident(thread.warp), [thread.lane], stack[level], edit)


def _counts(point: Point) -> bool:
    point.hits += 1
    point.ignored, stops = max(point.ignored - 1, 0), not point.ignored
    return stops


def linear(index: tuple[int, ...], shape: tuple[int, ...]) -> int:
    return index[0] + shape[0] * (index[1] + shape[1] * index[2])


def thread_at(grid: tuple[int, ...], shape: tuple[int, ...], block: tuple[int, ...], thread: tuple[int, ...]) -> Thread:
    place, lane = divmod(linear(thread, shape), LANES)
    return Thread(linear(block, grid) * -(-math.prod(shape) // LANES) + place, lane)
