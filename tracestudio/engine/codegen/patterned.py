"""Fused code's memory accesses. An address with a known pattern takes one scalar check and a few vector moves."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from tracestudio.engine import layout
from tracestudio.engine.codegen import lanes, neighbours
from tracestudio.engine.codegen.affine import FLAT, Pattern, Shape
from tracestudio.engine.codegen.memory import Address, Memory, interleave, read_interleaved
from tracestudio.engine.codegen.value import Value, constant, scalar_type, select, vector_of
from tracestudio.engine.codegen.warp import offset_of
from tracestudio.ptx.types import S64, U64, Type
from tracestudio.trace.columns import ACCESS, FULL_MASK, LANES, AccessKind, Space

if TYPE_CHECKING:
    from tracestudio.engine.codegen.fused import FusedEmitter

_INLINE_SPACES = (Space.GLOBAL, Space.SHARED, Space.CONST, Space.GENERIC)
_MOST_PIECES = 8  # separate vector moves for one access
_LARGEST_GAP = 4  # elements that one move may span without needing them
_LARGEST_SPREAD = 1 << 30


def _pieces(elements: set[int]) -> list[range]:
    """Cover element numbers with few ranges."""
    ordered = sorted(elements)
    starts = [ordered[0], *(b for a, b in pairwise(ordered) if b - a > _LARGEST_GAP)]
    ends = [*(a for a, b in pairwise(ordered) if b - a > _LARGEST_GAP), ordered[-1]]
    return [range(start, end + 1) for start, end in zip(starts, ends, strict=True)]


def _rows(pattern: Pattern, size: int) -> list[list[int]]:
    """Split the lanes where their addresses stop being consecutive."""
    return [list(row) for _, row in groupby(range(LANES), key=lambda lane: pattern[lane] - lane * size)]


class PatternedMemory(Memory):
    warp: FusedEmitter

    def __init__(self, warp: FusedEmitter) -> None:
        super().__init__(warp)
        self._fetched: dict[int, neighbours.Fetched] = {}  # by pc

    def _site_field(self, kind: AccessKind, name: str) -> Value:
        return Value(U64, self.warp.ir.load("i64", self.site(kind), offset_of(layout.SITE, name)), Shape())

    def region(self, address: Address, kind: AccessKind) -> tuple[Value, Value, Value]:
        """The first address, the size and the host address of the memory that this instruction reached last."""
        if address.space == Space.SHARED:
            return constant(U64, 0), *self.warp.shared_memory
        return self._site_field(kind, "address"), self._site_field(kind, "size"), self._site_field(kind, "host")

    def lane_offsets(self, address: Address) -> tuple[Value, str, int]:
        if address.base.shape is None:
            return address.displacement, self.warp.spilled(address.base), 0
        lowest, pattern = self._from_lowest(address)
        return lowest, self.warp.ir.table("i64", pattern), layout.KNOWN_PATTERN

    def _from_lowest(self, address: Address) -> tuple[Value, Pattern]:
        """The lowest of all 32 lanes' addresses, and each lane's distance from it."""
        base = address.base
        assert base.shape
        low = min(base.shape.pattern)
        scalar = Value(base.type.unsigned, base.ref, base.shape._replace(pattern=FLAT))
        lowest = (scalar + address.displacement.to(scalar.type) + low).to(U64)
        return lowest, tuple((offset - low + (1 << 63)) % (1 << 64) - (1 << 63) for offset in base.shape.pattern)

    def _pattern(self, address: Address, size: int) -> Pattern | None:
        """The lanes' distances from the lowest address, if the access can be checked inline."""
        shape = address.base.shape
        if shape is None or address.space not in _INLINE_SPACES or self.warp.handler_traits.accesses > 1:
            return None
        pattern = tuple(offset - min(shape.pattern) for offset in shape.pattern)
        return None if max(pattern) > _LARGEST_SPREAD or any(offset % size for offset in pattern) else pattern

    def _either(
        self,
        address: Address,
        size: int,
        kind: AccessKind,
        inline: Callable[[str], list[str]],
        general: Callable[[], list[str]],
        type: str = "",
        needs_all_lanes: bool = False,
    ) -> list[str]:
        """Emit `inline(host pointer)` for when every lane lies in the site's allocation, else `general()`."""
        warp, ir = self.warp, self.warp.ir
        lowest, pattern = self._from_lowest(address)
        start, extent, host = self.region(address, kind)
        offset = lowest - start
        fits = (offset | extent - (max(pattern) + size) - offset).view(S64) >= 0
        if lowest.shape and 1 << lowest.shape.zeros < size:
            fits &= (lowest & size - 1) == 0
        records = warp.recording and address.recorded
        if records:
            fits &= self._site_field(kind, "known_mask") == warp.mask.to(U64)
        if needs_all_lanes:
            fits &= warp.mask == FULL_MASK

        def recorded() -> list[str]:
            if records:
                lead = lowest + warp.at_first_lane(pattern, U64)
                self._record(address, size, kind, lead, self._site_field(kind, "last_pattern"))
            return inline(ir.value(f"inttoptr {host + offset} to ptr"))

        return self._choose(fits, recorded, general, type)

    def _choose(
        self, condition: Value, inline: Callable[[], list[str]], general: Callable[[], list[str]], type: str
    ) -> list[str]:
        ir = self.warp.ir
        fast, slow, after = ir.name("inline"), ir.name("general"), ir.name("accessed")
        ir.branch(condition.ref, fast, slow, likely=True)
        ir.start(fast)
        fast_refs, fast = inline(), ir.block
        ir.do(f"br label %{after}")
        ir.start(slow)
        slow_refs, slow = general(), ir.block
        ir.do(f"br label %{after}")
        ir.start(after)
        return [
            ir.value(f"phi {type} [{a}, %{fast}], [{b}, %{slow}]") for a, b in zip(fast_refs, slow_refs, strict=True)
        ]

    def _record(self, address: Address, size: int, kind: AccessKind, base: Value, pattern: Value) -> None:
        warp = self.warp
        space = Space.GLOBAL if address.space == Space.GENERIC else address.space
        fields = {"base": base, "instruction": warp.pc, "run": warp.get("machine", "run_count"), "mask": warp.mask}
        warp.append("accesses", "access_count", ACCESS, **fields, pattern=pattern, size=size, space=space, kind=kind)

    def _with_neighbours(self, address: Address, size: int) -> neighbours.Fetched | None:
        """A scattered load's values, if they are fetched with those of others. A recording needs each by itself."""
        warp, pc = self.warp, self.warp.position
        is_scattered = address.base.shape is None and address.space in _INLINE_SPACES
        if is_scattered and pc not in self._fetched and not warp.recording:
            rest = warp.program.steps[pc : warp.program.blocks[warp.program.steps[pc].block].end]
            if len(found := neighbours.distances(rest, size)) > 1:
                fetched = neighbours.fetch(self, address, size, list(found.values()))
                self._fetched |= {pc + index: each for index, each in zip(found, fetched, strict=True)}
        return self._fetched.pop(pc, None)

    def load(self, address: Address, type: Type, count: int = 1) -> list[Value]:
        warp, ir, size = self.warp, self.warp.ir, type.bytes * count
        if address.kernel_parameter:
            return super().load(address, type, count)
        pattern = self._pattern(address, size)

        def call() -> str:
            return self.call("load", address, size, AccessKind.LOAD)

        if fetched := self._with_neighbours(address, size):
            (data,) = self._choose(fetched.holds, lambda: [fetched.data], lambda: [call()], "ptr")
            return read_interleaved(warp, data, type, count)
        if pattern == FLAT and address.space != Space.GENERIC:  # a generic address may be local, and so a lane's own

            def first_lanes() -> list[str]:
                return [ir.at(call(), (lanes.lowest_lane(warp.mask).to(U64) * size).ref)]

            (data,) = self._either(address, size, AccessKind.LOAD, lambda host: [host], first_lanes, "ptr")
            return [Value(type, ir.load(scalar_type(type), data, i * type.bytes), Shape()) for i in range(count)]
        if pattern and len(_rows(pattern, size)) == 1:
            (data,) = self._either(address, size, AccessKind.LOAD, lambda host: [host], lambda: [call()], "ptr")
            return read_interleaved(warp, data, type, count)
        wanted = [[offset // type.bytes + element for offset in pattern or ()] for element in range(count)]
        pieces = _pieces({element for each in wanted for element in each}) if pattern else []
        if not 0 < len(pieces) <= _MOST_PIECES:
            return read_interleaved(warp, call(), type, count)
        refs = self._either(
            address,
            size,
            AccessKind.LOAD,
            lambda host: [self._gather(host, type, pieces, each) for each in wanted],
            lambda: [value.ref for value in read_interleaved(warp, call(), type, count)],
            vector_of(scalar_type(type)),
        )
        return [Value(type, ref) for ref in refs]

    def _gather(self, host: str, type: Type, pieces: list[range], elements: list[int]) -> str:
        ir, scalar, result = self.warp.ir, scalar_type(type), "poison"
        for piece in pieces:
            loaded_type = vector_of(scalar, len(piece))
            loaded = ir.load(loaded_type, host, piece.start * type.bytes)
            order = lanes.indices(element - piece.start if element in piece else None for element in elements)
            spread = ir.value(f"shufflevector {loaded_type} {loaded}, {loaded_type} poison, {order}")
            order = lanes.indices(lane + LANES * (element in piece) for lane, element in enumerate(elements))
            result = ir.value(f"shufflevector {vector_of(scalar)} {result}, {vector_of(scalar)} {spread}, {order}")
        return result

    def store(self, address: Address, values: Sequence[Value]) -> None:
        warp, ir, type = self.warp, self.warp.ir, values[0].type
        size, values = type.bytes * len(values), [value.settled() for value in values]
        pattern = self._pattern(address, size)
        rows = _rows(pattern, size) if pattern else []
        is_scalar = pattern == FLAT and all(value.is_uniform for value in values)
        blends = len(rows) == len(values) == 1

        def inline(host: str) -> list[str]:
            if is_scalar:
                for index, value in enumerate(values):
                    ir.store(value.llvm_type, value.ref, host, index * type.bytes)
            elif blends:
                merged = select(warp.active, values[0], Value(type, ir.reload(vector_of(scalar_type(type)), host)))
                ir.store(merged.llvm_type, merged.ref, host)
            else:
                whole_type, whole = interleave(warp, values)
                for row in rows:
                    elements = range(row[0] * len(values), (row[-1] + 1) * len(values))
                    part = ir.value(
                        f"shufflevector {whole_type} {whole}, {whole_type} poison, {lanes.indices(elements)}"
                    )
                    ir.store(vector_of(scalar_type(type), len(elements)), part, host, (pattern or FLAT)[row[0]])
            return []

        def general() -> list[str]:
            Memory.store(self, address, values)
            return []

        if is_scalar or 0 < len(rows) <= _MOST_PIECES:
            self._either(address, size, AccessKind.STORE, inline, general, needs_all_lanes=not (is_scalar or blends))
        else:
            general()
