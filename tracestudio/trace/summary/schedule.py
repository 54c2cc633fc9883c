"""When and where each block runs."""

import heapq
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.trace.launch import Launch
from tracestudio.trace.summary.pacing import Reals
from tracestudio.trace.summary.raster import Raster, Size, Window

Integers = NDArray[np.int64]


def place_blocks(launch: Launch, spans: Reals) -> dict[str, NDArray[Any]]:
    """Start each block in the first place that comes free, if every resident warp issues one instruction a step."""
    device, shared = launch.device, launch.shared_bytes + launch.code.static_shared_bytes
    places = device.sm_count * max(1, device.resident_blocks_per_sm(math.prod(launch.block), shared))
    free, ran = list(range(places)), np.flatnonzero(spans)  # a time and a place in one number
    starts, chosen = np.zeros((2, len(spans)), np.int64)
    for blocks in np.array_split(ran, len(ran) // 65536 + 1):
        steps = (spans[blocks].astype(np.int64) * places).tolist()
        taken = [heapq.heapreplace(free, free[0] + step) for step in steps]
        starts[blocks], chosen[blocks] = np.divmod(np.array(taken, np.int64), places)
    slots, sms = np.divmod(chosen, device.sm_count)
    return {"block_starts": starts.astype(float), "block_sms": sms.astype("u2"), "block_slots": slots.astype("u2")}


@dataclass
class Schedule:
    """A *track* is one of an SM's places for a block. Track `t` lies from y = t to t + 1."""

    starts: Reals
    ends: Reals
    sms: Integers
    slots: Integers

    @cached_property
    def slots_per_sm(self) -> int:
        return int(self.slots.max(initial=0)) + 1

    @cached_property
    def tracks(self) -> Integers:
        return self.sms * self.slots_per_sm + self.slots

    @cached_property
    def extent(self) -> Window:
        sms = int(self.sms.max(initial=0)) + 1
        return Window(0, max(float(self.ends.max(initial=0)), 1), 0, sms * self.slots_per_sm)

    @cached_property
    def _sorted(self) -> tuple[Integers, Reals, Reals]:
        """The blocks that ran, by track and time, with their starts and ends on one line of all the tracks."""
        ran = np.flatnonzero(self.ends > self.starts)
        shifts = self.tracks * (self.extent.right + 1)
        order = ran[np.argsort((shifts + self.starts)[ran], kind="stable")]
        return order, (shifts + self.starts)[order], (shifts + self.ends)[order]

    @cached_property
    def first_start(self) -> float:
        return float(self.starts.min(where=self.ends > self.starts, initial=self.extent.right))

    @cached_property
    def turns(self) -> NDArray[np.uint8]:
        """How many blocks each one follows on its track, modulo 256."""
        order, turns = self._sorted[0], np.zeros(len(self.starts), np.uint8)
        tracks = self.tracks[order]
        turns[order] = np.arange(len(order)) - np.searchsorted(tracks, tracks)
        return turns

    def _ranges(self, tracks: range, edges: Reals) -> tuple[Integers, Integers]:
        """For each track and each span between two edges: where its blocks start and stop in `_sorted`."""
        _, starts, ends = self._sorted
        line = np.arange(tracks.start, tracks.stop)[:, None] * (self.extent.right + 1) + edges.clip(
            0, self.extent.right
        )
        first = np.searchsorted(ends, line[:, :-1], "right")
        return first, np.maximum(first, np.searchsorted(starts, line[:, 1:]))

    def _tracks_in(self, window: Window) -> range:
        return range(max(math.floor(window.top), 0), min(math.ceil(window.bottom), int(self.extent.bottom)))

    def blocks_in(self, window: Window, most: float = math.inf) -> Integers | None:
        """None if there are more than `most`."""
        first, stop = self._ranges(self._tracks_in(window), np.array([window.left, window.right], float))
        counts = (stop - first).ravel()
        if counts.sum() > most:
            return None
        return self._sorted[0][np.repeat(first.ravel() - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]

    def block_at(self, x: float, y: float) -> int | None:
        found = self.blocks_in(Window(x, x + 1e-3, y, y + 1e-9))
        return int(found[0]) if found is not None and len(found) else None

    def peaks(self, window: Window, cell: Size, values: NDArray[Any]) -> Raster:
        """One channel: the greatest of the blocks' values in each cell, or 0 where no block runs."""
        raster = Raster.over(window.within(self.extent), cell)
        _, rows, columns = raster.values.shape
        edges, tracks = (raster.column + np.arange(columns + 1)) * cell[0], self._tracks_in(raster.window)
        first, stop = self._ranges(tracks, edges)
        ordered = np.append(values[self._sorted[0]], values.dtype.type(0))
        peaks = np.zeros((rows * int(cell[1]), columns), values.dtype)
        peaks[: len(tracks)] = np.where(stop > first, np.maximum(ordered[first], ordered[stop - 1]), 0)
        if (crowded := np.flatnonzero(stop - first > 2)).size:
            bounds = np.column_stack([first.ravel()[crowded], stop.ravel()[crowded]]).ravel()
            peaks.ravel()[crowded] = np.maximum.reduceat(ordered, bounds)[::2]
        raster.values = peaks.reshape(1, rows, int(cell[1]), columns).max(axis=2)
        return raster
