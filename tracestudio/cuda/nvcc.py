"""Run nvcc so that what it builds runs here: with PTX, with the shared runtime, and also from old sources."""

import contextlib
import functools
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tracestudio.cuda.includes import HEADERS
from tracestudio.cuda.runtime import forwarder
from tracestudio.cuda.toolkit import require_nvcc
from tracestudio.errors import Error
from tracestudio.paths import RESOURCES

Note = Callable[[str], None]
DEFAULT_ARCHITECTURE = 90
_OLD = RESOURCES / "old_cuda"
_OLDEST_TARGET = {11: 35, 12: 50, 13: 75}  # by nvcc's major version
_TARGET_OPTIONS = {"-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"}
_RUNTIME_OPTIONS = {"-cudart", "--cudart"}
_LIBRARY_OPTIONS = {"-l", "--library"}
_DROPPED_LIBRARY = re.compile(r"cuda|ocelot\w*|cutil\w*|shrutil\w*")
_DROPPED_SWITCHES = {"-deviceemu", "--device-emulation", "-dlto", "--dlink-time-opt"}
_RELOCATABLE = re.compile(r"-dc|--device-c|-dlink|--device-link|(-rdc|--relocatable-device-code)(=true)?")
_SHELL_SYNTAX = re.compile(r'[$`"\n]')


class Remedy(NamedTuple):
    """What to add to a command that has failed with `symptom`. A source that builds as it is gets none."""

    symptom: re.Pattern[str]
    words: tuple[str, ...]
    note: str


_REMEDIES = [
    Remedy(
        re.compile(r"cutil(_inline)?\.h: No such file"),
        (f"-I{_OLD / 'sdk'}",),
        "supplied a minimal cutil.h, which the CUDA SDK no longer has",
    ),
    Remedy(
        re.compile(r"cudaThread(Synchronize|Exit|[GS]etLimit|[GS]etCacheConfig)"),
        ("-include", str(_OLD / "removed_calls.h")),
        "supplied cudaThreadSynchronize and its kin, which CUDA 13 has dropped",
    ),
    Remedy(
        re.compile(r"cudaDeviceProp\W* has no member"),
        ("-include", str(_OLD / "removed_properties.h")),
        "supplied the fields of cudaDeviceProp that CUDA 13 has dropped, such as clockRate",
    ),
    Remedy(
        re.compile(r"\"__(any|all|ballot|shfl(_up|_down|_xor)?)\" is undefined|'(vote|shfl)' without '.sync'"),
        ("-include", str(_OLD / "removed_warp_functions.h")),
        "supplied __shfl, __any, __all and __ballot, which sm_70 has dropped",
    ),
    Remedy(
        re.compile(r"texture is not a template"),
        ("-include", str(_OLD / "removed_texture_references.h")),
        "supplied texture references, which CUDA 12 has dropped; a kernel loads each one's handle from global memory",
    ),
    Remedy(
        re.compile(r"undefined reference to `cu(Init|DriverGetVersion|DeviceGetCount|MemGetInfo)"),
        (str(_OLD / "driver_queries.cpp"),),
        "supplied cuInit, cuMemGetInfo and the driver's other plain queries",
    ),
]


class Toolkit(NamedTuple):
    nvcc: Path
    version: int
    identity: str


@functools.cache
def _describe(nvcc: Path) -> Toolkit:
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True, errors="replace").stdout
    if not (release := re.search(r"release (\d+)", banner)) or int(release[1]) not in forwarder.SONAMES:
        raise Error(f"{nvcc} is not the nvcc of CUDA 11, 12 or 13; put one first on PATH")
    return Toolkit(nvcc, int(release[1]), banner)


def toolkit() -> Toolkit:
    return _describe(require_nvcc())


def _options(words: Sequence[str]) -> Iterator[tuple[str, str, list[str]]]:
    """The name and value of each option that may need changing, else empty ones; and its words."""
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if name in _TARGET_OPTIONS | _RUNTIME_OPTIONS | _LIBRARY_OPTIONS:
            value = value if equals else next(rest, "")
            yield name, value, [word] if equals else [word, value]
        elif word.startswith("-X") and not equals:  # its value is another tool's option
            yield "", "", [word, next(rest, "")]
        elif word.startswith("-l") and (_DROPPED_LIBRARY.fullmatch(word[2:]) or word == "-lcudart_static"):
            yield "-l", word[2:], [word]
        else:
            yield "", "", [word]


