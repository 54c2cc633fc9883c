"""Commands that show and change variables, registers and memory."""

import re
from typing import TYPE_CHECKING

import numpy as np

from tracestudio.debugger import datatypes, expressions, formatting
from tracestudio.debugger.breakpoints import instructions_at, parse_spot
from tracestudio.debugger.commands import command, whole_number
from tracestudio.debugger.datatypes import BY_SCALAR, WINDOWS, DebugError
from tracestudio.debugger.driver import Thread
from tracestudio.debugger.evaluation import Item
from tracestudio.debugger.inspection import Inspector
from tracestudio.debugger.session import Session
from tracestudio.ptx import flow
from tracestudio.ptx.types import TYPES
from tracestudio.strings import aligned

if TYPE_CHECKING:
    from tracestudio.debugger.console import Console

_SIZES = {"b": 1, "h": 2, "w": 4, "g": 8}
_MOST_EXAMINED = 1 << 16


def _split_format(text: str, allowed: str) -> tuple[str, str]:
    """The letters after a slash, and the rest."""
    match = re.match(r"/(\w*)\s*", text)
    if match and (wrong := set(match[1]) - set(allowed)):
        raise DebugError(f'Undefined output format "{min(wrong)}". There are: {" ".join(allowed.strip("0123456789"))}.')
    return (match[1], text[match.end() :]) if match else ("", text)


def _shown(inspector: Inspector, item: Item, style: str) -> str:
    text = formatting.value_text(inspector, item, style)
    return f"({item.type}) {text}" if item.type.kind == "pointer" and not style and text[0] != "<" else text


def _remember(session: Session, inspector: Inspector, item: Item, *names: str) -> None:
    try:
        item = Item(item.type, inspector.evaluator.read(item)) if item.type.scalar else item
    except datatypes.Unavailable:
        item = Item(item.type)
    session.history.update(dict.fromkeys(names, item))


@command("print", "p", "inspect", "call", "output")
def show(console: Console, text: str) -> None:
    """[/x|d|u|o|t|f|c] EXPRESSION:: Show a C expression over variables, $registers and memory; it may assign."""
    style, text = _split_format(text, formatting.STYLES)
    session, inspector = console.session, console.session.inspector()
    item = inspector.evaluate(text or "$")
    shown, number = _shown(inspector, item, style[:1]), 1 + sum(map(str.isdigit, session.history))
    _remember(session, inspector, item, str(number), "")
    console.say(f"${number} = {shown}")


@command("set", "set variable", "set var")
def assign(console: Console, text: str) -> None:
    """TARGET = EXPRESSION:: Change a variable, a register or memory, or set a $name of your own."""
    if "=" not in text:
        raise DebugError(f'No setting "{text}". To change a variable, write `set var NAME = VALUE`.')
    inspector = console.session.inspector()
    node = inspector.parse(text)
    target = node.operands[0] if node.kind == "assign" else node
    is_own = target.kind == "register" and target.detail not in register_names(inspector)
    if is_own and not re.fullmatch(r"[a-zA-Z]{0,2}\d+|pc|", target.detail):
        return _remember(console.session, inspector, inspector.evaluate(text.partition("=")[2]), target.detail)
    inspector.evaluate(text)
    return None


@command("lanes", "info lanes")
def across_lanes(console: Console, text: str) -> None:
    """[/FORMAT] EXPRESSION:: Show an expression for each lane of the warp in focus."""
    style, text = _split_format(text, formatting.STYLES)
    session = console.session
    session.inspector().parse(text)
    rows = [["Lane", "ThreadIdx", text]]
    for lane in flow.members(int(session.inspector().warp.record["alive"])):
        thread = Thread(session.focus.warp, lane)
        index = formatting.coordinates(session.stopped.launch.locate(*thread)[1])
        rows.append([str(lane), index, expression_text(session.inspector(thread, 0), text, style[:1])])
    console.say(aligned(rows))


def expression_text(inspector: Inspector, text: str, style: str = "") -> str:
    """For expressions that are shown again and again: it changes nothing, and an error is the text."""
    inspector.edit = None
    try:
        return formatting.value_text(inspector, inspector.evaluate(text), style)
    except DebugError as problem:
        return f"<error: {problem}>"


@command("whatis")
def what_is(console: Console, text: str, whole: bool = False) -> None:
    """EXPRESSION:: Show the name of a type."""
    inspector = console.session.inspector()
    inspector.edit = None
    type = expressions.parse_type(text, inspector.find_type) or inspector.evaluate(text).type
    inner = type.element if type.kind == "pointer" else type
    if not (whole and inner.members):
        return console.say(f"type = {type}")
    members = [
        f"    {each.type.declare(each.name)}{f' : {each.bits[1]}' if each.bits else ''};" for each in inner.members
    ]
    return console.say("\n".join([f"type = struct {inner} {{", *members, "}" + " *" * (inner is not type)]))


@command("ptype")
def show_type(console: Console, text: str) -> None:
    """EXPRESSION:: Show a type with its members."""
    what_is(console, text, True)


