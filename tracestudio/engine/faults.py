"""Put the engine's faults into words."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tracestudio.engine.layout import Fault, PathState
from tracestudio.engine.listing import is_users_file
from tracestudio.engine.threads import WarpView, resident_warps
from tracestudio.ptx import flow
from tracestudio.trace.columns import LANES, AccessKind, Space
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Region

if TYPE_CHECKING:
    from tracestudio.engine.execution import Execution

_NULL_PAGE = 1 << 24
_MOST_PLACES = 6
_PLAIN = {
    Fault.TRAP: ("trap", "the kernel executed trap", None),
    Fault.STACK_OVERFLOW: (
        "stack-overflow",
        "the thread's {stack:,} bytes of stack are used up (device option stack_bytes)",
        "local",
    ),
    Fault.BAD_CALL: ("bad-call", "call through {address:#x}, which is not a function with these parameters", None),
    Fault.BAD_BRANCH: ("bad-branch", "branch index {address} lies outside its list of targets", None),
    Fault.BAD_OPERAND: ("bad-operand", "`{text}` cannot take the value {address:#x}", None),
    Fault.BROKEN_FRAME: ("out-of-bounds", "an earlier store overwrote this function's return address", "local"),
}
_WAITING = {
    PathState.AT_BARRIER: "at a barrier",
    PathState.AT_MEET: "for other lanes of their warp",
    PathState.SPINNING: "in a loop that nothing ends",
    PathState.READY: "in a loop that nothing ends",
}


def _relative_to(region: Region, address: int) -> str:
    start, end = region.address, region.address + region.size
    if address < start:
        where = f"{start - address:,} bytes before"
    else:
        where = f"{address - end:,} bytes past the end of" if address >= end else f"at offset {address - start:,} of"
    return f"{where} {region.name} ({region.size:,} bytes at {start:#x})"


def _whereabouts(execution: Execution, space: Space, address: int) -> tuple[str, str]:
    """The kind of an access outside all memory, and where it lies."""
    memory, code = execution.kernel.image.memory, execution.launch.code
    if space == Space.SHARED:
        return "out-of-bounds", f"outside the block's {execution.machine['shared_bytes']:,} bytes of shared memory"
    if space in (Space.LOCAL, Space.PARAM):
        return (
            "out-of-bounds",
            "outside the thread's stack" if space == Space.LOCAL else f"outside the parameters of {code.kernel}",
        )
    for freed in reversed(memory.freed):
        if freed.address <= address < freed.address + freed.size:
            return "use-after-free", f"{_relative_to(freed, address)}, which has been freed"
    if address < _NULL_PAGE or not memory.regions():
        return "out-of-bounds", "through a null pointer" if address < _NULL_PAGE else "and there is no allocation"
    nearest = min(memory.regions(), key=lambda each: max(each.address - address, address - each.address - each.size))
    return "out-of-bounds", _relative_to(nearest, address)


def describe(execution: Execution, fault: Any) -> Finding:
    """`fault` is a `layout.FAULT`."""
    kind, instruction, warp, lane, address, size, space, access = fault.item()
    launch, address = execution.launch, address % (1 << 64)
    space_name: str | None = Space(space).name.lower()
    action = f"{size}-byte {space_name} {AccessKind(access).name.lower()} at {address:#x}"
    if kind in _PLAIN:
        name, template, space_name = _PLAIN[kind]
        message = template.format(
            address=address, stack=execution.machine["local_bytes"], text=launch.code.instructions[instruction].text
        )
    elif kind == Fault.MISALIGNED:
        name, message = "misaligned", f"{action}, which is not a multiple of {size}"
    elif kind == Fault.READ_ONLY:
        name, message = "read-only", f"{action}, which kernels can only read"
    else:
        name, where = _whereabouts(execution, Space(space), address)
        message = f"{action}, {where}"
    return launch.finding(name, message, instruction, warp, lane, space_name)


def at_users_line(execution: Execution, finding: Finding) -> Finding:
    """In a debug build even atomicAdd and assert are calls, so a fault inside one is shown at the user's call."""
    instructions, (width, height, _) = execution.launch.code.instructions, execution.launch.block
    x, y, z = finding.thread or (0, 0, 0)
    calls = WarpView(execution, execution.machine["warp"]).call_sites((x + width * (y + height * z)) % LANES)
    chain = [instructions[pc] for pc in (finding.instruction, *calls)]
    place = next(each for each in chain if is_users_file(each.file, chain[-1].file))
    return replace(finding, file=place.file, line=place.line) if place.file else finding


def describe_deadlock(execution: Execution) -> Finding:
    """Say who waits where."""
    launch = execution.launch
    places: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for warp in resident_warps(execution):
        above = 0
        for path in warp.paths[::-1]:
            mask, state = int(path["mask"]), int(path["state"])
            if not mask & above:
                places[int(path["pc"]) - (state == PathState.AT_BARRIER), state].append((warp.number, mask))
            above |= mask
    parts = []
    for (pc, state), waiting in list(places.items())[:_MOST_PLACES]:
        block, thread = launch.locate(waiting[0][0], flow.members(waiting[0][1])[0])
        count, line = sum(mask.bit_count() for _, mask in waiting), launch.code.instructions[pc].line
        parts.append(
            f"{count:,} from thread {thread} of block {block} wait {_WAITING[PathState(state)]} on line {line}"
        )
    (pc, _), ((number, mask), *_) = next(iter(places.items()))
    return launch.finding("deadlock", "no thread can go on: " + "; ".join(parts), pc, number, flow.members(mask)[0])
