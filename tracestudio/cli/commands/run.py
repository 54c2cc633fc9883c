"""Run a kernel, a launch file, an example or a whole program."""

import argparse
import contextlib
import re
import sys
from pathlib import Path

import numpy as np

from tracestudio.api.jobs import Outcome, run_job
from tracestudio.cli import rendering, targets
from tracestudio.cli.terminal import ProgressLine
from tracestudio.errors import Error
from tracestudio.io.launch_file import LaunchFile, write_launch_file
from tracestudio.io.macsim.destination import check_free, check_room
from tracestudio.io.ocelot_config import OcelotConfig, read_ocelot_config
from tracestudio.io.replacing import replacing
from tracestudio.io.trace_writer import TraceWriter
from tracestudio.plugins import registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TARGET [options] [-- PROGRAM ARGUMENTS]"
    targets.add_arguments(parser)
    output = parser.add_argument_group("output")
    output.add_argument("-o", "--output", type=Path, metavar="OUT.tstrace", help="save the trace")
    output.add_argument("--macsim", type=Path, metavar="DIR", help="export a MacSim trace")
    output.add_argument("--config", type=Path, metavar="configure.ocelot", help="take generators and more from it")
    output.add_argument("--overwrite", action="store_true", help="let --macsim replace an earlier export")
    output.add_argument("--save-buffers", type=Path, metavar="DIR", help="write each buffer and variable as .npy")
    output.add_argument("--save-launch", type=Path, metavar="FILE.toml", help="write all this as a launch file")
    output.add_argument("-q", "--quiet", action="store_true", help="no progress and no summary")


def run(arguments: argparse.Namespace) -> int:
    chosen = targets.launch_file(arguments)
    config = read_ocelot_config(arguments.config) if arguments.config else OcelotConfig()
    config.apply(chosen)
    arguments.macsim = arguments.macsim or config.macsim_folder
    if config.macsim and not arguments.macsim:
        raise Error(f"{arguments.config} turns x86Trace on; say where the trace goes, with TRACE_PATH or --macsim")
    _check_outputs(chosen, arguments)
    if arguments.save_launch:
        write_launch_file(chosen, arguments.save_launch)
    if chosen.record and not (arguments.macsim or arguments.config) and (arguments.output or not arguments.quiet):
        targets.add_default_generators(chosen, arguments)
    chosen.record &= bool(arguments.output or arguments.macsim)  # else nobody would read the events
    # A program writes to the terminal whenever it likes, so no line can be redrawn.
    with ProgressLine(arguments.quiet, in_place=not chosen.program) as progress:
        broken = [each.name for each in registry.plugins() if each.error and each.name not in chosen.generators]
        for note in [*config.notes, *map(registry.why_absent, broken)]:
            progress.say(f"tracestudio: {note}")
        outcome = _run(chosen, arguments.output, progress)
        if arguments.save_buffers:
            _save_buffers(outcome, arguments.save_buffers)
        _report(outcome, arguments.quiet, progress)
        if arguments.macsim:
            _export(outcome, arguments, config, progress)
    return outcome.status


def _check_outputs(chosen: LaunchFile, arguments: argparse.Namespace) -> None:
    if arguments.macsim and not chosen.record:
        raise Error("--macsim needs the events, which this run is told not to record")
    if arguments.macsim:
        check_room(arguments.macsim, 0, 0)
    if arguments.macsim and not arguments.overwrite:
        check_free(arguments.macsim)
    if arguments.save_buffers and chosen.program:
        raise Error("--save-buffers is for kernels; --capture saves the memory of a program's launch")
    for path, suffix in (arguments.output, ".tstrace"), (arguments.save_launch, ".toml"):
        if path and path.exists() and path.suffix.lower() != suffix:  # such as nvcc's habit, `-o app`
            raise Error(f"{path} exists and is no {suffix} file, so it is not replaced")


def _run(chosen: LaunchFile, path: Path | None, progress: ProgressLine) -> Outcome:
    def write(text: str) -> None:
        progress.clear()
        sys.stdout.write(text)
        sys.stdout.flush()

    def note(text: str) -> None:
        progress.say(f"tracestudio: {text}")

    writer = TraceWriter(path) if path else None
    try:
        with writer or contextlib.nullcontext():
            return run_job(chosen, progress, None if chosen.program else write, note, writer)
    finally:
        if writer and writer.path.exists():
            progress.say(f"The trace is in {writer.path}")


def _report(outcome: Outcome, quiet: bool, progress: ProgressLine) -> None:
    if not quiet and outcome.trace.launches:
        progress.say(rendering.render_trace(outcome.trace))
    elif not outcome.error:
        faults = [finding for launch in outcome.trace.launches for finding in launch.faults]
        failures = {each.error for launch in outcome.trace.launches for each in launch.results.values() if each.error}
        for problem in [*faults[:1], *sorted(failures)]:
            progress.say(f"tracestudio: {problem}")
    if outcome.error:
        progress.say(f"tracestudio: {outcome.error}")


def _export(outcome: Outcome, arguments: argparse.Namespace, config: OcelotConfig, progress: ProgressLine) -> None:
    folder, trace = arguments.macsim, outcome.trace
    if not outcome.error:
        progress.say(trace.export("macsim", folder, progress, overwrite=arguments.overwrite, **config.macsim_settings))
        return
    progress.say(f"tracestudio: the run did not end, so there is no MacSim trace in {folder}")
    if trace.launches and not arguments.output:
        with TraceWriter(folder / "stopped.tstrace") as writer:
            for launch in trace.launches:
                writer.add_launch(launch)
            writer.close(interrupted=True)  # which replaces no earlier file
        progress.say(f"The trace so far is in {writer.path}")
    if trace.launches:
        progress.say("`tracestudio export TRACE --to macsim -o DIR` exports it as far as it got.")


def _save_buffers(outcome: Outcome, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    taken: set[str] = set()
    for name, array in [*outcome.buffers.items(), *outcome.variables.items()]:
        stem = re.sub(r"\W+", "_", name).strip("_")[:100]
        while not stem or stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        with replacing(folder / f"{stem}.npy") as file:
            np.save(file, array)
