"""Products of wide integers, a column of 32-bit partial products at a time.

`v_mad_u64_u32` adds each to the column's sum, and the carries out of that sum are counted for the column after next.
"""

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.types import I1, I32, I64
from dagisel.legalize import parts


def multiply_wide(dag: Dag, op: str, left: Node, right: Node) -> Node:
    """`mul` or `mulhu`. Dwords that are known to be zero cost nothing."""
    xs, ys = parts.to_dwords(dag, left), parts.to_dwords(dag, right)
    count = len(xs)
    columns = count if op == "mul" else 2 * count
    zero, no_carry = dag.i32(0), dag.constant(I1, 0)
    total = dag.constant(I64, 0)
    dwords = []
    for column in range(columns):
        carries, below = zero, total
        is_apart = count > 2 and column > 0
        if is_apart:  # so that it need not wait for the column below
            total = dag.constant(I64, 0)
        for at in range(max(0, column - count + 1), min(column + 1, count)):
            operands = (xs[at], ys[column - at], total)
            if operands[0].maybe and operands[1].maybe:
                total = dag.node("umad_wide", I64, operands)
                if column + 2 < columns:
                    carries = dag.node("add_carry", I32, (carries, zero, dag.node("umad_carry", I1, operands)))
        if is_apart:
            carries = dag.node("add_carry", I32, (carries, zero, dag.node("carry", I1, (total, below, no_carry))))
            total = dag.node("add_carry", I64, (total, below, no_carry))
        dwords.append(dag.word(total, 0))
        total = dag.pair(dag.word(total, 1), carries)
    return parts.from_bits(dag, left.type, dwords[-count:])
