"""Rasters of memory accesses. Their channels are the lanes that load, that store and that make atomics."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, inlined, int64, uint64
from tracestudio.trace.chunk import Chunk, active_addresses
from tracestudio.trace.columns import CODE_WINDOW, CONST_WINDOW, LANES, RANK_SHIFT, Space
from tracestudio.trace.launch import Launch
from tracestudio.trace.summary.pacing import Reals
from tracestudio.trace.summary.raster import CHANNELS, Raster, Window

Integers = NDArray[np.int64]
# A key is a space and an address in one number, so that one sorted table finds any allocation.
_SPACE_SHIFT = 56
_ADDRESS = (1 << _SPACE_SHIFT) - 1
_SHARED, _TEXTURE, _OFFSET = int(Space.SHARED), int(Space.TEXTURE), (1 << RANK_SHIFT) - 1
# A row of `touches`: what one chunk did in one interval. The last three columns count requests by kind.
CHUNK, INTERVAL, LOW, HIGH, REQUESTS = range(5)
TOUCH_COLUMNS = REQUESTS + 3
# An access that may come again. `lanes` is its column and its mask, and `row` its place among the distinct ones.
_SEEN = np.dtype([(name, "i8") for name in ("base", "shape", "lanes", "row")])
_SEEN_SLOTS, _SCRAMBLE = 4096, 0x1E3779B97F4A7C15


@inlined
def _key(space: int, address: int) -> Any:
    offset = address & (_OFFSET if space == _SHARED else _ADDRESS)
    return int64(0 if space == _TEXTURE else space & 7) << _SPACE_SHIFT | offset


def key_of(space: int, address: int) -> int:
    return int(_key.function(space, address))  # type: ignore[attr-defined]


class Band(NamedTuple):
    """The part of an allocation, a shared variable or a space that a launch touched."""

    name: str
    space: Space
    origin: int  # the key of the allocation's first byte
    low: int  # keys, the high one excluded
    high: int
    interval: int
    requests: tuple[int, ...]  # by kind
    dtype: str = ""
    shape: tuple[int, ...] = ()

    def address(self, key: int) -> int:
        return key & _ADDRESS


class AddressMap:
    """Cuts the keys into intervals at the ends of every allocation. Band `i` lies from y = i to i + 1."""

    def __init__(self, launch: Launch) -> None:
        self._named: dict[int, tuple[str, str, tuple[int, ...]]] = {}
        edges = {space << _SPACE_SHIFT for space in range(8)}
        for region in launch.regions:
            key = key_of(Space.CONST if CONST_WINDOW <= region.address < CODE_WINDOW else Space.GLOBAL, region.address)
            self._named[key] = region.name, region.dtype, tuple(region.shape)
            edges |= {key, key + region.size}
        for name, offset, size in launch.code.shared_variables:
            self._named[key := key_of(Space.SHARED, offset)] = name, "", ()
            edges |= {key, key + size}
        self.edges = np.array(sorted(edges), np.int64)
        self.adopt(np.zeros((0, TOUCH_COLUMNS), np.int64))

    def survey(self, chunk: Chunk, index: int) -> tuple[Integers, Integers]:
        """The chunk's rows of `touches`, and its requests by kind."""
        table = np.zeros((len(self.edges), TOUCH_COLUMNS), np.int64)
        table[:, CHUNK], table[:, INTERVAL], table[:, LOW] = index, np.arange(len(table)), np.iinfo(np.int64).max
        accesses, repeats, _ = _distinct_in(chunk)
        _survey(accesses, chunk.offsets, repeats, self.edges, table)
        return table[table[:, HIGH] > 0], np.bincount(accesses["kind"], repeats, 3)[:3].astype(np.int64)

    def adopt(self, touches: Integers) -> None:
        self.touches = touches
        ordered = touches[np.argsort(touches[:, INTERVAL], kind="stable")]
        groups = np.split(ordered, np.flatnonzero(np.diff(ordered[:, INTERVAL])) + 1) if len(ordered) else []
        self.bands = [self._band(group) for group in groups]
        self._lows = np.array([band.low for band in self.bands], np.int64)
        self._highs = np.array([band.high for band in self.bands], np.int64)

    def _band(self, touches: Integers) -> Band:
        interval, low, high = int(touches[0, INTERVAL]), int(touches[:, LOW].min()), int(touches[:, HIGH].max())
        start, space = int(self.edges[interval]), Space(low >> _SPACE_SHIFT)
        name, dtype, shape = self._named.get(start, ("stack" if space == Space.LOCAL else "unnamed", "", ()))
        origin = start if start in self._named or space != Space.GLOBAL else low // 256 * 256
        requests = tuple(touches[:, REQUESTS:].sum(axis=0).tolist())
        return Band(name, space, origin, low, max(high, low + 1), interval, requests, dtype, shape)

    def band_of(self, key: int) -> int | None:
        band = int(np.searchsorted(self._lows, key, "right")) - 1
        return band if band >= 0 and key < self._highs[band] else None

    def y_of(self, band: int, key: float) -> float:
        return band + (key - self.bands[band].low) / (self.bands[band].high - self.bands[band].low)

    def key_at(self, band: int, y: float) -> int:
        low, high = self.bands[band].low, self.bands[band].high
        return low + min(max(math.floor((y - band) * (high - low)), 0), high - low)

    def chunks_touching(self, low: int, high: int) -> Integers:
        return np.unique(self.touches[(self.touches[:, LOW] < high) & (self.touches[:, HIGH] > low), CHUNK])

    def keys_in(self, window: Window) -> tuple[int, int]:
        first, last = (min(max(int(y), 0), len(self.bands) - 1) for y in (window.top, window.bottom))
        return self.key_at(first, window.top), self.key_at(last, window.bottom) + 1

    def paint_order(self, raster: Raster, chunk: Chunk) -> None:
        """Bands down, positions across."""
        accesses, repeats, columns = _distinct_in(chunk, raster.window, int(raster.cell[0]))
        if len(accesses):
            # A column at a time lies together here; in the raster, each of its cells would miss the cache.
            first, stop = int(columns.min()), int(columns.max()) + 1
            part = np.zeros((CHANNELS, stop - first, raster.values.shape[1]))
            _paint_order(part, raster.frame, accesses, chunk.offsets, repeats, columns - first, self._lows, self._highs)
            raster.values[:, :, first:stop] += part.transpose(0, 2, 1)


