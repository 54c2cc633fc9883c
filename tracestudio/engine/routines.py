"""Load the scheduler and the access routines. Numba is imported only when the cache does not hold them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tracestudio.engine import layout
from tracestudio.engine.codegen import loader
from tracestudio.trace import columns


class Routines(NamedTuple):
    advance: Callable[[int], int]  # releases the GIL
    load: int
    store: int
    locate: int


def _identity() -> str:
    sources = [Path(layout.__file__), Path(columns.__file__), *sorted(Path(__file__).with_name("native").glob("*.py"))]
    return "".join(source.read_text(encoding="utf-8") for source in sources)


def needs_compiling() -> bool:
    """Whether the next launch starts with the engine's one-time compilation."""
    return not loader.is_cached(_identity())


def _module() -> Any:
    from tracestudio.engine.native.export import native_module

    return native_module()


@functools.cache
def routines() -> Routines:
    advance, *access = loader.load(_identity(), Routines._fields, _module, loader.optimise_fully, level=3)
    return Routines(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(advance), *access)
