"""The sink-loads pass: a tile that is loaded from LDS for a later block is loaded there, to spare registers.

    a = load p; b = load q; if (c) use(a); if (d) use(b)      becomes      if (c) use(load p); if (d) use(load q)

A load passes only uniform branches, and nothing that may write memory or order it. A few loads stay, since they are
better off early.
"""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.model import Block
from dagisel.ir.types import LOCAL
from dagisel.mir.access import Access

_LEAST_DWORDS: Final = 48
_REARRANGING: Final = ("view", "word", "pair", "vector", "pack")
_IN_REGISTERS: Final = ("v_wmma", "v_swmmac", "v_permlane")


def _is_plain_load(node: Node) -> bool:
    return node.op == "load" and isinstance(node.detail, Access) and node.detail.is_simple


def _may_sink(node: Node) -> bool:
    return node.op == "load" and isinstance(node.detail, Access) and node.detail.space == LOCAL


def _may_be_passed(node: Node) -> bool:
    if node.is_pure or node.op == "phi" or node.op in _REARRANGING or _is_plain_load(node):
        return True
    return node.op == "machine" and getattr(node.detail, "name", "").startswith(_IN_REGISTERS)


def sink_loads(dag: Dag) -> None:
    blocks = dag.function.blocks
    for home in blocks[:-1]:
        if not home.diverges and len(home.succs) == 2:
            nodes = dag.nodes[home.index]
            start, dwords = len(nodes), 0
            while start and _may_be_passed(nodes[start - 1]):
                start -= 1
                dwords += nodes[start].type.dwords if nodes[start].uses and _may_sink(nodes[start]) else 0
            if dwords >= _LEAST_DWORDS:
                _sink_from(dag, home, start)


def _reachable(dag: Dag, home: Block) -> list[Block]:
    """The blocks that follow, up to the first that a load cannot pass."""
    found = []
    for block in dag.function.blocks[home.index + 1 :]:
        if block.loop is not home.loop or block.waiting != home.waiting or not home.dominates(block):
            break
        found.append(block)
        if block.diverges or not all(map(_may_be_passed, dag.nodes[block.index])):
            break
    return found


def _read(node: Node, block: Block, home: Block, readers: dict[Node, int], places: dict[Node, Block]) -> None:
    for arg in node.args:
        if arg.block is home:
            readers[arg] = readers.get(arg, 0) + 1
            place = places.get(arg, block)
            while not place.dominates(block) and place.idom is not None:
                place = place.idom
            places[arg] = place


def _sink_from(dag: Dag, home: Block, start: int) -> None:
    reachable = _reachable(dag, home)
    readers: dict[Node, int] = {}  # how many of each node's uses have been seen
    places: dict[Node, Block] = {}  # that dominates them
    for block in reachable:
        for node in dag.nodes[block.index]:
            if node.uses and node.op != "phi":
                _read(node, block, home, readers, places)
    nodes = dag.nodes[home.index]
    moved: list[Node] = []
    for node in reversed(nodes[start:]):
        if node.uses and readers.get(node) == node.uses and (node.op in _REARRANGING or _may_sink(node)):
            if places[node] is not home:
                moved.append(node)
                _read(node, places[node], home, readers, places)
    if sum([node.type.dwords for node in moved if node.op == "load"]) >= _LEAST_DWORDS:
        for node in moved:
            node.block = places[node]
        dag.nodes[home.index] = [node for node in nodes if node.block is home]
        for block in reachable:
            own = dag.nodes[block.index]
            phis = [node for node in own if node.op == "phi"]
            arrivals = [node for node in reversed(moved) if node.block is block]
            dag.nodes[block.index] = phis + arrivals + [node for node in own if node.op != "phi"]
