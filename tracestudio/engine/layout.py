"""The records that Python, the scheduler and generated code share. Pointers are plain integers."""

from enum import IntEnum

import numpy as np

from tracestudio.trace.columns import LANES, Space

CHUNK_INSTRUCTIONS = 1 << 18
# A chunk also ends when it holds half of one of these; the rest is for the basic block that is under way.
MAX_CHUNK_ACCESSES = 2 * CHUNK_INSTRUCTIONS
MAX_CHUNK_OFFSETS = 1 << 22
MAX_CHUNK_VALUE_BYTES = 1 << 24
MAX_ACCESS_BYTES = 32
MAX_PATHS = 96  # up to 32 paths, and the joins that wait for them
MAX_FAULTS = 64
FRAME_HEADER_BYTES = 16
MAX_CALL_BYTES = 8192  # all the arguments of one call
BARRIERS = 16
EXCHANGE_SLOTS = 2
SITES_PER_INSTRUCTION = 2  # one for its loads, one for its stores


def _record(words: str, *arrays: tuple[str, object, object]) -> np.dtype:
    return np.dtype([(name, "i8") for name in words.split()] + list(arrays))


class Status(IntEnum):
    """Why native code returned."""

    OK = 0
    FAULT = 1
    MEET = 2  # the instruction waits for other lanes of its warp
    RETRY = 3  # the instruction waits for other warps, and must run again
    DONE = 4
    CHUNK_FULL = 5
    NEED_SLOT = 6
    HOST_CALL = 7
    STOPPED = 8  # at a breakpoint or at `stop_at`
    DEADLOCK = 9
    YIELD = 10
    PART_WAY = 11  # fused code left the rest of a basic block to the scheduler


class Fault(IntEnum):
    OUT_OF_BOUNDS = 0
    MISALIGNED = 1
    READ_ONLY = 2
    TRAP = 3
    STACK_OVERFLOW = 4
    BAD_CALL = 5
    BAD_BRANCH = 6
    BAD_OPERAND = 7
    BROKEN_FRAME = 8


class Control(IntEnum):
    """What the scheduler itself does for an instruction."""

    NONE = 0
    BRANCH = 1
    BARRIER = 2
    EXIT = 3
    POLLING_BRANCH = 4
    INDEXED_BRANCH = 5
    CALL = 6
    RETURN = 7


class BarrierMode(IntEnum):
    SYNC = 0
    ARRIVE = 1
    POPC = 2
    AND = 3
    OR = 4


class PathState(IntEnum):
    READY = 0
    SPINNING = 1
    AT_BARRIER = 2
    AT_MEET = 3
    MET = 4  # released from a meeting; runs that instruction before any other path moves


class Place(IntEnum):
    """Where an operand of a control instruction lives."""

    CONSTANT = 0
    REGISTER = 1
    FRAME = 2


NEVER = 1 << 62  # a position
NO_JOIN = -1
JOIN_AT_RETURN = -2
HOST_FUNCTION = -1
STATUS_SHIFT = 32  # fused code returns status << STATUS_SHIFT | pc

STEP = _record(
    """
    handler operands control guard guard_flip ends_run starts_block run_first
    target join priority probe pattern_checks block_length
    list_start list_count mode loop_length is_waiting written_start written_count
    """,
    ("fused", "i8", 2),  # by `WARP.irregular`
    ("executions", "i8", 2),  # likewise: how often handlers ran the block that starts here
)
# The operands of control instructions. A predicate register has size 0.
OPERAND = _record("place value size flip register")
FUNCTION = _record("entry frame_bytes alignment parameters parameter_count parameter_bytes returns return_count")
CALL = _record(
    "callee pointer arguments argument_count argument_bytes results result_count saved saved_count saved_bytes"
    " frame_bytes"
)

ALLOCATION = _record("address size host")
# One memory instruction's last allocation and last recorded pattern.
SITE = _record("address size host known_mask last_mask last_pattern instruction reported")
FAULT = _record("kind instruction warp lane address size space access")

PATH = _record("pc mask calls state members fingerprint repeats")
BARRIER = _record("arrived waiting expected votes voters")
BLOCK = _record(
    "index rank live_warps first_warp cluster shared waiting_warps x y z",
    ("barriers", BARRIER, BARRIERS),
)
# The blocks that are admitted together: a thread block cluster, which is one block unless the kernel says otherwise.
CLUSTER = _record("index live_warps first_block stalls arrived generation")
WARP = _record(
    """
    registers machine block number place alive waiting path_count irregular tid
    barrier barrier_mode at_barrier released polls carry phase local
    """,
    ("paths", PATH, MAX_PATHS),
    ("frame", "i4", LANES),
    ("stack_top", "i4", LANES),
    ("members", "u4", LANES),
    ("exchange", "u8", (EXCHANGE_SLOTS, LANES)),
)

# Entry points of native/access.py: an action, and for the commonest accesses the space and size that it is made for.
ACTIONS = ("load", "store", "locate")
ACCESS_ROUTINES = [
    *((action, None, 0) for action in ACTIONS),
    *((action, space, 4) for action in ACTIONS for space in (Space.GLOBAL, Space.SHARED)),
    ("load", Space.GLOBAL, 8),
]

MACHINE = _record(
    """
    clock limit chunk_end stop_at thread_instructions detail flags
    recording memory_values register_values keep_going frontier irregular
    runs run_count accesses access_count offsets offset_count values value_bytes dumps dump_count overflow
    steps step_count operands lists functions calls function_numbers function_count sites cleared cleared_count
    allocations allocation_count parameters parameter_bytes address_mask
    shared_bytes dynamic_shared_bytes local_bytes frame_bytes tids last_warp_mask
    warps_per_block cluster_blocks block_stride warp_stride
    slots slot_count resident max_resident next_cluster cluster_count admit
    current turn moved spun idle_turns warp focus resuming
    host_mask host_call fault_count sm_count clock_mhz time_skew clock_reads launch_number
     uses_barriers uses_clusters unfused debugging
    call_staging call_bytes spin_length spin_changes in_turn turn_start
    """,
    ("grid", "i8", 3),
    ("block", "i8", 3),
    ("cluster", "i8", 3),
    ("routines", "i8", len(ACCESS_ROUTINES)),
    ("hosts", "i8", LANES),
    ("lane_addresses", "i8", LANES),
    ("lane_spaces", "i8", LANES),
    ("staging", "u1", LANES * MAX_ACCESS_BYTES),
    ("nowhere", "u1", MAX_ACCESS_BYTES),  # where faulty lanes go under `keep_going`
    ("faults", FAULT, MAX_FAULTS),
    ("raised", FAULT, 1),  # by generated code, which marks it with a size of 1
)

# The `request` argument of the native access routines: size | space << 16 | kind << 24, and these flags.
UNRECORDED = 1 << 32
KNOWN_PATTERN = 1 << 33  # the offsets are constants of fused code
NARROW_ADDRESS = 1 << 34  # the address wraps at 32 bits
