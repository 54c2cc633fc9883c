"""What a program pays for each runtime call, by its own clock, and how long a whole run of a small program takes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tracestudio.cuda.building import build

CASES = [
    ("cudaGetDevice", "query", 20_000, []),
    ("cudaMalloc and cudaFree", "allocation", 10_000, []),
    ("copy of 4 bytes", "small copy", 20_000, []),
    ("copy of 64 MiB", "large copy", 20, []),
    ("launch of one warp, not recorded", "launch", 20_000, ["--no-record"]),
    ("launch of one warp, recorded", "launch", 20_000, []),
    ("launch of one warp, recorded to a file", "launch", 20_000, ["-o", "trace.tstrace"]),
]


def run(executable: Path, kind: str, count: int, options: list[str]) -> tuple[float, float]:
    """Microseconds a call, and seconds for the whole command."""
    command = [sys.executable, "-m", "tracestudio", "run", executable, *options, "--", kind, str(count)]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        ended = subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return float(ended.stdout), time.perf_counter() - start


def main() -> None:
    executable = build([Path(__file__).with_suffix(".cu")], ["-O2"])
    print(f"{'a run with one launch':42}{min(run(executable, 'query', 1, [])[1] for _ in range(3)):10.2f} s")
    for label, kind, count, options in CASES:
        each, whole = run(executable, kind, count, options)
        print(f"{label:42}{each:10.1f} us each; {count:,} in a run of {whole:.1f} s")


if __name__ == "__main__":
    main()
