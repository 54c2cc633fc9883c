"""Who touches chosen ranges of memory."""

import re
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from tracestudio.jit import compiled
from tracestudio.options import OptionError
from tracestudio.plugins import (
    AccessKind,
    Chunk,
    Finding,
    Generator,
    Metric,
    PerInstruction,
    Result,
    Space,
    Table,
    hookimpl,
    option,
)
from tracestudio.trace.chunk import active_addresses
from tracestudio.trace.columns import CODE_WINDOW, CONST_WINDOW, LANES, lane_flags

_NUMBER = r"\s*(0[xX][0-9a-fA-F]+|[0-9]+)\s*"
_ADDRESSES = re.compile(rf"(?:(shared)\s*:?)?{_NUMBER}(?:([-+]){_NUMBER})?", re.IGNORECASE)
_NAMED = re.compile(rf"([^\W\d][^\[\]]*?)\s*(?:\[(?:{_NUMBER})?(?:\s*(:)\s*(?:{_NUMBER})?)?\])?")
_HEADINGS = "range", "line", "instruction", "access", "block", "thread", "byte of the range", "bytes"


class _Range(NamedTuple):
    text: str
    name: str  # of an allocation or a shared variable, whose elements `start` and `end` then count
    space: Space
    start: int
    end: int | None


def _integer(text: str) -> int:
    return int(text, 16 if text.lower().startswith("0x") else 10)


def _parse(text: str) -> _Range:
    if found := _ADDRESSES.fullmatch(text):
        shared, start, sign, other = found.groups()
        end = _integer(other or "1") + (_integer(start) if sign != "-" else 0)
        parsed = _Range(text, "", Space.SHARED if shared else Space.GLOBAL, _integer(start), end)
    elif found := _NAMED.fullmatch(text):
        name, start, colon, stop = found.groups()
        single = _integer(start) + 1 if start and not colon else None
        parsed = _Range(text, name, Space.GLOBAL, _integer(start or "0"), _integer(stop) if stop else single)
    else:
        raise OptionError(f"{text!r} is no range; write NAME, NAME[3], NAME[0:16], 0x1000+64 or shared:0-128")
    if parsed.end is not None and not parsed.start < parsed.end < 1 << 62:
        raise OptionError(f"the range {text!r} is empty or lies beyond all addresses")
    return parsed


@compiled
def _count(accesses: Any, offsets: Any, bounds: Any, counts: Any, by_instruction: Any, touches: Any) -> None:
    """`bounds` has each range's space, start and end. `touches` marks the accesses that reach any."""
    addresses = np.empty(LANES, np.int64)
    for row in range(len(accesses)):
        access = accesses[row]
        lanes, low, high = active_addresses(access, offsets, addresses), access.base, access.base
        for rank in range(lanes):
            low, high = min(low, addresses[rank]), max(high, addresses[rank])
        for index in range(len(bounds)):
            before, end, hits = bounds[index, 1] - access.size, bounds[index, 2], 0
            if bounds[index, 0] == access.space and high > before and low < end:
                for rank in range(lanes):
                    hits += (addresses[rank] > before) & (addresses[rank] < end)
                counts[index, access.kind] += hits
                by_instruction[access.instruction] += hits
                touches[row] |= hits > 0


