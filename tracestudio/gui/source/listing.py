"""Pick the lines of a module's PTX that belong to one kernel."""

import re

from tracestudio.trace.code import Code

_HEADER = re.compile(r"\.(entry|func)\b")
_NOISE = re.compile(r"\s*(\.loc\s[^;]*|//.*|\$L__(tmp|func_begin|func_end)\d+:\s*)?")


def kernel_listing(code: Code) -> tuple[str, list[int]]:
    """The kernel and the functions that it calls, less line information, and the PTX line of each row."""
    lines = code.ptx.split("\n")
    if not all(0 < each.ptx_line <= len(lines) for each in code.instructions) or not code.ptx:
        return "\n".join(each.text for each in code.instructions), [each.ptx_line for each in code.instructions]
    extents: dict[str, list[int]] = {}
    for each in code.instructions:
        extents.setdefault(each.function, []).append(each.ptx_line)
    numbers: dict[int, None] = {}
    for own in extents.values():
        first = next((line for line in range(min(own), 0, -1) if _HEADER.search(lines[line - 1])), min(own))
        last = next((line for line in range(max(own), len(lines) + 1) if "}" in lines[line - 1]), max(own))
        numbers.update((line, None) for line in range(first, last + 1) if not _NOISE.fullmatch(lines[line - 1]))
    return "\n".join(re.sub(r"(?<=\S) *\t+", " ", lines[line - 1].rstrip()) for line in numbers), list(numbers)
