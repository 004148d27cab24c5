"""What the DAG's floating-point operations mean, worked out exactly and rounded once."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Final

from dagisel.ir.floats import MANTISSA_BITS, float_value, infinity_bits
from dagisel.ir.types import Type

Exact = float | Fraction


def rounded(value: Exact, type: Type, toward_zero: bool = False) -> int:
    """The bit pattern of the nearest number, ties to even."""
    mantissa, infinity = MANTISSA_BITS[type], infinity_bits(type)
    if value != value:
        return infinity | 1 << mantissa - 1
    is_negative = math.copysign(1, value) < 0 if isinstance(value, float) else value < 0
    sign = is_negative << type.bits - 1
    if value == 0 or abs(value) == math.inf:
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


def flushed(bits: int, type: Type) -> int:
    return bits if bits & infinity_bits(type) else bits & 1 << type.bits - 1


def is_nan(bits: int, type: Type) -> bool:
    return bits & type.mask >> 1 > infinity_bits(type)


def float_class(bits: int, type: Type) -> int:
    """Its bit in the mask of llvm.is.fpclass."""
    if is_nan(bits, type):
        return bits >> MANTISSA_BITS[type] - 1 & 1
    value = float_value(bits, type)
    size = 0 if value == 0 else 1 if flushed(bits, type) != bits else 2 if math.isfinite(value) else 3
    return 5 - size if bits >> type.bits - 1 else 6 + size


def fma(a: float, b: float, c: float) -> Exact:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    return Fraction(a) * Fraction(b) + Fraction(c) if math.isfinite(c) else c


def _divide(a: float, b: float) -> Exact:
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def _fix_quotient(quotient: float, b: float, a: float) -> Exact:
    exact = _divide(a, b)
    if isinstance(exact, float):
        return exact
    return math.copysign(quotient if quotient == quotient else math.inf, 1 if exact > 0 else -1)


def _root(a: float) -> float:
    return math.nan if a < 0 else math.sqrt(a)


def _power(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except OverflowError:
        return -math.inf if a < 0 and b % 2 == 1 else math.inf
    except ValueError:
        return math.nan if a else math.copysign(math.inf, a if b % 2 == 1 else 1)


def _logarithm(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda a: math.nan if a < 0 else function(a) if a else -math.inf


def _periodic(function: Callable[[float], float], scale: float) -> Callable[[float], float]:
    return lambda a: function(a * scale) if math.isfinite(a * scale) else math.nan


def _whole(function: Callable[[Fraction], int]) -> Callable[[float], float]:
    return lambda a: math.copysign(function(Fraction(a)), a) if math.isfinite(a) else a


def _extreme(choose: Callable[..., float], keeps_nan: bool) -> Callable[[float, float], float]:
    """-0 is less than +0."""

    def extreme(a: float, b: float) -> float:
        if a != a or b != b:
            return math.nan if keeps_nan else a if b != b else b
        return choose(a, b, key=lambda value: (value, math.copysign(1, value)))

    return extreme


def _scale(a: float, n: int) -> Exact:
    return Fraction(a) * Fraction(2) ** max(-3000, min(n, 3000)) if a and math.isfinite(a) else a


# Float operands are Python floats, and integer ones signed.
ARITHMETIC: Final[dict[str, Callable[..., Exact]]] = {
    "fadd": lambda a, b: fma(a, 1.0, b),
    "fsub": lambda a, b: fma(b, -1.0, a),
    "fmul": lambda a, b: fma(a, b, -0.0),
    **dict.fromkeys(("fma", "fmuladd"), fma),
    **dict.fromkeys(("fdiv", "fdiv.exact", "amdgcn.fdiv.fast"), _divide),
    **dict.fromkeys(("canonicalize", "fpext", "fptrunc", "fptrunc.towardzero"), lambda a: a),
    **dict.fromkeys(("sqrt", "amdgcn.sqrt"), _root),
    **dict.fromkeys(("exp2", "amdgcn.exp2"), lambda a: _power(2, a)),
    **dict.fromkeys(("log2", "amdgcn.log"), _logarithm(math.log2)),
    **dict.fromkeys(("minnum", "minimumnum"), _extreme(min, False)),
    **dict.fromkeys(("maxnum", "maximumnum"), _extreme(max, False)),
    **dict.fromkeys(("frexp.mantissa", "amdgcn.frexp.mant"), lambda a: math.frexp(a)[0]),
    **dict.fromkeys(("pow", "powi"), _power),
    **dict.fromkeys(("amdgcn.rsq", "amdgcn.rsq.clamp"), lambda a: _divide(1.0, _root(a))),
    "minimum": _extreme(min, True),
    "maximum": _extreme(max, True),
    "exp": lambda a: math.exp(a) if not a > 700 else math.inf,
    "exp10": lambda a: _power(10, a),
    "log": _logarithm(math.log),
    "log10": _logarithm(math.log10),
    "sin": _periodic(math.sin, 1),
    "cos": _periodic(math.cos, 1),
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "ftrunc": _whole(math.trunc),
    "roundeven": _whole(round),
    "round": _whole(lambda a: math.floor(abs(a) + Fraction(1, 2))),
    "ldexp": _scale,
    "amdgcn.rcp": lambda a: _divide(1.0, a),
    "amdgcn.sin": _periodic(math.sin, math.tau),
    "amdgcn.cos": _periodic(math.cos, math.tau),
    "amdgcn.fmul.legacy": lambda a, b: 0.0 if a == 0 or b == 0 else fma(a, b, -0.0),
    "amdgcn.div.fixup": _fix_quotient,
}
ALWAYS_FLUSH: Final = frozenset(f"amdgcn.{name}" for name in ("rcp", "rsq", "sqrt", "exp2", "log"))  # in f32
# Each test lists the outcomes that make it true: less, equal, greater and unordered.
TESTS: Final = {
    "ffalse": "", "foeq": "=", "fone": "<>", "folt": "<", "fole": "<=", "fogt": ">", "foge": ">=", "ford": "<=>",
    "funo": "?", "fueq": "=?", "fune": "<>?", "fult": "<?", "fule": "<=?", "fugt": ">?", "fuge": ">=?", "ftrue": "<=>?",
}  # fmt: skip
