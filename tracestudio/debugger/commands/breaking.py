"""Commands that set and change breakpoints, tracepoints and watchpoints."""

import re
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from tracestudio.cuda.demangle import short_name
from tracestudio.debugger import datatypes, events, expressions
from tracestudio.debugger.breakpoints import (
    Breakpoint,
    Point,
    Spot,
    Watchpoint,
    instructions_at,
    line_with_code,
    names_function,
    parse_spot,
)
from tracestudio.debugger.commands import command, whole_number
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.probes import check_expression
from tracestudio.debugger.symbols import Symbols
from tracestudio.strings import aligned
from tracestudio.trace.columns import AccessKind

if TYPE_CHECKING:
    from tracestudio.debugger.console import Console


def _split_condition(text: str) -> tuple[str, str]:
    subject, *condition = re.split(r"(?:^|\s)if\b\s*", text, maxsplit=1)
    if condition == [""]:
        raise DebugError("Argument required (boolean expression).")
    return subject.strip(), "".join(condition)


def spot_of(console: Console, text: str) -> Spot:
    """A place as typed, checked where the kernels are known."""
    session, driver = console.session, console.session.driver
    if not text:
        return Spot(pc=session.stack[session.level].pc, kernel=session.stopped.launch.kernel)
    if text.startswith("*"):
        if driver:
            inspector = session.inspector()
            pc = int(inspector.evaluator.read_as(inspector.evaluate(text[1:]), datatypes.UNSIGNED_LONG)[0])
        elif (node := expressions.parse(text[1:])).kind == "literal":
            pc = int(node.detail[1])
        else:
            raise DebugError("Before a kernel runs, only a number can follow *.")
        spot = Spot(pc=pc, kernel=driver.launch.kernel if driver else "")
    elif driver and re.fullmatch(r"[-+]\d{1,9}", text):
        activation = session.stack[session.level].activation
        spot = Spot(file=activation.file, line=activation.line + int(text))
    else:
        spot = parse_spot(text)
    kernels = console.session.known_kernels
    if spot.line and spot.file is None:
        spot = replace(spot, file=console.listing[0] if console.listing else session.home_file)
    if spot.line and spot.file is not None and kernels:
        found = line_with_code(kernels[0].module, spot.file, spot.line)
        spot = replace(spot, file=found[0], line=found[1]) if found else spot
    if not session.launch_file.program and not any(instructions_at(each, spot) for each in kernels):
        raise DebugError(_why_nowhere(spot, kernels[0]))
    if spot.function == "main":
        raise DebugError("Host code is left to gdb. `set cuda break_on_launch application` stops at each kernel.")
    return spot


def _why_nowhere(spot: Spot, symbols: Symbols) -> str:
    if spot.function and not any(names_function(spot.function, name) for name in symbols.module.functions):
        names = ", ".join(sorted({short_name(name) for name in symbols.body_starts})[:12])
        return f'Function "{spot.function}" not defined. There are: {names}.'
    if spot.file and not line_with_code(symbols.module, spot.file, 1):
        files = ", ".join(PurePath(each).name for each in (*symbols.code.sources, symbols.module.name))
        return f"No source file named {spot.file}. There are: {files}."
    return f"The kernels that are launched have no code at {spot}."


def _check(console: Console, point: Point, text: str) -> None:
    """Refuse an expression that has a meaning at none of the point's known instructions."""
    problem = None
    for symbols in console.session.known_kernels if text and isinstance(point, Breakpoint) else ():
        for pc in instructions_at(symbols, point.spot):  # type: ignore[attr-defined]
            try:
                return check_expression(symbols, pc, text)
            except DebugError as error:
                problem = error
    if problem:
        raise problem
    return expressions.check_syntax(text) if text else None


def _add_breakpoint(console: Console, point: Breakpoint) -> None:
    for text in (point.condition, *point.logged):
        _check(console, point, text)
    console.session.add(point)
    places = [(each, pc) for each in console.session.known_kernels for pc in instructions_at(each, point.spot)]
    if not places:
        return console.say(f"{point.title} {point.number} ({point.spot}) pending.")
    symbols, pc = places[0]
    _, file, line, _ = symbols.chains[pc][0]
    more = f" ({len(places)} locations)" * (len(places) > 1)
    name = PurePath(file or symbols.module.name).name
    return console.say(f"{point.title} {point.number} at {pc:#x}: file {name}, line {line}.{more}")


@command("break", "b", "br")
def set_breakpoint(console: Console, text: str, temporary: bool = False) -> None:
    """[PLACE] [if CONDITION]:: Stop at a kernel or function, LINE, FILE:LINE or *PC."""
    place, condition = _split_condition(text)
    _add_breakpoint(console, Breakpoint(spot=spot_of(console, place), condition=condition, temporary=temporary))


@command("tbreak", "tb")
def set_temporary(console: Console, text: str) -> None:
    """[PLACE] [if CONDITION]:: Like break, but for one stop."""
    set_breakpoint(console, text, True)


