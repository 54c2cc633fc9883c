"""Small kernels for tests, written as PTX bodies."""

from tracestudio.api.module import Module
from tracestudio.ptx.parser import parse_module

FIRST_BODY_LINE = 8


def ptx(body, declarations="", bits=64):
    """A kernel `k(out, other)` with %out, %other, %i (the global thread number) and %own (its word of `out`)."""
    return f""".version 8.0
.target sm_90
.address_size {bits} {declarations}
.visible .entry k(.param .u{bits} out, .param .u{bits} other) {{
.reg .b32 %i, %r<8>; .reg .b{bits} %out, %other, %own, %a<4>; .reg .pred %p<4>;
ld.param.u{bits} %out, [out]; ld.param.u{bits} %other, [other]; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x;
mov.u32 %r2, %tid.x; mad.lo.u32 %i, %r0, %r1, %r2; mad.{"wide" if bits == 64 else "lo"}.u32 %own, %i, 4, %out;
{body}
ret;
}}
"""


def module(body, declarations="", bits=64):
    return Module(parse_module(ptx(body, declarations, bits), "k.ptx"))
