"""Which of a program's launches are recorded, and which is captured. All of them run."""

import fnmatch
import re
from dataclasses import dataclass

from tracestudio.options import OptionError, option

_RANGE = re.compile(r"(\d*)(-?)(\d*)")


@dataclass(frozen=True)
class ProgramOptions:
    kernels: str = option("", "Only kernels", help="Names with commas between them, in which * matches anything")
    launches: str = option("", "Only launches", help="Such as 0-9,20,100-; counted from 0 among the chosen kernels")
    sample_blocks: int = option(1, "Every n-th block", help="Record only these blocks", minimum=1, maximum=2**31 - 1)
    capture: str = option("", "Capture", help="A launch to save with its memory: its number from 0, KERNEL or KERNEL:N")
    capture_to: str = option("", "Capture to", help="The launch file to write; by default KERNEL.toml")

    def __post_init__(self) -> None:
        parse_ranges(self.launches)


def parse_ranges(text: str) -> list[range]:
    ranges = []
    for part in re.sub(r"\s*(?:-|–|\.\.)\s*", "-", text).replace(",", " ").split():
        if match := _RANGE.fullmatch(part):
            first, dash, last = match.groups()
            ranges.append(range(int(first or 0), int(last if dash else first) + 1 if last or not dash else 1 << 62))
        if not match or not ranges[-1]:
            raise OptionError(f"launches are numbers and rising ranges, such as 0-9,20,100-, not {part!r}")
    return ranges


def is_named(symbol: str, pattern: str) -> bool:
    """A kernel goes by its symbol and by its name, with or without namespaces and template arguments."""
    from tracestudio.cuda.demangle import comparable, short_name

    name = comparable(short_name(symbol))
    bare = name.partition("<")[0]
    return any(
        fnmatch.fnmatchcase(each, comparable(pattern)) for each in (symbol, name, bare, bare.rpartition("::")[2])
    )


class Selection:
    """Is asked about each launch in turn."""

    def __init__(self, kernels: str, launches: str) -> None:
        from tracestudio.io.launch_values import split_outside_brackets

        self.patterns = [pattern for pattern in split_outside_brackets(kernels) if pattern]
        self.ranges = parse_ranges(launches)
        self.count = 0  # launches of the chosen kernels
        self.seen: dict[str, bool] = {}  # whether each kernel is chosen

    def takes(self, symbol: str) -> bool:
        if symbol not in self.seen:
            self.seen[symbol] = not self.patterns or any(is_named(symbol, pattern) for pattern in self.patterns)
        if not self.seen[symbol]:
            return False
        self.count += 1
        return not self.ranges or any(self.count - 1 in each for each in self.ranges)


def one_launch(text: str) -> Selection:
    """The selection that N, KERNEL or KERNEL:N stands for."""
    if match := re.fullmatch(r"(?:(.*):)?\s*(\d+)", text.strip()):
        return Selection(match[1] or "", match[2])
    return Selection(text, "0")
