"""Rasters of active lanes. Their channels are warp instructions, thread instructions and the most idle lanes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, int64
from tracestudio.trace.code import Code
from tracestudio.trace.columns import LANES
from tracestudio.trace.summary.pacing import Reals, Runs
from tracestudio.trace.summary.raster import Raster

COUNT, THREADS, MOST_IDLE = range(3)


@compiled
def _spread(values: Reals, frame: Any, ys: Reals, begins: Reals, ends: Reals, lanes: Reals) -> None:
    left, top, per_x, per_y = frame
    _, rows, columns = values.shape
    for index in range(len(ys)):
        y = ys[index] * per_y - top
        begin, end = max(begins[index] * per_x - left, 0.0), min(ends[index] * per_x - left, columns)
        if 0 <= y < rows and begin < end:
            row, active = int(y), lanes[index]
            for column in range(int(begin), math.ceil(end)):
                share = (min(end, column + 1.0) - max(begin, column)) / per_x
                values[COUNT, row, column] += share
                values[THREADS, row, column] += share * active
                values[MOST_IDLE, row, column] = max(values[MOST_IDLE, row, column], LANES - active)


def spread(raster: Raster, ys: Any, begins: Any, ends: Any, lanes: Any) -> None:
    """Add stretches of time, each with a number of active lanes."""
    _spread(raster.values, raster.frame, *(np.ascontiguousarray(each, float) for each in (ys, begins, ends, lanes)))


def active_lanes(records: NDArray[np.void]) -> NDArray[np.uint8]:
    return np.bitwise_count(records["mask"])


def paint_steps(raster: Raster, runs: Runs) -> None:
    """Warps down, time across."""
    spread(raster, runs.records["warp"], runs.begins, runs.ends, active_lanes(runs.records))


@compiled
def _scatter(values: Reals, frame: Any, runs: Any, lanes: Any, places: NDArray[np.int64]) -> None:
    left, top, per_x, per_y = frame
    _, rows, columns = values.shape
    # A warp mostly stays in one row and repeats its runs, so equal runs are counted and then added once.
    counts = np.zeros(len(places), np.int64)
    pending = np.zeros((len(places), 3), np.int64)
    for index in range(len(runs) + len(places)):
        row = length = active = -1
        first: Any = index - len(runs)
        if first < 0:
            y = runs[index].warp * per_y - top
            if not 0 <= y < rows:
                continue
            first, row, length, active = int64(runs[index].first), int(y), runs[index].length, lanes[index]
        held_row, held_length, held_lanes = pending[first, 0], pending[first, 1], pending[first, 2]
        if (held_row, held_length, held_lanes) != (row, length, active):
            for instruction in range(first, first + held_length):
                x = places[instruction] * per_x - left
                if 0 <= x < columns:
                    values[COUNT, held_row, int(x)] += counts[first]
                    values[THREADS, held_row, int(x)] += counts[first] * held_lanes
                    values[MOST_IDLE, held_row, int(x)] = max(values[MOST_IDLE, held_row, int(x)], LANES - held_lanes)
            pending[first, 0], pending[first, 1], pending[first, 2], counts[first] = row, length, active, 0
        counts[first] += 1


def paint_places(raster: Raster, records: NDArray[np.void], places: NDArray[np.int64]) -> None:
    """Warps down; across, the place of each static instruction."""
    _scatter(raster.values, raster.frame, records, active_lanes(records), places)


def source_lines(code: Code) -> tuple[list[tuple[str, int]], NDArray[np.int64]]:
    """The distinct files and lines in order, and each instruction's place among them."""
    lines = sorted({(each.file, each.line) for each in code.instructions})
    places = {line: place for place, line in enumerate(lines)}
    return lines, np.array([places[each.file, each.line] for each in code.instructions], np.int64)
