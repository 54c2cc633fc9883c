"""Call a `@compiled` function from the engine's code cache. Importing Numba would double the time of a short run."""

import ctypes
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from numpy.typing import NDArray

from tracestudio import loader

_ENTRY = "standalone"
# Numba calls this when it frees an array, which never happens to arrays that it did not make.
_NO_DESTRUCTOR = "define void @NRT_MemInfo_call_dtor(ptr %unused) { ret void }"
_entry_points: dict[Any, Any] = {}


def _module(function: Any, arrays: tuple[NDArray[Any], ...]) -> Any:
    import numba

    dispatcher = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function.function)
    dispatcher.compile(tuple(numba.types.Array(numba.from_dtype(each.dtype), each.ndim, "C") for each in arrays))
    (result,) = dispatcher.overloads.values()
    module = llvm.parse_assembly(result.library.get_llvm_str())
    module.link_in(llvm.parse_assembly(_NO_DESTRUCTOR))
    module.get_function(result.fndesc.mangled_name).name = _ENTRY
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != _ENTRY and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    return module


def call(function: Any, *arrays: NDArray[Any]) -> None:
    """`function` takes contiguous arrays, always of the same types, and neither allocates, raises nor returns."""
    # Numba's own convention: places for a result and an exception, then each array's owners, sizes, data and layout.
    places = (ctypes.c_int64 * 2)()
    words = [ctypes.addressof(places), ctypes.addressof(places) + 8]
    for each in arrays:
        if not each.flags.c_contiguous:
            raise ValueError("an array is not contiguous")
        words += 0, 0, each.size, each.itemsize, each.ctypes.data, *each.shape, *each.strides
    if function not in _entry_points:
        sources = [Path(file).read_text(encoding="utf-8") for file in sorted({__file__, *function.source_files(set())})]
        identity = f"{function.__name__}{[(each.dtype, each.ndim) for each in arrays]}{sources}"
        (address,) = loader.load(identity, [_ENTRY], lambda: _module(function, arrays), loader.optimise_fully, level=3)
        _entry_points[function] = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * len(words))(address)
    _entry_points[function](*words)
