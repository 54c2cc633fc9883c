"""Change one setting of a launch file by its name, as `--set` and sweeps do."""

from typing import Any

from tracestudio import options
from tracestudio.errors import Error
from tracestudio.io.launch_file import LaunchFile, parse_dim3
from tracestudio.io.launch_values import parse_count
from tracestudio.plugins import registry

_OF_A_LAUNCH = ("kernel", "grid", "block", "cluster", "shared_bytes")


def is_setting(name: str) -> bool:
    """Any other name is a parameter's."""
    return "." in name or name in ("device", *_OF_A_LAUNCH)


def change(launch_file: LaunchFile, name: str, value: Any) -> None:
    """`name` is GENERATOR.OPTION, device, device.FIELD, define.MACRO, or a key of the only launch."""
    owner, dot, key = name.partition(".")
    if name == "device":
        launch_file.device, launch_file.device_fields = str(value), {}
    elif name in _OF_A_LAUNCH:
        if len(launch_file.launches) != 1:
            raise Error(f"{name} can be set only where there is one launch; use [parameters] in a launch file")
        parse = parse_count if name == "shared_bytes" else parse_dim3
        setattr(launch_file.launches[0], name, str(value) if name == "kernel" else parse(value, name))
    elif not dot:
        raise Error(f"{name!r} is not GENERATOR.OPTION, device.FIELD, define.MACRO or {', '.join(_OF_A_LAUNCH)}")
    elif owner == "device":
        _replace(launch_file.device_fields, key, value)
    elif owner == "define":
        compiler = launch_file.compiler
        compiler.defines = [*(each for each in compiler.defines if each.partition("=")[0] != key), f"{key}={value}"]
    else:
        _replace(launch_file.generators.setdefault(owner, {}), key, value)


def default_generators() -> dict[str, dict[str, Any]]:
    return {name: {} for name, kind in registry.generators().items() if kind.on_by_default}


def usable_generators(launch_file: LaunchFile) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The file's generators, checked, and a note for each that is left out because its plugin is switched off."""
    usable: dict[str, dict[str, Any]] = {}
    notes = []
    for name, values in launch_file.generators.items():
        if name not in registry.generators() and (reason := registry.why_absent(name)):
            notes.append(f"running without {name}: {reason}")
        else:
            kind = registry.choose(registry.generators(), name, "generator")
            options.build(kind.Options, values, kind.name)
            usable.setdefault(kind.name, {}).update(values)
    return usable, notes


def _replace(values: dict[str, Any], key: str, value: Any) -> None:
    values.pop(key, None)  # the last of two spellings counts
    values[key] = value
