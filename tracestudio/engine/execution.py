"""One launch in progress. Native code runs it a chunk at a time, and Python attends to it in between."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine import faults, hostcalls, layout
from tracestudio.engine.kernel import Kernel, Plan
from tracestudio.engine.layout import NEVER as NEVER
from tracestudio.engine.layout import Status
from tracestudio.engine.memory import align, host_address
from tracestudio.engine.recorder import Recorder
from tracestudio.engine.routines import routines
from tracestudio.engine.threads import WarpView
from tracestudio.errors import LaunchError
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.launch import Launch

_PARAMETER_PADDING = layout.MAX_ACCESS_BYTES  # a wide read may start at the last parameter


class Execution:
    """Fills in `launch` as it goes, and hands each chunk to `deliver`; None records nothing.

    To stop it part-way, set `machine["debugging"]`, and `machine["stop_at"]` or a step's `probe`, on a plan of its own.
    """

    def __init__(
        self,
        kernel: Kernel,
        launch: Launch,
        deliver: Callable[[Chunk], None] | None = None,
        keep_going: bool = False,
        plan: Plan | None = None,
    ) -> None:
        self.kernel, self.launch, self.deliver = kernel, launch, deliver
        self.plan = plan = plan or kernel.plan(launch.device, launch.block, launch.cluster, launch.shared_bytes)
        self.state, site_words = plan.machine.copy(), plan.sites.copy()
        self.machine = machine = np.frombuffer(self.state, layout.MACHINE)[0]
        self.sites = np.frombuffer(site_words, layout.SITE)
        self.parameters = np.frombuffer(bytearray(launch.parameters + bytes(_PARAMETER_PADDING)), np.uint8)
        self.slots: list[NDArray[np.uint8]] = []
        self.slot_addresses = np.zeros(machine["max_resident"], np.int64)
        self.recorder = Recorder.borrow(launch.extras) if deliver else None
        self._address, self._advance = host_address(self.state), routines().advance
        self._chunk_start, self._memory_version = 0, -1
        kernel.image.launch_count += 1
        fields = {
            "sites": host_address(site_words),
            "parameters": host_address(self.parameters),
            "slots": host_address(self.slot_addresses),
            "grid": launch.grid,
            "cluster_count": math.prod(launch.grid) // math.prod(launch.cluster),
            "keep_going": keep_going,
            "time_skew": kernel.image.elapsed,
            "launch_number": kernel.image.launch_count,
            **(self.recorder.fields if self.recorder else {}),
        }
        for name, value in fields.items():
            machine[name] = value
        self._add_slot()
        self._open_chunk()

    @property
    def position(self) -> int:
        """The warp instructions executed so far."""
        return self.machine["clock"].item()

    @property
    def fraction_done(self) -> float:
        return float((self.machine["next_cluster"] - self.machine["resident"]) / self.machine["cluster_count"])

    def advance(self) -> Status:
        """Run for about a chunk. DONE and FAULT end the launch, STOPPED is for debuggers, and all else means go on."""
        machine, memory = self.machine, self.kernel.image.memory
        if self._memory_version != memory.version:
            if self._memory_version >= 0:
                self.sites["size"] = 0
            self._memory_version, self._allocations = memory.version, memory.table()
            machine["allocations"], machine["allocation_count"] = (
                host_address(self._allocations),
                len(self._allocations),
            )
        self.plan.tiering.review(self)
        # Fused code stops only between basic blocks, and records no register values.
        machine["limit"] = 0 if machine["register_values"] else min(machine["chunk_end"], machine["stop_at"] - 256)
        status = Status(self._advance(self._address))
        if machine["fault_count"]:
            self.launch.faults += [
                faults.describe(self, fault) for fault in machine["faults"][: machine["fault_count"]]
            ]
            machine["fault_count"] = 0
        if status == Status.CHUNK_FULL:
            self._close_chunk()
            self.sites["last_mask"], self.sites["known_mask"] = 0, -1
            self._open_chunk()
        elif status == Status.NEED_SLOT:
            self._add_slot()
        elif status == Status.HOST_CALL:
            try:
                hostcalls.serve(WarpView(self, machine["warp"]), int(machine["host_call"]), int(machine["host_mask"]))
            except hostcalls.HostFault as fault:
                self.launch.faults.append(fault.finding)
                status = Status.FAULT
        elif status == Status.DEADLOCK:
            self.launch.faults.append(faults.describe_deadlock(self))
            return Status.FAULT
        elif status == Status.FAULT and machine["raised"][0]["size"]:
            self.launch.faults.append(faults.describe(self, machine["raised"][0]))
        if status == Status.FAULT:
            self.launch.faults[-1] = faults.at_users_line(self, self.launch.faults[-1])
        self.launch.complete = status == Status.DONE
        return status

    def close(self) -> None:
        """Deliver what is recorded, whether the launch is done or not."""
        self._close_chunk()
        self.kernel.image.elapsed = self.position + int(self.machine["time_skew"])
        self.plan.tiering.note_end(self)
        self.launch.warp_instructions = self.position
        self.launch.thread_instructions = int(self.machine["thread_instructions"])
        if self.recorder:
            self.recorder.give_back()
            self.recorder = None
        self.plan.spare_slot = self.slots[0]

    def bytes_at(self, address: int, size: int) -> NDArray[np.uint8]:
        """Part of a resident block's state, by host address."""
        for slot in self.slots:
            if 0 <= (offset := address - host_address(slot)) <= slot.size:
                return slot[offset : offset + size]
        raise ValueError(f"{address:#x} lies in no block's state")

    def record_at(self, address: int, dtype: np.dtype) -> Any:
        return np.frombuffer(self.bytes_at(address, dtype.itemsize), dtype)[0]

    def _add_slot(self) -> None:
        slot, self.plan.spare_slot = self.plan.spare_slot, None
        if slot is None or self.machine["local_bytes"] > self.machine["frame_bytes"]:  # stacks must not hold old data
            try:
                slot = np.zeros(self.plan.slot_bytes + 64, np.uint8)
            except MemoryError:
                raise LaunchError(
                    f"this computer has no room for the {self.plan.slot_bytes:,} bytes of a block"
                ) from None
        self.slot_addresses[len(self.slots)] = align(host_address(slot), 64)
        self.slots.append(slot)
        self.machine["slot_count"] = len(self.slots)

    def _open_chunk(self) -> None:
        self._chunk_start = self.position
        length = self.recorder.chunk_instructions if self.recorder else layout.CHUNK_INSTRUCTIONS
        self.machine["chunk_end"] = self._chunk_start + length

    def _close_chunk(self) -> None:
        if self.recorder and self.deliver and self.machine["run_count"]:
            self.deliver(self.recorder.cut(self.machine, self._chunk_start))
