import dataclasses

import numpy as np
import pytest
import traces

from tracestudio.trace import packing
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import ACCESS, REGISTER_VALUE, RUN


def noise(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)


def columns(chunk):
    return [None if each is None else each.tobytes() for each in dataclasses.astuple(chunk)[1:]]


@pytest.mark.parametrize("count", [0, 1, 127, 128, 5001])
@pytest.mark.parametrize("bits", [0, 1, 8, 9, 23, 32])
def test_any_rows_come_back(count, bits):
    rng = np.random.default_rng(count + bits)
    offsets = noise(rng, np.dtype(np.int32), count) >> 32 - bits << (32 - bits) // 2
    extras = (noise(rng, np.dtype(np.uint8), count), noise(rng, REGISTER_VALUE, bits)) if bits % 2 else ()
    chunk = Chunk(7, noise(rng, RUN, count), noise(rng, ACCESS, 2 * count), offsets, *extras)
    assert columns(packing.unpack_chunk(packing.pack_chunk(chunk), 7)) == columns(chunk)


def test_regular_code_takes_almost_no_room():
    run = traces.benchmark("saxpy", 0.1)
    assert sum(len(packing.pack_chunk(chunk)) for chunk in run.chunks) < 0.01 * run.warp_instructions


def test_a_crafted_chunk_with_a_right_checksum_is_refused_or_read_within_its_bounds():
    body = np.frombuffer(packing.decompress(packing.pack_chunk(traces.benchmark("spmv", 0.0002).chunks[0])), np.uint8)
    rng, refused = np.random.default_rng(1), 0
    for _ in range(500):
        crafted = body.copy()
        crafted[rng.integers(rng.choice([48, len(body)]), size=3)] = rng.integers(256, size=3)
        try:
            packing.unpack_chunk(packing.compress(crafted), 0)
        except ValueError:
            refused += 1
    assert refused > 200
