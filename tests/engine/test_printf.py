import ctypes
import itertools
import struct

import pytest

from tracestudio.engine.printf import format_text

VALUES = {
    "d": [0, -42, 2**31 - 1],
    "u": [0, 7],
    "x": [0, 255],
    "o": [0, 8],
    **{kind: [0.0, -0.0, 1.5, -1234.56789, 1e-7, 1e21, float("inf"), -float("nan")] for kind in "fegaEGA"},
}


@pytest.mark.parametrize("kind", VALUES)
def test_conversions_equal_the_c_librarys(kind):
    snprintf, text = ctypes.CDLL(None).snprintf, ctypes.create_string_buffer(200)
    for flags, width, precision, value in itertools.product(
        ["", "-", "+", " ", "#", "0", "+0", "-#"], ["", "12"], ["", ".0", ".3"], VALUES[kind]
    ):
        template, real = f"[%{flags}{width}{precision}{kind}]", isinstance(value, float)
        snprintf(text, len(text), template.encode(), ctypes.c_double(value) if real else value)
        assert format_text(template, struct.pack("<d" if real else "<i", value), str, 8) == (text.value.decode(), 1), (
            template
        )


def test_arguments_are_aligned_to_their_sizes():
    arguments = struct.pack("<i4xdI4xq", -1, 2.5, 2**32 - 1, -(2**40))
    assert format_text("%d%% %.1f %u %lld", arguments, str, 8) == ("-1% 2.5 4294967295 -1099511627776", 4)
