"""Checks a DAG: operands in reach, types, levels and edges; and from legalization on, that every node is legal."""

from dagisel.dag.graph import LEGAL_TYPES, Dag
from dagisel.dag.node import Node
from dagisel.ir.model import Block, Value
from dagisel.ir.types import I1
from dagisel.rules.operations import BOOLEAN_RESULT, FREE, OPERATIONS
from dagisel.verify.fault import VerifyError

_LEAVES = ("const", "constant", "none")
_ON_ONE_TYPE = frozenset(name for name, row in OPERATIONS.items() if len(set(row.types)) == 1 and row.types[0] in "IF")


def verify_dag(dag: Dag) -> None:
    positions: dict[Node, int] = {}
    for block, nodes in zip(dag.function.blocks, dag.nodes, strict=True):
        for node in nodes:
            if node.block is not block or node in positions:
                raise VerifyError(f"{node} is listed in {block} but belongs to {node.block}, or is listed twice")
            positions[node] = len(positions)

    def check_reach(user: object, node: Node, block: Block, before: int) -> None:
        if node.op in _LEAVES:
            return
        if positions.get(node, before) >= before or not (node.block is block or node.block.dominates(block)):
            raise VerifyError(f"{user} in {block} uses {node} of {node.block}, which is not available there")

    pending = list(dag.roots)
    for block, condition in dag.conditions.items():
        if condition.type is not I1:
            raise VerifyError(f"{block} branches on {condition}, which is no boolean")
        check_reach("the branch", condition, block, len(positions))
        pending.append(condition)
    sources: dict[Node, list[Node]] = {}
    for (block, target), moves in dag.edges.items():
        for phi, source in moves:
            if phi not in positions:  # nothing needs it
                continue
            if phi.op != "phi" or phi.block is not target or phi.type is not source.type:
                raise VerifyError(f"the edge from {block} to {target} gives {source} to {phi} of {phi.block}")
            check_reach("an edge", source, block, len(positions))
            sources.setdefault(phi, []).append(source)
    live = set(pending)
    while pending:
        node = pending.pop()
        if node.op in _LEAVES:
            continue
        for earlier in node.args + tuple(
            [access for access in node.chain if access in positions and access.op != "word"]
        ):
            check_reach(node, earlier, node.block, positions.get(node, -1))
        _check_node(dag, node)
        for operand in sources.get(node) or node.args:
            if operand not in live:
                live.add(operand)
                pending.append(operand)


def _check_node(dag: Dag, node: Node) -> None:
    op, args = node.op, node.args
    if isinstance(node.detail, Value) and node.op != "symbol":
        if dag.legalizer is not None:
            raise VerifyError(f"{node} is used, and legalization should have lowered it")
        return
    if dag.legalizer is not None:
        if node.shape is None and op in OPERATIONS and op not in FREE and op != "scalar":
            raise VerifyError(f"{node} is used, and legalization should have removed it")
        # An intrinsic's own rule may take any type.
        is_illegal_type = node.type.bits and node.type not in LEGAL_TYPES and "." not in (node.shape or node).op
        if node.shape is not None and (is_illegal_type or not dag.rules.banks(node.shape)[0]):
            raise VerifyError(f"{node} is not legal on {dag.subtarget.chip.name}")
    if op in _ON_ONE_TYPE and op != "scalar" and any(arg.type is not node.type for arg in args):
        raise VerifyError(f"{node} has operands of other types: {args}")
    if op in BOOLEAN_RESULT and node.type.scalar is not I1 or op == "select" and args[0].type.scalar is not I1:
        raise VerifyError(f"{node} should make or take a boolean")
    inherits = op in OPERATIONS and op != "scalar" and node.is_pure
    if inherits and any(arg.level & ~node.level for arg in args):
        raise VerifyError(f"{node} is more uniform than an operand")
