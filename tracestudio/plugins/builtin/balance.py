"""How evenly work is spread over threads and blocks, and how much parallelism that leaves."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, int64
from tracestudio.plugins import Chunk, Generator, Metric, Result, RunFlag, Series, Space, Table, hookimpl
from tracestudio.plugins.models.tables import ratio
from tracestudio.trace.columns import LANES

_MOST_POINTS = 2048
# A warp's row: each lane's instructions, each lane's global bytes, its warp instructions, and whether it has ended.
_BYTES, _ISSUED, _ENDED = LANES, 2 * LANES, 2 * LANES + 1
_WARP_ENDED, _GLOBAL = int(RunFlag.WARP_ENDED), int(Space.GLOBAL)


@compiled
def _add_chunk(runs: Any, accesses: Any, rows: NDArray[np.intp], sums: NDArray[np.int64]) -> None:
    for index in range(len(runs)):
        row, mask, length = rows[index], int64(runs[index].mask), int64(runs[index].length)
        for lane in range(LANES):
            sums[row, lane] += length * (mask >> lane & 1)
        sums[row, _ISSUED] += length
        sums[row, _ENDED] |= runs[index].flags & _WARP_ENDED != 0
    for access in accesses:
        if access.space == _GLOBAL:
            row, mask, size = rows[access.run], int64(access.mask), int64(access.size)
            for lane in range(LANES):
                sums[row, _BYTES + lane] += size * (mask >> lane & 1)


class _Open:
    """Rows of sums for the warps or blocks that have not ended yet."""

    def __init__(self, columns: int) -> None:
        self.keys, self.sums = np.zeros(0, np.int64), np.zeros((0, columns), np.int64)

    def rows(self, keys: NDArray[Any]) -> NDArray[np.intp]:
        merged = np.union1d(self.keys, keys[np.diff(keys, prepend=-1) != 0])
        sums = np.zeros((len(merged), self.sums.shape[1]), np.int64)
        sums[np.searchsorted(merged, self.keys)] = self.sums
        self.keys, self.sums = merged, sums
        return np.searchsorted(merged, keys)

    def take(self, ended: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        taken = self.keys[ended], self.sums[ended]
        self.keys, self.sums = self.keys[~ended], self.sums[~ended]
        return taken


class _Spread:
    def __init__(self) -> None:
        self.count = self.total = self.most = 0
        self.least, self.squares = math.inf, 0.0

    def add(self, values: NDArray[np.int64]) -> None:
        if values.size:
            self.count, self.total = self.count + values.size, self.total + int(values.sum())
            self.least, self.most = min(self.least, int(values.min())), max(self.most, int(values.max()))
            self.squares += float(np.square(values, dtype=float).sum())

    @property
    def mean(self) -> float:
        return ratio(self.total, self.count)


class Balance(Generator):
    """Instructions and global bytes for each thread and block, with SIMD and MIMD parallelism."""

    name = "balance"
    title = "Load balance and parallelism"

    def begin_launch(self) -> None:
        self.warps, self.blocks = _Open(_ENDED + 1), _Open(3)
        self.spreads = [_Spread() for _ in range(4)]
        blocks = math.prod(self.launch.grid)
        self.blocks_a_point = -(-blocks // _MOST_POINTS)
        self.longest = np.zeros(-(-blocks // self.blocks_a_point), np.int64)
        self.by_thread = np.zeros((self.launch.warps_per_block, LANES), np.int64)

    def consume(self, chunk: Chunk) -> None:
        rows = self.warps.rows(chunk.runs["warp"].astype(np.int64))
        _add_chunk(chunk.runs, chunk.accesses, rows, self.warps.sums)
        self._retire(everything=False)

    def _retire(self, everything: bool) -> None:
        size = self.launch.warps_per_block
        warps, sums = self.warps.take((self.warps.sums[:, _ENDED] > 0) | everything)
        instructions, moved = sums[:, :_BYTES], sums[:, _BYTES:_ISSUED]
        np.add.at(self.by_thread, warps % size, instructions)
        rows = self.blocks.rows(warps // size)
        np.add.at(self.blocks.sums, rows, np.stack([sums[:, _ISSUED], moved.sum(axis=1), sums[:, _ENDED]], axis=1))
        blocks, totals = self.blocks.take((self.blocks.sums[:, 2] == size) | everything)
        np.maximum.at(self.longest, blocks // self.blocks_a_point, totals[:, 0])
        exists = instructions > 0
        for spread, values in zip(
            self.spreads, (instructions[exists], moved[exists], totals[:, 0], totals[:, 1]), strict=True
        ):
            spread.add(values)

    def end_launch(self) -> Result:
        self._retire(everything=True)
        spreads, size = self.spreads, math.prod(self.launch.block)
        threads, _, blocks, _ = spreads
        first_blocks = np.arange(len(self.longest)) * self.blocks_a_point
        curve = "Warp instructions" if self.blocks_a_point == 1 else f"Most among {self.blocks_a_point} blocks"
        means = ratio(self.by_thread.ravel()[:size], blocks.count)
        return Result(
            metrics={
                "simd_parallelism": Metric(ratio(threads.total, blocks.total), "SIMD parallelism", "lanes"),
                "mimd_parallelism": Metric(ratio(blocks.total, blocks.most), "MIMD parallelism", "blocks"),
                "thread_imbalance": Metric(ratio(threads.most, threads.mean), "Longest thread over the mean"),
                "block_imbalance": Metric(ratio(blocks.most, blocks.mean), "Longest block over the mean"),
            },
            tables=[
                Table(
                    "Load balance",
                    {
                        "measure": [
                            "instructions a thread",
                            "global bytes a thread",
                            "warp instructions a block",
                            "global bytes a block",
                        ],
                        "least": [min(each.least, each.most) for each in spreads],
                        "mean": [each.mean for each in spreads],
                        "most": [each.most for each in spreads],
                        "deviation": [
                            math.sqrt(max(ratio(each.squares, each.count) - each.mean**2, 0)) for each in spreads
                        ],
                    },
                )
            ],
            series=[
                Series("Work by block", first_blocks, {curve: self.longest}, "block", "warp instructions", "step"),
                Series(
                    "Work by thread", np.arange(size), {"Mean over blocks": means}, "thread", "instructions", "step"
                ),
            ],
        )


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Balance]
