"""A kernel as the timing model executes it: straight code in the order that ptxas would give it."""

import functools
import heapq
from collections import defaultdict

import numpy as np

from tracestudio.plugins.models import costs, profile
from tracestudio.plugins.models.classes import classify, is_block_barrier
from tracestudio.trace.code import Code, StaticInstruction
from tracestudio.trace.device import Device

READS = 3  # that a step holds; further ones, and further writes, are listed in `Program.lists`
COPY_GROUPS = 4
_WINDOW = 20
_EXCHANGES = ("shfl", "vote", "match", "redux", "activemask", "elect")
# Beyond the kernel's registers, a warp has these, which also hold the time at which something is ready.
NEVER_WRITTEN, NEVER_READ, COPIES, UNITS = 0, 1, 2, 3 + COPY_GROUPS
FIRST_REGISTER = UNITS + profile.SM_RESOURCES

INSTRUCTION = np.dtype(
    [(name, "i4") for name in ("slots", "latency", "busy", "reason")]
    + [(name, "u4") for name in ("unit", "write", "read0", "read1", "read2", "guard")]
    + [(name, "i4") for name in ("list_start", "listed_reads", "listed_writes", "commits", "unusual")]
    + [(name, "i4") for name in ("taken_cycles", "guard_cycles", "waits_at_barrier", "is_memory")]
    # The length of the straight code from here, and where the orders of two stretches from here stand among all.
    + [(name, "i4") for name in ("straight", "order_start", "order_length", "other_start", "other_length")]
)


def _registers(each: StaticInstruction) -> tuple[list[int], list[int]]:
    """What it reads and writes. Asynchronous copies pass their time on through a queue of groups."""
    reads, writes = ([FIRST_REGISTER + register for register in group] for group in (each.reads, each.writes))
    if each.opcode == "cp" and "wait_all" in each.modifiers:
        reads.append(COPIES)
    elif each.opcode == "cp" and "wait_group" in each.modifiers:
        pending = each.text.split()[-1]
        reads.append(COPIES + min(1 + int(pending) if pending.isdigit() else 1, COPY_GROUPS))
    elif each.opcode == "cp" and "commit_group" not in each.modifiers:
        writes.append(COPIES)
    return list(dict.fromkeys(reads)), writes


def _straight_lengths(code: Code) -> list[int]:
    lengths, block = [0], -1
    for each in reversed(code.instructions):
        stops = classify(each) in ("Control", "Synchronisation") and each.opcode not in _EXCHANGES
        lengths.append(1 if stops or each.block != block else lengths[-1] + 1)
        block = each.block
    return lengths[:0:-1]


