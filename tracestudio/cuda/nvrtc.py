"""Call NVRTC, the CUDA compiler that comes as a library in NVIDIA's wheels."""

import ctypes
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from tracestudio.cuda.compiler_flags import Flags
from tracestudio.cuda.toolkit import wheel_folders
from tracestudio.errors import Error

_NVCC_ONLY = ("--expt-relaxed-constexpr", "--extended-lambda")  # both concern the line between host and device code


@functools.cache
def find_library() -> Path | None:
    patterns = ("lib/libnvrtc.so.*", "bin/**/nvrtc64_*_0.dll")
    return next((path for folder in wheel_folders() for pattern in patterns for path in folder.glob(pattern)), None)


@functools.cache
def _library() -> ctypes.CDLL:
    path = find_library()
    assert path
    try:
        for builtins in path.parent.glob("*nvrtc-builtins*"):  # NVRTC asks for it by name alone
            if ".alt." not in builtins.name:
                ctypes.CDLL(str(builtins))
        return ctypes.CDLL(str(path))
    except OSError as problem:
        raise Error(f"cannot load NVRTC: {problem}") from None


def _architectures() -> list[int]:
    count = ctypes.c_int()
    _library().nvrtcGetNumSupportedArchs(ctypes.byref(count))
    architectures = (ctypes.c_int * count.value)()
    _library().nvrtcGetSupportedArchs(architectures)
    return list(architectures)


def _fetch(program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    _library()[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value + 1)
    _library()[f"nvrtcGet{what}"](program, text)
    return text.value.decode(errors="replace")


def compile_to_ptx(text: str, path: Path, folders: Sequence[Path], flags: Flags, instance: str) -> tuple[str, str, str]:
    """Return the PTX, which is empty after an error, the log, and the symbol of `instance`."""
    library, program, symbol = _library(), ctypes.c_void_p(), ctypes.c_char_p()
    toolkit = [folder / part for folder in wheel_folders() for part in ("include", "include/cccl", "cccl/include")]
    words = [
        *(f"--include-path={folder}" for folder in (*folders, *filter(Path.is_dir, toolkit))),
        "--pre-include=implicit.h",
        *(word for word in flags.for_compiler(_architectures()) if word not in _NVCC_ONLY),
        *["--device-int128"] * ("--device-int128" not in flags.others),
    ]
    if library.nvrtcCreateProgram(
        ctypes.byref(program), text.encode(errors="replace"), os.fsencode(path), 0, None, None
    ):
        raise Error("NVRTC cannot start; this computer may be out of memory")
    try:
        if instance:
            library.nvrtcAddNameExpression(program, instance.encode())
        failed = library.nvrtcCompileProgram(
            program, len(words), (ctypes.c_char_p * len(words))(*map(os.fsencode, words))
        )
        if instance and not failed:
            library.nvrtcGetLoweredName(program, instance.encode(), ctypes.byref(symbol))
        return "" if failed else _fetch(program, "PTX"), _fetch(program, "ProgramLog"), (symbol.value or b"").decode()
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))
