"""Open a .tstrace file. Only its index is read at once; everything else is read, and checked, on first use."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from tracestudio import options
from tracestudio.errors import Error
from tracestudio.io.documents import decode, fields_of, restore
from tracestudio.io.trace_format import HEADER, MAGIC, PART, PART_HEAD, VERSION, Begin, Closing, Copies, End, Kind
from tracestudio.trace import validation
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.code import Code
from tracestudio.trace.device import Device
from tracestudio.trace.launch import Launch, Printed, Recording, Region
from tracestudio.trace.packing import decompress
from tracestudio.trace.results import Result
from tracestudio.trace.store import ChunkStore, Shelf, Shelved
from tracestudio.trace.validation import require

Rows = list[tuple[int, ...]]  # of `PART`
_Values = tuple[list[str], list[str], list[str], list[Any]]  # the columns of `Printed` that printf leaves empty


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, options.OptionError) as error:
        raise Error(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise Error(f"{path} holds a part that is too large for this computer's memory") from None


class _FileChunks(ChunkStore):
    def __init__(self, file: _File, launch: Launch, rows: Rows) -> None:
        super().__init__()
        self._path, self._launch = file.path, launch
        self._entries = [Shelved(file.shelf, offset, size) for _, _, offset, size, _, _ in rows]
        self._lengths, self.sizes = [row[4] for row in rows], [row[5] for row in rows]
        *self.starts, self._end = itertools.accumulate(self._lengths, initial=0)
        self.nbytes = sum(self.sizes)

    def _unpack(self, index: int) -> Chunk:
        with _reading(self._path):
            chunk = super()._unpack(index)
            validation.check_chunk(chunk, self._launch, self._lengths[index])
            return chunk

    def packed(self) -> Iterator[bytes]:
        """Damage is noticed now, and not copied into another file."""
        for data in super().packed():
            with _reading(self._path):
                decompress(data)
            yield data


class _File:
    def __init__(self, path: Path) -> None:
        self.path, self.shelf = path, Shelf(path.open("rb", buffering=0), path.parent)
        header = self.shelf.read(0, HEADER.size)
        if not header.startswith(MAGIC):
            raise Error(f"{path} is not a TraceStudio trace" + ("" if header else ": it is empty"))
        require(len(header) == HEADER.size, "it is cut short")
        _, version, index_offset = HEADER.unpack(header)
        if version > VERSION:
            raise Error(f"{path} has format version {version}, and this TraceStudio reads up to {VERSION}; update it")
        self.index = self._read_index(index_offset) if index_offset else self._recover_index()
        self._shared: dict[tuple[int, Kind], Any] = {}
        self._results: dict[tuple[tuple[int, ...], Code], dict[str, Result]] = {}  # which launches can share

    def _part_at(self, start: int) -> tuple[int, ...] | None:
        """The part that begins here, if it is whole."""
        if start + PART_HEAD.size > self.shelf.end:
            return None
        row = PART_HEAD.unpack(self.shelf.read(start, PART_HEAD.size))
        return row if row[2] == start + PART_HEAD.size and 0 < row[3] <= self.shelf.end - row[2] else None

    def _read_index(self, start: int) -> NDArray[np.void]:
        row = self._part_at(start)
        if row is None or row[0] != Kind.INDEX:
            raise ValueError("it is cut short, or its index is overwritten")
        index = np.frombuffer(self._content(row), PART)
        inside = (index["offset"] > 0) & (index["size"] > 0) & (index["size"] <= start - index["offset"])
        require(inside.all(), "its index points outside it")
        return index

    def _recover_index(self) -> NDArray[np.void]:
        """Walk through a file whose recording was cut off."""
        rows, start = [], HEADER.size
        while row := self._part_at(start):
            rows.append(row)
            start = row[2] + row[3]
        return np.array(rows, PART)

    def _content(self, row: tuple[int, ...]) -> bytes:
        return decompress(self.shelf.read(row[2], row[3]))

    def document(self, row: tuple[int, ...], kind: Any) -> Any:
        return restore(kind, decode(self._content(row)))

    def rows(self, kind: Kind) -> Rows:
        return self.index[self.index["kind"] == kind].tolist()

    def shared(self, number: Any, kind: Kind) -> Any:
        """A text, code, device or list of regions, which is read once for all launches."""
        require(isinstance(number, int) and 0 <= number < len(self.index), "a part is missing")
        if (number, kind) not in self._shared:
            row = self.index[number].item()
            require(row[0] == kind, "a part is of the wrong kind")
            self._shared[number, kind] = self._read_shared(row, kind)
        return self._shared[number, kind]

    def _read_shared(self, row: tuple[int, ...], kind: Kind) -> Any:
        if kind in (Kind.TEXT, Kind.REGIONS):
            return self.document(row, str if kind == Kind.TEXT else tuple[Region, ...])
        values = self.document(row, dict[str, Any])
        if kind == Kind.DEVICE:
            known = {each.name for each in options.describe(Device)}
            return options.build(Device, {name: each for name, each in values.items() if name in known}, "its device")
        numbers = restore(dict[str, int], values.get("sources"))
        sources = {name: self.shared(number, Kind.TEXT) for name, number in numbers.items()}
        code = restore(Code, values | {"ptx": self.shared(values.get("ptx"), Kind.TEXT), "sources": sources})
        validation.check_code(code)
        return code

    def printed(self, rows: Rows, code: Code) -> list[Printed]:
        lines: list[Printed] = []
        with _reading(self.path):
            for row in rows:
                texts, steps, values = self.document(row, tuple[list[str], NDArray[Any], _Values | tuple[()]])
                require(steps.dtype == np.int64 and steps.ndim == 2 and len(steps) == 4, "printed lines are malformed")
                numbers = steps.cumsum(axis=1)
                require(numbers.min() >= 0 and numbers[2].max() < len(code.instructions), "a printed line has no place")
                values = values or [[default] * len(texts) for default in Printed._field_defaults.values()]
                columns = zip(texts, *numbers.tolist(), *values, strict=True)
                lines += map(tuple.__new__, itertools.repeat(Printed), columns)
        return lines

    def results(self, rows: Rows, code: Code) -> dict[str, Result]:
        if (rows[0], code) not in self._results:
            with _reading(self.path):
                results: dict[str, Result] = self.document(rows[0], dict[str, Result])
                for result in results.values():
                    validation.check_result(result, code)
            self._results[rows[0], code] = results
        return dict(self._results[rows[0], code])

    def summary(self, rows: Rows) -> dict[str, Any]:
        with _reading(self.path):
            return self.document(rows[0], dict[str, NDArray[Any]])

    def launch[AnyLaunch: Launch](self, kind: type[AnyLaunch], rows: Rows) -> AnyLaunch:
        parts: dict[int, Rows] = {}
        for row in rows:
            parts.setdefault(row[0], []).append(row)
        require(Kind.BEGIN in parts, "a launch has no beginning")
        begin: Begin = self.document(parts[Kind.BEGIN][0], Begin)
        shared = {name: self.shared(getattr(begin, name), Kind[name.upper()]) for name in ("code", "device", "regions")}
        end = fields_of(self.document(parts[Kind.END][0], End)) if Kind.END in parts else {}
        if (same := end.pop("same_results", -1)) >= 0:
            require(
                same < len(self.index) and self.index["kind"][same] == Kind.RESULTS, "a launch's results are missing"
            )
            parts[Kind.RESULTS] = [self.index[same].item()]
        launch = kind(**fields_of(begin) | shared | end)
        require(all(0 < row[4] < 1 << 32 for row in parts.get(Kind.CHUNK, ())), "a chunk has an impossible length")
        launch.chunks = chunks = _FileChunks(self, launch, parts.get(Kind.CHUNK, []))
        if not end:
            launch.warp_instructions = chunks.end
        require(chunks.end <= launch.warp_instructions, "a launch holds more instructions than it executed")
        validation.check_launch(launch)
        validation.check_findings(launch.faults, launch.code)
        loaders: dict[Kind, Callable[..., Any]] = {
            Kind.PRINTED: functools.partial(self.printed, code=launch.code),
            Kind.RESULTS: functools.partial(self.results, code=launch.code),
            Kind.SUMMARY: self.summary,
        }
        launch.defer(**{k.name.lower(): functools.partial(load, parts[k]) for k, load in loaders.items() if k in parts})
        if not end:
            launch.defer(thread_instructions=lambda: _count_threads(chunks))
        return launch


def _count_threads(chunks: Sequence[Chunk]) -> int:
    return sum(int(np.bitwise_count(each.runs["mask"]) @ each.runs["length"].astype(np.int64)) for each in chunks)


class _Launches[AnyLaunch: Launch](Sequence[AnyLaunch]):
    def __init__(self, file: _File, kind: type[AnyLaunch]) -> None:
        self._file, self._kind, count = file, kind, int((file.index["kind"] == Kind.BEGIN).sum())
        self._rows = file.index[np.argsort(file.index["launch"], kind="stable")]
        self._bounds = np.searchsorted(self._rows["launch"], np.arange(count + 1))
        self._read: dict[int, AnyLaunch] = {}

    def __len__(self) -> int:
        return len(self._bounds) - 1

    @overload
    def __getitem__(self, index: int) -> AnyLaunch: ...
    @overload
    def __getitem__(self, index: slice) -> list[AnyLaunch]: ...
    def __getitem__(self, index: int | slice) -> AnyLaunch | list[AnyLaunch]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        index = range(len(self))[index]
        if index not in self._read:
            rows = self._rows[self._bounds[index] : self._bounds[index + 1]].tolist()
            with _reading(self._file.path):
                self._read.setdefault(index, self._file.launch(self._kind, rows))
        return self._read[index]


def read_trace[AnyRecording: Recording](
    path: Path, recording: type[AnyRecording], launch: type[Launch]
) -> AnyRecording:
    """The trace and its launches have the given classes."""
    with _reading(path):
        file = _File(path)
        closings = file.rows(Kind.CLOSING)
        closing = file.document(closings[0], Closing) if closings else Closing({}, (), complete=False)
        copies = [copy for row in file.rows(Kind.COPIES) for copy in file.document(row, Copies)]
        return recording(_Launches(file, launch), copies, **fields_of(closing))
