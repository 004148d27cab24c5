"""Floating-point operations on scalars. Where the IR allows several results, the answer is the span of them all.

An operation is tried on the ends of its operands' spans, so the answer may be too narrow where it is not monotonic.
"""

import math
from fractions import Fraction
from itertools import product

import numpy as np

from dagisel.ir import types
from interpret.integers import clamp
from interpret.syntax import parse_float
from interpret.values import (
    MANTISSA_BITS,
    NAN,
    POISON,
    RACE,
    ROUNDING,
    Span,
    infinity,
    openness,
    rank,
    signed,
    to_bits,
    to_float,
    unrank,
)

_PREDICATES = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true".split()  # bits: equal, above, below
_ATTRIBUTES = {"no-nans-fp-math": "nnan", "no-infs-fp-math": "ninf", "no-signed-zeros-fp-math": "nsz"}
_FAST = {"nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"}
_ROUNDED = ("fadd", "fsub", "fmul", "fdiv", "sqrt", "fma", "fmuladd", "fptrunc")
_LIBRARY_ULPS = {"exp": 3, "exp2": 3, "exp10": 3, "log": 3, "log2": 3, "log10": 3, "pow": 64, "powi": 64}
_APPROXIMATE_ULPS = 64  # under afn. LLVM states no bound; this is what exp(x) by way of exp2 needs for |x| up to 40.
_MOST_NARROW_ULPS = 12  # the same for 16 bits, where |x| is under 12


def _fused(a, b, c):
    finite = math.isfinite(a) and math.isfinite(b)
    if finite and math.isfinite(c):
        return Fraction(a) * Fraction(b) + Fraction(c) or (a * b + c if not a or not b else 0.0)
    return c if finite else a * b + c


def _extreme(choose, keeps_nan=False, orders_zeros=True):
    def operation(*numbers):
        ordered = [number for number in numbers if number == number]
        if not ordered or keeps_nan and len(ordered) < len(numbers):
            return [math.nan]
        best = choose(ordered, key=lambda number: (number, math.copysign(1, number)))
        return [best] if orders_zeros else [number for number in ordered if number == best]

    return operation


def _median(*numbers):
    """As the instruction has it: with a NaN, the least of the others."""
    if any(number != number for number in numbers):
        return _extreme(min, orders_zeros=False)(*numbers)
    return [number for number in numbers if number == sorted(numbers)[1]]


_ONE_RESULT = {
    "fadd": np.add, "fsub": np.subtract, "fmul": np.multiply, "fdiv": np.divide, "frem": np.fmod, "fma": _fused,
    "sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint, "roundeven": np.rint,
    "nearbyint": np.rint, "fpext": float, "fptrunc": float, "canonicalize": float, "exp": np.exp, "exp2": np.exp2,
    "exp10": lambda a: np.power(10.0, a), "log": np.log, "log2": np.log2, "log10": np.log10, "pow": np.power,
    "powi": lambda a, n: np.power(a, float(n)), "ldexp": np.ldexp, "sitofp": int, "uitofp": int,
    "fneg": np.negative, "fabs": abs, "copysign": math.copysign,
}  # fmt: skip
_SEVERAL_RESULTS = {
    "minnum": _extreme(min, orders_zeros=False), "maxnum": _extreme(max, orders_zeros=False),
    "minimum": _extreme(min, keeps_nan=True), "maximum": _extreme(max, keeps_nan=True),
    "minimumnum": _extreme(min), "maximumnum": _extreme(max), "amdgcn.fmed3": _median,
}  # fmt: skip
_TO_INTEGER = ("fcmp", "fptosi", "fptoui", "fptosi.sat", "fptoui.sat")
OPERATIONS = {*_ONE_RESULT, *_SEVERAL_RESULTS, *_TO_INTEGER, "fmuladd"}


def flags_of(words, attributes):
    flags = _FAST if "fast" in words else _FAST & words.keys()
    if attributes.get("unsafe-fp-math") == "true":
        flags = flags | _FAST - {"nnan", "ninf"}
    return flags | {flag for name, flag in _ATTRIBUTES.items() if attributes.get(name) == "true"}


def _may_flush(bits, type, attributes):
    """The bits, and a zero too if they are a denormal's and the function's mode is not IEEE."""
    mode = type.name in ("float", "bfloat") and attributes.get("denormal-fp-math-f32")
    if bits & infinity(type) or set((mode or attributes.get("denormal-fp-math", "ieee")).split(",")) == {"ieee"}:
        return [bits]
    return [bits, bits & ~(type.mask >> 1)]


def _candidates(op, value, type, attributes):
    if type.kind != types.FLOAT:
        return [value if op == "uitofp" else signed(value, type.bits)]
    if isinstance(value, int):
        return [to_float(bits, type) for bits in _may_flush(value, type, attributes)]
    ranks = [number for number in (value.low, -1, 0, value.high) if value.low <= number <= value.high]
    ends = [end for number in ranks for end in _candidates(op, unrank(number, type), type, attributes)]
    return ends + [math.nan] * value.nan


def breaks(flags, number):
    return "nnan" in flags and number != number or "ninf" in flags and abs(number) == math.inf


def compare(predicate, a, b):
    predicate = predicate if isinstance(predicate, int) else _PREDICATES.index(predicate)
    return predicate >> (0 if a == b else 1 if a > b else 2 if a < b else 3) & 1


