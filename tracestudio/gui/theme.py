"""The light and dark colours, the colour maps and the fonts that every view uses."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QColor, QFont, QFontDatabase


@dataclass(frozen=True)
class Palette:
    """Colours as "#rrggbb"."""

    dark: bool
    window: str  # behind docks, toolbars and cards
    base: str  # behind plots, tables and code
    alternate: str  # table stripes, gutters, track headers
    border: str
    grid: str
    text: str
    muted: str  # axis labels, captions
    accent: str  # the selection's outline, primary buttons
    on_accent: str
    selection: str  # a selected row's background, under `text`
    error: str
    warning: str
    good: str
    categorical: tuple[str, ...]

    def category(self, index: int) -> str:
        return self.categorical[index % len(self.categorical)]

    def access(self, kind: int) -> str:
        """The colour of an `AccessKind`: blue loads, orange stores, green atomics."""
        return self.categorical[kind]

    def severity(self, name: str) -> str:
        return {"error": self.error, "warning": self.warning}.get(name, self.accent)


# The categories are Okabe and Ito's, which stay apart under all common kinds of colour blindness.
LIGHT = Palette(
    dark=False,
    window="#f3f4f6",
    base="#ffffff",
    alternate="#f7f8fa",
    border="#d5d9e0",
    grid="#e8eaee",
    text="#1c2128",
    muted="#5d6673",
    accent="#0b66c3",
    on_accent="#ffffff",
    selection="#d6e7fb",
    error="#c2321f",
    warning="#96610a",
    good="#067a5a",
    categorical=("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8ab12", "#7d8590"),
)
DARK = Palette(
    dark=True,
    window="#20242b",
    base="#16191e",
    alternate="#1b1f25",
    border="#363c47",
    grid="#282d36",
    text="#e1e5eb",
    muted="#98a1ae",
    accent="#58a6f5",
    on_accent="#0b1420",
    selection="#233d5c",
    error="#ff8070",
    warning="#e8b04a",
    good="#3fc79f",
    categorical=("#3d9be0", "#e69f00", "#12b589", "#cc79a7", "#9bd4f5", "#ec7426", "#f0e442", "#98a1ae"),
)

# Evenly spaced stops. Lightness changes one way along each map but "difference", so none depends on hue.
_STOPS = {
    "viridis": "#440154 #472d7b #3b528b #2c728e #21918c #28ae80 #5ec962 #addc30 #fde725",
    "magma": "#000004 #1d1147 #51127c #832681 #b73779 #e75263 #fc8961 #fec488 #fcfdbf",
    "heat on light": "#fdf0d5 #fdd08a #f9a24f #ea6a35 #c03a3c #7f1d4b #3d0f45",
    "heat on dark": "#33284a #63297a #a1347e #dc4f68 #f98b5c #fdc584 #fcf6b8",
    "difference": "#2166ac #67a9cf #d1e5f0 #f7f7f7 #fee0b6 #f1a340 #b35806",
}


def palette(dark: bool) -> Palette:
    return DARK if dark else LIGHT


@functools.cache
def color_map(name: str, dark: bool = False) -> NDArray[np.uint8]:
    """256 rows of RGBA. The map "heat" runs from near the theme's background to the colour that stands out most."""
    stops = _STOPS[f"heat on {'dark' if dark else 'light'}" if name == "heat" else name].split()
    channels = np.array([[*bytes.fromhex(stop[1:]), 255] for stop in stops]).T
    places, known = np.linspace(0, 1, 256), np.linspace(0, 1, len(stops))
    return np.stack([np.interp(places, known, channel) for channel in channels], axis=1).round().astype(np.uint8)


def map_color(name: str, fraction: float, dark: bool = False) -> QColor:
    return QColor(*color_map(name, dark)[round(255 * min(max(fraction, 0), 1))].tolist())


def text_on(background: QColor) -> QColor:
    """Black or white, whichever reads better."""
    luma = 0.299 * background.redF() + 0.587 * background.greenF() + 0.114 * background.blueF()
    return QColor("#111111" if luma > 0.55 else "#ffffff")


def translucent(color: str, opacity: float) -> QColor:
    result = QColor(color)
    result.setAlphaF(opacity)
    return result


def code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setStyleHint(QFont.StyleHint.Monospace)
    font.setPointSizeF(QFont().pointSizeF())
    return font
