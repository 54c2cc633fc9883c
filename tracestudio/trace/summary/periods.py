"""What happens within a range of the timeline."""

from typing import NamedTuple

import numpy as np

from tracestudio.trace.summary.building import BYTES, FIRST_POSITION
from tracestudio.trace.summary.explorer import Explorer
from tracestudio.trace.summary.lanes import COUNT, THREADS
from tracestudio.trace.summary.schedule import Schedule


class Period(NamedTuple):
    begin: float
    end: float
    blocks: int
    sms: int
    warp_instructions: float
    thread_instructions: float
    global_bytes: float
    positions: tuple[float, float]  # from the first of its blocks to the last
    exact: bool


def measure(explorer: Explorer, schedule: Schedule, begin: float, end: float) -> Period:
    overlaps = np.minimum(schedule.ends, end) - np.maximum(schedule.starts, begin)
    blocks = np.flatnonzero(overlaps > 0)
    totals, counters = explorer.totals[:, blocks], explorer.planes["counters"].whole
    if schedule is explorer.schedule and counters:
        step = counters.cell[0]
        edges = np.arange(counters.values.shape[2] + 1) * step
        shares = np.diff(edges.clip(begin, end)) / np.maximum(np.diff(edges.clip(0, schedule.extent.right)), 1)
        sums = counters.values[[COUNT, THREADS, THREADS], [0, 0, 1]].astype(float) @ shares
        exact = step == 1
    else:
        shares = overlaps[blocks] / (schedule.ends - schedule.starts)[blocks]
        sums, exact = totals[[COUNT, THREADS, BYTES]] @ shares, False
    first, last = totals[FIRST_POSITION], totals[FIRST_POSITION] + totals[COUNT]
    positions = (float(first.min()), float(last.max())) if len(blocks) else (0, 0)
    sms = np.count_nonzero(np.bincount(schedule.sms[blocks]))
    return Period(begin, end, len(blocks), int(sms), sums[0], sums[1], sums[2], positions, exact)
