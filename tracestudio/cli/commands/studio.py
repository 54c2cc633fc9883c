"""Open the window."""

import argparse
from pathlib import Path

from tracestudio.errors import Error
from tracestudio.gui import display


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, help="a .cu or .ptx file, a program, a launch file, a trace or an example's name"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        from tracestudio.gui.application import run_studio
    except ImportError as error:
        raise Error(display.diagnose(str(error))) from None
    return run_studio(arguments.file)
