"""Checked memory accesses. Lane `i` accesses `base + offsets[i]`."""

from typing import Any

from tracestudio.engine.layout import (
    KNOWN_PATTERN,
    MACHINE,
    NARROW_ADDRESS,
    UNRECORDED,
    WARP,
    Fault,
)
from tracestudio.engine.native.pointers import (
    allocation_at,
    below,
    block_at,
    cluster_at,
    copy,
    fill,
    first_lane,
    inlined,
    machine_at,
    native,
    read64,
    site_at,
    warp_at,
    word,
    write64,
)
from tracestudio.engine.native.recording import record_access, record_values, wants_values
from tracestudio.engine.native.state import report
from tracestudio.engine.native.vectors import (
    ROW,
    above,
    differing,
    gather_lanes,
    gather_row_starts,
    gather_rows,
    lane_steps,
    read_lanes,
    read_narrow,
    row_starts,
    write_lanes,
)
from tracestudio.trace.columns import (
    CODE_WINDOW,
    CONST_WINDOW,
    FULL_MASK,
    LANES,
    LOCAL_WINDOW,
    PARAM_WINDOW,
    RANK_SHIFT,
    SHARED_WINDOW,
    WINDOW_BYTES,
    AccessKind,
    Space,
)

_STAGING, _HOSTS, _ADDRESSES, _NOWHERE = (
    MACHINE.fields[name][1]  # type: ignore[index]
    for name in ("staging", "hosts", "lane_addresses", "nowhere")
)
_STACK_TOPS: int = WARP.fields["stack_top"][1]  # type: ignore[index]
_LOAD, _STORE, _LOCATE = range(3)  # layout.ACTIONS
_SPACE_BITS = 0xFF << 16


@inlined
def _classify(space: int, address: int) -> tuple[int, int]:
    """The space that an address reaches, and what to subtract for the address within that space."""
    if space == Space.PARAM and address < PARAM_WINDOW:  # a device function's parameter
        return word(Space.LOCAL.value), word(0)
    if space != Space.GENERIC:
        return space, word(0)
    if not SHARED_WINDOW <= address < CODE_WINDOW:
        return word(Space.GLOBAL.value), word(0)
    if address < LOCAL_WINDOW:
        return word(Space.SHARED.value), word(SHARED_WINDOW)
    if address < PARAM_WINDOW:
        return word(Space.LOCAL.value), word(LOCAL_WINDOW)
    return word(Space.PARAM.value if address < CONST_WINDOW else Space.CONST.value), word(0)


@native
def _find_allocation(machine: Any, site: Any, address: int, may_be_constant: bool) -> bool:
    low, high = word(0), machine.allocation_count
    while low < high:
        middle = (low + high) >> 1
        if allocation_at(machine.allocations, middle).address <= address:
            low = middle + 1
        else:
            high = middle
    if low == 0 or (below(address - CONST_WINDOW, WINDOW_BYTES) and not may_be_constant):
        return False
    found = allocation_at(machine.allocations, low - 1)
    site.address, site.size, site.host, site.known_mask = found.address, found.size, found.host, -1
    return True


@inlined
def _region(machine: Any, warp: Any, site: Any, space: int, address: int, kind: int, lane: int) -> tuple[int, int, int]:
    """The first address, the size and the host address of the memory that an address should lie in."""
    if space == Space.SHARED:
        rank = (address >> RANK_SHIFT) - 1
        block = block_at(warp.block, 0)
        if not below(rank, machine.cluster_blocks) or not machine.uses_clusters:
            return word(0), machine.shared_bytes, block.shared
        other = block_at(cluster_at(block.cluster, 0).first_block + rank * machine.block_stride, 0)
        return rank + 1 << RANK_SHIFT, machine.shared_bytes, other.shared
    if space == Space.LOCAL:
        top = word(warp.stack_top[lane]) if machine.local_bytes else word(0)
        return word(0), top, warp.local + lane * machine.local_bytes
    if space == Space.PARAM:
        return word(PARAM_WINDOW), machine.parameter_bytes if kind == AccessKind.LOAD else word(0), machine.parameters
    if below(address - site.address, site.size) or _find_allocation(machine, site, address, kind == AccessKind.LOAD):
        return site.address, site.size, site.host
    return word(0), word(0), word(0)


