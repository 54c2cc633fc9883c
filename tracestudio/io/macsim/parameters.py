"""A params.in that gives MacSim the shape of a device, and lets it simulate a trace to its end."""

from tracestudio.io.macsim.formats import LINE_BYTES, Format
from tracestudio.trace.columns import LANES
from tracestudio.trace.device import Device

MAX_CORES = 128  # MacSim's limit
_L1_WAYS, _L2_WAYS, _L2_SLICES = 8, 16, 8


def core_count(device: Device) -> int:
    return min(device.sm_count, MAX_CORES)


def _sets(size: int, ways: int) -> int:
    """MacSim indexes its caches with a power of two."""
    return 1 << max(1, size // LINE_BYTES // ways).bit_length() - 1


def parameters_text(device: Device, format: Format, warps_per_core: int, blocks_per_core: int) -> str:
    cores, l2_slice = core_count(device), device.l2_bytes // _L2_SLICES
    l1_sets, l2_sets = _sets(device.l1_bytes, _L1_WAYS), _sets(l2_slice, _L2_WAYS)
    bus_bytes = min(LINE_BYTES, 1 << max(0, round(device.dram_bytes_per_cycle / 2 / _L2_SLICES).bit_length() - 1))
    warps_per_core = max(warps_per_core, device.max_threads_per_sm // LANES)
    return f"""\
# The cores, occupancy and cache sizes of {" ".join(device.product.split())}. Latencies are MacSim's defaults.
# Run MacSim in this folder. It keeps a file open for each resident warp: ulimit -n {cores * warps_per_core + 64}
core_type {format.core_type}
num_sim_cores {cores}
num_sim_small_cores {cores}
gpu_sched 1
schedule ooo
width 1
num_warp_scheduler {device.schedulers_per_sm}
rob_size 32
max_threads_per_core {warps_per_core}
max_block_per_core {blocks_per_core}

# With equal clocks, CYC_COUNT_TOT counts GPU cycles.
clock_cpu 1.0
clock_gpu 1.0
clock_llc 1.0
clock_noc 1.0
clock_mc 1.0

memory_type l2_decoupled_network
noc_topology simple_noc
link_width {LINE_BYTES}
l1_small_line_size {LINE_BYTES}
l1_small_num_set {l1_sets}
l1_small_assoc {max(1, device.l1_bytes // LINE_BYTES // l1_sets)}
num_llc {_L2_SLICES}
llc_line_size {LINE_BYTES}
llc_num_set {l2_sets}
llc_assoc {max(1, l2_slice // LINE_BYTES // l2_sets)}
dram_num_mc {_L2_SLICES}
dram_bus_width {bus_bytes}
shared_mem_banks 32
shared_mem_ports 1
mem_mshr_size 16

# MacSim's defaults for these end a simulation early, the first three without a word.
max_insts 4000000000
max_insts1 1000000000000000
sim_cycle_count 0
forward_progress_limit 100000000
"""
