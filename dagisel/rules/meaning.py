"""Works out the meanings that targets/operations.txt gives: for folding constants, and for checking rules."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Final

from dagisel.ir.floats import float_value, is_ordinary, rounded
from dagisel.ir.types import FLOAT, INTEGER, Type, signed
from dagisel.rules.operations import OPERATIONS, TABLE
from dagisel.tables import row_error

Meaning = Callable[..., Any]  # of a, b, c, sa, sb, w and r; None stands for poison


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


def arbitrary(seed: int) -> int:
    return seed * 0x9E3779B9 + 0xA5A5


INTEGER_FUNCTIONS: Final[dict[str, object]] = {
    "poison": None, "ones": int.bit_count, "length": int.bit_length, "quotient": quotient,
    "unsigned_clamp": unsigned_clamp, "signed_clamp": signed_clamp, "trailing_zeros": trailing_zeros,
    "reverse": reverse, "arbitrary": arbitrary,
}  # fmt: skip


def compile_meaning(op: str, functions: dict[str, object]) -> Meaning:
    try:
        meaning: Meaning = eval(f"lambda a, b, c, sa, sb, w, r: {OPERATIONS[op].meaning}", dict(functions))
    except SyntaxError as error:
        raise row_error(TABLE, op, f"has a meaning that is no Python expression: {error.msg}") from None
    return meaning


@cache
def _on_bits(op: str) -> Meaning:
    return compile_meaning(op, INTEGER_FUNCTIONS)


def evaluate(op: str, operands: Sequence[int], width: int, result_width: int) -> int | None:
    """The exact value of an operation on integers or bit patterns, or None for poison."""
    a, b, c = operands[0], operands[len(operands) > 1], operands[-1]
    try:
        value = _on_bits(op)(a, b, c, signed(a, width), signed(b, width), width, result_width)
    except NameError as error:
        raise row_error(TABLE, op, f"has a meaning in which {error}; the operands are a, b and c") from None
    return None if value is None else int(value)


def fold(op: str, type: Type, operand: Type, operands: list[int]) -> int | None:
    """The result of an operation on constants, if it is certain to be what the hardware may give."""
    operation = OPERATIONS.get(op)
    if operation is None or not operation.meaning or len(operands) != len(operation.types) - 1:
        return None
    if operation.types[1] in "FG" and operand.kind != FLOAT:  # a user's rule has the wrong types
        return None
    if type.kind == INTEGER == operand.kind or type.kind == FLOAT and "bits" in operation.traits:
        return evaluate(op, operands, operand.bits, type.bits) or 0
    if "folds" not in operation.traits or type.kind != FLOAT or type.bits > 64:
        return None
    if operand.kind == INTEGER:
        return rounded(evaluate(op, operands, operand.bits, type.bits) or 0, type)
    bits = rounded(float_value(operands[0], operand), type)
    return bits if is_ordinary(operands[0], operand) and is_ordinary(bits, type) else None