def _target(asked: Sequence[str], architecture: int, oldest: int, note: Note) -> str:
    """One target is enough: the newest of those asked for that the device runs, else the device's own."""
    targets = {(int(number), suffix) for each in asked for number, suffix in re.findall(r"_(\d+)([af]?)", each)}
    living = {target for target in targets if target[0] >= oldest}
    number, suffix = max(
        (target for target in living if target[0] <= architecture),
        default=min(living or {(max(architecture, oldest), "")}),
    )
    if dead := sorted(targets - living):
        note(f"replaced {', '.join(f'sm_{each}' for each, _ in dead)}, which this nvcc has dropped, with sm_{number}")
    return f"{number}{suffix}"


def adapt(words: Sequence[str], architecture: int, note: Note, *, machine_code: bool) -> list[str]:
    """Without `machine_code` the build is quicker, where nothing else needs it."""
    kept, targets = [], []
    for name, value, spelled in _options(words):
        if name in _TARGET_OPTIONS:
            targets.append(value)
        elif (name in _LIBRARY_OPTIONS and _DROPPED_LIBRARY.fullmatch(value)) or spelled[0] in _DROPPED_SWITCHES:
            note(f"dropped {' '.join(spelled)}, which a program does not need here")
        elif name not in _RUNTIME_OPTIONS and value != "cudart_static":
            kept += spelled
    target = _target(targets, architecture, _OLDEST_TARGET[toolkit().version], note)
    machine_code |= any(map(_RELOCATABLE.fullmatch, kept))
    has_lines = {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}.intersection(kept)
    return [
        *kept,
        f"-arch={'sm' if machine_code else 'compute'}_{target}",
        *["-lineinfo"] * (not has_lines),
        *("-cudart=shared", "-Wno-deprecated-gpu-targets", f"-I{HEADERS}"),
    ]


def check_names(paths: Sequence[Path]) -> None:
    if unsafe := [path for path in paths if _SHELL_SYNTAX.search(str(path))]:
        raise Error(f'nvcc hands names to a shell, so it cannot be given one with $, ` or " in it: {unsafe[0]}')


@dataclass
class Ended:
    status: int
    output: str
    errors: str
    notes: list[str]


def _run_once(command: Sequence[str], scratch: str, tick: Callable[[], None]) -> Ended:
    environment = {**os.environ, "TMPDIR": scratch, "LC_MESSAGES": "C"}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, env=environment, text=True, errors="replace", start_new_session=True
    ) as child:
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = child.communicate(timeout=0.1)
                    return Ended(child.returncode, output, errors, [])
                tick()
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)


def run(words: Sequence[str], tick: Callable[[], None] = lambda: None) -> Ended:
    """Run nvcc with adapted words. `tick` is called while it works, and may raise to stop it."""
    nvcc, version, _ = toolkit()
    if (
        not shutil.which("g++")
        and not os.environ.get("NVCC_CCBIN")
        and not any(re.match(r"-ccbin|--compiler-bindir", word) for word in words)
    ):
        raise Error("nvcc needs the C++ compiler g++, which is not on PATH; install it, as with `apt install g++`")
    with tempfile.TemporaryDirectory(prefix="tracestudio-") as scratch:
        # NVIDIA's wheels have no libcudart.so to link with, and the stand-in does as well.
        Path(scratch, "libcudart.so").write_bytes(forwarder.library(version))
        used: list[Remedy] = []
        while True:
            added = [word for remedy in used for word in remedy.words]
            ended = _run_once([str(nvcc), f"-L{scratch}", *words, *added], scratch, tick)
            log = ended.output + ended.errors
            helpful = [remedy for remedy in _REMEDIES if remedy not in used and remedy.symptom.search(log)]
            if not ended.status or not helpful:
                ended.notes = [remedy.note for remedy in used]
                return ended
            used += helpful
