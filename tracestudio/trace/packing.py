"""A chunk as compressed bytes: its columns apart, the growing ones as differences, under zstd."""

from __future__ import annotations

import struct
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import ACCESS, REGISTER_VALUE, RUN

MAX_UNPACKED_BYTES = 2 << 30
_COUNTS = struct.Struct("<5q")  # of runs, accesses, offsets, memory values and register values; -1 for no column
# Rows of 32-bit words that hold differences: a run's warp; both halves of an access's base, and its run.
_GROWING_IN_RUNS, _GROWING_IN_ACCESSES = (0,), (0, 1, 3)


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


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


def _to_columns(records: NDArray[np.void], growing: Sequence[int], out: NDArray[np.uint8]) -> None:
    words = np.ascontiguousarray(records).view(np.uint32).reshape(-1, records.itemsize // 4)
    columns = out.view(np.uint32).reshape(words.shape[::-1])
    columns[:] = words.T
    for column in growing:
        np.subtract(words[1:, column], words[:-1, column], out=columns[column, 1:])


def _from_columns(data: NDArray[np.uint8], dtype: np.dtype, growing: Sequence[int]) -> NDArray[np.void]:
    columns = data.view(np.uint32).reshape(dtype.itemsize // 4, -1)
    words = np.empty(columns.shape[::-1], np.uint32)
    for index, column in enumerate(columns):
        if index in growing:
            np.add.accumulate(column, out=words[:, index])
        else:
            words[:, index] = column
    return words.reshape(-1).view(dtype)


def _sections(body: NDArray[np.uint8], counts: Sequence[int]) -> list[NDArray[np.uint8]]:
    sections, at = [], _COUNTS.size
    for count, width in zip(counts, (RUN.itemsize, ACCESS.itemsize, 4, 1, REGISTER_VALUE.itemsize), strict=True):
        sections.append(body[at : at + max(count, 0) * width])
        at += max(count, 0) * width
    if at != len(body):
        raise ValueError("a chunk's size does not match its counts")
    return sections


def pack_chunk(chunk: Chunk) -> bytes:
    arrays = chunk.runs, chunk.accesses, chunk.offsets, chunk.memory_values, chunk.register_values
    counts = [-1 if array is None else len(array) for array in arrays]
    body = np.empty(_COUNTS.size + chunk.nbytes, np.uint8)
    _COUNTS.pack_into(body.data, 0, *counts)
    runs, accesses, offsets, *extras = _sections(body, counts)
    _to_columns(chunk.runs, _GROWING_IN_RUNS, runs)
    _to_columns(chunk.accesses, _GROWING_IN_ACCESSES, accesses)
    # The sign goes to the lowest bit, so that the upper bytes of small offsets are all zero.
    folded = chunk.offsets << 1 ^ chunk.offsets >> 31
    offsets.reshape(4, -1)[:] = folded.view(np.uint8).reshape(-1, 4).T
    for section, array in zip(extras, arrays[3:], strict=True):
        if array is not None:
            section[:] = np.ascontiguousarray(array).view(np.uint8)
    return compress(body)


def unpack_chunk(data: bytes, start: int) -> Chunk:
    """Raise ValueError if the data is damaged. What the rows refer to is not checked here."""
    body = np.frombuffer(decompress(data), np.uint8)
    if len(body) < _COUNTS.size:
        raise ValueError("a chunk is cut short")
    counts = _COUNTS.unpack_from(body.data)
    runs, accesses, planes, values, registers = _sections(body, counts)
    octets = np.empty((len(planes) // 4, 4), np.uint8)
    for index, plane in enumerate(planes.reshape(4, -1)):
        octets[:, index] = plane
    folded = octets.reshape(-1).view(np.uint32)
    return Chunk(
        start,
        _from_columns(runs, RUN, _GROWING_IN_RUNS),
        _from_columns(accesses, ACCESS, _GROWING_IN_ACCESSES),
        (folded >> 1 ^ -(folded & 1)).view(np.int32),
        values.copy() if counts[3] >= 0 else None,
        registers.copy().view(REGISTER_VALUE) if counts[4] >= 0 else None,
    )
