"""Copy the whole state of an execution, and put it back in place."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine.execution import Execution
from tracestudio.engine.memory import Allocation
from tracestudio.trace.launch import Printed

_PAGE_BYTES = 1 << 18
_ZEROS = bytes(_PAGE_BYTES)
Pages = dict[Allocation, list[bytes]]  # equal pages of different checkpoints are one object


@dataclass(eq=False)
class Checkpoint:
    position: int
    acts: int  # how many of the timeline's acts it includes
    state: NDArray[np.uint8]
    slots: list[tuple[NDArray[np.uint8], NDArray[np.uint8]]]  # each one, and a copy of it
    slot_addresses: NDArray[np.int64]
    pages: Pages
    allocator: dict[str, Any]
    heap: tuple[dict[int, Allocation], int]
    printed: tuple[list[Printed], int]  # a list that only grows, and its length then


def _paged(allocation: Allocation, earlier: list[bytes]) -> list[bytes]:
    data, pages = allocation.bytes.data, []
    for number, start in enumerate(range(0, allocation.size, _PAGE_BYTES)):
        now = data[start : start + _PAGE_BYTES]
        before = earlier[number] if number < len(earlier) else _ZEROS
        pages.append(before if len(before) == len(now) and before.startswith(now) else bytes(now))
    return pages


def capture(execution: Execution, acts: int, earlier: Pages) -> Checkpoint:
    image, printed = execution.kernel.image, execution.launch.printed
    return Checkpoint(
        execution.position,
        acts,
        execution.state.copy(),
        [(slot, slot.copy()) for slot in execution.slots],
        execution.slot_addresses.copy(),
        {each: _paged(each, earlier.get(each, [])) for each in image.memory.allocations},
        {name: copy.copy(value) for name, value in vars(image.memory).items() if name != "_views"},
        (dict(image.heap), image.heap_bytes),
        (printed, len(printed)),
    )


def restore(execution: Execution, checkpoint: Checkpoint) -> None:
    image, launch = execution.kernel.image, execution.launch
    memory, version = image.memory, image.memory.version
    execution.state[:], execution.slot_addresses[:] = checkpoint.state, checkpoint.slot_addresses
    execution.slots[:] = [slot for slot, _ in checkpoint.slots]
    for slot, content in checkpoint.slots:
        slot[:] = content
    vars(memory).update({name: copy.copy(value) for name, value in checkpoint.allocator.items()})
    memory.version = version + 1  # the execution then looks its allocations up afresh
    for allocation, pages in checkpoint.pages.items():
        data = allocation.bytes.data
        for number, page in enumerate(pages):
            data[number * _PAGE_BYTES : number * _PAGE_BYTES + len(page)] = page
    image.heap, image.heap_bytes = dict(checkpoint.heap[0]), checkpoint.heap[1]
    launch.printed, launch.faults, launch.complete = checkpoint.printed[0][: checkpoint.printed[1]], [], False
    execution.plan.tiering.probes_changed()


def held_bytes(checkpoints: list[Checkpoint]) -> int:
    pages = {id(page): len(page) for each in checkpoints for pages in each.pages.values() for page in pages}
    return sum(pages.values()) + sum(content.size for each in checkpoints for _, content in each.slots)
