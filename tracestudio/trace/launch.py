"""One kernel launch as it was recorded, and a whole trace of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tracestudio.errors import Error
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.code import Code
from tracestudio.trace.columns import LANES, Extra
from tracestudio.trace.device import Device
from tracestudio.trace.findings import Dim3, Finding
from tracestudio.trace.results import Result


class Region(NamedTuple):
    """An allocation in global or constant memory, as it stood during a launch."""

    name: str
    address: int
    size: int
    dtype: str = "uint8"
    shape: tuple[int, ...] = ()


class Printed(NamedTuple):
    """One thread's printf call, or one value that it traced; a value has no text."""

    text: str
    warp: int
    lane: int
    instruction: int
    position: int  # warp instructions of the launch up to it
    tag: str = ""
    message: str = ""
    type: str = ""  # a C type's name; empty for printf
    value: int | float | str = 0


class Copy(NamedTuple):
    """A program's copy or fill between launches."""

    kind: str  # "host to device", "device to host", "device to device" or "fill"
    destination: int
    source: int
    size: int
    before_launch: int  # an index of `Recording.launches`
    stream: int = 0


def unravel(index: int, shape: Dim3) -> Dim3:
    return index % shape[0], index // shape[0] % shape[1], index // (shape[0] * shape[1])


@dataclass(eq=False, repr=False)
class Launch:
    code: Code
    device: Device
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0  # dynamic
    cluster: Dim3 = (1, 1, 1)
    parameters: bytes = b""
    regions: Sequence[Region] = ()
    chunks: Sequence[Chunk] = ()  # empty if the launch was not recorded
    extras: Extra = Extra.NONE
    warp_instructions: int = 0
    thread_instructions: int = field(default_factory=int)
    printed: list[Printed] = field(default_factory=list)
    faults: list[Finding] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)  # by generator
    summary: dict[str, Any] = field(default_factory=dict)  # arrays for zoomed-out views; empty until they are built
    complete: bool = False  # False after a fault or a cancel
    block_step: int = 1  # `chunks` holds every n-th block, and positions count only those blocks' instructions

    def defer(self, **loaders: Callable[[], Any]) -> None:
        """Have fields loaded when they are first read. This works for those that have a default factory."""
        self.__dict__.setdefault("_loaders", {}).update(loaders)
        for name in loaders:
            delattr(self, name)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dict__.get("_loaders", ()):
                return object.__getattribute__(self, name)
            return self.__dict__.setdefault(name, self._loaders[name]())

    def __repr__(self) -> str:
        return f"<{self.kernel} on grid {self.grid}, block {self.block}: {self.warp_instructions:,} warp instructions>"

    @property
    def kernel(self) -> str:
        return self.code.kernel

    @property
    def warps_per_block(self) -> int:
        return -(-math.prod(self.block) // LANES)

    @property
    def warps(self) -> int:
        return math.prod(self.grid) * self.warps_per_block

    @property
    def recorded_instructions(self) -> int:
        """The warp instructions in `chunks`."""
        end: int | None = getattr(self.chunks, "end", None)  # a store knows it without decoding
        return sum(int(chunk.runs["length"].sum()) for chunk in self.chunks) if end is None else end

    @property
    def stdout(self) -> str:
        return "".join(line.text for line in self.printed)

    @property
    def metrics(self) -> dict[str, int | float]:
        metrics: dict[str, int | float] = {
            "warps": self.warps,
            "warp_instructions": self.warp_instructions,
            "thread_instructions": self.thread_instructions,
        }
        for result in self.results.values():
            metrics.update((key, metric.value) for key, metric in result.metrics.items())
        return metrics

    @property
    def findings(self) -> list[Finding]:
        return self.faults + [finding for result in self.results.values() for finding in result.findings]

    def locate(self, warp: int, lane: int) -> tuple[Dim3, Dim3]:
        """A lane's block and thread coordinates."""
        block, place = divmod(warp, self.warps_per_block)
        return unravel(block, self.grid), unravel(place * LANES + lane, self.block)

    def finding(
        self, kind: str, message: str, instruction: int, warp: int, lane: int, space: str | None = None
    ) -> Finding:
        """A finding about one lane at one instruction."""
        static = self.code.instructions[instruction]
        block, thread = self.locate(warp, lane)
        return Finding(kind, message, space, static.file or self.code.module, static.line, thread, block, instruction)


@dataclass(eq=False)
class Recording:
    launches: Sequence[Launch]
    copies: list[Copy] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)  # of generators, over all launches
    lacks: tuple[str, ...] = ()  # what an imported trace does not hold, in words
    complete: bool = True

    def recorded_launches(self) -> list[Launch]:
        """The launches that have events. It is an error if none has."""
        if not (recorded := [launch for launch in self.launches if launch.chunks]):
            raise Error("this trace holds no events; run the kernel again with recording on")
        return recorded
