"""An estimate of a launch's cycles, which also gives the timeline its time axis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tracestudio.plugins import Chunk, Generator, Metric, PerInstruction, Result, Series, Table, hookimpl, option
from tracestudio.plugins.models import profile
from tracestudio.plugins.models.caches import CacheOptions, Caches, Traffic
from tracestudio.plugins.models.occupancy import OccupancyOptions, occupancy
from tracestudio.plugins.models.tables import percent, ratio
from tracestudio.trace.columns import LANES

# Blocks that start together go through their phases together. Over several waves they drift apart.
_WAVES_IN_STEP, _SEGMENTS = 2, 32


class Timing(Generator):
    """Estimated cycles, with utilisation, memory access rate and stall reasons over time."""

    name = "timing"
    title = "Timing (estimate)"

    @dataclass(frozen=True)
    class Options(OccupancyOptions):
        warm: bool = option(False, "Keep L2 between launches", help="Else each starts cold, as under Nsight Compute")

    caches: Caches | None = None

    def begin_launch(self) -> None:
        from tracestudio.plugins.models.placement import Placement
        from tracestudio.plugins.models.program import program_for
        from tracestudio.plugins.models.solo import Solo

        launch = self.launch
        self.occupancy = occupancy(launch, self.options.registers)
        blocks_per_sm = max(int(self.occupancy.metrics["blocks_per_sm"].value), 1)
        segments = _SEGMENTS if self.occupancy.metrics["waves"].value <= _WAVES_IN_STEP else 1
        self.caches = Caches(launch, CacheOptions(warm=self.options.warm), blocks_per_sm, self.caches)
        self.traffic = Traffic(len(launch.code.instructions))
        self.placement = Placement(launch, blocks_per_sm, segments)
        self.solo = Solo(launch, program_for(launch.code, launch.device), segments, self.placement.add)
        self.chunk_warps: list[tuple[int, int]] = []

    def consume(self, chunk: Chunk) -> None:
        assert self.caches
        outcomes = self.caches.serve(chunk)
        self.traffic.add(chunk, outcomes)
        self.solo.consume(chunk, outcomes)
        self.chunk_warps.append((chunk.runs["warp"].min(), chunk.runs["warp"].max()))

    def end_launch(self) -> Result:
        device, placement = self.launch.device, self.placement
        self.solo.close()
        cycles, lead = round(placement.drain()) + device.launch_latency, device.launch_latency // 2
        edges, counters = placement.counters()
        sums, warp_room = counters.sum(axis=0), device.sm_count * device.max_threads_per_sm / LANES
        sharers = np.where(np.arange(len(profile.RESOURCE_NAMES)) < profile.SM_RESOURCES, device.sm_count, 1)
        used = percent(sums[: len(sharers)] / sharers, cycles)
        busiest, stalls = int(used.argmax()), sums[profile.STALLS : profile.COLUMNS]
        estimates = {
            "cycles": (cycles, "Cycles", ""),
            "duration_us": (cycles / device.clock_mhz, "Duration", "µs"),
            "busiest_resource_percent": (used[busiest], f"Busiest resource: {profile.RESOURCE_NAMES[busiest]}", "%"),
            "sm_busy_percent": (percent(sums[profile.BUSY_SMS], device.sm_count * cycles), "SMs with a block", "%"),
            "achieved_occupancy_percent": (
                percent(sums[profile.WARP_CYCLES], warp_room * cycles),
                "Mean occupancy",
                "%",
            ),
            "dram_gb_per_second": (
                ratio(sums[profile.DRAM_BYTES], cycles, device.clock_mhz / 1000),
                "DRAM rate",
                "GB/s",
            ),
        }
        return Result(
            metrics={key: Metric(*each, estimate=True) for key, each in estimates.items()}
            | self.traffic.metrics()
            | self.occupancy.metrics,
            tables=[
                Table("Resources (estimate)", {"resource": list(profile.RESOURCE_NAMES), "busy %": used}),
                Table(
                    "Stalls (estimate)",
                    {"reason": list(profile.STALL_REASONS), "warp cycles %": percent(stalls, stalls.sum())},
                ),
            ],
            series=self._tracks(edges[:-1] + lead, counters / np.diff(edges)[:, None]),
            per_instruction={"stall_cycles": PerInstruction("Stall cycles (estimate)", self.solo.stalls[:-1])},
            arrays={
                "block_stride": np.array([placement.stride]),
                "block_sm": placement.block_sm,
                "block_slot": placement.block_slot,
                "block_start": placement.block_times[0] + lead,
                "block_end": placement.block_times[1] + lead,
                "warp_end": placement.warp_end,
                "chunk_warps": np.array(self.chunk_warps, np.int64).reshape(-1, 2),
                "l2_miss_share": 1 - ratio(self.traffic["l2_hits"], self.traffic["l2_sectors"]),
            },
        )

    def _tracks(self, starts: NDArray[np.float64], rates: NDArray[np.float64]) -> list[Series]:
        device, rates = self.launch.device, rates.T
        utilisation = {
            "SMs busy": percent(rates[profile.BUSY_SMS], device.sm_count),
            "Occupancy": percent(LANES * rates[profile.WARP_CYCLES], device.sm_count * device.max_threads_per_sm),
            "Issue slots": percent(rates[profile.ISSUE], device.sm_count),
            "Lanes": np.minimum(percent(rates[profile.LANE_COUNT], LANES * rates[profile.INSTRUCTIONS]), 100),
        }
        traffic = {"L1": rates[profile.L1_BYTES], "L2": rates[profile.L2_BYTES], "DRAM": rates[profile.DRAM_BYTES]}
        stalls = dict(zip(profile.STALL_REASONS, rates[profile.STALLS : profile.COLUMNS], strict=True))
        tracks = (
            ("Utilisation", utilisation, "%"),
            ("Memory access rate", traffic, "bytes a cycle"),
            ("Stall reasons", stalls, "warps"),
        )
        return [
            Series(
                title,
                starts,
                {name: curve.astype(np.float32) for name, curve in curves.items()},
                "cycles (estimate)",
                unit,
                "step",
            )
            for title, curves, unit in tracks
        ]


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Timing]