def show_display(console: Console, number: int, text: str) -> None:
    style, expression = _split_format(text, formatting.STYLES + "i")
    if "i" in style:
        return console.say(instruction_line(console.session, console.session.stack[0].pc))
    return console.say(f"{number}: {text} = {expression_text(console.session.inspector(), expression, style[:1])}")


@command("display", "disp", "info display")
def display(console: Console, text: str) -> None:
    """[/FORMAT] EXPRESSION:: Show an expression at every stop."""
    shown = console.displays
    if text:
        _split_format(text, formatting.STYLES + "i")
        shown = {max(shown, default=0) + 1: text}
        console.displays |= shown
    for number, each in shown.items() if console.session.driver else ():
        show_display(console, number, each)


@command("undisplay")
def undisplay(console: Console, text: str) -> None:
    """[N...]:: Stop showing some expressions, or all."""
    for number in [whole_number(word) for word in text.split()] or list(console.displays):
        if console.displays.pop(number, None) is None:
            raise DebugError(f"No display number {number}.")


def register_names(inspector: Inspector) -> list[str]:
    def order(name: str) -> tuple[str, int]:
        stem = name.rstrip("0123456789")
        return stem, int(name[len(stem) :] or 0)

    names = {name.lstrip("%").partition("#")[0] for name in inspector.unit.registers}
    return sorted(filter(str.isidentifier, names), key=order)


@command("info registers", "info r", "info all-registers")
def registers(console: Console, text: str) -> None:
    """[NAME...]:: Show the PTX registers of the selected frame."""
    inspector = console.session.inspector()
    names = [word.lstrip("$%") for word in text.split() if word != "system"] or ["pc", *register_names(inspector)]
    items = {name: inspector.register(name) for name in names}
    console.say(
        aligned(
            [[name, *(formatting.value_text(inspector, item, s) for s in ("x", ""))] for name, item in items.items()]
        )
    )


def instruction_line(session: Session, pc: int) -> str:
    symbols = session.stopped.symbols
    if not 0 <= pc < len(symbols.chains):
        raise DebugError(f"The kernel has no instruction at {pc:#x}.")
    arrow = "=>" if pc == session.stack[session.level].pc else "  "
    return f"{arrow} {pc:#06x} {symbols.label(pc)}:\t{symbols.code.instructions[pc].text}"


@command("disassemble", "disas")
def disassemble(console: Console, text: str) -> None:
    """[FUNCTION]:: List a function's instructions."""
    session, text = console.session, _split_format(text, "msr")[1]
    symbols = session.stopped.symbols
    pcs = instructions_at(symbols, parse_spot(text)) if text not in ("", "$pc") else [session.stack[session.level].pc]
    if not pcs:
        raise DebugError(f'This kernel has no function "{text}".')
    instructions = symbols.code.instructions
    own = (pc for pc, each in enumerate(instructions) if each.function == instructions[pcs[0]].function)
    console.say("\n".join(instruction_line(session, pc) for pc in own))


@command("x", repeats=True)
def examine(console: Console, text: str) -> None:
    """[/COUNT FORMAT SIZE] ADDRESS:: Show memory; x/i shows instructions and x/s a string."""
    letters, text = _split_format(text, formatting.STYLES + "is" + "".join(_SIZES) + "0123456789")
    inspector, (address, style, size) = console.session.inspector(), console.examining or (None, "x", "w")
    count = whole_number(re.sub(r"\D", "", letters), 1)
    if count > _MOST_EXAMINED:
        raise DebugError(f"At most {_MOST_EXAMINED:,} values can be shown at once.")
    style = next((each for each in letters if each in formatting.STYLES + "is"), style)
    size = next((each for each in letters if each in _SIZES), "b" if style == "c" else "g" if style == "a" else size)
    size = "w" if style == "f" and size in "bh" else size
    if text:
        address = address_of(inspector, inspector.evaluate(text))
    elif address is None:
        raise DebugError("Argument required (starting display address).")
    if style in "is":
        for _ in range(count):
            line, length = (
                (instruction_line(console.session, address), 1)
                if style == "i"
                else formatting.string_at(inspector, address)
            )
            console.say(line if style == "i" else f"{address:#x}:\t{line}")
            address += length
    else:
        scalar = TYPES[f"{'f' if style == 'f' else 's'}{8 * _SIZES[size]}"]
        values = np.frombuffer(inspector.read_bytes(address, count * scalar.bytes), datatypes.dtype_of(scalar))
        texts = [formatting.number_text(each, BY_SCALAR[scalar], style) for each in values]
        texts = [f"0x{each[2:]:0>{2 * scalar.bytes}}" if style == "x" else each for each in texts]
        across = min(8, 16 // scalar.bytes)
        for start in range(0, count, across):
            console.say("\t".join([f"{address + start * scalar.bytes:#x}:", *texts[start : start + across]]))
        address += values.nbytes
    console.examining = address, style, size


def address_of(inspector: Inspector, item: Item) -> int:
    """The generic address that a pointer, an array or a number gives."""
    item = inspector.evaluator.decayed(item)
    return int(inspector.evaluator.read_as(item, datatypes.UNSIGNED_LONG)[0]) | WINDOWS[item.type.space]
