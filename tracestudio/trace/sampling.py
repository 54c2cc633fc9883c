"""Thin a launch's trace out to every n-th block."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.trace.chunk import Chunk
from tracestudio.trace.launch import Launch


def _stretches(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """The indices of several stretches, one after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def select_runs(chunk: Chunk, keep: NDArray[np.bool_], start: int) -> Chunk:
    """A chunk of the runs that `keep` marks, with their accesses and values."""
    row = np.cumsum(keep) - 1
    chosen = keep[chunk.accesses["run"]]
    accesses = chunk.accesses[chosen]
    accesses["run"] = row[accesses["run"]]
    lanes, wide = np.bitwise_count(accesses["mask"]).astype(np.int64), accesses["pattern"] < 0
    patterns, first, which = np.unique(accesses["pattern"], return_index=True, return_inverse=True)
    lengths = (lanes << wide)[first]
    offsets = chunk.offsets[_stretches(np.where(patterns < 0, ~patterns, patterns), lengths)]
    moved = (np.cumsum(lengths) - lengths)[which]
    accesses["pattern"] = np.where(wide, ~moved, moved)
    values, registers = chunk.memory_values, chunk.register_values
    if values is not None:
        values = values[_stretches(chunk.value_starts[chosen], lanes * accesses["size"])]
    if registers is not None:
        registers = registers[keep[registers["run"]]]
        registers["run"] = row[registers["run"]]
    return Chunk(start, chunk.runs[keep], accesses, offsets, values, registers)


class BlockSampler:
    """Keeps every `block_step`-th block of a launch, and moves the positions of its printed lines along."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self._position, self._printed = launch, 0, 0

    def __call__(self, chunk: Chunk) -> Chunk | None:
        launch, lengths = self.launch, chunk.runs["length"].astype(np.int64)
        keep = chunk.runs["warp"] // launch.warps_per_block % launch.block_step == 0
        start = self._position
        self._position += int(lengths[keep].sum())
        if lines := launch.printed[self._printed :]:
            before, after = (np.append(0, np.cumsum(each)) for each in (lengths, lengths * keep))
            positions = start + np.interp([line.position - chunk.start for line in lines], before, after)
            moved = [line._replace(position=round(at)) for line, at in zip(lines, positions.tolist(), strict=True)]
            launch.printed[self._printed :], self._printed = moved, len(launch.printed)
        return select_runs(chunk, keep, start) if keep.any() else None
