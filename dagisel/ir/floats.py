"""Floating-point values as bit patterns."""

import struct
from typing import Final

from dagisel.ir.types import BF16, F16, F32, F64, Type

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
