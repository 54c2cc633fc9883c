"""How much global memory a launch touches, and how soon it comes back to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled
from tracestudio.plugins import Chunk, Generator, Metric, PerInstruction, Result, Series, Space, Table, hookimpl, option
from tracestudio.plugins.models.lanes import Footprint, lanes_of
from tracestudio.plugins.models.tables import percent, ratio

_LINE = np.dtype([("last_use", "i8"), ("uses", "i8")])
_CLASSES, _MOST_POINTS = 48, 1024


@compiled
def _measure(
    rows: NDArray[np.int32],
    places: NDArray[np.int64],
    lines: Any,
    tree: NDArray[np.int32],
    now: int,
    known: int,
    distances: Any,
) -> int:
    """`tree` is a Fenwick tree over time, with a 1 at each line's last use. A first use has the distance -1."""
    row, request_start = -1, now
    for index in range(len(rows)):
        if rows[index] != row:
            row, request_start = rows[index], now
        line = lines[places[index]]
        if line.last_use > request_start:
            distances[index] = -2  # another lane of the same request
            continue
        distance, node = known, line.last_use
        while node:
            distance, node = distance - tree[node], node & node - 1
        node = line.last_use
        while 0 < node < len(tree):
            tree[node] -= 1
            node += node & -node
        distances[index] = distance if line.last_use else -1
        known, now = known + (line.last_use == 0), now + 1
        line.last_use, line.uses, node = now, line.uses + 1, now
        while node < len(tree):
            tree[node] += 1
            node += node & -node
    return now


class Locality(Generator):
    """The working set in global memory, and reuse distances: the other lines used between two uses of a line."""

    name = "locality"
    title = "Working set and reuse"

    @dataclass(frozen=True)
    class Options:
        line_bytes: int = option(128, "Line size", unit="bytes", choices=(32, 64, 128, 256))

    def begin_launch(self) -> None:
        self.lines = Footprint(self.options.line_bytes.bit_length() - 1, _LINE)
        self.tree, self.now, self.known = np.zeros(1, np.int32), 0, 0
        self.histogram = np.zeros(_CLASSES, np.int64)  # class k holds the distances of k bits
        self.reuses, self.distance_sums = np.zeros((2, len(self.launch.code.instructions)))
        self.growth = [(0, 0)]

    def consume(self, chunk: Chunk) -> None:
        for lanes in lanes_of(chunk, Space.GLOBAL, self.lines.unit_shift):
            places, distances, rows = (
                self.lines.find(lanes),
                np.empty(len(lanes), np.int64),
                lanes["row"].copy(),
            )
            if self.now + len(lanes) >= len(self.tree):
                self._renumber(len(lanes))
            self.now = _measure(rows, places, self.lines.records, self.tree, self.now, self.known, distances)
            self.known += int((distances == -1).sum())
            instructions, distances = chunk.accesses["instruction"][rows[distances >= 0]], distances[distances >= 0]
            self.histogram += np.bincount(np.frexp(distances)[1], minlength=_CLASSES)
            self.reuses += np.bincount(instructions, minlength=len(self.reuses))
            self.distance_sums += np.bincount(instructions, distances, len(self.reuses))
        self.growth.append((chunk.start + int(chunk.runs["length"].sum()), self.known))
        if len(self.growth) > _MOST_POINTS:
            self.growth = self.growth[::2]

    def _renumber(self, room: int) -> None:
        """Close the gaps in time, so that the tree grows with the lines and not with the trace."""
        times = self.lines.records["last_use"]
        used = np.flatnonzero(times)
        times[used[np.argsort(times[used])]] = np.arange(1, len(used) + 1)
        self.now, nodes = len(used), np.arange(3 * (len(used) + room) + 1)
        self.tree = (np.minimum(nodes, self.now) - np.minimum(nodes & nodes - 1, self.now)).astype(np.int32)

    def end_launch(self) -> Result:
        line_bytes, reuses = self.options.line_bytes, int(self.histogram.sum())
        counts = self.histogram[: int(np.flatnonzero(self.histogram).max(initial=0)) + 1]
        capacities, uses = 1 << np.arange(len(counts)), reuses + self.known
        labels = np.array([f"{top // 2:,}–{top - 1:,}" if top > 2 else str(top - 1) for top in capacities])
        addresses, records = self.lines.by_address()
        addresses, touches = addresses[records["uses"] > 0], records["uses"][records["uses"] > 0]
        starts = np.arange(0, len(touches), max(-(-len(touches) // _MOST_POINTS), 1))
        positions, known = np.array(self.growth).T
        return Result(
            metrics={
                "working_set_bytes": Metric(
                    self.known * line_bytes, f"Working set, in lines of {line_bytes} bytes", "bytes"
                ),
                "reuse_percent": Metric(percent(reuses, uses), "Uses of a line that was used before", "%"),
                "mean_reuse_distance": Metric(ratio(self.distance_sums.sum(), reuses), "Mean reuse distance", "lines"),
            },
            tables=[self._by_allocation(addresses, touches)],
            series=[
                Series("Reuse distance", labels, {"Uses": counts}, "other lines in between", "uses", "bar"),
                Series(
                    "Misses of an ideal LRU cache",
                    capacities * line_bytes,
                    {"Misses": percent(uses - counts.cumsum(), uses)},
                    "bytes",
                    "%",
                    log_x=True,
                ),
                Series("Working set", positions, {"Touched so far": known * line_bytes}, "warp instructions", "bytes"),
                Series(
                    "Uses by address",
                    starts * line_bytes,
                    {"Most uses of a line": np.maximum.reduceat(touches, starts)},
                    "bytes into the working set",
                    "uses",
                    "step",
                ),
            ],
            per_instruction={
                "reuse_distance": PerInstruction("Reuse distance", self.distance_sums, self.reuses, "lines")
            },
        )

    def _by_allocation(self, addresses: NDArray[np.int64], touches: NDArray[np.int64]) -> Table:
        regions, line_bytes = self.launch.regions, self.options.line_bytes
        first = np.searchsorted(addresses, [region.address & -line_bytes for region in regions])
        end = np.searchsorted(addresses, [region.address + region.size for region in regions])
        used, before = np.flatnonzero(end > first).tolist(), np.append(0, touches.cumsum())
        return Table(
            "Working set by allocation",
            {
                "allocation": [regions[index].name for index in used],
                "bytes": [regions[index].size for index in used],
                "bytes in touched lines": (end - first)[used] * line_bytes,
                "uses a line": ratio(before[end] - before[first], end - first)[used],
            },
        )


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Locality]
