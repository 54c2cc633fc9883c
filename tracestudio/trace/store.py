"""Keeps a launch's chunks: as they are while memory allows, then compressed, then on disk."""

import bisect
import functools
import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, ClassVar, NamedTuple, overload

from tracestudio.errors import Cancelled
from tracestudio.paths import cache_folder
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.packing import pack_chunk, unpack_chunk

MEMORY_BUDGET = 320 << 20  # for all stores together; half of it may hold chunks that are not compressed
DISK_RESERVE = 256 << 20  # recording stops while this much is still free
_DISK_CHECK_INTERVAL = 16 << 20
_SPILL_FILE_BYTES = 1 << 30
_WORKERS = max(1, min(4, (os.process_cpu_count() or 1) - 1))
_QUEUED_CHUNKS = 4
_WORTH_A_THREAD = 1 << 16


class TraceFull(Cancelled):
    """Recording has stopped at the trace's size limit, or for lack of disk space."""


class Shelf:
    """A file that grows at its end, and that any thread can read. It closes when the last reference to it goes."""

    def __init__(self, file: IO[bytes], folder: Path) -> None:
        self.file, self.folder, self.end = file, folder, file.seek(0, os.SEEK_END)
        self.lock = threading.Lock()
        self._next_disk_check = 0

    def __del__(self) -> None:
        self.file.close()

    def read(self, offset: int, size: int) -> bytes:
        with self.lock:
            self.file.seek(offset)
            return self.file.read(size)

    def write(self, data: bytes, offset: int | None = None) -> int:
        """Return where the data went. After a failure the file's end counts as unchanged."""
        with self.lock:
            offset = self.file.seek(self.end if offset is None else offset)
            rest = memoryview(data)
            while rest:
                rest = rest[self.file.write(rest) :]
            self.end = max(self.end, offset + len(data))
            return offset

    def check_room(self) -> None:
        if self.end >= self._next_disk_check:
            if (free := shutil.disk_usage(self.folder).free) < DISK_RESERVE:
                raise TraceFull(f"recording stopped, since the disk of {self.folder} has only {free >> 20} MB left")
            self._next_disk_check = self.end + min(_DISK_CHECK_INTERVAL, free - DISK_RESERVE)


class Shelved(NamedTuple):
    shelf: Shelf
    offset: int
    size: int


class _Process:
    """What all stores share."""

    held = 0
    lock = threading.RLock()
    spill: Callable[[], Shelf | None] = staticmethod(lambda: None)

    @classmethod
    def reserve(cls, size: int, budget: int) -> bool:
        with cls.lock:
            fits = size <= 0 or cls.held + size <= budget
            cls.held += size * fits
            return fits

    @classmethod
    def spill_file(cls) -> Shelf:
        """It has no name, so nothing stays behind. It lies with the cache because /tmp is often memory."""
        shelf = cls.spill()
        if shelf is None or shelf.end > _SPILL_FILE_BYTES:
            (folder := cache_folder()).mkdir(parents=True, exist_ok=True)
            shelf = Shelf(tempfile.TemporaryFile(buffering=0, dir=folder), folder)  # noqa: SIM115
            cls.spill = weakref.ref(shelf)
        return shelf


