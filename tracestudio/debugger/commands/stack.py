"""Commands about frames and source lines."""

import re
from pathlib import PurePath
from typing import TYPE_CHECKING

from tracestudio.debugger import formatting
from tracestudio.debugger.breakpoints import instructions_at, names_file, parse_spot
from tracestudio.debugger.commands import command, whole_number
from tracestudio.debugger.commands.breaking import spot_of
from tracestudio.debugger.datatypes import DebugError
from tracestudio.io.text import read_text

if TYPE_CHECKING:
    from tracestudio.debugger.console import Console

_LISTED = 10


def _variables(console: Console, level: int, parameters: bool) -> list[str]:
    inspector = console.session.inspector(level=level)
    chosen = [each for each in inspector.activation.variables if each.is_parameter == parameters]
    return [f"{each.name} = {formatting.safe_text(inspector, inspector.locate(each))}" for each in chosen]


@command("backtrace", "bt", "where", "info stack", "info s")
def backtrace(console: Console, text: str) -> None:
    """[full] [N]:: List the calls that led the thread in focus here: all, the innermost N or the outermost -N."""
    levels, count = range(len(console.session.stack)), re.sub(r"-?full", "", text).strip()
    number = whole_number(count.removeprefix("-"), len(levels))
    for level in levels[-number:] if count.startswith("-") else levels[:number]:
        console.say(f"#{level:<2} {console.frame_text(level)}")
        for line in _variables(console, level, False) if "full" in text else ():
            console.say(f"        {line}")


@command("frame", "f", "info frame")
def frame(console: Console, text: str) -> None:
    """[N]:: Show the selected frame, or select another."""
    session = console.session
    level = whole_number(text, session.level)
    if level >= len(session.stack):
        raise DebugError(f"No frame at level {level}.")
    session.level = level
    console.say(f"#{level:<2} {console.frame_text(level)}")
    console.show_line(level)


@command("up", repeats=True)
def up(console: Console, text: str) -> None:
    """[N]:: Select the caller's frame."""
    session = console.session
    if session.level + 1 == len(session.stack):
        raise DebugError("Initial frame selected; you can't go up.")
    frame(console, str(min(session.level + whole_number(text, 1), len(session.stack) - 1)))


@command("down", repeats=True)
def down(console: Console, text: str) -> None:
    """[N]:: Select the frame that this one called."""
    if not console.session.level:
        raise DebugError("Bottom (innermost) frame selected; you can't go down.")
    frame(console, str(max(console.session.level - whole_number(text, 1), 0)))


def _list_variables(console: Console, parameters: bool, none: str) -> None:
    if not console.session.inspector().activation.scopes:
        none = "No symbol table info available. Source variables need a build with -G; try `info registers`."
    console.say("\n".join(_variables(console, console.session.level, parameters)) or none)


@command("info locals")
def local_variables(console: Console, text: str) -> None:
    """:: Show the selected frame's variables."""
    _list_variables(console, False, "No locals.")


@command("info args")
def arguments(console: Console, text: str) -> None:
    """:: Show the selected frame's arguments."""
    _list_variables(console, True, "No arguments.")


@command("info line", "info source")
def line_information(console: Console, text: str) -> None:
    """[PLACE]:: Say which instructions a line has."""
    session, spot = console.session, spot_of(console, text)
    for symbols in session.known_kernels:
        for start in instructions_at(symbols, spot)[:1]:
            keys, end = symbols.line_keys, start
            while start and keys[start - 1] == keys[end]:
                start -= 1
            while end < len(keys) and keys[end] == keys[start]:
                end += 1
            _, file, line, _ = symbols.chains[start][0]
            first, last = (f"{pc:#x} {symbols.label(pc)}".rstrip() for pc in (start, end))
            name = PurePath(file or symbols.module.name).name
            return console.say(f'Line {line} of "{name}" starts at address {first} and ends at {last}.')
    raise DebugError(f"No line information for {spot} until a kernel with that place runs.")


def _source(console: Console, file: str) -> tuple[str, list[str]]:
    session = console.session
    for symbols in session.known_kernels:
        if not file or (file.endswith(".ptx") and names_file(file, symbols.module.name)):
            return "", symbols.source("")
        for name in symbols.code.sources:
            if names_file(file, name):
                return name, symbols.source(name)
    program = session.launch_file.program
    for path in (session.launch_file.source, *(program.sources if program else ())):
        if path.suffix in (".cu", ".cpp", ".c") and names_file(file, str(path)):
            return str(path), read_text(path).splitlines()
    raise DebugError(f"The text of {file or 'the PTX'} is not at hand.")


def _first_mention(console: Console, file: str, function: str) -> int:
    """A program's functions are not known until a kernel that calls them runs."""
    for number, line in enumerate(_source(console, file)[1], 1):
        if re.search(rf"\b{re.escape(function.rpartition('::')[2])}\s*\(", line):
            return number
    raise DebugError(f'Function "{function}" not defined.')


@command("list", "l", repeats=True)
def list_source(console: Console, text: str) -> None:
    """[PLACE | FIRST,LAST | -]:: Show source lines."""
    session = console.session
    file, first = console.listing or (session.home_file or "", 1)
    place, comma, last = map(str.strip, text.partition(",") if re.search(r",\s*\d*$", text) else (text, "", ""))
    if text == "-":
        first = max(1, first - 2 * _LISTED)
    elif place:
        spot = parse_spot(place)
        file, line = file if spot.file is None else spot.file, spot.line
        if spot.function:
            kernels = session.known_kernels
            found = [each.chains[pc][0] for each in kernels for pc in instructions_at(each, spot)]
            file, line = found[0][1:3] if found else (file, _first_mention(console, file, spot.function))
        first = max(1, line if comma else line - _LISTED // 2)
    file, lines = _source(console, file)
    if first > len(lines):
        raise DebugError(f"Line number {first} out of range; the file has {len(lines)} lines.")
    end = min(whole_number(last, first + _LISTED - 1), len(lines))
    console.say("\n".join(f"{number}\t{lines[number - 1]}" for number in range(first, end + 1)))
    console.listing = file, end + 1
