"""The `tracestudio` command."""

from __future__ import annotations

import argparse
import difflib
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

import tracestudio
from tracestudio.cli import commands
from tracestudio.cli.terminal import printable

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


def _parser(chosen: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tracestudio",
        description=tracestudio.__doc__,
        epilog="Without a command, `tracestudio [FILE]` opens the studio. Try: tracestudio run transpose",
    )
    parser.add_argument("--version", action="version", version=tracestudio.__version__)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in chosen:
        command = importlib.import_module(f"{commands.__name__}.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command.run)
        command.add_arguments(subparser)
    return parser


def _dispatch(words: list[str]) -> int:
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    if not words or (words[0] not in names and not words[0].startswith("-")):
        if words and not Path(words[0]).exists() and (near := difflib.get_close_matches(words[0], names, 1, 0.65)):
            raise tracestudio.Error(f"there is no command or file {words[0]!r}; did you mean {near[0]}?")
        words.insert(0, "studio")
    own = words[: words.index("--")] if "--" in words and words[0] != "nvcc" else words
    arguments = _parser(words[:1] if words[0] in names else names).parse_args(own)
    arguments.program_arguments = words[len(own) + 1 :]
    status = arguments.command(arguments) or 0
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (tracestudio.Error, OSError, MemoryError) as error:
        print(f"tracestudio: {printable(str(error)) or 'this computer is out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tracestudio: interrupted", file=sys.stderr)
        return _INTERRUPTED
