"""Load the plugins, and list what they contribute. Each file of `builtin/` is a plugin like any other."""

import dataclasses
import functools
import importlib
import inspect
import pkgutil
import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from tracestudio import options
from tracestudio.errors import Error
from tracestudio.plugins import builtin, discovery, hooks
from tracestudio.plugins.base import Exporter, Generator, View
from tracestudio.trace.device import Device

_KINDS: dict[str, type] = {"generator": Generator, "exporter": Exporter, "device": Device, "view": View}
_LOADERS = re.compile(r"importlib|pluggy|plugins.(registry|discovery)\.py")


@dataclass(frozen=True)
class Plugin:
    """Someone else's plugin, and how loading it went. One with an `error` contributes nothing."""

    name: str
    version: str
    summary: str
    enabled: bool
    error: str
    contributes: tuple[str, ...]  # such as "generator strides"
    found: discovery.Found

    @property
    def removable(self) -> bool:
        return self.found.folder is not None


@dataclass
class _Registry:
    contributions: dict[str, dict[str, Any]] = field(default_factory=lambda: {kind: {} for kind in _KINDS})
    plugins: list[Plugin] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._manager = pluggy.PluginManager("tracestudio")
        self._manager.add_hookspecs(hooks)

    def register(self, module: ModuleType) -> tuple[str, ...]:
        """Add all that a module contributes, or nothing."""
        if (wanted := getattr(module, "TRACESTUDIO_API", 1)) != hooks.API_VERSION:
            raise Error(f"it wants version {wanted} of the plugin API, and this TraceStudio has {hooks.API_VERSION}")
        self._manager.register(module)
        try:  # one at a time, so that each failure has its culprit
            self._manager.check_pending()
            made = [(kind, getattr(self._manager.hook, f"tracestudio_{kind}s")()) for kind in _KINDS]
        finally:
            self._manager.unregister(module)
        new = [(kind, each) for kind, results in made for result in results for each in result]
        for kind, each in new:
            _check(each, kind)
            if each.name in self.contributions[kind]:
                raise Error(f"there is a {kind} called {each.name} already")
        for kind, each in new:
            self.contributions[kind][each.name] = each
        return tuple(f"{kind} {each.name}" for kind, each in new)

    def try_plugin(self, found: discovery.Found) -> None:
        enabled, error, summary = not discovery.disabled_marker(found.name).exists(), "", found.summary
        contributes: tuple[str, ...] = ()
        if enabled:
            try:
                module = found.load()
                summary = summary or (module.__doc__ or "").strip().partition("\n")[0]
                if not (contributes := self.register(module)):
                    raise Error("it contributes nothing; it needs a function such as tracestudio_generators")
            except (Exception, SystemExit) as problem:
                error = _explain(problem)
        self.plugins.append(Plugin(found.name, found.version, summary, enabled, error, contributes, found))


def _check(contribution: Any, kind: str) -> None:
    base = _KINDS[kind]
    if base is Device and isinstance(contribution, Device):
        return
    if base is Device or not (isinstance(contribution, type) and issubclass(contribution, base)):
        raise Error(f"{contribution!r} is not a {'' if base is Device else 'subclass of '}{base.__name__}")
    declared: Any = contribution
    if not isinstance(name := getattr(declared, "name", None), str) or not re.fullmatch(r"\w[\w-]*", name):
        raise Error(f"{declared.__name__} needs a name of letters, digits, _ and -")
    if inspect.isabstract(declared):
        raise Error(f"{declared.__name__} lacks the method {', '.join(sorted(declared.__abstractmethods__))}")
    if not dataclasses.is_dataclass(declared.Options) or any(
        type(each.default) not in (bool, int, float, str) for each in options.describe(declared.Options)
    ):
        raise Error(f"{declared.__name__}.Options must be a dataclass whose fields have plain defaults")


def _explain(problem: BaseException) -> str:
    if isinstance(problem, Error):
        return str(problem)
    frames = traceback.extract_tb(problem.__traceback__)
    places = [f" ({Path(each.filename).name}:{each.lineno})" for each in frames if not _LOADERS.search(each.filename)]
    return f"{type(problem).__name__}: {problem}{''.join(places[-1:])}"


@functools.cache
def _registry() -> _Registry:
    registry = _Registry()
    for module in pkgutil.iter_modules(builtin.__path__):
        registry.register(importlib.import_module(f"{builtin.__name__}.{module.name}"))
    for found in discovery.find_plugins():
        registry.try_plugin(found)
    return registry


def reload() -> None:
    """Look for plugins again, and read their code anew."""
    for plugin in plugins() if _registry.cache_info().currsize else ():
        plugin.found.unload()
    importlib.invalidate_caches()
    _registry.cache_clear()


def plugins() -> list[Plugin]:
    return _registry().plugins


def generators() -> dict[str, type[Generator]]:
    return _registry().contributions["generator"]


def exporters() -> dict[str, type[Exporter]]:
    return _registry().contributions["exporter"]


def devices() -> dict[str, Device]:
    return _registry().contributions["device"]


def views() -> dict[str, type[View]]:
    return _registry().contributions["view"]


def why_absent(name: str) -> str:
    """Why the plugin of this name contributes nothing; empty if there is no such plugin, or it is fine."""
    for plugin in plugins():
        if discovery.canonical(plugin.name) == discovery.canonical(name) and not plugin.contributes:
            return f"the plugin {plugin.name} is switched off: {plugin.error or 'it is disabled'}"
    return ""


def choose[Named](known: Mapping[str, Named], name: str, what: str) -> Named:
    found = known.get(name) or known.get(name.strip().lower())
    if found is None:
        reason = why_absent(name) or f"the known ones are {', '.join(sorted(known)) or 'none'}"
        raise Error(f"there is no {what} {name!r}; {reason}")
    return found
