"""The stand-in libcudart files, made from forwarder.ll, and the messages that they exchange with the server."""

import functools
import struct
from pathlib import Path

from tracestudio.caching import entry_path, read_entry, write_entry

SONAMES = {11: "libcudart.so.11.0", 12: "libcudart.so.12", 13: "libcudart.so.13"}
DRIVER = "libcuda.so.1"
SERVER_VARIABLE = "TRACESTUDIO_RUNTIME"  # holds the name of the server's socket
# A call: its number, a token that forks of a process share, the addresses of dlsym and of 64 spare bytes,
# 6 registers and 10 words of stack. After the program has called a function for the server: RESULT and the value.
REQUEST = struct.Struct("<q19Q")
RESULT = -1
REPLY = struct.Struct("<7Q")  # a function to call and its arguments, or 0 and the value to return
VERSION_SHIFT = 16  # a call's number is the runtime's major version above this bit, and an index of `names()` below
_NEEDED = ("libpthread.so.0", "libdl.so.2", "libc.so.6")
_HERE = Path(__file__).parent
_SOURCES = ("forwarder.ll", "forwarder.py", "names.txt", "shared_object.py")


@functools.cache
def names() -> list[str]:
    """Every function that a libcudart exports, so that one without a stand-in can be reported by name."""
    return (_HERE / "names.txt").read_text(encoding="ascii").split()


@functools.cache
def _object_code() -> bytes:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly((_HERE / "forwarder.ll").read_text(encoding="ascii"))
    module.verify()
    target = llvm.Target.from_triple("x86_64-unknown-linux-gnu")
    return target.create_target_machine(reloc="pic", codemodel="small").emit_object(module)


def _exports(version: int) -> dict[str, tuple[str, int]]:
    exports = {
        name + per_thread_stream: (
            "last_error" if name.endswith("LastError") else "forward",
            version << VERSION_SHIFT | index,
        )
        for index, name in enumerate(names())
        for per_thread_stream in ("", "_ptsz", "_ptds")
    }
    exports["__cudaPushCallConfiguration"] = "push_configuration", 0
    exports["__cudaPopCallConfiguration"] = "pop_configuration", 0
    return exports


def library(version: int | None) -> bytes:
    """None gives a driver without functions, for programs that are linked with -lcuda and never call it."""
    soname = SONAMES[version] if version else DRIVER
    path = entry_path("runtime", repr([soname, *((_HERE / name).read_bytes() for name in _SOURCES)]))
    if content := read_entry(path):
        return content
    from tracestudio.cuda.runtime import shared_object

    content = shared_object.link(_object_code(), soname, _exports(version) if version else {}, _NEEDED)
    write_entry(path, content)
    return content
