"""A view as a PNG or SVG file, with or without a display."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QBuffer, QRect, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QColor, QFont, QGuiApplication, QImage, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QApplication

from tracestudio.cuda.demangle import short_name
from tracestudio.errors import Error
from tracestudio.gui import theme
from tracestudio.gui.views.divergence_charts import WarpChart
from tracestudio.gui.views.drawing.chart import Chart
from tracestudio.gui.views.drawing.frame import Frame
from tracestudio.gui.views.memory_charts import AddressChart
from tracestudio.gui.views.time_axis import time_axis
from tracestudio.gui.views.timeline_chart import TimelineChart
from tracestudio.io.replacing import replacing
from tracestudio.progress import Progress, silent
from tracestudio.trace.launch import Launch, Recording
from tracestudio.trace.summary.explorer import Explorer, explore
from tracestudio.trace.summary.raster import Window

_CHARTS: dict[str, Callable[[Explorer], Chart]] = {
    "timeline": lambda explorer: TimelineChart(time_axis(explorer)),
    "divergence": WarpChart,
    "memory": AddressChart,
}
VIEWS = tuple(_CHARTS)
_TITLE_HEIGHT = 30
_SMALLEST, _LARGEST = 320, 8192


@dataclass
class Page:
    launch: Launch
    chart: Chart
    size: tuple[int, int]
    palette: theme.Palette
    window: Window | None = None

    def _paint(self, painter: QPainter, progress: Progress) -> None:
        (width, height), launch, chart = self.size, self.launch, self.chart
        frame = Frame(chart, QSizeF(width, height - _TITLE_HEIGHT))
        view = frame.viewport(chart.clamped(self.window or chart.extent, frame.plot.size()), self.palette)
        *_, sketch = chart.sketches(view, progress)
        sketch.note = "" if sketch.note.startswith("Zoom") else sketch.note
        painter.fillRect(0, 0, width, height, QColor(self.palette.base))
        font = QFont()
        font.setBold(True)
        painter.setFont(font)
        painter.setPen(QColor(self.palette.text))
        grid, block = (" × ".join(map(str, shape)) for shape in (launch.grid, launch.block))
        title = f"{short_name(launch.kernel)}   grid {grid}, block {block}"
        box = QRectF(frame.plot.left(), 0, frame.plot.width(), _TITLE_HEIGHT)
        painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, title)
        painter.translate(0, _TITLE_HEIGHT)
        for part, place in ((sketch, frame.plot), (chart.header(view, frame.header.height()), frame.header)):
            if part:
                painter.save()
                painter.setClipRect(place)
                painter.translate(place.topLeft())
                part.paint(painter)
                painter.restore()
        frame.paint(painter, view, sketch)

    def save(self, path: Path, format: str, progress: Progress = silent, pixel_ratio: int = 1) -> str:
        size, buffer = QSize(*self.size), QBuffer()
        buffer.open(QBuffer.OpenModeFlag.WriteOnly)
        image = QImage(size * pixel_ratio, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(pixel_ratio)
        drawing = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
        drawing.setOutputDevice(buffer)
        drawing.setSize(size)
        drawing.setViewBox(QRect(0, 0, *self.size))
        drawing.setResolution(image.logicalDpiX())
        drawing.setTitle(short_name(self.launch.kernel))
        drawing.setDescription(self.chart.x_title)
        with QPainter(drawing if format == "svg" else image) as painter:
            self._paint(painter, progress)
        if format == "png":
            image.save(buffer, "PNG")  # type: ignore[call-overload]
        with replacing(path) as file:
            file.write(buffer.data().data())
        return f"Wrote {path}"


def export_view(
    trace: Recording,
    view: str,
    path: str | os.PathLike[str],
    format: str,
    launch: int = 0,
    size: tuple[int, int] = (1600, 900),
    dark: bool = False,
    progress: Progress = silent,
) -> str:
    """Draw the whole of one launch, and return a line that says what was written."""
    if view not in VIEWS:
        raise Error(f"there is no view {view!r}; choose from {', '.join(VIEWS)}")
    if format not in ("png", "svg"):
        raise Error(f"a picture is png or svg, not {format!r}")
    if not all(_SMALLEST <= side <= _LARGEST for side in size):
        raise Error(f"a picture's sides have {_SMALLEST} to {_LARGEST:,} pixels, not {size[0]} × {size[1]}")
    if not 0 <= launch < len(trace.launches):
        raise Error(f"there is no launch {launch}; the trace has {len(trace.launches):,}, numbered from 0")
    if not len((chosen := trace.launches[launch]).chunks):
        raise Error(f"launch {launch} has no recorded events to draw")
    if not QGuiApplication.instance():
        QApplication(["tracestudio", "-platform", "offscreen"])
    chart = _CHARTS[view](explore(chosen, progress))
    return Page(chosen, chart, size, theme.palette(dark)).save(Path(path), format, progress)
