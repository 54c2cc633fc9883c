"""Tell what kind of file a path is, and read it. This runs in the background."""

from pathlib import Path
from typing import Any

from tracestudio.api import examples, runs
from tracestudio.api.programs import is_program
from tracestudio.api.settings import default_generators
from tracestudio.errors import Error
from tracestudio.gui.survey import first_launch
from tracestudio.io.launch_file import LaunchFile, Program, read_launch_file
from tracestudio.progress import Progress

_COMPETING_LAUNCHES = 200
_TRACE_SUFFIXES = (".tstrace", ".txt")  # MacSim's kernel_config.txt


def _usual_generators() -> dict[str, dict[str, Any]]:
    """The overview shows occupancy too."""
    return default_generators() | {"occupancy": {}}


def resolve(path: Path) -> Path:
    """An example's name stands for its launch file."""
    if not path.exists() and str(path) in examples.NAMES:
        return examples.find_example(str(path)).path
    if not path.expanduser().exists():
        raise Error(f"there is no file {path}")
    return path.expanduser().absolute()


def busiest_launch(trace: runs.Trace) -> int:
    """Where a user wants to start. Each launch of a file takes time to read, so only the first ones compete."""
    sizes = [launch.warp_instructions for launch in trace.launches[:_COMPETING_LAUNCHES]]
    return sizes.index(max(sizes)) if sizes else 0


def read(path: Path, progress: Progress) -> runs.Trace | LaunchFile:
    if path.is_dir() or path.suffix.lower() in _TRACE_SUFFIXES:
        trace = runs.open(path, progress)
        if trace.launches:
            _ = trace.launches[busiest_launch(trace)].results  # read here, and not on the window's thread
        return trace
    if path.suffix.lower() == ".toml":
        job = read_launch_file(path)
        # Without any generator the overview and the heat columns would be empty.
        if not job.generators or path.is_relative_to(examples.FOLDER):
            job.generators = _usual_generators() | job.generators
        if path.is_relative_to(examples.FOLDER):  # which are small enough for the timeline to get its cycles
            job.generators.setdefault("timing", {})
        return job
    job = LaunchFile(path, generators=_usual_generators())
    if is_program(path):
        job.program, job.launches = Program(), []
    else:  # it starts as small as an example
        job.launches, job.generators["timing"] = [first_launch()], {}
    return job
