"""How often each instruction ran, with how many lanes, and where warps diverged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.plugins import Chunk, Generator, Metric, PerInstruction, Result, RunFlag, Table, hookimpl, option
from tracestudio.plugins.models.classes import kinds
from tracestudio.plugins.models.tables import block_starts, instruction_table, percent, ratio, totals
from tracestudio.trace.columns import FULL_MASK, LANES


def _busy_slices(masks: NDArray[Any], width: int) -> NDArray[np.uint8]:
    """How many groups of `width` consecutive lanes have an active lane."""
    shift = 1
    while shift < width:
        masks, shift = masks | masks >> shift, 2 * shift
    return np.bitwise_count(masks & np.uint32(FULL_MASK // ((1 << width) - 1)))


class Activity(Generator):
    """SIMD efficiency, divergent branches and stack depth, by instruction and by basic block."""

    name = "activity"
    title = "Activity and branches"
    on_by_default = True
    repeatable = True

    @dataclass(frozen=True)
    class Options:
        simd_width: int = option(
            16,
            "SIMD width",
            unit="lanes",
            choices=(1, 2, 4, 8, 16, 32),
            help="For temporal SIMT: a warp issues in slices of this width, and skips those with no active lane",
        )
        issue_count: int = option(2, "Slices issued a cycle", minimum=1, maximum=1024, help="For temporal SIMT")

    def begin_launch(self) -> None:
        self.size = len(self.launch.code.instructions) + 1
        # A run adds at its first instruction and takes away after its last, so running sums give the counts.
        self.steps = {name: np.zeros(self.size, np.int64) for name in ("executions", "lanes", "full", "slices")}
        self.guarded_off, self.splits = np.zeros((2, self.size), np.int64)
        self.depth_sum = self.deepest = 0

    def consume(self, chunk: Chunk) -> None:
        runs, size = chunk.runs, self.size
        first = runs["first"].astype(np.intp)
        end = first + runs["length"]
        every = np.bincount(first, minlength=size) - np.bincount(end, minlength=size)
        for name, whole in (
            ("executions", 1),
            ("lanes", LANES),
            ("full", 1),
            ("slices", LANES // self.options.simd_width),
        ):
            self.steps[name] += whole * every
        # Most runs are converged and unguarded. Only the others need a closer look.
        mask, paths = runs["mask"], runs["paths"]
        if (partial := np.flatnonzero(mask != FULL_MASK)).size:
            masks, starts, ends = mask[partial], first[partial], end[partial]
            idle_slices = LANES // self.options.simd_width - _busy_slices(masks, self.options.simd_width)
            for name, idle in ("lanes", np.bitwise_count(~masks)), ("full", None), ("slices", idle_slices):
                self.steps[name] -= totals(starts, idle, size) - totals(ends, idle, size)
        skipped = mask & ~runs["taken"]
        self.guarded_off += totals(end, np.bitwise_count(skipped), size)
        self.splits += np.bincount(end[runs["flags"] & np.uint8(RunFlag.SPLIT) != 0], minlength=size)
        self.deepest = max(self.deepest, int(paths.max(initial=0)))
        self.depth_sum += int((paths.astype(np.uint16) * runs["length"]).sum())

    def end_launch(self) -> Result:
        code = self.launch.code
        executions, lanes, full, slices = (np.cumsum(steps)[:-1] for steps in self.steps.values())
        splits, active = self.splits[1:], lanes - self.guarded_off[1:]
        is_branch = kinds(code).is_branch
        total, branches, divergent = executions.sum(), executions[is_branch].sum(), splits[is_branch].sum()
        branch_columns = {
            "executions": executions,
            "divergent": splits,
            "divergent %": percent(splits, executions),
            "lanes that took it %": percent(active, lanes),
        }
        return Result(
            metrics={
                "simd_efficiency_percent": Metric(percent(lanes.sum(), LANES * total), "SIMD efficiency", "%"),
                "activity_factor_percent": Metric(
                    percent(np.where(is_branch, lanes, active).sum(), LANES * total), "Lanes whose guard held", "%"
                ),
                "full_warp_percent": Metric(percent(full.sum(), total), "Instructions with all 32 lanes", "%"),
                "branches": Metric(int(branches), "Branches"),
                "divergent_branches": Metric(int(divergent), "Divergent branches"),
                "divergent_branch_percent": Metric(percent(divergent, branches), "Branches that diverge", "%"),
                "max_stack_depth": Metric(self.deepest, "Deepest divergence stack"),
                "mean_stack_depth": Metric(ratio(self.depth_sum, total), "Mean divergence stack"),
                "simd_slices": Metric(int(slices.sum()), f"Busy slices of {self.options.simd_width} lanes"),
                "simd_issue_cycles": Metric(-(-slices.sum() // self.options.issue_count), "Cycles to issue them"),
            },
            tables=[
                instruction_table("Branches", code, np.flatnonzero(is_branch & (executions > 0)), branch_columns),
                self._basic_blocks(executions, lanes),
            ],
            per_instruction={
                "executions": PerInstruction("Executions", executions),
                "lane_efficiency": PerInstruction("Active lanes", lanes * (100 / LANES), executions, "%"),
                "divergent_branches": PerInstruction("Divergent branches", splits),
            },
            arrays={"lanes": lanes, "active_lanes": active},
        )

    def _basic_blocks(self, executions: NDArray[np.int64], lanes: NDArray[np.int64]) -> Table:
        code = self.launch.code
        starts = block_starts(code)
        barriers = kinds(code).is_block_barrier.astype(np.int64)
        instructions, threads, waits = (np.add.reduceat(each, starts) for each in (executions, lanes, barriers))
        return Table(
            "Basic blocks",
            {
                "line": code.lines[starts],
                "instruction": starts,
                "warp entries": executions[starts],
                "thread entries": lanes[starts],
                "warp instructions": instructions,
                "active lanes %": percent(threads, LANES * instructions),
                "barriers": waits,
            },
        )


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Activity]
