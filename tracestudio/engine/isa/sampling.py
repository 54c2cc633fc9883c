"""The texture unit: coordinates to texels, and their filtering, with the H100's fixed-point arithmetic."""

import functools
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

from tracestudio.engine.codegen.builder import current
from tracestudio.engine.codegen.lanes import look_up, spill
from tracestudio.engine.codegen.value import Value, cast, constant, intrinsic, maximum, minimum, select, split
from tracestudio.engine.isa import integer
from tracestudio.engine.isa.convert import truncate
from tracestudio.engine.isa.descriptors import Descriptor, Level
from tracestudio.engine.isa.formats import decode, encode
from tracestudio.engine.isa.rounding import bits, choose, flush, is_finite, is_nan, loose, magnitude, raw
from tracestudio.engine.isa.subroutines import fold, read_row
from tracestudio.engine.textures import FRACTION_BITS, Addressing, Kind
from tracestudio.ptx.types import F16, F32, F64, S32, S64, U8, U16, U32, U64
from tracestudio.trace.columns import LANES

WHOLE = 1 << FRACTION_BITS
CHANNELS = 4
_NORMALIZED_BITS = 21  # of a normalized coordinate's fraction
_GUARD_BITS = 4  # kept below the last bit of a filter's largest texel
_FAR = 2.0**30
_SRGB_ONE = 1 << 19


def _from_srgb(byte: int) -> int:
    """The linear intensity, to the 8 significant bits that the GPU's table has."""
    level = byte / 255
    fraction, exponent = math.frexp(level / 12.92 if level <= 0.04045 else ((level + 0.055) / 1.055) ** 2.4)
    return round(round(fraction * 256) * 2.0 ** (exponent - 8) * _SRGB_ONE)


def _floor(a: Value) -> Value:
    return intrinsic("floor", a)


def _limit(a: Value, bound: float) -> Value:
    return select(a < -bound, -bound, select(a > bound, bound, a))


class Footprint:
    """The texels that one level gives a sample: the lowest corner, and how far the sample lies towards the next."""

    def __init__(
        self,
        texture: Descriptor,
        level: Level,
        layer: Value | None,
        place: Sequence[Value],
        offsets: Sequence[Value],
        filters: Value,
    ) -> None:
        self.texture, self.level, self.layer, self.exact = texture, level, layer, not place[0].type.is_float
        pairs = [(x, constant(S32, 0)) if self.exact else self._fix(axis, x, filters) for axis, x in enumerate(place)]
        self.corner = [whole + offsets[axis] if offsets else whole for axis, (whole, _) in enumerate(pairs)]
        self.fractions = [fraction for _, fraction in pairs]

    def pin_to_edges(self) -> None:
        """A clamped sample beyond the outermost texel's centre lies on that centre."""
        for axis, (corner, size) in enumerate(zip(self.corner, self.level.extents, strict=False)):
            pinned = (self.texture.get(f"addressing{axis}") == Addressing.clamp) & ((corner < 0) | (corner >= size - 1))
            self.corner[axis] = select(pinned, maximum(corner, 0), corner)
            self.fractions[axis] = select(pinned, 0, self.fractions[axis])

    def _fix(self, axis: int, coordinate: Value, filters: Value) -> tuple[Value, Value]:
        texture, warp = self.texture, self.texture.warp
        x = warp.variable(_limit(select(is_nan(coordinate), 0, raw(flush(coordinate))), _FAR).to(F64))
        with warp.when(texture.has("normalized_coordinates")):
            unit = _floor(x.get() * 2.0**_NORMALIZED_BITS) * 2.0**-_NORMALIZED_BITS
            unit = select(self._repeats(axis), unit - _floor(unit * 0.5) * 2, _limit(unit, 2))
            x.set(unit * self.level.extents[axis].to(F64))
        fixed = select(filters, x.get() + (0.5 / WHOLE - 0.5), _floor(x.get()))
        whole = _floor(fixed)
        return cast("fptosi", whole, S32), cast("fptosi", (fixed - whole) * WHOLE, S32)

    def _repeats(self, axis: int) -> Value:
        mode = self.texture.get(f"addressing{axis}")
        return (mode == Addressing.wrap) | (mode == Addressing.mirror)

    def _fold_in(self, axis: int, index: Value) -> tuple[Value, Value]:
        """An index within the texture, and whether the border stands there instead."""
        warp, size, mode = self.texture.warp, self.level.extents[axis], self.texture.get(f"addressing{axis}")
        outside, folded = index.view(U32) >= size.view(U32), warp.variable(maximum(minimum(index, size - 1), 0))
        if self.exact:
            return folded.get(), outside
        with warp.when(outside & self._repeats(axis)):
            period = select(mode == Addressing.mirror, size * 2, size)
            rest = integer.divide(index + period * 16, period, "rem")
            folded.set(select(rest < size, rest, period - 1 - rest))
        return folded.get(), outside & (mode == Addressing.border)

    def weight(self, tap: Value, whole: Value) -> Value:
        """Weights are whole numbers: z, then x, then y split `whole`, so that the parts always add up to it.

        A corner that takes no part has the weight -1; one whose share rounds to 0 still passes on an infinity.
        """
        unused = whole == 0
        for axis in (2, 0, 1):
            if axis < len(self.corner):
                ties_down = (~tap & 1) if axis == 1 else 0
                upper = whole * self.fractions[axis] + WHOLE // 2 - ties_down >> FRACTION_BITS
                whole = select(tap >> axis & 1 != 0, upper, whole - upper)
                unused |= (tap >> axis & 1 != 0) & (self.fractions[axis] == 0)
        return select(unused, -1, whole)

    def fetch(self, tap: Value) -> str:
        """The words of the texel at one corner, in stack space."""
        texture, warp = self.texture, self.texture.warp
        folded = [self._fold_in(axis, index + (tap >> axis & 1)) for axis, index in enumerate(self.corner)]
        inside = ~functools.reduce(Value.__or__, (outside for _, outside in folded))
        if self.exact and self.layer is not None:
            inside &= self.layer < texture.get("layers", U32)
        address = self.level.locate(
            folded[0][0].to(S64) * texture.texel_bytes.to(S64), [index for index, _ in folded[1:]], self.layer
        )
        border = [word for field in ("border0", "border1") for word in split(texture.get(field, U64), U32)]
        words = spill([word & 0 for word in border] if self.exact else border)
        for type, count in ((U32, 1), (U32, 4), (U32, 2), (U16, 1), (U8, 1)):
            with warp.when(texture.texel_bytes == type.bytes * count), warp.when(inside):
                for index, word in enumerate(texture.memory.load(address, type, count)):
                    _write_row(words, LANES * index, select(inside, word.to(U32), read_row(words, U32, LANES * index)))
        return words


