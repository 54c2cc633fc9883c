"""Dress the application's ordinary widgets and icons in a theme's colours."""

import dataclasses
import functools
import string

from PySide6.QtGui import QColor, QIcon, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from tracestudio.gui.theme import Palette
from tracestudio.paths import RESOURCES

ICONS = RESOURCES / "icons"
NEUTRAL = "#808893"  # as the icons are drawn; it shows in both themes
_Role = QPalette.ColorRole


def apply(application: QApplication, colors: Palette) -> None:
    disabled = "#69717d" if colors.dark else "#a0a7b2"
    roles = {
        _Role.Window: colors.window,
        _Role.WindowText: colors.text,
        _Role.Base: colors.base,
        _Role.AlternateBase: colors.alternate,
        _Role.Text: colors.text,
        _Role.PlaceholderText: disabled,
        _Role.Button: colors.window,
        _Role.ButtonText: colors.text,
        _Role.Highlight: colors.selection,
        _Role.HighlightedText: colors.text,
        _Role.Accent: colors.accent,
        _Role.Link: colors.accent,
        _Role.ToolTipBase: colors.base,
        _Role.ToolTipText: colors.text,
        _Role.Mid: colors.border,
    }
    palette = QPalette(QColor(colors.window))
    for role, color in roles.items():
        palette.setColor(role, QColor(color))
    for role in (_Role.WindowText, _Role.Text, _Role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(disabled))
    application.setStyleSheet("")  # replacing a sheet restyles each widget once for every ancestor
    application.setPalette(palette)
    size = application.font().pointSizeF()
    sheet = string.Template((RESOURCES / "style.qss").read_text(encoding="utf-8").partition("\n")[2])
    application.setStyleSheet(
        sheet.substitute(
            dataclasses.asdict(colors),
            disabled=disabled,
            icons=ICONS.as_posix(),
            title_size=round(size * 1.75),
            heading_size=round(size * 1.2),
        )
    )


@functools.cache
def icon(name: str, color: str) -> QIcon:
    drawing, made = (ICONS / f"{name}.svg").read_text(encoding="utf-8"), QIcon()
    for mode, ink, opacity in ((QIcon.Mode.Normal, color, 1), (QIcon.Mode.Disabled, NEUTRAL, 0.55)):
        for side in (16, 32):
            sized = drawing.replace("<svg ", f'<svg width="{side}" height="{side}" opacity="{opacity}" ')
            pixmap = QPixmap()
            pixmap.loadFromData(sized.replace(NEUTRAL, ink).encode())
            made.addPixmap(pixmap, mode)
    return made


def severity_icon(severity: str, colors: Palette) -> QIcon:
    return icon(severity if severity in ("error", "warning") else "note", colors.severity(severity))