def paint_buffer(raster: Raster, chunk: Chunk, band: Band, item_bytes: int, width: int) -> None:
    """One band as a matrix of `width` elements a row."""
    accesses, repeats, _ = _distinct_in(chunk)
    layout = band.origin, band.low, band.high, item_bytes, width
    _paint_buffer(raster.values, raster.frame, accesses, chunk.offsets, repeats, layout)


def _position_shifts(chunk: Chunk) -> Integers:
    """For each run, its events' positions less their instructions' numbers."""
    lengths = chunk.runs["length"].astype(np.int64)
    return chunk.start + np.cumsum(lengths) - lengths - chunk.runs["first"]


def access_positions(chunk: Chunk) -> Integers:
    return _position_shifts(chunk).take(chunk.accesses["run"]) + chunk.accesses["instruction"]


def _distinct_in(chunk: Chunk, window: Window | None = None, cell: int = 1 << 62) -> tuple[Any, Integers, Integers]:
    """The accesses at the window's positions, less most repeats within a column; how often each stands; its column."""
    begin, end = (int(window.left), int(window.right)) if window else (0, 1 << 62)
    accesses, found = np.empty_like(chunk.accesses), np.empty((2, len(chunk.accesses)), np.int64)
    count = _distinct(chunk.accesses, _position_shifts(chunk), begin, end, cell.bit_length() - 1, accesses, found)
    return accesses[:count], found[0, :count], found[1, :count]


@compiled
def _reach(accesses: Any, offsets: Any) -> Integers:
    """Each access's lowest key, the key after its last byte, and its lanes."""
    reach, lanes = np.empty((len(accesses), 3), np.int64), np.empty(LANES, np.int64)
    known = np.full((256, 5), 1 << 40)  # a pattern, its least and greatest offset, its lanes and its mask
    for row in range(len(accesses)):
        access = accesses[row]
        slot = (access.pattern ^ access.pattern >> 5) & 255
        if known[slot, 0] != access.pattern or known[slot, 4] != access.mask:
            known[slot, 3], known[slot, 4] = active_addresses(access, offsets, lanes), access.mask
            least = greatest = access.base
            for lane in range(known[slot, 3]):
                least, greatest = min(least, lanes[lane]), max(greatest, lanes[lane])
            known[slot, 0], known[slot, 1], known[slot, 2] = access.pattern, least - access.base, greatest - access.base
        reach[row, 0] = _key(access.space, access.base + known[slot, 1])
        reach[row, 1] = _key(access.space, access.base + known[slot, 2]) + access.size
        reach[row, 2] = known[slot, 3]
    return reach


@inlined
def _find(starts: Integers, key: int) -> int:
    """The last of `starts` that is at most `key`, or -1."""
    low, high = 0, len(starts)
    while low < high:
        middle = (low + high) >> 1
        if starts[middle] <= key:
            low = middle + 1
        else:
            high = middle
    return low - 1


@compiled
def _survey(accesses: Any, offsets: Any, repeats: Integers, edges: Integers, table: Integers) -> None:
    reach, lanes = _reach(accesses, offsets), np.empty(LANES, np.int64)
    counted = np.full(len(edges), -1)
    for row in range(len(accesses)):
        access, low, high = accesses[row], reach[row, 0], reach[row, 1]
        interval = _find(edges, low)
        whole = low < high and interval + 1 < len(edges) and high <= edges[interval + 1]
        for lane in range(1 if whole else active_addresses(access, offsets, lanes)):
            if not whole:
                low = _key(access.space, lanes[lane])
                high, interval = low + access.size, _find(edges, low)
            table[interval, LOW], table[interval, HIGH] = (
                min(table[interval, LOW], low),
                max(table[interval, HIGH], high),
            )
            table[interval, REQUESTS + min(access.kind, 2)] += repeats[row] * (counted[interval] != row)
            counted[interval] = row


