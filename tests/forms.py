"""Kernels that apply single instruction forms to edge and random inputs. Needs only NumPy, so that a GPU can run them.

A form is a piece of PTX. It reads registers named POOL_COLUMN, such as f32_1, and writes registers named outBITS_N.
"""

import functools
import re
import zlib

import numpy as np

THREADS = 512
TABLE_BYTES = 4096  # random bytes at the address `table`, unless that is a texture's handle
_REGISTER = re.compile(r"\b([a-z]+\d*(?:x2)?)_(\d+)\b")
_FLOATS = {
    "f64": (11, 52),
    "f32": (8, 23),
    "tf32": (8, 23),
    "f16": (5, 10),
    "bf16": (8, 7),
    "e4m3": (4, 3),
    "e5m2": (5, 2),
}
# Texture coordinates: the range, and the grid that some lie on. A grid of 1 makes integers.
_COORDINATES = {
    "unit": (-1.5, 2.5, 2**-12),
    "place": (-3, 17, 2**-9),
    "index": (-3, 17, 1),
    "layer": (0, 6, 1),
    "level": (-1, 5, 2**-9),
    "slope": (-0.3, 0.3, 2**-12),
    "direction": (-1, 1, 2**-10),
}


def _random(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def _bits(random, width, count=THREADS):
    return np.frombuffer(random.bytes(8 * count), np.uint64) >> np.uint64(64 - width)


def _compose(random, format, exponents):
    """Numbers with those stored exponents. Many fractions end in zeros or ones, which makes ties and carries."""
    exponent_bits, fraction_bits = _FLOATS[format]
    tail = (np.uint64(1) << random.randint(0, fraction_bits + 1, THREADS).astype("u8")) - np.uint64(1)
    fraction, style = _bits(random, fraction_bits), random.randint(0, 4, THREADS)
    fraction = np.select([style == 0, style == 1], [fraction & ~tail, fraction | tail], fraction)
    exponents = np.clip(exponents, 0, (1 << exponent_bits) - 2).astype("u8")
    return (_bits(random, 1) << np.uint64(exponent_bits) | exponents) << np.uint64(fraction_bits) | fraction


def _with_edges(values, edges, column, random):
    """The first 256 threads pair every edge in column 0 with every edge in column 1."""
    thread = np.arange(256)
    values[:256] = np.array(edges, np.uint64)[[thread % 16, thread // 16, random.randint(0, 16, 256)][min(column, 2)]]
    return values


def _floats(format, column, random):
    exponent_bits, fraction_bits = _FLOATS[format]
    bias, unit, sign = (1 << exponent_bits - 1) - 1, 1 << fraction_bits, 1 << exponent_bits + fraction_bits
    one, infinity = bias * unit, sign - unit
    centres = [bias, bias + 8, bias + 31, bias + 63, bias - 15, bias - 126, 0 if column != 1 else bias - 1, 2 * bias]
    values = _compose(random, format, np.resize(centres, THREADS) + random.randint(-2, 3, THREADS))
    edges = [0, sign, 1, sign | unit - 1, unit, unit + 1, one, one - 1, one - 2, sign | one + unit // 2]
    edges += [
        infinity - 1,
        sign | infinity - 1,
        infinity,
        sign | infinity,
        infinity + 1,
        sign | infinity + unit // 2 + 1,
    ]
    return _with_edges(values, edges, column, random)


def _matrix_elements(format, random):
    """Each warp has its own range: ordinary, wide, tiny, huge, or with zeros, infinities and NaNs."""
    exponent_bits, fraction_bits = _FLOATS[format]
    bias, warp = (1 << exponent_bits - 1) - 1, np.arange(THREADS) // 32 % 8
    centre = np.array([bias, bias, bias, bias, 0, bias // 2 - 3, bias * 3 // 2, bias])[warp]
    spread = np.array([1, 2, 4, 12, 2, 3, 1, 1])[warp]
    values = _compose(random, format, centre + np.rint(random.uniform(-1, 1, THREADS) * spread).astype(int))
    if format == "e4m3":
        values[values & np.uint64(0x7F) == 0x7F] = 0
    infinity = (2 * bias + 1) << fraction_bits
    special = random.choice(np.array([infinity, infinity + 1, infinity * 2 + (1 << fraction_bits)], "u8"), THREADS)
    values = np.where((warp == 7) & (random.rand(THREADS) < 0.01), special, values)
    return np.where((warp >= 3) & (random.rand(THREADS) < 0.2), np.uint64(0), values)


def _packed(parts, width):
    return functools.reduce(np.bitwise_or, (part << np.uint64(width * i) for i, part in enumerate(parts)))


@functools.cache
def pool(name, column):
    """One register's width, and its value in each thread."""
    random, format = _random(f"{name}_{column}"), name.removeprefix("m").removesuffix("x2")
    if name in ("pairs", "halves"):  # the metadata of sparse matrices
        choices = [4, 8, 9, 12, 13, 14] if name == "pairs" else [4, 14]
        return 32, _packed([random.choice(choices, THREADS).astype("u8") for _ in range(8)], 4)
    if name in _COORDINATES:
        low, high, step = _COORDINATES[name]
        values = random.uniform(low, high, THREADS)
        if step == 1:
            return 32, np.floor(values).astype("i4").view("u4").astype("u8")
        values[:192] = (
            np.round(values[:192] / step / 2 ** (np.arange(192) % 3 * 4)) * step * 2 ** (np.arange(192) % 3 * 4)
        )
        if name in ("unit", "place"):
            values[8 * column :][:8] = np.nan, np.inf, -np.inf, 1e9, -1e9, -1e-9, 1, 0
        return 32, values.astype("f4").view("u4").astype("u8")
    if format in _FLOATS:
        width = 1 + sum(_FLOATS[format])
        if name[0] == "m":
            return max(32, width), _packed(
                [_matrix_elements(format, random) for _ in range(max(1, 32 // width))], width
            )
        parts = [_floats(format, column, random)[::step] for step in ((1, -1) if name.endswith("x2") else (1,))]
        return width * len(parts), _packed(parts, width)
    width = max(16, int(re.sub(r"\D", "", name.replace("16x2", "32")) or 32))
    if name[0] == "m":
        return width, _bits(random, width)
    top = 1 << width - 1
    values = _bits(random, width) >> (random.randint(0, width, THREADS) * random.randint(0, 2, THREADS)).astype("u8")
    values = np.where(random.rand(THREADS) < 0.3, ~values & np.uint64(2 * top - 1), values)
    edges = [0, 1, 2, 7, 31, 32, 33, 64, 0x80, 0xFF, 0x7FFF, top - 1, top, top + 1, 2 * top - 2, 2 * top - 1]
    return width, _with_edges(values, edges, column, random)


def outputs(form):
    return sorted({match[0] for match in _REGISTER.finditer(form) if match[1].startswith("out")})


def kernel(forms):
    """The PTX of the kernel `apply(inputs, results, table)`, and its three arrays. Form i stands on line i + 2."""
    sources = sorted({m.groups() for form in forms for m in _REGISTER.finditer(form) if not m[1].startswith("out")})
    head = [
        ".version 9.0 .target sm_90 .address_size 64",
        ".entry apply(.param .u64 inputs, .param .u64 results, .param .u64 bytes) {",
        ".reg .b64 from, to, table; .reg .b32 thread; mov.u32 thread, %tid.x; ld.param.u64 table, [bytes];",
        "ld.param.u64 from, [inputs]; mad.wide.u32 from, thread, 8, from;",
        "ld.param.u64 to, [results]; mad.wide.u32 to, thread, 8, to;",
    ]
    rows, lines, count = [], [], 0
    for name, column in sources:
        width, values = pool(name, int(column))
        register, place = f"{name}_{column}", f"[from+{8 * THREADS * len(rows)}]"
        rows.append(values)
        if name == "pred":
            head.append(f".reg .pred {register}; ld.global.b32 thread, {place}; setp.gt.s32 {register}, thread, 32;")
        else:
            head.append(f".reg .b{width} {register}; ld.global.b{width} {register}, {place};")
    for form in forms:
        before, after = "", ""
        for register in outputs(form):
            width, place = register[3:].partition("_")[0], f"[to+{8 * THREADS * count}]"
            before += f".reg .{'pred' if width == '1' else 'b' + width} {register}; "
            after += (
                f" @{register} st.global.b8 {place}, 1;"
                if width == "1"
                else f" st.global.b{width} {place}, {register};"
            )
            count += 1
        lines.append(f"{{ {before}{form};{after} }}")
    arrays = np.array(rows or [[0]], np.uint64), np.zeros((count, THREADS), np.uint64)
    table = np.frombuffer(_random("table").bytes(TABLE_BYTES), np.uint8).copy()
    return "\n".join([" ".join(head), *lines, "ret; }"]) + "\n", (*arrays, table)


def by_form(forms, results):
    return np.split(results, np.cumsum([len(outputs(form)) for form in forms])[:-1])


def digest(result):
    """Of two f64 NaNs, a GPU passes on the one that ptxas happened to put first, so their sign is left out."""
    unsigned = result & np.uint64((1 << 63) - 1)
    return f"{zlib.crc32(np.where(unsigned == 0x7FF8000000000001, unsigned, result).tobytes()):08x}"
