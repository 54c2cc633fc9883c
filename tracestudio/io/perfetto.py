"""A trace in the JSON format of Perfetto and chrome://tracing. One nanosecond stands for one warp instruction."""

import functools
import json
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from tracestudio.io.exporting import numbered_chunks, readable_name
from tracestudio.io.row_text import RowText
from tracestudio.progress import Progress
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.code import Code
from tracestudio.trace.launch import Launch, Recording

BYTES_PER_SLICE = 130
_EVENTS, _SCHEDULE = 1, 2  # process numbers
_LAUNCHES, _COPIES, _BLOCKS, _FIRST_WARP = range(1, 5)  # track numbers
_MOST_MARKS = 10_000  # of printed lines and findings, each
_SLICE = ',\n{"ph":"X","pid":1,"tid":<track>,"ts":<start:m>,"dur":<length:m>,"name":'
_RUN = _SLICE + '<line>,"args":{"block":<block>,"instruction":<first>,"lanes":<lanes>,"mask":"<mask:x>"}}'
_BLOCK = _SLICE + '"block <block>"}'
_PLACED = ',\n{"ph":"X","pid":2,"tid":<track>,"ts":<start:m>,"dur":<length:m>,"name":"block <block>"}'


class Detail(NamedTuple):
    """What one slice stands for: a run, a warp's turn, or the turn of `blocks` blocks."""

    name: str
    blocks: int = 1
    slices: int = 0


def _slice_starts(chunk: Chunk, launch: Launch, detail: Detail) -> Any:
    if detail.name == "runs":
        return np.arange(len(chunk.runs))
    keys = chunk.runs["warp"].astype(np.int64) // (
        1 if detail.name == "warps" else launch.warps_per_block * detail.blocks
    )
    return np.flatnonzero(np.diff(keys, prepend=-1))


