"""The low-halves pass: the low half of a 64-bit sum is not worked out twice.

Combining takes it from the low halves of the terms, before it is known whether the whole sum is needed too. This pass
runs on the legal DAG, where that is known.

    s = add i64 a, b;  l = add i32 a.lo, b.lo      becomes      s = add i64 a, b;  l = s.lo
"""

from dagisel.dag.graph import Dag
from dagisel.ir.types import I64


def reuse_low_halves(dag: Dag) -> None:
    pairs = [(wide.became or wide, low.became or low) for wide, low in dag.low_halves]
    pairs = [(wide, low) for wide, low in pairs if wide.uses and low.uses and wide.type is I64 and wide.op == low.op]
    pairs = [(wide, low) for wide, low in pairs if wide.op in ("add", "sub")]  # both may have become constants
    blocks = {low.block.index for _, low in pairs}
    position = {node: at for index in blocks for at, node in enumerate(dag.nodes[index])}
    for wide, low in pairs:
        dag.block = low.block
        is_earlier = position[wide] < position[low] if wide.block is low.block else dag.is_available(wide)
        if is_earlier and wide.op == low.op and wide.level == low.level:
            low.stand_for(wide, dag.i32(0))
    if pairs:
        dag.recount()
