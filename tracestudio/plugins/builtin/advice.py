"""A few findings in plain words, the costliest first."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tracestudio.plugins import AccessKind, Finding, Generator, Launch, Result, Space, hookimpl, option
from tracestudio.plugins.models.classes import kinds
from tracestudio.plugins.models.requests import IRREGULAR, SECTOR_BYTES
from tracestudio.plugins.models.tables import block_starts
from tracestudio.trace.code import Code
from tracestudio.trace.columns import LANES

_VERBS = {AccessKind.LOAD: "reads", AccessKind.STORE: "writes", AccessKind.ATOMIC: "updates"}
_MOST_BRANCHES = 32
_SCATTERED = 1.5  # transactions for each one needed; below this, uneven steps are those of rows that wrap or repeat
_IN_ROWS = "its rows are misaligned or have gaps"


class _Loss(NamedTuple):
    cycles: float  # of one SM's issue slots, banks or share of L2: a common measure for ranking
    instruction: int
    text: str


def _number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _sector_cycles(launch: Launch) -> float:
    return SECTOR_BYTES * launch.device.sm_count / launch.device.l2_bytes_per_cycle


def _pattern(stride: int, size: float, waste: float) -> str:
    if stride == IRREGULAR:
        return "its lanes' addresses are scattered" if waste >= _SCATTERED else _IN_ROWS
    if stride == 0:
        return "several lanes use one address"
    return _IN_ROWS if abs(stride) <= size else f"lanes are {abs(stride):,} bytes apart"


def _access_losses(launch: Launch) -> Iterator[_Loss]:
    sites, by_line = launch.results["memory"].arrays, defaultdict(list)
    excess = sites["transactions"] - sites["needed"]
    for row in np.flatnonzero((excess > 0) | (sites["space"] == Space.LOCAL)):
        static = launch.code.instructions[sites["instruction"][row]]
        by_line[static.file, static.line, sites["space"][row], sites["kind"][row]].append(row)
    for (_, _, space, kind), rows in by_line.items():
        worst, requests = rows[excess[rows].argmax()], sites["requests"][rows].sum()
        used, needed = (_number(sites[name][rows].sum() / requests) for name in ("transactions", "needed"))
        instruction, lost, verb = int(sites["instruction"][worst]), excess[rows].sum(), _VERBS[kind]
        size = sites["bytes"][worst] / max(launch.results["activity"].arrays["active_lanes"][instruction], 1)
        why = _pattern(int(sites["worst_stride"][worst]), size, sites["transactions"][worst] / sites["needed"][worst])
        if space == Space.LOCAL:
            lost = sites["transactions"][rows].sum()
            text = f"{verb} {lost:,} sectors of local memory"
            text += ": arrays with a varying index, and variables whose address is taken, live there"
            yield _Loss(lost * _sector_cycles(launch), instruction, text)
        elif space == Space.SHARED:
            text = f"{verb} shared memory with bank conflicts, in {used} wavefronts a request where {needed} would do"
            yield _Loss(lost, instruction, f"{text}: {why}")
        elif space == Space.CONST:
            yield _Loss(lost, instruction, f"reads {used} constant addresses a request, which are served one by one")
        else:
            text = f"{verb} {used} sectors a request where {needed} would do: {why}"
            yield _Loss(lost * _sector_cycles(launch), instruction, text)


def _controlled(code: Code, ends: dict[int, int], branch: int) -> list[int]:
    """The instructions between a branch and the place where its lanes meet again."""
    waiting, seen = list(code.instructions[branch].successors), {code.instructions[branch].reconvergence}
    found: list[int] = []
    while waiting:
        if (start := waiting.pop()) not in seen and start in ends:
            seen.add(start)
            found += range(start, ends[start])
            waiting += code.instructions[ends[start] - 1].successors
    return found


def _divergence_losses(launch: Launch) -> Iterator[_Loss]:
    """Idle lanes count against the innermost divergent branch around them."""
    activity, code = launch.results["activity"], launch.code
    executions, splits = (activity.per_instruction[key].values for key in ("executions", "divergent_branches"))
    lanes, width = activity.arrays["lanes"], math.prod(launch.block) / launch.warps_per_block
    starts = block_starts(code).tolist()
    ends = dict(zip(starts, [*starts[1:], len(executions)], strict=True))
    branches = [index for index in np.argsort(-splits, kind="stable")[:_MOST_BRANCHES].tolist() if splits[index]]
    regions = {branch: _controlled(code, ends, branch) for branch in branches}
    owner = np.full(len(executions), -1)
    for branch in sorted(branches, key=lambda branch: (-len(regions[branch]), splits[branch])):
        owner[regions[branch]] = branch
    by_line = defaultdict(list)
    for branch in branches:
        by_line[code.instructions[branch].file, code.instructions[branch].line].append(branch)
    for same in by_line.values():
        owned = np.isin(owner, same)
        if issued := executions[owned].sum():
            text = (
                f"splits its warp in {splits[same].sum():,} of {executions[same].sum():,} executions: "
                f"the code that depends on it runs with {_number(lanes[owned].sum() / issued)} of 32 lanes"
            )
            yield _Loss((issued - lanes[owned].sum() / width) / launch.device.schedulers_per_sm, same[0], text)


def _precision_losses(launch: Launch) -> Iterator[_Loss]:
    device, executions = launch.device, launch.results["activity"].per_instruction["executions"].values
    doubles = executions * (kinds(launch.code).classes == "Double precision")
    widens = executions[kinds(launch.code).opcodes == "cvt.f64.f32"].any()
    if widens and doubles.any() and device.fp64_lanes < device.fp32_lanes:
        slower = device.fp32_lanes / device.fp64_lanes
        text = (
            f"computes in double precision, {_number(slower)} times slower here than single: is a literal's f missing?"
        )
        yield _Loss(doubles.sum() * LANES / device.fp32_lanes * (slower - 1), int(doubles.argmax()), text)


def _shape_notes(launch: Launch) -> Iterator[str]:
    device, threads, blocks = launch.device, math.prod(launch.block), math.prod(launch.grid)
    if (idle := 1 - threads / (LANES * launch.warps_per_block)) >= 0.1:
        yield f"blocks of {threads} threads leave {idle:.0%} of their warps' lanes empty: use a multiple of 32"
    limits = device.block_limits(threads, launch.code.static_shared_bytes + launch.shared_bytes)
    limiter = min(limits, key=limits.__getitem__)
    occupancy = limits[limiter] * launch.warps_per_block * LANES / device.max_threads_per_sm
    if blocks < device.sm_count:
        yield f"the grid has work for only {blocks} of the {device.sm_count} SMs"
    elif occupancy <= 0.5 and blocks > limits[limiter] * device.sm_count:
        yield f"an SM holds at most {occupancy:.0%} of the warps that it could: the limit is its room for {limiter}"


class Advice(Generator):
    """What costs this launch the most, in plain words, with the line and the size of the loss."""

    name = "advice"
    title = "Advice"
    uses = ("activity", "memory")
    on_by_default = True
    repeatable = True

    @dataclass(frozen=True)
    class Options:
        most: int = option(5, "Most findings", minimum=1, maximum=1000)
        least_percent: float = option(3.0, "Smallest loss to report", unit="%", minimum=0, maximum=100)

    def end_launch(self) -> Result:
        launch, sites = self.launch, self.launch.results["memory"].arrays
        weights = np.where(np.isin(sites["space"], (Space.SHARED, Space.CONST)), 1, _sector_cycles(launch))
        issued = launch.results["activity"].per_instruction["executions"].values.sum()
        work = issued / launch.device.schedulers_per_sm + (sites["transactions"] * weights).sum()
        findings = []
        for loss in sorted(
            [*_access_losses(launch), *_divergence_losses(launch), *_precision_losses(launch)], reverse=True
        ):
            if loss.cycles > 0 and 100 * (share := min(loss.cycles / work, 1)) >= self.options.least_percent:
                static = launch.code.instructions[loss.instruction]
                message = f"line {static.line} {loss.text} (an estimated {share:.0%} of the launch's work)"
                file = static.file or launch.code.module
                findings.append(
                    Finding(
                        "advice", message, file=file, line=static.line, instruction=loss.instruction, severity="note"
                    )
                )
        findings += [Finding("advice", text, severity="note") for text in _shape_notes(launch)]
        return Result(findings=findings[: self.options.most])


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Advice]
