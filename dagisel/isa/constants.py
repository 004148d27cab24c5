"""Which constants an operand can hold, and how."""

from functools import lru_cache
from typing import Final

from dagisel.isa.inst import CONSTANT, LITERAL, Operand

FIRST_FLOAT_CODE: Final = 240
# 0.5, -0.5, 1, -1, 2, -2, 4, -4 and 1/(2 pi), in the order of their codes.
_F16: Final = (0x3800, 0xB800, 0x3C00, 0xBC00, 0x4000, 0xC000, 0x4400, 0xC400, 0x3118)
_F32: Final = (
    0x3F000000, 0xBF000000, 0x3F800000, 0xBF800000, 0x40000000, 0xC0000000, 0x40800000, 0xC0800000, 0x3E22F983,
)  # fmt: skip
_F64: Final = (
    0x3FE0 << 48, 0xBFE0 << 48, 0x3FF0 << 48, 0xBFF0 << 48, 0x4000 << 48, 0xC000 << 48, 0x4010 << 48, 0xC010 << 48,
    0x3FC45F306DC9C882,
)  # fmt: skip
# By operand type. Other 16-bit types read float codes in ways that are not worth using.
INLINE_FLOATS: Final[dict[str, tuple[int, ...]]] = {
    "f16": _F16, "pf16": _F16, "b32": _F32, "f32": _F32, "b64": _F64, "f64": _F64,
}  # fmt: skip
_WIDTHS: Final = {"b16": 16, "f16": 16, "bf16": 16, "b64": 64, "f64": 64}


@lru_cache(maxsize=4096)
def constant(bits: int, type: str = "b32") -> Operand | None:
    """The inline constant or literal that gives an operand of this type these bits, if there is one."""
    width = _WIDTHS.get(type, 32)
    bits &= (1 << width) - 1
    size = 2 if width == 64 else 1
    if bits <= 64:
        return Operand(CONSTANT, 128 + bits, size, bits)
    negated = (1 << width) - bits
    if negated <= 16:
        return Operand(CONSTANT, 192 + negated, size, bits)
    floats = INLINE_FLOATS.get(type, ())
    if bits in floats:
        return Operand(CONSTANT, FIRST_FLOAT_CODE + floats.index(bits), size, bits)
    if type == "f64":
        return None if bits & 0xFFFFFFFF else Operand(CONSTANT, LITERAL, size, bits >> 32)
    if type == "b64" and bits >> 31:  # the opcode decides how a literal is extended
        return None
    return Operand(CONSTANT, LITERAL, size, bits)


_SMALL_WORDS: Final = [constant(bits) for bits in range(65)]


def word(bits: int) -> Operand:
    """A 32-bit constant, which always has an encoding."""
    operand = _SMALL_WORDS[bits] if 0 <= bits <= 64 else constant(bits)
    assert operand is not None
    return operand


def inline_constant(code: int, type: str) -> Operand | None:
    """The inline constant that has this code, as an operand of this type reads it, if the code is one."""
    width = _WIDTHS.get(type, 32)
    if 128 <= code <= 208:
        bits = code - 128 if code <= 192 else 192 - code
    elif FIRST_FLOAT_CODE <= code < FIRST_FLOAT_CODE + len(_F32):
        bits = INLINE_FLOATS.get(type, _F32)[code - FIRST_FLOAT_CODE] >> (16 if type.endswith("bf16") else 0)
    else:
        return None
    return Operand(CONSTANT, code, 2 if width == 64 else 1, bits & (1 << width) - 1)
