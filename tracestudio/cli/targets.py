"""The arguments that say what to run. `run`, `debug` and `sweep` share them."""

import argparse
import dataclasses
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tracestudio.api import examples, programs, settings
from tracestudio.cli import program_options
from tracestudio.cli.assignments import assignment
from tracestudio.errors import Error
from tracestudio.io.launch_file import KernelLaunch, LaunchFile, Program, read_launch_file, within
from tracestudio.io.launch_parameters import parameter_value, substitute
from tracestudio.io.launch_values import parse_value

_LAUNCH_OPTIONS = ("kernel", "grid", "block", "cluster", "shared_bytes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pairs: dict[str, Any] = {"type": assignment, "action": "append", "default": []}
    parser.add_argument(
        "target",
        nargs="+",
        metavar="TARGET",
        help="a launch file, an example's name, a .ptx or .cu file, a program's sources or an executable",
    )
    parser.add_argument("--device", metavar="NAME", help="a preset, a saved device or a device file (default: h100)")
    parser.add_argument(
        "-g", "--generator", action="append", default=[], help="run this generator instead of the default set; or none"
    )
    parser.add_argument("--set", **pairs, metavar="GENERATOR.OPTION=VALUE", help="also device.FIELD=VALUE")
    parser.add_argument("-p", "--parameter", **pairs, metavar="NAME=VALUE", help="what ${NAME} stands for")
    parser.add_argument("-G", "--debug", action="store_true", help="compile without optimising, with variables' names")
    parser.add_argument("--no-record", action="store_true", help="keep no events")
    parser.add_argument("--keep-going", action="store_true", help="report a faulty access and go on")
    kernel = parser.add_argument_group("one kernel")
    kernel.add_argument("--kernel", metavar="NAME", help="as in the source, such as 'scale<float, 4>'")
    kernel.add_argument("--grid", metavar="X[,Y[,Z]]")
    kernel.add_argument("--block", metavar="X[,Y[,Z]]")
    kernel.add_argument("--cluster", metavar="X[,Y[,Z]]")
    kernel.add_argument("--shared-bytes", metavar="N", help="dynamic shared memory")
    kernel.add_argument(
        "--arg",
        action="append",
        default=[],
        metavar="VALUE",
        help="one for each parameter: 5, null, 'int32[32]', 'float32[64]=random', x.npy, '{int32:1, 0.5}'",
    )
    kernel.add_argument("--var", **pairs, metavar="NAME=VALUE", help="a __constant__ or __device__ variable")
    program_options.add_arguments(parser)


def launch_file(arguments: argparse.Namespace, parameters: Mapping[str, Any] | None = None) -> LaunchFile:
    """What the target says, changed by the options. `parameters` add to those of -p."""
    values = {name: parameter_value(value) for name, value in [*arguments.parameter, *(parameters or {}).items()]}
    files = [Path(each) for each in arguments.target]
    if path := _find_launch_file(arguments.target[0]):
        if files[1:]:
            raise Error(f"a launch file runs alone, without {files[1]}; a program's own arguments come after --")
        arguments = _substituted(arguments, values)
        chosen = read_launch_file(path, values)
    else:
        if unused := [name for name in values if not re.search(rf"\$\{{[^}}]*\b{re.escape(name)}\b", str(arguments))]:
            raise Error(f"no ${{{unused[0]}}} in the arguments uses the parameter {unused[0]}")
        arguments = _substituted(arguments, values)
        chosen = _from_files(arguments, files)
    _add_program_options(chosen, arguments)
    _add_kernel_options(chosen, arguments)
    chosen.compiler.options += program_options.compiler_options(arguments)
    chosen.compiler.debug |= arguments.debug
    chosen.keep_going |= arguments.keep_going
    chosen.record &= not arguments.no_record
    if arguments.device:
        settings.change(chosen, "device", arguments.device)
    for name in (name.strip() for given in arguments.generator for name in given.split(",")):
        if name.lower() == "none":
            chosen.generators.clear()
        else:
            chosen.generators.setdefault(name, {})
    for name, value in arguments.set:
        settings.change(chosen, name, value)
    return chosen


def add_default_generators(chosen: LaunchFile, arguments: argparse.Namespace) -> None:
    """Unless the user has named generators. To set one's option is not to turn the others off."""
    named = chosen.generators.keys() - {name.partition(".")[0] for name, _ in arguments.set}
    if not (named or arguments.generator):
        chosen.generators = settings.default_generators() | chosen.generators


def _find_launch_file(target: str) -> Path | None:
    if target.lower().endswith(".toml"):
        return Path(target)
    if not Path(target).is_file() and target.lower().replace("-", "_") in examples.NAMES:
        return examples.find_example(target).path
    return None


def _substituted(arguments: argparse.Namespace, values: Mapping[str, Any]) -> argparse.Namespace:
    """Without parameters, a ${...} is left for the program."""

    def fill(given: Any) -> Any:
        if isinstance(given, list | tuple):
            return [fill(each) for each in given]
        return str(substitute(given, values)) if isinstance(given, str) else given

    return argparse.Namespace(**{key: fill(each) for key, each in vars(arguments).items()}) if values else arguments


def _from_files(arguments: argparse.Namespace, files: list[Path]) -> LaunchFile:
    if not files[0].is_file():
        if not (command := shutil.which(arguments.target[0])):
            raise Error(f"there is no file or example {files[0]}; the examples are {', '.join(examples.NAMES)}")
        files[0] = Path(command)
    if files[0].suffix.lower() == ".tstrace":
        raise Error(f"{files[0]} is a trace; read it with `tracestudio report`, or open it in the studio")
    if not _describes_a_kernel(arguments) and (files[1:] or arguments.source or programs.is_program(files[0])):
        return LaunchFile(files[0].absolute(), program=Program(sources=[each.absolute() for each in files[1:]]))
    if files[1:]:
        raise Error(f"a kernel comes from one file, not also {files[1]}; each of its arguments needs its own --arg")
    return LaunchFile(files[0], [KernelLaunch()])


def _describes_a_kernel(arguments: argparse.Namespace) -> bool:
    return bool(arguments.arg or arguments.var) or any(getattr(arguments, name) for name in _LAUNCH_OPTIONS)


def _add_program_options(chosen: LaunchFile, arguments: argparse.Namespace) -> None:
    given, filters = program_options.program(arguments, []), program_options.options(arguments)
    changed = {key: value for key, value in dataclasses.asdict(filters).items() if value != getattr(type(filters), key)}
    if program := chosen.program:
        program.arguments = list(given.arguments) or program.arguments
        program.folder = given.folder or program.folder
        program.environment.update(given.environment)
        program.sources += given.files
        program.options.update(changed)
    elif given.arguments or given.folder or given.environment or given.files or changed:
        raise Error(f"some of these options are for whole programs, and {chosen.source.name} is run as a kernel")


def _add_kernel_options(chosen: LaunchFile, arguments: argparse.Namespace) -> None:
    if chosen.program and _describes_a_kernel(arguments):
        raise Error("some of these options are for one kernel, and the launch file runs a whole program")
    for name in _LAUNCH_OPTIONS:
        if (value := getattr(arguments, name)) is not None:
            settings.change(chosen, name, value)
    if arguments.arg:
        if len(chosen.launches) != 1:
            raise Error("--arg can be given only where there is one launch")
        chosen.launches[0].arguments = []
    for number, text in enumerate(arguments.arg, 1):
        with within(f"argument {number}"):
            chosen.launches[0].arguments.append(parse_value(text, Path.cwd()))
    for name, text in arguments.var:
        with within(f"variable {name}"):
            chosen.variables[name] = parse_value(text, Path.cwd())
