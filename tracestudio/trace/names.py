"""Symbols as their source spells them."""

import contextlib

import pycxxfilt

_MAX_SYMBOL_LENGTH = 1 << 14


def demangle(symbol: str) -> str:
    """The whole declaration, or the symbol itself if it is not mangled."""
    if symbol.startswith("_Z") and len(symbol) <= _MAX_SYMBOL_LENGTH:
        with contextlib.suppress(ValueError):
            return pycxxfilt.demangle(symbol) or symbol
    return symbol


def variable_name(symbol: str) -> str:
    """Without the function or namespace that holds it."""
    return demangle(symbol.partition("#")[0]).rpartition("::")[2] if symbol.startswith("_Z") else symbol
