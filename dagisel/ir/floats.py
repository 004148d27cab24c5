"""Floating-point values as bit patterns."""

import math
import struct
from typing import TYPE_CHECKING, Final

from dagisel.ir.types import BF16, F16, F32, F64, Type

if TYPE_CHECKING:
    from fractions import Fraction

_PACKING: Final = {F16: "<e", F32: "<f", F64: "<d"}
MANTISSA_BITS: Final = {F16: 10, BF16: 7, F32: 23, F64: 52}


def float_bits(value: float, type: Type) -> int:
    """The pattern of a value that the type holds."""
    if type is BF16:
        return float_bits(value, F32) >> 16
    return int.from_bytes(struct.pack(_PACKING[type], value), "little")


def float_value(bits: int, type: Type) -> float:
    if type is BF16:
        return float_value(bits << 16, F32)
    return float(struct.unpack(_PACKING[type], bits.to_bytes(type.bits // 8, "little"))[0])


def infinity_bits(type: Type) -> int:
    return type.mask >> 1 >> MANTISSA_BITS[type] << MANTISSA_BITS[type]


def parse_float(text: str, type: Type) -> int:
    """The pattern of a constant as LLVM prints it."""
    if not text.startswith("0x"):
        return float_bits(float(text), type)
    if text[2] == "L":
        return int(text[19:] + text[3:19], 16)
    if text[2] in "HR":
        return int(text[3:], 16)
    bits = int(text, 16)
    if type is F64:
        return bits
    if bits >> 52 & 0x7FF == 0x7FF:  # by hand, since the host would quiet a signalling NaN
        return bits >> 63 << 31 | bits >> 29 & 0x7FFFFFFF
    return float_bits(float_value(bits, F64), F32)


def is_ordinary(bits: int, type: Type) -> bool:
    """Whether it is zero, normal or infinite, so that no mode of the hardware changes it."""
    magnitude = bits & type.mask >> 1
    return magnitude == 0 or 1 << MANTISSA_BITS[type] <= magnitude <= infinity_bits(type)


def rounded(value: "int | float | Fraction", type: Type, toward_zero: bool = False) -> int:
    """The bit pattern of the nearest number, ties to even."""
    mantissa, infinity = MANTISSA_BITS[type], infinity_bits(type)
    if value != value:
        return infinity | 1 << mantissa - 1
    is_negative = math.copysign(1, value) < 0 if isinstance(value, float) else value < 0
    sign = is_negative << type.bits - 1
    if value == 0 or value in (math.inf, -math.inf):
        return sign | (infinity if value else 0)
    top, bottom = value.as_integer_ratio()
    top = abs(top)
    exponent = top.bit_length() - bottom.bit_length()
    exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
    least = 1 - (infinity >> mantissa + 1)
    exponent = max(exponent, least)
    top, bottom = top << max(mantissa - exponent, 0), bottom << max(exponent - mantissa, 0)
    digits, rest = divmod(top, bottom)
    digits += not toward_zero and (2 * rest, digits & 1) > (bottom, 0)
    return sign | min(digits + (exponent - least << mantissa), infinity - toward_zero)
