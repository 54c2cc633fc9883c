"""Keeps a launch's chunks."""

from __future__ import annotations

from tracestudio.trace.chunk import Chunk


class ChunkStore(list[Chunk]):
    """The chunks of one launch, in order."""
