"""Unknown integers that behave as Python's own do, so that the compiler's code and tables can run on them.

A `Symbol` is an exact integer, and never wraps. It carries bounds, from which the solver's widths follow. A comparison
gives a symbol that is 0 or 1. Code that branches on one must run under `merged`, which takes both ways:

    merged(lambda: a // b if b else 0)    is    choose(b == 0, 0, a // b)
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import reduce
from itertools import count
from typing import Any, Final, TypeAlias
from weakref import WeakValueDictionary

Number: TypeAlias = Any  # an int or a Symbol

_LONGEST_SHIFT: Final = 1 << 16
_serials: Final = count()
_made: Final[WeakValueDictionary[tuple[object, ...], Symbol]] = WeakValueDictionary()
_path: Final[ContextVar[tuple[tuple[Symbol, bool], ...]]] = ContextVar("path", default=())  # the branches taken


class Inexpressible(Exception):
    """This cannot be put to the solver."""


class _Fork(BaseException):
    """A branch on a condition that the path has not decided."""

    def __init__(self, condition: Symbol) -> None:
        self.condition = condition


def _both_ways(function: Callable[[Number, Number], Number]) -> tuple[Any, Any]:
    def forward(a: Symbol, b: Number) -> Number:
        return function(a, b)

    def backward(b: Symbol, a: Number) -> Number:
        return function(a, b)

    return forward, backward


def bounds(number: Number) -> tuple[int, int]:
    return (number.low, number.high) if isinstance(number, Symbol) else (int(number), int(number))


def is_boolean(number: Number) -> bool:
    low, high = bounds(number)
    return low >= 0 and high <= 1


def size_of(number: Number) -> int:
    """How many bits hold it, with a sign if it may be negative."""
    low, high = bounds(number)
    return max(high.bit_length(), 1) if low >= 0 else max((~low).bit_length(), max(high, 0).bit_length()) + 1


def make(op: str, args: tuple[Number, ...], low: int, high: int, detail: object = None) -> Number:
    """Equal expressions are one symbol."""
    if low == high:
        return low
    args = tuple([arg if isinstance(arg, Symbol) else int(arg) for arg in args])
    key = (op, detail, *[(arg.serial,) if isinstance(arg, Symbol) else arg for arg in args])
    symbol = _made.get(key)
    if symbol is None:
        symbol = _made[key] = Symbol(op, args, low, high, detail)
    return symbol


def unknown(width: int) -> Number:
    """A new unsigned number. A wide one is made of dwords, which the solver then need not cut out of it."""
    if width > 32:
        return unknown(32) + (unknown(width - 32) << 32)
    return Symbol("unknown", (), 0, (1 << width) - 1, None) if width else 0


def _ordered(a: Number, b: Number) -> tuple[Number, Number]:
    """The operands of a commutative operation, with any constant last."""
    return (b, a) if not isinstance(a, Symbol) or isinstance(b, Symbol) and b.serial < a.serial else (a, b)


def _is(number: Number, constant: int) -> bool:
    return not isinstance(number, Symbol) and number == constant


def _add(a: Number, b: Number) -> Number:
    a, b = _ordered(a, b)
    return a if _is(b, 0) else make("add", (a, b), a.low + bounds(b)[0], a.high + bounds(b)[1])


def _subtract(a: Number, b: Number) -> Number:
    if a is b or _is(b, 0):
        return 0 if a is b else a
    return make("sub", (a, b), bounds(a)[0] - bounds(b)[1], bounds(a)[1] - bounds(b)[0])


def _multiply(a: Number, b: Number) -> Number:
    a, b = _ordered(a, b)
    if not isinstance(b, Symbol) and b > 0 and b & b - 1 == 0:
        return a << b.bit_length() - 1
    for factor, other in ((a, b), (b, a)):
        if isinstance(factor, Symbol) and isinstance(other, Symbol):
            if is_boolean(factor):
                return choose(factor, other, 0)
            if factor.op == "choose" and not any(isinstance(arm, Symbol) for arm in factor.args[1:]):
                return choose(factor.args[0], other * factor.args[1], other * factor.args[2])
    corners = [x * y for x in bounds(a) for y in bounds(b)]
    return make("mul", (a, b), min(corners), max(corners))


def _bitwise(op: str, a: Number, b: Number) -> Number:
    a, b = _ordered(a, b)
    if a is b or _is(b, 0):
        return 0 if op == ("xor" if a is b else "and") else a
    if not isinstance(b, Symbol):
        if b == -1 and op != "xor" or a.low >= 0 and b & (full := (1 << size_of(a)) - 1) == full and op != "xor":
            return a if op == "and" else b
        if op == "xor" and a.op == "xor" and _is(a.args[1], b):
            return a.args[0]
    highs = [bounds(operand)[1] for operand in (a, b) if bounds(operand)[0] >= 0]
    if op == "and" and highs:
        return make(op, (a, b), 0, min(highs))
    limit = 1 << max(size_of(a), size_of(b))
    return make(op, (a, b), 0 if len(highs) == 2 else -limit, limit - 1)


def _bounds_on_path(number: Number) -> tuple[int, int]:
    low, high = bounds(number)
    if isinstance(number, Symbol) and number.op in ("add", "sub") and _path.get():
        (a_low, a_high), (b_low, b_high) = map(_bounds_on_path, number.args)
        low, high = (a_low + b_low, a_high + b_high) if number.op == "add" else (a_low - b_high, a_high - b_low)
    for condition, holds in _path.get():
        if condition.op in ("less", "equal") and any(arg is number for arg in condition.args):
            a, b = condition.args
            other_low, other_high = bounds(b if a is number else a)
            if condition.op == "equal":
                low, high = (max(low, other_low), min(high, other_high)) if holds else (low, high)
            elif (a is number) == holds:
                high = min(high, other_high - holds)
            else:
                low = max(low, other_low + holds)
    return low, high


def _shift_left(a: Number, n: Number) -> Number:
    most = max(_bounds_on_path(n)[1], 0)
    if most > _LONGEST_SHIFT:
        raise Inexpressible("a shift has no bound")
    n = greater(lesser(n, most), 0)  # which changes nothing on this path
    if _is(n, 0):
        return a
    corners = [x << y for x in bounds(a) for y in bounds(n)]
    return make("shl", (a, n), min(corners), max(corners))


def _shift_right(a: Number, n: Number) -> Number:
    n = greater(n, 0)
    if _is(n, 0):
        return a
    corners = [x >> y for x in bounds(a) for y in bounds(n)]
    return make("shr", (a, n), min(corners), max(corners))


def _divide(op: str, a: Number, b: Number) -> Number:
    if not isinstance(b, Symbol) and b > 0 and b & b - 1 == 0:
        return a >> b.bit_length() - 1 if op == "div" else a & b - 1
    if bounds(a)[0] < 0 or bounds(b)[0] < 0:
        raise Inexpressible("a division of a number that may be negative")
    b = greater(b, 1)  # no path divides by zero
    return make(op, (a, b), 0, bounds(a)[1] if op == "div" else bounds(b)[1] - 1)


def _less(a: Number, b: Number) -> Number:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return 0 if a is b else make("less", (a, b), int(a_high < b_low), int(a_low < b_high))


def _equal(a: Number, b: Number) -> Number:
    a, b = _ordered(a, b)
    if a is b or a.high < bounds(b)[0] or a.low > bounds(b)[1]:
        return int(a is b)
    if is_boolean(a) and not isinstance(b, Symbol):
        return a if b else a ^ 1
    return make("equal", (a, b), 0, 1)


class Symbol:
    __slots__ = ("__weakref__", "args", "detail", "high", "low", "op", "serial")

    def __init__(self, op: str, args: tuple[Number, ...], low: int, high: int, detail: Any) -> None:
        self.op = op
        self.args = args
        self.low = low
        self.high = high
        self.detail = detail
        self.serial = next(_serials)

    __add__, __radd__ = _both_ways(_add)
    __sub__, __rsub__ = _both_ways(_subtract)
    __mul__, __rmul__ = _both_ways(_multiply)
    __and__, __rand__ = _both_ways(lambda a, b: _bitwise("and", a, b))
    __or__, __ror__ = _both_ways(lambda a, b: _bitwise("or", a, b))
    __xor__, __rxor__ = _both_ways(lambda a, b: _bitwise("xor", a, b))
    __lshift__, __rlshift__ = _both_ways(_shift_left)
    __rshift__, __rrshift__ = _both_ways(_shift_right)
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: _divide("div", a, b))
    __mod__, __rmod__ = _both_ways(lambda a, b: _divide("mod", a, b))
    __lt__, __gt__ = _both_ways(_less)
    __ge__, __le__ = _both_ways(lambda a, b: _less(a, b) ^ 1)

    def __eq__(self, other: object) -> Any:
        return _equal(self, other)

    def __ne__(self, other: object) -> Any:
        return _equal(self, other) ^ 1

    def __hash__(self) -> int:
        return self.serial

    def __neg__(self) -> Number:
        return 0 - self

    def __invert__(self) -> Number:
        return make("xor", (self, -1), ~self.high, ~self.low)

    def __abs__(self) -> Number:
        if self.low >= 0:
            return self
        return make("choose", (self < 0, -self, self), 0, max(-self.low, self.high), "magnitude")

    def __bool__(self) -> bool:
        condition, is_negated = self != 0, False
        if not isinstance(condition, Symbol):
            return bool(condition)
        if condition.op == "xor" and _is(condition.args[1], 1):
            condition, is_negated = condition.args[0], True
        for earlier, holds in _path.get():
            if earlier is condition:
                return holds != is_negated
        if condition.op in ("less", "equal"):
            (a_low, a_high), (b_low, b_high) = map(_bounds_on_path, condition.args)
            if a_high < b_low or a_low > b_high - (condition.op == "less"):
                return (condition.op == "less" and a_high < b_low) != is_negated
        raise _Fork(condition)

    def __index__(self) -> int:
        if not is_boolean(self):
            raise Inexpressible("a number that must be known")
        return int(bool(self))

    def bit_length(self) -> Number:
        size, length = abs(self), 0
        for bit in range(size_of(size)):
            length = choose(size < 1 << bit, length, bit + 1)
        return length

    def bit_count(self) -> Number:
        size = abs(self)
        counts = [size >> bit & 1 for bit in range(size_of(size))]
        while len(counts) > 1:  # a balanced tree, so that the count of a half is a part of it
            counts = [sum(counts[at : at + 2]) for at in range(0, len(counts), 2)]
        return counts[0]


def choose(condition: Number, if_true: Number, if_false: Number) -> Number:
    condition = condition != 0
    if not isinstance(condition, Symbol):
        return if_true if condition else if_false
    if if_true is if_false:
        return if_true
    if condition.op == "xor" and _is(condition.args[1], 1):
        return choose(condition.args[0], if_false, if_true)
    (true_low, true_high), (false_low, false_high) = bounds(if_true), bounds(if_false)
    if true_low == true_high and false_low == false_high and {true_low, false_low} == {0, 1}:
        return condition ^ false_low
    return make("choose", (condition, if_true, if_false), min(true_low, false_low), max(true_high, false_high))


def _extreme(a: Number, b: Number, pick: Callable[[int, int], int]) -> Number:
    if isinstance(a, Symbol) or isinstance(b, Symbol):
        a, b = _ordered(a, b)
    arms = (a, b) if pick is min else (b, a)
    if bounds(a)[1] <= bounds(b)[0] or bounds(b)[1] <= bounds(a)[0]:
        return arms[bounds(a)[1] > bounds(b)[0]]
    low, high = map(pick, bounds(a), bounds(b))
    return make("choose", (a < b, *arms), low, high, pick.__name__)


def lesser(*numbers: Number) -> Number:
    return reduce(lambda a, b: _extreme(a, b, min), numbers)


def greater(*numbers: Number) -> Number:
    return reduce(lambda a, b: _extreme(a, b, max), numbers)


def as_signed(bits: Number, width: int) -> Number:
    """The low bits as a two's complement number."""
    half = 1 << width - 1
    if not isinstance(bits, Symbol):
        return (bits + half) % (2 * half) - half
    return bits if -half <= bits.low and bits.high < half else make("signed", (bits, width), -half, half - 1)


