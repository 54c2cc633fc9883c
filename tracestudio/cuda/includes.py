"""Find the headers that a source can include, so that editing one makes the cache miss."""

import contextlib
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from tracestudio.paths import RESOURCES

HEADERS = RESOURCES / "headers"
STANDARD_HEADERS = HEADERS / "standard"  # stand-ins for the host's C and C++ library, which NVRTC cannot read
_INCLUDE = re.compile(rb'(?:#[ \t]*include(?:_next)?\b|__has_include\s*\()[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)?')


def reachable_headers(text: str, folders: Sequence[Path]) -> dict[Path, str] | None:
    """Digests of all the files in `folders` that an #include can mean, taken or not. None if a macro names one."""
    digests: dict[Path, str] = {}
    waiting = [(text.encode(errors="replace"), folders[0])]
    while waiting:
        content, own_folder = waiting.pop()
        for match in _INCLUDE.finditer(content):
            if not (name := match[1] or match[2]):
                return None
            for folder in (own_folder, *folders):
                with contextlib.suppress(OSError, ValueError):
                    if (path := folder / name.decode()).is_file() and path.resolve() not in digests:
                        header = path.read_bytes()
                        digests[path.resolve()] = hashlib.sha256(header).hexdigest()
                        waiting.append((header, path.parent))
    return digests
