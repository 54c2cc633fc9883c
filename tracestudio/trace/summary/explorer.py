"""One launch, ready for a view's questions. Any of them may decode chunks, so ask off the window's thread."""

import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.progress import Progress, silent
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import LANES, AccessKind, RunFlag, Space, lane_flags
from tracestudio.trace.launch import Launch
from tracestudio.trace.summary import building, lanes
from tracestudio.trace.summary.addresses import (
    CHUNK,
    TOUCH_COLUMNS,
    AddressMap,
    Band,
    access_positions,
    paint_buffer,
    touching,
)
from tracestudio.trace.summary.pacing import Pacing, Runs
from tracestudio.trace.summary.raster import QUICK_CHUNKS, Plane, Raster, Window
from tracestudio.trace.summary.schedule import Schedule

_KEPT_CHUNKS = 24
_opening = threading.Lock()


class Request(NamedTuple):
    """One warp's access to one space."""

    space: Space
    kind: AccessKind
    size: int  # bytes a lane
    addresses: NDArray[np.int64]  # -1 for an inactive lane


class Event(NamedTuple):
    """One warp instruction."""

    position: int
    warp: int
    instruction: int
    mask: int
    taken: int  # the lanes whose guard held
    flags: RunFlag
    paths: int
    step: float  # since its block started
    requests: tuple[Request, ...]


def read_requests(chunk: Chunk, rows: NDArray[np.intp]) -> tuple[Request, ...]:
    return tuple(
        Request(Space(access["space"]), AccessKind(access["kind"]), int(access["size"]), addresses)
        for access, addresses in zip(chunk.accesses[rows], chunk.addresses(rows) if len(rows) else (), strict=True)
    )


def read_event(chunk: Chunk, position: int, runs: Runs | None = None) -> Event:
    ends = chunk.start + np.cumsum(chunk.runs["length"], dtype=np.int64)
    row = int(np.searchsorted(ends, position, "right"))
    run = chunk.runs[row]
    skipped, last = position - int(ends[row]) + int(run["length"]), position == ends[row] - 1
    instruction, accesses = int(run["first"]) + skipped, chunk.accesses
    rows = np.flatnonzero((accesses["run"] == row) & (accesses["instruction"] == instruction))
    requests = read_requests(chunk, rows)
    mask, taken, flags = int(run["mask"]), int(run["taken" if last else "mask"]), RunFlag(int(run["flags"]) * int(last))
    step = float(runs.begins[row]) + skipped if runs else 0.0
    return Event(position, int(run["warp"]), instruction, mask, taken, flags, int(run["paths"]), step, requests)