def _to_integer(op, words, width, a, b=None):
    if op == "fcmp":
        return compare(next(word for word in words if word in _PREDICATES), a, b)
    whole = a if math.isinf(a) else 0 if a != a else math.trunc(a)
    kept = clamp(whole, op[4], width)
    return kept & (1 << width) - 1 if op.endswith("sat") or kept == whole and a == a else POISON


def _ulps(op, words, flags, type):
    stated = math.ceil(to_float(parse_float(words["!fpmath"][1], types.F32), types.F32)) if "!fpmath" in words else 0
    if op in _LIBRARY_ULPS:
        ulps = _APPROXIMATE_ULPS if "afn" in flags else _LIBRARY_ULPS[op]
        return max(stated, min(ulps, _MOST_NARROW_ULPS) if type.bits == 16 else ulps)
    if op not in _ROUNDED:
        return 0
    approximate = op in ("fdiv", "sqrt") and flags & {"afn", "arcp", "contract"}
    return max(stated, 3 if approximate or "reassoc" in flags else int("contract" in flags))


def _on_the_sign(op, type, kinds, a, b=0):
    sign = 1 << type.bits - 1
    if op == "copysign":
        return a & ~sign | sign * (b >> kinds[1].bits - 1)
    return a ^ sign if op == "fneg" else a & ~sign


def evaluate(op, words, attributes, type, kinds, values):
    """`kinds` are the operands' types, and `attributes` the function's."""
    if open := openness(*(value for value in values if not isinstance(value, Span))):
        return open
    if any(kind.bits > 64 and kind.kind == types.FLOAT for kind in (type, *kinds)):
        return None
    flags = flags_of(words, attributes)
    if op == "uitofp" and "nneg" in words and values[0] >> kinds[0].bits - 1:
        return POISON
    tries = list(product(*(_candidates(op, *pair, attributes) for pair in zip(values, kinds, strict=True))))
    if any(breaks(flags, number) for numbers in tries for number in numbers):
        return POISON
    if op in _TO_INTEGER:
        results = {_to_integer(op, words, type.bits, *numbers) for numbers in tries}
        return results.pop() if len(results) == 1 else POISON if POISON in results else ROUNDING
    if op in ("fneg", "fabs", "copysign") and not openness(*values):
        bits = _on_the_sign(op, type, kinds, *values)
        return Span(-1, 0, False) if "nsz" in flags and not bits & type.mask >> 1 else bits
    if op == "copysign" and isinstance(values[1], Span) and values[1].nan:
        return NAN
    with np.errstate(all="ignore"):
        results = [result for numbers in tries for result in _results(op, type, attributes, numbers)]
    if op in ("minnum", "maxnum", "amdgcn.fmed3") and any(_signals(value, type) for value in values):
        results.append(math.nan)
    if "nsz" in flags and op == "fdiv" and any(numbers[1] == 0 for numbers in tries):
        return ROUNDING
    return _span(results, type, _ulps(op, words, flags, type), flags, attributes)


def _signals(value, type):
    return isinstance(value, int) and 0 < (value & type.mask >> 1) - infinity(type) < 1 << MANTISSA_BITS[type.name] - 1


def _results(op, type, attributes, numbers):
    if op == "fmuladd":
        a, b, c = numbers
        products = _candidates(op, to_bits(a * b, type), type, attributes) if a * b == a * b else [math.nan]
        return [_fused(a, b, c), *(rounded + c for rounded in products)]
    return _SEVERAL_RESULTS[op](*numbers) if op in _SEVERAL_RESULTS else [_ONE_RESULT[op](*numbers)]


def _span(results, type, ulps, flags, attributes):
    results = [float(result) if isinstance(result, float) else result for result in results]
    ordered = [to_bits(result, type) for result in results if result == result]
    has_nan = len(ordered) < len(results)
    if has_nan and "nnan" in flags or any(breaks(flags, to_float(bits, type)) for bits in ordered):
        return POISON
    if not ordered:
        return Span(1, 0, True)
    ranks, top = [rank(bits, type) for bits in ordered], infinity(type)
    # An error is in the last place of a number: it never changes the sign, and a zero stays one.
    for at in set(ranks) - {-1, 0}:
        least, most = (~top, -1) if at < 0 else (0, top)
        ranks += [max(at - ulps, least), min(at + ulps, most)]
    ranks = [rank(bits, type) for at in ranks for bits in _may_flush(unrank(at, type), type, attributes)]
    if "nsz" in flags and min(ranks) <= 0 and max(ranks) >= -1:
        ranks += [-1, 0]
    return unrank(ranks[0], type) if len(set(ranks)) == 1 and not has_nan else Span(min(ranks), max(ranks), has_nan)


def sum_in_any_order(type, values):
    """Each addition errs by at most a unit in the last place of the sum of the sizes."""
    if open := openness(*(value for value in values if not isinstance(value, Span))):
        return open
    ends = [_candidates("fadd", value, type, {}) for value in values]
    if any(all(number != number for number in numbers) for numbers in ends):
        return Span(1, 0, True)
    size = sum(max(map(abs, numbers)) for numbers in ends)
    if any(number != number for numbers in ends for number in numbers) or to_bits(size, type) == infinity(type):
        return RACE
    error = len(values) * max(size * 2.0 ** -MANTISSA_BITS[type.name], to_float(1 << MANTISSA_BITS[type.name], type))
    return _span([sum(map(min, ends)) - error, sum(map(max, ends)) + error], type, 0, (), {})
