"""The console's commands, in cuda-gdb's words. Each takes the console and the rest of its line."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from tracestudio.debugger.datatypes import DebugError

if TYPE_CHECKING:
    from tracestudio.debugger.console import Console

Action = Callable[["Console", str], None]


class Command(NamedTuple):
    name: str  # one or more words
    aliases: tuple[str, ...]
    action: Action
    repeats: bool  # on an empty line

    @property
    def help(self) -> str:
        return " ".join((self.action.__doc__ or "").split())


COMMANDS: dict[str, Command] = {}


def command[SomeAction: Action](name: str, *aliases: str, repeats: bool = False) -> Callable[[SomeAction], SomeAction]:
    """The action's docstring is its help: the arguments, two colons, and what it does."""

    def register(action: SomeAction) -> SomeAction:
        COMMANDS.update(dict.fromkeys((name, *aliases), Command(name, aliases, action, repeats)))
        return action

    return register


def whole_number(text: str, default: int | None = None) -> int:
    if not text and default is not None:
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise DebugError(f'Expected a number, not "{text}".' if text else "Argument required (a number).")
    return int(text)
