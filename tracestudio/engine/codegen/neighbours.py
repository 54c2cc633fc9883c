"""Loads at small distances from one scattered address, fetched in one pass over the lanes.

Unrolled loops and the fields of a struct make them. The pass checks them all at once and changes nothing, so if it
fails, each load goes its usual way.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tracestudio.engine.binding import BoundAddress
from tracestudio.engine.codegen import lanes
from tracestudio.engine.codegen.memory import Address
from tracestudio.engine.codegen.value import Value, constant, select
from tracestudio.engine.program import Step
from tracestudio.ptx.types import S64, U64
from tracestudio.trace.columns import LANES, AccessKind

if TYPE_CHECKING:
    from tracestudio.engine.codegen.patterned import PatternedMemory

_MOST_LOADS, _FARTHEST = 8, 64


class Fetched(NamedTuple):
    holds: Value
    data: str  # the address of the 32 lanes' values


def _plain_load(step: Step) -> BoundAddress | None:
    if step.instruction.opcode != "ld" or step.guard or not step.operation or step.operation.modifiers.get("order"):
        return None
    address = step.operation.sources["a"]
    assert isinstance(address, BoundAddress)
    return address if (address.base.kind, address.displacement.kind) == ("register", "constant") else None


def _size(step: Step) -> tuple[int, str | None]:
    assert step.operation
    return step.operation.modifiers["type"].bytes, step.operation.modifiers["vector"]


def distances(steps: Sequence[Step], size: int) -> dict[int, int]:
    """For the load that starts `steps`, and its neighbours among them: their indices and distances from it."""
    first, found = _plain_load(steps[0]), dict[int, int]()
    for index, step in enumerate(steps if first else ()):
        assert first
        if (other := _plain_load(step)) and other[:2] == first[:2] and _size(step) == _size(steps[0]):
            distance = (other.displacement.number - first.displacement.number + (1 << 63)) % (1 << 64) - (1 << 63)
            if abs(distance) <= _FARTHEST and distance % size == 0:
                found[index] = distance
        harmless = step.handler and (step.handler.traits.is_pure or _plain_load(step))
        if not harmless or first.base.number in step.writes or len(found) == _MOST_LOADS:
            break
    return found


def fetch(memory: PatternedMemory, address: Address, size: int, offsets: Sequence[int]) -> list[Fetched]:
    """Read `size` bytes at each of the `offsets` from every active lane's address."""
    warp, ir, low = memory.warp, memory.warp.ir, min(offsets)
    start, extent, host = memory.region(address, AccessKind.LOAD)
    shift, limit = address.displacement + low - start, extent - (max(offsets) - low + size)
    bases, data = warp.spilled(address.base), [ir.scratch(LANES * size) for _ in offsets]
    flaws = warp.variable(constant(U64, -1), varying=False)
    with warp.when((limit.view(S64) >= 0) & (start & size - 1 == 0), likely=True):
        flaws.set(constant(U64, 0))
        with warp.each_lane() as lane:
            place = lanes.read_element(bases, U64, lane) + shift
            inside = select(place <= limit, place, 0)
            flaws.set(flaws.get() | place ^ inside & -size)
            source = ir.value(f"inttoptr {host + inside} to ptr")
            for offset, to in zip(offsets, data, strict=True):
                ir.store(f"i{8 * size}", ir.load(f"i{8 * size}", source, offset - low), to, (lane.to(U64) * size).ref)
    holds = flaws.get() == 0
    return [Fetched(holds, each) for each in data]
