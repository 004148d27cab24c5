"""Moves vector arithmetic down to the block that needs it, so that its result holds no register on the way."""

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.model import Block
from dagisel.ir.types import I1
from dagisel.rules.operations import FREE


def _common_dominator(block: Block, other: Block) -> Block:
    while not block.dominates(other) and block.idom is not None:
        block = block.idom
    return block


def _outside_inner_loops(block: Block, home: Block) -> Block:
    """The last block on the way to `block` that runs no more often than `home`, and with its values."""
    while block.loop is not home.loop and block.idom is not None:
        block = block.idom
    return block


def _frees_a_register(node: Node) -> bool:
    """Its operands are live for longer instead, so there may be no more of them."""
    if node.shape is None or not node.level or node.type is I1:
        return False
    return sum([arg.type.dwords for arg in node.args if arg.level]) <= node.type.dwords


def sink_nodes(dag: Dag) -> None:
    needed_in: dict[Node, Block] = {}

    def need(node: Node, block: Block) -> None:
        other = needed_in.get(node)
        needed_in[node] = block if other is None or other is block else _common_dominator(block, other)

    for block, condition in dag.conditions.items():
        need(condition, block)
    for (block, _), moves in dag.edges.items():
        for phi, source in moves:
            if phi.uses:
                need(source, block)
    arrivals: dict[Block, list[Node]] = {}
    for block in reversed(dag.function.blocks):
        kept = []
        for node in reversed(dag.nodes[block.index]):
            if not node.uses:
                continue
            place = needed_in.get(node, block)
            if place is not block and node.op not in FREE:
                place = _outside_inner_loops(place, block) if _frees_a_register(node) else block
            if place is block or node.op in FREE:
                kept.append(node)
            else:
                node.block = place
                arrivals.setdefault(place, []).append(node)
            for arg in node.args:
                if arg.level:
                    need(arg, place if node.op != "machine" else arg.block)  # it may read lanes that are off
        dag.nodes[block.index] = kept[::-1]
    for block, nodes in arrivals.items():
        dag.nodes[block.index][:0] = reversed(nodes)
