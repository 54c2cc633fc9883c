"""Say what to install or set when Qt cannot start. This module must import without Qt."""

import ctypes
import os
import sys

_WITHOUT_WINDOW = "`tracestudio run`, `report` and `export` need no window."

# What Qt's libraries and its X11 plugin link to, with the Debian and the Fedora package of each.
_PACKAGES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl"),
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb"),
}


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def diagnose(complaint: str) -> str:
    """Turn Qt's own complaint into advice."""
    if sys.platform == "linux" and (missing := [name for name in _PACKAGES if not _loads(name)]):
        debian, fedora = (" ".join(dict.fromkeys(_PACKAGES[name][kind] for name in missing)) for kind in (0, 1))
        return (
            f"the window needs system libraries that are missing: {', '.join(missing)}\n"
            f"  Debian, Ubuntu:  sudo apt install {debian}\n"
            f"  Fedora:          sudo dnf install {fedora}\n{_WITHOUT_WINDOW}"
        )
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not display and "QT_QPA_PLATFORM" not in os.environ:
        return (
            "there is no display for the window: neither DISPLAY nor WAYLAND_DISPLAY is set. "
            f"Start it from a desktop, log in with `ssh -X`, or install the package xvfb and use `xvfb-run`.\n"
            f"{_WITHOUT_WINDOW}"
        )
    return f"the window cannot start: {complaint}\n{_WITHOUT_WINDOW}"
