"""Import a MacSim trace. Its warps are put in one valid order: block by block, and from barrier to barrier."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.errors import SourceError
from tracestudio.io.macsim.addresses import fill_accesses
from tracestudio.io.macsim.formats import BLOCK_SHIFT, Format
from tracestudio.io.macsim.listing import Listing, make_listing
from tracestudio.io.macsim.lists import KernelFiles, read_kernels
from tracestudio.io.macsim.reading import Batch, batches
from tracestudio.progress import Progress
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import ACCESS, LANES, MAX_RUN_LENGTH, RUN, RunFlag
from tracestudio.trace.device import Device
from tracestudio.trace.launch import Launch
from tracestudio.trace.store import ChunkStore

_CHUNK_INSTRUCTIONS = 1 << 17
_MAX_INSTRUCTIONS = 1 << 20
_LACKS = (
    "source code and PTX",
    "the names of allocations",
    "the device, for which an H100 stands in",
    "the shapes of grid and block",
    "the order among warps",
    "the depth of divergence and calls",
)
_LACKS_LANES = "each lane's address: the lanes are spread evenly over the 128-byte lines that their warp touched"


def _listing(kernel: KernelFiles, report: Any) -> Listing:
    known = np.zeros(0, kernel.format.record)
    for batch in batches(kernel):
        report(batch.fraction_done / 2)
        pcs = batch.records["pc"][batch.rows]
        new = (
            batch.rows[known["pc"].take(np.searchsorted(known["pc"], pcs), mode="clip") != pcs]
            if len(known)
            else batch.rows
        )
        fresh = batch.records[new[np.unique(batch.records["pc"][new], return_index=True)[1]]]
        known = np.concatenate([known, fresh], dtype=known.dtype)
        known = known[np.argsort(known["pc"])]
        if len(known) > _MAX_INSTRUCTIONS:
            raise SourceError(f"it has more than {_MAX_INSTRUCTIONS:,} distinct instructions", str(kernel.path))
    if not len(known):
        raise SourceError("no instruction of its warps has an active lane", str(kernel.path))
    return make_listing(kernel.name, str(kernel.path), known, kernel.format)


def _last_of_each(keys: NDArray[Any]) -> NDArray[np.bool_]:
    return np.append(keys[1:] != keys[:-1], True)


def _events(batch: Batch, listing: Listing, warps_per_block: int) -> dict[str, NDArray[Any]]:
    """Columns with a row for each instruction, in the order of execution."""
    records, rows, warp_ends = batch.records, batch.rows, _last_of_each(batch.ids)
    index, mask = (
        np.searchsorted(listing.pcs, records["pc"][rows]).clip(0, len(listing.pcs) - 1),
        records["active"][rows],
    )
    barriers, branches = listing.barriers[index], listing.branches[index]
    passed = np.cumsum(barriers) - barriers
    phase = passed - np.maximum.accumulate(np.where(np.roll(warp_ends, 1), passed, 0))
    # The NVBit tracer does not say who takes a branch, but the next record shows where some of them went.
    onward = np.roll(mask, -1) & mask
    guessed = np.where(np.roll(index, -1) == index + 1, mask & ~onward, onward)
    stated = records["taken"][rows] & mask
    taken = np.where(branches, stated if stated.any() else guessed, mask)
    block, place = np.divmod(batch.ids, 1 << BLOCK_SHIFT)
    flags = (
        barriers * RunFlag.WARP_ARRIVED
        | warp_ends * RunFlag.WARP_ENDED
        | ((taken != mask) & (taken != 0)) * RunFlag.SPLIT
    )
    stage = block << 32 | phase
    order = np.argsort(stage, kind="stable")
    columns = {"row": rows, "followers": batch.followers, "index": index, "mask": mask, "taken": taken, "flags": flags}
    events = {name: column[order] for name, column in (columns | {"warp": block * warps_per_block + place}).items()}
    ends = np.flatnonzero(_last_of_each(stage[order]))
    events["flags"][ends] |= (np.diff(np.cumsum(barriers[order])[ends], prepend=0) > 0) * RunFlag.BARRIER_OPENED
    return events


def _runs(events: dict[str, NDArray[Any]], listing: Listing) -> tuple[NDArray[np.void], NDArray[np.int64]]:
    """The runs, and each event's row among them."""
    index, positions = events["index"], np.arange(len(events["index"]))
    ends = _last_of_each(index - positions) | _last_of_each(events["mask"]) | _last_of_each(events["warp"])
    ends |= listing.branches[index] | (events["flags"] != 0)
    starts = np.roll(ends, 1)
    starts |= (positions - np.maximum.accumulate(positions * starts)) % MAX_RUN_LENGTH == 0
    first = np.flatnonzero(starts)
    last, runs = np.append(first[1:], len(index)) - 1, np.zeros(len(first), RUN)
    for name in ("warp", "mask", "taken", "flags"):
        runs[name] = events[name][last]
    runs["first"], runs["length"], runs["paths"] = index[first], last - first + 1, 1
    return runs, np.cumsum(starts) - 1


