"""Floating-point work against bytes moved, under the device's ceilings."""

import numpy as np
from numpy.typing import NDArray

from tracestudio.plugins import Generator, Metric, PerInstruction, Result, Series, Space, Table, hookimpl
from tracestudio.plugins.models.classes import kinds
from tracestudio.plugins.models.requests import SECTOR_BYTES
from tracestudio.plugins.models.tables import block_starts, ratio, totals


class Roofline(Generator):
    """FLOPs, bytes and arithmetic intensity, with the most that the device could reach at that intensity."""

    name = "roofline"
    title = "Roofline"
    uses = ("activity", "memory")
    on_by_default = True
    repeatable = True

    def end_launch(self) -> Result:
        code, device, sites = self.launch.code, self.launch.device, self.launch.results["memory"].arrays
        per_lane = kinds(code).flops_per_lane
        flops = np.rint(per_lane * self.launch.results["activity"].arrays["active_lanes"]).astype(np.int64)
        off_chip = np.isin(sites["space"], (Space.GLOBAL, Space.LOCAL, Space.TEXTURE))
        moved = totals(sites["instruction"], sites["transactions"] * off_chip * SECTOR_BYTES, len(flops))

        giga = device.sm_count * device.clock_mhz / 1000
        peaks = {
            "Single precision": 2 * device.fp32_lanes * giga,
            "Half precision": 4 * device.fp32_lanes * giga,
            "Double precision": 2 * device.fp64_lanes * giga,
            "Matrix": device.tensor_flops * giga,
        }
        classes = kinds(code).classes
        main = max(peaks, key=lambda name: flops[classes == name].sum())
        bandwidth, intensity = device.dram_bytes_per_cycle * device.clock_mhz / 1000, ratio(flops.sum(), moved.sum())
        reachable = min(peaks[main], bandwidth * intensity) if moved.any() else peaks[main] * flops.any()
        limit = "arithmetic" if reachable == peaks[main] else "memory"
        starts = block_starts(code)
        block_flops, block_bytes = np.add.reduceat(flops, starts), np.add.reduceat(moved, starts)
        return Result(
            metrics={
                "flops": Metric(flops.sum(), "Floating-point operations"),
                "flops_f64": Metric(
                    flops[kinds(code).is_double].sum(),
                    "Of them in double precision",
                ),
                "requested_bytes": Metric((sites["bytes"] * off_chip).sum(), "Bytes that lanes asked for", "bytes"),
                "sector_bytes": Metric(int(moved.sum()), "Bytes in the sectors that hold them", "bytes"),
                "arithmetic_intensity": Metric(intensity, "Arithmetic intensity", "FLOPs a byte"),
                "roofline_gflops": Metric(reachable, f"Ceiling without caches, set by {limit}", "GFLOP/s"),
            },
            tables=[
                Table(
                    "Work by basic block",
                    {
                        "line": code.lines[starts],
                        "instruction": starts,
                        "FLOPs": block_flops,
                        "bytes": block_bytes,
                        "FLOPs a byte": ratio(block_flops, block_bytes),
                    },
                )
            ],
            series=[_plot(main, peaks[main], bandwidth, intensity, reachable)],
            per_instruction={"flops": PerInstruction("FLOPs", flops), "bytes": PerInstruction("Sector bytes", moved)},
        )


def _plot(name: str, peak: float, bandwidth: float, intensity: float, reachable: float) -> Series:
    ridge = peak / bandwidth
    marks = [ridge, intensity] if intensity else [ridge]
    x: NDArray[np.float64] = np.unique([min(marks) / 16, *marks, max(marks) * 16])
    curves = {
        f"{name} roof": np.minimum(peak, bandwidth * x),
        "This kernel": np.where(x == intensity, reachable, np.nan),
    }
    title = "Roofline" if reachable else "Roofline (this kernel has no FLOPs)"
    return Series(title, x, curves, "FLOPs a byte", "GFLOP/s at most", log_x=True, log_y=True)


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Roofline]
