"""Operations on constants. Operands and results are bit patterns; the caller cuts the result to its type."""

from collections.abc import Callable
from typing import Final

from dagisel.ir.floats import float_bits, float_value
from dagisel.ir.types import BF16, FLOAT, INTEGER, Type, signed


def _quotient(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def trailing_zeros(bits: int, width: int) -> int:
    return (bits & -bits).bit_length() - 1 if bits else width


# Each takes two operands and their width.
INTEGER_OPERATIONS: Final[dict[str, Callable[[int, int, int], int]]] = {
    "add": lambda a, b, w: a + b,
    "sub": lambda a, b, w: a - b,
    "mul": lambda a, b, w: a * b,
    "and": lambda a, b, w: a & b,
    "or": lambda a, b, w: a | b,
    "xor": lambda a, b, w: a ^ b,
    "shl": lambda a, b, w: a << b % w,
    "lshr": lambda a, b, w: a >> b % w,
    "ashr": lambda a, b, w: signed(a, w) >> b % w,
    "udiv": lambda a, b, w: _quotient(a, b),
    "urem": lambda a, b, w: a - b * _quotient(a, b),
    "sdiv": lambda a, b, w: _quotient(signed(a, w), signed(b, w)),
    "srem": lambda a, b, w: a - b * _quotient(signed(a, w), signed(b, w)),
    "mulhu": lambda a, b, w: a * b >> w,
    "mulhs": lambda a, b, w: signed(a, w) * signed(b, w) >> w,
    "umul_wide": lambda a, b, w: a * b,
    "smul_wide": lambda a, b, w: signed(a, w) * signed(b, w),
    "umin": lambda a, b, w: min(a, b),
    "umax": lambda a, b, w: max(a, b),
    "smin": lambda a, b, w: min(signed(a, w), signed(b, w)),
    "smax": lambda a, b, w: max(signed(a, w), signed(b, w)),
    "eq": lambda a, b, w: int(a == b),
    "ne": lambda a, b, w: int(a != b),
    "ult": lambda a, b, w: int(a < b),
    "ule": lambda a, b, w: int(a <= b),
    "ugt": lambda a, b, w: int(a > b),
    "uge": lambda a, b, w: int(a >= b),
    "slt": lambda a, b, w: int(signed(a, w) < signed(b, w)),
    "sle": lambda a, b, w: int(signed(a, w) <= signed(b, w)),
    "sgt": lambda a, b, w: int(signed(a, w) > signed(b, w)),
    "sge": lambda a, b, w: int(signed(a, w) >= signed(b, w)),
    "pack": lambda a, b, w: a & 0xFFFF | b << 16,
    "zext": lambda a, b, w: a,
    "trunc": lambda a, b, w: a,
    "sext": lambda a, b, w: signed(a, w),
    "abs": lambda a, b, w: abs(signed(a, w)),
    "ctpop": lambda a, b, w: a.bit_count(),
    "ctlz": lambda a, b, w: w - a.bit_length(),
    "cttz": lambda a, b, w: trailing_zeros(a, w),
}


def fold(op: str, type: Type, operand: Type, a: int, b: int) -> int | None:
    """The result of an operation on one or two constants, if it is certain to be what the hardware would give."""
    if type.kind == INTEGER and operand.kind == INTEGER:
        operation = INTEGER_OPERATIONS.get(op)
        return operation(a, b, operand.bits) if operation else None
    if type.kind != FLOAT or type.bits > 64:
        return None
    if op in ("fneg", "fabs"):
        sign = 1 << type.bits - 1
        return a ^ sign if op == "fneg" else a & ~sign
    if op in ("sitofp", "uitofp") and type is not BF16:
        number = signed(a, operand.bits) if op == "sitofp" else a
        return float_bits(number, type) if abs(number) < 1 << (15 if type.bits == 16 else 53) else None
    if op == "fpext" and (1e-37 < abs(float_value(a, operand)) < 1e39 or a == 0):
        return float_bits(float_value(a, operand), type)
    return None
