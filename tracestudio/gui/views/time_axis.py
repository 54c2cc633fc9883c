"""The timeline's two axes: steps of instruction order, and the timing model's estimated cycles."""

import functools
from collections import OrderedDict
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.progress import Progress, silent
from tracestudio.trace.results import Result
from tracestudio.trace.summary.explorer import Event, Explorer
from tracestudio.trace.summary.lanes import COUNT, THREADS, active_lanes
from tracestudio.trace.summary.pacing import Runs
from tracestudio.trace.summary.raster import QUICK_CHUNKS

Integers = NDArray[np.int64]
_KEPT_STRETCHES = 3_000_000
_SHORT_BLOCK = 1 << 17  # instructions; such a block is read whole and kept
_QUICK_INSTRUCTIONS = 1_000_000
_REPLAYED = 2_000_000


class Counter(NamedTuple):
    """A track of curves over bins."""

    title: str
    unit: str
    edges: NDArray[Any]
    curves: dict[str, NDArray[Any]]
    ceiling: float = 0  # else the greatest value
    stacked: bool = False

    @property
    def top(self) -> float:
        curves = np.array(list(self.curves.values()))
        return self.ceiling or float((curves.sum(axis=0) if self.stacked else curves).max(initial=0))


@dataclass
class Stretches:
    """Instructions that warps issued in a row, each stretch after a wait. Times are the launch's."""

    warps: Integers
    firsts: Integers
    lengths: Integers
    positions: Integers
    lanes: NDArray[np.uint8]
    begins: NDArray[np.float64]
    ends: NDArray[np.float64]
    waits: NDArray[np.float64]
    reasons: NDArray[np.uint8]  # indices of the axis's `reasons`

    def __len__(self) -> int:
        return len(self.warps)

    def take(self, rows: Any) -> Stretches:
        return Stretches(*(getattr(self, column.name).take(rows) for column in fields(self)))

    def between(self, begin: float, end: float) -> Stretches:
        return self.take(np.flatnonzero((self.ends > begin) & (self.begins - self.waits < end)))

    def singly(self) -> Stretches:
        """A stretch for each instruction."""
        each = self.take(np.repeat(np.arange(len(self)), self.lengths))
        skipped = np.arange(len(each)) - np.repeat(np.cumsum(self.lengths) - self.lengths, self.lengths)
        for column in (each.firsts, each.positions, each.begins):
            column += skipped
        each.ends -= each.lengths - 1 - skipped
        each.lengths, each.waits = np.ones(len(each), np.int64), np.where(skipped, 0, each.waits)
        return each

    @staticmethod
    def joined(parts: list[Stretches]) -> Stretches:
        names = [column.name for column in fields(Stretches)]
        return Stretches(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


class TimeAxis:
    """Instruction order."""

    unit = "step"
    title = "Instruction order: each resident warp issues one instruction a step"
    reasons: tuple[str, ...] = ("barrier",)
    most_blocks, most_instructions = 1500, 6_000_000  # for which warps are drawn

    def __init__(self, explorer: Explorer) -> None:
        self.explorer, self.schedule = explorer, explorer.schedule
        self._kept: OrderedDict[int, Stretches] = OrderedDict()
        self._located: tuple[int, float] = (-1, 0)

    @functools.cached_property
    def counters(self) -> list[Counter]:
        raster = self.explorer.planes["counters"].whole
        assert raster
        step, (issued, _), (threads, moved) = raster.cell[0], raster.values[COUNT], raster.values[THREADS]
        edges = (np.arange(len(issued) + 1) * step).clip(0, self.schedule.extent.right)
        steps = np.diff(edges)
        return [
            Counter("Running warps", "warps", edges, {"Running": issued / steps}),
            Counter("Active lanes", "lanes", edges, {"Active": threads / np.maximum(issued, 1e-9)}, 32),
            Counter("Global memory", "B/step", edges, {"Requested": moved / steps}),
        ]

    def work_for(self, blocks: Integers, begin: float, end: float) -> float:
        """About how many instructions `stretches` has to handle."""
        starts, ends = self.schedule.starts[blocks], self.schedule.ends[blocks]
        shares = (np.minimum(ends, end) - np.maximum(starts, begin)) / (ends - starts)
        return float(self.explorer.totals[COUNT, blocks] @ shares)

    def is_quick(self, blocks: Integers, begin: float, end: float) -> bool:
        unread = blocks[[block not in self._kept for block in blocks.tolist()]]
        few = len(unread) <= 2 and self.work_for(unread, begin, end) <= _QUICK_INSTRUCTIONS
        return few or len(self.explorer.positions) <= QUICK_CHUNKS

    def stretches(self, blocks: Integers, begin: float, end: float, progress: Progress) -> Stretches:
        parts, read = [], 0
        for block in sorted(blocks.tolist()):
            if (found := self._kept.get(block)) is None:
                if (read := read + 1) > 2:
                    progress("Reading the trace", None)
                found = self._read(block, begin, end, progress)
            parts.append(found)
        return Stretches.joined(parts).between(begin, end)

    def _keep(self, block: int, stretches: Stretches) -> Stretches:
        self._kept[block] = stretches
        if len(stretches) > 1000 or block % 64 == 0:
            total = sum(len(each) + 100 for each in list(self._kept.values()))
            while total > _KEPT_STRETCHES and len(self._kept) > 1:
                total -= len(self._kept.popitem(last=False)[1]) + 100
        return stretches

    def _read(self, block: int, begin: float, end: float, progress: Progress) -> Stretches:
        explorer, start = self.explorer, self.schedule.starts[block]
        short = explorer.totals[COUNT, block] <= _SHORT_BLOCK
        begin, end = (0, np.inf) if short else (begin - start, end - start)
        runs = Runs.joined(list(explorer.block_runs(block, begin, end, progress)))
        warps, firsts, lengths = (runs.records[name].astype(np.int64) for name in ("warp", "first", "length"))
        lanes, reasons = active_lanes(runs.records), np.zeros(len(runs), np.uint8)
        begins, ends = runs.begins + start, runs.ends + start
        found = Stretches(warps, firsts, lengths, runs.positions, lanes, begins, ends, runs.waits, reasons)
        return self._keep(block, found) if short else found

    def locate(self, event: Event) -> None:
        """Work out, perhaps slowly, what `time_of` then knows."""
        self._located = event.position, self.schedule.starts[event.warp // self.explorer.block_warps] + event.step

    def time_of(self, event: Event) -> float | None:
        position, time = self._located
        return float(time) if position == event.position else None


class CycleAxis(TimeAxis):
    unit = "cycle"
    title = "Estimated cycles, from the timing model"
    most_blocks, most_instructions = 160, 2_500_000

    def __init__(self, explorer: Explorer, timing: Result) -> None:
        from tracestudio.plugins.models.replay import STALL_REASONS

        super().__init__(explorer)
        self._timing, self.reasons = timing, tuple(STALL_REASONS)
        sms, slots, starts, ends = (timing.arrays[f"block_{name}"] for name in ("sm", "slot", "start", "end"))
        stride, size = int(timing.arrays["block_stride"][0]), explorer.blocks
        described = np.arange(0, size, stride)[: len(sms)]
        ran = np.flatnonzero((sms[: len(described)] >= 0) & (explorer.totals[COUNT, described] > 0))
        columns = [np.zeros(size, kind) for kind in (float, float, np.int64, np.int64)]
        for column, values in zip(columns, (starts, ends, sms, slots), strict=True):
            column[described[ran]] = values[ran]
        self.schedule = type(explorer.schedule)(*columns)

    @functools.cached_property
    def counters(self) -> list[Counter]:
        series = {each.title: each for each in self._timing.series if len(each.x)}
        tracks = []
        for title, source, names, unit, ceiling in (
            ("Utilisation", "Utilisation", ("Occupancy", "Issue slots"), "%", 100),
            ("Active lanes", "Utilisation", ("Lanes",), "%", 100),
            ("Memory rate", "Memory access rate", ("L1", "L2", "DRAM"), "B/cycle", 0),
            ("Stalls", "Stall reasons", (), "warps", 0),
        ):
            if found := series.get(source):
                edges = np.append(found.x, max(found.x[-1] + 1, self._timing.metrics["cycles"].value))
                curves = {name: np.asarray(y, float) for name, y in found.y.items() if name in names or not names}
                tracks.append(Counter(title, unit, edges, curves, ceiling, stacked=not names))
        return tracks

    def work_for(self, blocks: Integers, begin: float, end: float) -> float:
        return float(np.minimum(self.explorer.totals[COUNT, blocks], _REPLAYED).sum())

    def is_quick(self, blocks: Integers, begin: float, end: float) -> bool:
        return all(block in self._kept for block in blocks.tolist())

    def _read(self, block: int, begin: float, end: float, progress: Progress) -> Stretches:
        from tracestudio.plugins.models.replay import block_schedule

        rows = block_schedule(self.explorer.launch, block, _REPLAYED)
        rows = rows[np.lexsort((rows["cycle"], rows["warp"]))]
        warps, firsts, positions = (rows[name].astype(np.int64) for name in ("warp", "instruction", "position"))
        begins, waits = rows["cycle"].astype(float), rows["stall"].astype(float)
        # An instruction lasts until the next one's wait; one that needs no machine instruction takes no time.
        followed = np.append(warps[1:] == warps[:-1], False)[: len(rows)]
        ends = np.where(followed, np.maximum(np.roll(begins - waits, -1), begins), begins + 1)
        times = begins, ends, waits, rows["reason"].copy()
        lengths = np.ones(len(rows), np.int64)
        return self._keep(block, Stretches(warps, firsts, lengths, positions, active_lanes(rows), *times))

    def locate(self, event: Event) -> None:
        found = self.stretches(np.array([event.warp // self.explorer.block_warps]), -1, np.inf, silent)
        for row in np.flatnonzero(found.positions == event.position):
            self._located = event.position, found.begins[row]


def has_cycles(results: dict[str, Result]) -> bool:
    return "timing" in results and "block_start" in results["timing"].arrays


def time_axis(explorer: Explorer, cycles: bool = True) -> TimeAxis:
    """In cycles if they are wanted and the launch has them."""
    results = explorer.launch.results
    axis = CycleAxis(explorer, results["timing"]) if cycles and has_cycles(results) else TimeAxis(explorer)
    axis.schedule.blocks_in(axis.schedule.extent, 0)  # sorts the blocks while still off the window's thread
    return axis
