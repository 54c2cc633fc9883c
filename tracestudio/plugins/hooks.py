"""The pluggy hooks. A plugin is a module in the entry-point group `tracestudio` that implements some of them."""

from collections.abc import Iterable

import pluggy

from tracestudio.plugins.base import Exporter, Generator, View
from tracestudio.trace.device import Device

API_VERSION = 1
hookspec = pluggy.HookspecMarker("tracestudio")
hookimpl = pluggy.HookimplMarker("tracestudio")


@hookspec
def tracestudio_generators() -> Iterable[type[Generator]]:
    """Contribute trace generators."""
    return ()


@hookspec
def tracestudio_exporters() -> Iterable[type[Exporter]]:
    """Contribute export formats."""
    return ()


@hookspec
def tracestudio_devices() -> Iterable[Device]:
    """Contribute device presets."""
    return ()


@hookspec
def tracestudio_views() -> Iterable[type[View]]:
    """Contribute tabs to the studio."""
    return ()
