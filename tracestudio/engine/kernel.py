"""A kernel made ready to launch, with what it keeps between launches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine import layout, listing, lowering
from tracestudio.engine.image import Image
from tracestudio.engine.layout import Control
from tracestudio.engine.memory import align, host_address
from tracestudio.engine.routines import routines
from tracestudio.engine.tables import Tables
from tracestudio.engine.tiering import Tiering
from tracestudio.errors import LaunchError
from tracestudio.ptx.model import Function
from tracestudio.trace.columns import FULL_MASK, LANES
from tracestudio.trace.device import Device
from tracestudio.trace.findings import Dim3

MAX_LOCAL_BYTES = 1 << 20
MAX_PARAMETER_BYTES = 32764
_PLANS_KEPT = 8


@dataclass(eq=False)
class Plan:
    """All of a launch that does not depend on its grid or arguments."""

    machine: NDArray[np.uint8]  # the bytes of a `layout.MACHINE`, to copy
    tables: Tables
    sites: NDArray[np.uint8]  # likewise
    thread_indices: NDArray[np.uint32]  # by warp, axis and lane
    slot_bytes: int
    tiering: Tiering
    spare_slot: NDArray[np.uint8] | None = None


class Kernel:
    def __init__(self, image: Image, function: Function) -> None:
        self.image, self.function = image, function
        self.program = lowering.lower(image, function)
        if (size := self.program.links.parameter_bytes) > MAX_PARAMETER_BYTES:
            raise LaunchError(f"the kernel's parameters take {size:,} bytes; CUDA allows {MAX_PARAMETER_BYTES:,}")
        self.code = listing.describe(self.program)
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def plan(self, device: Device, block: Dim3, cluster: Dim3, shared_bytes: int) -> Plan:
        resident = device.max_threads_per_sm, device.max_blocks_per_sm, device.shared_bytes_per_sm
        key = (
            device.reconvergence,
            device.stack_bytes,
            device.sm_count,
            device.clock_mhz,
            resident,
            block,
            cluster,
            shared_bytes,
        )
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plans[key] = self.new_plan(device, block, cluster, shared_bytes)
            if len(self._plans) > _PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
        return plan

    def new_plan(self, device: Device, block: Dim3, cluster: Dim3, dynamic_bytes: int) -> Plan:
        """A plan that no other launch shares."""
        program, links, native = self.program, self.program.links, routines()
        tables = Tables(program, device.reconvergence)
        threads, blocks = math.prod(block), math.prod(cluster)
        warps = -(-threads // LANES)
        thread = np.arange(warps * LANES, dtype=np.uint32).reshape(warps, LANES)
        indices = np.stack([thread % block[0], thread // block[0] % block[1], thread // (block[0] * block[1])], axis=1)
        stack_bytes, recursive = links.stack_bytes()
        grows = recursive or any(step.instruction.opcode == "alloca" for step in program.steps)
        # An odd number of cache lines keeps the lanes' large stacks out of each other's sets in the host's cache.
        local_bytes = align(stack_bytes + device.stack_bytes, 64) | 64 if grows else align(stack_bytes, 16)
        if local_bytes > MAX_LOCAL_BYTES:
            raise LaunchError(
                f"the kernel needs {local_bytes:,} bytes of local memory a thread; the limit is {MAX_LOCAL_BYTES:,}"
            )
        shared_bytes = links.dynamic_shared_start + dynamic_bytes if dynamic_bytes else links.static_shared_bytes
        block_stride = align(layout.BLOCK.itemsize, 64) + align(shared_bytes, 64)
        warp_stride = align(layout.WARP.itemsize, 64) + align(links.registers.size + 8, 64) + LANES * local_bytes
        fields = {
            **{
                name: host_address(getattr(tables, name))
                for name in ("steps", "operands", "lists", "functions", "calls", "function_numbers", "call_staging")
            },
            "routines": native.access,
            "call_bytes": tables.call_bytes,
            "step_count": len(program.steps),
            "function_count": len(tables.function_numbers),
            "cleared": tables.cleared,
            "cleared_count": tables.cleared_count,
            "parameter_bytes": links.parameter_bytes,
            "shared_bytes": shared_bytes,
            "dynamic_shared_bytes": dynamic_bytes,
            "local_bytes": local_bytes,
            "frame_bytes": links.units[0].frame_bytes,
            "tids": host_address(indices),
            "last_warp_mask": FULL_MASK >> -threads % LANES,
            "warps_per_block": warps,
            "cluster_blocks": blocks,
            "block_stride": block_stride,
            "warp_stride": warp_stride,
            "max_resident": max(1, device.sm_count * device.resident_blocks_per_sm(threads, shared_bytes) // blocks),
            "uses_barriers": any(step.control == Control.BARRIER for step in program.steps),
            "uses_clusters": any(step.instruction.opcode == "mapa" for step in program.steps) or blocks > 1,
            "frontier": device.reconvergence == "frontier",
            "irregular": device.reconvergence != "ipdom",
            "sm_count": device.sm_count,
            "clock_mhz": device.clock_mhz,
            "stop_at": layout.NEVER,
            "block": block,
            "cluster": cluster,
        }
        machine = np.zeros(1, layout.MACHINE)
        for name, value in fields.items():
            machine[name] = value
        sites = np.zeros(len(program.steps) * layout.SITES_PER_INSTRUCTION, layout.SITE)
        sites["instruction"], sites["known_mask"] = np.arange(len(sites)) // layout.SITES_PER_INSTRUCTION, -1
        slot_bytes = align(layout.CLUSTER.itemsize, 64) + blocks * (block_stride + warps * warp_stride)
        return Plan(
            machine.view(np.uint8),
            tables,
            sites.view(np.uint8),
            indices,
            slot_bytes,
            Tiering(program, tables.steps, block, indices),
        )
