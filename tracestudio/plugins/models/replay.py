"""The cycles of one block's single instructions, worked out when they are asked for."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tracestudio.errors import Error
from tracestudio.plugins.models.caches import CacheOptions, Caches
from tracestudio.plugins.models.issuing import ISSUE
from tracestudio.plugins.models.profile import STALL_REASONS
from tracestudio.plugins.models.program import program_for
from tracestudio.plugins.models.solo import Solo
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.launch import Launch

__all__ = ["SCHEDULE", "STALL_REASONS", "block_schedule"]

SCHEDULE = np.dtype(
    [
        ("warp", "u4"),
        ("instruction", "u4"),
        ("position", "i8"),
        ("mask", "u4"),
        ("cycle", "f8"),
        ("stall", "f4"),  # cycles that the warp waited before it
        ("reason", "u1"),  # an index of STALL_REASONS
    ]
)


def _parts(launch: Launch, block: int) -> Iterator[tuple[Chunk, NDArray[np.void]]]:
    """The block's runs and accesses in each chunk that has any, and its instructions without their times."""
    spans = launch.results["timing"].arrays["chunk_warps"] // launch.warps_per_block
    indices = np.flatnonzero((spans[:, 0] <= block) & (block <= spans[:, 1])).tolist()
    for index in indices if len(spans) == len(launch.chunks) else range(len(launch.chunks)):
        chunk = launch.chunks[index]
        ours, lengths = chunk.runs["warp"] // launch.warps_per_block == block, chunk.runs["length"].astype(np.int64)
        runs, accesses = chunk.runs[ours], chunk.accesses[ours[chunk.accesses["run"]]]
        accesses["run"] = (np.cumsum(ours) - 1)[accesses["run"]]
        positions, lengths = (chunk.start + np.cumsum(lengths) - lengths)[ours], lengths[ours]
        within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        rows = np.zeros(len(within), SCHEDULE)
        rows["warp"], rows["mask"] = np.repeat(runs["warp"], lengths), np.repeat(runs["mask"], lengths)
        rows["instruction"], rows["position"] = (
            np.repeat(each, lengths) + within for each in (runs["first"], positions)
        )
        yield dataclasses.replace(chunk, runs=runs, accesses=accesses), rows


def block_schedule(launch: Launch, block: int, limit: int = 2_000_000) -> NDArray[np.void]:
    """A `SCHEDULE` record for each of the block's first `limit` instructions, in the trace's order.

    The block runs again by itself, and is stretched to the span that it had among the others. What those had left in L2
    is no longer known, so each instruction misses there as it mostly did.
    """
    if "timing" not in launch.results or launch.results["timing"].error:
        raise Error("this launch has no timing result; run the timing generator first")
    arrays, ends = launch.results["timing"].arrays, []
    caches = Caches(
        launch, CacheOptions(l2_bytes=1 << 20), int(launch.results["timing"].metrics["blocks_per_sm"].value) or 1, None
    )
    solo = Solo(launch, program_for(launch.code, launch.device), 1, lambda done, *_: ends.extend(done["end"].tolist()))
    found, count = [np.zeros(0, SCHEDULE)], 0
    for chunk, rows in _parts(launch, block):
        outcomes, issues = caches.serve(chunk), np.zeros(len(rows), ISSUE)
        hits = arrays["l2_miss_share"][chunk.accesses["instruction"]] < 0.5
        outcomes["l2_hits"][hits] = outcomes["l2_sectors"][hits]
        solo.consume(chunk, outcomes, issues)
        rows["cycle"], rows["stall"], rows["reason"] = issues["cycle"], issues["stall"], issues["reason"]
        if count < limit:
            found.append(rows[: limit - count])
        count += len(rows)
    solo.close()
    schedule, row = np.concatenate(found), block // int(arrays["block_stride"][0])
    start, stretch = (
        arrays["block_start"][row],
        (arrays["block_end"][row] - arrays["block_start"][row]) / max([1, *ends]),
    )
    schedule["cycle"], schedule["stall"] = start + stretch * schedule["cycle"], stretch * schedule["stall"]
    return schedule
