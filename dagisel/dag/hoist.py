"""The hoist pass: a pure node that does not vary in a loop moves to the loop's preheader.

The IR's own invariants have usually been moved already. These are mostly the ones that legalization makes: the
reciprocal of a divisor, or the part of an address that stays the same.

    loop: r = rcp y; q = fmul x, r      becomes      r = rcp y; loop: q = fmul x, r
"""

from typing import Final

from dagisel.dag.graph import Dag, Key
from dagisel.dag.node import Node
from dagisel.ir.model import Block
from dagisel.rules.operations import FREE

_MOST_HOISTED: Final = 48  # out of one loop, since each may hold a register all through it


def hoist_nodes(dag: Dag) -> None:
    counts = [0] * len(dag.nodes)  # by each loop's header
    hoisted: dict[Key, Node] = {}
    for block in dag.function.blocks:
        if block.loop is None:
            continue
        kept = []
        for node in dag.nodes[block.index]:
            home = _outermost_home(dag, node, block, counts) if node.is_pure else block
            if home is block:
                kept.append(node)
                continue
            node.block = home
            dag.nodes[home.index].append(node)
            # Two blocks of the loop, neither of which dominates the other, may each have made it.
            key = (node.op, node.type, tuple([arg.became or arg for arg in node.args]), node.flags, node.epoch)
            twin = hoisted.get(key)
            if twin is not None and twin.block is home:
                node.stand_for(twin)
            else:
                hoisted[key] = node
        dag.nodes[block.index] = kept


def _outermost_home(dag: Dag, node: Node, block: Block, counts: list[int]) -> Block:
    loop = block.loop
    latest = 0
    for arg in node.args:
        if arg.block.index > latest:
            latest = arg.block.index
    while loop is not None and latest < loop.first:
        if node.epoch and node.epoch != dag.last_epochs[loop.first - 1]:
            break
        if node.shape is not None and node.op not in FREE:
            if counts[loop.first] >= _MOST_HOISTED:
                break
            counts[loop.first] += 1
        block = dag.function.blocks[loop.first - 1]
        loop = loop.parent
    return block