def bit_at(number: Number, index: Number) -> Number:
    """The same as `number >> index & 1`, but shifts within it become sums of indices, which a solver finds easy."""
    op, args = (number.op, number.args) if isinstance(number, Symbol) else ("", ())
    if op in ("and", "or", "xor"):
        return getattr(operator, f"__{op}__")(bit_at(args[0], index), bit_at(args[1], index))
    if op == "shl":
        return (index >= args[1]) & bit_at(args[0], greater(index - args[1], 0))
    if op == "shr":
        return bit_at(args[0], index + args[1])
    if op == "signed":
        return bit_at(args[0], lesser(index, args[1] - 1))
    if op == "choose":
        return choose(args[0], bit_at(args[1], index), bit_at(args[2], index))
    return number >> lesser(index, size_of(number)) & 1


def any_of(conditions: Iterable[Number]) -> Number:
    return reduce(lambda a, b: a | (b != 0), conditions, 0)


def all_of(conditions: Iterable[Number]) -> Number:
    return reduce(lambda a, b: a & (b != 0), conditions, 1)


def implies(condition: Number, consequence: Number) -> Number:
    return (condition == 0) | (consequence != 0)


def merged(function: Callable[[], Any], given: Iterable[Number] = ()) -> Any:
    """What a function gives over all its paths, a number or a tuple of them. It holds only where `given` does."""
    taken = []
    for condition in given:
        if isinstance(condition := condition != 0, Symbol):
            is_negated = condition.op == "xor" and _is(condition.args[1], 1)
            taken.append((condition.args[0], False) if is_negated else (condition, True))
    before = _path.set((*_path.get(), *taken))
    try:
        return function()
    except _Fork as fork:
        condition = fork.condition
        if_true, if_false = merged(function, [condition]), merged(function, [condition ^ 1])
    finally:
        _path.reset(before)
    if isinstance(if_true, tuple):
        return tuple([choose(condition, *arms) for arms in zip(if_true, if_false, strict=True)])
    return choose(condition, if_true, if_false)


def symbols_in(*roots: Number) -> Iterator[Symbol]:
    """Each one once, after its operands."""
    seen: set[int] = set()
    pending = [(root, False) for root in roots]
    while pending:
        symbol, is_ready = pending.pop()
        if is_ready:
            yield symbol
        elif isinstance(symbol, Symbol) and symbol.serial not in seen:
            seen.add(symbol.serial)
            pending += [(symbol, True), *[(arg, False) for arg in symbol.args]]
