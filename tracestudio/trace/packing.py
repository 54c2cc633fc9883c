"""A chunk as compressed bytes: its counts, what `prediction` leaves of its rows, and its values, under zstd."""

import itertools
import struct
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from tracestudio.trace import prediction
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import ACCESS, REGISTER_VALUE, RUN

MAX_UNPACKED_BYTES = 2 << 30
# Runs, accesses, offsets and words of the stream; then memory values and register values, with -1 for no column.
_COUNTS = struct.Struct("<6q")


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        # What prediction leaves is either little or noise, which a more thorough level would search in vain.
        self.chunk_compressor = zstandard.ZstdCompressor(level=-10, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()
        self.body = np.empty(0, np.uint8)  # used again, since touching fresh memory costs more than packing does


_contexts = _Contexts()


def compress(data: Any) -> bytes:
    return _contexts.compressor.compress(data)


def decompress(data: bytes) -> bytes:
    """Raise ValueError if the data is damaged."""
    try:
        if not 0 <= (size := zstandard.frame_content_size(data)) <= MAX_UNPACKED_BYTES:
            raise ValueError(f"a part claims {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}")
        return _contexts.decompressor.decompress(data)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None


def _convert(
    direction: Any, columns: Sequence[NDArray[Any]], misses: NDArray[np.uint8], stream: NDArray[np.uint8]
) -> int:
    """Return the words of the stream that stand for the columns."""
    from tracestudio import standalone  # which imports LLVM

    (runs, accesses, offsets), end = columns, np.zeros(1, np.int64)
    rows, history = (runs.view(np.uint32), accesses.view(np.uint32)), prediction.new_history(len(misses))
    standalone.call(direction, *rows, offsets, history, misses, stream.view(np.uint32), stream, end)
    return int(end[0])


def _sections(body: NDArray[np.uint8], counts: Sequence[int]) -> list[NDArray[np.uint8]]:
    """The stream, the misses, the memory values, the register values, and what follows them."""
    runs, accesses, _, words, values, registers = counts
    sizes = 4 * words, runs + accesses, max(values, 0), max(registers, 0) * REGISTER_VALUE.itemsize
    edges = list(itertools.accumulate(sizes, initial=_COUNTS.size))
    if edges[-1] > len(body):
        raise ValueError("a chunk's size does not match its counts")
    return [body[start:end] for start, end in itertools.pairwise([*edges, len(body)])]


def pack_chunk(chunk: Chunk) -> bytes:
    columns = [np.ascontiguousarray(each) for each in (chunk.runs, chunk.accesses, chunk.offsets)]
    extras, lengths = (chunk.memory_values, chunk.register_values), [len(each) for each in columns]
    misses, room = np.empty(lengths[0] + lengths[1], np.uint8), 4 * prediction.most_words(*lengths)
    size = _COUNTS.size + room + len(misses) + sum(each.nbytes for each in extras if each is not None)
    if len(_contexts.body) < size:
        _contexts.body = np.empty(size + size // 4, np.uint8)
    body = _contexts.body
    words = _convert(prediction.encode, columns, misses, body[_COUNTS.size :][:room]) + prediction.SLACK
    counts = *lengths, words, *(-1 if each is None else len(each) for each in extras)
    _COUNTS.pack_into(body.data, 0, *counts)
    stream, *sections, rest = _sections(body, counts)
    stream[-4 * prediction.SLACK :] = 0
    for section, array in zip(sections, (misses, *extras), strict=True):
        if array is not None:
            section[:] = np.ascontiguousarray(array).view(np.uint8)
    return _contexts.chunk_compressor.compress(body[: len(body) - len(rest)].data)


def unpack_chunk(data: bytes, start: int) -> Chunk:
    """Raise ValueError if the data is damaged. What the rows refer to is not checked here."""
    body = np.frombuffer(decompress(data), np.uint8)
    if len(body) < _COUNTS.size:
        raise ValueError("a chunk is cut short")
    counts, dtypes = _COUNTS.unpack_from(body.data), (RUN, ACCESS, np.dtype(np.int32))
    size = sum(count * dtype.itemsize for count, dtype in zip(counts, dtypes, strict=False))
    if min(counts[:4]) < 0 or size > MAX_UNPACKED_BYTES:
        raise ValueError("a chunk has impossible counts")
    stream, misses, values, registers, rest = _sections(body, counts)
    runs, accesses, offsets = columns = [np.empty(*each) for each in zip(counts, dtypes, strict=False)]
    words = _convert(prediction.decode, columns, misses, stream)
    if len(rest) or words == prediction.DAMAGED or words + prediction.SLACK != counts[3]:
        raise ValueError("a chunk's size does not match its counts")
    memory_values = values.copy() if counts[4] >= 0 else None
    register_values = registers.copy().view(REGISTER_VALUE) if counts[5] >= 0 else None
    return Chunk(start, runs, accesses, offsets, memory_values, register_values)
