"""PTX's scalar types."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Type:
    """`kind` is b (bits), s, u, f (f32 and f64), p (predicate) or x: a narrow or packed format, held as its bits."""

    name: str
    kind: str
    bits: int

    def __repr__(self) -> str:
        return self.name

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @property
    def is_signed(self) -> bool:
        return self.kind == "s"

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def minimum(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def maximum(self) -> int:
        return (1 << self.bits - self.is_signed) - 1

    @property
    def unsigned(self) -> Type:
        return TYPES[f"u{self.bits}"]

    @property
    def signed(self) -> Type:
        return TYPES[f"s{self.bits}"]

    @property
    def wide(self) -> Type:
        return self.resized(2 * self.bits)

    def resized(self, bits: int) -> Type:
        return TYPES[f"{self.kind}{bits}"]


_NARROW_AND_PACKED = {
    **dict.fromkeys(("e4m3", "e5m2"), 8),
    **dict.fromkeys(("f16", "bf16", "e4m3x2", "e5m2x2"), 16),
    **dict.fromkeys(("f16x2", "bf16x2", "tf32", "u16x2", "s16x2"), 32),
}
TYPES = {
    type.name: type
    for type in (
        Type("pred", "p", 1),
        *(Type(f"{kind}{bits}", kind, bits) for kind in "bsu" for bits in (8, 16, 32, 64, 128)),
        *(Type(f"f{bits}", "f", bits) for bits in (32, 64)),
        *(Type(name, "x", bits) for name, bits in _NARROW_AND_PACKED.items()),
    )
}
PRED, F16, BF16, F32, F64 = (TYPES[name] for name in ("pred", "f16", "bf16", "f32", "f64"))
U8, U16, U32, U64, U128 = (TYPES[f"u{bits}"] for bits in (8, 16, 32, 64, 128))
S8, S16, S32, S64 = (TYPES[f"s{bits}"] for bits in (8, 16, 32, 64))
