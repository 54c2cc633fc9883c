"""The first page: examples and recent files."""

import functools

from PySide6.QtGui import QIcon, QShowEvent
from PySide6.QtWidgets import QWidget

from tracestudio.api.examples import examples
from tracestudio.gui import settings, style
from tracestudio.gui.forms.fields import Slot
from tracestudio.gui.pages.page import Choice, Tiles
from tracestudio.gui.studio import Studio
from tracestudio.gui.widgets import button, column, label, panel, row, scrolled, tip


class StartPage(QWidget):
    def __init__(self, studio: Studio) -> None:
        super().__init__()
        self.studio, self._recent = studio, Slot()
        logo = label()
        logo.setPixmap(QIcon(str(style.ICONS / "tracestudio.svg")).pixmap(52, 52))
        about = label("Run CUDA kernels without a GPU, and see what every warp did.", "muted")
        hint = label("or drop a .cu, .ptx, launch file or trace here", "muted")
        for text in (about, hint):
            text.setMinimumWidth(1)
        opener = button("Open a file…", lambda: studio.command_requested.emit("open"), "primary")
        header = row(logo, column(None, label("TraceStudio", "title"), about, None, spacing=0), None, spacing=12)
        self.examples: dict[str, Choice] = {}
        for example in examples():
            texts = label(example.title, "strong"), label(example.teaches, "muted", wrap=True)
            self.examples[example.name] = choice = Choice(column(*texts, None, margin=10, spacing=2))
            choice.setAccessibleName(example.title)
            choice.chosen.connect(functools.partial(studio.open_requested.emit, example.path))
        tiles = Tiles(list(self.examples.values()), 225)
        parts = header, row(opener, hint, None, spacing=10), self._recent, label("Examples", "heading"), tiles
        self.setLayout(column(scrolled(panel(column(*parts, None, margin=22, spacing=12)))))

    def showEvent(self, event: QShowEvent) -> None:
        links = []
        for path in settings.recent_files()[:8]:
            links.append(button(path.name, functools.partial(self.studio.open_requested.emit, path), "link"))
            links[-1].setToolTip(tip(str(path)))
            links[-1].setMinimumWidth(1)
        self._recent.fill(label("Recent files", "heading"), Tiles(links, 225, balanced=False))
        self._recent.setVisible(bool(links))
