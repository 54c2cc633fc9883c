"""`cuda ...` and `info cuda ...`: show the running threads, and choose the one in focus."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from tracestudio.cuda.demangle import short_name
from tracestudio.debugger import formatting, frames
from tracestudio.debugger.commands import command
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.driver import Thread, linear, thread_at
from tracestudio.debugger.formatting import coordinates
from tracestudio.debugger.session import Session
from tracestudio.engine.threads import WarpView, resident_warps
from tracestudio.ptx import flow
from tracestudio.strings import aligned
from tracestudio.trace.columns import LANES
from tracestudio.trace.launch import Launch

if TYPE_CHECKING:
    from tracestudio.debugger.console import Console

PARTS = ("kernel", "grid", "block", "thread", "device", "sm", "warp", "lane")
_PART = re.compile(r"\s*([a-z]+)\b\s*(\(\s*\d+\s*(?:,\s*\d+\s*){0,2}\)|\d+(?:\s*,\s*\d+){0,2}|(?:all|current)\b)?\s*,?")
Choice = dict[str, tuple[int, ...] | None]  # None where a part is named without a number


class Row(NamedTuple):
    thread: Thread
    pc: int
    state: str


def _numbers(session: Session, launch: Launch, thread: Thread) -> dict[str, tuple[int, ...]]:
    (block, index), (number, place) = launch.locate(*thread), divmod(thread.warp, launch.warps_per_block)
    values = (
        session.launch_number,
        session.launch_number + 1,
        block,
        index,
        0,
        number % launch.device.sm_count,
        place,
        thread.lane,
    )
    return {name: each if isinstance(each, tuple) else (each,) for name, each in zip(PARTS, values, strict=True)}


def coordinates_of(session: Session, launch: Launch) -> dict[str, str]:
    numbers = _numbers(session, launch, session.focus)
    return {name: coordinates(each) if len(each) > 1 else str(each[0]) for name, each in numbers.items()}


def _parse(session: Session, text: str) -> Choice:
    choice: Choice = {}
    current, end, text = _numbers(session, session.stopped.launch, session.focus), 0, text.lower()
    while end < len(text):
        match = _PART.match(text, end)
        names = [name for name in (*PARTS, "breakpoint") if match and name.startswith(match[1])]
        if not match or not names:
            raise DebugError(f'Cannot read "{text[end:].strip()}". Write, for example, block 1 thread (3,0,0).')
        numbers = tuple(int(each[:18]) for each in re.findall(r"\d+", match[2] or ""))
        numbers += (0,) * (3 - len(numbers)) * (bool(numbers) and names[0] in ("block", "thread"))
        choice[names[0]], end = current.get(names[0]) if match[2] == "current" else numbers or None, match.end()
    return choice


def _chosen_thread(session: Session, choice: Choice) -> Thread:
    launch = session.stopped.launch
    current = _numbers(session, launch, session.focus)
    wanted = current | {name: each for name, each in choice.items() if each}
    for name in ("kernel", "grid", "device"):
        if wanted[name] != current[name]:
            raise DebugError(f"Invalid coordinates: only {name} {current[name][0]} is running.")
    if wanted["sm"] != current["sm"] and not choice.get("block"):
        wanted["block"] = launch.locate(min(wanted["sm"][0], math.prod(launch.grid)) * launch.warps_per_block, 0)[0]
    thread = thread_at(launch.grid, launch.block, wanted["block"], wanted["thread"])
    if choice.get("warp") or choice.get("lane"):
        place = wanted["warp"][0] if choice.get("warp") else thread.warp % launch.warps_per_block
        thread = Thread(linear(wanted["block"], launch.grid) * launch.warps_per_block + place, wanted["lane"][0])
        if thread.lane >= LANES or place * LANES + thread.lane >= math.prod(launch.block):
            raise DebugError(f"Invalid coordinates: a block has {math.prod(launch.block)} threads, {LANES} to a warp.")
    for name, shape in (("block", launch.grid), ("thread", launch.block)):
        if any(at >= size for at, size in zip(wanted[name], shape, strict=True)):
            raise DebugError(
                f"Invalid coordinates: {name} {coordinates(wanted[name])} lies outside {coordinates(shape)}."
            )
    return thread


@command("cuda")
def cuda(console: Console, text: str) -> None:
    """[kernel|block|thread|warp|lane [INDEX]]...:: Show the focus, or move it. Warps count within a block."""
    session = console.session
    choice = _parse(session, text)
    if not any(choice.values()):
        shown = coordinates_of(session, session.stopped.launch)
        return console.say(", ".join(f"{name} {shown[name]}" for name in PARTS if name in choice or not choice))
    moved = session.switch(_chosen_thread(session, choice))
    console.show_focus()
    if moved:
        console.say("[Its warp was behind, and has run up to the same place]")
    console.say(f"#0  {console.frame_text(0)}")
    return console.show_line(0)


def _rows(session: Session, choice: Choice) -> Iterator[Row]:
    """The living threads that a filter allows, in order."""
    driver, wanted = session.stopped, {name: each for name, each in choice.items() if each and name in PARTS}
    driver.arm()
    number = choice.get("breakpoint")
    pcs = {pc for pc, points in driver.at.items() if not number or any((p.number,) == number for p in points)}
    for warp in _warps(session):
        rows = [
            Row(Thread(warp.number, lane), each.pc, each.state)
            for each in frames.groups(warp)
            for lane in flow.members(each.mask)
        ]
        for row in sorted(rows):
            allowed = not wanted or wanted.items() <= _numbers(session, driver.launch, row.thread).items()
            if allowed and ("breakpoint" not in choice or row.pc in pcs):
                yield row


def _warps(session: Session) -> list[WarpView]:
    living = (each for each in resident_warps(session.stopped.timeline.execution) if each.record["alive"])
    return sorted(living, key=lambda each: each.number)


def _where(session: Session, pc: int) -> list[str]:
    symbols = session.stopped.symbols
    return [f"{pc:#06x}", *formatting.place_of(symbols.chains[pc][0], symbols.module.name).rsplit(":", 1)]


def _print_table(console: Console, headings: str, rows: list[list[str]], what: str) -> None:
    console.say(aligned([["", *headings.split("|")], *rows]) if rows else f"No CUDA {what} match.")


def _blocks_elsewhere(console: Console) -> None:
    machine = console.session.stopped.timeline.machine
    waiting = (machine["cluster_count"] - machine["next_cluster"]) * machine["cluster_blocks"]
    ended = (machine["next_cluster"] - machine["resident"]) * machine["cluster_blocks"]
    if waiting or ended:
        console.say(f"Other blocks: {ended:,} finished, {waiting:,} not yet started.")


@command("info cuda threads")
def threads(console: Console, text: str) -> None:
    """[FILTER]:: List the living threads, folded into ranges that stand at one instruction."""
    session, launch, folded = console.session, console.session.stopped.launch, []
    size = math.prod(launch.block)

    def fold(numbered: tuple[int, Row]) -> tuple[int, int, str]:
        index, ((warp, lane), pc, state) = numbered
        block, place = divmod(warp, launch.warps_per_block)
        return block * size + place * LANES + lane - index, pc, state

    for (_, pc, state), group in itertools.groupby(enumerate(_rows(session, _parse(session, text))), fold):
        members = [row.thread for _, row in group]
        ends = [coordinates(index) for thread in (members[0], members[-1]) for index in launch.locate(*thread)]
        folded.append(["*" * (session.focus in members), *ends, str(len(members)), *_where(session, pc), state])
    console.say(f"Kernel {session.launch_number}")
    _print_table(console, "BlockIdx|ThreadIdx|To BlockIdx|To ThreadIdx|Count|PC|Filename|Line|State", folded, "threads")
    if not text:
        _blocks_elsewhere(console)


@command("info cuda lanes")
def lanes(console: Console, text: str) -> None:
    """[FILTER]:: List the lanes of the warp in focus."""
    session, launch = console.session, console.session.stopped.launch
    choice = _parse(session, f"block current warp current {text}")
    rows = [
        [
            "*" * (thread == session.focus),
            str(thread.lane),
            state,
            coordinates(launch.locate(*thread)[1]),
            *_where(session, pc),
        ]
        for thread, pc, state in _rows(session, choice)
    ]
    _print_table(console, "Ln|State|ThreadIdx|PC|Filename|Line", rows, "lanes")


@command("info cuda warps")
def warps(console: Console, text: str) -> None:
    """[FILTER]:: List the living warps, with their active and divergent lanes."""
    session, launch, rows = console.session, console.session.stopped.launch, []
    for number in dict.fromkeys(row.thread.warp for row in _rows(session, _parse(session, text))):
        first, *others = frames.groups(session.stopped.timeline.resident(number))
        block, thread = map(coordinates, launch.locate(number, flow.members(first.mask)[0]))
        masks = [f"{mask:#010x}" for mask in (first.mask, sum(each.mask for each in others))]
        place = ["*" * (number == session.focus.warp), str(number % launch.warps_per_block)]
        rows.append([*place, *masks, block, thread, *_where(session, first.pc), first.state])
    headings = "Wp|Active Lanes Mask|Divergent Lanes Mask|BlockIdx|First Active ThreadIdx|PC|Filename|Line|State"
    _print_table(console, headings, rows, "warps")


@command("info cuda blocks", "info cuda sms")
def blocks(console: Console, text: str) -> None:
    """[FILTER]:: List the grid's blocks, folded into ranges: finished, running and pending."""
    session, launch = console.session, console.session.stopped.launch
    per_block, machine = launch.warps_per_block, session.stopped.timeline.machine
    running = {row.thread.warp // per_block for row in _rows(session, _parse(session, text))}
    total, rows = math.prod(launch.grid), []
    started = int(machine["next_cluster"]) if machine["cluster_blocks"] == 1 and not text else None
    edges = sorted({0, total, started or 0, *running, *(block + 1 for block in running)})

    def state(span: tuple[int, int]) -> str:
        return (
            "running"
            if span[0] in running
            else ""
            if started is None
            else "finished"
            if span[0] < started
            else "pending"
        )

    for name, group in itertools.groupby(itertools.pairwise(edges), state):
        spans = list(group)
        first, end = spans[0][0], spans[-1][1]
        ends = [coordinates(launch.locate(block * per_block, 0)[0]) for block in (first, end - 1)]
        rows += [["*" * (first <= session.focus.warp // per_block < end), *ends, str(end - first), name]] * bool(name)
    console.say(f"Kernel {session.launch_number}")
    _print_table(console, "BlockIdx|To BlockIdx|Count|State", rows, "blocks")


@command("info cuda kernels")
def kernels(console: Console, text: str) -> None:
    """:: Show the running kernel."""
    session = console.session
    if session.driver is None:
        return console.say("No CUDA kernels.")
    launch, number = session.driver.launch, session.launch_number
    row = ["*", str(number), "0", str(number + 1), "Active", coordinates(launch.grid), coordinates(launch.block)]
    return _print_table(
        console, "Kernel|Dev|Grid|Status|GridDim|BlockDim|Invocation", [[*row, f"{short_name(launch.kernel)}()"]], ""
    )


@command("info cuda devices")
def devices(console: Console, text: str) -> None:
    """:: Show the emulated device."""
    device = console.session.device
    major, minor = device.compute_major, device.compute_minor
    row = [
        "*",
        "0",
        device.name,
        f"sm_{major}{minor}",
        str(device.sm_count),
        str(device.max_threads_per_sm // LANES),
        str(LANES),
    ]
    _print_table(console, "Dev|Name|SM Type|SMs|Warps/SM|Lanes/Warp", [row], "")
