"""What a launch returns, and what a trace file opens as."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tracestudio import options
from tracestudio.errors import Error
from tracestudio.plugins import registry
from tracestudio.plugins.analysis import Analysis, Choice
from tracestudio.progress import Progress, silent
from tracestudio.trace.launch import Launch, Recording


class Run(Launch):
    """One launch: its output, metrics, findings and trace."""

    @property
    def trace(self) -> Trace:
        return Trace([self], complete=self.complete)

    def export(self, format: str, path: str | os.PathLike[str], progress: Progress = silent, **settings: Any) -> str:
        return self.trace.export(format, path, progress, **settings)

    def analyse(self, generators: Choice, progress: Progress = silent) -> None:
        self.trace.analyse(generators, progress)


class Trace(Recording):
    launches: Sequence[Run]

    def export(self, format: str, path: str | os.PathLike[str], progress: Progress = silent, **settings: Any) -> str:
        """Write the trace in another format, and return a line that says what was written."""
        kind = registry.choose(registry.exporters(), format, "export format")
        return kind(options.build(kind.Options, settings, kind.name)).export(self, Path(path), progress)

    def analyse(self, generators: Choice, progress: Progress = silent) -> None:
        """Run generators on the stored trace, and add their results to its launches."""
        analysis = Analysis(generators)
        for launch in self.launches:
            if analysis.needs & ~launch.extras:
                raise Error(
                    "these generators need values that this trace does not hold; run the kernel again with them"
                )
            analysis.begin_launch(launch)
            for index, chunk in enumerate(launch.chunks):
                progress("Analysing", index / len(launch.chunks))
                analysis.consume(chunk)
            analysis.end_launch(launch)
        self.results.update(analysis.end_trace())
