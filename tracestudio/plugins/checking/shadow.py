"""Shadow memory: who last wrote each cell, with what value, and two who have read it since.

A cell is as wide as the kernel's narrowest store, so a store never covers part of one. Each of the four is a plane,
which a page of cells takes from the pool when it first needs it.
"""

from typing import Any

import numpy as np

from tracestudio.jit import compiled, inlined, int64
from tracestudio.plugins.checking.notes import Problem, scatter
from tracestudio.plugins.checking.ordering import ordered_in_block
from tracestudio.trace.columns import FULL_MASK, LANES

PLANES = 4
PAGE_SHIFT = 10
PAGE_CELLS = 1 << PAGE_SHIFT  # the pool's first page stays zero, and stands for every plane that is not there yet
PAGE = np.dtype([(name, "i8") for name in ("key", "writers", "values", "readers", "far_readers")])  # key: number + 1
USAGE = np.dtype([("cells", "i8"), ("pages", "i8")])

# One access of a warp. `stamp` is that of lane 0, and `values` is where its values start, or -1.
_ACCESS = "stamp", "lane_step", "mask", "count", "size", "shift", "is_load", "must_be_set", "values"
TOUCH = np.dtype([(name, "i8") for name in (*_ACCESS, "suspects")])
# A pair of accesses that only fences could order, or a read of nothing.
SUSPECT = np.dtype([(name, "i8") for name in ("problem", "earlier", "stamp", "rank")])


@inlined
def find_page(pages: Any, usage: Any, number: int) -> int:
    row = scatter(number, len(pages))
    while pages[row].key != number + 1:
        if pages[row].key == 0:
            pages[row].key, usage.pages = number + 1, usage.pages + 1
            break
        row = row + 1 & len(pages) - 1
    return row


@compiled
def rehash(pages: Any, larger: Any, usage: Any) -> None:
    usage.pages = 0
    for page in pages:
        if page.key:
            larger[find_page(larger, usage, page.key - 1)] = page


@inlined
def _new_plane(pool: Any, usage: Any) -> int:
    start = usage.cells
    usage.cells += PAGE_CELLS
    pool[start : start + PAGE_CELLS] = 0
    return start


@inlined
def forget(pool: Any, pages: Any, usage: Any, first_cell: int, count: int) -> None:
    """Clear cells from the start of a page on."""
    for done in range(0, count, PAGE_CELLS):
        page = pages[find_page(pages, usage, first_cell + done >> PAGE_SHIFT)]
        for plane in (page.writers, page.readers, page.far_readers):
            if plane:
                pool[plane : plane + min(PAGE_CELLS, count - done)] = 0


@inlined
def _unsettled(earlier: int, origin: int, settled: int) -> Any:
    """Whether there is an earlier access, and no barrier of the whole block has followed it."""
    return (earlier != 0) & (np.uint64(earlier - origin) >= np.uint64(settled))


@inlined
def _suspect(suspects: Any, touch: Any, problem: int, earlier: int, stamp: int, rank: int) -> None:
    row = suspects[min(touch.suspects, len(suspects) - 1)]
    row.problem, row.earlier, row.stamp, row.rank = problem, earlier, stamp, rank
    touch.suspects += 1


@inlined
def _far_reader(launch: Any, origin: int, settled: int, far: int, reader: int, stamp: int) -> int:
    """Of the readers that `stamp` does not follow, keep one of another block, else one of another warp."""
    displaced = _unsettled(reader, origin, settled) & ((reader ^ stamp) & launch.thread_bits != 0)
    worth_keeping = _unsettled(far, origin, settled) & ((far ^ stamp) & launch.warp_bits != 0)
    return reader if displaced & (~worth_keeping | ((reader ^ stamp) >> launch.block_shift != 0)) else far


@inlined
def _is_row(touch: Any, addresses: Any) -> bool:
    """Whether all lanes take one cell each, side by side in one page."""
    first, differs = addresses[0], 0
    for lane in range(LANES):
        differs |= addresses[lane] ^ first + (lane << touch.shift)
    fits = first >= 0 and first >> touch.shift & PAGE_CELLS - 1 <= PAGE_CELLS - LANES
    return differs == 0 and fits and touch.mask == FULL_MASK and touch.size == 1 << touch.shift


@inlined
def _open_page(pool: Any, usage: Any, page: Any, touch: Any) -> None:
    if touch.is_load and not page.readers:
        page.readers = _new_plane(pool, usage)
    if not touch.is_load and not page.writers:
        page.writers = _new_plane(pool, usage)
    if touch.values >= 0 and not page.values:
        page.values = _new_plane(pool, usage)


@inlined
def _value(values: Any, start: int, size: int) -> int:
    value = 0
    for byte in range(np.uint64(start), np.uint64(start) + np.uint64(size)):
        value = value << 8 | values[byte]
    return value