class Watch(Generator):
    """Counts and lists the accesses to chosen allocations, elements or addresses."""

    name = "watch"
    title = "Watched ranges"

    @dataclass(frozen=True)
    class Options:
        ranges: str = option(
            "",
            "Ranges",
            help="NAME, NAME[3], NAME[0:16], 0x1000+64 or shared:0-128, with commas between; empty for all allocations",
        )
        most_rows: int = option(1000, "Most accesses to list", minimum=0, maximum=1_000_000)

        def __post_init__(self) -> None:
            self.parsed()

        def parsed(self) -> list[_Range]:
            return [_parse(text.strip()) for text in re.split(r"[,;\n]", self.ranges) if text.strip()]

    def begin_launch(self) -> None:
        places = {name: (Space.SHARED, offset, size, 1) for name, offset, size in self.launch.code.shared_variables}
        places |= {name: places[full] for full in places if (name := _own_name(full)) not in places}
        for region in self.launch.regions:
            space = Space.CONST if CONST_WINDOW <= region.address < CODE_WINDOW else Space.GLOBAL
            places[region.name] = space, region.address, region.size, np.dtype(region.dtype).itemsize
        self.ranges: list[_Range] = []
        self.findings = []
        for each in self.options.parsed() or [
            _Range(r.name, r.name, Space.GLOBAL, 0, None) for r in self.launch.regions
        ]:
            if not each.name:
                self.ranges.append(each)
            elif each.name in places:
                space, address, size, step = places[each.name]
                size = size or self.launch.shared_bytes
                end = size if each.end is None else min(each.end * step, size)
                self.ranges.append(each._replace(space=space, start=address + each.start * step, end=address + end))
            else:
                message = f"this launch has no {each.name!r} to watch; it has {', '.join(places) or 'no named memory'}"
                self.findings.append(Finding("watch", message, severity="warning"))
        self.bounds = np.array([(each.space, each.start, each.end) for each in self.ranges], np.int64).reshape(-1, 3)
        self.counts = np.zeros((len(self.ranges), len(AccessKind)), np.int64)
        self.by_instruction = np.zeros(len(self.launch.code.instructions), np.int64)
        self.rows: list[tuple[Any, ...]] = []

    def consume(self, chunk: Chunk) -> None:
        room, touches = self.options.most_rows - len(self.rows), np.zeros(len(chunk.accesses), np.bool_)
        _count(chunk.accesses, chunk.offsets, self.bounds, self.counts, self.by_instruction, touches)
        rows, listed = np.flatnonzero(touches)[:room], list[tuple[int, ...]]()
        accesses, addresses = chunk.accesses[rows], chunk.addresses(rows)
        for index, (space, start, end) in enumerate(self.bounds.tolist() if len(rows) else ()):
            hits = (addresses + accesses["size"][:, None] > start) & (addresses < end) & lane_flags(accesses["mask"])
            ranks, lanes = (each[:room] for each in np.nonzero(hits & (accesses["space"] == space)[:, None]))
            listed += zip(rows[ranks].tolist(), lanes.tolist(), repeat(index), addresses[ranks, lanes].tolist())
        for row, lane, index, address in sorted(listed)[:room]:
            access, watched = chunk.accesses[row], self.ranges[index]
            pc, kind = int(access["instruction"]), AccessKind(access["kind"]).name.lower()
            who = map(str, self.launch.locate(int(chunk.runs["warp"][access["run"]]), lane))
            self.rows.append(
                (
                    watched.text,
                    int(self.launch.code.lines[pc]),
                    pc,
                    kind,
                    *who,
                    address - watched.start,
                    int(access["size"]),
                )
            )

    def end_launch(self) -> Result:
        counts = dict(zip(("loads", "stores", "atomics"), self.counts.T, strict=True))
        return Result(
            metrics={"watched_accesses": Metric(int(self.counts.sum()), "Lanes' accesses to watched ranges")},
            tables=[
                Table("Watched ranges", {"range": [each.text for each in self.ranges]} | counts),
                Table(
                    "First watched accesses",
                    {name: [row[place] for row in self.rows] for place, name in enumerate(_HEADINGS)},
                ),
            ],
            per_instruction={"watched_accesses": PerInstruction("Watched accesses", self.by_instruction)},
            findings=self.findings,
        )


def _own_name(symbol: str) -> str:
    """A function's shared variable is mangled with its function: `_ZZ6kernelE4tile` is `tile`."""
    for found in re.finditer(r"E(\d+)", symbol):
        if len(symbol) - found.end() == int(found[1]):
            return symbol[found.end() :]
    return symbol


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Watch]