class Program:
    def __init__(self, code: Code, device: Device) -> None:
        self.code, self.device, self.costs = code, device, costs.costs(code, device)
        self.register_count = FIRST_REGISTER + len(code.registers)
        self.uses = [_registers(each) for each in code.instructions]
        self._orders: dict[tuple[int, int], list[int]] = {}
        demands = np.zeros((len(code.instructions) + 1, profile.SM_RESOURCES))
        per_instruction, lists, rows = costs.cycles_per_instruction(device), list[int](), []
        for index, (each, cost, (reads, writes)) in enumerate(
            zip(code.instructions, self.costs, self.uses, strict=True)
        ):
            cycles = {unit: count * per_instruction[unit] for unit, count in cost.work.items()}
            unit = max(cycles, key=cycles.__getitem__, default=profile.ISSUE)
            name, predicated = classify(each), costs.is_predicated(code, index)
            is_memory, jumps = name.endswith("memory") and cost.slots > 0, name == "Control" and not predicated
            row = {
                "slots": max(cost.slots, cost.latency * cost.blocking),
                "latency": cost.latency,
                "busy": round(cycles.get(unit, 0) * device.schedulers_per_sm) * (unit < profile.SCHEDULER_RESOURCES),
                "reason": profile.ON_SHARED if unit == profile.L1 else profile.ON_ARITHMETIC,
                "unit": UNITS + (profile.L1 if is_memory else unit),
                "write": writes[0] if writes else NEVER_READ,
                **{f"read{place}": read for place, read in enumerate(reads[:READS])},
                "list_start": len(lists),
                "listed_reads": len(reads[READS:]),
                "listed_writes": len(writes[1:]),
                "commits": each.opcode == "cp" and "commit_group" in each.modifiers,
                "taken_cycles": device.branch_latency * jumps,
                "guard_cycles": max(device.predicate_latency - device.alu_latency, 0) * jumps,
                "guard": FIRST_REGISTER + each.guard if each.guard >= 0 else NEVER_WRITTEN,
                "waits_at_barrier": is_block_barrier(each) and "arrive" not in each.modifiers,
                "is_memory": is_memory,
            }
            row["unusual"] = row["listed_reads"] or row["listed_writes"] or row["commits"]
            rows.append(tuple(row.get(field, 0) for field in INSTRUCTION.names or ()))
            lists += reads[READS:] + writes[1:]
            demands[index + 1, profile.ISSUE] = cost.slots / device.schedulers_per_sm
            demands[index + 1, list(cycles)] = list(cycles.values())
        self.instructions, self.lists = np.array(rows, INSTRUCTION), np.array(lists, np.int32)
        self.instructions["straight"] = _straight_lengths(code)
        self.demands_before = demands.cumsum(axis=0)

    def order(self, first: int, length: int) -> list[int]:
        if (first, length) not in self._orders:
            self._orders[first, length] = self._schedule(first, first + length)
        return self._orders[first, length]

    def _followers(self, first: int, end: int) -> dict[int, dict[int, int]]:
        """For each instruction, those that must come after it, and by how many cycles."""
        followers: dict[int, dict[int, int]] = {index: {} for index in range(first, end)}
        writer: dict[int | str, int] = {}
        readers: dict[int | str, list[int]] = defaultdict(list)
        for index in range(first, end):
            each = self.code.instructions[index]
            reads: list[int | str] = [*self.uses[index][0]]
            writes: list[int | str] = [*self.uses[index][1]]
            if self.instructions["is_memory"][index] and not {"nc", "const"}.intersection(each.modifiers):
                is_load = each.opcode.startswith("ld") and "volatile" not in each.modifiers
                (reads if is_load else writes).append(classify(each))  # accesses to one space may overlap
            if each.opcode in ("membar", "fence", "cp"):
                writes += ["On-chip memory", "Off-chip memory"]
            for register in writes:
                for earlier in [*readers.pop(register, ()), *([writer[register]] if register in writer else ())]:
                    followers[earlier].setdefault(index, 0)
            for register in reads:
                if (earlier := writer.get(register, -1)) >= 0:
                    delay = 0 if isinstance(register, str) else self._expected_latency(earlier)
                    followers[earlier][index] = max(delay, followers[earlier].get(index, 0))
                readers[register].append(index)
            writer.update(dict.fromkeys(writes, index))
        return followers

    def _expected_latency(self, index: int) -> int:
        if not self.instructions["is_memory"][index]:
            return self.costs[index].latency
        on_chip = classify(self.code.instructions[index]) == "On-chip memory"
        return self.device.shared_latency if on_chip else self.device.l2_latency

    def _schedule(self, first: int, end: int) -> list[int]:
        """List scheduling: of the instructions whose operands are ready, the one with the longest way to go is next."""
        followers, last = self._followers(first, end), end - 1
        to_go, awaited = dict[int, int](), dict.fromkeys(followers, 0)
        for index in reversed(followers):
            to_go[index] = max(
                (delay + to_go[each] for each, delay in followers[index].items()),
                default=self._expected_latency(index) * bool(self.uses[index][1]),
            )
            if index == last and self.code.instructions[last].opcode == "bra":
                to_go[last] = self.device.predicate_latency + self.device.branch_latency
            for each in followers[index]:
                awaited[each] += 1
        ready_at = dict.fromkeys(followers, 0)
        ready: list[tuple[int, int]] = []
        order, now = [], 0
        # To save registers, ptxas moves an instruction up only so far, unless it leads to a branch or a slow load.
        ends_in_branch = self.code.instructions[last].opcode == "bra"
        steering = {last} if ends_in_branch else set()
        for index in reversed(followers):
            if any(delay and each in steering for each, delay in followers[index].items()):
                steering.add(index)
        real = [index for index in followers if self.costs[index].slots and index not in steering]
        for earlier, later in zip(real, real[_WINDOW:], strict=False):
            if to_go[later] < self.device.l2_latency and later not in followers[earlier]:
                followers[earlier][later] = 0
                awaited[later] += 1
        waiting = [(0, index) for index in followers if not awaited[index]]
        while waiting or ready:
            now = now if ready else max(now, waiting[0][0])
            while waiting and waiting[0][0] <= now:
                index = heapq.heappop(waiting)[1]
                heapq.heappush(ready, (-to_go[index], index))
            index = heapq.heappop(ready)[1]
            order.append(index)
            for each, delay in followers[index].items():
                ready_at[each], awaited[each] = max(ready_at[each], now + delay), awaited[each] - 1
                if not awaited[each]:
                    heapq.heappush(waiting, (ready_at[each], each))
            now += self.costs[index].slots
        if classify(self.code.instructions[last]) in ("Control", "Synchronisation"):
            order.remove(last)
            order.append(last)
        return order


@functools.lru_cache(maxsize=32)
def program_for(code: Code, device: Device) -> Program:
    return Program(code, device)
