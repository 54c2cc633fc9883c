"""The things that a plugin can contribute."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from tracestudio.progress import Progress
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import Extra
from tracestudio.trace.launch import Launch, Recording
from tracestudio.trace.results import Result


@dataclass(frozen=True)
class NoOptions:
    pass


class Contribution:
    """`Options` is a dataclass of `option()` fields. The class's docstring describes it to users."""

    name: ClassVar[str]
    title: ClassVar[str] = ""
    Options: ClassVar[type] = NoOptions

    def __init__(self, options: Any) -> None:
        self.options = options


class Generator(Contribution, ABC):
    """Turns a launch's chunks into a result, live or from a stored trace. One instance sees every launch."""

    needs: ClassVar[Extra] = Extra.NONE
    uses: ClassVar[tuple[str, ...]] = ()  # generators whose results `end_launch` reads from `self.launch.results`
    on_by_default: ClassVar[bool] = False  # in the studio and on the command line
    repeatable: ClassVar[bool] = False  # True lets the host skip a launch that repeats another, and reuse its result
    launch: Launch

    def begin_trace(self) -> None:
        """Called once, before the first launch."""

    def begin_launch(self) -> None:
        """`self.launch` is set. In a live run its counts are filled in only when it ends."""

    def consume(self, chunk: Chunk) -> None:
        """Chunks come in order, perhaps on another thread, and must not be changed."""

    @abstractmethod
    def end_launch(self) -> Result: ...

    def end_trace(self) -> Result | None:
        """A result over all the launches."""
        return None


class Exporter(Contribution, ABC):
    writes_folder: ClassVar[bool] = False
    suffix: ClassVar[str] = ""

    @abstractmethod
    def export(self, recording: Recording, path: Path, progress: Progress) -> str:
        """Write to `path`, and return a line that says what was written."""

    def estimate(self, recording: Recording) -> str:
        """A line about the size to expect, shown before the export."""
        return ""


class View(Contribution, ABC):
    @abstractmethod
    def create(self, studio: Any) -> Any:
        """Return a QWidget. `studio` has the current trace and the shared selection. Import Qt only in here."""
