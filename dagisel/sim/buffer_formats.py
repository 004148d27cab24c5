"""The element formats of buffer_*_format and tbuffer instructions, and their conversions to and from registers."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from dagisel.sim import floats
from dagisel.sim.fault import Fault
from dagisel.sim.lanes import Lanes, fields_of, pack, sign_extend


@dataclass(frozen=True)
class Format:
    widths: tuple[int, ...]  # of the components, from the lowest bit up
    kind: str

    @property
    def size(self) -> int:
        return sum(self.widths) // 8

    @property
    def _is_integer(self) -> bool:
        return self.kind.endswith("int")

    def stored_size(self, count: int) -> int:
        """32-bit components that a store does not give are left alone; narrower ones become zero."""
        return min(self.size, 4 * count) if self.widths[0] == 32 else self.size

    def unpack(self, words: Lanes, selects: int, count: int, halves: bool, in_range: Lanes) -> Lanes:
        """Registers from an element's words. A select of 0 or 1 gives that number, and 4 to 7 a component."""
        zero = np.zeros(words.shape[1], np.uint32)
        one = zero + (1 if self._is_integer else 0x3F800000)
        components = [zero, zero, zero, one * in_range]
        for index, width in enumerate(self.widths):
            word, shift = divmod(sum(self.widths[:index]), 32)
            components[index] = self._widen(words[word].astype(np.int64) >> shift & (1 << width) - 1, width)
        choices = [zero, one, zero, zero, *components]
        values = [choices[selects >> 3 * index & 7] for index in range(count)]
        if not halves:
            return np.array(values)
        if not self._is_integer:
            narrow = floats.half_toward_zero if self.widths[0] == 32 else lambda x: x.astype(np.float16)
            values = [floats.bits(narrow(value.view(np.float32))) for value in values]
        return np.array([pack(low, high) for low, high in zip(values[0::2], [*values[1::2], zero])])

    def _widen(self, field: Lanes, width: int) -> Lanes:
        if self.kind == "float" and width < 32:
            half = field if width == 16 else field << 15 - width  # the small floats have no sign
            return floats.bits(half.astype(np.uint16).view(np.float16).astype(np.float32))
        signed = self.kind[0] == "s"
        number: Lanes = sign_extend(field, width) if signed else field
        if self._is_integer or self.kind == "float":
            return number.astype(np.uint32)
        if self.kind.endswith("norm"):
            number = np.maximum(number / ((1 << width - signed) - 1), -1)
        return floats.bits(number.astype(np.float32))

    def pack(self, registers: Lanes, count: int, halves: bool) -> Lanes:
        """An element's words from registers."""
        values = list(registers)
        if halves:
            values = [half for word in values for half in fields_of(word, 16, self.kind == "sint").T]
            if not self._is_integer:
                values = [floats.bits(x.astype(np.uint16).view(np.float16).astype(np.float32)) for x in values]
        words = np.zeros((-(-self.stored_size(count) // 4), registers.shape[1]), np.uint32)
        for index, (width, value) in enumerate(zip(self.widths, values[:count])):
            word, shift = divmod(sum(self.widths[:index]), 32)
            field = self._narrow(value.astype(np.uint32), width).astype(np.int64) & (1 << width) - 1
            words[word] |= (field << shift).astype(np.uint32)
        return words

    def _narrow(self, value: Lanes, width: int) -> Lanes:
        if width == 32:
            return value
        number = value.view(np.float32)
        if self.kind == "float":
            half = floats.bits((number if width == 16 else np.maximum(number, 0)).astype(np.float16))
            return half if width == 16 else half >> 15 - width
        signed = self.kind[0] == "s"
        largest = (1 << width - signed) - 1
        if self._is_integer:
            number = value.view(np.int32) if signed else value
        elif self.kind.endswith("norm"):
            number = np.rint(np.clip(floats.wide(number), -1, 1) * largest)
        clipped: Lanes = np.clip(np.nan_to_num(number), (-largest - 1) * signed, largest)
        return clipped


_FIXED: Final = ("unorm", "snorm", "uscaled", "sscaled", "uint", "sint")
_WORDS: Final = ("uint", "sint", "float")
# In the order of their numbers, from 1.
_FORMATS: Final = [
    Format(widths, kind)
    for widths, kinds in (
        ((8,), _FIXED), ((16,), (*_FIXED, "float")), ((8, 8), _FIXED), ((32,), _WORDS), ((16, 16), (*_FIXED, "float")),
        ((11, 11, 10), ("float",)), ((10, 11, 11), ("float",)), ((2, 10, 10, 10), ("unorm", "snorm", "uint", "sint")),
        ((10, 10, 10, 2), _FIXED), ((8,) * 4, _FIXED), ((32, 32), _WORDS), ((16,) * 4, (*_FIXED, "float")),
        ((32,) * 3, _WORDS), ((32,) * 4, _WORDS),
    )
    for kind in kinds
]  # fmt: skip


def format_numbered(number: int) -> Format:
    if not 1 <= number <= len(_FORMATS):
        raise Fault(f"buffer format {number} is not valid")
    return _FORMATS[number - 1]
