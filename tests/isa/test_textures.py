import itertools
import re

import forms
import numpy as np
import pytest
import snippets
from cases import CORPUS
from texture_cases import texture_cases

import tracestudio
from tracestudio import Surface, Texture
from tracestudio.trace.columns import Space

GROUPS = {
    key: list(group)
    for key, group in itertools.groupby(
        sorted(texture_cases(), key=str), lambda case: f"{case.storage} {case.geometry}"
    )
}
FETCH = "cvt.rn.f32.u32 f0, thread; tex.1d.v4.f32.f32 {f1, f2, f3, f4}, [argument, {f0}]; st.global.f32 [out], f1;"


def _image(case):
    layout = {"channels": case.channels, "layered": case.layered, "cubemap": case.cubemap}
    levels = [level[..., 0].copy() if case.channels == 1 else level for level in case.levels()]
    if case.storage == "surface":
        return Surface(levels[0], **layout)
    return Texture(levels, linear=case.storage == "linear", **layout, **case.sampler)


def _check(case, form, got, want):
    """Exact, but for the three departures that docs/instructions.md states."""
    apart = abs(got.astype("u4").view("f4") - want.astype("u4").view("f4"))
    if ".grad" in form:
        if case.content == "levels":  # a channel is a level's weight; the first threads have infinite coordinates
            assert np.mean(apart[:, 32:] > 2 / 256) < 0.01, (str(case), form)
    elif case.sampler.get("srgb"):
        assert (apart <= 0.007).all(), str(case)
    elif case.sampler.get("filter") == "linear" and (case.geometry == "3d" or case.level_count > 1):
        assert np.mean(got != want) < 0.003, (str(case), form)
    else:
        assert (got == want).all(), (str(case), form)


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_results_equal_the_gpus(group, tmp_path):
    recorded, modules = np.load(CORPUS / "textures.npz"), {}
    for case in GROUPS[group]:
        image, results = _image(case), []
        for batch in case.launches:
            text, (inputs, outputs, _) = forms.kernel(batch)
            if text not in modules:
                (path := tmp_path / f"{len(modules)}.ptx").write_text(text)
                modules[text] = tracestudio.load(path)
            modules[text].launch("apply", 1, forms.THREADS, [inputs, outputs if outputs.size else None, image])
            results.append(outputs)
        listed = [form for batch in case.launches for form in batch]
        for each in zip(
            listed,
            *(forms.by_form(listed, rows) for rows in (np.concatenate(results), recorded[str(case)])),
            strict=True,
        ):
            _check(case, *each)


def test_texel_reads_are_recorded_in_the_texture_space(tmp_path):
    results, run = snippets.run(tmp_path, FETCH, Texture(np.arange(32, dtype="f4") * 3))
    assert results.view("f4")[::2].tolist() == list(range(0, 96, 3))
    accesses = np.concatenate([chunk.accesses for chunk in run.chunks])
    assert accesses[["space", "size", "mask"]].tolist() == [
        (Space.TEXTURE, 4, 0xFFFFFFFF),
        (Space.GLOBAL, 4, 0xFFFFFFFF),
    ]


def test_lanes_can_name_different_textures(tmp_path):
    table = np.zeros(32, np.uint64)
    body = "mad.wide.u32 d0, thread, 8, argument; ld.global.u64 d0, [d0]; setp.eq.u64 p, d0, 0; @p exit;"
    snippets.run(tmp_path, body + FETCH.replace("[argument", "[d0"), table)
    module, textures = (
        tracestudio.load(tmp_path / "snippet.ptx"),
        [Texture(np.full(4, value, "f4")) for value in range(3)],
    )
    table[:] = [textures[lane % 3].handle(module.image.memory, "texture") for lane in range(32)]
    results = np.zeros(64, "f4")
    module.launch("k", 1, 32, [results, table])
    assert results[::2].tolist() == [lane % 3 for lane in range(32)]