@inlined
def _move(staged: int, host: int, size: int, action: int) -> None:
    if action == _LOAD:
        copy(staged, host, size)
    else:
        copy(host, staged, size)


@inlined
def _move_lane(machine: Any, lane: int, host: int, size: int, action: int) -> None:
    if action == _LOCATE:
        write64(word(machine) + _HOSTS + 8 * lane, host)
    else:
        _move(word(machine) + _STAGING + lane * size, host, size, action)


@inlined
def _move_lanes(machine: Any, mask: int, host: int, offsets: int, size: int, action: int) -> None:
    while mask:
        lane = first_lane(mask)
        mask &= mask - 1
        _move_lane(machine, lane, host + read64(offsets + 8 * lane), size, action)


@inlined
def _move_all(machine: Any, shift: int, offsets: int, limit: int, host: int, size: int, action: int) -> bool:
    """Move a full warp if it lies aligned within one region. The lanes of a 2D block come in rows."""
    places, staging = read_lanes(offsets) + shift, word(machine) + _STAGING
    if above(places, limit) | differing(places & size - 1, 0):
        return False
    unstepped = places - lane_steps(size)
    in_rows = not differing(unstepped, row_starts(unstepped))
    if action == _LOCATE:
        write_lanes(word(machine) + _HOSTS, places + host)
    elif action == _LOAD and size == 4:
        if in_rows:
            gather_rows(staging, host + shift, offsets)
        elif differing(places, row_starts(places)):
            gather_lanes(staging, host + shift, offsets)
        else:
            gather_row_starts(staging, host + shift, offsets)
    elif in_rows:
        for row in range(0, LANES, ROW):
            _move(staging + row * size, host + shift + read64(offsets + 8 * row), ROW * size, action)
    else:
        for lane in range(LANES):
            _move(staging + lane * size, host + shift + read64(offsets + 8 * lane), size, action)
    return True


@inlined
def _move_within(
    machine: Any, mask: int, shift: int, offsets: int, limit: int, host: int, size: int, action: int
) -> bool:
    """Move all lanes if each lies aligned within one region. Stores that are cut short can be repeated."""
    if mask == FULL_MASK:
        return _move_all(machine, shift, offsets, limit, host, size, action)
    low_bits = word(0)
    while mask:
        lane = first_lane(mask)
        mask &= mask - 1
        offset = read64(offsets + 8 * lane) + shift
        if not below(offset, limit + 1) or (action == _STORE and offset & size - 1):
            return False
        low_bits |= offset
        _move_lane(machine, lane, host + offset, size, action)
    return not low_bits & size - 1


@inlined
def _move_local(machine: Any, warp: Any, mask: int, shift: int, offsets: int, size: int, action: int) -> bool:
    """Like `_move_within`, in each lane's own stack."""
    places, tops = read_lanes(offsets) + shift, read_narrow(word(warp) + _STACK_TOPS)
    outside = above(places, tops) | above(places + size, tops) | differing(places & size - 1, 0)
    if outside & mask or not machine.local_bytes:
        return False
    stacks, offsets = warp.local, word(machine) + _ADDRESSES
    write_lanes(offsets, places + lane_steps(machine.local_bytes))
    if mask == FULL_MASK and size == 4 and action == _LOAD:
        gather_lanes(word(machine) + _STAGING, stacks, offsets)
    elif size == 4:  # a constant size makes the copy one move
        _move_lanes(machine, mask, stacks, offsets, word(4), action)
    elif size == 8:
        _move_lanes(machine, mask, stacks, offsets, word(8), action)
    else:
        _move_lanes(machine, mask, stacks, offsets, size, action)
    return True


