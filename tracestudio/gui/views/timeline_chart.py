"""SMs over time. Zooming in opens them into blocks, then warps, then instructions."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QSizeF

from tracestudio.gui.studio import Selection
from tracestudio.gui.views import colors, wording
from tracestudio.gui.views.drawing.chart import Chart, Ticks, count, round_steps, short_number
from tracestudio.gui.views.drawing.sketch import SMALLEST_CELL, Hit, Sketch, Viewport, rgb
from tracestudio.gui.views.subject import parts_of
from tracestudio.gui.views.time_axis import Integers, TimeAxis
from tracestudio.gui.views.timeline_counters import sketch_counters, stall_legend
from tracestudio.gui.views.timeline_warps import WarpPainter
from tracestudio.progress import Progress
from tracestudio.trace.summary.building import BYTES
from tracestudio.trace.summary.explorer import Event
from tracestudio.trace.summary.lanes import COUNT
from tracestudio.trace.summary.raster import Window, cell_size

_MOST_BOXES, _OPENING_WARP_PIXELS = 2500, 14
_WARP_PIXELS, _BLOCK_PIXELS = 2.0, 12  # a warp's height and a block's width from which warps are drawn


class TimelineChart(Chart):
    """A unit of y is a row. Each of an SM's tracks has a row for the block's title and one for each warp."""

    selects_time = True
    closest = (260, 22)

    def __init__(self, axis: TimeAxis, average: bool = True, counters: bool = True) -> None:
        self.axis, self.schedule, self.explorer, self.average = axis, axis.schedule, axis.explorer, average
        self.track_rows = self.explorer.block_warps + 1
        self.sm_rows = self.track_rows * self.schedule.slots_per_sm
        self.extent = self.schedule.extent._replace(bottom=self.schedule.extent.bottom * self.track_rows)
        self.x_title = axis.title
        if counters:
            self.header_titles = tuple(each.title for each in axis.counters)
            self.header_scales = tuple(
                f"0–{short_number(each.top).replace(' ', '')} {each.unit}" for each in axis.counters
            )

    def area_of(self, block: int) -> Window:
        top = int(self.schedule.tracks[block]) * self.track_rows
        return Window(float(self.schedule.starts[block]), float(self.schedule.ends[block]), top, top + self.track_rows)

    def row_of(self, warps: Integers) -> Integers:
        blocks, places = np.divmod(warps, self.explorer.block_warps)
        return self.schedule.tracks[blocks] * self.track_rows + 1 + places

    def _in_tracks(self, window: Window) -> Window:
        return window._replace(top=window.top / self.track_rows, bottom=window.bottom / self.track_rows)

    def _in_rows(self, window: Window) -> Window:
        return window._replace(top=window.top * self.track_rows, bottom=window.bottom * self.track_rows)

    @functools.cached_property
    def _shades(self) -> np.ndarray:
        """Twice each block's level, plus one for every other block of a track, so that neighbours stand apart."""
        return colors.lane_levels(self.explorer.totals, self.average) * np.uint8(2) + self.schedule.turns % 2

    def _shade_colors(self, view: Viewport) -> np.ndarray:
        plain = colors.lane_colors(view.palette)
        return np.column_stack([plain, colors.mixed(plain, rgb(view.palette.text), 0.09)]).ravel()

    @functools.cached_property
    def _all_alike(self) -> bool:
        spans = self.schedule.ends - self.schedule.starts
        return bool(len(spans) < 20_000 and np.ptp(self._shades // 2) == 0 and spans.min() > 0.6 * spans.max())

    def opening(self, size: QSizeF) -> Window:
        """Blocks that are all alike make a blank slab from afar, so the first SMs' warps are shown instead."""
        rows = self.sm_rows * max(round(size.height() / _OPENING_WARP_PIXELS / self.sm_rows), 1)
        window = Window(0.96 * self.schedule.first_start, self.extent.right, 0, min(rows, self.extent.bottom))
        blocks = self.schedule.blocks_in(self._in_tracks(window), self.axis.most_blocks) if self._all_alike else None
        if blocks is None or self.axis.work_for(blocks, *window[:2]) > self.axis.most_instructions / 8:
            return self.extent
        return window

    def header(self, view: Viewport, height: float) -> Sketch | None:
        return sketch_counters(self.axis, view, height) if self.header_titles else None

    def sketches(self, view: Viewport, progress: Progress) -> Iterator[Sketch]:
        window, (across, down) = view.window, view.scale
        boxed = down * self.track_rows >= 4
        blocks = self.schedule.blocks_in(self._in_tracks(window), _MOST_BOXES) if boxed else None
        if blocks is None or not len(blocks):
            yield self._from_afar(view)
            return
        widest = (self.schedule.ends[blocks] - self.schedule.starts[blocks]).max() * across
        if down < _WARP_PIXELS or widest < _BLOCK_PIXELS or len(blocks) > self.axis.most_blocks:
            yield self._blocks(view, blocks)
        elif self.axis.work_for(blocks, window.left, window.right) > self.axis.most_instructions:
            yield from self._summarised_warps(view, blocks, progress)
        else:
            if not self.axis.is_quick(blocks, window.left, window.right):
                rough = next(self._summarised_warps(view, blocks, progress))
                rough.rough = True
                yield rough
            stretches = self.axis.stretches(blocks, window.left, window.right, progress)
            sketch = self._begin(view)
            WarpPainter(self.axis, sketch, stretches, self.row_of, self.average).paint()
            yield self._with_titles(sketch, blocks)

    def _begin(self, view: Viewport, note: str = "") -> Sketch:
        stalls = stall_legend(self.axis, view.palette) if self.header_titles else []
        return Sketch(view, [*colors.lane_legend(view.palette, self.average), *stalls], note, hit=self._block_hit)

    def _part_sms(self, sketch: Sketch, color: str) -> Sketch:
        shown, ink = sketch.view.window.within(self.extent), rgb(sketch.view.palette.grid)
        if self.sm_rows * sketch.view.scale[1] >= 3:
            ys = np.arange(math.ceil(shown.top / self.sm_rows), shown.bottom / self.sm_rows) * self.sm_rows
            ys = ys[ys > 0] - 1 / sketch.view.scale[1]
            sketch.boxes(shown.left, shown.right, ys, ys, rgb(color))
        if shown.left < (start := self.schedule.first_start):
            sketch.boxes(0, start, shown.top, shown.bottom, ink, gap=1)
            sketch.labels([(shown._replace(right=start), ("Launch overhead", "Launch"), ink)])
        return sketch

    def _from_afar(self, view: Viewport) -> Sketch:
        sketch, window = self._begin(view, "Zoom in for blocks"), self._in_tracks(view.window)
        cell = cell_size(window, (view.width / 1.5, view.height / SMALLEST_CELL), (2**-8, 1))
        raster = self.schedule.peaks(window, cell, self._shades)
        sketch.picture(self._shade_colors(view).take(raster.values[0]), self._in_rows(raster.window))

        def hit(x: float, y: float) -> Hit | None:
            reach = replace(view, window=window).reach(cell)
            found = raster.at(
                *raster.snapped(x, y / self.track_rows, reach, lambda shades: (shades[0] // 2).clip(0, 2))
            )
            blocks = self.schedule.blocks_in(found[0]) if found else None
            if blocks is None or not len(blocks):
                return None
            return self._describe(int(blocks[self._shades[blocks].argmax()]))

        sketch.hit = hit
        self._part_sms(sketch, view.palette.base).ring_if_rare(raster.values[0] // 2 > 1, self._in_rows(raster.window))
        return sketch

    def _blocks(self, view: Viewport, blocks: Integers) -> Sketch:
        sketch, schedule = self._begin(view, "Zoom in for warps"), self.schedule
        blocks = blocks[np.argsort(self._shades[blocks], kind="stable")]
        tops, inks = schedule.tracks[blocks] * self.track_rows, self._shade_colors(view)[self._shades[blocks] & 0xFE]
        sketch.boxes(schedule.starts[blocks], schedule.ends[blocks], tops, tops + self.track_rows, inks, gap=1)
        self._name_blocks(sketch, blocks, inks, self.track_rows)
        return self._part_sms(sketch, view.palette.muted) if schedule.slots_per_sm > 1 else sketch

    def _name_blocks(self, sketch: Sketch, blocks: Integers, inks: np.ndarray, rows: int) -> None:
        across, down = sketch.view.scale
        roomy = (self.schedule.ends[blocks] - self.schedule.starts[blocks]) * across > 24
        labels = []
        for block, ink in zip(blocks[roomy].tolist(), inks[roomy].tolist(), strict=True) if rows * down >= 10 else ():
            area, name = self.area_of(block), wording.block_name(self.explorer.launch, block)
            labels.append((area._replace(bottom=area.top + rows), (f"Block {name}", name), ink))
        sketch.labels(labels)

    def _with_titles(self, sketch: Sketch, blocks: Integers) -> Sketch:
        palette, schedule = sketch.view.palette, self.schedule
        tops, inks = schedule.tracks[blocks] * self.track_rows, np.full(len(blocks), rgb(palette.grid))
        sketch.boxes(schedule.starts[blocks], schedule.ends[blocks], tops, tops + 1, inks, gap=1)
        self._name_blocks(sketch, blocks, inks, 1)
        return self._part_sms(sketch, palette.muted)

    def _summarised_warps(self, view: Viewport, blocks: Integers, progress: Progress) -> Iterator[Sketch]:
        """The warps of a few long blocks, if the summary holds them one by one; else just the blocks."""
        plane, size, starts = self.explorer.planes["steps"], self.explorer.block_warps, self.schedule.starts[blocks]
        if plane.complete(progress).cell[1] > 1 or self.schedule is not self.explorer.schedule:
            yield self._blocks(view, blocks)
            return
        first, stop = int(blocks.min()), int(blocks.max()) + 1
        steps = Window(view.window.left - starts.max(), view.window.right - starts.min(), first * size, stop * size)
        for raster in plane.view(steps, (view.cells[0] * steps.width / view.window.width, math.inf), progress):
            sketch = self._begin(view, "Zoom in for instructions")
            inks = colors.lane_colors(view.palette).take(colors.lane_levels(raster.values, self.average))
            for block in blocks.tolist():
                left, right, top, bottom = self.area_of(block)
                own, row = raster.cropped(raster.window._replace(right=right - left)), block * size - raster.row
                area = Window(left + own.window.left, left + own.window.right, top + 1, bottom)
                sketch.picture(inks[row : row + size, : own.values.shape[2]], area)
            sketch.separate(self.extent, (1e-9, 1))
            sketch.rough = raster.rough
            yield self._with_titles(sketch, blocks)

    def _block_hit(self, x: float, y: float) -> Hit | None:
        block = self.schedule.block_at(x, y / self.track_rows)
        return None if block is None else self._describe(block)

    def _describe(self, block: int) -> Hit:
        area, totals, unit = self.area_of(block), self.explorer.totals[:, block], self.axis.unit
        text = (
            f"Block {wording.block_name(self.explorer.launch, block)} on SM {self.schedule.sms[block]}\n"
            f"{count(area.width, unit)}, from {unit} {area.left:,.0f}\n"
            f"{count(totals[COUNT], 'warp instruction')}, {count(totals[BYTES], 'byte')} of global memory\n"
            f"{colors.describe_lanes(totals)}"
        )
        return Hit(area, text, lambda progress: parts_of(self.explorer.worst_in_blocks(block, block + 1, progress)))

    def y_ticks(self, view: Viewport) -> Ticks:
        shown = view.window.within(self.extent)
        rows = range(math.floor(shown.top), math.ceil(shown.bottom)) if view.scale[1] >= 13 else ()
        return [(row + 0.5, f"warp {row % self.track_rows - 1}") for row in rows if row % self.track_rows]

    def y_headings(self, view: Viewport) -> Ticks:
        shown, down = view.window.within(self.extent), view.scale[1]
        if down >= 13:
            rows = range(math.floor(shown.top), math.ceil(shown.bottom))
            return [(row + 0.5, f"SM {row // self.sm_rows}") for row in rows if not row % self.track_rows]
        first, last = math.floor(shown.top / self.sm_rows), shown.bottom / self.sm_rows
        ticks = []
        for sm in round_steps(first, last, (last - first) * self.sm_rows * down / 20):
            part = shown._replace(top=sm * self.sm_rows, bottom=(sm + 1) * self.sm_rows).within(shown)
            ticks.append(((part.top + part.bottom) / 2, f"SM {sm}"))
        return ticks

    def highlights(self, selection: Selection, event: Event | None) -> list[Window]:
        if selection.warp is None or (block := selection.warp // self.explorer.block_warps) >= self.explorer.blocks:
            return []
        area = self.area_of(block)
        row = area.top + 1 + selection.warp % self.explorer.block_warps
        time = self.axis.time_of(event) if event else None
        return [area, area._replace(top=row, bottom=row + 1) if time is None else Window(time, time + 1, row, row + 1)]
