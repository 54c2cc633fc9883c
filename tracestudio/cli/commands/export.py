"""Write a trace in another format, or one of its views as a picture."""

import argparse
from pathlib import Path

from tracestudio.api import runs
from tracestudio.cli.assignments import assignment
from tracestudio.cli.terminal import ProgressLine
from tracestudio.errors import Error
from tracestudio.plugins import registry

_PICTURES = ("png", "svg")


def _size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().replace("×", "x").replace(",", "x").partition("x")
    if not (width.strip().isdecimal() and height.strip().isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} must have the form 1600x900")
    return int(width), int(height)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", type=Path, metavar="TRACE", help="a .tstrace file or MacSim's kernel_config.txt")
    parser.add_argument(
        "--to", required=True, type=str.lower, help="macsim, macsim-nvbit, perfetto, csv, png, svg or a plugin's format"
    )
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="PATH", help="a file; for MacSim, a folder")
    parser.add_argument("--launch", type=int, metavar="N", help="only this launch, counted from 0")
    parser.add_argument("--set", type=assignment, action="append", default=[], metavar="OPTION=VALUE")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier MacSim export")
    pictures = parser.add_argument_group("png and svg")
    pictures.add_argument("--view", type=str.lower, choices=("timeline", "divergence", "memory"))
    pictures.add_argument("--size", type=_size, default=(1600, 900), metavar="WIDTHxHEIGHT")
    pictures.add_argument("--dark", action="store_true")


def _picture(trace: runs.Trace, arguments: argparse.Namespace) -> str:
    from tracestudio.gui.views.pictures import export_view

    view, launch = arguments.view or "timeline", arguments.launch or 0
    return export_view(trace, view, arguments.output, arguments.to, launch, arguments.size, arguments.dark)


def run(arguments: argparse.Namespace) -> None:
    kind = registry.choose(dict.fromkeys(_PICTURES, object) | registry.exporters(), arguments.to, "export format")
    if arguments.output.is_file() and arguments.trace.exists() and arguments.output.samefile(arguments.trace):
        raise Error(f"{arguments.output} is the trace itself; choose another name for the export")
    if arguments.view and arguments.to not in _PICTURES:
        raise Error(f"--view is for png and svg, not for {arguments.to}")
    settings = {name.removeprefix(f"{arguments.to}."): value for name, value in arguments.set}
    if arguments.overwrite and hasattr(getattr(kind, "Options", None), "overwrite"):
        settings["overwrite"] = True
    with ProgressLine() as progress:
        trace = runs.open(arguments.trace, progress)
        chosen = trace if arguments.launch is None else trace.only(arguments.launch)
        if arguments.to in _PICTURES:
            progress.say(_picture(trace, arguments))
        else:
            progress.say(chosen.export(arguments.to, arguments.output, progress, **settings))
