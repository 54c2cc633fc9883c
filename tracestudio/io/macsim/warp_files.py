"""Write one launch as MacSim's files: one for each warp, and the two lists of them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from isal import igzip_lib
from numpy.typing import NDArray

from tracestudio.io.macsim.expansion import OPEN, SEGMENT, Shape, expand, plan_endings
from tracestudio.io.macsim.formats import BLOCK_SHIFT, VERSION, Format
from tracestudio.io.macsim.templates import Templates
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.launch import Launch

WORKERS = min(8, os.process_cpu_count() or 1)
_BUFFER_RECORDS = 1 << 15  # fewer would stay in a nearer cache, but compress worse
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)


@dataclass
class Totals:
    kernels: int = 0
    warps: int = 0
    instructions: int = 0
    bytes: int = 0


class _Piece(NamedTuple):
    segments: Any
    written_bytes: int
    waiting: list[tuple[int, bytes]]  # warps and their members


def _gzip(records: Any) -> bytes:
    return igzip_lib.compress(records, 2, igzip_lib.COMP_GZIP)


def _shape(launch: Launch, format: Format) -> Shape:
    calls = any(each.function != launch.kernel for each in launch.code.instructions[-1:])
    local_bytes = launch.code.local_bytes + calls * launch.device.stack_bytes
    return Shape(launch.warps_per_block, local_bytes + -local_bytes % 16, format.keeps_lanes)


def _pieces(chunk: Chunk, padding: Any, templates: Templates, shape: Shape) -> Iterator[tuple[Any, list[bytes]]]:
    """Segments of the chunk, and each as a gzip member. MacSim reads a file of several members as one."""
    runs, order, done = chunk.runs, np.argsort(chunk.runs["warp"], kind="stable"), 0
    first_access = np.append(0, np.cumsum(np.bincount(chunk.accesses["run"], minlength=len(runs))))
    out = np.empty(_BUFFER_RECORDS, templates.records.dtype)
    while done < len(runs):
        segments, data = np.empty(min(len(out), len(runs)), SEGMENT), out.view(np.uint8).data
        arrays = runs, first_access, chunk.accesses, chunk.offsets, padding
        done, count = expand(order, done, *arrays, templates, shape, out, out.view(np.int64), segments)
        ends = (segments["end"][:count] * out.itemsize).tolist()
        yield segments[:count].copy(), [_gzip(data[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        if not count:  # one run needs more room
            out = np.empty(2 * len(out), out.dtype)


def bytes_per_instruction(launch: Launch, templates: Templates, format: Format) -> float:
    """Measured on a little of the launch's middle."""
    chunk = launch.chunks[len(launch.chunks) // 2]
    pieces = _pieces(chunk, np.full(len(chunk.runs), OPEN), templates, _shape(launch, format))
    segments, members = next(piece for piece in pieces if piece[1])
    return sum(map(len, members)) / max(1, int(segments["instructions"].sum()))


class LaunchWriter:
    """MacSim numbers blocks in 16 bits, so each 65,536 blocks become a kernel, with a folder from `new_folder`."""

    def __init__(
        self, launch: Launch, templates: Templates, format: Format, name: str, new_folder: Callable[[], Path]
    ) -> None:
        self.launch, self.templates, self.format, self.name = launch, templates, format, name
        self.shape, self.new_folder = _shape(launch, format), new_folder
        self.folders: dict[int, Path] = {}
        self.totals = Totals()
        # Only the pages of these that recorded warps reach take memory.
        self._barriers, self._lengths = np.zeros(launch.warps, np.int64), np.zeros(launch.warps, np.int64)
        self._ended = np.zeros(launch.warps // launch.warps_per_block, np.int32)
        self._begun, self._closed = np.zeros(launch.warps, np.bool_), np.zeros(launch.warps, np.bool_)

    def write(self, pool: Executor, blocks_per_core: int, report: Callable[[float], None]) -> None:
        chunks, pending = self.launch.chunks, deque[Future[list[_Piece]]]()
        for index, chunk in enumerate(chunks):
            state = self._barriers, self._ended, self._closed
            padding = plan_endings(chunk.runs, self.templates.roles, self.shape.warps_per_block, *state)
            pieces, continued = _pieces(chunk, padding, self.templates, self.shape), self._begin(chunk.runs["warp"])
            if len(chunks) == 1:
                self._complete(self._write_new(pieces, continued))
            else:
                pending.append(pool.submit(self._write_new, pieces, continued))
            if len(pending) > WORKERS:
                self._complete(pending.popleft().result())
            report(max(0, index - WORKERS) / len(chunks))
        while pending:
            self._complete(pending.popleft().result())
            report(1 - len(pending) / len(chunks))
        for kernel, folder in self.folders.items():
            self._finish(kernel, folder, blocks_per_core)

    def _begin(self, warps: NDArray[np.uint32]) -> set[int]:
        """Make the folders that these warps need, and return those of them that earlier chunks have begun."""
        warps = warps[np.flatnonzero(np.diff(warps, prepend=-1))]
        for kernel in sorted(set((warps // (self.shape.warps_per_block << BLOCK_SHIFT)).tolist()) - set(self.folders)):
            self.folders[kernel] = self.new_folder()
        continued = set(warps[self._begun[warps]].tolist())
        self._begun[warps] = True
        return continued

    def _write_new(self, pieces: Iterator[tuple[Any, list[bytes]]], continued: set[int]) -> list[_Piece]:
        """Creating files takes the most time, so each thread does that for its chunk. Appending must wait its turn."""
        done = []
        for segments, members in pieces:
            files = list(zip(segments["warp"].tolist(), members, strict=True))
            size = self._append(each for each in files if each[0] not in continued)
            done.append(_Piece(segments, size, [each for each in files if each[0] in continued]))
        return done

    def _complete(self, pieces: list[_Piece]) -> None:
        for segments, size, waiting in pieces:
            self._lengths[segments["warp"]] += segments["length"]
            self.totals.instructions += int(segments["instructions"].sum())
            self.totals.bytes += size + self._append(waiting)

    def _id(self, warp: Any) -> Any:
        """A warp's id within its kernel, and the kernel's number above its 32 bits."""
        block, place = divmod(warp, self.shape.warps_per_block)
        return block << BLOCK_SHIFT | place

    def _append(self, members: Iterable[tuple[int, bytes]]) -> int:
        """Add to the files of warps, and return the bytes."""
        current, prefix, size = -1, "", 0
        for warp, member in members:
            if (number := self._id(warp)) >> 32 != current:
                current = number >> 32
                prefix = f"{self.folders[current] / self.name}_"
            file = os.open(f"{prefix}{number & 0xFFFFFFFF}.raw", _APPEND, 0o666)
            try:
                size += len(member)
                while member := member[os.write(file, member) :]:
                    pass
            finally:
                os.close(file)
        return size

    def _finish(self, kernel: int, folder: Path, blocks_per_core: int) -> None:
        """Close the files of warps that ended before their block did, or never ended, and list all warps."""
        per_block, first = self.shape.warps_per_block, (kernel << BLOCK_SHIFT) * self.shape.warps_per_block
        span = slice(first, first + (per_block << BLOCK_SHIFT))
        blocks = np.flatnonzero(self._lengths[span].reshape(-1, per_block).any(axis=1))
        warps = first + blocks[:, None] * per_block + np.arange(per_block)
        padding = self._barriers[warps].max(axis=1, keepdims=True) - self._barriers[warps]
        still_open, (barrier, end) = ~self._closed[warps], self.templates.records[-2:].view(np.uint8).reshape(2, -1)
        # A warp that was cut off has no exit of its own, and MacSim needs two records after a memory instruction.
        exits = np.broadcast_to(1 + (self._ended[warps[:, :1] // per_block] < per_block), warps.shape)
        counts = zip(padding[still_open].tolist(), exits[still_open].tolist(), strict=True)
        endings = [_gzip(barrier.tobytes() * pad + end.tobytes() * n) for pad, n in counts]
        self.totals.bytes += self._append(zip(warps[still_open].tolist(), endings, strict=True))
        self._lengths[warps[still_open]] += (padding + exits)[still_open]

        ids, lengths = (self._id(warps.ravel()) & 0xFFFFFFFF).tolist(), self._lengths[warps.ravel()].tolist()
        header = f"{self.format.word}\n{VERSION}\n{blocks_per_core}\n{len(ids)}\n"
        self.totals.bytes += (folder / f"{self.name}.txt").write_bytes(
            (header + "".join(f"{n} 0\n" for n in ids)).encode()
        )
        info = "".join(f"{number} {length}\n" for number, length in zip(ids, lengths, strict=True))
        self.totals.bytes += (folder / f"{self.name}_info.txt").write_bytes(info.encode())
        self.totals.kernels += 1
        self.totals.warps += len(ids)
