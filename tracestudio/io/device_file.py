"""Device files: TOML with the fields of `Device`."""

from __future__ import annotations

from pathlib import Path

from tracestudio import options
from tracestudio.io.text import read_toml
from tracestudio.trace.device import Device

FORMAT = 1


def read_device(path: Path) -> Device:
    return options.build(Device, {"name": path.stem, **read_toml(path, FORMAT)}, str(path))
