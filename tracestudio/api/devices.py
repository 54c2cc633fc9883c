"""Devices: the presets, those that the user has saved, and device files."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tracestudio.errors import Error
from tracestudio.io.device_file import edited, read_device, write_device
from tracestudio.paths import data_folder
from tracestudio.plugins import registry
from tracestudio.trace.device import Device


def presets() -> dict[str, Device]:
    return registry.devices()


def saved_devices() -> dict[str, Path]:
    return {path.stem: path for path in sorted((data_folder() / "devices").glob("*.toml"))}


def device_names() -> list[str]:
    return list(presets() | saved_devices())


def find_device(device: str | os.PathLike[str] | Device, fields: Mapping[str, Any] | None = None) -> Device:
    """By a preset's name, a saved name or a file's path. `fields` replace some of its own."""
    if fields:
        return edited(find_device(device), fields, "the device")
    if isinstance(device, Device):
        return device
    name = os.fspath(device)
    if preset := presets().get(name):
        return preset
    is_file = name.lower().endswith(".toml")
    found = Path(name) if is_file else registry.choose(saved_devices() | presets(), name, "device")
    return read_device(found, _preset) if isinstance(found, Path) else found


def changed_fields(device: Device, base: Device) -> dict[str, Any]:
    """What a launch file must hold to turn `base` into `device`."""
    return {name: value for name, value in dataclasses.asdict(device).items() if value != getattr(base, name)}


def save_device(device: Device, name: str = "") -> Path:
    """Save it under `name` or its own, in place of any device that was saved so before."""
    name = (name or device.name).strip().lower()
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name) or name.endswith(".toml"):
        raise Error(f"a device's name has letters, digits, spaces and . + - only, which {name!r} has not")
    if name in presets():
        raise Error(f"{name} is a preset; save the device under another name")
    path = data_folder() / "devices" / f"{name}.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_device(dataclasses.replace(device, name=name), path)
    return path


def remove_device(name: str) -> None:
    registry.choose(saved_devices(), name, "saved device").unlink()


def _preset(name: str) -> Device:
    return registry.choose(presets(), name, "preset")
