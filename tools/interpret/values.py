"""What a scalar can be: its bits, a pointer, a span of floats, or open. A vector or an aggregate is a list."""

import math
import struct
from fractions import Fraction
from typing import NamedTuple

from dagisel.ir import types

MANTISSA_BITS = {"half": 10, "bfloat": 7, "float": 23, "double": 52}


class Open(NamedTuple):
    """Any value will do, unless it is UNKNOWN: that has a right value, which the interpreter cannot work out."""

    reason: str


POISON, UNDEF, RACE, NAN, ROUNDING, UNKNOWN = map(
    Open, ("poison", "undef", "a race", "a NaN's bits", "rounding", "unknown")
)


class Pointer(NamedTuple):
    memory: object
    offset: int


class Span(NamedTuple):
    """Any float from `low` to `high`, by `rank`, or any NaN if `nan` is set."""

    low: int
    high: int
    nan: bool

    @property
    def reason(self):
        return (ROUNDING if self.low <= self.high else NAN).reason

    def allows(self, bits, type):
        return self.nan if math.isnan(to_float(bits, type)) else self.low <= rank(bits, type) <= self.high


class Parts(NamedTuple):
    """A scalar cast from (type, value) pairs, not all of them exact. It is open, but a store keeps the parts."""

    parts: tuple


class Stuck(Exception):
    """The interpreter cannot go on."""


class Undefined(Exception):
    """The work-item's behaviour is undefined, and there is no telling where it goes next."""


def signed(bits, width):
    return bits - (bits >> width - 1 << width)


def filled(type, value):
    return value if type.kind < types.VECTOR else [filled(type.member(at), value) for at in range(type.count)]


def openness(*values):
    """Why a result of these scalars is not exact, or None if it is."""
    found = [
        openness(*(part for _, part in value.parts))
        if isinstance(value, Parts)
        else UNKNOWN
        if isinstance(value, Pointer)
        else Open(value.reason)
        for value in values
        if not isinstance(value, int)
    ]
    return min(found, key=lambda open: (open != POISON, open != UNKNOWN), default=None)


def infinity(type):
    if type.name not in MANTISSA_BITS:
        raise Stuck(f"the type {type}")
    return type.mask >> 1 >> MANTISSA_BITS[type.name] << MANTISSA_BITS[type.name]


def rank(bits, type):
    """Floats in their order, with -0 just below +0. It is its own inverse, given the rank's low bits."""
    return signed(bits ^ type.mask >> 1 if bits >> type.bits - 1 else bits, type.bits)


def unrank(number, type):
    return rank(number & type.mask, type) & type.mask


def to_float(bits, type):
    if type.name == "bfloat":
        return to_float(bits << 16, types.F32)
    return struct.unpack({16: "<e", 32: "<f", 64: "<d"}[type.bits], bits.to_bytes(type.bits // 8, "little"))[0]


def to_bits(number, type):
    """The nearest float to an int, a Fraction or a float that is no NaN."""
    sign = (number < 0 or number == 0 and math.copysign(1, number) < 0) << type.bits - 1
    if number == 0 or abs(number) == math.inf:
        return sign | (infinity(type) if number else 0)
    size, mantissa = abs(Fraction(number)), MANTISSA_BITS[type.name]
    least = 1 - (infinity(type) >> mantissa + 1)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent = max(exponent - (size < Fraction(2) ** exponent), least)
    return sign | min(
        (exponent - least << mantissa) + round(size / Fraction(2) ** (exponent - mantissa)), infinity(type)
    )


def bitcast(value, source, target):
    old, new = source.scalar, target.scalar
    values = value if source.kind == types.VECTOR else [value]
    parts = [part for one in values for part in (one.parts if isinstance(one, Parts) else [(old, one)])]
    results = [_field(parts, start, new) for start in range(0, target.bits, new.bits)]
    return results if target.kind == types.VECTOR else results[0]


def _field(parts, start, type):
    inside, at = [], 0
    for part_type, part in parts:
        low, high = max(start, at), min(start + type.bits, at + part_type.bits)
        if high - low == part_type.bits:
            inside.append((part_type, part))
        elif low < high:
            cut = openness(part) or part >> low - at & (1 << high - low) - 1
            inside.append((types.integer(high - low), cut))
        at += part_type.bits
    if open := openness(*(part for _, part in inside)):
        return POISON if open == POISON else inside[0][1] if inside[0][0] is type else Parts(tuple(inside))
    bits = 0
    for part_type, part in reversed(inside):
        bits = bits << part_type.bits | part
    return bits
