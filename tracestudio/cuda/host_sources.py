"""The kernels of a source that also has host code, which only nvcc can read."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path

from tracestudio.cuda.compiler_flags import Flags
from tracestudio.cuda.includes import HEADERS
from tracestudio.cuda.toolkit import require_nvcc
from tracestudio.errors import Error
from tracestudio.progress import Progress

_INSTANCE = "__tracestudio_instance"
_SHELL_SYNTAX = re.compile(r'[$`"\n]')  # nvcc hands its options to a shell, inside double quotes


def compile_to_ptx(text: str, path: Path, flags: Flags, instance: str, progress: Progress) -> tuple[str, str, str]:
    """Return the PTX, which is empty after an error, the log, and the symbol of `instance`."""
    nvcc = require_nvcc()
    listed = subprocess.run([nvcc, "--list-gpu-arch"], capture_output=True, text=True).stdout
    words = [
        *(f"--include-path={folder}" for folder in (path.parent, *flags.includes, HEADERS)),
        *flags.for_compiler([int(number) for number in re.findall(r"compute_(\d+)", listed)] or [flags.architecture]),
    ]
    if unsafe := [word for word in words if _SHELL_SYNTAX.search(word)]:
        raise Error(f"nvcc cannot be given $, ` or \" in a folder's name or an option: {unsafe[0]}")
    quoted = str(path).replace("\\", "\\\\").replace('"', '\\"')
    pointer = f"\n__device__ void* {_INSTANCE} = (void*){instance};" if instance else ""
    with tempfile.TemporaryDirectory(prefix="tracestudio-") as folder:
        source, output = Path(folder, "source.cu"), Path(folder, "source.ptx")
        source.write_text(f'#line 1 "{quoted}"\n{text}\n{pointer}\n', encoding="utf-8", errors="replace")
        progress(f"Compiling {path.name} with nvcc", None)
        ended = subprocess.run([nvcc, "--ptx", *words, source, "-o", output], capture_output=True)
        ptx = "" if ended.returncode else output.read_text(encoding="utf-8", errors="replace")
        log = (ended.stderr + ended.stdout).decode(errors="replace").replace(str(source), str(path))
    symbol = re.search(rf"{_INSTANCE}\s*=\s*([\w$]+)", ptx)
    return ptx, log, symbol[1] if symbol else ""
