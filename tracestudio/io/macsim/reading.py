"""Read a kernel's warp files, a batch of whole blocks at a time."""

import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from tracestudio.errors import SourceError
from tracestudio.io.macsim.formats import ADDRESS_RECORDS, BLOCK_SHIFT, Format
from tracestudio.io.macsim.lists import KernelFiles
from tracestudio.jit import compiled
from tracestudio.trace.columns import AccessKind

_BATCH_BYTES = 16 << 20
_MAX_BLOCK_BYTES = 4 << 30
_GZIP = 16 + zlib.MAX_WBITS


class Batch(NamedTuple):
    records: NDArray[np.void]
    rows: NDArray[np.int64]  # the records that are instructions with an active lane
    followers: NDArray[np.int64]  # the address or child records after each
    ids: NDArray[np.int64]  # each instruction's warp
    fraction_done: float


def store_opcodes(format: Format) -> NDArray[np.bool_]:
    names = {format.memory_opcode(space, AccessKind.STORE) for space in format.memory}
    names |= set() if format.keeps_lanes else {"ST"}
    return np.isin(np.arange(256), [format.opcodes.index(name) for name in names])


def _content(path: Path, room: int) -> bytes:
    """A warp file is plain, or any number of gzip members."""
    try:
        if not path.is_file():
            raise SourceError("this warp's file is missing", str(path))
        data, parts = path.read_bytes(), []
        if not data.startswith(b"\x1f\x8b"):
            return data
        while data:
            member = isal_zlib.decompressobj(_GZIP)
            parts.append(member.decompress(data, max(room, 1)))
            if (room := room - len(parts[-1])) <= 0:
                raise SourceError(f"its block has more than {_MAX_BLOCK_BYTES >> 30} GB of records", str(path))
            if not member.eof:
                raise SourceError("it is cut short", str(path))
            data = member.unused_data
        return b"".join(parts)
    except (OSError, isal_zlib.error, MemoryError) as error:  # type: ignore[misc]
        raise SourceError(f"cannot read it: {str(error) or 'there is not enough memory'}", str(path)) from None


@compiled
def _count_followers(records: Any, ends: Any, stores: Any, keeps_lanes: bool, followers: Any) -> int:
    """Leave -1 for records that are no instructions. Return the file that ends among addresses, or -1."""
    at = 0
    for file, end in enumerate(ends):
        while at < end:
            count, opcode = 0, records[at].opcode
            if records[at].is_load or stores[opcode]:
                count = ADDRESS_RECORDS * keeps_lanes
                while not keeps_lanes and at + count + 1 < end:
                    child = records[at + count + 1]
                    if child.opcode != opcode or not child.is_fp:
                        break
                    count += 1
            if at + count >= end:
                return file
            followers[at] = count
            at += 1 + count
    return -1


def _batch(kernel: KernelFiles, ids: list[int], contents: list[bytes], fraction_done: float) -> Batch:
    format, size = kernel.format, kernel.format.record.itemsize
    for warp_id, content in zip(ids, contents, strict=True):
        if len(content) % size or not content:
            raise SourceError(f"its {len(content):,} bytes are not records of {size}", str(kernel.warp_file(warp_id)))
    records, ends = (
        np.frombuffer(b"".join(contents), format.record),
        np.cumsum([len(each) // size for each in contents]),
    )
    followers = np.full(len(records), -1)
    if (cut := _count_followers(records, ends, store_opcodes(format), format.keeps_lanes, followers)) >= 0:
        raise SourceError("it ends within a memory instruction's addresses", str(kernel.warp_file(ids[cut])))
    rows = np.flatnonzero((followers >= 0) & (records["active"] != 0))
    return Batch(records, rows, followers[rows], np.repeat(ids, np.diff(ends, prepend=0))[rows], fraction_done)


def batches(kernel: KernelFiles) -> Iterator[Batch]:
    ids, contents, size, done = list[int](), list[bytes](), 0, 0
    for _, block in itertools.groupby(kernel.ids, lambda warp_id: warp_id >> BLOCK_SHIFT):
        for warp_id in block:
            ids.append(warp_id)
            contents.append(_content(kernel.warp_file(warp_id), _MAX_BLOCK_BYTES - size))
            size, done = size + len(contents[-1]), done + 1
        if size >= _BATCH_BYTES or done == len(kernel.ids):
            batch, ids, contents, size = _batch(kernel, ids, contents, done / len(kernel.ids)), [], [], 0
            yield batch
