"""How many registers a kernel's threads need: from ptxas where it is installed and accepts the PTX, else estimated."""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tracestudio.plugins.models.tables import block_starts
from tracestudio.trace.code import Code
from tracestudio.trace.device import Device

_PTXAS_SECONDS = 60
_FEWEST = 16
_RESERVED = 4  # the stack pointer, and temporaries of the instructions that expand
_WORDS = {"pred": 0, "b64": 2, "u64": 2, "s64": 2, "f64": 2, "b128": 4}


def find_ptxas() -> str | None:
    """On the path, in a CUDA toolkit, or in NVIDIA's wheel."""
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [Path(toolkit, "bin") for toolkit in toolkits if toolkit]
    folders += [Path(entry, "nvidia", "cu13", "bin") for entry in sys.path if entry]
    return shutil.which("ptxas") or shutil.which("ptxas", path=os.pathsep.join(map(str, folders)))


@functools.lru_cache(maxsize=64)
def _ask_ptxas(ptxas: str, ptx: str, kernel: str, architecture: str) -> int | None:
    if re.search(rf"\.target\s+{architecture}a\b", ptx):
        architecture += "a"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx, encoding="utf-8")
        command = [ptxas, "--verbose", f"--gpu-name={architecture}", f"--entry={kernel}", "kernel.ptx"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_PTXAS_SECONDS, check=True)
        except OSError, subprocess.SubprocessError:
            return None
    used = re.search(rb"Used (\d+) registers", done.stdout + done.stderr)
    return int(used[1]) if used else None


@functools.lru_cache(maxsize=64)
def most_live_words(code: Code) -> int:
    """The most 32-bit words that are live at once. Parameters and constants need no register."""
    instructions, starts = code.instructions, block_starts(code).tolist()
    spans = dict(zip(starts, [*starts[1:], len(instructions)], strict=True))
    words = [_WORDS.get(kind, 1) for _, kind in code.registers]
    assignments = [0] * len(words)
    for each in instructions:
        for register in each.writes:
            assignments[register] += 1
    for each in instructions:
        constant = "param" in each.modifiers or (
            each.opcode in ("mov", "cvta") and not each.specials and not any(words[read] for read in each.reads)
        )
        for register in each.writes if constant else ():
            words[register] *= assignments[register] > 1

    live_in: dict[int, set[int]] = {start: set() for start in starts}
    most, changed = 0, True
    while changed:
        changed = False
        for start, end in reversed(spans.items()):
            live = set().union(*(live_in.get(successor, ()) for successor in instructions[end - 1].successors))
            held = sum(words[register] for register in live)
            for each in reversed(instructions[start:end]):
                ended = live.intersection(each.writes if each.guard < 0 else ())
                live -= ended
                begun = set(each.reads) - live
                live |= begun
                held += sum(words[register] for register in begun) - sum(words[register] for register in ended)
                most = max(most, held)
            changed |= live != live_in[start]
            live_in[start] = live
    return most


def registers_per_thread(code: Code, device: Device, threads: int) -> tuple[int, str]:
    """The count, and where it comes from: "ptxas" or "estimated"."""
    architecture, ptxas = f"sm_{device.compute_major}{device.compute_minor}", find_ptxas()
    if ptxas and code.ptx and (count := _ask_ptxas(ptxas, code.ptx, code.kernel, architecture)):
        return count, "ptxas"
    # A compiler that knew the block's size would spill rather than leave no room for one block.
    fitting = (
        count
        for count in range(device.max_registers_per_thread, 0, -1)
        if device.resident_blocks_per_sm(threads, 0, count)
    )
    return min(max(most_live_words(code) + _RESERVED, _FEWEST), next(fitting, 1)), "estimated"
