"""The columns of a trace, and the address space that they refer to. `docs/architecture.md` explains both."""

from enum import IntEnum, IntFlag

import numpy as np
from numpy.typing import NDArray

LANES = 32
FULL_MASK = 0xFFFFFFFF
MAX_RUN_LENGTH = 255


class Space(IntEnum):
    """A recorded access has the space that it reached, never GENERIC."""

    GLOBAL = 0
    SHARED = 1
    LOCAL = 2
    CONST = 3
    PARAM = 4
    TEXTURE = 5
    GENERIC = 6


class AccessKind(IntEnum):
    LOAD = 0
    STORE = 1
    ATOMIC = 2


class RunFlag(IntFlag):
    """What a run's last instruction did beyond its plain meaning."""

    WARP_ARRIVED = 1  # with these lanes, all the warp's living lanes have reached a block barrier
    BARRIER_OPENED = 2  # this arrival or exit let the waiting warps go on
    WARP_ENDED = 4  # the warp's last run
    STRAY_LANES = 8  # a warp collective's mask omits lanes that execute it; `detail` holds those lanes
    SPLIT = 16  # the lanes went different ways


class Extra(IntFlag):
    """Columns that are recorded only on request."""

    NONE = 0
    MEMORY_VALUES = 1
    REGISTER_VALUES = 2
    STORED_VALUES = 4  # those of plain stores alone; generators get them live, and traces do not keep them


# Instructions `first` to `first + length - 1`, which one warp executed in a row with the same lanes.
# A run ends at each branch, call, barrier, warp collective and guarded instruction.
RUN = np.dtype(
    [
        ("warp", "u4"),  # block * warps per block + the warp's place in its block
        ("first", "u4"),
        ("mask", "u4"),  # the lanes that reached it
        ("taken", "u4"),  # the lanes for which the last instruction's guard held; `mask` if it has none
        ("detail", "u4"),  # barrier: its number | threads << 8 (0 for all); warp collective: its member mask
        ("length", "u1"),
        ("flags", "u1"),  # RunFlag
        ("paths", "u1"),  # entries on the warp's divergence stack; 1 when converged
        ("calls", "u1"),  # call depth, capped at 255
    ]
)

# One warp's request to one space, with at least one lane. Kernel and call parameters are not recorded.
ACCESS = np.dtype(
    [
        ("base", "i8"),  # the lowest active lane's address; shared and local addresses are offsets
        ("instruction", "u4"),
        ("run", "u4"),  # a row of the chunk's runs
        ("mask", "u4"),
        ("pattern", "i4"),  # where the active lanes' offsets from `base` start in the chunk's `offsets`
        ("size", "u2"),  # bytes a lane
        ("space", "u1"),
        ("kind", "u1"),
    ]
)

# One register as an instruction left it.
REGISTER_VALUE = np.dtype(
    [("run", "u4"), ("instruction", "u4"), ("register", "u4"), ("mask", "u4"), ("lanes", "u8", LANES)]
)

# Generic addresses. The windows lie below 4 GiB so that 32-bit modules share them, and far from null.
WINDOW_BYTES = 1 << 25
SHARED_WINDOW = 0xF000_0000
LOCAL_WINDOW = SHARED_WINDOW + WINDOW_BYTES
PARAM_WINDOW = LOCAL_WINDOW + WINDOW_BYTES
CONST_WINDOW = PARAM_WINDOW + WINDOW_BYTES
CODE_WINDOW = CONST_WINDOW + WINDOW_BYTES
FUNCTION_SPACING = 16
# A shared address in another block of the cluster is (rank + 1) << RANK_SHIFT | offset.
RANK_SHIFT = 20


def lane_flags(masks: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Expand masks to one row of 32 flags each."""
    octets = np.ascontiguousarray(masks, "<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(octets, axis=1, bitorder="little").view(np.bool_)