class Explorer:
    def __init__(self, launch: Launch, arrays: building.Arrays) -> None:
        """Raises `ValueError` or `LookupError` if the arrays do not fit the launch."""
        _check(launch, arrays)
        self.launch, self.block_warps = launch, launch.warps_per_block
        self.totals, self.positions = arrays["block_totals"], arrays["chunk_positions"]
        self.chunk_requests = arrays["chunk_requests"]
        self.pacing, self.addresses = Pacing(launch), AddressMap(launch)
        self.pacing.adopt(arrays)
        self.addresses.adopt(arrays["touches"])
        starts, sms, slots = arrays["block_starts"], arrays["block_sms"], arrays["block_slots"]
        self.schedule = Schedule(starts, starts + self.pacing.spans, sms.astype(np.int64), slots.astype(np.int64))
        self.lines, self.line_places = lanes.source_lines(launch.code)
        self.chunk = functools.lru_cache(_KEPT_CHUNKS)(launch.chunks.__getitem__)
        self.runs = functools.lru_cache(_KEPT_CHUNKS)(lambda index: self.pacing.runs(self.chunk(index), index))
        self.warp_plane = functools.lru_cache(4)(self._warp_plane)
        self.buffer_plane = functools.lru_cache(2)(self._buffer_plane)
        self.planes = building.planes(launch, self.pacing, self.addresses, arrays, self.chunk, self.runs)
        for name, plane in self.planes.items():
            if arrays[name].shape != plane.blank().values.shape:
                raise ValueError(f"the summary's {name} have the wrong shape")
            plane.adopt(arrays[name])

    @property
    def blocks(self) -> int:
        """Up to the last that was recorded."""
        return len(self.pacing.spans)

    def chunk_at(self, position: float) -> int:
        return int(np.searchsorted(self.positions, position, "right")) - 1

    def event(self, position: int) -> Event | None:
        if not self.positions[0] <= position < self.positions[-1]:
            return None
        index = self.chunk_at(position)
        return read_event(self.chunk(index), position, self.runs(index))

    def scan(self, chunks: Sequence[int], progress: Progress) -> Iterator[Runs]:
        for done, index in enumerate(chunks):
            if done >= QUICK_CHUNKS:
                progress("Reading the trace", done / len(chunks))
            yield self.runs(index)

    def block_runs(self, block: int, begin: float, end: float, progress: Progress) -> Iterator[Runs]:
        """One block's runs between two of its steps, in at least one part."""
        for runs in self.scan(self.pacing.chunks_of(block, block, begin, end) or [0], progress):
            rows = np.flatnonzero(runs.blocks == block)
            own = runs.take(rows)
            yield own.take(np.flatnonzero((own.ends > begin) & (own.begins - own.waits <= end)))

    def worst_event(
        self, name: str, cell: Window, progress: Progress = silent, lane: int | None = None
    ) -> Event | None:
        """The first of the events with the fewest lanes in a cell of the plane "steps", "lines" or "instructions"."""
        plane, best = self.planes[name], (LANES + 1, -1)
        assert plane.whole
        floor = LANES - plane.whole.cropped(cell).values[lanes.MOST_IDLE].max(initial=0)
        places = self.line_places if name == "lines" else np.arange(len(self.line_places))
        wanted = np.append(np.flatnonzero((places >= cell.left) & (places < cell.right)), 1 << 40)
        for runs in self.scan(plane.chunks_in(cell), progress):
            records = runs.records
            if name == "steps":
                skipped = np.where(runs.begins < cell.right, np.maximum(cell.left - runs.begins, 0), np.inf)
            else:
                skipped = wanted[np.searchsorted(wanted, records["first"])] - records["first"]
            inside = (records["warp"] >= cell.top) & (records["warp"] < cell.bottom) & (skipped < records["length"])
            if lane is not None:
                inside &= records["mask"] >> lane & 1 != 0
            if (rows := np.flatnonzero(inside)).size:
                active = lanes.active_lanes(records[rows])
                row = rows[active.argmin()]
                best = min(best, (int(active.min()), int(runs.positions[row] + skipped[row])))
            if best[0] <= floor:
                break
        return self.event(best[1])

    def execution_of(self, instruction: int, warp: int | None, lane: int | None, progress: Progress) -> Event | None:
        """The one with the fewest lanes: of a thread, of a warp, or of the launch."""
        plane = self.planes["instructions"]
        assert plane.whole
        column = plane.extent._replace(left=instruction, right=instruction + 1)
        if warp is not None:
            return self.worst_event("instructions", column._replace(top=warp, bottom=warp + 1), progress, lane)
        known = plane.whole.cropped(column)
        scores = (known.values[lanes.COUNT] > 0) * (1 + known.values[lanes.MOST_IDLE])
        if not scores.any():
            return None
        top = int(scores.max(axis=1).argmax()) * known.cell[1]
        likely = self.worst_event("instructions", column._replace(top=top, bottom=top + known.cell[1]), progress)
        return likely or self.worst_event("instructions", column, progress)  # a cell may hold several instructions

    def worst_in_blocks(self, first: int, stop: int, progress: Progress = silent) -> Event | None:
        warps = self.planes["steps"].extent._replace(top=first * self.block_warps, bottom=stop * self.block_warps)
        return self.worst_event("steps", warps, progress)

    def most_divergent(self, progress: Progress = silent) -> Event | None:
        """The worst event of the block that has the fewest active lanes on average."""
        issued, threads = self.totals[lanes.COUNT], self.totals[lanes.THREADS]
        block = int((issued / np.maximum(threads, 1)).argmax())
        return self.worst_in_blocks(block, block + 1, progress)

    def first_access(
        self, keys: tuple[int, int], positions: tuple[float, float], kinds: Sequence[int], progress: Progress = silent
    ) -> Event | None:
        """The first event of these kinds that has a lane between two keys, from one position to another."""
        chunks = self.addresses.chunks_touching(*keys)
        for index in chunks[(self.positions[chunks] < positions[1]) & (self.positions[chunks + 1] > positions[0])]:
            chunk = self.chunk(int(index))
            found = access_positions(chunk)[touching(chunk, *keys) & np.isin(chunk.accesses["kind"], kinds)]
            if (found := found[(found >= positions[0]) & (found < positions[1])]).size:
                return self.event(int(found[0]))
            progress("Searching", None)
        return None

    def _warp_plane(self, warp: int) -> Plane:
        """One warp's lanes down, and time across. An active lane counts as a whole warp."""
        block = warp // self.block_warps

        def paint(raster: Raster, index: int) -> None:
            runs = self.runs(index)
            own = runs.take(np.flatnonzero(runs.records["warp"] == warp))
            for lane, active in enumerate(lane_flags(own.records["mask"]).T):
                lanes.spread(raster, np.full(len(own), lane), own.begins, own.ends, active * LANES)

        def chunks_in(window: Window) -> list[int]:
            return self.pacing.chunks_of(block, block, window.left, window.right)

        span = float(self.pacing.spans[block]) if block < self.blocks else 0
        return Plane(Window(0, max(span, 1), 0, LANES), paint, chunks_in, peaks=True, cells=(8192, LANES))

    def _buffer_plane(self, band: Band, item_bytes: int, width: int) -> Plane:
        row_bytes = item_bytes * width

        def chunks_in(window: Window) -> list[int]:
            low, high = (band.origin + int(row) * row_bytes for row in (window.top, window.bottom + 1))
            return self.addresses.chunks_touching(max(low, band.low), min(high, band.high)).tolist()

        def paint(raster: Raster, index: int) -> None:
            paint_buffer(raster, self.chunk(index), band, item_bytes, width)

        extent = Window(0, width, (band.low - band.origin) // row_bytes, -((band.origin - band.high) // row_bytes))
        return Plane(extent, paint, chunks_in, cells=(1024, 1024))

    @functools.cached_property
    def block_plane(self) -> Plane:
        """The grid as it was launched, with its layers one under another. A grid of one row is folded."""
        width, height, _ = self.launch.grid
        if height == 1 and width > 32:
            width = 1 << (self.blocks.bit_length() + 1) // 2
        rows = max(-(-self.blocks // width), 1)
        values = np.pad(self.totals[:3], ((0, 0), (0, rows * width - self.blocks))).reshape(3, rows, width)
        whole = Raster(values, (1, 1), peaks=True)
        return Plane(whole.window, lambda *_: None, lambda _: [], peaks=True, whole=whole)


def _check(launch: Launch, arrays: dict[str, Any]) -> None:
    chunks, blocks = len(launch.chunks), len(arrays["block_spans"])
    shapes = dict.fromkeys(("block_spans", "block_starts", "block_sms", "block_slots"), (blocks,)) | {
        "block_totals": (5, blocks),
        "chunk_requests": (chunks, 3),
        "chunk_bounds": (chunks, 4),
        "chunk_positions": (chunks + 1,),
        "carried_counts": (chunks + 1,),
        "carried": (arrays["carried_counts"].sum(), 5),
        "touches": (len(arrays["touches"]), TOUCH_COLUMNS),
    }
    shaped = all(arrays[name].shape == shape for name, shape in shapes.items())
    if not shaped or arrays["version"][0] != building.VERSION or arrays["touches"].dtype != np.int64:
        raise ValueError("the summary is not this launch's")
    bounded = "block_spans", "block_starts", "block_totals", "carried", "chunk_positions", "touches"
    if not all(0 <= arrays[name].min(initial=0) <= arrays[name].max(initial=0) < 1 << 60 for name in bounded):
        raise ValueError("the summary has numbers out of range")
    if arrays["touches"][:, CHUNK].max(initial=-1) >= chunks or arrays["block_slots"].max(initial=0) > 1024:
        raise ValueError("the summary has numbers out of range")


@functools.lru_cache(2)
def _slot(launch: Launch) -> list[Explorer]:
    return []


def explore(launch: Launch, progress: Progress = silent) -> Explorer:
    """The launch's one explorer. A summary that is missing or damaged is built first."""
    slot = _slot(launch)
    while not slot:
        if not _opening.acquire(timeout=0.1):
            progress("Summarising", None)
            continue
        try:
            if not slot:
                slot.append(_open(launch, progress))
        finally:
            _opening.release()
    return slot[0]


def _open(launch: Launch, progress: Progress) -> Explorer:
    try:
        return Explorer(launch, launch.summary)
    except ValueError, LookupError, AttributeError, TypeError:
        building.summarise(launch, progress)
        return Explorer(launch, launch.summary)


def forget() -> None:
    """Let go of the launches that were explored."""
    _slot.cache_clear()
