"""A launch's traced values and printf lines as columns, to filter, sort and plot."""

import math
import operator
import re

import numpy as np
from numpy.typing import NDArray

from tracestudio.debugger.formatting import coordinates
from tracestudio.trace.columns import LANES
from tracestudio.trace.launch import Launch, Printed

COLUMNS = ("Event", "Block", "Thread", "Line", "Tag", "Message", "Value", "Type")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|\b(?:inf|nan)\b)"
_LAST_NUMBER = re.compile(rf"(?<![\w.])({_NUMBER})[^\d]*$", re.IGNORECASE)
_TERM = re.compile(rf"(?:\b(value|thread|block|line|event)\s*)?(<=|>=|==|!=|<|>|=)\s*({_NUMBER})", re.IGNORECASE)
_RELATIONS = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge, "!=": operator.ne}
Rows = NDArray[np.int64]


def _number(row: Printed) -> float:
    """A printf line stands for the last number in it."""
    if row.type:
        return math.nan if isinstance(row.value, str) else row.value
    match = _LAST_NUMBER.search(row.text, row.text.rfind(" ") + 1) or _LAST_NUMBER.search(row.text[-200:])
    return float(match[1]) if match else math.nan


class Values:
    """A series is one expression or one printf call. Blocks and threads are numbered along x, then y, then z."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.rows = launch, launch.printed
        warps, lanes, instructions, positions = (
            np.fromiter((row[field] for row in self.rows), np.int64) for field in range(1, 5)
        )
        blocks, warp_places = np.divmod(warps, launch.warps_per_block)
        self.numbers = {
            "event": positions - 1,
            "block": blocks,
            "thread": warp_places * LANES + lanes,
            "line": launch.code.lines[instructions],
            "value": np.fromiter(map(_number, self.rows), float),
        }
        self.grid_threads = blocks * math.prod(launch.block) + self.numbers["thread"]
        names: dict[str | int, int] = {}
        keys = (
            f"{row.tag}: {row.message}" if row.type else line
            for row, line in zip(self.rows, self.numbers["line"].tolist(), strict=True)
        )
        self.series = np.fromiter((names.setdefault(key, len(names)) for key in keys), np.int64)
        self.series_names = [key if isinstance(key, str) else f"printf, line {key}" for key in names]

    def cell(self, index: int, column: str) -> str:
        row = self.rows[index]
        if column in ("Event", "Line"):
            return str(self.numbers[column.lower()][index])
        if column in ("Block", "Thread"):
            return coordinates(self.launch.locate(row.warp, row.lane)[column == "Thread"])
        if column == "Value" and row.type:
            return str(np.float32(row.value) if row.type.endswith("float") else row.value)
        if column == "Message":
            return row.message or row.text.rstrip("\n")
        return {"Tag": row.tag if row.type else "printf", "Type": row.type}.get(column, "")

    def matching(self, query: str, series: int = -1) -> Rows:
        """The rows that pass all the query's comparisons, such as `thread<32 >0.5`, and hold all its other words."""
        keep = self.series == series if series >= 0 else np.ones(len(self.rows), bool)
        for name, sign, text in _TERM.findall(query):
            column, number = self.numbers[name.lower() or "value"], float(text)
            if math.isnan(number):
                keep &= np.isnan(column) == (sign != "!=")
            else:
                relation = _RELATIONS.get(sign, operator.eq)
                is_single = np.array(
                    [not name.lower().removeprefix("value") and r.type.endswith("float") for r in self.rows], bool
                )
                with np.errstate(over="ignore"):  # a float equals the shortest text that stands for it
                    keep &= relation(column, np.where(is_single, float(np.float32(number)), number))
        rows = np.flatnonzero(keep)
        for word in _TERM.sub(" ", query).lower().split():
            texts = (f"{(row := self.rows[index]).tag} {row.message} {row.text}".lower() for index in rows.tolist())
            rows = rows[np.fromiter((word in text for text in texts), bool, len(rows))]
        return rows

    def sorted(self, rows: Rows, column: str, descending: bool) -> Rows:
        keys = self.numbers[column.lower()][rows] if column.lower() in self.numbers else None
        if keys is None:
            ranks = {text: rank for rank, text in enumerate(sorted({self.cell(i, column) for i in rows.tolist()}))}
            keys = np.array([ranks[self.cell(index, column)] for index in rows.tolist()])
        return rows[np.argsort(-keys if descending else keys, kind="stable")]

    def to_plot(self, rows: Rows, across: NDArray[np.int64], most: int) -> Rows:
        """The rows with finite values; of too many, each stretch's lowest and highest."""
        values = self.numbers["value"]
        rows = rows[np.isfinite(values[rows])]
        if len(rows) <= most:
            return rows
        x = across[rows] - across[rows].min()
        cells = (x / (x.max() + 1) * (most // 2)).astype(np.int64)
        order = np.lexsort((values[rows], cells))
        ends = np.flatnonzero(np.diff(cells[order], append=-1))
        return rows[order[np.union1d(ends, np.append(0, ends[:-1] + 1))]]
