"""What a configure.ocelot, and the environment variables of Ocelot's MacSim writer, mean here."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracestudio.errors import SourceError
from tracestudio.io.launch_file import LaunchFile
from tracestudio.io.ocelot_syntax import read_ocelot_file
from tracestudio.options import Option, OptionError

_GENERATORS = {
    "activityFactor": ("activity",),
    "branch": ("activity",),
    "convergence": ("activity", "flow"),
    "warpSynchronous": ("activity",),
    "temporalSIMT": ("activity",),
    "parallelism": ("balance",),
    "loadBalance": ("balance",),
    "instruction": ("mix",),
    "memory": ("memory", "locality", "sharing"),
    "sharedComputation": ("sharing",),
    "cacheSimulator": ("cache",),
    "basicBlockCount": ("flow",),
    "controlFlowVisualizer": ("flow",),
    "performanceBound": ("roofline",),
    "kernelTimer": ("timer",),
    "raceDetector": ("checks",),
}
# By Ocelot's generator and key: our option, and Ocelot's default.
_OPTIONS: dict[str, dict[str, tuple[str, Any]]] = {
    "cacheSimulator": {
        "cacheSize": ("l1_bytes", 8192),
        "lineSize": ("line_bytes", 64),
        "associativity": ("l1_ways", 1),
        "hitTime": ("hit_cycles", 1),
        "missTime": ("miss_cycles", 200),
        "writebackTime": ("writeback_cycles", 50),
        "instructionMemory": ("instruction_memory", False),
    },
    "temporalSIMT": {"simdWidth": ("simd_width", 16)},
}
_RECONVERGENCE = {"ipdom": "ipdom", "barrier": "barrier"} | dict.fromkeys(("tf-stack", "tf-gen6", "tf-sw"), "frontier")
_MACSIM_VARIABLES = {"TRACE_NAME": "name", "KERNEL_INFO_PATH": "kernel_info", "TRACEGEN_INFO_PATH": "selection"}
_DEEPEST = 4


@dataclass
class OcelotConfig:
    generators: dict[str, dict[str, Any]] = field(default_factory=dict)
    device_fields: dict[str, Any] = field(default_factory=dict)
    macsim: bool = False  # x86Trace is on
    macsim_folder: Path | None = None  # TRACE_PATH
    macsim_settings: dict[str, str] = field(default_factory=dict)  # options of the `macsim` exporter
    notes: list[str] = field(default_factory=list)  # to show to the user

    def apply(self, launch_file: LaunchFile) -> None:
        """What the launch file already says is kept."""
        for name, values in self.generators.items():
            launch_file.generators[name] = values | launch_file.generators.get(name, {})
        launch_file.device_fields = self.device_fields | launch_file.device_fields


class _Keys:
    """The file's values by dotted name, in any letter case. Those that nobody takes have no effect."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.left: dict[str, tuple[str, Any]] = {}
        self._add(content, ())

    def _add(self, content: dict[str, Any], above: tuple[str, ...]) -> None:
        for key, value in content.items():
            if isinstance(value, dict) and len(above) < _DEEPEST:
                self._add(value, (*above, key))
            elif value is not None:
                name = ".".join((*above, key))
                self.left[name.lower()] = name, value

    def take(self, name: str, default: Any) -> Any:
        name, value = self.left.pop(name.lower(), (name, default))
        return Option(name, default, name).parse(value if isinstance(value, str | int | float) else "a list or object")

    def is_on(self, generator: str, default: bool = False) -> bool:
        """A generator is a boolean, or an object with `enabled`."""
        return self.take(f"trace.{generator}.enabled", self.take(f"trace.{generator}", default))


def _read_generators(keys: _Keys, config: OcelotConfig) -> None:
    for key, names in _GENERATORS.items():
        if keys.is_on(key):
            for name in names:
                config.generators.setdefault(name, {})
            for theirs, (ours, default) in _OPTIONS.get(key, {}).items():
                # Ocelot itself looks for temporalSIMT's keys directly under `trace`.
                value = keys.take(f"trace.{key}.{theirs}", keys.take(f"trace.{theirs}", default))
                config.generators[names[0]][ours] = value
    if "cache" in config.generators:  # Ocelot's cache has no sectors and does not hash
        config.generators["cache"] |= {"sector_bytes": config.generators["cache"]["line_bytes"], "indexing": "modulo"}
    if not keys.is_on("memoryChecker", True):
        config.notes.append("every access is checked, even with memoryChecker off; --keep-going goes on after a fault")
    elif keys.take("trace.memoryChecker.checkInitialization", False):
        config.generators.setdefault("checks", {})
    if keys.is_on("debugger"):
        config.notes.append("in place of trace.debugger, use `tracestudio debug` or the studio")


def _read_macsim(keys: _Keys, config: OcelotConfig, folder: Path, environment: Mapping[str, str]) -> None:
    def variable(name: str) -> str:
        """The environment comes first. A path in the file is relative to the file."""
        written = keys.take(f"trace.{name}", keys.take(f"trace.x86Trace.{name}", keys.take(name, "")))
        in_file = str(folder / Path(written).expanduser()) if written and name.endswith("PATH") else written
        return environment.get(name) or in_file

    config.macsim = keys.is_on("x86Trace")
    if config.macsim:
        config.macsim_folder = Path(path) if (path := variable("TRACE_PATH")) else None
        config.macsim_settings = {ours: value for name, ours in _MACSIM_VARIABLES.items() if (value := variable(name))}


def read_ocelot_config(path: Path, environment: Mapping[str, str] = os.environ) -> OcelotConfig:
    keys, config = _Keys(read_ocelot_file(path)), OcelotConfig()
    try:
        _read_generators(keys, config)
        _read_macsim(keys, config, path.absolute().parent, environment)
        if mechanism := keys.take("executive.reconvergenceMechanism", ""):
            chosen = Option("executive.reconvergenceMechanism", "", "", choices=tuple(_RECONVERGENCE)).parse(mechanism)
            config.device_fields["reconvergence"] = _RECONVERGENCE[chosen]
    except OptionError as error:
        raise SourceError(str(error), str(path)) from None
    if unused := [name for key, (name, _) in keys.left.items() if key not in ("ocelot", "version")]:
        config.notes.append(f"these keys of {path.name} have no effect: {', '.join(unused)}")
    return config
