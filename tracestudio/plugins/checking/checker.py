"""One launch under the checks: the arrays that the walk needs, grown as it asks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.plugins.checking import ordering, shadow
from tracestudio.plugins.checking.notes import NOTE
from tracestudio.plugins.checking.provenance import read_only_loads
from tracestudio.plugins.checking.roles import Role, roles_of
from tracestudio.plugins.checking.state import CURSOR, FREE, State
from tracestudio.plugins.checking.walk import CELLS_A_STEP, Need, walk
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import LANES, AccessKind
from tracestudio.trace.launch import Launch, unravel

_NOTES = _FIRST_PAGES = 1 << 9
_SUSPECTS = 1 << 8
_RELEASE_PLACES = 1 << 16
_SHADOW_PER_BYTE = 1  # cells of the pool to set aside for each byte of the allocations; untouched ones cost nothing
_NO_VALUES = np.zeros(0, np.uint8)


def _record(dtype: np.dtype, **fields: int) -> NDArray[np.void]:
    return np.array([tuple(fields.get(name, 0) for name in dtype.names or ())], dtype)


def _stamp_layout(launch: Launch, sites: int) -> dict[str, int]:
    lane_shift = 1 + sites.bit_length()
    place_shift = lane_shift + ordering.LANE_BITS
    time_shift = place_shift + (launch.warps_per_block - 1).bit_length()
    time_bits = max(1, min(31, 63 - time_shift - (math.prod(launch.grid) - 1).bit_length()))
    shifts = {"lane_shift": lane_shift, "place_shift": place_shift, "time_shift": time_shift}
    above_places = -1 << time_shift + time_bits | (1 << time_shift)
    bits = {"thread_bits": above_places - (1 << lane_shift), "warp_bits": above_places - (1 << place_shift)}
    return shifts | bits | {"block_shift": time_shift + time_bits, "last_time": (1 << time_bits) - 1}


def _grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Checker:
    def __init__(self, launch: Launch, most_bytes: int) -> None:
        roles, code, grid = roles_of(launch.code), launch.code, launch.grid
        self.launch, self.most_cells = launch, most_bytes // 8
        self.stopped, self.has_values = "", True  # why the checks ended early; whether stores came with their values
        shared_bytes = code.static_shared_bytes + launch.shared_bytes + 1024  # dynamic memory may be aligned upwards
        # A call's parameters are written to the stack without a record, and may be read with one.
        local_bytes = 0 if roles.has_calls else code.local_bytes
        ranks = [unravel(rank, launch.cluster) for rank in range(math.prod(launch.cluster))]
        expected = min(sum(region.size for region in launch.regions) * _SHADOW_PER_BYTE, self.most_cells)
        pool = np.empty(expected + 2 * CELLS_A_STEP, np.int64)
        pool[: shadow.PAGE_CELLS] = 0
        flags = roles.flags.copy()
        flags[read_only_loads(launch, roles.global_loads, roles.global_stores)] |= Role.READ_ONLY
        self.state = State(
            launch=_record(
                ordering.LAUNCH,
                warps_per_block=launch.warps_per_block,
                last_lanes=(1 << (math.prod(launch.block) - 1) % LANES + 1) - 1,
                shared_bytes=shared_bytes,
                local_bytes=local_bytes,
                pages_a_step=2 * LANES + len(ranks) * (1 + shared_bytes // shadow.PAGE_CELLS),
                fence_clock=1,
                publishes=roles.publishes,
                **_stamp_layout(launch, len(roles.site_instructions)),
            ),
            cursor=_record(CURSOR),
            usage=_record(shadow.USAGE, cells=shadow.PAGE_CELLS),
            touch=_record(shadow.TOUCH),
            roles=flags,
            next_event=roles.next_event,
            sites=roles.sites,
            site_instructions=roles.site_instructions,
            cell_shifts=roles.cell_shifts,
            cluster_blocks=np.array([x + grid[0] * (y + grid[1] * z) for x, y, z in ranks]),
            shape=np.array([*grid, *launch.cluster]),
            blocks=np.zeros(0, ordering.BLOCK),
            warps=np.zeros(0, ordering.WARP),
            written=np.zeros((0, local_bytes), np.uint32),
            published=np.zeros(launch.warps * roles.publishes, ordering.PUBLISHED),
            left=np.zeros(_RELEASE_PLACES * roles.publishes, np.int32),
            pool=pool,
            pages=np.zeros(_FIRST_PAGES, shadow.PAGE),
            suspects=np.empty(_SUSPECTS, shadow.SUSPECT),
            notes=np.zeros(_NOTES, NOTE),
        )
        self._add_slots()

    def consume(self, chunk: Chunk) -> None:
        cursor, stored = self.state.cursor, chunk.stored_values
        cursor["run"] = cursor["instruction"] = cursor["access"] = cursor["value"] = 0
        values, kinds = (chunk.memory_values, 7) if stored is None else (stored, 1 << AccessKind.STORE)
        arrays = chunk.runs, chunk.accesses, chunk.offsets, *((_NO_VALUES, 0) if values is None else (values, kinds))
        self.has_values = values is not None
        while not self.stopped and (need := walk(self.state, *arrays)):
            {Need.SLOTS: self._add_slots, Need.POOL: self._grow_pool, Need.PAGES: self._grow_pages}[Need(need)]()
        if self.state.launch["out_of_time"][0]:
            self.stopped = "the launch has too many barriers and fences for its number of blocks"

    def _add_slots(self) -> None:
        state, per_block = self.state, self.launch.warps_per_block
        blocks = _grown(state.blocks, max(2 * len(state.blocks), len(state.cluster_blocks)))
        blocks["number"][len(state.blocks) :] = FREE
        warps, written = (_grown(array, len(blocks) * per_block) for array in (state.warps, state.written))
        self.state = state._replace(blocks=blocks, warps=warps, written=written)

    def _grow_pool(self) -> None:
        pool = self.state.pool
        if len(pool) >= self.most_cells:
            self.stopped = "their shadow memory is full; raise the option checks.memory_mb"
        else:
            self.state = self.state._replace(pool=_grown(pool, min(2 * len(pool), self.most_cells) + CELLS_A_STEP))

    def _grow_pages(self) -> None:
        pages = np.zeros(4 * len(self.state.pages), shadow.PAGE)
        shadow.rehash(self.state.pages, pages, self.state.usage[0])
        self.state = self.state._replace(pages=pages)
