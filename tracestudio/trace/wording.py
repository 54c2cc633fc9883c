"""Counts and sizes as they stand in messages."""

from __future__ import annotations


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def size_text(size: float) -> str:
    if size < 1000:
        return counted(round(size), "byte")
    unit = next(((name, scale) for name, scale in (("kB", 1e3), ("MB", 1e6)) if size < 999.95 * scale), ("GB", 1e9))
    return f"{size / unit[1]:,.1f} {unit[0]}"
