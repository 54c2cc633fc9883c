"""A launch's accesses as numbered rows, filtered, and read a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.progress import Progress, silent
from tracestudio.trace.columns import AccessKind
from tracestudio.trace.summary.addresses import CHUNK, INTERVAL, REQUESTS, Band, access_positions, touching
from tracestudio.trace.summary.explorer import Explorer, Request, read_requests


@dataclass(frozen=True)
class Filter:
    kinds: Sequence[int] = tuple(AccessKind)
    band: Band | None = None
    warps: range | None = None
    instructions: Sequence[int] | None = None


class Row(NamedTuple):
    position: int
    warp: int
    instruction: int
    request: Request


class Listing:
    def __init__(self, explorer: Explorer, chosen: Filter, progress: Progress = silent) -> None:
        self.explorer, self.filter = explorer, chosen
        counts = explorer.chunk_requests[:, list(chosen.kinds)].sum(axis=1)
        if chosen.band:
            touches = explorer.addresses.touches
            touches = touches[touches[:, INTERVAL] == chosen.band.interval]
            counts = np.zeros_like(counts)
            counts[touches[:, CHUNK]] = touches[:, REQUESTS:][:, list(chosen.kinds)].sum(axis=1)
        if chosen.warps is not None:
            blocks = (warp // explorer.block_warps for warp in (chosen.warps.start, chosen.warps.stop - 1))
            counts = counts * np.isin(np.arange(len(counts)), explorer.pacing.chunks_of(*blocks))
        if chosen.warps is not None or chosen.instructions is not None:
            for index in np.flatnonzero(counts).tolist():
                progress("Filtering", index / len(counts))
                counts[index] = len(self._rows_of(index))
        self._firsts = np.append(0, np.cumsum(counts))

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def _rows_of(self, index: int) -> NDArray[np.intp]:
        chunk, chosen = self.explorer.chunk(index), self.filter
        kept = np.isin(chunk.accesses["kind"], chosen.kinds)
        if chosen.band:
            kept &= touching(chunk, chosen.band.low, chosen.band.high)
        if chosen.warps is not None:
            warps = chunk.runs["warp"].take(chunk.accesses["run"])
            kept &= (warps >= chosen.warps.start) & (warps < chosen.warps.stop)
        if chosen.instructions is not None:
            kept &= np.isin(chunk.accesses["instruction"], chosen.instructions)
        return np.flatnonzero(kept)

    def page(self, first: int, size: int) -> list[Row]:
        rows: list[Row] = []
        for index in np.flatnonzero((self._firsts[1:] > first) & (self._firsts[:-1] < first + size)).tolist():
            skipped = first - int(self._firsts[index])
            if not len(chosen := self._rows_of(index)[max(skipped, 0) : skipped + size]):
                continue
            chunk = self.explorer.chunk(index)
            accesses, positions = chunk.accesses[chosen], access_positions(chunk)[chosen].tolist()
            warps, instructions = chunk.runs["warp"][accesses["run"]].tolist(), accesses["instruction"].tolist()
            rows += map(Row, positions, warps, instructions, read_requests(chunk, chosen), strict=True)
        return rows

    def row_at(self, position: int) -> int:
        """The first row at or after a position."""
        index = min(max(self.explorer.chunk_at(position), 0), len(self._firsts) - 2)
        positions = access_positions(self.explorer.chunk(index))[self._rows_of(index)]
        return int(self._firsts[index] + np.searchsorted(positions, position))
