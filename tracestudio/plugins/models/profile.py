"""A block's profile: what it asks of the GPU in each stretch of the time that it would take by itself."""

# Cycles of one SM's resources,
ISSUE, FP32, INTEGER, FP64, SPECIAL, TENSOR, BARRIER, L1, PORT = range(9)
SM_RESOURCES = 9
SCHEDULER_RESOURCES = 6  # the first ones, which each scheduler has its own share of
# of resources that all SMs share,
L2, DRAM, ATOMIC, DISPATCH = range(9, 13)
# counts for the counter tracks,
INSTRUCTIONS, LANE_COUNT, L1_BYTES, L2_BYTES, DRAM_BYTES, WARP_CYCLES = range(13, 19)
# and warp cycles by what the warp waits for. The last two arise only between blocks.
STALL_REASONS = (
    "Issuing",
    "Arithmetic result",
    "Global memory",
    "Shared memory",
    "Branch",
    "Barrier",
    "Start and end",
    "Busy unit",
    "Memory bandwidth",
)
ISSUING, ON_ARITHMETIC, ON_GLOBAL, ON_SHARED, ON_BRANCH, ON_BARRIER, ON_START, ON_UNIT, ON_BANDWIDTH = range(9)
STALLS = 19
COLUMNS = STALLS + len(STALL_REASONS)
BUSY_SMS = COLUMNS  # one more column, which only the counters over time have

RESOURCE_NAMES = (
    "Instruction issue",
    "Single precision",
    "Integer and logic",
    "Double precision",
    "Special functions",
    "Matrix units",
    "Barriers",
    "L1 and shared memory",
    "Path from SM to L2",
    "L2",
    "DRAM",
    "Atomics",
    "Starting blocks",
)