def _write_row(pointer: str, start: Value | int, value: Value) -> None:
    vector = value.settled().vector()
    offset = (start.to(U64) * value.type.bytes).ref if isinstance(start, Value) else start * value.type.bytes
    current().store(vector.llvm_type, vector.ref, pointer, offset)


def _channel(texture: Descriptor, words: str, channel: Value) -> Value:
    """An integer, extended to 32 bits, or the bits of an f32. A channel that the format lacks is 0."""
    width, kind = texture.get("channel_bits"), texture.get("kind")
    start = channel * width
    on_top = read_row(words, U32, (start >> 5 & 3) * LANES) << 32 - width - (start & 31)
    value = texture.warp.variable(select(kind == Kind.signed, on_top.view(S32) >> 32 - width, on_top >> 32 - width))
    with texture.warp.when((kind == Kind.float) & (width == 16)):
        value.set(bits(decode(value.get().to(U16).view(F16))).view(S32))
    with texture.warp.when(texture.has("srgb") & (channel < 3)):
        value.set(look_up(S32, [_from_srgb(byte) for byte in range(256)], value.get()))
    return value.get()


def _largest(texture: Descriptor, channel: Value) -> Value:
    """The integer that a normalized read takes for 1."""
    digits = texture.get("channel_bits") - (texture.get("kind") == Kind.signed).to(S32)
    return select(texture.has("srgb") & (channel < 3), _SRGB_ONE, (constant(S32, 1) << digits) - 1)


def _normalize(texture: Descriptor, value: Value, largest: Value) -> Value:
    result = texture.warp.variable(value)
    with texture.warp.when(texture.has("normalized_read")):
        result.set(bits(maximum(value, -largest).to(F32) / largest.to(F32)).view(S32))
    return result.get()


def _normalize_mean(texture: Descriptor, mean: Value, channel: Value) -> Value:
    """The filter's integers come out with 16 bits, however many the texels have."""
    largest, scale = (
        _largest(texture, channel),
        select(texture.get("kind") == Kind.signed, constant(S32, 0x7FFF), 0xFFFF),
    )
    stretched = mean * WHOLE + _floor(mean * 16) * (257 / 2048)  # the unit's way from 127 to 32767
    scaled = select(largest == 127, stretched, mean * scale.to(F64) / largest.to(F64))
    return _normalize(texture, truncate(_floor(scaled + 0.5), S32), scale)


def gathered(texture: Descriptor, words: str, channel: Value) -> Value:
    """One channel of a texel, as it passes through the filter alone."""
    value = texture.warp.variable(_channel(texture, words, channel))
    with texture.warp.when(texture.has("normalized_read")):
        value.set(_normalize_mean(texture, value.get().to(F64), channel))
    return value.get()


def nearest(footprint: Footprint) -> list[Value]:
    texture = footprint.texture
    words, results = footprint.fetch(constant(S32, 0)), spill([constant(S32, 0)] * CHANNELS)
    with _each_channel(texture) as channel:
        _write_row(
            results, channel * LANES, _normalize(texture, _channel(texture, words, channel), _largest(texture, channel))
        )
    return [read_row(results, S32, LANES * channel) for channel in range(CHANNELS)]


def _each_channel(texture: Descriptor) -> AbstractContextManager[Value]:
    return texture.warp.loop(
        constant(S32, 0), lambda each: each < minimum(texture.get("channels"), CHANNELS), lambda each: each + 1
    )


