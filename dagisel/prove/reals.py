"""Unknown floats, and the functions of dagisel/verify/floats.py for them. A test holds the two to each other.

Whatever needs no rounding is worked out on the bit patterns. The rest stays a formula until it is rounded, and is then
one symbol, which dagisel/prove/rounding.py works out if it is one of IEEE's operations.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Final, NamedTuple

from dagisel.ir import floats
from dagisel.ir.floats import MANTISSA_BITS, infinity_bits
from dagisel.ir.types import F64, Type
from dagisel.prove.symbols import Number, Symbol, choose, greater, lesser, make
from dagisel.verify.floats import FLOAT_FUNCTIONS, is_denormal, is_nan

NEAREST, UPWARD, DOWNWARD, TOWARD_ZERO = range(4)  # as MODE numbers them


class Formula(NamedTuple):
    """An exact value. Once it is rounded, each operand is a formula, a float's type, or None for an integer."""

    function: str
    operands: tuple[Any, ...]


class Rounded(NamedTuple):
    """The detail of a `float` symbol. Its operands are the formula's, and last the rounding mode."""

    formula: Formula
    type: Type
    estimate: str  # "close" or "rough" if it is the hardware's own, which no proof may take to be correctly rounded


class Real:
    def __init__(self, bits: Number, type: Type) -> None:
        self.bits = bits
        self.type = type
        self.sign = bits >> type.bits - 1
        self.size = bits & type.mask >> 1
        self.is_nan = is_nan(bits, type)
        self.is_finite = self.size < infinity_bits(type)

    def like(self, other: Real | float) -> Real:
        return other if isinstance(other, Real) else Real(floats.float_bits(other, self.type), self.type)

    def is_exactly(self, value: float) -> bool:
        return not isinstance(self.bits, Symbol) and self.bits == self.like(value).bits

    def negated(self) -> Real:
        return Real(self.bits ^ 1 << self.type.bits - 1, self.type)

    def rank(self) -> Number:
        """Its place among the numbers, where -0 is just below +0."""
        return choose(self.sign, ~self.size, self.size)

    def split(self) -> tuple[Number, Number]:
        """An integer and a power of two whose product is its size."""
        width = MANTISSA_BITS[self.type]
        field, bias = self.size >> width, infinity_bits(self.type) >> width + 1
        return self.size & (1 << width) - 1 | (field != 0) << width, greater(field, 1) - bias - width

    def __eq__(self, other: Any) -> Any:
        other = self.like(other)
        return (self.is_nan == 0) & ((self.bits == other.bits) | (self.size | other.size == 0))

    def __lt__(self, other: Real | float) -> Number:
        other = self.like(other)
        return (self.is_nan | other.is_nan == 0) & (self.size | other.size != 0) & (self.rank() < other.rank())

    def __ne__(self, other: Any) -> Any:
        return (self == other) ^ 1

    def __gt__(self, other: Real | float) -> Number:
        return self.like(other) < self

    def __le__(self, other: Real | float) -> Number:
        return (self < other) | (self == other)

    def __ge__(self, other: Real | float) -> Number:
        return self.like(other) <= self

    def __mul__(self, factor: float) -> Formula:
        return Formula("multiply", (self, factor))


def _fma(a: Real, b: Real | float, c: Real | float) -> Formula | Real:
    b, c = a.like(b), a.like(c)
    if b.is_exactly(1.0) and c.is_exactly(-0.0):  # to nearest; no rule does this in another mode
        return a
    if b.is_exactly(1.0) or b.is_exactly(-1.0):
        return Formula("add", _in_order(a.negated() if b.sign else a, c))
    return Formula("multiply", _in_order(a, b)) if c.is_exactly(-0.0) else Formula("fma", (*_in_order(a, b), c))


def _in_order(a: Real, b: Real) -> tuple[Real, Real]:
    """So that an opaque function commutes too."""
    if a.type is not b.type:
        return a, b
    return Real(lesser(a.bits, b.bits), a.type), Real(greater(a.bits, b.bits), a.type)


def _extreme(is_least: bool, a: Real, b: Real) -> Real:
    first = b.is_nan | (a.is_nan == 0) & ((a.rank() < b.rank()) == is_least)
    return Real(choose(first, a.bits, b.bits), a.type)


