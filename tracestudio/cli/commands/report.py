"""Show a trace's metrics, tables and findings."""

import argparse
import dataclasses
import json
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

from tracestudio.api import runs
from tracestudio.cli import rendering
from tracestudio.cli.assignments import assignment
from tracestudio.cli.terminal import ProgressLine
from tracestudio.cuda.demangle import short_name
from tracestudio.errors import Error
from tracestudio.io.documents import fields_of
from tracestudio.trace.results import Result

FORMAT = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", type=Path, metavar="TRACE", help="a .tstrace file or MacSim's kernel_config.txt")
    parser.add_argument("--json", action="store_true", help="print everything as JSON")
    parser.add_argument("--launch", type=int, metavar="N", help="only this launch, counted from 0")
    parser.add_argument("--output", action="store_true", help="print only what the kernels printed")
    parser.add_argument("-g", "--generator", action="append", default=[], help="also run this generator on the trace")
    parser.add_argument("--set", type=assignment, action="append", default=[], metavar="GENERATOR.OPTION=VALUE")


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist()) if value.dtype.kind not in "biuU" else value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Result):
        return _plain({name: each for name, each in fields_of(value).items() if name != "arrays"})
    if dataclasses.is_dataclass(value) or isinstance(value, dict):
        return {key: _plain(each) for key, each in (value if isinstance(value, dict) else fields_of(value)).items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def _as_json(trace: runs.Trace) -> dict[str, Any]:
    shown = "kernel", "grid", "block", "shared_bytes", "complete", "block_step", "metrics", "findings", "stdout"
    launches = [
        {"name": short_name(launch.kernel), "device": launch.device.name}
        | {key: getattr(launch, key) for key in (*shown, "results")}
        for launch in trace.launches
    ]
    overall = {"copies": [copy._asdict() for copy in trace.copies], "results": trace.results}
    return _plain({"format": FORMAT, "complete": trace.complete, "lacks": trace.lacks, "launches": launches} | overall)


def _generators(arguments: argparse.Namespace) -> dict[str, dict[str, str]]:
    chosen: dict[str, dict[str, str]] = {name.strip(): {} for each in arguments.generator for name in each.split(",")}
    for name, value in arguments.set:
        generator, dot, option = name.partition(".")
        if not dot:
            raise Error(f"--set takes GENERATOR.OPTION=VALUE, not {name}={value}")
        chosen.setdefault(generator, {})[option] = value
    return chosen


def run(arguments: argparse.Namespace) -> None:
    with ProgressLine() as progress:
        trace = runs.open(arguments.trace, progress)
        if arguments.launch is not None:
            trace = trace.only(arguments.launch)
        if generators := _generators(arguments):
            trace.analyse(generators, progress)
    if arguments.output:
        sys.stdout.writelines(launch.stdout for launch in trace.launches)
    elif arguments.json:
        print(json.dumps(_as_json(trace), default=str))
    else:
        print(rendering.render_trace(trace, full=True))
