"""One thread of the program, as it waits in a runtime call: its memory can be reached, and it calls what we ask."""

import contextlib
import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from tracestudio.cuda.runtime.forwarder import REPLY, REQUEST
from tracestudio.cuda.runtime.status import Failure, Status
from tracestudio.errors import Error

Piece = tuple[int, int]  # an address and a size
libc = ctypes.CDLL(None, use_errno=True)
_MAX_PIECES, _MAX_BYTES = 1024, 1 << 30  # of one system call
_PAGE = 4096
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_WORD = (1 << 64) - 1


class ProgramEnded(Exception):
    """The program's process ended in the middle of a call."""


def memory_file() -> BinaryIO:
    """Python's portable builds, such as conda's, lack `os.memfd_create`."""
    if (descriptor := libc.memfd_create(b"tracestudio", _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(descriptor, "r+b")


def _system_call(name: str) -> Any:
    function = getattr(libc, name)
    function.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_ulong
    function.restype = ctypes.c_ssize_t
    return function


_READ, _WRITE = _system_call("process_vm_readv"), _system_call("process_vm_writev")


class RemoteThread:
    def __init__(self, connection: socket.socket, pid: int) -> None:
        self.connection, self.pid = connection, pid
        self.dlsym = self.spare = 0  # from its first request
        self._scratch = ctypes.create_string_buffer(_PAGE)

    def transfer(self, local: int, pieces: Sequence[Piece], *, write: bool) -> None:
        """Copy between our bytes at `local` and these pieces of the program's memory, in turn."""
        if len(pieces) == 1 and pieces[0][1] > _MAX_BYTES:
            address, size = pieces[0]
            pieces = [(address + done, min(_MAX_BYTES, size - done)) for done in range(0, size, _MAX_BYTES)]
        step = min(_MAX_PIECES, _MAX_BYTES // max(pieces[0][1], 1)) or 1 if pieces else 1
        for start in range(0, len(pieces), step):
            words = [word for piece in pieces[start : start + step] for word in piece]
            size = sum(words[1::2])
            ours, theirs = struct.pack("QQ", local, size), struct.pack(f"{len(words)}Q", *words)
            moved = (_WRITE if write else _READ)(self.pid, ours, 1, theirs, len(words) // 2, 0)
            if moved != size:
                raise self._problem(ctypes.get_errno() if moved < 0 else errno.EFAULT, words[0], size, write)
            local += size

    def _problem(self, code: int, address: int, size: int, write: bool) -> Exception:
        if code == errno.ESRCH:
            return ProgramEnded()
        if code in (errno.EPERM, errno.ENOSYS):
            return Error(
                f"this system does not let TraceStudio reach the program's memory (process_vm_readv: "
                f"{os.strerror(code)}); it needs kernel.yama.ptrace_scope at 0 or 1, and a program that is not setuid"
            )
        return Failure(
            reason=f"{size:,} bytes of host memory at {address:#x} cannot be {'written' if write else 'read'}"
        )

    def gather(self, pieces: Sequence[Piece]) -> bytes:
        size = sum([size for _, size in pieces])
        buffer = self._scratch if size <= _PAGE else ctypes.create_string_buffer(size)
        self.transfer(ctypes.addressof(buffer), pieces, write=False)
        return buffer[:size]  # type: ignore[return-value]

    def read(self, address: int, layout: str) -> tuple[Any, ...]:
        """Unpack a C struct, given in the notation of the `struct` module."""
        if not address:
            raise Failure(Status.INVALID_VALUE)
        return struct.unpack(layout, self.gather([(address, struct.calcsize(layout))]))

    def write(self, address: int, layout: str, *values: Any) -> None:
        if not address:
            raise Failure(Status.INVALID_VALUE)
        buffer = ctypes.create_string_buffer(data := struct.pack(layout, *values))
        self.transfer(ctypes.addressof(buffer), [(address, len(data))], write=True)

    def string(self, address: int) -> str:
        data = b""
        while b"\0" not in data:
            start = address + len(data)
            data += self.gather([(start, min(256, _PAGE - start % _PAGE))])
        return data[: data.index(0)].decode(errors="replace")

    def receive(self) -> tuple[int, ...]:
        try:
            return REQUEST.unpack(self.connection.recv(REQUEST.size))
        except ConnectionError, struct.error:
            raise ProgramEnded from None

    def reply(self, function: int, *words: int) -> None:
        """Have the thread call `function`, or with 0 return the first word to the program."""
        try:
            self.connection.send(REPLY.pack(function, *words, *(0, 0, 0, 0, 0, 0)[len(words) :]), socket.MSG_NOSIGNAL)
        except ConnectionError:
            raise ProgramEnded from None

    def call(self, function: int, *arguments: int) -> int:
        """Run a function that makes no runtime call itself."""
        self.reply(function, *[argument & _WORD for argument in arguments])
        return self.receive()[1]


class CLibrary:
    """The C library of one of the program's processes."""

    def __init__(self) -> None:
        self._symbols: dict[str, int] = {}
        self._strings: dict[str, int] = {}

    def symbol(self, thread: RemoteThread, name: str) -> int:
        if name not in self._symbols:
            # Nothing can be allocated before malloc is found, so the name goes where the forwarder keeps spare bytes.
            thread.write(thread.spare, f"{len(name) + 1}s", name.encode())
            self._symbols[name] = thread.call(thread.dlsym, 0, thread.spare)
        return self._symbols[name]

    def call(self, thread: RemoteThread, name: str, *arguments: int) -> int:
        return thread.call(self.symbol(thread, name), *arguments)

    def _copy(self, thread: RemoteThread, data: bytes) -> int:
        address = self.call(thread, "malloc", len(data) + 1)
        thread.write(address, f"{len(data) + 1}s", data)
        return address

    def constant(self, thread: RemoteThread, text: str) -> int:
        """The address of a string that lasts as long as the process."""
        if text not in self._strings:
            self._strings[text] = self._copy(thread, text.encode())
        return self._strings[text]

    @contextlib.contextmanager
    def borrowed(self, thread: RemoteThread, data: bytes) -> Iterator[int]:
        address = self._copy(thread, data)
        yield address
        self.call(thread, "free", address)

    def stdout(self, thread: RemoteThread) -> int:
        return thread.read(self.symbol(thread, "stdout"), "Q")[0]

    def print(self, thread: RemoteThread, text: str) -> None:
        with self.borrowed(thread, data := text.encode()) as address:
            self.call(thread, "fwrite", address, 1, len(data), self.stdout(thread))
