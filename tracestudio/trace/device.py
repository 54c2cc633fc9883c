"""A GPU's parameters. The defaults are an H100's; `resources/devices/` holds the presets."""

from dataclasses import dataclass

from tracestudio.options import option


def _count(default: int, label: str, group: str, unit: str = "", maximum: int = 1 << 40, minimum: int = 1) -> int:
    return option(default, label, group=group, unit=unit, minimum=minimum, maximum=maximum)


def _rate(default: float, label: str, unit: str) -> float:
    return option(default, label, group="Throughput", unit=unit, minimum=0.001, maximum=1e6)


def _latency(default: int, label: str) -> int:
    return _count(default, label, "Latency", "cycles", minimum=0, maximum=1_000_000)


@dataclass(frozen=True)
class Device:
    name: str = option("h100", "Name", group="Identity")
    product: str = option("NVIDIA H100 80GB HBM3", "Product", group="Identity")
    compute_major: int = _count(9, "Compute capability, major", "Identity", maximum=99)
    compute_minor: int = _count(0, "Compute capability, minor", "Identity", minimum=0, maximum=9)
    reconvergence: str = option(
        "ipdom",
        "Reconvergence",
        group="Identity",
        choices=("ipdom", "frontier", "barrier"),
        help="Where split lanes meet again: at the immediate post-dominator, at thread frontiers, or only at barriers",
    )

    sm_count: int = _count(132, "Multiprocessors", "Multiprocessors", maximum=4096)
    clock_mhz: int = _count(1980, "Clock", "Multiprocessors", "MHz", maximum=100_000)
    max_threads_per_sm: int = _count(2048, "Threads per SM", "Multiprocessors", minimum=32, maximum=65536)
    max_blocks_per_sm: int = _count(32, "Blocks per SM", "Multiprocessors", maximum=1024)
    registers_per_sm: int = _count(65536, "Registers per SM", "Multiprocessors")
    shared_bytes_per_sm: int = _count(233472, "Shared memory per SM", "Multiprocessors", "bytes")

    max_threads_per_block: int = _count(1024, "Threads per block", "Limits", maximum=2048)
    max_block_z: int = _count(64, "Block depth", "Limits")
    max_grid_x: int = _count(2**31 - 1, "Grid width", "Limits", maximum=2**31 - 1)
    max_grid_yz: int = _count(65535, "Grid height and depth", "Limits", maximum=2**31 - 1)
    max_shared_bytes_per_block: int = _count(232448, "Shared memory per block", "Limits", "bytes", maximum=1 << 20)
    reserved_shared_bytes: int = _count(1024, "Shared memory reserved per block", "Limits", "bytes", minimum=0)
    max_registers_per_thread: int = _count(255, "Registers per thread", "Limits")
    stack_bytes: int = _count(16384, "Stack per thread, for recursion", "Limits", "bytes", maximum=1 << 19)
    heap_bytes: int = _count(8 << 20, "Heap for device malloc", "Limits", "bytes")

    memory_bytes: int = _count(85017493504, "Device memory", "Memory", "bytes")
    memory_clock_mhz: int = _count(2619, "Memory clock", "Memory", "MHz")
    memory_bus_bits: int = _count(5120, "Memory bus", "Memory", "bits")
    l1_bytes: int = _count(262144, "L1 cache and shared memory per SM", "Memory", "bytes", maximum=1 << 24)
    l2_bytes: int = _count(52428800, "L2 cache", "Memory", "bytes", maximum=1 << 32)
    l2_partitions: int = _count(2, "Parts of L2 that each keep a copy of the data", "Memory", maximum=64)
    dram_fetch_bytes: int = option(64, "Smallest DRAM read", group="Memory", unit="bytes", choices=(32, 64, 128))

    schedulers_per_sm: int = _count(4, "Warp instructions issued per SM", "Throughput", "a cycle", maximum=64)
    fp32_lanes: float = _rate(128.0, "Single-precision lanes per SM", "a cycle")
    fp64_lanes: float = _rate(64.0, "Double-precision lanes per SM", "a cycle")
    integer_lanes: float = _rate(64.0, "Integer lanes per SM", "a cycle")
    special_lanes: float = _rate(16.0, "Special-function lanes per SM", "a cycle")
    tensor_flops: float = _rate(2500.0, "Half-precision mma operations per SM", "a cycle")
    l1_wavefronts: float = _rate(1.0, "L1 and shared-memory wavefronts per SM", "a cycle")
    sm_bytes_per_cycle: float = _rate(112.0, "Bandwidth between an SM and L2", "bytes a cycle")
    l2_bytes_per_cycle: float = _rate(3850.0, "L2 bandwidth", "bytes a cycle")
    l2_requests_per_cycle: float = _rate(67.0, "L2 requests", "a cycle")
    dram_efficiency: float = option(
        0.92, "Share of the DRAM peak that streams reach", group="Throughput", minimum=0.01, maximum=1
    )
    dram_bursts_per_cycle: float = _rate(16.0, "Scattered DRAM accesses", "a cycle")
    atomics_per_cycle: float = _rate(0.7, "Atomics on neighbouring addresses", "a cycle")
    blocks_per_cycle: float = _rate(0.85, "Blocks started", "a cycle")

    alu_latency: int = _latency(4, "Arithmetic")
    fp64_latency: int = _latency(8, "Double precision")
    special_latency: int = _latency(18, "Special function")
    tensor_latency: int = _latency(33, "Matrix instruction")
    branch_latency: int = _latency(12, "Branch")
    predicate_latency: int = _latency(13, "From a comparison to its branch")
    divergence_latency: int = _latency(24, "Splitting and joining a warp")
    barrier_latency: int = _latency(11, "Barrier")
    shared_latency: int = _latency(25, "Shared memory and shuffles")
    l1_latency: int = _latency(33, "L1 hit")
    l2_latency: int = _latency(290, "L2 hit")
    dram_latency: int = _latency(680, "DRAM")
    block_latency: int = _latency(250, "Starting and ending a block")
    launch_latency: int = _latency(4050, "Starting and ending a launch")

    @property
    def dram_bytes_per_cycle(self) -> float:
        """The peak, per SM cycle. The bus moves data twice in each memory clock."""
        return 2 * self.memory_clock_mhz * self.memory_bus_bits / 8 / self.clock_mhz

    def resident_blocks_per_sm(self, threads: int, shared_bytes: int, registers: int = 0) -> int:
        """How many blocks of this size one SM holds at a time."""
        return min(self.block_limits(threads, shared_bytes, registers).values())

    def block_limits(self, threads: int, shared_bytes: int, registers: int = 0) -> dict[str, int]:
        """The blocks that each of an SM's resources has room for."""
        warps = -(-threads // 32)
        limits = {"blocks": self.max_blocks_per_sm, "threads": self.max_threads_per_sm // (32 * warps)}
        if shared := shared_bytes + self.reserved_shared_bytes:
            limits["shared memory"] = self.shared_bytes_per_sm // (-(-shared // 128) * 128)
        if registers:
            # A warp's registers, in units of 256, come from the file of one scheduler.
            per_scheduler = self.registers_per_sm // self.schedulers_per_sm // (-(-registers // 8) * 256)
            limits["registers"] = per_scheduler * self.schedulers_per_sm // warps
        return limits
