"""Write a .tstrace file: a finished recording at once, or launches as they run."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import IO, Any

import numpy as np

from tracestudio.errors import KernelError
from tracestudio.io import documents
from tracestudio.io.replacing import cannot_write, replacing
from tracestudio.io.trace_format import HEADER, MAGIC, PART_HEAD, VERSION, Begin, Closing, End, Kind
from tracestudio.progress import Progress
from tracestudio.trace.code import Code
from tracestudio.trace.launch import Copy, Launch, Recording
from tracestudio.trace.packing import compress
from tracestudio.trace.results import Result
from tracestudio.trace.store import ChunkStore, Shelf, Shelved, TraceFull

_LINES_A_PART = 1 << 16
_MOST_SHARED_RESULTS = 256


class _Parts:
    """Appends parts to an open file. Each is whole before the next begins, so a file is readable at any moment."""

    def __init__(self, file: IO[bytes], folder: Path) -> None:
        self.shelf = Shelf(file, folder)
        self.launch_count = 0
        self._index = bytearray()
        self._by_content: dict[bytes, int] = {}
        self._codes: dict[Code, int] = {}
        self._texts: dict[str, int] = {}
        self._latest: dict[Kind, tuple[Any, int]] = {}
        self._results: dict[tuple[int, ...], tuple[int, list[Result]]] = {}  # kept alive, since their ids are the key
        self._lines_written = 0
        self.shelf.write(HEADER.pack(MAGIC, VERSION, 0))

    def _append(self, kind: Kind, data: bytes, launch: int = -1, length: int = 0, unpacked: int = 0) -> Shelved:
        offset = self.shelf.end + PART_HEAD.size
        head = PART_HEAD.pack(kind, launch, offset, len(data), length, unpacked)
        self.shelf.write(head + data)
        self._index += head
        return Shelved(self.shelf, offset, len(data))

    def write(self, kind: Kind, document: Any, launch: int = -1) -> None:
        self._append(kind, compress(documents.encode(document)), launch)

    def _once(self, kind: Kind, document: Any) -> int:
        """The number of a part with this content, which is written if it is new."""
        data = documents.encode(document)
        key = hashlib.sha256(bytes([kind]) + data).digest()
        if key not in self._by_content:
            self._append(kind, compress(data))
            self._by_content[key] = len(self._index) // PART_HEAD.size - 1
        return self._by_content[key]

    def _as_before(self, kind: Kind, value: Any) -> int:
        """Successive launches mostly share their device and regions."""
        if kind not in self._latest or self._latest[kind][0] is not value:
            self._latest[kind] = value, self._once(kind, value)
        return self._latest[kind][1]

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = self._once(Kind.TEXT, text)
        return self._texts[text]

    def _code(self, code: Code) -> int:
        if code not in self._codes:
            texts = {"ptx": self._text(code.ptx), "sources": {n: self._text(text) for n, text in code.sources.items()}}
            self._codes[code] = self._once(Kind.CODE, documents.fields_of(code) | texts)
        return self._codes[code]

    def begin(self, launch: Launch) -> None:
        begin = Begin(
            self._code(launch.code),
            self._as_before(Kind.DEVICE, launch.device),
            self._as_before(Kind.REGIONS, launch.regions),
            launch.grid,
            launch.block,
            launch.shared_bytes,
            launch.cluster,
            launch.parameters,
            launch.extras,
            launch.block_step,
        )
        self.write(Kind.BEGIN, begin, self.launch_count)
        self.launch_count, self._lines_written = self.launch_count + 1, 0

    def chunk(self, store: ChunkStore, index: int, data: bytes) -> Shelved:
        end = store.starts[index + 1] if index + 1 < len(store) else store.end
        return self._append(Kind.CHUNK, data, self.launch_count - 1, end - store.starts[index], store.sizes[index])

    def printed(self, launch: Launch) -> None:
        """Write the lines that are new since the last call."""
        while lines := launch.printed[self._lines_written : self._lines_written + _LINES_A_PART]:
            columns = list(zip(*lines, strict=True))
            steps = np.diff(np.array(columns[1:5], np.int64), prepend=0)
            values = columns[5:] if any(map(any, columns[5:])) else []
            self.write(Kind.PRINTED, [columns[0], steps, values], self.launch_count - 1)
            self._lines_written += len(lines)

    def _write_results(self, results: dict[str, Result]) -> int:
        """Return -1, or the number of the part that holds these very results already."""
        if (key := tuple(map(id, results.values()))) in self._results:
            return self._results[key][0]
        if len(self._results) == _MOST_SHARED_RESULTS:
            self._results.clear()
        self.write(Kind.RESULTS, results, self.launch_count - 1)
        self._results[key] = len(self._index) // PART_HEAD.size - 1, list(results.values())
        return -1

    def end(self, launch: Launch) -> None:
        self.printed(launch)
        same = self._write_results(launch.results) if launch.results else -1
        if launch.summary:
            self.write(Kind.SUMMARY, launch.summary, self.launch_count - 1)
        end = End(launch.warp_instructions, launch.thread_instructions, launch.faults, launch.complete, same)
        self.write(Kind.END, end, self.launch_count - 1)

    def whole_launch(self, launch: Launch, report: Callable[[float], None] = lambda fraction: None) -> None:
        store = launch.chunks if isinstance(launch.chunks, ChunkStore) else ChunkStore(launch.chunks)
        self.begin(launch)
        for index, data in enumerate(store.packed()):
            self.chunk(store, index, data)
            report(index / len(store))
        self.end(launch)

    def close(self, closing: Closing) -> None:
        self.write(Kind.CLOSING, closing)
        start = self.shelf.end
        self._append(Kind.INDEX, compress(self._index))
        self.shelf.file.truncate(self.shelf.end)
        self.shelf.write(HEADER.pack(MAGIC, VERSION, start), 0)


def save(recording: Recording, path: Path, progress: Progress) -> None:
    with replacing(path) as file:
        parts, count = _Parts(os.fdopen(os.dup(file.fileno()), "wb", buffering=0), path.parent), len(recording.launches)
        try:
            for launch in recording.launches:
                progress("Saving", (done := parts.launch_count) / count)
                parts.whole_launch(launch, lambda fraction: progress("Saving", (done + fraction) / count))
            if recording.copies:
                parts.write(Kind.COPIES, recording.copies)
            parts.close(Closing(recording.results, recording.lacks, recording.complete))
        finally:
            parts.shelf.file.close()


def _create_beside(path: Path) -> tuple[Path, IO[bytes]]:
    """`path` itself if it is free, else NAME.incomplete.tstrace or the like."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_file():
        raise OSError("it is not a regular file")
    for attempt in itertools.count():
        mark = "" if attempt == 0 else ".incomplete" if attempt == 1 else f".incomplete-{attempt}"
        with contextlib.suppress(FileExistsError):
            free = path.with_name(f"{path.stem}{mark}{path.suffix}")
            return free, free.open("x+b", buffering=0)
    raise AssertionError


