"""The MODE register, which steers a wave's float instructions, and the operand that names a field of it."""

from typing import Final

MODE: Final = 1  # its number among the hardware registers

ROUNDING: Final = 0xF  # two bits for f32, then two for f16 and f64
DENORMALS: Final = 0xF0  # likewise
IEEE: Final = 1 << 9
EVERY_BIT: Final = 0xFFFFFFFF


def field_of(bits: int, register: int = MODE) -> int:
    """The operand of s_getreg or s_setreg for a run of bits."""
    return register | (bits & -bits).bit_length() - 1 << 6 | bits.bit_count() - 1 << 11


def mode_bits(field: int) -> int:
    """The bits of MODE that such an operand names."""
    return (2 << (field >> 11 & 31)) - 1 << (field >> 6 & 31) & EVERY_BIT if field & 63 == MODE else 0
