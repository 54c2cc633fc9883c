"""Grids of counts over a plane, and how a view gets one for its window."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.progress import Progress

CHANNELS = 3
QUICK_CHUNKS = 6  # so few are decoded without showing a coarser picture first

Size = tuple[float, float]


class Window(NamedTuple):
    left: float
    right: float
    top: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def grown(self, share: float) -> Window:
        across, down = self.width * share, self.height * share
        return Window(self.left - across, self.right + across, self.top - down, self.bottom + down)

    def within(self, other: Window) -> Window:
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Window(left, max(left, min(self.right, other.right)), top, max(top, min(self.bottom, other.bottom)))

    def holds(self, other: Window) -> bool:
        return other.within(self) == other


def cell_size(window: Window, cells: Size, finest: Size = (1, 1)) -> Size:
    """The smallest powers of two that cut the window into at most `cells` columns and rows."""
    across, down = max(window.width / cells[0], finest[0]), max(window.height / cells[1], finest[1])
    return 2.0 ** math.ceil(math.log2(across)), 2.0 ** math.ceil(math.log2(down))


@dataclass
class Raster:
    """Three channels of cells. Cells are powers of two and aligned, so a picture holds still while it is panned."""

    values: NDArray[Any]  # channel, row, column
    cell: Size
    column: int = 0  # of the first cell, counted from the plane's origin
    row: int = 0
    peaks: bool = False  # the last channel is a maximum; all others are sums
    rough: bool = False  # a finer one follows
    _levels: dict[Size, Raster] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def over(cls, window: Window, cell: Size, peaks: bool = False) -> Raster:
        column, row = math.floor(window.left / cell[0]), math.floor(window.top / cell[1])
        shape = CHANNELS, math.ceil(window.bottom / cell[1]) - row, math.ceil(window.right / cell[0]) - column
        return cls(np.zeros(shape), cell, column, row, peaks)

    @property
    def window(self) -> Window:
        (across, down), (_, rows, columns) = self.cell, self.values.shape
        return Window(self.column * across, (self.column + columns) * across, self.row * down, (self.row + rows) * down)

    @property
    def frame(self) -> tuple[float, float, float, float]:
        """For compiled loops: the first column and row, and the cells in a unit of x and of y."""
        return float(self.column), float(self.row), 1 / self.cell[0], 1 / self.cell[1]

    def cropped(self, window: Window) -> Raster:
        inside, (across, down) = window.within(self.window), self.cell
        column, row = math.floor(inside.left / across), math.floor(inside.top / down)
        columns = slice(column - self.column, math.ceil(inside.right / across) - self.column)
        rows = slice(row - self.row, math.ceil(inside.bottom / down) - self.row)
        return replace(self, values=self.values[:, rows, columns], column=column, row=row)

    def pooled(self, cell: Size) -> Raster:
        """With cells of at least this size."""
        across, down = max(cell[0], self.cell[0]), max(cell[1], self.cell[1])
        if (across, down) == self.cell:
            return self
        if (across, down) not in self._levels:
            if across > self.cell[0]:
                finer = self.pooled((across / 2, down))
                values, column, row = finer._halved(2, finer.column), finer.column // 2, finer.row
            else:
                finer = self.pooled((across, down / 2))
                values, column, row = finer._halved(1, finer.row), finer.column, finer.row // 2
            self._levels[across, down] = Raster(values, (across, down), column, row, self.peaks)
        return self._levels[across, down]

    def _halved(self, axis: int, first: int) -> NDArray[Any]:
        padding = [(0, 0)] * 3
        padding[axis] = first % 2, (first + self.values.shape[axis]) % 2
        values = np.moveaxis(np.pad(self.values, padding), axis, 1)
        even, odd = values[:, ::2], values[:, 1::2]
        halved = even + odd
        if self.peaks:
            halved[-1] = np.maximum(even[-1], odd[-1])
        return np.moveaxis(halved, 1, axis)

    def at(self, x: float, y: float) -> tuple[Window, NDArray[Any]] | None:
        """The cell under a point, and its channels."""
        across, down = self.cell
        column, row = math.floor(x / across), math.floor(y / down)
        if not (0 <= row - self.row < self.values.shape[1] and 0 <= column - self.column < self.values.shape[2]):
            return None
        cell = Window(column * across, (column + 1) * across, row * down, (row + 1) * down)
        return cell, self.values[:, row - self.row, column - self.column]

    def snapped(self, x: float, y: float, reach: Size, score: Callable[[NDArray[Any]], Any]) -> Size:
        """The middle of the nearest of the best cells within reach of a point."""
        near = self.cropped(Window(x - reach[0], x + reach[0], y - reach[1], y + reach[1]))
        if not near.values.size:
            return x, y
        scores = score(near.values)
        rows, columns = np.nonzero(scores == scores.max())
        xs, ys = (near.column + columns + 0.5) * self.cell[0], (near.row + rows + 0.5) * self.cell[1]
        nearest = (((xs - x) / self.cell[0]) ** 2 + ((ys - y) / self.cell[1]) ** 2).argmin()
        return float(xs[nearest]), float(ys[nearest])


@dataclass(eq=False)
class Plane:
    """One way to lay a launch's events on two axes."""

    extent: Window
    paint: Callable[[Raster, int], None]  # add one chunk
    chunks_in: Callable[[Window], Sequence[int]]
    peaks: bool = False
    finest: Size = (1, 1)
    cells: Size = (1024, 512)  # of `whole`
    whole: Raster | None = None
    _recent: deque[Raster] = field(default_factory=lambda: deque(maxlen=3))

    def blank(self) -> Raster:
        return Raster.over(self.extent, cell_size(self.extent, self.cells, self.finest), self.peaks)

    def adopt(self, values: NDArray[Any]) -> None:
        self.whole = replace(self.blank(), values=values)

    def _filled(self, raster: Raster, chunks: Sequence[int], progress: Progress) -> Raster:
        for done, index in enumerate(chunks):
            if done >= QUICK_CHUNKS:
                progress("Reading the trace", done / len(chunks))
            self.paint(raster, index)
        return replace(raster, values=raster.values.astype(np.float32))

    def complete(self, progress: Progress) -> Raster:
        if self.whole is None:
            self.whole = self._filled(self.blank(), self.chunks_in(self.extent), progress)
        return self.whole

    def view(self, window: Window, cells: Size, progress: Progress) -> Iterator[Raster]:
        """What is at hand for the window and then, if that is too coarse, what the chunks give."""
        cell, window = cell_size(window, cells, self.finest), window.within(self.extent)

        def coarseness(raster: Raster) -> float:
            return max(raster.cell[0] / cell[0], raster.cell[1] / cell[1], 1)

        covering = [each for each in list(self._recent) if each.window.holds(window)]
        best = min([self.complete(progress), *covering], key=coarseness)
        if coarseness(best) > 1:
            around = window.grown(0.25).within(self.extent)
            chunks = self.chunks_in(around)
            if len(chunks) > QUICK_CHUNKS:
                good_enough = coarseness(best) <= 2 and len(chunks) > 16 * QUICK_CHUNKS
                yield replace(best.pooled(cell).cropped(window), rough=not good_enough)
                if good_enough:
                    return
            best = self._filled(Raster.over(around, cell, self.peaks), chunks, progress)
            self._recent.append(best)
        yield best.pooled(cell).cropped(window)
