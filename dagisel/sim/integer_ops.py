"""What each vector integer instruction computes. Sources are signed if the name ends in iN.

Results wrap. To clamp, the same function is given wider lanes, so those that can clamp assume no width.
"""

import operator
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from dagisel.sim.lanes import WORD, Lanes, fields_of, join, pack, sign_extend

_REVERSED_BYTES: Final = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def _long(x: Lanes) -> Lanes:
    return x.astype(np.int64)


def _leading_zeros(x: Lanes) -> Lanes:
    return np.where(x == 0, -1, 32 - np.frexp(x.astype(np.float64))[1])


def _low_bits(count: Lanes) -> Any:
    return (1 << (count & 31)) - 1


def _extract_signed(x: Lanes, offset: Lanes, count: Lanes) -> Any:
    sign = (1 << (_long(count) & 31)) >> 1
    return (_long(x) >> (offset & 31) & _low_bits(_long(count)) ^ sign) - sign


def _permute_bytes(high: Lanes, low: Lanes, selectors: Lanes) -> Lanes:
    """Selectors 0 to 7 pick a byte, 8 to 11 spread the sign of an odd one, 12 gives 0x00 and the rest 0xff."""
    choices = np.empty((len(low), 14), np.uint8)
    choices[:, :8] = join(low, high).view(np.uint8).reshape(-1, 8)
    choices[:, 8:12] = choices[:, 1:8:2].view(np.int8) >> 7
    choices[:, 12:] = 0, 0xFF
    picked: Lanes = choices[np.arange(len(low))[:, None], np.minimum(fields_of(selectors, 8), 13)]
    return picked.view(np.uint32).ravel()


def _differences(a: Lanes, b: Lanes, width: int = 8, masked: bool = False) -> Any:
    left, right = fields_of(a, width), fields_of(b, width)
    return (np.abs(left - right) * (right != 0 if masked else 1)).sum(axis=1)


def sliding_differences(window: Lanes, reference: Lanes, masked: bool) -> list[Lanes]:
    """Sums of byte differences against the window at each of four byte offsets."""
    return [_differences(window >> 8 * byte & WORD, reference, masked=masked) for byte in range(4)]


def _quad_differences(window: Lanes, reference: Lanes, totals: Lanes, masked: bool) -> Any:
    sums = enumerate(sliding_differences(window, reference, masked))
    return sum(((totals >> 16 * i) + part.astype(np.uint64) & 0xFFFF) << 16 * i for i, part in sums)


def _average_bytes(a: Lanes, b: Lanes, rounding: Lanes) -> Any:
    averages = fields_of(a, 8) + fields_of(b, 8) + (fields_of(rounding, 8) & 1) >> 1
    return (averages << np.arange(0, 32, 8)).sum(axis=1)


def _count_lower_lanes(mask: Lanes, start: Lanes, first_lane: int) -> Any:
    lower = (1 << np.clip(np.arange(len(mask)) - first_lane, 0, 32)) - 1
    return np.bitwise_count(mask & lower) + start


def _saturate_to_bytes(x: Lanes) -> Any:
    halves = np.clip(fields_of(x, 16, signed=True), 0, 255)
    return halves[:, 0] | halves[:, 1] << 8


def _with_carry(total: Lanes) -> tuple[Lanes, Lanes]:
    return total, total >> 32 != 0


def _mad_u64(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    total = np.multiply(a, b, dtype=np.uint64) + c
    return total, total < c


def _mad_i64(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    """The flag is bit 64 of the exact sum."""
    product = _long(a) * b
    total = product + c
    return total, np.where((product < 0) == (c < 0), c < 0, total < 0)


def _shift_count(count: Lanes, x: Lanes) -> Any:
    return count & 8 * x.itemsize - 1


# By name without its prefix and its last type.
_ANY_TYPE: Final[dict[str, Callable[..., Any]]] = {
    "mov": lambda a: a,
    "cndmask": lambda a, b, condition: np.where(condition, b, a),
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "xnor": lambda a, b: ~(a ^ b),
    "add_nc": operator.add,
    "sub_nc": operator.sub,
    "subrev_nc": lambda a, b: b - a,
    "mul_lo": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "lshlrev": lambda n, x: x << _shift_count(n, x),
    "lshrrev": lambda n, x: x >> _shift_count(n, x),
    "ashrrev": lambda n, x: x >> _shift_count(n, x),
    "min": np.minimum,
    "max": np.maximum,
    "min3": lambda a, b, c: np.minimum(np.minimum(a, b), c),
    "max3": lambda a, b, c: np.maximum(np.maximum(a, b), c),
    "med3": lambda a, b, c: np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)),
    "minmax": lambda a, b, c: np.maximum(np.minimum(a, b), c),
    "maxmin": lambda a, b, c: np.minimum(np.maximum(a, b), c),
    "cmp_f": lambda a, b: a != a,
    "cmp_t": lambda a, b: a == a,
    **{f"cmp_{name}": getattr(operator, name) for name in ("lt", "eq", "le", "gt", "ne", "ge")},
}

