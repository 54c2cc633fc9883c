"""A loaded module, whose kernels can be launched."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.api.arguments import pack_arguments
from tracestudio.api.devices import find_device
from tracestudio.api.launching import execute
from tracestudio.api.runs import Run
from tracestudio.engine import routines
from tracestudio.engine.image import Image
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.memory import DeviceMemory
from tracestudio.engine.validation import as_dim3, check_shape
from tracestudio.errors import LaunchError
from tracestudio.plugins.analysis import Analysis, Choice
from tracestudio.progress import Progress, silent
from tracestudio.ptx import model
from tracestudio.trace.device import Device

Shape = int | Sequence[int]


class Module:
    def __init__(self, ptx: model.Module, memory: DeviceMemory | None = None) -> None:
        self.ptx, self.image = ptx, Image(ptx, memory)
        self.globals: dict[str, NDArray[np.uint8]] = {name: each.bytes for name, each in self.image.variables.items()}
        self._kernels: dict[str, Kernel] = {}
        self._launching = threading.Lock()

    def address(self, array: NDArray[Any]) -> int:
        """An array's device address, for pointers inside structs and buffers."""
        return self.image.memory.map(array, "array")

    def kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            if name not in self.ptx.kernels:
                raise LaunchError(
                    f"{self.ptx.name} has no kernel {name!r}; it has {', '.join(self.ptx.kernels) or 'none'}"
                )
            self._kernels[name] = Kernel(self.image, self.ptx.kernels[name])
        return self._kernels[name]

    def prepare(
        self,
        kernel: str,
        grid: Shape,
        block: Shape,
        args: Sequence[Any] = (),
        shared_bytes: int = 0,
        device: str | Device = "h100",
        cluster: Shape | None = None,
    ) -> tuple[Kernel, Run]:
        """Check a launch and map its arrays, without running it. The caller keeps `args` alive."""
        found = self.kernel(kernel)
        cluster = as_dim3(found.function.directives.get("reqnctapercluster") or cluster or 1, "cluster")
        run = Run(
            found.code, find_device(device), as_dim3(grid, "grid"), as_dim3(block, "block"), int(shared_bytes), cluster
        )
        check_shape(found, run)
        run.parameters = pack_arguments(
            found, args, [f"argument {index}" for index in range(len(found.function.parameters))]
        )
        run.regions = self.image.memory.regions()
        return found, run

    def launch(
        self,
        kernel: str,
        grid: Shape = 1,
        block: Shape = 1,
        args: Sequence[Any] = (),
        shared_bytes: int = 0,
        device: str | Device = "h100",
        record: bool = True,
        generators: Choice = (),
        *,
        cluster: Shape | None = None,
        keep_going: bool = False,
        progress: Progress = silent,
    ) -> Run:
        """Run a kernel to its end. Arrays among `args` are updated in place."""
        analysis = Analysis(generators)
        with self._launching:
            found, run = self.prepare(kernel, grid, block, args, shared_bytes, device, cluster)
            if progress is not silent and routines.needs_compiling():
                progress("Compiling the engine for this computer, once", None)
            execute(found, run, record, analysis, keep_going, progress)
        analysis.end_trace()
        return run
