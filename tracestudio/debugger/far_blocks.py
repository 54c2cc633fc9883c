"""Conditions that name a block cannot hold before it starts, so the way there needs no probes and stays fused."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.debugger.breakpoints import Breakpoint
from tracestudio.debugger.datatypes import DebugError
from tracestudio.debugger.expressions import Node
from tracestudio.debugger.inspection import StoppedLanes
from tracestudio.debugger.naming import Namespace, parse_in
from tracestudio.debugger.symbols import Symbols
from tracestudio.engine.threads import WarpView
from tracestudio.trace.launch import unravel

_MOST_BLOCKS = 1 << 20  # that are looked at
_SAME_IN_A_BLOCK = {("name", each) for each in ("blockIdx", "blockDim", "gridDim")}


class _Blocks(StoppedLanes):
    """Each of its lanes is a block of the grid."""

    def special(self, name: str) -> NDArray[Any]:
        stem, _, axis = name.partition(".")
        if stem != "%ctaid":
            return super().special(name)
        blocks: Any = self.lanes
        return np.asarray(unravel(blocks, self.warp.execution.launch.grid)["xyz".index(axis)], np.uint32)


def _conjuncts(node: Node) -> Iterator[Node]:
    if node[:2] == ("binary", "&&"):
        for operand in node.operands:
            yield from _conjuncts(operand)
    else:
        yield node


def _needs_only_the_block(node: Node) -> bool:
    if node.kind in ("literal", "member", "binary", "choice"):
        return all(map(_needs_only_the_block, node.operands))
    return node.kind == "name" and node[:2] in _SAME_IN_A_BLOCK


def first_possible_block(points: dict[int, list[Breakpoint]], symbols: Symbols, warp: WarpView) -> int:
    """No breakpoint can stop in a block from `warp`'s up to this one."""
    launch = warp.execution.launch
    start = warp.number // launch.warps_per_block
    blocks = range(start, min(math.prod(launch.grid), start + _MOST_BLOCKS))
    first = blocks.stop
    for pc, point in ((pc, point) for pc, here in points.items() for point in here):
        try:
            tests = [
                *filter(
                    _needs_only_the_block, _conjuncts(parse_in(symbols, symbols.chains[pc][0], point.condition or "1"))
                )
            ]
            if not point.condition or not tests:
                return start
            evaluator = Namespace(symbols, pc, _Blocks(warp, np.arange(blocks.start, blocks.stop))).evaluator
            with np.errstate(all="ignore"):
                possible = np.logical_and.reduce([evaluator.holds(test) for test in tests])
        except DebugError:
            return start
        first = min(first, start + int(np.append(possible, True).argmax()))
    return first
