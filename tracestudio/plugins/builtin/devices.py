"""The device presets."""

from tracestudio.io.device_file import read_device
from tracestudio.paths import RESOURCES
from tracestudio.plugins import hookimpl
from tracestudio.trace.device import Device


@hookimpl
def tracestudio_devices() -> list[Device]:
    return [read_device(path) for path in sorted((RESOURCES / "devices").glob("*.toml"))]
