"""Moves, loads, stores and address conversions."""

from __future__ import annotations

from tracestudio.engine.codegen.memory import Address, Memory
from tracestudio.engine.codegen.value import Value, pack, split
from tracestudio.engine.definition import instruction
from tracestudio.engine.isa.groups import BYTES, SCOPES, SHARED, WORDS
from tracestudio.ptx.types import Type
from tracestudio.trace.columns import LOCAL_WINDOW, SHARED_WINDOW

_PACKED = ("b16", "b32", "b64", "b128")
_WINDOWS = {"shared": SHARED_WINDOW, "local": LOCAL_WINDOW}
_SPACES = ("global", "local", "const", "param", "param::entry", "param::func", *SHARED)
_EVICTION = ("evict_normal", "evict_unchanged", "evict_first", "evict_last", "no_allocate")
# Threads run one at a time against one memory, so every ordering holds and no cache hint changes a result.
_QUALIFIERS = "{.order}{.mmio}{.scope}{.space}{.cache}{.nc}{.l1}{.l2}{.L2::cache_hint}{.prefetch}{.vector}.{type}"
_CHOICES = {
    "order": ("weak", "volatile", "relaxed", "acquire", "release"),
    "scope": SCOPES,
    "space": _SPACES,
    "cache": ("ca", "cg", "cs", "lu", "cv", "wb", "wt"),
    "l1": tuple(f"L1::{priority}" for priority in _EVICTION),
    "l2": tuple(f"L2::{priority}" for priority in _EVICTION),
    "prefetch": ("L2::64B", "L2::128B", "L2::256B"),
    "vector": ("v2", "v4", "v8"),
    "type": (*BYTES, *WORDS, "b128"),
}


def elements(vector: str | None) -> int:
    return int(vector[1:]) if vector else 1


@instruction("mov.{type} d, a", type=("pred", *WORDS, "b128"))
def mov(a: Value) -> Value:
    return a


@instruction("mov.{type} d, *a:any", type=_PACKED)
def mov_pack(a: list[Value], type: Type) -> Value:
    part = type.resized(type.bits // len(a))
    return pack([each.view(each.type.unsigned).to(part) for each in a], type)


@instruction("mov.{type} *d:any, a", type=_PACKED)
def mov_unpack(a: Value, lengths: dict[str, int]) -> list[Value]:
    return split(a, a.type.resized(a.type.bits // lengths["d"]))


@instruction(f"ld{_QUALIFIERS} *d, [a], _policy:b64?", **_CHOICES)
@instruction("ldu{.space}{.vector}.{type} *d, [a]", **_CHOICES)
def ld(memory: Memory, a: Address, type: Type, vector: str | None) -> list[Value]:
    return memory.load(a, type, elements(vector))


@instruction(f"st{_QUALIFIERS} [a], *b, _policy:b64?", **_CHOICES)
def st(memory: Memory, a: Address, b: list[Value], vector: str | None) -> None:
    if len(b) != elements(vector):
        raise ValueError(f"it has {len(b)} values where {elements(vector)} are needed")
    memory.store(a, b)


@instruction("cvta{.to}.{space}.{type} d, a", space=_SPACES, type=("u32", "u64"))
def cvta(a: Value, to: bool, space: str) -> Value:
    window = _WINDOWS.get(space.partition("::")[0], 0)
    return a - window if to else a + window
