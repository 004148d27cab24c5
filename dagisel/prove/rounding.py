"""IEEE arithmetic on bit patterns, which is how a solver gets a `float` symbol. A test holds it to exact fractions.

Z3 finds this far easier than its own theory of floats, and can take the shifts in it one amount at a time.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

from dagisel.ir.floats import MANTISSA_BITS, infinity_bits
from dagisel.ir.types import Type
from dagisel.prove.reals import DOWNWARD, NEAREST, TOWARD_ZERO, UPWARD, Real, Rounded
from dagisel.prove.symbols import Number, Symbol, choose, greater, lesser, size_of

_AWAY: Final = 4  # to nearest, with ties away from zero
_DIRECTIONS: Final = {"floor": DOWNWARD, "ceil": UPWARD, "trunc": TOWARD_ZERO, "round": NEAREST, "half_away": _AWAY}
_FARTHEST: Final = 3000  # any larger scaling overflows or underflows


class Exact(NamedTuple):
    """±digits × 2^power. Where digits are lost, the last one is set, and lies well below those that rounding keeps."""

    sign: Number
    digits: Number
    power: Number
    is_infinite: Number = 0
    is_nan: Number = 0

    @property
    def is_zero(self) -> Number:
        return (self.digits == 0) & (self.is_infinite == 0)

    def normalized(self, size: int) -> "Exact":
        gap = size - self.digits.bit_length()
        return self._replace(digits=self.digits << gap & (1 << size) - 1, power=self.power - gap)


def _exact(bits: Number, type: Type | None) -> Exact:
    if type is None:
        return Exact(bits < 0, abs(bits), 0)
    a = Real(bits, type)
    digits, power = a.split()
    zeros = 0 if isinstance(digits, Symbol) or not digits else (digits & -digits).bit_length() - 1
    return Exact(a.sign, digits >> zeros, power + zeros, a.is_finite == 0, a.is_nan)


def _scale(a: Exact, n: Exact) -> Exact:
    size = lesser(n.digits, _FARTHEST)
    return a._replace(power=a.power + choose(n.sign, -size, size))


def _multiply(a: Exact, b: Exact) -> Exact:
    is_nan = a.is_nan | b.is_nan | a.is_infinite & b.is_zero | b.is_infinite & a.is_zero
    return Exact(a.sign ^ b.sign, a.digits * b.digits, a.power + b.power, a.is_infinite | b.is_infinite, is_nan)


def _add(a: Exact, b: Exact, width: int, mode: Number) -> Exact:
    size = max(size_of(a.digits), size_of(b.digits), width + 1) + 3
    a, b = a.normalized(size), b.normalized(size)
    is_first = b.is_zero | (a.digits != 0) & ((a.power > b.power) | (a.power == b.power) & (a.digits > b.digits))
    is_first = a.is_infinite | (b.is_infinite == 0) & is_first
    large, small = (Exact(*[choose(is_first, *pair) for pair in zip(x, y, strict=True)]) for x, y in ((a, b), (b, a)))
    gap = lesser(greater(large.power - small.power, 0), size)
    aligned = small.digits >> gap | (small.digits & ~(-1 << gap) != 0)
    cancels, is_infinite = a.sign != b.sign, a.is_infinite | b.is_infinite
    digits = (large.digits + choose(cancels, -aligned, aligned)) & (2 << size) - 1
    sign = choose(cancels & (digits == 0) & (is_infinite == 0), mode == DOWNWARD, large.sign)
    return Exact(sign, digits, large.power, is_infinite, a.is_nan | b.is_nan | a.is_infinite & b.is_infinite & cancels)


def _divide(a: Exact, b: Exact, width: int) -> Exact:
    is_nan = a.is_nan | b.is_nan | a.is_infinite & b.is_infinite | a.is_zero & b.is_zero
    x, y = a.normalized(size_of(a.digits)), b.normalized(size_of(b.digits))
    extra = max(size_of(y.digits) - size_of(x.digits), 0) + width + 3
    top, bottom = x.digits << extra, greater(y.digits, 1)
    digits = choose(b.is_infinite, 0, top // bottom << 1 | (top % bottom != 0))
    return Exact(a.sign ^ b.sign, digits, x.power - y.power - extra - 1, a.is_infinite | b.is_zero, is_nan)


def _root(a: Exact, width: int) -> Exact:
    x = a.normalized(2 * width + 5)
    rest, root = x.digits << (x.power & 1), 0
    for at in reversed(range(width + 3)):
        step = root << at + 1 | 1 << 2 * at
        fits = step <= rest
        rest, root = choose(fits, rest - step & (1 << size_of(rest)) - 1, rest), root | fits << at
    is_nan = a.is_nan | a.sign & (a.is_zero == 0)
    return Exact(a.sign, root << 1 | (rest != 0), (x.power >> 1) - 1, a.is_infinite, is_nan)


def _is_outward(sign: Number, mode: Number) -> Number:
    return mode == choose(sign, DOWNWARD, UPWARD)


def _goes_up(sign: Number, mode: Number, is_odd: Number, half: Number, more: Number) -> Number:
    """`half` is the first bit that is dropped, and `more` says whether any later one is set."""
    return (mode == NEAREST) & half & (is_odd | more) | (mode == _AWAY) & half | _is_outward(sign, mode) & (half | more)


def _rounded_size(a: Exact, type: Type, mode: Number) -> Number:
    width, infinity = MANTISSA_BITS[type], infinity_bits(type)
    size = max(size_of(a.digits), width + 2)
    digits, power = a.normalized(size)[1:3]
    field = power + size - 1 + (infinity >> width + 1)
    dropped = size - width - 1 + lesser(greater(1 - field, 0), width + 2)
    kept, half, more = digits >> dropped, digits >> dropped - 1 & 1, digits & ~(-1 << dropped - 1) != 0
    bits = (greater(field - 1, 0) << width) + kept + _goes_up(a.sign, mode, kept & 1, half, more)
    largest = infinity - 1 + ((mode == NEAREST) | _is_outward(a.sign, mode))
    return choose(a.is_infinite, infinity, choose(a.digits, lesser(bits, largest), 0))


def _whole_size(a: Real, mode: int) -> Number:
    (digits, power), one, point_five = a.split(), a.like(1.0).bits, a.like(0.5).bits
    unit = 1 << lesser(greater(-power, 0), MANTISSA_BITS[a.type])
    half, more = a.size & unit >> 1 != 0, a.size & (unit - 1) >> 1 != 0
    large = (a.size & -unit) + _goes_up(a.sign, mode, digits & unit != 0, half, more) * unit
    small = _goes_up(a.sign, mode, 0, a.size >= point_five, (a.size != 0) & (a.size != point_five)) * one
    return choose(a.size < one, small, large)


def on_bits(rounded: Rounded, operands: tuple[Number, ...], junk: Number) -> Number | None:
    """The value of a `float` symbol, if it is one of IEEE's operations. A NaN takes its other bits from `junk`."""
    (function, kinds), type, mode = rounded.formula, rounded.type, operands[-1]
    width = MANTISSA_BITS[type]
    functions: dict[str, Callable[..., Exact]] = {
        **dict.fromkeys(("convert", *_DIRECTIONS), lambda a: a),
        "scale": _scale,
        "multiply": _multiply,
        "add": lambda a, b: _add(a, b, width, mode),
        "fma": lambda a, b, c: _add(_multiply(a, b), c, width, mode),
        "divide": lambda a, b: _divide(a, b, width),
        "root": lambda a: _root(a, width),
    }
    if rounded.estimate or function not in functions or not all(isinstance(kind, Type | None) for kind in kinds):
        return None
    if function in _DIRECTIONS and kinds[0] is not type:
        return None
    exact = functions[function](*map(_exact, operands, kinds))
    if function in _DIRECTIONS:
        size = _whole_size(Real(operands[0], type), _DIRECTIONS[function])
    else:
        size = _rounded_size(exact, type, mode)
    return choose(exact.is_nan, junk | infinity_bits(type) | 1 << width - 1, exact.sign << type.bits - 1 | size)
