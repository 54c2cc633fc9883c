"""A debugging session: one target, its breakpoints, and while it runs, the thread in focus."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import replace

from tracestudio.api.devices import find_device
from tracestudio.api.jobs import Outcome, load_source
from tracestudio.cuda.demangle import short_name
from tracestudio.debugger import events, formatting, stepping
from tracestudio.debugger.breakpoints import Point, Points, Watchpoint
from tracestudio.debugger.checkpoints import Pages
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.driver import Driver, Stop, Thread, linear
from tracestudio.debugger.evaluation import Item
from tracestudio.debugger.events import Event, MemoryPlace
from tracestudio.debugger.frames import Frame
from tracestudio.debugger.inferior import Inferior
from tracestudio.debugger.inspection import Inspector
from tracestudio.debugger.symbols import Symbols
from tracestudio.debugger.timeline import GOING_ON, Interrupted, Timeline
from tracestudio.engine.layout import Status
from tracestudio.errors import KernelError
from tracestudio.io.launch_file import LaunchFile
from tracestudio.trace.device import Device
from tracestudio.trace.launch import unravel

_CATCH_UP_INSTRUCTIONS = 20_000_000


class Session:
    """Its methods block until the target stops; `interrupt` alone may be called from another thread meanwhile."""

    def __init__(self, launch_file: LaunchFile, output: Callable[[str], None], debug_build: bool = True) -> None:
        """`output` gets what the target prints. Without `debug_build` it is compiled as for a plain run."""
        compiler = replace(launch_file.compiler, debug=launch_file.compiler.debug or debug_build)
        self.launch_file = replace(launch_file, compiler=compiler, record=False, generators={})
        self.output = output
        self.points = Points()
        self.break_on_launch, self.catch_up = False, True
        self.history: dict[str, Item] = {}
        self.driver: Driver | None = None
        self.focus, self.level = Thread(0, 0), 0  # `level` is the selected frame
        self.launch_number = -1
        self.outcome: Outcome | None = None  # of the last run that ended
        self._inferior: Inferior | None = None
        self._interrupted, self._lines_shown = False, 0
        self._fault: tuple[int, Stop] | None = None
        self._pages: Pages = {}
        self._symbols_of = functools.cache(Symbols)
        self._instruction_limit = math.inf

    @functools.cached_property
    def kernels(self) -> list[Symbols]:
        """Those that the target launches; a program's are not known beforehand."""
        if self.launch_file.program:
            return []
        module = load_source(self.launch_file)
        return [Symbols(module.kernel(name)) for name in {each.kernel: None for each in self.launch_file.launches}]

    @property
    def known_kernels(self) -> list[Symbols]:
        """The running one first."""
        running = [self.driver.symbols] if self.driver else []
        return running + [each for each in self.kernels if not running or each.code.kernel != running[0].code.kernel]

    @property
    def home_file(self) -> str | None:
        """The file that a bare line number means before the first stop; None leaves that to each kernel."""
        source = self.launch_file.source
        return self.kernels[0].home_file if self.kernels else source.name if source.suffix == ".cu" else None

    @property
    def device(self) -> Device:
        return find_device(self.launch_file.device, self.launch_file.device_fields)

    @property
    def is_running(self) -> bool:
        return self._inferior is not None

    @property
    def stopped(self) -> Driver:
        if self.driver is None:
            raise DebugError("No kernel is running." if self._inferior else "The program is not being run.")
        return self.driver

    @property
    def stack(self) -> list[Frame]:
        return self.stopped.backtrace(self.focus)

    def inspector(self, thread: Thread | None = None, level: int | None = None) -> Inspector:
        driver = self.stopped
        inspector = driver.inspector(thread or self.focus, self.level if level is None else level, self._edit)
        inspector.history = self.history
        return inspector

    def add(self, point: Point) -> None:
        if isinstance(point, Watchpoint) and self.driver:
            self._place(point, self.inspector())
        self.points.add(point)

    def interrupt(self) -> None:
        self._interrupted = True

    def start(self, at: tuple[int, int] | None = None, thread: Thread | None = None, ptx: str | None = None) -> Stop:
        """Run from the beginning; with `at`, past all breakpoints to a launch and a position in a trace of `ptx`."""
        self.kill()
        self._inferior, self.launch_number, self.outcome = Inferior(self.launch_file, self.output), -1, None
        for point in self.points:
            point.hits = 0
            if isinstance(point, Watchpoint):
                point.place = None
        return self._move(self._resume if at is None else functools.partial(self._run_to, *at, thread, ptx))

    def kill(self) -> None:
        inferior, self._inferior, self.driver, self._pages = self._inferior, None, None, {}
        self._symbols_of.cache_clear()
        if inferior:
            inferior.kill()

    def resume(self) -> Stop:
        if not self.is_running:
            raise DebugError("The program is not being run.")
        return self._move(self._resume)

    def step(self, unit: str, over: bool = False) -> Stop:
        """`unit` is line, instruction or call (to its end)."""
        driver = self.stopped
        if unit == "call":
            return self._move(lambda: stepping.finish(driver, self.focus, self.level))
        move = stepping.step_line if unit == "line" else stepping.step_instruction
        return self._move(lambda: move(driver, self.focus, over))

    def step_back(self, unit: str, over: bool = False) -> Stop:
        if unit == "call" and len(self.stack) < 2:
            raise DebugError('"reverse-finish" not meaningful in the outermost frame.')
        return self._move_back(lambda driver: stepping.step_back(driver, self.focus, unit, over or unit == "call"))

    def resume_back(self) -> Stop:
        return self._move_back(stepping.continue_back)

    def last_write(self, text: str) -> Event | None:
        """The latest event that wrote to the place that an expression names."""
        driver, inspector, self._interrupted = self.stopped, self.inspector(), False
        place, origin = events.place_of(inspector, inspector.evaluate(text)), driver.timeline.now
        try:
            return stepping.last_write(driver, place)
        except Interrupted:
            raise DebugError("Interrupted.") from None
        finally:
            driver.timeline.seek(origin)

    def go_to(self, event: Event) -> Stop:
        def seek(driver: Driver) -> Stop:
            driver.timeline.seek(driver.timeline.before(*event[:3]))
            return Stop("step", Thread(event.warp, event.lane))

        return self._move_back(seek)

    def switch(self, thread: Thread) -> bool:
        """Change the focus. Return whether the thread's warp was run, to bring it to where the focus was."""
        driver, launch = self.stopped, self.stopped.launch
        timeline, origin, pc = driver.timeline, driver.timeline.now, self.stack[0].pc
        block = unravel(thread.warp // launch.warps_per_block, launch.grid)
        clusters = tuple(size // each for size, each in zip(launch.grid, launch.cluster, strict=True))
        cluster = linear(tuple(at // each for at, each in zip(block, launch.cluster, strict=True)), clusters)
        early = cluster + 1 - int(timeline.machine["next_cluster"])
        if early > timeline.machine["max_resident"] - timeline.machine["resident"]:
            raise DebugError(
                f"Block {formatting.coordinates(block)} cannot start until others end: the device is full. "
                f"Stop in it with a breakpoint `if blockIdx.x == {block[0]}`."
            )
        if early > 0 and timeline.status != Status.FAULT:
            timeline.admit(early)
            timeline.settle()
            origin = timeline.now
        if not driver.backtrace(thread):
            raise DebugError("That thread has exited. `reverse-continue` to a breakpoint in it goes back to it.")
        behind = thread.warp != self.focus.warp and driver.backtrace(thread)[0].pc != pc
        moved = self.catch_up and behind and timeline.status != Status.FAULT and self._bring_up(thread, pc)
        if not moved and timeline.now != origin:
            timeline.seek(origin)
        self.focus, self.level = thread, 0
        self._show_output()
        return moved

    def _bring_up(self, thread: Thread, pc: int) -> bool:
        """On a GPU the other warps would have come about as far. This succeeds only if the focus need not move."""
        driver, timeline, self._interrupted = self.stopped, self.stopped.timeline, False
        before = timeline.resident(self.focus.warp).paths.copy(), timeline.resident(self.focus.warp).record["waiting"]
        points, driver.points, shown = driver.points, [], dict(driver.shown)
        self._instruction_limit = timeline.position + _CATCH_UP_INSTRUCTIONS
        try:
            arrived = driver.run_thread(thread, driver.only(pc), moving=False).reason == "step"
        except Interrupted:
            arrived = False
        finally:
            driver.points, self._instruction_limit = points, math.inf
        old = timeline.warp(self.focus.warp) if arrived else None
        arrived = bool(old and old.paths.tobytes() == before[0].tobytes() and old.record["waiting"] == before[1])
        driver.shown = shown | ({thread.warp: pc} if arrived else {})
        return arrived

    def _poll(self) -> None:
        if self._interrupted or (self.driver and self.driver.timeline.position > self._instruction_limit):
            raise Interrupted

    def _edit(self, warp: int, edit: Callable[..., None]) -> None:
        if self.stopped.timeline.status == Status.FAULT:
            raise DebugError("The kernel is deadlocked; step backwards before changing it.")
        self.stopped.timeline.edit(warp, edit)

    def _place(self, point: Watchpoint, inspector: Inspector) -> None:
        item = inspector.evaluate(point.text)
        point.place, point.type = events.place_of(inspector, item), item.type
        point.last_value = formatting.safe_text(inspector, item)
        if not isinstance(point.place, MemoryPlace) and point.kinds != events.WRITES:
            raise DebugError(f"{point.text} lives in a register, where only changes can be watched.")

    def _move_back(self, move: Callable[[Driver], Stop]) -> Stop:
        driver, origin = self.stopped, self.stopped.timeline.now

        def guarded() -> Stop:
            try:
                stop = move(driver)
            except Interrupted:
                driver.timeline.seek(origin)
                return Stop("interrupt", self.focus)
            driver.shown, self._fault = {}, None
            return stop

        return self._move(guarded)

    def _move(self, move: Callable[[], Stop]) -> Stop:
        self._interrupted = False
        try:
            stop = self._guarded(move)
            while stop.reason == "done":
                self._end_launch(Status.DONE)
                stop = self._guarded(self._resume)
        except BaseException:
            if self.driver is None:
                self.kill()
            raise
        if self.driver and stop.thread:
            self.focus, self.level = stop.thread, 0
            if stop.finding or stop.reason in ("watchpoint", "interrupt"):  # not inside the toolkit's headers
                is_users = self.driver.symbols.stoppable
                self.level = next((level for level, frame in enumerate(self.stack) if is_users[frame.pc]), 0)
            if self.driver.timeline.status == Status.STOPPED:
                now = self.driver.timeline.now
                self.driver.shown[now.warp] = now.pc
        if stop.point and stop.point.temporary:
            self.points.remove(stop.point)
        self._show_output()
        return stop

    def _guarded(self, move: Callable[[], Stop]) -> Stop:
        if self.driver:
            self.driver.arm()
        try:
            deadlocked = self.driver and self.driver.timeline.status == Status.FAULT and move == self._resume
            stop = self._fault[1] if deadlocked and self._fault else move()
        except Interrupted:
            self._interrupted, stop = False, Stop("interrupt")
        driver = self.driver
        if driver and stop.reason in ("interrupt", "exit") and not stop.thread:
            driver.timeline.run_only(None)
            if driver.timeline.settle() != Status.STOPPED:
                return driver.ending()
            stop.thread = driver.first_thread()
        if driver and stop.reason == "fault":
            position = driver.timeline.position
            if self._fault and self._fault[0] == position and stop.finding:  # the user has seen it, and went on
                driver.launch.faults = [stop.finding]
                self._end_launch(Status.FAULT)
                return self._guarded(self._resume)
            self._fault = position, stop
        return stop

    def _resume(self) -> Stop:
        if self.driver is None:
            if (driver := self._next_launch()) is None:
                return Stop("end")
            if self.break_on_launch:
                return self._stop_at_entry(driver)
        return self.stopped.resume()

    def _stop_at_entry(self, driver: Driver) -> Stop:
        start = driver.symbols.body_starts[driver.launch.kernel]
        stop = driver.run_thread(driver.first_thread(), driver.only(start), moving=False)
        stop.reason = "launch" if stop.reason == "step" else stop.reason
        return stop

    def _run_to(self, launch: int, position: int, thread: Thread | None, ptx: str | None) -> Stop:
        while driver := self._next_launch():
            timeline, arrived = driver.timeline, self.launch_number == launch
            if arrived and ptx is not None and ptx != driver.launch.code.ptx:
                self.kill()
                raise DebugError("The source has changed since this trace was recorded. Run it again first.")
            timeline.set_probes({})
            while timeline.run(stop_at=position if arrived else 1 << 61) in GOING_ON:
                self._poll()
            if timeline.status == Status.STOPPED:
                first = driver.first_thread()
                return Stop("step", thread if thread and driver.backtrace(thread) else first)
            if timeline.status != Status.DONE:
                return driver.ending()
            self._end_launch(Status.DONE)
        return Stop("end")

    def _next_launch(self) -> Driver | None:
        assert self._inferior
        arrival = self._inferior.next_launch(self._poll)
        if isinstance(arrival, Outcome):
            self.outcome, self._inferior, self._pages = arrival, None, {}
            if arrival.error and not isinstance(arrival.error, KernelError):
                raise arrival.error
            return None
        symbols = self._symbols_of(arrival.kernel)
        timeline = Timeline(symbols, arrival.launch, arrival.keep_going, self._pages, self._poll)
        self.driver = driver = Driver(timeline, symbols, self.points)
        self.launch_number, self._lines_shown, self._fault = self.launch_number + 1, 0, None
        driver.arm()
        for point in self.points:
            if isinstance(point, Watchpoint) and not point.place:
                with contextlib.suppress(DebugError):  # perhaps it means something in a later kernel
                    self._place(point, driver.inspector(driver.first_thread()))
        return driver

    def _end_launch(self, status: Status) -> None:
        assert self._inferior
        driver = self.stopped
        self._show_output()
        driver.timeline.execution.close()
        for point in driver.watchpoints:
            if not isinstance(point.place, MemoryPlace) or point.place.warps is not None:
                self.points.remove(point)
                self.output(
                    f"Watchpoint {point.number} deleted because {short_name(driver.launch.kernel)} has ended.\n"
                )
        self.driver, self._pages = None, driver.timeline.pages
        self._inferior.end_launch(status)

    def _show_output(self) -> None:
        """A program prints its kernels' lines itself, when it next waits for the device."""
        if self._inferior:
            self._inferior.show_output()
        if self.driver:
            launch = self.driver.launch
            for row in launch.printed[self._lines_shown :]:
                if row.type:
                    block, thread = map(formatting.coordinates, launch.locate(row.warp, row.lane))
                    self.output(f"[{row.tag}] block {block} thread {thread}: {row.message} = {row.value}\n")
                elif not self.launch_file.program:
                    self.output(row.text)
            self._lines_shown = len(launch.printed)
