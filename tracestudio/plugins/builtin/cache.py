"""Hit rates and DRAM traffic in caches of the user's choosing."""

import math
from dataclasses import dataclass

import numpy as np

from tracestudio.plugins import Chunk, Generator, Metric, PerInstruction, Result, Space, hookimpl, option
from tracestudio.plugins.models.caches import CacheOptions, Caches, Traffic
from tracestudio.plugins.models.tables import instruction_table, percent
from tracestudio.trace.columns import ACCESS

_INSTRUCTION_BYTES = 16


def _fetches(chunk: Chunk) -> Chunk:
    """The chunk with one load of its instructions for each run, in place of its accesses."""
    fetches = np.zeros(len(chunk.runs), ACCESS)
    start = chunk.runs["first"].astype(np.int64) * _INSTRUCTION_BYTES
    fetches["base"] = start & -32
    fetches["size"] = start % 32 + chunk.runs["length"].astype(np.int64) * _INSTRUCTION_BYTES
    fetches["instruction"], fetches["run"] = chunk.runs["first"], np.arange(len(fetches))
    fetches["mask"], fetches["space"] = 1, Space.GLOBAL
    fetches["pattern"] = chunk.runs["length"]  # the same zero offset, under a number that tells the sizes apart
    return Chunk(chunk.start, chunk.runs, fetches, np.zeros(256, np.int32))


class Cache(Generator):
    """A sectored L1 on each SM and a shared L2: hit rates and DRAM traffic, by instruction."""

    name = "cache"
    title = "Caches"

    @dataclass(frozen=True)
    class Options(CacheOptions):
        hit_cycles: int = option(1, "Cost of an L1 hit", unit="cycles", group="Access time", minimum=0)
        miss_cycles: int = option(200, "Cost of an L1 miss", unit="cycles", group="Access time", minimum=0)
        writeback_cycles: int = option(50, "Cost of a write-back", unit="cycles", group="Access time", minimum=0)
        instruction_memory: bool = option(False, "Cache instructions, not data", help="16 bytes a PTX instruction")

    caches: Caches | None = None

    def begin_launch(self) -> None:
        launch = self.launch
        shared = launch.code.static_shared_bytes + launch.shared_bytes
        blocks_per_sm = max(launch.device.resident_blocks_per_sm(math.prod(launch.block), shared), 1)
        self.caches = Caches(launch, self.options, blocks_per_sm, self.caches)
        self.traffic = Traffic(len(launch.code.instructions))

    def consume(self, chunk: Chunk) -> None:
        assert self.caches
        chunk = _fetches(chunk) if self.options.instruction_memory else chunk
        self.traffic.add(chunk, self.caches.serve(chunk))

    def end_launch(self) -> Result:
        assert self.caches
        traffic, options = self.traffic, self.options
        sectors, hits = int(traffic["sectors"].sum()), int(traffic["l1_hits"].sum())
        written = int(traffic["dram_write_bytes"].sum())
        cycles = hits * options.hit_cycles + (sectors - hits) * options.miss_cycles
        cycles += written // self.caches.sector_bytes * options.writeback_cycles
        columns = {
            "sectors": traffic["sectors"],
            "L1 hits %": percent(traffic["l1_hits"], traffic["sectors"]),
            "L2 sectors": traffic["l2_sectors"],
            "L2 hits %": percent(traffic["l2_hits"], traffic["l2_sectors"]),
            "DRAM bytes read": traffic["dram_read_bytes"],
        }
        return Result(
            metrics=traffic.metrics()
            | {
                "l1_sectors": Metric(sectors, "Sectors asked of L1"),
                "l2_sectors": Metric(int(traffic["l2_sectors"].sum()), "Sectors asked of L2", estimate=True),
                "access_cycles": Metric(cycles, "Access time, one sector after another", "cycles", True),
                "l1_bytes": Metric(self.caches.l1_bytes, "L1 size", "bytes"),
                "l2_bytes": Metric(self.caches.l2_bytes, "L2 size", "bytes"),
            },
            tables=[instruction_table("Hit rates", self.launch.code, np.flatnonzero(traffic["sectors"]), columns)],
            per_instruction={
                "l1_hit_percent": PerInstruction("L1 hits", 100 * traffic["l1_hits"], traffic["sectors"], "%"),
                "l2_hit_percent": PerInstruction("L2 hits", 100 * traffic["l2_hits"], traffic["l2_sectors"], "%"),
            },
        )


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Cache]
