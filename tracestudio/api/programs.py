"""Run a whole CUDA program against the stand-in runtime."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tracestudio.api.program_filters import ProgramOptions
from tracestudio.cuda import executables
from tracestudio.cuda.building import LINKED_SUFFIXES, SOURCE_SUFFIXES, build
from tracestudio.errors import Cancelled, Error
from tracestudio.io.text import read_text
from tracestudio.progress import Progress, silent

if TYPE_CHECKING:
    from tracestudio.api.launching import Record
    from tracestudio.api.runs import Run, Trace
    from tracestudio.plugins.analysis import Choice
    from tracestudio.trace.device import Device

__all__ = ["Outcome", "Program", "ProgramOptions", "is_program", "run_program"]
Text = Callable[[str], None]
_INTERRUPTED, _SIGNALLED = 130, 128  # exit statuses, as a shell gives them


@dataclass(frozen=True)
class Program:
    files: Sequence[Path]  # sources and objects, or one executable or script
    arguments: Sequence[str] = ()
    compiler_options: Sequence[str] = ()
    folder: Path | None = None  # None: the current one
    environment: Mapping[str, str] = field(default_factory=dict)  # added to this process's


@dataclass
class Outcome:
    trace: Trace  # as far as the program got; without launches if they went to a `TraceWriter`
    status: int  # the program's exit status, and never 0 with an `error` or after a cancel
    error: Error | None  # a `KernelError`, a `Cancelled` or a refusal
    notes: list[str]
    launch_count: int  # recorded or not

    @property
    def cancelled(self) -> bool:
        return isinstance(self.error, Cancelled)


def is_program(path: Path) -> bool:
    """Whether a file is an executable, a script, or a source file with a main."""
    if not path.is_file():
        return False
    return (
        executables.has_main(read_text(path))
        if path.suffix.lower() in SOURCE_SUFFIXES
        else executables.is_runnable(path)
    )


def _executable(program: Program, device: Device, progress: Progress, note: Text) -> Path:
    if program.folder and not program.folder.is_dir():
        raise Error(f"the working folder {program.folder} does not exist")
    if not program.files:
        raise Error("a program needs a source file or an executable")
    if missing := [file for file in program.files if not file.is_file()]:
        raise Error(f"there is no file {missing[0]}; a program's own arguments come after --")
    others = [file for file in program.files if file.suffix.lower() not in SOURCE_SUFFIXES + LINKED_SUFFIXES]
    if not others:
        architecture = 10 * device.compute_major + device.compute_minor
        return build(program.files, program.compiler_options, architecture, progress, note)
    if len(program.files) > 1 or not executables.is_runnable(others[0]):
        raise Error(
            f"{others[0]} is not a file to build a program from ({', '.join(SOURCE_SUFFIXES + LINKED_SUFFIXES)}); "
            "an executable or script is given alone, with its arguments after --"
        )
    executables.check(others[0])
    if not os.access(others[0], os.X_OK):
        raise Error(f"{others[0]} is not marked as executable; run chmod +x on it")
    return others[0].absolute()


def run_program(
    program: Program,
    options: ProgramOptions = ProgramOptions(),  # noqa: B008 - it is frozen
    *,
    device: str | Device = "h100",
    generators: Choice = (),
    record: bool | Record = True,
    keep_going: bool = False,
    progress: Progress = silent,
    output: Text | None = None,
    note: Text | None = None,
    on_launch: Callable[[Run], None] | None = None,
) -> Outcome:
    """What goes wrong before the program starts is raised; what stops it later is the outcome's `error`.

    `output` gets the program's standard output and error, from another thread; without it the program has this
    process's streams. `on_launch` gets each launch that is in the trace, when it has ended.
    """
    executables.require_support()
    from tracestudio.api.devices import find_device
    from tracestudio.api.program_session import ProgramSession
    from tracestudio.cuda.runtime.server import Server

    session = ProgramSession(options, find_device(device), generators, record, keep_going, progress, note, on_launch)
    executable = _executable(program, session.device, progress, session.note)
    server, status = Server(session, output), 0
    stop: Error | None = None
    try:
        status = server.run([str(executable), *program.arguments], program.folder, program.environment)
    except KeyboardInterrupt:
        stop = Cancelled("interrupted")
    except Error as error:
        if not server.was_called and not isinstance(error, Cancelled):
            raise
        stop = error
    if status < 0:
        name = signal.strsignal(-status) or f"signal {-status}"
        session.failed(Error(f"the program's host code ended with a signal: {name}"))
        status = _SIGNALLED - status
    if not stop and not session.launch_count:
        hint = (
            ""
            if server.was_called or status >= _SIGNALLED
            else f", and never called the CUDA runtime; if that is static, {executables.REBUILD}"
        )
        session.note(f"the program launched no kernel{hint}")
    trace, error_shown = session.finish(stop, whole=not stop and status < _SIGNALLED)
    status = _INTERRUPTED if isinstance(stop, Cancelled) else status or int(error_shown is not None)
    return Outcome(trace, status, error_shown, session.notes, session.launch_count)
