"""`@compiled`: a sequential loop under Numba, imported and compiled on first use and cached on disk."""

from __future__ import annotations

import functools
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from tracestudio.paths import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
# Numba makes a float of a signed plus an unsigned 64-bit integer, so loops widen their fields with this.
int64 = cast(Callable[[Any], int], np.int64)
_configuring = threading.RLock()


class _Compiled:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function

    def source_files(self, seen: set[_Compiled]) -> set[str]:
        seen.add(self)
        code, names = self.function.__code__, self.function.__globals__
        callees = [names.get(name) for name in code.co_names]
        return {code.co_filename}.union(
            *(callee.source_files(seen) for callee in callees if isinstance(callee, _Compiled) and callee not in seen)
        )

    @functools.cached_property
    def dispatcher(self) -> Any:
        import numba

        # Numba misses edits to callees in other files, so the folder's name covers them.
        sources = b"".join(Path(file).read_bytes() for file in sorted(self.source_files(set())))
        with _configuring:
            previous = numba.config.CACHE_DIR
            numba.config.CACHE_DIR = str(cache_folder() / "numba" / hashlib.sha256(sources).hexdigest()[:16])
            try:
                return numba.njit(cache=True, nogil=True, error_model="numpy")(self.function)
            finally:
                numba.config.CACHE_DIR = previous

    @property
    def _numba_type_(self) -> Any:
        """Lets one compiled function call another."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


def compiled(function: Function) -> Function:
    """Run `function` as native code that does not hold the GIL. It does not check its indices."""
    return cast(Function, _Compiled(function))
