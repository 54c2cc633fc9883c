"""Compile one Numba routine to LLVM bitcode with plain C entry points: `python -m ... advance|access`.

It runs in a process of its own, where Numba's optimiser can be off; the loader optimises the result once.
"""

import sys
from typing import Any

import llvmlite.binding as llvm
from numba import types

from tracestudio.engine.layout import ACCESS_ROUTINES, ACTIONS
from tracestudio.engine.native import access, scheduler
from tracestudio.trace.columns import Space


def _access_entry_point(action: str, space: Space | None, size: int) -> tuple[int, str, str]:
    """What the request says of space and size becomes a constant, so LLVM drops the other cases."""
    kept, known = (-1, 0) if space is None else (~0xFFFFFF, space << 16 | size)
    prologue = f"%kept = and i64 %a5, {kept}\n%request = or i64 %kept, {known}"
    return 6, prologue, f"{_words(5)}, i64 %request, i64 {ACTIONS.index(action)}"


def _words(count: int) -> str:
    return ", ".join(f"i64 %a{index}" for index in range(count))


# A routine and its entry points: how many words each takes, its first instructions, and what it passes on.
_ROUTINES: dict[str, tuple[Any, dict[str, tuple[int, str, str]]]] = {
    "advance": (scheduler.advance, {"advance": (1, "", _words(1))}),
    "access": (access.access, {f"access{i}": _access_entry_point(*each) for i, each in enumerate(ACCESS_ROUTINES)}),
}


def bitcode(routine: Any, entry_points: dict[str, tuple[int, str, str]]) -> bytes:
    arity = routine.py_func.__code__.co_argcount
    routine.compile(types.int64(*[types.int64] * arity))
    (compiled,) = routine.overloads.values()
    # Numba's own convention: a pointer for the result and one for an exception, which these routines never raise.
    body = f'@"{compiled.fndesc.mangled_name}"'
    text = f"declare i32 {body}(ptr, ptr{', i64' * arity})"
    for name, (words, prologue, arguments) in entry_points.items():
        text += f"""
            define i64 @{name}({_words(words)}) {{
                %result = alloca i64
                %exception = alloca ptr
                {prologue}
                call i32 {body}(ptr %result, ptr %exception, {arguments})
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
