"""Runs the launches that a program asks for, and gathers them with its copies into one trace."""

import dataclasses
from collections.abc import Callable

from tracestudio.api.capturing import capture, check_destination
from tracestudio.api.launching import Record, execute
from tracestudio.api.program_filters import ProgramOptions, Selection, one_launch
from tracestudio.api.runs import Run, Trace
from tracestudio.cuda.demangle import short_name
from tracestudio.cuda.runtime.process import Request
from tracestudio.engine import routines
from tracestudio.errors import Cancelled, Error, KernelError
from tracestudio.plugins.analysis import Analysis, Choice
from tracestudio.progress import Progress
from tracestudio.trace.device import Device
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Copy
from tracestudio.trace.results import Result

_MAX_NOTES, _MAX_LEAKS = 40, 100
_UNRECORDED = Record(chunks=False)


class ProgramSession:
    def __init__(
        self,
        options: ProgramOptions,
        device: Device,
        generators: Choice,
        record: bool | Record,
        keep_going: bool,
        progress: Progress,
        note: Callable[[str], None] | None,
        on_launch: Callable[[Run], None] | None,
    ) -> None:
        self.options, self.device, self.keep_going, self.progress = options, device, keep_going, progress
        self._tell, self._on_launch = note, on_launch
        record = record if isinstance(record, Record) else Record(chunks=bool(record))
        self._record = dataclasses.replace(record, block_step=max(record.block_step, options.sample_blocks))
        self._analysis, self._no_analysis = Analysis(generators), Analysis(())
        self._recorded = Selection(options.kernels, options.launches)
        self._captured = one_launch(options.capture) if options.capture.strip() else None
        if self._captured and options.capture_to:
            check_destination(options.capture_to)
        self.notes: list[str] = []
        self.launch_count = self._kept_count = 0
        self._runs: list[Run] = []
        self._copies: list[Copy] = []
        self._errors: dict[str, Error] = {}
        self._leaks: list[Finding] = []
        self._faults_told: set[tuple[str, int]] = set()

    def note(self, text: str, *, always: bool = False) -> None:
        if text not in self.notes and (always or len(self.notes) <= _MAX_NOTES):
            self.notes.append(text if always or len(self.notes) < _MAX_NOTES else "further notes are left out")
            if self._tell:
                self._tell(self.notes[-1])

    def tick(self) -> None:
        self.progress(f"Running the program: {self.launch_count:,} launches so far", None)

    def failed(self, error: Error) -> None:
        self._errors.setdefault(str(error), error)

    def excused(self, error: Error) -> None:
        if self._errors.pop(str(error), None):
            self.note(f"{error}; the program got cudaErrorAssert", always=True)

    def leaked(self, finding: Finding) -> None:
        self._leaks.append(finding)

    def copied(self, kind: str, destination: int, source: int, size: int, stream: int) -> None:
        copy = Copy(kind, destination, source, size, self._kept_count, stream)
        (self._record.into.add_copy if self._record.into else self._copies.append)(copy)

    def launch(self, request: Request) -> tuple[Run, Error | None]:
        kernel, number = request.kernel, self.launch_count
        symbol = kernel.function.name
        run = Run(kernel.code, *request[1:], kernel.image.memory.regions())
        if self._captured and self._captured.takes(symbol):
            self._captured = None
            self.note(f"captured launch {number} in {capture(kernel, run, self.options.capture_to)}", always=True)
        if not number and routines.needs_compiling():
            self.progress("Compiling the engine for this computer, once", None)
        self.launch_count += 1

        def progress(activity: str, fraction: float | None) -> None:
            about = "" if fraction is None else f" launch {number:,}, {short_name(symbol)}"
            self.progress(activity + about, fraction)

        is_chosen, stop = self._recorded.takes(symbol), None
        record, analysis = (self._record, self._analysis) if is_chosen else (_UNRECORDED, self._no_analysis)
        try:
            execute(kernel, run, record, analysis, self.keep_going, progress)
        except (KernelError, Cancelled) as error:
            stop = error
        except KeyboardInterrupt:
            stop = Cancelled("interrupted", run)
        if is_chosen or run.faults:
            self._keep(run, is_written=is_chosen)
        return run, stop

    def _keep(self, run: Run, is_written: bool) -> None:
        self._kept_count += 1
        if not self._record.into:
            self._runs.append(run)
        elif not is_written:
            self._record.into.add_launch(run)
        for fault in run.faults if run.complete else ():
            if (run.kernel, fault.line) not in self._faults_told:
                self._faults_told.add((run.kernel, fault.line))
                self.note(f"went on after a fault in {short_name(run.kernel)}: {fault}")
        if self._on_launch:
            self._on_launch(run)

    def _results(self) -> dict[str, Result]:
        results = self._analysis.end_trace()
        if self._leaks and any(generator.name == "checks" for generator in self._analysis.generators):
            findings = results.setdefault("checks", Result()).findings
            findings += self._leaks[:_MAX_LEAKS]
            if more := len(self._leaks[_MAX_LEAKS:]):
                findings.append(Finding("leak", f"{more:,} more allocations are never freed", severity="warning"))
        return results

    def finish(self, stop: Error | None, whole: bool) -> tuple[Trace, Error | None]:
        """The trace, and the error to show. Any other errors become notes."""
        launched = ", ".join(dict.fromkeys(map(short_name, self._recorded.seen))) or "none"
        facts = f"it made {self.launch_count:,} launches, counted from 0, of these kernels: {launched}"
        if self._captured and not stop:
            self.failed(Error(f"the program has no launch {self.options.capture} to capture; {facts}"))
        if self.launch_count and not self._kept_count and not stop:
            self.note(f"no launch of the program passed the filters; {facts}", always=True)
        if isinstance(stop, KernelError) and stop.finding.kind in ("out-of-bounds", "misaligned"):
            stop.args = (f"{stop}\nThis stopped the program; --keep-going reports such faults and goes on.",)
        error, *others = [*[stop] * (stop is not None), *self._errors.values()] or [None]
        for other in others:
            self.note(str(other))
        results = self._results()
        if self._record.into:
            self._record.into.results.update(results)
        return Trace(
            self._runs, self._copies, results, complete=whole and all(run.complete for run in self._runs)
        ), error
