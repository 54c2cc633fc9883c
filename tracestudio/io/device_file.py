"""Device files: TOML with the fields of `Device`."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tracestudio import options
from tracestudio.errors import SourceError
from tracestudio.io.text import read_toml, write_toml
from tracestudio.trace.device import Device

FORMAT = 1


def edited(device: Device, fields: Mapping[str, Any], owner: str) -> Device:
    return options.build(Device, {**dataclasses.asdict(device), **fields}, owner) if fields else device


def read_device(path: Path, find_preset: Callable[[str], Device] = lambda name: Device()) -> Device:
    """The fields that the file leaves out are those of its `preset`, or else the defaults."""
    if not (written := read_toml(path, FORMAT)):
        raise SourceError("it names no preset and sets no field of a device", str(path))
    fields = {"name": path.stem, **written}
    base = find_preset(str(fields.pop("preset"))) if "preset" in fields else Device()
    return edited(base, fields, str(path))


def write_device(device: Device, path: Path) -> None:
    write_toml(path, dataclasses.asdict(device), FORMAT)
