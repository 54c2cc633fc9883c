"""What ptxas fuses and folds, as read from the machine code of ptxas 13.0. `corpus/forms.txt` has a GPU's results."""

import math

import numpy as np
import pytest
from snippets import run

FACTOR = np.float32(1.7)
IMMEDIATE = f"0f{FACTOR.view(np.uint32):08x}"
INPUTS = np.random.default_rng(0).uniform(1, 2, (64, 4)).astype(np.float32)
INPUTS[:, 2] *= -1
LOAD = "mad.wide.u32 d0, thread, 16, argument; ld.global.v4.f32 {f0, f1, f2, f3}, [d0]; setp.gt.u32 p, thread, 5;"
A, B, C, D = INPUTS.T


def results(folder, body):
    """f7 and f8 of each thread."""
    whole = f"{LOAD} {body}; st.global.v2.f32 [out], {{f7, f8}};"
    return run(folder, whole, INPUTS.copy(), threads=64)[0].view(np.float32).reshape(-1, 2).T


def fma(a, b, c):
    """Exact, since a double holds every bit of these."""
    return (np.float64(a) * b + c).astype(np.float32)


@pytest.mark.parametrize(
    ("between", "is_straight"),
    [
        ("div.full.f32 f8, f3, f0", True),
        ("div.u32 r1, thread, 7", True),
        ("bar.sync 0", True),
        ("@p add.u32 r1, thread, 1", True),
        ("div.rn.f32 f8, f3, f0", False),
        ("sqrt.rn.f32 f8, f3", False),
        ("rem.s32 r1, thread, 7", False),
        ("membar.cta", False),
        ("@p ld.global.f32 f8, [d0]", False),
        ("@p bra over; ld.global.f32 f8, [d0]; over: not.b32 r1, thread", False),
    ],
)
def test_only_a_product_with_a_constant_is_fused_past_a_branch(between, is_straight, tmp_path):
    sums = (results(tmp_path, f"mul.f32 f4, f0, {b}; {between}; add.f32 f7, f4, f2")[0] for b in ("f1", IMMEDIATE))
    np.testing.assert_array_equal(list(sums), [fma(A, B, C) if is_straight else A * B + C, fma(A, FACTOR, C)])


@pytest.mark.parametrize(
    ("other", "expected"),
    [("f4", [fma(C, D, A * B), A * B + C]), ("f5", [fma(A, B, C * D), C * D + C])],
)
def test_a_sum_takes_in_the_product_with_fewer_uses(other, expected, tmp_path):
    body = f"mul.f32 f4, f0, f1; mul.f32 f5, f2, f3; add.f32 f7, f4, f5; add.f32 f8, {other}, f2"
    np.testing.assert_array_equal(results(tmp_path, body), expected)


def test_a_product_of_constants_is_rounded_first(tmp_path):
    sums = results(tmp_path, f"mov.f32 f4, {IMMEDIATE}; mul.f32 f5, f4, {IMMEDIATE}; add.f32 f7, f5, f2")[0]
    np.testing.assert_array_equal(sums, FACTOR * FACTOR + C)


@pytest.mark.parametrize(
    ("opcode", "function"),
    [("ex2", math.exp2), ("lg2", math.log2), ("sin", math.sin), ("rsqrt", lambda x: x**-0.5), ("rcp", lambda x: 1 / x)],
)
def test_an_approximation_of_a_constant_is_exact(opcode, function, tmp_path):
    for half in A[:8]:
        body = f"mov.f32 f4, 0f{half.view(np.uint32):08x}; add.f32 f5, f4, f4; {opcode}.approx.ftz.f32 f7, f5"
        assert results(tmp_path, body)[0, 0] == np.float32(function(2 * float(half)))
