"""Launch the kernels of `generators/kernels.ptx`."""

import functools
from pathlib import Path

import numpy as np

import tracestudio

PTX = Path(__file__).parent / "generators" / "kernels.ptx"


@functools.cache
def module():
    return tracestudio.load(PTX)


def launch(kernel, grid, block, args, generators, **options):
    run = module().launch(kernel, grid, block, args, generators=generators, **options)
    assert not [result.error for result in run.results.values() if result.error]
    return run


def scale(generators, stride=1, grid=2, block=64, **options):
    x, y = np.arange(grid * block * stride, dtype=np.float32), np.zeros(grid * block, np.float32)
    return launch("scale", grid, block, [x, y, np.int32(stride)], generators, **options)


def visit(generators, order, grid=1):
    """Return the run, and the addresses of each request of one block of one warp."""
    data, order = np.zeros(order.max() + 1, np.uint32), order.astype(np.uint32)
    run = launch("visit", grid, order.shape[1], [data, order, np.int32(len(order))], generators)
    places = module().address(order) + 4 * np.arange(order.size).reshape(order.shape)
    loaded = module().address(data) + 4 * order.astype(np.int64)
    return run, [request.tolist() for pair in zip(places, loaded, strict=True) for request in pair]


def table(run, generator, title):
    (found,) = (each for each in run.results[generator].tables if each.title == title)
    return {heading: list(column) for heading, column in found.columns.items()}


def line_of(text):
    (number,) = (number for number, line in enumerate(PTX.read_text().splitlines(), 1) if text in line)
    return number
