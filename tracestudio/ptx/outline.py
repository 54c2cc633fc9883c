"""Cut a module's bodies, initialisers and sections out, so that only what is needed gets parsed."""

import re
from typing import NamedTuple

from tracestudio.errors import SourceError

MAX_NESTING = 200
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_STRING_OR_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)|@@DWARF[^\n]*", re.DOTALL)
# The compilers of CUDA 3 and 4 end a function's prototype without a semicolon.
_OPEN_PROTOTYPE = re.compile(
    r"(\.func\b[^;{\n]*\))(?=\s*\.(?:visible|extern|weak|func|entry|file|global|const|shared|local|tex)\b)"
)
_STRING_OR_BRACE = re.compile(_STRING + "|[{}]")


class Cutout(NamedTuple):
    """The text between a pair of outermost braces, and the line on which it starts."""

    text: str
    line: int


def _blank_comment(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == '"' else " " + "\n" * match[0].count("\n")


def outline(text: str) -> tuple[str, list[Cutout]]:
    """Return the text with `{index}` in place of each cutout and every line number kept, and the cutouts."""
    text = _STRING_OR_COMMENT.sub(_blank_comment, text)
    pieces: list[str] = []
    cutouts: list[Cutout] = []
    depth, copied, line = 0, 0, 1
    for match in _STRING_OR_BRACE.finditer(text):
        if match[0] == "{":
            depth += 1
            if depth == 1:
                pieces.append(text[copied : match.start()])
                line += pieces[-1].count("\n")
                copied = match.end()
            elif depth > MAX_NESTING:
                raise SourceError(f"braces are nested more than {MAX_NESTING} deep", line=line)
        elif match[0] == "}":
            depth -= 1
            if depth < 0:
                raise SourceError("this '}' closes nothing", line=text.count("\n", 0, match.start()) + 1)
            if depth == 0:
                cutouts.append(Cutout(text[copied : match.start()], line))
                line_ends = cutouts[-1].text.count("\n")
                pieces.append(f"{{{len(cutouts) - 1}}}" + "\n" * line_ends)
                line += line_ends
                copied = match.end()
    if depth:
        raise SourceError("this '{' is never closed; the file may be cut short", line=line)
    return _OPEN_PROTOTYPE.sub(r"\1;", "".join(pieces) + text[copied:]), cutouts
