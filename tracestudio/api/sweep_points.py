"""One point of a sweep: what identifies it, and running it, perhaps in another process."""

import contextlib
import dataclasses
import functools
import hashlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tracestudio
from tracestudio.api.devices import find_device
from tracestudio.api.jobs import run_job
from tracestudio.api.settings import usable_generators
from tracestudio.cuda.demangle import short_name
from tracestudio.cuda.includes import reachable_headers
from tracestudio.errors import Cancelled, Error
from tracestudio.io.launch_file import DEFAULT_DEVICE, LaunchFile
from tracestudio.io.replacing import cannot_write
from tracestudio.io.text import read_text
from tracestudio.io.trace_writer import TraceWriter
from tracestudio.plugins import registry
from tracestudio.progress import Progress
from tracestudio.trace.launch import Launch

Row = dict[str, Any]
OK = "ok"
_SOURCE_SUFFIXES = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx")


@dataclass(frozen=True)
class Point:
    values: Row  # of what the sweep varies
    launch_file: LaunchFile
    name: str  # of its files. It changes with whatever could change the result, so that no stale one is resumed


def make_point(values: Row, launch_file: LaunchFile) -> Point:
    """Check it, and make it mean the same in any folder and to a user with other saved devices."""
    device = find_device(launch_file.device, launch_file.device_fields)
    launch_file.device, launch_file.device_fields = DEFAULT_DEVICE, dataclasses.asdict(device)
    launch_file.source = launch_file.source.absolute()
    launch_file.compiler.options = [
        f"-I{Path(word[2:]).absolute()}" if re.match("-I.", word) else word for word in launch_file.compiler.options
    ]
    if program := launch_file.program:
        program.folder = (program.folder or Path()).absolute()
    plugins = [_code_of(registry.generators()[name]) for name in usable_generators(launch_file)[0]]
    identity = repr((tracestudio.__version__, values, launch_file, list(_inputs(launch_file)), plugins))
    label = re.sub(r"[^\w=.,-]+", "_", ",".join(f"{key}={value}" for key, value in values.items()), flags=re.ASCII)
    return Point(values, launch_file, f"{label[:120]}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}")


@functools.cache
def _code_of(generator: type) -> str:
    """A digest of a plugin's Python files."""
    module = sys.modules[generator.__module__.partition(".")[0]]
    if module is tracestudio:
        return ""
    files = [file for folder in getattr(module, "__path__", ()) for file in sorted(Path(folder).rglob("*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files or [Path(str(module.__file__))])).hexdigest()


def named_files(point: Point) -> dict[str, list[int]]:
    """The size and time of each file that a program's arguments name, also after an `=`."""
    stamps = {}
    if program := point.launch_file.program:
        for word in {part for each in program.arguments for part in (each, each.partition("=")[2])}:
            with contextlib.suppress(OSError, ValueError):
                if (path := Path(program.folder or "", word)).is_file():
                    stamps[str(path)] = [path.stat().st_size, path.stat().st_mtime_ns]
    return stamps


def _inputs(launch_file: LaunchFile) -> Iterator[Any]:
    """Something that changes with each file that the point is known to read."""
    folders = [Path(word[2:]) for word in launch_file.compiler.flags if word.startswith("-I")]
    for path in _paths(dataclasses.astuple(launch_file)):
        with contextlib.suppress(OSError, ValueError):
            if path.suffix.lower() in _SOURCE_SUFFIXES and path.is_file():
                yield (text := read_text(path)), reachable_headers(text, [path.parent, *folders])
            elif path.is_file():
                yield path.stat().st_size, path.stat().st_mtime_ns


def _paths(content: Any) -> Iterator[Path]:
    if isinstance(content, Path):
        yield content
    elif isinstance(content, tuple | list | dict):
        for each in content.values() if isinstance(content, dict) else content:
            yield from _paths(each)


def run_point(point: Point, folder: Path, progress: Progress) -> list[Row]:
    """A row for each launch, or one that says why there is none. Only a cancel is raised."""
    trace, printed = folder / f"{point.name}.tstrace", folder / f"{point.name}.txt"
    for leftover in (trace, printed):
        leftover.unlink(missing_ok=True)

    def keep(text: str) -> None:
        try:
            with printed.open("a", encoding="utf-8", errors="replace") as file:
                file.write(text)
        except OSError as problem:
            raise cannot_write(printed, problem) from None

    try:
        with TraceWriter(trace) if point.launch_file.record else contextlib.nullcontext() as writer:
            outcome = run_job(point.launch_file, progress, keep, into=writer)
    except Error as error:
        if type(error) is Cancelled:
            raise
        return [{"status": str(error)}]
    if type(outcome.error) is Cancelled:
        trace.unlink(missing_ok=True)
        raise Cancelled  # without the run, which a worker could not send back
    launches = outcome.trace.launches
    failures = (result.error for launch in launches for result in launch.results.values() if result.error)
    status = outcome.error or (f"exit status {outcome.status}" if outcome.status else next(failures, OK))
    common = {"status": str(status), "trace": trace.name if trace.exists() else ""}
    return [common | _row(number, launch) for number, launch in enumerate(launches)] or [common]


def _row(number: int, launch: Launch) -> Row:
    estimates = {key for result in launch.results.values() for key, each in result.metrics.items() if each.estimate}
    return {
        "launch": number,
        "kernel": short_name(launch.kernel),
        "grid": "x".join(map(str, launch.grid)),
        "block": "x".join(map(str, launch.block)),
        "errors": sum(finding.severity == "error" for finding in launch.findings),
        **{key: value.item() if hasattr(value, "item") else value for key, value in launch.metrics.items()},
        "estimates": " ".join(sorted(estimates)),
    }
