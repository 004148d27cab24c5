"""IEEE arithmetic that NumPy lacks: fused multiply-add, directed rounding, flushing, and the narrow formats."""

import math
from functools import cache
from typing import Any, Final

import numpy as np

from dagisel.sim.lanes import FLOAT, UNSIGNED, Lanes

NEAREST, UPWARD, DOWNWARD, TOWARD_ZERO = range(4)  # as the MODE register numbers them
FRACTION_BITS: Final = {16: 10, 32: 23, 64: 52}
BIAS: Final = {16: 15, 32: 127, 64: 1023}


def width(x: Lanes) -> int:
    return 8 * x.itemsize


def bits(x: Lanes) -> Lanes:
    pattern: Lanes = x.view(UNSIGNED[8 * x.itemsize])
    return pattern


def wide(x: Lanes) -> Lanes:
    return x.astype(np.float64)


def exponent(x: Lanes) -> Lanes:
    """The biased exponent field."""
    return (bits(np.abs(x)) >> FRACTION_BITS[width(x)]).astype(np.int32)


def is_denormal(x: Lanes) -> Any:
    return (x != 0) & (np.abs(x) < 2.0 ** (1 - BIAS[width(x)]))


def flush(x: Lanes) -> Lanes:
    return np.where(is_denormal(x), x * 0, x)


def is_signalling(x: Lanes) -> Any:
    return (x != x) & (bits(x) >> FRACTION_BITS[width(x)] - 1 & 1 == 0)


def quiet(x: Lanes) -> Lanes:
    nan = x != x
    if not np.count_nonzero(nan):
        return x
    return np.where(nan, bits(x) | 1 << FRACTION_BITS[width(x)] - 1, bits(x)).view(x.dtype)


def _two_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum, and exactly what it lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _sum_to_odd(a: Lanes, b: Lanes) -> Lanes:
    """A sum of doubles whose last bit is set if it is inexact, so that rounding it again does no harm."""
    total, lost = _two_sum(a, b)
    if not np.count_nonzero(lost):
        return total
    nudge = (np.abs(lost) > 0) & (bits(total) & 1 == 0)
    return np.where(nudge, np.nextafter(total, np.copysign(np.inf, lost)), total)


def fma_unrounded(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c of f16 or f32 values, as a double that rounds to either of those as the exact value would."""
    product = np.multiply(a, b, dtype=np.float64)  # exact
    total: Lanes = product + c
    # A second rounding can go wrong only from a tie, and a tie has its low bits clear.
    if np.count_nonzero(total.view(np.uint64) & 0xFFFFFFF) == len(total):
        return total
    return _sum_to_odd(product, wide(c))


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if a.itemsize < 8:
        return fma_unrounded(a, b, c).astype(a.dtype)
    # Boldo and Melquiond, "Emulation of a FMA and correctly-rounded sums", with Dekker's exact product.
    (a1, a2), (b1, b2) = _split(a), _split(b)
    product = a * b
    product_lost = a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2
    total, total_lost = _two_sum(c, product)
    result = total + _sum_to_odd(total_lost, product_lost)
    result = np.where(result == 0, product + c, result)
    # That holds only far from overflow and underflow.
    size = np.abs(product)
    safe = ((size > 2.0**-900) & (size < 2.0**900) | (a == 0) | (b == 0)) & np.isfinite(result)
    for lane in np.flatnonzero(~safe):
        result[lane] = exact_fma(float(a[lane]), float(b[lane]), float(c[lane]), 64)
    return result


def _split(x: Lanes) -> tuple[Lanes, Lanes]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def exact_fma(a: float, b: float, c: float, width: int, rounding: int = NEAREST, scale: int = 0) -> float:
    """(a * b + c) * 2**scale, rounded once. Slow."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c + 0.0
    (an, ad), (bn, bd), (cn, cd) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    total = an * bn * cd + cn * ad * bd
    if total == 0:
        return -(-a * b - c) if rounding == DOWNWARD else a * b + c
    return _round(total, scale + 1 - (ad * bd * cd).bit_length(), width, rounding)


def _round(number: int, power: int, width: int, rounding: int) -> float:
    """number * 2**power in a format of this width."""
    fraction_bits, bias = FRACTION_BITS[width], BIAS[width]
    sign, size = (-1.0 if number < 0 else 1.0), abs(number)
    away = rounding == (DOWNWARD if number < 0 else UPWARD)
    dropped = max(size.bit_length() + power - 1, 1 - bias) - fraction_bits - power
    if dropped > 0:
        size, rest = divmod(size, 1 << dropped)
        size += rest + (size & 1) > 1 << dropped - 1 if rounding == NEAREST else away and rest > 0
        power += dropped
    if size.bit_length() + power > bias + 1:
        return sign * (math.inf if away or rounding == NEAREST else float(np.finfo(FLOAT[width]).max))
    return sign * math.ldexp(size, power)


def rounded_fma(a: Any, b: Any, c: Any, scale: Any, width: int, rounding: int) -> Lanes:
    """`exact_fma` in every lane."""
    columns = (column.tolist() for column in np.broadcast_arrays(a, b, c, scale))
    return np.array([exact_fma(x, y, z, width, rounding, n) for x, y, z, n in zip(*columns, strict=True)], FLOAT[width])


def half_toward_zero(x: Lanes) -> Lanes:
    nearest = x.astype(np.float16)
    return quiet((bits(nearest) - (np.abs(nearest) > np.abs(x))).view(np.float16))


def from_bfloat(x: Lanes) -> Lanes:
    """The low 16 bits, as f32."""
    return (x.astype(np.uint32) << 16).view(np.float32)


def to_bfloat(x: Lanes) -> Lanes:
    """Doubles to the bits of the nearest bf16."""
    single = x.astype(np.float32)
    odd = bits(single) - (np.abs(single) > np.abs(x)) | (single != x)
    return np.where(x != x, 0x7FC0, odd + 0x7FFF + (odd >> 16 & 1) >> 16).astype(np.uint16)


@cache
def byte_floats(format: str) -> Lanes:
    """The value of each byte as "fp8" (OCP E4M3) or "bf8" (E5M2)."""
    codes = np.arange(256)
    if format == "bf8":
        return (codes << 8).astype(np.uint16).view(np.float16).astype(np.float32)
    field, fraction = codes >> 3 & 15, codes & 7
    size = np.where(field == 0, fraction * 2.0**-9, (8 + fraction) * 2.0 ** (field - 10))
    return (np.where(codes & 127 == 127, np.nan, size) * np.where(codes & 128, -1, 1)).astype(np.float32)


def to_byte_float(x: Lanes, format: str, random: Lanes | None = None) -> Lanes:
    """The nearest byte float; or, given random words, one of the two neighbours, the nearer the likelier."""
    last = 0x7B if format == "bf8" else 0x7E  # the next code is infinity or NaN, and takes overflows
    finite = wide(byte_floats(format)[: last + 1])
    steps = np.append(finite, 2 * finite[-1] - finite[-2])
    size = np.abs(wide(x))
    below = np.minimum(np.searchsorted(steps, size, "right") - 1, last)
    part = (size - steps[below]) / (steps[below + 1] - steps[below])
    up = (part > 0.5) | (part == 0.5) & (below & 1 == 1) if random is None else part + random * 2.0**-32 >= 1
    code: Lanes = np.where(x != x, 0x7F, below + up) | np.signbit(x) * 0x80
    return code.astype(np.uint32)
