"""Targets for the debugger's tests."""

import re
from pathlib import Path

from tracestudio.debugger.console import Console
from tracestudio.debugger.session import Session
from tracestudio.io.launch_file import KernelLaunch, LaunchFile
from tracestudio.io.launch_values import parse_value

KERNELS = Path(__file__).parent / "debugger" / "kernels"
TARGETS = {
    "tour": ("tour.cu", 2, 64, "float32[100]", "100"),
    "smooth": ("bugs.cu", 4, 64, "float32[200]=range", "float32[200]", "200"),
    "reverse": ("bugs.cu", 1, 64, "int32[64]=range"),
    "handshake": ("bugs.cu", 1, 64, "int32[2]", "1"),
    "handshake-forgotten": ("bugs.cu", 1, 64, "int32[2]", "0"),
    "exchange": ("bugs.cu", 1, 32, "int32[32]"),
}


def target(name):
    source, blocks, threads, *arguments = TARGETS[name]
    launch = KernelLaunch(name.partition("-")[0], (blocks, 1, 1), (threads, 1, 1), 0, list(map(parse_value, arguments)))
    return LaunchFile(KERNELS / source, [launch])


class Prompt:
    """Call it with command lines; it returns what the last one printed."""

    def __init__(self, launch_file, **options):
        self.printed = []
        self.session = Session(launch_file, self.printed.append, **options)
        self.console = Console(self.session, self.printed.append)

    def __call__(self, *lines):
        for line in lines:
            self.printed.clear()
            self.console.execute(line)
        return "".join(self.printed).replace(f"{KERNELS}/", "")

    def value(self, expression):
        return self(f"print {expression}").strip().partition(" = ")[2]

    def transcript(self, lines):
        return "".join(f"(tracestudio) {line}".rstrip() + f"\n{self(line)}" for line in lines)


def portable(transcript):
    """Without what another version of the compiler may change: addresses, instructions and their counts."""
    return re.sub(r"0x[0-9a-f]+|\+\d+>(:\t.*)?|\d+ warp instructions|(?<=\d): [a-z.\d]+ [%\[].*", "…", transcript)
