"""The runtime's state for one process of the program, and for each of its threads."""

import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from tracestudio.cuda.runtime.address_space import AddressSpace, Kind
from tracestudio.cuda.runtime.modules import Binary, Function, Symbol, read_module
from tracestudio.cuda.runtime.remote import CLibrary, RemoteThread
from tracestudio.cuda.runtime.status import Failure, Status, require
from tracestudio.engine.image import Image
from tracestudio.engine.kernel import Kernel
from tracestudio.engine.memory import Allocation
from tracestudio.errors import Error
from tracestudio.trace.device import Device
from tracestudio.trace.findings import Dim3, Finding
from tracestudio.trace.launch import Launch

Work = Callable[["Thread"], None]  # one step of a stream
DEFAULT_SHARED_BYTES = 48 << 10  # a block gets more only through cudaFuncSetAttribute
_DEFAULT_STREAMS = (0, 1, 2)  # null, cudaStreamLegacy and cudaStreamPerThread
_FIRST_HANDLE = 0x100


class Request(NamedTuple):
    """A launch that the program asks for."""

    kernel: Kernel
    device: Device
    grid: Dim3
    block: Dim3
    shared_bytes: int
    cluster: Dim3
    parameters: bytes


class Session(Protocol):
    """What the runtime needs from whoever runs the program."""

    device: Device
    keep_going: bool

    def launch(self, request: Request) -> tuple[Launch, Error | None]:
        """Run a kernel. Returns the launch as far as it got, and what stopped it."""

    def copied(self, kind: str, destination: int, source: int, size: int, stream: int) -> None: ...
    def leaked(self, finding: Finding) -> None: ...
    def note(self, text: str) -> None: ...
    def tick(self) -> None:
        """Called often. It may raise `Cancelled`."""

    def failed(self, error: Error) -> None:
        """The program goes on, but its run does not count as a success."""

    def excused(self, error: Error) -> None:
        """The program has dealt with an error that was given to `failed`."""


@dataclass(eq=False)
class Node:
    work: Work
    after: list[int]  # handles


@dataclass(eq=False)
class Graph:
    nodes: dict[int, Node] = field(default_factory=dict)
    is_capturing: bool = False
    is_valid: bool = True


@dataclass(eq=False)
class Stream:
    number: int
    flags: int = 0
    priority: int = 0
    capture: Graph | None = None
    attributes: dict[int, bytes] = field(default_factory=dict)


