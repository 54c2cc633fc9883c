"""Declare runtime calls. A parameter's annotation says how the System V x86-64 ABI passes it:

- `int`: a pointer, a handle or a size_t.
- `Int`: an int, an unsigned int or an enum.
- `Dim3`, `Extent`, `Pitched`: dim3, cudaExtent and cudaPitchedPtr, by value.

A call returns None for success, or the value that the program gets. It raises `Failure` for any other status.
"""

import annotationlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tracestudio.cuda.runtime.process import Thread, Work

type Int = int
Extent = tuple[int, int, int]
Pitched = tuple[int, int, int, int]  # address, pitch, width, height
Reader = Callable[[Sequence[int]], Any]

_REGISTERS, _STACK = 4, 10  # where they begin in a request
_LOW = 0xFFFF_FFFF
_WORDS = {"int": 1, "Int": 1, "Dim3": 2, "Extent": 3, "Pitched": 4}
_READERS: dict[str, Callable[[int], Reader]] = {
    "int": lambda at: lambda words: words[at],
    "Int": lambda at: lambda words: (words[at] & _LOW ^ 1 << 31) - (1 << 31),
    "Dim3": lambda at: lambda words: (words[at] & _LOW, words[at] >> 32, words[at + 1] & _LOW),
    "Extent": lambda at: lambda words: words[at : at + 3],
    "Pitched": lambda at: lambda words: words[at : at + 4],
}


@dataclass(frozen=True, slots=True)
class Call:
    handler: Callable[..., int | None]
    readers: list[Reader]
    always: bool  # it works even after a kernel has failed


CALLS: dict[str, Call] = {}


def _parameter_types(function: Callable[..., Any]) -> list[str]:
    written = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
    return [kind for name, kind in written.items() if name not in ("thread", "return")]


def _readers(types: Sequence[str]) -> list[Reader]:
    readers, register, stack = [], _REGISTERS, _STACK
    for kind in types:
        if _WORDS[kind] <= 2 and register + _WORDS[kind] <= _STACK:
            readers.append(_READERS[kind](register))
            register += _WORDS[kind]
        else:
            readers.append(_READERS[kind](stack))
            stack += _WORDS[kind]
    return readers


def call[Handler: Callable[..., int | None]](*names: str, always: bool = False) -> Callable[[Handler], Handler]:
    """Trailing parameters that the function has no use for may be left out."""

    def declare(handler: Handler) -> Handler:
        CALLS.update(dict.fromkeys(names, Call(handler, _readers(_parameter_types(handler)), always)))
        return handler

    return declare


def queued[Preparer: Callable[..., Work]](name: str, *, waits: bool = True) -> Callable[[Preparer], Preparer]:
    """Declare NAME, and NAMEAsync with its further stream, from a function that checks and returns the work."""

    def declare(prepare: Preparer) -> Preparer:
        def in_stream(thread: Thread, *arguments: Any) -> None:
            thread.submit(arguments[-1], prepare(thread, *arguments[:-1]))

        def at_once(thread: Thread, *arguments: Any) -> None:
            work = prepare(thread, *arguments)
            if waits:
                thread.synchronize()
            thread.submit(0, work)

        CALLS[name] = Call(at_once, _readers(_parameter_types(prepare)), False)
        CALLS[f"{name}Async"] = Call(in_stream, _readers([*_parameter_types(prepare), "int"]), False)
        return prepare

    return declare
