"""Record, open and read very large traces, each in a process of its own, and show the time and the peak memory."""

import argparse
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tracestudio
from tracestudio.api.launching import Record
from tracestudio.io.trace_writer import TraceWriter

KERNELS = Path(__file__).parent / "kernels"
PRINTER = '#include <stdio.h>\n__global__ void say() { printf("block %d, thread %d\\n", blockIdx.x, threadIdx.x); }'


def long_launch(record, scale):
    work = runpy.run_path(str(KERNELS / "workloads.py"))["sgemm"](240 * scale)
    return tracestudio.load(KERNELS / "sgemm.ptx").launch("sgemm", work.grid, work.block, work.args, record=record)


def saxpy(record, blocks, launches):
    module, arrays = tracestudio.load(KERNELS / "saxpy.ptx"), np.zeros((2, 32 * blocks), np.float32)
    for _ in range(launches):
        module.launch("saxpy", blocks, 32, [32 * blocks, 2.0, *arrays], record=record)


def printing(record, scale):
    tracestudio.load("say.cu", text=PRINTER).launch("say", round(4000 * scale), 250, record=record)


CASES = {
    "a billion instructions": long_launch,
    "a million blocks": lambda record, scale: saxpy(record, round(1e6 * scale), 1),
    "20,000 launches": lambda record, scale: saxpy(record, 4, round(20_000 * scale)),
    "a million lines": printing,
}


def run_case(name, path, scale, clock):
    marks = [clock()]
    with TraceWriter(path) as writer:
        CASES[name](Record(into=writer), scale)
    marks.append(clock())
    trace = tracestudio.open(path)
    assert trace.launches[-1].summary is not None and trace.launches[-1].chunks[-1]
    marks.append(clock())
    count = sum(int(chunk.runs["length"].sum()) for launch in trace.launches for chunk in launch.chunks)
    assert count == sum(launch.warp_instructions for launch in trace.launches)
    lines = sum(len(launch.printed) for launch in trace.launches)
    marks.append(clock())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    seconds = "".join(f"{each:10.2f}" for each in np.diff(marks))
    print(f"{name:24}{count:15,}{lines:11,}{seconds}{path.stat().st_size / 1e6:10.1f}{peak:10}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--cpu", action="store_true", help="CPU time of all threads in place of wall time")
    parser.add_argument("--only", choices=CASES)
    options = parser.parse_args()
    if options.only:
        with tempfile.TemporaryDirectory() as scratch:
            clock = time.process_time if options.cpu else time.perf_counter
            run_case(options.only, Path(scratch, "k.tstrace"), options.scale, clock)
        return
    headings = "".join(f"{each:>10}" for each in ("record s", "open s", "read s", "file MB", "peak MB"))
    print(f"{'':24}{'instructions':>15}{'lines':>11}{headings}", flush=True)
    for name in CASES:
        subprocess.run([sys.executable, __file__, *sys.argv[1:], "--only", name], check=True)


if __name__ == "__main__":
    main()
