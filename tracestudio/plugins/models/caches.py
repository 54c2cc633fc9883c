"""A sectored, write-through L1 on each SM, and a shared write-back L2. Both replace the least recently used line.

Accesses arrive in the trace's order, and block `b` uses the L1 of SM `b % sm_count`.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.jit import compiled, inlined, int64, uint64
from tracestudio.options import option
from tracestudio.plugins.models.requests import ADDRESSES, BANKS, gather, new_scratch, transactions
from tracestudio.plugins.models.tables import percent
from tracestudio.trace.chunk import Chunk, next_lane
from tracestudio.trace.code import Code
from tracestudio.trace.columns import AccessKind, Space
from tracestudio.trace.launch import Launch
from tracestudio.trace.results import Metric

_SHARED, _LOCAL, _CONST = int(Space.SHARED), int(Space.LOCAL), int(Space.CONST)
_LOAD, _STORE, _ATOMIC = int(AccessKind.LOAD), int(AccessKind.STORE), int(AccessKind.ATOMIC)
_PAST_L1 = {"volatile", "relaxed", "acquire", "cg", "cv", "mmio"}
_MOST_LINES, _BUCKETS = 256, 1024
_SCRAMBLE = 0x9E3779B97F4A7C1
# Requests are remembered by instruction and by their place in a line, which moves from row to row of a padded grid.
_SHAPES, _SHAPES_APART = 4096, 131
_TAGS_PER_CYCLE = 3.6
_ATOMIC_UNITS, _ATOMIC_UNIT_SHIFT = 4096, 9
_ATOMIC_BLOCKS = 2  # on each SM, whose atomics are under way together
_FLOAT_REPEAT_COST = 2.5  # of a further floating-point atomic on the same address, against an integer one
_LOCAL_MEMORY = 1 << 44  # where the warps' stacks lie, a megabyte apart and clear of all allocations
_TAG_SHIFT, _DIRTY_SHIFT = 16, 8  # a line is its tag, its dirty sectors and its valid sectors, in one word

# What one access did. Sectors and bytes count loads, stores and atomics alike.
OUTCOME = np.dtype(
    [(name, "i4") for name in ("wavefronts", "sectors", "l1_hits", "l2_requests", "l2_sectors", "l2_hits")]
    + [(name, "i4") for name in ("dram_read_bytes", "dram_write_bytes", "dram_bursts", "serial_atomics")]
)
_OUTCOME_FIELDS, _SECTORS = len(OUTCOME.names or ()), 1
# A recent request, which a later one usually repeats at another address.
_SHAPE = np.dtype([(name, "i8") for name in ("key", "lanes", "count", "wavefronts", "repeats", "sectors", "partial")])
_TRAITS = np.dtype([("past_l1", "?"), ("repeat_cost", "f4")], align=True)
_SETUP = np.dtype(
    [(name, "i8") for name in ("line_shift", "sector_shift", "fetch_sectors", "hashed", "warps_per_block")]
    + [(name, "i8") for name in ("resident_warps", "wave", "longest_queue", "requests")]
)


@dataclass(frozen=True)
class CacheOptions:
    l1_bytes: int = option(
        0, "L1 size", unit="bytes", minimum=0, maximum=1 << 24, help="0: what the blocks' shared memory leaves of it"
    )
    l1_ways: int = option(8, "L1 ways", minimum=1, maximum=4096)
    l2_bytes: int = option(
        0, "L2 size", unit="bytes", minimum=0, maximum=1 << 32, help="0: that of one of the device's partitions"
    )
    l2_ways: int = option(16, "L2 ways", minimum=1, maximum=4096)
    line_bytes: int = option(128, "Line size", unit="bytes", choices=(32, 64, 128, 256))
    sector_bytes: int = option(32, "Sector size", unit="bytes", choices=(32, 64, 128, 256), help="At most a line")
    indexing: str = option(
        "hashed", "Choice of set", choices=("hashed", "modulo"), help="GPUs hash, so that strides do not share a set"
    )
    warm: bool = option(False, "Keep L2 between launches", help="Else each launch starts cold, as under Nsight Compute")


@inlined
def _touch(cache: NDArray[np.int64], first_set: int, sets: int, line: int, hashed: int) -> tuple[int, int]:
    """Make a line the first of its set. Return the set, and the line that it displaced or 0."""
    turn = int64(uint64(line) // uint64(sets))
    within = line - turn * sets + ((turn * _SCRAMBLE >> 24 & 0xFFFFFFFF) * sets >> 32) * hashed
    chosen, carried = uint64(first_set + within - sets * (within >= sets)), line + 1 << _TAG_SHIFT
    for way in range(cache.shape[1]):
        carried, cache[chosen, way] = cache[chosen, way], carried
        if carried >> _TAG_SHIFT == line + 1:
            cache[chosen, 0] = carried
            return chosen, 0
    return chosen, carried


@inlined
def _bits(sectors: int) -> int:
    return (0x4332322132212110 >> 4 * (sectors & 15) & 15) + (0x4332322132212110 >> 4 * (sectors >> 4 & 15) & 15)


@inlined
def _split_into_pieces(access: Any, lanes: int, scratch: NDArray[np.int64]) -> int:
    """Replace a gathered request's addresses by those of its sectors or, in local memory, its interleaved words."""
    step, lane = 4 if access.space == _LOCAL else 32, -1
    pieces = min((access.size + step - 1) // step, _MOST_LINES // lanes)
    for rank in range(lanes):
        lane = next_lane(access.mask, lane)
        first = scratch[ADDRESSES, rank]
        for piece in range(pieces):
            address = first + piece * step
            scratch[ADDRESSES, piece * lanes + rank] = (address >> 2) * 128 + 4 * lane if step == 4 else address
    return pieces * lanes


@inlined
def _find_lines(count: int, origin: int, setup: Any, scratch: Any, lines: Any, entry: int, seen: Any) -> int:
    """List the lines of `count` addresses in `lines[entry]`, counted from `origin`, with their sectors in the low byte.

    `seen` is a hash table of the places in that list, in which those of earlier requests count as empty.
    """
    line_shift, sector_shift, found = setup.line_shift, setup.sector_shift, 0
    setup.requests += 1
    stamp = setup.requests << 16
    for rank in range(count):
        address = scratch[ADDRESSES, rank]
        line = (address >> line_shift) - origin
        bucket = line * _SCRAMBLE >> 40 & _BUCKETS - 1
        while seen[bucket] >= stamp and lines[entry, seen[bucket] & 0xFFFF] >> 8 != line:
            bucket = bucket + 1 & _BUCKETS - 1
        lines[entry, found & 0xFFFF] = line << 8
        place = min(seen[bucket] - stamp & 0x7FFFFFFFFFFFFFFF, found)
        seen[bucket], found = stamp + place, found + (place == found)
        lines[entry, place] |= 1 << ((address & (1 << line_shift) - 1) >> sector_shift)
    return found


@inlined
def _fullest_bank(scratch: NDArray[np.int64], lanes: int, size: int, loads: NDArray[np.int64]) -> int:
    """L1's data lie in banks as shared memory's do. A word counts again only after another word of its bank."""
    most, used = 1, 0
    for rank in range(lanes):
        word = (scratch[ADDRESSES, rank] & -size) >> 2
        bank = word & BANKS - 1
        load = max((loads[bank, 0] + (loads[bank, 1] != word)) * (used >> bank & 1), 1)
        loads[bank, 0], loads[bank, 1], used, most = load, word, used | 1 << bank, max(most, load)
    return most


@inlined
def _most_repeats(scratch: NDArray[np.int64], lanes: int) -> int:
    most = 1
    for rank in range(lanes):
        same = 0
        for other in range(lanes):
            same += scratch[ADDRESSES, other] == scratch[ADDRESSES, rank]
        most = max(most, same)
    return most


@compiled
def _simulate(
    accesses: Any,
    runs: Any,
    offsets: NDArray[np.int32],
    setups: Any,
    l1: NDArray[np.int64],
    sms: int,
    l2: NDArray[np.int64],
    traits: Any,
    shapes: Any,
    lines: NDArray[np.int64],
    queues: NDArray[np.int64],
    scratch: NDArray[np.int64],
    outcomes: Any,
) -> None:
    setup, l1_sets, seen = setups[0], len(l1) // sms, np.zeros(_BUCKETS, np.int64)
    line_shift, hashed = setup.line_shift, setup.hashed
    fetch, sector_bytes, loads = setup.fetch_sectors, 1 << setup.sector_shift, np.zeros((BANKS, 2), np.int64)
    warp, first_set, stack = -1, 0, 0
    for row in range(len(accesses)):
        access, outcome = accesses[row], outcomes[row]
        space, kind = access.space, access.kind
        cached = space != _SHARED and space != _CONST
        origin = (access.base >> 2 << 7 if space == _LOCAL else access.base) >> line_shift
        alignment = access.base & ((1 << line_shift) - 1 if cached else 3)
        site = uint64(int64(access.instruction) * _SHAPES_APART + alignment & _SHAPES - 1)
        shape, trait = shapes[site], traits[access.instruction]
        key = (
            int64(access.pattern) << 32 | int64(access.size) << 16 | int64(space) << 12 | int64(kind) << 10 | alignment
        )
        lanes_key = int64(access.instruction) << 32 | int64(access.mask)
        if key != shape.key or lanes_key != shape.lanes:
            lanes = gather(access, offsets, scratch)
            shape.key, shape.lanes = key, lanes_key
            if cached:
                plain = space != _LOCAL and access.size <= 32
                pieces = lanes if plain else _split_into_pieces(access, lanes, scratch)
                shape.count, shape.sectors = _find_lines(pieces, origin, setup, scratch, lines, site, seen), 0
                for index in range(shape.count):
                    shape.sectors += _bits(lines[site, index] & 0xFF)
                shape.repeats = int(_most_repeats(scratch, lanes) * trait.repeat_cost) if kind == _ATOMIC else 0
                shape.partial = lanes * access.size < shape.sectors * sector_bytes
                banks = _fullest_bank(scratch, lanes, access.size, loads) if plain and shape.count > 1 else shape.count
                shape.wavefronts = max(banks, math.ceil(shape.count / _TAGS_PER_CYCLE))
            else:
                shape.wavefronts = transactions(access, lanes, scratch)[0]
        outcome.wavefronts = shape.wavefronts
        if not cached:
            continue
        if runs[access.run].warp != warp:
            warp = int64(runs[access.run].warp)
            first_set = warp // setup.warps_per_block % sms * l1_sets
            stack = _LOCAL_MEMORY + warp % setup.resident_warps * 0x100C80 >> line_shift
        origin += stack if space == _LOCAL else 0
        outcome.sectors = shape.sectors
        for index in range(shape.count):
            line, wanted = origin + (lines[site, index] >> 8), lines[site, index] & 0xFF
            if kind != _ATOMIC and not trait.past_l1:
                chosen = _touch(l1, first_set, l1_sets, line, hashed)[0]
                held = l1[chosen, 0]
                l1[chosen, 0] = held | wanted
                outcome.l1_hits += _bits(wanted & held)
                wanted &= ~held if kind == _LOAD else 0xFF
                if not wanted:
                    continue
            chosen, displaced = _touch(l2, line - line, len(l2), line, hashed)
            held = l2[chosen, 0]
            missing = 0 if kind == _STORE else wanted & ~held
            outcome.l2_requests += 1
            outcome.l2_sectors += _bits(wanted)
            outcome.l2_hits += _bits(wanted & ~missing)
            if missing:  # DRAM delivers aligned groups of sectors
                if fetch > 1:
                    missing |= (missing & 0x55) << 1 | (missing & 0xAA) >> 1
                if fetch > 2:
                    missing |= (missing & 0x33) << 2 | (missing & 0xCC) >> 2
                missing &= ~held
                outcome.dram_read_bytes += _bits(missing) * sector_bytes
                outcome.dram_bursts += 1
            # A sector that is stored to in part counts as whole from its second store on.
            whole = wanted & held >> _DIRTY_SHIFT if kind == _STORE and shape.partial else wanted
            l2[chosen, 0] = held | whole | missing | (wanted << _DIRTY_SHIFT if kind != _LOAD else 0)
            dirty = displaced >> _DIRTY_SHIFT & 0xFF
            if dirty:
                outcome.dram_write_bytes += _bits(dirty) * sector_bytes
                outcome.dram_read_bytes += _bits(dirty & ~displaced) * sector_bytes  # to complete them
                outcome.dram_bursts += 2 if dirty & ~displaced else 1
            if kind == _ATOMIC:  # atomics on neighbouring addresses queue up, and only the longest queue costs time
                wave = warp // (setup.warps_per_block * sms * _ATOMIC_BLOCKS)
                if wave > setup.wave:  # later blocks' atomics fill no gaps in these queues
                    setup.wave, setup.longest_queue = wave, 0
                    queues[:] = 0
                unit = (line << line_shift >> _ATOMIC_UNIT_SHIFT) % _ATOMIC_UNITS
                queues[unit] += max(shape.repeats, _bits(wanted)) if shape.count == 1 else _bits(wanted)
                outcome.serial_atomics += max(queues[unit] - setup.longest_queue, 0)
                setup.longest_queue = max(queues[unit], setup.longest_queue)


@functools.lru_cache(maxsize=64)
def _static_traits(code: Code) -> NDArray[np.void]:
    """Whether each instruction goes past L1, and what each further lane on one address costs if it is an atomic."""
    uniform: set[int] = set()
    traits = []
    for each in code.instructions:
        same = uniform.issuperset(each.reads) and not each.specials
        simple = each.opcode in ("mov", "cvta", "add") or "param" in each.modifiers
        (uniform.update if same and simple else uniform.difference_update)(each.writes)
        floating = any("f" in name for name in each.types)
        # ptxas turns a warp's integer atomics on an address that it knows to be the same into one.
        combined = uniform.issuperset(read for read in each.reads if code.registers[read][1].endswith("64"))
        traits.append((not _PAST_L1.isdisjoint(each.modifiers), _FLOAT_REPEAT_COST if floating else not combined))
    return np.array(traits, _TRAITS)


def _empty_cache(copies: int, size: int, ways: int, line_bytes: int) -> NDArray[np.int64]:
    lines = max(size // line_bytes, 1)
    return np.zeros((copies * max(lines // ways, 1), min(ways, lines)), np.int64)


class Caches:
    """The caches during one launch. `previous` is the state after the launch before."""

    def __init__(self, launch: Launch, options: CacheOptions, blocks_per_sm: int, previous: Caches | None) -> None:
        device, code, line_bytes = launch.device, launch.code, options.line_bytes
        shared = code.static_shared_bytes + launch.shared_bytes + device.reserved_shared_bytes
        self.l1_bytes = options.l1_bytes or max(device.l1_bytes - blocks_per_sm * shared, device.l1_bytes // 16)
        self.l2_bytes = options.l2_bytes or device.l2_bytes // device.l2_partitions
        self.sector_bytes = min(options.sector_bytes, line_bytes)
        self._sms = min(device.sm_count, math.prod(launch.grid))
        self._l1 = _empty_cache(self._sms, self.l1_bytes, options.l1_ways, line_bytes)
        if options.warm and previous and previous.l2_bytes == self.l2_bytes:
            self._l2: NDArray[np.int64] = previous._l2
        else:
            self._l2 = _empty_cache(1, self.l2_bytes, options.l2_ways, line_bytes)
        setup = {
            "line_shift": line_bytes.bit_length() - 1,
            "sector_shift": self.sector_bytes.bit_length() - 1,
            "fetch_sectors": min(device.dram_fetch_bytes, line_bytes) // self.sector_bytes,
            "hashed": options.indexing == "hashed",
            "warps_per_block": launch.warps_per_block,
            "resident_warps": self._sms * blocks_per_sm * launch.warps_per_block,
        }
        self._setup = np.array([tuple(setup.get(name, 0) for name in _SETUP.names or ())], _SETUP)
        self._traits, self._shapes = _static_traits(code), np.zeros(_SHAPES, _SHAPE)
        self._lines: NDArray[np.int64] = previous._lines if previous else np.empty((_SHAPES, _MOST_LINES + 8), np.int64)
        self._queues, self._scratch = np.zeros(_ATOMIC_UNITS, np.int64), new_scratch()

    def serve(self, chunk: Chunk) -> NDArray[np.void]:
        """The `OUTCOME` of each of a chunk's accesses."""
        outcomes = np.zeros(len(chunk.accesses), OUTCOME)
        self._shapes["lanes"] = 0  # a pattern's number means nothing in another chunk
        state = self._setup, self._l1, self._sms, self._l2, self._traits, self._shapes, self._lines, self._queues
        _simulate(chunk.accesses, chunk.runs, chunk.offsets, *state, self._scratch, outcomes)
        return outcomes


@compiled
def add_by_instruction(accesses: Any, outcomes: NDArray[np.int32], sums: NDArray[np.int64]) -> None:
    for row in range(len(accesses)):
        instruction = accesses[row].instruction
        for column in range(_OUTCOME_FIELDS if outcomes[row, _SECTORS] else 0):
            sums[instruction, column] += outcomes[row, column]


class Traffic:
    """The sums of the outcomes in the caches, for each static instruction."""

    def __init__(self, instructions: int) -> None:
        self._sums = np.zeros((instructions, _OUTCOME_FIELDS), np.int64)

    def add(self, chunk: Chunk, outcomes: NDArray[np.void]) -> None:
        add_by_instruction(chunk.accesses, outcomes.view(np.int32).reshape(-1, _OUTCOME_FIELDS), self._sums)

    def __getitem__(self, name: str) -> NDArray[np.int64]:
        return self._sums[:, (OUTCOME.names or ()).index(name)]

    def metrics(self) -> dict[str, Metric]:
        total = dict(zip(OUTCOME.names or (), self._sums.sum(axis=0).tolist(), strict=True))
        return {
            "l1_hit_percent": Metric(percent(total["l1_hits"], total["sectors"]), "L1 hit rate", "%", True),
            "l2_hit_percent": Metric(percent(total["l2_hits"], total["l2_sectors"]), "L2 hit rate", "%", True),
            "dram_read_bytes": Metric(total["dram_read_bytes"], "Read from DRAM", "bytes", True),
            "dram_write_bytes": Metric(total["dram_write_bytes"], "Written back to DRAM", "bytes", True),
        }
