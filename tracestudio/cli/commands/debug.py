"""Debug kernels at a prompt that follows cuda-gdb, forwards and backwards."""

import argparse
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tracestudio.cli import targets

if TYPE_CHECKING:
    from tracestudio.debugger.console import Console

PROMPT = "(tracestudio) "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    targets.add_arguments(parser)
    group = parser.add_argument_group("commands")
    group.add_argument(
        "-ex", "--ex", dest="commands", action="append", default=[], metavar="COMMAND", help="carry out a command first"
    )
    group.add_argument(
        "-x", dest="commands", action="append", type="source {}".format, metavar="FILE", help="or a file of commands"
    )
    group.add_argument("--batch", "-batch", action="store_true", help="then leave; with status 1 if a command failed")
    group.add_argument("--optimized", action="store_true", help="compile a .cu file as `run` does, without -G")


def _typed_lines(console: Console) -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import Completer, Completion
    from prompt_toolkit.history import FileHistory

    from tracestudio.paths import data_folder

    class Words(Completer):
        def get_completions(self, document: Any, complete_event: Any) -> Iterator[Completion]:
            partial, words = console.completions(document.text_before_cursor)
            return (Completion(word, -len(partial)) for word in words)

    data_folder().mkdir(parents=True, exist_ok=True)
    history = FileHistory(str(data_folder() / "debugger_history"))
    prompt = PromptSession[str](PROMPT, history=history, completer=Words(), complete_while_typing=False)
    console.say("Type `help` for the commands; `break`, `run`, `next` and `print` work as in cuda-gdb.")
    while True:
        try:
            yield prompt.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _piped_lines() -> Iterator[str]:
    """As in gdb's scripts, an empty line does nothing."""
    for line in sys.stdin:
        if line := line.lstrip("\ufeff").strip():
            yield line


def _write(text: str) -> None:
    print(text, end="", flush=True)


def run(arguments: argparse.Namespace) -> int:
    from tracestudio.debugger.console import Console
    from tracestudio.debugger.session import Session

    session = Session(targets.launch_file(arguments), _write, debug_build=not arguments.optimized)
    console = Console(session, _write, lambda text: print(text, end="", file=sys.stderr, flush=True))
    _ = session.kernels  # a source that does not compile is refused now

    def carry_out(line: str) -> bool:
        before = signal.signal(signal.SIGINT, lambda *_: session.interrupt())
        try:
            return console.execute(line)
        finally:
            signal.signal(signal.SIGINT, before)

    try:
        failures = sum(not carry_out(line) for line in arguments.commands if not console.has_quit)
        if arguments.batch and arguments.commands:
            return int(failures > 0)
        lines = _typed_lines(console) if sys.stdin.isatty() else _piped_lines()
        while not console.has_quit and (line := next(lines, None)) is not None:
            failures += not carry_out(line)
        return int(arguments.batch and failures > 0)
    finally:
        session.kill()
