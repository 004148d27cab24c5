"""Works out the meanings that targets/operations.txt gives: for folding constants, and for checking rules."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Final

from dagisel.ir.floats import float_value, is_ordinary, rounded
from dagisel.ir.types import FLOAT, INTEGER, Type, signed
from dagisel.rules.operations import OPERATIONS, TABLE
from dagisel.tables import row_error

Meaning = Callable[..., Any]  # of w, r, sa, sb and the operands; None stands for poison


def quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def unsigned_clamp(value: int, width: int) -> int:
    return max(0, min(value, (1 << width) - 1))


def signed_clamp(value: int, width: int) -> int:
    return max(-1 << width - 1, min(value, (1 << width - 1) - 1))


def trailing_zeros(bits: int, width: int) -> int:
    return (bits & -bits).bit_length() - 1 if bits else width


def reverse(bits: int, width: int, step: int) -> int:
    """Groups of `step` bits, in the opposite order."""
    return sum([(bits >> at & (1 << step) - 1) << width - step - at for at in range(0, width, step)])


def low_signed(bits: int, width: int) -> int:
    return signed(bits & (1 << width) - 1, width)


def signed_field(value: int, start: int, width: int) -> int:
    sign = 1 << width >> 1
    return (value >> start & (1 << width) - 1 ^ sign) - sign


def fields(bits: int, width: int, count: int = 0) -> list[int]:
    """Lowest first; without a count, those of a dword."""
    return [bits >> at * width & (1 << width) - 1 for at in range(count or 32 // width)]


def join(values: list[int], width: int) -> int:
    return sum([(value & (1 << width) - 1) << at * width for at, value in enumerate(values)])


def pick_byte(bits: int, code: int) -> int:
    """0 to 7 pick a byte, 8 to 11 spread the sign of an odd one, 12 gives zeros and the rest give ones."""
    sign = bits >> 16 * (code & 3) + 15 & 1
    return (code < 8) * (bits >> 8 * (code & 7) & 255) | ((code >> 2 == 2) & sign | (code > 12)) * 255


def distance(a: int, b: int, width: int, skips_zeros: bool = False) -> int:
    """The sum of the absolute differences of two dwords' fields."""
    pairs = zip(fields(a, width), fields(b, width), strict=True)
    return sum([abs(x - y) * (y != 0 if skips_zeros else 1) for x, y in pairs])


def dot(a: int, b: int, width: int, is_a_signed: int = 0, is_b_signed: int = 0) -> int:
    """The sum of the products of two dwords' fields."""
    left, right = (
        [signed(x, width) if is_signed else x for x in fields(bits, width)]
        for bits, is_signed in ((a, is_a_signed), (b, is_b_signed))
    )
    return sum([x * y for x, y in zip(left, right, strict=True)])


def arbitrary(seed: int) -> int:
    return seed * 0x9E3779B9 + 0xA5A5


INTEGER_FUNCTIONS: Final[dict[str, object]] = {
    "poison": None, "ones": lambda a: a.bit_count(), "length": lambda a: a.bit_length(), "quotient": quotient,
    "unsigned_clamp": unsigned_clamp, "signed_clamp": signed_clamp, "trailing_zeros": trailing_zeros,
    "reverse": reverse, "arbitrary": arbitrary, "signed": low_signed, "fields": fields, "join": join,
    "pick_byte": pick_byte, "distance": distance, "dot": dot, "signed_field": signed_field,
}  # fmt: skip


def compile_meaning(op: str, functions: dict[str, object]) -> Meaning:
    try:
        text = f"lambda w, r, sa, sb, a, b=0, c=0, d=0, e=0, f=0: {OPERATIONS[op].meaning}"
        meaning: Meaning = eval(text, dict(functions))
    except SyntaxError as error:
        raise row_error(TABLE, op, f"has a meaning that is no Python expression: {error.msg}") from None
    return meaning


@cache
def _on_bits(op: str) -> Meaning:
    return compile_meaning(op, INTEGER_FUNCTIONS)


def evaluate(op: str, operands: Sequence[int], width: int, result_width: int) -> int | None:
    """The exact value of an operation on integers or bit patterns, or None for poison."""
    a, b = operands[0], operands[len(operands) > 1]
    try:
        value: int | None = _on_bits(op)(width, result_width, signed(a, width), signed(b, width), *operands)
    except NameError as error:
        raise row_error(TABLE, op, f"has a meaning in which {error}; the operands are a, b and c") from None
    return None if value is None else value + 0  # a number, where the meaning gives a bool


def fold(op: str, type: Type, operand: Type, operands: list[int]) -> int | None:
    """The result of an operation on constants, if it is certain to be what the hardware may give."""
    operation = OPERATIONS.get(op)
    if operation is None or not operation.meaning or len(operands) != len(operation.types) - 1:
        return None
    if "compound" in operation.traits:
        return None
    if operation.types[1] in "FG" and operand.kind == INTEGER:  # a user's rule has the wrong types
        raise ValueError(f"'{op}' has the wrong operands")
    if type.kind == INTEGER == operand.kind or type.kind == FLOAT and "bits" in operation.traits:
        return evaluate(op, operands, operand.bits, type.bits) or 0
    if "folds" not in operation.traits or type.kind != FLOAT or type.bits > 64:
        return None
    if operand.kind == INTEGER:
        return rounded(evaluate(op, operands, operand.bits, type.bits) or 0, type)
    bits = rounded(float_value(operands[0], operand), type)
    return bits if is_ordinary(operands[0], operand) and is_ordinary(bits, type) else None
