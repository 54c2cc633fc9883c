"""The `tracestudio` command."""

from __future__ import annotations

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

import tracestudio
from tracestudio.cli import commands

_INTERRUPTED = 130


def _parser(chosen: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tracestudio", description=tracestudio.__doc__)
    parser.add_argument("--version", action="version", version=tracestudio.__version__)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in chosen:
        command = importlib.import_module(f"{commands.__name__}.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command.run)
        command.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    if not words or (words[0] not in names and not words[0].startswith("-")):
        words.insert(0, "studio")
    own = words[: words.index("--")] if "--" in words else words
    arguments = _parser(words[:1] if words[0] in names else names).parse_args(own)
    arguments.program_arguments = words[len(own) + 1 :]
    try:
        return arguments.command(arguments) or 0
    except (tracestudio.Error, OSError) as error:
        print(f"tracestudio: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tracestudio: interrupted", file=sys.stderr)
        return _INTERRUPTED