OLD_PTX = """.version 1.4
.target sm_10, map_f64_to_f32
.tex .u32 image;
.entry k(.param .u32 out) {
.reg .u32 %r<7>; .reg .f32 %f<5>;
cvt.u32.u16 %r1, %tid.x; mov.s32 %r2, 0;
tex.1d.v4.f32.s32 {%f1,%f2,%f3,%f4},[image,{%r1,%r2,%r2,%r2}];
mul.f32 %f1, %f1, 0f40000000;
ld.param.u32 %r3, [out]; mul24.lo.u32 %r4, %r1, 4; add.u32 %r3, %r3, %r4; st.global.f32 [%r3+0], %f1;
exit;
}"""


def test_an_old_texture_reference_in_a_32_bit_module(tmp_path):
    (tmp_path / "old.ptx").write_text(OLD_PTX)
    module, results = tracestudio.load(tmp_path / "old.ptx"), np.ones(4, "f4")
    with pytest.raises(tracestudio.KernelError, match="cannot take the value 0x0"):
        module.launch("k", 1, 4, [results])
    module.bind("image", Texture(np.array([1, 1e-40, 3], "f4"), linear=True))
    module.launch("k", 1, 4, [results])
    assert results.tolist() == [2, 0, 6, 0]  # sm_1x flushes the subnormal, and a buffer is 0 past its end


@pytest.mark.parametrize("handle", [None, np.uint64(12345), np.zeros(64, "u8"), Surface(np.zeros(4, "f4"))])
def test_a_fetch_needs_a_texture(handle, tmp_path):
    with pytest.raises(tracestudio.KernelError):
        snippets.run(tmp_path, FETCH, handle)


def test_a_surface_is_written_in_place_and_traps_outside(tmp_path):
    array, body = np.zeros(32, "u4"), "shl.b32 r1, thread, 2; sust.b.1d.b32.trap [argument, {r1}], {thread};"
    snippets.run(tmp_path, body, Surface(array))
    assert array.tolist() == list(range(32))
    with pytest.raises(tracestudio.KernelError, match=r"thread \(31, 0, 0\)"):
        snippets.run(tmp_path, body, Surface(array[:31]))


@pytest.mark.parametrize(
    ("array", "settings", "message"),
    [
        (np.zeros(4), {}, "floats of 16 or 32"),
        (np.zeros((4, 3), "f4"), {"channels": 3}, "1, 2 or 4 channels"),
        (np.zeros((4, 3), "f4"), {"channels": 4}, "the last axis"),
        (np.zeros(4, "u1"), {"filter": "linear"}, "linear filtering needs floats"),
        (np.zeros(4, "f4"), {"address": "repeat"}, "wrap, clamp, mirror or border, not 'repeat'"),
        (np.zeros((5, 2, 2), "f4"), {"cubemap": True}, "sets of six"),
        (np.zeros(0, "f4"), {}, "is no texture"),
        ([np.zeros(4, "f4"), np.zeros(3, "f4")], {}, "level 1 must be half as large"),
    ],
)
def test_impossible_textures_are_refused(array, settings, message, tmp_path):
    with pytest.raises(tracestudio.LaunchError, match=re.escape(message)):
        snippets.run(tmp_path, FETCH, Texture(array, **settings))


def test_a_cubemaps_gradient_picks_the_level(tmp_path):
    """At distance 2, a step of 1 crosses a quarter of a face: 4 of its 16 texels, which is level 2."""
    levels = [np.full((6, 16 >> level, 16 >> level), level, "f4") for level in range(5)]
    body = """tex.grad.cube.v4.f32.f32 {f1, f2, f3, f4}, [argument, {0.0, -2.0, 0.0, 0.0}],
        {0.0, 0.0, 1.0, 0.0}, {0.0, 3.0, 0.0, 0.0}; st.global.f32 [out], f1;"""
    assert snippets.run(tmp_path, body, Texture(levels, cubemap=True))[0].view("f4")[0] == 2
