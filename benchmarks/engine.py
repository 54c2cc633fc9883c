"""Time the engine on the kernels of `kernels/`, beside the figures of GPU Ocelot in `kernels/peers.json`.

A peer's time is known as a multiple of scalar C on its machine, so the speed-ups need gcc and are estimates.
"""

import argparse
import copy
import ctypes
import json
import runpy
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import tracestudio

KERNELS = Path(__file__).parent / "kernels"
C_FLAGS = ["-O2", "-fno-tree-vectorize", "-ffp-contract=off", "-shared", "-fPIC"]


def yardstick():
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["gcc", *C_FLAGS, KERNELS / "yardstick.c", "-o", f"{scratch}/c.so", "-lm"], check=True)
        return ctypes.CDLL(f"{scratch}/c.so")


def best_of(calls, function, inputs, clock):
    """The shortest call, its result, and the arguments as the last call left them."""
    times = []
    for _ in range(calls):
        arguments = [copy.copy(each) for each in inputs]
        start = clock()
        result = function(arguments)
        times.append(clock() - start)
    return min(times), result, arguments


def as_c(argument):
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item())


def measure(name, work, c_function, clock):
    c_seconds, _, expected = best_of(5, lambda arguments: c_function(*map(as_c, arguments)), work.args, clock)
    module, rates, ratios = tracestudio.load(KERNELS / f"{name}.ptx"), [], []
    for record in (False, True):

        def launch(arguments, record=record):
            return module.launch(name, work.grid, work.block, arguments, record=record).warp_instructions

        seconds, count, got = best_of(5, launch, work.args, clock)
        for ours, theirs in zip(got, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=work.tolerance * np.abs(theirs).max())
        rates.append(count / seconds / 1e6)
        ratios.append(seconds / c_seconds)
    return rates, ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="kernels to run; all by default")
    parser.add_argument("--scale", type=float, default=1, help="times the standard work")
    parser.add_argument("--cpu-time", action="store_true", help="on a busy machine, time the thread and not the wall")
    options = parser.parse_args()
    workloads = runpy.run_path(str(KERNELS / "workloads.py"))["WORKLOADS"]
    peers, c_library = json.loads((KERNELS / "peers.json").read_text())["kernels"], yardstick()
    clock, rows = time.thread_time if options.cpu_time else time.perf_counter, []

    def show(name, cells):
        print(f"| {name} | " + " | ".join("" if cell is None else f"{cell:.{cell < 100:d}f}" for cell in cells) + " |")

    print("| Kernel | M/s | M/s, recording | × JIT | × JIT, recording | × emulator, recording |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.names or workloads:
        rates, ratios = measure(name, workloads[name](options.scale), getattr(c_library, name), clock)
        jit, emulator = (peers[name][mode].get("ratio_to_c") for mode in ("llvm", "emulator"))
        rows.append([*rates, *(jit and jit / ratio for ratio in ratios), emulator / ratios[1]])
        show(name, rows[-1])
    show(
        "geometric mean",
        [geometric_mean([cell for cell in column if cell] or [1]) for column in zip(*rows, strict=True)],
    )


if __name__ == "__main__":
    main()
