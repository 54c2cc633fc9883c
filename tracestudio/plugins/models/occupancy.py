"""How many warps an SM holds at a time, and what limits them."""

import math
from dataclasses import dataclass

import numpy as np

from tracestudio.plugins import Finding, Launch, Metric, Result, Series, Table, option
from tracestudio.plugins.models.registers import registers_per_thread
from tracestudio.plugins.models.tables import percent
from tracestudio.trace.columns import LANES


@dataclass(frozen=True)
class OccupancyOptions:
    registers: int = option(
        0, "Registers per thread", minimum=0, maximum=1024, help="0: from ptxas if it is installed, else estimated"
    )


def occupancy(launch: Launch, registers: int) -> Result:
    device, threads = launch.device, math.prod(launch.block)
    registers, source = (registers, "given") if registers else registers_per_thread(launch.code, device, threads)
    shared, estimated = launch.code.static_shared_bytes + launch.shared_bytes, source == "estimated"
    limits = device.block_limits(threads, shared, registers)
    limiter = min(limits, key=limits.__getitem__)
    blocks, warp_room = limits[limiter], device.max_threads_per_sm // LANES
    sizes = np.arange(LANES, device.max_threads_per_block + 1, LANES)
    by_size = np.array([device.resident_blocks_per_sm(size, shared, registers) for size in sizes.tolist()]) * sizes
    reached = percent(by_size, device.max_threads_per_sm)
    refusal = f"a GPU would refuse this launch: one block needs more {limiter} than an SM has"
    return Result(
        metrics={
            "theoretical_occupancy_percent": Metric(
                percent(blocks * launch.warps_per_block, warp_room), f"Occupancy, limited by {limiter}", "%", estimated
            ),
            "blocks_per_sm": Metric(blocks, "Blocks an SM", "", estimated),
            "registers_per_thread": Metric(registers, f"Registers a thread ({source})", "", estimated),
            "waves": Metric(
                math.prod(launch.grid) / (max(blocks, 1) * device.sm_count), "Waves of blocks", "", estimated
            ),
        },
        tables=[
            Table(
                "Limits",
                {
                    "resource": list(limits),
                    "blocks an SM": list(limits.values()),
                    "occupancy %": [
                        min(percent(each * launch.warps_per_block, warp_room), 100.0) for each in limits.values()
                    ],
                },
            )
        ],
        series=[
            Series(
                "Occupancy by block size",
                sizes,
                {
                    "Occupancy": reached,
                    "This launch": np.where(sizes == launch.warps_per_block * LANES, reached, np.nan),
                },
                "threads a block",
                "%",
            )
        ],
        findings=[] if blocks else [Finding("occupancy", refusal, severity="warning")],
    )
