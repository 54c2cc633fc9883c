"""Which sectors or banks the lanes of one request meet in, lane by lane."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.progress import Progress
from tracestudio.trace.columns import LANES, AccessKind, Space
from tracestudio.trace.summary.addresses import access_positions
from tracestudio.trace.summary.explorer import Event, Explorer, Request, read_requests

SECTOR_BYTES, LINE_BYTES, BANKS, WORD_BYTES = 32, 128, 32, 4
_SAMPLED_CHUNKS, _SAMPLED_INSTRUCTIONS, _SAMPLED_REQUESTS = 4, 200, 32


class Sectors(NamedTuple):
    of_lane: dict[int, list[int]]
    used: dict[int, int]  # each sector's requested bytes
    needed: int  # if the data lay side by side

    @property
    def lines(self) -> list[int]:
        return sorted({sector * SECTOR_BYTES // LINE_BYTES for sector in self.used})


class Banks(NamedTuple):
    of_lane: dict[int, list[int]]
    ways: NDArray[np.int64]  # for each group of lanes that is served together, the words that it needs of each bank
    group_lanes: int

    @property
    def wavefronts(self) -> int:
        return int(self.ways.max(axis=1).sum())

    @property
    def needed(self) -> int:
        return int(self.ways.any(axis=1).sum())

    @property
    def conflicts(self) -> list[int]:
        return np.flatnonzero(self.ways.max(axis=0) > 1).tolist()


def _active(request: Request) -> dict[int, int]:
    return {lane: address for lane, address in enumerate(request.addresses.tolist()) if address != -1}


def sectors(request: Request) -> Sectors:
    of_lane, touched = {}, set()
    for lane, address in _active(request).items():
        places = list(range(address, address + request.size))
        if request.space == Space.LOCAL:  # the lanes' words are interleaved
            places = [place // WORD_BYTES * LINE_BYTES + lane * WORD_BYTES + place % WORD_BYTES for place in places]
        of_lane[lane] = sorted({place // SECTOR_BYTES for place in places})
        touched.update(places)
    found, sizes = np.unique(np.array(list(touched), np.int64) // SECTOR_BYTES, return_counts=True)
    return Sectors(of_lane, dict(zip(found.tolist(), sizes.tolist(), strict=True)), -(-len(touched) // SECTOR_BYTES))


def banks(request: Request) -> Banks:
    active, size = _active(request), request.size
    group = min(max(LINE_BYTES // max(size, 1), 1), LANES)
    paired = any(all(active.get(lane ^ bit, own) == own for lane, own in active.items()) for bit in (1, 2))
    if size > WORD_BYTES and request.kind == AccessKind.LOAD and paired:
        group *= 2
    of_lane, wanted = {}, set()
    for lane, address in active.items():
        words = range(address // WORD_BYTES, (address + size - 1) // WORD_BYTES + 1)
        of_lane[lane] = [word % BANKS for word in words]
        # Lanes share a word, but not in an atomic.
        wanted |= {(lane // group, word, request.kind == AccessKind.ATOMIC and lane) for word in words}
    ways = np.zeros((-(-LANES // group), BANKS), np.int64)
    for number, word, _ in wanted:
        ways[number, word % BANKS] += 1
    return Banks(of_lane, ways, group)


def cost(request: Request) -> tuple[int, int, str]:
    """What it takes, what would do, and the unit."""
    if request.space == Space.SHARED:
        served = banks(request)
        return served.wavefronts, served.needed, "wavefront"
    if request.space == Space.CONST:
        return len(set(_active(request).values())), 1, "read"
    fetched = sectors(request)
    return len(fetched.used), fetched.needed, "sector"


def most_wasteful(explorer: Explorer, progress: Progress) -> Event | None:
    """An access of the instruction that wastes most in all, judged from samples across the launch."""
    chunks, best = np.flatnonzero(explorer.chunk_requests.any(axis=1)), (-1, 0)
    for index in chunks[:: len(chunks) // _SAMPLED_CHUNKS + 1].tolist():
        chunk = explorer.chunk(index)
        instructions, positions = chunk.accesses["instruction"], access_positions(chunk)
        order, counts = np.argsort(instructions, kind="stable"), np.bincount(instructions)
        busiest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _SAMPLED_INSTRUCTIONS)]
        for start, count in zip((np.cumsum(counts) - counts)[busiest].tolist(), counts[busiest].tolist(), strict=True):
            progress("Searching", None)
            rows = order[[start, start + count // 3, start + 2 * count // 3]]
            for request, position in zip(read_requests(chunk, rows), positions[rows].tolist(), strict=True):
                taken, needed, _ = cost(request)
                best = max(best, (max(taken - needed, 0) * count, -position))
    return explorer.event(-best[1]) if len(chunks) else None


def telling_execution(
    explorer: Explorer, instruction: int, warp: int | None, lane: int | None, progress: Progress
) -> Event | None:
    """The execution with the fewest lanes, unless one near it wastes more sectors or wavefronts."""
    event = explorer.execution_of(instruction, warp, lane, progress)
    if not event or warp is not None:
        return event
    chunk = explorer.chunk(explorer.chunk_at(event.position))
    rows = np.flatnonzero(chunk.accesses["instruction"] == instruction)
    if not len(rows := rows[:: len(rows) // _SAMPLED_REQUESTS | 1]):
        return event
    wastes = [taken - needed for taken, needed, _ in map(cost, read_requests(chunk, rows))]
    if max(wastes) <= 0 and event.requests:
        return event
    return explorer.event(int(access_positions(chunk)[rows[np.argmax(wastes)]]))


def stride(request: Request) -> int | None:
    """The bytes from one lane to the next, if that is the same for all."""
    lanes = np.flatnonzero(request.addresses != -1)
    steps = np.unique(np.diff(request.addresses[lanes]) / np.diff(lanes))
    return int(steps[0]) if len(steps) == 1 and steps[0].is_integer() else None
