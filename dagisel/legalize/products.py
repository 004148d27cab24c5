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
    zero = dag.i32(0)
    total = dag.constant(I64, 0)
    dwords = []
    for column in range(columns):
        carries = zero
        for at in range(max(0, column - count + 1), min(column + 1, count)):
            operands = (xs[at], ys[column - at], total)
            if operands[0].maybe and operands[1].maybe:
                total = dag.node("umad_wide", I64, operands)
                if column + 2 < columns:
                    carries = dag.node("add_carry", I32, (carries, zero, dag.node("umad_carry", I1, operands)))
        dwords.append(dag.word(total, 0))
        total = dag.pair(dag.word(total, 1), carries)
    return parts.from_bits(dag, left.type, dwords[-count:])
