"""Run a few lines of PTX as a kernel."""

import numpy as np

import tracestudio

_KERNEL = """.version 9.0
.target sm_90
.address_size 64
{declarations}
.entry k(.param .u64 results, .param .u64 given) {tuning} {{
.reg .b64 out, argument, d<9>; .reg .b32 thread, block, r<9>; .reg .f32 f<9>; .reg .pred p, q; .reg .b16 h<4>;
mov.u32 thread, %tid.x; mov.u32 block, %ctaid.x; mov.u32 r0, %ntid.x; mad.lo.u32 r0, r0, block, thread;
ld.param.u64 out, [results]; mad.wide.u32 out, r0, 8, out; ld.param.u64 argument, [given];
{body}
}}
"""


def run(folder, body, argument=None, *, threads=32, blocks=1, declarations="", tuning=""):
    """`out` points at the thread's own 8 bytes. Return those of all threads, and the run."""
    path = folder / "snippet.ptx"
    path.write_text(_KERNEL.format(body=body, declarations=declarations, tuning=tuning))
    results = np.zeros(threads * blocks, np.uint64)
    return results, tracestudio.load(path).launch("k", blocks, threads, [results, argument])
