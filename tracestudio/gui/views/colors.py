"""From numbers to colours, with the legends that say so."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.gui.theme import Palette, color_map
from tracestudio.gui.views.drawing.sketch import Colors, Ramp, Swatch, rgb
from tracestudio.trace.columns import LANES
from tracestudio.trace.summary.lanes import COUNT, MOST_IDLE, THREADS

# A level is 0 for nothing, 1 for all lanes, and then rises with the idle lanes.
_LEVELS_A_LANE = 4
LEVELS = 2 + _LEVELS_A_LANE * (LANES - 1)


def mixed(first: Any, second: Any, share: Any) -> Colors:
    """`share` of the second colour. Each may be an array."""
    parts = [np.asarray(color, np.uint32)[..., None].view(np.uint8) for color in (first, second)]
    share = np.asarray(share, float)[..., None]
    return (parts[0] * (1 - share) + parts[1] * share).round().astype(np.uint8).view(np.uint32)[..., 0]


def heat(palette: Palette, steps: int, start: float = 0.0) -> Colors:
    rows = color_map("heat", palette.dark)[np.linspace(255 * start, 255, steps).astype(int)].astype(np.uint32)
    return rows[:, 3] << 24 | rows[:, 0] << 16 | rows[:, 1] << 8 | rows[:, 2]


@functools.cache
def lane_colors(palette: Palette) -> Colors:
    """By level. The ramp starts far from the calm colour of a full warp, so that one idle lane shows."""
    calm = "#3b5679" if palette.dark else "#bfd3e8"
    ramp = heat(palette, LEVELS - 2, 0.48 if palette.dark else 0.18)
    return np.concatenate([np.array([rgb(palette.base), rgb(calm)], np.uint32), ramp])


def level_of(idle_lanes: Any) -> NDArray[np.uint8]:
    return (1 + np.ceil(np.asarray(idle_lanes, np.float32) * _LEVELS_A_LANE)).clip(1, LEVELS - 1).astype(np.uint8)


def lane_levels(values: NDArray[Any], average: bool) -> NDArray[np.uint8]:
    """For the channels of a raster of lanes."""
    idle = values[MOST_IDLE]
    if average:
        idle = np.where(idle > 0, np.maximum(LANES - values[THREADS] / np.maximum(values[COUNT], 1e-9), 0.01), 0)
    return level_of(idle) * (values[COUNT] > 0)


def lane_legend(palette: Palette, average: bool) -> list[Swatch | Ramp]:
    colors = lane_colors(palette)
    return [
        Swatch("All 32 lanes active", int(colors[1])),
        Ramp("Average active lanes" if average else "Fewest active lanes", colors[2:], "31", "1"),
    ]


def describe_lanes(values: NDArray[Any]) -> str:
    average, fewest = values[THREADS] / values[COUNT], LANES - values[MOST_IDLE]
    if average - fewest < 1e-3:
        return f"{fewest:.0f} of 32 lanes active"
    return f"{min(average, 31.99):.4g} of 32 lanes active on average, {fewest:.0f} at the least"


def log_shares(counts: NDArray[Any], steps: int) -> NDArray[np.intp]:
    """From 0 for a count of one to `steps - 1` for the greatest, on a logarithmic scale."""
    most = float(counts.max(initial=1))
    if most <= 1:
        return np.full(counts.shape, steps - 1, np.intp)
    return (np.log(np.maximum(counts, 1)) * ((steps - 0.5) / np.log(most))).astype(np.intp)
