"""Expand a chunk's runs into MacSim records, warp by warp.

MacSim decodes a pc once, so each form of an instruction has its own: the plain form has the instruction's pc, a
memory access adds 1 + its space, and a barrier that stops the whole block adds 7.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracestudio.io.macsim.formats import ADDRESS_BIAS, ADDRESS_RECORDS, LINE_BYTES
from tracestudio.io.macsim.templates import Role, Templates
from tracestudio.jit import compiled, inlined, int64, uint64
from tracestudio.trace.chunk import active_addresses
from tracestudio.trace.columns import LANES, AccessKind, RunFlag, Space

OPEN = -1  # in place of a number of padding barriers: the warp's file goes on
SEGMENT = np.dtype([("warp", "i8"), ("end", "i8"), ("length", "i8"), ("instructions", "i8")])
_ARRIVED, _ENDED = int(RunFlag.WARP_ARRIVED), int(RunFlag.WARP_ENDED)
_BARRIER_FORM = 7
_OTHER_KIND_SHIFT = 32  # the store of a cp.async, say, lies far from the instruction's load
_LOCAL_BASE = 1 << 44
_LOCAL_GRANULE = 16  # local memory is interleaved among a warp's lanes, as on a GPU


class Shape(NamedTuple):
    warps_per_block: int
    local_bytes: int  # a thread's, in whole granules
    keeps_lanes: bool


@inlined
def _stops_block(run: Any, roles: NDArray[np.uint8], warps_per_block: int) -> bool:
    """Whether the warp waits for its whole block after this run. The last lanes' exit can bring that about, too."""
    threads = run.detail >> 8
    exits = roles[run.first + run.length - 1] != Role.BARRIER
    return run.flags & _ARRIVED != 0 and (threads == 0 or (threads >= warps_per_block * LANES and not exits))