@compiled
def _touching(accesses: Any, offsets: Any, low: int, high: int) -> NDArray[np.bool_]:
    reach, lanes = _reach(accesses, offsets), np.empty(LANES, np.int64)
    found = np.zeros(len(accesses), np.bool_)
    for row in range(len(accesses)):
        if low <= reach[row, 0] < reach[row, 1] <= high:
            found[row] = True
        elif reach[row, 0] < high and reach[row, 1] > low:
            for lane in range(active_addresses(accesses[row], offsets, lanes)):
                key = _key(accesses[row].space, lanes[lane])
                found[row] |= key < high and key + accesses[row].size > low
    return found


def touching(chunk: Chunk, low: int, high: int) -> NDArray[np.bool_]:
    """Which accesses have a lane between two keys."""
    return _touching(chunk.accesses, chunk.offsets, low, high)


@compiled
def _distinct(accesses: Any, shifts: Integers, begin: int, end: int, bits: int, kept: Any, found: Integers) -> int:
    seen, count = np.zeros(_SEEN_SLOTS, _SEEN), 0
    for row in range(len(accesses)):
        access = accesses[row]
        position = shifts[access.run] + access.instruction
        if not begin <= position < end:
            continue
        column, base = (position - begin) >> bits, access.base
        shape = int64(access.pattern) << 32 | int64(access.size) << 16 | access.space << 8 | access.kind
        slot, lanes = uint64((base + (shape >> 12)) * _SCRAMBLE >> 40 & _SEEN_SLOTS - 1), column << 32 | access.mask
        # Either of two slots will do, so that accesses which repeat do not keep displacing each other.
        one, other = seen[slot], seen[slot ^ uint64(1)]
        if (one.base == base) & (one.shape == shape) & (one.lanes == lanes):
            found[0, uint64(one.row)] += 1
        elif (other.base == base) & (other.shape == shape) & (other.lanes == lanes):
            found[0, uint64(other.row)] += 1
        else:
            if one.lanes and (
                not other.lanes or found[0, other.row] < found[0, one.row] or other.lanes >> 32 != column
            ):
                one = other
            one.base, one.shape, one.lanes, one.row = base, shape, lanes, count
            kept[count], found[0, count], found[1, count] = access, 1, column
            count += 1
    return count


@compiled
def _paint_order(
    values: Reals,
    frame: Any,
    accesses: Any,
    offsets: Any,
    repeats: Integers,
    columns: Integers,
    lows: Integers,
    highs: Integers,
) -> None:
    _, top, _, per_y = frame
    height, reach, lanes = values.shape[2], _reach(accesses, offsets), np.empty(LANES, np.int64)
    scales = per_y / (highs - lows)
    for index in range(len(accesses)):
        access, column, band = accesses[index], columns[index], _find(lows, reach[index, 0])
        kind = min(access.kind, 2)
        if band >= 0 and reach[index, 1] <= highs[band]:
            begin = band * per_y - top + (reach[index, 0] - lows[band]) * scales[band]
            end = begin + (reach[index, 1] - 1 - reach[index, 0]) * scales[band]
            if end + scales[band] <= 0 or begin >= height:
                continue
            if begin >= 0 and int(begin) == int(end) and scales[band] <= 1:
                values[kind, column, int(begin)] += repeats[index] * reach[index, 2]
                continue
        space, size, weight = access.space, access.size, repeats[index]
        for lane in range(active_addresses(access, offsets, lanes)):
            key = _key(space, lanes[lane])
            if band < 0 or not lows[band] <= key < highs[band]:
                band = _find(lows, key)
                if band < 0:
                    continue
            scale = scales[uint64(band)]
            begin = band * per_y - top + (key - lows[uint64(band)]) * scale
            # A lane whose bytes cover several rows is shared among them, so that sums count it once.
            first = math.floor(begin)
            stop = max(first + 1, math.floor(begin + size * scale))
            if stop == first + 1 and 0 <= first < height:
                values[kind, uint64(column), uint64(first)] += weight
                continue
            for row in range(max(first, 0), min(stop, height)):
                values[kind, uint64(column), uint64(row)] += weight / (stop - first)


@compiled
def _paint_buffer(values: Reals, frame: Any, accesses: Any, offsets: Any, repeats: Integers, layout: Any) -> None:
    left, top, per_x, per_y = frame
    origin, low, high, item_bytes, width = layout
    reach, lanes = _reach(accesses, offsets), np.empty(LANES, np.int64)
    for index in range(len(accesses)):
        if reach[index, 0] >= high or reach[index, 1] <= low:
            continue
        access = accesses[index]
        for lane in range(active_addresses(access, offsets, lanes)):
            key = _key(access.space, lanes[lane])
            if low <= key < high:
                for element in range((key - origin) // item_bytes, (key - origin + access.size - 1) // item_bytes + 1):
                    x, y = element % width * per_x - left, element // width * per_y - top
                    if 0 <= x < values.shape[2] and 0 <= y < values.shape[1]:
                        values[min(access.kind, 2), int(y), int(x)] += repeats[index]