class Filter:
    """Weighted sums of texels, one for each channel."""

    def __init__(self, texture: Descriptor) -> None:
        self.texture, self.sums = texture, spill([constant(F64, -0.0)] * CHANNELS)

    def add(self, footprint: Footprint, whole: Value) -> None:
        """The unit filters up to four texels at once: a line, or one slice of a volume."""
        texture, axes = self.texture, len(footprint.corner)
        taps = range(1 << min(axes, 2))
        weights, values = (spill([constant(S32, 0)] * len(taps) * count) for count in (1, CHANNELS))
        footprint.pin_to_edges()

        def gather(first: Value, tap: Value) -> None:
            corner = (first + tap).view(S32)
            weight = footprint.weight(corner, whole)
            _write_row(weights, tap * LANES, weight)
            with texture.warp.when(weight >= 0):
                words = footprint.fetch(corner)
                with _each_channel(texture) as channel:
                    _write_row(values, (tap * CHANNELS + channel) * LANES, _channel(texture, words, channel))

        def add_slice(first: Value) -> None:
            fold(taps, lambda tap: gather(first, tap))
            with _each_channel(texture) as channel:
                terms = [
                    (read_row(weights, S32, tap * LANES), read_row(values, S32, (channel + tap * CHANNELS) * LANES))
                    for tap in taps
                ]
                _write_row(self.sums, channel * LANES, read_row(self.sums, F64, channel * LANES) + self._sum(terms))

        fold(range(0, 1 << axes, len(taps)), add_slice)

    def _sum(self, terms: list[tuple[Value, Value]]) -> Value:
        """Floats are first cut to the precision of the largest that has a weight."""
        texture = self.texture
        is_float, digits = (
            texture.get("kind") == Kind.float,
            select(texture.get("channel_bits") == 16, constant(S32, 10), 23),
        )
        counts = [(weight > 0) | (weight == 0) & is_float & ~is_finite(value.view(F32)) for weight, value in terms]
        terms = [
            (select(used, maximum(weight, 1), 0), value) for used, (weight, value) in zip(counts, terms, strict=True)
        ]
        numbers = [select(weight != 0, flush(value.view(F32)), -0.0) for weight, value in terms]
        top = functools.reduce(maximum, (bits(each).view(S32) >> 23 & 0xFF for each in numbers))
        exponent = (top - 127 - digits - _GUARD_BITS).to(S64)
        unit, per_unit = ((1023 + each << 52).view(F64) for each in (exponent, -exponent))
        total = constant(F64, -0.0)
        for (weight, value), number in zip(terms, numbers, strict=True):
            total += weight.to(F64) * select(
                is_float, intrinsic("trunc", number.to(F64) * per_unit) * unit, value.to(F64)
            )
        return total

    def results(self) -> list[Value]:
        texture, warp = self.texture, self.texture.warp
        results = spill([constant(S32, 0)] * CHANNELS)
        with _each_channel(texture) as channel:
            mean = read_row(self.sums, F64, channel * LANES) * (1 / WHOLE)
            with warp.when(texture.has("normalized_read")):
                _write_row(results, channel * LANES, _normalize_mean(texture, mean, channel))
            with warp.when(~texture.has("normalized_read")):  # to the texels' format, with ties away from zero
                single = select(is_finite(mean), (bits(mean) + (1 << 28) >> 29 << 29).view(F64), mean).to(F32)
                half = decode(encode(mean, F16, "rna"))
                _write_row(
                    results, channel * LANES, select(texture.get("channel_bits") == 16, half, loose(flush(single)))
                )
        return [read_row(results, S32, LANES * channel) for channel in range(CHANNELS)]


class CubeFace:
    """The face that a direction points at, and the normalized place on it."""

    def __init__(self, direction: Sequence[Value]) -> None:
        x, y, z = map(magnitude, direction)
        self._on_z = (z >= x) & (z >= y)
        self._on_y = ~self._on_z & (y >= x)
        self._negative = self._major(direction) < 0
        self.number = self._on_z.to(U32) * 4 + self._on_y.to(U32) * 2 + self._negative.to(U32)
        *minors, distance = self._turn(direction)
        self._scale = 1 / distance
        self._ratios = [each * self._scale for each in minors]
        self.place = [(each.to(F64) * 0.5 + 0.5).to(F32) for each in self._ratios]

    def _major(self, vector: Sequence[Value]) -> Value:
        x, y, z = vector
        return choose(self._on_z, z, choose(self._on_y, y, x))

    def _turn(self, vector: Sequence[Value]) -> list[Value]:
        """A vector along the face's two axes and its normal."""
        x, z, major = (choose(self._negative, -each, each) for each in (vector[0], vector[2], self._major(vector)))
        return [choose(self._on_y, vector[0], choose(self._on_z, x, -z)), choose(self._on_y, z, -vector[1]), major]

    def slope(self, step: Sequence[Value]) -> list[Value]:
        """How the place moves when the direction takes a small step."""
        *minors, outwards = self._turn(step[:3])
        return [(each - ratio * outwards) * self._scale * 0.5 for each, ratio in zip(minors, self._ratios, strict=True)]
