"""The layout of a .tstrace file. `docs/trace-files.md` describes it."""

import struct
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tracestudio.trace.columns import Extra
from tracestudio.trace.findings import Dim3, Finding
from tracestudio.trace.launch import Copy
from tracestudio.trace.results import Result

MAGIC = b"\x89TSTRACE"
VERSION = 1
HEADER = struct.Struct("<8sIQ")  # the magic, the version, and the index's offset, which is 0 until the file is closed

# Each part of the file begins with this, and the index is all of them in a row. The content is one zstd frame.
PART = np.dtype(
    [
        ("kind", "<u4"),
        ("launch", "<i4"),  # -1 for a part that belongs to no single launch
        ("offset", "<i8"),  # of the content, which shows that this is a part at all
        ("size", "<i8"),
        ("length", "<i8"),  # a chunk's warp instructions
        ("unpacked", "<i8"),  # a chunk's bytes in memory
    ]
)
PART_HEAD = struct.Struct("<Iiqqqq")


class Kind(IntEnum):
    TEXT = 1  # PTX or a source file
    CODE = 2  # a `Code`, with the numbers of TEXT parts in place of its texts
    DEVICE = 3
    REGIONS = 4
    BEGIN = 5
    CHUNK = 6
    PRINTED = 7  # some of a launch's printed lines, as columns
    RESULTS = 8
    SUMMARY = 9
    END = 10
    COPIES = 11
    CLOSING = 12
    INDEX = 13


@dataclass
class Begin:
    """What is known of a launch before it runs. The first three are numbers of parts, which launches share."""

    code: int
    device: int
    regions: int
    grid: Dim3
    block: Dim3
    shared_bytes: int
    cluster: Dim3
    parameters: bytes
    extras: Extra
    block_step: int


@dataclass
class End:
    warp_instructions: int
    thread_instructions: int
    faults: list[Finding]
    complete: bool
    same_results: int = -1  # the number of an earlier launch's RESULTS part, which is this one's too


@dataclass
class Closing:
    results: dict[str, Result]
    lacks: tuple[str, ...]
    complete: bool


Copies = list[Copy]
