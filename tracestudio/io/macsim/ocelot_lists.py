"""The two lists that steer Ocelot's MacSim writer: kernels' resources, and the launches to trace."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tracestudio.errors import SourceError
from tracestudio.io.text import read_text
from tracestudio.trace.launch import Launch


def _rows(path: Path, columns: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Lines of a kernel's name and whole numbers. A first line without numbers is a title."""
    lines = [
        (number, re.findall(r'[^\s,;"]+', line.partition("#")[0]))
        for number, line in enumerate(read_text(path).splitlines(), 1)
    ]
    filled = [(number, words) for number, words in lines if words]
    if len(filled) > 1 and not any(word.isdecimal() for word in filled[0][1]):
        del filled[0]
    for number, words in filled:
        if len(words) != len(columns) or not all(word.isdecimal() and len(word) < 10 for word in words[1:]):
            raise SourceError(f"expected `{' '.join(columns)}`", str(path), number)
    return {words[0]: tuple(map(int, words[1:])) for _, words in filled}


def read_resources(path: Path) -> dict[str, tuple[int, int]]:
    """The file that KERNEL_INFO_PATH names."""
    return {name: (row[0], row[1]) for name, row in _rows(path, ("KERNEL", "REGISTERS", "SHARED_BYTES")).items()}


def select_launches(launches: Sequence[Launch], path: Path) -> list[Launch]:
    """By the file that TRACEGEN_INFO_PATH names: `all`, `none`, or kernels and their numbers of launches, 0 for all."""
    word = read_text(path).strip().lower()
    if word in ("all", "none"):
        return list(launches) if word == "all" else []
    wanted, seen, chosen = _rows(path, ("KERNEL", "LAUNCHES")), Counter[str](), []
    for launch in launches:
        seen[launch.kernel] += 1
        if launch.kernel in wanted and not 0 < wanted[launch.kernel][0] < seen[launch.kernel]:
            chosen.append(launch)
    return chosen
