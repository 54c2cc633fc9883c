"""Nanoseconds of CPU time for one warp instruction of each kind, in a hot loop: python benchmarks/instructions.py"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tracestudio
from tracestudio.engine.textures import Texture

KERNEL = """.version 9.0
.target sm_90
.address_size 64
.entry k(.param .u64 data, .param .u64 texture, .param .u32 rounds) {
.reg .b64 at, image; .reg .b32 r<8>, left, place; .reg .f32 f<8>; .reg .f64 d<3>; .reg .pred p;
.shared .align 16 .b8 tile[512];
ld.param.u64 at, [data]; ld.param.u64 image, [texture]; ld.param.u32 left, [rounds];
mov.u32 r0, %tid.x; mad.wide.u32 at, r0, 16, at; mov.u32 place, tile; mad.lo.u32 place, r0, 16, place;
ld.global.v4.f32 {f0, f1, f2, f3}, [at]; ld.global.v4.b32 {r1, r2, r3, r4}, [at];
cvt.f64.f32 d0, f0; cvt.f64.f32 d1, f1;
again: FORM;
sub.u32 left, left, 1; setp.ne.u32 p, left, 0; @p bra again;
st.global.v4.f32 [at], {f0, f1, f2, f3}; st.global.v2.b32 [at], {r1, r2}; st.global.f64 [at], d0;
}"""
FOUR = "{f0, f1, f2, f3}"
FORMS = (
    "fma.rn.f32 f0, f0, f1, f2",
    "fma.rn.ftz.f32 f0, f0, f1, f2",
    "fma.rm.f32 f0, f0, f1, f2",
    "fma.rz.f64 d0, d0, d1, d1",
    "max.f32 f0, f0, f1",
    "sqrt.rn.f32 f0, f0",
    "div.approx.ftz.f32 f0, f1, f0",
    "ex2.approx.ftz.f32 f0, f0",
    "lg2.approx.f32 f0, f0",
    "cos.approx.f32 f0, f0",
    "cvt.rzi.s32.f32 r1, f0; cvt.rn.f32.s32 f0, r1",
    "div.u32 r1, r2, r1",
    "add.f16x2 r1, r1, r2",
    "fma.rn.f16x2 r1, r1, r2, r3",
    "fma.rn.bf16x2 r1, r1, r2, r3",
    "addc.cc.u32 r1, r1, r2",
    "shfl.sync.down.b32 r1, r1, 1, 31, -1",
    "match.any.sync.b32 r1, r1, -1",
    "red.global.add.f32 [at], f1",
    "cp.async.cg.shared.global [place], [at], 16",
    "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {r1, r2, r3, r4}, [place]",
    f"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {FOUR}, {{r1, r2, r3, r4}}, {{r1, r2}}, {FOUR}",
    "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {r1, r2, r3, r4}, {r1, r2, r3, r4}, {r1, r2}, {r1, r2, r3, r4}",
    f"tex.1d.v4.f32.s32 {FOUR}, [image, {{r0}}]",
    "tex.2d.v4.f32.f32 {f0, f4, f5, f6}, [image, {f1, f2}]",
)
SECONDS = 0.2


def measure(form: str, folder: Path) -> float:
    (path := folder / "form.ptx").write_text(KERNEL.replace("FORM", form))
    module, random = tracestudio.load(path), np.random.default_rng(0)
    texture = Texture(random.random((32, 32), np.float32), filter="linear", linear=".1d." in form)
    handle = np.uint64(texture.handle(module.image.memory, "texture"))

    def seconds(rounds: int) -> float:
        data, start = random.uniform(0.6, 1, 128).astype(np.float32), time.process_time()
        module.launch("k", 1, 32, [data, handle, rounds], record=False)
        return time.process_time() - start

    seconds(500_000)  # until the loop is fused
    rounds = int(SECONDS / seconds(20_000) * 20_000)
    return seconds(rounds) / rounds * 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for form in FORMS:
            if all(word in form for word in sys.argv[1:]):
                print(f"{measure(form, Path(scratch)):8.1f}  {form.partition(' ')[0]}", flush=True)
