"""The `tracestudio` command."""

import argparse
import contextlib
import difflib
import importlib
import io
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import tracestudio
from tracestudio.cli import commands
from tracestudio.cli.terminal import printable

_WITH_TARGETS = ("run", "debug", "sweep")
_INTERACTIVE = ("studio", "debug")  # which Ctrl-C does not end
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


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    if words[0] not in _WITH_TARGETS:
        return parser.parse_args(words)
    from tracestudio.cli.program_options import gather_nvcc_options

    arguments, others = parser.parse_known_args(gather_nvcc_options(words))
    if unknown := [word for word in others if word.startswith("-")]:
        parser.error(f"{words[0]} has no option {unknown[0]}; a program's own arguments come after --")
    arguments.target += others  # files that follow options
    return arguments


@contextlib.contextmanager
def _ending_tidily() -> Iterator[None]:
    """`timeout`, a batch system and a closed terminal stop a command as Ctrl-C does."""
    ours = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    on_main_thread = threading.current_thread() is threading.main_thread()
    ours = [number for number in ours if on_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in ours:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)


def _dispatch(words: list[str]) -> int:
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    if not words or (words[0] not in names and not words[0].startswith("-")):
        if words and not Path(words[0]).exists() and (near := difflib.get_close_matches(words[0], names, 1, 0.65)):
            raise tracestudio.Error(f"there is no command or file {words[0]!r}; did you mean {near[0]}?")
        words.insert(0, "studio")
    own = words[: words.index("--")] if "--" in words and words[0] != "nvcc" else words
    arguments = _parse(_parser(words[:1] if words[0] in names else names), own)
    arguments.program_arguments = words[len(own) + 1 :]
    with contextlib.nullcontext() if words[0] in _INTERACTIVE else _ending_tidily():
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
