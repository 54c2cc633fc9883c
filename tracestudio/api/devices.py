"""Find a device by name."""

from __future__ import annotations

from tracestudio.plugins import registry
from tracestudio.trace.device import Device


def find_device(device: str | Device) -> Device:
    return device if isinstance(device, Device) else registry.choose(registry.devices(), device, "device")
