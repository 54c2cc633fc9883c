"""Launch files: TOML that says what to run, on what device and with which generators. The forms save them."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracestudio.errors import Error, SourceError
from tracestudio.io.launch_parameters import keep_placeholders, substitute
from tracestudio.io.launch_values import (
    Buffer,
    Value,
    check_keys,
    parse_count,
    parse_number,
    parse_path,
    parse_shape,
    parse_value,
    value_as_toml,
)
from tracestudio.io.text import read_toml, write_toml
from tracestudio.trace.findings import Dim3

FORMAT = 1
DEFAULT_DEVICE = "h100"
_LAUNCH_KEYS = ("kernel", "grid", "block", "shared_bytes", "cluster", "repeat", "arguments")
_KEYS = (
    *("title", "description", "source", "compiler", "parameters", "device", "generators", "record", "keep_going"),
    *("buffers", "variables", "launches", "program", *_LAUNCH_KEYS),
)


@dataclass
class Compiler:
    includes: list[Path] = field(default_factory=list)
    defines: list[str] = field(default_factory=list)  # NAME or NAME=VALUE
    options: list[str] = field(default_factory=list)
    debug: bool = False  # -G

    @property
    def flags(self) -> list[str]:
        """All of it, as nvcc takes it."""
        includes, defines = [f"-I{each}" for each in self.includes], [f"-D{each}" for each in self.defines]
        return [*includes, *defines, *self.options, *["-G"] * self.debug]


@dataclass
class KernelLaunch:
    kernel: str = ""  # empty: the module's only one
    grid: Dim3 = (1, 1, 1)
    block: Dim3 | None = None  # None: the kernel's .reqntid, else one thread
    shared_bytes: int = 0
    arguments: list[Value] = field(default_factory=list)
    cluster: Dim3 | None = None
    repeat: int = 1


@dataclass
class Program:
    """The launch file's source is a whole program: an executable, or a .cu file with a main."""

    arguments: list[str] = field(default_factory=list)
    folder: Path | None = None  # None: the current one
    environment: dict[str, str] = field(default_factory=dict)
    sources: list[Path] = field(default_factory=list)  # further ones to build it from
    options: dict[str, Any] = field(default_factory=dict)  # which launches to record


@dataclass
class LaunchFile:
    """It has `launches` or a `program`. Its paths hold from any folder once it is read."""

    source: Path
    launches: list[KernelLaunch] = field(default_factory=list)
    program: Program | None = None
    compiler: Compiler = field(default_factory=Compiler)
    buffers: dict[str, Buffer] = field(default_factory=dict)  # shared by the launches, through `Pointer`
    variables: dict[str, Value] = field(default_factory=dict)  # __constant__ and __device__, by source name
    device: str = DEFAULT_DEVICE  # a preset, a saved device or a file
    device_fields: dict[str, Any] = field(default_factory=dict)  # what differs from it
    generators: dict[str, dict[str, Any]] = field(default_factory=dict)  # each with its options
    record: bool = True
    keep_going: bool = False
    title: str = ""
    description: str = ""
    source_text: str | None = None  # an editor's unsaved text, used in place of the source's; never saved


def read_launch_file(path: str | Path, parameters: Mapping[str, Any] | None = None) -> LaunchFile:
    """`parameters` replace values of the file's `[parameters]`."""
    path = Path(path)
    content = read_toml(path, FORMAT)
    try:
        return _parse(content, path.absolute().parent, parameters or {})
    except Error as error:
        raise SourceError(str(error), str(path)) from None


def write_launch_file(launch_file: LaunchFile, path: Path) -> None:
    """A file that already says the same is left alone, and in another the `${...}` that still hold are kept."""
    folder = path.parent.resolve()
    content = _as_toml(launch_file, folder)
    with contextlib.suppress(Error):
        written = read_toml(path, FORMAT)
        old = _as_toml(_parse(written, folder, {}), folder)
        if old == content:
            return
        if "parameters" in written:
            content = {"parameters": written["parameters"], **keep_placeholders(content, old, written)}
    write_toml(path, content, FORMAT)