@native
def _lane_by_lane(
    machine: Any, warp: Any, site: Any, mask: int, base: int, offsets: int, request: int, action: int
) -> int:
    """The general case: lanes in several allocations or spaces, and faults."""
    size, kind, spaces, rest = request & 0xFFFF, request >> 24 & 0xFF, word(0), mask
    width = FULL_MASK if request & NARROW_ADDRESS else -1
    while rest:
        lane = first_lane(rest)
        rest &= rest - 1
        address = base + read64(offsets + 8 * lane) & width
        space, window = _classify(request >> 16 & 0xFF, address)
        address -= window
        start, extent, host = _region(machine, warp, site, space, address, kind, lane)
        inside = extent >= size and below(address - start, extent - size + 1)
        if inside and not address & size - 1:
            machine.hosts[lane] = host + address - start
        else:
            fault = Fault.MISALIGNED.value if inside else Fault.OUT_OF_BOUNDS.value
            if kind != AccessKind.LOAD and (space == Space.CONST or space == Space.PARAM):
                fault = Fault.READ_ONLY.value
            if not site.reported:
                report(
                    machine, warp, word(fault), site.instruction, lane, address, request & ~_SPACE_BITS | space << 16
                )
            if not machine.keep_going:
                return 0
            site.reported, machine.hosts[lane] = 1, word(machine) + _NOWHERE
            fill(machine.hosts[lane], 0, size)
        machine.lane_addresses[lane] = address
        machine.lane_spaces[lane] = space
        spaces |= 1 << space
    if action != _LOCATE:
        _move_lanes(machine, mask, word(0), word(machine) + _HOSTS, size, action)
    if machine.recording and not request & UNRECORDED and request >> 16 & 0xFF != Space.PARAM:
        spaces &= ~(1 << Space.PARAM.value)
        while spaces:
            space, alike = first_lane(spaces), word(0)
            spaces &= spaces - 1
            for lane in range(LANES):
                alike |= word(machine.lane_spaces[lane] == space) << lane
            reached = request & ~_SPACE_BITS & ~KNOWN_PATTERN | space << 16
            record_access(machine, site, alike & mask, word(0), word(machine) + _ADDRESSES, reached)
            if wants_values(machine, request):
                record_values(machine, alike & mask, word(machine) + _STAGING, size, action == _LOCATE)
    return word(machine) + _STAGING


@inlined
def access(warp_address: int, site_address: int, mask: int, base: int, offsets: int, request: int, action: int) -> int:
    """Return 0 after a fault.

    A load returns the address of the 32 lanes' values, one after another. A store takes them from `MACHINE.staging`.
    Locating puts each lane's host address in `MACHINE.hosts`.
    """
    warp, site = warp_at(warp_address, 0), site_at(site_address, 0)
    machine = machine_at(warp.machine, 0)
    size, lead = request & 0xFFFF, base + read64(offsets + 8 * first_lane(mask))
    space, window = _classify(request >> 16 & 0xFF, lead)
    start, extent, host = _region(machine, warp, site, space, lead - window, request >> 24 & 0xFF, first_lane(mask))
    shift, limit, data = base - window - start, extent - size, word(machine) + _STAGING
    offset = lead - window - start
    if space == Space.LOCAL:
        moved = _move_local(machine, warp, mask, shift, offsets, size, action)
    elif limit < 0 or start & size - 1 or space == Space.PARAM:
        moved = False
    elif action == _LOAD and mask == FULL_MASK and not differing(read_lanes(offsets) - lane_steps(size), lead - base):
        moved = offset >= 0 and offset <= extent - LANES * size and not offset & size - 1
        data = host + offset
    elif size == 4 or action == _LOCATE:
        moved = _move_within(machine, mask, shift, offsets, limit, host, size if action == _LOCATE else word(4), action)
    elif size == 8:
        moved = _move_within(machine, mask, shift, offsets, limit, host, word(8), action)
    elif size == 16:
        moved = _move_within(machine, mask, shift, offsets, limit, host, word(16), action)
    elif size == 2:
        moved = _move_within(machine, mask, shift, offsets, limit, host, word(2), action)
    else:
        moved = size == 1 and _move_within(machine, mask, shift, offsets, limit, host, word(1), action)
    if not moved:
        return _lane_by_lane(machine, warp, site, mask, base, offsets, request, action)
    if machine.recording and not request & UNRECORDED and request >> 16 & 0xFF != Space.PARAM:
        if request >> 16 & 0xFF != space and space != Space.GLOBAL:
            request &= ~KNOWN_PATTERN  # fused code takes a generic address for a global one
        record_access(machine, site, mask, base - window, offsets, request & ~_SPACE_BITS | space << 16)
        if wants_values(machine, request):
            record_values(machine, mask, data, size, action == _LOCATE)
    return data