@functools.cache
def _workers(_process: int) -> ThreadPoolExecutor:
    """Keyed by the process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_WORKERS, "tracestudio-pack")


def _start_packing(chunk: Chunk) -> Callable[[], bytes]:
    if chunk.nbytes < _WORTH_A_THREAD:
        return functools.partial(pack_chunk, chunk)
    future: Future[bytes] = _workers(os.getpid()).submit(pack_chunk, chunk)
    return future.result


class ChunkStore(Sequence[Chunk]):
    """The chunks of one launch, in order. `shelve` takes each compressed chunk in place of memory and spill file."""

    _held = 0
    _recent: ClassVar[tuple[weakref.ref[ChunkStore], int, Chunk] | None] = None

    def __init__(self, chunks: Iterable[Chunk] = (), shelve: Callable[[int, bytes], Shelved] | None = None) -> None:
        self.starts: list[int] = []  # each chunk's first position
        self.sizes: list[int] = []  # each chunk's bytes, uncompressed
        self.nbytes = 0
        self._entries: list[Chunk | bytes | Shelved] = []
        self._queue: deque[tuple[int, Callable[[], bytes]]] = deque()
        self._shelve, self._end = shelve, 0
        for chunk in chunks:
            self.append(chunk)
        self.flush()

    def __del__(self, process: type[_Process] = _Process) -> None:
        process.reserve(-self._held, 0)

    @property
    def end(self) -> int:
        """The warp instructions that are recorded."""
        if self._end < 0:
            self._end = self.starts[-1] + int(self[-1].runs["length"].sum())
        return self._end

    def find(self, position: int) -> int:
        """The index of the chunk that holds a position."""
        return max(0, bisect.bisect_right(self.starts, position) - 1)

    def append(self, chunk: Chunk) -> None:
        """Raise `TraceFull` if the disk is; the chunks so far then stay readable."""
        size = chunk.nbytes
        self.starts.append(chunk.start)
        self.sizes.append(size)
        self._entries.append(chunk)
        self.nbytes, self._end = self.nbytes + size, -1
        if self._shelve is None and self._hold(size, MEMORY_BUDGET // 2):
            return
        self._queue.append((len(self._entries) - 1, _start_packing(chunk)))
        self.flush(_QUEUED_CHUNKS)

    def flush(self, leave: int = 0) -> None:
        """Put away the chunks that are being compressed. `leave` keeps the order of writes the same in every run."""
        while len(self._queue) > leave:
            index, finish = self._queue[0]
            try:
                self._entries[index] = self._put_away(index, finish())
            except OSError as error:
                raise TraceFull(f"recording stopped, since the trace cannot be written: {error.strerror}") from None
            self._queue.popleft()
            if isinstance(entry := self._entries[index], Shelved):
                entry.shelf.check_room()

    def _hold(self, size: int, budget: int) -> bool:
        fits = _Process.reserve(size, budget)
        self._held += size * fits
        return fits

    def _put_away(self, index: int, data: bytes) -> bytes | Shelved:
        if self._shelve:
            return self._shelve(index, data)
        if self._hold(len(data), MEMORY_BUDGET):
            return data
        shelf = _Process.spill_file()
        return Shelved(shelf, shelf.write(data), len(data))

    def packed(self) -> Iterator[bytes]:
        """Each chunk compressed. Those that already are pass through."""
        queue: deque[Callable[[], bytes]] = deque()
        for index, entry in enumerate(self._entries):
            queue.append(_start_packing(entry) if isinstance(entry, Chunk) else functools.partial(self._bytes, index))
            if len(queue) > _QUEUED_CHUNKS:
                yield queue.popleft()()
        yield from (finish() for finish in queue)

    def _bytes(self, index: int) -> bytes:
        entry = self._entries[index]
        assert not isinstance(entry, Chunk)
        return entry if isinstance(entry, bytes) else entry.shelf.read(entry.offset, entry.size)

    def _unpack(self, index: int) -> Chunk:
        return unpack_chunk(self._bytes(index), self.starts[index])

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Chunk: ...
    @overload
    def __getitem__(self, index: slice) -> list[Chunk]: ...
    def __getitem__(self, index: int | slice) -> Chunk | list[Chunk]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if isinstance(entry := self._entries[index], Chunk):
            return entry
        index %= len(self)
        # One chunk is kept for the whole process, as views ask for the same one many times.
        recent = ChunkStore._recent
        if recent is None or recent[0]() is not self or recent[1] != index:
            ChunkStore._recent = recent = weakref.ref(self), index, self._unpack(index)
        return recent[2]

    def __iter__(self) -> Iterator[Chunk]:
        """The next chunk is decoded while the caller works on this one."""
        ahead: Future[Chunk] | None = None
        for index in range(len(self)):
            entry = self._entries[index]
            chunk = ahead.result() if ahead else entry if isinstance(entry, Chunk) else self._unpack(index)
            more = index + 1 < len(self) and not isinstance(self._entries[index + 1], Chunk)
            ahead = _workers(os.getpid()).submit(self._unpack, index + 1) if more else None
            yield chunk
