"""Faults and warnings about a kernel."""

from dataclasses import dataclass

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Finding:
    """`kind` is out-of-bounds, misaligned, race, barrier, uninitialized, assert, trap, stack-overflow, deadlock, ..."""

    kind: str
    message: str
    space: str | None = None
    file: str = ""
    line: int = 0  # of the user's source where there is line information, else of the PTX
    thread: Dim3 | None = None
    block: Dim3 | None = None
    instruction: int = -1
    severity: str = "error"  # or "warning" or "note"

    def __str__(self) -> str:
        who = f"thread {self.thread} of block {self.block}: " if self.thread else ""
        place = f"{self.file}:{self.line}: " if self.line else ""
        return f"{place}{self.kind}: {who}{self.message}"
