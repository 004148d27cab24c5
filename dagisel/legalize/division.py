"""Division by a constant, as multiplication (Granlund and Montgomery, "Division by Invariant Integers")."""

from dagisel.dag.bits import is_nonnegative, up_to
from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.types import signed


def divide_by_constant(dag: Dag, op: str, dividend: Node, divisor: int) -> Node:
    if op[0] == "s":
        divisor = signed(divisor, dividend.type.bits)
    if divisor == 0:
        return dividend
    is_unsigned = op[0] == "u" or is_nonnegative(dividend)
    size = abs(divisor)
    if op.endswith("rem") and is_unsigned and size & size - 1 == 0:
        return dag.binary("and", dividend, size - 1)
    quotient = _unsigned(dag, dividend, size) if is_unsigned else _signed(dag, dividend, size)
    if op.endswith("div"):
        return dag.binary("sub", dag.constant(dividend.type, 0), quotient) if divisor < 0 else quotient
    remainder = dag.binary("sub", dividend, dag.binary("mul", quotient, size))
    return dag.bounded(remainder, up_to(size - 1)) if is_unsigned else remainder


def _multiplier(divisor: int, largest: int, least_shift: int) -> tuple[int, int]:
    """The smallest m and s for which x * m >> s is x // divisor, for every x up to `largest`."""
    shift = least_shift
    while (-(1 << shift) % divisor) * largest >= 1 << shift:
        shift += 1
    return -(-(1 << shift) // divisor), shift


def _unsigned(dag: Dag, dividend: Node, divisor: int) -> Node:
    width = dividend.type.bits
    if divisor & divisor - 1 == 0:
        return dag.binary("lshr", dividend, divisor.bit_length() - 1)
    if divisor > dividend.maybe:
        return dag.constant(dividend.type, 0)
    multiplier, shift = _multiplier(divisor, dividend.maybe, 0)
    if (multiplier * dividend.maybe) >> width == 0:
        return dag.binary("lshr", dag.binary("mul", dividend, multiplier), shift)
    multiplier, shift = _multiplier(divisor, dividend.maybe, width)
    if multiplier >> width and divisor % 2 == 0:
        twos = (divisor & -divisor).bit_length() - 1
        return _unsigned(dag, dag.binary("lshr", dividend, twos), divisor >> twos)
    high = dag.binary("mulhu", dividend, multiplier)
    if multiplier >> width:  # the multiplier's top bit adds the dividend, which must not overflow
        high = dag.binary("add", dag.binary("lshr", dag.binary("sub", dividend, high), 1), high)
        shift -= 1
    return dag.binary("lshr", high, shift - width)


def _signed(dag: Dag, dividend: Node, divisor: int) -> Node:
    width = dividend.type.bits
    if divisor == 1:
        return dividend
    if divisor & divisor - 1 == 0:
        shift = divisor.bit_length() - 1
        bias = dag.binary("lshr", dag.binary("ashr", dividend, width - 1) if shift > 1 else dividend, width - shift)
        return dag.binary("ashr", dag.binary("add", dividend, bias), shift)
    multiplier, shift = _multiplier(divisor, 1 << width - 1, width)
    high = dag.binary("mulhs", dividend, multiplier)
    if multiplier >> width - 1:
        high = dag.binary("add", high, dividend)
    return dag.binary("add", dag.binary("ashr", high, shift - width), dag.binary("lshr", dividend, width - 1))
