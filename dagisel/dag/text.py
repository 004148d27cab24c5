"""Constants, flags and names as messages and views write them."""

from dagisel.ir.floats import float_value
from dagisel.ir.model import FLAGS
from dagisel.ir.types import FLOAT, Type, signed


def constant_text(type: Type, bits: int) -> str:
    if type.kind == FLOAT and type.bits <= 64:
        text = f"{float_value(bits, type):.9g}"
        return text + ".0" if text.lstrip("-").isdigit() else text
    number = signed(bits, type.bits) if type.bits > 1 else bits
    return str(number) if abs(number) < 4097 else hex(bits)


def flag_words(flags: int) -> list[str]:
    if flags & FLAGS["fast"] == FLAGS["fast"]:
        return ["fast", *flag_words(flags & ~FLAGS["fast"])]
    return [name for name, bit in FLAGS.items() if bit.bit_count() == 1 and flags & bit]


def printable(text: str) -> str:
    """Spells control characters as LLVM does, so that a name is one line of valid XML."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() else "".join(f"\\{byte:02X}" for byte in char.encode("utf-8", "surrogateescape"))
        for char in text
    )
