"""Build a launch's summary in two passes over its chunks: one finds the extents, and one paints."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, int64
from tracestudio.progress import Progress, silent
from tracestudio.trace.chunk import Chunk, count_bits
from tracestudio.trace.columns import LANES, Space
from tracestudio.trace.launch import Launch
from tracestudio.trace.summary import lanes
from tracestudio.trace.summary.addresses import TOUCH_COLUMNS, AddressMap
from tracestudio.trace.summary.pacing import Pacing, Reals, Runs, grown
from tracestudio.trace.summary.raster import Plane, Raster, Window
from tracestudio.trace.summary.schedule import place_blocks

VERSION = 1
# The rows of "block_totals". The first three are those of a raster of lanes.
BYTES, FIRST_POSITION = 3, 4
_SAVED_FROM = 1 << 24
_GLOBAL = int(Space.GLOBAL)

Arrays = dict[str, NDArray[Any]]


@compiled
def _total(runs: Any, accesses: Any, positions: Any, blocks: Any, totals: Reals) -> None:
    for row in range(len(runs)):
        block, length, active = blocks[row], int64(runs[row].length), count_bits(int64(runs[row].mask))
        if not totals[0, block]:
            totals[FIRST_POSITION, block] = positions[row]
        totals[0, block] += length
        totals[1, block] += length * active
        totals[2, block] = max(totals[2, block], LANES - active)
    for row in range(len(accesses)):
        if accesses[row].space == _GLOBAL:
            totals[BYTES, blocks[accesses[row].run]] += count_bits(int64(accesses[row].mask)) * accesses[row].size


@compiled
def _global_traffic(runs: Any, accesses: Any, begins: Reals) -> tuple[Reals, Reals]:
    """The time and the bytes of each access to global memory."""
    times, moved, count = np.empty(len(accesses)), np.empty(len(accesses)), 0
    for row in range(len(accesses)):
        access = accesses[row]
        if access.space == _GLOBAL:
            times[count] = begins[access.run] + (int64(access.instruction) - runs[access.run].first)
            moved[count] = count_bits(int64(access.mask)) * access.size
            count += 1
    return times[:count], moved[:count]


def planes(
    launch: Launch,
    pacing: Pacing,
    addresses: AddressMap,
    arrays: Arrays,
    chunk_at: Callable[[int], Chunk],
    runs_at: Callable[[int], Runs],
) -> dict[str, Plane]:
    """The planes that a summary holds.

    "counters" follows the schedule's axis. Its first row has lanes; its second has bytes in place of lanes.
    """
    positions, starts = arrays["chunk_positions"], arrays["block_starts"]
    size, instructions = launch.warps_per_block, len(launch.code.instructions)
    warps, steps = max(len(pacing.spans), 1) * size, float(pacing.spans.max(initial=1))
    lines, line_places = lanes.source_lines(launch.code)

    def of_warps(window: Window) -> list[int]:
        return pacing.chunks_of(window.top // size, window.bottom // size)

    def of_steps(window: Window) -> list[int]:
        return pacing.chunks_of(window.top // size, window.bottom // size, window.left, window.right)

    def of_addresses(window: Window) -> list[int]:
        chunks = addresses.chunks_touching(*addresses.keys_in(window)) if addresses.bands else np.zeros(0, int)
        return chunks[(positions[chunks] < window.right) & (positions[chunks + 1] > window.left)].tolist()

    def paint_counters(raster: Raster, index: int) -> None:
        chunk, runs = chunk_at(index), runs_at(index)
        begins = runs.begins + starts.take(runs.blocks)
        times, moved = _global_traffic(chunk.runs, chunk.accesses, begins)
        ends = begins + (runs.ends - runs.begins)
        lanes.spread(raster, np.zeros(len(runs)), begins, ends, lanes.active_lanes(runs.records))
        lanes.spread(raster, np.ones(len(times)), times, times + 1, moved)

    def by_place(places: NDArray[np.int64], count: int) -> Plane:
        def paint(raster: Raster, index: int) -> None:
            lanes.paint_places(raster, chunk_at(index).runs, places)

        return Plane(Window(0, max(count, 1), 0, warps), paint, of_warps, peaks=True)

    widest = max((band.high - band.low for band in addresses.bands), default=1)
    over_time, launch_time = Window(0, steps, 0, warps), Window(0, float((starts + pacing.spans).max(initial=1)), 0, 2)
    return {
        "steps": Plane(over_time, lambda raster, index: lanes.paint_steps(raster, runs_at(index)), of_steps, True),
        "counters": Plane(launch_time, paint_counters, lambda _: range(len(pacing.bounds)), True, cells=(16384, 2)),
        "lines": by_place(line_places, len(lines)),
        "instructions": by_place(np.arange(instructions), instructions),
        "addresses": Plane(
            Window(0, max(positions[-1], 1), 0, max(len(addresses.bands), 1)),
            lambda raster, index: addresses.paint_order(raster, chunk_at(index)),
            of_addresses,
            finest=(1, 2.0 ** -math.ceil(math.log2(widest))),
            cells=(1024, 1024),
        ),
    }


def _measure(launch: Launch, pacing: Pacing, addresses: AddressMap, helper: Executor, progress: Progress) -> Arrays:
    count, totals, positions = len(launch.chunks), np.zeros((5, 0)), [0]
    touches, requests = [np.zeros((0, TOUCH_COLUMNS), np.int64)], np.zeros((count, 3), np.int64)
    for index, chunk in enumerate(launch.chunks):
        progress("Summarising", 0.4 * index / count)
        surveyed, runs = helper.submit(addresses.survey, chunk, index), pacing.consume(chunk)
        totals = grown(totals, len(pacing.spans))
        _total(chunk.runs, chunk.accesses, runs.positions, runs.blocks, totals)
        positions[-1:] = chunk.start, chunk.start + int(chunk.runs["length"].sum(dtype=np.int64))
        touched, requests[index] = surveyed.result()
        touches.append(touched)
    addresses.adopt(np.vstack(touches))
    return {
        **pacing.finish(),
        **place_blocks(launch, pacing.spans),
        "version": np.array([VERSION]),
        "block_totals": totals[:, : len(pacing.spans)].copy(),
        "touches": addresses.touches,
        "chunk_requests": requests,
        "chunk_positions": np.array(positions, float),  # each chunk's start, and the last one's end
    }


def build(launch: Launch, progress: Progress = silent) -> Arrays:
    """Addresses take about as long as all the rest, so a second thread works on them."""
    pacing, addresses = Pacing(launch), AddressMap(launch)
    with ThreadPoolExecutor(1, "tracestudio-summary") as helper:
        arrays = _measure(launch, pacing, addresses, helper, progress)
        painted = planes(launch, pacing, addresses, arrays, lambda _: chunk, lambda _: runs)
        rasters = {name: plane.blank() for name, plane in painted.items()}
        for index, chunk in enumerate(launch.chunks):
            progress("Summarising", 0.4 + 0.6 * index / len(launch.chunks))
            aside = helper.submit(painted["addresses"].paint, rasters["addresses"], index)
            runs = pacing.runs(chunk, index)
            for name in painted.keys() - {"addresses"}:
                painted[name].paint(rasters[name], index)
            aside.result()
    return arrays | {name: raster.values.astype(np.float32) for name, raster in rasters.items()}


def summarise(launch: Launch, progress: Progress = silent) -> None:
    """Fill in `launch.summary` from the launch's chunks."""
    launch.summary = build(launch, progress)


def worth_saving(launch: Launch) -> bool:
    """Whether the launch lacks a summary that would take a noticeable time to build when its file is opened."""
    return launch.warp_instructions >= _SAVED_FROM and bool(len(launch.chunks)) and not launch.summary
