"""Works symbols out: for one choice of the unknowns, or with NumPy for many or all."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Final

import numpy as np

from dagisel.ir.floats import MANTISSA_BITS, infinity_bits
from dagisel.ir.types import BF16, F32, F64, Type
from dagisel.prove.reals import NEAREST, TOWARD_ZERO, Formula, Rounded
from dagisel.prove.symbols import Inexpressible, Number, Symbol, is_boolean, size_of, symbols_in
from dagisel.verify.floats import UNDERFLOWS

BLOCK_BITS: Final = 23  # the inputs of a block have the same sign and exponent, if they are f32s
_BATCH_BITS: Final = 14  # so that the arrays stay in the cache
_OPERATORS: Final[dict[str, Callable[..., Any]]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.floordiv, "mod": operator.mod,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor, "shl": operator.lshift, "shr": operator.rshift,
    "less": operator.lt, "equal": operator.eq,
    "signed": lambda a, width: (a + (1 << width - 1) & (1 << width) - 1) - (1 << width - 1),
    "choose": lambda condition, a, b: np.where(condition, a, b) if np.ndim(condition) else a if condition else b,
}  # fmt: skip


def _add(a: Any, b: Any) -> Any:
    """Rounded to odd, so that a second rounding to a narrower type is right."""
    total = a + b
    share = total - a
    error = (a - (total - share)) + (b - share)
    is_short = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(is_short, np.nextafter(total, error * np.inf), total)


def _fix_quotient(quotient: Any, b: Any, a: Any, width: Any) -> Any:
    least, span = UNDERFLOWS[int(width[0])]
    quotient = np.where(np.maximum(np.frexp(b)[1], least) - np.maximum(np.frexp(a)[1], least) > span, 0, quotient)
    is_ordinary = (a != 0) & (b != 0) & np.isfinite(a) & np.isfinite(b)
    return np.where(is_ordinary, np.copysign(np.where(np.isnan(quotient), np.inf, quotient), a / b), a / b)


# On doubles, which hold the product of two narrower floats, and round their quotients and roots harmlessly.
_ON_DOUBLES: Final[dict[str, Callable[..., Any]]] = {
    "convert": lambda a: a * 1.0, "add": _add, "multiply": np.multiply, "fma": lambda a, b, c: _add(a * b, c),
    "divide": np.divide, "root": np.sqrt, "fix_quotient": _fix_quotient, "power": np.float_power, "exponential": np.exp,
    "scale": lambda a, n: np.ldexp(a, np.clip(n, -3000, 3000).astype(np.int32)),
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint,
    "half_away": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "log": np.log, "log2": np.log2, "log10": np.log10, "sin": np.sin, "cos": np.cos,
}  # fmt: skip


def _double(shape: Formula | Type | None, operands: Iterator[Any]) -> Any:
    if isinstance(shape, Formula):
        return _ON_DOUBLES[shape.function](*[_double(operand, operands) for operand in shape.operands])
    bits = np.atleast_1d(next(operands))
    if shape is None:
        return bits.astype(np.float64)
    size = 4 if shape is BF16 else shape.bits // 8
    return (bits << 16 if shape is BF16 else bits).astype(f"u{size}").view(f"f{size}").astype(np.float64)


def _round(detail: Rounded, *operands: Any) -> Any:
    type, value = detail.type, _double(detail.formula, iter(operands))
    if type is F64:
        return np.where(np.isnan(value), np.nan, value).view(np.uint64).astype(object)
    if type is F32 and operands[-1] == NEAREST:
        return np.where(np.isnan(value), np.nan, value).astype(np.float32).view(np.uint32).astype(np.int64)
    width, infinity = MANTISSA_BITS[type], infinity_bits(type)
    least, truncates = 2 - (infinity >> width + 1), operands[-1] == TOWARD_ZERO
    power = np.where(value == 0, least, np.maximum(np.frexp(value)[1], least))
    digits = (np.trunc if truncates else np.rint)(np.ldexp(np.abs(value), width + 1 - power))
    size = np.minimum(digits.astype(np.int64) + (power.astype(np.int64) - least << width), infinity - truncates)
    bits = np.where(np.isinf(value), infinity, size) | np.signbit(value).astype(np.int64) << type.bits - 1
    return np.where(np.isnan(value), infinity | 1 << width - 1, bits)


def value_in(model: dict[int, int], number: Number) -> int:
    """Of a number that is made without rounding a float."""
    values = dict(model)
    for symbol in symbols_in(number):
        if symbol.op in _OPERATORS:
            operands = [values.get(arg.serial, 0) if isinstance(arg, Symbol) else arg for arg in symbol.args]
            values[symbol.serial] = int(_OPERATORS[symbol.op](*operands))
    return int(values.get(number.serial, 0) if isinstance(number, Symbol) else number)


def _unknowns(condition: Number) -> list[Symbol]:
    unknowns = [symbol for symbol in symbols_in(condition) if symbol.op in ("unknown", "arbitrary")]
    return sorted(unknowns, key=size_of, reverse=True)


def input_bits(condition: Number) -> int:
    """A few modes and answers of guards are not counted."""
    sizes = list(map(size_of, _unknowns(condition)))
    return sum(sizes) - min(sizes.count(1), 4)


def position(condition: Number) -> Number:
    """All its unknowns as one number, with the widest at the low end."""
    total = 0
    for symbol in reversed(_unknowns(condition)):
        total = (total << size_of(symbol)) + symbol
    return total


def _check(symbol: Symbol) -> None:
    if symbol.op == "float":
        formula, type, _ = symbol.detail
        is_rounded = formula.function != "convert" or formula.operands == (None,) and size_of(symbol.args[0]) > 53
        if isinstance(symbol.args[-1], Symbol) or is_rounded and (type is F64 or formula.function == "convert"):
            raise Inexpressible("doubles are too narrow to work this out")


@lru_cache(maxsize=1 << 14)
def _types(symbol: Symbol) -> tuple[Any, Any]:
    """Of its operands' arrays, and of its own."""
    if symbol.op in ("and", "or", "xor", "choose") and all(map(is_boolean, symbol.args)):
        return np.bool_, np.bool_
    own = np.bool_ if is_boolean(symbol) else object if size_of(symbol) > 61 else np.int64
    return object if max(map(size_of, (symbol, *symbol.args))) > 61 else np.int64, own


