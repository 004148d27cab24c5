"""The sink pass: vector arithmetic moves down to the block that needs it, so that it holds no register on the way.

It matters where a loop lies between. A node moves only if its operands then live no longer than its result would have.

    p = add base, 64; loop; store p      becomes      loop; p = add base, 64; store p

A packing of values that nothing else reads goes the other way, up to their block, if there are many of them.
"""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node, access_of
from dagisel.ir.model import Block
from dagisel.ir.types import I1
from dagisel.rules.operations import FREE

_MANY_PACKS: Final = 16


def _common_dominator(block: Block, other: Block) -> Block:
    while not block.dominates(other) and block.idom is not None:
        block = block.idom
    return block


def _outside_inner_loops(block: Block, home: Block) -> Block:
    """The last block on the way to `block` that runs no more often than `home`, and with its values."""
    while block.loop is not home.loop and block.idom is not None:
        block = block.idom
    return block


def _is_live_in(node: Node, block: Block, last_use: dict[Node, int]) -> bool:
    if node.op == "pair":
        return all(not arg.level or _is_live_in(arg, block, last_use) for arg in node.args)
    return block.loop is not None and node.block.index < block.loop.first or last_use.get(node, 0) >= block.index


def _costs_no_register(node: Node, place: Block, last_use: dict[Node, int]) -> bool:
    """Its operands may be live for longer instead."""
    extended = [arg.type.dwords for arg in node.args if arg.level and not _is_live_in(arg, place, last_use)]
    return sum(extended) <= (0 if node.type is I1 else node.type.dwords)


def _raise_packs(dag: Dag) -> None:
    packs: dict[Block, list[Node]] = {}
    for nodes in dag.nodes[1:]:
        for node in nodes:
            if node.op == "pack" and node.uses and all(arg.level and arg.uses == 1 for arg in node.args):
                home = node.args[0].block
                if home is node.args[1].block is not node.block and home.loop is node.block.loop:
                    packs.setdefault(home, []).append(node)
    for home, raised in packs.items():
        if len(raised) >= _MANY_PACKS:
            left = {node.block.index for node in raised}
            for node in raised:
                node.block = home
            for index in left:
                dag.nodes[index] = [node for node in dag.nodes[index] if node.block is not home]
            dag.nodes[home.index] += raised


class _Needs:
    def __init__(self) -> None:
        self.blocks: dict[Node, Block] = {}  # the last that comes before all of each node's users
        self.last_use: dict[Node, int] = {}

    def note(self, node: Node, block: Block) -> None:
        other = self.blocks.get(node)
        if other is None:
            self.blocks[node], self.last_use[node] = block, block.index
        elif other is not block:
            self.blocks[node] = _common_dominator(other, block)
            self.last_use[node] = max(block.index, self.last_use[node])


def sink_nodes(dag: Dag) -> None:
    _raise_packs(dag)
    if not dag.function.loops:
        return
    needs = _Needs()
    needed_in, last_use = needs.blocks, needs.last_use
    for block, condition in dag.conditions.items():
        needs.note(condition, block)
    for (block, _), moves in dag.edges.items():
        for phi, source in moves:
            if phi.uses:
                needs.note(source, block)
    arrivals: dict[Block, list[Node]] = {}
    for block in reversed(dag.function.blocks):
        kept = []
        for node in reversed(dag.nodes[block.index]):
            if not node.uses:
                continue
            place = needed_in.get(node, block)
            is_pure = node.is_pure
            if place is not block and node.op not in FREE:
                may_move = is_pure and node.shape and node.level and place.index > block.index
                place = _outside_inner_loops(place, block) if may_move else block
                place = place if _costs_no_register(node, place, last_use) else block
                place = block if node.epoch and node.epoch != dag.first_epochs[place.index] else place
            if place.index <= block.index or not node.level:
                kept.append(node)
            else:
                node.block = place
                arrivals.setdefault(place, []).append(node)
            # Such a node may read lanes that are off, as a sample does for its derivatives.
            may_cross_lanes = not is_pure and (node.op not in ("load", "store") or access_of(node).family == "image")
            for arg in node.args:
                if arg.level:
                    needs.note(arg, dag.function.blocks[0] if may_cross_lanes else place)
        dag.nodes[block.index] = kept[::-1]
    for block, nodes in arrivals.items():
        dag.nodes[block.index][:0] = reversed(nodes)
