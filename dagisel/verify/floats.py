"""The functions in which targets/operations.txt says what floating-point operations mean. They are exact."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Final

from dagisel.ir.floats import MANTISSA_BITS, infinity_bits
from dagisel.ir.types import Type
from dagisel.prove.symbols import Number, choose

Exact = float | Fraction
# By width: the exponent of denormals, as frexp counts, and how far apart two exponents are if their quotient is zero.
UNDERFLOWS: Final = {16: (-14, 26), 32: (-126, 151), 64: (-1022, 1076)}


def flushed(bits: Number, type: Type) -> Number:
    return choose(bits & infinity_bits(type), bits, bits & 1 << type.bits - 1)


def is_nan(bits: Number, type: Type) -> Number:
    return bits & type.mask >> 1 > infinity_bits(type)


def is_signalling(bits: Number, type: Type) -> Number:
    return is_nan(bits, type) & (bits >> MANTISSA_BITS[type] - 1 & 1 == 0)


def is_denormal(bits: Number, type: Type) -> Number:
    return flushed(bits, type) != bits


def float_class(bits: Number, type: Type) -> Number:
    """Its bit in the mask of llvm.is.fpclass."""
    size = bits & type.mask >> 1
    rank = (size > 0) + (size >= 1 << MANTISSA_BITS[type]) + (size >= infinity_bits(type))
    return choose(is_nan(bits, type), is_signalling(bits, type) ^ 1, choose(bits >> type.bits - 1, 5 - rank, 6 + rank))


def fma(a: float, b: float, c: float) -> Exact:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    return Fraction(a) * Fraction(b) + Fraction(c) if math.isfinite(c) else c


def divide(a: float, b: float) -> Exact:
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def fix_quotient(quotient: float, b: float, a: float, width: int) -> Exact:
    exact = divide(a, b)
    if isinstance(exact, float):
        return exact
    least, span = UNDERFLOWS[width]
    if max(math.frexp(b)[1], least) - max(math.frexp(a)[1], least) > span:
        quotient = 0.0
    return math.copysign(quotient if quotient == quotient else math.inf, 1 if exact > 0 else -1)


def root(a: float) -> float:
    return math.nan if a < 0 else math.sqrt(a)


def power(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except OverflowError:
        return -math.inf if a < 0 and b % 2 == 1 else math.inf
    except ValueError:
        return math.nan if a else math.copysign(math.inf, a if b % 2 == 1 else 1)


def exponential(a: float) -> float:
    return math.inf if a > 700 else math.exp(a)


def logarithm(function: Callable[[float], float], a: float) -> float:
    return math.nan if a < 0 else function(a) if a else -math.inf


def periodic(function: Callable[[float], float], a: float) -> float:
    return function(a) if math.isfinite(a) else math.nan


def half_away(a: Fraction) -> int:
    return math.floor(abs(a) + Fraction(1, 2)) * (-1 if a < 0 else 1)


def whole(function: Callable[[Fraction], int], a: float) -> float:
    return math.copysign(function(Fraction(a)), a) if math.isfinite(a) else a


def unordered(a: float, b: float) -> bool:
    return a != a or b != b


def _order(value: float) -> tuple[float, float]:
    """-0 is less than +0."""
    return value, math.copysign(1, value)


def least(a: float, b: float) -> float:
    return a if b != b else b if a != a else min(a, b, key=_order)


def greatest(a: float, b: float) -> float:
    return a if b != b else b if a != a else max(a, b, key=_order)


def scale(a: float, n: int) -> Exact:
    return Fraction(a) * Fraction(2) ** max(-3000, min(n, 3000)) if a and math.isfinite(a) else a


def _to_integer(function: Callable[[Fraction], int], a: float, low: int, width: int, saturates: bool) -> int | None:
    exact = function(Fraction(a)) if math.isfinite(a) else ((a > 0) - (a < 0)) << width
    result = max(low, min(exact, low + (1 << width) - 1))
    return result if saturates or result == exact and a == a else None


def to_signed(function: Callable[[Fraction], int], a: float, width: int, saturates: bool) -> int | None:
    return _to_integer(function, a, -1 << width - 1, width, saturates)


def to_unsigned(a: float, width: int, saturates: bool) -> int | None:
    return _to_integer(math.trunc, a, 0, width, saturates)


_OWN: Final = (
    fma, divide, fix_quotient, root, power, exponential, logarithm, periodic, half_away, whole, unordered, least,
    greatest, scale, to_signed, to_unsigned,
)  # fmt: skip
FLOAT_FUNCTIONS: Final[dict[str, object]] = (
    {function.__name__: function for function in _OWN}
    | {name: getattr(math, name) for name in "nan tau floor ceil trunc frexp log log2 log10 sin cos".split()}
    | {"poison": None}
)
