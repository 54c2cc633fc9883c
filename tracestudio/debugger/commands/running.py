"""Commands that move the target, and those about the console itself."""

import functools
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tracestudio.debugger import formatting
from tracestudio.debugger.breakpoints import Breakpoint
from tracestudio.debugger.commands import COMMANDS, command, whole_number
from tracestudio.debugger.commands.breaking import spot_of
from tracestudio.debugger.datatypes import DebugError
from tracestudio.io.text import read_text
from tracestudio.strings import aligned
from tracestudio.trace.wording import counted

if TYPE_CHECKING:
    from tracestudio.debugger.console import Console

_STEPS = {  # the unit, whether calls are passed over, aliases, and where it goes
    "step": ("line", False, ["s"], "line, entering calls"),
    "next": ("line", True, ["n"], "line, passing over calls"),
    "stepi": ("instruction", False, ["si"], "instruction"),
    "nexti": ("instruction", True, ["ni"], "instruction, passing over calls"),
}
_SWITCHES = {"on": True, "application": True, "all": True, "": True, "off": False, "none": False, "system": False}
_WITHOUT_EFFECT = ("pagination", "confirm", "width", "height", "breakpoint pending", "print pretty")


@command("set args")
def set_arguments(console: Console, text: str) -> None:
    """ARGUMENTS:: Give a program's arguments for the next run."""
    launch_file = console.session.launch_file
    if not launch_file.program:
        raise DebugError("Only a program takes arguments here; a kernel's come from --arg or the launch file.")
    try:
        console.session.launch_file = replace(
            launch_file, program=replace(launch_file.program, arguments=shlex.split(text))
        )
    except ValueError as problem:
        raise DebugError(f"The arguments: {problem}.") from None


@command("run", "r")
def run(console: Console, text: str) -> None:
    """[ARGUMENTS]:: Run from the beginning, with fresh inputs."""
    if text:
        set_arguments(console, text)
    console.report(console.session.start())


@command("start")
def start(console: Console, text: str) -> None:
    """:: Run, and stop at the first line of the first kernel."""
    session, before = console.session, console.session.break_on_launch
    session.break_on_launch = True
    try:
        run(console, text)
    finally:
        session.break_on_launch = before


@command("continue", "c", "cont", repeats=True)
def resume(console: Console, text: str) -> None:
    """[N]:: Run all threads until the next stop, or until the Nth hit of this breakpoint."""
    if text and console.last_stop and console.last_stop.point:
        console.last_stop.point.ignored = max(whole_number(text) - 1, 0)
    console.report(console.session.resume())


def _step(unit: str, over: bool, backwards: bool, console: Console, text: str) -> None:
    move = console.session.step_back if backwards else console.session.step
    for _ in range(whole_number(text, 1)):
        console.report(stop := move(unit, over), with_pc=unit == "instruction")
        if stop.reason != "step":
            break


def _declare(name: str, aliases: list[str], help: str, *manner: object) -> None:
    action = functools.partial(_step, *manner)  # type: ignore[arg-type]
    action.__doc__ = help
    command(name, *aliases, repeats=True)(action)


for _name, (_unit, _over, _aliases, _where) in _STEPS.items():
    _declare(_name, _aliases, f"[N]:: Move the warp in focus to its thread's next {_where}.", _unit, _over, False)
    _declare(f"reverse-{_name}", [f"r{_aliases[0]}"], f"[N]:: Go back to the previous {_where}.", _unit, _over, True)
_declare("finish", ["fin"], ":: Run until the selected frame returns, and show its value.", "call", True, False)
_declare("reverse-finish", [], ":: Go back to the call of this function.", "call", True, True)


@command("reverse-continue", "rc", repeats=True)
def resume_back(console: Console, text: str) -> None:
    """:: Go back to the previous breakpoint or watched change, or to the start of the launch."""
    console.report(console.session.resume_back())


@command("until", "advance", "u")
def until(console: Console, text: str) -> None:
    """PLACE:: Run until the thread in focus reaches a place."""
    session = console.session
    if not text:
        return _step("line", True, False, console, "")
    block, thread = session.stopped.launch.locate(*session.focus)
    parts = (("blockIdx", block), ("threadIdx", thread))
    condition = " && ".join(
        f"{name}.{axis} == {at}" for name, index in parts for axis, at in zip("xyz", index, strict=True)
    )
    point = Breakpoint(spot=spot_of(console, text), condition=condition)
    session.points.append(point)
    try:
        stop = session.resume()
    finally:
        session.points.remove(point)
    return console.report(replace(stop, reason="step", point=None) if stop.point is point else stop)


