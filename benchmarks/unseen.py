"""Time the engine on `unseen.cu`, and the latencies of small launches and large modules."""

import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from engine import best_of

import tracestudio

random = np.random.default_rng(0)


def reals(count, dtype=np.float32):
    return random.random(count, dtype)


def whole(count):
    return random.integers(0, 1 << 20, count, np.int32)


WORKLOADS = {
    "transpose": lambda: ((48, 48), (32, 8), [reals(1536**2), reals(1536**2), 1536]),
    "warp_scan": lambda: (8192, 256, [whole(1 << 21), whole(1 << 21)]),
    "hash": lambda: (1024, 256, [whole(1 << 18), 128]),
    "naive_matmul": lambda: ((20, 20), (16, 16), [reals(320**2), reals(320**2), reals(320**2), 320]),
    "convolve": lambda: (64, 256, [reals(1 << 20), reals(25), reals(1 << 20), 1 << 20, 25]),
    "scale4": lambda: (4096, 256, [reals(1 << 22), reals(1 << 22)]),
    "binary_search": lambda: (2048, 256, [np.sort(whole(1 << 16)), 1 << 16, whole(1 << 19)]),
    "collatz": lambda: (256, 256, [whole(1 << 16)]),
    "softmax": lambda: (256, 256, [reals(1 << 21), reals(1 << 21), 1024]),
    "grid_3d": lambda: (8192, 256, [reals(128**3, np.float64), reals(128**3, np.float64), 128]),
}


def throughput(module, clock):
    print("| Kernel | M/s | M/s, recording |\n|---|--:|--:|")
    rows = []
    for name, make in WORKLOADS.items():
        grid, block, inputs = make()
        rows.append([])
        for record in (False, True):

            def launch(arguments, name=name, grid=grid, block=block, record=record):
                return module.launch(name, grid, block, arguments, record=record).warp_instructions

            seconds, count, _ = best_of(5, launch, inputs, clock)
            rows[-1].append(count / seconds / 1e6)
        print(f"| {name} | {rows[-1][0]:.0f} | {rows[-1][1]:.0f} |")
    print("| geometric mean | {:.0f} | {:.0f} |".format(*map(geometric_mean, zip(*rows, strict=True))))


def long_kernel(name, lines):
    forms = ["add.s32 %r{}, %r{}, {};", "mul.lo.s32 %r{}, %r{}, {};", "xor.b32 %r{}, %r{}, {};"]
    body = "\n".join(forms[i % 3].format(i + 1, i, random.integers(1000)) for i in range(lines))
    return f""".visible .entry {name}(.param .u64 out) {{
        .reg .b32 %r<{lines + 1}>; .reg .b64 %out; ld.param.u64 %out, [out]; mov.u32 %r0, %tid.x;
        {body}
        st.global.u32 [%out], %r{lines}; ret; }}\n"""


def latency(module, clock):
    keys = whole(32)
    times = [best_of(1, lambda _: module.launch("hash", 1, 32, [keys, 1]), [], clock)[0] for _ in range(2000)]
    print(f"\nA tiny recorded launch: {np.median(times) * 1e6:.0f} µs")
    with tempfile.TemporaryDirectory() as scratch:
        path, header = Path(scratch, "k.ptx"), ".version 8.0\n.target sm_80\n.address_size 64\n"
        for label, count, lines in (("A new kernel of 5,000 lines", 1, 5000), ("A module of 10 MB", 1000, 380)):
            path.write_text(header + "".join(long_kernel(f"k{index}", lines) for index in range(count)))
            seconds, _, _ = best_of(1, lambda _: tracestudio.load(path).launch("k0", 1, 32, [keys]), [], clock)
            print(f"{label}, load and first launch: {seconds:.2f} s")


if __name__ == "__main__":
    kernels = tracestudio.load(Path(__file__).parent / "unseen.cu")
    for part in (throughput, latency):
        part(kernels, time.thread_time if "--cpu-time" in sys.argv else time.perf_counter)
