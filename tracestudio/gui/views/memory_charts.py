"""Memory accesses by address and time, and on one buffer as a matrix."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.gui.studio import Selection
from tracestudio.gui.views import colors, wording
from tracestudio.gui.views.drawing.chart import Chart, Ticks, count, round_steps, short_number
from tracestudio.gui.views.drawing.sketch import Hit, Ramp, Sketch, Swatch, Viewport, rgb
from tracestudio.gui.views.subject import parts_of
from tracestudio.progress import Progress
from tracestudio.trace.columns import AccessKind
from tracestudio.trace.summary.addresses import Band, key_of
from tracestudio.trace.summary.explorer import Event, Explorer
from tracestudio.trace.summary.periods import Period
from tracestudio.trace.summary.raster import Raster, Window

ALL_KINDS = tuple(AccessKind)
KIND_TITLES = ("Loads", "Stores", "Atomics")
_SHADES, _WIDEST_LANE = 32, 16


def item_bytes(band: Band) -> int:
    """A shared variable and the like count as words, which is what banks hold."""
    try:
        return max(np.dtype(band.dtype or "u4").itemsize, 1)
    except TypeError, ValueError:
        return 4


def natural_width(band: Band) -> int:
    """The buffer's own row, or else one that makes it about square."""
    if len(band.shape) > 1 and band.shape[-1] > 4:
        return band.shape[-1]
    elements = math.prod(band.shape) if band.shape else -((band.origin - band.high) // item_bytes(band))
    if not band.shape and elements <= 32 * 64:
        return min(32, elements)
    return max(side if (side := math.isqrt(elements)) ** 2 == elements else 1 << elements.bit_length() // 2, 1)


def _accesses(values: NDArray[Any], kinds: Sequence[int]) -> str:
    return ", ".join(count(values[kind], AccessKind(kind).name.lower()) for kind in kinds if values[kind]) + " by lanes"


def _first_touch(
    explorer: Explorer, keys: tuple[int, int], times: Any, kinds: Sequence[int], progress: Progress
) -> Any:
    event = explorer.first_access(keys, times, kinds, progress)
    for request in event.requests if event else ():
        for lane, address in enumerate(request.addresses.tolist()):
            if address != -1 and keys[0] - request.size < key_of(request.space, address) < keys[1]:
                return parts_of(event, lane)
    return parts_of(event)


def _selected_keys(selection: Selection, event: Event | None) -> list[tuple[int, int]]:
    """The event's lanes as stretches of keys; then the selected lane or address."""
    stretches: list[tuple[int, int]] = []
    size = 1
    for request in event.requests if event else ():
        size = request.size
        for key in sorted(key_of(request.space, each) for each in request.addresses.tolist() if each != -1):
            joins = stretches and stretches[-1][0] <= key <= stretches[-1][1]
            stretches.append((stretches.pop()[0] if joins else key, key + size))
    if selection.address is not None and selection.space is not None and (selection.lane is not None or not event):
        stretches.append((key := key_of(selection.space, selection.address), key + size))
    return stretches


class AddressChart(Chart):
    """A band for each allocation, whatever its size; or `only` one of them."""

    x_title = "Instruction order: warp instructions as executed, one block after another"
    y_title = "Byte offset"
    closest = (40, 1)

    def __init__(self, explorer: Explorer, kinds: Sequence[int] = ALL_KINDS, only: int | None = None) -> None:
        self.explorer, self.plane = explorer, explorer.planes["addresses"]
        self.kinds = [kind for kind in kinds if explorer.chunk_requests[:, kind].any()]
        self.map, self.bands = explorer.addresses, explorer.addresses.bands
        self.extent = self.plane.extent if only is None else self.plane.extent._replace(top=only, bottom=only + 1)
        shown = self.bands if only is None else [self.bands[only]]
        self.closest = 40, max(max((band.high - band.low for band in shown), default=1) * 4, 4096)

    def _shown(self, view: Viewport) -> range:
        shown = view.window.within(self.extent)
        return range(math.floor(shown.top), min(math.ceil(shown.bottom - 1e-12), len(self.bands)))

    def sketches(self, view: Viewport, progress: Progress) -> Iterator[Sketch]:
        palette, base = view.palette, rgb(view.palette.base)
        hues = [rgb(palette.access(kind)) for kind in AccessKind]
        several, shares = rgb(palette.category(3)), np.linspace(0.6, 1, _SHADES)
        # By the set of kinds in a cell, as bits, and then by density.
        by_kinds = np.array([base, hues[0], hues[1], several, hues[2], several, several, several])
        inks = colors.mixed(base, by_kinds[:, None], shares[None, :]).ravel()
        for raster in self.plane.view(view.window, view.cells, progress):
            sets, total = np.zeros(raster.values.shape[1:], np.intp), np.zeros(raster.values.shape[1:], np.float32)
            for kind in self.kinds:
                sets |= (raster.values[kind] > 0) << kind
                total += raster.values[kind]
            legend: list[Swatch | Ramp] = [Swatch(KIND_TITLES[kind], hues[kind]) for kind in self.kinds]
            if len(self.kinds) > 1:
                legend.append(Swatch("Several kinds", several))
            if (most := total.max(initial=0)) >= 2:
                legend.append(
                    Ramp("Lanes a cell", colors.mixed(base, rgb(palette.muted), shares), "1", short_number(float(most)))
                )
            note = "" if self.bands else "This launch made no memory accesses"
            sketch = Sketch(view, legend, note, raster.rough, hit=partial(self._hit, raster, view))
            sketch.picture(inks.take(sets * _SHADES + colors.log_shares(total, _SHADES)), raster.window)
            self._part_bands(sketch)
            yield sketch

    def _part_bands(self, sketch: Sketch) -> None:
        view, shown = sketch.view, self._shown(sketch.view)
        if view.scale[1] >= 4:
            ys = np.arange(shown.start + 1, shown.stop)
            sketch.boxes(view.window.left, view.window.right, ys, ys, rgb(view.palette.muted))

    def _hit(self, raster: Raster, view: Viewport, x: float, y: float) -> Hit | None:
        x, y = raster.snapped(x, y, view.reach(raster.cell), lambda values: values[self.kinds].any(axis=0))
        if not (found := raster.at(x, y)) or not found[1][self.kinds].any() or y >= len(self.bands):
            return None
        (cell, values), number = found, int(y)
        band, low = self.bands[number], self.map.key_at(number, cell.top)
        keys = low, max(self.map.key_at(number, cell.bottom), low + 1)
        first, last = keys[0] - band.origin, keys[1] - band.origin - 1
        where = f"byte {first:,}" if first == last else f"bytes {first:,} to {last:,}"
        when = (
            f"instruction {cell.left:,.0f}"
            if cell.width == 1
            else f"instructions {cell.left:,.0f} to {cell.right - 1:,.0f}"
        )
        # A cell that is narrower than a lane's bytes holds only a share of the lane.
        kinds = ", ".join(KIND_TITLES[kind] for kind in self.kinds if values[kind])
        what = _accesses(values, self.kinds) if last - first >= _WIDEST_LANE else kinds
        text = f"{wording.band_title(band)}, {where}\n{what}\nWarp {when}"
        return Hit(
            cell, text, partial(_first_touch, self.explorer, (low, min(keys[1] + 1, band.high)), cell[:2], self.kinds)
        )

    def y_headings(self, view: Viewport) -> Ticks:
        down, headings = view.scale[1], []
        for number in self._shown(view)[:: math.ceil(16 / down)]:
            band, top = self.bands[number], max(number, view.window.top)
            headings.append((number + 0.5 if down < 32 else top + 8 / down, wording.band_name(band)))
        return headings

    def y_ticks(self, view: Viewport) -> Ticks:
        shown, down = self._shown(view), view.scale[1]
        ticks = [
            (max(number, view.window.top) + 22 / down, self.bands[number].space.name.lower())
            for number in (shown if down >= 32 else ())
            if (number + 1 - view.window.top) * down >= 30
        ]
        for number in shown if down >= 48 else ():
            band, top, bottom = self.bands[number], max(number, view.window.top), min(number + 1, view.window.bottom)
            low, high = (self.map.key_at(number, y) - band.origin for y in (top + 30 / down, bottom - 12 / down))
            for offset in round_steps(low, high, (bottom - top) * down / 36, binary=True):
                ticks.append((self.map.y_of(number, band.origin + offset) + 6 / down, f"+{offset:,}"))
        return ticks

    def shade(self, period: Period) -> tuple[float, float] | None:
        return period.positions if period.blocks else None

    def highlights(self, selection: Selection, event: Event | None) -> list[Window]:
        left, right = (event.position, event.position + 1) if event else self.extent[:2]
        found = [(self.map.band_of(low), low, high) for low, high in _selected_keys(selection, event)]
        return [
            Window(left, right, self.map.y_of(band, low), self.map.y_of(band, high))
            for band, low, high in found
            if band is not None
        ]


class BufferChart(Chart):
    closest = (48, 48)
    y_title = "Row"

    def __init__(self, explorer: Explorer, band: Band, width: int, kinds: Sequence[int] = ALL_KINDS) -> None:
        self.explorer, self.band, self.width, self.kinds = explorer, band, width, list(kinds)
        self.item = item_bytes(band)
        self.plane = explorer.buffer_plane(band, self.item, width)
        self.extent = self.plane.extent
        self.square = 1 / 6 < self.extent.width / self.extent.height < 6 or self.extent.height <= width <= 32
        self.x_title = f"{wording.band_title(band)}: column, of {width:,} {band.dtype or '4-byte'} elements a row"

    def sketches(self, view: Viewport, progress: Progress) -> Iterator[Sketch]:
        untouched, ramp = rgb(view.palette.grid), colors.heat(view.palette, 128, 0.22)
        for raster in self.plane.view(view.window, view.cells, progress):
            (across, down), (_, rows, columns) = raster.cell, raster.values.shape
            widths = np.diff((raster.window.left + np.arange(columns + 1) * across).clip(0, self.width))
            heights = np.diff((raster.window.top + np.arange(rows + 1) * down).clip(*self.extent[2:]))
            density = raster.values[self.kinds].sum(axis=0) / np.maximum(heights[:, None] * widths, 1)
            most = float(density.max(initial=0))
            scale: Swatch | Ramp = Ramp("Accesses an element", ramp, "1", short_number(most))
            inks = ramp.take(colors.log_shares(density, len(ramp)))
            if most <= 1:
                scale, inks = (
                    Swatch("Accessed once" if raster.cell == (1, 1) else "Accessed", int(ramp[0])),
                    np.full_like(inks, ramp[0]),
                )
            legend = [Swatch("Untouched", untouched), scale]
            sketch = Sketch(view, legend, rough=raster.rough, hit=partial(self._hit, raster))
            sketch.picture(np.where(density > 0, inks, np.uint32(untouched)), raster.window)
            sketch.separate(raster.window, raster.cell)
            yield sketch

    def _hit(self, raster: Raster, x: float, y: float) -> Hit | None:
        if not (found := raster.at(x, y)):
            return None
        cell, values = found[0].within(self.extent), found[1]
        element, elements = int(cell.top) * self.width + int(cell.left), cell.width * cell.height
        where = f"{wording.band_name(self.band)}[{element:,}]: row {cell.top:,.0f}, column {cell.left:,.0f}"
        where += f", and {elements - 1:,.0f} more" if elements > 1 else ""
        if not values[self.kinds].any():
            return Hit(cell, f"{where}\nUntouched")

        def choose(progress: Progress) -> dict[str, Any]:
            for row in range(int(cell.height)):
                low = self.band.origin + (element + row * self.width) * self.item
                keys = low, low + int(cell.width) * self.item
                if parts := _first_touch(self.explorer, keys, (0, math.inf), self.kinds, progress):
                    return parts
            return {}

        return Hit(cell, f"{where}\n{_accesses(values, self.kinds)}", choose)

    def highlights(self, selection: Selection, event: Event | None) -> list[Window]:
        areas = []
        for low, high in _selected_keys(selection, event):
            first, stop = (low - self.band.origin) // self.item, -((self.band.origin - high) // self.item)
            while self.band.low <= low < self.band.high and first < stop:
                row, column = divmod(first, self.width)
                areas.append(Window(column, min(column + stop - first, self.width), row, row + 1))
                first += int(areas[-1].width)
        return areas
