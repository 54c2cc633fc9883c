"""CUDA source to PTX: through NVRTC, or through nvcc if it has host code. Results are cached."""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tracestudio.caching import entry_path, read_entry, write_entry
from tracestudio.cuda import host_sources, nvrtc
from tracestudio.cuda.compiler_flags import Flags, parse_flags
from tracestudio.cuda.includes import HEADERS, STANDARD_HEADERS, reachable_headers
from tracestudio.cuda.toolkit import NEEDS_CURAND, NEEDS_NVCC, find_nvcc
from tracestudio.errors import LaunchError, SourceError
from tracestudio.progress import Progress, silent

_CACHE_FORMAT = 1
_MOST_CACHED = 2000
_ERROR = re.compile(
    r"^(?P<file>.+?)(?:\((?P<line>\d+)\)|:(?P<gcc_line>\d+)(?::\d+)?): (?:catastrophic |fatal )?error[^:\n]*: ",
    re.MULTILINE,
)
_BEYOND_NVRTC = {
    r'(?:cannot|could not) open source file "([^"]+)"': r"cannot find \1; a header of the host's C++ library",
    r"host (?:function|variable)s? \w+ not allowed|considered a host (?:function|var)": "this is host code, which",
    r'namespace "std" has no member "(\w+)"': r"std::\1",
    r'"(__(?:any|all|ballot|shfl(?:_up|_down|_xor)?))" is undefined': r"the old \1",
    r"#error directive.*NVRTC": "this header",
    rf"error: .*declared at line \d+ of {re.escape(str(STANDARD_HEADERS))}": "to declare this standard name again",
}
_MAX_LOG_LINES = 40


@dataclass(frozen=True)
class Source:
    path: Path  # absolute
    text: str
    flags: Sequence[str]  # as nvcc takes them
    architecture: int  # the device's, such as 90


class Compiled(NamedTuple):
    ptx: str
    log: str  # warnings
    symbol: str  # of the instance that was asked for


def compile_source(source: Source, instance: str = "", progress: Progress = silent) -> Compiled:
    """`instance` names a kernel template's instance to add, such as `scale<float, 4>`."""
    if not re.fullmatch(r"[\w\s:<>,*&()+.'-]*", instance):
        raise LaunchError(f"{instance!r} is not a kernel's name")
    if "\0" in source.text:  # where NVRTC would take it to end
        raise SourceError("this is not UTF-8 text: it holds a NUL character", str(source.path))
    flags = parse_flags(source.flags, source.architecture)
    entry = _cache_entry(source, flags, instance)
    if entry and (content := read_entry(entry)):
        return Compiled(*json.loads(content))
    progress(f"Compiling {source.path.name}", None)
    compiled = _compile(source, flags, instance, progress)
    if entry and entry == _cache_entry(source, flags, instance):  # no header changed meanwhile
        write_entry(entry, json.dumps(compiled).encode())
        with contextlib.suppress(OSError):
            _prune(entry.parent)
    return compiled


def _prune(folder: Path) -> None:
    """The studio compiles as the user types, so old entries must go."""
    if len(entries := list(folder.iterdir())) > _MOST_CACHED:
        for old in sorted(entries, key=lambda each: each.stat().st_mtime)[: _MOST_CACHED // 2]:
            old.unlink()


def _cache_entry(source: Source, flags: Flags, instance: str) -> Path | None:
    folders = [source.path.parent, *flags.includes, HEADERS, STANDARD_HEADERS]
    headers = reachable_headers("".join(f'#include "{name}"\n' for name in flags.preincludes) + source.text, folders)
    if headers is None:
        return None
    compilers = [(path, path.stat().st_mtime_ns) for path in (nvrtc.find_library(), find_nvcc()) if path]
    key = repr((_CACHE_FORMAT, source.path, source.text, flags, instance, headers, compilers))
    return entry_path("ptx", key)


def _compile(source: Source, flags: Flags, instance: str, progress: Progress) -> Compiled:
    if nvrtc.find_library():
        folders = [source.path.parent, *flags.includes, HEADERS, STANDARD_HEADERS]
        ptx, log, symbol = nvrtc.compile_to_ptx(source.text, source.path, folders, flags, instance)
        # The toolkit's headers define some of the stand-ins' macros again, to the same values.
        log = "\n\n".join(part for part in log.split("\n\n") if not _is_about_a_stand_in(part))
        if ptx:
            return Compiled(ptx, log if "warning #" in log else "", symbol)
        if not (reason := _why_nvcc(log)):
            raise _error_from(log, source, instance)
        if not find_nvcc():
            error = _error_from(log[log.rfind("\n", 0, reason[0]) + 1 :], source, "")
            cause = NEEDS_CURAND if "find curand_kernel.h" in reason[1] else f"{reason[1]} {NEEDS_NVCC}"
            raise SourceError(cause, error.file, error.line)
    elif not find_nvcc():
        raise SourceError(f"NVIDIA has no NVRTC for this platform, so CUDA source {NEEDS_NVCC}", str(source.path))
    ptx, log, symbol = host_sources.compile_to_ptx(source.text, source.path, flags, instance, progress)
    if not ptx:
        raise _error_from(log, source, instance)
    return Compiled(ptx, log, symbol)


def _is_about_a_stand_in(message: str) -> bool:
    return "warning #47-D" in message and str(STANDARD_HEADERS) in message


def _why_nvcc(log: str) -> tuple[int, str] | None:
    """Where NVRTC's log shows that nvcc may do better, and why."""
    for pattern, reason in _BEYOND_NVRTC.items():
        if found := re.search(pattern, log):
            return found.start(), found.expand(reason)
    return None


def _error_from(log: str, source: Source, instance: str) -> SourceError:
    """At the first error's line, with the rest of the compiler's words after it."""
    first = _ERROR.search(log)
    lines = log[first.end() if first else 0 :].strip().splitlines()
    cause = "\n".join(lines[:_MAX_LOG_LINES]) or "the compiler failed without a message"
    if instance:
        cause = f"cannot instantiate {instance}: {cause}"
    if not first or not (first["file"] == str(source.path) or Path(first["file"]).is_file()):
        return SourceError(cause, str(source.path))
    return SourceError(cause, first["file"], int(first["line"] or first["gcc_line"]))
