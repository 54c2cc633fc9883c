"""Heatmaps of active lanes: warps by step, line or instruction; the grid of blocks; the lanes of one warp."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from tracestudio.gui.studio import Selection
from tracestudio.gui.views import colors, wording
from tracestudio.gui.views.drawing.chart import Chart, Ticks, count, round_steps
from tracestudio.gui.views.drawing.sketch import Hit, Sketch, Swatch, Viewport, rgb
from tracestudio.gui.views.subject import parts_of
from tracestudio.progress import Progress
from tracestudio.trace.columns import LANES, RunFlag, lane_flags
from tracestudio.trace.summary.explorer import Event, Explorer
from tracestudio.trace.summary.lanes import COUNT, THREADS, active_lanes
from tracestudio.trace.summary.pacing import Runs
from tracestudio.trace.summary.raster import Plane, Raster, Window

_X_TITLES = {
    "steps": "Instruction order: steps since the warp's block started",
    "lines": "Source line",
    "instructions": "Instruction",
}


def _span(noun: str, first: float, stop: float) -> str:
    return f"{noun} {first:,.0f}" if stop - first <= 1 else f"{noun}s {first:,.0f} to {stop - 1:,.0f}"


class LaneHeatmap(Chart):
    def __init__(self, explorer: Explorer, plane: Plane, average: bool) -> None:
        self.explorer, self.launch, self.plane, self.average = explorer, explorer.launch, plane, average
        self.extent = plane.extent

    @abstractmethod
    def describe(self, cell: Window) -> tuple[str, str]:
        """What a tip says before and after the lanes."""

    @abstractmethod
    def worst(self, cell: Window, progress: Progress) -> Event | None: ...

    def sketches(self, view: Viewport, progress: Progress) -> Iterator[Sketch]:
        for raster in self.plane.view(view.window, view.cells, progress):
            legend = colors.lane_legend(view.palette, self.average)
            sketch = Sketch(view, legend, rough=raster.rough, hit=partial(self._hit, raster, view))
            levels = colors.lane_levels(raster.values, self.average)
            sketch.picture(colors.lane_colors(view.palette).take(levels), raster.window)
            sketch.separate(raster.window, raster.cell)
            self.annotate(sketch, raster)
            sketch.ring_if_rare(levels > 1, raster.window)
            yield sketch

    def annotate(self, sketch: Sketch, raster: Raster) -> None:
        return

    def _hit(self, raster: Raster, view: Viewport, x: float, y: float) -> Hit | None:
        x, y = raster.snapped(
            x, y, view.reach(raster.cell), lambda values: colors.lane_levels(values, False).clip(0, 2)
        )
        if not (found := raster.at(x, y)) or not found[1][COUNT]:
            return None
        cell, values = found[0].within(self.extent), found[1]
        before, after = self.describe(cell)
        text = f"{before}\n{colors.describe_lanes(values)}\n{count(values[COUNT], 'warp instruction')}\n{after}"
        return Hit(cell, text.rstrip(), lambda progress: parts_of(self.worst(cell, progress)))


class WarpChart(LaneHeatmap):
    """Warps down; across, "steps", "lines" or "instructions"."""

    y_title = "Block · warp"

    def __init__(self, explorer: Explorer, across: str = "steps", average: bool = False) -> None:
        super().__init__(explorer, explorer.planes[across], average)
        self.across, self.x_title = across, _X_TITLES[across]
        if across == "lines" and not any(file for file, _ in explorer.lines):
            self.x_title = "PTX line (the kernel has no line information)"

    def describe(self, cell: Window) -> tuple[str, str]:
        launch, size, first, last = self.launch, self.explorer.block_warps, int(cell.left), int(cell.right) - 1
        who = wording.warp_name(launch, int(cell.top))
        if cell.height > 1:
            low, high = (wording.block_name(launch, int(warp) // size) for warp in (cell.top, cell.bottom - 1))
            who = f"{cell.height:,.0f} warps of " + (f"block {low}" if low == high else f"blocks {low} to {high}")
        if self.across == "steps":
            return who, _span("Step", cell.left, cell.right)
        if self.across == "instructions":
            return who, _span("Instruction", first, last + 1) if first < last else wording.instruction_lines(
                launch, first
            )
        line = self.explorer.lines[first]
        rest = (
            f"to {wording.line_name(*self.explorer.lines[last])}"
            if first < last
            else wording.source_text(launch, *line)
        )
        return who, f"{wording.line_name(*line)}  {rest}"

    def worst(self, cell: Window, progress: Progress) -> Event | None:
        return self.explorer.worst_event(self.across, cell, progress)

    def x_ticks(self, view: Viewport) -> Ticks:
        shown, width = view.window.within(self.extent), view.scale[0]
        if self.across == "lines":
            places = round_steps(shown.left, shown.right, shown.width * width / 28)
            named = width > 100 or (width > 80 and len({file for file, _ in self.explorer.lines}) > 1)
            lines = [(place, *self.explorer.lines[place]) for place in places]
            return [(place, wording.line_name(file, line) if named else str(line)) for place, file, line in lines]
        if self.across == "instructions" and width > 36:
            statics = [
                (x, self.launch.code.instructions[x]) for x in range(math.ceil(shown.left), math.ceil(shown.right))
            ]
            return [
                (x, ".".join((each.opcode, *each.modifiers)) if width > 100 else each.opcode) for x, each in statics
            ]
        return super().x_ticks(view)

    def y_ticks(self, view: Viewport) -> Ticks:
        shown, size, down = view.window.within(self.extent), self.explorer.block_warps, view.scale[1]
        if down * size >= 60 or down >= 13:
            warps = round_steps(math.floor(shown.top), shown.bottom, shown.height * down / 13, binary=True)
        else:
            blocks = round_steps(shown.top / size, shown.bottom / size, shown.height * down / 24, binary=True)
            warps = range(blocks.start * size, blocks.stop * size, blocks.step * size)
        return [(warp + 0.5, f"{wording.block_name(self.launch, warp // size)} · {warp % size}") for warp in warps]

    def annotate(self, sketch: Sketch, raster: Raster) -> None:
        shown, size = sketch.view.window.within(self.extent), self.explorer.block_warps
        if size > 1 and size * sketch.view.scale[1] >= 24:
            ys = np.arange(max(math.ceil(shown.top / size), 1), shown.bottom / size) * size
            sketch.boxes(shown.left, shown.right, ys, ys, rgb(sketch.view.palette.muted))

    def highlights(self, selection: Selection, event: Event | None) -> list[Window]:
        areas, x = [], event.step if event else None
        if self.across != "steps":
            x = selection.instruction
            if x is not None and self.across == "lines":
                x = int(self.explorer.line_places[x]) if x < len(self.explorer.line_places) else None
        if selection.warp is not None:
            areas.append(self.extent._replace(top=selection.warp, bottom=selection.warp + 1))
        if x is not None:
            areas.append((areas[0] if areas else self.extent)._replace(left=x, right=x + 1))
        return areas


class GridChart(LaneHeatmap):
    """The blocks as they were launched."""

    closest = (64, 64)

    def __init__(self, explorer: Explorer, average: bool = False) -> None:
        super().__init__(explorer, explorer.block_plane, average)
        self.width, (columns, _, layers) = int(self.extent.width), self.launch.grid
        self.folded = self.width != columns
        self.square = 1 / 6 < self.extent.width / self.extent.height < 6 or self.extent.width <= 32
        self.x_title = f"Blocks in order, {self.width:,} to a row" if self.folded else "blockIdx.x"
        self.y_title = "First block" if self.folded else "blockIdx.z · y" if layers > 1 else "blockIdx.y"

    def _blocks(self, cell: Window) -> np.ndarray:
        rows, columns = np.arange(int(cell.top), int(cell.bottom)), np.arange(int(cell.left), int(cell.right))
        blocks = (rows[:, None] * self.width + columns).ravel()
        return blocks[blocks < self.explorer.blocks]

    def describe(self, cell: Window) -> tuple[str, str]:
        blocks = self._blocks(cell)
        name = wording.block_name(self.launch, int(blocks[0]))
        return f"Block {name}" if len(blocks) == 1 else f"{len(blocks):,} blocks from {name}", ""

    def worst(self, cell: Window, progress: Progress) -> Event | None:
        blocks = self._blocks(cell)
        block = int(blocks[colors.lane_levels(self.explorer.totals[:, blocks], self.average).argmax()])
        return self.explorer.worst_in_blocks(block, block + 1, progress)

    def y_ticks(self, view: Viewport) -> Ticks:
        ticks, (_, height, layers) = super().y_ticks(view), self.launch.grid
        if self.folded:
            return [(y, f"{int(y) * self.width:,}") for y, _ in ticks]
        return [(y, f"{int(y) // height} · {int(y) % height}") for y, _ in ticks] if layers > 1 else ticks

    def highlights(self, selection: Selection, event: Event | None) -> list[Window]:
        if selection.warp is None:
            return []
        row, column = divmod(selection.warp // self.explorer.block_warps, self.width)
        return [Window(column, column + 1, row, row + 1)]


class LanesChart(Chart):
    """One warp's lanes over time. Above them, where it splits and meets again, and which line it runs."""

    y_title = "Lane"
    zooms_down = False
    closest = (160, 1000)
    _MARKS, _LINES = -9, -6  # where these two rows start

    def __init__(self, explorer: Explorer, warp: int, progress: Progress, why: str = "") -> None:
        self.explorer, self.launch, self.warp, self.plane = explorer, explorer.launch, warp, explorer.warp_plane(warp)
        whole = self.plane.complete(progress)
        end = (np.flatnonzero(whole.values[COUNT, 0]).max(initial=0) + 1) * whole.cell[0]
        self.extent = Window(0, min(end, self.plane.extent.right), self._MARKS, LANES)
        self.x_title = f"{wording.warp_name(self.launch, warp)}{why}: its lanes, step by step"

    def sketches(self, view: Viewport, progress: Progress) -> Iterator[Sketch]:
        palette, window = view.palette, view.window
        active, idle = rgb(palette.category(0)), int(colors.mixed(rgb(palette.base), rgb(palette.muted), 0.25))
        shades = np.append(
            colors.mixed(idle, active, np.append(0, np.linspace(0.2, 1, 32))), np.uint32(rgb(palette.base))
        )
        legend = [Swatch("Active", active), Swatch("Idle", idle)]
        for raster in self.plane.view(window._replace(top=0), (view.cells[0], LANES), progress):
            sketch = Sketch(
                view, legend, "Zoom in for splits and lines", raster.rough, hit=partial(self._share_hit, raster)
            )
            issued, threads = raster.values[COUNT], raster.values[THREADS]
            levels = np.where(issued > 0, np.ceil(threads / np.maximum(issued, 1e-9)).clip(0, LANES), -1).astype(
                np.intp
            )
            sketch.picture(shades.take(levels), raster.window)
            if view.scale[0] >= 0.25 and not raster.rough:
                parts = self.explorer.block_runs(
                    self.warp // self.explorer.block_warps, window.left - 1, window.right, progress
                )
                runs = Runs.joined([part.take(np.flatnonzero(part.records["warp"] == self.warp)) for part in parts])
                self._annotate(sketch, runs)
            edges = np.arange(1, LANES) if view.scale[1] >= 4 else np.arange(8, LANES, 8)
            sketch.boxes(window.left, window.right, edges, edges, rgb(palette.base))
            yield sketch

    def _annotate(self, sketch: Sketch, runs: Runs) -> None:
        records, palette, pixel = runs.records, sketch.view.palette, 1 / sketch.view.scale[0]
        masks, split, met = records["mask"], rgb(palette.category(5)), rgb(palette.category(2))
        guarded = int(colors.mixed(rgb(palette.base), rgb(palette.category(4)), 0.7))
        opcodes = [
            self.launch.code.instructions[last].opcode for last in (records["first"] + records["length"] - 1).tolist()
        ]
        rows, lanes = np.nonzero(lane_flags(masks & ~records["taken"]) & (np.array(opcodes) != "bra")[:, None])
        if len(rows) and pixel < 0.5:
            sketch.boxes(runs.ends[rows] - 1, runs.ends[rows], lanes, lanes + 1, guarded)
            sketch.legend = [*sketch.legend, Swatch("Guard false", guarded)]
        splits = runs.ends[records["flags"] & RunFlag.SPLIT != 0]
        joined = (masks[1:] & masks[:-1] != 0) & (masks[1:] & ~masks[:-1] != 0)
        if (waited := np.flatnonzero(runs.waits)).size:
            begins = runs.begins[waited] - runs.waits[waited]
            ink = int(colors.mixed(rgb(palette.base), rgb(palette.category(6)), 0.3))
            sketch.boxes(begins, runs.begins[waited], 0, LANES, ink)
            sketch.legend = [*sketch.legend, Swatch("Barrier wait", ink)]
        for times, color, side in ((splits, split, -1), (runs.begins[1:][joined], met, 1)):
            if len(times) < sketch.view.width / 6:
                sketch.boxes(times - pixel * (side < 0), -math.inf, self._LINES, LANES, color)
            ends = np.sort([times, times + side * 4 * pixel], axis=0)
            sketch.boxes(ends[0], ends[1], self._MARKS + 0.5, self._LINES, color)
        sketch.legend, sketch.note = [*sketch.legend, Swatch("Split", split), Swatch("Reconvergence", met)], ""
        self._name_lines(sketch, runs)
        sketch.hit = partial(self._lane_hit, runs)

    def _name_lines(self, sketch: Sketch, runs: Runs) -> None:
        lengths = runs.records["length"].astype(np.int64)
        skipped = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        places = self.explorer.line_places[np.repeat(runs.records["first"], lengths) + skipped]
        steps = np.repeat(runs.begins, lengths) + skipped
        if not len(steps):
            return
        firsts = np.flatnonzero((np.diff(places, prepend=-1) != 0) | (np.diff(steps, prepend=-2) > 1))
        begins, ends = steps[firsts], steps[np.append(firsts[1:], len(steps)) - 1] + 1
        ink, wide = rgb(sketch.view.palette.grid), (ends - begins) * sketch.view.scale[0] >= 14
        sketch.boxes(begins[wide], ends[wide], self._LINES, 0, ink, gap=1)
        labels = []
        for begin, end, place in zip(begins[wide], ends[wide], places[firsts][wide], strict=True):
            file, line = self.explorer.lines[place]
            texts = f"{line}  {wording.source_text(self.launch, file, line)}", f"line {line}", str(line)
            labels.append((Window(begin, end, self._LINES, 0), texts, ink))
        sketch.labels(labels)

    def _lane_name(self, lane: int) -> str:
        return f"Lane {lane}, thread {wording.coordinates(self.launch.locate(self.warp, lane)[1], self.launch.block)}"

    def _share_hit(self, raster: Raster, x: float, y: float) -> Hit | None:
        if not (found := raster.at(x, y)) or not found[1][COUNT]:
            return None
        (cell, values), lane = found, int(y)
        text = f"{self._lane_name(lane)}\nActive in {values[THREADS] / LANES:,.0f} of {count(values[COUNT], 'step')}"
        own = cell._replace(top=self.warp, bottom=self.warp + 1)
        return Hit(cell, text, lambda progress: parts_of(self.explorer.worst_event("steps", own, progress), lane))

    def _lane_hit(self, runs: Runs, x: float, y: float) -> Hit | None:
        row, step = int(np.searchsorted(runs.ends, x, "right")), math.floor(x)
        if row == len(runs) or x < runs.begins[row] or y >= LANES:
            return None
        record, skipped, lane = runs.records[row], step - int(runs.begins[row]), int(y) if y >= 0 else None
        lines = [f"Step {step:,}: {active_lanes(runs.records)[row]} of 32 lanes active"]
        if lane is not None:
            lines.append(f"{self._lane_name(lane)}: {'active' if record['mask'] >> lane & 1 else 'idle'}")
        text = "\n".join([*lines, wording.instruction_lines(self.launch, int(record["first"]) + skipped)])
        area = Window(step, step + 1, *((0, LANES) if lane is None else (lane, lane + 1)))
        return Hit(area, text, lambda progress: parts_of(self.explorer.event(int(runs.positions[row]) + skipped), lane))

    def y_ticks(self, view: Viewport) -> Ticks:
        lanes = round_steps(0, LANES, LANES * view.scale[1] / 16, binary=True)
        return [(self._LINES / 2, "Line"), *((lane + 0.5, str(lane)) for lane in lanes)]

    def highlights(self, selection: Selection, event: Event | None) -> list[Window]:
        if not event or event.warp != self.warp:
            return []
        column, lane = Window(event.step, event.step + 1, 0, LANES), selection.lane
        return [column] if lane is None else [column, column._replace(top=lane, bottom=lane + 1)]
