"""A kernel that applies an instruction to all 2^32 inputs, and keeps a checksum for each stretch of 2^20."""

STRETCHES, THREADS = 4096, 256
MNEMONICS = [
    *(
        f"{name}.approx{ftz}.f32"
        for name in ("rcp", "rsqrt", "sqrt", "lg2", "ex2", "sin", "cos")
        for ftz in (".ftz", "")
    ),
    *("tanh.approx.f32", "rcp.approx.ftz.f64", "rsqrt.approx.ftz.f64"),
]


def kernel(mnemonic):
    """The PTX of `sweep(stretches, sums)`, with a block for each stretch. Of an f64, the upper word is swept."""
    apply = f"{mnemonic} y, x;"
    if mnemonic.endswith("f64"):
        apply = f"mov.b64 wide, {{0x12345678, x}}; {mnemonic} wide, wide; mov.b64 {{odd, y}}, wide;"
    return f""".version 8.0 .target sm_90 .address_size 64
    .entry sweep(.param .u64 stretches, .param .u64 sums) {{
        .reg .b32 block, x, y, odd, sum, left; .reg .b64 at, wide; .reg .pred more;
        mov.u32 block, %ctaid.x; ld.param.u64 at, [stretches]; mad.wide.u32 at, block, 4, at; ld.global.u32 x, [at];
        mov.u32 y, %tid.x; mad.lo.u32 x, x, {1 << 20}, y; mov.u32 sum, 0; mov.u32 left, {(1 << 20) // THREADS};
    again:
        {apply}
        mad.lo.u32 odd, x, 2, 1; mad.lo.u32 sum, y, odd, sum; add.u32 x, x, {THREADS};
        sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra again;
        ld.param.u64 at, [sums]; mad.wide.u32 at, block, 4, at; red.global.add.u32 [at], sum;
    }}"""
