"""What each float instruction computes, on lanes of its sources' types. Modifiers and modes are applied around it."""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Final, TypeAlias

import numpy as np

from dagisel.sim import floats
from dagisel.sim.floats import BIAS, FRACTION_BITS, bits, exponent, flush, fma, is_denormal, quiet, wide, width
from dagisel.sim.lanes import Lanes, fields_of, join, pack, sign_extend

Function: TypeAlias = Callable[..., Any]


def _ordered_pick(a: Lanes, b: Lanes, largest: bool) -> Lanes:
    """The smaller or the larger, with -0 below +0; b if either is NaN."""
    a_wins = a > b if largest else a < b
    return np.where(a_wins | (a == b) & (np.signbit(a) != largest), a, b)


def pick_number(a: Lanes, b: Lanes, largest: bool, ieee: bool = False) -> Lanes:
    """The operand that is a number, if only one is. In IEEE mode a signalling NaN wins instead."""
    result = _ordered_pick(a, b, largest)
    if not np.count_nonzero((a != a) | (b != b)):
        return result
    result = np.where(b != b, a, result)
    if ieee:
        result = np.where(floats.is_signalling(a), a, np.where(floats.is_signalling(b), b, result))
    return quiet(result)


def _pick_or_nan(a: Lanes, b: Lanes, largest: bool) -> Lanes:
    return quiet(np.where(a != a, a, _ordered_pick(a, b, largest)))


def _picks(low: Function, high: Function, min: str, max: str) -> dict[str, Function]:
    def median(a: Lanes, b: Lanes, c: Lanes) -> Any:
        return np.where((a != a) | (b != b) | (c != c), low(low(a, b), c), high(low(a, b), low(high(a, b), c)))

    return {
        min: low,
        max: high,
        f"{min}3": lambda a, b, c: low(low(a, b), c),
        f"{max}3": lambda a, b, c: high(high(a, b), c),
        min + max: lambda a, b, c: high(low(a, b), c),
        max + min: lambda a, b, c: low(high(a, b), c),
    } | ({"med3": median} if min == "min" else {})


def _to_integer(x: Lanes, type: Any) -> Lanes:
    """Truncates and saturates; NaN gives 0."""
    limits = np.iinfo(type)
    result: Lanes = np.where(x != x, 0, np.minimum(np.maximum(wide(x), limits.min), limits.max)).astype(type)
    return result


def _normalised(x: Lanes, type: Any) -> Lanes:
    limits = np.iinfo(type)
    return _to_integer(np.rint(np.clip(wide(x), -1, 1) * limits.max), type)


def _fract(x: Lanes) -> Any:
    return np.minimum(x - np.floor(x), x.dtype.type(1 - 2.0 ** -(FRACTION_BITS[width(x)] + 1)))


def _approximation(function: Function) -> Function:
    """The hardware is within one unit in the last place of this. At f32 it has no denormals, whatever the mode."""

    def approximate(x: Lanes) -> Any:
        if x.itemsize == 4:
            return flush(function(wide(flush(x))).astype(np.float32))
        return function(wide(x))

    return approximate


def _sine(turns: Lanes) -> Any:
    """Of an angle in turns, exact at the quarters."""
    near = turns - np.rint(turns)
    near = np.where(np.abs(near) > 0.25, np.copysign(0.5, near) - near, near)
    return np.where(turns == 0, turns, np.sin(2 * np.pi * near))


def _ldexp(x: Lanes, power: Lanes) -> Any:
    return np.ldexp(wide(x), _signed(power))


def _signed(x: Lanes) -> Any:
    return np.clip(x.view(f"i{x.itemsize}"), -5000, 5000).astype(np.int32)


