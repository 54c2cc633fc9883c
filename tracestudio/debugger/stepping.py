"""Step one thread by instructions, lines and calls, and run backwards."""

import numpy as np

from tracestudio.debugger import events, formatting
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.driver import ANY_FRAME, Driver, Stop, Thread
from tracestudio.debugger.evaluation import Item
from tracestudio.debugger.events import Event, Place
from tracestudio.debugger.frames import Frame
from tracestudio.debugger.timeline import Moment
from tracestudio.engine.binding import Leaf
from tracestudio.engine.layout import Control
from tracestudio.ptx.types import U64
from tracestudio.trace.chunk import Chunk


def _deeper(driver: Driver, frame: Frame) -> np.ndarray:
    """The instructions of the calls that are inlined into a frame."""
    symbols = driver.symbols
    depth = symbols.depths[frame.pc] - frame.level
    return symbols.inside(frame.pc, depth) & (symbols.depths > depth) if symbols.depths.any() else symbols.depths > 0


def _until(driver: Driver, thread: Thread, start: Frame, wanted: np.ndarray, limit: int) -> Stop:
    """A thread that waits, for its warp or at a barrier, first gets its turn, which may already bring it there."""
    stop = driver.run_thread(thread, True, moving=False)
    if stop.reason != "step":
        return stop
    now = driver.backtrace(thread)[0]
    if now.pc != start.pc and wanted[now.pc] and now.base <= limit:
        return stop
    return driver.run_thread(thread, wanted, limit)


def step_instruction(driver: Driver, thread: Thread, over: bool) -> Stop:
    start = driver.backtrace(thread)[0]
    return _until(driver, thread, start, np.ones(len(driver.symbols.chains), bool), start.base if over else ANY_FRAME)


def step_line(driver: Driver, thread: Thread, over: bool) -> Stop:
    symbols, start = driver.symbols, driver.backtrace(thread)[0]
    other_line = symbols.line_keys != symbols.line_keys[start.pc]
    other_call = symbols.after[Control.CALL].copy()  # recursion can stay on one line
    other_call[list(symbols.body_starts.values())] = True
    wanted = symbols.stoppable & (other_line | other_call) & ~(_deeper(driver, start) & over)
    now = start
    while (stop := _until(driver, thread, now, wanted, start.base if over else ANY_FRAME)).reason == "step":
        now = driver.backtrace(thread)[0]
        if other_line[now.pc] or now.calls != start.calls:
            break
    return stop


def finish(driver: Driver, thread: Thread, level: int) -> Stop:
    symbols, stack = driver.symbols, driver.backtrace(thread)
    if level + 1 == len(stack):
        raise DebugError('"finish" not meaningful in the outermost frame.')
    frame, caller = stack[level : level + 2]
    if caller.calls == frame.calls:
        outside = ~symbols.inside(frame.pc, symbols.depths[frame.pc] - frame.level)
        return _until(driver, thread, stack[0], outside, frame.base)
    stop = _until(driver, thread, stack[0], symbols.after[Control.CALL], caller.base)
    results, scopes = symbols.program.steps[caller.pc].results, frame.activation.scopes
    if stop.reason == "step" and results and scopes:
        inspector, type = driver.inspector(thread), scopes[0].returns
        if isinstance(results[0], Leaf):
            item = Item(type, registers=((0, type.size, results[0].number),))
        else:
            item = Item(type, address=inspector.lanes.constant(U64, caller.base + results[0][1]), space="local")
        stop.details.append(f"Value returned is {formatting.safe_text(inspector, item)}")
    return stop


def step_back(driver: Driver, thread: Thread, unit: str, over: bool) -> Stop:
    """To the thread's previous "instruction", the start of its previous "line", or the "call" that it is in."""
    timeline, symbols, origin = driver.timeline, driver.symbols, driver.timeline.now
    start = driver.backtrace(thread)[0]
    eligible = (
        np.ones(len(symbols.chains), bool) if unit != "line" else symbols.stoppable & ~(_deeper(driver, start) & over)
    )
    inlined = unit == "call" and symbols.depths[start.pc] > 0
    if inlined:
        eligible = ~symbols.inside(start.pc, symbols.depths[start.pc])
    deepest = min(start.calls, 255) - (unit == "call" and not inlined) if over else 255
    revisits_entry = any(0 in step.targets for step in symbols.program.steps)
    if start.pc == 0 and not revisits_entry:
        return Stop("start", thread)
    line, found = None, list[Moment]()  # the latest first
    for chunk in timeline.history(origin):
        own = events.executed(chunk, *thread)
        rows = np.flatnonzero(eligible[own.pcs] & (own.calls <= deepest))[::-1]
        lines = symbols.line_keys[own.pcs[rows]] * 256 + own.calls[rows]
        if unit == "line" and len(rows):
            line = lines[0] if line is None else line
            length = int(np.argmax(np.append(lines != line, True)))
            ended, rows = length < len(rows), rows[:length][-1:]
            found = [] if len(rows) else found
        else:
            ended, rows = unit != "line" and len(found) + len(rows) > 1, rows[:2]
        found += [timeline.before(int(own.positions[row]), thread.warp, int(own.pcs[row])) for row in rows]
        if ended or (len(own.pcs) and own.pcs[0] == 0 and not revisits_entry):
            break
    for moment in found:  # nothing can stop inside a collective that is under way, hence a second choice
        timeline.seek(moment)
        if timeline.position < origin.position and driver.backtrace(thread):
            return Stop("step", thread)
    timeline.seek(origin)
    return Stop("start", thread)


def continue_back(driver: Driver) -> Stop:
    """To the latest earlier stop at a breakpoint, or to just before the latest change that a watchpoint sees."""
    timeline, origin = driver.timeline, driver.timeline.now
    hits: list[tuple[Moment, Stop]] = []

    def note_hit() -> None:
        for point in driver.at.get(timeline.now.pc, ()):
            lanes, errors = driver.lanes_for(point, timeline.running_warp)
            if lanes and not point.logged:
                hits.append((timeline.now, Stop("breakpoint", Thread(timeline.now.warp, lanes[0]), point, errors)))
                break

    for end in timeline.windows(origin) if driver.at or driver.watchpoints else ():
        chunks: list[Chunk] = []
        timeline.replay(end, chunks if driver.watchpoints else None, note_hit)
        for event, point in reversed(driver.watched_events(chunks)):
            if hits and event.position < hits[-1][0].position:
                break
            point.last_value = "<unknown>"
            if stop := driver.watch_stop(event, point):
                timeline.seek(timeline.before(event.position, event.warp, event.pc))
                return stop
        if hits:
            timeline.seek(hits[-1][0])
            return hits[-1][1]
    timeline.seek(Moment(0, 0))
    return Stop("start", driver.first_thread())


def last_write(driver: Driver, place: Place) -> Event | None:
    """The caller seeks afterwards."""
    for chunk in driver.timeline.history(driver.timeline.now):
        if found := place.events(chunk):
            return found[-1]
    return None
