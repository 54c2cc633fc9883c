"""What a launch returns, and what a trace file opens as."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tracestudio import options
from tracestudio.errors import Error
from tracestudio.plugins import registry
from tracestudio.plugins.analysis import Analysis, Choice
from tracestudio.plugins.base import Exporter
from tracestudio.progress import Progress, silent
from tracestudio.trace.columns import Extra
from tracestudio.trace.launch import Launch, Recording
from tracestudio.trace.summary import summarise, worth_saving

PathLike = str | os.PathLike[str]


def add_summary(launch: Launch, progress: Progress) -> None:
    """A long launch is saved with its zoomed-out pictures, so that it can be drawn as soon as it is opened."""
    if worth_saving(launch):
        summarise(launch, progress)


def _exporter(format: str, settings: dict[str, Any]) -> Exporter:
    kind = registry.choose(registry.exporters(), format, "export format")
    return kind(options.build(kind.Options, settings, kind.name))


class Run(Launch):
    """One launch: its output, metrics, findings and trace."""

    @property
    def trace(self) -> Trace:
        return Trace([self], complete=self.complete)

    def save(self, path: PathLike, progress: Progress = silent) -> None:
        self.trace.save(path, progress)

    def export(self, format: str, path: PathLike, progress: Progress = silent, **settings: Any) -> str:
        return self.trace.export(format, path, progress, **settings)

    def analyse(self, generators: Choice, progress: Progress = silent) -> None:
        self.trace.analyse(generators, progress)


class Trace(Recording):
    launches: Sequence[Run]

    def only(self, launch: int) -> Trace:
        """A trace of one of the launches."""
        if not 0 <= launch < len(self.launches):
            raise Error(f"there is no launch {launch}: the trace has {len(self.launches):,}, counted from 0")
        return Trace([self.launches[launch]], lacks=self.lacks, complete=self.launches[launch].complete)

    def save(self, path: PathLike, progress: Progress = silent) -> None:
        """Write a .tstrace file. An earlier file of that name stays as it is until the new one is whole."""
        from tracestudio.io import trace_writer

        for launch in self.launches:
            add_summary(launch, progress)
        trace_writer.save(self, Path(path), progress)

    def export(self, format: str, path: PathLike, progress: Progress = silent, **settings: Any) -> str:
        """Write the trace in another format, and return a line that says what was written."""
        return _exporter(format, settings).export(self, Path(path), progress)

    def estimate(self, format: str, **settings: Any) -> str:
        """A line about the size that an export will have, or none."""
        return _exporter(format, settings).estimate(self)

    def analyse(self, generators: Choice, progress: Progress = silent) -> None:
        """Run generators on the stored trace, and add their results to its launches."""
        analysis = Analysis(generators)
        recorded = self.recorded_launches()
        for launch in recorded:
            if analysis.needs & ~(launch.extras | Extra.STORED_VALUES):
                raise Error("these generators need values that this trace lacks; run the kernel again with them")
            if launch.block_step > 1:
                raise Error("this trace holds only a sample of the blocks; run the kernel again with these generators")
        for number, launch in enumerate(recorded):
            earlier = dict(launch.results)
            analysis.begin_launch(launch)
            try:
                for index, chunk in enumerate(launch.chunks):
                    progress("Analysing", (number + index / len(launch.chunks)) / len(recorded))
                    analysis.consume(chunk)
            except BaseException:
                analysis.end_launch(launch)
                launch.results = earlier  # results of half a launch would mislead
                raise
            analysis.end_launch(launch)
        self.results.update(analysis.end_trace())


def open(path: PathLike, progress: Progress = silent) -> Trace:
    """Open a .tstrace file, or import a MacSim trace by its kernel_config.txt, its folder or one kernel's file."""
    from tracestudio.io.macsim.lists import is_macsim
    from tracestudio.io.trace_reader import read_trace

    if not is_macsim(Path(path)):
        return read_trace(Path(path), Trace, Run)
    from tracestudio.io.macsim.importing import read_macsim

    launches, lacks = read_macsim(Path(path), Run, progress)
    return Trace(launches, lacks=lacks)
