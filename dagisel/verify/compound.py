"""The names in a meaning that is made of other operations: an instruction's, or a `compound` operation's.

All take and give bit patterns, which may be numbers or symbols.
"""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING, Any, Final

from dagisel.ir.floats import float_bits
from dagisel.ir.types import BF16, F16, F32, F64, I1, I32, Type
from dagisel.prove.symbols import Number, as_signed, choose, greater, lesser
from dagisel.rules.operations import OPERATIONS
from dagisel.verify.floats import is_nan

if TYPE_CHECKING:
    from dagisel.verify.meaning import Arithmetic

# The bits of the fraction, the exponent's bias, and the code after the largest number.
_BYTE_FLOATS: Final = {"fp8": (3, 7, 0x7F), "bf8": (2, 15, 0x7C)}


class Open(Exception):
    """The meaning does not say what comes of these operands."""


def replaced(bits: Number, index: Number, width: int, field: Number) -> Number:
    return sum(
        [choose(index == at, field, bits >> at * width & (1 << width) - 1) << at * width for at in range(32 // width)]
    )


def to_byte_float(format: str, x: Number, noise: Number | None = None) -> Number:
    """The nearest to an f32; or with 32 bits of noise, one of its two neighbours, the nearer the likelier."""
    width, bias, beyond = _BYTE_FLOATS[format]
    field = x >> 23 & 255
    digits, excess = x & 0x7FFFFF | (field != 0) << 23, field - 128 + bias
    fixed = digits << 9 + width >> lesser(greater(-excess, 0), 40)  # with 32 bits after the point
    noise = 0x7FFFFFFF + (fixed >> 32 & 1) if noise is None else noise
    code = lesser((greater(excess, 0) << width) + (fixed + noise >> 32), beyond)
    return x >> 31 << 7 | choose(is_nan(x, F32), 0x7F, code)


class Compound:
    def __init__(self, arithmetic: Arithmetic, result: Type, source: Type) -> None:
        """An operation's F stands for `result`, and its G for `source`."""
        self.arithmetic = arithmetic
        self.types = {"b": I1, "F": result, "G": source}

    def names(self, meaning: str) -> dict[str, Any]:
        words = re.findall(r"[a-z]\w*", meaning)
        names = self.arithmetic.functions | {word: getattr(self, word) for word in words if word in vars(Compound)}
        names |= {"replaced": replaced, "to_byte_float": to_byte_float}
        names |= {"f16": F16, "bf16": BF16, "f32": F32, "number": partial(float_bits, type=self.types["F"])}
        for word in words:
            if word.replace("_", ".") in OPERATIONS and word != "abs":
                names[word] = partial(self._apply, word.replace("_", "."), self.types)
        return names

    def _apply(self, name: str, types: dict[str, Type], *operands: Number) -> Number:
        type, *kinds = [types.get(letter, I32) for letter in OPERATIONS[name].types]
        operands = tuple([bits & kind.mask for bits, kind in zip(operands, kinds, strict=True)])
        value = self.arithmetic.apply(name, type, kinds, list(operands))
        if value.is_poison:
            raise Open
        return value.bits

    def _on_doubles(self, name: str, *operands: Number) -> Number:
        return self._apply(name, {"F": F64}, *operands)

    def convert(self, x: Number, source: Type, result: Type, op: str = "") -> Number:
        op = op or ("fpext" if source.bits < result.bits else "fptrunc")
        return self._apply(op, {"F": result, "G": source}, x)

    def scaled(self, x: Number, factor: int) -> Number:
        """The integer nearest to an f32 times a factor; 0 for a NaN."""
        product = self._on_doubles("fmul", self.convert(x, F32, F64), float_bits(factor, F64))
        return as_signed(self._on_doubles("fptosi.sat", self._on_doubles("roundeven", product)), 32)

    def outweighs(self, a: Number, b: Number) -> Number:
        return self._apply("foge", {"F": F32, "b": I1}, a & 0x7FFFFFFF, b & 0x7FFFFFFF)

    def cube(self, *direction: Number) -> tuple[Number, ...]:
        """The face of a cube map that it points at, the two coordinates there, and twice its major axis."""
        on_floats = {"F": F32, "b": I1}
        x, y, z = (self._apply("canonicalize", on_floats, each) for each in direction)
        minus_x, minus_y, minus_z = (each ^ 1 << 31 for each in (x, y, z))
        faces = ((minus_z, minus_y), (z, minus_y), (x, z), (x, minus_z), (x, minus_y), (minus_x, minus_y))
        axis = 2 if self.outweighs(z, x) & self.outweighs(z, y) else 1 if self.outweighs(y, x) else 0
        face = 2 * axis + bool(self._apply("folt", on_floats, direction[axis], 0))
        twice = self._apply("fmul", on_floats, direction[axis], float_bits(2.0, F32))
        return float_bits(face, F32), *faces[face], twice

    def from_byte_float(self, format: str, code: Number) -> Number:
        """The low byte, as an f32."""
        if format == "bf8":
            return self.convert(code << 8, F16, F32)
        small = self.convert((code & 0x80) << 8 | (code & 0x7F) << 7, F16, F32)
        return choose(code & 0x7F == 0x7F, 0x7FC00000, self._apply("ldexp", {"F": F32}, small, 8))

    def _dot(self, left: list[Number], right: list[Number], kind: Type, addend: Number, type: Type) -> Number:
        """In doubles. AMD does not say how precise the hardware is."""
        total = 0
        for pair in zip(left, right, strict=True):
            product = self._on_doubles("fmul", *[self.convert(each, kind, F64) for each in pair])
            total = self._on_doubles("fadd", total, product)
        return self.convert(self._on_doubles("fadd", total, self.convert(addend, type, F64)), F64, type)

    def dot2(self, a: Number, b: Number, kind: Type, addend: Number, type: Type) -> Number:
        return self._dot([a, a >> 16], [b, b >> 16], kind, addend, type)

    def dot4(self, a_format: str, a: Number, b_format: str, b: Number, addend: Number) -> Number:
        left, right = (
            [self.from_byte_float(format, bits >> at) for at in range(0, 32, 8)]
            for format, bits in ((a_format, a), (b_format, b))
        )
        return self._dot(left, right, F32, addend, F32)
