"""Start a program against the stand-in libcudart, and answer its calls until it ends."""

import codecs
import contextlib
import fcntl
import os
import secrets
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from tracestudio.cuda.runtime import calls, forwarder  # noqa: F401 - importing `calls` declares them
from tracestudio.cuda.runtime.dispatch import CALLS
from tracestudio.cuda.runtime.process import Process, Session, Thread
from tracestudio.cuda.runtime.remote import ProgramEnded, libc, memory_file
from tracestudio.cuda.runtime.status import Failure, Status
from tracestudio.errors import Error

Output = Callable[[str], None]
_TICK_SECONDS = 0.05
_ADDR_NO_RANDOMIZE, _LINE_BUFFERED = 0x40000, 1


@contextlib.contextmanager
def _fixed_addresses() -> Iterator[None]:
    """Host pointers end up in kernel parameters, and the same input must give the same trace."""
    before = libc.personality(0xFFFFFFFF)
    libc.personality(before | _ADDR_NO_RANDOMIZE)
    try:
        yield
    finally:
        libc.personality(before)


def _kill_on_close(lifeline: IO[bytes], group: int) -> None:
    """The kernel kills the group when the pipe's other end closes, as it does however this process ends."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _relay(pipe: IO[bytes], output: Output) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with pipe:
        while data := os.read(pipe.fileno(), 1 << 16):
            output(decoder.decode(data))


class Server:
    """With `output`, the program's standard output and error go there; else it inherits ours."""

    def __init__(self, session: Session, output: Output | None = None) -> None:
        self.session, self.output = session, output
        self.processes: dict[tuple[int, int], Process] = {}  # by process id and token
        self.was_called = False
        self._threads: dict[int, Thread] = {}  # by socket
        self._poll = select.poll()
        self._has_ended = self._called_back = False
        self._next_tick = 0.0
        self._names = forwarder.names()

    def run(self, command: Sequence[str], folder: Path | None, environment: Mapping[str, str]) -> int:
        """Return the exit status, or minus the signal that ended the program. Nothing of it outlives this call."""
        with contextlib.ExitStack() as ending:
            ending.callback(self._close)
            self._start(ending, command, folder, environment)
            while not self._has_ended:
                self._serve()
        for key in list(self.processes):
            self._retire(key)
        return self._child.returncode

    def _start(
        self, ending: contextlib.ExitStack, command: Sequence[str], folder: Path | None, environment: Mapping[str, str]
    ) -> None:
        name = f"tracestudio-{secrets.token_hex(16)}"
        self._listener = ending.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self._listener.bind(f"\0{name}".ljust(108, "\0"))
        self._listener.listen(socket.SOMAXCONN)
        self._poll.register(self._listener, select.POLLIN)
        # A preloaded library satisfies the need for its soname, whatever RPATH or a wrapper's LD_LIBRARY_PATH says.
        preloads = []
        for version in (*sorted(forwarder.SONAMES, reverse=True), None):
            file = ending.enter_context(memory_file())
            file.write(forwarder.library(version))
            file.flush()
            preloads.append(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        environment = {**os.environ, **environment, forwarder.SERVER_VARIABLE: name}
        environment["LD_PRELOAD"] = " ".join([environment.get("LD_PRELOAD", ""), *preloads]).strip()
        environment.setdefault("ASAN_OPTIONS", "verify_asan_link_order=0")
        stdin, stdout, stderr = (subprocess.DEVNULL, subprocess.PIPE, subprocess.STDOUT) if self.output else [None] * 3
        lifeline, _ = (
            ending.enter_context(os.fdopen(end, mode)) for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True)
        )
        try:
            with _fixed_addresses():
                self._child = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=environment,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                    pass_fds=[lifeline.fileno()],
                )
        except (OSError, ValueError) as error:
            raise Error(f"{command[0]} cannot be started: {getattr(error, 'strerror', error)}") from None
        _kill_on_close(lifeline, self._child.pid)
        if self.output:
            relay = threading.Thread(target=_relay, args=(self._child.stdout, self.output), daemon=True)
            relay.start()
            ending.callback(relay.join, 5)
        self._alarm, bell = map(ending.enter_context, socket.socketpair())
        self._poll.register(self._alarm, select.POLLIN)
        watcher = threading.Thread(target=self._watch, args=(bell,), daemon=True)
        watcher.start()
        ending.callback(self._child.wait)
        ending.callback(watcher.join)
        ending.callback(os.killpg, self._child.pid, signal.SIGKILL)

    def _watch(self, bell: socket.socket) -> None:
        with contextlib.suppress(OSError):  # Ctrl-C came while this thread started
            os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOWAIT)  # unreaped, its group's id stays ours to kill
            bell.send(b"!")

    def _close(self) -> None:
        """Show what kernels printed after the program's last chance to."""
        for thread in self._threads.values():
            thread.connection.close()
        for process in self.processes.values():
            self._print_rest(process)

    def _print_rest(self, process: Process) -> None:
        if process.unprinted:
            (self.output or sys.stdout.write)(process.take_unprinted())

    def _retire(self, key: tuple[int, int]) -> None:
        process = self.processes.pop(key)
        self._print_rest(process)
        process.report_leaks()

    def _serve(self) -> None:
        if (now := time.monotonic()) > self._next_tick:
            self._next_tick = now + _TICK_SECONDS
            self.session.tick()
        for descriptor, _ in self._poll.poll(1000 * _TICK_SECONDS):
            if thread := self._threads.get(descriptor):
                try:
                    self._answer(thread, thread.receive())
                except ProgramEnded:
                    if self._threads.pop(descriptor, None):
                        self._poll.unregister(descriptor)
                        thread.connection.close()
                if self._called_back:  # other threads were served meanwhile, so the rest of this list is stale
                    self._called_back = False
                    return
            elif descriptor == self._listener.fileno():
                self._accept()
            else:
                self._has_ended = True

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        pid, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user != os.geteuid():  # the socket's name is visible to all users
            connection.close()
            return
        self._threads[connection.fileno()] = Thread(connection, pid, self._call_back)
        self._poll.register(connection, select.POLLIN)

    def _greet(self, thread: Thread, request: Sequence[int]) -> None:
        number, token, thread.dlsym, thread.spare = request[:4]
        thread.is_new, self.was_called = False, True
        if known := self.processes.get((thread.pid, token)):
            thread.process = known
            return
        thread.process = process = Process(self.session, number >> forwarder.VERSION_SHIFT)
        for (pid, other_token), other in list(self.processes.items()):
            if other_token == token:  # a fork has its parent's kernels
                process.binaries, process.symbols = dict(other.binaries), dict(other.symbols)
            elif not Path(f"/proc/{pid}").exists():
                self._retire((pid, other_token))
        self.processes[thread.pid, token] = process
        if self.output:
            process.libc.call(thread, "setvbuf", process.libc.stdout(thread), 0, _LINE_BUFFERED, 0)

    def _call_back(self, thread: Thread, function: int, *arguments: int) -> None:
        """The program's other threads are served meanwhile, as the function may wait for them."""
        thread.reply(function, *arguments)
        while not thread.has_result:
            if self._has_ended or thread.connection.fileno() < 0:
                raise ProgramEnded
            self._serve()
        thread.has_result, self._called_back = False, True

    def _answer(self, thread: Thread, request: Sequence[int]) -> None:
        if request[0] == forwarder.RESULT:
            thread.has_result = True
            return
        if thread.is_new:
            self._greet(thread, request)
        name, process = self._names[request[0] & (1 << forwarder.VERSION_SHIFT) - 1], thread.process
        try:
            if not (call := CALLS.get(name)):
                raise Failure(Status.NOT_SUPPORTED)
            if process.is_broken and process.fault and not call.always:
                raise Failure(process.fault[0])
            result = call.handler(thread, *[read(request) for read in call.readers]) or 0
        except Failure as failure:
            result = thread.last_error = failure.status
            if failure.status == Status.NOT_SUPPORTED:
                what = f"{name} with {failure.reason}" if failure.reason else name
                self.session.failed(Error(f"{what} is not supported; the program got cudaErrorNotSupported"))
            elif failure.reason:
                self.session.note(f"{name.lstrip('_')} failed: {failure.reason}")
        except Error:
            with contextlib.suppress(ProgramEnded, Failure):  # the program is about to be killed
                thread.flush()
                process.libc.call(thread, "fflush", 0)
            raise
        thread.reply(0, result)
