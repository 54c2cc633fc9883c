"""What the commands say on standard error, and their tables."""

import re
import shutil
import sys
import time
from collections.abc import Sequence

from tracestudio.strings import aligned

_REDRAW_SECONDS = 0.1
_SECONDS_BETWEEN_LOGGED_LINES = 10


def printable(text: str) -> str:
    """Without the control characters by which a name in a file could steer the terminal."""
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)


def table(rows: Sequence[Sequence[str]]) -> str:
    return printable(aligned(rows))


class ProgressLine:
    """A `Progress` that keeps one line of a terminal up to date. A pipe gets a line now and then."""

    def __init__(self, quiet: bool = False, in_place: bool = True) -> None:
        self._quiet, self._in_place, self._width = quiet, in_place and sys.stderr.isatty(), 0
        self._interval = _REDRAW_SECONDS if self._in_place else _SECONDS_BETWEEN_LOGGED_LINES
        self._next, self._activity = time.monotonic() + self._interval, ""

    def __call__(self, activity: str, fraction: float | None) -> None:
        # Work of unknown length, such as compiling, may not call again before it ends.
        is_news = fraction is None and activity != self._activity and (self._in_place or "once" in activity)
        self._activity = activity
        if self._quiet or not (is_news or time.monotonic() >= self._next):
            return
        self._next = time.monotonic() + self._interval
        line = printable(activity) + ("..." if fraction is None else f": {fraction:.0%}")
        if self._in_place:
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line.ljust(self._width)}", end="", file=sys.stderr, flush=True)
            self._width = len(line)
        else:
            print(line, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
            self._width = 0

    def say(self, text: str) -> None:
        """Print a line that stays, even when quiet."""
        self.clear()
        print(printable(text), file=sys.stderr, flush=True)

    def __enter__(self) -> ProgressLine:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()