def choose_detail(recording: Recording, most: int, progress: Progress) -> Detail:
    """The finest that gives at most about `most` slices."""
    counts = dict.fromkeys(("runs", "warps", "blocks"), 0)
    for _, launch, chunk in numbered_chunks(recording, progress):
        for name in [name for name, count in counts.items() if count <= most or name == "blocks"]:
            counts[name] += len(_slice_starts(chunk, launch, Detail(name)))
    name = next((name for name, count in counts.items() if count <= most), "blocks")
    return Detail(name, max(1, -(-counts[name] // most)), min(counts[name], most))


def _event(phase: str, name: str, track: int, process: int = _EVENTS, **fields: Any) -> bytes:
    return b",\n" + json.dumps({"ph": phase, "pid": process, "tid": track, "name": name, **fields}).encode()


def _track(number: int, name: str, process: int = _EVENTS) -> bytes:
    named = _event("M", "thread_name", number, process, args={"name": name})
    return named + _event("M", "thread_sort_index", number, process, args={"sort_index": number})


def _run_text(code: Code) -> RowText:
    places = [json.dumps(f"{PurePath(each.file or code.module).name}:{each.line}") for each in code.instructions]
    return RowText(_RUN, {"line": places})


def _slices(recording: Recording, origins: list[int], detail: Detail, progress: Progress) -> Iterator[Any]:
    run_text, block_text = functools.lru_cache(64)(_run_text), RowText(_BLOCK, {})
    for number, launch, chunk in numbered_chunks(recording, progress):
        starts = _slice_starts(chunk, launch, detail)
        runs, lengths = chunk.runs[starts], np.add.reduceat(chunk.runs["length"], starts, dtype=np.int64)
        blocks, places = np.divmod(runs["warp"], launch.warps_per_block)
        columns = {
            "track": _BLOCKS if detail.name == "blocks" else _FIRST_WARP + places,
            "start": origins[number] + chunk.start + np.cumsum(lengths) - lengths,
            "length": lengths,
            "block": blocks,
            "line": runs["first"] + runs["length"] - 1,
            "first": runs["first"],
            "lanes": np.bitwise_count(runs["mask"]),
            "mask": runs["mask"],
        }
        yield from (run_text(launch.code) if detail.name == "runs" else block_text).lines(columns)


def _launches(recording: Recording, origins: list[int], detail: Detail) -> Iterator[bytes]:
    lines_left = findings_left = _MOST_MARKS
    for launch, start, end in zip(recording.launches, origins, origins[1:], strict=False):
        metrics = {key: value for key, value in launch.metrics.items() if np.isfinite(float(value))}
        about = {"grid": launch.grid, "block": launch.block, "complete": launch.complete, **metrics}
        yield _event("X", readable_name(launch.kernel), _LAUNCHES, ts=start / 1e3, dur=(end - start) / 1e3, args=about)
        for finding in (findings := launch.findings[:findings_left]):
            yield _event("i", finding.kind, _LAUNCHES, ts=start / 1e3, args={"message": str(finding)})
        for line in (lines := launch.printed[:lines_left] if lines_left else []):
            track = _BLOCKS if detail.name == "blocks" else _FIRST_WARP + line.warp % launch.warps_per_block
            text = f"{line.message}: {line.value}" if line.type else line.text.strip()
            yield _event("i", text, track, ts=(start + line.position) / 1e3, args={"lane": line.lane})
        lines_left, findings_left = lines_left - len(lines), findings_left - len(findings)
    for copy in recording.copies:
        start = origins[min(max(copy.before_launch, 0), len(origins) - 1)]
        yield _event("i", copy.kind, _COPIES, ts=start / 1e3, args={"bytes": copy.size, "stream": copy.stream})


def _schedule(recording: Recording, most: int) -> Iterator[Any]:
    """Where and when the timing model puts the blocks, in real time."""
    origin, tracks, text = 0.0, set[int](), RowText(_PLACED, {})
    for launch in recording.launches:
        if "timing" not in launch.results or "block_start" not in (arrays := launch.results["timing"].arrays):
            continue
        nanoseconds, count = 1e3 / launch.device.clock_mhz, min(len(arrays["block_start"]), most)
        start, end = (np.rint(origin + arrays[f"block_{edge}"][:count] * nanoseconds) for edge in ("start", "end"))
        track = 1 + (arrays["block_sm"][:count].astype(np.int64) << 10 | arrays["block_slot"][:count])
        blocks = np.arange(count) * arrays["block_stride"][0]
        yield from text.lines({"track": track, "start": start, "length": end - start, "block": blocks})
        origin, most = origin + launch.metrics["cycles"] * nanoseconds, most - count
        tracks.update(np.unique(track).tolist())
    yield from (_track(each, f"SM {each - 1 >> 10}, slot {each - 1 & 1023}", _SCHEDULE) for each in sorted(tracks))
    if tracks:
        yield _event("M", "process_name", 0, _SCHEDULE, args={"name": "Blocks on SMs (estimated time)"})


def pieces(recording: Recording, detail: Detail, most: int, progress: Progress) -> Iterator[Any]:
    launches = recording.launches
    origins = np.cumsum([0, *(each.recorded_instructions or each.warp_instructions for each in launches)]).tolist()
    yield b'{"displayTimeUnit":"ns","traceEvents":['
    yield _event("M", "process_name", 0, args={"name": "Order of execution (1 ns = 1 warp instruction)"})[1:]
    yield _track(_LAUNCHES, "Launches") + _track(_COPIES, "Copies") * bool(recording.copies)
    if detail.name == "blocks":
        yield _track(_BLOCKS, "Blocks")
    else:
        warps = max((launch.warps_per_block for launch in launches), default=0)
        yield from (_track(_FIRST_WARP + place, f"Warp {place}") for place in range(warps))
    yield from _launches(recording, origins, detail)
    yield from _slices(recording, origins, detail, progress)
    yield from _schedule(recording, most)
    yield b"\n]}\n"
