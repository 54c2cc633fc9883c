"""A trace as CSV tables. Each function yields the bytes of one table."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from tracestudio.io.cells import csv_line
from tracestudio.io.exporting import numbered_chunks, readable_name
from tracestudio.io.row_text import RowText
from tracestudio.progress import Progress
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.code import Code
from tracestudio.trace.columns import LANES, AccessKind, Space
from tracestudio.trace.launch import Launch, Recording

_PLACE = "launch,kernel,position,block,warp,instruction,file,line,opcode,mask,lanes"
_PLACE_TEMPLATE = "<launch>,<kernel>,<position>,<block>,<warp>,<instruction>,<static>,<mask:x>,<lanes>"
_LANE_COLUMNS = [f"lane{lane}" for lane in range(LANES)]
_ACCESSES_AT_ONCE = 1 << 14


def _row_text(template: str, code: Code) -> RowText:
    static = [
        (PurePath(each.file or code.module).name, each.line, ".".join((each.opcode, *each.modifiers)))
        for each in code.instructions
    ]
    texts = {
        "kernel": [csv_line([readable_name(code.kernel)]).rstrip("\r\n")],
        "static": [csv_line(each).rstrip("\r\n") for each in static],
        "space": [each.name.lower() for each in Space],
        "kind": [each.name.lower() for each in AccessKind],
    }
    return RowText(f"{_PLACE_TEMPLATE},{template}\r\n", texts)


def _place(number: int, launch: Launch, chunk: Chunk, rows: Any, instructions: Any, masks: Any) -> dict[str, Any]:
    """The columns that all events have. `rows` are of the chunk's runs."""
    lengths = chunk.runs["length"].astype(np.int64)
    origins = chunk.start + np.cumsum(lengths) - lengths - chunk.runs["first"]
    blocks, warps = np.divmod(chunk.runs["warp"][rows], launch.warps_per_block)
    numbers = {"launch": number, "kernel": 0, "position": origins[rows] + instructions, "block": blocks, "warp": warps}
    return numbers | {
        "instruction": instructions,
        "static": instructions,
        "mask": masks,
        "lanes": np.bitwise_count(masks),
    }


def events(recording: Recording, progress: Progress) -> Iterator[Any]:
    """A row for each warp instruction, with the first of its accesses."""
    yield f"{_PLACE},guard_mask,space,access,bytes,address\r\n".encode()
    text = functools.lru_cache(64)(functools.partial(_row_text, "<guard:x>,<space>,<kind>,<size>,<base:x>"))
    for number, launch, chunk in numbered_chunks(recording, progress):
        runs, accesses = chunk.runs, chunk.accesses[::-1]
        ends = np.cumsum(runs["length"], dtype=np.int64)
        rows, origins = np.repeat(np.arange(len(runs)), runs["length"]), ends - runs["length"] - runs["first"]
        columns = _place(number, launch, chunk, rows, np.arange(len(rows)) - origins[rows], runs["mask"][rows])
        columns["guard"] = columns["mask"].copy()
        columns["guard"][ends - 1] = runs["taken"]
        places = (origins[accesses["run"]] + accesses["instruction"]).clip(0, len(rows) - 1)
        for name in ("space", "kind", "size", "base"):
            columns[name] = np.full(len(rows), -1)
            columns[name][places] = accesses[name]
        yield from text(launch.code).lines(columns)


def accesses(recording: Recording, progress: Progress) -> Iterator[Any]:
    """A row for each access of a warp, with every lane's address."""
    yield f"{_PLACE},space,access,bytes,{','.join(_LANE_COLUMNS)}\r\n".encode()
    template = "<space>,<kind>,<size>," + ",".join(f"<{name}:x>" for name in _LANE_COLUMNS)
    text = functools.lru_cache(64)(functools.partial(_row_text, template))
    for number, launch, chunk in numbered_chunks(recording, progress):
        for start in range(0, len(chunk.accesses), _ACCESSES_AT_ONCE):
            some = chunk.accesses[rows := slice(start, start + _ACCESSES_AT_ONCE)]
            columns = _place(number, launch, chunk, some["run"], some["instruction"], some["mask"])
            columns |= {name: some[name] for name in ("space", "kind", "size")}
            yield from text(launch.code).lines(columns | dict(zip(_LANE_COLUMNS, chunk.addresses(rows).T, strict=True)))


def _by_launch(
    recording: Recording, progress: Progress, headings: Sequence[str], rows: Callable[[Launch], Iterable[Iterable[Any]]]
) -> Iterator[bytes]:
    yield csv_line(["launch", "kernel", *headings]).encode()
    for number, launch in enumerate(recording.launches):
        progress("Exporting", number / len(recording.launches))
        for row in rows(launch):
            yield csv_line([number, readable_name(launch.kernel), *row]).encode(errors="replace")


def metrics(recording: Recording, progress: Progress) -> Iterator[bytes]:
    keys = list(dict.fromkeys(key for launch in recording.launches for key in launch.metrics))

    def rows(launch: Launch) -> Iterator[list[Any]]:
        yield [*launch.grid, *launch.block, launch.device.name, launch.complete, *map(launch.metrics.get, keys)]

    shape = [f"{name}_{axis}" for name in ("grid", "block") for axis in "xyz"]
    return _by_launch(recording, progress, [*shape, "device", "complete", *keys], rows)


def _per_instruction(launch: Launch) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        return {
            f"{name}.{key}": (each.values if each.per is None else each.values / each.per).tolist()
            for name, result in launch.results.items()
            for key, each in result.per_instruction.items()
        }


def instructions(recording: Recording, progress: Progress) -> Iterator[bytes]:
    """A row for each static instruction, with the generators' values."""
    keys = list(dict.fromkeys(key for launch in recording.launches for key in _per_instruction(launch)))

    def rows(launch: Launch) -> Iterator[list[Any]]:
        columns = _per_instruction(launch)
        for index, each in enumerate(launch.code.instructions):
            values = [columns[key][index] if key in columns else None for key in keys]
            place = index, each.file or launch.code.module, each.line, each.text
            yield [*place, *(value if value == value else None for value in values)]  # NaN is an empty cell

    return _by_launch(recording, progress, ["instruction", "file", "line", "text", *keys], rows)


def findings(recording: Recording, progress: Progress) -> Iterator[bytes]:
    fields = "severity", "kind", "space", "file", "line", "block", "thread", "message"
    return _by_launch(
        recording,
        progress,
        fields,
        lambda launch: ([getattr(each, name) for name in fields] for each in launch.findings),
    )


def printed(recording: Recording, progress: Progress) -> Iterator[bytes]:
    def rows(launch: Launch) -> Iterator[list[Any]]:
        for each in launch.printed:
            place = each.position, *divmod(each.warp, launch.warps_per_block), each.lane
            traced = (each.tag, each.message, each.type, each.value) if each.type else [None] * 4
            yield [*place, launch.code.instructions[each.instruction].line, each.text, *traced]

    headings = "position", "block", "warp", "lane", "line", "text", "tag", "message", "type", "value"
    return _by_launch(recording, progress, headings, rows)
