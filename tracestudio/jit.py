"""`@compiled`: a sequential loop under Numba, imported and compiled on first use and cached on disk."""

import contextlib
import functools
import pickle
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, cast

import numpy as np

from tracestudio.caching import entry_path, read_entry, write_entry
from tracestudio.errors import Cancelled
from tracestudio.progress import Progress, silent

# Numba makes a float of a signed plus an unsigned 64-bit integer, so loops widen their fields with this.
int64 = cast(Callable[[Any], int], np.int64)
uint64 = cast(Callable[[Any], int], np.uint64)  # as an index, it spares Numba its test for negative ones
listener: ContextVar[Progress] = ContextVar("listener", default=silent)  # is told why nothing happens for some seconds


class _Cache:
    """Takes the place of Numba's own, which trusts damaged files, must be writable and misses edits to callees."""

    cache_path = None

    def __init__(self, identity: str) -> None:
        self._identity = identity

    def _path(self, signature: Any, codegen: Any) -> Path:
        return entry_path("loops", f"{self._identity}{signature}{codegen.magic_tuple()}")

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        context.refresh()
        content = read_entry(self._path(signature, context.codegen()))
        if not content:
            with contextlib.suppress(Cancelled):  # which would pass for a generator's failure; the next call raises it
                listener.get()("Compiling the generators for this computer, once", None)
        return content and CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        from numba.core.serialize import dumps

        if not result.library.has_dynamic_globals:
            write_entry(self._path(signature, result.codegen), dumps(result._reduce()))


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

        # Callees are compiled into their callers. This file's time changes with each installation.
        sources = [Path(file).read_bytes() for file in sorted(self.source_files(set()))]
        versions = numba.__version__, np.__version__, sys.version, Path(__file__).stat().st_mtime_ns
        dispatcher = numba.njit(nogil=True, error_model="numpy")(self.function)
        dispatcher._cache = _Cache(repr((self.function.__qualname__, versions, sources)))
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Lets one compiled function call another."""
        return self.dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


class _Inlined(_Compiled):
    @functools.cached_property
    def _for_callers(self) -> Any:
        import numba

        wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        return numba.njit(_nrt=False, forceinline=True, error_model="numpy", **wrappers)(self.function)

    @property
    def _numba_type_(self) -> Any:
        return self._for_callers._numba_type_


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of `@compiled` functions that neither makes nor returns arrays.

    It counts no references to its arrays, which costs Numba more than a short function's work.
    """
    return cast(Function, _Inlined(function))


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Run `function` as native code that does not hold the GIL. It does not check its indices."""
    return cast(Function, _Compiled(function))