@inlined
def _touch_row(launch: Any, block: Any, touch: Any, page: Any, at: int, pool: Any, values: Any) -> bool:
    """The commonest access, in loops that the compiler vectorises. If anything is in doubt, do nothing and say so."""
    origin, settled = block.number << launch.block_shift, block.settled << launch.time_shift
    stamp, lane_step, thread_bits, doubt = touch.stamp, touch.lane_step, launch.thread_bits, False
    writers, readers, far = np.uint64(page.writers + at), np.uint64(page.readers + at), np.uint64(page.far_readers + at)
    must_be_set, stores = touch.must_be_set != 0, touch.is_load == 0
    for lane in range(np.uint64(LANES)):
        own, writer, reader = stamp + int64(lane) * lane_step, pool[writers + lane], pool[readers + lane]
        doubt |= _unsettled(writer, origin, settled) & ((writer ^ own) & thread_bits != 0) | must_be_set & (writer == 0)
        doubt |= _unsettled(reader, origin, settled) & ((reader ^ own) & thread_bits != 0)
        doubt |= stores & _unsettled(pool[far + lane], origin, settled)
    if doubt:
        return False
    plane = writers if stores else readers
    for lane in range(np.uint64(LANES)):
        pool[plane + lane] = stamp + int64(lane) * lane_step
    start, size, plane = touch.values, touch.size, np.uint64(page.values + at)
    if start >= 0 and size == 4:  # with a constant size, each value is one load
        for rank in range(LANES):
            pool[plane + np.uint64(rank)] = _value(values, start + 4 * rank, 4)
    elif start >= 0:
        for rank in range(LANES):
            pool[plane + np.uint64(rank)] = _value(values, start + size * rank, size)
    return True


@inlined
def touch_cells(
    launch: Any,
    block: Any,
    warp: Any,
    usage: Any,
    touch: Any,
    addresses: Any,
    pool: Any,
    pages: Any,
    values: Any,
    suspects: Any,
) -> None:
    """Enter an access into the shadow memory, and list the earlier ones that may race with it."""
    shift, is_load, atomic, mask = touch.shift, touch.is_load, touch.stamp & 1, touch.mask
    origin, settled = block.number << launch.block_shift, block.settled << launch.time_shift
    cells, lane_step, thread_bits = max(1, touch.size >> shift), touch.lane_step, launch.thread_bits
    page_number = max(addresses[0], 0) >> shift >> PAGE_SHIFT
    page = pages[find_page(pages, usage, page_number)]
    _open_page(pool, usage, page, touch)
    touch.suspects, addresses[touch.count] = 0, -1
    if _is_row(touch, addresses) and _touch_row(
        launch, block, touch, page, addresses[0] >> shift & PAGE_CELLS - 1, pool, values
    ):
        return
    stamp, rank, previous = touch.stamp - lane_step, -1, -1
    while mask:
        stamp, active, mask = stamp + lane_step, mask & 1, mask >> 1
        if not active:
            continue
        rank += 1
        address = addresses[np.uint64(rank)]
        repeats, previous = address == previous and address == addresses[np.uint64(rank + 1)], address
        if (is_load and repeats) or address < 0:
            continue  # of lanes that read the same, the first and the last stand for all
        unset = 0
        for step in range(cells):
            cell = (address >> shift) + step
            if cell >> PAGE_SHIFT != page_number:
                page_number = cell >> PAGE_SHIFT
                page = pages[find_page(pages, usage, page_number)]
                _open_page(pool, usage, page, touch)
            at, value = cell & PAGE_CELLS - 1, 0
            writer, reader = pool[np.uint64(page.writers + at)], pool[np.uint64(page.readers + at)]
            unset += writer == 0
            if touch.values >= 0:
                value = _value(values, touch.values + rank * touch.size + (step << shift), min(touch.size, 1 << shift))
            other_writer = _unsettled(writer, origin, settled) & ((writer ^ stamp) & thread_bits != 0)
            if other_writer & (writer & atomic == 0) and not ordered_in_block(
                launch, block, warp, writer, stamp, False
            ):
                problem = Problem.READ_AFTER_WRITE.value if is_load else Problem.WRITE_AFTER_WRITE.value
                if touch.values >= 0 and not writer & 1 and pool[page.values + at] == value:
                    problem = Problem.SAME_VALUE.value
                _suspect(suspects, touch, problem, writer, stamp, rank)
            far = pool[np.uint64(page.far_readers + at)]
            if is_load:
                kept = _far_reader(launch, origin, settled, far, reader, stamp)
                if not page.far_readers and kept:
                    page.far_readers = _new_plane(pool, usage)
                pool[np.uint64(page.far_readers + at)], pool[np.uint64(page.readers + at)] = kept, stamp
                continue
            for earlier in (reader, far):
                doubtful = _unsettled(earlier, origin, settled) and not earlier & atomic
                if doubtful and not ordered_in_block(launch, block, warp, earlier, stamp, True):
                    _suspect(suspects, touch, Problem.WRITE_AFTER_READ.value, earlier, stamp, rank)
            farther_atomic = other_writer & (writer & atomic != 0) & ((writer ^ stamp) & launch.warp_bits != 0)
            pool[np.uint64(page.writers + at)] = writer if farther_atomic else stamp
            if touch.values >= 0:
                pool[np.uint64(page.values + at)] = value
        if touch.must_be_set and unset == cells:
            _suspect(suspects, touch, Problem.UNINITIALIZED.value, 0, stamp, rank)
