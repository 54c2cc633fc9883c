"""Find nvcc: on PATH, or in NVIDIA's wheels that the `nvcc` extra installs."""

import importlib.util
import shutil
import sys
from pathlib import Path

from tracestudio.errors import Error

_PIP_INSTALL = f"{sys.executable} -m pip install"
_EXTRA = "'nvidia-cuda-nvcc==13.*' 'nvidia-cuda-profiler-api==13.*' 'nvidia-nvtx==13.*'"
NEEDS_NVCC = f"needs nvcc: put it on PATH, or run {_PIP_INSTALL} {_EXTRA}"
# Its device functions are all in headers, but the wheel is too large to install unasked.
NEEDS_CURAND = f"cuRAND's device functions need its headers: run {_PIP_INSTALL} 'nvidia-curand==10.4.*'"


def wheel_folders() -> list[Path]:
    """The folders, each with bin/, include/ or lib/, into which NVIDIA's wheels unpack."""
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations or [] if spec else []
    return [folder for root in roots for folder in sorted(Path(root).glob("cu[0-9]*"), reverse=True)]


def find_nvcc() -> Path | None:
    for search_path in (None, *(folder / "bin" for folder in wheel_folders())):
        if found := shutil.which("nvcc", path=search_path):
            return Path(found).absolute()
    return None


def require_nvcc() -> Path:
    if nvcc := find_nvcc():
        return nvcc
    raise Error(f"building a program {NEEDS_NVCC}")