def _frexp(a: Real) -> tuple[Real, Number]:
    (digits, power), width = a.split(), MANTISSA_BITS[a.type]
    length, is_kept = digits.bit_length(), (a.size == 0) | (a.is_finite == 0)
    fraction = digits << width + 1 - length & (1 << width) - 1
    bits = a.sign << a.type.bits - 1 | a.like(0.5).bits | fraction
    return Real(choose(is_kept, a.bits, bits), a.type), choose(is_kept, 0, power + length)


def _to_integer(direction: str, a: Real, low: int, width: int, saturates: bool) -> Number:
    a = a if direction == "trunc" else Real(rounded(Formula(direction, (a,)), a.type), a.type)
    digits, power = a.split()
    size = choose(power < 0, digits >> -power, digits << lesser(power, width))
    size = choose(a.is_finite, size, choose(a.is_nan, 0, 1 << width))
    exact = choose(a.sign, -size, size)
    result = greater(low, lesser(exact, low + (1 << width) - 1))
    return result if saturates or (result == exact) & (a.is_nan == 0) else None


def _formula(function: str, *operands: Any) -> Formula:
    return Formula(function, operands)


def _power(a: Real | float, b: Number) -> Formula | Real | float:
    return (1.0, a)[b] if isinstance(b, int) and b in (0, 1) else Formula("power", (a, b))


def _divide(a: Real | float, b: Real | Formula) -> Formula:
    if isinstance(a, Real) and isinstance(b, Real) and a.is_exactly(-1.0):
        a, b = a.negated(), b.negated()
    return Formula("divide", (b.like(a) if isinstance(b, Real) else a, b))


# Of functions that are passed to others.
_NAMES: Final = ("floor", "ceil", "trunc", "round", "half_away", "log", "log2", "log10", "sin", "cos")
REAL_FUNCTIONS: Final[dict[str, object]] = {name: partial(_formula, name) for name in FLOAT_FUNCTIONS} | {
    **{name: name for name in _NAMES},
    **dict.fromkeys(("whole", "logarithm", "periodic"), _formula),
    "poison": None,
    "nan": math.nan,
    "tau": math.tau,
    "fma": _fma,
    "divide": _divide,
    "power": _power,
    "frexp": _frexp,
    "unordered": lambda a, b: a.is_nan | b.is_nan,
    "least": partial(_extreme, True),
    "greatest": partial(_extreme, False),
    "to_signed": lambda direction, a, r, saturates: _to_integer(direction, a, -1 << r - 1, r, saturates),
    "to_unsigned": lambda a, r, saturates: _to_integer("trunc", a, 0, r, saturates),
}


def rounded(value: Any, type: Type, mode: Number = 0, estimate: str = "") -> Number:
    """The bit pattern of an exact value."""
    if isinstance(value, float):
        return floats.rounded(value, type)
    if isinstance(value, Real) and value.type is type:
        return value.bits | value.is_nan << MANTISSA_BITS[type] - 1
    if isinstance(value, Real) and isinstance(value.bits, int) and value.type.bits < type.bits and not value.is_nan:
        return floats.rounded(floats.float_value(value.bits, value.type), type)
    args: list[Number] = []

    def shape(value: Any) -> Any:
        if isinstance(value, Formula):
            return Formula(value.function, tuple(map(shape, value.operands)))
        if isinstance(value, float):
            value = Real(floats.float_bits(value, F64), F64)
        args.append(value.bits if isinstance(value, Real) else value)
        return value.type if isinstance(value, Real) else None

    formula = shape(value if isinstance(value, Formula) else Formula("convert", (value,)))
    bits = make("float", (*args, mode), 0, type.mask, Rounded(formula, type, estimate))
    return rounded(Real(bits, type), type)  # so that even as an opaque function it gives no signalling NaN


def lemma_about(symbol: Symbol) -> Number:
    """What a proof may assume of a rounding that it does not work out."""
    formula, type, estimate = symbol.detail
    lemma = is_denormal(symbol, type) == 0 if formula in (("root", (type,)), ("log2", (type,))) else 1
    if estimate != "close" or formula not in (("divide", (type, type)), ("root", (type,))) or type is F64:
        return lemma
    # The hardware's reciprocals and roots are at most 1 ulp off, and only where both values are normal.
    exact = make("float", symbol.args, 0, type.mask, Rounded(formula, type, ""))
    a, b = Real(symbol, type), Real(exact, type)
    are_normal = a.is_finite & b.is_finite & (lesser(a.size, b.size) >> MANTISSA_BITS[type] != 0)
    return lemma & choose(b.is_nan, a.is_nan, abs(symbol - exact) <= are_normal)