def array_of(number: Number, values: dict[int, Any]) -> Any:
    """`values` starts with the unknowns'. A condition that is the same throughout is one number, and saves work."""
    if not isinstance(number, Symbol):
        return number
    if number.serial not in values:
        values[number.serial] = _work_out(number, values)
    return values[number.serial]


def _work_out(symbol: Symbol, values: dict[int, Any]) -> Any:
    op, args = symbol.op, symbol.args
    if op == "float":
        return _round(symbol.detail, *[array_of(arg, values) for arg in args])
    (given, own), first = _types(symbol), array_of(args[0], values)
    if isinstance(first, int) and op == "choose":
        return array_of(args[1 if first else 2], values)
    if isinstance(first, int) and given is np.bool_ and op == ("or" if first else "and"):
        return first
    operands = [array_of(arg, values) for arg in args]
    if all(isinstance(operand, int) for operand in operands):
        return int(_OPERATORS[op](*operands))
    result = _OPERATORS[op](*[np.asarray(operand).astype(given, copy=False) for operand in operands])
    result = result.astype(own, copy=False)
    return int(result[0]) if own is np.bool_ and np.count_nonzero(result) in (0, len(result)) else result


def _first_in(condition: Symbol, batches: Iterable[dict[int, Any]]) -> dict[int, int] | None:
    for symbol in symbols_in(condition):
        _check(symbol)
    for unknowns in batches:
        with np.errstate(all="ignore"):
            lanes = np.flatnonzero(array_of(condition, dict(unknowns)))
        for lane in lanes[:1]:
            return {serial: int(array[lane]) for serial, array in unknowns.items()}
    return None


def search(condition: Symbol, blocks: list[int] | None = None) -> dict[int, int] | None:
    """Tries every `position`, or those of some blocks, and gives the first for which the condition holds."""
    unknowns = _unknowns(condition)
    count = 1 << sum(map(size_of, unknowns))

    def batch(start: int) -> dict[int, Any]:
        rest, values = np.arange(start, min(start + (1 << _BATCH_BITS), count), dtype=np.int64), {}
        for symbol in unknowns:
            values[symbol.serial], rest = rest & symbol.high, rest >> size_of(symbol)
        return values

    spans = [(0, count)] if blocks is None else [(at << BLOCK_BITS, at + 1 << BLOCK_BITS) for at in blocks]
    return _first_in(condition, (batch(start) for span in spans for start in range(*span, 1 << _BATCH_BITS)))


def search_at_random(condition: Symbol, batches: int, seed: int) -> dict[int, int] | None:
    draw, unknowns = np.random.default_rng(seed).integers, _unknowns(condition)
    ends = {symbol.serial: min(symbol.high + 1, 1 << 32) for symbol in unknowns}
    every = ({serial: draw(end, size=1 << _BATCH_BITS) for serial, end in ends.items()} for _ in range(batches))
    return _first_in(condition, every)
