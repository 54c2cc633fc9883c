"""Time the generators on the kernels of `kernels/`, launch included, in million warp instructions a second."""

import argparse
import copy
import runpy
import time
import tracemalloc
from pathlib import Path
from statistics import geometric_mean

import tracestudio
from tracestudio.plugins import registry

KERNELS = Path(__file__).parent / "kernels"
WORKLOADS = runpy.run_path(str(KERNELS / "workloads.py"))["WORKLOADS"]


def launch(module, name, work, generators, clock):
    arguments = [copy.copy(each) for each in work.args]
    start = clock()
    run = module.launch(name, work.grid, work.block, arguments, record=False, generators=generators)
    seconds = clock() - start
    if errors := [result.error for result in run.results.values() if result.error]:
        raise SystemExit(errors[0])
    return run.warp_instructions / seconds / 1e6


def peak_megabytes(module, name, scale, generators):
    work = WORKLOADS[name](scale)
    tracemalloc.start()
    module.launch(name, work.grid, work.block, work.args, record=False, generators=generators)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["default", "cache", "timing"], help="generators, one a column")
    parser.add_argument("--cpu", action="store_true", help="count the CPU time of all threads, not the wall time")
    options = parser.parse_args()
    default = [name for name, kind in registry.generators().items() if kind.on_by_default]
    sets = {name: default if name == "default" else [name] for name in options.sets}
    clock, rates = time.process_time if options.cpu else time.perf_counter, []
    modules = {name: tracestudio.load(KERNELS / f"{name}.ptx") for name in WORKLOADS}
    print(f"{'kernel':16}", *(f"{name:>9}" for name in sets))
    for name, module in modules.items():
        work = WORKLOADS[name](1.0)
        rates.append([max(launch(module, name, work, each, clock) for _ in range(3)) for each in sets.values()])
        print(f"{name:16}", *(f"{rate:9.0f}" for rate in rates[-1]), flush=True)
    print(f"{'geometric mean':16}", *(f"{geometric_mean(column):9.0f}" for column in zip(*rates, strict=True)))
    print("\nPeak megabytes of arrays, as one block and as many blocks grow")
    for name in "bitonic", "mandelbrot":
        for scale in 1, 10:
            peaks = (peak_megabytes(modules[name], name, scale, each) for each in sets.values())
            print(f"{f'{name} x{scale}':16}", *(f"{peak:9.0f}" for peak in peaks), flush=True)


if __name__ == "__main__":
    main()
