"""Turn the walk's notes into findings, one for each problem and pair of source lines."""

import dataclasses
from pathlib import PurePath
from typing import Any

from tracestudio.plugins.checking.checker import Checker
from tracestudio.plugins.checking.notes import Problem
from tracestudio.plugins.checking.ordering import stamp_parts
from tracestudio.trace.columns import LANES, RANK_SHIFT, Space
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Launch
from tracestudio.trace.names import variable_name

_RACES = Problem.READ_AFTER_WRITE, Problem.WRITE_AFTER_READ, Problem.WRITE_AFTER_WRITE, Problem.SAME_VALUE


def _place(launch: Launch, space: Space, address: int) -> str:
    if space == Space.GLOBAL:
        named = [(each.name, each.address, each.size) for each in launch.regions]
    else:
        named, address = launch.code.shared_variables * (space == Space.SHARED), address % (1 << RANK_SHIFT)
    within = next(
        (
            f" (byte {address - start:,} of {variable_name(name)})"
            for name, start, size in named
            if 0 <= address - start < size
        ),
        "",
    )
    return f"{space.name.lower()} address {address:#x}{within}"


def _line(launch: Launch, instruction: int, beside: int) -> str:
    static = launch.code.instructions[instruction]
    elsewhere = static.file != launch.code.instructions[beside].file
    return f"line {static.line}" + f" of {PurePath(static.file or launch.code.module).name}" * elsewhere


def _verb(launch: Launch, instruction: int, writes: bool) -> str:
    atomic = launch.code.instructions[instruction].opcode in ("atom", "red")
    return "updates atomically" if atomic else "writes" if writes else "reads"


def _race(checker: Checker, note: Any) -> tuple[str, str]:
    launch, problem, warp = checker.launch, note["problem"], note["thread"] // LANES
    number, place, lane, _ = stamp_parts(checker.state.launch[0], note["other"])
    block, thread = launch.locate(number * launch.warps_per_block + place, lane)
    where = _place(launch, Space(note["space"]), note["address"])
    if number != warp // launch.warps_per_block:
        who, cure = f"thread {thread} of block {block}", "a fence and an atomic, or another launch,"
    elif place != warp % launch.warps_per_block:
        who, cure = f"thread {thread} of the same block", "__syncthreads()"
    else:
        who, cure = f"thread {thread} of the same warp", "__syncwarp()"
    line = _line(launch, note["other_instruction"], note["instruction"])
    if problem == Problem.SAME_VALUE:
        return f"stores the same value to {where} as {who} does on {line}, in no fixed order", "warning"
    ours = _verb(launch, note["instruction"], problem != Problem.READ_AFTER_WRITE)
    theirs = _verb(launch, note["other_instruction"], problem != Problem.WRITE_AFTER_READ)
    message = f"{ours} {where}, which {who} {theirs} on {line} with nothing in between; {cure} would order them"
    if problem == Problem.WRITE_AFTER_WRITE and not checker.has_values:
        message += ". A stored trace does not show whether both store the same value"
    return message, "error"


def _finding(checker: Checker, note: Any) -> Finding:
    launch, problem, space, severity = checker.launch, note["problem"], None, "error"
    if problem == Problem.STRAY_LANE:
        text, lanes = launch.code.instructions[note["instruction"]].text, note["other"]
        kind, message = "barrier", f"lanes {lanes:#010x} execute `{text}`, but its member mask omits them"
    elif problem == Problem.DIVERGENT_BARRIER:
        _, thread = launch.locate(*divmod(note["other"], LANES))
        line = _line(launch, note["other_instruction"], note["instruction"])
        kind = "barrier"
        message = (
            f"waits at this barrier while thread {thread} waits at another, on {line}; a block must reach the same one"
        )
    elif problem == Problem.UNINITIALIZED:
        kind, space = "uninitialized", Space(note["space"]).name.lower()
        message = f"reads {_place(launch, Space(note['space']), note['address'])}, which nothing has written"
    else:
        kind, space, (message, severity) = "race", Space(note["space"]).name.lower(), _race(checker, note)
    warp, lane = divmod(note["thread"], LANES)
    return dataclasses.replace(launch.finding(kind, message, note["instruction"], warp, lane, space), severity=severity)


def findings(checker: Checker) -> list[Finding]:
    table, instructions = checker.state.notes, checker.launch.code.instructions
    notes = [dict(zip(table.dtype.names, row, strict=True)) for row in table[table["key"] != 0].tolist()]
    # A read that comes too early finds nothing written, and the race says why.
    too_early = {note["other_instruction"] for note in notes if note["problem"] == Problem.WRITE_AFTER_READ}
    groups: dict[tuple[Any, ...], list[Any]] = {}
    for note in sorted(notes, key=lambda note: (note["problem"], note["instruction"], note["other_instruction"])):
        if note["problem"] != Problem.UNINITIALIZED or note["instruction"] not in too_early:
            sides = [instructions[index] for index in (note["instruction"], note["other_instruction"]) if index >= 0]
            problem = "race" if note["problem"] in _RACES else note["problem"]
            key = problem, note["space"], frozenset((side.file, side.line) for side in sides)
            groups.setdefault(key, []).append(note)
    found = []
    for group in groups.values():
        finding, count = _finding(checker, group[0]), sum(note["count"] for note in group)
        found.append(dataclasses.replace(finding, message=finding.message + f" ({count:,} cases)" * (count > 1)))
    if checker.stopped:
        found.append(Finding("unchecked", f"the checks ended early, since {checker.stopped}", severity="warning"))
    return sorted(found, key=lambda finding: (finding.severity != "error", finding.file, finding.line))