def _zero_wins(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """Factors by the DX9 rule, that zero times anything is +0."""
    zero = (a == 0) | (b == 0)
    return np.where(zero, 0, a), np.where(zero, 0, b)


def _div_scale(x: Lanes, denominator: Lanes, numerator: Lanes) -> tuple[Lanes, Lanes]:
    """Scale x, one of the other two, so that dividing them meets no denormal. The flag tells div_fmas to undo it."""
    single = x.itemsize == 4
    step, too_large = (64, 96) if single else (128, 768)
    smallest = 2.0 ** (1 - BIAS[width(x)])
    huge_quotient = exponent(numerator) - exponent(denominator) >= too_large
    tiny_reciprocal = np.abs(denominator) > 1 / smallest
    # The exponents alone decide, so some quotients that are normal after all count too.
    tiny_quotient = np.frexp(numerator)[1] - np.frexp(denominator)[1] <= 1 - BIAS[width(x)]
    cases = [
        (huge_quotient, step * (x == denominator), True),
        (is_denormal(denominator), step, False),
        (tiny_reciprocal & tiny_quotient, -step * (x == denominator), True),
        (tiny_reciprocal, -step, False),
        (tiny_quotient, step * (x == numerator), True),
        (exponent(numerator) <= (23 if single else 53), step, False),
    ]
    power, flag = np.zeros(len(x), np.int32), np.zeros(len(x), bool)
    for condition, its_power, its_flag in reversed(cases):
        power, flag = np.where(condition, its_power, power), np.where(condition, its_flag, flag)
    zero = (numerator == 0) | (denominator == 0)
    return np.where(zero, np.nan, np.ldexp(x, power)), flag | zero


def _div_fmas(a: Lanes, b: Lanes, c: Lanes, scaled: Lanes, rounding: int = floats.NEAREST) -> Lanes:
    result = floats.rounded_fma(a, b, c, 0, width(a), rounding) if rounding else fma(a, b, c)
    step = 64 if a.itemsize == 4 else 128
    for lane in np.flatnonzero(scaled & ~np.isnan(c)):
        power = step if abs(c[lane]) >= 2 else -step
        result[lane] = floats.exact_fma(float(a[lane]), float(b[lane]), float(c[lane]), width(a), rounding, power)
    return result


def _div_fixup(quotient: Lanes, denominator: Lanes, numerator: Lanes) -> Lanes:
    special = ~np.isfinite(numerator) | ~np.isfinite(denominator) | (numerator == 0) | (denominator == 0)
    size = np.where(np.isfinite(quotient), np.abs(quotient), np.inf)
    underflow = exponent(numerator) - exponent(denominator) < -BIAS[width(size)] - FRACTION_BITS[width(size)] - 1
    size = np.where(underflow, 0, size)
    signed = np.where(np.signbit(numerator) != np.signbit(denominator), -size, size)
    return np.where(special, numerator / denominator, signed)


@cache
def _two_over_pi() -> int:
    """Its first 1201 bits, which is what the hardware holds, from Machin's formula."""
    one = 1 << 1300

    def arctan_of_inverse(n: int) -> int:
        return sum((-1) ** k * (one // (n ** (2 * k + 1) * (2 * k + 1))) for k in range(300))

    return (one << 1202) // (16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))


def _trig_preop(x: Lanes, segment: Lanes) -> Any:
    """53 bits of 2/pi, from where they start to matter for an argument as large as x."""
    field = exponent(x)
    shifts = 53 * (segment & 31).astype(np.int32) + np.maximum(field - 1077, 0)
    pieces = [(_two_over_pi() << shift >> 1201 - 53) % (1 << 53) for shift in shifts.tolist()]
    scaled = np.ldexp(np.array(pieces, np.float64), -53 - shifts + 128 * (field >= 1968))
    return np.where(x != x, quiet(x), scaled)


def _cube(x: Lanes, y: Lanes, z: Lanes, part: int) -> Lanes:
    """The face of a cube map that a direction points at, the two coordinates on it, or twice the major axis."""
    on_z = (np.abs(z) >= np.abs(x)) & (np.abs(z) >= np.abs(y))
    on_y = np.abs(y) >= np.abs(x)
    for_z = (4 + (z < 0), np.where(z < 0, -x, x), -y, 2 * z)[part]
    for_y = (2 + (y < 0), x, np.where(y < 0, -z, z), 2 * y)[part]
    for_x = (0 + (x < 0), np.where(x < 0, z, -z), -y, 2 * x)[part]
    return np.where(on_z, for_z, np.where(on_y, for_y, for_x))


def _mullit(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    lowest = np.finfo(np.float32).min
    return np.where((b > lowest) & (c > 0), operator.mul(*_zero_wins(a, b)), lowest)


def _in_class(x: Lanes, classes: Lanes) -> Any:
    size = np.isinf(x) * 1 + (exponent(x) != 0) + (x != 0)  # zero, denormal, normal, infinite
    number = np.where(x != x, ~floats.is_signalling(x), np.where(np.signbit(x), 5 - size, 6 + size))
    return classes >> number & 1 != 0


def _halves(words: Lanes, brain: bool) -> Lanes:
    fields = fields_of(words, 16).astype(np.uint16)
    return wide(floats.from_bfloat(fields) if brain else fields.view(np.float16))


def _dot2(a: Lanes, b: Lanes, c: Lanes, brain: bool = False) -> Any:
    return (_halves(a, brain) * _halves(b, brain)).sum(axis=1) + c


def _dot4(a: Lanes, b: Lanes, c: Lanes, formats: tuple[str, str]) -> Any:
    left, right = (wide(floats.byte_floats(f)[fields_of(x, 8)]) for f, x in zip(formats, (a, b), strict=True))
    return (left * right).sum(axis=1) + c


def _insert_byte(x: Lanes, place: Lanes, old: Lanes) -> Any:
    shift = 8 * (place & 3)
    return old & ~(0xFF << shift) | _to_integer(np.rint(x), np.uint8) << shift


def _byte_float_conversions(format: str) -> dict[str, Function]:
    def widen(x: Lanes) -> Any:
        return floats.byte_floats(format)[x & 0xFF]

    narrow = partial(floats.to_byte_float, format=format)
    return {
        f"cvt_f32_{format}": widen,
        f"cvt_pk_f32_{format}": lambda x: join(bits(widen(x)), bits(widen(x >> 8))),
        f"cvt_pk_{format}_f32": lambda a, b, old: narrow(a) | narrow(b) << 8,
        f"cvt_sr_{format}_f32": lambda x, random: narrow(x, random=random),
        f"dot4_f32_{format}_fp8": partial(_dot4, formats=(format, "fp8")),
        f"dot4_f32_{format}_bf8": partial(_dot4, formats=(format, "bf8")),
    }


_RELATIONS: Final[dict[str, Function]] = {
    "f": lambda a, b: np.zeros(len(a), bool), "t": lambda a, b: np.ones(len(a), bool),
    "lt": operator.lt, "eq": operator.eq, "le": operator.le, "gt": operator.gt, "ge": operator.ge,
    "lg": lambda a, b: (a < b) | (a > b), "nlg": lambda a, b: ~((a < b) | (a > b)),
    "o": lambda a, b: (a == a) & (b == b), "u": lambda a, b: (a != a) | (b != b),
    "nlt": lambda a, b: ~(a < b), "neq": operator.ne, "nle": lambda a, b: ~(a <= b),
    "ngt": lambda a, b: ~(a > b), "nge": lambda a, b: ~(a >= b), "class": _in_class,
}  # fmt: skip

# By name without its prefix and its last type. A result is rounded to its type afterwards.
_ANY_WIDTH: Final[dict[str, Function]] = {
    "add": operator.add,
    "sub": operator.sub,
    "subrev": lambda a, b: b - a,
    "mul": operator.mul,
    "fma": fma,
    "mul_dx9_zero": lambda a, b: operator.mul(*_zero_wins(a, b)),
    "fma_dx9_zero": lambda a, b, c: fma(*_zero_wins(a, b), c),
    "mullit": _mullit,
    "trunc": np.trunc,
    "ceil": np.ceil,
    "floor": np.floor,
    "rndne": np.rint,
    "fract": _fract,
    "rcp": _approximation(np.reciprocal),
    "rcp_iflag": _approximation(np.reciprocal),
    "rsq": _approximation(lambda x: 1 / np.sqrt(x)),
    "sqrt": _approximation(np.sqrt),
    "exp": _approximation(np.exp2),
    "log": _approximation(np.log2),
    "sin": lambda x: _sine(wide(x)),
    "cos": lambda x: _sine(0.25 - np.abs(wide(x) - np.rint(x))),
    "ldexp": _ldexp,
    "frexp_mant": lambda x: np.frexp(x)[0],
    "frexp_exp_i32": lambda x: np.frexp(x)[1] * np.isfinite(x),
    "frexp_exp_i16": lambda x: np.frexp(x)[1] * np.isfinite(x),
    "div_scale": _div_scale,
    "div_fixup": _div_fixup,
    "trig_preop": _trig_preop,
    **{f"cube{name}": partial(_cube, part=part) for part, name in enumerate(("id", "sc", "tc", "ma"))},
    **{f"cmp_{name}": relation for name, relation in _RELATIONS.items()},
    **_picks(partial(_pick_or_nan, largest=False), partial(_pick_or_nan, largest=True), "minimum", "maximum"),
    "cvt_f16": lambda x: quiet(x.astype(np.float16)),
    "cvt_f32": lambda x: quiet(x.astype(np.float32)),
    "cvt_f64": lambda x: quiet(wide(x)),
    "cvt_i32": partial(_to_integer, type=np.int32),
    "cvt_u32": partial(_to_integer, type=np.uint32),
    "cvt_i16": partial(_to_integer, type=np.int16),
    "cvt_u16": partial(_to_integer, type=np.uint16),
    "cvt_nearest_i32": lambda x: _to_integer(np.floor(wide(x) + 0.5), np.int32),
    "cvt_floor_i32": lambda x: _to_integer(np.floor(x), np.int32),
    "cvt_norm_i16": partial(_normalised, type=np.int16),
    "cvt_norm_u16": partial(_normalised, type=np.uint16),
    "cvt_pk_norm_i16": lambda a, b: pack(_normalised(a, np.int16), _normalised(b, np.int16)),
    "cvt_pk_norm_u16": lambda a, b: pack(_normalised(a, np.uint16), _normalised(b, np.uint16)),
    "cvt_pk_i16": lambda a, b: pack(_to_integer(a, np.int16), _to_integer(b, np.int16)),
    "cvt_pk_u16": lambda a, b: pack(_to_integer(a, np.uint16), _to_integer(b, np.uint16)),
    "cvt_pk_u8": _insert_byte,
    "cvt_pk_rtz_f16": lambda a, b: pack(bits(floats.half_toward_zero(a)), bits(floats.half_toward_zero(b))),
    "pack_b32": lambda a, b: pack(bits(a), bits(b)),
}

# By name without its prefix.
_ONE_WIDTH: Final[dict[str, Function]] = {
    **dict.fromkeys(("cvt_f16_i16", "cvt_f16_u16", "cvt_f32_i32", "cvt_f32_u32", "cvt_f64_i32", "cvt_f64_u32"), wide),
    "cvt_f32_ubyte0": lambda x: x & 0xFF,
    "cvt_f32_ubyte1": lambda x: x >> 8 & 0xFF,
    "cvt_f32_ubyte2": lambda x: x >> 16 & 0xFF,
    "cvt_f32_ubyte3": lambda x: x >> 24,
    "cvt_off_f32_i4": lambda x: sign_extend(x, 4) / 16,
    "cvt_hi_f32_f16": lambda x: quiet((x >> 16).astype(np.uint16).view(np.float16).astype(np.float32)),
    "dot2_f32_f16": _dot2,
    "dot2_f16_f16": _dot2,
    "dot2_f32_bf16": partial(_dot2, brain=True),
    "dot2_bf16_bf16": lambda a, b, c: floats.to_bfloat(_dot2(a, b, floats.from_bfloat(c), brain=True)),
    **_byte_float_conversions("fp8"),
    **_byte_float_conversions("bf8"),
}

# What obeys the rounding mode, as the operands of (a * b + c) * 2**n.
_AS_FMA: Final[dict[str, Function]] = {
    "add": lambda a, b: (a, 1.0, b, 0),
    "sub": lambda a, b: (a, 1.0, -b, 0),
    "subrev": lambda a, b: (-a, 1.0, b, 0),
    "mul": lambda a, b: (a, b, np.copysign(0, a * b), 0),
    "fma": lambda a, b, c: (a, b, c, 0),
    "ldexp": lambda a, n: (a, 1.0, np.copysign(0, a), _signed(n)),
    "cvt_f16": lambda a: (wide(a), 1.0, np.copysign(0, a), 0),
    "cvt_f32": lambda a: (wide(a), 1.0, np.copysign(0, a), 0),
}


def without_overflow(function: Function, name: str, result: str) -> Function:
    """Under FP16_OVFL, a half or a byte float that overflows is the largest finite one. True infinities stay."""
    format = name.split("_")[2] if name.startswith(("cvt_pk_", "cvt_sr_")) else ""
    pole = 1 if name.startswith("div_fixup") else 0 if name.startswith(("rcp", "rsq", "log")) else None

    def to_bytes(*sources: Lanes) -> Any:
        most = 57344 if format == "bf8" else 448
        return function(*[np.where(np.isinf(x), x, x.clip(-most, most)) if x.dtype.kind == "f" else x for x in sources])

    def to_half(*sources: Lanes) -> Any:
        value = function(*sources).astype(np.float16)
        overflows = np.isinf(value) & np.isfinite(sources).all(axis=0) & (pole is None or sources[pole] != 0)
        return np.where(overflows, np.copysign(np.finfo(np.float16).max, value), value)

    return to_bytes if format in ("fp8", "bf8") else to_half if result == "f16" else function


@cache
def float_function(name: str, ieee: bool, rounding: int, result_width: int) -> Function | None:
    """The meaning of an instruction, named without its v_ or s_."""
    stem, _, type = name.rpartition("_")
    if rounding != floats.NEAREST and stem in _AS_FMA and type[0] in "fiu" and type[1:].isdigit():
        rounded = partial(floats.rounded_fma, width=result_width, rounding=rounding)
        return lambda *sources: rounded(*_AS_FMA[stem](*sources))
    if stem == "div_fmas":
        return partial(_div_fmas, rounding=rounding)
    if name in _ONE_WIDTH or type not in ("f16", "f32", "f64"):
        return _ONE_WIDTH.get(name)
    low, high = (partial(pick_number, largest=largest, ieee=ieee) for largest in (False, True))
    return _ANY_WIDTH.get(stem) or _picks(low, high, "min", "max").get(stem)
