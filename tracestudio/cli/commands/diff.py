"""Compare a trace with a baseline: metrics, source lines and the first event that differs."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracestudio.api import runs
from tracestudio.api.comparison import Change, Comparison, change_columns, compare
from tracestudio.cli.rendering import column_table as table
from tracestudio.cli.terminal import ProgressLine, printable
from tracestudio.cuda.demangle import short_name
from tracestudio.errors import Error
from tracestudio.trace.launch import Launch
from tracestudio.trace.wording import counted

_SHOWN_LAUNCHES, _SHOWN_LINES = 5, 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", type=Path, metavar="BASELINE", help="a .tstrace file or MacSim's kernel_config.txt")
    parser.add_argument("trace", type=Path, metavar="TRACE", help="the one to compare with it")
    parser.add_argument("--launch", type=int, metavar="N", help="only this launch, counted from 0")
    parser.add_argument("--baseline-launch", type=int, metavar="N", help="against this launch of the baseline")
    parser.add_argument("--full", action="store_true", help="every launch and line that differs")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--exit-code", action="store_true", help="exit with 3 if the traces differ")


def _pairs(arguments: argparse.Namespace, old_count: int, new_count: int) -> list[tuple[int, int]]:
    old, new = arguments.baseline_launch, arguments.launch
    if old is None and new is None:
        return [(index, index) for index in range(min(old_count, new_count))]
    old, new = new if old is None else old, old if new is None else new
    for path, index, count in ((arguments.baseline, old, old_count), (arguments.trace, new, new_count)):
        if not 0 <= index < count:
            raise Error(f"{path} has no launch {index}; it has {count:,}, counted from 0")
    return [(old, new)]


def _describe(index: int, old: Launch, new: Launch, found: Comparison, full: bool) -> Iterator[str]:
    yield f"launch {index}: {short_name(new.kernel)}" + f", against {short_name(old.kernel)}" * (
        old.kernel != new.kernel
    )
    if changed := [each for each in found.metrics.values() if each.differs]:
        names = [each.title for each in changed]
        yield from ("", *(f"  {line}" for line in table({"metric": names, **change_columns(changed)}, len(changed))))
    for measure, rows in found.lines.items():
        if rows:
            columns = {measure: [row.place for row in rows], **change_columns([row.change for row in rows])}
            lines = table({**columns, "source": [row.text for row in rows]}, len(rows) if full else _SHOWN_LINES)
            yield from ("", *(f"  {line}" for line in lines))
    yield from ("", f"  {found.verdict}", "")


def _plain(pair: tuple[int, int], found: Comparison) -> dict[str, Any]:
    def values(change: Change) -> dict[str, Any]:
        return {"baseline": change.baseline, "current": change.current}

    return {
        "baseline_launch": pair[0],
        "launch": pair[1],
        "differs": found.differs,
        "metrics": {key: values(change) for key, change in found.metrics.items()},
        "lines": {
            measure: [
                {"file": r.file, "line": r.line, "baseline_line": r.baseline_line} | values(r.change) for r in rows
            ]
            for measure, rows in found.lines.items()
        },
        "events_compared": found.events_compared,
        "first_difference": found.first and {"position": found.first.position, "cause": found.first.cause},
    }


def run(arguments: argparse.Namespace) -> int:
    with ProgressLine() as progress:
        old, new = (runs.open(path, progress).launches for path in (arguments.baseline, arguments.trace))
        found = {pair: compare(old[pair[0]], new[pair[1]], progress) for pair in _pairs(arguments, len(old), len(new))}
    differing = [pair for pair, each in found.items() if each.differs]
    uneven = len(old) != len(new) and arguments.launch is None and arguments.baseline_launch is None
    if arguments.json:
        launches = [_plain(pair, each) for pair, each in found.items()]
        print(json.dumps({"baseline_launches": len(old), "current_launches": len(new), "launches": launches}, indent=1))
    else:
        for was, now in differing[: None if arguments.full else _SHOWN_LAUNCHES]:
            print(printable("\n".join(_describe(now, old[was], new[now], found[was, now], arguments.full))))
        total = counted(len(found), "launch")
        print(f"Differences in {len(differing):,} of {total}." if differing else f"No differences in {total}.")
        if uneven:
            print(f"The baseline has {counted(len(old), 'launch')}, and the trace has {len(new):,}.")
        if blind := sum(not each.events_compared for each in found.values()):
            print(f"The events of {counted(blind, 'launch')} were not recorded alike, and not compared.")
    return 3 if arguments.exit_code and (differing or uneven) else 0
