"""The kernels of a source that also has host code, which only nvcc can read."""

import re
import subprocess
import tempfile
from pathlib import Path

from tracestudio.cuda import nvcc
from tracestudio.cuda.compiler_flags import Flags
from tracestudio.cuda.includes import HEADERS
from tracestudio.progress import Progress

_INSTANCE = "__tracestudio_instance"


def compile_to_ptx(text: str, path: Path, flags: Flags, instance: str, progress: Progress) -> tuple[str, str, str]:
    """Return the PTX, which is empty after an error, the log, and the symbol of `instance`."""
    listed = subprocess.run([nvcc.toolkit().nvcc, "--list-gpu-arch"], capture_output=True, text=True).stdout
    words = [
        *(f"--include-path={folder}" for folder in (path.parent, *flags.includes, HEADERS)),
        *flags.for_compiler([int(number) for number in re.findall(r"compute_(\d+)", listed)] or [flags.architecture]),
    ]
    nvcc.check_names([path, *map(Path, words)])
    named = str(path).replace("\\", "\\\\")
    pointer = f"__device__ void* {_INSTANCE} = (void*){instance};" if instance else ""
    with tempfile.TemporaryDirectory(prefix="tracestudio-") as folder:
        source, output = Path(folder, "source.cu"), Path(folder, "source.ptx")
        source.write_text(f'#line 1 "{named}"\n{text}\n\n{pointer}\n', encoding="utf-8", errors="replace")
        words += ["--ptx", str(source), "-o", str(output)]
        ended = nvcc.run(words, lambda: progress(f"Compiling {path.name} with nvcc", None))
        ptx = "" if ended.status else output.read_text(encoding="utf-8", errors="replace")
    log = "\n".join([*ended.notes, ended.errors + ended.output]).replace(str(source), str(path))
    symbol = re.search(rf"{_INSTANCE}\s*=\s*([\w$]+)", ptx)
    return ptx, log, symbol[1] if symbol else ""