class TraceWriter:
    """Streams launches into one file as they run. Give it to `Record(into=...)`.

    An earlier file at `path` is replaced only when the recording ends by itself, with or without a fault. Until then,
    and after an interruption, the recording lies beside it. `path` always says where.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._wanted = Path(os.path.realpath(path) if Path(path).is_symlink() else path)
        try:
            self.path, file = _create_beside(self._wanted)
            self._parts = _Parts(file, self.path.absolute().parent)
        except OSError as error:
            raise cannot_write(self._wanted, error) from None
        self.results: dict[str, Result] = {}  # of generators, over all launches
        self._copies: list[Copy] = []
        self._complete, self._closed = True, False

    @property
    def launch_count(self) -> int:
        return self._parts.launch_count

    def _attempt(self, write: Callable[..., None], *arguments: Any) -> None:
        try:
            write(*arguments)
        except OSError as error:
            self._complete = False
            raise TraceFull(f"recording stopped: {cannot_write(self.path, error)}") from None

    def add_copy(self, copy: Copy) -> None:
        self._copies.append(copy)

    def _write_copies(self) -> None:
        if self._copies:
            self._parts.write(Kind.COPIES, self._copies)
            self._copies = []

    def add_launch(self, launch: Launch) -> None:
        """Add a launch that has already ended."""
        self._attempt(self._write_copies)
        self._attempt(self._parts.whole_launch, launch)
        self._complete &= launch.complete

    def begin_launch(self, launch: Launch) -> ChunkStore:
        """Return the store whose chunks go to the file."""
        self._attempt(self._write_copies)
        self._attempt(self._parts.begin, launch)
        parts = self._parts

        def shelve(index: int, data: bytes) -> Shelved:
            parts.printed(launch)
            return parts.chunk(store, index, data)

        store = ChunkStore(shelve=shelve)
        return store

    def end_launch(self, launch: Launch) -> None:
        self._complete &= launch.complete
        self._attempt(self._parts.end, launch)

    def close(self, complete: bool = True, interrupted: bool = False) -> None:
        """The trace counts as incomplete also if one of its launches is."""
        if self._closed:
            return
        self._closed = True
        try:
            self._write_copies()
            self._parts.close(Closing(self.results, (), complete and self._complete and not interrupted))
            if not interrupted and self.path != self._wanted:
                self._take_place()
        except OSError as error:
            if not interrupted:  # else the cause is on its way to the user, and the file opens without its index
                raise cannot_write(self.path, error) from None

    def _take_place(self) -> None:
        shelf = self._parts.shelf
        with shelf.lock:
            os.fsync(shelf.file.fileno())
            shelf.file.close()  # Windows renames no open file
            try:
                self.path = self.path.replace(self._wanted)
            finally:
                shelf.file = self.path.open("rb", buffering=0)

    def discard(self) -> None:
        """Remove the recording. An earlier file stays."""
        self._closed = True
        self._parts.shelf.file.close()
        self.path.unlink(missing_ok=True)

    def __enter__(self) -> TraceWriter:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error and not self.launch_count and not self._closed:  # refused before anything was recorded
            self.discard()
        self.close(complete=error is None, interrupted=error is not None and not isinstance(error, KernelError))
