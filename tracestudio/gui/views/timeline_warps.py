"""The timeline from close by: what each warp issues, and what it waits for."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tracestudio.gui.theme import Palette
from tracestudio.gui.views import colors, wording
from tracestudio.gui.views.drawing.chart import count
from tracestudio.gui.views.drawing.sketch import Colors, Hit, Ramp, Sketch, Swatch, rgb
from tracestudio.gui.views.subject import parts_of
from tracestudio.gui.views.time_axis import Integers, Stretches, TimeAxis
from tracestudio.plugins.models.classes import classify
from tracestudio.trace.code import StaticInstruction
from tracestudio.trace.columns import LANES
from tracestudio.trace.summary.lanes import spread
from tracestudio.trace.summary.raster import Raster, Window

KINDS = ("Off-chip memory", "On-chip memory", "Control", "Synchronisation", "Arithmetic")
_KIND_CATEGORIES = (1, 3, 2, 6, 4)
_INSTRUCTION_PIXELS, _LABEL_PIXELS, _SLICES = 4, 26, 5


def kind_of(instruction: StaticInstruction) -> int:
    return KINDS.index(name) if (name := classify(instruction)) in KINDS else len(KINDS) - 1


def reason_color(palette: Palette, reasons: tuple[str, ...], reason: int) -> int:
    """Paler than any instruction. A barrier is grey on both axes."""
    if reasons[reason].lower() == "barrier":
        return int(colors.mixed(rgb(palette.base), rgb(palette.muted), 0.2))
    others = [name for name in reasons if name.lower() != "barrier"]
    hue = palette.categorical[others.index(reasons[reason]) % (len(palette.categorical) - 1)]
    return int(colors.mixed(rgb(palette.base), rgb(hue), 0.45))


class WarpPainter:
    """Paints into a map with a row for each warp and a column for each pixel, which then also answers the pointer."""

    def __init__(
        self,
        axis: TimeAxis,
        sketch: Sketch,
        stretches: Stretches,
        row_of: Callable[[Integers], Integers],
        average: bool,
    ) -> None:
        view = sketch.view
        self.axis, self.sketch, self.view, self.average = axis, sketch, view, average
        self.launch, self.singly = axis.explorer.launch, view.scale[0] >= _INSTRUCTION_PIXELS
        self.top, rows = math.floor(view.window.top), math.ceil(view.window.bottom) - math.floor(view.window.top)
        places = row_of(stretches.warps) - self.top
        stretches = stretches.take(np.flatnonzero((places >= 0) & (places < rows)))
        if self.singly:
            stretches = stretches.singly().between(view.window.left, view.window.right)
        self.stretches, self.rows = stretches, row_of(stretches.warps) - self.top
        # A stretch's number, its wait's number after all those, or -1.
        self.owners = np.full((rows, math.ceil(view.width)), -1, np.int32)
        self.area = Window(*view.window[:2], self.top, self.top + rows)

    def _claim(self, chosen: Integers, begins: NDArray[np.float64], ends: NDArray[np.float64], shift: int) -> None:
        """Later ones cover earlier ones."""
        width = self.owners.shape[1]
        lefts = np.round(self.view.across(begins[chosen])).clip(0, width - 1).astype(np.int64)
        lengths = np.round(self.view.across(ends[chosen])).clip(0, width).astype(np.int64) - lefts
        lengths = np.maximum(lengths - (self.singly & (lengths > 2)), shift == 0)
        starts = self.rows[chosen] * width + lefts - (np.cumsum(lengths) - lengths)
        self.owners.ravel()[np.repeat(starts, lengths) + np.arange(lengths.sum())] = np.repeat(chosen + shift, lengths)

    def paint(self) -> None:
        each, sketch, palette, reasons = self.stretches, self.sketch, self.view.palette, self.axis.reasons
        waiting, issued = np.flatnonzero(each.waits > 0), np.flatnonzero(each.ends > each.begins)
        claims = [
            (waiting, each.begins - each.waits, each.begins, len(each)),
            (issued[np.argsort(LANES - each.lanes[issued], kind="stable")], each.begins, each.ends, 0),
        ]
        # From afar every pixel holds some instruction, which would hide all the stalls.
        for claim in reversed(claims) if self.axis.unit == "cycle" and self.view.scale[0] < 0.5 else claims:
            self._claim(*claim)

        lane_inks = colors.lane_colors(palette)[colors.level_of(LANES - each.lanes)]
        reason_inks = np.array([reason_color(palette, reasons, index) for index in range(len(reasons))], np.uint32)
        tail = np.append(reason_inks[each.reasons], np.uint32(rgb(palette.base)))
        waits = [Swatch(self._wait_name(r), int(reason_inks[r])) for r in np.unique(each.reasons[waiting]).tolist()]
        by_lanes = np.concatenate([lane_inks, tail])
        if self.singly:
            self._paint_instructions(by_lanes, waits)
        elif self.axis.unit == "cycle":
            issue = np.where(each.lanes == LANES, np.uint32(rgb(palette.muted)), lane_inks)
            inks = np.concatenate([issue, tail])
            sketch.picture(inks.take(self.owners), self.area)
            sketch.legend = [Swatch("Issue", rgb(palette.muted)), *waits, *self._lane_ramp()]
            self._label(inks)
        else:
            sketch.picture(self._averaged(by_lanes) if self.average else by_lanes.take(self.owners), self.area)
            sketch.legend, sketch.note = [*sketch.legend, *waits], "Zoom in for instructions"
        sketch.separate(self.area, (1e-9, 1))
        elsewhere = sketch.hit
        sketch.hit = lambda x, y: self._hit(x, y) or elsewhere(x, y)

    def _wait_name(self, reason: int) -> str:
        return "Barrier wait" if self.axis.unit == "step" else self.axis.reasons[reason].capitalize()

    def _lane_ramp(self) -> list[Ramp]:
        ramp = Ramp("Lanes", colors.lane_colors(self.view.palette)[2:], "31", "1")
        return [ramp] if (self.stretches.lanes < LANES).any() else []

    def _averaged(self, inks: Colors) -> Colors:
        each, across = self.stretches, self.view.across
        raster = Raster(np.zeros((3, *self.owners.shape)), (1, 1))
        spread(raster, self.rows, across(each.begins), across(each.ends), each.lanes)
        levels = colors.lane_levels(raster.values, average=True)
        return np.where(levels, colors.lane_colors(self.view.palette).take(levels), inks.take(self.owners))

    def _paint_instructions(self, by_lanes: Colors, waits: list[Swatch]) -> None:
        """In the colour of their kind, with a strip in the colour of their lanes if some are idle."""
        each, palette = self.stretches, self.view.palette
        used, places = np.unique(each.firsts, return_inverse=True)
        kinds = np.array([kind_of(self.launch.code.instructions[index]) for index in used], np.intp)
        hues = [rgb(palette.category(category)) for category in _KIND_CATEGORIES]
        kind_inks = colors.mixed(rgb(palette.base), hues, [0.85, 0.85, 0.85, 0.85, 0.5])
        if self.axis.unit == "cycle":  # stalls give up their hues to the instructions, and are named instead
            by_lanes[len(each) : -1] = ink = reason_color(palette, ("barrier",), 0)
            waits = [Swatch("Stall", ink)]
        inks = np.concatenate([kind_inks[kinds[places]], by_lanes[len(each) :]])
        strip = by_lanes.copy()
        strip[: len(each)] = np.where(each.lanes < LANES, by_lanes[: len(each)], inks[: len(each)])
        slices = [inks.take(self.owners)] * (_SLICES - 1) + [strip.take(self.owners)]
        self.sketch.picture(np.stack(slices, axis=1).reshape(-1, self.owners.shape[1]), self.area)
        shown = [Swatch(KINDS[kind], int(kind_inks[kind])) for kind in np.unique(kinds).tolist()]
        self.sketch.legend = [*shown, *waits, *self._lane_ramp()]
        self._label(inks)

    def _label(self, inks: Colors) -> None:
        each, (across, down), instructions = self.stretches, self.view.scale, self.launch.code.instructions
        if down < 12.5:
            return
        names: dict[int, tuple[str, ...]] = {}
        labels = []
        for index in (
            np.flatnonzero((each.ends - each.begins) * across >= _LABEL_PIXELS).tolist() if self.singly else ()
        ):
            if (first := int(each.firsts[index])) not in names:
                static = instructions[first]
                full = ".".join((static.opcode, *static.modifiers))
                names[first] = (
                    wording.instruction_text(self.launch, first),
                    full,
                    full.rpartition(".")[0] or full,
                    static.opcode,
                )
            labels.append((self._area(index), names[first], int(inks[index])))
        for index in (np.flatnonzero(each.waits * across >= 2 * _LABEL_PIXELS) + len(each)).tolist():
            name = self._wait_name(each.reasons[index - len(each)])
            texts = (f"Stall: {name.lower()}", name) if self.axis.unit == "cycle" else (name,)
            labels.append((self._area(index), texts, int(inks[index])))
        self.sketch.labels(labels)

    def _area(self, owner: int) -> Window:
        each, index = self.stretches, owner % len(self.stretches)
        begin, row = float(each.begins[index]), int(self.rows[index]) + self.top
        if owner == index:
            return Window(begin, float(each.ends[index]), row, row + 1)
        return Window(begin - float(each.waits[index]), begin, row, row + 1)

    def _hit(self, x: float, y: float) -> Hit | None:
        row, column = math.floor(y) - self.top, math.floor(self.view.across(x))
        if not (0 <= row < len(self.owners) and 0 <= column < self.owners.shape[1]):
            return None
        if (owner := int(self.owners[row, column])) < 0:
            return None
        each, index, area, unit = self.stretches, owner % len(self.stretches), self._area(owner), self.axis.unit
        if owner == index:
            skipped = min(max(math.floor(x - area.left), 0), int(each.lengths[index]) - 1)
            if each.lengths[index] > 1:
                area = area._replace(left=area.left + skipped, right=area.left + skipped + 1)
            what = f"{unit.title()} {area.left:,.0f}: {each.lanes[index]} of 32 lanes active"
        else:
            skipped, what = 0, f"Waits {count(area.width, unit)} ({self.axis.reasons[each.reasons[index]]}) before"
        lines = wording.instruction_lines(self.launch, int(each.firsts[index]) + skipped)
        position = int(each.positions[index]) + skipped
        text = f"{wording.warp_name(self.launch, int(each.warps[index]))}\n{what}\n{lines}"
        return Hit(area, text, lambda progress: parts_of(self.axis.explorer.event(position)))
