"""Each thread's last error, and the errors' names."""

import ctypes
import functools

from tracestudio.cuda.runtime.dispatch import Int, call
from tracestudio.cuda.runtime.process import Thread
from tracestudio.cuda.runtime.status import Status
from tracestudio.cuda.toolkit import wheel_folders
from tracestudio.errors import Error


@functools.cache
def _text(function_name: str, status: int) -> str:
    """NVIDIA's own library has the texts, and gives them without a GPU."""
    for folder in wheel_folders():
        for library in folder.glob("lib/libcudart.so.*"):
            function = getattr(ctypes.CDLL(str(library)), function_name)
            function.restype = ctypes.c_char_p
            return function(status).decode()
    raise Error(f"{function_name} needs the package nvidia-cuda-runtime, which is not installed")


def _describe(thread: Thread, function_name: str, status: int) -> int:
    process = thread.process
    if process.fault and status == process.fault[0] == Status.ASSERT:
        process.session.excused(process.fault[1])
    return process.libc.constant(thread, _text(function_name, status))


@call("cudaGetErrorName", always=True)
def name(thread: Thread, status: Int) -> int:
    return _describe(thread, "cudaGetErrorName", status)


@call("cudaGetErrorString", always=True)
def description(thread: Thread, status: Int) -> int:
    return _describe(thread, "cudaGetErrorString", status)


@call("cudaPeekAtLastError")
def peek(thread: Thread) -> int:
    return thread.last_error


@call("cudaGetLastError")
def take(thread: Thread) -> int:
    status, thread.last_error = thread.last_error, Status.SUCCESS
    return status
