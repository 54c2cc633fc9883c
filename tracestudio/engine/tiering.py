"""Decide when a kernel's hot blocks are worth fusing, and hand the fused code to the scheduler.

`TRACESTUDIO_TIER=handlers` never fuses, and `TRACESTUDIO_TIER=fused` fuses everything before it first runs.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tracestudio import loader
from tracestudio.engine.codegen import affine, shapes
from tracestudio.engine.codegen.affine import Shape
from tracestudio.engine.codegen.fused import Geometry
from tracestudio.engine.codegen.fusion import fused_function, parts
from tracestudio.engine.memory import host_address
from tracestudio.engine.program import Program
from tracestudio.engine.threads import WarpView, resident_warps
from tracestudio.trace.columns import LANES, lane_flags
from tracestudio.trace.findings import Dim3

if TYPE_CHECKING:
    from tracestudio.engine.execution import Execution

_BREAK_EVEN = 30_000  # executions in which fused code earns back the time to compile one instruction
_USUAL_SIZE = 10  # lines of IR for an instruction. A matrix product has many more, and compiles that much longer
_WARM = 300  # executions below which a block of a large kernel is left out
_SMALL_KERNEL = 400  # instructions; such a kernel is fused whole, so that its cached code serves every input
_WORTH_REPEATING = 5_000  # warp instructions after which a small kernel is fused if it is launched again
_REGULAR, _IRREGULAR = range(2)


@dataclass
class _Fused:
    wanted: frozenset[int] = frozenset()
    # By the blocks of a function, and the pcs of their probes.
    addresses: dict[tuple[frozenset[int], frozenset[int]], int] = field(default_factory=dict)


def _thread_shape(indices: NDArray[np.uint32], size: int) -> Shape | None:
    """The shape of one axis of %tid, given by warp and lane, if all warps have the same pattern."""
    offsets = indices.astype(np.int64) - indices[:, :1]
    if size == 1:
        return Shape(affine.FLAT, 32, 0)
    if (offsets != offsets[0]).any():
        return None
    bases = int(np.bitwise_or.reduce(indices[:, 0]))
    return Shape(affine.pattern_of(offsets[0].tolist(), 32), affine.trailing_zeros(bases, 32), None if bases else 0)


class Tiering:
    def __init__(self, program: Program, steps: NDArray[Any], block: Dim3, thread_indices: NDArray[np.uint32]) -> None:
        self.program, self.steps = program, steps
        self.geometry = Geometry(block, tuple(_thread_shape(thread_indices[:, axis], block[axis]) for axis in range(3)))
        self.forced = os.environ.get("TRACESTUDIO_TIER", "")
        self._starts = np.array([each.start for each in program.blocks])
        self._lengths = np.array([each.end - each.start for each in program.blocks])
        self._costs = self._lengths.copy()  # of compiling, in usual instructions
        self._facts: dict[int, shapes.Facts] = {}
        self._fused: dict[tuple[int, bool, bool], _Fused] = {}
        self._installed: tuple[bool, bool] | None = None
        self._checks: list[NDArray[np.int64]] = []
        self._unreviewed = 0  # warp instructions that handlers have run

    def probes_changed(self) -> None:
        """Make fused code call a debugger's probes where they now are."""
        self._installed = None

    def review(self, execution: Execution) -> None:
        """Called before native code goes on."""
        machine = execution.machine
        mode = bool(machine["recording"]), bool(machine["debugging"])
        self._unreviewed += int(machine["unfused"])
        machine["unfused"] = 0
        if self.forced == "handlers":
            return
        if self.forced == "fused" and mode != self._installed:
            self._fuse(int(machine["irregular"]), mode, range(len(self._starts)), execution)
        if mode != self._installed:
            self._install(mode, execution)
        if self._unreviewed >= _WORTH_REPEATING:
            self._unreviewed = 0
            for variant in (_REGULAR, _IRREGULAR):
                if variant not in self._facts and self._hot_blocks(variant, execution):
                    self._analyse(variant, mode, execution)  # which may raise the costs
                if hot := self._hot_blocks(variant, execution):
                    self._fuse(variant, mode, hot, execution)

    def note_end(self, execution: Execution) -> None:
        self._unreviewed += int(execution.machine["unfused"])

    def _hot_blocks(self, variant: int, execution: Execution) -> list[int]:
        """The blocks to add to the fused code, if compiling it is likely to pay."""
        executions = self.steps["executions"][self._starts, variant]
        fused = self.steps["fused"][self._starts, variant] != 0
        executions[fused] = 0
        # The blocks that are done say how much is still to come; without any, expect as much again.
        expected = executions / (execution.fraction_done or 0.5)
        small = len(self.steps) <= _SMALL_KERNEL
        hot = np.full(len(expected), expected.any()) if small else expected >= _WARM
        saving = float(expected[hot] @ self._lengths[hot])
        relaunched = small and execution.position == 0 and saving >= 2 * _WORTH_REPEATING
        pays = hot.any() and (relaunched or saving >= _BREAK_EVEN * self._costs[hot | fused].sum())
        return np.flatnonzero(hot).tolist() if pays else []

    def _analyse(self, variant: int, mode: tuple[bool, bool], execution: Execution) -> None:
        self._facts[variant] = facts = shapes.analyse(self.program, self.geometry, variant == _REGULAR, mode[1])
        for index, size in facts.sizes.items():
            self._costs[index] = max(self._costs[index], size // _USUAL_SIZE)
        if variant == _REGULAR:
            self._watch_speculation(execution)

    def _fuse(self, variant: int, mode: tuple[bool, bool], blocks: Iterable[int], execution: Execution) -> None:
        if variant not in self._facts:
            self._analyse(variant, mode, execution)
        facts, fused = self._facts[variant], self._fused.setdefault((variant, *mode), _Fused())
        fused.wanted |= frozenset(blocks) & facts.shapes.keys()
        self._install(mode, execution)

    def _install(self, mode: tuple[bool, bool], execution: Execution) -> None:
        """Compile one function at most, so that a large kernel can be cancelled between them."""
        self.steps["fused"] = 0
        probes, may_compile, is_whole = np.flatnonzero(self.steps["probe"]).tolist(), True, True
        for variant, facts in self._facts.items():
            fused = self._fused.get((variant, *mode), _Fused())
            for part in parts(self.program, facts, fused.wanted):
                probed = frozenset(pc for pc in probes if self.program.steps[pc].block in part)
                if (part, probed) not in fused.addresses:
                    if not may_compile:
                        is_whole = False
                        continue
                    text = fused_function(self.program, self.geometry, facts, part, probed, *mode)
                    fused.addresses[part, probed] = loader.load_ir(text, "fused", level=2)
                    may_compile = self.forced == "fused"
                self.steps["fused"][self._starts[sorted(part)], variant] = fused.addresses[part, probed]
        if mode[1] and _REGULAR in self._facts:  # a debugger may have changed registers, or gone back in time
            self._verify_warps(execution)
        self._installed = mode if is_whole else None

    def _watch_speculation(self, execution: Execution) -> None:
        """Handlers do not check that a widened value keeps its pattern, so the scheduler does it after them."""
        registers = self.program.links.registers
        for pc, results in self._facts[_REGULAR].speculated.items():
            rows = [(registers.offsets[r], registers.types[r].bytes, *shape.pattern) for r, shape in results.items()]
            self._checks.append(
                np.array([*(number for row in rows if 0 < row[1] <= 8 for number in row), -1], np.int64)
            )
            self.steps["pattern_checks"][pc] = host_address(self._checks[-1])
        if any(self._facts[_REGULAR].speculated.values()):
            self._verify_warps(execution)

    def _verify_warps(self, execution: Execution) -> None:
        for warp in resident_warps(execution):
            warp.record["irregular"] |= not all(self._has_shapes(warp, path) for path in warp.paths)

    def _has_shapes(self, warp: WarpView, path: Any) -> bool:
        index = self.program.steps[path["pc"]].block
        if path["calls"] or self._starts[index] != path["pc"]:
            return False
        active = lane_flags(path["mask"])[0]
        for register, shape in self._facts[_REGULAR].shapes.get(index, {}).items():
            data = warp.register(register)
            if len(data) == LANES and data.shape[1] <= 8:
                values = data.view(f"i{data.shape[1]}")[:, 0]
                if np.unique((values - np.array(shape.pattern, values.dtype))[active]).size > 1:
                    return False
        return True
