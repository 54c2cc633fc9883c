"""A GPU's parameters. The defaults are an H100's; `resources/devices/` holds the presets."""

from __future__ import annotations

from dataclasses import dataclass

from tracestudio.options import option


def _count(default: int, label: str, group: str, unit: str = "", maximum: int = 1 << 40, minimum: int = 1) -> int:
    return option(default, label, group=group, unit=unit, minimum=minimum, maximum=maximum)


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
    l2_bytes: int = _count(52428800, "L2 cache", "Memory", "bytes")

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
            limits["registers"] = self.registers_per_sm // (-(-registers // 8) * 256) // warps
        return limits
