"""Run a launch file over a grid of settings, into one table and a trace for each point."""

import contextlib
import itertools
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracestudio.api import settings
from tracestudio.api.sweep_points import OK, Point, Row, make_point, named_files
from tracestudio.api.sweep_workers import run_points
from tracestudio.caching import read_entry, write_entry
from tracestudio.errors import Error
from tracestudio.io.cells import csv_line
from tracestudio.io.launch_file import LaunchFile, read_launch_file
from tracestudio.io.replacing import cannot_write, replacing
from tracestudio.progress import Progress, silent

MAX_POINTS = 100_000
_TABLE = "results.csv"
_FINISHED = ".finished"  # holds each finished point's rows


@dataclass
class Sweep:
    table: Path
    rows: list[Row]  # one for each launch of each point
    points: int
    resumed: int  # the points that an earlier sweep had finished
    failures: list[tuple[Row, str]]  # a point's values, and what went wrong


def sweep(
    target: str | os.PathLike[str] | Callable[[Row], LaunchFile],
    vary: Mapping[str, Iterable[Any]],
    folder: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Sweep:
    """`target` is a launch file, or makes one from parameters. Points that `folder` holds already are not run again."""
    if jobs is not None and jobs < 1:
        raise Error(f"a sweep needs at least one process, not {jobs}")
    make = target if callable(target) else lambda parameters: read_launch_file(Path(target), parameters)
    points, folder = _points(make, vary, progress), Path(folder).absolute()
    if (folder / _TABLE).exists() and not (folder / _FINISHED).is_dir():
        raise Error(f"{folder / _TABLE} is not a sweep's, so it is not replaced; choose another folder")
    try:
        (folder / _FINISHED).mkdir(parents=True, exist_ok=True)
    except OSError as problem:
        raise cannot_write(folder, problem) from None
    ended = {point.name: rows for point in points if (rows := _finished(point, folder))}
    resumed, missing = len(ended), [point for point in points if point.name not in ended]
    before = {point.name: named_files(point) for point in missing}

    def tick() -> None:
        progress(f"Sweeping, {len(ended)} of {len(points)} points done", len(ended) / len(points))

    try:
        with contextlib.closing(
            run_points(missing, folder, jobs or os.process_cpu_count() or 1, scheduler, tick)
        ) as running:
            for point, rows in running:
                ended[point.name] = rows
                if rows[0]["status"] == OK:
                    # A file that changed meanwhile is one that the program writes.
                    read = [each for each in named_files(point).items() if each in before[point.name].items()]
                    write_entry(folder / _FINISHED / point.name, json.dumps([rows, dict(read)]).encode())
                tick()
    finally:
        table = [point.values | row | point.values for point in points for row in ended.get(point.name, ())]
        if table:
            _write_table(table, folder / _TABLE)
    failures = [(point.values, status) for point in points if (status := ended[point.name][0]["status"]) != OK]
    return Sweep(folder / _TABLE, table, len(points), resumed, failures)


def _points(make: Callable[[Row], LaunchFile], vary: Mapping[str, Iterable[Any]], progress: Progress) -> list[Point]:
    axes = {name: list(itertools.islice(values, MAX_POINTS + 1)) for name, values in vary.items()}
    if not axes or not 1 <= math.prod(map(len, axes.values())) <= MAX_POINTS:
        raise Error(f"a sweep varies at least one thing, over 1 to {MAX_POINTS:,} points in all")
    points = {}
    for combination in itertools.product(*axes.values()):
        progress("Checking the points", None)
        values = dict(zip(axes, combination, strict=True))
        launch_file = make({name: value for name, value in values.items() if not settings.is_setting(name)})
        for name in sorted(filter(settings.is_setting, values)):  # a device before its fields
            settings.change(launch_file, name, values[name])
        point = make_point(values, launch_file)
        points[point.name] = point
    return list(points.values())


def _finished(point: Point, folder: Path) -> list[Row] | None:
    if content := read_entry(folder / _FINISHED / point.name):
        rows, read = json.loads(content)
        if (folder / rows[0]["trace"]).exists() and read.items() <= named_files(point).items():
            return rows
    return None


def _write_table(rows: list[Row], path: Path) -> None:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with replacing(path) as file:
        for line in [columns, *([row.get(key, "") for key in columns] for row in rows)]:
            file.write(csv_line(line).encode(errors="replace"))
