"""Run a launch file or a program over a grid of devices, sizes and options, into one CSV file."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tracestudio.api.sweeps import MAX_POINTS, sweep
from tracestudio.cli import targets
from tracestudio.cli.assignments import assignment
from tracestudio.cli.terminal import ProgressLine
from tracestudio.errors import Error
from tracestudio.io.launch_file import LaunchFile
from tracestudio.io.launch_parameters import parameter_value
from tracestudio.io.launch_values import split_outside_brackets

_FAILURES_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TARGET --vary NAME=A,B,... -o DIR [options] [-- PROGRAM ARGUMENTS]"
    own = parser.add_argument_group("the sweep")
    own.add_argument(
        "--vary",
        type=assignment,
        action="append",
        required=True,
        metavar="NAME=A,B,...",
        help="a parameter, device, device.FIELD, GENERATOR.OPTION, define.MACRO, kernel, grid, block or shared_bytes; "
        "1..4, 0..96+32 and 64..1024*2 are ranges",
    )
    own.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="run again to resume")
    own.add_argument("-j", "--jobs", type=int, help="local processes (default: one for each core)")
    own.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, which must see the same files")
    targets.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    def make(parameters: dict[str, Any]) -> LaunchFile:
        chosen = targets.launch_file(arguments, parameters)
        targets.add_default_generators(chosen, arguments)
        return chosen

    vary: dict[str, list[Any]] = {}
    for name, text in arguments.vary:
        vary.setdefault(name, []).extend(value for part in split_outside_brackets(text) for value in _values(part))
    with ProgressLine() as progress:
        done = sweep(
            make, vary, arguments.output, jobs=arguments.jobs, scheduler=arguments.scheduler, progress=progress
        )
        for values, status in done.failures[:_FAILURES_SHOWN]:
            progress.say(f"tracestudio: {', '.join(f'{name}={value}' for name, value in values.items())}: {status}")
        progress.say(f"{done.points} points, {done.resumed} resumed, {len(done.failures)} failed: {done.table}")
    return int(bool(done.failures))


def _values(text: str) -> Sequence[Any]:
    if not (span := re.fullmatch(r"(-?\d{1,19})\s*\.\.\s*(-?\d{1,19})\s*(?:([+*])\s*(\d{1,19}))?", text)):
        return [parameter_value(text)] if text else []
    first, last, step, multiplies = int(span[1]), int(span[2]), int(span[4] or 1), span[3] == "*"
    if first > last or step <= multiplies or (multiplies and first < 1):
        raise Error(f"the range {text} never reaches its end")
    if multiplies:
        return [value for power in range(64) if (value := first * step**power) <= last]
    return range(first, last + 1, step)[: MAX_POINTS + 1]