@command("who-wrote", "last-write", "info writer")
def who_wrote(console: Console, text: str) -> None:
    """EXPRESSION:: Say which thread last wrote a variable, register or address, and where."""
    event, driver = console.session.last_write(text), console.session.stopped
    if event is None:
        return console.say(f"Nothing in this launch has written {text}.")
    block, thread = map(formatting.coordinates, driver.launch.locate(event.warp, event.lane))
    activation, ago = driver.users_activation(event), driver.timeline.position - event.position
    place = formatting.place_of(activation, driver.launch.code.module)
    when = counted(ago, "warp instruction")
    console.say(f"{text} was last written by block {block}, thread {thread} at {place}, {when} ago.")
    console.say(f"{activation.line}\t{driver.symbols.source_line(activation.file, activation.line) or ''}")
    return console.say(
        f"   {event.pc:#06x} {driver.symbols.label(event.pc)}:\t{driver.launch.code.instructions[event.pc].text}"
    )


@command("reverse-to-write", "rw")
def back_to_write(console: Console, text: str) -> None:
    """EXPRESSION:: Go back to just before the last write to a variable, register or address."""
    if (event := console.session.last_write(text)) is None:
        raise DebugError(f"Nothing in this launch has written {text}.")
    console.report(console.session.go_to(event))


@command("kill", "k")
def kill(console: Console, text: str) -> None:
    """:: End the run. Breakpoints stay."""
    if not console.session.is_running:
        raise DebugError("The program is not being run.")
    console.session.kill()
    console.say("[Program killed]")


@command("quit", "q", "exit")
def leave(console: Console, text: str) -> None:
    """:: End the run and leave."""
    console.session.kill()
    console.has_quit = True


def _switch(text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise DebugError(f'Expected one of {", ".join(filter(None, _SWITCHES))}, not "{text}".')
    return _SWITCHES[text.lower()]


@command("set cuda break_on_launch")
def break_on_launch(console: Console, text: str) -> None:
    """application|none:: Stop at the first line of every launch."""
    console.session.break_on_launch = _switch(text)


@command("set cuda catch_up")
def catch_up(console: Console, text: str) -> None:
    """on|off:: Whether a warp that gets the focus first runs up to the instruction where the focus was."""
    console.session.catch_up = _switch(text)


@command("set cuda memcheck")
def memcheck(console: Console, text: str) -> None:
    """on:: Accepted for cuda-gdb's scripts; every access is always checked."""
    console.say("Every memory access is always checked." + " That cannot be turned off." * (not _switch(text)))


@command("set cuda")
def other_cuda_setting(console: Console, text: str) -> None:
    """SETTING:: Any other of cuda-gdb's settings is refused by name."""
    raise DebugError(f'No setting "cuda {text}". There are break_on_launch, catch_up and memcheck.')


@command("set pagination", *(f"set {name}" for name in _WITHOUT_EFFECT[1:]))
def without_effect(console: Console, text: str) -> None:
    """VALUE:: Accepted for gdb's scripts; the console never pages or asks."""


@command("show", "show cuda")
def show(console: Console, text: str) -> None:
    """:: Show the settings."""
    session = console.session
    console.say(f"cuda break_on_launch is {'application' if session.break_on_launch else 'none'}")
    console.say(f"cuda catch_up is {'on' if session.catch_up else 'off'}\ncuda memcheck is on")


@command("echo")
def echo(console: Console, text: str) -> None:
    """TEXT:: Print text; \\n ends a line."""
    console.write(text.replace("\\n", "\n").replace("\\t", "\t"))


@command("source")
def source(console: Console, text: str) -> None:
    """FILE:: Carry out a file's commands, up to the first that fails."""
    path = Path(text).expanduser().resolve()
    if path in console.sourcing:
        raise DebugError(f"{text} sources itself.")
    console.sourcing.add(path)
    try:
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if line.strip() and not console.has_quit and not console.execute(line):
                raise DebugError(f"{text}:{number}: stopped at this command.")
    finally:
        console.sourcing.remove(path)


@command("help", "h")
def show_help(console: Console, text: str) -> None:
    """[COMMAND]:: List the commands, or those that begin with a word."""
    chosen = {each.name: each for name, each in COMMANDS.items() if name == text or each.name.startswith(text)}
    if not chosen:
        raise DebugError(f'Undefined command: "{text}".  Try "help".')
    rows = []
    for name, each in sorted(chosen.items()):
        arguments, _, meaning = each.help.partition(":: ")
        rows.append(
            [f"{name} {arguments}", meaning + f" Also: {', '.join(each.aliases)}." * bool(each.aliases and text)]
        )
    console.say(aligned(rows))
