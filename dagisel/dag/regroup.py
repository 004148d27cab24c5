"""The regroup pass: rearranges integer sums, once it is known who uses what. It runs on the legal DAG.

A tree of `add` or of `xor` becomes a chain, which three-operand instructions cover best. Terms that are uniform come
first, for the scalar unit, then those that a loop does not vary, for `hoist`; the term that is ready last comes last.

    ((f + a) + 7) + (w + n)      becomes      (((n + 7) + w) + a) + f

Combining also takes the low half of a 64-bit sum from the low halves of its terms. That is undone where the whole sum
turns out to be needed.
"""

from typing import Final

from dagisel.dag.graph import Dag
from dagisel.dag.node import Node
from dagisel.ir.model import Block
from dagisel.ir.types import I32, I64

_FEWEST_TERMS: Final = 4  # three are one instruction in any order
_MOST_TERMS: Final = 8  # a longer sum is cut, so that its terms need not all wait in registers
_JOINS_AN_ADD: Final = ("xor", "shl", "mul")


def regroup_sums(dag: Dag) -> None:
    if dag.low_halves:
        _reuse_low_halves(dag)
    twins = set(dag.twins.values())  # a carry needs its sum as it is
    for block in dag.function.blocks:
        trees = _find_trees(dag.nodes[block.index], twins)
        if trees:
            _make_chains(dag, block, trees)


def _reuse_low_halves(dag: Dag) -> None:
    pairs = [(wide.became or wide, low.became or low) for wide, low in dag.low_halves]
    pairs = [(wide, low) for wide, low in pairs if wide.uses and low.uses and wide.type is I64 and wide.op == low.op]
    blocks = {low.block.index for _, low in pairs}
    position = {node: at for index in blocks for at, node in enumerate(dag.nodes[index])}
    for wide, low in pairs:
        dag.block = low.block
        is_earlier = position[wide] < position[low] if wide.block is low.block else dag.is_available(wide)
        if is_earlier and wide.op == low.op and wide.level == low.level and wide.op in ("add", "sub"):
            low.stand_for(wide, dag.i32(0))
    if pairs:
        dag.recount()


def _is_inner(arg: Node, user: Node) -> bool:
    return arg.op == user.op and arg.uses == 1 and arg.block is user.block and arg.level != 0 and arg.type is I32


def _find_trees(nodes: list[Node], twins: set[Node]) -> dict[Node, tuple[list[Node], list[Node]]]:
    """Each root's inner nodes and terms."""
    trees = {}
    taken: set[Node] = set()
    for root in reversed(nodes):
        op = root.op
        if op != "add" and op != "xor" or root.type is not I32 or not root.level or root in taken:
            continue
        inner: list[Node] = []
        terms: list[Node] = []
        pending = list(root.args)
        while pending:
            node = pending.pop()
            if _is_inner(node, root) and len(inner) + 2 < _MOST_TERMS and node not in twins:
                inner.append(node)
                pending += node.args
            else:
                terms.append(node)
        if len(terms) >= _FEWEST_TERMS and root not in twins:
            trees[root] = inner, terms
            taken.update(inner)
    return trees


def _make_chains(dag: Dag, block: Block, trees: dict[Node, tuple[list[Node], list[Node]]]) -> None:
    dropped = {node for inner, _ in trees.values() for node in inner}
    first_inside = block.loop.first if block.loop is not None else 0
    depths: dict[Node, int] = {}

    def readiness(node: Node) -> tuple[bool, bool, int]:
        return node.level != 0, node.block.index >= first_inside, depths.get(node, 0)

    old, dag.nodes[block.index], dag.block = dag.nodes[block.index], [], block
    for node in old:
        if node in dropped:
            continue
        if node in trees:
            terms = sorted(trees[node][1], key=readiness)
            _pair_plain_terms(terms if node.op == "add" else [])
            dag.source, total = node.source, terms[0]
            for term in terms[1:-1]:
                total = dag.apart(node.op, I32, (term, total) if total.op == "const" else (total, term))
                total.uses, depths[total] = 1, max([depths.get(arg, 0) for arg in total.args])
            dag.change(node, node.op, (total, terms[-1]))
        depth = 0
        for arg in node.args:
            depth = max(depth, depths.get(arg, 0))
        depths[node] = depth + (node.shape is not None)
        dag.nodes[block.index].append(node)
    for node in dropped:
        node.uses = 0


def _pair_plain_terms(terms: list[Node]) -> None:
    """An add takes two plain terms, or one that it works out itself, which therefore must not part two plain ones."""
    joins = [term.op in _JOINS_AN_ADD and term.uses == 1 and term.level != 0 for term in terms]
    at = max(1, sum([not term.level for term in terms]))
    while at + 2 < len(terms):
        if joins[at]:
            at += 1
            continue
        if joins[at + 1] and not joins[at + 2]:
            terms[at + 1], terms[at + 2], joins[at + 1], joins[at + 2] = terms[at + 2], terms[at + 1], False, True
        at += 2
