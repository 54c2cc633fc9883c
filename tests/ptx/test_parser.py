import contextlib
import os
import random

import numpy as np
import pytest
from cases import BENCHMARK_KERNELS, CORPUS
from small_kernels import FIRST_BODY_LINE, module, ptx

import tracestudio
from tracestudio.api.module import Module
from tracestudio.ptx.parser import parse_module


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("add.u32 %r3, %r1 %r2;", "missing"),
        ("add.u32 %r3, %r1, %nope;", "%nope is not declared"),
        ("add.u32 %r3, %r1, %r8;", "%r8 is not declared"),
        ("add.u32 %r3, %r1;", "wrong number of operands"),
        ("add.u64 %r3, %r1, 1;", r"\.b32 register where \.u64"),
        ("add.wobbly.u32 %r3, %r1, 1;", r"\.wobbly is not supported"),
        ("frobnicate.u32 %r3;", "frobnicate.u32: this instruction is not supported"),
        ("bra nowhere;", "no label nowhere"),
        ("call missing;", "missing is not defined"),
        ("mov.u32 %r3, 1 / 0;", "cannot compute"),
        ("mov.u32 %r3, `;", "unexpected character"),
        ("ld.param.u32 %r3, [out+8];", "outside the 8 bytes of out"),
        (".reg .b33 %x;", r"unknown directive \.b33"),
    ],
)
def test_mistakes_name_their_file_line_and_cause(body, cause):
    with pytest.raises(tracestudio.SourceError, match=f"k.ptx:{FIRST_BODY_LINE}: .*{cause}"):
        module(body).launch("k", 1, 1, [None, None])


@pytest.mark.parametrize(
    ("text", "cause"),
    [(ptx("")[:-4], "4: .*never closed"), ("hello", "1: this is not PTX"), (ptx("") + "}", "11: .*closes nothing")],
)
def test_broken_files_are_refused_on_loading(text, cause):
    with pytest.raises(tracestudio.SourceError, match=f"k.ptx:{cause}"):
        parse_module(text, "k.ptx")


def test_one_broken_kernel_leaves_the_others_usable():
    out = np.zeros(4, np.uint32)
    module("st.global.u32 [%own], 5;", ".entry bad() { what is ( this; }").launch("k", 1, 4, [out, None])
    assert out.tolist() == [5] * 4


def test_a_file_saved_on_windows(tmp_path):
    path, out = tmp_path / "größe 1.ptx", np.zeros(2, np.uint32)
    path.write_text(ptx('st.global.u32 [%own], 5; // größe { " \n/* } */ trap;'), encoding="utf-8-sig", newline="\r\n")
    with pytest.raises(tracestudio.KernelError) as caught:
        tracestudio.load(path).launch("k", 1, 2, [out, None])
    assert (out.tolist(), caught.value.finding.line) == ([5, 5], FIRST_BODY_LINE + 1)


@pytest.mark.parametrize(
    ("body", "declarations", "cause"),
    [
        (".local .b8 x[1<<30]; mov.u64 %a0, x;", "", "local memory"),
        (".shared .b8 x[1<<30]; mov.u64 %a0, x;", "", "shared memory"),
        ("", ".global .b8 x[1<<60];", "cannot allocate"),
        ("", ".global .b8 x[2] = {1, 2, 3};", "too many values"),
        ("{" * 300 + "}" * 300, "", "nested"),
    ],
)
def test_sizes_past_the_limits_are_refused(body, declarations, cause):
    with pytest.raises(tracestudio.Error, match=cause):
        module(body, declarations).launch("k", 1, 1, [None, None])


def mutate(text, generator):
    words = text.split(" ")
    for _ in range(generator.randint(1, 3)):
        at, other = generator.randrange(len(words)), generator.choice(words)
        digits = "".join(generator.choice("0123456789") if each.isdigit() else each for each in words[at])
        words[at] = generator.choice(
            ["", other, digits, digits, digits, words[at][1:], words[at] + generator.choice("{}[](),;:-!|9")]
        )
    return " ".join(words)


def stop_soon(activity, fraction):
    if activity == "Running":
        raise tracestudio.Cancelled


@pytest.mark.parametrize(
    "path",
    [
        BENCHMARK_KERNELS / "reduce.ptx",
        *(CORPUS / f"kernels/{name}.ptx" for name in ("recursion", "virtual_calls", "warp_votes")),
    ],
    ids=lambda path: path.stem,
)
def test_damaged_ptx_runs_or_gives_one_of_our_errors(path):
    """`TRACESTUDIO_SEEDS=5000` tries more."""
    finished = 0
    for seed in range(int(os.environ.get("TRACESTUDIO_SEEDS", 60))):
        with contextlib.suppress(tracestudio.Error):
            damaged = Module(parse_module(mutate(path.read_text(), random.Random(seed)), "k.ptx"))
            for name, kernel in damaged.ptx.kernels.items():
                arguments = [np.ones(4096, np.int32) if each.size == 8 else 40 for each in kernel.parameters]
                finished += damaged.launch(name, 2, 48, arguments, progress=stop_soon).complete
    assert finished, "some damage must be harmless, or the engine is never reached"


def test_ptx_as_cuda_4_wrote_it():
    declarations = """.local .u32 scratch;
        .visible .func (.reg .u32 r) twice (.reg .u32 a)
        .func (.reg .u32 r) twice (.reg .u32 a) { st.local.u32 [scratch], a; add.u32 r, a, a; }"""
    body = """shape: .callprototype (.reg .u32) _ (.reg .u32); mov.u64 %a0, twice; call (%r3), %a0, (%i), shape;
        ld.local.u32 %r4, [scratch]; add.u32 %r3, %r3, %r4; st.global.u32 [%own], %r3;"""
    out = np.zeros(4, np.uint32)
    module(body, declarations).launch("k", 1, 4, [out, None])
    assert out.tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize(
    ("written", "meant"),
    [(r"/home/\303\251.cu", "/home/é.cu"), (r"C:\\temp\\k.cu", r"C:\temp\k.cu"), (r"C:\temp\k.cu", r"C:\temp\k.cu")],
)
def test_file_names_lose_their_escapes(written, meant):
    assert parse_module(f'.version 9.0\n.file 1 "{written}"\n', "k.ptx").files == {1: meant}
