"""Run a launch file: its kernels or its whole program."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from tracestudio import options
from tracestudio.api import launching, runs
from tracestudio.api.devices import find_device
from tracestudio.api.job_memory import JobMemory
from tracestudio.api.loading import load
from tracestudio.api.module import Module, announce_first_start
from tracestudio.api.runs import Run, Trace
from tracestudio.api.settings import usable_generators
from tracestudio.engine.kernel import Kernel
from tracestudio.errors import Cancelled, Error, KernelError, LaunchError
from tracestudio.io.launch_file import KernelLaunch, LaunchFile, Program, within
from tracestudio.io.launch_values import Pointer
from tracestudio.io.trace_writer import TraceWriter
from tracestudio.plugins.analysis import Analysis
from tracestudio.progress import Progress, silent
from tracestudio.trace.findings import Finding

Text = Callable[[str], None]


@dataclass
class Outcome:
    trace: Trace  # as far as the job got
    buffers: dict[str, NDArray[Any]] = field(default_factory=dict)  # by the name of the buffer or of its parameter
    variables: dict[str, NDArray[Any]] = field(default_factory=dict)  # __device__ and __constant__
    error: Error | None = None  # what stopped it: a `KernelError`, `Cancelled`, or a refusal part-way
    status: int = 0  # a program's exit status; not 0 after an error
    notes: list[str] = field(default_factory=list)

    @property
    def fault(self) -> Finding | None:
        return self.error.finding if isinstance(self.error, KernelError) else None

    @property
    def cancelled(self) -> bool:
        return isinstance(self.error, Cancelled)

    @property
    def stdout(self) -> str:
        return "".join(launch.stdout for launch in self.trace.launches)


def load_source(launch_file: LaunchFile, progress: Progress = silent) -> Module:
    """The launch file's module, compiled as it says."""
    device = find_device(launch_file.device, launch_file.device_fields)
    flags, text = launch_file.compiler.flags, launch_file.source_text
    return load(launch_file.source, options=flags, device=device, text=text, progress=progress)


class Job:
    """A launch file's kernels with fresh memory, all checked and ready. It runs once."""

    def __init__(self, launch_file: LaunchFile, progress: Progress = silent) -> None:
        self.launch_file = launch_file
        self.device = find_device(launch_file.device, launch_file.device_fields)
        self.module = load_source(launch_file, progress)
        signatures = [self.module.signature(launch.kernel) for launch in launch_file.launches]
        elements = {
            value.buffer: parameter.element
            for launch, signature in zip(launch_file.launches, signatures, strict=True)
            for value, parameter in zip(launch.arguments, signature.parameters, strict=False)
            if isinstance(value, Pointer) and parameter.element
        }
        progress("Filling the buffers", None)
        self.memory = memory = JobMemory(self.module, self.device.memory_bytes)
        for name, buffer in sorted(launch_file.buffers.items(), key=lambda item: item[1].address is None):
            with within(f"buffer {name}"):
                memory.add_buffer(name, buffer, elements.get(name, ""))
        for name, value in launch_file.variables.items():
            with within(f"variable {name}"):
                memory.set_variable(name, value)
        self._launches: list[tuple[KernelLaunch, list[Any]]] = [
            (launch, memory.arguments(signature, launch.arguments))
            for launch, signature in zip(launch_file.launches, signatures, strict=True)
        ]
        announce_first_start(progress)
        for index in range(len(self._launches)):
            self.prepare(index)

    def prepare(self, index: int = 0) -> tuple[Kernel, Run]:
        """One of the file's launches, not yet run. It sees memory as the launches that have run left it."""
        launch, arguments = self._launches[index]
        return self.module.prepare(
            launch.kernel, launch.grid, launch.block, arguments, launch.shared_bytes, self.device, launch.cluster
        )

    def run(self, progress: Progress = silent, output: Text | None = None, into: TraceWriter | None = None) -> Outcome:
        """A fault or a cancel ends the job, and is the outcome's `error`. The launches go `into` a file as they run."""
        started: list[Run] = []
        settings, error = self.launch_file, None
        analysis, total = Analysis(settings.generators), sum(launch.repeat for launch in settings.launches)

        record = launching.Record(into, settings.record)

        def overall(activity: str, fraction: float | None) -> None:
            place = f" launch {len(started)} of {total}" if total > 1 else ""
            progress(activity + place, None if fraction is None else (len(started) - 1 + fraction) / total)

        try:
            for index in (index for index, launch in enumerate(settings.launches) for _ in range(launch.repeat)):
                progress("Running", len(started) / total)
                kernel, run = self.prepare(index)
                started.append(run)
                try:
                    launching.execute(kernel, run, record, analysis, settings.keep_going, overall)
                finally:
                    if output and run.printed:
                        output(run.stdout)
        except (KernelError, Cancelled, LaunchError) as stopped:
            error = stopped
        trace = Trace(started, results=analysis.end_trace(), complete=error is None)
        return Outcome(trace, self.memory.buffers, self.module.typed_globals(), error, int(error is not None))


def run_job(
    launch_file: LaunchFile,
    progress: Progress = silent,
    output: Text | None = None,
    note: Text | None = None,
    into: TraceWriter | None = None,
) -> Outcome:
    """What goes wrong before anything runs is raised; what stops the run is the outcome's `error`.

    `output` gets what the kernels or the program print; without it a program prints to this process's streams.
    `into` gets the launches as they run, and is closed afterwards.
    """
    generators, notes = usable_generators(launch_file)
    launch_file = replace(launch_file, generators=generators)
    if note and notes:
        note("\n".join(notes))
    if launch_file.program:
        outcome = _run_program(launch_file, launch_file.program, progress, output, note, into)
    else:
        outcome = Job(launch_file, progress).run(progress, output, into)
    if into and outcome.status and not into.launch_count:  # such as a program that lacks its arguments
        into.discard()
    elif into:
        into.results.update(outcome.trace.results)
        into.close(outcome.trace.complete, interrupted=outcome.cancelled)
        if launch_file.program:  # whose launches are in the file alone
            outcome.trace = runs.open(into.path)
    outcome.notes[:0] = notes
    return outcome


def _run_program(
    launch_file: LaunchFile,
    program: Program,
    progress: Progress,
    output: Text | None,
    note: Text | None,
    into: TraceWriter | None,
) -> Outcome:
    from tracestudio.api import programs

    if launch_file.source_text is not None:
        raise Error(f"save {launch_file.source.name} first: a whole program is built from its files")
    files, flags = [launch_file.source, *program.sources], launch_file.compiler.flags
    ended = programs.run_program(
        programs.Program(files, program.arguments, flags, program.folder, program.environment),
        options.build(programs.ProgramOptions, program.options, "[program.options]"),
        device=find_device(launch_file.device, launch_file.device_fields),
        generators=launch_file.generators,
        record=launching.Record(into, launch_file.record),
        keep_going=launch_file.keep_going,
        progress=progress,
        output=output,
        note=note,
    )
    return Outcome(ended.trace, error=ended.error, status=ended.status, notes=ended.notes)
