"""Find the plugins, and what they contribute. Each file of `builtin/` is a plugin like any other."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from typing import Any, TypeVar

import pluggy

from tracestudio.errors import Error
from tracestudio.plugins import builtin, hooks
from tracestudio.plugins.base import Exporter, Generator, View
from tracestudio.trace.device import Device

Named = TypeVar("Named")


@functools.cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("tracestudio")
    manager.add_hookspecs(hooks)
    for module in pkgutil.iter_modules(builtin.__path__):
        manager.register(importlib.import_module(f"{builtin.__name__}.{module.name}"))
    manager.load_setuptools_entrypoints("tracestudio")
    return manager


@functools.cache
def _contributed(hook: str) -> dict[str, Any]:
    return {each.name: each for contributed in reversed(getattr(_manager().hook, hook)()) for each in contributed}


def generators() -> dict[str, type[Generator]]:
    return _contributed("tracestudio_generators")


def exporters() -> dict[str, type[Exporter]]:
    return _contributed("tracestudio_exporters")


def devices() -> dict[str, Device]:
    return _contributed("tracestudio_devices")


def views() -> dict[str, type[View]]:
    return _contributed("tracestudio_views")


def choose(known: dict[str, Named], name: str, what: str) -> Named:
    found = known.get(name) or known.get(name.strip().lower())
    if found is None:
        raise Error(f"there is no {what} {name!r}; the known ones are {', '.join(sorted(known)) or 'none'}")
    return found
