"""Compile one Numba routine to LLVM bitcode with plain C entry points: `python -m ... advance|access`.

It runs in a process of its own, where Numba's optimiser can be off; the loader optimises the result once.
"""

from __future__ import annotations

import sys
from typing import Any

import llvmlite.binding as llvm
from numba import types

from tracestudio.engine.native import access, scheduler

# A routine, and its entry points, each with the constants that it passes last.
_ROUTINES: dict[str, tuple[Any, dict[str, list[int]]]] = {
    "advance": (scheduler.advance, {"advance": []}),
    "access": (access.access, {name: [number] for number, name in enumerate(access.ACTIONS)}),
}


def bitcode(routine: Any, entry_points: dict[str, list[int]]) -> bytes:
    arity = routine.py_func.__code__.co_argcount
    routine.compile(types.int64(*[types.int64] * arity))
    (compiled,) = routine.overloads.values()
    # Numba's own convention: a pointer for the result and one for an exception, which these routines never raise.
    body = f'@"{compiled.fndesc.mangled_name}"'
    text = f"declare i32 {body}(ptr, ptr{', i64' * arity})"
    for name, constants in entry_points.items():
        words = [f"i64 %a{index}" for index in range(arity - len(constants))]
        text += f"""
            define i64 @{name}({", ".join(words)}) {{
                %result = alloca i64
                %exception = alloca ptr
                call i32 {body}(ptr %result, ptr %exception, {", ".join(words + [f"i64 {each}" for each in constants])})
                %value = load i64, ptr %result
                ret i64 %value
            }}"""
    module = llvm.parse_assembly(text)
    module.link_in(llvm.parse_assembly(compiled.library.get_llvm_str()))
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in entry_points and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    for function in module.functions:  # rare paths, inlined, would crowd the registers of the common ones
        if "tracestudio" in function.name and b"alwaysinline" not in b" ".join(function.attributes):
            function.add_function_attribute("noinline")
    return module.as_bitcode()


if __name__ == "__main__":
    sys.stdout.buffer.write(bitcode(*_ROUTINES[sys.argv[1]]))
