"""Decide when a kernel's hot blocks are worth fusing."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine.program import Program
from tracestudio.trace.findings import Dim3


class Tiering:
    def __init__(self, program: Program, steps: NDArray[Any], block: Dim3, thread_indices: NDArray[np.uint32]) -> None:
        self.program, self.steps, self.block, self.thread_indices = program, steps, block, thread_indices
