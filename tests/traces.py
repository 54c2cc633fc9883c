"""Small launches for tests of files, exports and checks."""

import functools
import importlib.util
import sys
import textwrap

import numpy as np
from cases import BENCHMARK_KERNELS

import tracestudio
from tracestudio.api.module import Module
from tracestudio.ptx.parser import parse_module


@functools.cache
def _workloads():
    spec = importlib.util.spec_from_file_location("workloads", BENCHMARK_KERNELS / "workloads.py")
    sys.modules["workloads"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.WORKLOADS


@functools.cache
def _module(name):
    return tracestudio.load(BENCHMARK_KERNELS / f"{name}.ptx")


def benchmark(name, scale=0.001, **options):
    workload = _workloads()[name](scale)
    return _module(name).launch(name, workload.grid, workload.block, workload.args, **options)


def kernel(body, name="k"):
    """A module with one kernel, whose pointer argument is in %rd1. %r1 is the thread's x, and %r2 the block's."""
    text = f"""
        .version 8.0
        .target sm_90
        .address_size 64
        .visible .entry {name}(.param .u64 data) {{
        .reg .pred %p<8>; .reg .b32 %r<20>; .reg .b64 %rd<20>; .shared .align 16 .b8 tile[4096];
        ld.param.u64 %rd1, [data]; mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.x;
        {body}
        ret;
        }}"""
    return Module(parse_module(textwrap.dedent(text), "k.ptx"))


def launch(body, grid=1, block=32, words=1 << 16, **options):
    return kernel(body).launch("k", grid, block, [np.zeros(words, np.uint32)], **options)


def events(run):
    """All that a launch recorded, whatever its chunks' bounds."""
    runs = np.concatenate([chunk.runs for chunk in run.chunks])
    accesses = [
        (int(chunk.runs["warp"][row["run"]]), *row[["instruction", "mask", "size", "space", "kind"]].item(), *lanes)
        for chunk in run.chunks
        for row, lanes in zip(chunk.accesses, chunk.addresses().tolist(), strict=True)
    ]
    return runs.tolist(), accesses
