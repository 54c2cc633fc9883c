"""List the bundled examples, or copy one for editing."""

import argparse
import shlex
from pathlib import Path

from tracestudio.api.examples import examples, find_example
from tracestudio.cli.terminal import table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="show this example's source and launch file")
    parser.add_argument("--copy", type=Path, metavar="FOLDER", help="copy its files there, or those of all examples")


def run(arguments: argparse.Namespace) -> None:
    chosen = [find_example(arguments.name)] if arguments.name else examples()
    if arguments.copy:
        copies = [example.copy_to(arguments.copy) for example in chosen]
        print(f"Copied. To run it: tracestudio run {shlex.quote(str(copies[0]))}")
    elif arguments.name:
        for path in (chosen[0].read().source, chosen[0].path):
            print(f"==> {path} <==\n{path.read_text('utf-8')}")
    else:
        print(table([[example.name, example.teaches] for example in chosen]))
