"""TraceStudio runs CUDA kernels without a GPU and shows what every warp did."""

import importlib
from typing import Any

from tracestudio.errors import Cancelled, Error, KernelError, LaunchError, SourceError

__version__ = "0.1.0"

# Imported on first use, so that the window and `--help` start without the engine.
_LAZY = {
    "load": "api.loading",
    "open": "api.runs",
    "read_launch_file": "io.launch_file",
    "run_job": "api.jobs",
    "sweep": "api.sweeps",
    "Module": "api.module",
    "Run": "api.runs",
    "Trace": "api.runs",
    "Device": "trace.device",
    "Texture": "engine.textures",
    "Surface": "engine.textures",
    "Finding": "trace.findings",
}
__all__ = ["Cancelled", "Error", "KernelError", "LaunchError", "SourceError"]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tracestudio' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_LAZY]