def split_expressions(text: str) -> tuple[str, ...]:
    """At the commas outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return tuple(filter(None, map(str.strip, parts)))


@command("trace", "tp")
def set_tracepoint(console: Console, text: str) -> None:
    """PLACE EXPRESSION, ... [if CONDITION]:: Log values at a place without stopping."""
    subject, condition = _split_condition(text)
    match = re.fullmatch(r"""((?:"[^"]*"|[^\s,])+)[\s,]+(.+)""", subject)
    if not match:
        raise DebugError("Give a place and what to log there, such as `trace 12 i, sum`.")
    logged = split_expressions(match[2])
    _add_breakpoint(console, Breakpoint(spot=spot_of(console, match[1]), condition=condition, logged=logged))


def _add_watchpoint(console: Console, text: str, kinds: tuple[AccessKind, ...]) -> None:
    subject, condition = _split_condition(re.sub(r"^-l(ocation)?\s+", "", text))
    if not subject:
        raise DebugError("Argument required (what to watch).")
    point = Watchpoint(text=subject, condition=condition, kinds=kinds)
    _check(console, point, subject)
    _check(console, point, condition)
    console.session.add(point)
    console.say(f"{point.title} {point.number}: {subject}" + " (pending until a kernel knows it)" * (not point.place))


@command("watch")
def watch(console: Console, text: str) -> None:
    """EXPRESSION [if CONDITION]:: Stop when any thread changes a place in memory, or this thread a register."""
    _add_watchpoint(console, text, events.WRITES)


@command("rwatch")
def watch_reads(console: Console, text: str) -> None:
    """EXPRESSION [if CONDITION]:: Stop when a place in memory is read."""
    _add_watchpoint(console, text, events.READS)


@command("awatch")
def watch_accesses(console: Console, text: str) -> None:
    """EXPRESSION [if CONDITION]:: Stop when a place in memory is read or written."""
    _add_watchpoint(console, text, tuple(AccessKind))


def _points(console: Console, text: str) -> list[Point]:
    """By their numbers and ranges of numbers; all by default."""
    known, chosen = {point.number: point for point in console.session.points}, []
    words = [word for word in text.replace(",", " ").split() if not "breakpoints".startswith(word)]
    for word in words:
        first, _, last = word.partition("-")
        found = [point for at, point in known.items() if whole_number(first) <= at <= whole_number(last or first)]
        if not found:
            raise DebugError(f"No breakpoint number {word}.")
        chosen += found
    return list(dict.fromkeys(chosen)) if words else list(known.values())


def _one_point(console: Console, text: str) -> tuple[Point, str]:
    number, _, rest = text.partition(" ")
    return _points(console, str(whole_number(number)))[0], rest.strip()


@command("condition", "cond")
def set_condition(console: Console, text: str) -> None:
    """N [CONDITION]:: Give a breakpoint a condition, or take it away."""
    point, condition = _one_point(console, text)
    _check(console, point, condition)
    point.condition = condition
    if not condition:
        console.say(f"Breakpoint {point.number} now unconditional.")


@command("ignore")
def ignore(console: Console, text: str) -> None:
    """N COUNT:: Pass over a breakpoint's next hits."""
    point, count = _one_point(console, text)
    point.ignored = whole_number(count)
    console.say(f"Will ignore next {point.ignored} crossings of breakpoint {point.number}.")


@command("delete", "d")
def delete(console: Console, text: str) -> None:
    """[N...]:: Delete some breakpoints, or all."""
    for point in _points(console, text):
        console.session.points.remove(point)


@command("clear")
def clear(console: Console, text: str) -> None:
    """PLACE:: Delete the breakpoints at a place."""
    spot, points = spot_of(console, text), console.session.points
    numbers = " ".join(str(each.number) for each in points if isinstance(each, Breakpoint) and each.spot == spot)
    if not numbers:
        raise DebugError(f"No breakpoint at {text or 'this instruction'}.")
    delete(console, numbers)
    console.say(f"Deleted breakpoint {numbers}")


@command("enable")
def enable(console: Console, text: str, enabled: bool = True) -> None:
    """[N...]:: Switch breakpoints on."""
    for point in _points(console, text):
        point.enabled = enabled


@command("disable", "dis")
def disable(console: Console, text: str) -> None:
    """[N...]:: Switch breakpoints off."""
    enable(console, text, False)


def describe(point: Point) -> str:
    if isinstance(point, Watchpoint):
        return point.text
    assert isinstance(point, Breakpoint)
    return f"{point.spot}" + f" logs {', '.join(point.logged)}" * bool(point.logged)


@command("info breakpoints", "info b", "info break", "info watchpoints", "info tracepoints")
def list_points(console: Console, text: str) -> None:
    """:: List the breakpoints, tracepoints and watchpoints."""
    rows = [
        [
            *(str(each.number), each.title.lower(), "ny"[each.enabled], str(each.hits)),
            describe(each) + f" if {each.condition}" * bool(each.condition),
        ]
        for each in _points(console, text)
    ]
    console.say(aligned([["Num", "Type", "Enb", "Hits", "What"], *rows]) if rows else "No breakpoints or watchpoints.")
