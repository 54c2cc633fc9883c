"""Append accesses, their lane offsets and their values to the chunk that is being recorded."""

from typing import Any

from tracestudio.engine.layout import (
    KNOWN_PATTERN,
    MAX_CHUNK_ACCESSES,
    MAX_CHUNK_OFFSETS,
    MAX_CHUNK_VALUE_BYTES,
)
from tracestudio.engine.native.pointers import (
    access_at,
    copy,
    count_lanes,
    first_lane,
    inlined,
    native,
    read64,
    read_signed32,
    word,
    write32,
    write64,
)
from tracestudio.engine.native.vectors import above, differing, read_lanes, read_narrow, write_narrow
from tracestudio.trace.columns import (
    FULL_MASK,
    MAX_RUN_LENGTH,
)


@inlined
def wants_values(machine: Any, request: int) -> bool:
    """`machine.memory_values` has a bit for each kind of access."""
    return machine.memory_values >> (request >> 24 & 0xFF) & 1 != 0


@inlined
def _write_pattern(machine: Any, site: Any, mask: int, offsets: int) -> int:
    """Return where the lanes' offsets from the first stand in the chunk, reusing the site's last ones if equal."""
    lead, start = read64(offsets + 8 * first_lane(mask)), machine.offset_count
    to, distances = machine.offsets + 4 * start, read_lanes(offsets) - lead
    if above(distances + (1 << 31), FULL_MASK) & mask:
        machine.offset_count, site.last_mask = start + 2 * count_lanes(mask), 0
        while mask:
            write64(to, read64(offsets + 8 * first_lane(mask)) - lead)
            mask &= mask - 1
            to += 8
        return ~start
    last, differs = machine.offsets + 4 * site.last_pattern, word(mask != site.last_mask)
    if mask == FULL_MASK:
        differs |= differing(distances, read_narrow(last))
        write_narrow(to, distances)
    else:
        rest, at = mask, word(0)
        while rest:
            distance = read64(offsets + 8 * first_lane(rest)) - lead
            differs |= distance ^ read_signed32(last + at)
            write32(to + at, distance)
            rest, at = rest & rest - 1, at + 4
    if differs:
        machine.offset_count, site.last_mask, site.last_pattern = start + count_lanes(mask), mask, start
    return site.last_pattern


@inlined
def record_access(machine: Any, site: Any, mask: int, base: int, offsets: int, request: int) -> None:
    if machine.access_count >= MAX_CHUNK_ACCESSES - MAX_RUN_LENGTH or machine.offset_count >= MAX_CHUNK_OFFSETS:
        machine.overflow = 1
        return
    access = access_at(machine.accesses, machine.access_count)
    machine.access_count += 1
    access.base = base + read64(offsets + 8 * first_lane(mask))
    access.instruction, access.run, access.mask = site.instruction, machine.run_count, mask
    access.size, access.space, access.kind = request & 0xFFFF, request >> 16 & 0xFF, request >> 24 & 0xFF
    access.pattern = _write_pattern(machine, site, mask, offsets)
    if machine.offset_count >= MAX_CHUNK_OFFSETS // 2:
        machine.chunk_end, machine.limit = 0, 0
    site.known_mask = site.last_mask if request & KNOWN_PATTERN and not wants_values(machine, request) else -1


@native
def record_values(machine: Any, mask: int, data: int, size: int, in_place: bool) -> None:
    machine.overflow |= machine.value_bytes >= MAX_CHUNK_VALUE_BYTES
    if machine.value_bytes >= MAX_CHUNK_VALUE_BYTES // 2:
        machine.chunk_end, machine.limit = 0, 0
    while mask and not machine.overflow:
        lane = first_lane(mask)
        mask &= mask - 1
        copy(machine.values + machine.value_bytes, machine.hosts[lane] if in_place else data + lane * size, size)
        machine.value_bytes += size
