"""Tell whether a file is a program, and whether an executable can run against the stand-in runtime."""

import platform
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tracestudio.cuda import fatbin
from tracestudio.cuda.runtime.forwarder import DRIVER, SONAMES
from tracestudio.errors import Error

REBUILD = (
    "rebuild it with `nvcc -cudart shared -arch=sm_90` (in CMake: -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared "
    "-DCMAKE_CUDA_ARCHITECTURES=90), or with `tracestudio nvcc` in place of nvcc"
)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_MAIN = re.compile(r"(?<![\w:.>])main\s*\([^(){};]*\)\s*(?:->\s*int\s*)?(?:try\s*)?\{")
_KERNEL_NAMED_MAIN = re.compile(r"__global__[^;{}]*\bmain\s*\(")
_DRIVER_CALL = re.compile(r"cu[A-Z]")
_OTHER_LIBRARY = re.compile(r"libcu(blas|blasLt|fft|rand|solver|sparse|dnn)\.so|libnpp\w+\.so|libnccl\.so")


def require_support() -> None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise Error(
            f"whole programs run only on x86-64 Linux (WSL 2 included), not on {platform.machine()} "
            f"{platform.system()}; single kernels run here, with --kernel or a launch file"
        )


def has_main(source: str) -> bool:
    code = _COMMENT_OR_STRING.sub(" ", source)
    return bool(_MAIN.search(code)) and not _KERNEL_NAMED_MAIN.search(code)


def is_runnable(path: Path) -> bool:
    """Whether a file is a script, or an ELF executable rather than a library, an object file or a cubin."""
    with path.open("rb") as file:
        head = file.read(4096)
    is_elf_image = head.startswith(fatbin.ELF_MAGIC) and head[16:17] in (b"\2", b"\3") and head[18:20] != b"\xbe\0"
    return head.startswith(b"#!") or (is_elf_image and ".so" not in path.suffixes)


def _dynamic_names(path: Path, read: Callable[[Any], Iterable[str]]) -> list[str]:
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            names = [name for segment in elf.iter_segments("PT_DYNAMIC") for name in read(segment)]
    except Exception as problem:  # elftools raises errors of many kinds
        raise Error(f"{path} is damaged: {problem}") from None
    if elf["e_machine"] != "EM_X86_64":
        raise Error(f"{path} is not built for x86-64")
    return names


def _imported_functions(path: Path) -> list[str]:
    return _dynamic_names(path, lambda segment: (each.name for each in segment.iter_symbols() if not each["st_value"]))


def check(path: Path) -> None:
    """Refuse an executable that would not reach the stand-in, or whose kernels cannot be read."""
    if not fatbin.is_binary(path):
        with path.open("rb") as file:
            if file.readline(4096).endswith(b"\r\n"):
                raise Error(f"{path} has Windows line ends, with which Linux cannot run a script; convert them")
        return
    has_device_code = bool(fatbin.embedded(path))
    needed = _dynamic_names(path, lambda segment: (tag.needed for tag in segment.iter_tags("DT_NEEDED")))
    if DRIVER in needed and (driver_calls := list(filter(_DRIVER_CALL.match, _imported_functions(path)))):
        raise Error(f"{path} calls {driver_calls[0]}; the driver API is not supported, only the runtime API")
    runtimes = [name for name in needed if name.startswith("libcudart.so")]
    if runtimes and runtimes[0] not in SONAMES.values():
        raise Error(f"{path} needs {runtimes[0]}, and only CUDA 11, 12 and 13 are supported; {REBUILD}")
    if has_device_code:
        try:
            fatbin.extract(path)
        except fatbin.NoPtx:
            if not runtimes:
                raise Error(f"{path} has the static CUDA runtime and holds no PTX; {REBUILD}") from None
            # nvcc also links empty machine code into programs without kernels.
            if "__cudaRegisterFunction" in _imported_functions(path):
                raise
        if not runtimes:
            raise Error(
                f"{path} has the static CUDA runtime, which needs a GPU; {REBUILD}. "
                "Its kernels can be run as it is, with --kernel"
            )
    if other := [name for name in needed if _OTHER_LIBRARY.match(name)]:
        raise Error(f"{path} needs {other[0]}, which holds only machine code and talks to the GPU's driver")
