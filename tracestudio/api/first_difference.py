"""Find the first event in which two recorded launches differ, in flat memory."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.progress import Progress
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import LANES, Extra
from tracestudio.trace.launch import Launch, Region
from tracestudio.trace.summary.addresses import access_positions
from tracestudio.trace.summary.explorer import Event, read_event

_WARP, _INSTRUCTION, _MASK, _GUARD, _ADDRESSES, _VALUES = range(6)
_WEIGHTS = np.random.default_rng(0).integers(1 << 62, size=LANES * 64) | 1  # odd, so that no single change cancels
_SLICE = 1 << 14
_NUMBERED = re.compile(r"%[a-z]{1,2}\d+|\$\w+")


class Difference(NamedTuple):
    position: int
    cause: str
    baseline: Event | None  # None if that launch has ended
    current: Event | None


def _form(text: str, kernel: str) -> str:
    """Without the kernel's name and the numbers of registers and labels, which any edit changes."""
    return "".join(_NUMBERED.sub("", text.replace(f"{kernel}_param", "")).split())


class _Places:
    """Addresses as an allocation's name and an offset, which stay the same when allocations move."""

    def __init__(self, launch: Launch, numbers: dict[str, int]) -> None:
        self.regions = [Region("", 0, 0), *sorted(launch.regions, key=lambda region: region.address)]
        self.starts, self.sizes = (np.array([region[field] for region in self.regions], np.int64) for field in (1, 2))
        self.bases = np.array([1 + numbers.setdefault(region.name, len(numbers)) for region in self.regions]) << 48

    def relative(self, addresses: NDArray[np.int64]) -> NDArray[np.int64]:
        found = np.searchsorted(self.starts, addresses, "right") - 1
        offsets = addresses - self.starts[found]
        return np.where((found >= 0) & (offsets < self.sizes[found]), self.bases[found] + offsets, addresses)

    def name(self, address: int) -> str:
        region = next((each for each in self.regions if 0 <= address - each.address < each.size), None)
        return f"{region.name} + {address - region.address:,}" if region else f"{address:#x}"


def _fingerprints(
    chunk: Chunk, instructions: NDArray[np.int64], places: _Places, with_values: bool
) -> NDArray[np.int64]:
    """Six numbers for each event."""
    runs, accesses, lengths = chunk.runs, chunk.accesses, chunk.runs["length"].astype(np.int64)
    ends = np.cumsum(lengths)
    prints = np.zeros((6, lengths.sum()), np.int64)
    prints[_WARP], prints[[_MASK, _GUARD]] = np.repeat(runs["warp"], lengths), np.repeat(runs["mask"], lengths)
    prints[_INSTRUCTION] = instructions[np.repeat(runs["first"] - ends + lengths, lengths) + np.arange(prints.shape[1])]
    prints[_GUARD, ends - 1] = runs["taken"]
    events = access_positions(chunk) - chunk.start
    for start in range(0, len(accesses), _SLICE):
        rows = slice(start, start + _SLICE)
        addresses = places.relative(chunk.addresses(rows))
        np.add.at(prints[_ADDRESSES], events[rows], addresses @ _WEIGHTS[:LANES] + accesses["space"][rows])
        if with_values and chunk.memory_values is not None:
            starts = np.append(chunk.value_starts, len(chunk.memory_values))[start : start + _SLICE + 1]
            ranks = np.arange(starts[0], starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
            weighted = chunk.memory_values[starts[0] : starts[-1]] * _WEIGHTS.take(ranks, mode="wrap")
            np.add.at(prints[_VALUES], events[rows], np.add.reduceat(weighted, starts[:-1] - starts[0]))
    return prints


def _identical(old: Chunk, new: Chunk) -> bool:
    columns = ((getattr(old, name), getattr(new, name)) for name in ("runs", "accesses", "offsets", "memory_values"))
    return old.start == new.start and all(a is None or b is None or a.tobytes() == b.tobytes() for a, b in columns)


def _cause(aspect: int, launches: Sequence[Launch], places: Sequence[_Places], old: Event, new: Event) -> str:
    baseline, current = launches
    if aspect == _WARP:
        return f"warp {new.warp:,} runs where warp {old.warp:,} did"
    if aspect == _INSTRUCTION:
        was, now = baseline.code.instructions[old.instruction], current.code.instructions[new.instruction]
        return f"the warp runs `{' '.join(now.text.split())}` where it ran `{' '.join(was.text.split())}`"
    if aspect == _MASK:
        return f"the active lanes are {new.mask:#010x}, and were {old.mask:#010x}"
    if aspect == _GUARD:
        return f"the guard holds for lanes {new.taken:#010x}, and held for {old.taken:#010x}"
    if aspect == _VALUES:
        return "the values that are loaded or stored differ"
    for before, after in zip(old.requests, new.requests, strict=False):
        for lane in np.flatnonzero(places[0].relative(before.addresses) != places[1].relative(after.addresses)):
            there, here = places[0].name(int(before.addresses[lane])), places[1].name(int(after.addresses[lane]))
            return f"lane {lane} accesses {here}, and accessed {there}"
    return "the lanes access other spaces"


def first_difference(baseline: Launch, current: Launch, progress: Progress) -> Difference | None:
    """Events differ by warp, instruction, lanes or addresses, and by values where both launches hold them."""
    launches, numbers = (baseline, current), dict[str, int]()
    texts = [
        np.array(
            [numbers.setdefault(_form(each.text, launch.kernel), len(numbers)) for each in launch.code.instructions]
        )
        for launch in launches
    ]
    places = [_Places(launch, numbers) for launch in launches]
    same_code, with_values = np.array_equal(texts[0], texts[1]), Extra.MEMORY_VALUES in baseline.extras & current.extras
    streams, position = [(chunk for chunk in launch.chunks if len(chunk.runs)) for launch in launches], 0
    chunks = [next(stream, None) for stream in streams]
    while (old := chunks[0]) and (new := chunks[1]):
        progress("Comparing events", min(position / max(current.warp_instructions, 1), 1))
        ends = [chunk.start + int(chunk.runs["length"].sum(dtype=np.int64)) for chunk in (old, new)]
        if not (same_code and _identical(old, new)):
            was, now = (
                _fingerprints(chunk, own, place, with_values)[:, position - chunk.start : min(ends) - chunk.start]
                for chunk, own, place in zip((old, new), texts, places, strict=True)
            )
            if (unequal := was != now).any():
                event = int(unequal.any(axis=0).argmax())
                events = read_event(old, position + event), read_event(new, position + event)
                return Difference(
                    position + event, _cause(int(unequal[:, event].argmax()), launches, places, *events), *events
                )
        position = min(ends)
        chunks = [next(streams[side], None) if ends[side] == position else chunks[side] for side in range(2)]
    if not any(chunks):
        return None
    cause = "the launch ends, and the baseline goes on" if chunks[0] else "the launch goes on, and the baseline ends"
    return Difference(position, cause, *(read_event(chunk, position) if chunk else None for chunk in chunks))
