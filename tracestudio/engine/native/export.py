"""Turn the Numba routines into one LLVM module with plain C entry points. Only a cold cache imports this."""

from __future__ import annotations

from typing import Any

import llvmlite.binding as llvm
from numba import types

from tracestudio.engine.native import access, scheduler

_ENTRY_POINTS: dict[str, Any] = {
    "advance": scheduler.advance,
    "load": access.load,
    "store": access.store,
    "locate": access.locate,
}


def native_module() -> Any:
    wrappers, bodies = [], []
    for name, routine in _ENTRY_POINTS.items():
        arity = routine.py_func.__code__.co_argcount
        routine.compile(types.int64(*[types.int64] * arity))
        (compiled,) = routine.overloads.values()
        bodies.append(compiled.library.get_llvm_str())
        words = ", ".join(f"i64 %a{index}" for index in range(arity))
        # Numba's own convention: a pointer for the result and one for an exception, which these routines never raise.
        wrappers.append(f"""
            declare i32 @"{compiled.fndesc.mangled_name}"(ptr, ptr, {words})
            define i64 @{name}({words}) {{
                %result = alloca i64
                %exception = alloca ptr
                call i32 @"{compiled.fndesc.mangled_name}"(ptr %result, ptr %exception, {words})
                %value = load i64, ptr %result
                ret i64 %value
            }}""")
    module = llvm.parse_assembly("\n".join(wrappers))
    for body in bodies:
        module.link_in(llvm.parse_assembly(body))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in _ENTRY_POINTS and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    return module
