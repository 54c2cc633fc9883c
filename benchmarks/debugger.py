"""Time the debugger on the benchmark kernels: steps both ways, and the run to a far conditional breakpoint.

The breakpoint lies in the hottest stretch of code, and its condition holds only for the last thread to get there; in a
kernel of one block it never holds. Neither time includes filling the buffers.
Times are CPU times. The kernels are debugged as optimised PTX, or with -G from their source.
"""

import argparse
import functools
import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tracestudio.api.jobs import Job
from tracestudio.debugger.console import Console
from tracestudio.debugger.session import Session
from tracestudio.io.launch_file import Compiler, KernelLaunch, LaunchFile
from tracestudio.io.launch_values import Buffer, Scalar

KERNELS = Path(__file__).parent / "kernels"
sys.path.insert(0, str(KERNELS))
from workloads import WORKLOADS  # noqa: E402

STEPS = ["reverse-stepi", "reverse-step", "reverse-next", "reverse-next", "stepi", "step", "next"]


def launch_file(name, scale, debug, folder):
    workload, arguments = WORKLOADS[name](scale), []
    for index, argument in enumerate(workload.args):
        if isinstance(argument, np.ndarray):
            np.save(path := folder / f"{index}.npy", argument)
            arguments.append(Buffer(contents="file", path=path))
        else:
            arguments.append(Scalar(argument.item(), argument.dtype.name))
    launch = KernelLaunch(name, workload.grid, workload.block, 0, arguments)
    return LaunchFile(KERNELS / f"{name}.{'cu' if debug else 'ptx'}", [launch], compiler=Compiler(debug=debug))


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def far_breakpoint(job):
    """The command, and the position of the last event at its instruction."""
    run = Job(job).run().trace.launches[0]
    work = np.zeros(len(run.code.instructions))
    for runs in (chunk.runs for chunk in run.chunks):
        work += np.bincount(runs["first"] + runs["length"] - 1, runs["length"], len(work))
    pc = int(work.argmax())
    for chunk in reversed(run.chunks):
        if len(rows := np.flatnonzero(chunk.runs["first"] + chunk.runs["length"] - 1 == pc)):
            break
    last, position = chunk.runs[rows[-1]], chunk.start + int(chunk.runs["length"][: rows[-1] + 1].sum()) - 1
    block, thread = run.locate(int(last["warp"]), int(last["mask"]).bit_length() - 1)
    block = block if math.prod(run.grid) > 1 else (1, 0, 0)
    parts = [f"blockIdx.{a} == {b} && threadIdx.{a} == {t}" for a, b, t in zip("xy", block, thread, strict=False)]
    return f"break *{pc} if {' && '.join(parts)}", position


def measure(job):
    command, position = far_breakpoint(job)
    job.record = False
    filling = min(seconds(lambda: Job(job)) for _ in range(3))
    plain = min(seconds(Job(job).run) for _ in range(3))
    console = Console(Session(job, lambda text: None, job.compiler.debug), lambda text: None, sys.exit)
    console.execute(command)
    far = min(seconds(lambda: console.execute("run")) for _ in range(3)) - filling
    console.execute("delete")
    if not console.session.is_running:
        console.session.start((0, position))
    steps = [seconds(functools.partial(console.execute, line)) for line in STEPS]
    console.session.kill()
    return plain, far, max(steps[:4]), max(steps[4:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("-G", dest="debug", action="store_true")
    arguments = parser.parse_args()
    print("kernel        plain ms  to breakpoint ms  ratio  slowest step back ms  slowest step ms")
    for name in arguments.kernels:
        with tempfile.TemporaryDirectory() as folder:
            plain, far, back, forth = measure(launch_file(name, arguments.scale, arguments.debug, Path(folder)))
        print(f"{name:12}{plain * 1e3:10.0f}{far * 1e3:18.0f}{far / plain:7.1f}{back * 1e3:22.0f}{forth * 1e3:17.0f}")


if __name__ == "__main__":
    main()