def _chunk(start: int, events: dict[str, NDArray[Any]], records: Any, listing: Listing, format: Format) -> Chunk:
    runs, run_of = _runs(events, listing)
    chosen = np.flatnonzero(listing.spaces[events["index"]] >= 0)
    # A pc stands for one instruction, but a damaged file may use it for a record without addresses too.
    chosen = chosen[events["followers"][chosen] > 0] if format.keeps_lanes else chosen
    accesses, index = np.zeros(len(chosen), ACCESS), events["index"][chosen]
    accesses["space"], accesses["kind"] = listing.spaces[index], listing.kinds[index]
    accesses["instruction"], accesses["run"], accesses["mask"] = index, run_of[chosen], events["mask"][chosen]
    offsets, places = np.empty(2 * LANES * len(chosen), np.int32), (events["row"][chosen], events["followers"][chosen])
    used = fill_accesses(accesses, *places, records, records.view(np.int64), format.keeps_lanes, offsets)
    return Chunk(
        start, runs, accesses if accesses["mask"].all() else accesses[accesses["mask"] != 0], offsets[:used].copy()
    )


def _chunks(kernel: KernelFiles, listing: Listing, launch: Launch, report: Any) -> Iterator[Chunk]:
    for batch in batches(kernel):
        events = _events(batch, listing, launch.warps_per_block) if len(batch.rows) else {}
        for first in range(0, len(batch.rows), _CHUNK_INSTRUCTIONS):
            report((1 + batch.fraction_done) / 2)
            some = {name: column[first : first + _CHUNK_INSTRUCTIONS] for name, column in events.items()}
            yield _chunk(launch.warp_instructions, some, batch.records, listing, kernel.format)
            launch.warp_instructions += len(some["mask"])
            launch.thread_instructions += int(np.bitwise_count(some["mask"]).sum())


def read_macsim(path: Path, kind: type[Launch], progress: Progress) -> tuple[list[Any], tuple[str, ...]]:
    """The launches, of class `kind`, and what they lack."""
    kernels, launches = read_kernels(path), list[Launch]()

    def report(fraction: float) -> None:
        progress("Importing", (len(launches) + fraction) / len(kernels))

    for kernel in kernels:
        listing, warps = _listing(kernel, report), 1 + max(each % (1 << BLOCK_SHIFT) for each in kernel.ids)
        grid, block = (1 + (kernel.ids[-1] >> BLOCK_SHIFT), 1, 1), (warps * LANES, 1, 1)
        launch = kind(listing.code, Device(), grid, block, complete=True)
        launch.chunks = ChunkStore(_chunks(kernel, listing, launch, report))
        launches.append(launch)
    return launches, _LACKS + (_LACKS_LANES,) * (not all(kernel.format.keeps_lanes for kernel in kernels))
