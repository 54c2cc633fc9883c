"""The command-line options of whole programs."""

import argparse
import itertools
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from tracestudio.api.program_filters import ProgramOptions
from tracestudio.api.programs import Program
from tracestudio.cuda.compiler_flags import length_of_option
from tracestudio.errors import Error
from tracestudio.options import build, describe

_OURS_TOO = re.compile(r"-[ID].*|-g|-G|--debug")
_FLAGS = {
    "kernels": ("--only-kernels", "NAMES"),
    "launches": ("--launches", "RANGES"),
    "sample_blocks": ("--sample-blocks", "N"),
    "capture": ("--capture", "LAUNCH"),
    "capture_to": ("--capture-to", "FILE"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("compiling")
    group.add_argument(
        "-I", dest="includes", action="append", default=[], metavar="FOLDER", help="search it for headers"
    )
    group.add_argument("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")
    group.add_argument(
        "--nvcc-options",
        action="append",
        default=[],
        metavar="OPTIONS",
        help="any others; the usual ones, such as -O3, -arch and -rdc=true, need no --nvcc-options",
    )
    group = parser.add_argument_group("whole programs", "The program's own arguments follow --.")
    group.add_argument("--source", action="append", default=[], type=Path, metavar="FILE", help="a further source file")
    group.add_argument("--cwd", type=Path, metavar="FOLDER", help="the working folder")
    group.add_argument("--env", action="append", default=[], metavar="NAME=VALUE", help="an environment variable")
    for option in describe(ProgramOptions):
        flag, metavar = _FLAGS[option.name]
        group.add_argument(
            flag, dest=f"program_{option.name}", metavar=metavar, help=option.help[0].lower() + option.help[1:]
        )


def gather_nvcc_options(words: Sequence[str]) -> list[str]:
    """Put the options that are typed as for nvcc, such as `-O3 -arch sm_80`, into --nvcc-options."""
    gathered, rest = [], iter(words)
    for word in rest:
        length = 0 if _OURS_TOO.fullmatch(word) else length_of_option(word)
        if word == "--nvcc-options":  # whose value argparse would take for an option
            gathered.append(f"{word}={next(rest, '')}")
        elif length:
            gathered.append(f"--nvcc-options={shlex.join([word, *itertools.islice(rest, length - 1)])}")
        else:
            gathered.append(word)
    return gathered


def compiler_options(arguments: argparse.Namespace) -> list[str]:
    try:
        others = [word for text in arguments.nvcc_options for word in shlex.split(text)]
    except ValueError as problem:
        raise Error(f"--nvcc-options: {problem}") from None
    includes = [f"-I{Path(folder).absolute()}" for folder in arguments.includes]
    return [*includes, *(f"-D{define}" for define in arguments.defines), *others]


def program(arguments: argparse.Namespace, files: Sequence[Path]) -> Program:
    if bad := [text for text in arguments.env if text.find("=") < 1]:
        raise Error(f"--env takes NAME=VALUE, not {bad[0]!r}")
    environment = dict(text.split("=", 1) for text in arguments.env)
    return Program(
        [*files, *arguments.source],
        arguments.program_arguments,
        compiler_options(arguments),
        arguments.cwd,
        environment,
    )


def options(arguments: argparse.Namespace) -> ProgramOptions:
    given = {name: value for name in _FLAGS if (value := getattr(arguments, f"program_{name}")) is not None}
    return build(ProgramOptions, given, "the program's options")
