"""Respells the IR of newer LLVM releases, as Triton prints it, for the LLVM 22 parser in llvmlite.

    fmul float %x, f0x3FB8AA3B      fmul float %x, 0x3FF7154760000000
    fmul half %x, 3.000490e-01      fmul half %x, 0xH34CD
    "amdgpu11.00-amd-amdhsa"        "amdgcn-amd-amdhsa", and the chip gfx1100

Every line stays where it was.
"""

import math
import re
from typing import Final

from dagisel.host import NO_FORK
from dagisel.ir.floats import MANTISSA_BITS, float_bits, float_value, infinity_bits
from dagisel.ir.types import BF16, F16, F32, F64, Type

STRING_OR_COMMENT: Final = r'"[^"]*"|;[^\r\n]*|/\*[\s\S]*?(?:\*/|\Z)'
_TYPES: Final = {"half": F16, "bfloat": BF16, "float": F32, "double": F64}
_TYPE_OR_CONSTANT: Final = (
    rf"{STRING_OR_COMMENT}|(?<![-\w.$%@!])(half|bfloat|float|double|fp128|x86_fp80|ppc_fp128|f0x[0-9A-Fa-f]+"
    r"|[-+](?:inf|qnan|s?nan\(0x[0-9A-Fa-f]+\))|[-+]?\d{1,400}\.\d{0,800}(?:[eE][-+]?\d+)?)(?![-\w.$:])"
)


def split_triple(triple: str) -> tuple[str, str]:
    """The triple as LLVM 22 spells it, and the chip that it names, if any."""
    match = re.fullmatch(r"amdgpu(?:(\d+\.\w+)|\d*)(-.*)?", triple)
    if match is None:
        return triple, ""
    return "amdgcn" + (match[2] or ""), "gfx" + match[1].replace(".", "") if match[1] else ""


def respell_floats(text: str) -> str:
    """A constant always has the last floating-point type that was written before it."""
    pieces = []
    copied = 0
    type: Type | None = None
    for match in re.finditer(_TYPE_OR_CONSTANT, text):
        word = match[1]
        if not word:
            continue
        if word[0].isalpha() and not word.startswith("f0x"):
            type = _TYPES.get(word)
        elif type is not None and 0 <= (bits := _pattern(word, type)) <= type.mask:
            pieces += [text[copied : match.start()], _spell(bits, type)]
            copied = match.end()
    return "".join([*pieces, text[copied:]])


def _pattern(word: str, type: Type) -> int:
    """The bits of a constant, or -1 if the type cannot hold it, which leaves the error to the parser."""
    with NO_FORK:
        from fractions import Fraction  # slow to import, and most IR never needs it

    if word.startswith("f0x"):
        return int(word[3:], 16)
    sign = int(word[0] == "-") << type.bits - 1
    word = word.lstrip("-+")
    quiet = 1 << MANTISSA_BITS[type] - 1
    if word in ("inf", "qnan"):
        return sign | infinity_bits(type) | (quiet if word == "qnan" else 0)
    if word.endswith(")"):
        payload = int(word[word.index("(") + 1 : -1], 16)
        mantissa = payload if word[0] == "s" else payload | quiet
        return sign | infinity_bits(type) | mantissa if mantissa and payload < quiet else -1
    value = float(word)
    if value in (0.0, math.inf):
        return -1 if value else sign
    # Rounded from the digits themselves, since going through a double would round twice.
    exponent = max(math.frexp(value)[1], math.frexp(float_value(quiet << 1, type))[1])
    last_place = Fraction(2) ** (exponent - 1 - MANTISSA_BITS[type])
    rounded = round(Fraction(word) / last_place) * last_place
    return sign | float_bits(float(rounded), type) if rounded <= float_value(infinity_bits(type) - 1, type) else -1


def _spell(bits: int, type: Type) -> str:
    if type is F16 or type is BF16:
        return f"0x{'H' if type is F16 else 'R'}{bits:04X}"
    if type is F32:  # written as a double; a NaN is widened by hand, since the host would quiet it
        is_nan = bits & 0x7FFFFFFF > infinity_bits(F32)
        widened = bits >> 31 << 63 | infinity_bits(F64) | (bits & 0x7FFFFF) << 29
        bits = widened if is_nan else float_bits(float_value(bits, F32), F64)
    return f"0x{bits:016X}"
