"""The errors that TraceStudio raises. Each message names its cause and is fit to show to a user."""

from typing import Any


class Error(Exception):
    """The base of all TraceStudio's own errors."""


class SourceError(Error):
    """A mistake at a known place in a file: PTX, CUDA or a launch file."""

    def __init__(self, cause: str, file: str = "", line: int = 0) -> None:
        super().__init__(cause, file, line)
        self.cause, self.file, self.line = cause, file, line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.cause}" if place else self.cause


class LaunchError(Error):
    """A launch is refused before it starts: an unknown kernel, wrong arguments, a shape beyond the device."""


class KernelError(Error):
    """A fault stopped a kernel. `finding` describes it, and `run` holds what happened until then."""

    def __init__(self, finding: Any, run: Any) -> None:
        super().__init__(str(finding))
        self.finding, self.run = finding, run


class Cancelled(Error):
    """The user stopped the work. After a launch, `run` holds what happened until then."""

    def __init__(self, message: str = "cancelled", run: Any = None) -> None:
        super().__init__(message)
        self.run = run
