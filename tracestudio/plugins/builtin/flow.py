"""The control-flow graph with its counts and hot paths, as tables and for Graphviz."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracestudio.errors import Error
from tracestudio.io.replacing import replacing
from tracestudio.plugins import Chunk, Exporter, Generator, Launch, Metric, Recording, Result, Table, hookimpl, option
from tracestudio.plugins.models.tables import block_starts, percent, totals
from tracestudio.progress import Progress

_MOST_PATHS = 10


class Flow(Generator):
    """The control-flow graph: how many warps and threads took each edge, and the hottest paths."""

    name = "flow"
    title = "Control flow"
    uses = ("activity",)

    def begin_launch(self) -> None:
        self.took, self.passed = np.zeros((2, len(self.launch.code.instructions)), np.int64)

    def consume(self, chunk: Chunk) -> None:
        runs, size = chunk.runs, len(self.took)
        last = runs["first"].astype(np.intp) + runs["length"] - 1
        self.took += totals(last, runs["taken"] != 0, size)
        self.passed += totals(last, runs["taken"] != runs["mask"], size)

    def end_launch(self) -> Result:
        code, starts = self.launch.code, block_starts(self.launch.code)
        sources, targets, warps, threads = self._edges(starts.tolist()).T
        work = np.add.reduceat(self.launch.results["activity"].per_instruction["executions"].values, starts)
        paths = _hot_paths(work.tolist(), sources.tolist(), targets.tolist(), warps.tolist())
        lines = code.lines[starts]
        return Result(
            metrics={
                "basic_blocks": Metric(len(starts), "Basic blocks"),
                "basic_blocks_reached": Metric(int(np.count_nonzero(work)), "Basic blocks reached"),
            },
            tables=[
                Table(
                    "Hot paths",
                    {
                        "line": [int(lines[path[0]]) for path in paths],
                        "basic blocks": [" → ".join(map(str, path)) for path in paths],
                        "lines": [" → ".join(map(str, dict.fromkeys(lines[path]))) for path in paths],
                        "warp instructions %": [float(percent(work[path].sum(), work.sum())) for path in paths],
                    },
                ),
                Table(
                    "Edges",
                    {
                        "line": lines[sources],
                        "from": sources,
                        "to": targets,
                        "to line": lines[targets],
                        "warps": warps,
                        "threads": threads,
                    },
                ),
            ],
        )

    def _edges(self, starts: list[int]) -> np.ndarray:
        """Rows of a basic block, its successor, and the warps and threads that went from one to the other."""
        instructions, activity = self.launch.code.instructions, self.launch.results["activity"]
        executions, lanes, active = (
            activity.per_instruction["executions"].values,
            activity.arrays["lanes"],
            activity.arrays["active_lanes"],
        )
        number = {start: index for index, start in enumerate(starts)}
        edges, indexed = [], []
        for block, end in enumerate([*starts[1:], len(instructions)]):
            last, static = end - 1, instructions[end - 1]
            for successor in dict.fromkeys(static.successors):
                if static.opcode == "brx" and successor in static.targets:
                    indexed.append((block, successor))
                    continue
                if static.opcode not in ("bra", "brx", "ret", "exit") or static.targets == (end,):
                    counts = executions[last], lanes[last]
                elif successor in static.targets:
                    counts = self.took[last], active[last]
                else:
                    counts = self.passed[last], lanes[last] - active[last]
                edges.append((block, number[successor], *counts))
        for block, successor in indexed:  # an indexed branch brought those that came no other way
            others = [edge for edge in edges if edge[1] == number[successor]]
            warps, threads = (
                executions[successor] - sum(e[2] for e in others),
                lanes[successor] - sum(e[3] for e in others),
            )
            edges.append((block, number[successor], max(warps, threads > 0), threads))
        return np.array(sorted(edges), np.int64).reshape(-1, 4)


def _hot_paths(work: list[int], sources: list[int], targets: list[int], warps: list[int]) -> list[list[int]]:
    """From the busiest block that is left, follow the busiest edges both ways."""
    onward: dict[int, int] = {}
    backward: dict[int, int] = {}
    for count, source, target in sorted(zip(warps, sources, targets, strict=True)):
        if count:
            onward[source], backward[target] = target, source
    left = {block for block, count in enumerate(work) if count}
    paths: list[list[int]] = []
    while left and len(paths) < _MOST_PATHS:
        path = [max(sorted(left), key=work.__getitem__)]
        left.remove(path[0])
        for following, end in (onward, -1), (backward, 0):
            while (block := following.get(path[end], -1)) in left:
                left.remove(block)
                path = [*path, block] if end else [block, *path]
        paths.append(path)
    return sorted(paths, key=lambda path: -sum(work[block] for block in path))


def _quoted(lines: list[str]) -> str:
    return '"' + "".join(line.replace("\\", "\\\\").replace('"', '\\"') + "\\l" for line in lines) + '"'


def _graph(launch: Launch, all_instructions: bool) -> str:
    code, edges = launch.code, launch.results["flow"].tables[1].columns
    blocks = launch.results["activity"].tables[1].columns
    starts, work = blocks["instruction"].tolist(), blocks["warp instructions"]
    lines = [
        f"digraph {{\n  label={_quoted([code.kernel])};",
        '  node [shape=box, style=filled, fontname="monospace"];',
    ]
    for block, (start, end) in enumerate(zip(starts, [*starts[1:], len(code.instructions)], strict=True)):
        text = [
            f"block {block}, line {code.lines[start]}",
            f"{blocks['warp entries'][block]:,} warps, {blocks['active lanes %'][block]:.0f}% of lanes",
            *(each.text for each in code.instructions[start:end] if all_instructions),
        ]
        lines.append(
            f'  {block} [label={_quoted(text)}, fillcolor="0.03 {0.7 * work[block] / max(work.max(), 1):.2f} 1"];'
        )
        last = code.instructions[end - 1]
        if len(last.successors) > 1 and last.reconvergence in starts:
            lines.append(f"  {block} -> {starts.index(last.reconvergence)} [style=dotted, constraint=false];")
    for source, target, warps in zip(edges["from"], edges["to"], edges["warps"], strict=True):
        lines.append(
            f'  {source} -> {target} [label="{warps:,}", penwidth={1 + 4 * warps / max(edges["warps"].max(), 1):.1f}];'
        )
    return "\n".join([*lines, "}\n"])


class Dot(Exporter):
    """One launch's control-flow graph for Graphviz. Hot blocks are red, and dotted edges lead to where lanes meet."""

    name = "dot"
    title = "Control-flow graph (Graphviz)"
    suffix = ".dot"

    @dataclass(frozen=True)
    class Options:
        launch: int = option(0, "Launch", minimum=0)
        all_instructions: bool = option(False, "List each block's instructions")

    def export(self, recording: Recording, path: Path, progress: Progress) -> str:
        from tracestudio.plugins.analysis import Analysis

        if self.options.launch >= len(recording.launches):
            raise Error(f"there is no launch {self.options.launch}; the trace has {len(recording.launches)}")
        launch = recording.launches[self.options.launch]
        if "flow" not in launch.results:
            if not launch.chunks:
                raise Error("this launch was not recorded; run it again with recording, or with the generator flow")
            launch = Launch(launch.code, launch.device, launch.grid, launch.block, chunks=launch.chunks)
            analysis = Analysis(["flow"])
            analysis.begin_launch(launch)
            try:
                for index, chunk in enumerate(launch.chunks):
                    progress("Counting", index / len(launch.chunks))
                    analysis.consume(chunk)
            finally:
                analysis.end_launch(launch)
        if launch.results["flow"].error:
            raise Error(launch.results["flow"].error)
        with replacing(path) as file:
            file.write(_graph(launch, self.options.all_instructions).encode())
        return f"Wrote the control-flow graph of {launch.kernel} to {path}"


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Flow]


@hookimpl
def tracestudio_exporters() -> list[type[Exporter]]:
    return [Dot]