def parse_dim3(given: Any, what: str) -> Dim3:
    sizes = parse_shape(given, f"each size of the {what}", 1)
    if not 1 <= len(sizes) <= 3:
        raise Error(f"the {what} has one to three sizes, not {given!r}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Begin the errors of a part of a launch file with its name."""
    try:
        yield
    except Error as error:
        raise Error(f"{place}: {error}") from None


def _table(content: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := content.get(key, {}), dict):
        raise Error(f"{key} must be a table, not {table!r}")
    return table


def _list(content: Mapping[str, Any], key: str) -> list[Any]:
    return items if isinstance(items := content.get(key, []), list) else [items]


def _words(content: Mapping[str, Any], key: str) -> list[str]:
    """A list, or one text that is split as a shell would."""
    try:
        return shlex.split(words) if isinstance(words := content.get(key), str) else [*map(str, _list(content, key))]
    except ValueError as problem:
        raise Error(f"{key}: {problem}") from None


def _switch(content: Mapping[str, Any], key: str, default: bool) -> bool:
    with within(key):
        return bool(parse_number(content.get(key, default)))


def _parse(written: dict[str, Any], folder: Path, overrides: Mapping[str, Any]) -> LaunchFile:
    written = check_keys(written, _KEYS, "a launch file")
    parameters = _table(written, "parameters")
    if unknown := [name for name in overrides if name not in parameters]:
        raise Error(f"it has no parameter {unknown[0]!r}; its [parameters] are {', '.join(parameters) or 'none'}")
    content = substitute(written, {**parameters, **overrides})
    if "source" not in content:
        raise Error('a launch file needs a source, such as source = "kernel.cu"')
    parsed = LaunchFile(
        parse_path(content["source"], folder),
        compiler=_parse_compiler(content.get("compiler", {}), folder),
        generators=_parse_generators(content),
        record=_switch(content, "record", True),
        keep_going=_switch(content, "keep_going", False),
        title=str(content.get("title", "")),
        description=str(content.get("description", "")),
    )
    device = content.get("device", DEFAULT_DEVICE)
    parsed.device_fields = dict(device) if isinstance(device, dict) else {"preset": device}
    parsed.device = str(parsed.device_fields.pop("preset", DEFAULT_DEVICE))
    if parsed.device.lower().endswith(".toml"):
        parsed.device = str(parse_path(parsed.device, folder))
    for name, given in _table(content, "buffers").items():
        with within(f"buffer {name}"):
            if not isinstance(buffer := parse_value(given, folder), Buffer):
                raise Error("a buffer needs a length or a file")
            parsed.buffers[name] = buffer
    for name, given in _table(content, "variables").items():
        with within(f"variable {name}"):
            parsed.variables[name] = parse_value({"values": given} if isinstance(given, list) else given, folder)
    single = {key: content[key] for key in _LAUNCH_KEYS if key in content}
    if bool(single) + ("launches" in content) + ("program" in content) > 1:
        raise Error("a launch file holds one kernel's keys, or [[launches]], or a [program], but only one of these")
    if "program" in content:
        parsed.program = _parse_program(content["program"], folder)
    elif "launches" in content:
        for number, given in enumerate(_list(content, "launches"), 1):
            with within(f"launch {number}"):
                parsed.launches.append(_parse_launch(given, folder))
        if not parsed.launches:
            raise Error("it has no launch")
    else:
        parsed.launches.append(_parse_launch(single, folder))
    return parsed


def _parse_compiler(given: Any, folder: Path) -> Compiler:
    table = check_keys(given, ("includes", "defines", "options", "debug"), "[compiler]")
    defines = table.get("defines")
    return Compiler(
        [parse_path(each, folder) for each in _list(table, "includes")],
        [f"{name}={value}" for name, value in defines.items()]
        if isinstance(defines, dict)
        else _words(table, "defines"),
        _words(table, "options"),
        _switch(table, "debug", False),
    )


def _parse_generators(content: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    if isinstance(generators := content.get("generators"), dict):
        with within("generators"):
            return {name: _table(generators, name) for name in generators}
    return {name.strip(","): {} for name in _words(content, "generators")}


def _parse_launch(given: Any, folder: Path) -> KernelLaunch:
    table = check_keys(given, _LAUNCH_KEYS, "a launch")
    launch = KernelLaunch(
        str(table.get("kernel", "")).strip(),
        parse_dim3(table.get("grid", 1), "grid"),
        parse_dim3(table["block"], "block") if "block" in table else None,
        parse_count(table.get("shared_bytes", 0), "shared_bytes"),
        cluster=parse_dim3(table["cluster"], "cluster") if "cluster" in table else None,
        repeat=parse_count(table.get("repeat", 1), "repeat", 1),
    )
    for number, argument in enumerate(_list(table, "arguments"), 1):
        with within(f"argument {number}"):
            launch.arguments.append(parse_value(argument, folder))
    return launch


def _parse_program(given: Any, folder: Path) -> Program:
    table = check_keys(given, ("arguments", "folder", "environment", "sources", "options"), "[program]")
    return Program(
        _words(table, "arguments"),
        parse_path(table["folder"], folder) if "folder" in table else None,
        {name: str(value) for name, value in _table(table, "environment").items()},
        [parse_path(each, folder) for each in _list(table, "sources")],
        _table(table, "options"),
    )


def _filled(**table: Any) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}


def _escaped(text: str) -> str:
    return text.replace("${", "$${")


def _launch_as_toml(launch: KernelLaunch, spell: Callable[[Path], str]) -> dict[str, Any]:
    def short(shape: Dim3 | None) -> Any:
        return shape and (list(shape) if shape[2] > 1 else list(shape[:2]) if shape[1] > 1 else shape[0])

    return _filled(
        kernel=launch.kernel,
        grid=short(launch.grid),
        block=short(launch.block),
        shared_bytes=launch.shared_bytes,
        cluster=short(launch.cluster),
        repeat=launch.repeat > 1 and launch.repeat,
        arguments=[value_as_toml(each, spell) for each in launch.arguments],
    )


def _as_toml(launch_file: LaunchFile, folder: Path) -> dict[str, Any]:
    def spell(path: Path) -> str:
        """Relative where the two are likely to be moved together."""
        path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
        near = path.is_relative_to(folder.parent) and folder.parent.name
        return _escaped((Path(os.path.relpath(path, folder)) if near else path).as_posix())

    compiler, program = launch_file.compiler, launch_file.program
    device = spell(Path(launch_file.device)) if launch_file.device.lower().endswith(".toml") else launch_file.device
    launches = [_launch_as_toml(each, spell) for each in launch_file.launches if not program]
    content = _filled(
        title=_escaped(launch_file.title),
        description=_escaped(launch_file.description),
        source=spell(launch_file.source),
        **(launches[0] if len(launches) == 1 else {"launches": launches}),
        keep_going=launch_file.keep_going,
        device={"preset": device, **launch_file.device_fields} if launch_file.device_fields else device,
        compiler=_filled(
            includes=[*map(spell, compiler.includes)],
            defines=[*map(_escaped, compiler.defines)],
            options=[*map(_escaped, compiler.options)],
            debug=compiler.debug,
        ),
        buffers={name: value_as_toml(each, spell) for name, each in launch_file.buffers.items()},
        variables={name: value_as_toml(each, spell) for name, each in launch_file.variables.items()},
        generators=launch_file.generators,
    )
    if not launch_file.record:
        content["record"] = False
    if program:
        content["program"] = _filled(
            arguments=[*map(_escaped, program.arguments)],
            folder=program.folder and spell(program.folder),
            environment={name: _escaped(value) for name, value in program.environment.items()},
            sources=[*map(spell, program.sources)],
            options=program.options,
        )
    return content
