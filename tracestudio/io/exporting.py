"""What the exporters of single files share."""

import functools
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pycxxfilt

from tracestudio.errors import Error
from tracestudio.io.replacing import replacing
from tracestudio.progress import Progress
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.launch import Launch, Recording
from tracestudio.trace.wording import size_text


@functools.cache
def readable_name(symbol: str) -> str:
    return (symbol.startswith("_Z") and pycxxfilt.demangle(symbol)) or symbol


def numbered_chunks(recording: Recording, progress: Progress) -> Iterator[tuple[int, Launch, Chunk]]:
    """Every chunk, with its launch and that launch's number."""
    done, whole = 0, sum(launch.recorded_instructions for launch in recording.launches)
    for number, launch in enumerate(recording.launches):
        for chunk in launch.chunks:
            progress("Exporting", (done + chunk.start) / whole)
            yield number, launch, chunk
        done += launch.recorded_instructions


def write_pieces(path: Path, pieces: Iterable[Any], expected_bytes: float, recording: Recording) -> str:
    """Write buffers to a file, and return the line that says so."""
    folder = next(each for each in path.absolute().parents if each.exists())
    if expected_bytes > (free := shutil.disk_usage(folder).free) and not path.is_char_device() and not path.is_fifo():
        raise Error(f"the export needs about {size_text(expected_bytes)}, and the disk has {size_text(free)}")
    with replacing(path) as file:
        size = sum(file.write(piece) for piece in pieces)
    return f"Wrote {path}: {size_text(size)}." + " The trace is incomplete." * (not recording.complete)
