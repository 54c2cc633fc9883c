"""Groups of modifiers that several families share."""

from collections.abc import Sized

from tracestudio.engine.definition import require

SIGNED = ("s16", "s32", "s64")
UNSIGNED = ("u16", "u32", "u64")
INTEGERS = (*SIGNED, *UNSIGNED)
BITS = ("b16", "b32", "b64")
FLOATS = ("f32", "f64")
WORDS = (*BITS, *INTEGERS, *FLOATS)
BYTES = ("b8", "u8", "s8")
SCOPES = ("cta", "cluster", "gpu", "sys")
SHARED = ("shared", "shared::cta", "shared::cluster")
ROUNDINGS = ("rn", "rz", "rm", "rp")
F16S = ("f16", "f16x2")
BF16S = ("bf16", "bf16x2")
HALVES = (*F16S, *BF16S)


def elements(vector: str | None) -> int:
    """The length that .v2, .v4 or .v8 stands for."""
    return int(vector[1:]) if vector else 1


def check_length(values: Sized, vector: str | None) -> None:
    require(len(values) == elements(vector), f"it has {len(values)} values where {elements(vector)} are needed")
