"""Stand in for nvcc in a Makefile, so that what it builds runs here. Old sources build unedited."""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.prefix_chars = "\0"  # every word is nvcc's
    parser.add_argument("words", nargs="*", metavar="NVCC_ARGUMENT")


def _note(text: str) -> None:
    print(f"tracestudio: note: {text}", file=sys.stderr)


def run(arguments: argparse.Namespace) -> int:
    from tracestudio.cuda import executables, nvcc

    executables.require_support()
    ended = nvcc.run(nvcc.adapt(arguments.words, nvcc.DEFAULT_ARCHITECTURE, _note, machine_code=True))
    for text in ended.notes:
        _note(text)
    sys.stdout.write(ended.output)
    sys.stderr.write(ended.errors)
    return ended.status
