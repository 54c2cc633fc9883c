"""Log expressions at instructions, as gpu_trace.h does from the source."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from tracestudio.api.launching import execution_type
from tracestudio.debugger import formatting, frames
from tracestudio.debugger.breakpoints import Breakpoint, instructions_at
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.inspection import Inspector
from tracestudio.debugger.probes import condition_probe
from tracestudio.debugger.symbols import Symbols, private_plan
from tracestudio.engine.execution import Execution
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.layout import Status
from tracestudio.engine.threads import WarpView
from tracestudio.ptx import flow
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.launch import Launch, Printed
from tracestudio.trace.store import TraceFull

MOST_LOGGED = 2_000_000  # in one launch


def by_instruction(points: Sequence[Breakpoint], symbols: Symbols) -> dict[int, list[Breakpoint]]:
    found: dict[int, list[Breakpoint]] = {}
    for point in points:
        for pc in instructions_at(symbols, point.spot) if point.enabled else ():
            found.setdefault(pc, []).append(point)
    return found


def probes_for(points: dict[int, list[Breakpoint]], symbols: Symbols) -> dict[int, int]:
    return {pc: condition_probe(symbols, pc, tuple(each.test(symbols) for each in here)) for pc, here in points.items()}


def matching_lanes(symbols: Symbols, warp: WarpView, condition: str) -> list[int]:
    """Of those that run next."""
    group = frames.groups(warp)[0]
    lanes = flow.members(group.mask)
    if not condition:
        return lanes
    inspector = Inspector(symbols, warp, lanes, group.pc)
    return inspector.lanes.lanes[inspector.holds(inspector.parse(condition))].tolist()


def _values(symbols: Symbols, warp: WarpView, pc: int, lanes: list[int], text: str) -> list[tuple[str, float | str]]:
    """Each lane's type and value. What is no number is put into words, and so is an error."""
    inspector = Inspector(symbols, warp, lanes, pc)
    try:
        item = inspector.evaluate(text)
        if item.type.scalar:
            return list(zip(itertools.repeat(str(item.type)), inspector.evaluator.read(item).tolist()))
        if len(lanes) == 1:
            return [(str(item.type), formatting.value_text(inspector, item))]
    except DebugError as problem:
        if len(lanes) == 1:
            return [("error", str(problem))]
    return [value for lane in lanes for value in _values(symbols, warp, pc, [lane], text)]


def log(point: Breakpoint, symbols: Symbols, warp: WarpView, lanes: list[int]) -> list[Printed]:
    tag, pc, position = str(point.spot), int(warp.paths[-1]["pc"]), warp.execution.position + 1
    return [
        Printed("", warp.number, lane, pc, position, tag, text, *value)
        for text in (point.logged if lanes else ())
        for lane, value in zip(lanes, _values(symbols, warp, pc, lanes, text), strict=True)
    ]


class _LoggingExecution(Execution):
    def __init__(
        self,
        points: Sequence[Breakpoint],
        symbols_of: Callable[[Kernel], Symbols],
        kernel: Kernel,
        launch: Launch,
        deliver: Callable[[Chunk], None] | None,
        keep_going: bool,
    ) -> None:
        self.symbols = symbols_of(kernel)
        self.points = by_instruction(points, self.symbols)
        plan = (
            private_plan(self.symbols, launch.device, launch.block, launch.cluster, launch.shared_bytes)
            if self.points
            else None
        )
        super().__init__(kernel, launch, deliver, keep_going, plan)
        self.machine["debugging"] = bool(self.points)
        for pc, probe in probes_for(self.points, self.symbols).items():
            self.plan.tables.steps["probe"][pc] = probe

    def advance(self) -> Status:
        status = super().advance()
        if status == Status.STOPPED:
            warp = WarpView(self, self.machine["warp"])
            for point in self.points[int(warp.paths[-1]["pc"])]:
                try:
                    lanes = matching_lanes(self.symbols, warp, point.condition)
                except DebugError as problem:
                    raise DebugError(f"The condition of the tracepoint at {point.spot}: {problem}") from None
                self.launch.printed += log(point, self.symbols, warp, lanes)
            self.machine["resuming"] = 1
            if len(self.launch.printed) > MOST_LOGGED:
                raise TraceFull(f"The tracepoints have logged over {MOST_LOGGED:,} values; give them a condition")
        return status


@contextlib.contextmanager
def logging(points: Sequence[Breakpoint]) -> Iterator[None]:
    """Have the launches that this thread makes log these tracepoints into their traces."""
    token = execution_type.set(functools.partial(_LoggingExecution, points, functools.cache(Symbols)))
    try:
        yield
    finally:
        execution_type.reset(token)
