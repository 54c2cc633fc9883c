"""Load the scheduler and the access routines. Numba runs only when the cache does not hold them."""

import ctypes
import functools
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from tracestudio import loader
from tracestudio.engine import layout
from tracestudio.errors import Error
from tracestudio.trace import columns


class Routines(NamedTuple):
    advance: Callable[[int], int]  # releases the GIL
    access: list[int]  # addresses, as in `layout.ACCESS_ROUTINES`


def _identity() -> str:
    sources = [Path(layout.__file__), Path(columns.__file__), *sorted(Path(__file__).with_name("native").glob("*.py"))]
    return "".join(source.read_text(encoding="utf-8") for source in sources)


@functools.cache
def _is_cached() -> bool:
    return loader.is_cached(_identity())


def needs_compiling() -> bool:
    """Whether the next launch starts with the engine's one-time compilation."""
    return not (routines.cache_info().currsize or _is_cached())


def _export(routine: str) -> Any:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment = {**inherited, "NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-m", "tracestudio.engine.native.export", routine]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise Error(f"Numba could not compile the engine:\n{done.stderr.decode(errors='replace')[-3000:]}")
    return done.stdout


def _module() -> Any:
    with ThreadPoolExecutor() as pool:
        module, other = map(llvm.parse_bitcode, pool.map(_export, ("advance", "access")))
    module.link_in(other)
    return module


@functools.cache
def routines() -> Routines:
    names = ["advance", *(f"access{index}" for index in range(len(layout.ACCESS_ROUTINES)))]
    advance, *access = loader.load(_identity(), names, _module, loader.optimise_fully, level=3)
    return Routines(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(advance), access)