@compiled
def plan_endings(
    runs: Any, roles: Any, warps_per_block: int, barriers: Any, ended: Any, closed: Any
) -> NDArray[np.int64]:
    """For each run, the barriers that pad its warp if the file ends with it, else OPEN. Chunks must come in order."""
    for run in runs:
        barriers[run.warp] += _stops_block(run, roles, warps_per_block)
        ended[run.warp // warps_per_block] += run.flags & _ENDED != 0
    padding = np.full(len(runs), OPEN)
    for row, run in enumerate(runs):
        block = run.warp // warps_per_block
        if run.flags & _ENDED and ended[block] == warps_per_block:
            most = 0
            for warp in range(block * warps_per_block, (block + 1) * warps_per_block):
                most = max(most, barriers[warp])
            padding[row], closed[run.warp] = most - barriers[run.warp], True
    return padding


@inlined
def _place(addresses: NDArray[np.int64], count: int, access: Any, warp: int, local_bytes: int) -> None:
    """Turn the active lanes' addresses into MacSim's."""
    if access.space == Space.LOCAL:
        rank = 0
        for lane in range(LANES):
            if access.mask >> lane & 1:
                within = addresses[rank] & _LOCAL_GRANULE - 1
                granule = (warp * local_bytes + addresses[rank] - within) * LANES + lane * _LOCAL_GRANULE
                addresses[rank] = _LOCAL_BASE + granule + within
                rank += 1
    for rank in range(count):
        addresses[rank] = max(addresses[rank] + ADDRESS_BIAS, LINE_BYTES)


@inlined
def _add_line(lines: Any, count: int, address: int) -> int:
    """Insert an address's line into a sorted list of distinct ones, and return the list's length."""
    line, place = address & -LINE_BYTES, count
    while place and lines[place - 1] > line:
        place -= 1
    if place and lines[place - 1] == line:
        return count
    for later in range(count, place, -1):
        lines[later] = lines[later - 1]
    lines[place] = line
    return count + 1


@compiled
def _merge_tile(accesses: Any, first: int, last: int, offsets: Any, addresses: Any) -> int:
    """Spread the lanes over the lines that the accesses of one instruction touch. Return the access after them."""
    lines, count, end = np.empty(LANES, np.int64), 0, first
    while end < last and accesses[end].instruction == accesses[first].instruction:
        for rank in range(active_addresses(accesses[end], offsets, addresses)):
            count = _add_line(lines, count, addresses[rank]) if count < LANES else count
        end += 1
    for rank in range(LANES):
        addresses[rank] = lines[rank * count // LANES]
    return end


@inlined
def _write_lanes(out: Any, words: Any, at: int, addresses: Any, mask: int) -> int:
    """PTX: the instruction holds lane 0's address, and the records after it hold the others."""
    first = (at + 1) * 9
    if mask == 0xFFFFFFFF:
        for lane in range(1, LANES):
            words[uint64(first - 1) + uint64(lane)] = addresses[lane]
    else:
        rank = mask & 1
        for lane in range(1, LANES):
            active = mask >> lane & 1
            words[uint64(first + lane - 1)] = addresses[uint64(rank)] & -active
            rank += active
    for unused in range(LANES - 1, ADDRESS_RECORDS * 9):
        words[uint64(first + unused)] = 0
    out[at].address = addresses[0] if mask & 1 else 0
    return at + 1 + ADDRESS_RECORDS


@inlined
def _write_lines(out: Any, at: int, addresses: Any, count: int) -> int:
    """NVBit: an instruction that touches several lines has a child record for each."""
    lines = 0
    for rank in range(count):
        lines = _add_line(addresses, lines, addresses[rank])
    out[at].address = addresses[0]
    children = lines if lines > 1 else 0
    for child in range(children):
        out[at + 1 + child] = out[at]
        out[at + 1 + child].is_fp, out[at + 1 + child].address = 1, addresses[child]
    return at + 1 + children


@compiled
def expand(
    order: Any,
    done: int,
    runs: Any,
    first_access: Any,
    accesses: Any,
    offsets: Any,
    padding: Any,
    templates: Templates,
    shape: Shape,
    out: Any,
    words: Any,
    segments: Any,
) -> tuple[int, int]:
    """Write the runs `order[done:]` to `out`, as many as fit. Return the new `done` and the number of segments.

    A segment is one warp's stretch of `out`. `words` is `out` as 64-bit integers.
    """
    records, roles, kinds, opcodes, spaces = templates
    addresses, at, count = np.zeros(LANES + 1, np.int64), 0, 0
    while done < len(order):
        row = order[done]
        run, next_access, last_access = runs[row], first_access[row], first_access[row + 1]
        worst = (1 + ADDRESS_RECORDS) * run.length + (1 + LANES) * (last_access - next_access) + padding[row] + 3
        if at + worst > len(out):
            break
        if count == 0 or segments[count - 1].warp != run.warp:
            segments[count].warp, segments[count].length, segments[count].instructions = run.warp, 0, 0
            count += 1
        start, memory_instructions, extra, end = at, 0, 0, run.first + run.length
        for index in range(run.first, end):
            mask, role = run.taken if index == end - 1 else run.mask, roles[index]
            accessed = False
            while True:
                listed = next_access < last_access and accesses[next_access].instruction == index
                if not listed and (accessed or role != Role.PARAMETER or mask == 0):
                    break
                out[at] = records[index]
                record = out[at]
                if listed:
                    access = accesses[next_access]
                    next_access += 1
                    space, kind, record.active = int64(access.space), int64(access.kind), access.mask
                    record.access_size = min(access.size, 255)
                    lanes = active_addresses(access, offsets, addresses)
                    if role == Role.TILE:
                        next_access = _merge_tile(accesses, next_access - 1, last_access, offsets, addresses)
                    _place(addresses, lanes, access, int64(run.warp), shape.local_bytes)
                else:
                    space, kind, record.active = Space.PARAM.value, AccessKind.LOAD.value, mask
                    lanes = 1
                    for lane in range(LANES):
                        addresses[lane] = record.address
                record.opcode = opcodes[space, kind, int64(record.access_size == 8 and kind == kinds[index])]
                record.is_fp, record.is_load, record.flow = 0, kind != AccessKind.STORE, 0
                record.space = spaces[space]
                record.pc += 1 + space + (0 if kind == kinds[index] else kind + 1 << _OTHER_KIND_SHIFT)
                before, accessed = at, True
                if shape.keeps_lanes:
                    at = _write_lanes(out, words, at, addresses, int64(record.active))
                else:
                    at = _write_lines(out, at, addresses, lanes)
                memory_instructions, extra = memory_instructions + 1, extra + at - before - 1
            if not accessed and (mask or role == Role.PLAIN or role == Role.BARRIER):
                out[at] = records[index]
                out[at].active, out[at].taken = (run.mask, mask) if records[index].flow else (mask, np.uint32(0))
                at += 1
        if _stops_block(run, roles, shape.warps_per_block):
            if roles[end - 1] == Role.BARRIER and at > start:
                record = out[at - 1]
                record.opcode, record.pc = records[-2].opcode, record.pc + _BARRIER_FORM
                record.access_size, record.barrier_threads = run.detail & 0xFF, run.detail >> 8
            else:
                out[at] = records[-2]
                at += 1
        segments[count - 1].instructions += at - start - extra
        if padding[row] != OPEN:
            for _ in range(padding[row]):
                out[at] = records[-2]
                at += 1
            out[at] = records[-1]  # MacSim drops a file's last record
            at += 1
        # The info file counts a PTX memory instruction as 32.
        segments[count - 1].length += at - start + shape.keeps_lanes * ((LANES - 1) * memory_instructions - extra)
        segments[count - 1].end = at
        done += 1
    return done, count