class Process:
    """Work is done when it is submitted, which is one order that the streams allow."""

    def __init__(self, session: Session, version: int) -> None:
        self.session, self.version = session, version
        self.libc = CLibrary()
        self.binaries: dict[int, Binary] = {}  # by handle
        self.symbols: dict[int, Symbol] = {}  # by the address of the host's stub or variable
        self.memory = AddressSpace(session.device.memory_bytes, self.libc)
        self.seconds = 0.0  # the device's clock, which events read
        self.stream_count = self.current_stream = 0
        self.unprinted: list[str] = []  # by kernels
        self._handles = _FIRST_HANDLE
        self._start()

    def _start(self) -> None:
        self.device = self.session.device
        self.images: dict[Binary, Image] = {}
        self.functions: dict[int, Function] = {}
        self.objects: dict[int, Any] = {handle: Stream(0) for handle in _DEFAULT_STREAMS}
        self.pools: list[Any] = []
        self.settings: dict[object, int] = {}  # limits and preferences that can be read back
        self.fault: tuple[Status, Error] | None = None  # of a kernel
        self.is_broken = False  # the program has met `fault`, and every call now returns it

    def add(self, made: object) -> int:
        self._handles += 8
        self.objects[self._handles] = made
        return self._handles

    def add_node(self, graph: Graph, work: Work, after: list[int]) -> int:
        handle = self.add(node := Node(work, after))
        graph.nodes[handle] = node
        return handle

    def find[Object](self, handle: int, kind: type[Object], status: Status = Status.INVALID_RESOURCE_HANDLE) -> Object:
        if type(found := self.objects.get(handle)) is not kind:
            raise Failure(status)
        return found

    def remove[Object](
        self, handle: int, kind: type[Object], status: Status = Status.INVALID_RESOURCE_HANDLE
    ) -> Object:
        require(handle not in _DEFAULT_STREAMS, status)
        self.find(handle, kind, status)
        return self.objects.pop(handle)

    def image(self, thread: Thread, binary: Binary) -> Image:
        if binary not in self.images:
            module = read_module(thread, binary, 10 * self.device.compute_major + self.device.compute_minor)
            for name in binary.managed.keys() & module.variables.keys():
                allocation, _ = self.memory.carve(thread, module.variables[name].size, name)
                self.memory.placed[name] = self.memory.add(allocation)
                thread.write(binary.managed[name], "Q", allocation.address)
            image = Image(module, self.memory)
            if self.images:  # one kernel may free what another module's kernel allocated
                image.heap = next(iter(self.images.values())).heap
            self.images[binary] = image
        return self.images[binary]

    def function(self, thread: Thread, stub: int) -> Function:
        if stub not in self.functions:
            unknown = Status.INVALID_RESOURCE_HANDLE if self.version >= 13 else Status.INVALID_DEVICE_FUNCTION
            require(stub in self.symbols, unknown)
            image, name = self.image(thread, self.symbols[stub].binary), self.symbols[stub].name
            require(name in image.module.kernels, Status.INVALID_DEVICE_FUNCTION)
            kernel = Kernel(image, image.module.kernels[name])
            allowed = min(DEFAULT_SHARED_BYTES, self.device.max_shared_bytes_per_block)
            self.functions[stub] = Function(kernel, max(allowed - kernel.code.static_shared_bytes, 0))
        return self.functions[stub]

    def variable(self, thread: Thread, address: int) -> Allocation:
        """A managed variable goes by its own address, and any other by that of its shadow on the host."""
        if symbol := self.symbols.get(address):
            found = self.image(thread, symbol.binary).variables.get(symbol.name)
        else:
            managed = (image.variables.get(name) for binary, image in self.images.items() for name in binary.managed)
            found = next((each for each in managed if each and each.address == address), None)
        if not found:
            raise Failure(Status.INVALID_SYMBOL, "its symbol is no __device__ or __constant__ variable")
        return found

    def take_unprinted(self) -> str:
        text, self.unprinted = "".join(self.unprinted), []
        return text

    def report_leaks(self) -> None:
        for block in (each for each in self.memory.blocks.values() if each.is_allocated):
            leaked, space = block.allocation, "host" if block.kind is Kind.PINNED else "global"
            message = f"{leaked.name} ({leaked.size:,} bytes at {leaked.address:#x}) is never freed"
            self.session.leaked(Finding("leak", message, space, severity="warning"))

    def reset(self, thread: Thread) -> None:
        self.report_leaks()
        for address in list(self.memory.blocks):
            self.memory.release(thread, address, *Kind)
        self.memory.registrations.clear()
        for allocation in self.memory.allocations[:]:
            self.memory.free(allocation)
        with_managed = [binary for binary in self.images if binary.managed]
        self._start()
        for binary in with_managed:
            self.image(thread, binary)


class Thread(RemoteThread):
    process: Process  # from its first request

    def __init__(self, connection: socket.socket, pid: int, call_back: Callable[..., None]) -> None:
        super().__init__(connection, pid)
        self._call_back = call_back
        self.last_error = Status.SUCCESS
        self.capture_mode = 0
        self.is_new = True
        self.has_result = False

    def call_back(self, function: int, *arguments: int) -> None:
        """Run one of the program's own functions."""
        self.flush()
        self._call_back(self, function, *arguments)

    def submit(self, handle: int, work: Work) -> None:
        process = self.process
        stream = process.find(handle, Stream)
        if graph := stream.capture:
            require(graph.is_valid, Status.STREAM_CAPTURE_INVALIDATED)
            process.add_node(graph, work, [next(reversed(graph.nodes))] if graph.nodes else [])
        elif not process.fault:
            process.current_stream = stream.number
            work(self)

    def flush(self) -> None:
        """Pass what kernels have printed to the program's own stdout, as a GPU's driver does at a wait."""
        if self.process.unprinted:
            self.process.libc.print(self, self.process.take_unprinted())

    def synchronize(self) -> None:
        self.flush()
        if self.process.fault:
            self.process.is_broken = True
            raise Failure(self.process.fault[0])