# By name without its prefix.
_ONE_TYPE: Final[dict[str, Callable[..., Any]]] = {
    "add_co_u32": lambda a, b: _with_carry(_long(a) + b),
    "sub_co_u32": lambda a, b: _with_carry(_long(a) - b),
    "subrev_co_u32": lambda a, b: _with_carry(_long(b) - a),
    "add_co_ci_u32": lambda a, b, carry: _with_carry(_long(a) + b + carry),
    "sub_co_ci_u32": lambda a, b, borrow: _with_carry(_long(a) - b - borrow),
    "subrev_co_ci_u32": lambda a, b, borrow: _with_carry(_long(b) - a - borrow),
    "mad_u64_u32": _mad_u64,
    "mad_i64_i32": _mad_i64,
    "mul_hi_u32": lambda a, b: a.astype(np.uint64) * b >> 32,
    "mul_hi_i32": lambda a, b: _long(a) * b >> 32,
    "mul_u32_u24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "mul_i32_i24": lambda a, b: sign_extend(a, 24) * sign_extend(b, 24),
    "mul_hi_u32_u24": lambda a, b: _long(a & 0xFFFFFF) * (b & 0xFFFFFF) >> 32,
    "mul_hi_i32_i24": lambda a, b: _long(sign_extend(a, 24)) * sign_extend(b, 24) >> 32,
    "mad_u32_u24": lambda a, b, c: (a & 0xFFFFFF) * (b & 0xFFFFFF) + c,
    "mad_i32_i24": lambda a, b, c: sign_extend(a, 24) * sign_extend(b, 24) + c,
    "mad_u32_u16": lambda a, b, c: _long(a) * b + c,
    "mad_i32_i16": lambda a, b, c: _long(a) * b + c,
    "add3_u32": lambda a, b, c: a + b + c,
    "xor3_b32": lambda a, b, c: a ^ b ^ c,
    "or3_b32": lambda a, b, c: a | b | c,
    "and_or_b32": lambda a, b, c: a & b | c,
    "xad_u32": lambda a, b, c: (a ^ b) + c,
    "lshl_add_u32": lambda a, n, c: (a << (n & 31)) + c,
    "add_lshl_u32": lambda a, b, n: a + b << (n & 31),
    "lshl_or_b32": lambda a, n, c: a << (n & 31) | c,
    "bfe_u32": lambda x, offset, count: x >> (offset & 31) & _low_bits(count),
    "bfe_i32": _extract_signed,
    "bfi_b32": lambda mask, a, b: mask & a | ~mask & b,
    "bfm_b32": lambda count, offset: _low_bits(count) << (offset & 31),
    "alignbit_b32": lambda high, low, n: join(low, high) >> (n & 31),
    "alignbyte_b32": lambda high, low, n: join(low, high) >> 8 * (n & 3),
    "perm_b32": _permute_bytes,
    "bfrev_b32": lambda x: _REVERSED_BYTES[x.byteswap().view(np.uint8)].view(np.uint32),
    "clz_i32_u32": _leading_zeros,
    "cls_i32": lambda x: _leading_zeros(x ^ x >> 31),
    "ctz_i32_b32": lambda x: np.frexp((x & -x).astype(np.float64))[1] - 1,
    "bcnt_u32_b32": lambda x, start: np.bitwise_count(x) + start,
    "mbcnt_lo_u32_b32": lambda mask, start: _count_lower_lanes(mask, start, 0),
    "mbcnt_hi_u32_b32": lambda mask, start: _count_lower_lanes(mask, start, 32),
    "lerp_u8": _average_bytes,
    "sad_u8": lambda a, b, c: _differences(a, b) + c,
    "sad_hi_u8": lambda a, b, c: (_differences(a, b) << 16) + c,
    "sad_u16": lambda a, b, c: _differences(a, b, 16) + c,
    "sad_u32": lambda a, b, c: np.abs(_long(a) - b) + c,
    "msad_u8": lambda a, b, c: _differences(a, b, masked=True) + c,
    "qsad_pk_u16_u8": lambda a, b, c: _quad_differences(a, b, c, False),
    "mqsad_pk_u16_u8": lambda a, b, c: _quad_differences(a, b, c, True),
    "cvt_i32_i16": _long,
    "cvt_u32_u16": _long,
    "cvt_pk_u16_u32": lambda a, b: pack(np.minimum(a, 0xFFFF), np.minimum(b, 0xFFFF)),
    "cvt_pk_i16_i32": lambda a, b: pack(np.clip(a, -0x8000, 0x7FFF), np.clip(b, -0x8000, 0x7FFF)),
    "sat_pk_u8_i16": _saturate_to_bytes,
}


def integer_function(name: str) -> Callable[..., Any] | None:
    """The meaning of an instruction, named without its v_."""
    return _ONE_TYPE.get(name) or _ANY_TYPE.get(name.rpartition("_")[0])
